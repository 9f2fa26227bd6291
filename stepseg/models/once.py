"""Sener and Yao's temporal model: each step is one segment, and Mallows orders the segments.

A recording draws a step for each foreground frame from θ, which gives the bag's counts, and lays
the steps out in its order. A step with no frames is skipped, but still has a position in the order.
"""

from typing import NamedTuple

import jax.numpy as jnp
from jaxtyping import Array, Bool, Int


class Priors(NamedTuple):
    """The hyperparameters, with the paper's values."""

    rho0: float = 1.0
    nu0: float = 0.1
    theta0: float = 0.1
    alpha: float = 0.2  # P(foreground) ~ Beta(α, β)
    beta: float = 0.2


def assemble_labels(
    counts: Int[Array, " steps"], order: Int[Array, " steps"], foreground: Bool[Array, " frames"]
) -> Int[Array, " frames"]:
    """z from the bag, the order and the mask. Background frames get the label K.

    >>> mask = jnp.array([True, False, True, True])
    >>> assemble_labels(jnp.array([2, 1]), jnp.array([1, 0]), mask).tolist()
    [1, 2, 0, 0]
    """
    position = jnp.sum(jnp.cumsum(foreground)[:, None] > jnp.cumsum(counts[order])[:-1], axis=-1)
    return jnp.where(foreground, order[position], len(order))
