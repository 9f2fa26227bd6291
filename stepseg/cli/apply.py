"""`stepseg apply`"""

import argparse
from pathlib import Path

from stepseg.cli.fitting import write_and_summarise
from stepseg.cli.inputs import add_input_options, read_inputs
from stepseg.errors import InputError


def register(commands: argparse._SubParsersAction) -> None:
    parser = commands.add_parser("apply", help="label new recordings with a run's steps; no refit")
    parser.add_argument("run_directory", type=Path, metavar="RUN", help="the --out folder of a fit")
    parser.add_argument("--out", type=Path, required=True, metavar="DIR")
    add_input_options(parser)
    parser.set_defaults(run=run)


def run(args: argparse.Namespace) -> None:
    from stepseg.files.run import check_output_directory, find_model, read_run

    fitted = read_run(args.run_directory)
    if args.out.resolve() == args.run_directory.resolve():
        raise InputError(f"{args.out}: holds a fit, which would be lost; choose another --out")
    check_output_directory(args.out, is_fit=False)

    from stepseg.saved import load_model

    segmenter = load_model(find_model(args.run_directory))
    segmenter.label_names_ = fitted.names
    inputs, true_labels = read_inputs(args, fitted.reading._replace(layout=None))
    write_and_summarise(args.out, segmenter, inputs, true_labels)
