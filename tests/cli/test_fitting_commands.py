"""`demo`, `segment` and `apply`. The fits share the demo's shapes, so they compile once."""

import json
import shutil

import numpy as np
import pandas as pd
import pytest

from stepseg.files.recording import Reading, Recording
from stepseg.files.recordings import Inputs, read_recordings
from stepseg.files.run import Labelled, Run, read_run
from stepseg.report.content import Report
from stepseg.report.summary import summarise
from stepseg.synthetic import generate


def features_of(demo):
    return {path.stem: np.load(path) for path in sorted((demo / "features").iterdir())}


def as_table(values, **others):
    names = [f"sensor_{index}" for index in range(values.shape[1])]
    return pd.DataFrame(values, columns=names).assign(time=np.arange(len(values)) / 20, **others)


def test_the_demo_writes_a_run_that_scores_well(demo, stepseg):
    for name in ("segments.csv", "recordings.csv", "posterior.nc", "report.html", "model.npz"):
        assert (demo / name).stat().st_size > 0
    assert json.loads(stepseg("score", demo, demo / "truth", "--json").out)["mof"] > 0.95


def test_transposed_arrays_in_sub_folders_get_the_same_labels(demo, stepseg, tmp_path):
    names = {name: f"{i // 10}/{i % 10}" for i, name in enumerate(features_of(demo))}
    for name, values in features_of(demo).items():
        (tmp_path / names[name]).parent.mkdir(exist_ok=True)
        np.save(tmp_path / f"{names[name]}.npy", values.T)
    out = tmp_path / "run"
    assert "dims × frames" in stepseg("segment", tmp_path, "--steps", 6, "--out", out).out
    for name, place in names.items():
        ours, demos = out / "labels" / f"{place}.txt", demo / "labels" / f"{name}.txt"
        assert ours.read_text() == demos.read_text()
    assert pd.read_csv(out / "segments.csv")["start_s"].isna().all()

    # The run now lies among its own inputs, and is not taken for one.
    assert len(read_recordings([tmp_path]).recordings) == 20


def test_a_long_table_is_fitted_and_the_model_applied_by_column_name(demo, stepseg, tmp_path):
    features = features_of(demo)
    long = pd.concat(as_table(x, recording=name, noise=0.5) for name, x in features.items())
    long.iloc[[3, 9], 0] = np.nan
    long.to_csv(tmp_path / "all.csv", index=False, sep=";", decimal=",")
    run, new = tmp_path / "run", tmp_path / "new"
    options = ("--steps", 6, "--ignore", "noise", "--truth", demo / "truth", "--out", run)
    out = stepseg("segment", tmp_path / "all.csv", *options).out
    for fact in ("2 missing values", "Columns used (16): sensor_0,", "20 Hz", "Truth for 20"):
        assert fact in out
    assert json.loads(stepseg("score", run, demo / "truth", "--json").out)["mof"] > 0.95
    assert pd.read_csv(run / "recordings.csv")["seconds"].sum() == pytest.approx(len(long) / 20)

    stepseg("rename", run, "0=first")
    shuffled = long.iloc[:, ::-1].assign(extra=1.5).rename(columns=str.upper)
    shuffled.to_parquet(tmp_path / "new.parquet")
    assert stepseg("apply", run, tmp_path / "new.parquet", "--out", new).code == 0
    fitted, applied = read_run(run), read_run(new)
    assert applied.names == fitted.names == ["first", "1", "2", "3", "4", "5"]
    pairs = zip(fitted.recordings, applied.recordings, strict=True)
    assert np.concatenate([a.labels == b.labels for a, b in pairs]).mean() > 0.98
    assert not (new / "posterior.nc").exists()

    long.drop(columns="sensor_3").to_csv(tmp_path / "less.csv")
    stepseg("apply", run, tmp_path / "less.csv", "--out", new).assert_error("less.csv", "sensor_3")
    stepseg("apply", run, tmp_path / "all.csv", "--out", run).assert_error("holds a fit")


GOOD = np.random.default_rng(0).normal(size=(50, 4))


@pytest.mark.parametrize(
    ("bad", "cause"),
    [
        (np.where(GOOD > 2, np.inf, GOOD), "infinite"),
        (np.full((50, 4), np.nan), "missing"),
        (GOOD[:, :3], "3 columns"),
        (GOOD[:20, :3], "3 columns"),
        (GOOD[:0], "no frames"),
        (np.array(["a", "b"]), "numbers"),
        (np.zeros((50, 4, 3)), "shape"),
    ],
)
def test_a_bad_recording_is_named_and_the_earlier_run_kept(
    demo, stepseg, snapshot, tmp_path, bad, cause
):
    (inputs := tmp_path / "in").mkdir()
    for name, values in (("a", GOOD), ("bad", bad), ("c", GOOD)):
        np.save(inputs / f"{name}.npy", values)
    run = shutil.copytree(demo, tmp_path / "run")
    stepseg("segment", inputs, "--steps", 3, "--out", run).assert_error("bad.npy", cause)
    assert snapshot(run) == snapshot(demo)


def test_bad_folders_and_settings_are_refused_and_leave_nothing(stepseg, tmp_path):
    out = ("--out", tmp_path / "run")
    stepseg("segment", tmp_path / "absent", "--steps", 3, *out).assert_error("absent", "no such")
    stepseg("segment", tmp_path / "a\n\x1b[2J", *out).assert_error("a ?[2J")
    stepseg("segment", tmp_path, "--steps", 3, *out).assert_error(tmp_path, "holds no")
    np.save(tmp_path / "a.npy", GOOD)
    stepseg("segment", tmp_path, "--steps", 51, *out).assert_error("51 steps", "50 frames")
    stepseg("segment", tmp_path, "--steps", 3, "--rate", 0, *out).assert_error("--rate")
    stepseg("segment", tmp_path, "--steps", 3, "--columns", "x", *out).assert_error("--columns")
    stepseg("segment", tmp_path, "--steps", 3, "--out", tmp_path / "a.npy").assert_error(
        "not a folder"
    )
    assert [path.name for path in tmp_path.iterdir()] == ["a.npy"]


def test_a_data_set_is_not_taken_for_an_earlier_run(stepseg, tmp_path):
    np.save(tmp_path / "a.npy", GOOD)
    (tmp_path / "labels").mkdir()
    (truth := tmp_path / "labels" / "a.txt").write_text("precious")
    stepseg("segment", tmp_path, "--steps", 3, "--out", tmp_path).assert_error(
        truth, "would be lost"
    )
    assert truth.read_text() == "precious"


def test_segments_carry_intervals_that_survive_renaming(demo, stepseg, tmp_path):
    run = shutil.copytree(demo, tmp_path / "run")
    stepseg("rename", run, "0=first")
    before, after = (pd.read_csv(folder / "segments.csv").iloc[:, 2:] for folder in (demo, run))
    pd.testing.assert_frame_equal(before, after)
    assert (
        after["start_frame"]
        .between(after["earliest_start_frame"], after["latest_start_frame"])
        .all()
    )
    assert (after["latest_start_frame"] > after["earliest_start_frame"]).mean() > 0.3


def test_labelled_stretches_name_the_steps_and_k_is_chosen(demo, stepseg, tmp_path):
    given = pd.read_csv(demo / "segments.csv").query("recording == 'recording-00'").iloc[[0, 2]]
    (tmp_path / "labels").mkdir()
    rows = zip(given["start_frame"] + 9, given["end_frame"] - 9, ["fetch", "pour"], strict=True)
    (tmp_path / "labels" / "recording-00.txt").write_text(
        "".join("{} {} {}\n".format(*x) for x in rows)
    )
    run = tmp_path / "run"
    out = stepseg("segment", demo / "features", "--labels", tmp_path / "labels", "--out", run).out
    assert "Chose 6 steps" in out
    assert [read_run(run).names[step] for step in given["step"]] == ["fetch", "pour"]
    assert json.loads(stepseg("score", run, demo / "truth", "--json").out)["mof"] > 0.95
    assert "Number of steps" in (run / "report.html").read_text()


def test_two_orders_reach_the_table_and_the_report(demo, stepseg, tmp_path):
    for index, (name, values) in enumerate(features_of(demo).items()):
        np.save(tmp_path / f"{name}.npy", values[::-1] if index >= 12 else values)
    run = tmp_path / "run"
    assert "2 groups" in stepseg("segment", tmp_path, "--steps", 6, "--out", run).out
    assert pd.read_csv(run / "recordings.csv")["group"].tolist() == [0] * 12 + [1] * 8
    assert 'id="groups"' in (run / "report.html").read_text()


def test_diagnose_reads_the_run_as_arviz_does(demo, stepseg, tmp_path):
    import arviz

    run = shutil.copytree(demo, tmp_path / "run")
    found = json.loads(stepseg("diagnose", run, "--json").out)
    r_hat = arviz.rhat(arviz.from_netcdf(run / "posterior.nc"))["rho"].sel(step=2)
    assert found["converged"]
    assert found["figures"]["rho[2]"]["r_hat"] == pytest.approx(float(r_hat), abs=1e-4)
    assert "Trust the sampling" in stepseg("diagnose", run).out
    assert (run / "diagnostics.png").read_bytes().startswith(b"\x89PNG")
    (run / "posterior.nc").write_text("cut short")
    stepseg("diagnose", run).assert_error("posterior.nc", "damaged")


def test_the_summary_says_how_many_steps_were_used():
    recording = Labelled("a", np.array([0, 0, 0, 5]), np.ones(4))
    lines = summarise(Report(Run([recording], list("01234567"), 8))).splitlines()
    assert lines[0].startswith("2 of 8 steps used")
    assert lines[2].split() == ["0", "75.0%", "1"]


def test_other_numbers_of_recordings_and_draws_compile_nothing(demo_model, tmp_path, caplog):
    import jax

    from stepseg.diagnosis import diagnose
    from stepseg.diagnosis.plots import plot_diagnosis
    from stepseg.draws import to_label_draws
    from stepseg.estimator.fitting import Segmentation
    from stepseg.run_writer import build_report, write_run_files

    def compiled(n_recordings, n_draws):
        data = generate(n_recordings, seed=n_recordings)
        recordings = [Recording(str(i), tmp_path, x) for i, x in enumerate(data.recordings)]
        segmentations = [
            Segmentation(np.eye(6, dtype=np.float32)[z], to_label_draws(z)) for z in data.labels
        ]
        posterior = demo_model.posterior_.isel(draw=slice(n_draws))
        caplog.clear()
        with jax.log_compiles():
            inputs = Inputs(recordings, Reading(), [])
            report = build_report(inputs, segmentations, list("abcdef"), 6, {})
            report.segmenter, report.has_draws = demo_model, True
            report.draws = posterior["rho"].to_numpy()
            write_run_files(tmp_path / str(n_draws), tmp_path, report)
            summarise(report)
            plot_diagnosis(posterior, diagnose(posterior, data.labels))
            jax.jit(lambda x: x + 1)(0)  # It shows that compiling is seen.
        return sum(message.startswith("Compiling") for message in caplog.messages)

    for name in ("50", "70"):
        (tmp_path / name).mkdir()
    compiled(9, 50)
    assert compiled(13, 70) == 1


def test_repaired_file_is_named_in_the_summary_and_the_report(demo, stepseg, tmp_path):
    directory = shutil.copytree(demo / "features", tmp_path / "features")
    values = np.load(directory / "recording-04.npy")
    values[7] = -9999
    np.save(directory / "recording-04.npy", values)
    outcome = stepseg("apply", demo, directory, "--out", tmp_path / "run")
    for text in (outcome.out, (tmp_path / "run" / "report.html").read_text()):
        assert "recording-04.npy: extreme values in frame 7 " in text
    assert outcome.err == ""
