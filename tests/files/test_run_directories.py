import csv
import html
import json
import signal
import subprocess
import sys
import time
from pathlib import Path

import openpyxl
import pandas as pd
import pympi
import pytest
import webvtt
from hypothesis import given
from hypothesis import strategies as st

from stepseg.cli.inputs import read_labels_of
from stepseg.errors import InputError
from stepseg.files.output import file_name, replacing
from stepseg.files.run import read_run

LABELS = {"day 1/a": [0] * 5 + [1] * 10 + [0] * 5, "=1+1": [1] * 4 + [2] * 2 + [1] * 4 + [0] * 10}
NAMES = ["0", "1", "background"]
ODD = 'pour <b> & "stir" --> café'
CUES = [(0, 500, "=cup"), (500, 1500, ODD), (1500, 2000, "=cup")]


def read_elan(folder):
    return pympi.Eaf(str(folder / "day 1" / "a.eaf")).get_annotation_data_for_tier("steps")


def read_vtt(folder):
    def ms(stamp):
        return round(1000 * pd.Timedelta(stamp).total_seconds())

    cues = webvtt.read(folder / "day 1" / "a.vtt")
    return [(ms(cue.start), ms(cue.end), html.unescape(cue.text)) for cue in cues]


def read_audacity(folder):
    table = pd.read_csv(folder / "day 1" / "a.txt", sep="\t", header=None, quoting=csv.QUOTE_NONE)
    return [(1000 * start, 1000 * end, name) for start, end, name in table.to_numpy()]


def read_boris(folder):
    project = json.loads((folder / "steps.boris").read_text(encoding="ascii"))
    assert [x["code"] for x in project["behaviors_conf"].values()] == ["=cup", ODD, "background"]
    cues, started = [], {}
    for moment, _, code, _, _ in sorted(project["observations"]["day 1/a"]["events"]):
        if code in started:
            cues.append((started.pop(code), 1000 * moment, code))
        else:
            started[code] = 1000 * moment
    return cues


@pytest.mark.parametrize("read", [read_elan, read_vtt, read_audacity, read_boris])
def test_new_names_reach_every_export(make_run, stepseg, tmp_path, read):
    run, form = make_run(LABELS, NAMES), read.__name__.removeprefix("read_")
    assert stepseg("rename", run, "0==cup", f"1={ODD}").code == 0
    stepseg("export", run, "--format", form, "--out", tmp_path / "x").assert_error("--rate")
    assert stepseg("export", run, "--format", form, "--out", tmp_path / "x", "--rate", 10).code == 0
    assert sorted(read(tmp_path / "x")) == CUES


@pytest.mark.parametrize("form", ["elan", "vtt", "boris", "audacity", "segments.csv"])
def test_what_a_run_writes_reads_back_as_its_labels(make_run, stepseg, tmp_path, form):
    run = make_run(LABELS, ["take cup", ODD, "background"], rate=10)
    truth = run / form if "." in form else tmp_path / form
    if "." not in form:
        stepseg("export", run, "--format", form, "--out", truth)
    found = json.loads(stepseg("score", run, truth, "--json").out)
    assert (found["mof"], found["classes"]) == (1, ["background", ODD, "take cup"])


def test_one_folder_may_mix_kinds_of_labels(make_run, stepseg, tmp_path, capsys):
    run, folder = make_run(LABELS, NAMES, rate=10), tmp_path / "coded"
    stepseg("export", run, "--format", "boris", "--out", folder)
    for name in ("b.txt", "misspelt.txt", "b.eaf.001"):
        (folder / name).write_text("0.0 1.0 cut\n")
    found = read_labels_of([*LABELS, "b", "c"], folder, None)
    assert [x.path.name for x in found.values()] == ["steps.boris", "steps.boris", "b.txt"]
    assert capsys.readouterr().out.endswith(f"not used: {folder / 'misspelt.txt'}\n")


def test_steps_that_are_named_by_numbers_are_renamed_by_those_names(make_run, stepseg):
    run = make_run(LABELS, ["1", "2", "background"])
    stepseg("rename", run, "1=walk")
    assert read_run(run).names == ["walk", "2", "background"]
    stepseg("rename", run, "1", "sit").assert_error("STEP=NAME")


def test_the_tables_hold_segments_durations_repeats_and_inversions(make_run):
    run = make_run(LABELS, NAMES, rate=10)
    segments = pd.read_csv(run / "segments.csv").to_numpy().tolist()
    assert segments[1][:7] == ["day 1/a", "1", 5, 15, 0.5, 1.5, 1.0]
    assert len(segments) == 7
    recordings = pd.read_csv(run / "recordings.csv").to_dict("list")
    expected = {"seconds": [2, 2], "repeats": [1, 0], "inversions": [0, 1], "frames_1": [10, 8]}
    expected |= {"seconds_1": [1, 0.8], "seconds_background": [0, 0.2], "visits_0": [2, 1]}
    assert {name: recordings[name] for name in expected} == expected


def test_names_that_start_like_formulas_stay_text(make_run, stepseg):
    run = make_run(LABELS, NAMES)
    stepseg("rename", run, "0==SUM(A1)", "1=@x")
    for name in ("segments.csv", "recordings.csv", "names.csv"):
        sheet = openpyxl.Workbook().active
        for row in csv.reader((run / name).read_text().splitlines()):
            sheet.append(row)
        assert all(cell.data_type != "f" for row in sheet for cell in row)
    assert "'=1+1,'@x," in (run / "segments.csv").read_text()
    assert read_run(run).names == ["=SUM(A1)", "@x", "background"]
    assert (run / "labels" / "day 1" / "a.txt").read_text().startswith("=SUM(A1)\n")


def test_rename_takes_an_edited_table_and_refuses_bad_names(make_run, stepseg, snapshot):
    run = make_run(LABELS, NAMES)
    (run / "names.csv").write_text("Step;Name\r\n0;cut, peel\r\n1;mix\r\n")
    assert stepseg("rename", run).code == 0
    assert "frames_mix" in (run / "recordings.csv").read_text()
    before = snapshot(run)
    for change, cause in (("7=x", "no step '7'"), ("0=mix", "two steps"), ("0=", "one line")):
        stepseg("rename", run, change).assert_error(cause)
    assert snapshot(run) == before


def test_an_export_that_was_edited_is_not_overwritten(make_run, stepseg, tmp_path):
    run = make_run(LABELS, NAMES, rate=10)
    for form in ("elan", "vtt", "elan"):
        assert stepseg("export", run, "--format", form, "--out", tmp_path).code == 0
    assert (tmp_path / "day 1" / "a.vtt").exists()
    (edited := tmp_path / "day 1" / "a.eaf").write_text("a week of corrections")
    stepseg("export", run, "--format", "elan", "--out", tmp_path).assert_error(edited, "edited")
    assert edited.read_text() == "a week of corrections"


def test_a_damaged_or_newer_run_is_refused(make_run, stepseg, tmp_path, monkeypatch):
    stepseg("rename", tmp_path).assert_error("results.npz")
    with monkeypatch.context() as patch:
        patch.setattr("stepseg.files.run.FORMAT", 99)
        run = make_run(LABELS, NAMES)
    stepseg("rename", run).assert_error("newer")
    (run / "results.npz").write_bytes((run / "results.npz").read_bytes()[:200])
    stepseg("rename", run).assert_error("damaged")


def write(folder, text):
    with replacing(folder, ["labels", "b"]) as new:
        (new / "labels").mkdir()
        for name in (f"labels/{text}", "b"):
            (new / name).write_text(text)


def test_only_our_own_files_are_replaced(tmp_path, snapshot):
    (tmp_path / "thesis.tex").write_text("mine")
    write(tmp_path, "old")
    write(tmp_path, "new")
    assert set(map(str, snapshot(tmp_path))) == {"thesis.tex", "labels/new", "b", ".stepseg.json"}
    (tmp_path / "labels" / "mine").write_text("mine")
    before = snapshot(tmp_path)
    with pytest.raises(InputError, match="mine: is not stepseg's"):
        write(tmp_path, "newer")
    assert snapshot(tmp_path) == before


@pytest.mark.parametrize("n_moves", range(6))
def test_an_interruption_during_the_swap_puts_everything_back(
    tmp_path, snapshot, monkeypatch, n_moves
):
    write(tmp_path, "old")
    before, moves, rename = snapshot(tmp_path), iter(range(99)), Path.rename

    def interrupted(source, destination):
        rename(source, destination)
        if next(moves) == n_moves:
            raise KeyboardInterrupt

    monkeypatch.setattr(Path, "rename", interrupted)
    with pytest.raises(KeyboardInterrupt):
        write(tmp_path, "new")
    assert snapshot(tmp_path) == before


def test_an_interruption_that_python_drops_still_stops_the_command(stepseg, monkeypatch):
    class Garbage:
        def __del__(self):
            raise KeyboardInterrupt

    def work(args):
        Garbage()
        for _ in range(500):
            time.sleep(0.01)

    monkeypatch.setattr("stepseg.cli.demo.run", work)
    # A shell starts background jobs with SIGINT ignored, and Python then installs no handler.
    previous_handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        assert stepseg("demo").code == 130
    finally:
        signal.signal(signal.SIGINT, previous_handler)


def test_a_process_killed_while_it_writes_leaves_the_earlier_output_whole(tmp_path, snapshot):
    write(tmp_path, "old")
    before = snapshot(tmp_path)
    program = f"""import os, pathlib, signal; from stepseg.files.output import replacing
with replacing(pathlib.Path({str(tmp_path)!r}), ["labels", "b"]) as new:
    (new / "b").write_text("half")
    os.kill(os.getpid(), signal.SIGKILL)"""
    assert subprocess.run([sys.executable, "-c", program]).returncode == -signal.SIGKILL
    assert before.items() <= snapshot(tmp_path).items()
    write(tmp_path, "new")
    assert (tmp_path / "b").read_text() == "new"


@given(st.text("./\\a \n\0", min_size=1))
def test_no_name_leads_out_of_its_folder(name):
    path = Path(f"{file_name(name)}.txt")
    assert not path.is_absolute()
    assert not any(part.startswith(".") or "\0" in part for part in path.parts)
