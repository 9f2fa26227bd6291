import json

import numpy as np
import pytest

from stepseg.cli import main


@pytest.fixture
def table(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    kg = 90 - np.arange(70) * 0.08 + np.random.default_rng(0).normal(0, 0.2, 70)
    rows = [f"{np.datetime64('2024-01-01') + day},{x:.1f}" for day, x in enumerate(kg)]
    path = tmp_path / "$my_weights$.csv"
    path.write_text("\n".join(["date,weight", *rows]))
    return path


def forecast(capsys, *arguments):
    status = main(["lifelog", "forecast", *map(str, arguments)])
    return status, *capsys.readouterr()


def test_json_has_the_forecast_and_writes_no_file(table, capsys):
    result = json.loads(forecast(capsys, "weight", table, "--json")[1])
    assert result["low"] < result["change"] < min(result["high"], -1)
    assert result["level"] == pytest.approx(84.5, abs=0.3)
    assert (result["unit"], result["date"], result["converged"]) == ("kg", "2024-04-09", True)
    assert list(table.parent.iterdir()) == [table]


def test_text_comes_with_a_plot(table, capsys):
    assert "80% interval" in forecast(capsys, "weight", table)[1]
    assert (table.parent / "stepseg-weight.png").read_bytes().startswith(b"\x89PNG")


def test_the_papers_rule_until_a_day(tmp_path, capsys):
    path = tmp_path / "w.csv"
    rows = [f"2024-01-0{day + 1},{kg}" for day, kg in enumerate([70, 71, 74, 74, 73, 65])]
    path.write_text("\n".join(["date,weight", *rows]))
    out = forecast(capsys, "weight", path, "--method=paper", "--until=2024-01-05", "--json")[1]
    assert json.loads(out)["change"] == 1.0


def test_a_name_cannot_command_the_terminal(table, capsys):
    status, out, _ = forecast(capsys, "weight", table.rename("\x1b[2J.csv"), "--method=paper")
    assert (status, out[:4]) == (0, "?[2J")


def test_a_backtest_scores_three_methods(table, capsys):
    methods = json.loads(forecast(capsys, "weight", table, "--backtest", "--json")[1])["methods"]
    assert list(methods) == ["model", "no change", "paper"]
    assert methods["model"]["mae"] < methods["no change"]["mae"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--until=2024-01-03"], "too little data"),
        (["--until=2024-01-30", "--backtest"], "too little data for a back-test"),
        (["--days=0"], "--days must be"),
        (["--person=x"], "choose from"),
        (["--plot=w.csv"], "end the plot's name"),
        (["--unit=mi"], "kg or lb"),
        (["--paper-run=2"], "needs --method paper"),
    ],
)
def test_mistakes_get_one_line(table, capsys, arguments, message):
    status, out, err = forecast(capsys, "weight", table, *arguments)
    assert (status, out, err.count("\n")) == (1, "", 1) and message in err
