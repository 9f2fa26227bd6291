"""Adapt an unsupervised segmentation to a few labels."""

from collections.abc import Sequence

import numpy as np
from jaxtyping import Float, Int

from stepseg._utils.sequence_packing import split_rows
from stepseg.inference.dynamics import estimate_jump_matrix
from stepseg.inference.markov import compute_marginals
from stepseg.learning.initialisation.consensus import Responsibilities, align_labels
from stepseg.learning.initialisation.free import run_over_clusterings
from stepseg.learning.initialisation.views import View
from stepseg.learning.partial_labels import clamp_scores
from stepseg.learning.settings import LearningSettings
from stepseg.models.repeats import Dynamics
from stepseg.segments import count_transitions

STATES_PER_STEP = 3
# The kernel counts the clusterings in which two windows share a state, and adds their cosine.
COSINE_WEIGHT = 8.0
NOISE_VARIANCE = 80.0  # Of a labelled window. It is large because its neighbours repeat it.
PRIOR_WEIGHT = 0.2  # Of the unsupervised result, in the prior mean of a step that has labels.
TRANSITION_WEIGHT = 5.0  # Of a labelled transition, against one in the average recording.
_PROBABILITY_FLOOR = 0.02  # The regression excludes no label.


def propagate_labels(
    rng: np.random.Generator,
    views: Sequence[View],
    unsupervised: Sequence[Responsibilities],
    known: Int[np.ndarray, " windows"],
    settings: LearningSettings,
) -> list[Responsibilities]:
    """Adapt each of ``unsupervised`` to the ``known`` labels, where -1 is unknown.

    The first uses every clustering. The others divide the clusterings among them, so that they
    disagree where the labels leave a window uncertain.
    """
    n_labels, lengths = unsupervised[0].shape[1], views[0].lengths
    n_steps = n_labels - settings.background
    n_states = STATES_PER_STEP * n_steps
    clusterings = [
        x for view in views for x in run_over_clusterings(rng, view, n_states, n_steps, settings)
    ]
    bases = [np.eye(n_states, dtype=np.float32)[x.states] for x in clusterings]
    cosine_basis, results = COSINE_WEIGHT**0.5 * views[0].directions[0], []
    for index, prior in enumerate(unsupervised):
        own = bases[(index - 1) % len(bases) :: len(unsupervised) - 1] if index else bases
        scaled = [(len(bases) / len(own)) ** 0.5 * x for x in own]
        results.append(_regress_labels([*scaled, cosine_basis], prior, known, lengths, n_steps))
    return results


def _regress_labels(
    bases: list[Float[np.ndarray, "windows columns"]],
    responsibilities: Responsibilities,
    known: Int[np.ndarray, " windows"],
    lengths: Int[np.ndarray, " recordings"],
    n_steps: int,
) -> Responsibilities:
    """Regress the ``known`` labels over clusters, then smooth in time."""
    n_labels = responsibilities.shape[1]
    one_hot = (known[:, None] == np.arange(n_labels)).astype(np.float32)
    # A step without labels keeps its unsupervised windows, unless labels claim them.
    prior = align_labels(responsibilities, one_hot, n_steps)
    prior *= np.where(one_hot.any(axis=0), np.float32(PRIOR_WEIGHT), 1)
    probabilities = np.clip(prior + predict_gp_mean(bases, one_hot - prior, known >= 0), 1e-4, 1)
    probabilities /= probabilities.sum(axis=1, keepdims=True)

    predicted = split_rows(probabilities.argmax(axis=1), lengths)
    dynamics = _estimate_dynamics(split_rows(known, lengths), predicted, n_labels)
    scores = clamp_scores(split_rows(np.log(probabilities + _PROBABILITY_FLOOR), lengths), known)
    return np.concatenate(compute_marginals(scores, dynamics))


def predict_gp_mean(
    bases: list[Float[np.ndarray, "windows columns"]],
    values: Float[np.ndarray, "windows labels"],
    is_observed: np.ndarray,
) -> Float[np.ndarray, "windows labels"]:
    """A Gaussian process's posterior mean, with the kernel Σ basis basisᵀ.

    It is solved in weight space, so its cost is linear in the windows.
    """
    design = np.hstack([basis[is_observed] for basis in bases])
    precision = design.T @ design + NOISE_VARIANCE * np.eye(design.shape[1], dtype="f4")
    weights = np.linalg.solve(precision, design.T @ values[is_observed])
    parts = np.split(weights, np.cumsum([basis.shape[1] for basis in bases[:-1]]))
    return sum(map(np.matmul, bases, parts), np.zeros_like(values))


def _estimate_dynamics(
    known: list[np.ndarray], predicted: list[np.ndarray], n_labels: int
) -> Dynamics:
    """An exit probability for each label, and W. Known transitions outweigh predicted ones."""
    counts = count_transitions(predicted, n_labels) / len(predicted)
    counts += TRANSITION_WEIGHT * count_transitions(known, n_labels)
    exit_probability = 1 - (np.diagonal(counts) + 1) / (counts.sum(axis=1) + 2)
    return Dynamics(exit_probability[:, None], estimate_jump_matrix(counts))
