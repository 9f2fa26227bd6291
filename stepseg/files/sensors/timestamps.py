"""Turn a time column into seconds, and put recordings on one sampling rate."""

import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from jaxtyping import Float, Int

from stepseg.errors import InputError
from stepseg.files.sensors.columns import SECONDS, read_numbers, words
from stepseg.tables import is_missing, to_numbers

DAY = 86_400.0
SAME_RATE = 1.25  # Rates within this factor are left as they are.
MAX_STRETCH = 100
_JITTER_ROWS = 10  # A clock may step back by this many rows' worth, as loggers' buffers do.
_TIME_OF_DAY = r"(?:(\d+):)?(\d+):(\d+(?:[.,]\d*)?)"


def read_clock(path: Path, cells: pd.Series, unit: str = "") -> Float[np.ndarray, " frames+1"]:
    """When each row starts and the last one ends, in seconds.

    A count of seconds is kept as it is. Dates, and counts of more than a day, start from 0.
    """
    seconds = _seconds(path, cells, unit)
    rows = np.flatnonzero(np.isfinite(seconds))
    latest = np.maximum.accumulate(seconds[rows])
    steps = np.diff(latest)
    slack = _JITTER_ROWS * np.median(steps[steps > 0]) if steps.any() else 0
    span = latest[-1] - latest[0] if len(rows) else 0
    if (back := np.flatnonzero(latest - seconds[rows] > min(slack, span / 2))).size:
        raise InputError(
            f"{path}: {cells.name!r} goes back in data row {cells.index[rows[back[0]]] + 1}; sort "
            "the rows by time, name the column of recordings with --recording-column, "
            "or pass --rate"
        )
    if not steps.any():
        return np.empty(0)
    # Rows that share a time, or have none, are spread evenly between those around them.
    is_new = np.append(True, steps > 0)
    rows, known = rows[is_new], latest[is_new]
    period = np.median(np.diff(known) / np.diff(rows))
    place = np.arange(len(seconds) + 1)
    edges = np.interp(place, rows, known) + period * (place - place.clip(rows[0], rows[-1]))
    return edges if 0 <= edges[0] < DAY else edges - edges[0]


def _seconds(path: Path, cells: pd.Series, unit: str) -> np.ndarray:
    if cells.dtype.kind in "mM":
        return (cells - cells.min()).dt.total_seconds().to_numpy()
    if to_numbers(cells.dropna().iloc[:200]).notna().mean() > 0.5:
        numbers = read_numbers(path, cells)
        # Loggers write 0 until they know the date: such a 0 lies further off than the rest span.
        later = numbers[numbers > 0]
        if len(later) > 1 and later.min() > max(1e9, 10 * np.ptp(later)):
            numbers = np.where(numbers == 0, np.nan, numbers)
        tick = _unit(numbers, f"{cells.name} {unit}")
        is_uptime = tick < 1e-3  # Finer counts run from when the device was switched on.
        return (numbers - is_uptime * np.nanmin(numbers)) * tick
    text = cells.astype("string").str.strip().mask(is_missing(cells))
    if text.dropna().str.fullmatch(_TIME_OF_DAY).all():
        parts = text.str.replace(",", ".").str.extract(_TIME_OF_DAY).astype(float)
        seconds = parts.fillna({0: 0}).to_numpy() @ [3600, 60, 1]
        known = np.isfinite(seconds)
        if known.any():
            seconds[known] = np.unwrap(seconds[known], period=DAY) - seconds[known][0]
        return seconds
    return _dates(path, text)


def _unit(numbers: np.ndarray, name: str) -> float:
    if stated := [SECONDS[word] for word in words(name) if word in SECONDS]:
        return stated[-1]
    size = np.nanmedian(numbers)
    for unit in (1.0, 1e-3, 1e-6, 1e-9):
        if 1e9 <= size * unit < 4e9:  # Unix time, from 2001 to 2096.
            return unit
    known = numbers[np.isfinite(numbers)]
    step = np.ptp(known) / len(known)
    if 36_526 < size < 73_050 and (step < 5e-4 or "date" in name.lower()):
        return DAY  # A spreadsheet's count of days, from 2000 to 2099.
    return 1e-9 if step > 1e5 else 1.0


def _dates(path: Path, text: pd.Series) -> np.ndarray:
    """Of the ways to read the dates, the one under which they rise and lie closest together."""
    text = text.str.replace(r"(:\d\d),(\d)", r"\1.\2", regex=True)
    readings: list[np.ndarray] = []
    for form, dayfirst in (("ISO8601", False), (None, False), (None, True), ("mixed", True)):
        if readings and form == "mixed":
            break
        with warnings.catch_warnings(action="ignore", category=UserWarning):
            dates = pd.to_datetime(text, format=form, dayfirst=dayfirst, utc=True, errors="coerce")
        unread = text[dates.isna() & text.notna()]
        if unread.empty:
            readings.append((dates - dates.min()).dt.total_seconds().to_numpy())
            if form == "ISO8601":
                break
    if not readings:
        raise InputError(
            f"{path}: {text.name!r} has {unread.iloc[0][:40]!r} in data row {unread.index[0] + 1}, "
            "which is not a time; mend it, or pass --rate"
        )
    return min(readings, key=lambda seconds: np.nansum(np.abs(np.diff(seconds))))


def local_periods(edges: np.ndarray) -> Float[np.ndarray, " frames"]:
    """Seconds to a row around each row, unmoved by jitter, lost rows and pauses."""
    steps = pd.Series(np.diff(edges))
    if np.ptp(steps) < 0.1 * steps.mean():
        return np.full(len(steps), steps.mean())
    smooth = steps.rolling(min(16, 1 + len(steps) // 8), min_periods=1, center=True).mean()
    return smooth.rolling(101, min_periods=1, center=True).median().to_numpy()


def to_rate(
    values: np.ndarray, periods: np.ndarray, rate: float
) -> tuple[np.ndarray, Int[np.ndarray, " frames"] | None]:
    """The values at ``rate``, and the row of each frame among them (None if nothing moved).

    Faster stretches are thinned. Slower ones get missing rows, which the model interpolates.
    """
    stretch = np.minimum(periods * rate, MAX_STRETCH)
    stretch[(stretch < SAME_RATE) & (stretch > 1 / SAME_RATE)] = 1
    if (stretch == 1).all():
        return values, None
    rows = np.floor(np.cumsum(stretch) - stretch + 1e-6).astype(int)
    kept, first = np.unique(rows, return_index=True)
    resampled = np.full((rows[-1] + 1, values.shape[1]), np.nan)
    resampled[kept] = values[first]
    return resampled, rows
