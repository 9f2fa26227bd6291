"""Draw new recordings from a fitted model."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int

from stepseg._utils.permutations import sample_orders
from stepseg.embeddings.frames import standardise_frames
from stepseg.estimator.fitting import Fit
from stepseg.models.once import Priors
from stepseg.models.repeats import Dynamics

_MAX_MOMENT_VALUES = 5_000_000  # Recordings with about this many values give the moments.


class FrameMoments(NamedTuple):
    """Each label's mean and standard deviation, in the units of the input."""

    means: Float[np.ndarray, "labels dims"]
    deviations: Float[np.ndarray, "labels dims"]


def estimate_frame_moments(recordings: list[np.ndarray], fit: Fit) -> FrameMoments:
    """Frames are weighted before calibration, which would pull every mean towards the others."""
    scaler, stride = (
        fit.learned.model.encoder.scaler,
        -(-sum(x.size for x in recordings) // _MAX_MOMENT_VALUES),
    )
    frames = np.concatenate(
        [standardise_frames(recordings[i][::stride], scaler) for i in fit.varying]
    )
    parts = zip(fit.samples.probabilities, fit.window_indices, fit.learned.scores, strict=True)
    weights = 1e-9 + np.concatenate(
        [p[indices[::stride]] * scores.is_observed[::stride, None] for p, indices, scores in parts]
    )
    weights /= weights.sum(axis=0)
    means = weights.T @ frames
    deviations = np.sqrt((weights.T @ frames**2 - means**2).clip(0))
    scale = np.divide(1, scaler.gain, np.zeros_like(scaler.gain), where=scaler.gain > 0)
    return FrameMoments(scaler.mean + scale * means, scale * deviations)


def _sample_order(rng: np.random.Generator, rho: np.ndarray, steps: np.ndarray) -> np.ndarray:
    return steps[sample_orders(np.pad(rho, (0, 1))[steps], rng.gumbel(size=(len(steps),) * 2))]


def sample_repeats_labels(
    rng: np.random.Generator,
    rho: Float[np.ndarray, " steps-1"],
    presence: Float[np.ndarray, " steps"],
    dynamics: Dynamics,
) -> Int[np.ndarray, " windows"]:
    """The generative process of `stepseg.models.repeats`, given that some step is present."""
    present = np.zeros(0, int)
    while not present.size:
        present = np.flatnonzero(rng.random(len(presence)) < presence)
    jump_matrix = np.asarray(dynamics.jump_matrix, float)
    end_label = len(jump_matrix) - 1
    pending = [*_sample_order(rng, rho, present), end_label]
    reachable, visits = (
        set(range(len(presence), end_label)),
        [end_label],
    )  # Background is reachable.
    while pending:
        row = jump_matrix[visits[-1]]
        label = rng.choice(len(row), p=row / row.sum())
        visits.append(label if label in reachable else pending.pop(0))
        reachable.add(visits[-1])
    return np.repeat(visits[1:-1], rng.geometric(dynamics.exit_probability, len(visits) - 2))


def sample_bag_labels(
    rng: np.random.Generator,
    rho: Float[np.ndarray, " steps-1"],
    label_totals: Float[np.ndarray, " labels"],
    priors: Priors,
    n_windows: int,
) -> Int[np.ndarray, " windows"]:
    """The generative process of `stepseg.models.once`."""
    n_steps = len(rho) + 1
    step_totals, background = np.split(label_totals, [n_steps])
    rate = rng.beta(step_totals.sum() + priors.alpha, background.sum() + priors.beta)
    is_foreground = rng.random(n_windows) < (rate if background.size else 1)
    counts = rng.multinomial(is_foreground.sum(), rng.dirichlet(step_totals + priors.theta0))
    order, labels = _sample_order(rng, rho, np.arange(n_steps)), np.full(n_windows, n_steps)
    labels[is_foreground] = np.repeat(order, counts[order])
    return labels
