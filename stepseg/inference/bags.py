"""What the kernels of the paper's temporal model share: its target, its log joint, θ and ρ."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import jax.random as jr
import numpy as np
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

from stepseg._utils.arrays import AnyArray
from stepseg.inference.durations import floored_exp
from stepseg.inference.slice import slice_step
from stepseg.models.bag import bag_log_prob, log_polya
from stepseg.models.dispersion import build_dispersion_conditional, sum_inversions
from stepseg.models.mallows import compute_support_sizes, inversion_counts
from stepseg.models.once import Priors

_LONG_SUM = 512  # Up to this length, a triangular product is faster than `cumsum`.


class BagParameters(NamedTuple):
    rho: Float[AnyArray, " steps-1"]
    log_theta: Float[AnyArray, " steps"]
    log_rates: Float[AnyArray, " 2"]  # Of foreground and of background.


class BagTarget(NamedTuple):
    # A column a step, and one more if there is background. It is 0 past a recording's end.
    log_likelihood: Float[Array, "recordings frames labels"]
    cumulative: Float[Array, "recordings frames+1 steps"]
    lengths: Int[Array, " recordings"]  # 0 for a recording that only pads the shape.
    priors: Priors
    change: Float[Array, "recordings frames+1"]  # See `cumulate_change`.
    fixed: BagParameters | None = None  # Given for new recordings, which do not change them.

    @property
    def n_steps(self) -> int:
        return self.cumulative.shape[-1]

    @property
    def has_background(self) -> bool:
        return self.log_likelihood.shape[-1] > self.n_steps


class BagInfo(NamedTuple):
    rho: Float[Array, " steps-1"]
    log_joint: Float[Array, ""]


def cumulate_rows(
    values: Float[Array, "*batch frames steps"],
) -> Float[Array, "*batch frames+1 steps"]:
    """Row t is the sum of the rows before t."""
    return jnp.cumulative_sum(values, axis=-2, include_initial=True)


def cumulate_change(
    log_likelihood: Float[Array, "recordings frames steps"], lengths: Int[Array, " recordings"]
) -> Float[Array, "recordings frames+1"]:
    """A CDF over the edges between frames, for proposing boundaries.

    Half of it is uniform, and half lies where the steps' probabilities change.
    """
    edge = jnp.arange(log_likelihood.shape[1] + 1)
    is_inside = (edge > 0) & (edge < lengths[:, None])
    changes = jnp.abs(jnp.diff(jax.nn.softmax(log_likelihood), axis=1)).sum(axis=-1)
    parts = jnp.stack([is_inside, is_inside * jnp.pad(changes, ((0, 0), (1, 1)))])
    return jnp.cumsum((parts / (parts.sum(axis=-1, keepdims=True) + 1e-6)).mean(axis=0), axis=-1)


@partial(jax.jit, static_argnames="n_steps")
def build_bag_target(
    log_likelihood: Float[Array, "recordings frames labels"],
    lengths: Int[Array, " recordings"],
    n_steps: int,
    priors: Priors,
) -> BagTarget:
    inside = jnp.arange(log_likelihood.shape[1]) < lengths[:, None]
    # Relative to each frame's best, sums along a good path stay small enough for float32.
    relative = log_likelihood - log_likelihood.max(axis=-1, keepdims=True)
    relative = jnp.where(inside[..., None], relative, 0)
    of_steps = relative[..., :n_steps]
    return BagTarget(
        relative, cumulate_rows(of_steps), lengths, priors, cumulate_change(of_steps, lengths)
    )


def sample_index(
    uniform: Float[Array, "*batch"], log_weights: Float[Array, "*batch choices"]
) -> Int[Array, "*batch"]:
    """By the inverse CDF, which takes one random number where `categorical` takes one a choice."""
    weights = floored_exp(log_weights - log_weights.max(axis=-1, keepdims=True))
    if (size := weights.shape[-1]) > _LONG_SUM:
        cdf = jnp.cumsum(weights, axis=-1)
    else:
        cdf = jnp.matmul(weights, np.tri(size).T, precision="highest")
    # Kept off 0 and 1, the level never lands on a choice whose only weight is floor or rounding.
    level = jnp.clip(uniform, 1e-20, 1 - 1e-6)[..., None] * cdf[..., -1:]
    return jnp.sum(cdf < level, axis=-1)


def compute_segment_starts(
    counts: Int[Array, "*batch steps"], positions: Int[Array, "*batch steps"]
) -> Int[Array, "*batch steps"]:
    """The frame where each step starts, given its position in the order."""
    return jnp.sum(counts[..., None] * (positions[..., None] < positions[..., None, :]), axis=-2)


def compute_bag_log_likelihood(
    cumulative: Float[Array, "frames+1 steps"],
    counts: Int[Array, " steps"],
    positions: Int[Array, "*batch steps"],
) -> Float[Array, "*batch"]:
    """The log-likelihood of one recording's bag, with each step laid out in its position."""
    starts, step = compute_segment_starts(counts, positions), jnp.arange(len(counts))
    return jnp.sum(cumulative[starts + counts, step] - cumulative[starts, step], axis=-1)


def compute_segment_mask(
    counts: Int[Array, "recordings steps"],
    order: Int[Array, "recordings steps"],
    n_frames: int,
) -> Bool[Array, "recordings frames steps"]:
    starts, frame = (
        compute_segment_starts(counts, jnp.argsort(order)),
        jnp.arange(n_frames)[:, None],
    )
    return (frame >= starts[:, None]) & (frame < (starts + counts)[:, None])


def _build_rho_conditional(
    order: Int[Array, "recordings steps"], target: BagTarget
) -> Callable[[Array], Array]:
    real = target.lengths[:, None] > 0
    support_sizes = jnp.where(real, compute_support_sizes(target.n_steps), 1)
    totals = sum_inversions(real * inversion_counts(order), support_sizes)
    return build_dispersion_conditional(totals, target.priors.rho0, target.priors.nu0)


def rho_step(
    key: PRNGKeyArray,
    rho: Float[Array, " steps-1"],
    order: Int[Array, "recordings steps"],
    target: BagTarget,
) -> Float[Array, " steps-1"]:
    if target.fixed is not None:
        return jnp.asarray(target.fixed.rho)
    return slice_step(key, rho, _build_rho_conditional(order, target))[0]


def sample_rates(
    key: PRNGKeyArray, totals: Int[Array, " steps"], split: Int[Array, " 2"], target: BagTarget
) -> tuple[Float[Array, " steps"], Float[Array, " 2"]]:
    """log θ given the steps' ``totals``; the log rates given the frames' ``split`` into foreground
    and background."""
    if target.fixed is not None:
        return jnp.asarray(target.fixed.log_theta), jnp.asarray(target.fixed.log_rates)
    _, _, theta0, alpha, beta = target.priors
    gammas = jr.loggamma(key, jnp.concatenate([totals + theta0, split + jnp.array([alpha, beta])]))
    return jax.nn.log_softmax(gammas[:-2]), jax.nn.log_softmax(gammas[-2:])


def log_prior(
    counts: Int[Array, "recordings steps"],
    split: Int[Array, " 2"],
    order: Int[Array, "recordings steps"],
    rho: Float[Array, " steps-1"],
    target: BagTarget,
) -> Float[Array, ""]:
    """log P(bags, mask, orders, ρ) up to a constant, with θ and the rate integrated out."""
    _, _, theta0, alpha, beta = target.priors
    total = bag_log_prob(counts, jnp.full(target.n_steps, theta0))
    if target.has_background:
        total += log_polya(split, jnp.array([alpha, beta]))
    return total + _build_rho_conditional(order, target)(rho).sum()
