"""Pool frames into windows, and describe each window in two views.

The *level* view holds a window's mean and movement, and resolves short steps. The *texture* view
adds the spectrum and the correlations around the window, which need a longer time to measure.
"""

from collections.abc import Sequence
from itertools import chain, pairwise
from typing import NamedTuple

import numpy as np
from jaxtyping import Float
from scipy.ndimage import gaussian_filter1d, uniform_filter1d

from stepseg._utils.threads import map_in_threads
from stepseg.embeddings.frames import (
    FrameScaler,
    average_rows,
    compute_movement,
    normalise_frames,
    standardise_frames,
)

# Stored models depend on these, so they are not settings. Scales are in windows.
MOVEMENT_LAGS = (4, 16, 64)
BAND_SCALES = (0.4, 1.2, 4.0)
TEXTURE_SCALE = 2.5
LOG_FLOOR = 0.1

_N_TEXTURE_AXES = 6
_MAX_EXACT_PCA_DIMS = 1024
_MIN_PERSISTENCE = 0.1


class Blocks(NamedTuple):
    """Kinds of features, each ``windows × columns``."""

    level: np.ndarray
    movement: np.ndarray
    smoothed_movement: np.ndarray
    band_amplitudes: np.ndarray
    correlations: np.ndarray

    def to_views(self) -> tuple[np.ndarray, np.ndarray]:
        texture = self.level, self.smoothed_movement, self.band_amplitudes, self.correlations
        return np.hstack([self.level, self.movement]), np.hstack(texture)


class Projection(NamedTuple):
    centre: Float[np.ndarray, " columns"]
    basis: Float[np.ndarray, "columns dims"]


class WindowEncoder(NamedTuple):
    """Maps a recording's frames to its windows' two views, side by side."""

    scaler: FrameScaler
    window_size: int
    texture_axes: Float[np.ndarray, "frame_dims axes"]
    projections: tuple[Projection, ...]

    def encode(self, recording: np.ndarray) -> Float[np.ndarray, "windows dims"]:
        return self.project(
            compute_blocks(recording, self.scaler, self.window_size, self.texture_axes)
        )

    def project(self, blocks: Blocks) -> Float[np.ndarray, "windows dims"]:
        pairs = zip(blocks.to_views(), self.projections, strict=True)
        return np.hstack([(view - centre) @ basis for view, (centre, basis) in pairs])


class FrameEncoder(NamedTuple):
    """The paper's features: every frame is a window."""

    scaler: FrameScaler
    window_size: int = 1

    def encode(self, recording: np.ndarray) -> Float[np.ndarray, "frames dims"]:
        """Rows have unit length on average, so that one learning rate serves any dimension."""
        return standardise_frames(recording, self.scaler) / len(self.scaler.mean) ** 0.5


def pool_movement(frames: np.ndarray, window_size: int) -> Float[np.ndarray, "windows columns"]:
    """Each window's mean movement, at each lag that fits in it."""
    lags = [lag for lag in MOVEMENT_LAGS if 4 * lag <= window_size]
    smoothed = (compute_movement(uniform_filter1d(frames, lag, axis=0), lag) for lag in lags)
    return np.hstack(
        [average_rows(x, window_size) for x in chain([compute_movement(frames)], smoothed)]
    )


def compute_blocks(
    recording: np.ndarray, scaler: FrameScaler, window_size: int, texture_axes: np.ndarray
) -> Blocks:
    def smooth(windows: np.ndarray) -> np.ndarray:
        return gaussian_filter1d(windows, TEXTURE_SCALE, axis=0)

    def to_centred_log(amplitudes: np.ndarray) -> np.ndarray:
        logs = np.log(amplitudes + LOG_FLOOR)
        return logs - scaler.centring * logs.mean(axis=0)

    frames = normalise_frames(recording, scaler)
    movement, signals = pool_movement(frames, window_size), frames @ texture_axes
    low_passed = [signals, *(_low_pass(signals, scale * window_size) for scale in BAND_SCALES)]
    bands = average_rows(np.hstack([abs(a - b) for a, b in pairwise(low_passed)]), window_size)
    high_passed, (first, second) = signals - low_passed[-1], np.triu_indices(signals.shape[1], 1)
    products = smooth(average_rows(high_passed[:, first] * high_passed[:, second], window_size))
    correlations = np.copysign(np.sqrt(abs(products)), products)
    return Blocks(
        average_rows(frames, window_size),
        to_centred_log(movement),
        to_centred_log(smooth(movement)),
        to_centred_log(2 * smooth(bands)),
        correlations - scaler.centring * correlations.mean(axis=0),
    )


def _low_pass(signals: np.ndarray, scale: float) -> np.ndarray:
    """Two moving averages: nearly a Gaussian filter, at a cost independent of ``scale``."""
    size = 2 * max(round(1.2 * scale), 1) + 1
    return uniform_filter1d(uniform_filter1d(signals, size, axis=0), size, axis=0)


def fit_window_encoder(
    recordings: Sequence[np.ndarray],
    scaler: FrameScaler,
    window_size: int,
    n_dims: int,
    whitening: float,
    movement_weight: float,
    texture_weight: float,
) -> tuple[WindowEncoder, list[np.ndarray]]:
    """The encoder, and each recording's encoded windows."""
    axes = _fit_texture_axes(recordings, scaler)
    by_recording = map_in_threads(
        lambda x: compute_blocks(x, scaler, window_size, axes), recordings
    )
    level, movement, smoothed, bands, correlations = (
        _summarise_block(np.concatenate(parts)) for parts in zip(*by_recording, strict=True)
    )
    persistences = [x.persistence for x in (level, movement, smoothed, bands, correlations)]
    if (
        max(*persistences, level.autocorrelation) < _MIN_PERSISTENCE
        and scaler.centring
        and len(recordings) > 1
    ):
        # Nothing changes within a recording, so each holds one step, which centring would erase.
        weights = movement_weight, texture_weight
        return fit_window_encoder(
            recordings, scaler._replace(centring=0.0), window_size, n_dims, whitening, *weights
        )

    level_gains = np.ones_like(level.deviations), movement_weight * movement.standardising_gain
    texture_gains = (
        level.scale_by_persistence(np.ones_like(level.deviations)),
        movement_weight * smoothed.scale_by_persistence(smoothed.standardising_gain),
        texture_weight * bands.scale_by_persistence(bands.standardising_gain),
        texture_weight * correlations.scale_by_persistence(np.ones_like(correlations.deviations)),
    )
    projections = []
    for index, gains in enumerate((level_gains, texture_gains)):
        view = np.concatenate([blocks.to_views()[index] for blocks in by_recording])
        projections.append(_fit_projection(view, np.concatenate(gains), n_dims, whitening))
    encoder = WindowEncoder(scaler, window_size, axes, tuple(projections))
    return encoder, [encoder.project(blocks) for blocks in by_recording]


def _fit_texture_axes(recordings: Sequence[np.ndarray], scaler: FrameScaler) -> np.ndarray:
    """The frames' leading principal axes, scaled to unit variance."""
    probes = [normalise_frames(x, scaler) for x in recordings[:: -(-len(recordings) // 8)]]
    frames = np.concatenate([x[:: -(-len(x) // 512)] for x in probes])
    frames -= frames.mean(axis=0)
    axes = compute_principal_axes(frames, _N_TEXTURE_AXES)
    return axes / np.sqrt((frames @ axes).var(axis=0) + 1e-3)


def compute_autocorrelation(windows: np.ndarray, lag: int = 4, smoothing: float = 0) -> float:
    """Of the leading principal components."""
    sample = windows[:, :: -(-windows.shape[1] // 256) or 1]
    sample = sample - sample.mean(axis=0)
    leading = sample @ compute_principal_axes(sample, 3)
    leading = gaussian_filter1d(leading, smoothing, axis=0) if smoothing else leading
    return float(np.sum(leading[lag:] * leading[:-lag]) / (np.sum(leading**2) + 1e-12))


class _BlockSummary(NamedTuple):
    deviations: Float[np.ndarray, " columns"]
    autocorrelation: float
    persistence: float  # The autocorrelation at a long lag, beyond what smoothing gives to noise.

    @property
    def standardising_gain(self) -> np.ndarray:
        return 1 / (self.deviations + 1e-2)

    def scale_by_persistence(self, gain: np.ndarray) -> np.ndarray:
        """Make the block's total variance its persistence, so that noise has almost none."""
        return (
            (self.persistence + 0.02) ** 0.5
            * gain
            / (np.linalg.norm(gain * self.deviations) + 1e-6)
        )


def _summarise_block(block: np.ndarray) -> _BlockSummary:
    persistence = max(compute_autocorrelation(block, lag=12, smoothing=2) - 0.1, 0.0)
    return _BlockSummary(block.std(axis=0), compute_autocorrelation(block), persistence)


def _fit_projection(
    view: np.ndarray, gain: np.ndarray, n_dims: int, whitening: float
) -> Projection:
    """Principal components, partly whitened, with a mean variance of 1. Overwrites ``view``."""
    centre = view.mean(axis=0, dtype=np.float64).astype(np.float32)
    view -= centre
    view *= gain
    # Among many columns, high-frequency noise would fill the components.
    is_wide = view.shape[1] > 8 * n_dims
    axes = compute_principal_axes(
        average_rows(view, min(8, len(view) // n_dims + 1)) if is_wide else view, n_dims
    )
    variance = np.mean((view @ axes) ** 2, axis=0, dtype=float)
    scale = (variance + 1e-4 * variance.max() + 1e-12) ** -whitening
    scale /= np.sqrt(np.mean(variance * scale**2)) + 1e-12
    return Projection(centre, (gain[:, None] * axes * scale).astype(np.float32))


def compute_principal_axes(centred: np.ndarray, n_axes: int) -> Float[np.ndarray, "columns axes"]:
    if centred.shape[1] <= _MAX_EXACT_PCA_DIMS:
        _, axes = np.linalg.eigh((centred.T @ centred).astype(np.float64))
        return axes[:, ::-1][:, :n_axes].astype(np.float32)
    from sklearn.utils.extmath import randomized_svd

    return randomized_svd(centred, n_axes, n_iter=2, random_state=0)[2].T
