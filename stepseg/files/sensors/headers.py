"""Find the names above a table of numbers: past titles, beside units, or DeepLabCut's."""

import re
from collections.abc import Callable
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

from stepseg.errors import InputError
from stepseg.files.sensors.columns import names_no_feature
from stepseg.tables import MISSING, starts_like_number

_UNIT = re.compile(
    r"[(\[].*[)\]]|.*[/²°%^].*|[mµunkc]?(?:s|m|g|v|t|n|hz|pa)|sec|seconds|min|deg|rad|bpm|units?|-",
    re.IGNORECASE,
)
_NUMBER = re.compile(r"[-+]?(?:\d+[.,]?\d*|[.,]\d+)(?:[eE][-+]?\d+)?")
_POSE_ROWS = ("scorer", "individuals", "bodyparts", "coords")


class Header(NamedTuple):
    names: list[str]  # Empty for a bare matrix.
    units: list[str]
    n_rows: int  # Rows above the data.
    is_pose: bool = False


def find_header(path: Path, head: list[list[str]]) -> Header:
    """``head`` holds the first rows of the file, blank ones aside."""
    if pose := _pose_header(head):
        return pose
    last_rows = head[-max(1, min(20, len(head) // 2)) :]
    numeric = {i for row in last_rows for i, cell in enumerate(row) if starts_like_number(cell)}
    if not numeric:
        return Header(head[0], [], 1)

    def count(row: list[str], test: Callable[[str], bool]) -> int:
        return sum(test(row[i]) for i in numeric if i < len(row))

    is_data = (not count(x, _is_word) and count(x, _is_value) > len(numeric) / 2 for x in head)
    first = next((index for index, found in enumerate(is_data) if found), len(head))
    if first + 1 < len(head) and _is_numbering(head[first], head[first + 1]):
        return Header(head[first], [], first + 1)
    full = [i for i in range(first) if count(head[i], bool) > len(numeric) / 2]
    full = [i for i in full if count(head[i], _is_word)]
    if not full:
        while (
            first and not count(head[first - 1], _is_word) and len(head[first - 1]) >= len(head[-1])
        ):
            first -= 1  # Rows that are mostly gaps are data too.
        if first and len(head[first - 1]) == 1 and _are_halves(head[first:]):
            raise InputError(
                f"{path}: has one name above two columns, so its commas may be decimal ones; "
                "use decimal points, or name both columns"
            )
        return Header([], [], first)
    place = max(full, key=lambda i: (not _is_units(head[i]), sum(map(_is_word, head[i])), i))
    if _is_spoilt_data(head[place], numeric, data := head[first:]):
        return Header([], [], min(i for i in full if _is_spoilt_data(head[i], numeric, data)))
    below = head[place + 1] if place + 1 < first else []
    has_units = not count(below, _is_value) and (count(below, _is_word) > 0 or _is_units(below))
    names = [head[place][0].lstrip("#% "), *head[place][1:]]
    if head[place][0] in ("#", "%") and len(names) > len(head[-1]):
        del names[0]
    return Header(names, below if has_units else [], place + 1 + has_units)


def _is_value(cell: str) -> bool:
    return starts_like_number(cell) or cell.lower().lstrip("+-") in ("nan", "inf", "infinity")


def _is_word(cell: str) -> bool:
    return not _is_value(cell) and cell.lower() not in MISSING


def _is_units(row: list[str]) -> bool:
    return sum(bool(_UNIT.fullmatch(cell)) for cell in row) > sum(map(bool, row)) / 2


def _is_numbering(row: list[str], below: list[str]) -> bool:
    """Whether the row is 0, 1, 2, ..., which is how pandas names the columns of an array."""
    numbers = [cell for cell in row if starts_like_number(cell)]
    stands_out = len(numbers) > 4 or any("." in cell or "," in cell for cell in below)
    return stands_out and numbers == [str(index) for index in range(len(numbers))]


def _is_spoilt_data(row: list[str], numeric: set[int], data: list[list[str]]) -> bool:
    """Whether the row is numbers with stray text among them, and not names that are numbers.

    Such names rise, as channels and wavelengths do, and are unlike the values beneath them.
    """
    places = [
        place for place, cell in enumerate(row) if place in numeric and _NUMBER.fullmatch(cell)
    ]
    if not places or (_is_word(row[0]) and names_no_feature(row[0])):
        return False
    numbers = [_value(row[place]) for place in places]
    are_alike = any(_fits(row, place, data) for place in places)
    if all(a < b for a, b in pairwise(numbers)):
        return are_alike and len(places) < 8
    return are_alike or 2 * len(places) >= len(numeric)


def _value(cell: str) -> float:
    return float(cell.replace(",", "."))


def _fits(row: list[str], place: int, data: list[list[str]]) -> bool:
    """Whether a number is like those in its column: whole if they are, and not far outside them."""
    cells = [x[place] for x in data if place < len(x) and _NUMBER.fullmatch(x[place])]
    if not cells or row[place].lstrip("-").isdecimal() not in {
        cell.lstrip("-").isdecimal() for cell in cells
    }:
        return False
    low, high = min(map(_value, cells)), max(map(_value, cells))
    return abs(_value(row[place]) - (low + high) / 2) <= 3 * (high - low)


def _are_halves(rows: list[list[str]]) -> bool:
    return all(len(row) <= 2 and "".join(row).lstrip("-").isdigit() for row in rows)


def _pose_header(head: list[list[str]]) -> Header | None:
    kinds = [row[0].lower() for row in head[:12]]
    if "bodyparts" not in kinds or "coords" not in kinds:
        return None
    rows = [row for row, kind in zip(head, kinds, strict=False) if kind in _POSE_ROWS[1:]]
    names = ["_".join(filter(None, parts)) for parts in zip(*rows, strict=False)]
    return Header(["frame", *names[1:]], [], kinds.index("coords") + 1, is_pose=True)
