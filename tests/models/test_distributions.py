from itertools import permutations, product

import jax
import jax.numpy as jnp
import jax.random as jr
import numpy as np
import numpyro
import numpyro.distributions as dist
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpyro.infer.util import log_density
from scipy import integrate, special, stats

from stepseg import models
from stepseg.models.once import assemble_labels
from tests.models.compilation import compile_quickly

ORDERS = np.array(list(permutations(range(4))))
RHO = np.array([1.5, 0.2, 0.7])


compute_log_prob = compile_quickly(lambda distribution, value: distribution.log_prob(value))
draw_samples = compile_quickly(lambda distribution: distribution.sample(jr.key(0), (20_000,)))


def count_inversions(order):
    return [sum(j > k for j in order[: list(order).index(k)]) for k in range(len(order) - 1)]


def enumerated_mallows(rho):
    weights = np.exp([-np.dot(rho, count_inversions(order)) for order in ORDERS])
    return weights / weights.sum()


@pytest.mark.parametrize("rho", [RHO, [0, 0, 0], [1e-6, 0.02, 0.03], [20, 1e-3, 5]])
def test_mallows_matches_enumeration(rho):
    log_prob = compute_log_prob(models.GeneralizedMallows(np.array(rho)), ORDERS)
    np.testing.assert_allclose(log_prob, np.log(enumerated_mallows(rho)), rtol=1e-5, atol=1e-6)


def test_mallows_draws_follow_the_density():
    draws = np.asarray(draw_samples(models.GeneralizedMallows(RHO)))
    seen = (draws[:, None] == ORDERS).all(axis=-1).sum(axis=0)
    assert stats.chisquare(seen, 20_000 * enumerated_mallows(RHO)).pvalue > 1e-3


@given(st.permutations(range(7)))
def test_inversion_counts_round_trip(order):
    counts = models.inversion_counts(jnp.array(order))
    assert counts.tolist() == count_inversions(order)
    assert jax.jit(models.order_from_inversions)(counts).tolist() == list(order)


evaluate_normaliser = jax.jit(jax.value_and_grad(models.log_normaliser))


@given(st.one_of(st.just(0.0), st.floats(-7, 3).map(lambda x: 10**x)), st.integers(1, 100))
def test_normaliser_mean_and_gradient_hold_in_float32(rho, n):
    v = np.arange(n)
    mean = v @ special.softmax(-rho * v)
    value, slope = evaluate_normaliser(rho, n)
    assert value == pytest.approx(special.logsumexp(-rho * v), abs=2e-6)
    assert -slope == pytest.approx(mean, rel=1e-4, abs=1e-5)
    assert jax.jit(models.mean_inversions)(rho, n) == pytest.approx(mean, rel=1e-4, abs=1e-6)


def test_keep_probability_is_the_chance_of_no_inversion():
    keeps = enumerated_mallows(RHO) @ (np.array([count_inversions(o) for o in ORDERS]) == 0)
    np.testing.assert_allclose(models.keep_probability(jnp.array(RHO)), keeps, rtol=1e-5)


def test_mallows_names_the_cause_of_bad_arguments():
    with pytest.raises(ValueError, match="rho"):
        models.GeneralizedMallows(np.array([-1.0, 1.0]), validate_args=True)
    with pytest.raises(ValueError, match="needs 3 values"):
        models.GeneralizedMallows(np.ones(4), validate_args=False).log_prob(np.arange(4))
    with pytest.raises(ValueError, match="invalid central_order"):
        models.GeneralizedMallows(RHO, np.array([0, 1, 1, 2]))
    with pytest.raises(ValueError, match=r"central_order must list 4 steps.*\(3,\)"):
        models.GeneralizedMallows(RHO, np.arange(3))
    with pytest.raises(ValueError, match="at most 9 steps, got 10"):
        models.GeneralizedMallows(np.ones(9)).enumerate_support()


@pytest.mark.parametrize(("rho0", "nu0"), [(1.0, 1.0), (1.0, 0.1), (3.0, 20.0)])
def test_dispersion_prior_matches_the_closed_form_for_two_steps(rho0, nu0):
    # With two steps, exp(-ρ) is beta-prime, cut off at 1.
    v0 = special.expit(-rho0)
    base = stats.betaprime(nu0 * v0, nu0 * (1 - v0))
    prior = models.DispersionPrior(2, rho0, nu0)
    rho = np.array([0.1, 1.0, 4.0])
    expected = base.logpdf(np.exp(-rho)) - rho - base.logcdf(1)
    np.testing.assert_allclose(compute_log_prob(prior, rho[:, None]), expected, atol=1e-3)
    draws = np.asarray(draw_samples(prior), float)[:, 0]
    assert stats.kstest(draws, lambda x: 1 - base.cdf(np.exp(-x)) / base.cdf(1)).pvalue > 1e-3


def test_dispersion_prior_peaks_at_rho0():
    slope = compile_quickly(jax.grad(models.DispersionPrior(5, 1.7, 2.0).log_prob))(np.full(4, 1.7))
    np.testing.assert_allclose(slope, 0, atol=1e-5)


def test_bag_matches_quadrature_over_the_shared_theta():
    lengths, concentration = np.array([2, 3]), np.array([1.5, 2.5])
    firsts = np.array(list(product(range(3), range(4))))
    counts = np.stack([firsts, lengths - firsts], axis=-1)

    def joint(theta, first):
        return stats.binom.pmf(first, lengths, theta).prod() * stats.beta.pdf(theta, *concentration)

    expected = np.array([integrate.quad(joint, 0, 1, (first,))[0] for first in firsts])
    bag = models.StepBag(concentration, lengths)
    np.testing.assert_allclose(np.exp(compute_log_prob(bag, counts)), expected, rtol=1e-4)
    draws = np.asarray(draw_samples(bag))
    seen = (draws[:, None] == counts).all(axis=(-1, -2)).sum(axis=0)
    assert stats.chisquare(seen, 20_000 * expected / expected.sum()).pvalue > 1e-3


def test_foreground_mask_gives_alpha_to_the_foreground():
    masks = np.array(list(product([0, 1], repeat=4)))
    on = masks.sum(axis=1)
    expected = stats.betabinom.pmf(on, 4, 3.0, 0.5) / special.comb(4, on)
    mask = models.ForegroundMask(3.0, 0.5, 4)
    np.testing.assert_allclose(np.exp(compute_log_prob(mask, masks)), expected, rtol=1e-4)
    assert np.asarray(draw_samples(mask)).mean() == pytest.approx(3 / 3.5, abs=0.02)


def test_emissions_match_scipy():
    rng = np.random.default_rng(0)
    weights, means = rng.dirichlet(np.ones(3), 2), rng.normal(size=(2, 3, 4))
    covariances = stats.wishart(8, np.eye(4)).rvs(2, random_state=rng)
    whiteners = np.linalg.inv(np.linalg.cholesky(covariances)).swapaxes(1, 2)
    points = rng.normal(size=(5, 4))
    expected = [
        sum(w * stats.multivariate_normal(m, c).pdf(points) for w, m in zip(ws, ms, strict=True))
        for ws, ms, c in zip(weights, means, covariances, strict=True)
    ]
    found = models.emission_log_prob(points, models.StepMixtures(np.log(weights), means, whiteners))
    np.testing.assert_allclose(found, np.log(expected).T, rtol=1e-3)


@pytest.mark.parametrize(
    "build",
    [
        lambda x: models.GeneralizedMallows(x * jnp.ones(3)),
        lambda x: models.DispersionPrior(4, x, 2 * x),
        lambda x: models.StepBag(x * jnp.ones(3), np.array([4, 6])),
        lambda x: models.ForegroundMask(x, 2.0, 5),
    ],
)
def test_distributions_work_in_numpyro_under_jit_vmap_and_grad(build):
    value = compile_quickly(lambda d: d.sample(jr.key(0)))(build(1.0))
    assert compile_quickly(lambda d: d.support(value))(build(1.0))

    def model():
        numpyro.sample("value", build(numpyro.sample("x", dist.Exponential())), obs=value)

    def density(x):
        return log_density(model, (), {}, {"x": x})[0]

    values, slopes = compile_quickly(jax.vmap(jax.value_and_grad(density)))(
        np.array([0.98, 1.0, 1.02])
    )
    assert float(slopes[1]) == pytest.approx(float(values[2] - values[0]) / 0.04, abs=0.01)


def test_the_papers_worked_example():
    mask = jnp.array([digit == "1" for digit in "11100111001100011110011"])
    labels = assemble_labels(jnp.array([6, 3, 5]), jnp.array([2, 3, 1]) - 1, mask)
    assert "".join(str((label + 1) % 4) for label in labels.tolist()) == "22200333003300011110011"
