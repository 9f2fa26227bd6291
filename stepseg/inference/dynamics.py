"""Estimate what the posterior conditions on besides the emissions: λ, W and the central order."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from jaxtyping import Float, Int

from stepseg._utils.sequence_packing import get_lengths
from stepseg.inference.central_order import estimate_central_order
from stepseg.inference.markov import compute_marginals
from stepseg.models.once import Priors
from stepseg.models.repeats import Dynamics
from stepseg.segments import count_transitions, find_first_visits

# W is mixed with a uniform matrix: rare jumps would get extreme first-visit weights, and chains
# would stall on them.
_UNIFORM_FRACTION = 0.1
_DECODING_PASSES = 2


def estimate_jump_matrix(counts: Float[Any, "labels labels"]) -> Float[Any, "labels labels"]:
    """W from transition counts, with one pseudo-count each, on NumPy or JAX arrays."""
    off_diagonal = 1 - np.eye(len(counts), dtype=np.float32)
    jumps = (counts + 1) * off_diagonal
    frequencies, uniform = jumps / jumps.sum(axis=1)[:, None], off_diagonal / (len(counts) - 1)
    return (1 - _UNIFORM_FRACTION) * frequencies + _UNIFORM_FRACTION * uniform


def _estimate_from_counts(counts: Float[np.ndarray, "labels+1 labels+1"]) -> Dynamics:
    n_transitions = counts[:-1].sum()
    exit_probability = (n_transitions - np.trace(counts) + 1) / (n_transitions + 2)
    return Dynamics(
        np.array(exit_probability, np.float32), estimate_jump_matrix(counts).astype(np.float32)
    )


def estimate_order_and_dynamics(
    log_likelihoods: Sequence[Float[np.ndarray, "windows labels"]],
    n_steps: int,
    priors: Priors,
    central_order: Int[np.ndarray, " steps"] | None = None,
) -> tuple[Int[np.ndarray, " labels"], Dynamics]:
    """Hard EM for λ and W, from one visit to each label; then the central order of its paths.

    Returns:
        The columns in central order with background last, and the dynamics in that numbering.
    """
    n_labels = log_likelihoods[0].shape[1]
    exit_probability = min(n_labels / np.median(get_lengths(log_likelihoods)), 0.5)
    uniform = estimate_jump_matrix(np.zeros((n_labels + 1, n_labels + 1), np.float32))
    dynamics = Dynamics(np.array(exit_probability, np.float32), uniform)
    for _ in range(_DECODING_PASSES):
        paths = [x.argmax(axis=1) for x in compute_marginals(log_likelihoods, dynamics)]
        dynamics = _estimate_from_counts(count_transitions(paths, n_labels))
    if central_order is None:
        first_visits = find_first_visits(paths, n_steps)
        central_order = estimate_central_order(first_visits, priors.rho0, priors.nu0)
    order = np.append(central_order, np.arange(n_steps, n_labels + 1))
    return order[:-1], dynamics._replace(jump_matrix=dynamics.jump_matrix[np.ix_(order, order)])
