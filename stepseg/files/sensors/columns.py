"""Tell a table's features from its clock, labels and identities, by their names and values."""

import re
from collections.abc import Iterable
from functools import lru_cache
from pathlib import Path

import numpy as np
import pandas as pd

from stepseg._utils.formatting import format_list
from stepseg.errors import InputError
from stepseg.tables import is_missing, to_numbers

SECONDS = {
    **dict.fromkeys(("ns", "nanos", "nanoseconds"), 1e-9),
    **dict.fromkeys(("us", "µs", "μs", "micros", "microseconds"), 1e-6),
    **dict.fromkeys(("ms", "msec", "millis", "milliseconds"), 1e-3),
    **dict.fromkeys(("s", "sec", "secs", "second", "seconds"), 1.0),
    **dict.fromkeys(("min", "mins", "minute", "minutes"), 60.0),
    **dict.fromkeys(("h", "hour", "hours"), 3600.0),
}
_TIMES = {"time", "times", "timestamp", "timestamps", "datetime", "date", "clock", "elapsed"}
_TIMES |= {"epoch", "zeit", "temps", "tiempo", "tijd"}
_SHORT_TIMES = {"t", "ts", "utc", "unix", "stamp", *SECONDS} - {"s", "h", "min", "us"}
_TAKES = {"recording", "rec", "video", "file", "filename", "sequence", "seq", "clip", "trial"}
_TAKES |= {"session", "run", "take", "exp", "experiment"}
_PEOPLE = {"subject", "subj", "participant", "user", "person", "patient", "animal", "pid"}
_PEOPLE |= {"athlete", "player", "worker", "surgeon", "mouse", "rat"}
_LABELS = {"label", "labels", "annotation", "annotations", "truth", "groundtruth", "gt", "class"}
_CODES = {"activity", "action", "gesture", "step", "phase", "stage", "state", "target", "category"}
_CODES |= {"behavior", "behaviour", "task", "event"}
_COUNTERS = {"frame", "frames", "sample", "row", "line", "unnamed", "packet", "counter"}
_SOURCES = {"sensor", "device", "channel", "type", "tag", "source", "axis", "joint", "marker"}
_QUALIFIERS = {"id", "no", "nr", "num", "number", "name", "code", "idx", "index"}


@lru_cache(maxsize=8192)
def words(name: str) -> tuple[str, ...]:
    """
    >>> words("subjectID (2)")
    ('subject', 'id')
    """
    return tuple(re.findall(r"[^\W\d_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower()))


def plain(name: str) -> str:
    """The form in which column names are compared: letter case and spacing do not count."""
    return re.sub(r"[\s_]+", "", name.casefold())


@lru_cache(maxsize=8192)
def _subject_of(name: str) -> str:
    """The name without words like "id", so "frame" for "Frame No." and for "frameid"."""
    subject = " ".join(word for word in words(name) if word not in _QUALIFIERS)
    known = _TAKES | _PEOPLE | _LABELS | _CODES | _COUNTERS
    stems = (subject.removesuffix(end) for end in _QUALIFIERS)
    return next((stem for stem in stems if stem in known), subject)


def names_identity(name: str) -> bool:
    return _subject_of(name) in _TAKES | _PEOPLE or words(name) == ("id",)


def names_label(name: str) -> bool:
    return bool(_LABELS.intersection(words(name))) or _subject_of(name) in _LABELS | _CODES


def names_no_feature(name: str) -> bool:
    is_position = bool({_subject_of(name), *words(name)} & (_TIMES | _SHORT_TIMES | _COUNTERS))
    return is_position or names_identity(name) or names_label(name)


def is_time(name: str, cells: pd.Series) -> bool:
    """A name like "sensor_time" is a clock's only if it rises, unlike a "reaction_time"."""
    if cells.dtype.kind in "mM":
        return True
    found = set(words(name))
    if not found & (_TIMES | _SHORT_TIMES):
        return False
    if found <= _TIMES | _SHORT_TIMES | set(SECONDS) and found - {"t", "ms"}:
        return True
    if not found & _TIMES and found - {"t", *SECONDS}:
        return False
    steps = to_numbers(cells).diff().dropna()
    return bool(steps.empty or (steps >= 0).mean() > 0.9)


def counts_up(numbers: np.ndarray) -> bool:
    return len(numbers) > 9 and (np.diff(numbers) == 1).mean() > 0.9


def starts_with_clock(cells: pd.DataFrame) -> bool:
    """For a table with no names: whether its first column holds times of day, or rises evenly."""
    if len(cells) < 10 or cells.shape[1] < 2:
        return False
    if cells.iloc[:10, 0].astype(str).str.contains(r"\d:\d\d").all():
        return True
    numbers = to_numbers(cells.iloc[:, 0]).to_numpy()
    steps = np.diff(numbers[np.isfinite(numbers)])
    if len(steps) < 0.8 * len(numbers):
        return False
    low, high = np.quantile(steps, [0.25, 0.75])
    return bool((steps >= 0).all() and high < 2 * low and not counts_up(numbers))


def check_one_signal(path: Path, others: pd.DataFrame) -> None:
    """Some loggers write several sensors' rows in turn, with a column that says whose each is."""
    for name, cells in others.items():
        if not _SOURCES.intersection(words(name)) or cells.notna().mean() < 0.9:
            continue
        kinds = cells.dropna()
        if kinds.nunique() <= min(20, len(kinds) / 5) and (kinds != kinds.shift()).mean() > 0.2:
            raise InputError(
                f"{path}: its rows take turns between the {name} values "
                f"{format_list(map(str, kinds.unique()), 4)}; give each its own columns, or "
                f"--ignore {name}"
            )


def why_not_feature(name: str, cells: pd.Series) -> str | None:
    if is_time(name, cells):
        return "time"
    if _LABELS.intersection(words(name)):
        return "label"
    if name.endswith("_likelihood"):
        return "confidence"
    numbers = (cells if cells.dtype == float else to_numbers(cells)).to_numpy()
    numbers = numbers[~np.isnan(numbers)]
    if len(numbers) < len(cells) and len(numbers) < (~is_missing(cells)).sum() / 2:
        return "identity" if names_identity(name) else "text"
    if not numbers.size:
        return "empty"
    # A "phase" or a "target" with fractions is a measurement.
    if (numbers == numbers.round()).all():
        if names_label(name):
            return "label"
        if names_identity(name) or {*_PEOPLE, "id"}.intersection(words(name)[-1:]):
            return "identity"
        is_bare_index = _subject_of(name) == "" and bool(words(name))
        if counts_up(numbers) or is_bare_index or _subject_of(name) in _COUNTERS:
            return "counter"
    return None


def find_column(path: Path, cells: pd.DataFrame, name: str) -> str:
    if name in cells:
        return name
    found = [column for column in cells.columns if plain(column) == plain(name)]
    if not found:
        raise InputError(
            f"{path}: has no column {name!r}, only {format_list(cells.columns)}; "
            "give every recording "
            "the same columns, or choose them with --columns or --ignore"
        )
    return found[0]


def read_numbers(path: Path, cells: pd.Series) -> np.ndarray:
    """The column as floats. Gaps are NaN, and any other text is an error."""
    numbers = to_numbers(cells)
    unread = cells[numbers.isna() & cells.notna()]
    stray = unread[~is_missing(unread)] if len(unread) else unread
    if len(stray):
        raise InputError(
            f"{path}: column {cells.name!r} has {str(stray.iloc[0])[:40]!r} in data row "
            f"{stray.index[0] + 1}, which is not a number; mend it, empty it or --ignore the column"
        )
    return numbers.to_numpy(float, na_value=np.nan)


def split_recordings(
    path: Path, cells: pd.DataFrame, by: Iterable[str] | None = None
) -> dict[str, pd.DataFrame]:
    """The rows of each recording in a long table; a table of one recording has the key ""."""
    keys = _identities(cells) if by is None else [find_column(path, cells, name) for name in by]
    if not keys:
        return {"": cells}
    # A name may be typed only on a recording's first row.
    names = pd.DataFrame({key: _as_names(cells[key]) for key in keys}).ffill().fillna("unnamed")
    groups = [("-".join(name), rows) for name, rows in cells.groupby([names[k] for k in keys])]
    if len(dict(groups)) < len(groups):
        raise InputError(
            f"{path}: joining {format_list(keys)} gives two recordings one name; rename one"
        )
    return dict(groups)


def _as_names(cells: pd.Series) -> pd.Series:
    return cells.convert_dtypes().astype("string").str.strip().replace("", pd.NA)


def _identities(cells: pd.DataFrame) -> list[str]:
    """The fewest columns that tell the recordings apart, such as a subject and a trial."""
    named = [name for name in cells.columns if names_identity(name)]
    keys: list[str] = []
    n_groups = 1
    for name in sorted(named, key=lambda n: (_subject_of(n) != "recording", -cells[n].nunique())):
        count = cells.groupby([*keys, name]).ngroups
        if n_groups < count <= len(cells) / 3:
            keys, n_groups = [*keys, name], count
    return [name for name in named if name in keys]
