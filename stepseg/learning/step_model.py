"""What learning produces: a map from recordings to each window's score for each label."""

from collections.abc import Iterable
from contextlib import closing
from typing import Any, NamedTuple, Protocol

import numpy as np
from jaxtyping import Bool, Float, Int

from stepseg._utils.sequence_packing import get_lengths
from stepseg._utils.threads import MAX_THREADS, submit_in_threads
from stepseg.embeddings.frames import FrameScaler, average_rows
from stepseg.embeddings.gaps import find_observed_frames, remove_gaps, restore_gaps
from stepseg.errors import InputError
from stepseg.inference.problem import check_window_count
from stepseg.learning.calibration import Calibration
from stepseg.learning.components import embed_windows
from stepseg.learning.settings import LearningSettings
from stepseg.models.repeats import Dynamics

_MAX_WINDOWS_UNDER_ONCE = 255  # A sweep's cost is quadratic in them.
_MIN_WINDOWS_PER_LABEL = 2
_BATCH_VALUES = 16_000_000


class Encoder(Protocol):
    @property
    def scaler(self) -> FrameScaler: ...

    @property
    def window_size(self) -> int: ...

    def encode(self, recording: np.ndarray) -> Float[np.ndarray, "windows dims"]: ...


class LearnedModel(NamedTuple):
    """One outcome of learning. All of a fit's learned models number the steps alike."""

    embedding: Any  # A fitted `Embedding`.
    emissions: Any  # Fitted `Emissions`.


class StepModel(NamedTuple):
    encoder: Encoder
    learned_models: tuple[LearnedModel, ...]  # The consensus, then single initialisations.
    tempering: float
    clip: float
    label_order: Int[np.ndarray, " labels"]  # The emissions' columns, in central order.
    dynamics: Dynamics | None = None  # In central order; None under `paper`.
    calibration: Calibration | None = None  # Format 1 has none.


class Scores(NamedTuple):
    """One recording's tempered log-likelihoods, which are 0 in its gaps."""

    values: Float[np.ndarray, "learned_models windows labels"]
    is_observed: Bool[np.ndarray, " frames"]
    window_size: int  # The encoder's, unless `once` gave this recording its own.
    is_in_distribution: bool = True


class LearningResult(NamedTuple):
    model: StepModel
    scores: list[Scores]  # Of every recording.
    step_evidence: dict[int, float] | None = None  # For each K, if the data chose it.
    order_weight: float | None = None  # Of the ordered initialisations.


def temper_and_clip(log_likelihood: Any, tempering: Any, clip: Any) -> Any:
    """max(β (l - max l), -c) over the last axis, on NumPy or JAX arrays.

    Neighbouring windows are not independent evidence, hence β < 1. The clip keeps one outlying
    window from causing a visit of its own.
    """
    return (tempering * (log_likelihood - log_likelihood.max(axis=-1, keepdims=True))).clip(-clip)


def count_windows(
    recordings: Iterable[np.ndarray], window_size: int
) -> Int[np.ndarray, " recordings"]:
    return np.array([-(-len(recording) // window_size) for recording in recordings])


def score_recordings(
    model: StepModel,
    recordings: list[np.ndarray],
    settings: LearningSettings,
    encoded: dict[int, np.ndarray] | None = None,
) -> list[Scores]:
    """``encoded`` holds the windows of the recordings that are already encoded, without gaps.

    Under `once`, durations are fractions of a recording, so one of extreme length gets its own
    window size: a short one is stretched before it is encoded, and a long one's scores are pooled.
    """
    known, encoder, calibration = encoded or {}, model.encoder, model.calibration
    size, n_labels = encoder.window_size, len(model.label_order)
    check_window_count(count_windows(recordings, size).sum(), n_labels)
    masks, sizes = [find_observed_frames(x) for x in recordings], np.full(len(recordings), size)
    if settings.model == "once":
        lengths = get_lengths(recordings)
        sizes = size * -(-count_windows(recordings, size) // _MAX_WINDOWS_UNDER_ONCE)
        stretched = np.minimum(-(-lengths // settings.windows_per_recording), size)
        sizes = np.where(lengths < _MIN_WINDOWS_PER_LABEL * n_labels * size, stretched, sizes)

    def encode(index: int) -> np.ndarray:
        if index in known and sizes[index] >= size:
            return known[index]
        frames = remove_gaps(recordings[index], masks[index])
        if sizes[index] < size:
            frames = np.repeat(average_rows(frames, sizes[index]), size, axis=0)
        return encoder.encode(frames)

    def build_scores(index: int, windows: np.ndarray, values: np.ndarray) -> Scores:
        mask, own_size = masks[index], int(sizes[index])
        is_in_distribution = calibration is None or calibration.is_in_distribution(
            windows, mask.sum() / encoder.scaler.median_frames
        )
        values = restore_gaps(values, mask, min(own_size, size))
        if own_size > size:
            values = np.array([average_rows(x, own_size // size) for x in values])
        return Scores(values, mask, own_size, is_in_distribution)

    scores: list[Scores] = []
    batch: list[np.ndarray] = []  # Scored together, since each call has a fixed cost.
    with closing(submit_in_threads(encode, range(len(recordings)), MAX_THREADS)) as futures:
        for index, future in futures:
            batch.append(future.result())
            if index + 1 == len(recordings) or sum(x.size for x in batch) > _BATCH_VALUES:
                indices = range(len(scores), index + 1)
                scores += map(build_scores, indices, batch, score_windows(model, batch))
                batch.clear()
    return scores


def score_windows(
    model: StepModel, windows: list[Float[np.ndarray, "windows dims"]]
) -> list[Float[np.ndarray, "learned_models windows labels"]]:
    features = np.concatenate(windows)
    by_model = [
        score_embedded(model, emissions, embed_windows(embedding, features))
        for embedding, emissions in model.learned_models
    ]
    return np.split(np.array(by_model), np.cumsum(get_lengths(windows))[:-1], axis=1)


def score_embedded(
    model: StepModel, emissions: Any, embedded: np.ndarray
) -> Float[np.ndarray, "windows labels"]:
    log_likelihood = np.asarray(emissions.log_prob(embedded))
    shape = (len(embedded), len(model.label_order))
    if log_likelihood.shape != shape or not np.isfinite(log_likelihood.max(axis=1)).all():
        raise InputError(
            f"emissions.log_prob must return an array of shape {shape}, with a finite maximum in "
            f"each row; got shape {log_likelihood.shape}, or NaN or infinity"
        )
    scores = temper_and_clip(log_likelihood, model.tempering, model.clip).astype(np.float32)
    return scores[:, model.label_order]
