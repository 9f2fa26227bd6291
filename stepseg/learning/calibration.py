"""How far a model's probabilities can be trusted: overall, and on a new recording.

Learned models share their features, so they share errors too, and their pooled probabilities are
still overconfident. The more they disagree on a data set, the more often they are wrong even where
they agree. So probabilities are mixed with the uniform distribution, by the learned models' mean
normalised entropy. No parameter is fitted to labels.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Float
from scipy.ndimage import gaussian_filter1d
from scipy.special import entr

from stepseg._utils.formatting import format_list
from stepseg.inference.central_order import compute_order_evidence
from stepseg.segments import find_first_visits

NO_STEPS_MESSAGE = (
    "No steps were found: the recordings are like noise, drift or random walks. The labels are "
    "arbitrary; check the input."
)
_MIN_RELIABILITY = 1e-3  # Not 0, so that the most probable label stays the most probable.
_MIN_ORDER_EVIDENCE = np.log(3)  # A Bayes factor of 3.
_SMOOTHING = 2.5  # In windows.
_MAX_PROBED_RECORDINGS = 64

Windows = Float[np.ndarray, "windows dims"]
Probabilities = Float[np.ndarray, "windows labels"]


class Calibration(NamedTuple):
    has_steps: bool
    has_order: bool
    reliability: float  # τ: the weight of the pooled probabilities against the uniform ones.
    label_means: Float[np.ndarray, "labels dims"]
    min_explained: float  # Under it, a recording's explained variance is out of distribution.

    def is_in_distribution(self, windows: Windows, relative_length: float) -> bool:
        """Centring removes part of a short clip's step means, so less is expected of it."""
        threshold = min(self.min_explained, self.min_explained * min(relative_length, 1))
        return not self.has_steps or _explain_variance(windows, self.label_means) >= threshold


def describe_outliers(names: Sequence[str]) -> str:
    return (
        "Unlike the fitted recordings, so every step is about equally probable: "
        f"{format_list(names, 10)}."
    )


def _estimate_reliability(pooled: Probabilities) -> float:
    """1 - H / log K, where H is the mean entropy of the learned models' pooled probabilities."""
    n_labels = pooled.shape[1]
    return 1.0 if n_labels == 1 else 1 - float(entr(pooled).sum(axis=1).mean() / np.log(n_labels))


def shrink_probabilities(
    probabilities: Float[np.ndarray, "frames labels"], reliability: Float[np.ndarray, " frames"]
) -> Float[np.ndarray, "frames labels"]:
    """τ p + (1 - τ) / K"""
    weight = reliability.clip(_MIN_RELIABILITY, 1).astype(np.float32)[:, None]
    return weight * probabilities + (1 - weight) / probabilities.shape[1]


def fit_calibration(
    windows: Sequence[Windows],
    marginals: Sequence[Sequence[Probabilities]],
    n_steps: int,
    has_steps: bool,
) -> Calibration:
    """Calibrate from each learned model's ``marginals``, by recording, in central order."""
    probabilities = [np.mean(x, axis=0) for x in zip(*marginals, strict=True)]
    reliability = has_steps * _estimate_reliability(np.concatenate(probabilities))
    order_evidence = [
        compute_order_evidence(find_first_visits([x.argmax(axis=1) for x in by_recording], n_steps))
        for by_recording in marginals
    ]
    has_order = has_steps and bool(np.median(order_evidence) > _MIN_ORDER_EVIDENCE)
    return Calibration(has_steps, has_order, reliability, *_fit_label_means(windows, probabilities))


def _fit_label_means(
    windows: Sequence[Windows], probabilities: Sequence[Probabilities]
) -> tuple[Float[np.ndarray, "labels dims"], float]:
    """The means, and the explained variance under which a recording is out of distribution.

    That is a quarter of the fitted recordings' median, each measured against the means of the
    others, as a new recording will be.
    """
    sums = np.array([p.T @ x for p, x in zip(probabilities, windows, strict=True)])
    sizes = np.array([p.sum(axis=0)[:, None] for p in probabilities])
    total, size = sums.sum(axis=0), sizes.sum(axis=0) + 1e-3
    held_out = 0.95  # The rest gives a mean to a label that no other recording has.
    explained = [
        _explain_variance(windows[i], (total - held_out * sums[i]) / (size - held_out * sizes[i]))
        for i in range(0, len(windows), -(-len(windows) // _MAX_PROBED_RECORDINGS))
    ]
    low, median = np.quantile(explained, [0.05, 0.5])
    threshold = min(median - 0.75 * abs(median), low) - 0.01
    return total / size, float(threshold)


def _explain_variance(windows: Windows, label_means: Float[np.ndarray, "labels dims"]) -> float:
    """The fraction of the smoothed windows' sum of squares that their nearest means explain."""
    smoothed = gaussian_filter1d(windows, _SMOOTHING, axis=0)
    gains = 2 * smoothed @ label_means.T - np.sum(label_means**2, axis=1)
    return float(gains.max(axis=1).sum() / (np.vdot(smoothed, smoothed) + 1e-9))
