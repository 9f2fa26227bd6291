"""Fetch a model's files once, and open them."""

import os
from pathlib import Path
from typing import TYPE_CHECKING

from stepseg._utils.optional_dependencies import load_pretrained, require_extra

if TYPE_CHECKING:
    import onnxruntime


def require_lifelog_extra() -> None:
    require_extra(
        "lifelog",
        "searching photos",
        *("PIL", "pillow_heif", "onnx", "onnxruntime", "huggingface_hub"),
        *("sentencepiece", "tokenizers"),
    )


def model_file(model: str, name: str) -> Path:
    """One file of a Hugging Face model. The network is asked only if the file is not cached."""
    from huggingface_hub import hf_hub_download

    return Path(load_pretrained(hf_hub_download, model, name))


def open_session(model: Path | bytes, threads: int) -> "onnxruntime.InferenceSession":
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    import onnxruntime

    onnxruntime.disable_telemetry_events()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.log_severity_level = 3
    # Idle threads would otherwise spin, and take their cores from NumPy.
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    return onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])
