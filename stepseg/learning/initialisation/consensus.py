"""Combine free and ordered initialisations, with a weight on the order that the data decide.

Likelihood cannot choose between them: it prefers clusters of subjects or locations to steps. So the
free initialisations are judged by replication. If they agree with each other no better than
they agree with relative time, they have found nothing reliable that the order does not explain.
"""

from collections.abc import Sequence
from itertools import chain
from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int
from scipy.ndimage import gaussian_filter1d
from scipy.optimize import linear_sum_assignment
from scipy.special import entr, expit, softmax

from stepseg.learning.components import fit_discriminant
from stepseg.learning.initialisation.background import rank_by_novelty
from stepseg.learning.initialisation.free import run_free_initialisations
from stepseg.learning.initialisation.ordered import (
    compute_relative_times,
    run_ordered_initialisations,
)
from stepseg.learning.initialisation.views import View
from stepseg.learning.settings import LearningSettings
from stepseg.segments import find_segments

_VIEW_SOFTNESS, _ORDER_SOFTNESS = 0.12, 0.03  # Differences in NMI that multiply the odds by e.
_MIN_ORDER_WEIGHT = 0.05  # Under it, ordered initialisations are not run.
_VIEW_WEIGHT_CAP = 0.2
_NEARLY_EXACT = 0.95  # An agreement that leaves nothing for order or background to explain.

Responsibilities = Float[np.ndarray, "windows labels"]


class Ensemble(NamedTuple):
    """The free initialisations of both views."""

    members: list[Responsibilities]
    weights: Float[np.ndarray, " members"]  # They sum to 1.
    agreement: float  # The expected NMI between two different members.
    has_background_model: bool  # Whether the last label has its own covariance.


def build_ensemble(
    by_view: Sequence[list[Responsibilities]], has_background_model: bool
) -> Ensemble:
    """A view weighs more, the better its own initialisations agree."""
    labels = [[x.argmax(axis=1) for x in members] for members in by_view]
    agreements = np.array(
        [[np.mean(list(map(compute_nmi, a, b[1:] + b[:1]))) for a in labels] for b in labels]
    )
    weights = softmax(agreements.diagonal() / _VIEW_SOFTNESS)
    n_members = len(by_view[0])
    return Ensemble(
        list(chain(*by_view)),
        np.repeat(weights / n_members, n_members),
        float(weights @ agreements @ weights),
        has_background_model,
    )


def run_ensemble(
    rng: np.random.Generator, views: Sequence[View], n_steps: int, settings: LearningSettings
) -> Ensemble:
    """With background, the one of three hypotheses whose initialisations agree best."""

    def run(n_states: int, novelty: np.ndarray | None = None) -> Ensemble:
        by_view = [run_free_initialisations(rng, x, n_states, settings, novelty) for x in views]
        return build_ensemble(by_view, novelty is not None)

    if not settings.background:
        return run(n_steps)
    absent, homogeneous = run(n_steps), run(n_steps + 1)
    smallest = np.median([x.mean(axis=0).min() for x in homogeneous.members])
    if absent.agreement > _NEARLY_EXACT and (
        smallest < 0.01 or absent.agreement > homogeneous.agreement + 0.02
    ):
        return absent
    if homogeneous.agreement > _NEARLY_EXACT:
        return homogeneous
    return max(homogeneous, run(n_steps, rank_by_novelty(rng, views[0])), key=lambda x: x.agreement)


def estimate_order_weight(
    ensemble: Ensemble, lengths: np.ndarray, settings: LearningSettings
) -> float:
    """The ordered initialisations' fraction of the consensus, from 0 to 1."""
    members = ensemble.members
    time_bins = (compute_relative_times(lengths) * members[0].shape[1]).astype(int)
    time_agreement = ensemble.weights @ [compute_nmi(x.argmax(axis=1), time_bins) for x in members]
    prior = settings.order_prior * max(
        1 - 4 / len(lengths) ** 2, 0
    )  # Two recordings show no order.
    weight = expit((time_agreement - ensemble.agreement + prior) / _ORDER_SOFTNESS)
    weight *= (
        np.clip(_NEARLY_EXACT - ensemble.agreement, 0, 0.1) / 0.1
    )  # Clear steps need no prior.
    return 0.0 if ensemble.has_background_model else float(settings.max_order_weight * weight)


def find_consensus(
    views: Sequence[View],
    ensemble: Ensemble,
    order_weight: float,
    n_steps: int,
    settings: LearningSettings,
) -> list[Responsibilities]:
    """The weighted average of all initialisations, then a sample of them, aligned to it.

    There are ``settings.learned_models`` in all. Any background comes last.
    """
    members, weights = list(ensemble.members), ((1 - order_weight) * ensemble.weights).tolist()
    n_free, n_labels = len(members), members[0].shape[1]
    n_aligned = n_labels - ensemble.has_background_model
    if order_weight > _MIN_ORDER_WEIGHT:
        members += run_ordered_initialisations(views[0], n_labels, (1,), settings)
        members += run_ordered_initialisations(views[1], n_labels, (2, 3, 1), settings)
        weights += [order_weight * x for x in (1 / 3, 1 / 6, 1 / 6, 1 / 3)]
    consensus = average_initialisations(members, weights, n_aligned)
    consensus **= settings.sharpening  # A minority's label would blur that step's mean.
    consensus /= consensus.sum(axis=1, keepdims=True)

    # The views' disagreement is part of the uncertainty, so they count equally unless one is noise.
    capped = np.minimum(ensemble.weights, _VIEW_WEIGHT_CAP * len(views) / n_free)
    weights[:n_free] = (1 - order_weight) * capped / capped.sum()
    aligned = [align_labels(x, consensus, n_aligned) for x in members]
    labels = _relabel_windows(views, consensus)
    is_exact = np.array([np.mean(x.argmax(axis=1) == labels) > _NEARLY_EXACT for x in aligned])
    # Where many initialisations find almost exactly the same steps, the others have failed.
    is_plausible = is_exact | (is_exact[:n_free].mean() < 0.25)
    sample = _resample_systematically(
        is_plausible * (np.array(weights) + 1e-9), settings.learned_models - 1
    )
    results = [consensus, *(aligned[index] for index in sample)]
    if n_labels == n_steps or ensemble.has_background_model:
        return [np.pad(x, ((0, 0), (0, n_steps + settings.background - n_labels))) for x in results]
    # Background is as homogeneous as a step, and is the label with the most visits.
    n_visits = np.bincount(find_segments(consensus.argmax(axis=1)).labels, minlength=n_labels)
    return [x[:, np.argsort(n_visits, kind="stable")] for x in results]


def _relabel_windows(
    views: Sequence[View], consensus: Responsibilities
) -> Int[np.ndarray, " windows"]:
    """By a linear discriminant of both views, which decides where the two are tied."""
    features = np.hstack([view.features for view in views])
    means, directions = fit_discriminant(features, consensus)
    scores = features @ directions - np.sum(means.T * directions, axis=0) / 2
    return gaussian_filter1d(softmax(scores, axis=1), 1, axis=0).argmax(axis=1)


def _resample_systematically(weights: np.ndarray, size: int) -> Int[np.ndarray, " size"]:
    return np.searchsorted(np.cumsum(weights) / weights.sum(), (np.arange(size) + 0.5) / size)


def compute_nmi(a: Int[np.ndarray, " windows"], b: Int[np.ndarray, " windows"]) -> float:
    """Mutual information over the mean entropy; 1 if both labellings are constant."""
    n_labels = max(a.max(), b.max()) + 1
    joint = np.bincount(a * n_labels + b, minlength=n_labels**2).reshape(n_labels, -1) / len(a)
    entropies = entr(joint.sum(axis=0)).sum() + entr(joint.sum(axis=1)).sum()
    return (entropies - entr(joint).sum() + 1e-9) / (entropies / 2 + 1e-9)


def align_labels(
    responsibilities: Responsibilities, reference: np.ndarray, n_steps: int
) -> Responsibilities:
    """Permute the steps of ``responsibilities`` to match ``reference``. Background stays last."""
    order = np.arange(responsibilities.shape[1])
    overlap = (reference.T @ responsibilities)[:n_steps, :n_steps]
    order[:n_steps] = linear_sum_assignment(overlap, maximize=True)[1]
    return responsibilities[:, order]


def average_initialisations(
    members: Sequence[Responsibilities], weights: Sequence[float], n_steps: int
) -> Responsibilities:
    """Alternate aligning and averaging, from three of the members; keep the sharpest result."""

    def iterate_from(average: np.ndarray) -> np.ndarray:
        for _ in range(3):
            aligned = (
                w * align_labels(x, average, n_steps) for x, w in zip(members, weights, strict=True)
            )
            average = sum(aligned, np.zeros_like(average))
        return average

    averages = (iterate_from(members[index]) for index in (0, len(members) // 2, -1))
    return max(averages, key=lambda x: float(np.vdot(x, x)))
