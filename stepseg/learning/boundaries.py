"""Return from windows to frames, moving each boundary between steps to the frame that fits best."""

import numpy as np
from jaxtyping import Float, Int

from stepseg.embeddings.frames import FrameScaler, compute_movement, normalise_frames
from stepseg.segments import find_segments


def append_movement(frames: Float[np.ndarray, "frames dims"]) -> Float[np.ndarray, "frames 2*dims"]:
    """The features in which change points are searched for."""
    return np.hstack([frames, compute_movement(frames)])


def find_change_point(evidence: Float[np.ndarray, "*batch frames"]) -> Int[np.ndarray, "*batch"]:
    """How many frames belong before a boundary, given each one's evidence for the earlier step."""
    return np.cumulative_sum(evidence, axis=-1, include_initial=True).argmax(axis=-1)


def assign_frames_to_windows(
    recording: Float[np.ndarray, "frames dims"],
    labels: Int[np.ndarray, " windows"],
    scaler: FrameScaler,
    window_size: int,
) -> Int[np.ndarray, " frames"]:
    """The window whose label each frame takes, once the edges where ``labels`` change have moved.

    An edge moves by up to one window, to the likeliest change point between two Gaussians, which
    have the means of the segments on either side and the recording's pooled variances.
    """
    windows = np.arange(len(recording), dtype=np.int32) // window_size
    first_windows = find_segments(labels).starts
    if window_size == 1 or len(first_windows) == 1:
        return windows

    features = append_movement(normalise_frames(recording, scaler))
    edges = np.append(first_windows * window_size, len(recording))
    sizes = np.diff(edges)
    means = np.add.reduceat(features, edges[:-1]) / sizes[:, None].astype(np.float32)
    residuals = features - np.repeat(means, sizes, axis=0)
    variance = np.einsum("fd,fd->d", residuals, residuals) / len(recording) + 1e-4

    for after, first_window in enumerate(first_windows[1:], start=1):
        low = max(edges[after] - window_size, edges[after - 1] + 1)
        high = min(edges[after] + window_size, edges[after + 1] - 1)
        before_mean, after_mean = means[after - 1], means[after]
        direction = (before_mean - after_mean) / variance
        cut = low + find_change_point(
            (features[low:high] - (before_mean + after_mean) / 2) @ direction
        )
        windows[edges[after] : cut] = first_window - 1
        windows[cut : edges[after]] = first_window
        edges[after] = cut
    return windows
