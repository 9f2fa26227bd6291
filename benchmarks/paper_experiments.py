"""Sener and Yao's experiments (their §5), with plots.

Give `--breakfast` or `--youtube` a directory with `features/` and `groundTruth/` to run activity by
activity on the paper's own data. Without them it runs on the sets of `benchmarks.common`.
"""

import warnings
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from benchmarks.common import DATA, LABELS_ONLY, make_parser, show
from stepseg import ConvergenceWarning, StepSegmenter
from stepseg.evaluation.dataset import Activity, find_activities
from stepseg.evaluation.protocol import average_scores, evaluate_activity
from stepseg.learning.paper import iterate_rounds
from stepseg.learning.settings import get_default_hyperparameters
from stepseg.learning.validation import check_recordings
from stepseg.segments import encode_labels

BREAKFAST_REGEX, YOUTUBE_REGEX = r"_([^_/]+)$", r"([^/]+)_\d+$"
COLUMNS = ("mof", "jaccard", "f1")
BACKGROUND_NAMES = ("background", "SIL", "-1")
GRID = {
    "components": (1, 2, 3, 5),
    "latent": (20, 200, 400),
    "epochs": (3, 12, 24),
    "rho0": (0.2, 1, 5),
}
PUBLISHED = {
    "Breakfast, iterated": {"mof": 0.346, "jaccard": 0.471},
    "YouTube without background frames, GT, with Mallows": {"mof": 0.692},
    "YouTube without background frames, GT, without Mallows": {"mof": 0.322},
    "YouTube, changing a tire, rho0=5": {"f1": 0.41},
}


def score_rounds(activity, *, is_supervised=False, **hyperparameters):
    """Scores after each round of one fit, and the last round's scores with no temporal model."""
    estimator = StepSegmenter(activity.n_steps, model="paper", hyperparameters=hyperparameters)
    recordings, truth = list(check_recordings(activity.features).values()), activity.truth
    true_codes = None
    if is_supervised:  # A trimmed recording's last rows take its last true label.
        pairs = zip(encode_labels(truth.labels)[1], recordings, strict=True)
        true_codes = np.concatenate(
            [x.take(np.arange(len(rows)), mode="clip") for x, rows in pairs]
        )
    offsets, history = np.cumsum([len(x) for x in recordings])[:-1], []
    for learned, labels in iterate_rounds(recordings, estimator.build_settings()[0], true_codes):
        history.append(truth.score(np.split(labels, offsets)))
        without_mallows = [x.values[0].argmax(axis=1) for x in learned.scores]
    return history, truth.score(without_mallows)


def run_experiments(activity):
    def evaluate(n_steps=None, background=False, **hyperparameters):
        estimator = StepSegmenter(
            n_steps,
            model="paper",
            background=background,
            hyperparameters=hyperparameters,
            **LABELS_ONLY,
        )
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            return evaluate_activity(activity, estimator, seeds=[0])

    n_steps, default_scores = activity.n_steps, evaluate()
    history, emissions_only = score_rounds(activity, rounds=8)
    supervised, supervised_emissions_only = score_rounds(activity, is_supervised=True, components=1)
    results = {"rounds": dict(enumerate(history, start=1))}
    defaults = get_default_hyperparameters("paper")
    for name, values in GRID.items():
        results[name] = {
            x: default_scores if x == defaults[name] else evaluate(**{name: x}) for x in values
        }
    results["K - true K"] = {
        x: evaluate(n_steps + x) if x else default_scores for x in (-2, 0, 2) if n_steps + x > 1
    }
    results["Mallows"] = {
        "iterated, with": history[-1],
        "iterated, without": emissions_only,
        "GT, with": supervised[-1],
        "GT, without": supervised_emissions_only,
    }
    if set(activity.truth.classes) & set(BACKGROUND_NAMES):
        results["background"] = {
            "without": evaluate(n_steps - 1),
            "with": evaluate(n_steps - 1, background=True),
        }
    return results


def remove_background_frames(activity):
    truth, features, labels = activity.truth, {}, []
    frames = truth.align(list(activity.features.values()))
    for name, rows, true_labels in zip(activity.features, frames, truth.labels, strict=True):
        if (is_kept := ~np.isin(true_labels, BACKGROUND_NAMES)).any():
            features[name] = rows[is_kept]
            labels.append(true_labels[is_kept])
    classes = [label for label in truth.classes if label not in BACKGROUND_NAMES]
    indices = [np.arange(len(x)) for x in labels]
    return Activity(features, truth._replace(labels=labels, indices=indices, classes=classes))


def plot(results, path):
    names = list(dict.fromkeys(name for found in results.values() for name in found))
    figure = Figure(figsize=(13, 6), layout="constrained")
    for axes, name in zip(figure.subplots(2, 4, sharey=True).flat, names, strict=False):
        for colour, (activity, found) in enumerate(results.items()):
            rows = found.get(name, {})
            settings = [str(setting).replace(", ", "\n") for setting in rows]
            axes.plot(
                settings, [row["mof"] for row in rows.values()], f"C{colour}o-", label=activity
            )
        axes.set(xlabel=name, ylabel="MoF")
    figure.legend(*figure.axes[0].get_legend_handles_labels(), loc="outside upper center", ncols=5)
    figure.savefig(path, dpi=70)


def main():
    parser = make_parser(__doc__)
    parser.add_argument("--sets", nargs="+", default=["breakfast-coffee", "knot-tying"])
    parser.add_argument("--breakfast", type=Path)
    parser.add_argument("--youtube", type=Path)
    parser.add_argument("--plot", type=Path, default=Path("paper-experiments.png"))
    args = parser.parse_args()
    corpora = {}
    if args.breakfast:
        corpora["Breakfast"] = find_activities(args.breakfast, BREAKFAST_REGEX)
    if args.youtube:
        corpora["YouTube"] = find_activities(args.youtube, YOUTUBE_REGEX)
        corpora["YouTube without background frames"] = {
            name: lambda read=read: remove_background_frames(read())
            for name, read in corpora["YouTube"].items()
        }
    corpora = corpora or {"sets": {name: find_activities(DATA / name)[name] for name in args.sets}}

    tables, plotted = {}, {}
    for corpus, readers in corpora.items():
        by_setting = {}
        for name, read in readers.items():
            title, activity = f"{corpus}: {name}", read()
            plotted[title], n_frames = (
                run_experiments(activity),
                activity.truth.describe()["frames"],
            )
            tables[title] = {
                f"{k}={x}": row for k, rows in plotted[title].items() for x, row in rows.items()
            }
            for setting, row in tables[title].items():
                by_setting.setdefault(setting, []).append((row, n_frames))
        tables[f"{corpus}: overall"] = {
            setting: average_scores(*zip(*rows, strict=True))
            for setting, rows in by_setting.items()
        }
    plot(plotted, args.plot)
    tables = {
        title: {setting: {key: row[key] for key in COLUMNS} for setting, row in rows.items()}
        for title, rows in tables.items()
    }
    show(tables | {"in the paper's text": PUBLISHED}, args.json)


if __name__ == "__main__":
    main()
