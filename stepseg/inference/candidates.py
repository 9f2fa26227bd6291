"""The Markov chain, pruned to each window's candidate labels and tabulated for sampling paths.

Without pruning, the sampler can raise the Mallows prior by inserting very short visits, and chains
get stuck on them. With it, a path is a sequence of *slots* into the candidates, and the cost of
sampling one does not depend on the number of steps.
"""

from collections.abc import Iterable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int

from stepseg._utils.arrays import AnyArray
from stepseg.inference.markov import choose_chunk_length

MAX_CANDIDATES = 4
MIN_RELATIVE_PROBABILITY = 0.05


class Candidates(NamedTuple):
    labels: Int[AnyArray, "*windows slots"]  # The most probable first.
    likelihood: Float[AnyArray, "*windows slots"]  # 0 in an unused slot.


class PrunedChain(NamedTuple):
    labels: Int[Array, "slots time lanes"]
    is_used: Bool[Array, "slots time lanes"]
    # The log of a transition's weight times the likelihood at its destination.
    log_weights: Float[Array, "from to time lanes"]
    # P(slot at t ≤ to | slot at t - 1 = from), given all of the lane's windows.
    cdf: Float[Array, "from to time lanes"]


def select_candidates(
    log_likelihood: Float[np.ndarray, "windows labels"],
    marginals: Float[np.ndarray, "windows labels"],
) -> tuple[Candidates, Float[np.ndarray, "windows labels"]]:
    """Each window's most probable labels, and the marginal probability of each pruned label."""
    labels = np.argsort(-marginals, axis=1, kind="stable")[:, :MAX_CANDIDATES].astype(np.int32)
    index = np.arange(len(labels))[:, None], labels
    is_used = marginals[index] >= MIN_RELATIVE_PROBABILITY * marginals[index][:, :1]
    likelihood = np.exp(log_likelihood[index] - log_likelihood.max(axis=1, keepdims=True))
    pruned_probability = marginals.copy()
    pruned_probability[index] *= ~is_used
    return Candidates(labels, (likelihood * is_used).astype(np.float32)), pruned_probability


def build_pruned_chain(
    candidates: Candidates, transitions: Float[Array, "labels labels"]
) -> PrunedChain:
    """Backward filtering. Every lane must start with a window that has one candidate."""
    labels, likelihood = map(jnp.asarray, candidates)
    previous = jnp.roll(labels, 1, axis=0)
    weights = transitions[previous[..., :, None], labels[..., None, :]] * likelihood[..., None, :]

    def step(future: Array, weight: Array) -> tuple[Array, Array]:
        cumulative = jnp.cumsum(weight * future[:, None, :], axis=-1)
        total = cumulative[..., -1]
        return total / total.sum(axis=-1, keepdims=True), cumulative

    cumulative = jax.lax.scan(step, jnp.ones_like(likelihood[0]), weights, reverse=True)[1]
    # The comparison gives exactly 1 from the last used slot on, however the division rounds.
    total = cumulative[..., -1:]
    cdf = jnp.where(cumulative >= total, 1.0, cumulative / total)
    return PrunedChain(
        jnp.moveaxis(labels, -1, 0),
        jnp.moveaxis(likelihood > 0, -1, 0),
        jnp.moveaxis(jnp.log(weights), (-2, -1), (0, 1)),
        jnp.moveaxis(cdf, (-2, -1), (0, 1)),
    )


def sample_slots(
    uniforms: Float[Array, "time lanes"], chain: PrunedChain
) -> Int[Array, "time lanes"]:
    """Forward sampling: an exact draw of every lane's path.

    Each window's transition from every slot is drawn first, in parallel, and packed into one
    integer. These maps compose, so only about 2√time steps are sequential.
    """
    slots = range(len(chain.labels))
    n_bits = len(slots).bit_length()
    n_time, n_lanes = uniforms.shape

    def apply_map(packed: Array, slot: Array | int) -> Array:
        return (packed >> (n_bits * slot)) & (2**n_bits - 1)

    def pack_map(targets: Iterable[Array | int]) -> Array:
        return jnp.asarray(sum(to << (n_bits * slot) for slot, to in enumerate(targets)), jnp.int32)

    def compose_maps(prefix: Array, packed: Array) -> tuple[Array, Array]:
        prefix = pack_map(apply_map(packed, apply_map(prefix, slot)) for slot in slots)
        return prefix, prefix

    maps = pack_map(sum(uniforms >= edge for edge in row[:-1]) for row in chain.cdf)
    maps = jnp.broadcast_to(maps, uniforms.shape)  # With one label, it is a constant.
    maps = maps.reshape(-1, choose_chunk_length(n_time), n_lanes).swapaxes(0, 1)
    across, within = jax.lax.scan(compose_maps, jnp.full_like(maps[0], pack_map(slots)), maps)
    incoming = jax.lax.scan(
        lambda slot, packed: (apply_map(packed, slot), slot), jnp.zeros(n_lanes, jnp.int32), across
    )[1]
    return apply_map(within, incoming).swapaxes(0, 1).reshape(n_time, n_lanes)


def gather_slots(table: Iterable[Array], slots: Int[Array, "time lanes"]) -> Array:
    """Each window's entry of a ``slots × time × lanes`` table."""
    return jax.lax.select_n(slots, *table)


def path_log_prob(slots: Int[Array, "time lanes"], chain: PrunedChain) -> Float[Array, ""]:
    """The Markov chain's log joint of a path and the data."""
    by_source = (gather_slots(row, slots) for row in chain.log_weights)
    return gather_slots(by_source, jnp.roll(slots, 1, axis=0))[1:].sum()
