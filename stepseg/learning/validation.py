"""Check recordings before the long work starts."""

from collections import Counter
from collections.abc import Iterable, Mapping

import numpy as np
from jax.typing import ArrayLike

from stepseg.errors import InputError

Recordings = Iterable[ArrayLike] | Mapping[str, ArrayLike]

_LARGEST_VALUE = 1e100  # Its square still fits a float64.


def check_recordings(recordings: Recordings, n_dims: int | None = None) -> dict[str, np.ndarray]:
    """The recordings as ``frames × dims`` arrays, by the names that messages call them."""
    if hasattr(recordings, "shape") and len(recordings.shape) == 2:
        raise InputError("expected a list of (frames, dims) arrays; for one recording, pass [x]")
    if not isinstance(recordings, Mapping):
        recordings = {f"recording {index}": x for index, x in enumerate(recordings)}
    if not recordings:
        raise InputError("there are no recordings; give at least one")
    checked = {name: _check_recording(name, values) for name, values in recordings.items()}

    expected = n_dims or Counter(x.shape[1] for x in checked.values()).most_common(1)[0][0]
    for name, values in checked.items():
        if values.shape[1] != expected:
            subject = "the fitted model has" if n_dims else "other recordings have"
            raise InputError(
                f"{name}: has {values.shape[1]} columns where {subject} {expected}; "
                "give every recording the same columns"
            )
    return checked


def _check_recording(name: str, recording: ArrayLike) -> np.ndarray:
    if np.ma.isMaskedArray(recording):
        recording = np.ma.filled(np.ma.asarray(recording, float), np.nan)
    values = np.asarray(recording)
    if values.dtype.kind not in "biuf":
        raise InputError(f"{name}: holds {values.dtype} values; convert them to real numbers")
    if values.ndim not in (1, 2):
        raise InputError(f"{name}: has shape {values.shape}; reshape it to frames × dims")
    if values.size == 0:
        raise InputError(f"{name}: has no {'columns' if len(values) else 'frames'}; remove it")
    values = values.reshape(len(values), -1)
    if values.dtype.kind != "f" or values.dtype.itemsize < 4:
        values = values.astype(np.promote_types(values.dtype, np.float32))
    largest = float(np.fmax.reduce(np.abs(values), axis=None))
    if np.isnan(largest):
        raise InputError(f"{name}: every value is missing (NaN); remove this recording")
    if largest > _LARGEST_VALUE:
        frame = np.argwhere(np.abs(values) == largest)[0, 0]
        fault = "an infinite value" if np.isinf(largest) else f"a value of size {largest:.0e}"
        raise InputError(f"{name}: has {fault} in frame {frame}; make it NaN to mark it missing")
    return values


def check_step_count(n_steps: int | None, recordings: list[np.ndarray], n_named: int) -> None:
    if n_steps is None:
        return
    if n_steps > (n_frames := sum(map(len, recordings))):
        raise InputError(f"{n_steps} steps cannot fit in {n_frames} frames; ask for fewer steps")
    if n_named > n_steps:
        raise InputError(f"the labels name {n_named} steps; ask for at least that many")
