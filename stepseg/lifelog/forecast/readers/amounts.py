"""Weights, distances and durations, with their unit in the cell, a column or the header."""

import re
from collections.abc import Mapping

import numpy as np
import pandas as pd

from stepseg.tables import to_numbers


def _spellings(sizes: Mapping[str, float]) -> dict[str, float]:
    return {
        name + s: size for names, size in sizes.items() for name in names.split() for s in ("", "s")
    }


KG = _spellings(
    {"kg kilo kilogram": 1.0, "lb pound": 0.45359237, "g gram": 0.001, "st stone": 6.35029318}
)
KM = _spellings({"km k kilometer kilometre": 1.0, "mi mile": 1.609344, "m meter metre": 0.001})
SECONDS = _spellings({"s sec second": 1.0, "m min minute": 60.0, "h hr hour": 3600.0})
SECONDS |= {"ms": 0.001, "millisecond": 0.001, "milliseconds": 0.001}

_AMOUNT = r"([-+]?[\d.,][\d.,'’ \u00a0\u202f]*)([a-z]*)\.?\s*"
_CLOCK = re.compile(r"(\d+):(\d\d?)(?::(\d\d?))?(?:[.,](\d+))?")


def words(name: str) -> list[str]:
    """
    >>> words("activeDuration (ms)")
    ['active', 'duration', 'ms']
    """
    return re.findall(r"[^\W\d_]+|%", re.sub(r"([a-z])([A-Z])", r"\1 \2", name).lower())


def unit_in(name: str, units: Mapping[str, float]) -> float:
    """The size of the first unit that ``name`` mentions, or NaN."""
    return next((units[word] for word in words(name) if word in units), np.nan)


def parse_amounts(cells: pd.Series, units: Mapping[str, float]) -> tuple[pd.Series, pd.Series]:
    """Each cell's number, and the size of the unit written after it (NaN for none).

    >>> numbers, sizes = parse_amounts(pd.Series(["72,5", "11 st 7 lb", "70 cm"]), KG)
    >>> (numbers * sizes.fillna(1)).round(1).tolist()
    [72.5, 73.0, nan]
    """
    text = cells.str.lower().str.strip()
    parts = text.str.extract(f"^{_AMOUNT}(?:(?<=[a-z ]){_AMOUNT})?(?:(?<=[a-z ]){_AMOUNT})?$")
    parts = parts.fillna("")
    numbers, sizes = to_numbers(parts[0]), parts[1].map(units).astype(float)
    numbers = numbers.where(sizes.notna() | (parts[1] == ""))
    for place in (2, 4):  # Smaller units, as in "1h 5m 3s".
        more = parts[place] != ""
        if more.any():
            smaller = parts[place + 1].map(units).astype(float)
            numbers = numbers.mask(more, numbers * sizes / smaller + to_numbers(parts[place]))
            sizes = sizes.mask(more, smaller)
    return numbers.fillna(pd.to_numeric(text, errors="coerce")).where(np.isfinite), sizes


def _on_the_clock(cells: pd.Series) -> pd.Series:
    """
    >>> _on_the_clock(pd.Series(["25'30", "1h05", "25:30:00", "1 day, 1:30:00"])).tolist()
    ['25:30', '1:05:00', '25:30', '25:30']
    """
    cells = cells.str.replace(r"^(\d+)['’′] ?(\d\d)['’′\"”]*$", r"\1:\2", regex=True)
    cells = cells.str.replace(r"^(\d) ?h ?(\d\d)$", r"\1:\2:00", regex=True)
    # A spreadsheet takes 25:30 for hours and minutes.
    cells = cells.str.replace(
        r"^(\d) days?, (\d+)", lambda found: str(24 * int(found[1]) + int(found[2])), regex=True
    )
    cells = cells.str.replace(r"^([1-9]\d:\d\d):00$", r"\1", regex=True)
    # Were 25.30 decimal minutes, two in five of the fractions would pass 59.
    pointed = cells.str.extract(r"^\d+\.(\d\d)$")[0].dropna()
    if pointed.nunique() > 9 and pointed.max() < "60":
        return cells.str.replace(r"^(\d+)\.(\d\d?)$", lambda x: f"{x[1]}:{x[2]:0<2}", regex=True)
    return cells


def parse_durations(cells: pd.Series) -> tuple[pd.Series, pd.Series, pd.Series]:
    """As `parse_amounts`, and which cells are like 58:40: those are given in their last unit."""
    cells = _on_the_clock(cells)
    numbers, sizes = parse_amounts(cells, SECONDS)
    clock = cells.str.extract(f"^{_CLOCK.pattern}(?: ?(?:min)? ?/ ?[a-z]+| ?min| ?h)?$")
    first, second, third = (clock[place].astype(float) for place in range(3))
    fraction = ("0." + clock[3].fillna("0")).astype(float)
    two_parts = first * 60 + second
    on_clock = (two_parts * 60 + third).fillna(two_parts) + fraction
    return numbers.fillna(on_clock), sizes.mask(third.notna(), 1.0), first.notna() & third.isna()
