"""Generated recordings whose steps are known, for the demo, tests and experiments."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int
from numpy.typing import ArrayLike
from scipy.signal import lfilter

from stepseg._utils.permutations import sample_orders
from stepseg.segments import find_segments


class Generated(NamedTuple):
    recordings: list[Float[np.ndarray, "frames dims"]]
    labels: list[Int[np.ndarray, " frames"]]  # The usual order is 0, 1, ..., K - 1.


def generate(
    n_recordings: int = 20,
    n_steps: int = 6,
    *,
    n_frames: int = 600,
    n_dims: int = 16,
    rho: ArrayLike = 1.5,
    skip: float = 0.1,
    repeat: float = 0.15,
    noise: float = 1.0,
    correlation: float = 0.0,
    offset: float = 0.5,
    seed: int = 0,
) -> Generated:
    """Recordings of about ``n_frames`` frames, with first visits in a Mallows order.

    A frame is its step's standard normal mean, plus its recording's offset, plus AR(1) noise.

    Args:
        n_recordings: the number of recordings.
        n_steps: K.
        n_frames: the mean length of a recording that visits each step once.
        n_dims: the number of columns.
        rho: one Mallows dispersion, or K - 1.
        skip: the probability that a step is absent.
        repeat: the probability that a step is followed by a return to an earlier one.
        noise: the standard deviation of the noise.
        correlation: the noise's correlation between consecutive frames.
        offset: the standard deviation of each recording's offset.
        seed: the random seed.

    Returns:
        ``recordings``, each ``frames × dims``, and ``labels``, each ``frames``.

    >>> data = generate(3, n_dims=5)
    >>> len(data.recordings), data.recordings[0].shape[1]
    (3, 5)
    """
    rng = np.random.default_rng(seed)
    means = rng.normal(size=(n_steps, n_dims))
    dispersions = np.append(np.broadcast_to(rho, n_steps - 1), 0.0)
    data = Generated([], [])
    for _ in range(n_recordings):
        visits = _sample_visits(rng, dispersions, skip, repeat)
        durations = 1 + rng.gamma(8, n_frames / n_steps / 8, len(visits)).astype(int)
        labels = np.repeat(visits, durations)
        shift = offset * rng.normal(size=n_dims)
        shocks = rng.normal(size=(len(labels), n_dims))
        shocks[1:] *= np.sqrt(1 - correlation**2)
        frames = means[labels] + shift + noise * lfilter([1], [1, -correlation], shocks, axis=0)
        data.recordings.append(frames.astype(np.float32))
        data.labels.append(labels)
    return data


def _sample_visits(
    rng: np.random.Generator, rho: np.ndarray, skip: float, repeat: float
) -> list[int]:
    present = np.flatnonzero(rng.random(len(rho)) >= skip)
    present = present if present.size else rng.integers(len(rho), size=1)
    # Only the counts that a step can take get noise, from the last step to the first.
    is_possible = np.tri(len(present), dtype=bool)
    noise = np.zeros(is_possible.shape)
    noise[is_possible] = rng.gumbel(size=is_possible.sum())
    order = present[sample_orders(rho[present], noise[::-1])].tolist()
    visits = []
    for position, step in enumerate(order):
        visits.append(step)
        if position > 0 and rng.random() < repeat:
            visits.append(order[rng.integers(position)])
    return visits


def add_background(
    data: Generated, share: float, *, noise: float = 1.0, seed: int = 0
) -> Generated:
    """Insert segments of other activity, each with a mean of its own, before and after every visit.

    They fill about ``share`` of the frames, and take the label after the last step's.
    """
    rng, label = np.random.default_rng(seed), max(map(np.max, data.labels)) + 1
    result = Generated([], [])
    for frames, labels in zip(*data, strict=True):
        gaps = np.repeat(np.append(find_segments(labels).starts, len(labels)), 2)
        sizes = rng.multinomial(
            int(len(labels) * share / (1 - share)), rng.dirichlet([4] * len(gaps))
        )
        means = np.repeat(rng.normal(size=(len(gaps), frames.shape[1])), sizes, axis=0)
        indices, other = np.repeat(gaps, sizes), means + noise * rng.normal(size=means.shape)
        result.recordings.append(np.insert(frames, indices, other, axis=0))
        result.labels.append(np.insert(labels, indices, label))
    return result
