"""A sweep of the paper's sampler: every token, every inversion count (Eq 14), then ρ."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import jax.random as jr
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

from stepseg._utils.permutations import compute_positions
from stepseg.inference.bags import (
    BagInfo,
    BagTarget,
    compute_bag_log_likelihood,
    cumulate_change,
    cumulate_rows,
    log_prior,
    rho_step,
    sample_rates,
)
from stepseg.inference.reordering import reorder_steps
from stepseg.inference.runner import Sampler
from stepseg.inference.tokens import (
    compute_polya_weights,
    count_tokens,
    find_foreground_frames,
    is_foreground,
    redraw_tokens,
)
from stepseg.models.mallows import inversion_counts, order_from_inversions
from stepseg.models.once import assemble_labels


class PaperState(NamedTuple):
    tokens: Int[Array, "recordings frames"]  # -1 past a recording's end.
    order: Int[Array, "recordings steps"]
    rho: Float[Array, " steps-1"]


def init_paper_state(key: PRNGKeyArray | None, target: BagTarget) -> PaperState:
    """Equal counts, and every other frame in any background. Without a key, the central order."""
    n_steps, lengths = target.n_steps, target.lengths[:, None]
    frame = jnp.arange(target.log_likelihood.shape[1])
    tokens = frame * n_steps // jnp.maximum(lengths, 1)
    if target.has_background:
        tokens = jnp.where(frame % 2 == 1, n_steps, tokens)
    order = jnp.broadcast_to(jnp.arange(n_steps), (len(lengths), n_steps))
    if key is not None:
        order = jnp.argsort(jr.uniform(key, order.shape))
    rho = jnp.full(n_steps - 1, target.priors.rho0, float)
    return PaperState(jnp.where(frame < lengths, tokens, -1), order, rho)


def collapsed_bag_step(key: PRNGKeyArray, state: PaperState, target: BagTarget) -> PaperState:
    """With θ and the background's rate integrated out, recordings are updated sequentially."""
    n_labels = target.log_likelihood.shape[-1]

    def compute_weights(others: Array, labels: Array) -> Array:
        return compute_polya_weights(others, target.n_steps, target.priors)

    def update_recording(totals: Array, recording: list[Array]) -> tuple[Array, Array]:
        uniforms, old, order, log_likelihood, length = recording
        new = redraw_tokens(
            uniforms.T, old, order, log_likelihood, length, totals, compute_weights
        )[0]
        return totals + count_tokens(new, n_labels) - count_tokens(old[0], n_labels), new

    totals = count_tokens(state.tokens, n_labels).sum(axis=0)
    uniforms = jr.uniform(key, state.tokens.shape)
    arrays = (uniforms, state.tokens, state.order, target.log_likelihood, target.lengths)
    return state._replace(
        tokens=jax.lax.scan(update_recording, totals, [x[:, None] for x in arrays])[1]
    )


def parallel_bag_step(key: PRNGKeyArray, state: PaperState, target: BagTarget) -> PaperState:
    """With θ and the rate drawn first, recordings are independent and are vectorised."""
    rate_key, token_key = jr.split(key)
    n_steps, n_labels = target.n_steps, target.log_likelihood.shape[-1]
    totals = count_tokens(state.tokens, n_labels).sum(axis=0)
    split = jnp.stack([totals[:n_steps].sum(), totals[n_steps:].sum()])
    log_theta, log_rates = sample_rates(rate_key, totals[:n_steps], split, target)
    # The floor leaves some weight on the likeliest token, even if its θ underflows.
    weights = jnp.exp(jnp.maximum(jnp.append(log_theta + log_rates[0], log_rates[1]), -50))
    uniforms = jr.uniform(token_key, state.tokens.T.shape)
    arrays = (uniforms, state.tokens, state.order, target.log_likelihood, target.lengths, totals)
    return state._replace(tokens=redraw_tokens(*arrays, lambda _, labels: weights[labels]))


def reordering_bag_step(key: PRNGKeyArray, state: PaperState, target: BagTarget) -> PaperState:
    """`reorder_steps` on the foreground frames, then `parallel_bag_step`."""
    rate_key, move_key, shuffle_key, token_key = jr.split(key, 4)
    tokens, order, rho = state
    counts, foreground = count_tokens(tokens, target.n_steps), _gather_foreground(tokens, target)
    if target.n_steps > 1:
        log_theta, _ = sample_rates(rate_key, counts.sum(axis=0), jnp.zeros(2), target)
        tables = cumulate_rows(foreground), cumulate_change(foreground, counts.sum(axis=1))
        counts, order = reorder_steps(move_key, counts, order, *tables, log_theta, rho)

    # Given their counts, all arrangements of the tokens are equally probable.
    is_step = is_foreground(tokens, target.n_steps)
    sites = jnp.argsort(jnp.where(is_step, jr.uniform(shuffle_key, tokens.shape), 2))
    ascending = jnp.sum(jnp.arange(tokens.shape[1])[:, None] >= counts.cumsum(axis=1)[:, None], -1)
    shuffled = jnp.put_along_axis(tokens, sites, ascending, axis=1, inplace=False)
    state = PaperState(jnp.where(is_step, shuffled, tokens), order, rho)
    return parallel_bag_step(token_key, state, target)


def _gather_foreground(tokens: Int[Array, "recordings frames"], target: BagTarget) -> Array:
    """The steps' log-likelihoods in the foreground frames, which come first."""
    frames = find_foreground_frames(tokens, target.n_steps)
    return jnp.take_along_axis(target.log_likelihood[..., : target.n_steps], frames[..., None], 1)


def order_log_weights(
    step: Int[Array, ""],
    inversions: Int[Array, " steps-1"],
    counts: Int[Array, " steps"],
    cumulative: Float[Array, "frames+1 steps"],
    rho: Float[Array, " steps-1"],
) -> Float[Array, " steps"]:
    """The unnormalised log conditional of each value of one inversion count (Eq 14)."""
    value = jnp.arange(len(counts))
    candidates = jnp.where(value == step, value[:, None], jnp.append(inversions, 0))
    log_likelihood = compute_bag_log_likelihood(cumulative, counts, compute_positions(candidates))
    return jnp.where(value < len(counts) - step, log_likelihood - rho[step] * value, -jnp.inf)


def order_step(
    key: PRNGKeyArray,
    counts: Int[Array, "recordings steps"],
    order: Int[Array, "recordings steps"],
    cumulative: Float[Array, "recordings frames+1 steps"],
    rho: Float[Array, " steps-1"],
) -> Int[Array, "recordings steps"]:
    """Redraw each inversion count in turn."""
    n_steps, log_weights = order.shape[1], jax.vmap(order_log_weights, (None, 0, 0, 0, None))
    if n_steps == 1:
        return order

    def redraw(inversions: Array, step_and_noise: tuple[Array, Array]) -> tuple[Array, None]:
        step, noise = step_and_noise
        value = jnp.argmax(log_weights(step, inversions, counts, cumulative, rho) + noise, -1)
        return inversions.at[:, step].set(value), None

    draws = (jnp.arange(n_steps - 1), jr.gumbel(key, (n_steps - 1, *counts.shape)))
    return order_from_inversions(jax.lax.scan(redraw, inversion_counts(order), draws)[0])


def sweep(
    key: PRNGKeyArray,
    state: PaperState,
    target: BagTarget,
    bag_step: Callable[[PRNGKeyArray, PaperState, BagTarget], PaperState] = collapsed_bag_step,
) -> tuple[PaperState, BagInfo]:
    """One Gibbs sweep of P(tokens, orders, ρ | data), with θ and the foreground rate summed out.

    The target is ∝ P(bags) P(mask) Π_i P(order_i | ρ) P(ρ) Π_t P(x_t | z_t), where the labels z
    follow from the tokens and the orders (Sener and Yao 2018, Eqs 12 to 18).

    Args:
        key: a PRNG key.
        state: the ``recordings × frames`` tokens, the ``recordings × K`` orders, and ρ.
        target: log-likelihoods and priors.
        bag_step: the tokens' update: `collapsed_bag_step`, `parallel_bag_step`, or
            `reordering_bag_step`, which also moves whole steps.

    Returns:
        The new state, and its ρ and log joint density.
    """
    bag_key, order_key, rho_key = jr.split(key, 3)
    n_steps, state = target.n_steps, bag_step(bag_key, state, target)
    tokens, counts, cumulative = (
        state.tokens,
        count_tokens(state.tokens, n_steps),
        target.cumulative,
    )
    if target.has_background:
        cumulative = cumulate_rows(_gather_foreground(tokens, target))
    order = order_step(order_key, counts, state.order, cumulative, state.rho)
    rho = rho_step(rho_key, state.rho, order, target)

    split = jnp.stack([counts.sum(), target.lengths.sum() - counts.sum()])
    log_joint = log_prior(counts, split, order, rho, target)
    log_joint += jax.vmap(compute_bag_log_likelihood)(cumulative, counts, jnp.argsort(order)).sum()
    if target.has_background:
        log_joint += jnp.sum(target.log_likelihood[..., -1], where=tokens == n_steps)
    return PaperState(tokens, order, rho), BagInfo(rho, log_joint)


def compute_labels(state: PaperState) -> Int[Array, "recordings frames"]:
    """K for background, and past a recording's end."""
    n_steps = state.order.shape[-1]
    counts, mask = count_tokens(state.tokens, n_steps), is_foreground(state.tokens, n_steps)
    return jax.vmap(assemble_labels)(counts, state.order, mask)


def compute_label_indicator(
    state: PaperState, target: BagTarget
) -> Bool[Array, "recordings frames labels"]:
    return compute_labels(state)[..., None] == jnp.arange(target.log_likelihood.shape[-1])


COLLAPSED = Sampler(init_paper_state, sweep, compute_label_indicator, n_warmup=50, max_sweeps=250)
PARALLEL = COLLAPSED._replace(sweep=partial(sweep, bag_step=parallel_bag_step))
REORDERING = COLLAPSED._replace(sweep=partial(sweep, bag_step=reordering_bag_step), n_warmup=100)
