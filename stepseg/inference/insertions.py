"""Take some steps out of an order, and draw their positions and all the boundaries together.

Boundaries lie on *edges*: every window's under `once`, and a random pool of frames under `paper`.
Given θ, a bag's probability is Π_k θ_k^d / d! over its durations d. So with θ^d folded into the
cumulative log-likelihood, a message passes across a step by one sum over its start.
Arrays have the recordings last, which is the axis that vectorises.
"""

from collections.abc import Callable
from functools import reduce
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int

from stepseg.inference.bags import sample_index
from stepseg.inference.durations import LOG_ZERO, log_add


class _Transitions(NamedTuple):
    """A message's row is the bit set of the moving steps that are placed.

    Transition r, for each row r, places the next of the other steps. The rest place a moving one.
    """

    source: Int[np.ndarray, " transitions"]
    incoming: Int[np.ndarray, "moving+1 rows"]  # Padded with -1.
    # Slots hold the moving steps, then the others in their order.
    slot: Int[np.ndarray, "positions transitions"]
    is_placed: Bool[np.ndarray, "positions transitions slots"]
    is_valid: Bool[np.ndarray, "positions transitions"]


def _tabulate_transitions(n_steps: int, n_moving: int) -> _Transitions:
    rows, slots = np.arange(2**n_moving), np.arange(n_steps)
    bits, targets = np.nonzero(rows >> np.arange(n_moving)[:, None] & 1)
    source, incoming = np.append(rows, targets ^ 1 << bits), np.full((n_moving, len(rows)), -1)
    incoming[bits, targets] = len(rows) + np.arange(len(bits))
    next_other = n_moving + slots[:, None] - np.bitwise_count(source)
    places_other = np.arange(len(source)) < len(rows)
    slot = np.where(places_other, next_other, np.append(0 * rows, bits))
    is_placed = np.where(
        slots < n_moving, source[:, None] >> slots & 1, slots < next_other[..., None]
    )
    is_valid = (next_other >= n_moving) & (next_other + places_other <= n_steps)
    return _Transitions(
        source, np.vstack([rows, incoming]), slot % n_steps, is_placed > 0, is_valid
    )


def sample_insertion(
    uniforms: Float[Array, "steps-1 2 recordings"],
    moving: Int[Array, "recordings moving"],
    order: Int[Array, "recordings steps"],
    rho: Float[Array, " steps-1"],
    cumulative: Float[Array, "recordings edges steps"],
    last_edge: Int[Array, " recordings"],
    log_weights: Float[Array, "#recordings end start"],
    convolve: Callable[[Float[Array, "start recordings"]], Float[Array, "end recordings"]],
) -> tuple[Int[Array, "recordings steps"], Int[Array, "recordings steps"]]:
    """An exact Gibbs update, which returns the new orders and the last edge of each position.

    The ``moving`` steps may go anywhere, and the others keep their order. Messages run forward over
    the positions, and draws backward. ``convolve`` is log Σ_start exp(message + ``log_weights``).
    """
    recording, table = (
        jnp.arange(len(order)),
        _tabulate_transitions(order.shape[1], moving.shape[1]),
    )
    is_moving = jnp.any(order[..., None] == moving[:, None], axis=-1)
    by_slot = jnp.take_along_axis(order, jnp.argsort(~is_moving, stable=True), axis=-1).T
    occupants = by_slot[table.slot]
    inversions = jnp.sum(table.is_placed[..., None] & (by_slot > occupants[:, :, None]), axis=2)
    log_priors = jnp.where(
        table.is_valid[..., None], -jnp.append(rho, 0)[occupants] * inversions, LOG_ZERO
    )
    passing = cumulative.swapaxes(1, 2)[recording, occupants].swapaxes(-1, -2)

    def group_by_row(at_ends: Float[Array, "transitions edges recordings"]) -> Array:
        return jnp.where(table.incoming[..., None, None] < 0, LOG_ZERO, at_ends[table.incoming])

    def forward(messages: Array, here: tuple[Array, Array]) -> tuple[Array, tuple]:
        through, log_prior = here
        at_starts = messages[table.source] + log_prior[:, None] - through
        arriving = group_by_row(through + jax.vmap(convolve)(at_starts))
        return reduce(log_add, arriving), (at_starts, arriving)

    def sample_transition(uniform: Array, arriving: Array, row: Array, end: Array) -> Array:
        return jnp.asarray(table.incoming)[
            sample_index(uniform, arriving[:, row, end, recording].T), row
        ]

    def backward(carry: tuple[Array, Array], here: tuple[Array, ...]) -> tuple[tuple, tuple]:
        (row, end), (at_starts, arriving, steps, (for_transition, for_start)) = carry, here
        transition = sample_transition(for_transition, arriving, row, end)
        scores = (
            at_starts[transition, :, recording] + log_weights[recording % len(log_weights), end]
        )
        previous = jnp.asarray(table.source)[transition], sample_index(for_start, scores)
        return previous, (steps[transition, recording], end)

    first = group_by_row(passing[0] + log_priors[0, :, None] + log_weights[..., 0].T)
    filtered = jax.lax.scan(forward, reduce(log_add, first), (passing[1:], log_priors[1:]))[1]
    last = jnp.full(len(order), 2 ** moving.shape[1] - 1), last_edge
    (row, end), (steps, ends) = jax.lax.scan(
        backward, last, (*filtered, occupants[1:], uniforms), reverse=True
    )
    # After the first position, a row has only one valid transition.
    first_step = occupants[
        0, sample_transition(jnp.full(len(order), 0.5), first, row, end), recording
    ]
    return jnp.vstack([first_step, steps]).T, jnp.vstack([end, ends]).T


def ends_to_counts(
    ends: Int[Array, "recordings positions"], order: Int[Array, "recordings steps"]
) -> Int[Array, "recordings steps"]:
    return jnp.take_along_axis(jnp.diff(ends, prepend=0), jnp.argsort(order), axis=-1)
