"""Posterior predictive checks: would the fitted model give orders and durations like these?"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import xarray
from jaxtyping import Float
from numpy.typing import ArrayLike

from stepseg._utils.permutations import sample_orders
from stepseg.draws import thin_draws, to_label_draws
from stepseg.inference.dataset import count_learned_models
from stepseg.segments import NO_DATA, Segments, find_first_visits

REPLICATES = 200
MAX_RECORDINGS = 200
_MAX_PAIRS = 400_000  # Of steps, over all recordings: the cost of a replicate.
_EXTREME = 0.025


class Check(NamedTuple):
    name: str
    observed: float
    replicated: Float[np.ndarray, " replicates"]

    @property
    def p_value(self) -> float:
        """The share of replicates above the observed value, with ties counted as half."""
        return float(np.mean(np.sign(self.replicated - self.observed) + 1) / 2)

    @property
    def fits(self) -> bool:
        return _EXTREME <= self.p_value <= 1 - _EXTREME

    def describe_misfit(self) -> str:
        return (
            f"Failed predictive check: the model misfits the {self.name}, with "
            f"{self.observed:.3g} seen and {np.median(self.replicated):.3g} expected."
        )


def predictive_checks(posterior: xarray.Dataset, labels: Sequence[ArrayLike]) -> list[Check]:
    """Replicates keep each recording's present steps and visits, and redraw order and durations.

    Each draw of the labels is replicated under draws of ρ from its own learned model. Recordings
    with gaps are left out, unless all have some.
    """
    rng, rho = np.random.default_rng(0), posterior["rho"].to_numpy()
    n_steps, repeats = rho.shape[-1] + 1, posterior.attrs["model"] == "repeats"
    recordings = list(map(to_label_draws, labels))
    recordings = [x for x in recordings if NO_DATA not in x.labels[0]] or recordings
    max_recordings = min(MAX_RECORDINGS, _MAX_PAIRS // n_steps**2)
    draws = thin_draws(recordings[:: -(-len(recordings) // max_recordings)])
    n_models, size = count_learned_models(posterior), REPLICATES // len(draws)
    check_durations = _check_visit_lengths if repeats else _check_step_fractions
    orders, durations = [], []
    for index, segments in enumerate(draws):
        own = rho[:, index * n_models // len(draws) :: n_models] if len(draws) > 1 else rho
        own = np.pad(rng.choice(np.concatenate(own), size), ((0, 0), (0, 1)))
        times = find_first_visits([x.labels for x in segments], n_steps)
        orders.append(_check_orders(rng, times, own, repeats))
        durations.append(check_durations(rng, segments, n_steps, posterior.attrs, size))
    return [_pool_checks(orders), _pool_checks(durations)]


def _pool_checks(checks: list[Check]) -> Check:
    """Each replicate keeps its difference from the observed value of its own draw."""
    observed = float(np.mean([x.observed for x in checks]))
    differences = np.concatenate([x.replicated - x.observed for x in checks])
    return Check(checks[0].name, observed, observed + differences)


def _check_orders(
    rng: np.random.Generator, times: np.ndarray, rho: np.ndarray, repeats: bool
) -> Check:
    def count_inversions(orders: np.ndarray, present: np.ndarray) -> np.ndarray:
        both = present[orders][..., :, None] & present[orders][..., None, :]
        return np.triu(both & (orders[..., :, None] > orders[..., None, :])).sum(axis=(-1, -2))

    observed, replicated = 0, np.zeros(len(rho))
    for first, present in zip(times, np.isfinite(times), strict=True):
        # In the paper's model, absent steps have a position in the order too.
        ordered = np.flatnonzero(present | (not repeats))
        observed += int(count_inversions(np.argsort(first), present))
        noise = rng.gumbel(size=(len(rho), len(ordered), len(ordered)))
        replicated += count_inversions(ordered[sample_orders(rho[:, ordered], noise)], present)
    return Check("inversions a recording", observed / len(times), replicated / len(times))


def _check_visit_lengths(
    rng: np.random.Generator, segments: Sequence[Segments], n_steps: int, attrs: dict, size: int
) -> Check:
    lengths = np.concatenate([(ends - starts)[z != NO_DATA] for z, starts, ends in segments])
    windows = np.maximum(np.round(lengths / attrs["cell_frames"]), 1)
    replicated = rng.geometric(attrs["leave"], (size, len(windows)))
    return Check(
        "spread of log visit lengths", np.log(windows).std(), np.log(replicated).std(axis=1)
    )


def _check_step_fractions(
    rng: np.random.Generator, segments: Sequence[Segments], n_steps: int, attrs: dict, size: int
) -> Check:
    frames = np.array(
        [(ends - starts) @ (z[:, None] == range(n_steps)) for z, starts, ends in segments]
    )
    counts = np.round(frames / attrs.get("cell_frames", 1)).astype(int)
    theta = rng.dirichlet(counts.sum(axis=0) + attrs["theta0"], (size, 1))

    def compute_deviation(counts: np.ndarray) -> np.ndarray:
        return (counts / np.maximum(counts.sum(axis=-1, keepdims=True), 1)).std(axis=-2).mean(-1)

    replicated = compute_deviation(rng.multinomial(counts.sum(axis=1), theta))
    return Check("spread of the steps' shares", float(compute_deviation(counts)), replicated)
