"""Pack sequences of any lengths into one ``time × lanes`` grid.

Sequences lie end to end in a lane, with an empty slot before and after each. Padding stays small
however uneven the lengths are, and sizes are rounded up, so similar data sets share one compiled
program.
"""

import heapq
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int
from numpy.typing import ArrayLike

from stepseg._utils.arrays import AnyArray

LANE_LENGTH = 1024  # Holds a recording of four times the median length.


def round_up(size: int, coarse_limit: int = 128) -> int:
    """The next power of 2; above ``coarse_limit``, three quarters of it if that is enough.

    For small sizes, recompiling costs more than padding does.

    >>> [round_up(size) for size in (1, 5, 8, 40, 170, 200)]
    [1, 8, 8, 64, 192, 256]
    """
    power = 1 << max(size - 1, 0).bit_length()
    return power * 3 // 4 if coarse_limit < size <= power * 3 // 4 else power


def pad_rows(values: AnyArray) -> np.ndarray:
    """Append rows of zeros up to a rounded count, so that compiled shapes recur."""
    n_rows = LANE_LENGTH * round_up(-(-len(values) // LANE_LENGTH))
    padded = np.zeros((n_rows, *values.shape[1:]), values.dtype)
    padded[: len(values)] = values
    return padded


def get_lengths(sequences: Sequence[np.ndarray]) -> Int[np.ndarray, " sequences"]:
    return np.array([len(sequence) for sequence in sequences], int)


def split_rows(values: np.ndarray, lengths: Int[np.ndarray, " sequences"]) -> list[np.ndarray]:
    """The inverse of concatenating sequences with these ``lengths``."""
    return np.split(values, np.cumsum(lengths)[:-1])


def compute_offsets(lengths: Int[np.ndarray, " sequences"]) -> Int[np.ndarray, " sequences"]:
    """The index of each sequence's first row in their concatenation."""
    return np.cumsum(lengths) - lengths


class GridShape(NamedTuple):
    time: int = LANE_LENGTH
    lanes: int = 1
    sequences: int = 8


class Packing(NamedTuple):
    lengths: Int[np.ndarray, " sequences"]
    indices: tuple[Int[np.ndarray, " rows"], Int[np.ndarray, " rows"]]  # Time and lane.
    # The sequence of each row and of the empty slot after it; `len(is_real)` elsewhere.
    sequence_index: Int[np.ndarray, "time lanes"]
    is_real: Bool[np.ndarray, " padded_sequences"]

    @property
    def shape(self) -> GridShape:
        n_time, n_lanes = self.sequence_index.shape
        return GridShape(n_time, n_lanes, len(self.is_real))

    @property
    def mask(self) -> Float[np.ndarray, "time lanes"]:
        """1 in the slots that hold a row, and 0 in the empty ones."""
        return self.pack(np.ones(self.lengths.sum(), np.float32))

    def pack(self, values: np.ndarray, fill_value: ArrayLike = 0) -> np.ndarray:
        """Scatter the concatenated sequences into the grid."""
        grid = np.full(self.sequence_index.shape + values.shape[1:], fill_value, values.dtype)
        grid[self.indices] = values
        return grid

    def unpack(self, grid: AnyArray) -> np.ndarray:
        """The inverse of `pack`."""
        return np.asarray(grid)[self.indices]


def plan_packing(
    lengths: Sequence[int] | np.ndarray, min_shape: GridShape | None = None
) -> Packing:
    """Assign the longest sequences first, each to the lane with the most free slots."""
    sizes, min_shape = np.asarray(lengths, int), min_shape or GridShape()
    n_time = max(round_up(int(sizes.max(initial=0)) + 2), min_shape.time)
    n_lanes = max(round_up(-(-int((sizes + 1).sum()) // (n_time - 1))), min_shape.lanes)
    while (origins := _assign_lanes(sizes, n_time, n_lanes)) is None:
        n_lanes = round_up(n_lanes + 1)

    is_real = np.arange(max(round_up(len(sizes)), min_shape.sequences)) < len(sizes)
    sequence_index = np.full((n_time, n_lanes), len(is_real), np.int32)
    for index, (start, lane) in enumerate(origins):
        sequence_index[start : start + sizes[index] + 1, lane] = index
    times = np.arange(sizes.sum()) + np.repeat(origins[:, 0] - compute_offsets(sizes), sizes)
    return Packing(sizes, (times, np.repeat(origins[:, 1], sizes)), sequence_index, is_real)


def _assign_lanes(sizes: np.ndarray, n_time: int, n_lanes: int) -> np.ndarray | None:
    """Each sequence's start time and lane, or None if they do not fit."""
    next_free = [(1, lane) for lane in range(n_lanes)]
    origins = np.empty((len(sizes), 2), int)
    for index in np.argsort(-sizes, kind="stable"):
        start, lane = origins[index] = next_free[0]
        if start + sizes[index] + 1 > n_time:
            return None
        heapq.heapreplace(next_free, (start + sizes[index] + 1, lane))
    return origins
