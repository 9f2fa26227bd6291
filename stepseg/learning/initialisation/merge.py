"""Agglomerative merging of an over-clustering's states."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from stepseg.learning.initialisation.em import fit_whitener
from stepseg.learning.initialisation.views import PackedWindows
from stepseg.models.emissions import compute_class_statistics

_RARITY_EXPONENT = 6.0


class MergeWeights(NamedTuple):
    neighbours: float
    recordings: float
    size_exponent: float = 1.0  # 1 gives Ward's cost. Less lets a large step absorb more.


class MergeTree(NamedTuple):
    """Row i describes the groups after i merges."""

    groups: Int[Array, "merges states"]  # Each state's group, numbered from 0.
    costs: Float[Array, " merges"]  # Of the next merge, with a size exponent of 1.


def _compute_overlap(counts: Array) -> Array:
    """The Bhattacharyya coefficient of each pair of rows."""
    roots = jnp.sqrt(counts / counts.sum(axis=1, keepdims=True))
    return roots @ roots.T


def build_merge_tree(
    windows: PackedWindows,
    responsibilities: Float[Array, "slots states"],
    weights: MergeWeights,
    background: bool,
) -> MergeTree:
    """Greedily merge states by Ward's cost, until one is left.

    The cost is lower for states with the same neighbours in time, and for states that occur in
    different recordings: both indicate one step done in two ways. Background, the last state,
    cheaply absorbs the states that few recordings have, and stays last.
    """
    n_states = responsibilities.shape[1]
    sizes, means, scatter = compute_class_statistics(
        windows.features, responsibilities, windows.scatter
    )
    sums = sizes[:, None] * (means @ fit_whitener(scatter, windows.mask.sum()))
    by_recording = jax.ops.segment_sum(
        responsibilities, windows.recording_index, len(windows.is_real)
    ).T
    labels = responsibilities.argmax(axis=1).reshape(windows.mask.shape)
    is_pair = windows.mask[:-1] * windows.mask[1:]
    transitions = jnp.zeros((n_states, n_states)).at[labels[:-1], labels[1:]].add(is_pair)
    states, identity = jnp.arange(n_states), jnp.eye(n_states)

    def merge_cheapest(carry: tuple, _: None) -> tuple[tuple, MergeTree]:
        roots, sizes, sums, by_recording, transitions = carry
        is_root = roots == states
        means, safe_sizes = sums / (sizes[:, None] + 1e-9), sizes + 1e-9
        products = means @ means.T
        distances = (products.diagonal() + products.diagonal()[:, None] - 2 * products).clip(0)
        pair_sizes = 1 / (1 / safe_sizes + 1 / safe_sizes[:, None])
        jumps = transitions * (1 - identity)
        # A state is its own neighbour too, so two that alternate have the same neighbours.
        links = (
            jumps
            + jnp.diag(jumps.sum(axis=1) / 2)
            + 1e-2 * (jnp.outer(is_root, is_root) + identity)
        )
        same_neighbours = (_compute_overlap(links) + _compute_overlap(links.T)) / 2
        same_recordings = _compute_overlap(by_recording + 1e-3 * windows.is_real)
        factor = jnp.exp(
            weights.recordings * same_recordings - weights.neighbours * same_neighbours
        )
        if background:
            factor = factor.at[-1].set(same_recordings[-1] ** _RARITY_EXPONENT)
        cost = distances * pair_sizes**weights.size_exponent * factor
        is_allowed = (states[:, None] > states) & is_root & is_root[:, None]
        kept, removed = jnp.divmod(jnp.where(is_allowed, cost, jnp.inf).argmin(), n_states)

        def merge_rows(rows: Array) -> Array:
            return rows.at[kept].add(rows[removed]).at[removed].set(0)

        merged = map(merge_rows, (sizes, sums, by_recording, merge_rows(transitions.T).T))
        level = MergeTree(
            (jnp.cumsum(is_root) - 1)[roots], (distances * pair_sizes * factor)[kept, removed]
        )
        return (jnp.where(roots == removed, kept, roots), *merged), level

    return jax.lax.scan(
        merge_cheapest, (states, sizes, sums, by_recording, transitions), length=n_states
    )[1]


def cut_merge_tree(
    responsibilities: Float[Array, "slots states"], tree: MergeTree, n_groups: int
) -> Float[Array, "slots groups"]:
    return responsibilities @ jax.nn.one_hot(tree.groups[-n_groups], n_groups)
