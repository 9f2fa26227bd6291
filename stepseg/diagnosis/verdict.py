"""A fit's diagnosis, as figures and in plain words."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import xarray
from numpy.typing import ArrayLike

from stepseg.diagnosis.chains import ChainStatistics, compute_chain_statistics
from stepseg.diagnosis.predictive import Check, predictive_checks
from stepseg.inference.candidates import MAX_CANDIDATES, MIN_RELATIVE_PROBABILITY
from stepseg.inference.convergence import MAX_R_HAT, MIN_ESS
from stepseg.learning.calibration import NO_STEPS_MESSAGE

_LEARNED = "The posterior is conditional on the number of steps and on their usual order."
_CONDITIONS = {
    "repeats": f"{_LEARNED} It is also conditional on the learned transition matrix, and on "
    f"each window's candidate labels: at most {MAX_CANDIDATES}, none under "
    f"{MIN_RELATIVE_PROBABILITY:.0%} as probable as its best.",
    "once": _LEARNED,
    "paper": f"{_LEARNED} It has one learned model, and another seed may learn other steps.",
}


class Diagnosis(NamedTuple):
    figures: list[ChainStatistics]
    checks: list[Check]
    conditional_on: str
    has_steps: bool | None = None  # An earlier release did not test it.

    @property
    def converged(self) -> bool:
        return all(row.converged for row in self.figures)

    @property
    def verdict(self) -> str:
        if self.has_steps is False:
            return NO_STEPS_MESSAGE
        failed = [row for row in self.figures if not row.converged]
        names = ", ".join(row.name for row in failed[:5]) + ", ..." * (len(failed) > 5)
        if not failed:
            words = (
                f"Trust the sampling: every R-hat is under {MAX_R_HAT} and every bulk ESS is over "
                f"{MIN_ESS}."
            )
        elif all(math.isnan(row.r_hat) for row in failed):
            words = "Do not trust the intervals yet: one chain cannot show convergence. Use 4."
        elif max(row.r_hat for row in failed) > 1.1:
            words = (
                f"Do not trust this run: its chains disagree about {names}, and may sit in "
                "different modes. Try more draws, fewer steps or another model."
            )
        else:
            words = f"Do not trust the intervals yet: {names} need more draws."
        return " ".join([words, *(x.describe_misfit() for x in self.checks if not x.fits)])


def diagnose(posterior: xarray.Dataset, labels: Sequence[ArrayLike]) -> Diagnosis:
    """Diagnose a fit from its ``posterior_`` and its ``label_draws_`` or ``labels_``.

    R-hat and ESS compare the chains within each learned model.

    Args:
        posterior: the draws.
        labels: for each recording, a label for each frame, or ``draws × frames`` labels.

    Returns:
        A `Diagnosis`: ``has_steps``, ``converged``, a ``verdict`` in words, ArviZ's statistics as
        ``figures``, and the posterior predictive ``checks``.
    """
    checks = predictive_checks(posterior, labels)
    has_steps = bool(posterior.attrs["has_steps"]) if "has_steps" in posterior.attrs else None
    return Diagnosis(
        compute_chain_statistics(posterior),
        checks,
        _CONDITIONS[posterior.attrs["model"]],
        has_steps,
    )
