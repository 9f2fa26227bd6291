"""Dates as people and apps write them, kept on the writer's own clock."""

import re
from datetime import datetime, timedelta
from pathlib import Path

import pandas as pd
from dateutil import parser

from stepseg.errors import InputError

ORDERS = ("day-first", "month-first")
_NUMERIC = re.compile(r"(?:[^\W\d]+[., ]+)?(\d{1,2})([-/. ]) ?(\d{1,2})\2 ?(?:\d{4}|\d\d)(?!\d)")
_YEARS = range(1970, 2101)


def parse_dates(
    cells: pd.Series,
    path: Path,
    order: str | None = None,
    usual_order: str | None = None,
    remedy: str = "pass --dates day-first or --dates month-first",
) -> pd.Series:
    """Local times, NaT where a cell holds none. A zone is dropped, so that days stay local days.

    Whether 01/02 is in January is settled by ``order``, or else by the column's other dates, or
    else by the ``usual_order`` of the file's format. It is never guessed: the error ends with
    ``remedy``.
    """
    texts = cells.unique().tolist()
    day_first = _is_day_first(texts, path, order, usual_order, remedy)
    return pd.to_datetime(cells.map({text: _parse(text, day_first) for text in texts}))


def _is_day_first(
    texts: list[str], path: Path, order: str | None, usual: str | None, remedy: str
) -> bool:
    found = [match for match in map(_NUMERIC.match, texts) if match]
    day_first = next((m.string for m in found if int(m[3]) <= 12 < int(m[1]) <= 31), None)
    month_first = next((m.string for m in found if int(m[1]) <= 12 < int(m[3]) <= 31), None)
    if day_first and month_first:
        raise InputError(
            f"{path}: {day_first!r} has the day first and {month_first!r} the month; "
            "write all dates one way"
        )
    if day_first or month_first:
        if order and order != ORDERS[bool(month_first)]:
            raise InputError(f"{path}: {day_first or month_first!r} is not {order}; check --dates")
        return bool(day_first)
    unclear = next((m.string for m in found if int(m[1]) != int(m[3]) and m[2] != "."), None)
    if unclear and not (order or usual):
        raise InputError(f"{path}: {unclear!r} could have the day or the month first; {remedy}")
    return (order or (usual if unclear else None)) != "month-first"


def _parse(text: str, day_first: bool) -> datetime | None:
    try:
        if re.fullmatch(r"\d{5}([.,]\d+)?", text):  # A spreadsheet's count of days.
            days = float(text.replace(",", "."))
            time = datetime(1899, 12, 30) + timedelta(seconds=round(days * 86_400))
        elif re.fullmatch(r"\d{10}(\d{3}|\.\d+)?", text):  # Unix time.
            time = datetime(1970, 1, 1) + timedelta(seconds=int(text[:10]))
        else:
            day_first = day_first and _NUMERIC.match(text) is not None
            # Two defaults that differ expose a date with no year, month or day.
            time, again = (
                parser.parse(text, default=default, dayfirst=day_first, ignoretz=True)
                for default in (datetime(2000, 1, 1), datetime(2004, 3, 2))
            )
            if time != again:
                return None
    except (ValueError, OverflowError):
        return None
    return time if time.year in _YEARS else None
