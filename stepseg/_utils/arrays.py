"""Array types and operations that several packages share."""

from typing import TYPE_CHECKING, TypeAlias

import numpy as np

if TYPE_CHECKING:
    import jax

    AnyArray: TypeAlias = jax.Array | np.ndarray
else:
    AnyArray = np.ndarray  # Only annotations use it, and lifelog search must not import JAX.


def normalise_rows(vectors: np.ndarray) -> np.ndarray:
    """Scale each row to unit length, as float32. A row of zeros is unchanged."""
    vectors = np.asarray(vectors, np.float32)
    return vectors / np.linalg.norm(vectors, axis=-1, keepdims=True).clip(min=1e-12)
