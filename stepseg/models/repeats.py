"""The `repeats` model: Mallows orders the steps' first visits, and a recording may return.

Labels are the K steps in their central order, then background if there is one, then END.
The generative process of a recording is:

1. Step k is present with probability q_k, and Mallows orders the present steps.
2. Starting from END, after each window exit label c with probability λ and draw j from row c of
   the jump matrix W. If j is background or was visited, go there. Otherwise start the next step
   of the order, or end if none is left.

Its density is that of the Markov chain with the same λ and W, times a weight that depends on the
first visits alone. The sampler relies on this factorisation.
"""

from typing import NamedTuple

import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from stepseg._utils.arrays import AnyArray
from stepseg.models.mallows import count_inversions_by_time, log_normaliser

UNVISITED = jnp.iinfo(jnp.int32).max


class Dynamics(NamedTuple):
    exit_probability: Float[AnyArray, ""]  # λ
    jump_matrix: Float[AnyArray, "labels labels"]  # W: rows sum to 1, and the diagonal is 0.


class OrderStatistics(NamedTuple):
    """One recording's sufficient statistics for ρ and q."""

    present: Bool[Array, " steps"]
    inversions: Int[Array, " steps"]  # v_k among the present steps; 0 for an absent step.
    support_sizes: Int[Array, " steps"]  # How many values v_k could take; 1 for an absent step.


def build_transition_matrix(dynamics: Dynamics) -> Float[Array, "labels labels"]:
    """The Markov chain's transition weights, (1 - λ) I + λ W.

    END to END has weight 1, so that END can pad and separate recordings at no cost.
    """
    exit_probability, jump_matrix = map(jnp.asarray, dynamics)
    matrix = exit_probability * jump_matrix + (1 - exit_probability) * jnp.eye(len(jump_matrix))
    return matrix.at[-1].set(jump_matrix[-1]).at[-1, -1].set(1.0)


def encode_visit(time: Array, previous_label: Array, n_labels: int) -> Array:
    """One integer for a visit's time and the label before it. Codes sort as times do."""
    return time * n_labels + previous_label


def compute_order_statistics(first_visits: Int[Array, " steps"]) -> OrderStatistics:
    """Summarise the `encode_visit` code of each step's first visit, which may be UNVISITED."""
    present = first_visits != UNVISITED
    step = jnp.arange(len(first_visits))
    n_higher_present = jnp.sum(present[:, None] & (step[:, None] > step), axis=0)
    inversions = jnp.where(present, count_inversions_by_time(first_visits), 0)
    return OrderStatistics(present, inversions, jnp.where(present, n_higher_present, 0) + 1)


def first_visit_log_weight(
    first_visits: Int[Array, " labels"],
    jump_matrix: Float[Array, "labels labels"],
    rho: Float[Array, " steps-1"],
    presence_odds: Float[Array, " steps"],
) -> Float[Array, ""]:
    """log w: the model's log-probability of one recording, minus the Markov chain's.

    w = P(present steps) · P(their order) · Π_k W[c_k, not yet visited] / W[c_k, k], over the first
    visits k, END's among them, where c_k is the label before. Every other transition cancels.
    """
    n_labels, n_steps = len(jump_matrix), len(presence_odds)
    present, inversions, support_sizes = compute_order_statistics(first_visits[:n_steps])
    log_presence = present * jnp.log(presence_odds) - jnp.log1p(presence_odds)
    # As a table, log ψ is computed once for all the recordings that this is mapped over.
    log_psi = log_normaliser(rho[:, None], jnp.arange(1, n_steps + 1))
    log_order = -rho * inversions[:-1] - log_psi[jnp.arange(len(rho)), support_sizes[:-1] - 1]

    label = jnp.arange(n_labels)
    is_ordered = (label < n_steps) | (label == n_labels - 1)
    rows = jump_matrix[first_visits % n_labels]
    to_unvisited = jnp.sum(rows * (is_ordered & (first_visits >= first_visits[:, None])), axis=-1)
    is_visited = is_ordered & (first_visits != UNVISITED)
    odds = jnp.where(is_visited, to_unvisited / jnp.diagonal(rows), 1.0)
    return log_presence.sum() + log_order.sum() + jnp.log(odds).sum()
