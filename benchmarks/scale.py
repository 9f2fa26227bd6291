"""Time and memory of `stepseg segment` at its largest sizes, and at a tenth of them.

Each case is the whole command on generated files, report included, with an empty compilation
cache and then a warm one. MoF shows that no size loses the steps.
"""

import tempfile
from pathlib import Path

import numpy as np

from benchmarks.common import make_parser, show
from benchmarks.waits.features import Feature
from benchmarks.waits.timing import in_own_process, run_command
from stepseg.synthetic import generate

K = 7
SEGMENT = Feature(None, f"segment {{o}}/features --steps {K} --out {{o}}/run")


def many(n_recordings, n_frames, n_dims):
    return generate(n_recordings, K, n_frames=n_frames, n_dims=n_dims, noise=n_dims**0.5 / 2)


def one_long(hours):
    """At 50 Hz, with steps of about three seconds."""
    parts = generate(int(hours * 180), K, n_frames=K * 150, n_dims=6, offset=0)
    return [[np.concatenate(part)[: int(hours * 180_000)]] for part in parts]


def uneven(n_recordings):
    """Lengths evenly spread, in logs, from 50 to 100,000 frames."""
    data = generate(n_recordings, K, n_frames=100_000, noise=2.0)
    lengths = np.geomspace(50, 100_000, n_recordings).astype(int)
    rows = [
        np.linspace(0, len(z) - 1, n).astype(int) for z, n in zip(data.labels, lengths, strict=True)
    ]
    return [[x[i] for x, i in zip(part, rows, strict=True)] for part in data]


CASES = {
    "170 × 2,000 × 64": lambda: many(170, 2000, 64),
    "1,700 × 2,000 × 64": lambda: many(1700, 2000, 64),
    "170 × 20,000 × 64": lambda: many(170, 20_000, 64),
    "20 × 2,000 × 2,048": lambda: many(20, 2000, 2048),
    "200 × 2,000 × 2,048": lambda: many(200, 2000, 2048),
    "1 hour at 50 Hz": lambda: one_long(1),
    "10 hours at 50 Hz": lambda: one_long(10),
    "50 to 100,000 frames": lambda: uneven(60),
}


def write_case(name, folder):
    recordings, truth = CASES[name]()
    (folder / "features").mkdir()
    for index, recording in enumerate(recordings):
        np.save(folder / "features" / f"{index:04}.npy", recording)
    np.savez(folder / "truth.npz", *truth)


def mof(folder):
    from stepseg.files.run import read_run
    from stepseg.metrics import score

    labels = [recording.labels for recording in read_run(folder / "run").recordings]
    return score(labels, list(np.load(folder / "truth.npz").values())).mof


def measure(name):
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        in_own_process(write_case, name, folder)
        cold, warm, peak = run_command(SEGMENT, {"o": scratch}, folder)
        return {"cold_s": cold, "warm_s": warm, "peak_gb": peak, "mof": in_own_process(mof, folder)}


def main():
    parser = make_parser(__doc__)
    parser.add_argument("--only", nargs="+", type=int, help="the cases' numbers, from 0")
    args = parser.parse_args()
    names = [name for n, name in enumerate(CASES) if args.only is None or n in args.only]
    show({"scale": {name: measure(name) for name in names}}, args.json)


if __name__ == "__main__":
    main()
