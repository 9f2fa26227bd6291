"""The Mallows evidence, with ρ integrated out on a grid, and the order that maximises it."""

from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int
from scipy.special import gammaln, logsumexp

from stepseg.models.dispersion import dispersion_log_density
from stepseg.models.mallows import log_normaliser

RHO_GRID = np.geomspace(0.01, 100, 96)


class DispersionGrid(NamedTuple):
    """Row m is for a step that m others follow in the central order."""

    log_psi: Float[np.ndarray, "steps grid"]
    log_prior: Float[np.ndarray, "steps grid"]  # The normalised mass at each ρ.

    def compute_log_joint(
        self,
        n_later: Int[np.ndarray, " rows"],
        n_later_present: Int[np.ndarray, "rows recordings"],
        inversions: Int[np.ndarray, " rows"],
    ) -> Float[np.ndarray, "rows grid"]:
        """log P(ρ) - ρ Σ_i v_i - Σ_i log ψ(ρ, n_i), for the step in each row."""
        n_rows, n_steps = len(n_later), len(self.log_psi)
        bins = n_later_present + n_steps * np.arange(n_rows)[:, None]
        histogram = np.bincount(bins.ravel(), minlength=n_rows * n_steps).reshape(n_rows, n_steps)
        return self.log_prior[n_later] - inversions[:, None] * RHO_GRID - histogram @ self.log_psi


@partial(jax.jit, static_argnums=0)
def _tabulate(n_steps: int, rho0: float, nu0: float) -> tuple[Array, Array]:
    n = jnp.arange(1, n_steps + 1)[:, None]
    log_mass = dispersion_log_density(RHO_GRID, n, rho0, nu0) + np.log(RHO_GRID)
    return log_normaliser(RHO_GRID, n), jax.nn.log_softmax(log_mass)


def build_dispersion_grid(n_steps: int, rho0: float = 1.0, nu0: float = 1.0) -> DispersionGrid:
    return DispersionGrid(*(np.asarray(table, float) for table in _tabulate(n_steps, rho0, nu0)))


def compute_order_evidence(first_visits: Float[np.ndarray, "recordings steps"]) -> float:
    """The log Bayes factor of Mallows around the order 0, 1, ..., against uniform orders.

    That order was chosen on these data, so it has the prior probability 1 / K!.
    """
    n_steps, present = first_visits.shape[1], np.isfinite(first_visits)
    n_later_present = present * (np.cumsum(present[:, ::-1], axis=1)[:, ::-1] - 1)
    is_inverted = (first_visits[:, :, None] > first_visits[:, None, :]) & present[:, :, None]
    inversions = np.triu(is_inverted.sum(axis=0)).sum(axis=1)
    grid, n_later = build_dispersion_grid(n_steps), np.arange(n_steps)[::-1]
    log_joint = grid.compute_log_joint(n_later, n_later_present.T, inversions)
    log_uniform = -gammaln(present.sum(axis=1) + 1).sum()
    return float(logsumexp(log_joint, axis=1).sum() - gammaln(n_steps + 1) - log_uniform)


def estimate_central_order(
    first_visits: Float[np.ndarray, "recordings steps"], rho0: float = 1.0, nu0: float = 1.0
) -> Int[np.ndarray, " steps"]:
    """The order with the highest Mallows evidence that a search by insertions finds.

    This differs from the order with the fewest inversions: a step whose position varies costs
    little under its own low ρ. Steps that never occur come last.
    """
    occurs = np.isfinite(first_visits).any(axis=0)
    grid = build_dispersion_grid(len(occurs), rho0, nu0)
    times = first_visits[:, occurs]
    n_steps, present = times.shape[1], np.isfinite(times)
    n_before = np.sum((times[:, :, None] < times[:, None, :]) & present[:, None, :], axis=0)

    def compute_evidence(steps: np.ndarray, is_later: np.ndarray) -> np.ndarray:
        """For each of ``steps``, given a row that marks the steps that follow it."""
        inversions = np.sum(is_later * n_before.T[steps], axis=1)
        n_later_present = (is_later @ present.T.astype(float)).astype(int) * present.T[steps]
        log_joint = grid.compute_log_joint(is_later.sum(axis=1), n_later_present, inversions)
        return logsumexp(log_joint, axis=1)

    def score_insertions(step: int, others: np.ndarray) -> np.ndarray:
        """The whole order's evidence, with ``step`` in each position among ``others``."""
        rank = np.full(n_steps, -1)
        rank[others] = np.arange(len(others))
        from_position = rank >= np.arange(n_steps)[:, None]
        if_after_step = compute_evidence(others, from_position[1:])
        if_before_step = compute_evidence(others, from_position[1:] | (np.arange(n_steps) == step))
        own = compute_evidence(np.full(n_steps, step), from_position)
        return own + if_after_step.sum() + np.append(0, np.cumsum(if_before_step - if_after_step))

    precedence = n_before / np.maximum(n_before + n_before.T, 1)
    order = np.argsort(precedence.sum(axis=0), kind="stable")
    has_improved = n_steps > 1
    while has_improved:
        has_improved = False
        for step in order.copy():
            others = order[order != step]
            scores = score_insertions(step, others)
            if scores.max() > scores[order == step][0] + 1e-4:
                order, has_improved = np.insert(others, scores.argmax(), step), True
    return np.append(np.flatnonzero(occurs)[order], np.flatnonzero(~occurs))
