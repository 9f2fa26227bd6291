"""The baseline rules of the organisers of ImageCLEFlifelog 2020, for subtasks 1 and 2."""

from collections.abc import Sequence

import numpy as np
from jaxtyping import Float

from stepseg.lifelog.forecast.cases import Case
from stepseg.lifelog.forecast.logs import DAY, Log, Rows

PACE_HISTORY_DAYS = 120  # The paper's logs span a few months; an account's may span years.
MIN_EXAMPLES = 10


def signed_means(values: Float[np.ndarray, " values"]) -> float:
    """The mean rise plus the mean fall between consecutive values.

    >>> signed_means(np.array([70, 71, 74, 74, 73]))
    1.0
    """
    changes = np.diff(values)
    signed = (changes[changes > 0], changes[changes < 0])
    return float(sum(part.mean() for part in signed if len(part)))


def recent(rows: Rows, today: np.datetime64) -> Rows:
    return rows[rows.day > today - PACE_HISTORY_DAYS * DAY]


def run_1(log: Log, today: np.datetime64) -> float:
    """Subtask 2 for weight. For pace, every activity with a distance and a duration counts."""
    rows = log.rows if log.quantity == "weight" else recent(log.activities, today)
    return signed_means(rows.value)


def regressors(log: Log, today: np.datetime64) -> list[float]:
    """An intercept, and the rule's figure for outdoor runs and for the treadmill."""
    runs = recent(log.rows, today)
    outdoor, indoor = runs.value[~runs.treadmill], runs.value[runs.treadmill]
    return [1.0, signed_means(outdoor), signed_means(indoor)]


class Run2:
    """Subtask 1's second run: true changes of pace, regressed on the two figures.

    The paper does not say what it trained on. Here it is every earlier window, of this person or
    another, whose outcome was known by the day of the forecast.
    """

    def __init__(self, cases: Sequence[Case]) -> None:
        self.inputs = np.array([regressors(case.past, case.origin) for case in cases])
        self.changes = np.array([case.change for case in cases])
        self.horizons = np.array([case.horizon for case in cases])
        self.settled = np.array([case.settled for case in cases], dtype="M8[D]")

    def predict(self, log: Log, today: np.datetime64, horizon: int) -> float | None:
        """None if there are too few windows to train on."""
        usable = (self.horizons == horizon) & (self.settled <= today)
        if usable.sum() < MIN_EXAMPLES:
            return None
        weights = np.linalg.lstsq(self.inputs[usable], self.changes[usable])[0]
        return float(weights @ regressors(log, today))
