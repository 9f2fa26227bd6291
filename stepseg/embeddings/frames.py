"""Put frames on a common scale, and remove each recording's own offset and drift."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from stepseg.embeddings.repairs import Reference, fit_reference, repair_recording
from stepseg.errors import InputError

# Stored models depend on these, so they are not settings.
OWN_VARIANCE = 0.6  # The weight of a recording's own variance in its scale.
MIN_FULL_LENGTH = 0.5  # A recording this fraction of the median length is taken to hold most steps.
N_TREND_BLOCKS = 16


class FrameScaler(NamedTuple):
    mean: Float[np.ndarray, " dims"]
    gain: Float[np.ndarray, " dims"]  # 1 / deviation, and 0 for a column that is not used.
    median_frames: float
    centring: float = 1.0  # The fraction of a recording's own mean that is subtracted.
    detrending: Float[np.ndarray, " dims"] = np.zeros(1)  # The same for its linear trend.
    reference: Reference | None = None


def fit_scaler(recordings: Sequence[np.ndarray]) -> FrameScaler:
    reference = fit_reference(recordings)
    origin = np.full(recordings[0].shape[1], np.nan)
    count, total, squares = np.zeros((3, len(origin)))
    for recording in recordings:
        values = repair_recording(recording, reference).values
        if np.isnan(origin).any():
            origin = np.where(np.isnan(origin), np.fmin.reduce(values), origin)
        shifted = values - origin  # Sums of squares then lose no precision to a large offset.
        is_missing = np.isnan(shifted)
        shifted[is_missing] = 0
        count += len(shifted) - is_missing.sum(axis=0)
        total += shifted.sum(axis=0)
        squares += np.einsum("fd,fd->d", shifted, shifted)
    if not squares.any():
        raise InputError("the features do not vary, so there are no steps to find; check the input")
    mean = total / np.maximum(count, 1)
    variance = np.where(squares > 0, squares / np.maximum(count, 1) - mean**2, np.inf)
    median_frames = float(np.median([len(recording) for recording in recordings]))
    return FrameScaler(
        np.nan_to_num(origin + mean), variance**-0.5, median_frames, reference=reference
    )


def standardise_frames(
    recording: np.ndarray, scaler: FrameScaler
) -> Float[np.ndarray, "frames dims"]:
    """Missing values are interpolated over time; a column with none left takes the common mean."""
    values = repair_recording(recording, scaler.reference).values
    frames = np.multiply(values - scaler.mean, scaler.gain, np.empty(values.shape, "f4"))
    is_missing = np.isnan(frames)
    for column in np.flatnonzero(is_missing.any(axis=0)):
        gaps, known = np.flatnonzero(is_missing[:, column]), np.flatnonzero(~is_missing[:, column])
        frames[gaps, column] = np.interp(gaps, known, frames[known, column]) if known.size else 0
    return frames


def normalise_frames(
    recording: np.ndarray, scaler: FrameScaler
) -> Float[np.ndarray, "frames dims"]:
    """Standardise, detrend, centre and scale by the recording's own statistics, and apply arcsinh.

    A short clip's mean is that of a few steps, not of the person, so less of it is subtracted.
    """
    frames = standardise_frames(recording, scaler)
    if scaler.detrending.any() and len(frames) >= N_TREND_BLOCKS:
        # The median ignores the jumps between steps.
        slopes = scaler.detrending * np.median(compute_trend_increments(frames), axis=0)
        frames -= np.outer(
            np.linspace(-0.5, 0.5, len(frames), dtype="f4"), np.float32(N_TREND_BLOCKS * slopes)
        )
    centring = scaler.centring * min(1.0, len(frames) / (MIN_FULL_LENGTH * scaler.median_frames))
    own_weight = OWN_VARIANCE * centring
    variance = own_weight * frames.var(axis=0) + 1 - own_weight
    frames -= centring * frames.mean(axis=0)
    frames /= np.sqrt(variance)
    return _apply_arcsinh(frames)


def _apply_arcsinh(values: np.ndarray) -> np.ndarray:
    """In place. Several times as fast as NumPy's own, which most processors run unvectorised."""
    size = np.square(values)
    size += 1
    np.sqrt(size, out=size)
    size += np.abs(values)
    return np.copysign(np.log(size, out=size), values, out=values)


def average_rows(values: np.ndarray, size: int) -> np.ndarray:
    """The mean of each ``size`` rows, and of the remainder."""
    n_whole = len(values) // size * size
    means = values[:n_whole].reshape(n_whole // size, size, values.shape[1]).mean(axis=1)
    return means if n_whole == len(values) else np.vstack([means, values[n_whole:].mean(axis=0)])


def resample_rows(values: np.ndarray, n_blocks: int) -> np.ndarray:
    """The means of ``n_blocks`` nearly equal blocks of rows."""
    return np.array([block.mean(axis=0) for block in np.array_split(values, n_blocks)])


def compute_trend_increments(frames: np.ndarray) -> Float[np.ndarray, "blocks-1 dims"]:
    return np.diff(resample_rows(frames, N_TREND_BLOCKS), axis=0)


def compute_movement(
    frames: Float[np.ndarray, "frames dims"], lag: int = 1
) -> Float[np.ndarray, "frames dims"]:
    """How much each value moves: the smaller of its differences from ``lag`` frames either side.

    Taking the smaller one keeps the jump between two steps from counting as movement in either.
    """
    if len(frames) <= lag:
        return np.zeros_like(frames)
    differences = np.pad(np.abs(frames[lag:] - frames[:-lag]), ((lag, lag), (0, 0)), mode="edge")
    return np.minimum(differences[:-lag], differences[lag:])
