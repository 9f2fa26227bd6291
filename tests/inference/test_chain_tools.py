import warnings
from itertools import product

import arviz
import jax
import jax.numpy as jnp
import jax.random as jr
import numpy as np
import pytest
import xarray
from scipy import signal, stats

from stepseg._utils.jit import enforce_float32
from stepseg.inference import markov
from stepseg.inference.candidates import Candidates, build_pruned_chain, gather_slots, sample_slots
from stepseg.inference.convergence import assess_convergence
from stepseg.inference.markov import forward_backward
from stepseg.inference.runner import Sampler, SamplingSettings, run_chains
from stepseg.inference.slice import slice_step


def enumerate_chain(n_time):
    rng = np.random.default_rng(0)
    likelihood, transitions = rng.uniform(0.2, 1, (n_time, 3)), rng.dirichlet(np.ones(3) * 3, 3)
    likelihood[0] = [0, 1, 0]
    paths = np.array(list(product(range(3), repeat=n_time)))
    weights = likelihood[np.arange(n_time), paths].prod(axis=1)
    weights *= transitions[paths[:, :-1], paths[:, 1:]].prod(axis=1)
    return likelihood, transitions, paths, weights / weights.sum()


@pytest.fixture(params=["pass_messages_sequentially", "pass_messages_in_chunks"])
def message_passing(request, monkeypatch):
    """A CPU uses one and a GPU the other, so make this machine use each."""
    chosen = getattr(markov, request.param)
    for name in ("pass_messages_sequentially", "pass_messages_in_chunks"):
        monkeypatch.setattr(markov, name, chosen)
    with enforce_float32():
        yield


def test_forward_backward_matches_enumeration(message_passing):
    likelihood, transitions, paths, weights = enumerate_chain(8)
    marginals, counts = forward_backward(jnp.array(likelihood)[:, None], jnp.array(transitions))
    one_hot = np.eye(3)[paths]
    np.testing.assert_allclose(marginals[:, 0], np.einsum("p,ptk->tk", weights, one_hot), atol=1e-6)
    expected = np.einsum("p,pti,ptj->ij", weights, one_hot[:, :-1], one_hot[:, 1:])
    np.testing.assert_allclose(counts, expected, atol=1e-5)


def test_forward_backward_is_stable_on_a_long_lane_in_float32(message_passing):
    likelihood = np.exp(-30 * np.random.default_rng(0).random((50_000, 1, 3)))
    marginals = forward_backward(jnp.array(likelihood), jnp.eye(3) + 1e-6).marginals
    np.testing.assert_allclose(marginals.sum(axis=-1), 1, atol=1e-4)


def test_sampled_paths_match_enumeration():
    likelihood, transitions, paths, weights = enumerate_chain(6)
    by_lane = np.repeat(likelihood[:, None], 100_000, axis=1)
    labels = np.argsort(-by_lane, axis=-1)
    candidates = Candidates(labels, np.take_along_axis(by_lane, labels, axis=-1))
    chain = jax.jit(build_pruned_chain)(candidates, transitions)
    slots = jax.jit(sample_slots)(jr.uniform(jr.key(0), by_lane.shape[:2]), chain)
    codes = np.ravel_multi_index(np.asarray(gather_slots(chain.labels, slots)), (3,) * 6)
    counts = np.bincount(codes, minlength=len(paths))
    assert stats.chisquare(counts[weights > 0], 100_000 * weights[weights > 0]).pvalue > 1e-3


@pytest.mark.parametrize(("shape", "rate"), [(1.0, 0.03), (400.0, 200.0), (0.7, 50.0)])
def test_slice_kernel_finds_long_tails_and_narrow_peaks(shape, rate):
    def step(x, key):
        return slice_step(key, x, lambda x: (shape - 1) * jnp.log(x) - rate * x)[0], None

    draws = jax.lax.scan(step, jnp.ones(3000), jr.split(jr.key(0), 100))[0]
    assert stats.kstest(draws, stats.gamma(shape, scale=1 / rate).cdf).pvalue > 1e-3


@pytest.mark.parametrize("shift", [0.0, 1.0])
def test_stopping_rule_agrees_with_arviz(shift):
    draws = signal.lfilter([1], [1, -0.6], np.random.default_rng(0).normal(size=(4, 1001)))
    draws[0] += shift
    data = xarray.Dataset({"x": (("chain", "draw"), np.exp(draws))})
    with warnings.catch_warnings(action="ignore"):
        r_hat, ess = float(arviz.rhat(data)["x"]), float(arviz.ess(data)["x"])
    actual = assess_convergence(np.exp(draws)[..., None])
    assert actual.r_hat == pytest.approx(r_hat, abs=1e-4)
    assert actual.ess == pytest.approx(ess, rel=0.05)
    assert actual.converged == (shift == 0)


def step_autoregression(key, x, coefficient):
    x = coefficient * x + jr.normal(key)
    return x, x


AUTOREGRESSION = Sampler(
    lambda key, _: 10 * jr.normal(key), step_autoregression, lambda x, _: x, 100, max_sweeps=8000
)


def test_runner_stops_at_convergence_or_max_sweeps():
    fast, slow, divergent = (
        run_chains(AUTOREGRESSION, [[coefficient]], SamplingSettings())
        for coefficient in (0.0, 0.9, 1.0)
    )
    assert fast.trace.shape[1] < slow.trace.shape[1] < divergent.trace.shape[1] == 8000
    assert [run.convergence.converged for run in (fast, slow, divergent)] == [True, True, False]


def test_runner_returns_exactly_n_draws():
    chains = run_chains(AUTOREGRESSION, [[0.5]], SamplingSettings(n_draws=333))
    assert chains.trace.shape == (4, 333)
    assert chains.mean_statistics[0][0] == pytest.approx(chains.trace.mean(), abs=1e-5)


def test_thinning_raises_the_autocorrelation_to_its_power():
    trace = run_chains(AUTOREGRESSION, [[0.9]], SamplingSettings(n_draws=2000, thinning=7)).trace
    correlation = np.corrcoef(trace[:, 1:].ravel(), trace[:, :-1].ravel())[0, 1]
    assert correlation == pytest.approx(0.9**7, abs=0.04)


def test_on_draw_receives_the_state_of_each_kept_draw():
    states, settings = [], SamplingSettings(n_draws=6, thinning=3)
    trace = run_chains(
        AUTOREGRESSION, [[0.9]], settings, on_draw=lambda _, x: states.append(x)
    ).trace
    np.testing.assert_array_equal(np.reshape(states, (6, 4)).T, trace)


def test_pooled_targets_converge_only_if_the_chains_of_each_agree():
    def step(key, x, target):
        mean, coefficient = target
        return (x := mean + coefficient * (x - mean) + jr.normal(key)), x

    sampler = AUTOREGRESSION._replace(sweep=step, max_sweeps=1000)
    mixing, stuck = (
        run_chains(sampler, [[(0.0, 0.0)], [(100.0, coefficient)]], SamplingSettings())
        for coefficient in (0.0, 1.0)
    )
    assert mixing.convergence.converged and not stuck.convergence.converged
    assert mixing.trace.reshape(-1, 2).mean(axis=0) == pytest.approx([0, 100], abs=0.2)
    assert np.ravel(mixing.mean_statistics) == pytest.approx([0, 100], abs=0.2)
