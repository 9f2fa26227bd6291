"""`stepseg segment`"""

import argparse
from pathlib import Path

from stepseg.cli.fitting import add_model_options, fit_quietly, make_segmenter, write_and_summarise
from stepseg.cli.inputs import (
    add_encoder_options,
    add_input_options,
    parse_encoder_options,
    read_inputs,
    read_labels_of,
)


def register(commands: argparse._SubParsersAction) -> None:
    parser = commands.add_parser("segment", help="find the steps in recordings of one activity")
    parser.add_argument(
        "--out", type=Path, default=Path("stepseg-run"), metavar="DIR", help="default: stepseg-run"
    )
    reading = add_input_options(parser)
    reading.add_argument("--columns", nargs="+", metavar="NAME", help="the only columns to use")
    reading.add_argument("--ignore", nargs="+", metavar="NAME", help="columns to leave out")
    add_encoder_options(parser)
    add_model_options(parser)
    parser.set_defaults(run=run)


def run(args: argparse.Namespace) -> None:
    from stepseg.files.annotations.truth import Annotation, by_row
    from stepseg.files.recording import Reading

    annotations: dict[str, Annotation] = {}

    def check_other_options(names: list[str]) -> None:
        if args.labels:
            annotations.update(read_labels_of(names, args.labels, args.tier))
        make_segmenter(args, args.steps, args.background, args.seed)

    reading = Reading(args.columns, args.ignore, video=parse_encoder_options(args))
    inputs, truth = read_inputs(args, reading, check_other_options)
    labels = None
    if annotations:
        labels = [
            by_row(annotations[r.name], r, args.truth_rate) if r.name in annotations else None
            for r in inputs.recordings
        ]
        print(f"Guided by labels for {len(annotations)} of them.")

    segmenter = fit_quietly(
        make_segmenter(args, args.steps, args.background, args.seed), inputs.features, labels
    )
    write_and_summarise(args.out, segmenter, inputs, truth)
