"""From a query to the best moments."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from stepseg._utils.arrays import normalise_rows
from stepseg.lifelog.query.parser import Query
from stepseg.lifelog.query.vocabulary import keywords
from stepseg.lifelog.search.archive import Archive
from stepseg.lifelog.search.evidence import Evidence, Fit
from stepseg.lifelog.search.words import frames_naming

AROUND_SECONDS, AROUND_WEIGHT = 3 * 3600, 0.5  # For "after" and "before"; it halves by the end.
PRESENT, EXCLUSION = 2.5, 40.0  # The evidence that an excluded thing is there, and what that costs.
DOUBTED = 6.0  # Its cost if the denial is not firm: a close fit to the rest still outweighs it.
LIKE_PICTURE, LIKE_CAPTION, UNLIKE = 40.0, 20.0, 0.3  # From cosines with examples to log-odds.
MARKED_RIGHT = 1000.0
REPEAT, REPEAT_SECONDS = 0.5, 3600  # What a moment loses for each better one close to it in time.


class Examples(NamedTuple):
    """Photos to find more of, and frames that were marked."""

    pictures: Sequence[np.ndarray] = ()
    like: Sequence[int] = ()
    right: Sequence[int] = ()
    wrong: Sequence[int] = ()


def score_frames(
    archive: Archive, evidence: Evidence, query: Query, examples: Examples, allowed: np.ndarray
) -> Fit:
    """Every frame's score; minus infinity for those that are left out."""
    allowed = allowed & ~np.isin(archive.moment, archive.moment[list(examples.wrong)])
    named = {thing: frames_naming(archive, keywords(thing)) for thing in query.excluded}
    for thing in named.keys() - query.doubted:
        allowed[named[thing]] = False
    rows = np.flatnonzero(allowed)
    scores, is_good = np.full(archive.size, -np.inf), np.ones(archive.size, bool)
    scores[rows] = 0
    if not len(rows):
        return Fit(scores, is_good)
    if query.text:
        scores[rows], is_good[rows] = evidence.fit(archive, query.text, rows)
    for text, direction in ((query.earlier, -1), (query.later, 1)):
        if text:
            around = _around(archive, evidence, text, direction, allowed)
            scores += AROUND_WEIGHT * around[archive.moment]
    for thing, frames in named.items():
        seen = (1 + np.tanh(2 * (evidence.picture(archive, thing, rows) - PRESENT))) / 2
        cost = DOUBTED if thing in query.doubted else EXCLUSION
        scores[rows] -= cost * np.maximum(seen, np.isin(rows, frames))
    wanted = [*examples.like, *examples.right]
    if wanted or len(examples.pictures):
        scores[rows] += _likeness(archive, wanted, examples.pictures, rows)
        is_good[:] = True
    if examples.wrong:
        scores[rows] -= UNLIKE * _likeness(archive, examples.wrong, (), rows)
    scores[list(examples.right)] += MARKED_RIGHT
    return Fit(scores, is_good)


def _around(
    archive: Archive, evidence: Evidence, text: str, direction: int, allowed: np.ndarray
) -> np.ndarray:
    """For each moment, the best fit of ``text`` among those shortly before (-1) or after (1)."""
    moments = np.flatnonzero(archive.by_moment(allowed))
    low, high = archive.neighbours(AROUND_SECONDS)[:, moments]
    low, high = (low, moments) if direction < 0 else (moments + 1, high)
    count = len(archive.first)
    reached = np.bincount(low, minlength=count + 1) - np.bincount(high, minlength=count + 1)
    rows = np.flatnonzero(reached.cumsum()[archive.moment])
    fits = np.zeros(archive.size)
    fits[rows] = evidence.fit(archive, text, rows, nearby=False).score
    fits, best = archive.by_moment(fits), np.zeros(count)
    starts, ends = archive.times[archive.first], archive.times[archive.last]
    steps = high - low
    for step in range(1, steps.max(initial=0) + 1):
        moments, steps = moments[steps >= step], steps[steps >= step]
        other = moments + direction * step
        gap = np.maximum(starts[moments] - ends[other], starts[other] - ends[moments])
        best[moments] = np.maximum(best[moments], fits[other] * (1 - gap / AROUND_SECONDS / 2))
    return best


def _likeness(
    archive: Archive, frames: Sequence[int], pictures: Sequence[np.ndarray], rows: np.ndarray
) -> np.ndarray:
    """Rocchio's feedback: the cosine with the examples' mean, over that of a usual frame."""
    likeness = np.zeros(len(rows))
    picture = normalise_rows(
        sum(pictures, archive.pictures.take(np.array(frames, int)).sum(axis=0))
    )
    present = archive.pictures.present[rows]
    if picture.any() and present.any():
        cosines = archive.pictures.cosines(picture, rows)
        likeness += LIKE_PICTURE * (cosines - np.median(cosines[present])) * present
    captions = archive.caption_of[np.isin(archive.captioned_row, frames)]
    if len(captions):
        caption = normalise_rows(
            archive.captions.vectors.take(captions).mean(axis=0) - archive.captions.usual
        )
        # A picture says more than its caption.
        weight = LIKE_CAPTION * (0.25 if picture.any() else 1)
        likeness += weight * archive.caption_cosines(caption)[rows]
    return likeness


def best_frames(
    archive: Archive, scores: np.ndarray, count: int, varied: bool
) -> list[tuple[int, float]]:
    """For each of the best moments, the frame that stands for it, and its score.

    If ``varied``, moments of one occasion give way to nearly as good ones of another.
    """
    if not archive.size:
        return []
    tops = archive.by_moment(scores)
    left, times = tops.copy(), archive.times[archive.first]
    best: list[tuple[int, float]] = []
    low, high = archive.neighbours(AROUND_SECONDS)
    while len(best) < count and left[moment := left.argmax()] > -np.inf:
        rows = np.arange(archive.first[moment], archive.last[moment] + 1)
        # Captions and filters say the same of many frames, and the middle one stands for those.
        rows = rows[scores[rows] >= tops[moment] - 1e-4]
        best.append((int(rows[len(rows) // 2]), float(left[moment])))
        if varied:
            near = slice(low[moment], high[moment])
            left[near] -= REPEAT * np.exp(-np.abs(times[near] - times[moment]) / REPEAT_SECONDS)
        left[moment] = -np.inf
    return best
