from pathlib import Path

import numpy as np

from stepseg.embeddings.gaps import find_observed_frames, restore_gaps
from stepseg.files.recording import Recording


def test_gaps_are_masked_but_dropouts_and_lower_rates_are_not():
    recording = np.full((1000, 2), np.nan)
    recording[10:300], recording[500::10] = 1, 1
    recording[100:102], recording[200:250, 0] = np.nan, np.nan
    assert np.flatnonzero(~find_observed_frames(recording)).tolist() == [
        *range(10),
        *range(300, 500),
    ]


def test_restored_windows_follow_their_observed_frames():
    is_observed = np.repeat([True, False, True], [4, 4, 3])
    restored = restore_gaps(np.arange(1, 5)[:, None], is_observed, window_size=2)
    assert restored.ravel().tolist() == [1, 2, 0, 0, 3, 4]


def test_a_buffering_logger_has_no_pause_between_its_packets():
    periods = np.tile([1e-4] * 19 + [0.4], 30)
    periods[333] = 60
    recording = Recording("a", Path(), np.zeros((600, 1)), np.cumsum([0, *periods]))
    assert np.flatnonzero(recording.find_pauses()).tolist() == [333]
