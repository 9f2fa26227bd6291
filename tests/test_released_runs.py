"""Run directories written by earlier releases open, with all their content."""

import json
import re
import shutil
from itertools import permutations
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import special

from stepseg.files.run import read_run
from stepseg.learning.step_model import score_recordings
from stepseg.saved import load_model, save_model

RELEASE = Path(__file__).parent / "fixtures" / "98bc874"
pytestmark = pytest.mark.parametrize("name", ["repeats", "once", "paper", "repeats-background"])


def read_expected_probabilities(name):
    with np.load(RELEASE / "new-probabilities.npz") as stored:
        released = stored[name]
    if name != "paper":
        return released
    # The release's chains kept a wrong order in the second recording, so the sum is the truth.
    first, second = enumerate_paper_probabilities()
    np.testing.assert_allclose(first, released[: len(first)], atol=0.05)
    return np.concatenate([first, second])


def read_new_recordings():
    paths = sorted((RELEASE / "new").iterdir())
    return [pd.read_csv(path).drop(columns="time").to_numpy() for path in paths]


def enumerate_paper_probabilities():
    """Over every order of the three steps, and every pair of boundaries."""
    model = load_model(RELEASE / "paper" / "model.npz").model_
    log_theta, orders = np.log(model.means.label_totals + 0.1), np.array([*permutations(range(3))])
    for scores in score_recordings(model.steps, read_new_recordings(), model.settings):
        cumulative = np.cumulative_sum(
            scores.values[0] + log_theta, axis=0, dtype=float, include_initial=True
        )
        a, b = np.triu_indices(len(cumulative))
        edges = np.stack([0 * a, a, b, 0 * a + len(cumulative) - 1])
        log_weights = np.sum(
            cumulative[edges[1:], orders[..., None]] - cumulative[edges[:-1], orders[..., None]],
            axis=1,
        )
        log_weights -= special.gammaln(np.diff(edges, axis=0) + 1).sum(axis=0)
        inversions = [[sum(x[: list(x).index(k)] > k) for k in range(2)] for x in orders]
        weights = special.softmax(log_weights - (inversions @ model.rho)[:, None])
        changes = np.zeros(cumulative.shape)
        for order, weight in zip(orders, weights, strict=True):
            masses = np.array([np.bincount(x, weight, len(cumulative)) for x in edges])
            changes[:, order] -= np.diff(masses, axis=0).T
        yield changes.cumsum(axis=0)[:-1]


def test_results_match_the_text_files(name):
    run = read_run(RELEASE / name)
    assert run.names[0] == "pour"
    assert run.reading.columns == ["w", "x", "y", "z"]
    assert len(run.recordings) == 4
    for recording in run.recordings:
        expected = (RELEASE / name / "labels" / f"{recording.name}.txt").read_text().split()
        assert np.array(run.names)[recording.labels].tolist() == expected


def test_rename_rewrites_the_same_tables(name, stepseg, tmp_path):
    run_directory = shutil.copytree(RELEASE / name, tmp_path / "run")
    assert stepseg("rename", run_directory, "pour=pour").code == 0
    new_columns = re.compile(rb",(median_repeats,max_repeats,frames_without_data|,,0)(?=\r)")
    for table in ("segments.csv", "recordings.csv"):
        actual = new_columns.sub(b"", (run_directory / table).read_bytes())
        assert actual == (RELEASE / name / table).read_bytes()


def test_diagnose_reads_the_posterior(name, stepseg):
    diagnosis = json.loads(stepseg("diagnose", RELEASE / name, "--json").out)
    expected = load_model(RELEASE / name / "model.npz").model_.rho[0]
    assert diagnosis["has_steps"] is None
    assert diagnosis["figures"]["rho[0]"]["mean"] == pytest.approx(expected, rel=1e-4)


def test_apply_gives_the_released_labels(name, stepseg, tmp_path):
    outcome = stepseg("apply", RELEASE / name, RELEASE / "new", "--out", tmp_path)
    assert outcome.code == 0 and "probabilities are not calibrated" in outcome.out
    labels = np.concatenate([recording.labels for recording in read_run(tmp_path).recordings])
    expected = read_expected_probabilities(name)
    second, first = np.sort(expected)[:, -2:].T
    is_decided = (name != "paper") | (first - second > 0.1)  # Draws decide an exact near-tie.
    np.testing.assert_array_equal(labels[is_decided], expected.argmax(axis=1)[is_decided])


def test_model_saved_again_gives_the_released_probabilities(name, tmp_path):
    save_model(load_model(RELEASE / name / "model.npz"), tmp_path / "model.npz")
    actual = np.concatenate(load_model(tmp_path / "model.npz").predict_proba(read_new_recordings()))
    tolerance = 0.05 if name == "paper" else 0.02  # Three standard errors of 1,000 draws.
    np.testing.assert_allclose(actual, read_expected_probabilities(name), atol=tolerance)
