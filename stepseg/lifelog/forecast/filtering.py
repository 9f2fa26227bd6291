"""The likelihood of a log with its state integrated out, for many settings of the scales at once.

This is a Kalman filter with one change. A value is an interval (it was rounded) and is explained
by a mixture (heavy tails, a jump, or a copy of the last value), so each update is projected back to
the Gaussian with the same mean and covariance: assumed-density filtering.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy.special import erfc
from jaxtyping import Array, Float

from stepseg._utils.arrays import AnyArray
from stepseg.lifelog.forecast import dynamics as parts
from stepseg.lifelog.forecast.dynamics import LEVEL, SLOPE, SWING, Dynamics, Transition
from stepseg.lifelog.forecast.logs import Rows

MAX_HISTORY = 1024  # The newest values kept. Every log is padded to it, and shares one program.


class Step(NamedTuple):
    transition: Transition
    loading: Float[np.ndarray, "values states"]
    centre: Float[np.ndarray, " values"]  # Of the interval of log values, less the series' offset.
    half_width: Float[np.ndarray, " values"]
    repeats: Float[np.ndarray, " values"]  # 1 where a value equals the one before.


class Series(NamedTuple):
    steps: Step
    length: int
    offset: float  # The first log value, taken out to keep float32 precise.
    start_spread: Float[np.ndarray, " states"]
    jump: float


class Belief(NamedTuple):
    """Settings lie along the last axis, where they fill the processor's vector lanes."""

    mean: Float[Array, "states settings"]
    covariance: Float[Array, "states states settings"]
    log_likelihood: Float[Array, " settings"]


def to_series(rows: Rows, dynamics: Dynamics) -> Series:
    rows = rows[-MAX_HISTORY:]
    gaps = np.diff(rows.day, prepend=rows.day[0]).astype(float)
    low, high = np.log(rows.value - rows.step / 2), np.log(rows.value + rows.step / 2)
    offset = float(np.log(rows.value[0]))
    steps = Step(
        parts.transition(gaps, dynamics),
        parts.loadings(rows.day, rows, dynamics),
        (low + high) / 2 - offset,
        (high - low) / 2,
        np.diff(rows.value, prepend=np.nan) == 0,
    )

    def pad(array: np.ndarray) -> np.ndarray:
        padded = np.zeros((MAX_HISTORY, *array.shape[1:]), np.float32)
        padded[: len(array)] = array
        return padded

    spread = parts.start_spread(dynamics)
    return Series(jax.tree.map(pad, steps), len(rows), offset, spread, dynamics.jump)


def run_filter(scales: Float[AnyArray, "scales settings"], series: Series) -> Belief:
    """The state after the last value. Padding costs nothing: the loop stops at ``length``."""
    variances = jnp.square(scales)
    start = jnp.square(series.start_spread)[:, None] * jnp.ones_like(variances[0])
    start = start.at[SLOPE].set(variances[1]).at[SWING].set(variances[2])
    belief = Belief(jnp.zeros_like(start), jnp.eye(len(start))[..., None] * start, 0 * start[0])

    def fetch(index: Array | int) -> Step:
        return jax.tree.map(lambda x: jnp.asarray(x)[index], series.steps)

    # Each step is fetched a turn ahead: with the indexing fused in, XLA does not vectorise.
    def absorb(index: Array, carry: tuple[Belief, Step]) -> tuple[Belief, Step]:
        belief, step = carry
        belief = _advance(belief, step.transition, variances)
        return _observe(belief, step, variances[3], scales[4], series.jump**2), fetch(index + 1)

    return jax.lax.fori_loop(0, series.length, absorb, (belief, fetch(0)))[0]


_NOISE_GAINS = np.square([*parts.NOISE_FACTORS, 1.0])[:, None]
_IS_JUMP = np.eye(len(_NOISE_GAINS))[:, -1:]


def _level_axis(belief: Belief) -> Float[np.ndarray, "states 1"]:
    return np.eye(len(belief.mean))[:, [LEVEL]]


def _outer(left: AnyArray, right: AnyArray) -> AnyArray:
    return left[:, None] * right[None]


def _weighted_sum(weights: AnyArray, terms: AnyArray) -> AnyArray:
    # Unrolled, since XLA fuses additions but runs a reduction over a short axis on its own.
    return sum((weights[k] * terms[k] for k in range(1, len(weights))), weights[0] * terms[0])


def _advance(belief: Belief, move: Transition, variances: Array) -> Belief:
    fade, carry = move.fade[:, None], move.carry * _level_axis(belief)
    with_slope = fade * belief.covariance[SLOPE] + carry * belief.covariance[SLOPE, SLOPE] / 2
    covariance = (
        _outer(fade, fade) * belief.covariance
        + _outer(carry, with_slope)
        + _outer(with_slope, carry)
        + _weighted_sum(move.unit_noise[..., None], variances)
    )
    mean = fade * belief.mean + carry * belief.mean[SLOPE]
    return Belief(mean, covariance, belief.log_likelihood)


def _separately(function: Callable, *arguments: Any) -> Any:
    """Call ``function`` behind a branch that is always taken, across which XLA does not fuse.

    Fused, its result would be worked out again for every entry of the covariance.
    """
    always = ~jnp.isnan(jax.tree.leaves(arguments)[0].ravel()[0])
    shapes = jax.eval_shape(function, *arguments)
    return jax.lax.cond(
        always, function, lambda *_: jax.tree.map(jnp.zeros_like, shapes), *arguments
    )


def _interval(error: Array, half_width: AnyArray, variance: Array) -> tuple[Array, Array, Array]:
    """A normal's mass on error ± half_width, and its first two derivatives in the mean."""
    inverse = jax.lax.rsqrt(variance)
    near, far = (jnp.abs(error) - half_width) * inverse, (jnp.abs(error) + half_width) * inverse
    at_near, at_far = (jnp.exp(-(z**2) / 2) / np.sqrt(2 * np.pi) for z in (near, far))
    return (
        (erfc(near / np.sqrt(2)) - erfc(far / np.sqrt(2))) / 2,
        jnp.sign(error) * (at_near - at_far) * inverse,
        (near * at_near - far * at_far) * inverse**2,
    )


def _observe(belief: Belief, step: Step, noise: Array, copy_odds: AnyArray, jump: float) -> Belief:
    gain = _separately(_weighted_sum, step.loading, belief.covariance)
    error = step.centre - _weighted_sum(step.loading, belief.mean)
    spread = jnp.maximum(_weighted_sum(step.loading, gain), 0)
    # The explanations of a value: each size of noise, and last a jump of the level.
    variance = spread + noise * _NOISE_GAINS + jump * _IS_JUMP
    terms = _separately(_interval, error, step.half_width, variance)
    chance = step.transition.jump_chance
    shares = (1 - chance) * np.array(parts.NOISE_SHARES)

    def weigh(terms: tuple) -> tuple:
        stayed = [_weighted_sum(shares, term) for term in terms]
        jumped = [chance * term[-1] for term in terms]
        # A copy, or a value that nothing explains, adds mass and moves nothing.
        mass = stayed[0] + jumped[0] + step.repeats * copy_odds + 1e-30
        return mass, [x / mass for x in stayed], [x / mass for x in jumped]

    mass, stayed, jumped = _separately(weigh, terms)
    is_level = _level_axis(belief)
    jump_gain = gain + jump * is_level
    shift = gain * stayed[1] + jump_gain * jumped[1]
    covariance = (
        belief.covariance
        + _outer(gain, gain) * stayed[2]
        + _outer(jump_gain, jump_gain) * jumped[2]
        + _outer(is_level, is_level) * jump * jumped[0]
        - _outer(shift, shift)
    )
    return Belief(
        belief.mean + shift, covariance, belief.log_likelihood + jnp.log(mass / (1 + copy_odds))
    )
