"""The Generalized Mallows model of orders (Fligner and Verducci 1986; Sener and Yao 2018, Eq 2).

An order lists steps by position: ``order[i]`` is the step in position ``i``, from 0. With steps
numbered in their central order, step k's inversion count v_k is the number of higher steps before
it. The counts are independent, and v_k takes n = K - k values with P(v_k) = exp(-ρ_k v_k) / ψ.
"""

from itertools import permutations

import jax
import jax.numpy as jnp
import jax.random as jr
import numpy as np
from jax.typing import ArrayLike
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray
from numpyro.distributions import constraints, kl_divergence
from scipy.special import roots_sh_jacobi

from stepseg._utils.permutations import compute_positions, sample_orders
from stepseg.models.base import Prior, check_event_shapes
from stepseg.models.stirling import evaluate_polynomial

MAX_ENUMERATED_STEPS = 9
# 1 / (e^x - 1) = 1 / x - 1 / 2 + x · Σ_i _BERNOULLI_SERIES[i] · x^(2i)
_BERNOULLI_SERIES = (1 / 12, -1 / 720, 1 / 30240, -1 / 1209600, 1 / 47900160)


@jax.custom_jvp
def _compute_log_normaliser(rho: Array, n: Array) -> Array:
    rho = jnp.where(rho == 0, 1e-30, rho)
    return jnp.log1p(jnp.exp(-rho) * (jnp.expm1((1 - n) * rho) / jnp.expm1(-rho)))


# Differentiating the closed form would cancel to noise at small ρ.
_compute_log_normaliser.defjvps(lambda tangent, _, rho, n: -tangent * mean_inversions(rho, n), None)


def log_normaliser(rho: ArrayLike, n: ArrayLike) -> Array:
    """log ψ = log Σ_{v<n} exp(-ρv), elementwise, with finite gradients for all ρ ≥ 0.

    Args:
        rho: dispersions ρ.
        n: the number of values that the inversion count can take; broadcasts against ``rho``.

    Returns:
        log ψ, in the broadcast shape.

    >>> round(float(jnp.exp(log_normaliser(0.0, 4))), 4)
    4.0
    """
    return _compute_log_normaliser(jnp.asarray(rho, float), jnp.asarray(n, float))


def mean_inversions(rho: ArrayLike, n: ArrayLike) -> Array:
    """E[v] = 1 / (e^ρ - 1) - n / (e^(nρ) - 1), elementwise (Eq 4, corrected).

    Args:
        rho: dispersions ρ.
        n: the number of values that the inversion count can take; broadcasts against ``rho``.

    Returns:
        E[v], in the broadcast shape.
    """
    rho, n = jnp.asarray(rho, float), jnp.asarray(n, float)
    near_zero = n * rho < 1  # There the poles 1 / ρ of the two terms cancel.
    safe, small = jnp.where(near_zero, 1.0, rho), jnp.where(near_zero, rho, 0.0)
    first, second = (x * evaluate_polynomial(_BERNOULLI_SERIES, x**2) for x in (small, n * small))
    exact = n * jnp.exp(-n * safe) / jnp.expm1(-n * safe) - jnp.exp(-safe) / jnp.expm1(-safe)
    return jnp.where(near_zero, (n - 1) / 2 + first - n * second, exact)


@jax.jit
def compute_inversion_kl(rho: Array, other_rho: Array, difference: Array, n: Array) -> Array:
    """KL(P(v | rho) ‖ P(v | other_rho)), elementwise, with a small relative error.

    ``difference`` is ``other_rho - rho``, which a caller may know beyond their own precision.
    """
    is_close = jnp.abs(difference) < jnp.minimum(rho / 2 + 2 / n, 1)
    # There the closed form cancels, so integrate its Taylor remainder Δ² ∫ (1 - t) Var(ρ + tΔ) dt.
    nodes, weights = roots_sh_jacobi(5, 2, 1)
    small = jnp.where(is_close, difference, 0.0)
    points = rho[..., None] + small[..., None] * nodes
    _, variance = jax.jvp(
        lambda x: -mean_inversions(x, n[..., None]), (points,), (jnp.ones_like(points),)
    )
    log_ratio = log_normaliser(other_rho, n) - log_normaliser(rho, n)
    closed_form = difference * mean_inversions(rho, n) + log_ratio
    return jnp.where(is_close, small**2 * jnp.sum(weights * variance, axis=-1), closed_form)


def compute_support_sizes(n_steps: int) -> Int[Array, " steps-1"]:
    """n = K, K - 1, ..., 2: how many values each inversion count can take."""
    return jnp.arange(n_steps, 1, -1)


def keep_probability(rho: Float[Array, "*batch steps-1"]) -> Float[Array, "*batch steps-1"]:
    """P(v_k = 0) = 1 / ψ(ρ_k, K - k): the probability that step k precedes all higher steps.

    Args:
        rho: ``... × (K - 1)`` dispersions.

    Returns:
        Probabilities in the same shape.
    """
    return jnp.exp(-log_normaliser(rho, compute_support_sizes(rho.shape[-1] + 1)))


def count_inversions_by_time(times: Int[Array, "*batch steps"]) -> Int[Array, "*batch steps"]:
    """For each step, the number of higher steps with an earlier time."""
    step = jnp.arange(times.shape[-1])
    earlier = times[..., :, None] < times[..., None, :]
    return jnp.sum(earlier & (step[:, None] > step), axis=-2)


def inversion_counts(order: Int[Array, "*batch steps"]) -> Int[Array, "*batch steps-1"]:
    """v_k for k < K - 1; the last step's count is always 0.

    Args:
        order: ``... × K`` permutations.

    Returns:
        ``... × (K - 1)`` counts of the higher steps that precede each step.

    >>> inversion_counts(jnp.array([1, 2, 0])).tolist()
    [2, 0]
    """
    return count_inversions_by_time(jnp.argsort(jnp.asarray(order), axis=-1))[..., :-1]


def order_from_inversions(counts: Int[Array, "*batch steps-1"]) -> Int[Array, "*batch steps"]:
    """The inverse of `inversion_counts`.

    Args:
        counts: ``... × (K - 1)`` inversion counts, with 0 ≤ v_k < K - k.

    Returns:
        ``... × K`` orders.
    """
    return jnp.argsort(compute_positions(_append_zero(counts)), axis=-1)


def _append_zero(values: Array) -> Array:
    return jnp.insert(values, values.shape[-1], 0, axis=-1)


@jax.jit
def mallows_log_prob(
    order: Int[Array, "*batch steps"],
    rho: Float[Array, "*batch steps-1"],
    central_order: Int[Array, "*batch steps"] | None = None,
) -> Float[Array, "*batch"]:
    """log P(order | ρ) = -Σ_k (ρ_k v_k + log ψ(ρ_k, n_k)) (Eq 2).

    k runs over the positions of the central order, and n_k = K - k for a complete order. For an
    incomplete one, the probability is conditional on which steps are present: k, v_k and n_k
    count only those, and each keeps its own ρ.

    Args:
        order: ``... × K`` permutations. An incomplete order is padded at its end with -1.
        rho: ``... × (K - 1)`` dispersions; batch axes broadcast against those of ``order``.
        central_order: ``... × K`` permutations; by default ``0, 1, ..., K - 1``.

    Returns:
        A log-probability for each order.
    """
    order, rho = jnp.asarray(order), jnp.asarray(rho, float)
    n_steps = rho.shape[-1] + 1
    if order.shape[-1] != n_steps:
        raise ValueError(
            f"an order of {order.shape[-1]} steps needs {order.shape[-1] - 1} values "
            f"of rho, got {n_steps - 1}"
        )
    is_match = order[..., None, :] == _resolve_central_order(central_order, n_steps)[..., None]
    present = is_match.any(axis=-1)
    times = jnp.where(present, is_match.argmax(axis=-1), n_steps)
    inversions = jnp.where(present, count_inversions_by_time(times), 0)[..., :-1]
    support_sizes = jnp.where(present, jnp.cumsum(present[..., ::-1], -1)[..., ::-1], 1)[..., :-1]
    return -jnp.sum(rho * inversions + log_normaliser(rho, support_sizes), axis=-1)


def _resolve_central_order(central_order: ArrayLike | None, n_steps: int) -> Array:
    order = jnp.arange(n_steps) if central_order is None else jnp.asarray(central_order)
    if order.shape[-1:] != (n_steps,):
        raise ValueError(
            f"central_order must list {n_steps} steps for {n_steps - 1} values of rho, "
            f"got shape {order.shape}"
        )
    return order


@jax.jit
def _compute_marginals(
    rho: Float[Array, " steps-1"],
) -> tuple[Float[Array, "steps positions"], Float[Array, "steps steps"]]:
    """Around ``0, 1, ..., K - 1``: P(step i is in position j), and P(step j precedes step i)."""
    index = jnp.arange(len(rho) + 1)
    is_possible = index < len(index) - index[:, None]
    count_probs = jax.nn.softmax(-_append_zero(rho)[:, None] * index, where=is_possible)

    def insert_step(positions: Array, step: Array) -> tuple[Array, Array]:
        # A higher step keeps its position if the inserted step's count exceeds that position.
        kept = positions * jnp.sum(count_probs[step] * (index > index[:, None]), axis=-1)
        positions = kept + jnp.roll(positions - kept, 1, axis=-1)
        return positions.at[step].set(count_probs[step]), kept.sum(axis=-1)

    positions, upper = jax.lax.scan(insert_step, jnp.zeros_like(count_probs), index, reverse=True)
    return positions, upper + jnp.tril(1 - upper.T, -1)


_compute_batch_marginals = jnp.vectorize(_compute_marginals, signature="(r)->(k,k),(k,k)")


class _Permutation(constraints.ParameterFreeConstraint):
    is_discrete = True
    event_dim = 1

    def __call__(self, x: Array) -> Bool[Array, "..."]:
        return jnp.all(jnp.sort(x, axis=-1) == jnp.arange(x.shape[-1]), axis=-1)

    def feasible_like(self, prototype: Array) -> Array:
        return jnp.broadcast_to(jnp.arange(prototype.shape[-1]), prototype.shape)


class _PaddedPermutation(_Permutation):
    """Distinct steps, followed by any number of -1."""

    def __call__(self, x: Array) -> Bool[Array, "..."]:
        index = jnp.arange(x.shape[-1])
        n_distinct = jnp.any(x[..., None] == index, axis=-2).sum(axis=-1, keepdims=True)
        return jnp.all((x == -1) == (index >= n_distinct), axis=-1)


class GeneralizedMallows(Prior):
    """Orders of K steps around a central order, given K - 1 dispersions ``rho``.

    ``rho[k]`` belongs to the step ``central_order[k]``. A step with a large ρ precedes the steps
    that follow it in the central order; one with ρ = 0 falls anywhere among them.
    The density is `mallows_log_prob`, which also accepts incomplete orders. `sample`, `mean`,
    `mode`, `entropy`, `kl_divergence` and `enumerate_support` concern complete orders.

    Args:
        rho: ``... × (K - 1)`` non-negative dispersions. The event shape is ``(K,)``.
        central_order: ``... × K`` permutations; by default ``0, 1, ..., K - 1``.
        validate_args: whether to check arguments and values, as in NumPyro.

    >>> uniform = GeneralizedMallows(jnp.zeros(2))
    >>> round(float(jnp.exp(-uniform.log_prob(jnp.array([2, 0, 1])))), 3)
    6.0
    """

    arg_constraints = {
        "rho": constraints.independent(constraints.nonnegative, 1),
        "central_order": _Permutation(),
    }
    support = _PaddedPermutation()
    # NumPyro's automatic enumeration and discrete Gibbs kernels assume scalar values 0, 1, ....
    has_enumerate_support = False

    def __init__(
        self,
        rho: ArrayLike,
        central_order: ArrayLike | None = None,
        *,
        validate_args: bool | None = None,
    ) -> None:
        self.rho = jnp.asarray(rho, float)
        if self.rho.ndim < 1:
            raise ValueError("rho must hold K - 1 dispersions on its last axis, got a scalar")
        self.central_order = _resolve_central_order(central_order, self.rho.shape[-1] + 1)
        super().__init__(
            jnp.broadcast_shapes(self.rho.shape[:-1], self.central_order.shape[:-1]),
            self.central_order.shape[-1:],
            validate_args=validate_args,
        )

    def sample(self, key: PRNGKeyArray | None, sample_shape: tuple[int, ...] = ()) -> Array:
        noise = jr.gumbel(jnp.asarray(key), self.shape(sample_shape) + self.event_shape)
        ranks = sample_orders(_append_zero(self.rho), noise)
        return jnp.take_along_axis(jnp.broadcast_to(self.central_order, ranks.shape), ranks, -1)

    def _compute_log_prob(self, value: Array) -> Array:
        return mallows_log_prob(value, self.rho, self.central_order)

    def enumerate_support(self, expand: bool = True) -> Array:
        """All K! complete orders, in lexicographic order along the first axis."""
        (n_steps,) = self.event_shape
        if n_steps > MAX_ENUMERATED_STEPS:
            raise ValueError(
                f"enumerate_support accepts at most {MAX_ENUMERATED_STEPS} steps, got {n_steps}"
            )
        orders = np.array(list(permutations(range(n_steps))))
        values = jnp.asarray(orders.reshape(-1, *(1 for _ in self.batch_shape), n_steps))
        return jnp.broadcast_to(values, self.shape((len(values),))) if expand else values

    @property
    def mean(self) -> Array:
        """The expected step index in each position."""
        positions, _ = _compute_batch_marginals(self.rho)
        return jnp.sum(self.central_order[..., None] * positions, axis=-2)

    @property
    def mode(self) -> Array:
        return jnp.broadcast_to(self.central_order, self.shape())

    def entropy(self) -> Array:
        n = compute_support_sizes(self.event_shape[0])
        by_step = self.rho * mean_inversions(self.rho, n) + log_normaliser(self.rho, n)
        return jnp.broadcast_to(by_step.sum(axis=-1), self.batch_shape)


@kl_divergence.register(GeneralizedMallows, GeneralizedMallows)
def _compute_mallows_kl(p: GeneralizedMallows, q: GeneralizedMallows) -> Array:
    check_event_shapes(p, q)
    n = compute_support_sizes(p.event_shape[0])
    same_centre_kl = compute_inversion_kl(p.rho, q.rho, q.rho - p.rho, n).sum(axis=-1)

    def compute_penalties(ranks: Array) -> Array:
        """Entry (i, j) is what -log q gains if step j precedes step i, given q's ``ranks``."""
        rho = jnp.sum(q.rho[..., None, :] * (ranks[..., None] == jnp.arange(len(n))), axis=-1)
        return rho[..., None] * (ranks[..., None] < ranks[..., None, :])

    # Steps are indexed by p's central order. The correction is 0 if q has the same one.
    ranks = jnp.argmax(p.central_order[..., None] == q.central_order[..., None, :], axis=-1)
    correction = compute_penalties(ranks) - compute_penalties(jnp.arange(len(n) + 1))
    _, precedence = _compute_batch_marginals(p.rho)
    return same_centre_kl + jnp.sum(precedence * correction, axis=(-2, -1))
