"""Find the frames without data: gaps of missing rows, and recordings that never change."""

import numpy as np
from jaxtyping import Bool, Float
from scipy.ndimage import median_filter

# Relative to the spacing of nearby rows. A shorter dropout, or a lower rate, is interpolated.
_MAX_INTERPOLATED_SPACING = 4


def is_constant(recording: Float[np.ndarray, "frames dims"]) -> bool:
    """Whether no column ever changes, as when a sensor is off. One frame is not constant."""
    parts = recording[:16], recording  # The first usually decides, at no cost.
    return len(recording) > 1 and not any(
        np.any(np.fmax.reduce(x) > np.fmin.reduce(x)) for x in parts
    )


def find_observed_frames(
    recording: Float[np.ndarray, "frames dims"],
) -> Bool[np.ndarray, " frames"]:
    """False in each gap, which is a run of rows with every value missing."""
    is_missing = np.isnan(recording[:, 0])
    is_missing[is_missing] = np.isnan(recording[is_missing]).all(axis=1)
    if not is_missing.any():
        return ~is_missing
    spacings = np.diff(np.flatnonzero(~is_missing), prepend=-1, append=len(recording))
    local_spacings = median_filter(spacings, 9, mode="constant", cval=np.median(spacings))
    is_gap = np.repeat(spacings > _MAX_INTERPOLATED_SPACING * local_spacings, spacings)[:-1]
    return ~(is_missing & is_gap)


def remove_gaps(values: np.ndarray, is_observed: Bool[np.ndarray, " frames"]) -> np.ndarray:
    """The observed rows, without a copy if that is all of them."""
    return values if is_observed.all() else values[is_observed]


def restore_gaps(
    scores: Float[np.ndarray, "*batch observed_windows labels"],
    is_observed: Bool[np.ndarray, " frames"],
    window_size: int,
) -> Float[np.ndarray, "*batch windows labels"]:
    """Map the scores of `remove_gaps`'s windows to the recording's. A gap's scores are 0."""
    if is_observed.all():
        return scores
    counts = count_observed_frames(is_observed, window_size)
    middles = np.cumsum(counts) - (counts + 1) // 2
    return scores.take(middles // window_size, axis=-2, mode="clip") * (counts[:, None] > 0)


def count_observed_frames(is_observed: Bool[np.ndarray, " frames"], window_size: int) -> np.ndarray:
    """For each window."""
    return np.add.reduceat(is_observed, np.arange(0, len(is_observed), window_size), dtype=int)
