"""Choose how many frames make a window. The data decide; the frame rate is never needed."""

from collections.abc import Sequence

import numpy as np

from stepseg.embeddings.frames import FrameScaler, average_rows, normalise_frames
from stepseg.embeddings.windows import compute_autocorrelation, pool_movement

# Autocorrelations: enough to keep the nominal size, enough to stop halving, and a clear gain.
_NOMINAL_THRESHOLD, _STOP_THRESHOLD, _MIN_GAIN = 0.3, 0.6, 0.1
_N_PROBED_RECORDINGS, _N_PROBED_WINDOWS = 4, 1024


def choose_window_size(
    recordings: Sequence[np.ndarray], scaler: FrameScaler, windows_per_recording: int
) -> int:
    """Halve the nominal size while that raises the autocorrelation: windows then spanned steps."""
    by_length = sorted(recordings, key=len, reverse=True)
    probes = by_length[len(by_length) // 4 :][:_N_PROBED_RECORDINGS]
    nominal = max(1, round(scaler.median_frames / windows_per_recording))
    best_size, best_correlation = nominal, -np.inf
    for size in (nominal >> halvings for halvings in range(nominal.bit_length())):
        pooled = [_pool_frames(x[: size * _N_PROBED_WINDOWS], scaler, size) for x in probes]
        correlation = compute_autocorrelation(np.concatenate(pooled))
        if correlation > best_correlation + _MIN_GAIN:
            best_size, best_correlation = size, correlation
        if best_correlation > (_NOMINAL_THRESHOLD if size == nominal else _STOP_THRESHOLD):
            break
    return best_size


def _pool_frames(recording: np.ndarray, scaler: FrameScaler, size: int) -> np.ndarray:
    frames = normalise_frames(recording, scaler)
    pooled = np.hstack([average_rows(frames, size), np.log(pool_movement(frames, size) + 0.02)])
    return pooled - pooled.mean(axis=0)
