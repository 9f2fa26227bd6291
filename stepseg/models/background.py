"""The Beta-Bernoulli background: which frames belong to a step (Sener and Yao 2018, §4.3)."""

import jax.numpy as jnp
import jax.random as jr
from jax.typing import ArrayLike
from jaxtyping import Array, PRNGKeyArray
from numpyro.distributions import constraints, kl_divergence

from stepseg.models.bag import bag_log_prob, log_polya
from stepseg.models.base import Prior, check_event_shapes


def foreground_log_prob(mask: ArrayLike, alpha: ArrayLike, beta: ArrayLike) -> Array:
    """log P(mask) over its last axis, with P(foreground) ~ Beta(α, β) integrated out.

    P = B(α + foreground frames, β + background frames) / B(α, β).

    Args:
        mask: ``... × frames``, 1 for foreground and 0 for background.
        alpha: the prior count of foreground, α.
        beta: the prior count of background, β.

    Returns:
        A log-probability for each mask.
    """
    mask = jnp.asarray(mask)
    foreground = mask.sum(-1)
    totals = jnp.stack([foreground, mask.shape[-1] - foreground], axis=-1)
    return log_polya(totals, jnp.stack(jnp.broadcast_arrays(alpha, beta), axis=-1).astype(float))


class ForegroundMask(Prior):
    """A mask of ``n_frames`` frames, 1 for foreground, that share one rate ~ Beta(α, β).

    The density is `foreground_log_prob`. It has a `mean`, a `variance` and a `mode`. Its `entropy`
    and `kl_divergence` are sums over the ``n_frames + 1`` possible foreground counts.

    Args:
        alpha: the prior count of foreground, α.
        beta: the prior count of background, β.
        n_frames: the length of the mask. The event shape is ``(n_frames,)``.
        validate_args: whether to check arguments and values, as in NumPyro.

    >>> round(float(jnp.exp(ForegroundMask(3.0, 1.0, 1).log_prob(jnp.array([1])))), 3)
    0.75
    """

    arg_constraints = {"alpha": constraints.positive, "beta": constraints.positive}
    support = constraints.independent(constraints.boolean, 1)

    def __init__(
        self, alpha: ArrayLike, beta: ArrayLike, n_frames: int, *, validate_args: bool | None = None
    ) -> None:
        self.alpha, self.beta = jnp.broadcast_arrays(
            jnp.asarray(alpha, float), jnp.asarray(beta, float)
        )
        super().__init__(self.alpha.shape, (n_frames,), validate_args=validate_args)

    def sample(self, key: PRNGKeyArray | None, sample_shape: tuple[int, ...] = ()) -> Array:
        rate_key, mask_key = jr.split(jnp.asarray(key))
        rate = jr.beta(rate_key, self.alpha, self.beta, sample_shape + self.batch_shape)
        return jr.bernoulli(mask_key, rate[..., None], self.shape(sample_shape)).astype(int)

    def _compute_log_prob(self, value: Array) -> Array:
        return foreground_log_prob(value, self.alpha, self.beta)

    def _repeat_over_frames(self, value: Array) -> Array:
        return jnp.broadcast_to(value[..., None], self.shape())

    @property
    def mean(self) -> Array:
        return self._repeat_over_frames(self.alpha / (self.alpha + self.beta))

    @property
    def variance(self) -> Array:
        return self.mean * (self.beta / (self.alpha + self.beta))[..., None]

    @property
    def mode(self) -> Array:
        # The log-probability is convex in the foreground count, so a constant mask maximises it.
        return self._repeat_over_frames(self.alpha >= self.beta).astype(int)

    def _tabulate_log_probs(self) -> tuple[Array, Array]:
        """For each foreground count, the log-probabilities of that count and of one such mask."""
        foreground = jnp.arange(self.event_shape[0] + 1)
        totals = jnp.stack([foreground, foreground[::-1]], axis=-1)
        concentration = jnp.stack([self.alpha, self.beta], axis=-1)[..., None, :]
        return bag_log_prob(totals[:, None], concentration), log_polya(totals, concentration)

    def entropy(self) -> Array:
        count_log_prob, mask_log_prob = self._tabulate_log_probs()
        return -jnp.sum(jnp.exp(count_log_prob) * mask_log_prob, axis=-1)


@kl_divergence.register(ForegroundMask, ForegroundMask)
def _compute_mask_kl(p: ForegroundMask, q: ForegroundMask) -> Array:
    check_event_shapes(p, q)
    log_p, log_q = p._tabulate_log_probs()[0], q._tabulate_log_probs()[0]
    return jnp.sum(jnp.exp(log_p) * (log_p - log_q), axis=-1)
