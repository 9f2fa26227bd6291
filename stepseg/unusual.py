"""Rank recordings by how far they depart from the others, and say how."""

from collections.abc import Iterator, Sequence
from operator import getitem
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from stepseg.draws import MIN_SUPPORT, thin_draws
from stepseg.segments import NO_DATA, Segments, count_transitions, find_segments

NOTABLE = np.log(10)  # A departure is a reason if under a tenth of the others go as far.
_FLICKER = 0.15  # A visit under this fraction of the step's usual length is not counted.


class Unusual(NamedTuple):
    recording: int
    score: float  # A weighted sum of the surprise of its worst departure of each kind.
    reasons: list[str]


class _Visits(NamedTuple):
    """Each is ``recordings × steps``."""

    n_visits: np.ndarray
    first: np.ndarray  # The frame where the first visit starts; NaN without one.
    longest: np.ndarray
    transitions: (
        np.ndarray
    )  # With one more axis: whether it ever leads to each step. K is start and end.


class _Departure(NamedTuple):
    wording: str  # With a slot for each step that it names.
    surprise: np.ndarray  # In nats, by step or by pair of steps. It broadcasts against `made`.
    made: np.ndarray  # Whether each recording departs in this way.
    weights: tuple[float, ...]  # Of a recording's worst cases.


def rank_unusual(
    labels: Sequence[ArrayLike], n_steps: int, names: Sequence[str] | None = None
) -> list[Unusual]:
    """All recordings, the most unusual first. Labels from ``n_steps`` up are background.

    Args:
        labels: for each recording, a label for each frame, or ``draws × frames`` labels such as
            ``label_draws_``. Of draws, the score is the mean, and a reason holds in 90% of them.
            The label -1 marks frames without data, in which any step may have happened.
        n_steps: K.
        names: what the reasons call each step; by default, its number.

    Returns:
        For each recording, its index as ``recording``, its ``score`` and its ``reasons``.

    >>> usual = np.repeat([0, 1, 2], 10)
    >>> rank_unusual([usual] * 19 + [np.repeat([0, 2], 10)], 3)[0].reasons
    ['skips step 1', 'goes from step 0 to step 2']
    """
    names = names or [str(step) for step in range(n_steps)]
    called = [f"step {name}" for name in names[:n_steps]]
    slots = ([*called, "the start"], [*called, "the end"])
    scores = np.zeros(len(labels))
    reasons: list[list[str]] = [[] for _ in labels]
    by_draw = [_departures(_count_visits(draw, n_steps)) for draw in thin_draws(labels)]
    for departures in zip(*by_draw, strict=True):
        wording, _, first_made, weights = departures[0]
        total, support = np.zeros((2, len(labels), first_made[0].size))
        for _, surprise, made, _ in departures:
            nats = np.where(made, surprise, 0).reshape(len(labels), -1) / len(departures)
            scores += np.sort(nats)[:, ::-1][:, : len(weights)] @ weights
            total += nats
            support += made.reshape(len(labels), -1)
        total *= support >= MIN_SUPPORT * len(departures)
        for recording in np.flatnonzero(total.max(axis=1) > NOTABLE):
            steps = np.unravel_index(total[recording].argmax(), first_made.shape[1:])
            reasons[recording].append(wording.format(*map(getitem, slots, steps)))
    ranking = map(Unusual, range(len(labels)), scores.tolist(), reasons)
    return sorted(ranking, key=lambda entry: -entry.score)


def _count_visits(segments: Sequence[Segments], n_steps: int) -> _Visits:
    steps, starts, ends = (np.concatenate(part) for part in zip(*segments, strict=True))
    recordings = np.repeat(np.arange(len(segments)), [len(part.labels) for part in segments])
    lengths, is_gap = ends - starts, steps == NO_DATA
    median = np.array([np.median(lengths[steps == k]) if k in steps else 0 for k in range(n_steps)])
    is_visit = ~is_gap & (steps < n_steps) & (lengths >= _FLICKER * median.take(steps, mode="clip"))

    # Transitions into and out of a gap are not counted.
    is_kept = is_visit | is_gap
    cuts = np.searchsorted(recordings[is_kept], range(1, len(segments)))
    transitions = np.array(
        [count_transitions([x], n_steps) > 0 for x in np.split(steps[is_kept], cuts)]
    )
    transitions &= ~np.eye(n_steps + 1, dtype=bool)

    # Segments of one step are one visit, unless another step lies between them.
    codes, firsts, _ = find_segments((recordings * n_steps + steps)[is_visit])
    first, longest = np.full((2, len(segments), n_steps), np.nan)
    np.fmin.at(first.reshape(-1), codes, starts[is_visit][firsts])
    np.fmax.at(longest.reshape(-1), codes, np.add.reduceat(lengths[is_visit], firsts))
    n_visits = np.bincount(codes, minlength=first.size).reshape(first.shape)
    n_visits[recordings[is_gap]] = n_visits[recordings[is_gap]].clip(1)  # A gap may hide any step.
    return _Visits(n_visits, first, longest, transitions)


def _rarity(as_far: np.ndarray, among: np.ndarray | int) -> np.ndarray:
    """-log of the share of recordings that go as far, each counting itself as a half."""
    return -np.log(np.maximum(as_far - 0.5, 0.5) / np.maximum(among - 0.5, 0.5))


def _departures(visits: _Visits) -> Iterator[_Departure]:
    """A repeat or a swap shows as two rare transitions, so those carry the weight."""
    count, first, longest, transitions = visits
    ranked = np.sort(count, axis=0).T
    at_most, fewer = (
        np.transpose([np.searchsorted(*pair, side) for pair in zip(ranked, count.T, strict=True)])
        for side in ("right", "left")
    )
    yield _Departure("skips {}", _rarity(at_most, len(count)), count == 0, (1,))
    yield _Departure("repeats {}", _rarity(len(count) - fewer, len(count)), count > 1, (0.1,))

    before = first[:, :, None] < first[:, None, :]
    alike = before.sum(axis=0)
    yield _Departure("does {} before {}", _rarity(alike, alike + alike.T), before, (0.1,))
    leaving = transitions.any(axis=2, keepdims=True).sum(axis=0)
    yield _Departure(
        "goes from {} to {}", _rarity(transitions.sum(axis=0), leaving), transitions, (1, 1)
    )

    middle, high = np.quantile(np.nan_to_num(longest), [0.5, 0.9], axis=0)
    excess = (np.nan_to_num(longest) - high) / (high - middle + 0.1 * middle.mean() + 1)
    yield _Departure("stays long in {}", 2 * excess, excess > 0, (1,))
