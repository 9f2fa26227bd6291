"""Speed and accuracy of `stepseg segment` from raw videos, on JIGSAWS knot tying.

The first seed starts with empty caches of features and compiled code; the others reuse them.
"""

import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from benchmarks.common import DATA, make_parser
from benchmarks.waits.timing import with_caches_in
from stepseg._utils.threads import count_usable_cores
from stepseg.files.annotations.truth import by_frame, find_truth
from stepseg.files.run import read_run
from stepseg.metrics import score

VIDEOS = DATA / "knot-tying-video"
N_STEPS = 7
SEEDS = (0, 1, 2)


def segment(videos: Path, out: Path, seed: int, cache: Path) -> float:
    """The seconds that the whole command takes."""
    options = [f"--steps={N_STEPS}", f"--seed={seed}", f"--out={out}"]
    start = time.perf_counter()
    command = [sys.executable, "-m", "stepseg", "segment", str(videos), *options]
    subprocess.run(command, env=with_caches_in(cache), stdout=subprocess.DEVNULL, check=True)
    return time.perf_counter() - start


def measure(data: Path, work: Path) -> dict:
    seconds = [segment(data / "videos", work / str(seed), seed, work / "cache") for seed in SEEDS]
    runs = [read_run(work / str(seed)).recordings for seed in SEEDS]
    annotations = find_truth(data / "segments", [r.name for r in runs[0]])
    truth = [by_frame(annotations[r.name], len(r.labels), r.edges)[0] for r in runs[0]]
    scores = [score([r.labels for r in run], truth) for run in runs]
    equal_split = score([np.arange(len(t)) * N_STEPS // len(t) for t in truth], truth)
    duration = sum(float(r.edges[-1]) for r in runs[0])
    return {
        "cores": count_usable_cores(),
        "video_seconds": duration,
        "cold_seconds": seconds[0],
        "times_real_time": duration / seconds[0],
        "cached_seconds": float(np.mean(seconds[1:])),
        "mof": float(np.mean([found.mof for found in scores])),
        "miou": float(np.mean([found.miou for found in scores])),
        "miou_by_seed": [found.miou for found in scores],
        "equal_split_miou": equal_split.miou,
    }


def main() -> None:
    parser = make_parser(__doc__)
    parser.add_argument("--data", type=Path, default=VIDEOS, help="holds videos/ and segments/")
    parser.add_argument("--keep", type=Path, help="keep the runs and caches in this folder")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        results = measure(args.data, (args.keep or Path(scratch)).absolute())
    lines = (f"{name:18} {np.round(value, 3)}" for name, value in results.items())
    print(json.dumps(results) if args.json else "\n".join(lines))


if __name__ == "__main__":
    main()
