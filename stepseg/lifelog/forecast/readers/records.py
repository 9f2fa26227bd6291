"""A file's cells as metric records of weights or of activities."""

import re
from pathlib import Path

import numpy as np
import pandas as pd

from stepseg.errors import InputError
from stepseg.lifelog.dates import parse_dates
from stepseg.lifelog.forecast.logs import BELIEVABLE_PACE, left_out
from stepseg.lifelog.forecast.readers.amounts import (
    KG,
    KM,
    SECONDS,
    parse_durations,
    unit_in,
    words,
)
from stepseg.lifelog.forecast.readers.source import Source, read_source
from stepseg.tables import to_numbers

MAX_UNLABELLED_KG = 130  # A heavier log with no unit is as likely to be in pounds.
_LIGHTEST_POUNDS = 90
_TALLEST_METRES = 2.15
_RUN = re.compile(
    r"\b((park|trail|long)?run|jog|treadmill(?! walk)|lauf|løp|fartlek|marathon)"
    r"|^(easy|long|tempo|intervals?|race|recovery|trail|road|track|hills|(in|out)door)?( ?km?)?$"
)


def read_records(
    path: Path, quantity: str, unit: str | None = None, dates: str | None = None
) -> tuple[pd.DataFrame, list[str]]:
    """The records, and notes on what was left out or assumed."""
    source = read_source(path, quantity)
    records = _weights(source, unit) if quantity == "weight" else _activities(source, unit)
    if len(source.cells):
        records["time"], records["sent"] = _times(source, dates, quantity)
    records["person"] = _people(source.cells, quantity)
    return records, source.notes


def _times(source: Source, order: str | None, quantity: str) -> tuple[pd.Series, pd.Series]:
    """When each value was taken, and when it was recorded."""
    cells = source.cells
    usual = "day-first" if source.is_pmdata else "month-first" if source.is_fitbit else None
    # One call, so that either column can settle the order of day and month for both.
    roles = [role for role in ("date", "sent") if role in cells]
    parsed = parse_dates(pd.concat(dict(cells[roles].items())), source.path, order, usual)
    times, sent = parsed["date"], parsed[roles[-1]]
    if "clock" in cells and quantity == "weight":
        # It orders a day's weights, and never moves one to another day.
        clock = parse_dates("2000-01-01 " + cells.clock, source.path)
        timed = times.dt.normalize() + (clock - clock.dt.normalize())
        times = timed.where(timed.notna() & (cells.clock != ""), times)
    source.check_read("date", times.isna(), "write dates like 2024-03-31")

    # A slip in the year would otherwise be the day that the forecast starts from.
    known = sent.fillna(times).dropna().sort_values()
    leaps = (known > pd.Timestamp.now()) & (known.diff() > pd.Timedelta(days=30))
    ahead = known.index[leaps.cummax()]
    source.notes += left_out(
        "row dated in the future", "rows dated in the future", cells["date"][ahead].tolist()
    )
    return times.mask(times.index.isin(ahead)), sent


def _people(cells: pd.DataFrame, quantity: str) -> pd.Series | str:
    """Whose each row is. A name may be typed in any letter case, or on its first row alone."""
    names = cells.get("person")
    if names is None and quantity == "weight" and "name" in cells:  # A run's name is its title.
        names = cells["name"] if cells["name"].nunique() <= len(cells) / 3 else None
    if names is None:
        return ""
    names = names.mask(names == "").ffill().fillna("")
    return names.groupby(names.str.casefold()).transform("first")


def _weights(source: Source, unit: str | None) -> pd.DataFrame:
    numbers, sizes = source.amounts("weight", KG)
    if "pounds" in source.cells and (sizes == KG["st"]).any():
        # Beside whole stones they are the remainder, unless they are the weight again.
        pounds = to_numbers(source.cells.pounds)
        numbers = numbers + pounds.where(pounds < 14).fillna(0) / 14
    unlabelled = numbers[sizes.isna()].dropna()
    if len(unlabelled):
        bmi = to_numbers(source.cells.bmi) if "bmi" in source.cells else numbers * np.nan
        height_if_kg = np.sqrt((numbers / bmi.where(bmi > 0)).clip(lower=0)).dropna()
        if unit:
            size = KG[unit]
        elif len(height_if_kg):
            size = KG["lb" if height_if_kg.median() > _TALLEST_METRES else "kg"]
        elif source.is_fitbit:
            size = KG["lb"]
        elif source.is_pmdata or unlabelled.median() <= MAX_UNLABELLED_KG:
            size = KG["kg"]
            if not source.is_pmdata and unlabelled.median() > _LIGHTEST_POUNDS:
                source.notes.append("Weights have no unit: read as kg. Pass --unit lb if not.")
        else:
            raise InputError(
                f"{source.path}: a weight of {unlabelled.median():g} with no unit could be in "
                "kilograms or pounds; pass --unit kg or --unit lb"
            )
        sizes = sizes.fillna(size)
    return pd.DataFrame({"kg": numbers * sizes, "kg_per_unit": sizes.clip(KG["lb"], 1.0)})


def _activities(source: Source, unit: str | None) -> pd.DataFrame:
    cells = source.cells
    kind = cells.get("activity", pd.Series("run", cells.index))
    is_run = kind.map(lambda name: _RUN.search(" ".join(words(name))) is not None)
    is_run = is_run.astype(bool)
    if not source.is_fitbit:
        others = [repr(name[:40]) for name in kind[~is_run].unique()]
        source.notes += left_out(
            "kind of activity that is not called a run",
            "kinds of activity that are not called runs",
            others,
        )
    treadmill = kind.str.contains("treadmill|indoor|laufband", case=False)
    if "treadmill" in cells:
        treadmill |= cells.treadmill.str.lower().isin(["1", "1.0", "true", "yes", "y", "x"])

    km = pd.Series(np.nan, cells.index)
    size = KM[unit or "km"]
    if "distance" in cells:
        numbers, sizes = source.amounts("distance", KM)
        pace_unit = unit_in(source.headers.get("pace", ""), {"mi": KM["mi"], "mile": KM["mi"]})
        if (sizes.isna() & numbers.notna()).any() and not unit:
            if numbers[is_run].median() > 300:  # Nobody's usual run is 300 km.
                size = KM["m"]
            elif pace_unit > 0:
                size = pace_unit
            else:
                source.notes.append("Distances have no unit: read as km. Pass --unit mi if not.")
        sizes = sizes.fillna(size)
        km = numbers * sizes

    role = "duration" if "duration" in cells else "pace"
    numbers, seconds, is_short_clock = parse_durations(cells[role])
    source.check_read(role, numbers.isna(), "write it like 58:40 or 1:14:12")
    if role == "pace":
        per = unit_in(source.headers[role], {k: v for k, v in KM.items() if v >= 1})
        numbers = numbers * km / (per if per > 0 else sizes.clip(lower=1))
    stated = SECONDS["ms"] if source.is_fitbit else unit_in(source.headers[role], SECONDS)
    # Units of time are 60 or more apart, so at most one of them gives believable paces.
    for unknown, choices in (
        (is_short_clock, (1.0, 60.0)),
        (~is_short_clock & seconds.isna(), (stated,) if stated > 0 else (60.0, 1.0, 3600.0, 0.001)),
    ):
        paces = (numbers / km)[unknown & is_run]
        counts = [(paces * choice).between(*BELIEVABLE_PACE).sum() for choice in choices]
        seconds = seconds.mask(unknown, choices[int(np.argmax(counts))])
    return pd.DataFrame(
        {"km": km, "seconds": numbers * seconds, "treadmill": treadmill, "is_run": is_run}
    )
