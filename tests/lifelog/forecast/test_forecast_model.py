import pickle

import jax
import numpy as np
import pytest
from numpyro.infer import Predictive, log_likelihood
from scipy.signal import lfilter
from scipy.special import softmax

from stepseg.errors import InputError
from stepseg.inference.convergence import assess_convergence
from stepseg.lifelog.forecast import Forecaster, pace_log, weight_log
from stepseg.lifelog.forecast.dynamics import DYNAMICS
from stepseg.lifelog.forecast.filtering import MAX_HISTORY, to_series
from stepseg.lifelog.forecast.model import pooled_model

START = np.datetime64("2024-01-01")


def weights(days, kg, noise=0.3, step=0.1, seed=0):
    noisy = kg + np.random.default_rng(seed).normal(0, noise, len(days))
    return weight_log(START + days, np.round(noisy / step) * step)


def fit(*logs):
    return Forecaster(n_draws=64).fit(logs)


def test_the_sampler_agrees_with_importance_sampling_of_the_numpyro_model():
    days = np.arange(0, 24, 2)
    logs = [weights(days, 80, noise=0.6), weights(days, 60 - days * 0.1, step=1, seed=1)]
    people = [to_series(log.rows, DYNAMICS["weight"]) for log in logs]
    arguments = (people, np.log(DYNAMICS["weight"].scales))

    @jax.jit
    def weigh(key):
        prior = Predictive(pooled_model, num_samples=40_000, parallel=True)(key, *arguments)
        prior = {name: prior[name] for name in ("population", "log_scales")}
        factors = log_likelihood(pooled_model, prior, *arguments, parallel=True)
        return prior["log_scales"], sum(factors.values())

    draws, log_weights = map(np.array, weigh(jax.random.key(0)))
    importance = softmax(log_weights.astype(float))
    mean = np.tensordot(importance, draws, 1)
    spread = np.sqrt(np.tensordot(importance, (draws - mean) ** 2, 1))
    assert 1 / np.square(importance).sum() > 400

    ours = Forecaster(n_draws=2048).fit(logs).draws_.log_scales
    assert np.abs((mean - arguments[1]) / spread).max() > 1  # The data did move the prior.
    assert np.abs((ours.mean(axis=(0, 1)) - mean) / spread).max() < 0.15
    np.testing.assert_allclose(ours.std(axis=(0, 1)), spread, rtol=0.12)


def test_a_default_fit_converges_by_arviz_and_repeats():
    import arviz

    log = weights(np.arange(60), 80)
    model = Forecaster().fit([log])
    assert model.diagnose().converged
    r_hat, ess = arviz.rhat(model.posterior_).to_array(), arviz.ess(model.posterior_).to_array()
    assert model.diagnose().r_hat == pytest.approx(float(r_hat.max()), abs=1e-3)
    assert model.diagnose().ess == pytest.approx(float(ess.min()), rel=0.1)
    assert model.posterior_.noise.mean() * 80 == pytest.approx(0.3, rel=0.35)
    again = pickle.loads(pickle.dumps(Forecaster().fit([log])))
    assert again.predict()[:4] == model.predict()[:4]


def test_estimated_ess_matches_variance_of_posterior_means_between_seeds():
    # With AR(1) weights, either swing or drift explains the data, so the posterior has a long tail.
    innovations = np.random.default_rng(1).normal(0, 0.4, 60)
    kg = 80 + lfilter([1], [1, -np.exp(-2 / 30)], innovations)
    log = weight_log(START + 2 * np.arange(60), np.round(kg, 1))
    fits = [Forecaster(n_draws=256, random_state=seed).fit([log]) for seed in range(40)]
    # The axes are scales, seeds, chains and draws.
    draws = np.array([model.draws_.log_scales[:, :, 0] for model in fits]).transpose(3, 0, 2, 1)

    empirical_ess = draws.var(axis=(1, 2, 3)) / draws.mean(axis=(2, 3)).var(axis=1, ddof=1)
    estimated_ess = [
        np.median([assess_convergence(chains[..., None]).ess for chains in scale_draws])
        for scale_draws in draws
    ]
    assert 1 / 1.6 < np.mean(estimated_ess / empirical_ess) < 1.6


@pytest.mark.parametrize(("kg_a_month", "step"), [(-3, 0.1), (-1, 0.1), (-1.5, 1), (2, 0.1)])
def test_a_steady_trend_goes_on(kg_a_month, step):
    days = np.arange(0, 150, 2)
    log = weights(days, 90 + kg_a_month * days / 30, step=step)
    forecast = fit(log).predict(30)
    truth = 90 + kg_a_month * (days[-1] + 30) / 30 - log.rows.value[-1]
    assert forecast.change * kg_a_month > 0
    assert forecast.low < truth < forecast.high


def test_one_odd_weight_does_not_move_the_level_but_a_lasting_step_does():
    days = np.arange(200)
    odd = fit(weights(days, 80 + 4 * (days == 195))).predict()
    stepped = fit(weights(days, 80 + 4 * (days >= 192))).predict()
    assert odd.level == pytest.approx(80, abs=0.3)
    assert stepped.level == pytest.approx(84, abs=0.5)
    assert abs(stepped.change) < 1


def test_pace_allows_for_distance_and_the_treadmill():
    rng = np.random.default_rng(0)
    km, treadmill = np.full(60, 8.0), np.zeros(60, bool)
    km[::8], treadmill[1::12] = 24, True
    km[-3:], treadmill[-3:] = 24, True
    pace = 300 * (km / 8) ** 0.1 * 1.1**treadmill * np.exp(rng.normal(0, 0.01, 60))
    log = pace_log(START + 3 * np.arange(60), km, km * pace, treadmill=treadmill)
    # The last three runs were 23% slower, and none of it is a loss of form.
    assert fit(log).predict().level == pytest.approx(300, rel=0.02)


def test_a_short_log_borrows_from_the_others():
    short, days = weights(np.arange(5), 80, noise=0.4), np.arange(60)
    noise = [
        fit(short, *(weights(days, 70, noise=size, seed=seed) for seed in range(5)))
        .posterior_.noise[..., 0]
        .median()
        for size in (0.1, 1.5)
    ]
    assert noise[1] > 1.4 * noise[0]


def test_a_flat_log_and_a_log_of_years_give_sane_forecasts():
    flat = fit(weights(np.arange(40), 70, noise=0, step=1)).predict()
    assert flat.change == 0 and flat.level == pytest.approx(70, abs=0.1)
    days = np.arange(MAX_HISTORY + 500)
    long = fit(weights(days, 110 - days * 0.02)).predict(60)
    assert long.level == pytest.approx(110 - days[-1] * 0.02, abs=0.3)
    assert long.low < -1.2 < long.high < 1


def test_too_little_data_and_an_unfitted_model_are_refused():
    with pytest.raises(InputError, match="too little data: weights on 4 days"):
        Forecaster().fit([weights(np.arange(4), 80)])
    with pytest.raises(InputError, match="not fitted"):
        Forecaster().predict()
