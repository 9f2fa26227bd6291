"""ImageCLEF's tables: metadata, a row a minute, and concepts, a row an image."""

import re
from collections.abc import Sequence
from pathlib import Path

from stepseg.lifelog.indexing.tables import Minute, Note, Table, local_seconds, value
from stepseg.lifelog.photos.capture import parse_clock, position, to_seconds
from stepseg.lifelog.photos.names import IMAGE_SUFFIX, file_name
from stepseg.tables import to_numbers

SCENE_SCORE, OBJECT_SCORE = 0.1, 0.3  # Guesses under these scores are left out.
_MINUTE_ID = re.compile(r"\d{8}_\d{4}")


def is_metadata_header(names: list[str]) -> bool:
    return "localtime" in names and not {"minuteid", "utctime"}.isdisjoint(names)


def read_metadata(path: Path, columns: dict[str, list[str]]) -> Table:
    blank = [""] * len(columns["localtime"])

    def column(*names: str) -> list[str]:
        return next((columns[name] for name in names if name in columns), blank)

    minutes = []
    for minute_id, utc, local, latitude, longitude, venue, activity, heart in zip(
        *(column("minuteid"), column("utctime"), local_seconds(path, column("localtime"))),
        *(_numbers(column("lat", "latitude")), _numbers(column("lon", "longitude"))),
        *(column("semanticname"), column("activitytype", "activity")),
        _numbers(column("heart", "heartrate")),
        strict=True,
    ):
        minute = _minute(minute_id, utc)
        if minute is not None and local is not None:
            offset = local // 60 - minute
            spot = position(latitude, longitude)
            minutes.append(Minute(minute, offset, spot, venue, activity, heart or None))
    return Table(minutes=minutes, unused=len(blank) - len(minutes))


def is_concepts(row: list[str]) -> bool:
    return (
        len(row) > 3
        and _MINUTE_ID.fullmatch(row[0]) is not None
        and bool(IMAGE_SUFFIX.search(row[2]) or re.search(r"\d{8}_\d{6}", file_name(row[2])))
    )


def read_concepts(rows: list[list[str]]) -> Table:
    """By position: minute, UTC, image, 10 attributes, 5 (scene, score), (object, score, box)..."""

    def likely(names: list[str], scores: list[str], least: float) -> list[str]:
        pairs = zip(names, scores, strict=False)
        return [name for name, score in pairs if value(name) and _score(score) >= least]

    notes = []
    for row in filter(is_concepts, rows):
        found = [
            *filter(value, row[3:13]),
            *likely(row[13:23:2], row[14:23:2], SCENE_SCORE),
            *likely(row[23::3], row[24::3], OBJECT_SCORE),
        ]
        concepts = re.sub("[_/]", " ", ", ".join(dict.fromkeys(found)))
        notes.append(Note(row[2], concepts=concepts, minute=_minute(row[0])))
    return Table(notes, unused=len(rows) - len(notes))


def _score(cell: str) -> float:
    try:
        return float(cell.replace(",", "."))
    except ValueError:
        return 1.0  # A name with no score is taken at its word.


def _numbers(cells: Sequence[str]) -> list[float | None]:
    import pandas as pd

    numbers = to_numbers(pd.Series(cells, dtype=str).str.normalize("NFKC"))
    return [x if x == x else None for x in numbers.tolist()]


def _minute(*cells: str) -> int | None:
    time = next(filter(None, (parse_clock(cell).time for cell in cells)), None)
    return to_seconds(time) // 60 if time else None
