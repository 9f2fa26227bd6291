"""Labels to be scored: a run's, or those of any other tool."""

from pathlib import Path

import numpy as np

from stepseg.errors import InputError
from stepseg.files.annotations.formats import Lines, read_annotations
from stepseg.files.annotations.labels import read_labels
from stepseg.files.annotations.spans import Spans
from stepseg.files.discover import find_labels
from stepseg.files.output import file_name
from stepseg.files.recording import check_rate
from stepseg.files.run import RESULTS, read_run


def read_predictions(
    given: Path, rate: float | None
) -> dict[str, tuple[np.ndarray, np.ndarray | None]]:
    """Each recording's labels and, if it is known, its clock.

    In a run too the labels come from their files, which someone may have corrected.
    """
    check_rate(rate)
    paths = find_labels(given, predicted=True)
    folder = _get_run_directory(given)
    known = {}
    if (folder / RESULTS).is_file():
        recordings = read_run(folder).at_rate(rate).recordings
        known = {folder / "labels" / f"{file_name(r.name)}.txt": r for r in recordings}
    predictions = {}
    for name, path in paths.items():
        for part, labels in ({"": read_labels(path)} if known else _read_frames(path)).items():
            if not len(labels):
                raise InputError(f"{path}: holds no labels; leave it out")
            if (recording := known.get(path)) and len(recording.labels) == len(labels):
                predictions[recording.name] = (labels, recording.edges)
            else:
                edges = np.arange(len(labels) + 1) / rate if rate else None
                predictions[part or name] = (labels, edges)
    return predictions


def is_clock_conflict(given: Path, rate: float | None) -> bool:
    """Whether ``given`` is a run that has a clock, and was not read at ``rate``."""
    directory = _get_run_directory(given)
    if rate is None or not (directory / RESULTS).is_file():
        return False
    run = read_run(directory)
    return run.has_clock and rate != run.reading.rate


def _get_run_directory(given: Path) -> Path:
    return given.parent if given.name == "labels" else given


def _read_frames(path: Path) -> dict[str, np.ndarray]:
    parts = {}
    for part, labels in read_annotations(path).items():
        if isinstance(labels, Spans):
            raise InputError(f"{path}: holds segments; give predictions first, as a label a line")
        parts[part] = labels.labels[labels.labels != ""] if isinstance(labels, Lines) else labels
    return parts
