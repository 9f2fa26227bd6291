"""Sensor logs and text matrices: choose the columns, split the recordings, read the clocks."""

from collections.abc import Iterator, Mapping, Sequence
from fnmatch import fnmatchcase
from pathlib import Path

import numpy as np
import pandas as pd
from pandas.api.types import is_numeric_dtype

from stepseg._utils.formatting import format_list
from stepseg.errors import InputError
from stepseg.files.recording import Reading, Recording, name_parts
from stepseg.files.sensors.columns import (
    check_one_signal,
    counts_up,
    find_column,
    is_time,
    plain,
    read_numbers,
    split_recordings,
    starts_with_clock,
    why_not_feature,
)
from stepseg.files.sensors.sheets import Sheet, read_sheet
from stepseg.files.sensors.timestamps import local_periods, read_clock, to_rate
from stepseg.tables import count_sheets, is_missing, to_numbers


def read_logs(
    paths: Mapping[str, Path], reading: Reading, is_only_file: bool
) -> tuple[list[Recording], list[Recording], Reading, list[str]]:
    """Recordings with columns, bare matrices whose layout is still open, the choices and notes."""
    sheets = {name: read_sheet(path) for name, path in paths.items()}
    _check_headers(list(sheets.values()))
    if not any(sheet.has_names for sheet in sheets.values()):
        if all(starts_with_clock(sheet.cells) for sheet in sheets.values()):
            for sheet in sheets.values():
                sheet.cells.columns = ["time", *sheet.cells.columns[1:]]
        elif not (reading.columns or reading.ignore) and all(map(_is_matrix, sheets.values())):
            return [], [_matrix(name, sheets.pop(name)) for name in list(sheets)], reading, []

    columns, left_out = _choose_columns(list(sheets.values()), reading)
    logs: list[Recording] = []
    for name in list(sheets):  # Each table is freed as its numbers are taken.
        logs += _recordings(name, sheets.pop(name), columns, reading, is_only_file)
    notes = [f"Columns used ({len(columns)}): {format_list(columns, 40)}"]
    if left_out:
        notes.append(
            f"Left out: {format_list(f'{name} ({why})' for name, why in left_out.items())}"
        )
    notes += [
        f"{path}: only its longest sheet is read."
        for path in paths.values()
        if path.suffix.lower() == ".xlsx" and count_sheets(path) > 1
    ]
    logs, rate = _on_one_rate(logs, reading.model_rate)
    if rate and any(log.edges is not None for log in logs):
        moved = sum(log.rows is not None for log in logs)
        notes.append(f"Clock: {rate:.4g} Hz" + f", to which {moved} were resampled" * (moved > 0))
        if rate < 0.5:
            notes.append(
                "If that is too slow, name the time's unit, as in time_ms, or pass --rate."
            )
    return logs, [], reading._replace(columns=columns, ignore=None, model_rate=rate), notes


def _check_headers(sheets: Sequence[Sheet]) -> None:
    """Columns are matched by name or by place, and a mixture would pair the wrong ones."""
    named, bare = ([sheet.path for sheet in sheets if sheet.has_names == x] for x in (True, False))
    if named and bare:
        odd, fault = (bare[0], f"no header, unlike {named[0]}")
        if len(named) <= len(bare):
            odd, fault = named[0], f"words in its first row, unlike {bare[0]}"
        raise InputError(f"{odd}: has {fault}; give every table a header, or none")


def _is_matrix(sheet: Sheet) -> bool:
    others = (column for _, column in sheet.cells.select_dtypes(exclude="number").items())
    if not all((to_numbers(column).notna() | is_missing(column)).mean() > 0.5 for column in others):
        return False
    return not counts_up(to_numbers(sheet.cells.iloc[:, 0]).to_numpy())


def _matrix(name: str, sheet: Sheet) -> Recording:
    return Recording(name, sheet.path, _numbers(sheet, sheet.cells))


def _numbers(sheet: Sheet, cells: pd.DataFrame) -> np.ndarray:
    if all(map(is_numeric_dtype, set(cells.dtypes))):
        return np.ascontiguousarray(cells.to_numpy(float, na_value=np.nan))
    return np.column_stack([read_numbers(sheet.path, column) for _, column in cells.items()])


def _choose_columns(sheets: Sequence[Sheet], reading: Reading) -> tuple[list[str], dict[str, str]]:
    """The features, and why each other column is not one."""
    names: dict[str, str] = {}
    for sheet in sheets:
        for name in sheet.cells.columns:
            names.setdefault(_key(name, sheet, names), name)
    everything = list(names.values())
    left_out = dict.fromkeys(_matching(reading.ignore or [], everything, sheets[0]), "--ignore")
    if reading.columns:
        columns = _matching(reading.columns, everything, sheets[0])
    else:
        left_out |= dict.fromkeys(
            _matching(reading.recording_column or [], everything, sheets[0]), "identity"
        )
        verdicts: dict[str, dict[Path, str | None]] = {name: {} for name in everything}
        for sheet in sheets:
            for name, cells in sheet.cells.items():
                verdicts[names[_key(name, sheet, names)]][sheet.path] = why_not_feature(name, cells)
        for name, by_file in verdicts.items():
            found = set(by_file.values())
            if None not in found or "counter" in found or "time" in found:
                left_out.setdefault(name, min(why for why in found if why))
            elif name not in left_out and len(by_file) < len(sheets) / 2:
                raise InputError(
                    f"{next(iter(by_file))}: has a column {name!r} that most recordings lack; "
                    "--ignore the column or, if this file is no recording, move it"
                )
        columns = everything
    columns = [name for name in columns if name not in left_out]
    if not columns:
        raise InputError(
            f"{sheets[0].path}: has no column of measurements, only "
            f"{format_list(f'{name} ({why})' for name, why in left_out.items())}; "
            "choose with --columns"
        )
    return columns, left_out


def _key(name: str, sheet: Sheet, names: Mapping[str, str]) -> str:
    """Names match across files whatever their case, but "x" and "X" in one file are two columns."""
    first = names.get(plain(name), name)
    return f" {name}" if first != name and first in sheet.cells else plain(name)


def _matching(patterns: Sequence[str], names: list[str], sheet: Sheet) -> list[str]:
    """Each pattern is a name, names with commas between, a name with ``*``, or a place from 1."""
    found: list[str] = []
    for pattern in patterns:
        same = [pattern] if pattern in names else [n for n in names if plain(n) == plain(pattern)]
        if not same and "," in pattern:
            same = _matching([part for part in pattern.split(",") if part], names, sheet)
        same = same or [name for name in names if fnmatchcase(plain(name), plain(pattern))]
        if not same and pattern.isdecimal() and not sheet.has_names:
            same = names[int(pattern) - 1 : int(pattern)]
        found += same or [find_column(sheet.path, sheet.cells, pattern)]
    return list(dict.fromkeys(found))


def _recordings(
    name: str, sheet: Sheet, columns: list[str], reading: Reading, is_only_file: bool
) -> Iterator[Recording]:
    cells = sheet.cells
    if cells.shape[1] > len(columns):  # With features alone, an empty row may be a lost frame.
        cells = cells.dropna(how="all")
    used = [find_column(sheet.path, cells, column) for column in columns]
    ignored = {plain(name) for given in reading.ignore or [] for name in given.split(",")}
    others = cells[[column for column in cells.columns.drop(used) if plain(column) not in ignored]]
    clocks = [column for column in others.columns if is_time(column, others[column])]
    values = _numbers(sheet, cells[used])
    source = others if reading.recording_column is None else cells
    parts = split_recordings(sheet.path, source, reading.recording_column)
    for (whole_name, part), rows in zip(
        name_parts(name, list(parts), is_only_file), parts.values(), strict=True
    ):
        features = values if len(parts) == 1 else values[cells.index.get_indexer(rows.index)]
        if not reading.columns:
            check_one_signal(sheet.path, rows[others.columns.intersection(rows.columns)])
        edges = None
        if clocks and reading.rate is None:
            finest = max(clocks, key=lambda column: rows[column].nunique())
            edges = read_clock(sheet.path, rows[finest], sheet.units.get(finest, ""))
            edges = edges if edges.size else None
        n_missing = int(np.count_nonzero(np.isnan(features)))
        yield Recording(whole_name, sheet.path, features, edges, part=part, n_missing=n_missing)


def _on_one_rate(logs: list[Recording], rate: float | None) -> tuple[list[Recording], float | None]:
    periods = {i: local_periods(log.edges) for i, log in enumerate(logs) if log.edges is not None}
    if not periods:
        return logs, rate
    if rate is None:
        rate = 1 / float(
            np.quantile([np.median(p) for p in periods.values()], 0.5, method="higher")
        )
    for index, period in periods.items():
        features, rows = to_rate(logs[index].features, period, rate)
        logs[index] = logs[index]._replace(features=features, rows=rows)
    return logs, rate
