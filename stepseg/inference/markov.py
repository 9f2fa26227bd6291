"""Exact inference in a Markov chain, vectorised over the lanes of a packed grid.

Arrays are time-first, so each step of a scan reads contiguous memory. Messages are probabilities
normalised to sum to 1, which is safe in float32 while every transition has some probability.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from stepseg._utils.jit import jit_compile
from stepseg._utils.sequence_packing import get_lengths, plan_packing, split_rows
from stepseg.models.repeats import Dynamics, build_transition_matrix


class MarkovPosterior(NamedTuple):
    marginals: Float[Array, "time lanes labels"]
    transition_counts: Float[Array, "labels labels"]  # Expected, over all lanes.


def append_end_label(
    log_likelihood: Float[Array, "time lanes labels"], mask: Float[Array, "time lanes"]
) -> Float[Array, "time lanes labels+1"]:
    """Likelihoods with one more label, END, which alone can fill the slots where ``mask`` is 0."""
    relative = log_likelihood - log_likelihood.max(axis=-1, keepdims=True)
    return jnp.concatenate([jnp.exp(relative) * mask[..., None], 1 - mask[..., None]], axis=-1)


def _scan_messages(
    initial: Array, likelihood: Array, matrix: Array, reverse: bool, joint_axes: tuple = ()
) -> tuple[Array, Array]:
    """The message that leaves the last window, and the one that arrives at each.

    Messages along ``joint_axes`` are normalised together.
    """
    # A column of ones makes the product sum each message too, which is faster than a reduction.
    augmented = jnp.pad(matrix, ((0, 0), (0, 1)), constant_values=1)

    def step(incoming: Array, evidence: Array) -> tuple[Array, Array]:
        product = (incoming * evidence) @ augmented
        return product[..., :-1] / product[..., -1:].sum(axis=joint_axes, keepdims=True), incoming

    return jax.lax.scan(step, initial, likelihood, reverse=reverse)


def pass_messages_sequentially(
    likelihood: Float[Array, "time lanes labels"], matrix: Array, reverse: bool
) -> Float[Array, "time lanes labels"]:
    """At each window, the message from one side, which excludes that window's likelihood."""
    return _scan_messages(jnp.ones_like(likelihood[0]), likelihood, matrix, reverse)[1]


def pass_messages_in_chunks(
    likelihood: Float[Array, "time lanes labels"], matrix: Array, reverse: bool
) -> Float[Array, "time lanes labels"]:
    """The same in about 3√time sequential steps, for ``labels`` times the arithmetic.

    A chunk of time acts on a message as one matrix, and all chunks compute theirs in parallel.
    """
    n_time, n_lanes, n_labels = likelihood.shape
    chunks = likelihood.reshape(-1, choose_chunk_length(n_time), n_lanes, n_labels).swapaxes(0, 1)
    identities = jnp.broadcast_to(jnp.eye(n_labels), (*chunks.shape[1:], n_labels))
    operators = _scan_messages(identities, chunks[..., None, :], matrix, reverse, (-2,))[0]

    def cross_chunk(incoming: Array, operator: Array) -> tuple[Array, Array]:
        outgoing = jnp.sum(incoming[..., None] * operator, axis=-2)
        return outgoing / outgoing.sum(axis=-1, keepdims=True), incoming

    initial = jnp.ones_like(likelihood[0])
    incoming = jax.lax.scan(cross_chunk, initial, operators, reverse=reverse)[1]
    messages = _scan_messages(incoming, chunks, matrix, reverse)[1]
    return messages.swapaxes(0, 1).reshape(likelihood.shape)


def choose_chunk_length(n_time: int) -> int:
    """A divisor near the square root, for the rounded lengths that lanes have."""
    return math.gcd(n_time, 1 << (n_time.bit_length() // 2))


def forward_backward(
    likelihood: Float[Array, "time lanes labels"], transitions: Float[Array, "labels labels"]
) -> MarkovPosterior:
    """Smoothed marginals and expected transition counts, with a uniform initial label."""
    # A CPU is limited by arithmetic, and a GPU by the number of sequential steps.
    is_cpu = jax.default_backend() == "cpu"
    pass_messages = pass_messages_sequentially if is_cpu else pass_messages_in_chunks
    past = pass_messages(likelihood, transitions, reverse=False)
    future = pass_messages(likelihood, transitions.T, reverse=True)
    filtered, backward = past * likelihood, future * likelihood
    filtered /= filtered.sum(axis=-1, keepdims=True)
    backward /= jnp.sum(past * backward, axis=-1, keepdims=True)
    pairs = jnp.einsum("tli,tlj->ij", filtered[:-1], backward[1:])
    return MarkovPosterior(past * backward, transitions * pairs)


@jit_compile()
def _compute_packed_marginals(log_likelihood: Array, mask: Array, dynamics: Dynamics) -> Array:
    likelihood = append_end_label(log_likelihood, mask)
    return forward_backward(likelihood, build_transition_matrix(dynamics)).marginals[..., :-1]


def compute_marginals(
    log_likelihoods: Sequence[Float[np.ndarray, "windows labels"]], dynamics: Dynamics
) -> list[Float[np.ndarray, "windows labels"]]:
    """Each window's label probabilities under the Markov chain, which has no Mallows term."""
    packing = plan_packing(get_lengths(log_likelihoods))
    grid = packing.pack(np.concatenate(log_likelihoods, dtype=np.float32))
    marginals = _compute_packed_marginals(grid, packing.mask, dynamics)
    return split_rows(packing.unpack(marginals), packing.lengths)
