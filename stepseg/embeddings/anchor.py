"""The anchor embedding and its ranking loss (Sener and Yao 2018, §4.1)."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import jax.random as jr
import numpy as np
import optax
from jax.typing import ArrayLike
from jaxtyping import Array, Float, Int, PRNGKeyArray

from stepseg._utils.arrays import AnyArray
from stepseg._utils.jit import jit_compile

_CHUNK = 50  # Updates whose random numbers are drawn in one call, which is much faster.


class AnchorEmbedding(NamedTuple):
    """Maps features into a latent space that holds one anchor for each step."""

    projection: Float[AnyArray, "dims latent"]  # W_f, transposed.
    anchors: Float[AnyArray, "latent steps"]  # W_a

    def transform(self, features: Float[AnyArray, "rows dims"]) -> Float[AnyArray, "rows steps"]:
        """Each row's similarity to each anchor, F = W_aᵀ W_f X (Eq 7)."""
        return features @ (self.projection @ self.anchors)


class TrainingSettings(NamedTuple):
    batch: int
    margin: float
    l2: float
    learning_rate: float
    momentum: float | None  # With None, Adam with cosine decay replaces SGD.
    dropout: float


def ranking_loss(
    embedding: AnchorEmbedding,
    features: Float[Array, "rows dims"],
    labels: Int[Array, " rows"],
    margin: float,
    l2: float,
) -> Float[Array, ""]:
    """Eq 8, as a mean over rows: Σ_{k ≠ k*} max(0, f_k - f_k* + Δ) + γ‖W‖², with k* the label."""
    scores = embedding.transform(features)
    own = jax.nn.one_hot(labels, scores.shape[-1])
    hinge = jax.nn.relu(scores - jnp.sum(own * scores, axis=-1, keepdims=True) + margin)
    return jnp.sum(hinge * (1 - own)) / len(labels) + l2 * optax.tree.norm(embedding, squared=True)


@jit_compile("training")
def train_anchors(
    key: PRNGKeyArray,
    initial: AnchorEmbedding,
    features: Float[Array, "rows dims"],
    labels: Int[Array, " rows"],
    n_rows: int,
    n_updates: int,
    training: TrainingSettings,
) -> AnchorEmbedding:
    """Minimise the ranking loss over random batches of the first ``n_rows`` rows."""

    def compute_learning_rate(count: ArrayLike) -> Array:
        return training.learning_rate * jnp.cos(jnp.pi / 2 * count / n_updates) ** 2

    optimiser = optax.adam(compute_learning_rate)
    if training.momentum is not None:
        optimiser = optax.sgd(training.learning_rate, training.momentum)
    n_masks = features.shape[1] if training.dropout else 0

    def draw_bits(index: Array) -> Array:
        return jr.bits(jr.fold_in(key, index), (training.batch, 1 + n_masks), "uint32")

    def update(carry: tuple, bits: Array) -> tuple:
        embedding, state = carry
        batch = bits[:, 0] % jnp.uint32(n_rows)
        inputs = features[batch]
        if training.dropout:
            inputs *= (bits[:, 1:] >= np.uint32(training.dropout * 2**32)) / (1 - training.dropout)
        gradient = jax.grad(ranking_loss)(
            embedding, inputs, labels[batch], training.margin, training.l2
        )
        updates, state = optimiser.update(gradient, state)
        return optax.apply_updates(embedding, updates), state

    def run_chunk(chunk: Array, carry: tuple) -> tuple:
        bits = jax.vmap(draw_bits)(chunk * _CHUNK + jnp.arange(_CHUNK))
        size = jnp.minimum(_CHUNK, n_updates - chunk * _CHUNK)
        return jax.lax.fori_loop(0, size, lambda index, carry: update(carry, bits[index]), carry)

    n_chunks = -(-n_updates // _CHUNK)
    return jax.lax.fori_loop(0, n_chunks, run_chunk, (initial, optimiser.init(initial)))[0]
