"""Estimate, without labels, what differs between recordings and is no step: offsets and drift."""

from collections.abc import Sequence

import numpy as np
from jaxtyping import Bool, Float

from stepseg._utils.formatting import format_list
from stepseg.embeddings.frames import (
    FrameScaler,
    compute_trend_increments,
    resample_rows,
    standardise_frames,
)

_N_PROBES, _N_BLOCKS = 32, 64
_CENTRING_MARGIN = 0.8  # Partial centring must reduce the mismatch to this fraction.


def fit_nuisance(
    recordings: Sequence[np.ndarray], scaler: FrameScaler, max_centring: float
) -> FrameScaler:
    """``scaler`` with its centring and detrending, and with no gain for random walks."""
    eligible = [x for x in recordings if len(x) >= _N_BLOCKS]
    if not eligible:
        return scaler._replace(centring=max_centring)
    chosen = np.random.default_rng(0).permutation(len(eligible))[:_N_PROBES]
    profiles = np.array(
        [resample_rows(standardise_frames(eligible[i], scaler), _N_BLOCKS) for i in chosen]
    )
    is_kept = ~_find_random_walks(profiles) & (scaler.gain > 0)
    centring = min(_choose_centring(profiles[..., is_kept]), max_centring)
    return scaler._replace(
        gain=scaler.gain * is_kept, centring=centring, detrending=_estimate_detrending(profiles)
    )


def describe_dropped_columns(scaler: FrameScaler) -> list[str]:
    varies = scaler.reference is not None and np.isfinite(scaler.reference.ranges)
    columns = np.flatnonzero(varies & (scaler.gain == 0))
    names = format_list(map(str, columns), 5)
    note = f"Not used, since they behave like random walks: columns {names} (counted from 0)."
    return [note] if columns.size else []


def _find_random_walks(
    profiles: Float[np.ndarray, "recordings blocks dims"],
) -> Bool[np.ndarray, " dims"]:
    """Columns with Gaussian, independent increments. Steps make rare, large increments instead.

    For Gaussian increments d, E|d| / √E[d²] is 0.8. Between means of blocks of a random walk, their
    autocorrelation is 0.25 at a lag of 1, and 0 beyond.
    """
    increments = np.diff(profiles, axis=1)
    variance = np.mean(increments**2, axis=(0, 1)) + 1e-12
    shape = np.mean(abs(increments), axis=(0, 1)) / np.sqrt(variance)
    first, *others = (
        np.mean(increments[:, lag:] * increments[:, :-lag], axis=(0, 1)) / variance
        for lag in (1, 2, 3)
    )
    error = 1 / np.sqrt(increments[..., 0].size)
    is_independent = (abs(first - 0.25) < 0.2) & (np.max(np.abs(others), axis=0) < 4 * error)
    has_steps = np.any((shape > 0) & (shape < 0.8 - 2 * error))  # In some other column.
    return is_independent & (abs(shape - 0.8) < error) & (error < 0.06) & has_steps


def _estimate_detrending(
    profiles: Float[np.ndarray, "recordings blocks dims"],
) -> Float[np.ndarray, " dims"]:
    """The fraction of each column's median slopes that their sampling error does not explain."""
    increments = np.array([compute_trend_increments(profile) for profile in profiles])
    slopes = np.median(increments, axis=1, keepdims=True)
    # A median's squared standard error is 3.45 MAD² / n for Gaussian values. Twice that is allowed.
    errors = 7 * np.median(abs(increments - slopes), axis=1) ** 2 / increments.shape[1]
    return (1 - errors.sum(axis=0) / (np.sum(slopes**2, axis=(0, 1)) + 1e-12)).clip(0)


def _choose_centring(profiles: Float[np.ndarray, "recordings blocks dims"]) -> float:
    """The fraction of each recording's mean to subtract.

    A mean is an offset if subtracting it brings blocks closer to their neighbours in other
    recordings. If it moves them apart, it reflects the recording's mix of steps.
    """
    n_recordings = len(profiles)
    if n_recordings < 3:
        return 1.0
    blocks = np.array([resample_rows(x[:, :: -(-x.shape[1] // 256)], 16) for x in profiles])

    def compute_mismatch(centring: float) -> float:
        points = np.concatenate(blocks - centring * blocks.mean(axis=1, keepdims=True))
        squares = np.sum(points**2, axis=1)
        distances = squares + squares[:, None] - 2 * points @ points.T
        to_recordings = np.sort(distances.reshape(len(points), n_recordings, -1).min(axis=-1))
        return float(to_recordings[:, 1 + n_recordings // 6].mean())  # Column 0 is its own.

    best = min((0.0, 0.25, 0.5, 0.75), key=compute_mismatch)
    return best if compute_mismatch(best) < _CENTRING_MARGIN * compute_mismatch(1.0) else 1.0
