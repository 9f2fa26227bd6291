"""Decode and sample inversion counts, on NumPy or JAX arrays alike."""

from typing import Any

import numpy as np
from jaxtyping import Float, Int


def compute_positions(inversions: Int[Any, "*batch steps"]) -> Int[Any, "*batch steps"]:
    """Each step's position: from the last step to the first, insert it among the higher steps."""
    positions, steps = inversions, np.arange(inversions.shape[-1])
    for step in reversed(steps[:-1]):
        positions = positions + ((steps > step) & (positions >= inversions[..., step, None]))
    return positions


def sample_orders(
    rho: Float[Any, "*batch steps"], gumbel_noise: Float[Any, "*batch steps steps"]
) -> Int[Any, "*batch steps"]:
    """Generalized Mallows orders, by the Gumbel-max trick. The last ρ has no effect."""
    count = np.arange(rho.shape[-1])
    log_support = np.where(count < len(count) - count[:, None], 0, -np.inf)
    inversions = (gumbel_noise - rho[..., None] * count + log_support).argmax(axis=-1)
    return compute_positions(inversions).argsort(axis=-1)
