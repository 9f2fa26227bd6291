"""A surrogate-data test of whether recordings have steps at all (Theiler et al. 1992).

Any signal can be cut into K parts, so the fit of a segmentation is no evidence. Steps differ from
stationary noise, drift and random walks in that their changes are rare and large, or in that their
texture persists. Both are measured, and compared with two kinds of surrogate: one with random
Fourier phases, which keeps every linear correlation, and one with shuffled rows, which keeps
heavy tails. A statistic has to exceed both. Steps too faint for that can still show as a time
course that the recordings share, or as clusters of recordings that hold one step each.
"""

from collections.abc import Callable, Sequence

import numpy as np
from jaxtyping import Float
from scipy import fft
from scipy.spatial.distance import pdist, squareform

from stepseg._utils.arrays import normalise_rows
from stepseg.embeddings.frames import FrameScaler, average_rows, resample_rows, standardise_frames
from stepseg.embeddings.window_size import choose_window_size
from stepseg.embeddings.windows import compute_principal_axes

# The number of surrogates, and the z-score that shows steps. Few suffice for a clear case.
_STAGES = ((8, 10.0), (48, 3.3))
_CHANGE_SCALES = (2, 8, 32)  # In windows.
_WINDOWS_PER_RECORDING, _ROWS_PER_WINDOW, _N_AXES = 256, 4, 6
_N_TIME_BINS, _MIN_RESIDUAL, _MIN_SHARED_Z = 16, 0.05, 4.0
# These bound the work.
_MAX_WINDOWS, _MAX_RECORDING_WINDOWS, _MAX_RECORDINGS = 4096, 2048, 64

Signal = Float[np.ndarray, "rows axes"]
Batch = Float[np.ndarray, "batch rows axes"]


def detect_steps(recordings: Sequence[np.ndarray], scaler: FrameScaler, seed: int) -> bool:
    """Whether steps follow each other within recordings, or each recording holds one."""
    rng = np.random.default_rng(seed)
    sample = [recordings[i] for i in rng.permutation(len(recordings))[:_MAX_RECORDINGS]]
    window_size = choose_window_size(recordings, scaler, _WINDOWS_PER_RECORDING)
    block_size = max(window_size // _ROWS_PER_WINDOW, 1)
    signals = _extract_signals(sample, scaler, window_size, block_size)
    for n_surrogates, threshold in _STAGES if signals else ():
        z_scores = [
            _compute_z_scores(rng, signals, window_size // block_size, resample, n_surrogates)
            for resample in (_randomise_phases, _shuffle_rows)
        ]
        if np.min(z_scores, axis=0).max() > threshold:
            return True
    return _has_shared_time_course(signals) or _has_clustered_means(rng, sample, scaler)


def _extract_signals(
    recordings: Sequence[np.ndarray], scaler: FrameScaler, window_size: int, block_size: int
) -> list[Signal]:
    """The leading principal components of blocks of frames, centred in each recording."""
    blocks, n_windows = [], 0
    for recording in recordings:
        if n_windows >= _MAX_WINDOWS:
            break
        frames = recording[: window_size * _MAX_RECORDING_WINDOWS]
        # Interpolated rows would look like a step without movement.
        frames = frames[~np.isnan(frames).all(axis=1)]
        if len(frames) >= 4 * window_size:
            values = average_rows(standardise_frames(frames, scaler), block_size)
            blocks.append(values - values.mean(axis=0))
            n_windows += len(frames) // window_size
    if not blocks:
        return []
    sample = np.concatenate([x[:: max(len(x) // 256, 1)] for x in blocks])
    axes = compute_principal_axes(sample, _N_AXES)
    return [x @ axes for x in blocks]


def _randomise_phases(rng: np.random.Generator, signal: Signal, n_surrogates: int) -> Batch:
    """Mirroring removes the jump from the last row to the first. All axes share the phases."""
    mirrored = np.concatenate([signal, signal[::-1]])
    spectrum = fft.rfft(mirrored, axis=0)
    phases = np.exp(2j * np.pi * rng.random((n_surrogates, len(spectrum), 1), np.float32))
    return fft.irfft(spectrum * phases, axis=1)[:, : len(signal)]


def _shuffle_rows(rng: np.random.Generator, signal: Signal, n_surrogates: int) -> Batch:
    return np.array([rng.permutation(signal) for _ in range(n_surrogates)])


def _compute_z_scores(
    rng: np.random.Generator,
    signals: Sequence[Signal],
    rows_per_window: int,
    resample: Callable[[np.random.Generator, Signal, int], Batch],
    n_surrogates: int,
) -> Float[np.ndarray, " statistics"]:
    batches = (np.concatenate([x[None], resample(rng, x, n_surrogates)]) for x in signals)
    totals = np.sum([_compute_statistics(x, rows_per_window) for x in batches], axis=0)
    observed, surrogates = totals[:, 0], totals[:, 1:]
    return (observed - surrogates.mean(axis=1)) / (surrogates.std(axis=1, ddof=1) + 1e-3)


def _compute_statistics(
    batch: Batch, rows_per_window: int
) -> Float[np.ndarray, "statistics batch"]:
    """The sparsity of changes at each scale, then the persistence of texture."""
    batch = batch - batch.mean(axis=1, keepdims=True)
    batch /= batch.std(axis=(1, 2), keepdims=True) + 1e-9
    sums = np.cumsum(_average_blocks(batch, rows_per_window), axis=1)
    statistics, n_windows = [], sums.shape[1]
    for scale in np.minimum(_CHANGE_SCALES, max(n_windows // 6, 1)):
        haar = sums[:, 2 * scale :] - 2 * sums[:, scale:-scale] + sums[:, : -2 * scale]
        energy = np.einsum("bwa,bwa->bw", haar, haar)
        relative = energy / (energy.mean(axis=1, keepdims=True) + 1e-12)
        statistics.append(-np.log(relative + 1e-3).sum(axis=1))

    increments = np.diff(batch, axis=1, prepend=batch[:, :1])
    increments -= increments.mean(axis=1, keepdims=True)
    increments = np.tanh(increments / (increments.std(axis=1, keepdims=True) + 1e-2))
    first, second = np.triu_indices(batch.shape[2])
    texture = _average_blocks(increments[..., first] * increments[..., second], 4 * rows_per_window)
    texture -= texture.mean(axis=1, keepdims=True)
    covariance = np.sum(texture[:, 2:] * texture[:, :-2], axis=(1, 2))
    statistics.append(n_windows * covariance / (np.sum(texture**2, axis=(1, 2)) + 1e-9))
    return np.array(statistics)


def _average_blocks(batch: Batch, size: int) -> Batch:
    n_blocks = batch.shape[1] // size
    return batch[:, : n_blocks * size].reshape(len(batch), n_blocks, size, -1).mean(axis=2)


def _has_shared_time_course(signals: Sequence[Signal]) -> bool:
    """Whether recordings correlate in relative time, beyond the smooth drift that a cubic fits."""
    profiles = np.array([resample_rows(x, _N_TIME_BINS) for x in signals if len(x) >= _N_TIME_BINS])
    if len(profiles) < 2:
        return False
    cubic = np.linalg.qr(np.vander(np.linspace(-1, 1, _N_TIME_BINS), 4))[0]
    residuals = profiles - cubic @ (cubic.T @ profiles)
    if np.sum(residuals.mean(axis=0) ** 2) < _MIN_RESIDUAL * np.sum(profiles.mean(axis=0) ** 2):
        return False
    directions = normalise_rows(residuals.reshape(len(residuals), -1))
    cosines = (directions @ directions.T)[np.triu_indices(len(directions), 1)]
    # The norm is the sum's standard deviation under random signs of the recordings.
    return bool(cosines.sum() > _MIN_SHARED_Z * np.linalg.norm(cosines))


def _has_clustered_means(
    rng: np.random.Generator, recordings: Sequence[np.ndarray], scaler: FrameScaler
) -> bool:
    """Whether the recordings' means cluster far more tightly than Gaussian offsets would."""
    if (n_recordings := len(recordings)) < 6:
        return False
    means = np.array([standardise_frames(x, scaler).mean(axis=0) for x in recordings])
    means -= means.mean(axis=0)

    def compute_neighbour_distance(points: np.ndarray) -> float:
        distances = pdist(points)
        # Two recordings of one subject are close, so the nearest neighbour does not count.
        to_neighbour = np.sort(squareform(distances))[:, max(2, n_recordings // 8)]
        return (np.median(to_neighbour) + 1e-3) / (np.quantile(distances, 0.75) + 1e-3)

    surrogates = (rng.normal(size=(n_recordings,) * 2) @ means for _ in range(50))
    threshold = min(map(compute_neighbour_distance, surrogates)) / 3
    return bool(compute_neighbour_distance(means) < threshold)
