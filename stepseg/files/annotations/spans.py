"""Labels given as segments: their times and units, and the frames that they cover."""

import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Literal, NamedTuple

import numpy as np
from jaxtyping import Float

from stepseg.errors import InputError
from stepseg.files.annotations.labels import tidy

TIME = r"(?:\d+:){0,2}\d+(?:[.,]\d*)?(?:[eE][-+]?\d+)?"
SLACK_FRAMES, SLACK_SHARE = 16, 0.01
_SECONDS = {  # By what a column's name says. The first that fits counts.
    r"ss\.ms\w*|mm:ss|s|secs?|seconds": 1.0,
    r"ms|msec|milli\w+": 1e-3,
    r"mins?|minutes": 60.0,
    r"time|timestamp|(start|begin)time": 1.0,
}


class Spans(NamedTuple):
    starts: Float[np.ndarray, " segments"]
    ends: Float[np.ndarray, " segments"]
    labels: np.ndarray
    unit: Literal["s", "frames", "unstated"] = "s"


def is_time(cell: str) -> bool:
    return re.fullmatch(TIME, cell) is not None


def to_number(time: str) -> float:
    """
    >>> to_number("1:02,5"), to_number("7")
    (62.5, 7.0)
    """
    parts = time.replace(",", ".").split(":")[::-1]
    return sum(float(part) * 60**place for place, part in enumerate(parts))


def read_spans(
    path: Path, rows: Sequence[Sequence[str]], name: str = "", *, by_duration: bool = False
) -> Spans:
    """From rows of a start, an end or a duration, and a label. ``name`` is the starts' header."""
    for row in rows:
        if len(row) < 3 or not (is_time(row[0]) and is_time(row[1])):
            raise InputError(f"{path}: {' '.join(row)[:60]!r} is not `start end label`; mend it")
    times = [time for row in rows for time in row[:2]]
    starts, ends = np.reshape([to_number(time) for time in times], (-1, 2)).T
    ends = ends + by_duration * starts
    if (backwards := np.flatnonzero(ends < starts)).size:
        raise InputError(f"{path}: {' '.join(rows[backwards[0]])!r} ends before it starts; mend it")
    labels, name = tidy([row[2] for row in rows]), name.lower()
    if any(":" in time for time in times):
        return Spans(starts, ends, labels)
    if "frame" in name or "sample" in name:
        return Spans(starts, ends - (by_duration and starts.min() > 0), labels, "frames")
    for words, seconds in _SECONDS.items():
        if re.search(rf"(?<![a-z])({words})(?![a-z])", name):
            return Spans(starts * seconds, ends * seconds, labels)
    are_whole = all(time.isdecimal() for time in times)
    return Spans(starts, ends, labels, "unstated" if are_whole and not by_duration else "s")


def pair_events(path: Path, events: Iterable[tuple[float, str]]) -> Spans:
    """As BORIS records them: a label's first event starts it, and its next one ends it."""
    started: dict[str, float] = {}
    starts, ends, labels = [], [], []
    for time, label in sorted(events):
        if label in started:
            starts.append(started.pop(label))
            ends.append(time)
            labels.append(label)
        else:
            started[label] = time
    for label, time in started.items():
        raise InputError(f"{path}: {label!r} starts at {time:g} s and never stops; add its end")
    return Spans(np.array(starts), np.array(ends), tidy(labels))


def check_length(
    path: Path | str, n_true: float, n_frames: int, remedy: str, min_slack: float = 0
) -> None:
    slack = max(min_slack, SLACK_FRAMES, SLACK_SHARE * max(n_true, n_frames))
    if n_true == 0 or not abs(n_true - n_frames) <= slack < np.inf:
        raise InputError(
            f"{path}: covers {n_true:,.0f} frames, but its recording has {n_frames:,}; {remedy}"
        )


def fill(
    path: Path, spans: Spans, n_frames: int, edges: np.ndarray | None, min_slack: float = 0
) -> np.ndarray:
    """A label for each frame, and "" in the gaps."""
    if not len(spans.labels):
        raise InputError(f"{path}: holds no segments; export it again")
    to_frames = _from_seconds if spans.unit == "s" else _from_frames
    first, past = to_frames(path, spans, n_frames, edges)
    length = max(past.max(), n_frames)
    remedy = "name its unit in a header, as in start_ms,end_ms,label, or check --truth-rate"
    check_length(path, length, n_frames, remedy, min_slack)
    codes = np.full(int(length), -1)
    for index in np.argsort(first, kind="stable"):
        start, end = int(first[index]), int(past[index])
        earlier = codes[start + 1 : end][:1]  # Segments may share the frame where they meet.
        if earlier.size and earlier[0] >= 0 and spans.labels[earlier[0]] != spans.labels[index]:
            raise InputError(
                f"{path}: {spans.labels[earlier[0]]} and {spans.labels[index]} overlap at "
                f"{spans.starts[index]:g}; give each frame one label"
            )
        if spans.labels[index]:
            codes[start:end] = index
    return np.append(spans.labels, "")[codes]


def _from_seconds(
    path: Path, spans: Spans, n_frames: int, edges: np.ndarray | None
) -> tuple[np.ndarray, np.ndarray]:
    if edges is None:
        raise InputError(f"{path}: is in seconds, but its recording has no clock; pass --rate")
    # A frame takes the label that holds at its middle.
    first, past = np.searchsorted((edges[1:] + edges[:-1]) / 2, [spans.starts, spans.ends])
    beyond = (spans.ends - edges[-1]).clip(0) * n_frames / (edges[-1] - edges[0])
    if past.max() == 0:
        raise InputError(f"{path}: ends before its recording starts, at {edges[0]:g} s")
    return first, past + beyond.round()


def _from_frames(
    path: Path, spans: Spans, n_frames: int, edges: np.ndarray | None
) -> tuple[np.ndarray, np.ndarray]:
    starts, ends = spans.starts, spans.ends
    if edges is None:
        may_be_seconds = starts.min() == 0 and ends.max() < 0.9 * n_frames
    else:
        fit_the_clock = edges[0] - 1 <= starts.min() and ends.max() <= 1.01 * edges[-1] + 1
        may_be_seconds = fit_the_clock and n_frames > 1.25 * (edges[-1] - edges[0])
    if spans.unit == "unstated" and may_be_seconds:
        raise InputError(
            f"{path}: its whole numbers could be frames or seconds; start it with the line "
            "start_frame,end_frame,label or start_s,end_s,label"
        )
    if starts.min() > 0:
        return starts - 1, ends
    # Counted from 0, an end is left out unless the next segment starts one frame after it.
    return starts, ends + (np.isin(ends + 1, starts).sum() > np.isin(ends, starts).sum())
