import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from stepseg.lifelog.forecast import pace_log, paper, read_logs, weight_log
from stepseg.lifelog.forecast.backtest import backtest, crps, summarise
from stepseg.lifelog.forecast.cases import Case, rolling_cases

START = np.datetime64("2024-01-01")


@given(st.lists(st.integers(-9, 9), min_size=1, max_size=20), st.integers(-9, 9))
def test_crps_is_the_integral_of_the_squared_gap_between_distribution_functions(samples, truth):
    grid = np.arange(-9, 10)
    gap = (np.array(samples)[:, None] <= grid).mean(axis=0) - (truth <= grid)
    assert crps(np.array(samples, float), truth) == pytest.approx(np.square(gap).sum())


def test_origins_and_targets_follow_the_protocol():
    days = np.arange(62)
    cases = list(rolling_cases([weight_log(START + days, 80 + days / 10)], [30]))
    assert [int((case.origin - START).astype(int)) for case in cases] == [21, 28, 35]
    assert [case.change for case in cases] == pytest.approx([3.0, 3.0, 2.6])


def test_nothing_recorded_after_an_origin_changes_its_forecasts():
    rng = np.random.default_rng(0)
    days = np.arange(0, 56, 2)
    km, pace, later = rng.uniform(5, 12, 28), rng.normal(330, 10, 28), days > 21
    first, second = (
        backtest(
            [
                pace_log(START + days, distance, distance * speed, name=name, treadmill=indoors)
                for name in "ab"
            ],
            [30],
        ).loc[lambda rows: rows.origin == START + 21]
        for distance, speed, indoors in (
            (km, pace, False),
            (km + 9 * later, pace + 50 * later, later),
        )
    )
    assert len(first) == 12 and (first.truth != second.truth).all()
    pd.testing.assert_frame_equal(
        first[["change", "low", "high"]], second[["change", "low", "high"]]
    )


def test_run_1_takes_every_activity_and_run_2_only_runs():
    log = pace_log(
        START + np.arange(6),
        [5] * 6,
        5 * np.array([300, 310, 700, 306, 350, 330]),
        is_run=[True, True, False, True, True, True],
        treadmill=[False] * 4 + [True] * 2,
    )
    assert paper.run_1(log, START + 5) == pytest.approx((10 + 390 + 44) / 3 - (394 + 20) / 2)
    assert paper.regressors(log, START + 5) == pytest.approx([1, 10 - 4, -20])


def test_run_2_recovers_a_linear_law_from_settled_windows_only():
    def log(outdoor, indoor):
        pace = np.array([300, 300 + outdoor, 300, 300 + indoor])
        return pace_log(START + np.arange(4), [5] * 4, 5 * pace, treadmill=np.arange(4) > 1)

    figures = np.random.default_rng(0).normal(0, 10, (12, 2))
    rule = paper.Run2(
        [
            Case(0, START + 3, 30, log(a, b), 2 + 0.5 * a - b, START + 40 + place)
            for place, (a, b) in enumerate(figures)
        ]
    )
    assert rule.predict(log(8, 1), START + 60, 30) == pytest.approx(2 + 4 - 1)
    assert rule.predict(log(8, 1), START + 45, 30) is None


@pytest.mark.parametrize("folder", ["pmdata", "pmdata-derived"])
def test_the_model_beats_the_baselines_on_real_weights(shared_data, folder):
    logs = read_logs(shared_data / "lifelog" / folder, "weight")
    if folder == "pmdata-derived":
        logs = [log.known_by(np.datetime64("2020-02-29")) for log in logs]
    scores = summarise(backtest(logs))
    assert scores["model"]["mae"] <= min(scores["no change"]["mae"], scores["paper"]["mae"])
    assert scores["model"]["crps"] < scores["no change"]["crps"]
    assert 0.7 < scores["model"]["coverage"] < 0.9  # Sampling error moves a few cases.
