"""The examples in the lifelog pages, word for word, on made-up files."""

import json
import re
import shlex
from datetime import date, timedelta
from pathlib import Path

import pytest

from stepseg.lifelog.web import server

DOCS = Path(__file__).parents[3] / "docs"


@pytest.fixture
def follow(tmp_path, monkeypatch, command, capsys):
    """Runs a page's examples in one folder, which is also home; gives all that they print."""
    monkeypatch.chdir(tmp_path)

    def shell(line):
        words, _, file = line.replace("~/", "").partition(" > ")
        program, _, *arguments = shlex.split(words, comments=True)
        if program == "pip":
            return ""
        status, out, err = command(*arguments)
        assert status == 0, err
        if file:
            Path(file).write_text(out)
        return out

    def follow(page):
        printed = ""
        for kind, code in re.findall(r"```(sh|python)\n(.*?)```", page.read_text("utf-8"), re.S):
            if kind == "sh":
                printed += "".join(map(shell, code.splitlines()))
            else:
                exec(code, {})
                printed += capsys.readouterr().out
        return printed

    return follow


def test_the_search_page(follow, album, monkeypatch):
    album.add("train.jpg", "train", "2024-03-08 18:00")
    album.add("pizza.jpg", "pizza", "2024-03-08 19:00")
    album.folder.rename("Pictures")
    Path("dev_topics.json").write_text(json.dumps([{"id": 1, "title": "Eating pizza"}]))
    Path("dev_gt.txt").write_text("1, pizza.jpg, 1\n")
    real = server.LifelogServer
    monkeypatch.setattr(real, "serve_forever", lambda _: None)
    monkeypatch.setattr(server, "LifelogServer", lambda lifelog, _: real(lifelog, port=0))
    printed = follow(DOCS / "lifelog-search.md")
    assert re.search(r" 1\. Fri 2024-03-08 19:00.*pizza\.jpg", printed)
    assert "Open http://127.0.0.1:" in printed
    assert "\npizza.jpg 2024-03-08 19:00:00" in printed
    assert "mean      0.100  1.000  0.182" in printed


def test_the_forecast_page(follow, album):
    def write(name, header, row):
        days = (date(2024, 1, 1) + timedelta(3 * step) for step in range(17))
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text("\n".join([header, *(row.format(x, x.day % 7) for x in days)]))

    write("weights.csv", "date,weight", "{},80.{}")
    write("pmdata/p01/googledocs/reporting.csv", "date,weight", "{:%d/%m/%Y},70.{}")
    write("runkeeper-export/cardioActivities.csv", "Date,Distance (km),Duration", "{},5,2{}:00")
    album.add("meals/a.jpg")
    album.folder.rename("Pictures")
    printed = follow(DOCS / "lifelog-forecast.md")
    for part in ("80% interval", '"unit": "s/km"', "no change", "Not food: 1"):
        assert part in printed
