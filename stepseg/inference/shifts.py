"""A kernel for the paper's posterior that moves many frames at once, where there is no background.

Without background, tokens matter only through their counts. So instead of a visit to every frame,
a move passes any number of frames from one step to another, which shifts the boundaries between
them. A sweep's cost does not grow with the frames. `reorder_steps` moves the orders.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import jax.random as jr
import numpy as np
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray
from scipy.special import gammaln

from stepseg.inference.bags import (
    BagInfo,
    BagTarget,
    compute_bag_log_likelihood,
    compute_segment_mask,
    log_prior,
    rho_step,
    sample_index,
    sample_rates,
)
from stepseg.inference.collapsed import init_paper_state
from stepseg.inference.durations import LOG_ZERO
from stepseg.inference.reordering import reorder_steps
from stepseg.inference.runner import Sampler
from stepseg.inference.tokens import count_tokens

N_SHIFTS = 16  # The evenly spaced shifts that one move chooses among.
ADJACENT_FRACTION = 2 / 3  # Of moves, between steps in adjacent positions.


class CountState(NamedTuple):
    counts: Int[Array, "recordings steps"]
    order: Int[Array, "recordings steps"]
    rho: Float[Array, " steps-1"]


def init_state(key: PRNGKeyArray, target: BagTarget) -> CountState:
    """Equal counts in a random order."""
    tokens, order, rho = init_paper_state(key, target)
    return CountState(count_tokens(tokens, target.n_steps), order, rho)


def shift_boundaries(
    uniforms: Float[Array, "3 steps 3"],
    counts: Int[Array, " steps"],
    order: Int[Array, " steps"],
    cumulative: Float[Array, "frames+1 steps"],
    length: Int[Array, ""],
    log_theta: Float[Array, " steps"],
) -> Int[Array, " steps"]:
    """Each position of one recording exchanges frames with another, at each of three spacings.

    The range of shifts lies at random around 0, so drawing within it is a Gibbs move.
    """
    n_steps, position = len(order), jnp.arange(len(order))
    log_factorial = jnp.asarray(gammaln(np.arange(len(cumulative)) + 1), cumulative.dtype)
    # Ranges span a whole step, about four standard deviations of its count, and single frames.
    mean_count = length / n_steps
    spacings = 1 + (jnp.stack([mean_count, 4 * jnp.sqrt(mean_count), 0]) / N_SHIFTS).astype(int)

    def gather(frames: Array, steps: Array) -> Array:
        # One unsigned index is faster to look up than two. Impossible shifts are masked later.
        index = (frames * n_steps + steps[:, None]).astype("uint32")
        return cumulative.ravel().at[index].get(mode="clip")

    def exchange(edges: Array, move: tuple[Array, Array, Array]) -> tuple[Array, None]:
        receiver, spacing, (for_donor, for_range, for_shift) = move
        gap = jnp.maximum((for_donor - ADJACENT_FRACTION) / (1 - ADJACENT_FRACTION), 0) * (
            n_steps - 1
        )
        pair = jnp.stack([receiver, (receiver + 1 + gap.astype(int)) % n_steps])
        shifts = spacing * (jnp.arange(N_SHIFTS) - (for_range * N_SHIFTS).astype(int))
        sizes = (edges[pair + 1] - edges[pair])[:, None] + jnp.stack([shifts, -shifts])
        bag = sizes * log_theta[order[pair], None] - log_factorial[sizes]
        moves = (jnp.arange(n_steps + 1) > pair[:, None]).astype(int)
        shifted = edges[:, None] + (moves[0] - moves[1])[:, None] * shifts
        log_likelihood = sum(gather(shifted[1:-1], order[:-1]) - gather(shifted[1:-1], order[1:]))
        possible = (sizes[0] >= 0) & (sizes[1] >= 0)
        log_weights = jnp.where(possible, log_likelihood + bag[0] + bag[1], LOG_ZERO)
        return shifted[:, sample_index(for_shift, log_weights)], None

    edges = jnp.cumulative_sum(counts[order], include_initial=True)
    moves = (jnp.tile(position, 3), jnp.repeat(spacings, n_steps), uniforms.reshape(-1, 3))
    return jnp.diff(jax.lax.scan(exchange, edges, moves)[0])[jnp.argsort(order)]


def sweep(key: PRNGKeyArray, state: CountState, target: BagTarget) -> tuple[CountState, BagInfo]:
    """Draw θ, then update the orders, the counts and ρ. The target is that of `collapsed.sweep`.

    Args:
        key: a PRNG key.
        state: the ``recordings × K`` counts and orders, and ρ.
        target: log-likelihoods and priors, without background.

    Returns:
        The new state, and its ρ and log joint density.
    """
    if target.has_background:
        raise ValueError("this kernel has no background; use collapsed.REORDERING")
    rate_key, move_key, shift_key, rho_key = jr.split(key, 4)
    counts, order, rho = state
    split = jnp.stack([target.lengths.sum(), 0])
    if target.n_steps > 1:
        log_theta, _ = sample_rates(rate_key, counts.sum(axis=0), split, target)
        counts, order = reorder_steps(
            move_key, counts, order, target.cumulative, target.change, log_theta, rho
        )
        uniforms = jr.uniform(shift_key, (len(counts), 3, target.n_steps, 3))
        counts = jax.vmap(shift_boundaries, (0, 0, 0, 0, 0, None))(
            uniforms, counts, order, target.cumulative, target.lengths, log_theta
        )
    rho = rho_step(rho_key, rho, order, target)
    log_likelihood = jax.vmap(compute_bag_log_likelihood)(
        target.cumulative, counts, jnp.argsort(order)
    ).sum()
    log_joint = log_prior(counts, split, order, rho, target) + log_likelihood
    return CountState(counts, order, rho), BagInfo(rho, log_joint)


def compute_label_indicator(
    state: CountState, target: BagTarget
) -> Bool[Array, "recordings frames steps"]:
    return compute_segment_mask(state.counts, state.order, target.log_likelihood.shape[1])


SHIFTING = Sampler(init_state, sweep, compute_label_indicator, n_warmup=100, max_sweeps=2000)
