"""Find the steps of an activity in unlabelled recordings."""

from typing import TYPE_CHECKING

from stepseg.errors import (
    ConvergenceWarning,
    DataRepairWarning,
    InputError,
    NoStepsWarning,
    OutOfDistributionWarning,
)

if TYPE_CHECKING:
    from stepseg.estimator import StepSegmenter

__all__ = [
    "ConvergenceWarning",
    "DataRepairWarning",
    "InputError",
    "NoStepsWarning",
    "OutOfDistributionWarning",
    "StepSegmenter",
]


def __getattr__(name: str) -> object:
    # JAX takes seconds to import, and `stepseg --help` and `stepseg score` do not need it.
    if name == "StepSegmenter":
        from stepseg.estimator import StepSegmenter

        return StepSegmenter
    raise AttributeError(f"module 'stepseg' has no attribute {name!r}")
