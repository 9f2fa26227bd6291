"""The keys of a learned model's arrays, as `model.npz` stores them and processes exchange them.

The keys are a stored format: changing one needs a new version in `stepseg.saved`, and a migration.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np

from stepseg.embeddings.anchor import AnchorEmbedding
from stepseg.embeddings.frames import FrameScaler
from stepseg.embeddings.repairs import Reference
from stepseg.embeddings.windows import FrameEncoder, Projection, WindowEncoder
from stepseg.learning.calibration import Calibration
from stepseg.learning.components import MixtureEmissions
from stepseg.learning.step_model import LearnedModel, StepModel
from stepseg.models.emissions import StepMixtures
from stepseg.models.repeats import Dynamics

_VIEWS = ("level", "texture")


def encode_step_model(model: StepModel) -> dict[str, Any]:
    encoder, scaler, calibration = model.encoder, model.encoder.scaler, model.calibration
    assert scaler.reference is not None and calibration is not None
    embeddings, emissions = zip(*model.learned_models, strict=True)
    arrays = {
        "scaler.mean": scaler.mean,
        "scaler.gain": scaler.gain,
        "scaler.median_frames": scaler.median_frames,
        "scaler.centring": scaler.centring,
        "scaler.detrending": scaler.detrending,
        "reference.log_scales": scaler.reference.log_scales,
        "reference.log_tolerance": scaler.reference.log_tolerance,
        "reference.ranges": scaler.reference.ranges,
        # Each of these has a leading axis of learned models.
        "embedding.projection": [x.projection for x in embeddings],
        "embedding.anchors": [x.anchors for x in embeddings],
        "mixtures.log_weights": [x.mixtures.log_weights for x in emissions],
        "mixtures.means": [x.mixtures.means for x in emissions],
        "mixtures.whiteners": [x.mixtures.whiteners for x in emissions],
        "calibration.has_steps": calibration.has_steps,
        "calibration.has_order": calibration.has_order,
        "calibration.reliability": calibration.reliability,
        "calibration.label_means": calibration.label_means,
        "calibration.min_explained": calibration.min_explained,
        "tempering": model.tempering,
        "clip": model.clip,
        "label_order": model.label_order,
    }
    if isinstance(encoder, WindowEncoder):
        arrays["windows.size"] = encoder.window_size
        arrays["windows.texture_axes"] = encoder.texture_axes
        for view, (centre, basis) in zip(_VIEWS, encoder.projections, strict=True):
            arrays |= {f"{view}.centre": centre, f"{view}.basis": basis}
    if model.dynamics:
        arrays["dynamics.exit_probability"] = model.dynamics.exit_probability
        arrays["dynamics.jump_matrix"] = model.dynamics.jump_matrix
    return arrays


def decode_step_model(arrays: Mapping[str, Any]) -> StepModel:
    scaler = FrameScaler(
        arrays["scaler.mean"],
        arrays["scaler.gain"],
        float(arrays["scaler.median_frames"]),
        float(arrays["scaler.centring"]),
        arrays["scaler.detrending"],
        Reference(
            arrays["reference.log_scales"],
            float(arrays["reference.log_tolerance"]),
            arrays["reference.ranges"],
        ),
    )
    encoder: WindowEncoder | FrameEncoder = FrameEncoder(scaler)
    if "windows.size" in arrays:
        projections = tuple(Projection(arrays[f"{x}.centre"], arrays[f"{x}.basis"]) for x in _VIEWS)
        encoder = WindowEncoder(
            scaler, int(arrays["windows.size"]), arrays["windows.texture_axes"], projections
        )
    dynamics = None
    if "dynamics.jump_matrix" in arrays:
        dynamics = Dynamics(arrays["dynamics.exit_probability"], arrays["dynamics.jump_matrix"])
    embeddings = map(AnchorEmbedding, arrays["embedding.projection"], arrays["embedding.anchors"])
    mixtures = map(
        StepMixtures, *(arrays[f"mixtures.{x}"] for x in ("log_weights", "means", "whiteners"))
    )
    calibration = Calibration(
        bool(arrays["calibration.has_steps"]),
        bool(arrays["calibration.has_order"]),
        float(arrays["calibration.reliability"]),
        arrays["calibration.label_means"],
        float(arrays["calibration.min_explained"]),
    )
    return StepModel(
        encoder,
        tuple(map(LearnedModel, embeddings, map(MixtureEmissions, mixtures))),
        float(arrays["tempering"]),
        float(arrays["clip"]),
        np.asarray(arrays["label_order"]),
        dynamics,
        calibration,
    )
