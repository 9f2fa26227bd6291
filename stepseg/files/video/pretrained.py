"""Load a `transformers` image model as a video encoder."""

import hashlib
import inspect
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from stepseg._utils.optional_dependencies import load_pretrained
from stepseg.embeddings.video import VideoEncoder, VideoSettings, choose_device
from stepseg.errors import InputError

if TYPE_CHECKING:
    from torch import Tensor
    from torch.nn import Module

APPEARANCE_DIMS = 128  # About as many as the motion has, so that the two have equal weight.
_IMAGENET_STATISTICS = ((0.485, 0.456, 0.406), (0.229, 0.224, 0.225))
_DEFAULT_PATCH_SIZE = 16
_PROBE_ASPECT_RATIO = (21, 9)  # The shortest side that a common video format gives.
_MODEL_SUFFIXES = (".json", ".safetensors", ".bin")
_UNUSED_WEIGHTS = ("pooler", "mask_token", "num_batches_tracked")


def pin_revision(settings: VideoSettings) -> VideoSettings:
    """Add a directory's checksum or a Hub model's commit, without the slow import of PyTorch."""
    from huggingface_hub import hf_hub_download

    name = str(settings.model)
    if Path(name).is_dir():
        if not Path(name, "config.json").is_file():
            raise InputError(f"{name}: has no config.json; give the output of save_pretrained")
        checksum = _hash_model_files(Path(name))
        if settings.revision not in (None, checksum):
            raise InputError(f"{name}: its files changed after the fit; restore them, or fit again")
        return settings._replace(model=str(Path(name).absolute()), revision=checksum)
    download = partial(hf_hub_download, revision=settings.revision)
    try:
        snapshot_directory = Path(load_pretrained(download, name, "config.json")).parent
    except ValueError as error:  # InputError, or a path that is no valid repository name.
        raise InputError(
            f"{name}: no such directory, and no model of that name could be downloaded from "
            "the Hugging Face Hub; check the path or the name"
        ) from error
    return settings._replace(revision=snapshot_directory.name)


def _hash_model_files(directory: Path) -> str:
    digest = hashlib.sha256()
    for path in sorted(directory.iterdir()):
        if path.suffix in _MODEL_SUFFIXES:
            with path.open("rb") as file:
                digest.update(hashlib.file_digest(file, "sha256").digest())
    return digest.hexdigest()


def load_encoder(settings: VideoSettings) -> VideoEncoder:
    """Raise `InputError` for a model that cannot embed images, before its weights download."""
    from transformers.utils import logging

    logging.set_verbosity_error()
    logging.disable_progress_bar()
    try:
        return _build_encoder(settings)
    except (InputError, MemoryError):
        raise
    except Exception as error:  # Each architecture and weight format has its own errors.
        cause = " ".join(str(error).split()).split(". ")[0]
        remedy = "install it, or choose" if isinstance(error, ImportError) else "choose"
        raise InputError(
            f"{settings.model}: cannot be loaded as an image encoder ({cause}); "
            f"{remedy} another --encoder"
        ) from error


def _build_encoder(settings: VideoSettings) -> VideoEncoder:
    import torch
    from transformers import AutoConfig, AutoModel, ImageProcessingMixin

    def load(loader: Any, **options: object) -> Any:
        options |= {"revision": settings.revision, "trust_remote_code": False}
        return load_pretrained(partial(loader, **options), str(settings.model))

    config = load(AutoConfig.from_pretrained)
    if config.model_type == "vit_mae":
        config.mask_ratio = 0.0  # It would drop random patches, even in evaluation mode.
    patch_size, fixed_size = _find_input_size(config, settings)

    timm_config = getattr(config, "pretrained_cfg", {})
    mean, std = map(timm_config.get, ("mean", "std"), _IMAGENET_STATISTICS)
    with suppress(InputError):  # `save_pretrained` of a model alone writes no image processor.
        processor, _ = load(ImageProcessingMixin.get_image_processor_dict)
        mean, std = processor.get("image_mean") or mean, processor.get("image_std") or std
        if processor.get("do_normalize") is False:
            mean, std = 0, 1
    mean, std = (255 * np.array(values, np.float32) for values in (mean, std))

    model, loading_info = load(AutoModel.from_pretrained, config=config, output_loading_info=True)
    missing_keys = loading_info["missing_keys"]
    if random_keys := [key for key in missing_keys if not any(x in key for x in _UNUSED_WEIGHTS)]:
        raise ValueError(f"its weights lack {min(random_keys)}")
    # A classifier's checkpoint has no pooler, and `transformers` fills it with random weights.
    has_pooler = not any("pooler" in key for key in missing_keys)
    device, dtype = choose_device()
    tower = _get_image_tower(model).to(device, dtype).eval()

    @torch.inference_mode()
    def embed_frames(frames: np.ndarray) -> np.ndarray:
        pixels = torch.from_numpy((frames - mean) / std).permute(0, 3, 1, 2)
        embeddings = _embed_pixels(tower, pixels.to(device, dtype), has_pooler).float().cpu()
        return torch.nn.functional.adaptive_avg_pool1d(embeddings, APPEARANCE_DIMS).numpy()

    return VideoEncoder(settings, embed_frames, patch_size, fixed_size)


def _find_input_size(config: Any, settings: VideoSettings) -> tuple[int, tuple[int, int] | None]:
    """The patch size, and the only input size if the model rejects that of ``settings``."""
    image_config = getattr(config, "vision_config", None) or config
    patch_size = int(np.max(getattr(image_config, "patch_size", None) or _DEFAULT_PATCH_SIZE))
    encoder = VideoEncoder(settings, np.asarray, patch_size)
    with suppress(RuntimeError, ValueError, AssertionError):
        _trace_shapes(config, *encoder.compute_input_size(*_PROBE_ASPECT_RATIO))
        return patch_size, None
    timm_size = getattr(config, "pretrained_cfg", {}).get("input_size", (3, 224, 224))[1:]
    height, width = np.broadcast_to(getattr(image_config, "image_size", timm_size), 2).tolist()
    _trace_shapes(config, width, height)
    if settings.patches != VideoSettings().patches:
        raise InputError(
            f"{settings.model}: needs its own input size, {width} × {height}; "
            "omit --encoder-resolution"
        )
    return patch_size, (width, height)


def _trace_shapes(config: Any, width: int, height: int) -> None:
    """Run the architecture on the meta device, which needs no weights."""
    import torch
    from transformers import AutoModel

    with torch.device("meta"), torch.no_grad():
        model = AutoModel.from_config(config, dtype=torch.float32, trust_remote_code=False)
        tower = _get_image_tower(model).eval()
        if "pixel_values" not in inspect.signature(tower.forward).parameters:
            raise TypeError(f"a {config.model_type} model takes no images")
        _embed_pixels(tower, torch.zeros(2, 3, height, width), has_pooler=True)


def _get_image_tower(model: Any) -> "Module":
    return model.get_encoder("image") if hasattr(model.config, "vision_config") else model


def _embed_pixels(tower: "Module", pixels: "Tensor", has_pooler: bool) -> "Tensor":
    """The pooled output, or else the mean of the tokens or of the feature map."""
    options = {"interpolate_pos_encoding": True}.items()
    parameters = inspect.signature(tower.forward).parameters
    output = tower(pixel_values=pixels, **{key: x for key, x in options if key in parameters})
    if has_pooler and output.get("pooler_output") is not None:
        return output.pooler_output.flatten(1)
    hidden_state = output.last_hidden_state
    return hidden_state.mean(1 if hidden_state.ndim == 3 else (2, 3))
