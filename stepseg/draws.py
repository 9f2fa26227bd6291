"""Posterior draws of one recording's labels, and the segments that they support."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Int
from numpy.typing import ArrayLike

from stepseg.errors import InputError
from stepseg.segments import NO_DATA, Segments, find_segments

MIN_SUPPORT = 0.9  # A finding is reported if it holds in this fraction of the draws.
_THINNED_DRAWS = 8  # One from each learned model, by default.


class LabelDraws(NamedTuple):
    """Run-length encoded: a column is a run of frames in which no draw changes its label."""

    labels: Int[np.ndarray, "draws columns"]  # `NO_DATA` in the frames without data.
    edges: Int[np.ndarray, " columns+1"]  # In frames.

    @property
    def is_observed(self) -> Bool[np.ndarray, " frames"]:
        return self.expand_columns(self.labels[0] != NO_DATA)

    def expand_columns(self, values: np.ndarray) -> np.ndarray:
        """From a last axis of columns to one of frames."""
        return np.repeat(values, np.diff(self.edges), axis=-1)

    def find_modal_labels(self) -> Int[np.ndarray, " columns"]:
        candidates = np.unique(self.labels)
        return candidates[np.sum(self.labels[..., None] == candidates, axis=0).argmax(axis=1)]

    def find_supported_labels(self) -> Int[np.ndarray, " columns"]:
        """The modal labels, with `NO_DATA` for each segment that the draws do not support.

        A draw supports a segment if it has that label in at least half of the segment's frames.
        """
        modal = self.find_modal_labels()
        _, starts, ends = find_segments(modal)
        overlaps = np.add.reduceat((self.labels == modal) * np.diff(self.edges), starts, axis=1)
        support = np.mean(2 * overlaps >= self.edges[ends] - self.edges[starts], axis=0)
        return np.where(np.repeat(support >= MIN_SUPPORT, ends - starts), modal, NO_DATA)

    def count_repeats(self, n_steps: int) -> Int[np.ndarray, " draws"]:
        """Returns to a step. Neither background nor a gap ends a visit."""
        is_step = (self.labels >= 0) & (self.labels < n_steps)
        draws, steps = np.nonzero(is_step)[0], self.labels[is_step]
        visits = find_segments(draws * n_steps + steps).labels
        n_visits, n_present = (
            np.bincount(x // n_steps, minlength=len(is_step)) for x in (visits, np.unique(visits))
        )
        return n_visits - n_present


def gather_draws(
    labels: Int[np.ndarray, "draws columns"],
    column_indices: Int[np.ndarray, " frames"],
    is_observed: Bool[np.ndarray, " frames"],
) -> LabelDraws:
    """The draws in which each observed frame has the labels of its column."""
    columns, starts, _ = find_segments(np.where(is_observed, column_indices, -1))
    merged, edges = to_label_draws(np.where(columns < 0, NO_DATA, labels[:, columns]))
    return LabelDraws(merged, np.append(starts, len(is_observed))[edges])


def to_label_draws(labels: ArrayLike | LabelDraws) -> LabelDraws:
    """Encode ``draws × frames`` labels. One labelling is one draw."""
    if isinstance(labels, LabelDraws):
        return labels
    values = np.atleast_2d(labels)
    if values.ndim > 2 or values.dtype.kind not in "iu":
        raise InputError(
            f"a recording's labels must be integers, as frames or draws × frames; got "
            f"{values.dtype} values of shape {values.shape}"
        )
    is_edge = np.ones(values.shape[1] + 1, bool)
    is_edge[1:-1] = np.any(values[:, 1:] != values[:, :-1], axis=0)
    return LabelDraws(values[:, is_edge[:-1]].astype(np.int16), np.flatnonzero(is_edge))


def thin_draws(labels: Iterable[ArrayLike | LabelDraws]) -> list[Sequence[Segments]]:
    """For each of a few evenly spaced draws, every recording's segments."""
    recordings = list(map(to_label_draws, labels))
    n_draws = min(max(len(x.labels) for x in recordings), _THINNED_DRAWS)

    def select_draw(draws: LabelDraws, index: int) -> Segments:
        values, starts, ends = find_segments(draws.labels[index * len(draws.labels) // n_draws])
        return Segments(values.astype(int), draws.edges[starts], draws.edges[ends])

    return [[select_draw(x, index) for x in recordings] for index in range(n_draws)]


def compute_interval_rank(n_draws: int, level: float) -> int:
    """How many draws to leave out at each end, so that the rest cover a new one at ``level``."""
    return max(int((n_draws + 1) * (1 - level) / 2) - 1, 0)
