"""Let two steps swap segments, with the boundaries held.

Where a step recurs, a posterior in which each step has one segment has a mode for each of its
visits, and some other step stands in for it at the rest. Moving one step at a time seldom crosses
between those modes. A swap crosses in one move.
"""

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from stepseg.inference.bags import sample_index
from stepseg.inference.durations import LOG_ZERO, floored_exp


def compute_passing_log_prior(
    step: Int[Array, "*batch"], other: Int[Array, "*batch"], rho: Float[Array, " steps-1"]
) -> Float[Array, "*batch"]:
    """The change in the Mallows log prior when ``step`` goes from before ``other`` to behind it."""
    rho = jnp.append(rho, 0)
    return jnp.where(other > step, -rho[step], rho[other])


def _compute_log_rates(
    order: Int[Array, " steps"],
    log_likelihood: Float[Array, "positions steps"],
    rho: Float[Array, " steps-1"],
) -> Float[Array, " positions*positions"]:
    """log min(1, p(swapped) / p(order)), for each position and each later one."""
    later = np.tri(len(order), k=-1, dtype=bool).T
    gain = log_likelihood[:, order] - log_likelihood[np.arange(len(order)), order][:, None]
    passes = jnp.where(later, compute_passing_log_prior(order[:, None], order, rho), 0)
    # The earlier step passes all up to the later one, and those between them pass the later one.
    prior = jnp.cumsum(passes, axis=1) + jnp.cumsum(passes[::-1], axis=0)[::-1] - passes
    return jnp.where(later, jnp.minimum(gain + gain.T + prior, 0), LOG_ZERO).ravel()


def swap_step(
    uniforms: Float[Array, " 2"],
    counts: Int[Array, " steps"],
    order: Int[Array, " steps"],
    cumulative: Float[Array, "edges steps"],
    rho: Float[Array, " steps-1"],
    log_theta: Float[Array, " steps"] | float = 0.0,
) -> tuple[Int[Array, " steps"], Int[Array, " steps"]]:
    """A Metropolis-Hastings move that swaps two steps of one recording.

    Each pair is proposed in proportion to its rate min(1, p(swapped) / p(order)), so the move is
    accepted with probability min(1, Σ rates before / Σ rates after).

    Args:
        uniforms: two uniform variates, for the proposal and for its acceptance.
        counts: ``K`` durations, by step.
        order: ``K`` steps, by position.
        cumulative: ``(windows + 1) × K`` cumulative log-likelihoods.
        rho: ``K - 1`` dispersions.
        log_theta: the log of θ, unless ``cumulative`` includes it.

    Returns:
        The new ``counts`` and ``order``.
    """
    ends = jnp.cumsum(counts[order])
    log_likelihood = cumulative[ends] - cumulative[ends - counts[order]]
    log_likelihood += counts[order, None] * log_theta
    log_rates = _compute_log_rates(order, log_likelihood, rho)
    first, second = order[jnp.stack(jnp.divmod(sample_index(uniforms[0], log_rates), len(order)))]
    step = jnp.arange(len(order))
    partner = jnp.where(step == first, second, jnp.where(step == second, first, step))
    back = floored_exp(_compute_log_rates(partner[order], log_likelihood, rho)).sum()
    partner = jnp.where(uniforms[1] * back < floored_exp(log_rates).sum(), partner, step)
    return counts[partner], partner[order]
