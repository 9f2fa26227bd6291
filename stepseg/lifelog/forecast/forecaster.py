"""Fit the state-space model to one or more people, and forecast each of them."""

import warnings
from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple, Self

import jax
import numpy as np
from jaxtyping import Float

from stepseg._utils.jit import get_host_device
from stepseg.errors import ConvergenceWarning, InputError
from stepseg.inference.convergence import Convergence, assess_convergence
from stepseg.lifelog.forecast.dynamics import DYNAMICS, SCALES
from stepseg.lifelog.forecast.filtering import to_series
from stepseg.lifelog.forecast.logs import Log, Rows
from stepseg.lifelog.forecast.predictive import log_level, sample_log_values, shortest_interval
from stepseg.lifelog.forecast.proposals import Draws
from stepseg.lifelog.forecast.sampler import DRAWS_PER_BLOCK, sample_blocks

if TYPE_CHECKING:
    import xarray

MAX_BLOCKS = 32
_CHECKED_BLOCKS = (*range(4, 12), 12, 16, 24, MAX_BLOCKS)  # Checks cost more as the trace grows.


class Forecast(NamedTuple):
    """``change``, ``low`` and ``high`` are counted from the last recorded value."""

    change: float  # The median, in the steps in which the person records.
    low: float  # The 80% interval.
    high: float
    level: float  # On the last recorded day, without that day's noise.
    samples: np.ndarray  # Changes as they would be recorded, with the person's rounding.


class Forecaster:
    """A drifting level under heavy-tailed noise and rounding, pooled over the people given.

    ``n_draws`` is for each of four chains; None samples until R-hat < 1.01 and ESS > 400.
    After `fit`, ``posterior_`` holds the draws of each person's scales, as ArviZ reads them.

    >>> from stepseg.lifelog.forecast import weight_log
    >>> days = np.arange("2024-01-01", "2024-04-30", dtype="M8[D]")
    >>> log = weight_log(days, np.round(90 - 0.05 * np.arange(120), 1))
    >>> forecast = Forecaster().fit([log]).predict(30)
    >>> round(forecast.level), bool(forecast.low < forecast.change < -1)
    (84, True)
    """

    def __init__(self, *, n_draws: int | None = None, random_state: int = 0) -> None:
        self.n_draws = n_draws
        self.random_state = random_state

    def fit(self, logs: Sequence[Log]) -> Self:
        if len({log.quantity for log in logs}) != 1:
            raise InputError("give one or more logs, all of weight or all of pace")
        for log in logs:
            if reason := log.why_too_short():
                raise InputError(reason)
        self.logs_ = list(logs)
        self.dynamics_ = DYNAMICS[logs[0].quantity]
        people = [to_series(_modelled_rows(log), self.dynamics_) for log in logs]
        self.offsets_ = [series.offset for series in people]
        rng = np.random.default_rng(self.random_state)
        blocks: list[Draws] = []
        with jax.default_device(get_host_device()):  # The filter takes one day at a time.
            for block in sample_blocks(rng, people, np.log(self.dynamics_.scales)):
                blocks.append(block)
                if self._has_enough(blocks):
                    break
        self.draws_ = jax.tree.map(lambda *x: np.concatenate(x)[: self.n_draws], *blocks)
        return self

    def _has_enough(self, blocks: list[Draws]) -> bool:
        if self.n_draws is not None:
            return len(blocks) * DRAWS_PER_BLOCK >= self.n_draws
        if len(blocks) not in _CHECKED_BLOCKS:
            return False
        convergence = _assess(np.concatenate([block.log_scales for block in blocks]))
        if len(blocks) >= MAX_BLOCKS and not convergence.converged:
            warnings.warn(
                f"the chains have not converged (R-hat {convergence.r_hat:.3f}, ESS "
                f"{convergence.ess:.0f}); look for mistyped values, or try another seed",
                ConvergenceWarning,
                stacklevel=3,
            )
        return convergence.converged or len(blocks) >= MAX_BLOCKS

    def predict(self, days: int = 30, person: int = 0) -> Forecast:
        """The value that ``logs[person]`` would record ``days`` after its last one."""
        if not hasattr(self, "draws_"):
            raise InputError("this Forecaster is not fitted; call fit first")
        if days < 1:
            raise InputError(f"days must be at least 1, not {days}")
        rows, offset = self.logs_[person].rows, self.offsets_[person]
        draws = Draws(*(x[:, :, person].reshape(-1, *x.shape[3:]) for x in self.draws_))
        rng = np.random.default_rng(self.random_state)
        values = np.exp(offset + sample_log_values(rng, draws, rows, self.dynamics_, days))
        changes, step = values - rows.value[-1], rows.step[-1]
        recorded = np.round(changes / step) * step
        change = float(np.quantile(recorded, 0.5, method="nearest")) + 0.0  # Never -0.0.
        level = float(np.exp(offset + log_level(draws, rows, self.dynamics_)))
        return Forecast(change, *shortest_interval(changes, step), level, recorded)

    @property
    def posterior_(self) -> "xarray.Dataset":
        import xarray  # It is slow to import.

        scales = np.exp(self.draws_.log_scales).transpose(3, 1, 0, 2)
        dims = ("chain", "draw", "person")
        coords = {"chain": range(scales.shape[1]), "draw": range(scales.shape[2])}
        return xarray.Dataset(
            {name: (dims, draws) for name, draws in zip(SCALES, scales, strict=True)},
            coords={**coords, "person": [log.name for log in self.logs_]},
        )

    def diagnose(self) -> Convergence:
        """The worst R-hat and bulk ESS over every person's scales."""
        return _assess(self.draws_.log_scales)


def _assess(log_scales: Float[np.ndarray, "draws chains people scales"]) -> Convergence:
    # Folded R-hat is not invariant to the logarithm, so assess the values of `posterior_`.
    scales = np.exp(log_scales).reshape(*log_scales.shape[:2], -1)
    return assess_convergence(scales.swapaxes(0, 1))


def _modelled_rows(log: Log) -> Rows:
    """A day's last weight stands for it: a second form is no second weighing."""
    if log.quantity == "pace":
        return log.rows
    return log.rows[np.append(log.rows.day[1:] != log.rows.day[:-1], True)]
