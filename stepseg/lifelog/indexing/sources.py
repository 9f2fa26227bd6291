"""Keep the index's copy of tables up to date."""

import re
import sqlite3
from collections.abc import Sequence
from pathlib import Path

from stepseg.errors import InputError
from stepseg.lifelog.indexing import captions, imageclef
from stepseg.lifelog.indexing.report import IndexReport
from stepseg.lifelog.indexing.tables import Table, to_columns
from stepseg.lifelog.photos.places import name_places
from stepseg.lifelog.store import mark_stale, stamp, to_path, transaction
from stepseg.tables import HEAD_ROWS, read_rows

TABLE_SUFFIXES = (".csv", ".tsv", ".xlsx")


def update_tables(
    store: sqlite3.Connection, given: Sequence[Path], found: Sequence[Path], report: IndexReport
) -> None:
    """Read the tables that are new or changed. One that was ``given`` must be readable."""
    known = {to_path(path): mark for path, mark in store.execute("SELECT path, stamp FROM sources")}
    remembered = (path for path in known if path.is_file())
    for path in dict.fromkeys([*given, *found, *remembered]):
        try:
            mark = stamp(path)
            if known.get(path) == mark:
                continue
            table = read_annotations(path)
            if table is None and (path in given or path in known):
                raise InputError(
                    f"{path}: is not a table of captions, or of ImageCLEF's metadata or concepts; "
                    "for captions, name the columns image and caption"
                )
        except (InputError, OSError) as error:
            if path in given:
                raise
            report.unreadable.append(str(error))
            continue
        if table is None:
            report.skipped["other table"] += 1
            continue
        _replace(store, path, mark, table)
        rows = f"{len(table.notes) + len(table.minutes):,} entries"
        unused = f"; {table.unused:,} rows with no image or time left out" if table.unused else ""
        report.tables.append(f"{path}: {rows}{unused}")


def read_annotations(path: Path) -> Table | None:
    """Whichever kind of table the file is, or None if it is none of them."""
    if path.suffix.lower() == ".jsonl":
        return captions.captions_by_line(path)
    rows = read_rows(path)
    for place, row in enumerate(rows[:HEAD_ROWS]):
        names = [re.sub(r"[^a-z0-9]", "", cell.lower()) for cell in row]
        if imageclef.is_concepts(row):
            return imageclef.read_concepts(rows[place:])
        if imageclef.is_metadata_header(names):
            return imageclef.read_metadata(path, to_columns(names, rows[place + 1 :]))
        if captions.is_caption_header(names):
            return captions.captions_by_column(path, to_columns(names, rows[place + 1 :]))
        if captions.is_caption_row(row):
            return captions.captions_by_row(rows)
    return None


def _replace(store: sqlite3.Connection, path: Path, mark: str, table: Table) -> None:
    places = name_places([minute.position for minute in table.minutes])
    with transaction(store):
        store.execute("DELETE FROM sources WHERE path = ?", [bytes(path)])
        source = store.execute("INSERT INTO sources VALUES (NULL, ?, ?)", [bytes(path), mark])
        store.executemany(
            "INSERT INTO notes VALUES (?, ?, ?, ?, ?, ?)",
            ((source.lastrowid, *note) for note in table.notes),
        )
        store.executemany(
            "INSERT INTO minutes VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)",
            (
                (source.lastrowid, minute, offset, *(spot or (None, None)), venue, place, *rest)
                for (minute, offset, spot, venue, *rest), place in zip(
                    table.minutes, places, strict=True
                )
            ),
        )
        mark_stale(store)
