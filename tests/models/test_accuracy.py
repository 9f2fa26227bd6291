"""Float32 log-densities and their gradients, against mpmath over the range that samplers reach."""

import jax
import jax.numpy as jnp
import mpmath
import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from stepseg import models
from stepseg.models.bag import log_polya

mp = mpmath.mp.clone()
mp.dps = 50
STEP_SIZE = 0.3  # Of the trapezoidal rule.
EPSILON = float(np.finfo(np.float32).eps)


def log_uniform(minimum, maximum):
    exponents = st.floats(np.log10(minimum), np.log10(maximum))
    return exponents.map(lambda exponent: float(np.float32(10**exponent)))


def vectors(elements, size):
    return st.lists(elements, min_size=size, max_size=size).map(np.array)


CONCENTRATIONS = log_uniform(1e-6, 1e12)
COUNTS = st.just(0) | log_uniform(1, 1e7).map(int)
DISPERSIONS = st.just(0.0) | log_uniform(1e-7, 100) | log_uniform(0.01, 100)


@st.composite
def bag_cases(draw):
    """Arbitrary counts, or counts near their mean, where the largest terms cancel."""
    concentration = draw(vectors(CONCENTRATIONS, 3))
    if draw(st.booleans()):
        return draw(vectors(vectors(COUNTS, 3), 2)), concentration
    rng = np.random.default_rng(draw(st.integers(0, 100)))
    theta = rng.dirichlet(np.ones(3))
    counts = rng.multinomial(draw(vectors(COUNTS, 2)), theta)
    return counts, np.float32(concentration[0] * theta).astype(float)


def compute_polya(totals, concentration):
    """The log-probability of one sequence, and its gradient in the log of the concentration."""
    prior = [mp.mpf(x) for x in concentration]
    posterior = [x + int(total) for x, total in zip(prior, totals, strict=True)]

    def compute_log_beta(values):
        return sum(map(mp.loggamma, values)) - mp.loggamma(sum(values))

    shared = mp.digamma(sum(prior)) - mp.digamma(sum(posterior))
    gradient = [
        a * (mp.digamma(b) - mp.digamma(a) + shared) for a, b in zip(prior, posterior, strict=True)
    ]
    return compute_log_beta(posterior) - compute_log_beta(prior), np.array(gradient, float)


def assert_gradient_close(actual, expected, totals, concentration):
    # Rounding a concentration to float32 already moves the gradient by about this much.
    conditioning = EPSILON * min(totals.sum(), concentration.sum())
    np.testing.assert_allclose(actual, expected, rtol=2e-5, atol=1e-5 + conditioning)


@jax.jit
@jax.value_and_grad
def evaluate_bag(concentration, counts):
    return models.StepBag(concentration, counts.sum(-1)).log_prob(counts)


@settings(max_examples=100)
@given(bag_cases())
@example((np.array([[90, 80, 70], [60, 95, 85]]), np.full(3, 2.0**70)))
@example((np.full((2, 3), 10**7), np.full(3, 2.0**40)))
@example((np.array([[10**7, 0, 0], [10**7, 1, 0]]), np.array([2.0**40, 2.0**-20, 2.0**-20])))
@example((np.array([[10**7, 0, 0], [10**7, 0, 0]]), np.full(3, 2.0**-20)))
def test_bag_log_prob_and_gradient_match_mpmath(case):
    counts, concentration = case
    expected, expected_gradient = compute_polya(counts.sum(0), concentration)
    for row in counts.tolist():
        expected += mp.loggamma(sum(row) + 1) - sum(mp.loggamma(count + 1) for count in row)
    actual, gradient = evaluate_bag(concentration, counts)
    tolerance = 2e-5 + 4 * EPSILON * np.sqrt(counts.sum())
    assert float(actual) == pytest.approx(float(expected), rel=1e-5, abs=tolerance)
    assert_gradient_close(gradient * concentration, expected_gradient, counts, concentration)


@jax.jit
@jax.value_and_grad
def evaluate_polya(concentration, totals):
    return log_polya(totals, concentration)


@settings(max_examples=100)
@given(vectors(COUNTS, 2), vectors(CONCENTRATIONS, 2))
@example(np.array([1000, 1000]), np.full(2, 2.0**33))
@example(np.array([10**7, 1]), np.array([2.0**40, 1.0]))
def test_mask_log_prob_and_gradient_match_mpmath(totals, concentration):
    """From the two totals of a mask, so that all lengths share one compiled program."""
    expected, expected_gradient = compute_polya(totals, concentration)
    actual, gradient = evaluate_polya(concentration, totals)
    assert float(actual) == pytest.approx(float(expected), rel=1e-5, abs=2e-5)
    assert_gradient_close(gradient * concentration, expected_gradient, totals, concentration)


def compute_log_psi(rho, n):
    rho = mp.mpf(rho)
    return mp.log1p(mp.exp(-rho) * mp.expm1((1 - n) * rho) / mp.expm1(-rho)) if rho else mp.log(n)


def compute_mean(rho, n):
    rho = mp.mpf(rho)
    return 1 / mp.expm1(rho) - n / mp.expm1(n * rho) if rho else mp.mpf(n - 1) / 2


@jax.jit
@jax.value_and_grad
def evaluate_mallows(rho, order, central_order):
    return models.GeneralizedMallows(rho, central_order).log_prob(order)


@settings(max_examples=50)
@given(vectors(DISPERSIONS, 29), st.permutations(range(30)), st.integers(0, 30))
def test_mallows_log_prob_and_gradient_match_mpmath(rho, ranks, n_present):
    ranks, central_order = ranks[:n_present], np.roll(np.arange(30), 7)
    expected, expected_gradient = 0, np.zeros(29)
    for position, rank in enumerate(ranks):
        if rank < 29:
            inversions = sum(other > rank for other in ranks[:position])
            n = sum(other >= rank for other in ranks)
            expected -= rho[rank] * inversions + compute_log_psi(rho[rank], n)
            expected_gradient[rank] = compute_mean(rho[rank], n) - inversions
    order = np.array([*central_order[ranks], *[-1] * (30 - n_present)])
    actual, gradient = evaluate_mallows(rho, order, central_order)
    assert float(actual) == pytest.approx(float(expected), rel=1e-5, abs=1e-30)
    np.testing.assert_allclose(gradient, expected_gradient, rtol=1e-5, atol=1e-5)


@jax.jit
@jax.value_and_grad
def evaluate_dispersion_prior(parameters, step):
    rho, rho0, nu0 = parameters
    return models.DispersionPrior(100, rho0, nu0).marginal_log_prob(jnp.full(99, rho))[step]


def integrate_dispersion_prior(rho0, nu0, n):
    """log Z, E[ρ] - ρ0 and E[KL] under exp(-ν0 KL), by the trapezoidal rule in log |ρ - ρ0|."""
    mean, log_psi = compute_mean(rho0, n), compute_log_psi(rho0, n)
    scale = 1 / mp.sqrt(-nu0 * mp.diff(lambda rho: compute_mean(rho, n), rho0))
    start, stop = mp.log(min(scale, rho0, 1)) - 15, mp.log(10 * scale + 40 / (nu0 * mean))
    offsets = [mp.exp(x) for x in mp.arange(start, stop, STEP_SIZE)]
    # Below the mode, a logistic map keeps ρ positive.
    below = [
        (-rho0 * x / (rho0 + x), x * (rho0 / (rho0 + x)) ** 2)
        for x in (mp.exp(x) for x in mp.arange(start, mp.log(rho0) + 20, STEP_SIZE))
    ]
    moments = mp.matrix(3, 1)
    for offset, jacobian in [*zip(offsets, offsets, strict=True), *below]:
        kl = offset * mean + compute_log_psi(rho0 + offset, n) - log_psi
        moments += STEP_SIZE * jacobian * mp.exp(-nu0 * kl) * mp.matrix([1, offset, kl])
    return mp.log(moments[0]), moments[1] / moments[0], moments[2] / moments[0]


@settings(max_examples=12)
@given(DISPERSIONS | st.none(), log_uniform(1e-3, 100), CONCENTRATIONS, st.integers(2, 100))
@example(100.0, 100.0, 2.0**-20, 2)
@example(None, 1.0, 2.0**40, 100)
@example(0.0, 2.0**-10, 2.0**-6, 100)
def test_dispersion_log_prob_and_gradient_match_mpmath(rho, rho0, nu0, n):
    if rho is None:  # Near the mode, where the largest terms cancel.
        rho = float(np.float32(rho0 + min(nu0**-0.5, 1)))
    mean, variance = compute_mean(rho0, n), -mp.diff(lambda x: compute_mean(x, n), rho0)
    offset = mp.mpf(rho) - rho0
    kl = offset * mean + compute_log_psi(rho, n) - compute_log_psi(rho0, n)
    log_total, mean_offset, mean_kl = integrate_dispersion_prior(rho0, nu0, n)
    expected_gradient = [
        nu0 * (compute_mean(rho, n) - mean),
        nu0 * variance * (offset - mean_offset) * rho0,
        nu0 * (mean_kl - kl),
    ]
    actual, gradient = evaluate_dispersion_prior(np.array([rho, rho0, nu0]), 100 - n)
    assert float(actual) == pytest.approx(float(-nu0 * kl - log_total), rel=2e-5, abs=5e-5)
    log_scale_gradient = np.array(gradient) * [1, rho0, nu0]
    np.testing.assert_allclose(
        log_scale_gradient, np.array(expected_gradient, float), rtol=1e-4, atol=1e-4
    )
