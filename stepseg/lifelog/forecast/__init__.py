"""Forecasts of body weight and running pace from a person's own logs."""

from typing import TYPE_CHECKING

from stepseg.lifelog.forecast.logs import Log, pace_log, weight_log
from stepseg.lifelog.forecast.readers import read_logs

if TYPE_CHECKING:
    from stepseg.lifelog.forecast.forecaster import Forecaster

__all__ = ["Forecaster", "Log", "pace_log", "read_logs", "weight_log"]


def __getattr__(name: str) -> object:
    # The readers and the paper's rules do not need JAX, which takes seconds to import.
    if name == "Forecaster":
        from stepseg.lifelog.forecast.forecaster import Forecaster

        return Forecaster
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
