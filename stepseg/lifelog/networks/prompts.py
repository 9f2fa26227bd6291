"""Sentences' embeddings that ship with the package, so that no user waits for them."""

from functools import cache
from pathlib import Path

import numpy as np

from stepseg.lifelog.networks.encoder import WIDTH
from stepseg.lifelog.networks.vectors import Vectors

DATA = Path(__file__).parent / "data"


@cache
def stored_vectors(name: str) -> np.ndarray:
    return Vectors.from_bytes((DATA / f"{name}.bin").read_bytes(), WIDTH).take(slice(None))
