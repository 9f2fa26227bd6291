"""An initial estimate of background: the windows that recur least in other recordings."""

import numpy as np
from jaxtyping import Float
from scipy.stats import rankdata

from stepseg._utils.sequence_packing import compute_offsets
from stepseg.learning.initialisation.views import View

_N_COMPARED_RECORDINGS, _N_COMPARED_WINDOWS = 12, 256  # These bound the work for each window.


def rank_by_novelty(rng: np.random.Generator, view: View) -> Float[np.ndarray, " windows"]:
    """From 0 for the window with the closest matches in other recordings, to nearly 1."""
    directions, lengths = view.directions[0], view.lengths
    if len(lengths) < 3:  # Intervals then replace recordings.
        lengths = np.array([len(x) for x in np.array_split(directions, min(6, len(directions)))])
    indices, offsets = np.arange(len(directions)), compute_offsets(lengths)
    total, count = np.zeros((2, len(directions)))
    for other in rng.permutation(len(lengths))[:_N_COMPARED_RECORDINGS]:
        start, stop = offsets[other], offsets[other] + lengths[other]
        examples = directions[start : stop : -(-lengths[other] // _N_COMPARED_WINDOWS)]
        is_external = (indices < start) | (indices >= stop)
        total += is_external * np.max(directions @ examples.T, axis=1)
        count += is_external
    return (rankdata(-total / np.maximum(count, 1), "ordinal") - 1) / len(directions)
