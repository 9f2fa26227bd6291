"""Exact moves that change a recording's order together with its boundaries, frame by frame.

The paper's Eq 14 holds the counts fixed, so nearly every other order misplaces many frames and is
rejected. Summing over all boundaries would be quadratic in the frames. Instead they are restricted
to a random pool of frames, which holds the current ones (Neal's embedded HMM, 2003). Frame t joins
with probability κ_t, so a boundary there has the weight 1 / κ_t, and the update is exact.
"""

import jax
import jax.numpy as jnp
import jax.random as jr
import numpy as np
from jaxtyping import Array, Float, Int, PRNGKeyArray
from scipy.special import gammaln

from stepseg.inference.durations import LOG_ZERO, floored_exp
from stepseg.inference.insertions import ends_to_counts, sample_insertion
from stepseg.inference.swaps import swap_step

POOL_SIZE = 24  # The most frames, besides the current boundaries, that may become boundaries.
N_MOVING = 2  # With one, chains stay where a better order needs two changes at once.
_EXPECTED_FILL = 0.8  # A pool that overflows leaves its recording unchanged.


def _sample_pool(
    uniforms: Float[Array, " arrivals"],
    current: Int[Array, " steps"],
    intensity: Float[Array, " frames+1"],
    n_slots: int,
) -> tuple[Int[Array, " slots"], Int[Array, ""]]:
    """The distinct edges of a Poisson process, of 0 and of ``current``; and how many they are.

    ``intensity`` is cumulative. The edges ascend, and the recording's end fills any spare slots.
    """
    arrivals = jnp.searchsorted(intensity, jnp.cumsum(-jnp.log1p(-uniforms)), "right")
    edges = jnp.minimum(jnp.concatenate([jnp.zeros(1, int), current, arrivals]), current[-1])
    index = jnp.arange(len(edges))
    is_first = ~jnp.any((edges[:, None] == edges) & (index[:, None] > index), axis=1)
    ranks = jnp.sum((edges[:, None] > edges) & is_first, axis=1)
    return jnp.full(n_slots, current[-1]).at[ranks].set(edges, mode="drop"), is_first.sum()


def reorder_steps(
    key: PRNGKeyArray,
    counts: Int[Array, "recordings steps"],
    order: Int[Array, "recordings steps"],
    cumulative: Float[Array, "recordings frames+1 steps"],
    change: Float[Array, "recordings frames+1"],
    log_theta: Float[Array, " steps"],
    rho: Float[Array, " steps-1"],
) -> tuple[Int[Array, "recordings steps"], Int[Array, "recordings steps"]]:
    """In each recording, swap two steps; then move two random ones, with all boundaries redrawn.

    Args:
        key: a PRNG key.
        counts: ``recordings × K`` frames of each step.
        order: ``recordings × K`` steps, by position.
        cumulative: ``recordings × (frames + 1) × K`` cumulative log-likelihoods.
        change: for each recording, a CDF over the edges, from which the pool is drawn.
        log_theta: the log of θ, on which the update is conditional.
        rho: ``K - 1`` dispersions.

    Returns:
        The new ``counts`` and ``order``.
    """
    (n_recordings, n_edges, n_steps), recording = cumulative.shape, jnp.arange(len(counts))[:, None]
    # Three times the pool's size is more arrivals than the process ever has.
    uniforms = jr.uniform(key, (3 * n_steps + 3 * POOL_SIZE, n_recordings))
    for_swap, for_path, for_steps, for_pool = jnp.split(uniforms, [2, 2 * n_steps, 3 * n_steps])
    counts, order = jax.vmap(swap_step, (1, 0, 0, 0, None, None))(
        for_swap, counts, order, cumulative, rho, log_theta
    )

    current = jnp.cumsum(jnp.take_along_axis(counts, order, axis=-1), axis=-1)
    intensity, slots = _EXPECTED_FILL * POOL_SIZE * change, jnp.arange(POOL_SIZE + n_steps + 1)
    pool, n_used = jax.vmap(_sample_pool, (1, 0, 0, None))(for_pool, current, intensity, len(slots))
    kappa = -jnp.expm1(intensity[recording, pool - 1] - intensity[recording, pool])
    kappa = jnp.where((pool > 0) & (pool < current[:, -1:]), kappa.clip(1e-6), 1)

    # The weight of a boundary goes to the non-empty step that ends at it.
    log_factorial = jnp.asarray(gammaln(np.arange(n_edges) + 1), cumulative.dtype)
    log_weights = -log_factorial[jnp.abs(pool[:, :, None] - pool[:, None, :])]
    log_weights -= jnp.log(kappa)[..., None] * (slots[:, None] > slots)
    log_weights = jnp.where(slots[:, None] >= slots, log_weights, LOG_ZERO)
    by_start = log_weights.T

    def convolve(message: Float[Array, "start recordings"]) -> Float[Array, "end recordings"]:
        terms = message[:, None] + by_start
        top = terms.max(axis=0)
        return top + jnp.log(floored_exp(terms - top).sum(axis=0))

    at_pool = cumulative[recording, pool] + pool[..., None] * log_theta
    moving, last_edge = jnp.argsort(for_steps.T)[:, :N_MOVING], n_used[:, None] - 1
    new_order, ends = sample_insertion(
        for_path.reshape(-1, 2, n_recordings),
        moving,
        order,
        rho,
        at_pool,
        last_edge[:, 0],
        log_weights,
        convolve,
    )
    new_counts, has_overflowed = (
        ends_to_counts(pool[recording, ends], new_order),
        last_edge >= len(slots),
    )
    return jnp.where(has_overflowed, counts, new_counts), jnp.where(
        has_overflowed, order, new_order
    )
