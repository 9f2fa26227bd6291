"""Fit each step's mixture of Gaussians to the rows that belong to it."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float

from stepseg._utils.jit import jit_compile
from stepseg.models.emissions import (
    StepMixtures,
    component_log_prob,
    compute_class_statistics,
    compute_whitener,
    shrink_covariance,
)

ROUNDS = 5
SHRINKAGE = 0.05  # Of the pooled covariance, towards a multiple of the identity.


@jit_compile("n_components", "max_members")
def fit_mixtures(
    features: Float[Array, "rows dims"],
    responsibilities: Float[Array, "rows steps"],
    is_shared: Bool[Array, " steps"],
    n_components: int,
    max_members: int | None = None,
) -> StepMixtures:
    """Weighted EM. It starts from slices of each step along the direction where it is widest.

    The steps marked in ``is_shared`` share one covariance, and the others have their own. If no
    step has weight in more than ``max_members`` rows, passing that saves time.
    """
    n_dims = features.shape[1]
    centres = responsibilities.T @ features / (responsibilities.sum(axis=0) + 1e-3)[:, None]
    # If no step is pooled, this covariance of all of them is still the prior of each one's own.
    weighted = responsibilities * (is_shared | ~is_shared.any())
    total_scatter = (features.T * weighted.sum(axis=1)) @ features
    sizes, _, within_scatter = compute_class_statistics(features, weighted, total_scatter)
    variance_floor = 1e-3 * jnp.mean(centres**2) + 1e-9
    pooled = shrink_covariance(within_scatter / sizes.sum(), SHRINKAGE, variance_floor)

    def fit_step(step: tuple[Array, Array, Array]) -> StepMixtures:
        weights, centre, is_pooled = step
        residuals = features - centre
        if max_members is not None:
            rows = jnp.flatnonzero(weights, size=max_members, fill_value=len(weights))
            residuals, weights = (
                x.at[rows].get(mode="fill", fill_value=0) for x in (residuals, weights)
            )
        scatter = (residuals.T * weights) @ residuals
        size = weights.sum() + 1e-3
        variances, axes = jnp.linalg.eigh(scatter / size)
        offsets = jax.scipy.special.ndtri((jnp.arange(n_components) + 0.5) / n_components)
        means = offsets[:, None] * axes[:, -1] * jnp.sqrt(jnp.abs(variances[-1]))

        def run_em_round(_: int, mixture: StepMixtures) -> StepMixtures:
            members = jax.nn.softmax(component_log_prob(residuals, *mixture), axis=0) * weights
            counts = members.sum(axis=1) + 1.0  # A pseudo-row at the centre keeps each alive.
            means = members @ residuals / counts[:, None]
            own = (scatter - (means.T * counts) @ means + n_dims * pooled) / (size + n_dims)
            covariance = jnp.where(is_pooled, pooled, own)
            return StepMixtures(jnp.log(counts / counts.sum()), means, compute_whitener(covariance))

        initial = StepMixtures(jnp.zeros(n_components), means, compute_whitener(pooled))
        mixture = jax.lax.fori_loop(0, ROUNDS if n_components > 1 else 1, run_em_round, initial)
        return mixture._replace(means=mixture.means + centre)

    return jax.lax.map(fit_step, (responsibilities.T, centres, is_shared))
