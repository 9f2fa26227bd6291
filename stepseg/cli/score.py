"""`stepseg score`"""

import argparse
import json
import sys
from pathlib import Path

from stepseg._utils.formatting import format_count
from stepseg.cli.inputs import add_scoring_options, parse_scoring_options
from stepseg.errors import InputError

MEANINGS = {
    "mof": "frames that are right",
    "miou": "intersection over union, mean over the true classes",
    "jaccard": "Sener and Yao's: intersection over detections, mean over the true classes",
    "f1": "Sener and Yao's: one frame from each predicted segment, as an exact mean",
    "edit": "segmental edit score",
    "f1_10": "segmental F1 at an overlap of 10%",
    "f1_25": "segmental F1 at an overlap of 25%",
    "f1_50": "segmental F1 at an overlap of 50%",
    "f1_sampled": "CTE's and ASOT's: 15 frames from each true segment, as an exact mean",
}


def register(commands: argparse._SubParsersAction) -> None:
    parser = commands.add_parser("score", help="compare labels with the truth")
    parser.add_argument("predicted", type=Path, metavar="PREDICTED", help="a run, or label files")
    parser.add_argument("truth", type=Path, metavar="TRUTH", help="label files with the same names")
    parser.add_argument(
        "--per-recording", action="store_true", help="match labels in each recording alone"
    )
    parser.add_argument(
        "--rate",
        type=float,
        metavar="HZ",
        help="the predictions' frames a second; for a run that has a clock, the truth's",
    )
    add_scoring_options(parser)
    parser.add_argument("--json", action="store_true", help="print one JSON object")
    parser.set_defaults(run=run)


def run(args: argparse.Namespace) -> None:
    from stepseg.evaluation.truth import check_background, describe_rules, read_truth
    from stepseg.files.annotations.predictions import is_clock_conflict, read_predictions

    options, rate = parse_scoring_options(args), args.rate
    # A run's clock is never overruled, so another --rate can only be the truth's.
    if is_truth_rate := options.rate is None and is_clock_conflict(args.predicted, rate):
        options, rate = options._replace(rate=rate), None
    predictions = read_predictions(args.predicted, rate)
    frames = {name: (len(labels), edges) for name, (labels, edges) in predictions.items()}
    truth = read_truth(args.truth, frames, options)
    predicted = [labels for labels, _ in predictions.values()]
    if is_truth_rate and list(map(len, predicted)) == list(map(len, truth.labels)):
        raise InputError("the run has its own clock, and the truth has its frames; omit --rate")
    if truth.background is None:
        check_background(args.truth, truth.classes, options)

    scores = truth.score(predicted, args.per_recording)
    context = truth.describe() | describe_rules(args.background, args.per_recording)
    extent = f"Scored {context['frames']:,} frames in {format_count(len(predicted), 'recording')}."
    if trimmed := truth.trimmed_names:
        extent += (
            f" Trimmed {len(trimmed):,} of them, such as {trimmed[0]}, to the shorter of "
            "prediction and truth."
        )
    if args.json:
        print(json.dumps(scores | context))
        if trimmed:
            print(extent, file=sys.stderr)
        return
    for name, value in scores.items():
        print(f"{name:8} {value:.4f}  {MEANINGS[name]}")
    ids = options.class_ids
    merged = {id_: " + ".join(name for name in ids if ids[name] == id_) for id_ in ids.values()}
    shown = (f"{label} ({merged[label]})" if label in merged else label for label in truth.classes)
    print(f"Classes ({len(truth.classes)}): {', '.join(shown)}")
    print(f"Background: {context['background']}\nMatching: {context['matching']}\n{extent}")
