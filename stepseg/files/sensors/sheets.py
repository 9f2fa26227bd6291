"""Read a large table quickly: CSV, TSV, a text matrix, xlsx or Parquet."""

import csv
import io
import re
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import pandas as pd

from stepseg import tables
from stepseg.errors import InputError
from stepseg.files.sensors.columns import names_identity
from stepseg.files.sensors.headers import Header, find_header

MIN_LIKELIHOOD = 0.6  # Below it, a pose estimator's point is a guess, and counts as missing.
_HEAD_CHARACTERS = 100_000
_DECIMAL_COMMA = re.compile(r"-?0,\d+|-?\d+,(?!\d{3}$)\d+(?:[eE][-+]?\d+)?")  # Unlike 1,234.
_SPACED_NUMBERS = re.compile(r"(?:[-+]?\d+(?:[.,]\d+)?(?:[eE][-+]?\d+)?(?: +|$)){2,}")


class Sheet(NamedTuple):
    path: Path
    cells: pd.DataFrame  # Each column holds numbers, times or text.
    units: dict[str, str]
    has_names: bool


def read_sheet(path: Path) -> Sheet:
    if path.suffix.lower() == ".parquet":
        return Sheet(path, _read_parquet(path), {}, True)
    header, cells = _read_workbook(path) if path.suffix.lower() == ".xlsx" else _read_text(path)
    if cells.empty:
        raise InputError(f"{path}: has no frames; leave it out")
    names = header.names[: cells.shape[1]]
    if names and cells.shape[1] > len(names):
        row_names = tables.to_numbers(cells.iloc[:, 0])
        if cells.shape[1] > len(names) + 1 or not (row_names.diff().iloc[1:] == 1).all():
            raise InputError(
                f"{path}: has {len(names)} names above {cells.shape[1]} columns; name them all, "
                "and put quotes around any number that holds a comma"
            )
        names = ["", *names]  # R leaves out the name of its row numbers.
    cells.columns = tables.name_columns(names or [""] * cells.shape[1])
    if header.is_pose:
        cells = _without_guesses(cells)
    return Sheet(path, cells, dict(zip(cells.columns, header.units, strict=False)), bool(names))


def _width(row: list[str]) -> int:
    return max((place for place, cell in enumerate(row, start=1) if cell), default=0)


def _read_parquet(path: Path) -> pd.DataFrame:
    with path.open("rb") as file:
        try:
            cells = pd.read_parquet(file)
        except (ValueError, OSError) as error:
            raise InputError(f"{path}: is not a whole Parquet file; save it again") from error
    keeps_index = any(cells.index.names) or isinstance(cells.index, pd.DatetimeIndex)
    cells = cells.reset_index(drop=not keeps_index, allow_duplicates=True)
    names = ("_".join(map(str, n)) if isinstance(n, tuple) else str(n) for n in cells.columns)
    cells.columns = tables.name_columns([name.strip() for name in names])
    if cells.empty:
        raise InputError(f"{path}: has no frames; leave it out")
    return cells


def _read_workbook(path: Path) -> tuple[Header, pd.DataFrame]:
    rows = tables.read_rows(path)
    if not rows:
        raise InputError(f"{path}: has no frames; leave it out")
    header = find_header(path, rows[: tables.HEAD_ROWS])
    cells = pd.DataFrame(rows[header.n_rows :], dtype=str)
    width = max(map(_width, [header.names, *rows[header.n_rows :]]))
    return header, cells.reindex(columns=range(width))


def _read_text(path: Path) -> tuple[Header, pd.DataFrame]:
    text = tables.read_text(path)
    text = text[: text.find("\n", len(text.rstrip(" \t\n,;|"))) + 1 or None]  # Blank rows below.
    try:
        separator = _find_separator(text)
        head, starts, ends = _read_head(text, separator)
        if not head:
            raise InputError(f"{path}: has no frames; leave it out")
        header = find_header(path, head)
        if (n_rows := header.n_rows) == len(head):
            return header, pd.DataFrame()
        # An empty row under a title is spacing; under names, or at the very top, it is a frame.
        text = text[n_rows and (ends[n_rows - 1] if header.names else starts[n_rows]) :]
        body = io.BytesIO(text.encode())
        del text  # Parsing takes several times its size.
        return header, _parse(body, separator, header, head[n_rows:])
    except (csv.Error, pd.errors.ParserError, pd.errors.ParserWarning) as error:
        raise InputError(
            f"{path}: has a row with too many cells or an unclosed quote; mend it "
            f"({' '.join(str(error).split())}, counting from the first row of data)"
        ) from error


def _read_head(text: str, separator: str) -> tuple[list[list[str]], list[int], list[int]]:
    """The first rows that are not blank, and where in the text each starts and ends."""
    start = end = 0

    def lines() -> Iterator[str]:
        nonlocal end
        for line in re.finditer(r".*\n?", text):
            end = line.end()
            yield line[0]

    rows, starts, ends = [], [], []
    for row in csv.reader(lines(), delimiter=separator, skipinitialspace=True):
        if any(cells := list(map(str.strip, row))):
            rows.append(cells)
            starts.append(start)
            ends.append(end)
        if len(rows) == tables.HEAD_ROWS or (len(rows) > 9 and end > _HEAD_CHARACTERS):
            break
        start = end
    return rows, starts, ends


def _find_separator(text: str) -> str:
    rows = [row for row in text[:1_000_000].split("\n", tables.HEAD_ROWS)[:-1] if row.strip()]
    last = (rows[-1] if len(rows) > 1 else text.rstrip().rpartition("\n")[2]).strip()
    separator = tables.find_separator(text)
    is_spaced = _SPACED_NUMBERS.fullmatch(last) or (separator not in last and " " in last)
    return " " if is_spaced else separator


def _parse(
    source: io.BytesIO, separator: str, header: Header, first_rows: list[list[str]]
) -> pd.DataFrame:
    width = max(len(header.names), *map(len, first_rows))
    # Names such as "01" and "NA" are kept as they are written.
    verbatim = {place for place, name in enumerate(header.names) if names_identity(name)}
    has_commas = any(_DECIMAL_COMMA.fullmatch(cell) for row in first_rows[:20] for cell in row)
    gaps = ["", "NaN", "nan", "NA", "NULL"]
    by_column = {place: [""] if place in verbatim else gaps for place in range(width)}
    with warnings.catch_warnings(action="error", category=pd.errors.ParserWarning):
        cells = pd.read_csv(
            source,
            sep=r"\s+" if separator == " " else separator,
            decimal="," if has_commas else ".",
            header=None,
            names=range(width),
            index_col=False,
            skipinitialspace=True,
            dtype=dict.fromkeys(verbatim, str) or None,
            keep_default_na=False,
            na_values=by_column if verbatim else gaps,
            low_memory=False,
        )
    while width > max(map(_width, [header.names, *first_rows])) and cells[width - 1].isna().all():
        width -= 1  # A separator at the end of each row makes no column.
    return cells.iloc[:, :width]


def _without_guesses(cells: pd.DataFrame) -> pd.DataFrame:
    likelihoods = [name for name in cells.columns if name.endswith("_likelihood")]
    for name in likelihoods:
        is_guess = tables.to_numbers(cells[name]) < MIN_LIKELIHOOD
        for axis in "xyz":
            if (coordinate := name.removesuffix("likelihood") + axis) in cells:
                cells[coordinate] = cells[coordinate].mask(is_guess)
    return cells
