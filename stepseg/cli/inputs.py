"""The input options that commands share, and reading what they name."""

import argparse
import sys
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

from stepseg._utils.formatting import format_count, format_list, sanitise_for_terminal

if TYPE_CHECKING:
    import numpy as np

    from stepseg.evaluation.truth import TruthOptions
    from stepseg.files.annotations.truth import Annotation
    from stepseg.files.recording import Reading
    from stepseg.files.recordings import Inputs

LAYOUTS = ("frames-by-dims", "dims-by-frames")


def add_truth_options(parser: argparse._ActionsContainer) -> None:
    parser.add_argument(
        "--tier",
        metavar="NAME",
        help="the ELAN tier, BORIS subject or column that holds the labels",
    )
    parser.add_argument(
        "--truth-rate",
        type=float,
        metavar="HZ",
        help="the labels' frames a second, if their frames are not the recordings'",
    )


def add_scoring_options(parser: argparse._ActionsContainer) -> None:
    parser.add_argument("--background", metavar="NAME", help="leave out frames of this true class")
    parser.add_argument("--mapping", type=Path, metavar="FILE", help="lines of `id name`")
    add_truth_options(parser)


def parse_scoring_options(args: argparse.Namespace) -> "TruthOptions":
    from stepseg.evaluation.truth import TruthOptions
    from stepseg.files.annotations.labels import read_mapping

    class_ids = read_mapping(args.mapping) if args.mapping else {}
    return TruthOptions(args.background, class_ids, args.tier, args.truth_rate)


def add_encoder_options(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("video")
    group.add_argument(
        "--encoder",
        metavar="MODEL",
        help="a transformers image model, by name or directory (default: facebook/dinov2-small)",
    )
    group.add_argument(
        "--encoder-rate", type=float, metavar="HZ", help="its frames a second (default: 1.25)"
    )
    group.add_argument(
        "--encoder-resolution",
        type=int,
        metavar="N",
        help="its frames have about N × N pixels (default: 125)",
    )


def parse_encoder_options(args: argparse.Namespace) -> dict | None:
    from stepseg.embeddings.video import configure_encoder

    settings = configure_encoder(
        args.encoder, rate=args.encoder_rate, resolution=args.encoder_resolution
    )
    return settings or None


def add_array_options(group: argparse._ArgumentGroup) -> None:
    group.add_argument(
        "--rate", type=float, metavar="HZ", help="frames a second; overrules a time column"
    )
    group.add_argument("--layout", choices=LAYOUTS, help="which axis of the arrays is time")
    group.add_argument("--key", metavar="NAME", help="which array of an npz, mat or HDF5 file")


def add_input_options(parser: argparse.ArgumentParser) -> argparse._ArgumentGroup:
    parser.add_argument(
        "inputs", nargs="+", type=Path, metavar="INPUT", help="videos, tables, arrays or folders"
    )
    parser.add_argument(
        "--truth", type=Path, metavar="DIR", help="true labels, only to show in the report"
    )
    parser.add_argument(
        "--videos", type=Path, metavar="DIR", help="videos named like the inputs, for the report"
    )
    group = parser.add_argument_group("reading")
    add_truth_options(group)
    add_array_options(group)
    group.add_argument(
        "--recording-column",
        nargs="*",
        metavar="NAME",
        help="what tells a long table's recordings apart; with no name, a file is one recording",
    )
    return group


def read_labels_of(names: list[str], given: Path, tier: str | None) -> dict[str, "Annotation"]:
    """A misspelt name would cost a recording its labels, so files that fit none are named."""
    from stepseg.files.annotations.truth import find_spelt_truth
    from stepseg.files.discover import find_labels

    found = find_spelt_truth(given, names, tier)
    unused = sorted(set(find_labels(given).values()) - {x.path for x in found.values()})
    if unused and len(found) < len(names):
        print(
            sanitise_for_terminal(
                f"Named like no recording, so not used: {format_list(map(str, unused), 3)}"
            )
        )
    return found


def read_inputs(
    args: argparse.Namespace,
    reading: "Reading",
    on_names: Callable[[list[str]], object] = lambda names: None,
) -> tuple["Inputs", dict[str, "np.ndarray"]]:
    """The recordings, and the truth of those that have one. ``on_names`` precedes any encoding."""
    from stepseg.files.annotations.truth import by_frame
    from stepseg.files.output import check_replaceable
    from stepseg.files.recording import check_rate
    from stepseg.files.recordings import read_recordings
    from stepseg.files.run import ENTRIES

    annotations: dict[str, Annotation] = {}

    def read_truth(names: list[str]) -> None:
        if args.truth:
            annotations.update(read_labels_of(names, args.truth, args.tier))
        on_names(names)

    check_replaceable(args.out, ENTRIES)
    check_rate(args.truth_rate, "--truth-rate")
    given = {name: getattr(args, name) for name in ("rate", "recording_column", "layout", "key")}
    reading = reading._replace(**{k: value for k, value in given.items() if value is not None})
    inputs = read_recordings(
        args.inputs,
        reading,
        video_directory=args.videos,
        progress=sys.stderr.isatty(),
        on_names=read_truth,
    )
    truth, n_trimmed = {}, 0
    for recording in inputs.recordings:
        if annotation := annotations.get(recording.name):
            truth[recording.name], trimmed = by_frame(
                annotation, recording.n_frames, recording.edges, truth_rate=args.truth_rate
            )
            n_trimmed += trimmed
    if args.truth:
        trimming = f"; {n_trimmed} differed a little in length and were trimmed" * (n_trimmed > 0)
        inputs.notes.append(f"Truth for {format_count(len(truth), 'recording')}{trimming}.")

    n_frames = sum(recording.n_frames for recording in inputs.recordings)
    n_missing = sum(recording.n_missing for recording in inputs.recordings)
    print(
        f"{format_count(len(inputs.recordings), 'recording')}, {format_count(n_frames, 'frame')}, "
        f"{format_count(n_missing, 'missing value')}."
    )
    for note in inputs.notes:
        print(sanitise_for_terminal(note), flush=True)
    return inputs, truth
