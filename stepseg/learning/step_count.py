"""Choose the number of steps, from the cost of merging them."""

from collections.abc import Sequence

import numpy as np
from jaxtyping import Float

from stepseg.learning.initialisation.background import rank_by_novelty
from stepseg.learning.initialisation.free import run_over_clusterings
from stepseg.learning.initialisation.views import View
from stepseg.learning.settings import LearningSettings

N_STATES = 40
_TYPICAL_STEPS = 10  # Sets the over-clustering's exit probability.
# Merges across recordings are discounted, which lowers the noise level unless there is only one.
_NOISE_FACTOR, _SINGLE_RECORDING_NOISE_FACTOR = 12.0, 2.2
_BEST_FRACTION = 0.07
_CLEAR_GAP, _CLEAR_FIRST_GAP = 3.0, 5.0  # The first split often dominates, as rest against motion.


def choose_step_count(
    rng: np.random.Generator, views: Sequence[View], minimum: int, settings: LearningSettings
) -> tuple[int, dict[int, float]]:
    """K, and the evidence for each K up to 30; 0 at the best.

    Each view is over-clustered and merged. The evidence sums the log of each split's gain over a
    threshold. It is not a marginal likelihood.
    """
    n_states = max(min(N_STATES, len(views[0].features) // 8), 2 * minimum + 2)
    novelty = rank_by_novelty(rng, views[0]) if settings.background else None
    gains = []
    for view in views:
        clusterings = run_over_clusterings(rng, view, n_states, _TYPICAL_STEPS, settings, novelty)
        costs = np.sort([x.costs[:-1] for x in clusterings])[:, ::-1]
        gains.append(np.median(costs, axis=0)[settings.background :] + 1e-6)
    maximum = n_states * 3 // 4
    factor = _NOISE_FACTOR if len(views[0].lengths) > 1 else _SINGLE_RECORDING_NOISE_FACTOR
    scores = np.cumulative_sum(
        _compare_to_threshold(np.array(gains), maximum, factor), include_initial=True
    )
    evidence = {k: float(scores[k - 1]) for k in range(max(minimum, 1), maximum + 1)}
    best = max(evidence, key=evidence.__getitem__)
    return best, {k: value - evidence[best] for k, value in evidence.items()}


def _compare_to_threshold(
    gains: Float[np.ndarray, "views splits"], maximum: int, noise_factor: float
) -> Float[np.ndarray, " splits"]:
    """The threshold lies in the last clear gap in either view's descending gains.

    Without one, the views are averaged. The last quarter of the splits divide only noise, so a
    step must gain clearly more than they do, and a fraction of what the best split gains.
    """
    upper, lower = gains[:, : maximum - 1], gains[:, 1:maximum]
    min_ratios = np.where(np.arange(maximum - 1) == 0, _CLEAR_FIRST_GAP, _CLEAR_GAP)
    is_gap = (upper > min_ratios * lower) & (upper > _BEST_FRACTION * gains[:, :1])
    if is_gap.any():
        split, view = np.argwhere(is_gap.T)[-1]
        return np.log(gains[view] / np.sqrt(upper[view, split] * lower[view, split]))
    mean = np.exp(np.log(gains).mean(axis=0))
    return np.log(
        mean / max(noise_factor * np.median(mean[maximum - 1 :]), _BEST_FRACTION * mean[0])
    )
