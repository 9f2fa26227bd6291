"""Ordered initialisations, which assume that every recording follows one sequence of slots."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from stepseg._utils.jit import jit_compile
from stepseg.learning.initialisation.em import compute_log_likelihood, smooth_scores
from stepseg.learning.initialisation.merge import MergeWeights, build_merge_tree, cut_merge_tree
from stepseg.learning.initialisation.views import PackedWindows, View
from stepseg.learning.settings import LearningSettings
from stepseg.learning.step_model import temper_and_clip

_ANNEALING = np.minimum(np.arange(1, 17) / 14, 1)
_SKIP_PROBABILITY = 0.01
_MAX_STATES = 144  # A round's cost is quadratic in them.


class Chain(NamedTuple):
    """A left-to-right chain. A phase is several tied states, so durations are not geometric."""

    transitions: Float[np.ndarray, "states+1 states+1"]
    phase_of_state: Int[np.ndarray, " states"]
    n_phases: int
    tempering: float
    clip: float
    merge_weights: MergeWeights


def compute_relative_times(
    lengths: Int[np.ndarray, " recordings"],
) -> Float[np.ndarray, " windows"]:
    return np.concatenate([(np.arange(n, dtype=np.float32) + 0.5) / n for n in lengths.tolist()])


def build_left_to_right_transitions(
    phase_of_state: Int[np.ndarray, " states"], mean_length: float
) -> Float[np.ndarray, "states+1 states+1"]:
    """END is last. From a phase's last state, each further phase that is skipped costs a factor."""
    n_states, phases = len(phase_of_state), np.append(phase_of_state, phase_of_state[-1] + 1)
    is_first = np.diff(phases, prepend=-1) > 0
    n_skipped = phases - np.append(phase_of_state, -1)[:, None] - 1
    can_skip = np.roll(is_first, -1)[:, None] & is_first & (n_skipped >= 0)
    advances = np.where(can_skip, _SKIP_PROBABILITY ** n_skipped.clip(0), np.eye(n_states + 1, k=1))
    probability = min(n_states / mean_length, 0.9)
    transitions = probability * advances + (1 - probability) * np.eye(n_states + 1)
    transitions[-1] = advances[-1]
    transitions[-1, -1] = 1
    return (transitions + 1e-12).astype(np.float32)  # No message can then underflow.


@jit_compile("max_phases", "n_steps")
def _run_ordered_batch(
    windows: PackedWindows, times: Array, chains: Chain, max_phases: int, n_steps: int
) -> Array:
    """``chains`` has a leading axis of initialisations."""

    def run_one(chain: Chain) -> Array:
        tying = jax.nn.one_hot(chain.phase_of_state, max_phases)

        def run_round(responsibilities: Array, annealing: Array) -> tuple[Array, None]:
            log_likelihood = compute_log_likelihood(windows, responsibilities)[
                :, chain.phase_of_state
            ]
            scores = temper_and_clip(log_likelihood, annealing * chain.tempering, chain.clip)
            return smooth_scores(windows, scores, jnp.asarray(chain.transitions))[0] @ tying, None

        equal_split = jax.nn.one_hot(
            (times * chain.n_phases).astype(int), max_phases
        ) * windows.mask.reshape(-1, 1)
        phases = jax.lax.scan(run_round, equal_split, jnp.asarray(_ANNEALING))[0]
        # Unused phases are empty, so they merge first and at no cost.
        return cut_merge_tree(
            phases, build_merge_tree(windows, phases, chain.merge_weights, False), n_steps
        )

    return jax.vmap(run_one)(chains)


def run_ordered_initialisations(
    view: View, n_steps: int, phases_per_step: tuple[int, ...], settings: LearningSettings
) -> list[Float[np.ndarray, "windows steps"]]:
    """EM from an equal split, for each number of phases. More phases than steps are then merged,
    which lets a step recur at fixed positions.

    The likelihood is weak, which keeps phases from turning into subjects.
    """
    view, median_length = (
        View(view.features, view.lengths, settings.clip, split_long=False),
        float(np.median(view.lengths)),
    )
    n_states = n_steps * int(np.clip(min(_MAX_STATES, median_length / 2) // n_steps, 1, 6))
    weights, chains = MergeWeights(settings.neighbour_weight, settings.recording_weight), []
    for n_phases in (min(factor * n_steps, n_states) for factor in phases_per_step):
        phase_of_state = np.arange(n_states) * n_phases // n_states
        transitions = build_left_to_right_transitions(phase_of_state, median_length)
        tempering = settings.ordered_evidence * (n_phases / n_steps) ** 0.5 / median_length
        chains.append(Chain(transitions, phase_of_state, n_phases, tempering, view.clip, weights))
    windows, times = view.packed, view.pack(compute_relative_times(view.lengths))
    max_phases = min(3 * n_steps, n_states)
    results = view.run_batch(
        lambda x: _run_ordered_batch(windows, times, x, max_phases, n_steps), chains, n_states
    )
    return [view.unpack(x) for x in results]
