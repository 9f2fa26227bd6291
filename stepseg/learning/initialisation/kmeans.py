"""Initial clusters, by k-means on a sample of windows."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

SAMPLE_SIZE = 2048
SEED_TRIALS = 3
ROUNDS = 15


def run_kmeans(
    windows: Float[Array, "windows dims"],
    sample: Float[Array, "sample dims"],
    uniforms: Float[Array, "clusters trials"],
) -> Float[Array, "windows clusters"]:
    """One-hot clusters of unit vectors: greedy k-means++ on ``sample``, then Lloyd's rounds."""

    def add_centre(distance: Array, uniforms: Array) -> tuple[Array, Array]:
        cdf = jnp.cumsum(distance)
        trials = sample[jnp.sum(cdf[:-1] < uniforms[:, None] * cdf[-1], axis=-1)]
        distances = jnp.minimum(distance, (2 - 2 * trials @ sample.T).clip(0))
        best = jnp.argmin(distances.sum(axis=-1))
        return distances[best], trials[best]

    def assign_clusters(points: Array, centres: Array) -> Array:
        closeness = points @ centres.T - 0.5 * jnp.sum(centres**2, axis=-1)
        return jax.nn.one_hot(jnp.argmax(closeness, axis=-1), len(centres))

    def update_centres(_: int, centres: Array) -> Array:
        members = assign_clusters(sample, centres)
        return (members.T @ sample + 1e-3 * centres) / (members.sum(axis=0)[:, None] + 1e-3)

    centres = jax.lax.scan(add_centre, jnp.full(len(sample), 1e3), uniforms)[1]
    return assign_clusters(windows, jax.lax.fori_loop(0, ROUNDS, update_centres, centres))
