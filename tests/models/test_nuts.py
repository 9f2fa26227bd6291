"""NUTS on each prior, against quadrature of independent float64 densities."""

import jax
import jax.numpy as jnp
import jax.random as jr
import numpy as np
import numpyro
import numpyro.distributions as dist
import pytest
from numpyro import handlers
from numpyro.diagnostics import effective_sample_size
from numpyro.infer import MCMC, NUTS
from scipy import special, stats

from stepseg.models import DispersionPrior, ForegroundMask, GeneralizedMallows, StepBag
from tests.models.compilation import compile_quickly

COUNTS = np.random.default_rng(0).multinomial(600, np.ones(7) / 7, 20)
MASK = np.arange(2000) % 2
RANKINGS = np.array([[2, 0, 1]] * 6 + [[0, 2, 1]] * 2 + [[1, 2, 0], [1, 0, -1]])
INVERSIONS = np.array([[0, 0]] * 6 + [[1, 0]] * 2 + [[1, 1], [0, 1]])
SUPPORT_SIZES = np.array([[3, 2]] * 9 + [[1, 2]])


def define_model():
    """Independent parts, so that one compiled sampler tests all four priors."""
    concentration = numpyro.sample("concentration", dist.LogNormal())
    alpha = numpyro.sample("alpha", dist.LogNormal(0, 5))
    rho = numpyro.sample("rho", DispersionPrior(3))
    for xp in (np, jnp):  # Each array type contributes half of the log-likelihood.
        with handlers.scope(prefix=xp.__name__), handlers.scale(scale=0.5):
            bag = StepBag(concentration * jnp.ones(7), xp.asarray(COUNTS.sum(1)))
            numpyro.sample("counts", bag, obs=xp.asarray(COUNTS))
            numpyro.sample("mask", ForegroundMask(alpha, alpha, len(MASK)), obs=xp.asarray(MASK))
            with numpyro.plate("rankings", len(RANKINGS)):
                mallows = GeneralizedMallows(rho, xp.array([2, 0, 1]))
                numpyro.sample("order", mallows, obs=xp.asarray(RANKINGS))


def compute_log_polya(totals, concentration):
    """With a symmetric prior, as sums of logs, which stay accurate at any concentration."""

    def log_rising_factorial(x, n):
        return np.log(x[:, None] + np.arange(n)).sum(axis=1)

    numerator = sum(log_rising_factorial(concentration, total) for total in totals)
    return numerator - log_rising_factorial(len(totals) * concentration, sum(totals))


def compute_rho_log_density(rho, step):
    def log_psi(n):
        return special.logsumexp(-rho[:, None] * np.arange(n), axis=1)

    values = np.arange(3 - step)
    total = values @ special.softmax(-values) + INVERSIONS[:, step].sum()
    return -rho * total - sum(map(log_psi, [len(values), *SUPPORT_SIZES[:, step]]))


def test_nuts_matches_quadrature_with_numpy_and_jax_observations():
    mcmc = MCMC(NUTS(define_model), num_warmup=200, num_samples=1000, progress_bar=False)

    @compile_quickly  # One program, instead of one for each operation of NumPyro's initialisation.
    def sample_posterior(key):
        mcmc.run(key)
        return mcmc.get_samples()

    draws = jax.device_get(sample_posterior(jr.key(0)))
    grid = np.linspace(-15, 30, 451)  # Of the log of each parameter.
    values = np.exp(grid)
    cases = [
        (
            draws["concentration"],
            compute_log_polya(COUNTS.sum(0), values) + stats.norm.logpdf(grid),
        ),
        (draws["alpha"], compute_log_polya([1000, 1000], values) + stats.norm.logpdf(grid, 0, 5)),
        *((draws["rho"][:, k], compute_rho_log_density(values, k) + grid) for k in range(2)),
    ]
    for sample, log_weights in cases:
        weights = special.softmax(log_weights)
        quantiles = np.interp(np.log(sample), grid, np.cumsum(weights) - weights / 2)
        # Under the true posterior they are uniform: check their location and their scale.
        for statistic in (quantiles, np.abs(2 * quantiles - 1)):
            n_effective = effective_sample_size(statistic[None])
            assert n_effective > 200
            assert statistic.mean() == pytest.approx(0.5, abs=4 / np.sqrt(12 * n_effective))
