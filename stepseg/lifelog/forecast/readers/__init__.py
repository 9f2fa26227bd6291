"""Read PMData, Fitbit and Runkeeper exports, and plain tables of weights or runs."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import pandas as pd

from stepseg.errors import InputError
from stepseg.lifelog.dates import ORDERS
from stepseg.lifelog.forecast.logs import UNITS, Log, pace_log, weight_log
from stepseg.lifelog.forecast.readers.folders import find_people
from stepseg.lifelog.forecast.readers.records import read_records
from stepseg.lifelog.forecast.readers.source import NotALog

MAX_PEOPLE = 200
_UNIT_CHOICES = {"weight": ("kg", "lb"), "pace": ("km", "mi")}


def read_logs(
    paths: str | Path | Sequence[str | Path],
    quantity: str,
    *,
    unit: str | None = None,
    dates: str | None = None,
) -> list[Log]:
    """A log of "weight" or "pace" for each person found in the files or under the folders.

    ``unit`` ("kg", "lb", "km" or "mi") and ``dates`` ("day-first" or "month-first") are for
    tables that do not say.
    """
    if quantity not in UNITS:
        raise InputError(f"the quantity must be weight or pace, not {quantity!r}")
    if unit not in (None, *_UNIT_CHOICES[quantity]):
        raise InputError(f"the unit for {quantity} is {' or '.join(_UNIT_CHOICES[quantity])}")
    if dates not in (None, *ORDERS):
        raise InputError(f"dates must be {' or '.join(ORDERS)}, not {dates!r}")
    given = [Path(path) for path in ([paths] if isinstance(paths, str | Path) else paths)]

    people: dict[Path, dict[Path, tuple[pd.DataFrame, list[str]]]] = {}
    for path in given:
        if not path.exists():
            raise InputError(f"{path}: no such file or folder")
        if path.suffix.lower() == ".zip":
            raise InputError(f"{path}: is an archive; unpack it, and give the folder")
        found = False
        for owner, files in find_people(Path(os.path.abspath(path)), quantity).items():  # noqa: PTH100
            for file in files:
                try:
                    records = read_records(file, quantity, unit, dates)
                except NotALog:
                    if not path.is_dir():
                        raise
                    continue
                people.setdefault(owner, {})[file] = records
                found = True
            _check_count(len(people))
        if not found:
            kind = "weights" if quantity == "weight" else "runs"
            raise InputError(f"{path}: holds no file of {kind}; give an export's folder or a table")

    names = _short_names(list(people))
    return [
        log
        for name, files in zip(names, people.values(), strict=True)
        for log in _to_logs(name, quantity, list(files.values()))
    ]


def _check_count(n_people: int) -> None:
    if n_people > MAX_PEOPLE:
        raise InputError(f"the logs are of more than {MAX_PEOPLE} people; give fewer at a time")


def _short_names(owners: list[Path]) -> list[str]:
    """The shortest ends of the paths that tell them apart."""
    depth = 1
    while len({owner.parts[-depth:] for owner in owners}) < len(owners):
        depth += 1
    return ["/".join(owner.parts[-depth:]) for owner in owners]


def _to_logs(
    name: str, quantity: str, files: list[tuple[pd.DataFrame, list[str]]]
) -> Iterator[Log]:
    table = pd.concat([records for records, _ in files], ignore_index=True)
    notes = tuple(dict.fromkeys(note for _, notes in files for note in notes))
    if table.empty:
        raise InputError(f"{name}: too little data: it has a header and no rows")
    table = table.dropna(subset="time")
    _check_count(table.person.nunique())
    for person, rows in table.groupby("person", sort=False):
        label = str(person) or name
        if quantity == "weight":
            log = weight_log(
                rows.time, rows.kg, sent=rows.sent, kg_per_unit=rows.kg_per_unit, name=label
            )
        else:
            log = pace_log(
                rows.time,
                rows.km,
                rows.seconds,
                treadmill=rows.treadmill,
                is_run=rows.is_run,
                name=label,
            )
        yield replace(log, notes=notes + log.notes)
