"""Free initialisations, which assume no order: k-means, EM, merging to K, and EM again."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int

from stepseg._utils.jit import jit_compile
from stepseg.learning.initialisation.em import run_sticky_em
from stepseg.learning.initialisation.kmeans import SAMPLE_SIZE, SEED_TRIALS, run_kmeans
from stepseg.learning.initialisation.merge import MergeWeights, build_merge_tree, cut_merge_tree
from stepseg.learning.initialisation.views import SMOOTHING_SCALES, PackedWindows, View
from stepseg.learning.settings import LearningSettings

_TEMPERING_BEFORE_MERGE, _TEMPERING_AFTER_MERGE = (
    np.linspace(0.7, 0.55, 3),
    np.linspace(0.5, 0.35, 4),
)
_VISITS_PER_STEP = 0.3  # What EM's chain expects. Few, so that it is sticky.
_BACKGROUND_FRACTIONS = (0.1, 0.7)
_MAX_EXTRA_STATES = 100  # Merging costs the fourth power of the states.


class Seed(NamedTuple):
    """All that differs between initialisations. Settings that no data could choose vary too."""

    sample: Int[Any, " sample"]
    uniforms: Float[Any, "states trials"]
    is_step: Bool[Any, " slots"]  # False where background starts.
    smoothing: int
    clip: float
    exit_probability: float
    merge_weights: MergeWeights


class OverClustering(NamedTuple):
    states: Int[np.ndarray, " windows"]
    groups: Int[np.ndarray, "merges states"]
    costs: Float[np.ndarray, " merges"]


def _draw_seeds(
    rng: np.random.Generator,
    view: View,
    n_states: int,
    n_steps: int,
    novelty: np.ndarray | None,
    settings: LearningSettings,
) -> list[Seed]:
    n_seeds, slots = settings.initialisations, view.unpack(np.arange(len(view.packed.features)))
    clips = view.clip * rng.permutation(np.geomspace(2 / 3, 3 / 2, n_seeds))
    exponents = rng.permutation(np.linspace(1, 0.75, n_seeds))
    exit_probability = _VISITS_PER_STEP * min(n_steps / float(np.median(view.lengths)), 1.0)
    seeds = []
    for index in range(n_seeds):
        is_step = (
            np.ones(len(slots), bool)
            if novelty is None
            else novelty <= 1 - rng.uniform(*_BACKGROUND_FRACTIONS)
        )
        sample, uniforms = (
            rng.choice(slots[is_step], SAMPLE_SIZE),
            rng.random((n_states, SEED_TRIALS), np.float32),
        )
        weights = MergeWeights(
            settings.neighbour_weight, settings.recording_weight, exponents[index]
        )
        smoothing = index % len(SMOOTHING_SCALES)
        seeds.append(
            Seed(
                sample,
                uniforms,
                view.pack(is_step),
                smoothing,
                clips[index],
                exit_probability,
                weights,
            )
        )
    return seeds


@jit_compile("n_labels", "background")
def _run_free_batch(
    windows: PackedWindows, directions: Array, seeds: Seed, n_labels: int | None, background: bool
) -> Array | tuple[Array, ...]:
    """``seeds`` has a leading axis of initialisations. Without ``n_labels``, stop at the tree."""

    def run_one(seed: Seed) -> Array | tuple[Array, ...]:
        def run_em(responsibilities: Array, temperings: np.ndarray) -> Array:
            chain = jnp.asarray(seed.exit_probability), jnp.asarray(seed.clip)
            return run_sticky_em(
                windows, responsibilities, jnp.asarray(temperings), *chain, background
            )

        points = directions[seed.smoothing]
        clusters = run_kmeans(points, points[seed.sample], seed.uniforms) * seed.is_step[:, None]
        if background:
            clusters = jnp.column_stack([clusters, windows.mask.ravel() - seed.is_step])
        states = run_em(clusters, _TEMPERING_BEFORE_MERGE)
        tree = build_merge_tree(windows, states, seed.merge_weights, background)
        if n_labels is None:
            return states.argmax(axis=1), *tree
        return run_em(cut_merge_tree(states, tree, n_labels), _TEMPERING_AFTER_MERGE)

    return jax.vmap(run_one)(seeds)


def run_free_initialisations(
    rng: np.random.Generator,
    view: View,
    n_steps: int,
    settings: LearningSettings,
    novelty: Float[np.ndarray, " windows"] | None = None,
) -> list[Float[np.ndarray, "windows labels"]]:
    """Given ``novelty``, one more label is background, and starts from the most novel windows."""
    n_states, background = (
        min(settings.states_per_step * n_steps, n_steps + _MAX_EXTRA_STATES),
        novelty is not None,
    )
    seeds = _draw_seeds(rng, view, n_states, n_steps, novelty, settings)
    windows, directions = view.packed, view.packed_directions
    results = view.run_batch(
        lambda x: _run_free_batch(windows, directions, x, n_steps + background, background),
        seeds,
        n_states,
    )
    return [view.unpack(x) for x in results]


def run_over_clusterings(
    rng: np.random.Generator,
    view: View,
    n_states: int,
    n_steps: int,
    settings: LearningSettings,
    novelty: Float[np.ndarray, " windows"] | None = None,
) -> list[OverClustering]:
    """The first half of free initialisations. ``n_steps`` only sets the exit probability."""
    seeds = _draw_seeds(rng, view, n_states, n_steps, novelty, settings)
    windows, directions = view.packed, view.packed_directions
    results = view.run_batch(
        lambda x: _run_free_batch(windows, directions, x, None, novelty is not None),
        seeds,
        n_states,
    )
    return [OverClustering(view.unpack(states), *tree) for states, *tree in results]
