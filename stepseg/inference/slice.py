"""Slice sampling by shrinkage (Neal 2003, §4.2)."""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import jax.random as jr
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

MAX_SHRINKS = 40  # Enough to reach float32's resolution. Giving up and staying is reversible too.


class SliceInfo(NamedTuple):
    n_shrinks: Int[Array, ""]


class _Search(NamedTuple):
    n_shrinks: Int[Array, ""]
    accepted: Bool[Array, " coordinates"]
    position: Float[Array, " coordinates"]
    lower: Float[Array, " coordinates"]
    upper: Float[Array, " coordinates"]


def slice_step(
    key: PRNGKeyArray,
    position: Float[Array, " coordinates"],
    log_prob_fn: Callable[[Array], Array],
) -> tuple[Float[Array, " coordinates"], SliceInfo]:
    """Move independent positive coordinates; ``log_prob_fn`` gives a log-density for each.

    The search runs over u = x / (1 + x) and starts from the whole of (0, 1). So there is no width
    to tune, and one step crosses a long tail as easily as a narrow peak.

    Args:
        key: a PRNG key.
        position: the current values, all positive.
        log_prob_fn: maps a vector like ``position`` to each coordinate's unnormalised log-density.

    Returns:
        The new position, and the number of times that the slowest interval shrank.
    """
    uniforms = jr.uniform(key, (MAX_SHRINKS + 1, *position.shape), position.dtype)

    def log_prob_of_u(x: Array) -> Array:
        return log_prob_fn(x) + 2 * jnp.log1p(x)

    level = log_prob_of_u(position) + jnp.log1p(-uniforms[-1])
    start = position / (1 + position)

    def shrink(search: _Search) -> _Search:
        u = search.lower + uniforms[search.n_shrinks] * (search.upper - search.lower)
        x = u / (1 - u)
        inside = (u > 0) & (u < 1) & (log_prob_of_u(x) >= level)
        return _Search(
            search.n_shrinks + 1,
            search.accepted | inside,
            jnp.where(inside & ~search.accepted, x, search.position),
            jnp.where(u < start, u, search.lower),
            jnp.where(u < start, search.upper, u),
        )

    zeros = jnp.zeros_like(position)
    search = jax.lax.while_loop(
        lambda search: ~search.accepted.all() & (search.n_shrinks < MAX_SHRINKS),
        shrink,
        _Search(jnp.asarray(0), zeros.astype(bool), position, zeros, zeros + 1),
    )
    return search.position, SliceInfo(search.n_shrinks)
