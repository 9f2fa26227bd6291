"""A blocked kernel for the paper's temporal model, over windows: each move is of a whole step."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import jax.random as jr
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

from stepseg.inference.bags import (
    BagInfo,
    BagTarget,
    compute_segment_mask,
    cumulate_rows,
    log_prior,
    rho_step,
    sample_rates,
)
from stepseg.inference.durations import TILE_SIZE, convolve_durations, log_add, log_duration_weights
from stepseg.inference.insertions import ends_to_counts, sample_insertion
from stepseg.inference.runner import Sampler
from stepseg.inference.swaps import swap_step


class OnceState(NamedTuple):
    counts: Int[Array, "recordings steps"]  # Background windows count towards the step around them.
    order: Int[Array, "recordings steps"]
    background: Bool[Array, "recordings windows"]
    rho: Float[Array, " steps-1"]
    turn: Int[Array, ""] | int = 0  # Steps move in turn, which mixes twice as fast as at random.


def init_state(key: PRNGKeyArray, target: BagTarget) -> OnceState:
    """Equal counts in a random order."""
    n_steps, lengths = target.n_steps, target.lengths[:, None]
    uniforms = jr.uniform(key, (len(lengths) + 1, n_steps), minval=0.02)
    counts = (lengths + jnp.arange(n_steps)) // n_steps
    window = jnp.arange(target.log_likelihood.shape[1])
    background = target.has_background & (window % 2 == 1) & (window < lengths)
    return OnceState(
        counts, jnp.argsort(uniforms[1:]), background, 5 * uniforms[0, 1:], jnp.array(0)
    )


def _compute_step_mask(state: OnceState) -> Bool[Array, "recordings windows steps"]:
    return compute_segment_mask(state.counts, state.order, state.background.shape[1])


def _count_foreground_and_background(state: OnceState) -> Int[Array, " 2"]:
    return jnp.stack([state.counts.sum() - state.background.sum(), state.background.sum()])


def sweep(key: PRNGKeyArray, state: OnceState, target: BagTarget) -> tuple[OnceState, BagInfo]:
    """Update θ; each recording by a swap and by moving one step; the background mask; and ρ.

    The target is ∝ P(bags) P(mask) Π_i P(order_i | ρ) P(ρ) Π_t P(x_t | z_t), where background
    windows count towards the bag of the step around them.

    Args:
        key: a PRNG key.
        state: the ``recordings × K`` counts and orders, the background mask, and ρ.
        target: log-likelihoods, padded to one less than a multiple of `TILE_SIZE`, and priors.

    Returns:
        The new state, and its ρ and log joint density.
    """
    n_recordings, n_windows, _ = target.log_likelihood.shape
    n_steps, lengths = target.n_steps, target.lengths
    if (n_windows + 1) % TILE_SIZE:
        raise ValueError(
            f"pad the windows to one less than a multiple of {TILE_SIZE}, got {n_windows}"
        )
    rate_key, path_key, rho_key = jr.split(key, 3)
    log_theta, log_rates = sample_rates(
        rate_key, state.counts.sum(axis=0), _count_foreground_and_background(state), target
    )
    uniforms = jr.uniform(path_key, (2 * n_steps + n_windows * target.has_background, n_recordings))
    for_swap, for_path, for_mask = jnp.split(uniforms, [2, 2 * n_steps])

    cumulative = target.cumulative
    if target.has_background:
        as_background = target.log_likelihood[..., -1:] + log_rates[1]
        either = log_add(target.log_likelihood[..., :-1] + log_rates[0], as_background)
        cumulative = cumulate_rows(either)
    cumulative += jnp.arange(n_windows + 1)[:, None] * log_theta
    _, order = jax.vmap(swap_step, (1, 0, 0, 0, None))(
        for_swap, state.counts, state.order, cumulative, state.rho
    )
    step = (state.turn + jnp.arange(n_recordings)) % n_steps
    log_weights = jnp.asarray(log_duration_weights(n_windows + 1).T[None], cumulative.dtype)
    order, ends = sample_insertion(
        for_path.reshape(-1, 2, n_recordings),
        step[:, None],
        order,
        state.rho,
        cumulative,
        lengths,
        log_weights,
        convolve_durations,
    )
    state = state._replace(counts=ends_to_counts(ends, order), order=order)

    if target.has_background:
        log_probability = jnp.sum(as_background - either, axis=-1, where=_compute_step_mask(state))
        inside = jnp.arange(n_windows) < lengths[:, None]
        state = state._replace(background=inside & (jnp.log(for_mask.T) < log_probability))
    rho = rho_step(rho_key, state.rho, state.order, target)
    log_joint = log_prior(
        state.counts, _count_foreground_and_background(state), state.order, rho, target
    )
    log_joint += jnp.sum(target.log_likelihood, where=compute_label_indicator(state, target))
    return state._replace(rho=rho, turn=state.turn + 1), BagInfo(rho, log_joint)


def compute_label_indicator(
    state: OnceState, target: BagTarget
) -> Bool[Array, "recordings windows labels"]:
    if not target.has_background:
        return _compute_step_mask(state)
    background = state.background[..., None]
    return jnp.concatenate([_compute_step_mask(state) & ~background, background], axis=-1)


BLOCKED = Sampler(init_state, sweep, compute_label_indicator, n_warmup=250, max_sweeps=4000)
