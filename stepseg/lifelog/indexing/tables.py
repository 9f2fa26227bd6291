"""What a table may say of images, and the cells that every kind of table has."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from stepseg.errors import InputError
from stepseg.lifelog.photos.capture import Position, parse_clock, to_seconds
from stepseg.tables import MISSING

_YEAR_FIRST = re.compile(r"\d{4}[-:]\d\d[-:]\d\d[T_ ]\d\d:\d\d(?::\d\d)?")


class Note(NamedTuple):
    image: str
    caption: str = ""
    concepts: str = ""
    time: int | None = None  # Local.
    minute: int | None = None  # UTC, in minutes; it finds the image's row of metadata.


class Minute(NamedTuple):
    minute: int
    offset: int
    position: Position | None
    venue: str
    activity: str
    heart: float | None


class Table(NamedTuple):
    notes: Sequence[Note] = ()
    minutes: Sequence[Minute] = ()
    unused: int = 0  # Rows that name no image, or no minute.


def to_columns(names: list[str], rows: list[list[str]]) -> dict[str, list[str]]:
    return {
        name: [value(row[place]) if place < len(row) else "" for row in rows]
        for place, name in reversed(list(enumerate(names)))
    }


def value(cell: str) -> str:
    return "" if cell.lower() in MISSING else cell


def local_seconds(path: Path, cells: list[str]) -> list[int | None]:
    """A column of local times, in any one spelling."""
    remedy = "write times like 2015-02-23 07:08"
    times = {x: parse_clock(x).time for x in cells if _YEAR_FIRST.fullmatch(x)}
    if others := [x for x in dict.fromkeys(cells) if x and x not in times]:
        import pandas as pd

        from stepseg.lifelog.dates import parse_dates

        parsed = parse_dates(pd.Series(others).str.replace("_", " "), path, remedy=remedy)
        times |= {x: None if pd.isna(t) else t for x, t in zip(others, parsed, strict=True)}
    seconds = {x: to_seconds(time) for x, time in times.items() if time}
    if unread := [x for x in times if x not in seconds]:
        raise InputError(f"{path}: cannot read the time {unread[0]!r}; {remedy}")
    return [seconds.get(x) for x in cells]
