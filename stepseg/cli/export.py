"""`stepseg export`"""

import argparse
from pathlib import Path

from stepseg._utils.formatting import format_count
from stepseg.errors import InputError

FORMATS = ("elan", "vtt", "boris", "audacity")


def register(commands: argparse._SubParsersAction) -> None:
    parser = commands.add_parser("export", help="write a run's segments for an annotation tool")
    parser.add_argument("folder", type=Path, metavar="RUN")
    parser.add_argument("--format", required=True, type=str.lower, choices=FORMATS)
    parser.add_argument("--out", type=Path, required=True, metavar="DIR")
    parser.add_argument("--rate", type=float, metavar="HZ", help="for a run that has no clock")
    parser.set_defaults(run=run)


def run(args: argparse.Namespace) -> None:
    from stepseg.files.exports import export
    from stepseg.files.output import replacing
    from stepseg.files.run import read_run

    results = read_run(args.folder).at_rate(args.rate)
    if not results.has_clock:
        raise InputError(
            f"{args.folder}: its times are in frames, but {args.format} needs seconds; "
            "pass --rate with the frames a second"
        )
    texts = export(results, args.format)
    with replacing(args.out, texts) as folder:
        for name, text in texts.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_text(text, encoding="utf-8")
    print(f"Wrote {format_count(len(texts), 'file')} in {args.out}")
