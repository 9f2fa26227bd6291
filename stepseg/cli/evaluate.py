"""`stepseg evaluate`"""

import argparse
import json
import sys
import warnings
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import platformdirs

from stepseg._utils.formatting import format_count, sanitise_for_terminal
from stepseg.cli.fitting import add_method_options, make_segmenter
from stepseg.cli.inputs import (
    add_array_options,
    add_encoder_options,
    add_scoring_options,
    parse_encoder_options,
    parse_scoring_options,
)
from stepseg.errors import ConvergenceWarning, DataRepairWarning, InputError, NoStepsWarning

if TYPE_CHECKING:
    from stepseg.estimator import StepSegmenter
    from stepseg.evaluation.dataset import Activity

WARNING_NOTES: dict[type[Warning], str] = {
    ConvergenceWarning: "the chains did not converge",
    NoStepsWarning: "no evidence of steps",
    DataRepairWarning: "the features were repaired",
}


def _parse_seeds(text: str) -> list[int]:
    seeds = [seed.strip() for seed in text.split(",")]
    if not all(seed.isdecimal() for seed in seeds) or len(set(map(int, seeds))) < len(seeds):
        raise argparse.ArgumentTypeError(f"expected distinct integers, as in 0,1,2; got {text!r}")
    return list(map(int, seeds))


def register(commands: argparse._SubParsersAction) -> None:
    parser = commands.add_parser("evaluate", help="fit and score each activity of a data set")
    parser.add_argument(
        "dataset", type=Path, metavar="DATASET", help="has features/, and groundTruth/ or labels/"
    )
    parser.add_argument(
        "--activity-regex",
        metavar="REGEX",
        help="its first group, in a recording's name, is the activity (default: sub-directories)",
    )
    parser.add_argument(
        "--seeds", type=_parse_seeds, default=[0, 1, 2], metavar="N,N", help="default: 0,1,2"
    )
    formats = parser.add_mutually_exclusive_group()
    formats.add_argument("--latex", action="store_true", help="print LaTeX in place of Markdown")
    formats.add_argument("--json", action="store_true", help="print one JSON object")
    add_scoring_options(parser.add_argument_group("truth"))
    add_array_options(parser.add_argument_group("reading"))
    add_encoder_options(parser)
    add_method_options(parser.add_argument_group("model"))
    parser.set_defaults(run=run)


def run(args: argparse.Namespace) -> None:
    from stepseg.evaluation.dataset import find_activities
    from stepseg.evaluation.protocol import combine_activities, evaluate_activity
    from stepseg.evaluation.results_table import format_latex, format_markdown
    from stepseg.evaluation.truth import check_background, describe_rules
    from stepseg.files.recording import Reading

    options, video = parse_scoring_options(args), parse_encoder_options(args)
    reading = Reading(layout=args.layout, key=args.key, rate=args.rate, video=video)
    readers = find_activities(
        args.dataset, args.activity_regex, reading, options, progress=sys.stderr.isatty()
    )
    estimator = make_segmenter(args, seed=max(args.seeds))  # Checks the seeds' range.
    # Every file is read once before the first fit, so that an error costs no fitting time.
    class_sets, has_background = zip(
        *(_check_activity(name, read, estimator) for name, read in readers.items()), strict=True
    )
    if len(readers) == 1 and args.activity_regex is None:
        _log("All recordings are one activity; to divide them by name, pass --activity-regex.")
    if not any(has_background):
        check_background(args.dataset, sorted(set().union(*class_sets)), options)

    cache_directory = platformdirs.user_cache_path("stepseg") / "evaluation"
    activities = {}
    for name, read in readers.items():
        with warnings.catch_warnings(record=True) as caught:
            for category in WARNING_NOTES:
                warnings.simplefilter("always", category)
            activities[name] = evaluate_activity(
                read(),
                estimator,
                args.seeds,
                cache_directory=cache_directory,
                on_scores=partial(_log_scores, name, caught),
            )
    overall, rules = combine_activities(list(activities.values())), describe_rules(args.background)
    results = {
        "model": args.model,
        "seeds": args.seeds,
        "activities": {name: result | rules for name, result in activities.items()},
        "overall": overall | rules | {"matching": "one for each activity"},
    }
    _log(f"Background: {rules['background']}.")
    print((json.dumps if args.json else format_latex if args.latex else format_markdown)(results))


def _check_activity(
    name: str, read: Callable[[], "Activity"], estimator: "StepSegmenter"
) -> tuple[list[str], bool]:
    """Log its K. Return its classes, and whether it has background frames."""
    from stepseg.evaluation.protocol import configure_estimator
    from stepseg.learning.validation import check_recordings

    activity = read()
    check_recordings(activity.features)
    try:
        configure_estimator(estimator, activity, 0).build_settings()
    except InputError as error:
        raise InputError(f"{name}: {error}; check its truth, and --activity-regex") from error
    truth = activity.truth
    trimming = f", {len(truth.trimmed_names):,} trimmed" * bool(truth.trimmed_names)
    _log(
        f"{name}: K = {activity.n_steps}, {format_count(len(truth.labels), 'recording')}{trimming}"
    )
    return truth.classes, truth.background is not None


def _log_scores(
    name: str,
    caught: list[warnings.WarningMessage],
    seed: int,
    scores: Mapping[str, float],
    is_cached: bool,
) -> None:
    notes = [WARNING_NOTES.get(x.category, str(x.message)) for x in caught] + ["cached"] * is_cached
    caught.clear()
    _log("; ".join([f"{name}, seed {seed}: MoF {100 * scores['mof']:.1f}", *dict.fromkeys(notes)]))


def _log(text: str) -> None:
    print(sanitise_for_terminal(text), file=sys.stderr, flush=True)
