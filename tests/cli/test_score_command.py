import json
import subprocess
import sys

import numpy as np
import pympi
import pytest

from stepseg.files.annotations.truth import Annotation, by_row
from stepseg.files.recording import Recording

PREDICTED = "0\n" * 20 + "1\n" * 50 + "2\n" * 30


@pytest.fixture
def score(tmp_path, stepseg):
    def score(truth, *options, predicted=PREDICTED, name="a.txt"):
        for path, text in ((tmp_path / "p" / "a.txt", predicted), (tmp_path / "t" / name, truth)):
            path.parent.mkdir(exist_ok=True)
            path.write_bytes(text.encode())
        return stepseg("score", tmp_path / "p", tmp_path / "t", *options)

    return score


LINES = "background\n" * 20 + "cut, then peel\n" * 50 + "mix\n" * 30
SAME_TRUTH = {
    "lines": ("a.txt", LINES),
    "no extension or last newline": ("a", LINES.rstrip()),
    "Windows": ("a.TXT", "\ufeff" + LINES.replace("\n", " \r\n") + "\r\n"),
    "NumPy's floats": ("a.txt", "0.000e+00\n" * 20 + "1.0\n" * 25 + "1\n" * 25 + "2\n" * 30),
    "frames": ("a.txt", "21 70 cut, then peel \n71 100 mix\n"),
    "frames with dashes": ("a.txt", "1-20 SIL\n21-70 cut\n71-100 mix"),
    "frames out of order": ("a.txt", "Coded on Monday\n71\t100\tmix\n\n21\t70\tcut it\n"),
    "seconds": ("a.txt", "2.0 7.0 cut\n7 10.0 mix\n"),
    "decimal commas": ("a.csv", "Title\nStart;End;Label\n2,0;7,0;cut\n7,0;10,0;mix\n;;\n"),
    "a unit": ("a.csv", "action,onset_ms,offset_ms,note\ncut,2000,7000,\nmix,7000,10000,ok\n"),
    "a column": ("a.csv", "x,label\n" + "0.5,\n" * 20 + "1,cut\n" * 50 + "1,mix\n" * 30),
    "two encodings": ("a.txt", "#1\n" * 20 + "café\n" * 25 + "cafe\u0301\n" * 25 + "c\n" * 30),
    "two gaps": ("a.txt", "a\n" * 20 + "cut it\n" * 25 + "cut\t\0it\n" * 25 + "c\n" * 30),
    "one column": ("a.csv", "label\n" + "a\n" * 20 + "step\n" * 50 + "c\n" * 30),
    "no header": ("a.csv", "a\n" * 20 + "action\n" * 50 + "c\n" * 30),
    "any header above numbers": ("a.txt", "y\n" + PREDICTED),
    "blank lines as frames": ("a.txt", "\n" * 10 + "NA\n" * 10 + "cut\n" * 50 + "mix\n" * 30),
    "blank lines as spacing": ("a.txt", LINES.replace("\n", "\n\n")),
    "numbered lines": ("a.txt", "".join(f"{i} {x}\n" for i, x in enumerate(LINES.splitlines()))),
    "numbered rows": ("a.csv", "".join(f"{i},{x}\n" for i, x in enumerate(PREDICTED.split()))),
    "frames from 0": ("a.txt", "0 20 a\n20 70 cut\n70 100 mix\n"),
    "frames from 0, ends included": ("a.txt", "0 19 a\n20 69 cut\n70 99 mix\n"),
    "whole seconds": ("a.csv", "start_time,end_time,label\n2,7,cut\n7,10,mix\n"),
    "minutes": ("a.csv", "From (min),To (min),What\n0.0333,0.1167,cut\n0.1167,0.1667,mix\n"),
    "minutes and seconds": ("a.txt", "0:02 - 0:07 cut\n0:07 - 0:10 mix\n"),
    "the label first": ("a.csv", "cut,2.0,7.0\nmix,7.0,10.0\n"),
    "durations": ("a.tsv", "onset\tduration\ttrial_type\n2\t5\tcut\n7\t3\tmix\n"),
    "Audacity": ("a.txt", "0.0\t1.0\t\n2.0\t7.0\tcut\n\\\t80.0\t900.0\n7.0\t10.0\tmix\n"),
    "ELAN's text": (
        "a.txt",
        "acts\t\t00:00:02.000\t2.0\t00:00:07.000\t7.0\t00:00:05.000\t5.0\tcut\n"
        "acts\t\t00:00:07.000\t7.0\t00:00:10.000\t10.0\t00:00:03.000\t3.0\tmix\n",
    ),
    "ELAN's columns": (
        "a.txt",
        "Begin Time - msec\tEnd Time - msec\tacts\n2000\t7000\tcut\n7000\t10000\tmix\n",
    ),
    "BORIS's aggregated events": (
        "all.csv",
        "Observation id,Start time,Subject,Behavior,Behavior type,Start (s),Stop (s)\n"
        "a,2000-01-01,x,cut,STATE,2.000,7.000\na,2000-01-01,x,mix,STATE,7.000,10.000\n"
        "a,2000-01-01,x,beep,POINT,3.000,NA\n",
    ),
    "BORIS's events": (
        "a.tsv",
        "Observation id\tmonday\n\nTime\tFPS\tSubject\tBehavior\tStatus\n2.000\t25\t\tcut\tSTART\n"
        "3.000\t25\t\tbeep\tPOINT\n7.000\t25\t\tmix\tSTART\n7.000\t25\t\tcut\tSTOP\n"
        "10.000\t25\t\tmix\tSTOP\n",
    ),
    "SubRip": (
        "a.srt",
        "1\n00:00:02,000 --> 00:00:07,000\ncut\nit\n\n2\n00:00:07,000 --> 00:00:10,000\nmix",
    ),
}


@pytest.mark.parametrize("form", SAME_TRUTH)
def test_each_form_of_truth_gives_the_same_frames(score, form):
    name, text = SAME_TRUTH[form]
    found = json.loads(score(text, "--json", "--rate", 10, name=name).out)
    assert (found["mof"], found["frames"], found["trimmed"]) == (1, 100, [])
    assert len(found["classes"]) == 3


@pytest.mark.parametrize(("n_true", "scored"), [(101, 100), (108, 100), (116, 100), (84, 84)])
def test_lengths_that_differ_a_little_are_trimmed(score, n_true, scored):
    outcome = score("".join((LINES + "mix\n" * 20).splitlines(True)[:n_true]))
    assert f"Scored {scored} frames" in outcome.out
    assert "Trimmed 1" in outcome.out
    assert "mof      1.0000" in outcome.out


def test_the_slack_is_one_per_cent_of_a_long_recording(score):
    assert score("a\n" * 5050, predicted="0\n" * 5000).code == 0
    score("a\n" * 5060, predicted="0\n" * 5000).assert_error("a.txt", "5,060", "5,000")


@pytest.mark.parametrize(
    ("truth", "cause"),
    [
        ("a\n" * 117, "117"),
        ("", "covers 0"),
        ("1 300 cut\n", "300"),
        ("0 50 cut\n", "frames or seconds"),
        ("".join(f"note {index}\n" for index in range(100)), "no two lines"),
        ("x,label\n" + "1,\n" * 100, "no frame a label"),
        ("start_frame,end_frame,label\n1,1e999,cut\n", "covers"),
        ("0.5 2.5 cut\n", "--rate"),
        ("1 60 cut\n40 90 mix\n", "overlap"),
        ("50 10 cut\n", "ends before"),
        ("1 10 cut\n11 x mix\n21 30 cut\n", "11 x mix"),
    ],
)
def test_truth_that_cannot_be_right_is_refused(score, truth, cause):
    score(truth).assert_error("a.txt", cause)


def test_whole_numbers_that_fit_both_frames_and_seconds_are_not_guessed(score):
    score("2 7 cut\n7 10 mix\n", "--rate", 10).assert_error("a.txt", "frames or seconds")
    for header, mof in (("start_s,end_s,label", 1), ("start_frame,end_frame,label", 0.55)):
        outcome = score(f"{header}\n2 7 cut\n7 10 mix\n", "--rate", 10, "--json")
        assert json.loads(outcome.out)["mof"] == mof


def test_predictions_may_be_a_column_but_not_segments(score):
    table = "frame,label\n" + "".join(f"{i},{x}\n" for i, x in enumerate(PREDICTED.split()))
    assert json.loads(score(LINES, "--json", predicted=table).out)["mof"] == 1
    score(LINES, predicted="1 100 cut\n").assert_error("holds segments")


def test_an_elan_files_tier_is_chosen_and_its_origin_added(score, tmp_path):
    document = pympi.Eaf()
    document.add_linked_file("a.mp4", mimetype="video/mp4", time_origin=2000)
    for tier, spans in (("acts", [(0, 5000), (5000, 8000)]), ("speech", [(0, 8000)])):
        document.add_tier(tier)
        for start, end in spans:
            document.add_annotation(tier, start, end, f"{tier} {start}")
    document.to_file(str(tmp_path / "a.eaf"))
    text = (tmp_path / "a.eaf").read_text()
    score(text, name="a.eaf").assert_error("acts, speech", "--tier")
    outcome = score(text, "--tier", "acts", "--rate", 10, "--json", name="a.eaf")
    assert json.loads(outcome.out)["mof"] == 1
    score(text[:300], name="a.eaf").assert_error("a.eaf", "not a whole")


def test_a_long_table_is_scored_by_subject_and_trial(make_run, stepseg, tmp_path):
    run = make_run({"07-1": [0, 0, 1], "07-2": [1, 0, 0]}, ["x", "y"])
    rows = "".join(f"07,{1 + i // 3},{label}\n" for i, label in enumerate("ppqqpp"))
    (table := tmp_path / "all.csv").write_text(f"subject,trial,label\n{rows}")
    assert json.loads(stepseg("score", run, table, "--json").out)["mof"] == 1


def test_a_recordings_name_is_not_taken_for_a_missing_label(score):
    score("recording,start,end\na,1,100\n", name="a.csv").assert_error("no column named label")


def test_classes_that_differ_only_in_case_are_named(score):
    score("1 20 Cut\n21 50 mix\n51 100 cut\n").assert_error("'Cut' and 'cut'")


def test_a_background_that_matches_nothing_names_the_labels_found(score):
    score(LINES.replace("background", "SIL"), "--background", "background").assert_error(
        "SIL", "mix"
    )


def test_scores_with_and_without_the_background(score):
    truth, predicted = "bg\n" * 70 + "a\n" * 20 + "b\n" * 10, "0\n" * 90 + "1\n" * 10
    whole = json.loads(score(truth, "--json", predicted=predicted).out)
    assert (whole["mof"], whole["background"]) == (0.8, "scored like any other class")
    steps = json.loads(score(truth, "--json", "--background", "bg", predicted=predicted).out)
    assert (steps["mof"], steps["frames"], steps["classes"]) == (1, 30, ["a", "b"])
    assert "bg are left out" in steps["background"]


def test_a_mapping_merges_classes_under_its_own_ids(score, tmp_path):
    (mapping := tmp_path / "mapping.txt").write_text("7 mix\n3 cut cheese\n7 stir\n3 cut tomato")
    truth = "cut cheese\n" * 30 + "cut tomato\n" * 40 + "mix\n" * 20 + "stir\n" * 10
    found = json.loads(score(truth, "--json", "--mapping", mapping).out)
    assert (found["classes"], found["mof"]) == (["3", "7"], 0.8)
    found = json.loads(score(truth, "--json", "--mapping", mapping, "--background", "stir").out)
    assert (found["classes"], found["frames"]) == (["3"], 70)
    score(truth.replace("stir", "fry"), "--mapping", mapping).assert_error("a.txt", "'fry'")


def test_truth_is_found_across_folders_or_in_one_table(make_run, stepseg, tmp_path):
    run = make_run({"coffee/a.1": [0, 0, 1, 1], "tea/b": [1, 1, 1, 0]}, ["x", "y"], rate=2)
    (truth := tmp_path / "set" / "groundTruth").mkdir(parents=True)
    (truth / "a.1").write_text("p\np\nq\nq")
    stepseg("score", run, truth).assert_error("no truth", "tea/b")
    (truth / "b").write_text("0.0 1.5 q\n1.5 2.0 p")
    (table := tmp_path / "all.csv").write_text(
        "recording,start,end,label\na.1,1,2,p\na.1,3,4,q\nb,1,3,q\nb,4,4,p\n"
    )
    for given in (truth, truth.parent, table):
        assert json.loads(stepseg("score", run, given, "--json").out)["mof"] == 1


def test_a_rate_does_not_overrule_a_runs_own_clock(make_run, stepseg):
    run = make_run({"a": [0, 1]}, ["0", "1"], rate=30)
    stepseg("score", run, run, "--rate", 25).assert_error("own clock")


def test_an_unclosed_quote_in_a_long_table_is_named(score):
    score('x,label\n1,"cut\n' + "1,cut\n" * 30_000, name="a.csv").assert_error("a.csv", "quote")


def test_score_export_and_rename_import_nothing_heavy(make_run, tmp_path):
    run = str(make_run({"a": [0, 1]}, ["0", "1"], rate=1))
    export = ["export", run, "--format=vtt", f"--out={tmp_path / 'vtt'}"]
    program = f"""import sys; from stepseg.cli import main
assert main({export}) == main(["rename", {run!r}, "0=x"]) == 0
assert "scipy" not in sys.modules
assert main(["score", {run!r}, {run!r}]) == 0
assert not {{"jax", "pandas", "matplotlib", "arviz"}} & set(sys.modules)"""
    subprocess.run([sys.executable, "-c", program], check=True)


@pytest.mark.parametrize("option", ["--truth-rate", "--rate"])
@pytest.mark.parametrize(
    "truth", ["p\n" * 63 + "q\n" * 117, "1 63 p\n64 180 q\n", "0.0 2.1 p\n2.1 6.0 q\n"]
)
def test_truth_at_another_rate_is_scored_at_its_own_frames(
    make_run, stepseg, tmp_path, option, truth
):
    run = make_run({"a": [0] * 10 + [1] * 20}, ["x", "y"], rate=5)
    (path := tmp_path / "a.txt").write_text(truth)
    scores = json.loads(stepseg("score", run, path, option, 30, "--json").out)
    assert (scores["frames"], scores["mof"]) == (180, pytest.approx(177 / 180))


def test_a_missing_or_wrong_truth_rate_names_the_option(make_run, stepseg, tmp_path):
    run = make_run({"a": [0] * 10 + [1] * 20}, ["x", "y"], rate=5)
    (path := tmp_path / "a.txt").write_text("p\n" * 63 + "q\n" * 117)
    stepseg("score", run, path).assert_error("a.txt", "--truth-rate")
    for rate in (15, 0, 1e12, "nan"):
        stepseg("score", run, path, "--truth-rate", rate).assert_error("--truth-rate")
    outcome = stepseg("score", run / "labels" / "a.txt", path, "--rate", 5, "--truth-rate", 30)
    assert "Scored 180 frames" in outcome.out


def test_truth_at_another_rate_gives_a_label_for_each_row(tmp_path):
    annotation = Annotation(tmp_path, np.repeat(["cut", "mix"], [62, 118]))
    recording = Recording("a", tmp_path, np.zeros((30, 2)), 7 + np.arange(31) / 5)
    assert by_row(annotation, recording, 30).tolist() == ["cut"] * 10 + ["mix"] * 20
