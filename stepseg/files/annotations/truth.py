"""Pair recordings with their true labels, frame by frame."""

import unicodedata
from collections.abc import Sequence
from contextlib import suppress
from operator import eq
from pathlib import Path
from typing import NamedTuple

import numpy as np
from jaxtyping import Int

from stepseg._utils.formatting import format_list
from stepseg.errors import InputError
from stepseg.files.annotations.formats import Labels, Lines, read_annotations
from stepseg.files.annotations.spans import Spans, check_length, fill
from stepseg.files.discover import find_labels
from stepseg.files.output import file_name
from stepseg.files.recording import Recording, check_rate
from stepseg.segments import BACKGROUND, encode_labels

MAX_RATE_RATIO = 10_000
_SLACK_ROWS = 4  # An extractor's window drops a few rows at the end of a recording.
_NO_LABEL = ("", "NA", "N/A", "n/a", "#N/A", "nan", "NaN")
_TABLES = (".csv", ".tsv", ".xlsx")


class Annotation(NamedTuple):
    path: Path
    labels: Labels


def find_truth(given: Path, names: Sequence[str], tier: str | None = None) -> dict[str, Annotation]:
    """The annotations of those recordings that have one, by name, whatever folders lie between."""
    paths = find_labels(given)
    known, paired = set(names), set(pair_names(given, names, list(paths)).values())
    found: dict[str, Annotation] = {}
    for stem, path in paths.items():
        parts: dict[str, Labels] = {}
        if stem in paired or len(paths) == 1 or path.suffix.lower() == ".boris":
            parts = read_annotations(path, tier)
        elif path.suffix.lower() in _TABLES and len(paired) < len(names):
            with suppress(InputError):  # It may hold several recordings' labels, or none.
                parts = read_annotations(path, tier)
        if len(parts) == len(names) == 1 and given.is_file():
            return {names[0]: Annotation(path, *parts.values())}
        for part, labels in parts.items():
            name = f"{stem}/{part}" if f"{stem}/{part}" in known else part
            name = stem if not part or (stem in paired and len(parts) == 1) else name
            if (other := found.setdefault(name, Annotation(path, labels)).path) != path:
                raise InputError(f"{path}: has labels for {name}, as {other} does; keep one")
    pairs = pair_names(given, names, list(found))
    if not pairs:
        raise InputError(
            f"{given}: has labels for {format_list(found or paths, 3)}, but the recordings are "
            f"{format_list(names, 3)}; name them alike"
        )
    return {name: found[partner] for name, partner in pairs.items()}


def find_spelt_truth(given: Path, names: Sequence[str], tier: str | None) -> dict[str, Annotation]:
    """`find_truth`, for labels that no mapping will merge: each must be spelt one way."""
    found = find_truth(given, names, tier)
    paths = [x if isinstance(x, np.ndarray) else x.labels for _, x in found.values()]
    check_spelling(encode_labels(paths)[0], given)
    return found


def pair_names(given: Path, names: Sequence[str], candidates: Sequence[str]) -> dict[str, str]:
    """Names fit if one path ends with the other, whatever the letter case."""

    def parts(name: str) -> list[str]:
        return unicodedata.normalize("NFC", file_name(name)).casefold().split("/")[::-1]

    by_last: dict[str, list[str]] = {}
    for candidate in candidates:
        by_last.setdefault(parts(candidate)[0], []).append(candidate)
    pairs: dict[str, str] = {}
    owners: dict[str, str] = {}
    for name in names:
        near = by_last.get(parts(name)[0], [])
        match = [name] if name in near else [x for x in near if all(map(eq, parts(x), parts(name)))]
        if len(match) > 1:
            raise InputError(f"{given}: {' and '.join(match[:2])} both fit {name}; keep one")
        if match and owners.setdefault(match[0], name) != name:
            raise InputError(
                f"{given}: {match[0]} fits both {owners[match[0]]} and {name}; "
                "arrange it in the same folders as the recordings"
            )
        if match:
            pairs[name] = match[0]
    return pairs


def by_frame(
    annotation: Annotation,
    n_frames: int,
    edges: np.ndarray | None,
    gap: str = BACKGROUND,
    truth_rate: float | None = None,
) -> tuple[np.ndarray, bool]:
    """True labels for the first frames of a recording, and whether either had to be trimmed."""
    labels, _, is_trimmed = align_truth(annotation, n_frames, edges, gap, truth_rate)
    if truth_rate is not None and edges is not None:
        true_indices = ((_compute_midpoints(edges) - edges[0]) * truth_rate).astype(int)
        labels = labels.take(true_indices, mode="clip")
    return labels, is_trimmed


def align_truth(
    annotation: Annotation,
    n_frames: int,
    edges: np.ndarray | None,
    gap: str = BACKGROUND,
    truth_rate: float | None = None,
) -> tuple[np.ndarray, Int[np.ndarray, " true_frames"], bool]:
    """The truth's frames: their labels, the recording's frame at each, and whether any was trimmed.

    ``truth_rate`` is the truth's frames a second, if they are not the recording's frames.
    """
    path, labels = annotation
    frame_indices, min_slack = np.arange(n_frames), 0.0
    check_rate(truth_rate, "--truth-rate")
    if truth_rate is not None:
        if edges is None:
            raise InputError(f"{path}: has a rate, but its recording has none; pass --rate too")
        n_true_frames = max(1, round((edges[-1] - edges[0]) * truth_rate))
        if n_true_frames > MAX_RATE_RATIO * n_frames:
            raise InputError(
                f"{path}: --truth-rate is over {MAX_RATE_RATIO:,} times the recording's; check it"
            )
        true_edges = edges[0] + np.arange(n_true_frames + 1) / truth_rate
        frame_indices = np.searchsorted(edges[1:-1], _compute_midpoints(true_edges), "right")
        min_slack = _SLACK_ROWS * n_true_frames / n_frames
        n_frames, edges = n_true_frames, true_edges
        if isinstance(labels, Spans) and labels.unit == "unstated":
            labels = labels._replace(unit="frames")
    if isinstance(labels, Spans):
        labels = fill(path, labels, n_frames, edges, min_slack)
    elif isinstance(labels, Lines):
        lines = labels.labels
        labels = lines if len(lines) == n_frames else lines[lines != ""]
    remedy = "give a label for each frame, or `start end label`, or its own rate as --truth-rate"
    check_length(path, len(labels), n_frames, remedy, min_slack)
    if (labels == "").all():
        raise InputError(f"{path}: gives no frame a label; leave it out")
    trimmed = labels[:n_frames]
    trimmed = np.where(np.isin(trimmed, _NO_LABEL), gap, trimmed)
    return trimmed, frame_indices[: len(trimmed)], len(labels) != n_frames


def _compute_midpoints(edges: np.ndarray) -> np.ndarray:
    return (edges[1:] + edges[:-1]) / 2


def by_row(
    annotation: Annotation, recording: Recording, truth_rate: float | None = None
) -> np.ndarray:
    """A label for each row of features, and "" where none is given: the ``y`` of a fit."""
    labels, _ = by_frame(annotation, recording.n_frames, recording.edges, "", truth_rate)
    rows = np.zeros(len(recording.features), labels.dtype)
    rows[recording.by_frame(np.arange(len(rows)))[: len(labels)]] = labels
    return rows


def check_spelling(classes: Sequence[str], given: Path) -> None:
    """Two classes that differ only in letter case are more likely a slip than two actions."""
    seen: dict[str, str] = {}
    for name in classes:
        if (other := seen.setdefault(name.casefold().rstrip("."), name)) != name:
            raise InputError(
                f"{given}: has both {other!r} and {name!r}; spell them alike or, if they are two "
                "classes, further apart"
            )
