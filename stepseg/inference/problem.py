"""One interface to the three temporal models: build a `Problem`, then sample it."""

from collections.abc import Callable, Sequence
from functools import reduce
from itertools import starmap
from typing import Any, NamedTuple

import numpy as np
from jax.sharding import Mesh
from jaxtyping import Float, Int

from stepseg._utils.sequence_packing import split_rows
from stepseg.errors import InputError
from stepseg.inference.convergence import Convergence
from stepseg.inference.numpyro_kernel import SweepKernel
from stepseg.inference.runner import Sampler, SamplingSettings, run_chains
from stepseg.models.once import Priors
from stepseg.models.repeats import Dynamics
from stepseg.segments import find_first_visits

MAX_STEPS, MAX_RHO0 = 100, 50
MAX_WINDOWS, MAX_LOG_LIKELIHOODS = 4_000_000, 60_000_000
_MAX_LABEL_DRAWS_PER_MODEL = 4

# For each recording. The posteriors under the learned models are pooled with equal weights.
LogLikelihoods = Sequence[Float[np.ndarray, "learned_models windows labels"]]


def check_window_count(n_windows: int, n_labels: int) -> None:
    if n_windows > (limit := min(MAX_WINDOWS, MAX_LOG_LIKELIHOODS // n_labels)):
        raise InputError(
            f"the recordings make {n_windows:,} windows, and the limit is {limit:,}; "
            "fit on a subset, and apply the model to the rest in batches"
        )


class PosteriorMeans(NamedTuple):
    """The parameters at which new recordings are labelled."""

    rho: Float[np.ndarray, " steps-1"]
    presence: Float[np.ndarray, " steps"] | None  # Under `repeats`.
    label_totals: Float[np.ndarray, " labels"] | None  # Windows of each label, under the others.


class TemporalModel(NamedTuple):
    """All that a posterior conditions on besides log-likelihoods. Steps are in central order."""

    n_steps: int
    priors: Priors
    dynamics: Dynamics | None  # Only `repeats` uses it.
    fixed: PosteriorMeans | None = None  # If given, only labels are sampled.


class Problem(NamedTuple):
    """A sampler with its targets, and the way back from their layout to the recordings."""

    sampler: Sampler
    targets: list[list[Any]]  # By learned model, then by shard.
    mesh: Mesh
    unsharded: Any  # The first learned model's target of all local recordings, for one device.
    lengths: Int[np.ndarray, " recordings"]
    # Each takes the index of a learned model, and a statistic of the sampler.
    to_probabilities: Callable[[int, np.ndarray], Float[np.ndarray, "windows labels"]]
    to_labels: Callable[[int, np.ndarray], Int[np.ndarray, " windows"]]


class Samples(NamedTuple):
    probabilities: list[Float[np.ndarray, "windows labels"]]
    label_draws: list[Int[np.ndarray, "draws windows"]]  # The last state of some chains.
    draws: dict[str, np.ndarray]  # Each has leading axes of chains and draws.
    convergence: Convergence
    kernel: SweepKernel

    @property
    def means(self) -> PosteriorMeans:
        rho = self.draws["rho"].mean(axis=(0, 1))
        if "presence" in self.draws:
            return PosteriorMeans(rho, self.draws["presence"].mean(axis=(0, 1)), None)
        return PosteriorMeans(rho, None, np.concatenate(self.probabilities).sum(axis=0))


def sample_problem(
    problem: Problem,
    settings: SamplingSettings,
    frames_per_window: Int[np.ndarray, " windows"] | None = None,
) -> Samples:
    """Run the chains. Kept durations are in windows, unless ``frames_per_window`` is given."""
    n_recordings, n_steps = len(problem.lengths), problem.unsharded.n_steps
    recording_index = np.repeat(np.arange(n_recordings), problem.lengths)
    segmentations = []

    def keep_segmentation(model_index: int, statistic: np.ndarray) -> None:
        labels = problem.to_labels(model_index, statistic)
        first_visits = find_first_visits(split_rows(labels, problem.lengths), n_steps)
        order = np.where(np.isfinite(np.sort(first_visits)), np.argsort(first_visits), -1)
        bins = recording_index * (n_steps + 1) + labels
        durations = np.bincount(bins, frames_per_window, n_recordings * (n_steps + 1))
        segmentations.append(np.array([order, durations.reshape(n_recordings, -1)[:, :-1]], "i4"))

    trace, mean_statistics, last_statistics, convergence = run_chains(
        problem.sampler,
        problem.targets,
        settings,
        mesh=problem.mesh,
        on_draw=keep_segmentation if settings.keep_segmentations else None,
    )
    draws = trace._asdict()
    if settings.keep_segmentations:
        by_draw = np.reshape(segmentations, (-1, settings.n_chains, 2, n_recordings, n_steps))
        draws["order"], draws["duration"] = by_draw[: trace.rho.shape[1]].swapaxes(0, 2)
    by_model = starmap(problem.to_probabilities, enumerate(mean_statistics))
    probabilities = reduce(np.add, by_model) / len(mean_statistics)
    label_draws = [
        problem.to_labels(model_index, statistic).astype(np.int8)
        for model_index, by_chain in enumerate(last_statistics)
        for statistic in by_chain[:_MAX_LABEL_DRAWS_PER_MODEL]
    ]
    return Samples(
        split_rows(probabilities, problem.lengths),
        [x.T for x in split_rows(np.transpose(label_draws), problem.lengths)],
        draws,
        convergence,
        SweepKernel(problem.sampler, problem.unsharded),
    )
