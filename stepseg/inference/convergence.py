"""Rank-normalised R-hat and bulk ESS (Vehtari et al. 2021): the rule that stops sampling.

It uses NumPyro's estimators, so a fit needs no ArviZ; the tests hold it to ArviZ's values.
"""

import warnings
from typing import NamedTuple

import numpy as np
from jaxtyping import Float
from numpyro.diagnostics import effective_sample_size, gelman_rubin
from scipy.special import ndtri
from scipy.stats import rankdata

from stepseg.errors import ConvergenceWarning

MAX_R_HAT = 1.01
MIN_ESS = 400
MIN_DRAWS = 4


class Convergence(NamedTuple):
    """The worst values over all quantities."""

    r_hat: float
    ess: float

    @property
    def converged(self) -> bool:
        return self.r_hat < MAX_R_HAT and self.ess > MIN_ESS


def warn_unless_converged(convergence: Convergence) -> None:
    if not convergence.converged:
        warnings.warn(
            f"the chains have not converged (R-hat {convergence.r_hat:.3f}, ESS "
            f"{convergence.ess:.0f}), so intervals for rho are inaccurate; raise n_draws",
            ConvergenceWarning,
            stacklevel=3,
        )


def _rank_normalise(draws: np.ndarray) -> np.ndarray:
    ranks = rankdata(draws.reshape(-1, draws.shape[-1]), axis=0)
    return ndtri((ranks - 3 / 8) / (len(ranks) + 1 / 4)).reshape(draws.shape)


def standardise_within_models(
    draws: Float[np.ndarray, "chains draws quantities"], n_models: int
) -> Float[np.ndarray, "chains whole_rounds quantities"]:
    """Remove the differences between learned models, so that R-hat compares the chains of each.

    Draw d is from model d mod ``n_models``. Each model's draws are rank-normalised on their own,
    and laid end to end in time order: every model's first half, then every model's second half.
    """
    n_rounds = draws.shape[1] // n_models
    if n_models == 1 or n_rounds < MIN_DRAWS:
        return draws
    by_model = [_rank_normalise(draws[:, i::n_models][:, :n_rounds]) for i in range(n_models)]
    parts = slice(n_rounds // 2), slice(n_rounds // 2, None)
    return np.concatenate([x[:, part] for part in parts for x in by_model], axis=1)


def assess_convergence(draws: Float[np.ndarray, "chains draws quantities"]) -> Convergence:
    half = draws.shape[1] // 2
    halves = np.concatenate([draws[:, :half], draws[:, -half:]])
    # A quantity that never moves, such as the log joint of one step, has nothing to converge to.
    halves = halves[..., np.ptp(halves, axis=(0, 1)) > 0]
    if halves.size == 0:
        return Convergence(1.0, float(draws.shape[0] * draws.shape[1]))
    bulk = _rank_normalise(halves)
    tails = _rank_normalise(np.abs(halves - np.median(halves, axis=(0, 1))))
    with np.errstate(divide="ignore", invalid="ignore"):
        r_hat = np.fmax(gelman_rubin(bulk), gelman_rubin(tails))
        return Convergence(float(r_hat.max()), float(effective_sample_size(bulk).min()))
