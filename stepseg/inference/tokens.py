"""The paper's single-site update of the bag and the background (Eqs 12, 13 and 16 to 18).

Each frame holds a *token*: a step, or K for background. The steps' counts, the order and the mask
decide the labels. Changing one token moves each later boundary by one frame, so all K + 1
conditionals come from the likelihoods at the K - 1 boundaries.
"""

from collections.abc import Callable
from functools import partial, reduce
from itertools import accumulate

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int

from stepseg.models.once import Priors


def count_tokens(tokens: Int[Array, "*batch frames"], n_labels: int) -> Int[Array, "*batch labels"]:
    return jnp.sum(tokens[..., None, :] == jnp.arange(n_labels)[:, None], axis=-1)


def is_foreground(
    tokens: Int[Array, "*batch frames"], n_steps: int
) -> Bool[Array, "*batch frames"]:
    return (tokens >= 0) & (tokens < n_steps)


def find_foreground_frames(tokens: Int[Array, "recordings frames"], n_steps: int) -> Array:
    """Each recording's foreground frames in turn, then zeros."""
    return jax.vmap(partial(jnp.flatnonzero, size=tokens.shape[1]))(is_foreground(tokens, n_steps))


def compute_polya_weights(
    others: Int[Array, "labels *batch"], n_steps: int, priors: Priors
) -> Array:
    """The prior weight of each token, given the counts at all other sites (Eqs 13, 17 and 18)."""
    if len(others) == n_steps:
        return others + priors.theta0
    foreground = sum(others[:-1])
    step_rate = (foreground + priors.alpha) / (foreground + n_steps * priors.theta0)
    return jnp.concatenate([step_rate * (others[:-1] + priors.theta0), others[-1:] + priors.beta])


def _take(table: Array, rows: Array) -> Array:
    return jnp.take_along_axis(table, rows.astype("uint32"), axis=0, mode="clip")


def redraw_tokens(
    uniforms: Float[Array, "frames recordings"],
    tokens: Int[Array, "recordings frames"],
    order: Int[Array, "recordings steps"],
    log_likelihood: Float[Array, "recordings frames labels"],
    lengths: Int[Array, " recordings"],
    totals: Int[Array, " labels"],
    prior_weights: Callable[[Array, Array], Array],
) -> Int[Array, "recordings frames"]:
    """Redraw each recording's tokens in turn, vectorised over recordings. -1 marks no frame.

    Inside the loop a token is its step's position in the order, and background is the position
    after the last. ``prior_weights`` gets each position's total without the site, and its label.
    Sums over positions are unrolled: XLA fuses those into one kernel, but not short reductions.
    """
    (n_recordings, n_steps), n_labels = order.shape, len(totals)
    labels = jnp.pad(order, ((0, 0), (0, 2)), constant_values=((0, 0), (0, -1)))
    labels = labels.at[:, n_steps].set(n_steps if n_labels > n_steps else -1)
    by_position = jnp.take_along_axis(log_likelihood, labels[:, None, :n_labels], axis=-1)
    gains = (by_position[..., : n_steps - 1] - by_position[..., 1:n_steps]).transpose(1, 2, 0)
    old = jnp.take_along_axis(jnp.argsort(labels[:, :n_labels]), tokens, axis=-1)
    old = jnp.pad(jnp.where(tokens < 0, n_labels, old), ((0, 0), (0, 1)), constant_values=n_labels)
    ends, old = count_tokens(old, n_steps - 1).cumsum(axis=-1).T, old.T
    old_frames, old_ranks = (
        find_foreground_frames(tokens, n_steps).T,
        jnp.cumsum(old < n_steps, axis=0),
    )
    to_background = (by_position[..., -1:] - by_position[..., :n_steps]).transpose(1, 2, 0)

    # Counters are the boundaries, then the totals. Each counts the tokens in a range of positions.
    lowest, highest = np.r_[[0] * (n_steps - 1), :n_labels], np.r_[: n_steps - 1, :n_labels]

    def to_increments(token: Array) -> Array:
        return ((token >= lowest[:, None]) & (token <= highest[:, None])).astype(tokens.dtype)

    def redraw(site: Array, carry: tuple) -> tuple:
        positions, counters, passed, rank = carry  # The counters leave this site out.
        frames = ends = counters[: n_steps - 1]
        if n_labels > n_steps:
            # Boundaries count foreground frames: those passed, this one, then those still to come.
            passed = passed.at[rank, jnp.arange(n_recordings)].set(site.astype(passed.dtype))
            ahead = _take(old_frames, old_ranks[site] + ends - rank - 1)
            frames = jnp.where(ends <= rank, _take(passed, ends), ahead)
        at_ends = _take(gains, frames[None])[0]
        scores = [*accumulate(reversed(at_ends), initial=jnp.zeros(n_recordings))][::-1]
        if n_labels > n_steps:
            # As background, the frame leaves its step, and every other frame keeps its label.
            own = jnp.sum(ends <= rank, axis=0, keepdims=True)
            scores.append(_take(jnp.stack(scores) + to_background[site], own)[0])
        weights = jnp.exp(jnp.maximum(jnp.stack(scores) - reduce(jnp.maximum, scores), -60))
        weights *= prior_weights(counters[n_steps - 1 :], labels.T[:n_labels])
        *cdf, total = accumulate(weights)
        new = sum((edge <= uniforms[site] * total).astype(tokens.dtype) for edge in cdf)
        new = jnp.where(old[site] < n_labels, new, n_labels)
        positions = jax.lax.dynamic_update_index_in_dim(positions, new, site, 0)
        new = positions[site]  # Read back, or XLA computes it again for each use.
        return (
            positions,
            counters + to_increments(new) - to_increments(old[site + 1]),
            passed,
            rank + (new < n_steps),
        )

    counters = jnp.concatenate([ends, totals[labels.T[:n_labels]]]) - to_increments(old[0])
    carry = (old, counters, jnp.zeros_like(old), jnp.zeros_like(old[0]))
    # An unsigned counter spares each index its check for being negative. The bound must not depend
    # on the state: mapped over chains, the loop would then copy its whole carry at every site.
    positions = jax.lax.fori_loop(jnp.uint32(0), lengths.max().astype("uint32"), redraw, carry)[0]
    return jnp.take_along_axis(labels, positions[:-1].T, axis=-1)
