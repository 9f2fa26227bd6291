"""Scores of predicted labels against the truth, after the best one-to-one matching."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from rapidfuzz.distance import Levenshtein
from scipy.optimize import linear_sum_assignment
from scipy.special import bdtrc

from stepseg.errors import InputError
from stepseg.segments import Segments, encode_labels, find_segments

OVERLAPS = (0.10, 0.25, 0.50)
F1_SAMPLE_SIZE = 15


class Scores(NamedTuple):
    """Fractions from 0 to 1; docs/commands.md defines them."""

    mof: float
    miou: float
    jaccard: float
    f1: float
    edit: float
    f1_10: float
    f1_25: float
    f1_50: float


SCORE_NAMES = (*Scores._fields, "f1_sampled")


def match_labels(predicted: Sequence[ArrayLike], truth: Sequence[ArrayLike]) -> dict:
    """The true class for each predicted label that has one, to get the most frames right."""
    names, guesses = _joined(predicted)
    classes, actual = _joined(truth)
    shared = np.bincount(guesses * len(classes) + actual, minlength=len(names) * len(classes))
    shared = shared.reshape(len(names), len(classes))
    union = shared.sum(axis=1, keepdims=True) + shared.sum(axis=0) - shared
    # Ties go to the higher IoU, so that renaming the labels does not change it.
    rows, columns = linear_sum_assignment(shared + shared / union / (len(names) + 1), maximize=True)
    return {names[row]: classes[column] for row, column in zip(rows, columns, strict=True)}


def _joined(paths: Sequence[ArrayLike]) -> tuple[list, np.ndarray]:
    names, numbered = encode_labels([np.asarray(path) for path in paths])
    return names, np.concatenate(numbered)


def score(
    predicted: Sequence[ArrayLike],
    truth: Sequence[ArrayLike],
    *,
    background: str | int | None = None,
    per_recording: bool = False,
) -> Scores:
    """Score each recording's labels, under one matching for the whole set.

    Args:
        predicted: each recording's predicted label for each frame.
        truth: the true labels, in the same shapes.
        background: a true label whose frames are excluded.
        per_recording: whether to match and score each recording alone, and average the scores.

    Returns:
        ``mof``, ``miou``, ``jaccard``, ``f1``, ``edit``, ``f1_10``, ``f1_25`` and ``f1_50``, each
        from 0 to 1. docs/commands.md defines them.

    >>> scores = score([[7] * 100], [["a"] * 90 + ["b"] * 10])
    >>> scores.mof, scores.miou
    (0.9, 0.45)
    """
    scores = compute_all_scores(
        predicted, truth, background=background, per_recording=per_recording
    )
    return Scores(*(scores[name] for name in Scores._fields))


def compute_all_scores(
    predicted: Sequence[ArrayLike],
    truth: Sequence[ArrayLike],
    *,
    background: str | int | None = None,
    per_recording: bool = False,
) -> dict[str, float]:
    """The fields of `score` by name, for the same arguments, and ``f1_sampled``.

    ``f1_sampled`` is the F1 that CTE and ASOT report; docs/commands.md defines it.

    >>> round(compute_all_scores([[7] * 100], [["a"] * 90 + ["b"] * 10])["f1_sampled"], 3)
    0.5
    """
    pairs = _scored_frames(predicted, truth, background)
    groups = [[pair] for pair in pairs] if per_recording else [pairs]
    scores = [_score(*zip(*group, strict=True)) for group in groups]
    return dict(zip(SCORE_NAMES, np.mean(scores, axis=0).tolist(), strict=True))


def _scored_frames(
    predicted: Sequence[ArrayLike], truth: Sequence[ArrayLike], background: str | int | None
) -> list[tuple[np.ndarray, np.ndarray]]:
    if len(predicted) != len(truth):
        raise InputError(f"{len(predicted)} recordings are predicted, but {len(truth)} have truth")
    pairs = [(np.asarray(p), np.asarray(t)) for p, t in zip(predicted, truth, strict=True)]
    for index, (guess, actual) in enumerate(pairs):
        if guess.ndim != 1 or guess.shape != actual.shape:
            raise InputError(
                f"recording {index}: labels of shape {guess.shape} against truth of shape "
                f"{actual.shape}; give lists that hold one label a frame for each recording"
            )
    if background is not None:
        classes, _ = encode_labels([actual for _, actual in pairs])
        if background not in classes:
            raise InputError(
                f"no true label is {background!r}; name the background as one of: "
                + ", ".join(map(str, classes))
            )
        pairs = [(p[kept := t != background], t[kept]) for p, t in pairs]
    pairs = [pair for pair in pairs if len(pair[0])]
    if not pairs:
        raise InputError("there are no frames to score")
    return pairs


def _score(predicted: Sequence[np.ndarray], truth: Sequence[np.ndarray]) -> tuple[float, ...]:
    classes, actual = _joined(truth)
    names, guess = _joined(predicted)
    matched = match_labels([guess], [actual])
    # A spare label becomes a class of its own, which no true frame has.
    guess = np.array([matched.get(i, len(classes) + i) for i in range(len(names))])[guess]

    right, detected, true = (
        np.bincount(labels, minlength=len(classes))[: len(classes)]
        for labels in (actual[guess == actual], guess, actual)
    )
    cuts = np.cumsum([len(labels) for labels in truth])[:-1]
    recordings = [
        (find_segments(p), find_segments(t))
        for p, t in zip(np.split(guess, cuts), np.split(actual, cuts), strict=True)
    ]
    edits = [
        Levenshtein.normalized_similarity(p.labels.tolist(), t.labels.tolist())
        for p, t in recordings
    ]
    n_segments = sum(len(p.labels) + len(t.labels) for p, t in recordings)
    f1, *segmental = (
        2 * np.sum([_segments_found(*pair) for pair in recordings], axis=0) / n_segments
    )
    return (
        right.sum() / true.sum(),
        float(np.mean(right / (detected + true - right))),
        float(np.mean(right / np.maximum(detected, 1))),
        f1,
        float(np.mean(edits)),
        *segmental,
        _compute_sampled_f1(guess == actual, actual, len(truth) * len(classes)),
    )


def _compute_sampled_f1(is_correct: np.ndarray, truth: np.ndarray, n_detections: int) -> float:
    """The expected F1 when a true segment counts if most frames sampled from it are correct."""
    _, starts, ends = find_segments(truth)
    accuracies = np.add.reduceat(is_correct, starts, dtype=int) / (ends - starts)
    n_detected = bdtrc(F1_SAMPLE_SIZE // 2, F1_SAMPLE_SIZE, accuracies).sum()
    return 2 * n_detected / (n_detections + len(starts))


def _segments_found(predicted: Segments, truth: Segments) -> list[float]:
    """How many true segments are found: by the paper's random frames, then at each overlap."""
    starts = np.union1d(predicted.starts, truth.starts)
    shared = np.diff(starts, append=truth.ends[-1])
    guess, actual = (np.searchsorted(side.ends, starts, "right") for side in (predicted, truth))
    same = predicted.labels[guess] == truth.labels[actual]
    shared, guess, actual = shared[same], guess[same], actual[same]
    guess_size = (predicted.ends - predicted.starts)[guess]

    missed = np.ones(len(truth.labels))
    np.multiply.at(missed, actual, 1 - shared / guess_size)

    iou = shared / (guess_size + (truth.ends - truth.starts)[actual] - shared)
    ranked = np.argsort(-iou, kind="stable")
    best = ranked[np.unique(guess[ranked], return_index=True)[1]]
    return [np.sum(1 - missed), *(len(set(actual[best][iou[best] >= k])) for k in OVERLAPS)]
