"""`stepseg extract`"""

import argparse
import sys
from pathlib import Path

from stepseg._utils.formatting import format_count
from stepseg.cli.inputs import add_encoder_options, parse_encoder_options
from stepseg.errors import InputError


def register(commands: argparse._SubParsersAction) -> None:
    parser = commands.add_parser("extract", help="write videos' features, with their timestamps")
    parser.add_argument(
        "videos", nargs="+", type=Path, metavar="VIDEOS", help="videos, or directories of them"
    )
    parser.add_argument("--out", type=Path, required=True, metavar="DIR")
    add_encoder_options(parser)
    parser.set_defaults(run=run)


def run(args: argparse.Namespace) -> None:
    from stepseg.files.discover import VIDEOS, find_recordings
    from stepseg.files.output import check_replaceable
    from stepseg.files.recording import Reading
    from stepseg.files.recordings import read_recordings
    from stepseg.files.video.extracted import get_feature_file_name, write_features

    paths, _ = find_recordings(args.videos)
    if others := [path for path in paths.values() if path.suffix.lower() not in VIDEOS]:
        raise InputError(f"{others[0]}: is not a video; give {' '.join(VIDEOS)} files")
    check_replaceable(args.out, list(map(get_feature_file_name, paths)))
    reading = Reading(video=parse_encoder_options(args))
    recordings, reading, _ = read_recordings(args.videos, reading, progress=sys.stderr.isatty())
    write_features(args.out, recordings, reading)
    print(
        f"Wrote {format_count(len(recordings), 'file')} in {args.out}: "
        f"{reading.n_dims} dims, {reading.model_rate} rows a second."
    )
