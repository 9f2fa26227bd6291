"""How far each boundary between steps might be from where it was put."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import pairwise

import numpy as np
from jaxtyping import Bool, Float, Int
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import ArrayLike

from stepseg.draws import LabelDraws, compute_interval_rank, to_label_draws
from stepseg.embeddings.frames import (
    FrameScaler,
    fit_scaler,
    standardise_frames,
)
from stepseg.learning.boundaries import append_movement, find_change_point
from stepseg.segments import NO_DATA, Segments, find_segments

_PLANTED = 400
_WIDEST = 2000  # Frames on either side of a boundary that are searched.
_SAMPLE_VALUES = 50_000_000  # Recordings with about this many values teach the discriminant.
_OUTLIER = 4  # Standard deviations.


def boundary_intervals(
    recordings: Sequence[Float[np.ndarray, "frames dims"]],
    labels: Sequence[ArrayLike],
    level: float = 0.9,
) -> list[Int[np.ndarray, "boundaries 3"]]:
    """For each recording, the (frame, earliest, latest) start of each segment but the first.

    Noise in recordings is correlated in ways that no likelihood here models, so the intervals come
    from a bootstrap: plant the same change of step in intervals of the real residuals, search for
    it, and see how far off the search is. Given draws, the boundaries are those of their modal
    labels, and each interval also covers where the draws put that boundary.

    Args:
        recordings: ``frames × dims`` arrays.
        labels: for each recording, a label for each frame, or ``draws × frames`` labels such as
            ``label_draws_``.
        level: the intervals' coverage.

    Returns:
        A ``boundaries × 3`` integer array for each recording.
    """
    draws = list(map(to_label_draws, labels))
    modal = [x.expand_columns(_fill_gaps(x.find_modal_labels())) for x in draws]
    return estimate_intervals(recordings, modal, draws, level)


def estimate_intervals(
    recordings: Sequence[np.ndarray],
    labels: Sequence[Int[np.ndarray, " frames"]],
    draws: Sequence[LabelDraws],
    level: float = 0.9,
) -> list[Int[np.ndarray, "boundaries 3"]]:
    """`boundary_intervals` for the boundaries of ``labels``."""
    is_observed = np.concatenate([x.is_observed for x in draws])
    intervals = _bootstrap_intervals(recordings, labels, is_observed, level)
    for rows, path, recording_draws in zip(intervals, labels, draws, strict=True):
        _cover_draws(rows, find_segments(path), recording_draws, level)
    return intervals


def _fill_gaps(labels: Int[np.ndarray, " columns"]) -> Int[np.ndarray, " columns"]:
    """Each `NO_DATA` takes the label before it, or at the start the first label."""
    is_known = labels != NO_DATA
    previous = np.maximum.accumulate(np.where(is_known, np.arange(len(labels)), is_known.argmax()))
    return labels[previous].clip(0).astype(int)


def _cover_draws(
    intervals: Int[np.ndarray, "boundaries 3"], segments: Segments, draws: LabelDraws, level: float
) -> None:
    """Widen ``intervals`` in place, within the two segments on either side of each boundary.

    In each draw the boundary is the cut that best separates those two labels. Frames with neither
    label, or without data, leave a range of equally good cuts.
    """
    rank = compute_interval_rank(len(draws.labels), level)
    firsts = np.searchsorted(draws.edges, segments.starts[:-1], "right") - 1
    stops = np.searchsorted(draws.edges, segments.ends[1:])
    for row, (first, stop) in enumerate(zip(firsts, stops, strict=True)):
        edges = draws.edges[first : stop + 1].clip(segments.starts[row], segments.ends[row + 1])
        before, after = draws.labels[:, first:stop] == segments.labels[row : row + 2, None, None]
        evidence = (before.astype(int) - after) * np.diff(edges)
        earliest = edges[find_change_point(evidence)]
        latest = edges[::-1][find_change_point(-evidence[:, ::-1])]
        intervals[row, 1] = min(intervals[row, 1], np.sort(earliest)[rank])
        intervals[row, 2] = max(intervals[row, 2], np.sort(latest)[-1 - rank])

    # The labels in a gap are only a guess, so an interval that touches a gap spans all of it.
    frames = (intervals[:, 1:] - [1, 0]).clip(0, draws.edges[-1] - 1)
    columns = np.searchsorted(draws.edges, frames, "right") - 1
    is_gap = draws.labels[0, columns] == NO_DATA
    intervals[:, 1:] = np.where(is_gap, draws.edges[columns + np.arange(2)], intervals[:, 1:])


def _bootstrap_intervals(
    recordings: Sequence[np.ndarray],
    labels: Sequence[Int[np.ndarray, " frames"]],
    is_observed: Bool[np.ndarray, " all_frames"],
    level: float,
) -> list[Int[np.ndarray, "boundaries 3"]]:
    if all(np.ptp(z) == 0 for z in labels):
        return [np.empty((0, 3), int) for _ in labels]
    matrices = [np.reshape(recording, (len(recording), -1)) for recording in recordings]
    scores, centres = _discriminant_scores(matrices, labels)
    segments = [find_segments(z) for z in labels]
    by_pair = defaultdict(list)
    for index, (steps, starts, ends) in enumerate(segments):
        reach = np.minimum((ends - starts + 1) // 2, _WIDEST).tolist()
        for row, pair in enumerate(pairwise(steps.tolist())):
            by_pair[pair].append((index, row, reach[row], reach[row + 1]))

    rng, all_labels = np.random.default_rng(0), np.concatenate(labels)
    offsets = np.cumsum([0, *map(len, labels)])
    result = [np.repeat(part.starts[1:, None], 3, axis=1) for part in segments]
    for (a, b), boundaries in by_pair.items():
        contrast = centres[a] - centres[b]  # The mean evidence for a over b, under each label.
        before, after = np.median([entry[2:] for entry in boundaries], axis=0).astype(int)
        firsts = rng.integers(len(all_labels) - before - after + 1, size=_PLANTED)
        is_complete = sliding_window_view(is_observed, before + after)[firsts].all(axis=1)
        firsts = firsts[is_complete] if is_complete.any() else firsts  # A gap has no residuals.
        for_a, for_b, actual = (
            sliding_window_view(x, before + after)[firsts]
            for x in (scores[a], scores[b], all_labels)
        )
        middle = (contrast[a] + contrast[b]) / 2
        planted = np.repeat(contrast[[a, b]] - middle, [before, after])
        errors = find_change_point(for_a - for_b - contrast[actual] + planted) - before
        radius = int(np.quantile(np.abs(errors), level, method="closest_observation"))
        for index, row, left, right in boundaries:
            frame, starts, ends = result[index][row, 0], *segments[index][1:]
            window = scores[:, offsets[index] + frame - left : offsets[index] + frame + right]
            cut = frame - left + find_change_point(window[a] - window[b] - middle)
            earliest, latest = max(cut - radius, starts[row]), min(cut + radius, ends[row + 1])
            result[index][row, 1:] = min(earliest, frame), max(latest, frame)
    return result


def _discriminant_scores(
    recordings: Sequence[np.ndarray], labels: Sequence[np.ndarray]
) -> tuple[Float[np.ndarray, "scores frames"], Float[np.ndarray, "scores labels"]]:
    """Each label's score in every frame, less its recording's shift; and the scores' means."""
    n_labels = max(map(np.max, labels)) + 1
    sizes = np.array([np.bincount(z, minlength=n_labels) for z in labels])
    stride = -(-sum(x.size for x in recordings) // _SAMPLE_VALUES)
    is_missed = 2 * stride * sizes[::stride].sum(axis=0) < sizes.sum(axis=0)
    sample = np.union1d(np.arange(0, len(labels), stride), sizes.argmax(axis=0)[is_missed])
    scaler = fit_scaler([recordings[index] for index in sample])
    known = {index: _features(recordings[index], scaler) for index in sample}
    contrasts = _label_sums(known.values(), [labels[index] for index in sample], n_labels)
    squares = sum(np.einsum("fd,fd->d", x, x) for x in known.values())
    means = _estimate_step_means(sizes[sample], contrasts)
    variance = (squares - np.sum(means * contrasts, axis=0)) / sizes[sample].sum()
    directions = (means / (np.maximum(variance, 0) + 1e-4)).astype(np.float32)

    scores = np.empty((n_labels, sizes.sum()), np.float32)
    parts = np.split(scores, sizes.sum(axis=1).cumsum()[:-1], axis=1)
    for index, part in enumerate(parts):
        features = known.pop(index) if index in known else _features(recordings[index], scaler)
        np.matmul(directions, features.T, out=part)
    contrasts = _label_sums((part.T for part in parts), labels, n_labels)
    centres = _estimate_step_means(sizes, contrasts).T.astype(np.float32)
    for part, size in zip(parts, sizes, strict=True):
        part += (centres @ size / size.sum()).astype(np.float32)[:, None]
    return scores, centres


def _features(recording: np.ndarray, scaler: FrameScaler) -> Float[np.ndarray, "frames 2*dims"]:
    features = append_movement(standardise_frames(recording, scaler).clip(-_OUTLIER, _OUTLIER))
    features -= features.mean(axis=0)
    return features


def _label_sums(
    values: Iterable[Float[np.ndarray, "frames n"]], labels: Sequence[np.ndarray], n_labels: int
) -> Float[np.ndarray, "labels n"]:
    total = np.zeros(())
    for frames, (steps, starts, _) in zip(values, map(find_segments, labels), strict=True):
        total = total + np.eye(n_labels)[steps].T @ np.add.reduceat(frames, starts)
    return total


def _estimate_step_means(
    sizes: Float[np.ndarray, "recordings steps"], contrasts: Float[np.ndarray, "steps dims"]
) -> Float[np.ndarray, "steps dims"]:
    """Least squares for frames as a step's mean plus a recording's offset, up to a constant.

    ``contrasts`` sums each step's frames, each less its recording's mean.
    """
    mixes = sizes / sizes.sum(axis=1, keepdims=True)
    return np.linalg.lstsq(np.diag(sizes.sum(axis=0)) - sizes.T @ mixes, contrasts, 1e-6)[0]
