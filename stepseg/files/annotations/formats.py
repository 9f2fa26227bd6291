"""Tell the form of a file of labels: a label a line, a column of a table, or segments."""

import csv
import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import chain, islice
from operator import itemgetter
from pathlib import Path
from typing import NamedTuple

import numpy as np

from stepseg.errors import InputError
from stepseg.files.annotations.labels import read_labels, tidy
from stepseg.files.annotations.spans import TIME, Spans, is_time, pair_events, read_spans
from stepseg.files.annotations.tools import READERS, choose_tier
from stepseg.tables import HEAD_ROWS, find_separator, from_text, read_rows, read_text, split_rows

_SPACED_SEGMENT = re.compile(rf"({TIME})(?:\s*[-–]\s*|\s+)({TIME}):?\s+(\S.*)")
_NUMBERED = re.compile(rf"({TIME})[\s,;]+(\S.*)")
_REMARK = re.compile(r"# |##|```|\\\t")  # The last is a range of frequencies, from Audacity.
_UNIT = re.compile(r"|-|m?s|[(\[].*[)\]]")
# Names of columns, from the best to the worst, without spaces, punctuation and (units).
_LABEL = ["labels?", "class", "(ground)?truth", "annotation", "activity", "action", "gesture"]
_LABEL += ["step", "behaviou?r", "predict(ed|ions?)"]
_START, _END = "(start|begin|onset|first|from).*", "(end|stop|offset|last).*|to"
_DURATION, _RECORDING = "duration.*", "(recording|video|file|observation)(id|name)?"
_IDENTITY, _STATUS = "(subject|participant|trial|session)(id)?", "status|behaviou?rtype"


class Lines(NamedTuple):
    """Only the recording's length tells whether a blank line is a frame, or spacing."""

    labels: np.ndarray


Labels = np.ndarray | Lines | Spans


def read_annotations(path: Path, tier: str | None = None) -> dict[str, Labels]:
    """Labels by recording. A file of one recording has the key ""."""
    suffix = path.suffix.lower()
    if suffix in READERS:
        return dict(READERS[suffix](path, tier))
    if suffix == ".npy":
        return {"": read_labels(path)}
    if suffix == ".xlsx":
        return _from_rows(path, read_rows(path), tier)
    all_lines = [
        line
        for line in read_text(path).removesuffix("\n").split("\n")
        if line[:1] not in "#`\\" or not _REMARK.match(line)
    ]
    lines = list(filter(str.strip, all_lines))
    if lines and "\t" not in (last := lines[-1].strip()) and _SPACED_SEGMENT.fullmatch(last):
        return _from_rows(path, map(_split_spaced, lines), tier)
    separator = find_separator(head := "\n".join(lines[:HEAD_ROWS]))
    try:
        # A label may hold a comma, so a plain text file is a table only if it looks like one.
        rows = list(split_rows(lines[:HEAD_ROWS], separator)) if separator in head else []
        is_table = any(len(row) > 1 and _place(row, *_LABEL) is not None for row in rows)
        if rows and (is_table or sum(map(is_time, rows[-1])) > 1 or suffix in (".csv", ".tsv")):
            return _from_rows(path, split_rows((f"{line}\n" for line in lines), separator), tier)
    except csv.Error as error:
        raise InputError(f"{path}: is not a table ({error}); look for an unclosed quote") from error
    unquoted = [line.strip('" ') for line in all_lines] if suffix == ".csv" else all_lines
    return {"": _from_lines(path, unquoted)}


def _split_spaced(line: str) -> list[str]:
    found = _SPACED_SEGMENT.fullmatch(line.strip())
    return list(found.groups()) if found else re.split(r"[\s,;]+", line.strip())


def _from_lines(path: Path, lines: list[str]) -> Lines:
    labels = tidy(lines)
    filled = np.flatnonzero(labels != "")
    are_numbers = [is_time(label.lstrip("-")) for label in labels[filled[:HEAD_ROWS]].tolist()]
    for place in filled[:3][::-1]:
        # A header comes once, and names labels or stands above numbers.
        is_above_numbers = place == filled[0] and 0 < sum(are_numbers[1:]) == len(are_numbers) - 1
        is_above_numbers &= not are_numbers[0]
        is_name = _place([labels[place]], *_LABEL) is not None
        if (is_name or is_above_numbers) and np.count_nonzero(labels == labels[place]) == 1:
            labels = labels[place + 1 :]
            break
    head = labels[labels != ""][:HEAD_ROWS].tolist()
    if len(head) > 20 and len(set(head)) == len(head):
        numbered = [_NUMBERED.fullmatch(line) for line in labels[labels != ""].tolist()]
        if not all(numbered[1:]):
            raise InputError(f"{path}: no two lines are alike; give a label a line, and no more")
        labels = tidy([found[2] for found in numbered if found])  # Each follows a frame or a time.
    return Lines(labels)


def _places(row: Sequence[str], *patterns: str) -> list[int]:
    """Where the names are that match, by the order of the patterns."""
    names = [re.sub(r"\(.*\)|[\W_]+", "", cell).lower() for cell in row]
    return [i for x in patterns for i, name in enumerate(names) if re.fullmatch(x, name)]


def _place(row: Sequence[str], *patterns: str) -> int | None:
    return next(iter(_places(row, *patterns)), None)


def _from_rows(path: Path, table: Iterable[list[str]], tier: str | None) -> dict[str, Labels]:
    """Rows are taken as they come: the labels may be one column of a large sensor log."""
    rest = iter(table)
    head = list(islice(rest, HEAD_ROWS))
    if not head:
        raise InputError(f"{path}: holds no labels; export it again")
    for index, row in enumerate(head):
        # A title or a label may be such a word too; a header is wide, and comes once.
        is_narrow = len(row) < max(len(head[-1]) - 1, 2)
        is_segment = sum(map(is_time, row)) > 1 and any(map(is_time, row[:3]))
        if is_narrow or is_segment or head.count(row) > 1:
            continue
        if (columns := _find_columns(row, head[index + 1 :], tier)) is not None:
            body = head[index + 1 :]
            if body and all(map(_UNIT.fullmatch, body[0])):
                del body[0]
            return _under_header(path, row, chain(body, rest), columns, tier)
    return {"": _without_header(path, [*head, *rest], tier)}


def _find_columns(header: list[str], body: list[list[str]], tier: str | None) -> list[int] | None:
    """The places of the start and the end, if the rows are segments, and of the label."""

    def holds_time(place: int) -> bool:
        return any(is_time(row[place]) for row in body if place < len(row))

    starts = list(filter(holds_time, _places(header, _START)))
    ends = list(filter(holds_time, _places(header, _END, _DURATION)))
    span = [starts[0], ends[0]] if starts and ends else []
    label = header.index(tier) if tier and tier in header else _place(header, *_LABEL)
    if label is None and span:
        known = _places(header, _START, _END, _DURATION, _RECORDING, _IDENTITY, "tier")
        others = [place for place, name in enumerate(header) if name and place not in known]
        label = others[0] if len(others) == 1 else None
    return None if label is None else [*span, label]


def _under_header(
    path: Path, header: list[str], body: Iterable[list[str]], columns: list[int], tier: str | None
) -> dict[str, Labels]:
    status, time = _place(header, _STATUS), _place(header, "time")
    is_boris = status is not None and _place(header, "behaviou?r") is not None
    has_events = is_boris and len(columns) == 1 and time is not None
    owners = _places(header, _RECORDING)[:1] or ([] if is_boris else _places(header, _IDENTITY))
    layer = _place(header, "subject" if is_boris else "tier")
    pick = itemgetter(time, *columns) if has_events else itemgetter(*columns)
    parts: dict[str, dict[str, list]] = defaultdict(lambda: defaultdict(list))
    name = ""
    for row in body:
        row += [""] * (len(header) - len(row))
        if row != header and not (is_boris and "POINT" in row):
            name = "-".join([row[place] for place in owners]).strip("-") or name  # Typed only once.
            parts[name]["" if layer is None else row[layer]].append(pick(row))
    if not parts:
        raise InputError(f"{path}: holds no labels; export it again")

    def read(rows: list) -> Labels:
        if has_events:
            moments = read_spans(path, [(moment, moment, label) for moment, label in rows])
            return pair_events(path, zip(moments.starts, moments.labels.tolist(), strict=True))
        if len(columns) == 1:
            return tidy(rows)
        by_duration = _place([header[columns[1]]], _DURATION) is not None
        return read_spans(path, rows, header[columns[0]], by_duration=by_duration)

    return {from_text(name): read(x[choose_tier(path, x, tier)]) for name, x in parts.items()}


def _without_header(path: Path, rows: list[list[str]], tier: str | None) -> Labels:
    width = max(place for row in rows for place, cell in enumerate(row, start=1) if cell)
    if width == 1:
        return _from_lines(path, [row[0] for row in rows])
    if width == 2 and all(is_time(row[0]) for row in rows[1:]):
        return _from_lines(path, [" ".join(row) for row in rows])
    rows = [(row + [""] * width)[:width] for row in rows]
    first = next((i for i, row in enumerate(rows) if sum(map(is_time, row)) > 1), None)
    if first is not None:
        above, body = rows[first - 1] if first else [""] * width, rows[first:]
        times = [place for place, cell in enumerate(body[0]) if is_time(cell)]
        if not any(cell for row in body for cell in row[3:]) and not _places(above, _RECORDING):
            order = itemgetter(0, 1, 2) if times[0] == 0 else itemgetter(1, 2, 0)
            return read_spans(path, list(map(order, body)), above[times[0]])
        # ELAN writes a tier, then each time in one form or several, and last the label.
        clocks = [place for place in times if ":" in body[0][place]]
        if width > 3 and times[0] > 0 and (len(clocks) > 1 or len(times) < 4):
            chosen = choose_tier(path, {row[0] for row in body}, tier)
            start, end = (clocks or times)[:2]
            return read_spans(path, [(x[start], x[end], x[-1]) for x in body if x[0] == chosen])
    raise InputError(
        f"{path}: has no column named label; name the columns start, end and label, or choose "
        "the labels' column with --tier"
    )
