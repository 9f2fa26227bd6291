"""Run-length encoding of label sequences, and each step's visits, durations and transitions."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int

BACKGROUND = "background"  # The label of frames that belong to no step.
NO_DATA = -1  # In place of a label, where a frame's mask says that it has no data.


class Segments(NamedTuple):
    labels: np.ndarray
    starts: Int[np.ndarray, " segments"]
    ends: Int[np.ndarray, " segments"]  # Exclusive.


def find_segments(labels: np.ndarray) -> Segments:
    """Run-length encode one recording's labels.

    >>> [part.tolist() for part in find_segments(np.array([4, 4, 1]))]
    [[4, 1], [0, 2], [2, 3]]
    """
    is_edge = np.ones(len(labels) + 1, bool)
    is_edge[1:-1] = labels[1:] != labels[:-1]
    edges = np.flatnonzero(is_edge)
    return Segments(labels[edges[:-1]], edges[:-1], edges[1:])


def encode_labels(paths: Sequence[np.ndarray]) -> tuple[list, list[Int[np.ndarray, " frames"]]]:
    """The sorted distinct labels, and each recording's labels as indices into them.

    It sorts segments and not frames, which is many times as fast for text.

    >>> encode_labels([np.array(["cut", "cut", "add"]), np.array(["mix"])])
    (['add', 'cut', 'mix'], [array([1, 1, 0]), array([2])])
    """
    segments = [find_segments(path) for path in paths]
    names = np.unique(np.concatenate([part.labels for part in segments]))
    return names.tolist(), [
        np.repeat(names.searchsorted(labels), ends - starts) for labels, starts, ends in segments
    ]


def count_transitions(
    paths: Sequence[Int[np.ndarray, " time"]], n_labels: int
) -> Float[np.ndarray, "labels+1 labels+1"]:
    """How often each label is followed by each. Pairs with an unknown label, -1, are not counted.

    The last index stands for both the start and the end of a path.

    >>> count_transitions([np.array([0, 0, 1])], 2).tolist()
    [[1.0, 1.0, 0.0], [0.0, 0.0, 1.0], [1.0, 0.0, 0.0]]
    """
    labels = np.concatenate([[n_labels], *(np.append(path, n_labels) for path in paths)])
    counts = np.zeros((n_labels + 2, n_labels + 2))
    np.add.at(counts, (labels[:-1], labels[1:]), 1)
    return counts[:-1, :-1]


def find_first_visits(
    paths: Sequence[Int[np.ndarray, " time"]], n_steps: int
) -> Float[np.ndarray, "recordings steps"]:
    """The index at which each step first occurs in each path; infinite if it is absent."""
    times = np.full((len(paths), n_steps + 1), np.inf)
    for row, path in zip(times, paths, strict=True):
        # Background and `NO_DATA` both index the last column.
        np.minimum.at(row, np.minimum(path, n_steps), np.arange(len(path), dtype=float))
    return times[:, :-1]


class VisitSummary(NamedTuple):
    """How one recording goes through the steps."""

    frames: Int[np.ndarray, " labels"]
    seconds: Float[np.ndarray, " labels"] | None
    visits: Int[np.ndarray, " labels"]  # Background between two segments does not end a visit.
    order: Int[np.ndarray, " present"]  # The steps, by first visit.

    @property
    def repeats(self) -> int:
        return int(self.visits[self.order].sum()) - len(self.order)

    @property
    def inversions(self) -> int:
        """The number of pairs of steps whose first visits oppose the central order."""
        return int(np.triu(self.order[:, None] > self.order).sum())


def summarise_visits(
    path: Int[np.ndarray, " frames"],
    n_steps: int,
    n_labels: int,
    timestamps: Float[np.ndarray, " frames+1"] | None = None,
) -> VisitSummary:
    """Frames with the label `NO_DATA` count in nothing, and end no visit.

    >>> summary = summarise_visits(np.array([1, 1, 0, 2, 1]), 3, 3)
    >>> summary.frames.tolist(), summary.repeats, summary.inversions
    ([1, 3, 1], 1, 1)
    """
    labels, starts, ends = find_segments(path)
    labels, starts, ends = (x[labels != NO_DATA] for x in (labels, starts, ends))
    frames = np.bincount(labels, ends - starts, n_labels).astype(int)
    seconds = None
    if timestamps is not None:
        seconds = np.bincount(labels, timestamps[ends] - timestamps[starts], n_labels)
    steps = find_segments(labels[labels < n_steps]).labels
    visits = np.bincount(np.append(steps, labels[labels >= n_steps]), minlength=n_labels)
    return VisitSummary(frames, seconds, visits, np.array(list(dict.fromkeys(steps)), int))
