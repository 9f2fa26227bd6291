"""Carry posterior draws forward to the value that will be recorded on a later day."""

import numpy as np
from jaxtyping import Float

from stepseg.lifelog.forecast import dynamics as parts
from stepseg.lifelog.forecast.dynamics import LEVEL, SLOPE, Dynamics
from stepseg.lifelog.forecast.logs import DAY, Rows
from stepseg.lifelog.forecast.proposals import Draws

N_SAMPLES = 8192
RECENT_RUNS = 20  # The next run is taken to be as long as one of these, and on the same surface.


def log_level(draws: Draws, rows: Rows, dynamics: Dynamics) -> float:
    """The value without its noise on the last day, for a run like the recent ones."""
    recent = rows[-RECENT_RUNS:]
    loading = parts.loadings(rows.day[-1:], recent, dynamics)
    return float(np.median(loading @ draws.mean.mean(axis=0)))


def sample_log_values(
    rng: np.random.Generator, draws: Draws, rows: Rows, dynamics: Dynamics, days: int
) -> Float[np.ndarray, " samples"]:
    """Log values ``days`` after the last one, before rounding and less the series' offset."""
    half = N_SAMPLES // 2
    picked = np.linspace(0, len(draws.mean) - 1, half).round().astype(int)
    mean, covariance = draws.mean[picked], draws.covariance[picked]
    variances = np.exp(2 * draws.log_scales[picked])
    recent = rows[-RECENT_RUNS:]
    loading = parts.loadings(rows.day[-1:] + days * DAY, recent, dynamics)

    move = parts.transition(np.array([float(days)]), dynamics)
    seen = loading * move.fade  # What the later value sees of today's state.
    seen[:, SLOPE] += loading[:, LEVEL] * move.carry
    unit_noise = np.einsum("ri,kij,rj->rk", loading, move.unit_noise[0], loading)
    like = rng.integers(len(recent), size=half)
    seen, unit_noise = seen[like], unit_noise[like]
    variance = (
        np.einsum("ni,ni->n", np.einsum("nij,nj->ni", covariance, seen), seen).clip(0)
        + np.einsum("nk,nk->n", unit_noise, variances[:, :3])
        + variances[:, 3] * rng.choice(parts.NOISE_FACTORS, half, p=parts.NOISE_SHARES) ** 2
        + dynamics.jump**2 * rng.poisson(days * parts.JUMPS_A_DAY, half)
    )
    centre = np.einsum("ni,ni->n", seen, mean)
    # Mirrored pairs take most of the Monte Carlo error out of the median.
    deviation = np.sqrt(variance) * rng.standard_normal(half)
    return np.concatenate([centre + deviation, centre - deviation])


def shortest_interval(changes: np.ndarray, step: float) -> tuple[float, float]:
    """The fewest adjacent rounding cells that hold 80% of the changes, from edge to edge.

    For someone who records whole kilograms, the 10% and 90% quantiles often hold 95%.

    >>> shortest_interval(np.repeat([-2.0, -1.0, 0.0, 1.0, 2.0], [5, 15, 45, 23, 12]), step=1)
    (-1.5, 1.5)
    """
    cells, counts = np.unique(np.round(changes / step), return_counts=True)
    below = np.concatenate([[0], counts.cumsum()])
    ends = np.searchsorted(below, below[:-1] + 0.8 * len(changes))
    starts = np.flatnonzero(ends < len(below))
    ends = ends[starts]
    best = np.lexsort((below[starts] - below[ends], cells[ends - 1] - cells[starts]))[0]
    return float((cells[starts[best]] - 0.5) * step), float((cells[ends[best] - 1] + 0.5) * step)
