"""The compiled kernels against the NumPy reference: same algorithm, same data, one core."""

import sys
import time
from functools import partial
from itertools import count

import jax
import jax.random as jr
import numpy as np
from scipy.spatial.distance import cdist

from benchmarks import reference
from benchmarks.common import fit, make_parser, show, timed, use_one_core
from stepseg import StepSegmenter
from stepseg.inference.bags import build_bag_target
from stepseg.inference.collapsed import COLLAPSED, PARALLEL
from stepseg.learning.paper import iterate_rounds
from stepseg.metrics import score
from stepseg.models.once import Priors
from stepseg.synthetic import Generated, generate

# Recordings, frames, dimensions and steps.
SIZES = {"small": (16, 300, 16, 4), "medium": (48, 1000, 32, 5), "breakfast": (170, 2000, 64, 7)}
RACES = ("sweeps", "fit")
NOISE = 4.0


def measure_mean_seconds(function, min_seconds=2.0):
    start, call_count = time.perf_counter(), 0
    while (elapsed := time.perf_counter() - start) < min_seconds or call_count < 2:
        function()
        call_count += 1
    return elapsed / call_count


def resample_recordings(data, n_frames):
    """Resample every recording and its labels to exactly ``n_frames``."""
    return Generated(
        *([x[np.arange(n_frames) * len(x) // n_frames] for x in arrays] for arrays in data)
    )


def compare_sweeps(data, n_steps, *, parallel):
    """Time one sweep, given every frame's log-likelihood under the true step means.

    With ``parallel``, both implementations draw θ and vectorise over recordings. Without it, both
    integrate θ out and update the recordings sequentially.
    """
    frames, labels = np.concatenate(data.recordings), np.concatenate(data.labels)
    centres = [frames[labels == step].mean(axis=0) for step in range(n_steps)]
    rows = [-cdist(x, centres, "sqeuclidean") / (2 * NOISE**2) for x in data.recordings]
    numpy_seconds = measure_mean_seconds(partial(reference.Sampler(rows, n_steps).sweep, parallel))

    lengths = np.array([len(x) for x in rows])
    padded = np.stack([np.pad(x, ((0, lengths.max() - len(x)), (0, 0))) for x in rows])
    target = build_bag_target(padded, lengths, n_steps, Priors())
    sampler = PARALLEL if parallel else COLLAPSED
    sweep, state, seeds = jax.jit(sampler.sweep), sampler.init(None, target), count()

    def run_sweep():
        nonlocal state
        state, _ = jax.block_until_ready(sweep(jr.key(next(seeds)), state, target))

    jax.clear_caches()
    cold_seconds, _ = timed(run_sweep)
    return build_row(numpy_seconds, measure_mean_seconds(run_sweep), cold_seconds)


def compare_fits(data, n_steps):
    """Time `reference.fit`, which is five learning rounds, against two JAX calls.

    ``rounds`` is the same five rounds. ``fit`` is the estimator's default ``model="paper"`` fit,
    which samples the posterior after them: additional work that the reference omits.
    """

    def run_rounds():
        settings = StepSegmenter(n_steps, model="paper").build_settings()[0]
        *_, (_, labels) = iterate_rounds(data.recordings, settings)
        return [labels]

    def run_estimator():
        return fit(data.recordings, n_steps, model="paper").labels_

    def compute_mof(labels):
        return score([np.concatenate(labels)], [np.concatenate(data.labels)]).mof

    numpy_seconds, numpy_labels = timed(partial(reference.fit, data.recordings, n_steps))
    rows = {}
    for name, function in {"rounds": run_rounds, "fit": run_estimator}.items():
        jax.clear_caches()
        cold_seconds, _ = timed(function)
        warm_seconds, labels = timed(function)
        rows[name] = build_row(numpy_seconds, warm_seconds, cold_seconds) | {
            "ratio_with_compiling": numpy_seconds / cold_seconds,
            "numpy_mof": compute_mof(numpy_labels),
            "jax_mof": compute_mof(labels),
        }
    return rows


def build_row(numpy_seconds, warm_seconds, cold_seconds):
    return {
        "numpy_s": numpy_seconds,
        "jax_s": warm_seconds,
        "jax_with_compiling_s": cold_seconds,
        "ratio": numpy_seconds / warm_seconds,
    }


def main():
    parser = make_parser(__doc__)
    parser.add_argument("--sizes", nargs="+", choices=SIZES, default=list(SIZES))
    parser.add_argument("--only", nargs="+", choices=RACES, default=RACES)
    args = parser.parse_args()
    use_one_core()
    jax.config.update("jax_enable_compilation_cache", False)  # It would shorten the cold calls.
    tables = {}
    for size in args.sizes:
        n_recordings, n_frames, n_dims, n_steps = SIZES[size]
        options = {"n_frames": n_frames, "n_dims": n_dims, "noise": NOISE, "skip": 0, "repeat": 0}
        uneven = generate(n_recordings, n_steps, **options)
        even = resample_recordings(uneven, n_frames)
        rows = tables[size] = {}
        if "sweeps" in args.only:
            rows["collapsed"] = compare_sweeps(even, n_steps, parallel=False)
            rows["parallel"] = compare_sweeps(even, n_steps, parallel=True)
            rows["parallel, uneven lengths"] = compare_sweeps(uneven, n_steps, parallel=True)
        if "fit" in args.only:
            rows |= compare_fits(even, n_steps)
        print(f"{size}: done", file=sys.stderr)
    ratios = {
        name: rows[name]["ratio"] for name in ("collapsed", "parallel", "fit") if name in rows
    }
    if "fit" in rows:
        ratios["fit_with_compiling"] = rows["fit"]["ratio_with_compiling"]
    show(ratios | tables, args.json)


if __name__ == "__main__":
    main()
