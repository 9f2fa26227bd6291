"""The compact form of unit vectors: a byte for each entry."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

_BLOCK = 128  # Rows turned into floats at a time: few enough to stay in the processor's cache.


def _record(width: int) -> np.dtype:
    return np.dtype([("scale", "<f4"), ("entries", "i1", (width,))])


def pack(vector: np.ndarray) -> bytes:
    """A vector's direction: its entries as bytes, after the scale that gives them length 1."""
    entries = np.rint(vector * (127 / np.abs(vector).max()))
    return np.array((1 / np.linalg.norm(entries), entries), _record(len(vector))).tobytes()


class Vectors(NamedTuple):
    """Packed vectors, one a row. A missing one is a row of zeros."""

    entries: np.ndarray
    scales: np.ndarray

    @classmethod
    def join(cls, packed: Sequence[bytes | None], width: int) -> "Vectors":
        missing = bytes(_record(width).itemsize)
        return cls.from_bytes(b"".join([row or missing for row in packed]), width)

    @classmethod
    def from_bytes(cls, packed: bytes, width: int) -> "Vectors":
        records = np.frombuffer(packed, _record(width))
        return cls(records["entries"], records["scale"].copy())

    @property
    def present(self) -> np.ndarray:
        return self.scales > 0

    def take(self, rows: np.ndarray | slice) -> np.ndarray:
        return self.entries[rows] * self.scales[rows, None]

    def cosines(self, query: np.ndarray, rows: np.ndarray | None = None) -> np.ndarray:
        """Of a unit ``query`` with all rows, or with ``rows`` in rising order."""
        rows = np.arange(len(self.scales)) if rows is None else rows
        products = np.empty(len(rows), np.float32)
        for start in range(0, len(rows), _BLOCK):
            chosen = rows[start : start + _BLOCK]
            low, high = chosen[0], chosen[-1] + 1
            # Filters keep long runs of rows, and a run needs no copy.
            block = self.entries[low:high] if high - low == len(chosen) else self.entries[chosen]
            products[start : start + _BLOCK] = block.astype(np.float32) @ query
        return products * self.scales[rows]
