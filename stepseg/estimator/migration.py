"""All that only a `model.npz` of format 1 needs: its keys, its features and its time prior."""

from typing import Any, NamedTuple

import numpy as np
from scipy.ndimage import gaussian_filter1d

from stepseg.embeddings.anchor import AnchorEmbedding
from stepseg.embeddings.frames import FrameScaler, average_rows, normalise_frames
from stepseg.embeddings.windows import FrameEncoder, pool_movement
from stepseg.inference.problem import PosteriorMeans
from stepseg.learning.components import MixtureEmissions
from stepseg.learning.initialisation.ordered import compute_relative_times
from stepseg.learning.step_model import LearnedModel, StepModel, temper_and_clip
from stepseg.models.emissions import StepMixtures
from stepseg.models.repeats import Dynamics

_NO_CLIP = 1e6


class _Encoder(NamedTuple):
    """Principal components of a window and its context, then its relative time."""

    scaler: FrameScaler
    window_size: int
    centre: np.ndarray
    basis: np.ndarray
    context_basis: np.ndarray

    def encode(self, recording: np.ndarray) -> np.ndarray:
        frames = normalise_frames(recording, self.scaler)
        movement = np.log(pool_movement(frames, self.window_size) + 0.02)
        movement -= self.scaler.centring * movement.mean(axis=0)
        pooled = np.hstack([average_rows(frames, self.window_size), movement])
        reduced = (pooled - self.centre) @ self.basis
        with_context = np.hstack([reduced, 0.8 * gaussian_filter1d(reduced, 2.5, axis=0)])
        times = compute_relative_times(np.array([len(pooled)]))
        return np.column_stack([with_context @ self.context_basis, times])


class _Embedding(NamedTuple):
    anchors: AnchorEmbedding

    def transform(self, windows: np.ndarray) -> np.ndarray:
        return np.column_stack([self.anchors.transform(windows[:, :-1]), windows[:, -1]])


class _Emissions(NamedTuple):
    """Tempered log-likelihoods, plus a prior that is piecewise linear in relative time."""

    mixtures: MixtureEmissions
    log_time_prior: np.ndarray

    def log_prob(self, features: np.ndarray) -> np.ndarray:
        knots = np.linspace(0, 1, len(self.log_time_prior))
        prior = np.transpose([np.interp(features[:, -1], knots, x) for x in self.log_time_prior.T])
        return temper_and_clip(self.mixtures.log_prob(features[:, :-1]), 0.4, 5.0) + 0.3 * prior


def decode_format_1(arrays: dict[str, Any]) -> tuple[StepModel, PosteriorMeans]:
    def get_arrays(prefix: str, *names: str) -> list[Any]:
        return [arrays[f"{prefix}.{name}"] for name in names]

    is_paper = "model.scaler.mean" in arrays
    encoder, appearance = ("model",) * 2 if is_paper else ("model.encoder", "model.appearance")
    mean, gain, median_frames, centring = get_arrays(
        f"{encoder}.scaler", "mean", "gain", "median_frames", "centring"
    )
    scaler = FrameScaler(mean, gain, float(median_frames), float(centring))
    anchors = AnchorEmbedding(*get_arrays(f"{appearance}.embedding", "projection", "anchors"))
    mixtures = StepMixtures(
        *get_arrays(f"{appearance}.mixtures", "log_weights", "means", "whiteners")
    )
    model = StepModel(
        FrameEncoder(scaler),
        (LearnedModel(anchors, MixtureEmissions(mixtures)),),
        1.0,
        _NO_CLIP,
        np.arange(len(mixtures.means)),
    )
    if not is_paper:
        bases = get_arrays(encoder, "centre", "basis", "context_basis")
        emissions = _Emissions(MixtureEmissions(mixtures), arrays[f"{appearance}.timing"])
        model = model._replace(
            encoder=_Encoder(scaler, int(arrays[f"{encoder}.width"]), *bases),
            learned_models=(LearnedModel(_Embedding(anchors), emissions),),
        )
    if "model.dynamics.leave" in arrays:
        model = model._replace(
            dynamics=Dynamics(*get_arrays("model.dynamics", "leave", "preferences"))
        )
    return model, PosteriorMeans(
        arrays["model.rho"], arrays.get("model.presence"), arrays.get("model.totals")
    )
