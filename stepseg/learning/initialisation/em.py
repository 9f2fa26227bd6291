"""EM for hidden Markov models whose Gaussian states share one covariance."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from stepseg.inference.dynamics import estimate_jump_matrix
from stepseg.inference.markov import append_end_label, forward_backward
from stepseg.learning.initialisation.views import PackedWindows
from stepseg.learning.step_model import temper_and_clip
from stepseg.models.emissions import (
    component_log_prob,
    compute_class_statistics,
    compute_whitener,
    shrink_covariance,
)
from stepseg.models.repeats import Dynamics, build_transition_matrix

_SHRINKAGE = 0.5


def fit_whitener(scatter: Array, size: Array) -> Float[Array, "dims dims"]:
    # A pseudo-window of unit variance keeps an empty state's covariance from collapsing.
    return compute_whitener(shrink_covariance(scatter, _SHRINKAGE, 1) / (size + 1))


def compute_log_likelihood(
    windows: PackedWindows, responsibilities: Float[Array, "slots states"], background: bool = False
) -> Float[Array, "slots states"]:
    """The M-step, up to a constant in each row. Background, if any, has its own covariance."""
    features, size = windows.features, windows.mask.sum()
    sizes, means, scatter = compute_class_statistics(features, responsibilities, windows.scatter)
    if background:
        residuals = features - means[-1]
        own_scatter = (residuals.T * responsibilities[:, -1]) @ residuals
        scatter, size = scatter - own_scatter, jnp.maximum(size - sizes[-1], 0)
    whitener = fit_whitener(scatter, size)
    centres = means @ whitener
    log_likelihood = features @ (whitener @ centres.T) - 0.5 * jnp.sum(centres**2, axis=-1)
    if not background:
        return log_likelihood
    zero = jnp.zeros((1, features.shape[1]))
    under_own, under_shared = (
        component_log_prob(residuals, zero[:, 0], zero, x)[0]
        for x in (fit_whitener(own_scatter, sizes[-1]), whitener)
    )
    return log_likelihood.at[:, -1].add(under_own - under_shared)


def smooth_scores(
    windows: PackedWindows, scores: Float[Array, "slots states"], transitions: Array
) -> tuple[Float[Array, "slots states"], Array]:
    """The E-step: responsibilities, and expected transition counts."""
    likelihood = append_end_label(scores.reshape(*windows.mask.shape, -1), windows.mask)
    marginals, counts = forward_backward(likelihood, transitions)
    return marginals[..., :-1].reshape(scores.shape), counts


def run_sticky_em(
    windows: PackedWindows,
    responsibilities: Float[Array, "slots states"],
    temperings: Float[Array, " rounds"],
    exit_probability: Array,
    clip: Array,
    background: bool,
) -> Float[Array, "slots states"]:
    """A round for each tempering factor, on a chain whose jump matrix is learned too."""

    def run_round(carry: tuple[Array, Array], tempering: Array) -> tuple[tuple, None]:
        responsibilities, counts = carry
        log_likelihood = compute_log_likelihood(windows, responsibilities, background)
        transitions = build_transition_matrix(
            Dynamics(exit_probability, estimate_jump_matrix(counts))
        )
        return smooth_scores(
            windows, temper_and_clip(log_likelihood, tempering, clip), transitions
        ), None

    counts = jnp.zeros((responsibilities.shape[1] + 1,) * 2)
    return jax.lax.scan(run_round, (responsibilities, counts), temperings)[0][0]
