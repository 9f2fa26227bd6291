"""Log-densities and their NumPyro distributions. All work under jit, vmap and grad."""

from stepseg.models.background import ForegroundMask, foreground_log_prob
from stepseg.models.bag import StepBag, bag_log_prob
from stepseg.models.dispersion import DispersionPrior, dispersion_log_density
from stepseg.models.emissions import StepMixtures, emission_log_prob
from stepseg.models.mallows import (
    GeneralizedMallows,
    inversion_counts,
    keep_probability,
    log_normaliser,
    mallows_log_prob,
    mean_inversions,
    order_from_inversions,
)

__all__ = [
    "DispersionPrior",
    "ForegroundMask",
    "GeneralizedMallows",
    "StepBag",
    "StepMixtures",
    "bag_log_prob",
    "dispersion_log_density",
    "emission_log_prob",
    "foreground_log_prob",
    "inversion_counts",
    "keep_probability",
    "log_normaliser",
    "mallows_log_prob",
    "mean_inversions",
    "order_from_inversions",
]
