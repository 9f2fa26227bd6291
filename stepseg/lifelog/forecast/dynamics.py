"""How log weight and log pace move between two days, and what a recorded value sees of them.

The state holds a level that walks at random and now and then jumps; its slope, which fades; a
swing that dies away; two terms of a yearly cycle; and, for pace, the effects of distance and of the
treadmill. Five scales are learned: of the walk, the slope, the swing and the noise, and the odds
that a value is only the last one typed again.
"""

from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from stepseg.lifelog.forecast.logs import Rows

SCALES = ("drift", "trend", "swing", "noise", "copy_odds")
LEVEL, SLOPE, SWING, SINE, COSINE, DISTANCE, TREADMILL = range(7)

# Heavy tails as a scale mixture of normals: a usual value, an odd one, and a mistake.
NOISE_SHARES = (0.92, 0.07, 0.01)
NOISE_FACTORS = (1.0, 3.0, 10.0)
JUMPS_A_DAY = 1 / 730
USUAL_KM = 8.0


class Dynamics(NamedTuple):
    """Sizes are standard deviations on the log scale, so 0.01 is 1%."""

    scales: tuple[float, ...]  # The prior's medians, in the order of SCALES.
    slope_days: float
    swing_days: float
    jump: float
    season: float
    n_states: int  # Weight stops short of DISTANCE, which halves the cost of its covariance.


DYNAMICS = {
    "weight": Dynamics(
        (0.0004, 3e-5, 0.0065, 0.002, 0.3),
        slope_days=365,
        swing_days=30,
        jump=0.03,
        season=0.003,
        n_states=5,
    ),
    "pace": Dynamics(
        (0.002, 1e-4, 0.03, 0.04, 0.001),
        slope_days=180,
        swing_days=45,
        jump=0.1,
        season=0.02,
        n_states=7,
    ),
}


class Transition(NamedTuple):
    """x' = fade * x, with carry * slope added to the level, plus Gaussian noise."""

    fade: Float[np.ndarray, "gaps states"]
    carry: Float[np.ndarray, " gaps"]
    unit_noise: Float[np.ndarray, "gaps 3 states states"]  # For a drift, trend and swing of 1.
    jump_chance: Float[np.ndarray, " gaps"]


def transition(gaps: Float[np.ndarray, " gaps"], dynamics: Dynamics) -> Transition:
    """Exact for any gap in days: the slope and the swing are Ornstein-Uhlenbeck processes."""
    tau = dynamics.slope_days
    slope_kept, swing_kept = np.exp(-gaps / tau), np.exp(-gaps / dynamics.swing_days)
    fade = np.ones((len(gaps), dynamics.n_states))
    fade[:, SLOPE], fade[:, SWING] = slope_kept, swing_kept
    noise = np.zeros((len(gaps), 3, dynamics.n_states, dynamics.n_states))
    noise[:, 0, LEVEL, LEVEL] = gaps
    noise[:, 1, LEVEL, LEVEL] = tau**2 * (2 * gaps / tau - (1 - slope_kept) * (3 - slope_kept))
    noise[:, 1, LEVEL, SLOPE] = noise[:, 1, SLOPE, LEVEL] = tau * (1 - slope_kept) ** 2
    noise[:, 1, SLOPE, SLOPE] = 1 - slope_kept**2
    noise[:, 2, SWING, SWING] = 1 - swing_kept**2
    return Transition(fade, tau * (1 - slope_kept), noise, -np.expm1(-gaps * JUMPS_A_DAY))


def loadings(days: np.ndarray, rows: Rows, dynamics: Dynamics) -> np.ndarray:
    """Each row's h, where its log value is h · state + noise. ``days`` may be one for all."""
    angle = 2 * np.pi * days.astype("M8[D]").astype(float) / 365.25
    parts = (
        1.0,
        0.0,
        1.0,
        np.sin(angle),
        np.cos(angle),
        np.log(rows.km / USUAL_KM),
        rows.treadmill,
    )
    return np.stack(np.broadcast_arrays(*parts), axis=-1)[:, : dynamics.n_states]


def start_spread(dynamics: Dynamics) -> Float[np.ndarray, " states"]:
    """Prior standard deviations; those of the slope and the swing come from their scales."""
    spread = np.zeros(TREADMILL + 1)
    spread[LEVEL] = 2 * dynamics.jump
    spread[[SINE, COSINE]] = dynamics.season
    # Riegel's law has pace grow as distance^0.06 in races; in training the sign varies.
    spread[[DISTANCE, TREADMILL]] = dynamics.jump / 2, dynamics.jump
    return spread[: dynamics.n_states]
