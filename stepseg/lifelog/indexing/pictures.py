"""Read new and changed photos into the index, on every core."""

import hashlib
import sqlite3
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from stepseg._utils.threads import submit_in_threads
from stepseg.errors import InputError
from stepseg.lifelog.indexing.report import IndexReport
from stepseg.lifelog.networks.encoder import SIDE, ImageTextEncoder
from stepseg.lifelog.networks.tags import describe
from stepseg.lifelog.networks.vectors import pack
from stepseg.lifelog.photos.capture import Capture, to_seconds
from stepseg.lifelog.photos.images import (
    THUMBNAIL_SIDE,
    Listing,
    open_upright,
    read_capture,
    to_jpeg,
)
from stepseg.lifelog.photos.places import name_places
from stepseg.lifelog.photos.sidecars import SidecarFinder, Sidecars
from stepseg.lifelog.store import mark_stale, stamp, to_path, transaction

THUMBNAIL_FROM_BYTES = 500_000  # A smaller file is quick enough to shrink when it is asked for.


class Job(NamedTuple):
    path: Path
    sidecars: Sidecars
    stamp: str


class Content(NamedTuple):
    """What the picture alone decides, and its copies share."""

    vector: bytes
    tags: str
    background: float
    ocr: str | None = None


class Reading(NamedTuple):
    digest: bytes
    capture: Capture
    content: Content | None  # None if the index has these very bytes.
    thumbnail: bytes | None = None


def changed_photos(store: sqlite3.Connection, listing: Listing, report: IndexReport) -> list[Job]:
    known = dict(store.execute("SELECT path, stamp FROM photos"))
    find_sidecars = SidecarFinder(listing.others)
    jobs = []
    for path in listing.photos:
        sidecars = find_sidecars(path)
        try:
            mark = stamp(path, *sidecars)
        except OSError as error:
            report.unreadable.append(f"{error.filename}: {error.strerror}")
            continue
        if known.get(bytes(path)) == mark:
            report.unchanged += 1
        elif path.is_file():
            jobs.append(Job(path, sidecars, mark))
    return jobs


def add_photos(
    store: sqlite3.Connection, jobs: Sequence[Job], encoder: ImageTextEncoder, report: IndexReport
) -> Iterator[Job]:
    """Save each photo as it is read, and yield its job."""
    encoder.load_image_tower()
    known = {digest for (digest,) in store.execute("SELECT digest FROM photos")}
    for job, outcome in submit_in_threads(lambda job: _read(job, encoder, known), jobs):
        try:
            reading = outcome.result()
            if reading.content is None and (content := _stored_content(store, reading.digest)):
                _save(store, job, reading._replace(content=content))
                report.reused += 1
            else:
                # With no content, its twin in the index was overwritten just now.
                _save(store, job, reading if reading.content else _read(job, encoder, set()))
                report.embedded += 1
        except InputError as error:
            report.unreadable.append(str(error))
        yield job


def _stored_content(store: sqlite3.Connection, digest: bytes) -> Content | None:
    columns = ", ".join(Content._fields)
    row = store.execute(f"SELECT {columns} FROM photos WHERE digest = ?", [digest]).fetchone()
    return row and Content(*row)


def _read(job: Job, encoder: ImageTextEncoder, known: set[bytes]) -> Reading:
    try:
        with job.path.open("rb") as file:
            digest, size = hashlib.file_digest(file, "sha256").digest()[:16], file.tell()
        capture = read_capture(job.path, job.sidecars)
    except OSError as error:
        raise InputError(f"{error.filename or job.path}: {error.strerror}") from error
    if digest in known:
        return Reading(digest, capture, None)
    image = open_upright(job.path, SIDE)
    vector = encoder.embed_image(image)
    thumbnail = to_jpeg(image, THUMBNAIL_SIDE) if size > THUMBNAIL_FROM_BYTES else None
    return Reading(digest, capture, Content(pack(vector), *describe(vector)), thumbnail)


def _save(store: sqlite3.Connection, job: Job, reading: Reading) -> None:
    time, offset, spot, caption = reading.capture
    where = *(spot or (None, None)), name_places([spot])[0]
    facts = to_seconds(time) if time else None, offset, *where, caption
    with transaction(store):
        # If these bytes were at a path that is gone, the photo moved: perhaps with its whole drive.
        copies = store.execute("SELECT path FROM photos WHERE digest = ?", [reading.digest])
        gone = [row for row in copies if not to_path(row[0]).exists()]
        store.executemany("DELETE FROM photos WHERE path = ?", gone[:1])
        store.execute(
            f"INSERT OR REPLACE INTO photos VALUES (NULL{', ?' * 13})",
            (bytes(job.path), job.stamp, reading.digest, *facts, *(reading.content or ())),
        )
        if reading.thumbnail:
            thumbnail = reading.digest, reading.thumbnail
            store.execute("REPLACE INTO thumbnails VALUES (?, ?)", thumbnail)
        mark_stale(store)
