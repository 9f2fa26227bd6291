import tracemalloc

import h5py
import numpy as np
import pandas as pd
import pytest
from scipy.io import savemat

from stepseg.errors import InputError
from stepseg.files.arrays import find_layout
from stepseg.files.recording import Reading
from stepseg.files.recordings import read_recordings

RNG = np.random.default_rng(0)
ARRAYS = {"a": RNG.normal(size=(30, 4)), "b": RNG.normal(size=(45, 4))}
ARRAYS["b"][-1] = np.nan


def save_hdf5(path, arrays):
    with h5py.File(path, "w") as file:
        file.update(arrays)


WRITERS = {
    "npy": np.save,
    "npz": lambda path, x: np.savez(path, features=x, boxes=x[:, :2], about={"fps": 2}),
    "txt": np.savetxt,
    "txt.gz": np.savetxt,
    "gz": np.savetxt,
    "csv": lambda path, x: np.savetxt(path, x, delimiter=","),
    "tsv": lambda path, x: pd.DataFrame(x).to_csv(
        path, sep="\t", decimal=",", na_rep="NaN", header=False, index=False
    ),
    "mat": lambda path, x: savemat(path, {"trial": {"A": x, "rate": 2}, "Y": np.ones(len(x))}),
    "h5": lambda path, x: save_hdf5(path, {"group/values": x, "time": np.arange(len(x))}),
}


def assert_read(inputs, expected=ARRAYS):
    assert [recording.name for recording in inputs.recordings] == list(expected)
    for recording in inputs.recordings:
        np.testing.assert_allclose(recording.features, expected[recording.name])


@pytest.mark.parametrize("transposed", [False, True])
@pytest.mark.parametrize("suffix", WRITERS)
def test_every_format_reads_the_same_either_way_round(tmp_path, suffix, transposed):
    for name, values in ARRAYS.items():
        WRITERS[suffix](tmp_path / f"{name}.{suffix}", values.T if transposed else values)
    assert_read(read_recordings([tmp_path]))


def test_matlabs_hdf5_files_are_column_major(tmp_path):
    save_hdf5(tmp_path / "a.mat", {"X": ARRAYS["a"].T})
    assert_read(read_recordings([tmp_path]), {"a": ARRAYS["a"]})


def test_one_file_may_hold_many_recordings(tmp_path):
    np.savez(tmp_path / "all.npz", **ARRAYS)
    save_hdf5(tmp_path / "all.h5", {f"{name}/features": x for name, x in ARRAYS.items()})
    for path in tmp_path.iterdir():
        assert_read(read_recordings([path]))


def test_arrays_of_one_length_need_a_key(tmp_path):
    np.savez(tmp_path / "a.npz", accel=ARRAYS["a"], gyro=-ARRAYS["a"])
    with pytest.raises(InputError, match=r"holds accel, gyro.*--key"):
        read_recordings([tmp_path])
    assert_read(read_recordings([tmp_path], Reading(key="gyro")), {"a": -ARRAYS["a"]})


def test_clutter_and_truth_beside_the_features_are_ignored(tmp_path):
    expected = {"coffee/a": ARRAYS["a"], "tea/a": ARRAYS["b"]}
    for name, values in expected.items():
        (tmp_path / "features" / name).parent.mkdir(parents=True)
        np.save(tmp_path / "features" / f"{name}.npy", values)
    for name in (".DS_Store", "._a.npy", "Thumbs.db", "README", "README.txt", "~$a.xlsx"):
        (tmp_path / "features" / "tea" / name).write_bytes(b"\0\xff")
    (tmp_path / "groundTruth").mkdir()
    (tmp_path / "groundTruth" / "a.txt").write_text("SIL\n")
    assert_read(read_recordings([tmp_path]), expected)


@pytest.mark.parametrize(
    ("shapes", "layout"),
    [
        ([(900, 64)], "frames-by-dims"),
        ([(3, 2048), (900, 2048)], "frames-by-dims"),
        ([(2048, 900), (2048, 5000)], "dims-by-frames"),
        ([(2048, 900), (2048, 700), (2048, 1100)], "dims-by-frames"),
        ([(64, 900)], None),
        ([(2048, 900)], None),
        ([(100, 512)] * 3, None),
        ([(100, 8), (100, 8), (100, 9)], None),
    ],
)
def test_the_layout_is_found_or_asked_for(shapes, layout):
    named = {str(index): shape for index, shape in enumerate(shapes)}
    if layout:
        assert find_layout(named) == layout
    else:
        with pytest.raises(InputError, match="--layout"):
            find_layout(named)


def test_the_option_or_a_fitted_width_settles_the_layout(tmp_path):
    np.save(tmp_path / "a.npy", ARRAYS["a"].T)
    for reading in (Reading(layout="dims-by-frames"), Reading(n_dims=4)):
        assert_read(read_recordings([tmp_path], reading), {"a": ARRAYS["a"]})


@pytest.mark.parametrize("suffix", ["npy", "npz", "mat", "h5", "gz", "xlsx", "parquet", "txt"])
def test_a_damaged_file_among_good_ones_is_named(tmp_path, suffix):
    np.save(tmp_path / "a.npy", ARRAYS["a"])
    (tmp_path / f"b.{suffix}").write_bytes(RNG.bytes(300))
    with pytest.raises(InputError, match=rf"b\.{suffix}: is not"):
        read_recordings([tmp_path])


def test_a_single_signal_is_one_column(tmp_path):
    np.save(tmp_path / "a.npy", ARRAYS["a"][:, 0])
    assert_read(read_recordings([tmp_path]), {"a": ARRAYS["a"][:, :1]})


def test_transposing_does_not_double_the_memory(tmp_path):
    for index in range(20):
        np.save(tmp_path / f"{index}.npy", np.ones((64, 2000 + index)))
    tracemalloc.start()
    try:
        size = sum(
            recording.features.nbytes for recording in read_recordings([tmp_path]).recordings
        )
        assert tracemalloc.get_traced_memory()[1] < 1.2 * size
    finally:
        tracemalloc.stop()


def test_too_much_input_is_refused_before_it_is_read(tmp_path, monkeypatch):
    for name in "abc":
        (tmp_path / f"{name}.npy").write_bytes(bytes(4000))
    monkeypatch.setattr("os.sysconf", lambda name: 100)
    with pytest.raises(InputError, match="GB of memory"):
        read_recordings([tmp_path])
    monkeypatch.setattr("stepseg.files.limits.MAX_RECORDINGS", 2)
    with pytest.raises(InputError, match="3 recordings, and the limit is 2"):
        read_recordings([tmp_path])
