"""Group consecutive photos into moments, with a change-point model over time, place and content.

Within a moment, content vectors scatter about one mean with a fixed variance. Between two photos a
new moment starts with prior odds that grow with the pause, and with an unusual jump in position.
The most probable partition minimises

    the sum, over moments, of  scatter + GROWTH * log(photos) + the cost of its first boundary,

and dynamic programming finds it exactly (optimal partitioning; Jackson et al., 2005). Costs are in
units of scatter: for two photos, that is one minus their cosine.
"""

from collections.abc import Callable
from itertools import pairwise

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

CUT = 0.44  # Views of one scene are nearer than this, and unrelated photos further.
GROWTH = 0.06  # What is left of integrating out the mean: long moments must differ by more.
USUAL_PAUSE, LONGEST_PAUSE = 300, 2700  # Seconds. A boundary is free, then certain, at the longest.
POSITION_NOISE_KM, LONGEST_JUMP_KM = 0.1, 0.5
MAX_PHOTOS = 256  # In one moment: about two hours of a wearable camera.


def boundary_costs(times: np.ndarray, points: np.ndarray, changed: np.ndarray) -> np.ndarray:
    """The cost of a boundary before each photo; zero or less where one is certain.

    ``times`` are sorted seconds, ``points`` are kilometres in space, and both are NaN if unknown.
    ``changed`` marks a photo whose named venue or activity is not that of the one before.
    """
    pause = np.diff(times, prepend=np.nan)
    paused = np.log1p(pause / USUAL_PAUSE) / np.log1p(LONGEST_PAUSE / USUAL_PAUSE)
    jumped = (_jumps(points) - POSITION_NOISE_KM).clip(min=0) / LONGEST_JUMP_KM
    return CUT * (1 - np.nan_to_num(paused**2, nan=1) - jumped - 0.75 * changed)


def _jumps(points: np.ndarray) -> np.ndarray:
    """How far each photo is from the last known position, beyond the pace of a steady journey."""
    jumps = np.zeros(len(points))
    known = np.flatnonzero(~np.isnan(points[:, 0]))
    if len(known) > 1:
        steps = np.linalg.norm(np.diff(points[known], axis=0), axis=1)
        # A position may be logged less often than photos are taken, so look at two steps each way.
        around = sliding_window_view(np.pad(steps, 2, constant_values=np.inf), 5)
        pace = np.minimum(around[:, :2].max(axis=1), around[:, 3:].max(axis=1))
        jumps[known[1:]] = steps - 3 * np.nan_to_num(pace, posinf=0)
    return jumps


def partition(content: np.ndarray, costs: np.ndarray) -> list[int]:
    """The first rows of the moments in the best partition of ``content``."""
    count = len(content)
    lengths = np.arange(MAX_PHOTOS, 0, -1)
    growth = GROWTH * np.log(lengths)
    opening = np.zeros(count)  # The best cost of all before a row, plus a boundary there.
    summed = np.zeros(count)  # The squared length of the sum from a row to the current one.
    first = np.zeros(count, int)
    best = 0.0
    for end in range(count):
        start = max(0, end + 1 - MAX_PHOTOS)
        window, size = slice(start, end + 1), end + 1 - start
        opening[end] = best + costs[end]
        products = content[window] @ content[end]
        summed[window] += 2 * products[::-1].cumsum()[::-1] - products[-1]
        # Scatter is the squared lengths less this term, and those add up the same in any partition.
        total = opening[window] - summed[window] / lengths[-size:] + growth[-size:]
        choice = total.argmin()
        first[end], best = start + choice, total[choice]
    starts = [count]
    while starts[-1] > 0:
        starts.append(int(first[starts[-1] - 1]))
    return starts[:0:-1]


def find_moments(costs: np.ndarray, content: Callable[[slice], np.ndarray]) -> np.ndarray:
    """Each photo's moment, counted from 0. ``content(rows)`` gives unit vectors for a stretch."""
    is_first = costs <= 0
    is_first[:1] = True
    for start, stop in pairwise([*np.flatnonzero(is_first), len(costs)]):
        if stop - start > 1:
            is_first[start:stop][partition(content(slice(start, stop)), costs[start:stop])] = True
    return is_first.cumsum() - 1
