"""Time and memory of `stepseg evaluate` for one seed, on a generated set of Breakfast's size.

1,712 recordings of 2,000 × 64 in 10 activities, in one flat directory (0.9 GB). Caches start empty.
"""

import json
import tempfile
import time
from pathlib import Path

import numpy as np

from benchmarks.common import make_parser, show
from benchmarks.waits.timing import in_own_process, started
from stepseg._utils.threads import count_usable_cores
from stepseg.files.annotations.labels import write_labels
from stepseg.synthetic import generate

N_RECORDINGS, N_FRAMES, N_DIMS = 1712, 2000, 64
STEP_COUNTS = (5, 5, 7, 7, 8, 8, 9, 9, 12, 14)


def write_dataset(directory, activity_indices):
    (directory / "features").mkdir()
    for activity in activity_indices:
        n_steps, numbers = STEP_COUNTS[activity], range(activity, N_RECORDINGS, len(STEP_COUNTS))
        data = generate(
            len(numbers), n_steps, n_frames=N_FRAMES, n_dims=N_DIMS, noise=4.0, seed=activity
        )
        step_names = [f"step_{step}" for step in range(n_steps)]
        for number, features, labels in zip(numbers, *data, strict=True):
            name = f"P{number:04}_activity{activity}"
            rows = np.arange(N_FRAMES) * len(labels) // N_FRAMES
            np.save(directory / "features" / f"{name}.npy", features[rows])
            write_labels(directory / "groundTruth" / f"{name}.txt", labels[rows], step_names)


def main():
    parser = make_parser(__doc__)
    indices = range(len(STEP_COUNTS))
    parser.add_argument("--only", nargs="+", type=int, choices=indices, default=indices)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as directory:
        in_own_process(write_dataset, Path(directory), args.only)
        options = ["--activity-regex=_(.+)", "--seeds=0", "--json"]
        peaks, start = [], time.perf_counter()
        command = ["-m", "stepseg", "evaluate", directory, *options]
        with started(command, Path(directory), peaks) as process:
            output = process.stdout.read()
        seconds = time.perf_counter() - start
    overall = json.loads(output)["overall"]
    row = {"cores": count_usable_cores(), "seconds": seconds, "peak_gb": peaks[0]}
    row |= {key: overall[key] for key in ("recordings", "mof", "miou")}
    show({"evaluation": {"stand-in": row}}, args.json)


if __name__ == "__main__":
    main()
