"""Versioned ``.npz`` archives: named arrays and a JSON header, without pickle."""

import json
import zipfile
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from stepseg.errors import InputError

T = TypeVar("T")


def write_archive(
    path: str | Path, version: int, header: Mapping[str, Any], arrays: Mapping[str, Any]
) -> None:
    text = json.dumps({"format": version, **header}, default=np.generic.item)
    with Path(path).open("wb") as file:  # Given a path, NumPy would append ".npz".
        np.savez(file, allow_pickle=False, header=np.bytes_(text), **arrays)


def read_archive(
    path: str | Path, max_version: int, decode: Callable[[dict, dict], T], damage_message: str
) -> T:
    """Return ``decode(header, arrays)``; ``header["format"]`` is the archive's version."""
    try:
        with np.load(path) as archive:
            arrays = dict(archive)
        header = json.loads(arrays.pop("header").tobytes())
        if header["format"] <= max_version:
            return decode(header, arrays)
    except (ValueError, KeyError, TypeError, EOFError, zipfile.BadZipFile) as error:
        raise InputError(f"{path}: {damage_message}") from error
    raise InputError(f"{path}: was written by a newer stepseg; upgrade to open it")
