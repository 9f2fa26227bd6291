"""Fit, resample and predict, for any recipe: learning, then sampling, then windows to frames."""

from collections.abc import Iterable
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int

from stepseg._utils.jit import enforce_float32
from stepseg._utils.threads import map_in_threads
from stepseg.draws import LabelDraws, gather_draws
from stepseg.embeddings.gaps import count_observed_frames, is_constant
from stepseg.errors import InputError
from stepseg.estimator.recipes import RECIPES
from stepseg.estimator.schema import decode_step_model, encode_step_model
from stepseg.inference.devices import broadcast_arrays, make_mesh
from stepseg.inference.problem import PosteriorMeans, Samples, TemporalModel, sample_problem
from stepseg.inference.runner import SWEEPS_PER_BLOCK, SamplingSettings
from stepseg.learning.boundaries import assign_frames_to_windows
from stepseg.learning.calibration import shrink_probabilities
from stepseg.learning.partial_labels import PartialLabels
from stepseg.learning.settings import LearningSettings
from stepseg.learning.step_model import LearningResult, Scores, StepModel, score_recordings
from stepseg.segments import NO_DATA


class Segmentation(NamedTuple):
    """One recording's calibrated result."""

    probabilities: Float[np.ndarray, "frames labels"]
    label_draws: LabelDraws
    is_in_distribution: bool = True


def find_outliers(names: Iterable[str], segmentations: list[Segmentation]) -> list[str]:
    """The names of the recordings that are out of distribution."""
    return [name for name, x in zip(names, segmentations, strict=True) if not x.is_in_distribution]


class Fit(NamedTuple):
    """All that resampling needs, which does not include the recordings.

    Constant recordings take no part: only ``frame_counts`` has an entry for each.
    """

    frame_counts: list[int]
    varying: list[int]  # The indices of the recordings that are not constant.
    learned: LearningResult
    labels: PartialLabels | None
    window_indices: list[Int[np.ndarray, " frames"]]  # The window that each frame follows.
    samples: Samples

    def build_segmentations(self) -> list[Segmentation]:
        model = self.learned.model
        found = _to_segmentations(self.samples, self.learned.scores, self.window_indices, model)
        if self.labels:
            step_order = model.label_order[: len(self.samples.means.rho) + 1]
            self.labels.clamp_probabilities([x.probabilities for x in found], step_order)
        return _insert_constant(found, self.varying, self.frame_counts, len(model.label_order))


def build_temporal_model(model: StepModel, settings: LearningSettings) -> TemporalModel:
    return TemporalModel(
        len(model.label_order) - settings.background, settings.priors, model.dynamics
    )


@enforce_float32()
def fit_recordings(
    recordings: list[np.ndarray],
    labels: PartialLabels | None,
    settings: LearningSettings,
    sampling: SamplingSettings,
) -> Fit:
    frame_counts, varying = list(map(len, recordings)), _find_varying(recordings)
    if not varying:
        raise InputError("the features do not vary, so there are no steps to find; check the input")
    recordings = [recordings[index] for index in varying]
    labels = labels and labels.select(varying)
    learned = _learn_on_first_process(recordings, labels, settings, sampling)
    samples = _sample_fitted(learned, varying, len(frame_counts), settings, sampling)
    window_indices = _refine_boundaries(recordings, samples, learned.scores, learned.model)
    return Fit(frame_counts, varying, learned, labels, window_indices, samples)


@enforce_float32()
def resample_fit(fit: Fit, settings: LearningSettings, sampling: SamplingSettings) -> Fit:
    samples = _sample_fitted(fit.learned, fit.varying, len(fit.frame_counts), settings, sampling)
    return fit._replace(samples=samples)


@enforce_float32()
def segment_recordings(
    recordings: list[np.ndarray],
    model: StepModel,
    means: PosteriorMeans,
    settings: LearningSettings,
    sampling: SamplingSettings,
) -> list[Segmentation]:
    """With the parameters fixed at their posterior means, one block of sweeps is enough."""
    sampling = replace(
        sampling,
        n_draws=SWEEPS_PER_BLOCK,
        thinning=1,
        keep_segmentations=False,
        devices="one" if sampling.devices == "one" else "local",
    )
    frame_counts, varying, found = list(map(len, recordings)), _find_varying(recordings), []
    if recordings := [recordings[index] for index in varying]:
        temporal_model = build_temporal_model(model, settings)._replace(fixed=means)
        scores = score_recordings(model, recordings, settings)
        build_problem = RECIPES[settings.model].build_problem
        problem = build_problem([x.values for x in scores], temporal_model, sampling)
        samples = sample_problem(problem, sampling)
        window_indices = _refine_boundaries(recordings, samples, scores, model)
        found = _to_segmentations(samples, scores, window_indices, model)
    return _insert_constant(found, varying, frame_counts, len(model.label_order))


def _find_varying(recordings: list[np.ndarray]) -> list[int]:
    return [index for index, recording in enumerate(recordings) if not is_constant(recording)]


def _learn_on_first_process(
    recordings: list[np.ndarray],
    labels: PartialLabels | None,
    settings: LearningSettings,
    sampling: SamplingSettings,
) -> LearningResult:
    learn, mesh = RECIPES[settings.model].learn, make_mesh(sampling.devices, sampling.n_chains)
    if not mesh.is_multi_process:
        return learn(recordings, labels, settings)
    if mesh.devices.flat[0] in mesh.local_devices:
        learned = learn(recordings, labels, settings)
        evidence = list((learned.step_evidence or {}).items())
        broadcast_arrays(encode_step_model(learned.model) | {"evidence": evidence}, mesh)
        return learned
    arrays = broadcast_arrays({}, mesh)
    model, step_evidence = (
        decode_step_model(arrays),
        {int(k): x for k, x in arrays["evidence"].tolist()},
    )
    scores = [
        x._replace(is_in_distribution=True) for x in score_recordings(model, recordings, settings)
    ]
    return LearningResult(model, scores, step_evidence or None)


def _sample_fitted(
    learned: LearningResult,
    varying: list[int],
    n_recordings: int,
    settings: LearningSettings,
    sampling: SamplingSettings,
) -> Samples:
    temporal_model = build_temporal_model(learned.model, settings)
    values = [x.values for x in learned.scores]
    problem = RECIPES[settings.model].build_problem(values, temporal_model, sampling)
    frames_per_window = [
        count_observed_frames(x.is_observed, x.window_size) for x in learned.scores
    ]
    samples = sample_problem(problem, sampling, np.concatenate(frames_per_window))
    for name, fill_value in {"order": -1, "duration": 0}.items():
        if (kept := samples.draws.get(name)) is not None:
            shape = (*kept.shape[:2], n_recordings, kept.shape[3])
            samples.draws[name] = np.full(shape, fill_value, kept.dtype)
            samples.draws[name][:, :, varying] = kept
    return samples


def _refine_boundaries(
    recordings: list[np.ndarray], samples: Samples, scores: list[Scores], model: StepModel
) -> list[np.ndarray]:
    def assign_frames(recording: np.ndarray, probabilities: np.ndarray, own: Scores) -> np.ndarray:
        labels, scaler = probabilities.argmax(axis=1), model.encoder.scaler
        return assign_frames_to_windows(recording, labels, scaler, own.window_size)

    return map_in_threads(assign_frames, recordings, samples.probabilities, scores)


def _to_segmentations(
    samples: Samples, scores: list[Scores], window_indices: list[np.ndarray], model: StepModel
) -> list[Segmentation]:
    reliability = model.calibration.reliability if model.calibration else 1.0
    segmentations = []
    for probabilities, draws, (_, is_observed, _, is_in_distribution), indices in zip(
        samples.probabilities, samples.label_draws, scores, window_indices, strict=True
    ):
        weights = reliability * is_in_distribution * is_observed
        calibrated = shrink_probabilities(probabilities[indices], weights)
        label_draws = gather_draws(draws, indices, is_observed)
        segmentations.append(Segmentation(calibrated, label_draws, is_in_distribution))
    return segmentations


def _insert_constant(
    found: list[Segmentation], varying: list[int], frame_counts: list[int], n_labels: int
) -> list[Segmentation]:
    def build_prior(n_frames: int) -> Segmentation:
        uniform = np.full((n_frames, n_labels), 1 / n_labels, np.float32)
        draws = LabelDraws(np.full((n_draws, 1), NO_DATA, np.int16), np.array([0, n_frames]))
        return Segmentation(uniform, draws)

    n_draws = len(found[0].label_draws.labels) if found else 1
    by_index = dict(zip(varying, found, strict=True))
    return [by_index.get(i) or build_prior(n_frames) for i, n_frames in enumerate(frame_counts)]
