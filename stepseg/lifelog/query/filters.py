"""Filters, and which frames pass them."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import Literal, NamedTuple

import numpy as np

from stepseg.lifelog.photos.capture import DAY

Kind = Literal["date", "month", "weekday", "time", "place", "heart"]
OPEN = 10**6  # The end of a range that has none.


class Filter(NamedTuple):
    """Holds from ``low`` to ``high``, both included; around the year or week if ``low`` is larger.

    Dates count days since 1970, months are 100 * month + day, weekdays start at Monday, and times
    are minutes of the day, past 24 hours for a night. ``label`` reads back as the same filter.
    """

    kind: Kind
    label: str
    low: int = 0
    high: int = 0
    negated: bool = False

    def __str__(self) -> str:
        return f"not {self.label}" if self.negated else self.label


class Span(NamedTuple):
    """A filter, and where a sentence gives it."""

    start: int
    end: int
    filter: Filter


def passing(
    filters: Sequence[Filter],
    times: np.ndarray,
    heart: np.ndarray,
    in_place: Callable[[str], np.ndarray],
) -> np.ndarray:
    """Filters of one kind are alternatives, and every kind must hold. ``times`` are local."""
    dated = ~np.isnan(times)
    seconds = np.where(dated, times, 0).astype(np.int64)
    minutes = seconds % DAY // 60
    # The small hours of Saturday belong to "Friday night".
    overrun = max(
        (f.high - 1440 for f in filters if f.kind == "time" and not f.negated), default=-1
    )
    days = seconds // DAY - (minutes <= overrun)

    def holds(wanted: Filter) -> np.ndarray:
        low, high = wanted.low, wanted.high
        if wanted.kind == "place":
            return in_place(wanted.label.removeprefix("in "))
        if wanted.kind == "heart":
            return (heart >= low) & (heart <= high)
        if wanted.kind == "time":
            inside = dated & ((minutes - low) % 1440 <= high - low)
            # "At night" also describes a picture, so an undated one is judged by its content.
            return inside | ~dated if wanted.label == "night" and not wanted.negated else inside
        values = {"date": days, "weekday": (days + 3) % 7}.get(wanted.kind)
        values = _month_and_day(days) if values is None else values
        join = np.logical_and if low <= high else np.logical_or
        return dated & join(values >= low, values <= high)

    allowed = np.ones(len(times), bool)
    alternatives = defaultdict(list)
    for wanted in filters:
        if wanted.negated:
            allowed &= ~holds(wanted)
        else:
            alternatives[wanted.kind].append(holds(wanted))
    if places := alternatives.get("place"):  # "In Tromsø, in Norway" means the town.
        alternatives["place"] = [a for a in places if not any(_narrows(b, a) for b in places)]
    for masks in alternatives.values():
        allowed &= np.logical_or.reduce(masks)
    return allowed


def _narrows(inner: np.ndarray, outer: np.ndarray) -> bool:
    return bool(0 < inner.sum() < outer.sum() and outer[inner].all())


def _month_and_day(days: np.ndarray) -> np.ndarray:
    first = days.min(initial=0)
    calendar = np.arange(first, days.max(initial=0) + 1).astype("datetime64[D]")
    months = calendar.astype("datetime64[M]")
    table = 100 * (months.astype(int) % 12 + 1) + (calendar - months).astype(int) + 1
    return table[days - first]
