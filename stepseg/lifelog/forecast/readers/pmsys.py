"""PMData's daily wellness reports and training sessions."""

from pathlib import Path

import pandas as pd

from stepseg.errors import InputError
from stepseg.lifelog.dates import parse_dates
from stepseg.lifelog.forecast.readers.amounts import SECONDS, parse_amounts, words
from stepseg.tables import read_table

WELLNESS = ("fatigue", "mood", "readiness", "sleep_duration_h", "sleep_quality", "stress")


def read_wellness(path: str | Path) -> pd.DataFrame:
    """``pmsys/wellness.csv``: the scales of `WELLNESS`, indexed by time."""
    return _read(Path(path), "effective_time_frame", WELLNESS)


def read_training_load(path: str | Path) -> pd.Series:
    """``pmsys/srpe.csv``: each session's perceived exertion times its minutes, indexed by time."""
    sessions = _read(Path(path), "end_date_time", ("perceived_exertion", "duration_min"))
    return (sessions.perceived_exertion * sessions.duration_min).rename("load")


def _read(path: Path, time: str, columns: tuple[str, ...]) -> pd.DataFrame:
    def plain(name: str) -> str:
        return "_".join(words(name))

    table = read_table(path, lambda row: time in map(plain, row)).rename(columns=plain)
    if missing := [name for name in columns if name not in table]:
        raise InputError(f"{path}: has no column {missing[0]}; check the header")
    numbers = pd.DataFrame(
        {name: parse_amounts(table[name].str.normalize("NFKC"), SECONDS)[0] for name in columns}
    )
    numbers.index = pd.DatetimeIndex(parse_dates(table[time], path, usual_order="day-first"))
    return numbers[numbers.index.notna()].sort_index()
