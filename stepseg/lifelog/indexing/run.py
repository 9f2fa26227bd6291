"""Bring the index up to date with a folder."""

import sqlite3
import time
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from contextlib import closing
from pathlib import Path

from tqdm import tqdm

from stepseg.errors import InputError
from stepseg.lifelog.indexing.assembly import assemble
from stepseg.lifelog.indexing.pictures import Job, add_photos, changed_photos
from stepseg.lifelog.indexing.report import IndexReport
from stepseg.lifelog.indexing.sources import TABLE_SUFFIXES, update_tables
from stepseg.lifelog.indexing.text import add_text
from stepseg.lifelog.networks.models import Models
from stepseg.lifelog.networks.runtime import require_lifelog_extra
from stepseg.lifelog.photos.images import Listing, find_photos
from stepseg.lifelog.store import (
    MAX_FRAMES,
    explained,
    mark_stale,
    open_store,
    to_path,
    transaction,
)

PUBLISH_SECONDS = 60  # During a long run, what is in becomes searchable at most this often.


def index_folder(
    folder: str | Path,
    db: str | Path,
    *,
    tables: Sequence[str | Path] = (),
    ocr: bool = True,
    progress: bool = False,
    on_searchable: Callable[[IndexReport], object] | None = None,
    models: Models | None = None,
) -> IndexReport:
    """Index the photos and tables below ``folder``, reading only what is new or changed.

    Every photo is saved as it is read, so a run that is stopped carries on next time. What other
    folders put into the index stays.

    Args:
        folder: Or one table.
        tables: Of captions, metadata or concepts, wherever they lie.
        on_searchable: Called before the slow last pass, which ``ocr`` turns on.
    """
    require_lifelog_extra()
    folder, models = Path(folder).resolve(), models or Models()
    if folder.is_file():
        tables, listing = [folder, *tables], Listing([], Counter(), [], [])
    else:
        listing = find_photos(folder)
    given = [Path(table).resolve(strict=True) for table in tables]
    found = [path for path in listing.others if path.suffix.lower() in TABLE_SUFFIXES]
    if len(listing.photos) > MAX_FRAMES:
        raise InputError(f"{folder}: has over {MAX_FRAMES:,} photos; index a part of it")
    if not (listing.photos or given or found or Path(db).exists()):
        raise _nothing_in(folder, listing)
    report = IndexReport(skipped=listing.skipped.copy())
    report.unreadable += [f"{path}: this folder cannot be opened" for path in listing.closed]
    with explained(db), closing(open_store(db, create=True)) as store:
        if not listing.photos and _stored_below(store, "photos", folder):
            raise InputError(
                f"{folder}: has none of its indexed photos; mount its drive. The index is unchanged"
            )
        update_tables(store, given, found, report)
        if not (listing.photos or given or set(found) & _stored_below(store, "sources", folder)):
            raise _nothing_in(folder, listing, report.unreadable)
        if jobs := changed_photos(store, listing, report):
            _add_and_publish(store, jobs, models, report, progress)
        report.removed = _forget(store, "photos", folder, listing.photos, listing.closed)
        _forget(store, "sources", folder, [*listing.others, *given], listing.closed)
        assemble(store, models, progress)
        report.images, report.undated, report.moments = store.execute(
            "SELECT count(*), count(*) - count(time), coalesce(max(moment) + 1, 0) FROM frames"
        ).fetchone()
        if on_searchable:
            on_searchable(report)
        if ocr:
            add_text(store, models, progress)
    return report


def _nothing_in(folder: Path, listing: Listing, problems: Sequence[str] = ()) -> InputError:
    if problems:
        return InputError(problems[0])
    skipped = "".join(f", only {n:,} {kind} files" for kind, n in listing.skipped.most_common(1))
    return InputError(
        f"{folder}: has no JPEG, PNG, WebP or HEIC photos and no table of captions{skipped}; "
        "check the path, and that its drive is mounted"
    )


def _stored_below(store: sqlite3.Connection, table: str, folder: Path) -> set[Path]:
    prefix = bytes(folder / "x")[:-1]
    rows = store.execute(f"SELECT path FROM {table}")
    return {to_path(path) for (path,) in rows if path.startswith(prefix)}


def _add_and_publish(
    store: sqlite3.Connection, jobs: list[Job], models: Models, report: IndexReport, progress: bool
) -> None:
    publish_at = time.monotonic() + PUBLISH_SECONDS
    saved = add_photos(store, jobs, models.pictures, report)
    for _ in tqdm(saved, "Embedding", len(jobs), unit="photo", disable=not progress):
        if (started := time.monotonic()) > publish_at:
            assemble(store, models)
            publish_at = started + max(PUBLISH_SECONDS, 50 * (time.monotonic() - started))


def _forget(
    store: sqlite3.Connection, table: str, folder: Path, seen: Iterable[Path], closed: list[Path]
) -> int:
    """Remove the folder's files that are gone. Those in a folder that would not open may not be."""
    missing = _stored_below(store, table, folder).difference(seen)
    gone = [[bytes(path)] for path in missing if not any(map(path.is_relative_to, closed))]
    if gone:
        with transaction(store):
            store.executemany(f"DELETE FROM {table} WHERE path = ?", gone)
            mark_stale(store)
    return len(gone)
