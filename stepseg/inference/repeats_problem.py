"""From log-likelihoods to the `repeats` sampler's targets, one for each shard, and back.

Most windows have one candidate label, and a run of them has the same weight in every path. So the
sampler gets only the first window of each such run, which makes its grid several times smaller.
"""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from jax.sharding import Mesh
from jaxtyping import Float, Int

from stepseg._utils.sequence_packing import (
    LANE_LENGTH,
    GridShape,
    Packing,
    compute_offsets,
    get_lengths,
    plan_packing,
)
from stepseg.inference.candidates import Candidates, select_candidates
from stepseg.inference.devices import RECORDINGS, get_local_shards, make_mesh, max_over_processes
from stepseg.inference.markov import compute_marginals
from stepseg.inference.problem import LogLikelihoods, Problem, TemporalModel
from stepseg.inference.repeats import REPEATS, RepeatsParameters, RepeatsTarget, build_target
from stepseg.inference.runner import SamplingSettings

# Up to this many lanes are kept however few windows are uncertain, so that shapes recur.
_MAX_STABLE_LANES = 8


class _PrunedWindows(NamedTuple):
    """One learned model's windows, as the sampler gets them."""

    candidates: Candidates  # Of the sampled windows.
    lengths: Int[np.ndarray, " recordings"]  # In sampled windows.
    sampled_index: Int[np.ndarray, " windows"]  # The sampled window that stands for each.
    pruned_probability: Float[np.ndarray, "windows labels"]


def build_repeats_problem(
    log_likelihoods: LogLikelihoods, model: TemporalModel, settings: SamplingSettings
) -> Problem:
    pruned = [_prune_windows(x, model) for x in zip(*log_likelihoods, strict=True)]
    lengths = get_lengths([x[0] for x in log_likelihoods])
    n_lanes = min(plan_packing(lengths).shape.lanes, _MAX_STABLE_LANES)
    mesh = make_mesh(settings.devices, settings.n_chains)
    packings = _plan_shards([x.lengths for x in pruned], n_lanes, mesh)
    targets = [
        _build_shards(windows.candidates, shards, model, mesh)
        for windows, shards in zip(pruned, packings, strict=True)
    ]
    unsharded = targets[0][0]
    if mesh.shape[RECORDINGS] > 1:
        single_device = make_mesh("one", 1)
        (whole,) = _plan_shards([pruned[0].lengths], n_lanes, single_device)
        (unsharded,) = _build_shards(pruned[0].candidates, whole, model, single_device)

    def unpack_slots(
        index: int, statistic: Float[np.ndarray, "shards slots time lanes"]
    ) -> np.ndarray:
        grids = np.moveaxis(statistic, 1, -1)
        return np.concatenate(list(map(Packing.unpack, packings[index], grids)))

    def to_probabilities(index: int, statistic: np.ndarray) -> np.ndarray:
        """Pruned labels keep their small Markov probabilities, so that none is impossible."""
        candidates, _, sampled_index, pruned_probability = pruned[index]
        kept_probability = 1 - pruned_probability.sum(axis=1, keepdims=True)
        probabilities = pruned_probability.copy()
        entries = np.arange(len(probabilities))[:, None], candidates.labels[sampled_index]
        probabilities[entries] += unpack_slots(index, statistic)[sampled_index] * kept_probability
        return probabilities

    def to_labels(index: int, statistic: np.ndarray) -> np.ndarray:
        candidates, _, sampled_index, _ = pruned[index]
        slots = unpack_slots(index, statistic).argmax(axis=1)
        return np.asarray(candidates.labels)[np.arange(len(slots)), slots][sampled_index]

    return Problem(REPEATS, targets, mesh, unsharded, lengths, to_probabilities, to_labels)


def _prune_windows(
    log_likelihoods: Sequence[Float[np.ndarray, "windows labels"]], model: TemporalModel
) -> _PrunedWindows:
    assert model.dynamics is not None
    offsets = compute_offsets(get_lengths(log_likelihoods))
    marginals = np.concatenate(compute_marginals(log_likelihoods, model.dynamics))
    candidates, pruned_probability = select_candidates(np.concatenate(log_likelihoods), marginals)
    is_certain = ~np.any(candidates.likelihood[:, 1:], axis=1)
    certain_label = np.where(is_certain, candidates.labels[:, 0], -1)
    is_sampled = ~is_certain | (certain_label != np.roll(certain_label, 1))
    is_sampled[offsets] = True
    return _PrunedWindows(
        Candidates(*(x[is_sampled] for x in candidates)),
        np.add.reduceat(is_sampled, offsets, dtype=int),
        np.cumsum(is_sampled, dtype=np.int32) - 1,
        pruned_probability,
    )


def _plan_shards(
    lengths_by_model: list[Int[np.ndarray, " recordings"]], min_lanes: int, mesh: Mesh
) -> list[list[Packing]]:
    """Divide the recordings among this process's shards. All models and processes get one shape."""
    n_shards = len(get_local_shards(mesh))
    edges = np.cumulative_sum(np.sum(lengths_by_model, axis=0), include_initial=True)
    cuts = np.searchsorted(edges, np.linspace(0, edges[-1], n_shards + 1))

    shape, required = None, GridShape(LANE_LENGTH // 2, max(min_lanes // n_shards, 1))
    # Only values that all processes share decide whether to iterate, or they would deadlock.
    while (agreed := GridShape(*max_over_processes(required, mesh))) != shape:
        shape = agreed
        packings = [
            [plan_packing(lengths[first:last], shape) for first, last in pairwise(cuts)]
            for lengths in lengths_by_model
        ]
        required = GridShape(*np.max([x.shape for row in packings for x in row], axis=0).tolist())
    return packings


def _build_shards(
    candidates: Candidates, packings: list[Packing], model: TemporalModel, mesh: Mesh
) -> list[RepeatsTarget]:
    assert model.dynamics is not None
    end_label = len(model.dynamics.jump_matrix) - 1
    is_first_slot = np.arange(candidates.labels.shape[1]) == 0
    fixed = model.fixed and RepeatsParameters(model.fixed.rho, np.asarray(model.fixed.presence))
    edges, targets = np.cumsum([0, *(x.lengths.sum() for x in packings)]), []
    for index, packing, (start, stop) in zip(
        get_local_shards(mesh), packings, pairwise(edges), strict=True
    ):
        labels, likelihood = (np.asarray(x[start:stop]) for x in candidates)
        grid = Candidates(packing.pack(labels, end_label), packing.pack(likelihood, is_first_slot))
        target = build_target(
            grid, model.dynamics, packing.sequence_index, packing.is_real, model.n_steps
        )
        shard = index if mesh.shape[RECORDINGS] > 1 else None
        targets.append(
            target._replace(rho0=model.priors.rho0, nu0=model.priors.nu0, fixed=fixed, shard=shard)
        )
    return targets
