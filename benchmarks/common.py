"""What the step benchmarks share: the real data sets, options, timing and tables."""

import argparse
import json
import os
import sys
import time
import warnings
from functools import cache
from pathlib import Path

import numpy as np

from stepseg import ConvergenceWarning
from stepseg.files.annotations.labels import read_labels

ROOT = Path(os.environ.get("STEPSEG_DATA", Path(__file__).parents[2] / "shared" / "data"))
DATA = ROOT / "steps"
PROCEDURES = ("breakfast-coffee", "openpack", "arm-gestures", "weizmann")
SETS = (
    *PROCEDURES,
    "knot-tying",
    "salads-accel",
    "salads-video",
    "hapt",
    "robot-grating",
    "robot-peeling",
    "mocap6",
    "birdsong",
    "gaze",
)
SEEDS = (0, 1, 2)
LABELS_ONLY = {"n_chains": 1, "n_draws": 50}  # Enough for labels, if not for ρ.


@cache
def load(name):
    """A set's recordings, their true labels, and the number of true classes."""
    paths = sorted((DATA / name / "features").glob("*.npy"))
    if not paths:
        sys.exit(f"{DATA / name}: no recordings; docs/benchmarks.md says where the data go")
    truth = [read_labels(DATA / name / "labels" / f"{path.stem}.txt") for path in paths]
    return [np.load(path) for path in paths], truth, len(np.unique(np.concatenate(truth)))


def make_parser(description):
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--json", action="store_true", help="print one JSON object")
    return parser


def use_one_core():
    """Call it before JAX starts. Only Linux can pin a process."""
    from threadpoolctl import threadpool_limits

    threadpool_limits(1)
    if hasattr(os, "sched_setaffinity"):
        os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])


def fit(recordings, n_steps, y=None, **settings):
    """Benchmarks report convergence themselves, where it matters."""
    from stepseg import StepSegmenter

    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        return StepSegmenter(n_steps, **settings).fit(recordings, y)


def timed(function):
    start = time.perf_counter()
    result = function()
    return time.perf_counter() - start, result


def means(rows):
    """The mean of each column of a list of dictionaries."""
    return {key: float(np.mean([row[key] for row in rows])) for key in rows[0]}


def show(tables, as_json):
    """``tables`` maps titles to plain values, or to rows, which map column names to values."""
    if as_json:
        print(json.dumps(tables, default=float))
        return
    import pandas

    for title, rows in tables.items():
        if isinstance(rows, dict):
            frame = pandas.DataFrame.from_dict(rows, orient="index")
            print(f"\n{title}\n{frame.to_string(float_format='{:.3f}'.format)}")
        else:
            print(f"{title}: {rows}")
