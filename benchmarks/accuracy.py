"""Accuracy and convergence of default fits on the real sets, with K the number of true classes."""

import sys
import warnings
from functools import partial

import numpy as np

from benchmarks.common import DATA, LABELS_ONLY, PROCEDURES, SEEDS, SETS, make_parser, means, show
from stepseg import ConvergenceWarning, StepSegmenter
from stepseg.diagnosis.chains import compute_chain_statistics
from stepseg.evaluation.dataset import find_activities
from stepseg.evaluation.protocol import evaluate_activity
from stepseg.metrics import match_labels
from stepseg.segments import find_segments

TRAINED_ON_LABELS = "salads-video"
AVERAGED_COLUMNS = (
    "mof",
    "miou",
    "edit",
    "f1_50",
    "segments/true",
    "confident_gap",
    "order_weight",
    "draws",
)


def count_segments(labels):
    return sum(len(find_segments(path).labels) for path in labels)


def measure_fit(truth, segmenter):
    labels, statistics = (
        truth.align(segmenter.labels_),
        compute_chain_statistics(segmenter.posterior_),
    )
    confidences = np.concatenate(truth.align(segmenter.probabilities_)).max(axis=1)
    return {
        "segments/true": count_segments(labels) / count_segments(truth.labels),
        "confident_gap": confident_gap(confidences, right_frames(labels, truth.labels)),
        "order_weight": segmenter.order_weight_ or 0,
        "draws": segmenter.posterior_.sizes["draw"],
        "r_hat": max(row.r_hat for row in statistics),
        "ess": min(row.ess_bulk for row in statistics),
    }


def measure_set(name, estimator):
    if not (DATA / name).is_dir():
        sys.exit(f"{DATA / name}: no recordings; docs/benchmarks.md says where the data go")
    [read_activity] = find_activities(DATA / name).values()
    activity = read_activity()
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        result = evaluate_activity(
            activity, estimator, SEEDS, measure_fit=partial(measure_fit, activity.truth)
        )
    averages = means(result["by_seed"])
    return {key: averages[key] for key in AVERAGED_COLUMNS} | {
        "r_hat": max(scores["r_hat"] for scores in result["by_seed"]),
        "ess": min(scores["ess"] for scores in result["by_seed"]),
        "mof_sd": result["std"]["mof"],
        "equal_mof": result["equal_split"]["mof"],
        "equal_miou": result["equal_split"]["miou"],
    }


def right_frames(labels, truth):
    names = match_labels(labels, truth)
    guesses = np.array([names.get(label, "") for label in range(max(map(max, labels)) + 1)])
    return guesses[np.concatenate(labels)] == np.concatenate(truth)


def confident_gap(confidences, right):
    """How much more accurate the more confident half of the frames is. Ties fall at random."""
    ranked = right[np.lexsort([np.random.default_rng(0).random(len(right)), confidences])]
    return ranked[len(ranked) // 2 :].mean() - ranked[: len(ranked) // 2].mean()


def main():
    parser = make_parser(__doc__)
    parser.add_argument("--sets", nargs="+", default=SETS)
    parser.add_argument("--model", default="repeats")
    parser.add_argument("--quick", action="store_true", help="one chain of 50 draws")
    args = parser.parse_args()
    estimator = StepSegmenter(model=args.model, **LABELS_ONLY if args.quick else {})
    rows = {name: measure_set(name, estimator) for name in args.sets}
    groups = {
        "mean": list(rows.values()),
        "mean of procedures": [row for name, row in rows.items() if name in PROCEDURES],
        f"mean without {TRAINED_ON_LABELS}": [
            row for name, row in rows.items() if name != TRAINED_ON_LABELS
        ],
    }
    rows |= {title: means(group) for title, group in groups.items() if group}
    show({"accuracy": rows}, args.json)


if __name__ == "__main__":
    main()
