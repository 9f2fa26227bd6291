"""Results claim only what the data support: from the estimator to the summary and the report."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from stepseg import NoStepsWarning, OutOfDistributionWarning, StepSegmenter
from stepseg.files.recording import Reading, Recording
from stepseg.files.recordings import Inputs
from stepseg.files.run import read_run
from stepseg.metrics import score
from stepseg.report.summary import summarise
from stepseg.run_writer import write_run
from stepseg.saved import load_model, save_model
from tests.learning.hard_inputs import K, add_noise, make_clear_steps, make_labels, make_null

RECORDINGS, LABELS, _, MEANS = make_clear_steps()
GAP = slice(100, 500)


@pytest.fixture(scope="module")
def model():
    return StepSegmenter(K).fit(RECORDINGS)


@pytest.fixture(scope="module")
def incomplete(tmp_path_factory):
    """Recording 0 has a gap, 1 is all zeros, 2 has a pause of ten minutes, and 3 a dropout."""
    arrays = [x.copy() for x in RECORDINGS]
    arrays[0][GAP], arrays[1][:], arrays[3][50:52] = np.nan, 0, np.nan
    edges = np.arange(601) / 10
    recordings = [
        Recording(str(i), Path(str(i)), x, edges + 600 * (edges > 5) * (i == 2))
        for i, x in enumerate(arrays)
    ]
    fitted, directory = StepSegmenter(K).fit(arrays), tmp_path_factory.mktemp("run")
    write_run(directory, fitted, Inputs(recordings, Reading(), []))
    return fitted, directory


@pytest.mark.parametrize("kind", ["white", "walk", "ramp"])
def test_signals_without_steps_get_uniform_probabilities_and_no_order(kind, tmp_path, stepseg):
    recordings = make_null(kind)
    with pytest.warns(NoStepsWarning):
        fitted = StepSegmenter(K, n_draws=40).fit(recordings)
    assert not fitted.has_steps_ and not fitted.has_order_
    np.testing.assert_allclose(np.concatenate(fitted.probabilities_), 1 / K, atol=0.01)
    summary = summarise(write_run(tmp_path, fitted, recordings))
    page = (tmp_path / "report.html").read_text()
    assert summary.startswith("No steps were found") and "<h1>No steps found" in page
    assert "its place" not in summary + page and "onverged" not in summary + page
    assert json.loads(stepseg("diagnose", tmp_path, "--json").out)["has_steps"] is False
    assert not load_model(tmp_path / "model.npz").has_steps_


def test_noise_has_one_step_unless_more_are_asked_for():
    with pytest.warns(NoStepsWarning):
        assert StepSegmenter().fit(make_null("walk")).n_steps_ == 1


def test_clear_steps_keep_high_probabilities_and_their_order(model):
    assert model.has_steps_ and model.has_order_
    assert np.mean(np.concatenate(model.probabilities_).max(axis=1) > 0.95) > 0.98
    assert model.label_draws_[0].shape == (32, 600)
    assert np.mean(model.label_draws_[0] == LABELS[0]) > 0.98
    assert model.posterior_["learned_model"][:9].to_numpy().tolist() == [*range(8), 0]


def test_noisy_steps_get_probabilities_near_their_accuracy(tmp_path):
    rng = np.random.default_rng(0)
    recordings = [x + 12 * rng.normal(size=x.shape) for x in RECORDINGS]
    fitted = StepSegmenter(K, n_draws=40).fit(recordings)
    accuracy = score(fitted.labels_, LABELS).mof
    assert accuracy < 0.9
    for probabilities in (fitted.probabilities_, fitted.predict_proba(recordings)):
        assert np.concatenate(probabilities).max(axis=1).mean() == pytest.approx(accuracy, abs=0.15)
    write_run(tmp_path, fitted, recordings)
    assert "<th>Surprise</th></tr>" in (tmp_path / "report.html").read_text()  # No reasons.


def test_recordings_out_of_distribution_are_named(model, tmp_path):
    save_model(model, tmp_path / "model.npz")
    loaded = load_model(tmp_path / "model.npz")
    new = {
        "same": add_noise(np.random.default_rng(1), MEANS, LABELS[:1])[0],
        "noise": 2 * make_null("white")[0],
        "other": make_clear_steps(1)[0][0],
    }
    with pytest.warns(OutOfDistributionWarning, match=": noise, other.$"):
        same, *unlike = loaded.predict_proba(new)
    assert same.max(axis=1).mean() > 0.95 and np.max(unlike) < 1 / K + 0.01
    summary = summarise(write_run(tmp_path / "run", loaded, new))
    assert summary.splitlines()[0].endswith(": noise, other.") and "usual order" not in summary


@pytest.mark.parametrize("n_recordings", [1, 10])
def test_one_recording_or_random_orders_show_no_order(n_recordings, tmp_path):
    labels, rng = make_labels(seed=1)
    recordings = add_noise(rng, MEANS, labels[:n_recordings])
    fitted = StepSegmenter(K, n_draws=40).fit(recordings)
    assert fitted.has_steps_ and not fitted.has_order_
    summary = summarise(write_run(tmp_path, fitted, recordings))
    for text in (summary, (tmp_path / "report.html").read_text()):
        assert "no evidence of an order" in text and "its place" not in text


def test_frames_without_data_get_the_prior_and_a_mask(incomplete, model):
    fitted, _ = incomplete
    assert [np.sum(~x) for x in fitted.observed_[:4]] == [400, 600, 0, 0]
    for probabilities in (fitted.probabilities_[0][GAP], fitted.probabilities_[1]):
        np.testing.assert_allclose(probabilities, 1 / K, atol=0.01)
    assert (fitted.label_draws_[0][:, GAP] == -1).all() and fitted.labels_[0].min() == 0
    masks = zip(fitted.labels_, LABELS, fitted.observed_, strict=True)
    assert np.mean(np.concatenate([(a == b)[mask] for a, b, mask in masks])) > 0.99
    np.testing.assert_array_equal(model.predict_proba([np.zeros((9, 6))])[0], 1 / K)

    resampled = fitted.resample_posterior(n_draws=8, keep_segmentations=True)
    assert (resampled.posterior_["duration"].sum("label")[..., :3] == [200, 0, 600]).all()


def test_time_without_data_counts_in_no_duration_or_skip(incomplete, stepseg, tmp_path):
    _, directory = incomplete
    table, segments = (pd.read_csv(directory / f"{x}.csv") for x in ("recordings", "segments"))
    assert table["seconds"][:4].tolist() == pytest.approx([20, 0, 59.9, 60])
    assert table["frames_without_data"][:4].tolist() == [400, 600, 1, 0]
    assert not table["unusual_reasons"].astype(str).str.contains("skips|goes|repeats").any()
    assert not table["repeats"].any()
    assert (segments["end_s"] - segments["start_s"]).max() < 30
    after_gap = segments.query("recording == 0 and start_frame == 500").iloc[0]
    assert after_gap["earliest_start_frame"] <= 100 and after_gap["latest_start_frame"] >= 500
    assert np.flatnonzero(~read_run(directory).recordings[2].is_observed).tolist() == [50]
    assert stepseg("export", directory, "--format", "audacity", "--out", tmp_path).code == 0
    assert np.diff(np.loadtxt(tmp_path / "2.txt")[:, :2]).sum() == pytest.approx(59.9)


def test_the_page_marks_time_without_data(incomplete, open_report):
    page = open_report(incomplete[1])
    canvas = page.locator("#recording-2 canvas")
    canvas.hover()
    assert "no data, 5 to 605.1 s" in page.inner_text("#tip")
    alpha = "c => c.getContext('2d').getImageData(c.width / 2, 15, 1, 1).data[3]"
    assert canvas.evaluate(alpha) == 0


def test_a_constant_segment_is_data():
    recordings = [
        np.where((z == 1)[:, None], MEANS[1], x) for x, z in zip(RECORDINGS, LABELS, strict=True)
    ]
    fitted = StepSegmenter(K, n_draws=40).fit(recordings)
    assert np.all(fitted.observed_) and score(fitted.labels_, LABELS).mof > 0.99


def test_a_failed_predictive_check_is_shown(model, tmp_path):
    """These steps have similar durations, where the model expects geometric ones."""
    summary = summarise(write_run(tmp_path, model, RECORDINGS))
    misfit = "Failed predictive check: the model misfits the spread of log visit lengths"
    assert misfit in summary and summary.count("Failed") == 1
    assert f'<strong class="bad">{misfit}' in (tmp_path / "report.html").read_text()
