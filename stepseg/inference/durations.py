"""Sum over a step's duration d, weighted by 1/d!, in log space and in float32.

The sum is a Toeplitz matrix product, but its terms span thousands of nats, so one scale for a whole
message would underflow. Each pair of a tile of starts and a later tile of ends gets a scale of
its own instead: across a pair the weights change by few enough nats that whatever underflows is
negligible.
"""

from collections.abc import Callable
from functools import reduce, wraps

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float
from scipy.special import gammaln

TILE_SIZE = 8
LOG_ZERO = -1e30  # Finite, so that differences of it are not NaN.
_NEGLIGIBLE = -75.0  # `exp` is several times slower where it underflows.
# Across a pair of tiles, weights fall by up to 100 nats. Offset, they use float32's upper range.
_OFFSET = 40.0


def _prevent_fusion(function: Callable[..., Array]) -> Callable[..., Array]:
    """Compile ``function`` apart from its caller. It must return the shape of its first argument.

    On a CPU, XLA copies the caller's slices and sums into each of the function's loops, which then
    do not vectorise and take five times as long. It fuses across a barrier, but not into a branch.
    """

    @wraps(function)
    def call(*arrays: Array) -> Array:
        if jax.default_backend() != "cpu":
            return function(*arrays)
        always = jax.lax.optimization_barrier(jnp.array(True))
        return jax.lax.cond(always, function, lambda first, *_: first, *arrays)

    return call


def floored_exp(x: Array) -> Array:
    return jnp.exp(jnp.maximum(x, _NEGLIGIBLE))


@_prevent_fusion
def log_add(a: Array, b: Array) -> Array:
    """`logaddexp` without its `log1p`, which XLA does not vectorise."""
    return jnp.maximum(a, b) + jnp.log(1 + floored_exp(-jnp.abs(a - b)))


def log_duration_weights(size: int) -> Float[np.ndarray, "start end"]:
    """-log (end - start)!"""
    duration = np.arange(size) - np.arange(size)[:, None]
    return np.where(duration >= 0, -gammaln(np.abs(duration) + 1), LOG_ZERO)


@_prevent_fusion
def convolve_durations(message: Float[Array, "start batch"]) -> Float[Array, "end batch"]:
    """log Σ_start exp(message[start]) / (end - start)!. The length is a multiple of TILE_SIZE."""
    size, n_tiles = len(message), len(message) // TILE_SIZE
    log_weights = log_duration_weights(size).T.reshape(n_tiles, TILE_SIZE, n_tiles, TILE_SIZE)
    tiles = message.reshape(n_tiles, TILE_SIZE, -1)

    earlier = np.tri(n_tiles, k=-1, dtype=bool)[:, None, :, None]
    heaviest = np.where(earlier, log_weights[:, :1, :, -1:], LOG_ZERO)
    weights = np.exp(np.where(earlier, log_weights - heaviest + _OFFSET, LOG_ZERO))
    peaks = tiles.max(axis=1)
    scales = peaks + heaviest[:, 0]
    top = scales.max(axis=1, keepdims=True)
    scaled = floored_exp(scales - top + _OFFSET)[:, :, None] * floored_exp(tiles - peaks[:, None])
    far = jnp.matmul(
        weights.reshape(n_tiles, TILE_SIZE, size),
        scaled.reshape(n_tiles, size, -1),
        precision="highest",
    )

    # Starts in the end's own tile may lie after it, so they are summed term by term.
    terms = [
        tiles[:, start, None] + log_weights[0, :, 0, start, None] for start in range(TILE_SIZE)
    ]
    terms.append(jnp.log(far) - 2 * _OFFSET + top)
    top = reduce(jnp.maximum, terms)
    total = top + jnp.log(sum(floored_exp(term - top) for term in terms))
    return jnp.maximum(total, LOG_ZERO).reshape(message.shape)
