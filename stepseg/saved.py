"""A fitted model on disk: one ``.npz`` of plain arrays with a format version, and no pickle."""

from pathlib import Path
from typing import Any

from sklearn.utils.validation import check_is_fitted

from stepseg._utils.serialisation import read_archive, write_archive
from stepseg.errors import InputError
from stepseg.estimator.migration import decode_format_1
from stepseg.estimator.schema import decode_step_model, encode_step_model
from stepseg.estimator.segmenter import FittedModel, StepSegmenter
from stepseg.estimator.simulation import FrameMoments
from stepseg.inference.convergence import Convergence
from stepseg.inference.problem import PosteriorMeans
from stepseg.learning.settings import get_default_hyperparameters

FORMAT = 2
_STEPS = "steps."


def save_model(segmenter: StepSegmenter, path: str | Path) -> None:
    """Write what `predict`, `sample` and ``posterior_`` need, with the settings and the seed.

    Args:
        segmenter: a fitted estimator without a custom ``embedding`` or ``emissions``.
        path: the file to write.
    """
    check_is_fitted(segmenter)
    settings, steps, means, moments, draws, format_1_arrays = segmenter.model_
    if settings.is_custom:
        raise InputError(
            f"{path}: a model with a custom embedding or emissions cannot be saved, since "
            "stepseg never stores code; keep the script that fits it"
        )
    defaults = get_default_hyperparameters(settings.model)
    convergence = getattr(segmenter, "convergence_", None)
    header: dict[str, Any] = {
        "settings": {
            "n_steps": settings.n_steps,
            "model": settings.model,
            "background": settings.background,
            "hyperparameters": {
                x: getattr(settings, x) for x in defaults if getattr(settings, x) != defaults[x]
            },
            "random_state": settings.seed,
            "n_chains": segmenter.n_chains,
            "n_draws": segmenter.n_draws,
            "thinning": segmenter.thinning,
            "keep_segmentations": segmenter.keep_segmentations,
        },
        "label_names": segmenter.label_names_,
        "n_features": segmenter.n_features_in_,
        "step_evidence": list((segmenter.step_evidence_ or {}).items()),
        "order_weight": segmenter.order_weight_,
        "convergence": convergence and {"r_hat": convergence.r_hat, "ess": convergence.ess},
    }
    if format_1_arrays:  # Format 2 has no keys for its features, so it keeps its own format.
        header["settings"] = {
            k: x
            for k, x in header["settings"].items()
            if k not in ("thinning", "keep_segmentations")
        }
        return write_archive(path, 1, header, format_1_arrays)
    arrays = {
        **{_STEPS + key: value for key, value in encode_step_model(steps).items()},
        **{f"draws.{name}": value for name, value in (draws or {}).items()},
        "means.rho": means.rho,
        "means.presence": means.presence,
        "means.label_totals": means.label_totals,
        "frames.means": moments and moments.means,
        "frames.deviations": moments and moments.deviations,
    }
    write_archive(path, FORMAT, header, {k: x for k, x in arrays.items() if x is not None})


def load_model(path: str | Path) -> StepSegmenter:
    """Read a model that this or any earlier release saved.

    Args:
        path: a file from `save_model`, or a run's ``model.npz``.

    Returns:
        A fitted estimator, without the fit's ``labels_``, ``probabilities_`` and ``kernel_``.
    """
    return read_archive(path, FORMAT, _decode_model, "is not a whole stepseg model; fit it again")


def _decode_model(header: dict[str, Any], arrays: dict[str, Any]) -> StepSegmenter:
    def select_group(prefix: str) -> dict[str, Any]:
        return {key.removeprefix(prefix): x for key, x in arrays.items() if key.startswith(prefix)}

    segmenter = StepSegmenter(**header["settings"])
    settings, _ = segmenter.build_settings()
    if header["format"] == 1:
        segmenter.model_ = FittedModel(settings, *decode_format_1(arrays), None, None, arrays)
    else:
        segmenter.model_ = FittedModel(
            settings,
            decode_step_model(select_group(_STEPS)),
            PosteriorMeans(
                arrays["means.rho"], arrays.get("means.presence"), arrays.get("means.label_totals")
            ),
            FrameMoments(arrays["frames.means"], arrays["frames.deviations"]),
            select_group("draws."),
        )
    segmenter.order_weight_ = header.get("order_weight")
    segmenter.label_names_, segmenter.n_features_in_ = header["label_names"], header["n_features"]
    segmenter.step_evidence_ = dict(header.get("step_evidence", ())) or None
    if convergence := header.get("convergence"):
        segmenter.convergence_ = Convergence(convergence["r_hat"], convergence["ess"])
    return segmenter
