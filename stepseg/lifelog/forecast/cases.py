"""Rolling origins: days on which a forecast could have been made, and what then happened."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from stepseg.lifelog.forecast.logs import DAY, Log

HORIZONS = (30, 45, 60)
FIRST_ORIGIN = 21
WEEK = 7 * DAY


class Case(NamedTuple):
    person: int
    origin: np.datetime64
    horizon: int
    past: Log  # Only what had been recorded by the origin.
    change: float  # The last value in the week up to origin + horizon, less the past's last.
    settled: np.datetime64  # When that change became known.


def rolling_cases(logs: Sequence[Log], horizons: Sequence[int] = HORIZONS) -> Iterator[Case]:
    for person, log in enumerate(logs):
        if not len(log.rows):
            continue
        days = log.rows.day
        for origin in np.arange(days[0] + FIRST_ORIGIN * DAY, days[-1], WEEK):
            past = log.known_by(origin)
            if past.why_too_short() or past.rows.day[-1] < origin - WEEK:
                continue
            for horizon in horizons:
                end = origin + horizon * DAY
                target = log.rows[np.searchsorted(days, end, side="right") - 1]
                if target.day > max(end - WEEK, origin):
                    change = float(target.value - past.rows.value[-1])
                    yield Case(person, origin, horizon, past, change, max(end, target.known))
