"""The names that people give to steps."""

from collections.abc import Iterable, Sequence
from pathlib import Path

from stepseg._utils.formatting import format_list
from stepseg.errors import InputError
from stepseg.tables import from_text, read_rows, write_csv


def write_names(path: Path, names: Sequence[str]) -> None:
    write_csv(path, ["step", "name"], enumerate(names))


def read_names(path: Path, names: Sequence[str]) -> list[str]:
    """``names``, changed by a table of `step,name`."""
    rows = read_rows(path)
    lowered = [[cell.lower() for cell in row] for row in rows]
    top = next((i for i, row in enumerate(lowered) if {"step", "name"} <= set(row)), None)
    if top is None:
        raise InputError(f"{path}: has no header; start it with the line step,name")
    step, name = map(lowered[top].index, ("step", "name"))
    body = [row + [""] * len(rows[top]) for row in rows[top + 1 :]]
    for row in body:
        if any(row[len(rows[top]) :]):
            raise InputError(f"{path}: step {row[step]} has too many cells; put its name in quotes")
    changes = [(row[step], from_text(row[name])) for row in body]
    return rename(names, changes, str(path), numbers_first=True)


def rename(
    names: Sequence[str],
    changes: Iterable[tuple[str, str]],
    source: str,
    *,
    numbers_first: bool = False,
) -> list[str]:
    """Each change gives a step, by its present name or else its number, and its new name.

    >>> rename(["0", "pour"], [("0", "take cup"), ("pour", "stir")], "")
    ['take cup', 'stir']
    """
    by_name = {name: step for step, name in enumerate(names)}
    by_number = {str(step): step for step in range(len(names))}
    steps = by_name | by_number if numbers_first else by_number | by_name
    renamed = list(names)
    for step, name in changes:
        if step.strip() not in steps:
            raise InputError(f"{source}: there is no step {step!r}, only {format_list(names)}")
        if not name.strip() or any(letter < " " for letter in name):
            raise InputError(f"{source}: step {step} needs a name of one line, got {name!r}")
        renamed[steps[step.strip()]] = name.strip()
    if twice := [name for name in renamed if renamed.count(name) > 1]:
        raise InputError(
            f"{source}: two steps would be called {twice[0]!r}; give each its own name"
        )
    return renamed
