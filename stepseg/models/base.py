"""Validation that the priors share."""

import jax.numpy as jnp
from jax.typing import ArrayLike
from jaxtyping import Array
from numpyro.distributions import Distribution


class Prior(Distribution):
    """A distribution whose ``validate_args`` also checks the event shape of values."""

    def _compute_log_prob(self, value: Array) -> Array:
        raise NotImplementedError

    def log_prob(self, value: ArrayLike, intermediates: list | None = None) -> Array:
        # NumPyro's constraints apply NumPy to NumPy values, which fails on traced parameters.
        value = jnp.asarray(value)
        if not self._validate_args:
            return self._compute_log_prob(value)
        if value.shape[-self.event_dim :] != self.event_shape:
            raise ValueError(
                f"{type(self).__name__} has event shape {self.event_shape}, "
                f"but the value has shape {value.shape}"
            )
        return jnp.where(self._validate_sample(value), self._compute_log_prob(value), -jnp.inf)


def check_event_shapes(p: Distribution, q: Distribution) -> None:
    if p.event_shape != q.event_shape:
        raise ValueError(
            f"kl_divergence needs equal event shapes, got {p.event_shape} and {q.event_shape}"
        )
