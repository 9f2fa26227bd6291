"""The options of the model, and the fit that they describe."""

import argparse
import sys
import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from stepseg.errors import ConvergenceWarning, DataRepairWarning, NoStepsWarning

if TYPE_CHECKING:
    import numpy as np

    from stepseg.estimator import StepSegmenter
    from stepseg.files.recordings import Inputs


def _parse_assignment(text: str) -> tuple[str, float]:
    name, _, value = text.partition("=")
    try:
        number = float(value)
    except ValueError:
        raise argparse.ArgumentTypeError(f"expected NAME=NUMBER, got {text!r}") from None
    return name, int(number) if number.is_integer() else number


def add_model_options(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("model")
    group.add_argument("--steps", type=int, metavar="K", help="default: chosen from the data")
    group.add_argument("--background", action="store_true", help="add a label for all else")
    group.add_argument(
        "--labels", type=Path, metavar="DIR", help="labels for some recordings or stretches"
    )
    group.add_argument("--seed", type=int, default=0, metavar="N", help="default: 0")
    add_method_options(group)


def add_method_options(group: argparse._ArgumentGroup) -> None:
    group.add_argument(
        "--model",
        choices=("repeats", "once", "paper"),
        default="repeats",
        help="repeats (default) allows a return to a step; once does not; paper is as published",
    )
    group.add_argument(
        "--set",
        type=_parse_assignment,
        action="append",
        default=[],
        metavar="NAME=VALUE",
        help="a hyperparameter, such as rho0=2; may be repeated",
    )
    group.add_argument("--chains", type=int, default=4, metavar="N", help="default: 4")
    group.add_argument(
        "--draws", type=int, metavar="N", help="draws a chain (default: until the chains converge)"
    )
    group.add_argument(
        "--devices",
        choices=("one", "local"),
        default="one",
        help="sample on one device (default), or on all of this computer's",
    )


def make_segmenter(
    args: argparse.Namespace, n_steps: int | None = None, background: bool = False, seed: int = 0
) -> "StepSegmenter":
    """With its settings checked, so that an error is raised before any video is encoded."""
    from stepseg.estimator import StepSegmenter

    segmenter = StepSegmenter(
        n_steps,
        model=args.model,
        background=background,
        hyperparameters=dict(args.set),
        n_chains=args.chains,
        n_draws=args.draws,
        random_state=seed,
        progress=sys.stderr.isatty(),
        devices=args.devices,
    )
    segmenter.build_settings()
    return segmenter


def fit_quietly(
    segmenter: "StepSegmenter",
    recordings: Mapping[str, "np.ndarray"],
    labels: "Sequence[np.ndarray | None] | None" = None,
) -> "StepSegmenter":
    """Without the warnings that the summary gives in the command's own terms."""
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        warnings.simplefilter("ignore", DataRepairWarning)
        warnings.simplefilter("ignore", NoStepsWarning)
        return segmenter.fit(recordings, labels)


def write_and_summarise(
    output_directory: Path,
    segmenter: "StepSegmenter",
    inputs: "Inputs",
    true_labels: Mapping[str, "np.ndarray"],
) -> None:
    from stepseg.files.run import REPORT
    from stepseg.report.summary import summarise
    from stepseg.run_writer import write_run

    print(summarise(write_run(output_directory, segmenter, inputs, true_labels)))
    print(f"Wrote {output_directory}; open {output_directory / REPORT}")
