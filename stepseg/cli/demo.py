"""`stepseg demo`"""

import argparse
import sys
from pathlib import Path

from stepseg.cli.fitting import fit_quietly, write_and_summarise

ACTIONS = ("take_cup", "add_coffee", "pour_water", "add_milk", "add_sugar", "stir")
RATE = 10.0
INPUT_ENTRIES = ("features", "truth")


def register(commands: argparse._SubParsersAction) -> None:
    parser = commands.add_parser("demo", help="segment generated recordings; needs no download")
    parser.add_argument(
        "--out",
        type=Path,
        default=Path("stepseg-demo"),
        metavar="DIR",
        help="default: stepseg-demo",
    )
    parser.set_defaults(run=run)


def run(args: argparse.Namespace) -> None:
    import numpy as np

    from stepseg.estimator import StepSegmenter
    from stepseg.files.annotations.labels import write_labels
    from stepseg.files.output import check_replaceable, replacing
    from stepseg.files.recording import Reading, Recording
    from stepseg.files.recordings import Inputs
    from stepseg.files.run import ENTRIES
    from stepseg.metrics import score
    from stepseg.synthetic import generate

    check_replaceable(args.out, ENTRIES + INPUT_ENTRIES)
    data = generate(n_steps=len(ACTIONS), noise=2.0)
    named = {f"recording-{index:02}": frames for index, frames in enumerate(data.recordings)}
    recordings = [
        Recording(name, Path(f"features/{name}.npy"), frames, np.arange(len(frames) + 1) / RATE)
        for name, frames in named.items()
    ]
    note = f"Generated, noisy recordings that skip, reorder and repeat {len(ACTIONS)} steps."
    inputs = Inputs(recordings, Reading(rate=RATE, n_dims=data.recordings[0].shape[1]), [note])
    print(note)
    segmenter = StepSegmenter(len(ACTIONS), progress=sys.stderr.isatty())
    scores = score(fit_quietly(segmenter, inputs.features).labels_, data.labels)
    print(
        f"Against the truth, which the fit never saw: MoF {scores.mof:.1%}, mIoU {scores.miou:.1%}."
    )
    with replacing(args.out, INPUT_ENTRIES) as directory:
        (directory / "features").mkdir()
        for recording, labels in zip(recordings, data.labels, strict=True):
            np.save(directory / recording.path, recording.features)
            write_labels(directory / "truth" / f"{recording.name}.txt", labels, ACTIONS)
    truth = {name: np.array(ACTIONS)[x] for name, x in zip(named, data.labels, strict=True)}
    write_and_summarise(args.out, segmenter, inputs, truth)
