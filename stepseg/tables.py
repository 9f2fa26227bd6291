"""Delimited text and workbooks, as people save them."""

import csv
import gzip
import io
import re
import zipfile
import zlib
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING

from stepseg.errors import InputError

if TYPE_CHECKING:
    import pandas as pd

HEAD_ROWS = 200  # The separator and the header are looked for in this many rows.
_NO_VALUE = ("", "null", "na", "n/a", "nan", "none", "-", "?")
MISSING = (*_NO_VALUE, "#n/a", "#div/0!", "#value!", "#ref!", "#num!", "#name?", "#null!")
_SEPARATORS = "\t;|,"  # The comma is last, so that it loses ties: it may be a decimal one.
_LEADING_DIGIT = re.compile(r"[-+−]?[.,]?\d")


def read_text(path: str | Path) -> str:
    opener = gzip.open if Path(path).suffix.lower() == ".gz" else open
    try:
        with opener(path, "rt", encoding="utf-8-sig") as file:
            return file.read()
    except UnicodeDecodeError as error:
        raise InputError(f"{path}: is not UTF-8 text; save it as UTF-8") from error
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise InputError(f"{path}: is not a whole gzip file; compress it again") from error


def read_rows(path: str | Path) -> list[list[str]]:
    """The rows that are not blank, with cells stripped. A workbook gives its longest sheet."""
    if Path(path).suffix.lower() == ".xlsx":
        return _read_sheet(path)
    text = read_text(path)
    try:
        return list(split_rows(io.StringIO(text), find_separator(text)))
    except csv.Error as error:
        raise InputError(f"{path}: is not a table ({error}); look for an unclosed quote") from error


def split_rows(
    lines: Iterable[str], separator: str, *, strict: bool = False
) -> Iterator[list[str]]:
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=strict)
    return filter(any, (list(map(str.strip, row)) for row in reader))


def find_separator(text: str) -> str:
    r"""The separator that cuts the most rows into one number of cells.

    >>> find_separator("Walk, day 2\nx;y\n1,5;2,5\n")
    ';'
    """
    head = text[:1_000_000]
    candidates = [separator for separator in _SEPARATORS if separator in head]
    if len(candidates) < 2:
        return (candidates or _SEPARATORS)[0]

    def agreeing_rows(separator: str, strict: bool) -> int:
        try:
            rows = list(islice(split_rows(io.StringIO(head), separator, strict=strict), HEAD_ROWS))
        except csv.Error:
            return 0
        return max(Counter(len(row) for row in rows if len(row) > 1).values(), default=0)

    # Closing quotes must be followed by the separator, unless that rules out every candidate.
    return max(candidates, key=lambda x: (agreeing_rows(x, True), agreeing_rows(x, False)))


def _read_sheet(path: str | Path) -> list[list[str]]:
    import openpyxl

    longest: list[list[str]] = []
    with Path(path).open("rb") as file:
        try:
            for sheet in openpyxl.load_workbook(file, read_only=True, data_only=True).worksheets:
                sheet.reset_dimensions()  # Some programs state a size that is too small.
                rows = (["" if x is None else str(x).strip() for x in row] for row in sheet.values)
                longest = max(longest, list(filter(any, rows)), key=len)
        except (zipfile.BadZipFile, KeyError, ValueError, SyntaxError, OSError) as error:
            raise InputError(f"{path}: is not a whole xlsx workbook; save it again") from error
    return longest


def count_sheets(path: str | Path) -> int:
    with zipfile.ZipFile(path) as workbook:
        return sum(bool(re.fullmatch(r"xl/worksheets/[^/]+", x)) for x in workbook.namelist())


def read_table(
    path: str | Path, is_header: Callable[[list[str]], bool] | None = None
) -> "pd.DataFrame":
    """The cells under the header, as text. Rows above the header are left out.

    The header is the first row that ``is_header`` accepts, or else the first of the fullest rows
    of names. A column with no name, or with an earlier one's, is called ``column N``.
    """
    import pandas as pd

    rows = read_rows(path)
    if not rows:
        raise InputError(f"{path}: is empty; export it again")
    head = rows[:HEAD_ROWS]
    if is_header is None:
        place = max(range(len(head)), key=lambda index: _count_names(head[index], head[-1]))
    else:
        place = next((index for index, row in enumerate(head) if is_header(row)), -1)
        if place < 0:
            raise InputError(
                f"{path}: no row names the expected columns (the first row is "
                f"{', '.join(head[0])[:80]!r}); check the header"
            )
    width = max(map(len, rows[place:]))
    header, *body = (row + [""] * (width - len(row)) for row in rows[place:])
    table = pd.DataFrame(body, columns=name_columns(header), dtype=str)
    return table.loc[:, [bool(name) for name in header] | (table != "").any().to_numpy()]


def _count_names(row: list[str], data_row: list[str]) -> int:
    """Cells that are words, less those that are numbers. An unnamed index counts as a name."""
    count = sum(-1 if starts_like_number(cell) else 1 for cell in row if cell)
    return count + (not row[0] and bool(data_row[0]))


def starts_like_number(cell: str) -> bool:
    return _LEADING_DIGIT.match(cell) is not None


def name_columns(header: Sequence[str]) -> list[str]:
    """
    >>> name_columns(["", "x", "x"])
    ['column 1', 'x', 'column 3']
    """
    names: dict[str, None] = {}
    for place, name in enumerate(header, start=1):
        names[name if name and name not in names else f"column {place}"] = None
    return list(names)


def is_missing(cells: "pd.Series") -> "pd.Series":
    """Whether each cell is empty, a word for no value, or a spreadsheet's error."""
    text = cells.astype(str).where(cells.notna(), "").str.strip().str.lower()
    return text.isin(MISSING)


def to_numbers(cells: "pd.Series") -> "pd.Series":
    """Floats, with NaN for whatever is not a number; `is_missing` tells gaps from stray text.

    >>> import pandas as pd
    >>> to_numbers(pd.Series(["72,5", "1.234,5", "NULL"])).tolist()
    [72.5, 1234.5, nan]
    >>> to_numbers(pd.Series(["1,234", "850"])).tolist()
    [1234.0, 850.0]
    """
    import pandas as pd

    if pd.api.types.is_numeric_dtype(cells):
        return cells.astype(float)
    text = cells.astype(str).where(cells.notna(), "").str.strip().str.replace("−", "-")
    text = text.str.replace("(\\d)[ \u00a0\u202f'’](\\d{3})", r"\1\2", regex=True)
    has_comma = text.str.contains(",", regex=False) & text.str.fullmatch(r"[-+\d.,eE]+")
    if has_comma.any():
        grouped = text.str.fullmatch(r"[-+]?[1-9]\d{0,2}(?:,\d{3})+(?:\.\d*)?")
        # "1,234" is a thousand only beside numbers like 3.5, 850 or 1,234,567.
        telling = text.str.fullmatch(r"[-+]?(?:[\d,]*\.\d+|[1-9]\d\d|\d+,\d+,\d+)")
        if grouped[has_comma].all() and telling.any():
            text = text.str.replace(",", "")
        else:
            pointed = text.str.fullmatch(r"[-+]?[1-9]\d{0,2}(?:\.\d{3})+(?:,\d*)?")
            text = text.mask(pointed, text.str.replace(".", "")).str.replace(",", ".")
    return pd.to_numeric(text, errors="coerce").astype(float)


def write_csv(path: Path, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """A table in which no text is run as a formula."""
    with path.open("w", newline="", encoding="utf-8") as file:
        table = csv.writer(file)
        table.writerow(map(as_text, header))
        table.writerows([as_text(x) if isinstance(x, str) else x for x in row] for row in rows)


def as_text(cell: str) -> str:
    """The cell, marked as text if a spreadsheet would run it as a formula.

    >>> as_text("=1+1")
    "'=1+1"
    """
    return f"'{cell}" if cell.lstrip(" ").startswith(tuple("=+-@\t\r\n")) else cell


def from_text(cell: str) -> str:
    """The inverse of `as_text`."""
    return cell[1:] if cell and as_text(cell[1:]) == cell else cell
