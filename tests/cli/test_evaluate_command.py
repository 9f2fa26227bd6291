import json
import re
import shutil

import numpy as np
import pytest

from stepseg import InputError, StepSegmenter
from stepseg.evaluation.dataset import find_activities
from stepseg.evaluation.protocol import evaluate_activity
from stepseg.evaluation.results_table import COLUMNS

TRUTH = {
    "P03_cam01_P03_coffee": ["SIL"] * 10 + ["pour"] * 20 + ["stir"] * 30,
    "P04_cam01_P04_coffee": ["SIL"] * 30 + ["stir"] * 20 + ["pour"] * 10,
    "P03_cam01_P03_tea": ["boil"] * 10 + ["pour"] * 20,
}
REGEX = ("--activity-regex", "_([a-z]+)$")


def write_recording(dataset, name, labels, subdirectory=""):
    """Column 0 is the index of the true class, which the `fit_calls` fixture predicts."""
    codes = np.unique(labels, return_inverse=True)[1]
    for directory in ("groundTruth", f"features/{subdirectory}"):
        (dataset / directory).mkdir(parents=True, exist_ok=True)
    np.save(dataset / "features" / subdirectory / name, np.column_stack([codes, codes + 0.5]))
    (dataset / "groundTruth" / name).write_text("\n".join(labels))


@pytest.fixture(autouse=True)
def cache_directory(monkeypatch, tmp_path):
    monkeypatch.setattr("platformdirs.user_cache_path", lambda name: tmp_path / ".cache")
    return tmp_path / ".cache"


@pytest.fixture
def dataset(tmp_path):
    for name, labels in TRUTH.items():
        write_recording(tmp_path / "breakfast", name, labels)
    return tmp_path / "breakfast"


@pytest.fixture
def fit_calls(monkeypatch):
    """Replaces the fit: seed 0 predicts column 0, and other seeds predict one label."""
    calls = []

    def fit(self, recordings):
        calls.append((self.n_steps, self.background, self.random_state, len(recordings)))
        self.labels_ = [x[:, 0].astype(int) * (self.random_state == 0) for x in recordings.values()]
        return self

    monkeypatch.setattr(StepSegmenter, "fit", fit)
    return calls


def test_each_activity_of_a_flat_directory_scores_as_segment_and_score_do(demo, stepseg, tmp_path):
    for kind, suffix in (("features", ".npy"), ("truth", ".txt")):
        (tmp_path / "flat" / kind).mkdir(parents=True)
        for path in (demo / kind).iterdir():
            shutil.copy(path, tmp_path / "flat" / kind / f"{path.stem}_coffee{suffix}")
    for path in (demo / "features").iterdir():
        np.save(tmp_path / "flat" / "features" / f"{path.stem}_tea", 5 - np.load(path))
        labels = (demo / "truth" / f"{path.stem}.txt").read_text()
        (tmp_path / "flat" / "truth" / f"{path.stem}_tea.txt").write_text(labels.replace("_", "-"))
    outcome = stepseg("evaluate", tmp_path / "flat", *REGEX, "--seeds", 0, "--json")
    activities = json.loads(outcome.out)["activities"]
    expected = json.loads(stepseg("score", demo, demo / "truth", "--json").out)
    assert {key: activities["coffee"][key] for key in expected} == expected
    assert activities["tea"]["mof"] > 0.9 > activities["tea"]["equal_split"]["mof"]


def test_overall_mof_is_weighted_by_frames_and_other_scores_by_activity(
    dataset, stepseg, fit_calls
):
    outcome = stepseg("evaluate", dataset, *REGEX, "--seeds", "0,1", "--json")
    assert outcome.err.startswith("coffee: K = 3, 2 recordings\ntea: K = 2, 1 recording\n")
    assert fit_calls == [(3, False, 0, 2), (3, False, 1, 2), (2, False, 0, 1), (2, False, 1, 1)]
    overall = json.loads(outcome.out)["overall"]
    constant_mof, constant_miou = (50 + 20) / 150, (50 / 120 / 3 + 20 / 30 / 2) / 2
    assert overall["mof"] == pytest.approx((1 + constant_mof) / 2)
    assert overall["miou"] == pytest.approx((1 + constant_miou) / 2)
    assert overall["std"]["mof"] == pytest.approx((1 - constant_mof) / 2**0.5)
    assert overall["equal_split"]["mof"] == pytest.approx((70 + 25) / 150)


def test_background_lowers_k_only_in_activities_that_have_it(dataset, stepseg, fit_calls):
    outcome = stepseg("evaluate", dataset, *REGEX, "--seeds", 0, "--background", "SIL", "--json")
    assert fit_calls == [(2, True, 0, 2), (2, False, 0, 1)]
    coffee = json.loads(outcome.out)["activities"]["coffee"]
    assert (coffee["frames"], coffee["classes"], coffee["mof"]) == (80, ["pour", "stir"], 1)


@pytest.mark.parametrize("has_separate_datasets", [False, True])
def test_subdirectories_are_activities(tmp_path, has_separate_datasets):
    for name, labels in TRUTH.items():
        activity = name.rpartition("_")[2]
        if has_separate_datasets:
            write_recording(tmp_path / activity, name, labels)
        else:
            write_recording(tmp_path, name, labels, activity)
    readers = find_activities(tmp_path)
    assert {name: read().n_steps for name, read in readers.items()} == {"coffee": 3, "tea": 2}


def test_text_features_with_integer_labels_and_a_negative_background(tmp_path, stepseg, fit_calls):
    labels = np.repeat([-1, 3, 4], 20)
    for directory in ("features", "groundTruth/mapping"):
        (tmp_path / directory).mkdir(parents=True)
    (tmp_path / "groundTruth" / "mapping" / "mapping.txt").write_text("3 jack\n4 wheel")
    for name in ("changing_tire_0001", "changing_tire_0002", "cpr_0001"):
        np.savetxt(tmp_path / "features" / f"{name}.txt", np.column_stack([labels, labels / 2]))
        np.savetxt(tmp_path / "groundTruth" / name, labels, "%d")
    options = ("--activity-regex", r"(.+)_\d+$", "--background", -1, "--seeds", 0, "--json")
    activities = json.loads(stepseg("evaluate", tmp_path, *options).out)["activities"]
    assert {name: x["mof"] for name, x in activities.items()} == {"changing_tire": 1, "cpr": 1}
    assert fit_calls == [(2, True, 0, 2), (2, True, 0, 1)]


def test_the_documented_examples_run(run_examples, demo, tmp_path, fit_calls):
    shutil.copytree(demo, tmp_path / "demo")
    variables = run_examples("docs/evaluation.md", edit=lambda x: x.replace("stepseg demo", "#"))
    assert variables["results"][0]["recordings"] == 20
    assert fit_calls == [(6, False, 0, 20)] * 2


def test_a_mapping_and_a_truth_rate_apply(tmp_path, stepseg, fit_calls):
    write_recording(tmp_path, "a", ["cut"] * 10 + ["mix"] * 20)
    (tmp_path / "groundTruth" / "a").write_text("cut\n" * 63 + "mix\n" * 60 + "stir\n" * 57)
    (tmp_path / "mapping.txt").write_text("0 cut\n1 mix\n1 stir")
    options = ("--rate", 5, "--truth-rate", 30, "--mapping", tmp_path / "mapping.txt")
    outcome = stepseg("evaluate", tmp_path, *options, "--seeds", 0, "--json")
    assert json.loads(outcome.out)["overall"]["mof"] == pytest.approx(177 / 180)
    assert fit_calls == [(2, False, 0, 1)]


def test_an_interrupted_evaluation_resumes(dataset, stepseg, fit_calls, monkeypatch):
    fit = StepSegmenter.fit

    def interrupt_fifth_fit(self, recordings):
        if len(fit_calls) == 4:
            raise KeyboardInterrupt
        return fit(self, recordings)

    with monkeypatch.context() as patch:
        patch.setattr(StepSegmenter, "fit", interrupt_fifth_fit)
        assert stepseg("evaluate", dataset, *REGEX).code == 130
    resumed = stepseg("evaluate", dataset, *REGEX)
    assert (len(fit_calls), resumed.err.count("cached")) == (6, 4)
    assert stepseg("evaluate", dataset, *REGEX, "--chains", 2).out == resumed.out
    assert len(fit_calls) == 12


def test_changed_inputs_and_damaged_entries_are_fitted_again(
    dataset, stepseg, fit_calls, cache_directory
):
    def count_new_fits():
        fit_calls.clear()
        assert stepseg("evaluate", dataset, *REGEX, "--seeds", 0).code == 0
        return len(fit_calls)

    assert (count_new_fits(), count_new_fits()) == (2, 0)
    next(cache_directory.rglob("*.json")).write_text('{"format": 1, "scores": {}}')
    assert count_new_fits() == 1
    (dataset / "groundTruth" / "P03_cam01_P03_tea").write_text("boil\n" * 11 + "pour\n" * 19)
    assert count_new_fits() == 1
    np.save(dataset / "features" / "P03_cam01_P03_tea", np.ones((30, 2)))
    assert count_new_fits() == 1


def test_uncacheable_arguments_are_rejected(dataset, cache_directory):
    activity = find_activities(dataset)["breakfast"]()
    with pytest.raises(InputError, match="omit cache_directory"):
        evaluate_activity(
            activity, StepSegmenter(), cache_directory=cache_directory, measure_fit=vars
        )


def test_tables_escape_activity_names(tmp_path, stepseg, fit_calls):
    write_recording(tmp_path, "a", TRUTH["P03_cam01_P03_tea"], "[a_b] & <i>|5%")
    markdown = stepseg("evaluate", tmp_path, "--seeds", "0,1").out.splitlines()
    rows = [[cell.strip() for cell in re.split(r"(?<!\\)\|", line)[1:-1]] for line in markdown]
    assert {len(row) for row in rows} == {3 + len(COLUMNS)}
    assert rows[2][:4] == [r"\[a_b\] \& \<i\>\|5%", "2", "repeats", "83.3 ± 23.6"]
    assert rows[-1][:4] == ["Overall", "", "equal split", "83.3"]
    latex = stepseg("evaluate", tmp_path, "--seeds", "0,1", "--latex").out
    name = r"{[}a\_b] \& \textless{}i\textgreater{}\textbar{}5\%"
    assert rf"{name} & 2 & repeats & 83.3 $\pm$ 23.6 &" in latex


@pytest.mark.parametrize(
    ("options", "removed", "expected_words"),
    [
        (("--activity-regex", "("), None, ["--activity-regex is invalid"]),
        (("--activity-regex", "tea"), None, ["no group"]),
        (("--activity-regex", "_(tea)"), None, ["P03_coffee.npy", "does not match"]),
        (("--set", "rho=1"), None, ["no hyperparameter"]),
        (("--background", "sil"), None, ["'sil'", "SIL, boil"]),
        (("--truth-rate", 30), None, ["pass --rate"]),
        ((), "groundTruth/P04_cam01_P04_coffee", ["no truth", "P04_cam01_P04_coffee"]),
        (REGEX, "groundTruth/P03_cam01_P03_tea", ["groundTruth", "P03_cam01_P03_tea"]),
        ((), "groundTruth", ["breakfast: has no groundTruth/"]),
        ((), "features", ["breakfast: has no features/"]),
    ],
)
def test_invalid_input_is_reported_before_any_fit(
    dataset, stepseg, fit_calls, tmp_path, options, removed, expected_words
):
    if removed:
        (dataset / removed).rename(tmp_path / "removed")
    outcome = stepseg("evaluate", dataset, *options)
    error = re.sub(r"(?m)^(\w+: K =|All recordings) .*\n", "", outcome.err)
    outcome._replace(err=error).assert_error(*expected_words)
    assert not fit_calls
