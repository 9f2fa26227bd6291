"""Files of a label a line, and the mappings that merge labels."""

import re
import unicodedata
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from stepseg.errors import InputError
from stepseg.files.arrays import read_arrays
from stepseg.segments import BACKGROUND, encode_labels, find_segments
from stepseg.tables import read_text

_GAP = re.compile(r"[\s\0-\x1f]+")
_WHOLE = re.compile(r"-?\d+\.0*|-?\d\.\d+e\+0\d")


def read_labels(path: Path) -> np.ndarray:
    """One label for each line that is not blank."""
    if path.suffix.lower() == ".npy":
        values = np.atleast_1d(read_arrays(path)[""].squeeze())
        if values.ndim != 1:
            raise InputError(f"{path}: has shape {values.shape}; save one label a frame")
        return tidy(values.astype(str).tolist())
    labels = tidy(read_text(path).split("\n"))
    return labels[labels != ""]


def write_labels(path: Path, labels: np.ndarray, names: Sequence[str]) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    steps, starts, ends = find_segments(labels)
    with path.open("x", encoding="utf-8") as file:  # Some disks take "A" and "a" for one name.
        file.writelines(f"{names[k]}\n" * n for k, n in zip(steps, ends - starts, strict=True))


def tidy(labels: Sequence[str]) -> np.ndarray:
    """3, 3.0 and 3.000e+00 are one label, and so are two ways to type an accent or a gap."""
    codes = {label: code for code, label in enumerate(set(labels))}
    names = [_GAP.sub(" ", unicodedata.normalize("NFKC", label)).strip() for label in codes]
    names = [
        f"{float(name):.0f}" if _WHOLE.fullmatch(name) and float(name).is_integer() else name
        for name in names
    ]
    return np.array(names, str)[np.fromiter(map(codes.__getitem__, labels), int, len(labels))]


def read_mapping(path: Path) -> dict[str, str]:
    """The id of each name, from lines of `id name`. Several names may share an id."""
    ids: dict[str, str] = {}
    for line in read_labels(path).tolist():
        found = re.fullmatch(r'"?(?P<id>-?\d+)"?[\s,;]+"?(?P<name>.+?)"?[,;]*', line)
        found = found or re.fullmatch(r'"?(?P<name>.+?)"?[\s,;]+"?(?P<id>-?\d+)"?[,;]*', line)
        if not found and ids and line.strip(",;"):
            raise InputError(f"{path}: {line[:60]!r} is not `id name`; mend it")
        if found and ids.setdefault(found["name"], found["id"]) != found["id"]:
            raise InputError(f"{path}: gives {found['name']!r} two ids; keep one")
    if not ids:
        raise InputError(f"{path}: has no line of `id name`; check the path")
    return ids


def apply_mapping(labels: np.ndarray, ids: Mapping[str, str], source: Path) -> np.ndarray:
    names, [codes] = encode_labels([labels])
    known = {BACKGROUND: BACKGROUND, **{id_: id_ for id_ in ids.values()}, **ids}
    if unknown := [name for name in names if name not in known]:
        raise InputError(f"{source}: has the label {unknown[0]!r}, which the mapping lacks; add it")
    return np.array([known[name] for name in names])[codes]
