"""From log-likelihoods to the padded target of the paper's temporal model, and back."""

from collections.abc import Sequence

import numpy as np
from jaxtyping import Float

from stepseg._utils.sequence_packing import get_lengths, round_up
from stepseg.errors import InputError
from stepseg.inference.bags import BagParameters, BagTarget, build_bag_target
from stepseg.inference.blocked import BLOCKED
from stepseg.inference.collapsed import REORDERING
from stepseg.inference.devices import make_mesh
from stepseg.inference.durations import TILE_SIZE
from stepseg.inference.problem import LogLikelihoods, Problem, TemporalModel
from stepseg.inference.runner import Sampler, SamplingSettings
from stepseg.inference.shifts import SHIFTING

MAX_ENTRIES = 200_000_000  # Recordings × the longest one's length × labels.
MAX_ONCE_WINDOWS = 1023  # A sweep's cost is quadratic in the longest recording's windows.
_MAX_COARSE_ENTRIES = 4_000_000
# Under `once`, the longest recording usually has 110 to 150 windows, on both sides of a power of 2.
_COMMON_EDGE_COUNT = 160


def compute_padded_shape(lengths: Sequence[int] | np.ndarray, n_labels: int) -> tuple[int, int]:
    """The rounded numbers of recordings and of windows."""
    max_length = int(max(lengths))
    if len(lengths) * max_length * n_labels > MAX_ENTRIES:
        raise InputError(
            f"{len(lengths):,} recordings of up to {max_length:,} frames are too many for this "
            "model; use the repeats model, or fewer frames"
        )
    n_recordings, n_edges = round_up(len(lengths), 8), max(max_length + 1, TILE_SIZE)
    if _COMMON_EDGE_COUNT // 2 < n_edges <= _COMMON_EDGE_COUNT:
        return n_recordings, _COMMON_EDGE_COUNT - 1
    # The longest length varies much between similar sets, so it is rounded to a power of 2,
    # unless that would cost more than recompiling does.
    coarse_limit = max(_MAX_COARSE_ENTRIES // (n_recordings * n_labels), 64)
    return n_recordings, round_up(n_edges, coarse_limit) - 1


def build_padded_target(
    log_likelihoods: Sequence[Float[np.ndarray, "windows labels"]], model: TemporalModel
) -> BagTarget:
    lengths, n_labels = get_lengths(log_likelihoods), log_likelihoods[0].shape[1]
    padded = np.zeros((*compute_padded_shape(lengths, n_labels), n_labels), np.float32)
    for row, log_likelihood in zip(padded, log_likelihoods, strict=False):
        row[: len(log_likelihood)] = log_likelihood
    padded_lengths = np.pad(lengths, (0, len(padded) - len(lengths)))
    target = build_bag_target(padded, padded_lengths, model.n_steps, model.priors)
    if model.fixed is None:
        return target
    step_totals, background = np.split(np.asarray(model.fixed.label_totals), [model.n_steps])
    theta = step_totals + model.priors.theta0
    rates = np.array([step_totals.sum() + model.priors.alpha, background.sum() + model.priors.beta])
    log_theta, log_rates = np.log(theta / theta.sum()), np.log(rates / rates.sum())
    return target._replace(fixed=BagParameters(model.fixed.rho, log_theta, log_rates))


def _build_problem(
    sampler: Sampler,
    log_likelihoods: LogLikelihoods,
    model: TemporalModel,
    settings: SamplingSettings,
) -> Problem:
    targets = [[build_padded_target(x, model)] for x in zip(*log_likelihoods, strict=True)]
    first, lengths = targets[0][0], get_lengths([x[0] for x in log_likelihoods])
    is_window = np.arange(first.log_likelihood.shape[1]) < np.asarray(first.lengths)[:, None]
    return Problem(
        sampler,
        targets,
        make_mesh(settings.devices, settings.n_chains, split_recordings=False),
        first,
        lengths,
        lambda _, statistic: statistic[0][is_window].astype(np.float32),
        lambda _, statistic: statistic[0][is_window].argmax(axis=1),
    )


def build_once_problem(
    log_likelihoods: LogLikelihoods, model: TemporalModel, settings: SamplingSettings
) -> Problem:
    lengths = get_lengths([x[0] for x in log_likelihoods])
    if lengths.max() > MAX_ONCE_WINDOWS:
        raise InputError(
            f"recording {lengths.argmax()} has {lengths.max():,} windows, but the once model "
            f"accepts at most {MAX_ONCE_WINDOWS:,}; average its rows, or use the repeats model"
        )
    return _build_problem(BLOCKED, log_likelihoods, model, settings)


def build_paper_problem(
    log_likelihoods: LogLikelihoods, model: TemporalModel, settings: SamplingSettings
) -> Problem:
    """With a kernel that changes orders, and has the target of the paper's collapsed sweep."""
    has_background = log_likelihoods[0].shape[-1] > model.n_steps
    return _build_problem(
        REORDERING if has_background else SHIFTING, log_likelihoods, model, settings
    )
