"""One file, delimited or JSON, as text cells under the roles of their columns."""

import json
import re
from dataclasses import dataclass, field
from pathlib import Path

import pandas as pd

from stepseg.errors import InputError
from stepseg.lifelog.forecast.logs import left_out
from stepseg.lifelog.forecast.readers.amounts import parse_amounts, unit_in, words
from stepseg.lifelog.forecast.readers.columns import find_columns, has_columns
from stepseg.tables import HEAD_ROWS, is_missing, read_table, read_text

MAX_BYTES = 100_000_000
_NEEDED = {"weight": "a date and a weight", "pace": "a date, a distance and a duration"}
_REMARKS = re.compile(r"column \d+|notes?|comments?|remarks?", re.IGNORECASE)


class NotALog(InputError):
    """The file holds something else, which is no fault in a folder of many files."""


@dataclass
class Source:
    path: Path
    cells: pd.DataFrame  # Text, with the columns named by their roles.
    headers: dict[str, str]
    is_fitbit: bool
    is_pmdata: bool
    notes: list[str] = field(default_factory=list)

    def check_read(self, role: str, unread: pd.Series, remedy: str) -> None:
        """A few cells that cannot be read are named. Most of a column is a format not ours."""
        cells = self.cells[role]
        filled = ~is_missing(cells)
        bad = [repr(cell[:40]) for cell in cells[unread & filled]]
        if len(bad) > filled.sum() / 2:
            raise InputError(f"{self.path}: cannot read the {role} {bad[0]}; {remedy}")
        if role == "date":
            bad += ["an empty cell"] * int((~filled).sum())
        self.notes += left_out(
            f"row whose {role} is unreadable", f"rows whose {role} is unreadable", bad
        )

    def amounts(self, role: str, units: dict[str, float]) -> tuple[pd.Series, pd.Series]:
        """Numbers, and the size of each one's unit, from its cell, its row or its header."""
        numbers, sizes = parse_amounts(self.cells[role], units)
        self.check_read(role, numbers.isna(), "write a number, with or without its unit")
        if f"{role} unit" in self.cells:
            labels = self.cells[f"{role} unit"]
            sizes = sizes.fillna(labels.map({x: unit_in(x, units) for x in labels.unique()}))
            unknown = labels[sizes.isna() & numbers.notna() & ~is_missing(labels)]
            if len(unknown):
                raise InputError(
                    f"{self.path}: {unknown.iloc[0]!r} is not a unit of {role}; fix it"
                )
        sizes = sizes.fillna(unit_in(self.headers[role], units))
        if sizes.nunique() == 1:  # A unit that is typed on some rows holds for the rest.
            sizes = sizes.fillna(sizes.max())
        return numbers, sizes.astype(float)


def read_source(path: Path, quantity: str) -> Source:
    table = _read_cells(path, quantity)
    headers = find_columns(table.columns)
    if amount := headers.get("weight" if quantity == "weight" else "distance"):
        table = _join_decimals(table, table.columns.get_loc(amount))
    cells = pd.DataFrame(
        {role: table[column].str.normalize("NFKC") for role, column in headers.items()}
    )
    cells = cells[cells["date"] != headers["date"]]  # The header again, where files were joined.
    if len(cells) and not cells.iloc[0].str.contains(r"\d").any():  # A row of units.
        headers = {role: f"{name} {cells[role].iloc[0]}" for role, name in headers.items()}
        cells = cells.iloc[1:]
    names = {"".join(words(column)) for column in table.columns}
    is_fitbit = not names.isdisjoint({"logid", "activeduration"})
    is_pmdata = {"timestamp", "meals"} <= names or path.name.lower() == "reporting.csv"
    return Source(path, cells, headers, is_fitbit, is_pmdata)


def _join_decimals(table: pd.DataFrame, place: int) -> pd.DataFrame:
    """72,5 typed with no quotes is two cells, and pushes its row past the header or into a note."""
    if place + 1 == table.shape[1]:
        return table
    whole, fraction, last = (table.iloc[:, index] for index in (place, place + 1, -1))
    overflows = (last != "") & last.name.startswith("column ")
    is_split = whole.str.fullmatch(r"\d+") & fraction.str.fullmatch(r"\d\d?( ?[a-zA-Z]+)?")
    is_split &= overflows | bool(_REMARKS.fullmatch(fraction.name))
    joined = table.copy()
    joined.iloc[:, place:] = table.iloc[:, place:].shift(-1, axis=1, fill_value="")
    joined.iloc[:, place] = whole + "." + fraction
    return table.mask(is_split, joined, axis=0)


def _read_cells(path: Path, quantity: str) -> pd.DataFrame:
    if path.stat().st_size > MAX_BYTES:
        raise NotALog(f"{path}: is over {MAX_BYTES // 10**6} MB; keep only the columns of the log")
    missing = NotALog(f"{path}: has no columns for {_NEEDED[quantity]}; name them in a header")
    if path.suffix.lower() != ".json":
        verdicts: list[bool] = []

        def is_header(row: list[str]) -> bool:
            verdicts.append(has_columns(row, quantity))
            return verdicts[-1]

        try:
            return read_table(path, is_header)
        except InputError:
            if 0 < len(verdicts) <= HEAD_ROWS and not any(verdicts):
                raise missing from None
            raise
    try:
        content = json.loads(read_text(path))
    except (json.JSONDecodeError, RecursionError) as error:
        raise InputError(f"{path}: is not whole JSON ({error}); export it again") from error
    for entries in content.values() if isinstance(content, dict) else [content]:
        if isinstance(entries, list):
            table = pd.DataFrame([
                {key: str(x) for key, x in entry.items() if isinstance(x, str | int | float)}
                for entry in entries
                if isinstance(entry, dict)
            ])  # fmt: skip
            if has_columns(table.columns, quantity):
                return table.fillna("")
    raise missing
