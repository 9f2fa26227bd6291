import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.signal import lfilter
from scipy.special import softmax

from stepseg.embeddings.frames import fit_scaler
from stepseg.embeddings.nuisance import describe_dropped_columns, fit_nuisance
from stepseg.embeddings.repairs import describe_repairs, fit_reference, repair_recording
from stepseg.synthetic import generate


def make_recordings(n_recordings=6):
    return [x.astype(float) for x in generate(n_recordings, 4, n_frames=200, n_dims=5).recordings]


@given(
    st.integers(1, 6),
    st.sampled_from([-9999, -999, 32_767, 1e30]),
    st.lists(st.integers(0, 69), min_size=1, max_size=8, unique=True),
    st.sampled_from([0, slice(None)]),
)
def test_exactly_the_sentinels_become_missing(n_recordings, sentinel, frames, columns):
    recordings, expected = make_recordings(n_recordings), make_recordings(n_recordings)
    for recording, clean in zip(recordings, expected, strict=True):
        recording[frames, columns], clean[frames, columns] = sentinel, np.nan
    repair = repair_recording(recordings[0], fit_reference(recordings))
    np.testing.assert_array_equal(repair.values, expected[0])
    assert repair.outlier_frames.tolist() == sorted(frames)


@pytest.mark.parametrize("factor", [1e-3, 57.3, 1000])
def test_other_units_are_divided_out(factor):
    recordings = make_recordings()
    recordings[2] *= factor
    reference = fit_reference(recordings)
    factors = [repair_recording(x, reference).unit_factor for x in recordings]
    assert factors == pytest.approx([1, 1, factor, 1, 1, 1], rel=0.25)


def test_rare_levels_heavy_tails_and_offsets_are_not_repaired():
    rng, recordings = np.random.default_rng(0), make_recordings()
    for x in recordings:
        is_rare = np.arange(len(x)) < 10
        x[:, 0], x[:, 1] = is_rare, 500 * is_rare + rng.normal(size=len(x))
        x[:, 2] = rng.lognormal(0, 1.5, len(x))
    recordings[0] += 1e4
    assert describe_repairs(dict(enumerate(recordings)), fit_reference(recordings)) == []


def test_no_real_recording_is_rescaled_and_no_real_column_dropped(shared_data):
    for directory in shared_data.glob("steps/*/features"):
        recordings = [np.load(path).astype("f4") for path in sorted(directory.iterdir())]
        reference = fit_reference(recordings)
        repairs = [repair_recording(x, reference) for x in recordings]
        assert {repair.unit_factor for repair in repairs} == {1}, directory
        scaler = fit_nuisance(recordings, fit_scaler(recordings), max_centring=1)
        assert describe_dropped_columns(scaler) == [], directory
        assert sum(len(x.outlier_frames) for x in repairs) < 1e-3 * sum(map(len, recordings))


@pytest.mark.parametrize(
    "transform",
    [lambda z: np.maximum(z - np.linspace(0, 4, 1024), 0), lambda z: softmax(3 * z, axis=1)],
    ids=["relu", "softmax"],
)
def test_bursts_in_sparse_features_are_not_outliers(transform):
    noise = np.random.default_rng(0).normal(size=(8, 600, 1024))
    recordings = list(map(transform, lfilter([0.44], [1, -0.9], noise, axis=1)))
    assert describe_repairs(dict(enumerate(recordings)), fit_reference(recordings)) == []
