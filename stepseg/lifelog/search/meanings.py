"""Compare a sentence or a word with those of the archive, by meaning."""

from collections.abc import Sequence

import numpy as np

from stepseg.lifelog.networks.sentences import SENTENCE_WIDTH
from stepseg.lifelog.networks.vectors import Vectors

FEW = 50  # With fewer texts than this, their mean is not trusted.


class Meanings:
    """Texts of one archive share a style, which says nothing, so their mean is taken off each."""

    def __init__(self, packed: Sequence[bytes]) -> None:
        self.vectors = Vectors.join(packed, SENTENCE_WIDTH)
        weights = self.vectors.scales / (len(packed) + FEW)
        self.usual = np.einsum("i,ij->j", weights, self.vectors.entries)
        self._lengths = np.sqrt(1 - 2 * self.vectors.cosines(self.usual) + self.usual @ self.usual)

    def cosines(self, vector: np.ndarray) -> np.ndarray:
        """Of ``vector`` with what sets each text apart."""
        return (self.vectors.cosines(vector) - self.usual @ vector) / self._lengths
