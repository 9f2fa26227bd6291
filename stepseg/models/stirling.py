"""The two parts of a ratio of Gamma functions, each free of cancellation in float32.

With log Γ(x) = x log x - x + r(x), the remainders r are small, and the large terms of a ratio
combine into deviances, which are all non-negative (the saddle-point form of the binomial density).
"""

import math

import jax
import jax.numpy as jnp
from jaxtyping import Array


def evaluate_polynomial(coefficients: tuple[float, ...], x: Array) -> Array:
    """Σ_i coefficients[i] · x^i. Unlike `jnp.polyval`, it traces no loop."""
    total = coefficients[-1] * x + coefficients[-2]
    for coefficient in reversed(coefficients[:-2]):
        total = total * x + coefficient
    return total


def compute_gamma_remainder(x: Array) -> Array:
    """r(x) = log Γ(x) - x log x + x, for x > 0."""
    is_small = x < 4  # There the series is evaluated at x + 4, and Γ's recurrence corrects it.
    small, z = jnp.where(is_small, x, 1.0), jnp.where(is_small, x + 4, x)
    series = evaluate_polynomial((1 / 12, -1 / 360, 1 / 1260, -1 / 1680), (1 / z) ** 2) / z
    rising_factorial = (small + 1) * (small + 2) * (small + 3)
    recurrence = (small + 4) * jnp.log(z) - (small + 1) * jnp.log(small) - jnp.log(rising_factorial)
    return (math.log(2 * math.pi) - jnp.log(z)) / 2 + series + is_small * (recurrence - 4)


def compute_factorial_remainder(n: Array) -> Array:
    """log n! - n log n + n, for n ≥ 0."""
    positive = jnp.where(n > 0, n, 1.0)
    return jnp.where(n > 0, compute_gamma_remainder(positive) + jnp.log(positive), 0.0)


def compute_deviance(observed: Array, expected: Array, residual: Array) -> Array:
    """x log(x / e) - (x - e), given a ``residual`` x - e more accurate than their difference."""
    is_positive = observed > 0
    # The deviance is homogeneous. At unit scale, its derivatives neither overflow nor underflow.
    scale = jax.lax.stop_gradient(jnp.where(is_positive, observed + expected, 1.0))
    x, e = (jnp.where(is_positive, value / scale, 1.0) for value in (observed, expected))
    ratio = residual / scale / (x + e)
    is_close = jnp.abs(ratio) < 0.25
    ratio = jnp.where(is_close, ratio, 0.0)
    # log(x / e) = 2 artanh(ratio), and the first term of that series cancels analytically.
    artanh_tail = ratio**3 * evaluate_polynomial(tuple(1 / k for k in range(3, 15, 2)), ratio**2)
    close = residual * ratio + 2 * observed * artanh_tail
    distant = observed * (jnp.log(x) - jnp.log(e)) - residual
    return jnp.where(is_positive, jnp.where(is_close, close, distant), expected)
