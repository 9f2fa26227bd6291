"""One person's weights or runs, in metric units and time order, with the strays left out."""

from dataclasses import dataclass, replace
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

Rows: TypeAlias = Any  # A NumPy record array, whose fields and slices the stubs cannot follow.

UNITS = {"weight": "kg", "pace": "s/km"}
DAY = np.timedelta64(1, "D")
MIN_VALUES = 5

BELIEVABLE_KG = (20, 400)
BELIEVABLE_PACE = (130, 900)  # From a world record to a stroll, in s/km.
MIN_RUN_KM = 0.5
MAX_RATIO_TO_NEIGHBOURS = {"weight": 1.2, "pace": 2.0}
_MAX_NAMED = 5


@dataclass(frozen=True)
class Log:
    """``rows`` has the fields below, and ``notes`` say what was left out or assumed.

    - ``day``: the local day that the value is for. ``known``: the day that it was recorded.
    - ``value``, in kg or s/km, and ``step``, what it was rounded to.
    - ``km`` and ``treadmill``, which are 1 and False for weights.

    ``activities`` is for the paper's first rule, which takes the pace of walks and rides too.
    """

    name: str
    quantity: str
    rows: Rows
    activities: Rows
    notes: tuple[str, ...] = ()

    def known_by(self, day: np.datetime64) -> "Log":
        rows, activities = (table[table.known <= day] for table in (self.rows, self.activities))
        return replace(self, rows=rows, activities=activities)

    def why_too_short(self) -> str | None:
        days = len(np.unique(self.rows.day))
        if days >= MIN_VALUES:
            return None
        kind = "weights" if self.quantity == "weight" else "believable runs"
        return (
            f"{self.name}: too little data: {kind} on {days} day{'' if days == 1 else 's'}, "
            f"and a forecast needs {MIN_VALUES}"
        )


def weight_log(
    times: ArrayLike,
    kg: ArrayLike,
    *,
    sent: ArrayLike | None = None,
    kg_per_unit: ArrayLike = 1.0,
    name: str = "weights",
) -> Log:
    """``sent`` is when each weight was recorded, if later; ``kg_per_unit`` is the scale's unit.

    >>> weight_log(["2024-03-01", "2024-03-02"], [72.5, 725]).notes
    ('Left out 1 weight that is not believable: 725 kg on 2024-03-02.',)
    """
    table = _in_order(times, sent, value=np.asarray(kg, float), unit=kg_per_unit)
    table = table.dropna(subset="value").assign(km=1.0, treadmill=False)
    stray = _is_stray(table.value, BELIEVABLE_KG, MAX_RATIO_TO_NEIGHBOURS["weight"])
    notes = left_out(
        "weight that is not believable",
        "weights that are not believable",
        [f"{row.value:.4g} kg on {row.day:%Y-%m-%d}" for row in table[stray].itertuples()],
    )
    table = table[~stray]
    rows = _to_rows(table.assign(step=_rounding(table.value / table.unit) * table.unit))
    return Log(name, "weight", rows, rows, notes)


def pace_log(
    times: ArrayLike,
    km: ArrayLike,
    seconds: ArrayLike,
    *,
    treadmill: ArrayLike = False,
    is_run: ArrayLike = True,
    name: str = "runs",
) -> Log:
    """``seconds`` is the active time. Rows that are not runs serve the paper's rule alone."""
    km, seconds = np.asarray(km, float), np.asarray(seconds, float)
    table = _in_order(times, None, km=km, seconds=seconds, treadmill=treadmill, is_run=is_run)
    table = table.assign(value=table.seconds / table.km, step=1.0)
    measured = (table.km > 0) & (table.seconds > 0) & np.isfinite(table.value)
    runs = table[table.is_run & measured]
    stray = _is_stray(
        runs.value.where(runs.km >= MIN_RUN_KM), BELIEVABLE_PACE, MAX_RATIO_TO_NEIGHBOURS["pace"]
    )
    notes = left_out(
        "run with no distance or time",
        "runs with no distance or time",
        [f"{day:%Y-%m-%d}" for day in table.day[table.is_run & ~measured]],
    ) + left_out(
        "run that is not believable",
        "runs that are not believable",
        [
            f"{row.km:.3g} km in {row.seconds / 60:.0f} min on {row.day:%Y-%m-%d}"
            for row in runs[stray].itertuples()
        ],
    )
    activities = table[measured].drop(runs.index[stray])
    return Log(name, "pace", _to_rows(runs[~stray]), _to_rows(activities), notes)


def left_out(one: str, many: str, items: list[str]) -> tuple[str, ...]:
    """A note that counts the items and names the first few, or none if there are no items."""
    if not items:
        return ()
    named = "; ".join(items[:_MAX_NAMED]) + ("; and more" if len(items) > _MAX_NAMED else "")
    return (f"Left out {len(items)} {one if len(items) == 1 else many}: {named}.",)


def _in_order(times: ArrayLike, sent: ArrayLike | None, **columns: ArrayLike) -> pd.DataFrame:
    def local(times: ArrayLike) -> pd.DatetimeIndex:
        return pd.DatetimeIndex(times).tz_localize(None)

    table = pd.DataFrame({"time": local(times), "sent": local(times if sent is None else sent)})
    table = table.assign(**{name: np.asarray(x)[()] for name, x in columns.items()})
    table = table.dropna(subset="time").drop_duplicates()
    table["sent"] = table.sent.fillna(table.time)
    day, sent_on = table.time.dt.normalize(), table.sent.dt.normalize()
    # A form dated after it was sent is misdated, unless by the one day that time zones explain.
    table["day"] = day.where(day <= sent_on + pd.Timedelta(days=1), sent_on)
    table["known"] = np.maximum(table.day, sent_on)
    return table.sort_values(["day", "sent", "time"], kind="stable")


def _is_stray(values: pd.Series, believable: tuple[float, float], max_ratio: float) -> pd.Series:
    values = values.where(values.between(*believable))
    usual = values.dropna().rolling(7, center=True, min_periods=3).median()
    ratio = values / usual.reindex(values.index).fillna(values)
    return ~ratio.between(1 / max_ratio, max_ratio)


def _rounding(values: pd.Series) -> pd.Series:
    """The coarsest step that explains each value and the four before it."""
    steps = pd.Series(0.1, index=values.index)
    for step in (0.5, 1.0):
        fits = ((values / step).round() * step - values).abs() < 1e-6
        steps[fits.rolling(5, min_periods=1).min() > 0] = step
    return steps


def _to_rows(table: pd.DataFrame) -> Rows:
    fields = {"day": "M8[D]", "known": "M8[D]", "value": float, "step": float}
    fields |= {"km": float, "treadmill": bool}
    arrays = [table[name].to_numpy().astype(kind) for name, kind in fields.items()]
    return np.rec.fromarrays(arrays, dtype=list(fields.items()))
