"""The filter against a dense Gaussian process, and against a particle filter."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import multivariate_normal, norm

from stepseg.lifelog.forecast import dynamics, pace_log, weight_log
from stepseg.lifelog.forecast.filtering import run_filter, to_series
from stepseg.lifelog.forecast.predictive import sample_log_values, shortest_interval
from stepseg.lifelog.forecast.proposals import Draws

START = np.datetime64("2024-01-01")


def kernel(days, km, treadmill, scales, settings):
    """The covariance of log values, from the textbook kernels of each part."""
    drift, trend, swing, noise = scales[:4]
    s, t = np.meshgrid(days, days)
    tau, lag = settings.slope_days, np.abs(s - t)
    integrated = 2 * np.minimum(s, t) / tau + np.exp(-s / tau) + np.exp(-t / tau)
    distance = np.log(km / 8)
    return (
        (2 * settings.jump) ** 2
        + drift**2 * np.minimum(s, t)
        + (trend * tau) ** 2 * (integrated - np.exp(-lag / tau) - 1)
        + swing**2 * np.exp(-lag / settings.swing_days)
        + settings.season**2 * np.cos(2 * np.pi * lag / 365.25)
        + (settings.jump / 2) ** 2 * np.outer(distance, distance)
        + settings.jump**2 * np.outer(treadmill, treadmill)
        + noise**2 * np.eye(len(days))
    )


def test_without_tails_the_filter_and_forecast_are_a_gaussian_process(monkeypatch):
    monkeypatch.setattr(dynamics, "NOISE_SHARES", (1.0, 0.0, 0.0))
    monkeypatch.setattr(dynamics, "JUMPS_A_DAY", 0.0)
    rng = np.random.default_rng(0)
    days = np.append(0, rng.integers(1, 12, 39)).cumsum()
    km, treadmill = rng.uniform(3, 20, 40), rng.random(40) < 0.3
    km[-20:], treadmill[-20:] = 12, True
    pace = 330 * np.exp(rng.normal(0, 0.04, 40) - days * 4e-4)
    rows = pace_log(START + days, km, km * pace, treadmill=treadmill).rows
    settings, scales = dynamics.DYNAMICS["pace"], np.array([0.003, 4e-4, 0.03, 0.04, 1e-9])
    series = to_series(rows, settings)
    belief = run_filter(scales[:, None], series)

    future = (np.append(days, days[-1] + 45), np.append(km, 12), np.append(treadmill, True))
    joint = kernel(*future, scales, settings)
    values = np.log(pace) - series.offset
    # A density times the width of each rounding cell.
    exact = multivariate_normal(cov=joint[:-1, :-1]).logpdf(values) - np.log(pace).sum()
    assert float(belief.log_likelihood[0]) == pytest.approx(exact, abs=0.02)

    state = (np.array(belief.mean).T, np.array(belief.covariance).T)
    samples = sample_log_values(rng, Draws(np.log(scales)[None], *state, None), rows, settings, 45)
    weights = np.linalg.solve(joint[:-1, :-1], joint[-1, :-1])
    assert samples.mean() == pytest.approx(weights @ values, abs=2e-4)
    assert samples.var() == pytest.approx(joint[-1, -1] - weights @ joint[-1, :-1], rel=0.07)


@pytest.mark.parametrize("error", [0.0, 0.012, -0.05])
def test_one_update_has_the_exact_mass_mean_and_variance(error):
    settings = dynamics.DYNAMICS["weight"]._replace(season=0.0)
    series = to_series(weight_log([START], [80]).rows, settings)
    series.steps.centre[0], series.steps.repeats[0] = error, 1
    series.steps.transition.jump_chance[0] = chance = 0.2
    series = series._replace(start_spread=0.01 * np.eye(settings.n_states)[0])
    noise, copy_odds = 0.003, 0.05
    belief = run_filter(np.array([[0, 0, 0, noise, copy_odds]]).T, series)

    level, width = np.linspace(-0.3, 0.3, 60_001, retstep=True)
    edges = error + series.steps.half_width[0] * np.array([[-1], [1]])

    def cell(spread):
        return np.diff(norm.cdf(edges, level, spread), axis=0)[0]

    mixture = zip(dynamics.NOISE_SHARES, dynamics.NOISE_FACTORS, strict=True)
    stayed = (1 - chance) * sum(share * cell(noise * factor) for share, factor in mixture)
    density = norm.pdf(level, 0, 0.01) * (stayed + copy_odds)
    density += norm.pdf(level, 0, np.hypot(0.01, settings.jump)) * chance * cell(noise)
    mass, mean = density.sum() * width / (1 + copy_odds), np.average(level, weights=density)
    assert float(belief.log_likelihood[0]) == pytest.approx(np.log(mass), abs=1e-4)
    assert float(belief.mean[0, 0]) == pytest.approx(mean, abs=1e-6)
    variance = np.average((level - mean) ** 2, weights=density)
    assert float(belief.covariance[0, 0, 0]) == pytest.approx(variance, rel=1e-3)


def test_with_rounding_tails_and_copies_the_filter_is_close_to_a_particle_filter():
    kg = np.array([80, 80, 81, 80, 80, 80, 84, 81, 81, 81, 82, 81, 81, 82, 82], float)
    settings = dynamics.DYNAMICS["weight"]._replace(season=0.0)
    drift, _, swing, noise, copy_odds = scales = np.array([0.001, 0.0, 0.005, 0.003, 0.3])
    series = to_series(weight_log(START + 3 * np.arange(len(kg)), kg).rows, settings)
    belief = run_filter(scales[:, None], series)

    rng, n = np.random.default_rng(0), 100_000
    level, away = np.log(80) + rng.normal(0, 2 * settings.jump, n), rng.normal(0, swing, n)
    total, kept = 0.0, np.exp(-3 / settings.swing_days)
    for index, value in enumerate(kg):
        if index:
            jumped = rng.random(n) < 3 * dynamics.JUMPS_A_DAY
            level = level + rng.normal(0, np.sqrt(3 * drift**2 + jumped * settings.jump**2))
            away = kept * away + rng.normal(0, swing * np.sqrt(1 - kept**2), n)
        spread = noise * rng.choice(dynamics.NOISE_FACTORS, n, p=dynamics.NOISE_SHARES)
        edges = norm.cdf(np.log([[value - 0.5], [value + 0.5]]), level + away, spread)
        weights = edges[1] - edges[0] + copy_odds * (index and value == kg[index - 1])
        total += np.log(weights.mean() / (1 + copy_odds))
        survivors = rng.choice(n, n, p=weights / weights.sum())
        level, away = level[survivors], away[survivors]

    filtered = np.exp(series.offset + belief.mean[0, 0] + belief.mean[2, 0])
    assert float(filtered) == pytest.approx(np.exp(level + away).mean(), abs=0.1)
    assert float(belief.log_likelihood[0]) == pytest.approx(total, abs=0.1 * len(kg))


@given(st.lists(st.integers(-6, 6), min_size=1, max_size=30))
def test_no_shorter_run_of_cells_holds_80_percent(cells):
    cells = np.array(cells, float)
    low, high = shortest_interval(cells, 1.0)
    assert np.mean((low < cells) & (cells < high)) >= 0.8
    for start in range(-6, 7):
        assert np.mean((start <= cells) & (cells < start + high - low - 1)) < 0.8
