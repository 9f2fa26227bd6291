"""Gaussian statistics, and each step's mixture of Q Gaussians (Sener and Yao 2018, Eq 11)."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy.special import logsumexp
from jaxtyping import Array, Float


class StepMixtures(NamedTuple):
    """One mixture for each step. As in Eq 11, a step's components share its covariance."""

    log_weights: Float[Array, "steps components"]
    means: Float[Array, "steps components dims"]
    whiteners: Float[Array, "steps dims dims"]  # Triangular U, with U Uᵀ the inverse covariance.


class ClassStatistics(NamedTuple):
    sizes: Float[Any, " classes"]
    means: Float[Any, "classes dims"]
    within_scatter: Float[Any, "dims dims"]  # Σ_i Σ_k r_ik (x_i - μ_k)(x_i - μ_k)ᵀ


def compute_class_statistics(
    features: Float[Any, "rows dims"],
    responsibilities: Float[Any, "rows classes"],
    scatter: Float[Any, "dims dims"],
) -> ClassStatistics:
    """The statistics of Gaussians with a pooled covariance, on NumPy or JAX arrays.

    ``scatter`` is Σ_i (Σ_k r_ik) x_i x_iᵀ, which callers compute once for many calls.
    """
    sizes = responsibilities.sum(axis=0) + 1e-2  # An empty class gets a mean of 0.
    means = responsibilities.T @ features / sizes[:, None]
    return ClassStatistics(sizes, means, scatter - (means.T * sizes) @ means)


def shrink_covariance(
    covariance: Float[Any, "dims dims"], shrinkage: Any, variance_floor: Any
) -> Float[Any, "dims dims"]:
    """(1 - s) Σ + s (mean variance + ``variance_floor``) I, on NumPy or JAX arrays."""
    variance = covariance.diagonal().mean() + variance_floor
    return (1 - shrinkage) * covariance + shrinkage * variance * np.eye(len(covariance), dtype="f4")


def compute_whitener(covariance: Float[Array, "dims dims"]) -> Float[Array, "dims dims"]:
    root = jnp.linalg.cholesky(covariance)
    return jax.scipy.linalg.solve_triangular(root, jnp.eye(len(root)), lower=True).T


def component_log_prob(
    features: Float[Array, "rows dims"],
    log_weights: Float[Array, " components"],
    means: Float[Array, "components dims"],
    whitener: Float[Array, "dims dims"],
) -> Float[Array, "components rows"]:
    """log ω_q + log N(features | μ_q, Σ) for one step."""
    # Measured from the first mean, the expanded square does not cancel in float32.
    points, centres = (features - means[0]) @ whitener, (means - means[0]) @ whitener
    squares = points**2 @ jnp.ones(len(whitener)) - 2 * centres @ points.T
    squares += jnp.sum(centres**2, axis=-1, keepdims=True)
    log_scale = jnp.sum(jnp.log(jnp.diagonal(whitener) / jnp.sqrt(2 * jnp.pi)))
    return log_weights[:, None] + log_scale - 0.5 * squares


def emission_log_prob(
    features: Float[Array, "rows dims"], mixtures: StepMixtures
) -> Float[Array, "rows steps"]:
    """log Σ_q ω_kq N(x | μ_kq, Σ_k), for each row x and step k (Eq 11).

    Args:
        features: ``rows × dims`` points x.
        mixtures: each step's weights ω, means μ and covariance Σ.

    Returns:
        ``rows × steps`` log-densities.
    """

    def step_log_prob(mixture: StepMixtures) -> Array:
        return logsumexp(component_log_prob(features, *mixture), axis=0)

    return jax.lax.map(step_log_prob, mixtures).T  # Sequential, so memory does not grow as K².
