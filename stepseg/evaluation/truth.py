"""The truth of a set of recordings, as `score` and `evaluate` compare labels with it."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Int

from stepseg.errors import InputError
from stepseg.files.annotations.labels import apply_mapping
from stepseg.files.annotations.truth import align_truth, check_spelling, find_truth
from stepseg.metrics import compute_all_scores
from stepseg.segments import encode_labels


class TruthOptions(NamedTuple):
    """``background``, ``tier`` and ``rate`` are `--background`, `--tier` and `--truth-rate`.

    ``class_ids`` is the content of `--mapping`: each name's id.
    """

    background: str | None = None
    class_ids: Mapping[str, str] = {}
    tier: str | None = None
    rate: float | None = None


class Truth(NamedTuple):
    labels: list[np.ndarray]
    indices: list[Int[np.ndarray, " true_frames"]]  # Of the prediction at each true frame.
    classes: list[str]  # Without ``background``.
    background: str | None  # The excluded class, if any frame has it.
    trimmed_names: list[str]

    def align(self, predicted: Sequence[np.ndarray]) -> list[np.ndarray]:
        return [labels[indices] for labels, indices in zip(predicted, self.indices, strict=True)]

    def score(self, predicted: Sequence[np.ndarray], per_recording: bool = False) -> dict:
        options: dict[str, Any] = {"background": self.background, "per_recording": per_recording}
        return compute_all_scores(self.align(predicted), self.labels, **options)

    def describe(self) -> dict[str, Any]:
        """The keys are part of the output of `--json`."""
        return {
            "classes": self.classes,
            "frames": sum(int(np.sum(labels != (self.background or ""))) for labels in self.labels),
            "recordings": len(self.labels),
            "trimmed": self.trimmed_names,
        }


def read_truth(
    path: Path, frames: Mapping[str, tuple[int, np.ndarray | None]], options: TruthOptions
) -> Truth:
    """``frames`` has each recording's frame count and, if known, its edges in seconds."""
    annotations, ids = find_truth(path, list(frames), options.tier), options.class_ids
    truth = Truth([], [], [], None, [])
    for name, (n_frames, edges) in frames.items():
        if name not in annotations:
            raise InputError(f"{path}: has no truth for the recording {name}; add it")
        labels, indices, is_trimmed = align_truth(
            annotations[name], n_frames, edges, truth_rate=options.rate
        )
        truth.labels.append(apply_mapping(labels, ids, annotations[name].path) if ids else labels)
        truth.indices.append(indices)
        if is_trimmed:
            truth.trimmed_names.append(name)
    classes, _ = encode_labels(truth.labels)
    check_spelling(classes, path)
    background = options.background and ids.get(options.background, options.background)
    return truth._replace(
        classes=[label for label in classes if label != background],
        background=background if background in classes else None,
    )


def check_background(path: Path, classes: Sequence[str], options: TruthOptions) -> None:
    """Call it if no frame is background: a name that matches nothing is probably misspelt."""
    if options.background is not None:
        names = [name for name, id_ in options.class_ids.items() if id_ in classes] or classes
        raise InputError(
            f"{path}: no true label is {options.background!r}; "
            f"name the background as one of: {', '.join(names)}"
        )


def describe_rules(background: str | None, per_recording: bool = False) -> dict[str, str]:
    """The keys are part of the output of `--json`."""
    return {
        "background": "scored like any other class"
        if background is None
        else f"frames whose truth is {background} are left out",
        "matching": "one for each recording" if per_recording else "one for the whole set",
    }
