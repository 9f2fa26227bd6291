"""The multinomial-Dirichlet bag: how many frames each step gets (Sener and Yao 2018, §4.2)."""

import jax
import jax.numpy as jnp
import jax.random as jr
import numpy as np
from jax.typing import ArrayLike
from jaxtyping import Array, Float, Int, PRNGKeyArray
from numpyro.distributions import constraints

from stepseg.models.base import Prior
from stepseg.models.stirling import (
    compute_deviance,
    compute_factorial_remainder,
    compute_gamma_remainder,
)


def _compute_log_likelihood_ratio(
    counts: Float[Array, "*batch recordings steps"], concentration: Float[Array, "*batch steps"]
) -> Float[Array, "*batch"]:
    """log P(sequences with these counts), minus its maximum with a separate θ for each sequence.

    Its large terms are the deviance from independence of a contingency table: the rows of
    ``counts``, and ``concentration`` as one more row.
    """
    totals = counts.sum(-2, keepdims=True)
    prior, totals = jnp.broadcast_arrays(concentration[..., None, :], totals)
    counts = jnp.broadcast_to(counts, prior.shape[:-2] + counts.shape[-2:])
    prior_sum, totals_sum = prior.sum(-1, keepdims=True), totals.sum(-1, keepdims=True)
    posterior_sum = prior_sum + totals_sum
    scale = jax.lax.stop_gradient(1 / posterior_sum)

    def normalise(x: Array) -> Array:
        """x / posterior_sum, rescaled because its gradient squares the divisor."""
        return x * scale / (posterior_sum * scale)

    theta = normalise(prior + totals)
    table = jnp.concatenate([counts, prior], axis=-2)
    expected = table.sum(-1, keepdims=True) * theta
    # This is prior - prior_sum · θ, which would cancel where the prior outweighs the counts.
    prior_residual = prior * normalise(totals_sum) - totals * normalise(prior_sum)
    is_prior = np.arange(table.shape[-2])[:, None] == counts.shape[-2]
    residual = jnp.where(is_prior, prior_residual, table - expected)
    residual -= theta * residual.sum(-1, keepdims=True)  # Rows sum to 0, but for rounding.
    deviance = compute_deviance(table, expected, residual).sum((-2, -1))

    # One call for all Gamma functions of B(posterior) / B(prior) compiles faster than four.
    arguments = jnp.concatenate([prior + totals, prior_sum, prior, posterior_sum], axis=-1)
    signs = np.repeat([1, -1], prior.shape[-1] + 1)
    return jnp.sum(signs * compute_gamma_remainder(arguments), axis=(-2, -1)) - deviance


@jax.jit
def log_polya(totals: Array, concentration: Array) -> Array:
    """The log-probability of one sequence with these totals, its Dirichlet θ integrated out."""
    length = totals.sum(-1, keepdims=True)
    fraction, complement = (x / jnp.where(length > 0, length, 1) for x in (totals, length - totals))
    is_majority = fraction > 0.5
    log_fraction = jnp.where(
        is_majority,
        jnp.log1p(-jnp.where(is_majority, complement, 0.0)),
        jnp.log(jnp.where(totals > 0, fraction, 1.0)),
    )
    log_ratio = _compute_log_likelihood_ratio(totals[..., None, :].astype(float), concentration)
    return jnp.sum(totals * log_fraction, axis=-1) + log_ratio


@jax.jit
def bag_log_prob(
    counts: Int[Array, "*batch recordings steps"], concentration: Float[Array, "*batch steps"]
) -> Float[Array, "*batch"]:
    """log P(counts), where every recording is multinomial in one θ ~ Dirichlet(concentration).

    P = Π_i (n_i! / Π_k a_ik!) · B(concentration + Σ_i a_i) / B(concentration), where a_ik counts
    step k in recording i, n_i is its length, and B is the multivariate Beta function.

    Args:
        counts: ``... × recordings × K`` frame counts a.
        concentration: ``... × K`` positive values.

    Returns:
        A log-probability for each set of recordings.
    """
    counts, concentration = counts.astype(float), concentration.astype(float)
    # The large terms of the multinomial coefficients cancel against the maximum likelihood.
    factorials = jnp.concatenate([counts.sum(-1, keepdims=True), counts], axis=-1)
    signs = np.repeat([1, -1], [1, counts.shape[-1]])
    remainder = jnp.sum(signs * compute_factorial_remainder(factorials), axis=(-2, -1))
    return remainder + _compute_log_likelihood_ratio(counts, concentration)


class StepBag(Prior):
    """Frames for each recording and step, given the recordings' ``lengths``.

    All recordings share one θ, which is what sets this apart from a batch of NumPyro's
    `DirichletMultinomial`. The density is `bag_log_prob`. It has a `mean` and a `variance`.

    Args:
        concentration: ``... × K`` parameters of θ's Dirichlet prior.
        lengths: ``... × recordings`` frame counts. The event shape is ``(recordings, K)``.
        validate_args: whether to check arguments and values, as in NumPyro.

    >>> StepBag(jnp.array([1.0, 3.0]), jnp.array([4, 8])).mean.tolist()
    [[1.0, 3.0], [2.0, 6.0]]
    """

    arg_constraints = {
        "concentration": constraints.independent(constraints.positive, 1),
        "lengths": constraints.independent(constraints.nonnegative_integer, 1),
    }

    def __init__(
        self, concentration: ArrayLike, lengths: ArrayLike, *, validate_args: bool | None = None
    ) -> None:
        self.concentration, self.lengths = jnp.asarray(concentration, float), jnp.asarray(lengths)
        if min(self.concentration.ndim, self.lengths.ndim) < 1:
            raise ValueError("concentration needs a value a step, and lengths a value a recording")
        super().__init__(
            jnp.broadcast_shapes(self.concentration.shape[:-1], self.lengths.shape[:-1]),
            (self.lengths.shape[-1], self.concentration.shape[-1]),
            validate_args=validate_args,
        )

    @constraints.dependent_property(is_discrete=True, event_dim=2)
    def support(self) -> constraints.Constraint:
        return constraints.independent(constraints.multinomial(self.lengths), 1)

    def sample(self, key: PRNGKeyArray | None, sample_shape: tuple[int, ...] = ()) -> Array:
        theta_key, count_key = jr.split(jnp.asarray(key))
        shape = self.shape(sample_shape)
        theta = jr.dirichlet(theta_key, self.concentration, shape[:-2])
        theta = jnp.broadcast_to(theta[..., None, :], shape)
        lengths = jnp.broadcast_to(self.lengths, shape[:-1])
        return jr.multinomial(count_key, lengths, theta).astype(int)

    def _compute_log_prob(self, value: Array) -> Array:
        return bag_log_prob(value, self.concentration)

    @property
    def mean(self) -> Array:
        theta = self.concentration / self.concentration.sum(-1, keepdims=True)
        return self.lengths[..., None] * theta[..., None, :]

    @property
    def variance(self) -> Array:
        concentration = self.concentration[..., None, :]
        total = concentration.sum(-1, keepdims=True)
        others = jnp.sum(concentration[..., None] * (1 - jnp.eye(self.event_shape[1])), axis=-2)
        return self.mean * others / total * (self.lengths[..., None] + total) / (1 + total)
