"""Proposals for each person's scales, fitted by adaptive importance sampling."""

from collections.abc import Sequence
from typing import NamedTuple

import jax
import numpy as np
from jaxtyping import Float
from scipy.special import softmax

from stepseg.lifelog.forecast.filtering import Series, run_filter
from stepseg.lifelog.forecast.model import PERSON_SPREAD, POPULATION_SPREAD, population_given

N_PROPOSALS = 1056  # With a power of two, the filter's rows collide in the processor's cache.
_DEGREES_OF_FREEDOM = 4
_N_CENTRES = 32
_CENTRE_SPREAD, _KERNEL_WIDTH = 0.7, 0.7  # In standard deviations of the posterior.
_COMPONENT_WEIGHTS = (0.65, 0.2, 0.15)  # In the order of `Proposal`'s fields.
# The high_drift and low_drift components, in posterior standard deviations of each of `SCALES`.
_DEFENSIVE_OFFSETS = np.array([[1.6, 0.0, -1.5, 0.0, 0.0], [-2.5, 0.6, 0.7, 0.0, 0.0]])
_DEFENSIVE_WIDTHS = np.array([[0.5, 0.9, 2.0, 0.9, 0.9], [1.3, 0.8, 0.7, 0.9, 0.9]])
_MIN_ESS, _TARGET_ESS = 60, 200
_MAX_PILOTS = 10
_FIRST_PILOT_VALUES = 32
_PRIOR_SPREAD = np.hypot(POPULATION_SPREAD, PERSON_SPREAD)


class Draws(NamedTuple):
    """Log scales, and what the filter makes of them."""

    log_scales: Float[np.ndarray, "... scales"]
    mean: Float[np.ndarray, "... states"]  # Of the state after the last value, given the scales.
    covariance: Float[np.ndarray, "... states states"]
    log_weight: Float[np.ndarray, "..."]  # The likelihood over the proposal's density.


class StudentMixture(NamedTuple):
    """An equal-weight mixture, since the posterior curves where two scales trade off.

    Each axis has independent Student-t tails, so one scale can be extreme without the others.
    """

    centres: Float[np.ndarray, "centres scales"]
    cholesky: Float[np.ndarray, "scales scales"]

    def sample_points(self, rng: np.random.Generator, n: int) -> Float[np.ndarray, "n scales"]:
        noise = rng.standard_t(_DEGREES_OF_FREEDOM, (n, len(self.cholesky)))
        return rng.choice(self.centres, n) + noise @ self.cholesky.T

    def compute_density(self, points: Float[np.ndarray, "n scales"]) -> Float[np.ndarray, " n"]:
        """Omits a constant factor that all mixtures share."""
        whitener = np.linalg.inv(self.cholesky)
        # One axis at a time, so that the temporary arrays fit in the processor's cache.
        product = np.ones((len(self.centres), len(points)))
        for axis in whitener / np.sqrt(_DEGREES_OF_FREEDOM):
            product *= 1 + np.square(points @ axis - (self.centres @ axis)[:, None])
        kernels = product ** (-(_DEGREES_OF_FREEDOM + 1) / 2)
        return kernels.mean(axis=0) * np.diag(whitener).prod()


class Proposal(NamedTuple):
    """A mixture fitted to the posterior, and a defensive component for each tail of drift.

    Drift and swing trade off along narrow tails, which the pilot runs often miss. Without the
    defensive components, chains either stick in those tails or never sample them, and no
    diagnostic of their draws detects the latter.
    """

    fitted: StudentMixture
    high_drift: StudentMixture
    low_drift: StudentMixture

    def sample_points(self, rng: np.random.Generator, n: int) -> Float[np.ndarray, "n scales"]:
        counts = rng.multinomial(n, _COMPONENT_WEIGHTS)
        points = [x.sample_points(rng, count) for x, count in zip(self, counts, strict=True)]
        return np.concatenate(points)[rng.permutation(n)]

    def compute_log_density(self, points: Float[np.ndarray, "n scales"]) -> Float[np.ndarray, " n"]:
        densities = [component.compute_density(points) for component in self]
        return np.log(np.dot(_COMPONENT_WEIGHTS, densities))


_filter = jax.jit(run_filter)


def draw_candidates(rng: np.random.Generator, proposal: Proposal, series: Series) -> Draws:
    log_scales = proposal.sample_points(rng, N_PROPOSALS)
    belief = jax.device_get(_filter(np.exp(log_scales.clip(-40, 10)).T, series))
    log_likelihood = np.nan_to_num(belief.log_likelihood, nan=-1e30)
    log_weight = log_likelihood - proposal.compute_log_density(log_scales)
    return Draws(log_scales, belief.mean.T, belief.covariance.T, log_weight)


def adapt_proposals(
    rng: np.random.Generator, people: Sequence[Series], prior_centre: np.ndarray, n_starts: int
) -> tuple[list[Proposal], list[Draws]]:
    """For each person, a proposal that matches their pooled posterior, and the chains' starts."""
    prior = StudentMixture(prior_centre[None], np.diag(_PRIOR_SPREAD))
    proposals = [Proposal(prior, prior, prior)] * len(people)
    means = np.tile(prior_centre, (len(people), 1))
    pilots: dict[int, tuple[Draws, Proposal]] = {}
    pending = list(range(len(people)))
    for iteration in range(_MAX_PILOTS):
        # Early pilots read only the start of a log: a wider target, and a cheaper one.
        max_length = _FIRST_PILOT_VALUES * 3**iteration
        for person in pending:
            series = people[person]._replace(length=min(people[person].length, max_length))
            pilots[person] = draw_candidates(rng, proposals[person], series), proposals[person]
        weighted = _compute_weights([pilot for pilot, _ in pilots.values()], means, prior_centre)
        proposals = [
            _fit_proposal(rng, pilots[person][0].log_scales, weights)
            for person, (weights, _) in enumerate(weighted)
        ]
        pending = [
            person
            for person, (_, ess) in enumerate(weighted)
            if ess < _TARGET_ESS or people[person].length > max_length
        ]
        if not pending:
            break

    starts = []
    for (pilot, old), new, (weights, _) in zip(pilots.values(), proposals, weighted, strict=True):
        chosen = rng.choice(N_PROPOSALS, n_starts, p=weights)
        start = Draws(*(x[chosen] for x in pilot))
        points = start.log_scales
        log_ratio = old.compute_log_density(points) - new.compute_log_density(points)
        starts.append(start._replace(log_weight=start.log_weight + log_ratio))
    return proposals, starts


def _compute_weights(
    pilots: Sequence[Draws], means: Float[np.ndarray, "people scales"], prior_centre: np.ndarray
) -> list[tuple[np.ndarray, float]]:
    """Return each pilot's tempered weights and ESS, and update ``means`` in place."""
    for _ in range(1 if len(pilots) == 1 else 4):
        weighted = []
        for person, pilot in enumerate(pilots):
            # Centred where the others put the population, but no narrower, since they will move.
            others = means.sum(axis=0) - means[person]
            centre, _ = population_given(prior_centre, others, len(pilots) - 1)
            log_prior = -np.square((pilot.log_scales - centre) / _PRIOR_SPREAD).sum(axis=1) / 2
            weighted.append(_temper_weights(pilot.log_weight + log_prior))
            means[person] = weighted[-1][0] @ pilot.log_scales
    return weighted


def _temper_weights(log_weights: np.ndarray) -> tuple[np.ndarray, float]:
    """Weights that sum to 1, flattened if they rest on too few points, and their ESS before."""
    weights = softmax(log_weights)
    ess, power = 1 / np.square(weights).sum(), 1.0
    while 1 / np.square(weights).sum() < _MIN_ESS:
        power *= 0.8
        weights = softmax(power * log_weights)
    return weights, ess


def _fit_proposal(rng: np.random.Generator, points: np.ndarray, weights: np.ndarray) -> Proposal:
    mean, covariance = weights @ points, np.cov(points.T, aweights=weights)
    centres = mean + _CENTRE_SPREAD * (rng.choice(points, _N_CENTRES, p=weights) - mean)
    standard_deviation = np.sqrt(np.diag(covariance))
    tail_centres = mean + _DEFENSIVE_OFFSETS * standard_deviation
    tail_scales = np.minimum(_DEFENSIVE_WIDTHS * standard_deviation, _PRIOR_SPREAD)
    high_drift, low_drift = (
        StudentMixture(centre[None], np.diag(scale))
        for centre, scale in zip(tail_centres, tail_scales, strict=True)
    )
    fitted = StudentMixture(centres, _KERNEL_WIDTH * np.linalg.cholesky(covariance))
    return Proposal(fitted, high_drift, low_drift)
