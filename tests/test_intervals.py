import numpy as np
import pytest

from stepseg.intervals import boundary_intervals
from stepseg.synthetic import generate


def late(labels):
    """Every boundary is put 3 frames late, so an interval must find the true one for itself."""
    return np.append(labels[:3], labels[:-3])


@pytest.mark.parametrize("sample_values", [10**9, 10**5])
def test_intervals_cover_whether_all_recordings_or_a_few_teach_them(monkeypatch, sample_values):
    monkeypatch.setattr("stepseg.intervals._SAMPLE_VALUES", sample_values)
    data = generate(100, noise=2.5, correlation=0.7)
    rows = np.concatenate(boundary_intervals(data.recordings, list(map(late, data.labels))))
    frame, earliest, latest = rows.T
    assert 0.85 < np.mean(earliest <= frame - 3) < 0.98
    assert np.median(latest - earliest) < 30


def test_a_step_of_one_recording_is_learned_too(monkeypatch):
    monkeypatch.setattr("stepseg.intervals._SAMPLE_VALUES", 1)
    rng = np.random.default_rng(0)
    labels = [np.repeat([0, 1], 50), np.repeat([0, 1], 50), np.repeat([0, 2, 3], 50)]
    recordings = [3 * np.eye(4)[path] + rng.normal(0, 0.3, (len(path), 4)) for path in labels]
    assert boundary_intervals(recordings, labels)[2].tolist() == [[50] * 3, [100] * 3]


def test_a_single_signal_needs_no_second_axis():
    labels = np.repeat([0, 1], 50)
    signal = labels + np.random.default_rng(0).normal(0, 0.05, 100)
    assert boundary_intervals([signal], [labels])[0].tolist() == [[50, 50, 50]]
