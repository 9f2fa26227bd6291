import json

import pytest

from stepseg.errors import InputError
from stepseg.lifelog.evaluation.submission import (
    format_submission,
    read_submission,
    read_truth,
    score_run,
)
from stepseg.lifelog.evaluation.topics import read_topics

TRUTH = "1, a.jpg, 1\n1, b.jpg, 1\n1, c.jpg, 2\n1, late.jpg, 3\n2, d.jpg, 1\n"
RUN = "1, A, 0.1\n1, day/b.JPG, 0.2\n1, b, 0.2\n1, c, 0.3\n" + "1, x, 0.5\n" * 6 + "1, late, 1.0\n"


@pytest.mark.parametrize(
    "run",
    [RUN, RUN.replace(", ", ";").replace("0.", "0,"), f"My run\n\nTopic,Image,Confidence\n{RUN}"],
)
def test_scores_match_a_worked_example(command, tmp_path, run):
    (tmp_path / "run.csv").write_text(run)
    (tmp_path / "truth.txt").write_text(TRUTH)
    _, out, err = command("score", tmp_path / "run.csv", tmp_path / "truth.txt", "--json")
    scores = json.loads(out)
    # Three different relevant images in the first ten lines, from two of three clusters.
    assert list(scores["topics"]["1"].values()) == pytest.approx([0.3, 2 / 3, 12 / 29])
    assert (scores["f1"], "scored 0: topics 2" in err) == (pytest.approx(6 / 29), True)


def test_swapped_files_and_cut_lines_are_refused(tmp_path):
    (tmp_path / "run.csv").write_text(RUN)
    with pytest.raises(InputError, match="submission first"):
        read_truth(tmp_path / "run.csv")
    (tmp_path / "truth.txt").write_text(TRUTH + "2, e.jpg\n")
    with pytest.raises(InputError, match=r"'2, e\.jpg'"):
        read_truth(tmp_path / "truth.txt")


def test_awkward_names_survive_a_submission_as_text(tmp_path):
    names = ["=cmd()", 'a, "b"', "c;d", "0001", "plain"]
    text = format_submission({"7": [f"{name}.jpg" for name in names]})
    (tmp_path / "run.csv").write_text(text)
    assert text.startswith("7, '=cmd(), 1.0000\n")
    assert read_submission(tmp_path / "run.csv") == {"7": names}


def test_real_files(shared_data):
    folder = shared_data / "lifelog"
    truth = read_truth(folder / "imageclef2020/ImageCLEF2020_dev_gt.txt")
    example = read_submission(folder / "imageclef2020/example_run_test_topics.csv")
    assert sum(len(set().union(*images.values())) for images in truth.values()) == 35
    assert [x.f1 for x in score_run(example, truth).values()] == [0] * 10
    counts = {"imageclef2020/dev_topics.json": 10, "lsc/lsc2019-topics.xml": 24}
    counts |= {"lsc/lsc2020-topics.json": 13, "lsc/LSC21queries.json": 23}
    assert {name: len(read_topics(folder / name)) for name in counts} == counts
    assert read_topics(folder / "lsc/lsc2019-topics.xml")["LSC25"].endswith("in a bedroom")


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("t.json", '[{"id": 4, "title": "Beach", "description": "Find the moment in Oslo"}]'),
        ("t.csv", "Topics\nID;Title;Description\n4.0;Beach;Find the moment in Oslo\n"),
    ],
)
def test_topics_run_unattended(diary, command, tmp_path, name, text):
    (tmp_path / name).write_text(text)
    _, out, _ = command("topics", tmp_path / name, "--db", diary.db)
    assert out.startswith("4, 22-beach-1, 1.0000\n")
    assert out.count("\n") == 3
