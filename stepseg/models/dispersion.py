"""The conjugate prior of the Mallows dispersions ρ (Sener and Yao 2018, Eqs 3 and 4, corrected)."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import jax.random as jr
import numpy as np
from jax.typing import ArrayLike
from jaxtyping import Array, Float, Int, PRNGKeyArray
from numpyro.distributions import constraints
from scipy.special import roots_sh_legendre

from stepseg.models.base import Prior
from stepseg.models.mallows import (
    compute_inversion_kl,
    compute_support_sizes,
    log_normaliser,
    mean_inversions,
)

_NORMALISER_NODES, _SAMPLING_NODES = 64, 512  # On each side of the mode.
_LOG_DENSITY_RANGE = 20.0  # Quadrature stops where the log-density is this far below its maximum.


def dispersion_log_density(rho: ArrayLike, n: ArrayLike, rho0: ArrayLike, nu0: ArrayLike) -> Array:
    """-ν0 (ρ v0 + log ψ(ρ)), elementwise and unnormalised, for a count with ``n`` values.

    It is the likelihood of ν0 orders that each have v0 inversions, the mean at ρ0; so its mode is
    ρ0, and M observed orders add Σv to ν0·v0 and M to ν0.

    Args:
        rho: dispersions ρ.
        n: the number of values that the inversion count can take, K - k.
        rho0: the mode ρ0.
        nu0: the prior's weight ν0, in orders.

    Returns:
        Log-densities, in the broadcast shape of the arguments.
    """
    return -jnp.asarray(nu0) * (rho * mean_inversions(rho0, n) + log_normaliser(rho, n))


class InversionTotals(NamedTuple):
    """Sufficient statistics for ρ. Those of two sets of orders add up."""

    inversions: Int[Array, " steps-1"]
    support_size_counts: Int[Array, "steps-1 steps"]  # Orders with n = 1, 2, ..., K.


def sum_inversions(
    inversions: Int[Array, "orders steps-1"], support_sizes: Int[Array, "orders steps-1"]
) -> InversionTotals:
    """``support_sizes`` is the number of values that each count could take: K - k in a complete
    order, fewer where steps are absent, and 1 where the order is uninformative."""
    n = jnp.arange(1, inversions.shape[-1] + 2)
    return InversionTotals(inversions.sum(axis=0), jnp.sum(support_sizes[..., None] == n, axis=0))


def build_dispersion_conditional(
    totals: InversionTotals, rho0: ArrayLike, nu0: ArrayLike
) -> Callable[[Array], Array]:
    """The unnormalised log posterior of each ρ_k."""
    total, support_size_counts = totals
    n_steps = support_size_counts.shape[-1]
    n = jnp.arange(1, n_steps + 1)

    def log_prob(rho: Array) -> Array:
        log_psi = jnp.sum(support_size_counts * log_normaliser(rho[:, None], n), axis=-1)
        return (
            dispersion_log_density(rho, compute_support_sizes(n_steps), rho0, nu0)
            - rho * total
            - log_psi
        )

    return log_prob


class _Quadrature(NamedTuple):
    """The mass of exp(-ν0 KL(ρ0 ‖ ρ)): adjacent intervals of ρ, then an exponential tail."""

    edges: Float[Array, "*batch intervals+1"]  # As offsets from ρ0.
    masses: Float[Array, "*batch intervals"]
    log_tail_rate: Float[Array, "*batch"]
    log_total: Float[Array, "*batch"]


@partial(jax.jit, static_argnames="n_nodes")
def _integrate_density(rho0: Array, nu0: Array, n: Array, n_nodes: int) -> _Quadrature:
    """Gauss-Legendre quadrature on each side of the mode, elementwise in the arguments."""
    rho0, nu0, n = (x[..., None, None] for x in jnp.broadcast_arrays(rho0, nu0, n))

    def compute_log_density(offset: Array) -> Array:
        return -nu0 * compute_inversion_kl(rho0, rho0 + offset, offset, n)

    # The sides end at ρ = 0, and where ν0 log ψ(ρ) is below float32's resolution.
    limits = jnp.concatenate([-rho0, 16 + jnp.log1p(nu0)], axis=-2)
    fractions = 0.5 ** np.arange(40)
    is_negligible = compute_log_density(limits * fractions) < -_LOG_DENSITY_RANGE
    limits *= jnp.where(is_negligible, fractions, 1.0).min(axis=-1, keepdims=True)
    nodes, weights = roots_sh_legendre(n_nodes)
    log_density = compute_log_density(limits * np.append(nodes, 1))
    masses = jnp.exp(log_density[..., :-1]) * jnp.abs(limits) * weights
    edges = limits * np.append(0, np.cumsum(weights))

    # The tail's rate is ν0 E[v]. Past ρ0 = 30, E[v] = exp(-ρ0), which may underflow.
    log_mean = jnp.where(
        rho0 > 30, -rho0, jnp.log(mean_inversions(jnp.where(rho0 > 30, 30, rho0), n))
    )
    log_tail_rate = (jnp.log(nu0) + log_mean)[..., 0, 0]
    log_tail_mass = log_density[..., 1, -1] - log_tail_rate
    return _Quadrature(
        jnp.concatenate([edges[..., 0, :0:-1], edges[..., 1, :]], axis=-1),
        jnp.concatenate([masses[..., 0, ::-1], masses[..., 1, :]], axis=-1),
        log_tail_rate,
        jnp.logaddexp(jnp.log(masses.sum(axis=(-2, -1))), log_tail_mass),
    )


class DispersionPrior(Prior):
    """The prior of all K - 1 dispersions, with mode ``rho0`` and the weight of ``nu0`` orders.

    The normaliser has no closed form, so `log_prob` and `sample` use quadrature.
    The unnormalised density is `dispersion_log_density`. It has a `mode`.

    Args:
        n_steps: K. The event shape is ``(K - 1,)``.
        rho0: the mode of each dispersion.
        nu0: the prior's weight, in orders.
        validate_args: whether to check arguments and values, as in NumPyro.

    >>> DispersionPrior(n_steps=4, rho0=2.0).mode.tolist()
    [2.0, 2.0, 2.0]
    """

    arg_constraints = {"rho0": constraints.positive, "nu0": constraints.positive}
    support = constraints.independent(constraints.nonnegative, 1)

    def __init__(
        self,
        n_steps: int,
        rho0: ArrayLike = 1.0,
        nu0: ArrayLike = 1.0,
        *,
        validate_args: bool | None = None,
    ) -> None:
        self.rho0, self.nu0 = jnp.broadcast_arrays(
            jnp.asarray(rho0, float), jnp.asarray(nu0, float)
        )
        super().__init__(self.rho0.shape, (n_steps - 1,), validate_args=validate_args)

    def _get_step_parameters(self) -> tuple[Array, Array, Array]:
        """ρ0, ν0 and the support sizes n, which broadcast to ``... × (K - 1)``."""
        n = compute_support_sizes(self.event_shape[0] + 1)
        return self.rho0[..., None], self.nu0[..., None], n

    def sample(self, key: PRNGKeyArray | None, sample_shape: tuple[int, ...] = ()) -> Array:
        rho0, nu0, n = self._get_step_parameters()
        edges, masses, log_tail_rate, log_total = _integrate_density(rho0, nu0, n, _SAMPLING_NODES)
        cdf = jnp.cumulative_sum(masses, axis=-1, include_initial=True)
        cdf *= jnp.exp(-log_total)[..., None]
        uniform, tail_uniform = jr.uniform(jnp.asarray(key), self.shape((2, *sample_shape)))
        offset = jnp.vectorize(jnp.interp, signature="(),(g),(g)->()")(uniform, cdf, edges)
        tail_offset = jnp.exp(jnp.log(-jnp.log1p(-tail_uniform)) - log_tail_rate)
        rho = rho0 + offset + jnp.where(uniform > cdf[..., -1], tail_offset, 0.0)
        return jnp.clip(rho, jnp.finfo(rho.dtype).tiny, jnp.finfo(rho.dtype).max)

    def marginal_log_prob(self, value: ArrayLike) -> Array:
        """The log-density of each dispersion alone."""
        rho, (rho0, nu0, n) = jnp.asarray(value, float), self._get_step_parameters()
        # Relative to the mode, the log-density stays small however large ν0 is.
        log_density = -nu0 * compute_inversion_kl(rho0, rho, rho - rho0, n)
        return log_density - _integrate_density(rho0, nu0, n, _NORMALISER_NODES).log_total

    def _compute_log_prob(self, value: Array) -> Array:
        return self.marginal_log_prob(value).sum(axis=-1)

    @property
    def mode(self) -> Array:
        return jnp.broadcast_to(self.rho0[..., None], self.shape())
