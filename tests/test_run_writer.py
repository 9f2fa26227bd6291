import numpy as np
import pytest
from sklearn.decomposition import PCA

from stepseg import InputError, StepSegmenter
from stepseg.embeddings.video import VideoSettings
from stepseg.files.recording import Reading
from stepseg.files.recordings import read_recordings
from stepseg.files.run import read_run
from stepseg.run_writer import write_run
from stepseg.saved import save_model


@pytest.fixture(scope="module")
def inputs(demo):
    return read_recordings([demo / "features"], Reading(rate=10.0))


def test_python_writes_the_same_run_as_the_command(
    demo, demo_model, inputs, stepseg, tmp_path, snapshot
):
    write_run(tmp_path / "python", demo_model, inputs)
    stepseg("segment", demo / "features", "--steps", 6, "--rate", 10, "--out", tmp_path / "command")
    actual, expected = snapshot(tmp_path / "python"), snapshot(tmp_path / "command")
    assert actual == expected
    assert {"posterior.nc", "model.npz", "segments.csv"} <= {path.name for path in actual}


def test_fitted_arrays_keep_their_labels_and_others_are_predicted(demo_model, inputs, tmp_path):
    fitted, new = inputs.recordings[3].features, inputs.recordings[3].features[::-1]
    write_run(
        tmp_path, demo_model, {"new": new, "fitted": fitted}, {"fitted": demo_model.labels_[3]}
    )
    first, second = read_run(tmp_path).recordings
    assert (first.name, second.name) == ("new", "fitted")
    np.testing.assert_array_equal(first.labels, demo_model.predict([new])[0])
    np.testing.assert_array_equal(second.labels, demo_model.labels_[3])
    assert "Against the truth" in (tmp_path / "report.html").read_text()
    assert not (tmp_path / "posterior.nc").exists()


def test_predictions_never_replace_a_fit(demo_model, inputs, tmp_path, snapshot):
    arrays = list(inputs.features.values())
    write_run(tmp_path, demo_model, arrays)
    before = snapshot(tmp_path)
    with pytest.raises(InputError, match="holds a fit"):
        write_run(tmp_path, demo_model, arrays[:2])
    with pytest.raises(InputError, match="true_labels of recording-00: covers 3 frames"):
        write_run(tmp_path, demo_model, arrays, [[0, 1, 2]] + [None] * 19)
    assert snapshot(tmp_path) == before


def test_custom_component_is_never_stored(demo, inputs, stepseg, tmp_path):
    model = StepSegmenter(6, embedding=PCA(6)).fit(inputs.features)
    with pytest.warns(UserWarning, match="no model.npz"):
        write_run(tmp_path / "run", model, inputs)
    assert not (tmp_path / "run" / "model.npz").exists()
    assert "no model.npz" in (tmp_path / "run" / "report.html").read_text()
    assert stepseg("diagnose", tmp_path / "run", "--json").code == 0
    outcome = stepseg("apply", tmp_path / "run", demo / "features", "--out", tmp_path / "new")
    outcome.assert_error("has no model.npz", "custom embedding")
    with pytest.raises(InputError, match="cannot be saved"):
        save_model(model, tmp_path / "model.npz")


def test_stored_video_settings_keep_their_keys():
    stored = {"model": "a", "patches": 1, "stride": 2, "version": 1}
    assert VideoSettings(**stored).to_stored() == stored
