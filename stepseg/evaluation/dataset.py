"""Divide a data set into activities. Each is read on demand, so that one is in memory at a time."""

import re
from collections import defaultdict
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from stepseg.errors import InputError
from stepseg.evaluation.truth import Truth, TruthOptions, read_truth
from stepseg.files.discover import find_datasets, find_recordings
from stepseg.files.recording import Reading
from stepseg.files.recordings import read_recordings


class Activity(NamedTuple):
    features: dict[str, Float[np.ndarray, "rows dims"]]
    truth: Truth  # Its indices refer to the rows of ``features``.

    @property
    def n_steps(self) -> int:
        return len(self.truth.classes)


def find_activities(
    dataset: str | Path,
    activity_regex: str | None = None,
    reading: Reading | None = None,
    truth_options: TruthOptions | None = None,
    *,
    progress: bool = False,
) -> dict[str, Callable[[], Activity]]:
    """Find a data set's activities, as `stepseg evaluate` does.

    Args:
        dataset: a directory with ``features/`` or ``videos/``, and ``groundTruth/`` or
            ``labels/``; or a directory of such directories.
        activity_regex: its first group, in a recording's name, names the activity. With None,
            activities are sub-directories.
        reading: the command's reading options, as a `Reading`.
        truth_options: the command's options for the truth, as a `TruthOptions`.
        progress: whether to show a progress bar while videos are encoded.

    Returns:
        For each activity's name, a function that reads its ``features`` and ``truth``.
    """
    pattern = None if activity_regex is None else _compile_regex(activity_regex)
    datasets = find_datasets(Path(dataset))
    activities: dict[str, Callable[[], Activity]] = {}
    options = (reading, truth_options or TruthOptions(), progress)
    for directory, truth_directory in datasets.items():
        dataset_name = directory.parent.resolve().name
        groups: dict[str, dict[Path, str]] = defaultdict(dict)
        for name, path in find_recordings([directory])[0].items():
            # `find_recordings` omits a sub-directory that all the files share.
            name = (path.parent.relative_to(directory) / Path(name).name).as_posix()
            activity = name.partition("/")[0] if "/" in name else ""
            if pattern:
                if not ((match := pattern.search(name)) and match[1]):
                    raise InputError(f"{path}: --activity-regex does not match {name}; correct it")
                activity = match[1]
            prefix = f"{dataset_name}/" * (len(datasets) > 1)
            groups[prefix + activity if activity else dataset_name][path] = name
        for activity, names in sorted(groups.items()):
            activities[activity] = partial(_read_activity, names, truth_directory, *options)
    return activities


def _compile_regex(activity_regex: str) -> re.Pattern:
    try:
        pattern = re.compile(activity_regex)
    except re.error as error:
        raise InputError(f"--activity-regex is invalid ({error}); correct it") from error
    if not pattern.groups:
        raise InputError("--activity-regex has no group; put the activity's name in parentheses")
    return pattern


def _read_activity(
    names: Mapping[Path, str],
    truth_directory: Path,
    reading: Reading | None,
    truth_options: TruthOptions,
    progress: bool,
) -> Activity:
    inputs = read_recordings(list(names), reading, progress=progress)
    frames = {x.name if x.part else names[x.path]: (x.n_frames, x.edges) for x in inputs.recordings}
    truth = read_truth(truth_directory, frames, truth_options)
    if not truth.classes:
        raise InputError(
            f"{next(iter(names))}: every frame of its activity is background; remove the activity"
        )
    row_indices = truth.align([x.by_frame(np.arange(len(x.features))) for x in inputs.recordings])
    return Activity(inputs.features, truth._replace(indices=row_indices))
