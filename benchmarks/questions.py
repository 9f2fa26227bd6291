"""Beyond labels: K, boundaries, odd recordings, few labels, new recordings and background."""

import numpy as np
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from benchmarks.common import LABELS_ONLY, SEEDS, SETS, fit, load, make_parser, means, show
from stepseg.draws import to_label_draws
from stepseg.intervals import boundary_intervals
from stepseg.metrics import match_labels, score
from stepseg.segments import find_segments
from stepseg.synthetic import add_background, generate
from stepseg.unusual import rank_unusual

DRAWS = 100  # These measures need labels, not converged dispersions.


def with_mean(rows):
    return rows | {"mean": means(list(rows.values()))}


def choosing_k():
    rows = {}
    for name in SETS:
        recordings, truth, n_steps = load(name)
        chosen, told = (fit(recordings, k, n_draws=DRAWS) for k in (None, n_steps))
        rows[name] = {"true": n_steps, "chosen": chosen.n_steps_}
        rows[name] |= {
            "miou_chosen": score(chosen.labels_, truth).miou,
            "miou_told": score(told.labels_, truth).miou,
        }
    return with_mean(rows)


def choosing_k_generated():
    exact = [
        fit(generate(n_steps=n_steps, seed=seed).recordings, None, **LABELS_ONLY).n_steps_
        == n_steps
        for seed, n_steps in enumerate([*range(3, 13)] * 2, start=100)
    ]
    return f"{sum(exact)} of {len(exact)} exact"


def coverage(recordings, draws, truth):
    """The share of true boundaries in the interval of the nearest one between the same steps."""
    labels = [x.expand_columns(x.find_modal_labels()) for x in map(to_label_draws, draws)]
    names, covered, widths = match_labels(labels, truth), [], []
    for rows, path, true in zip(boundary_intervals(recordings, draws), labels, truth, strict=True):
        steps = np.array([names.get(step, -1) for step in find_segments(path).labels])
        classes, starts, _ = find_segments(true)
        for before, after, start in zip(classes, classes[1:], starts[1:], strict=False):
            alike = rows[(steps[:-1] == before) & (steps[1:] == after)]
            _, low, high = alike[abs(alike[:, 0] - start).argmin()] if len(alike) else (0, 0, -1)
            covered.append(low <= start <= high)
            widths += [high - low + 1] * bool(len(alike))
    return {
        "covered": np.mean(covered),
        "found": len(widths) / len(covered),
        "frames_wide": np.median(widths),
    }


def intervals():
    rows = {}
    for noise, correlation in ((1.0, 0.9), (1.5, 0.8), (2.0, 0.5), (3.0, 0.3)):
        runs = []
        for seed in SEEDS:
            data = generate(noise=noise, correlation=correlation, seed=100 + seed)
            runs.append(
                coverage(
                    data.recordings,
                    fit(data.recordings, 6, n_draws=DRAWS).label_draws_,
                    data.labels,
                )
            )
        rows[f"noise {noise}, correlation {correlation}"] = means(runs)
    return with_mean(rows)


def splice(rng, truth, kind):
    """The frames of a recording with one true step skipped, swapped, repeated or made too long."""
    labels, starts, ends = find_segments(truth)
    pieces = [np.arange(*span) for span in zip(starts, ends, strict=True)]
    steps = np.flatnonzero((labels != "background") & (ends - starts >= np.median(ends - starts)))
    chosen = rng.choice(steps)
    if kind == "skip":
        return np.flatnonzero(truth != labels[chosen])
    if kind == "swap":
        other = rng.choice(steps[labels[steps] != labels[chosen]])
        pieces[chosen], pieces[other] = pieces[other], pieces[chosen]
    elif kind == "repeat":
        pieces.insert(
            rng.choice(np.flatnonzero(abs(np.arange(len(pieces)) - chosen) > 2)), pieces[chosen]
        )
    else:
        pieces[chosen] = np.tile(pieces[chosen], 3)
    return np.concatenate(pieces)


def unusual():
    rows = {}
    for name in ("hapt", "salads-video"):
        originals, truth, n_steps = load(name)
        areas = []
        for seed in range(5):
            rng, recordings = np.random.default_rng(seed), list(originals)
            edited = rng.choice(len(recordings), len(recordings) // 5, replace=False)
            for turn, index in enumerate(edited):
                kind = ("skip", "swap", "repeat", "long")[turn % 4]
                recordings[index] = recordings[index][splice(rng, truth[index], kind)]
            ranking = rank_unusual(fit(recordings, n_steps, n_draws=DRAWS).label_draws_, n_steps)
            areas.append(
                roc_auc_score([x.recording in edited for x in ranking], [x.score for x in ranking])
            )
        rows[name] = {"auroc": np.mean(areas), "lowest": min(areas)}
    return rows


def few_labels():
    """MoF on the other recordings. The guided fit and the regression must give the right names.

    "matched" scores the guided fit as the unsupervised one is scored, under the best matching.
    """
    rows = {}
    for name in SETS:
        recordings, truth, n_steps = load(name)
        if len(recordings) < 3:
            continue
        runs = []
        for seed in SEEDS:
            given, rest = np.split(np.random.default_rng(seed).permutation(len(truth)), [2])

            def join(arrays, rows):
                return np.concatenate([arrays[index] for index in rows])

            y = [labels if index in given else None for index, labels in enumerate(truth)]
            guided, plain = (
                fit(recordings, n_steps, x, n_draws=DRAWS, random_state=seed) for x in (y, None)
            )
            logistic = make_pipeline(StandardScaler(), LogisticRegression(max_iter=1000))
            logistic.fit(join(recordings, given).astype(float), join(truth, given))
            named = np.array(guided.label_names_)[join(guided.labels_, rest)]
            runs.append(
                {
                    "guided": np.mean(named == join(truth, rest)),
                    "probability": join(guided.probabilities_, rest).max(axis=1).mean(),
                    "matched": score([named], [join(truth, rest)]).mof,
                    "unsupervised": score([join(plain.labels_, rest)], [join(truth, rest)]).mof,
                    "logistic": logistic.score(
                        join(recordings, rest).astype(float), join(truth, rest)
                    ),
                }
            )
        rows[name] = means(runs)
    return with_mean(rows)


def new_recordings():
    """MoF under the fitted half's matching: on it, on the other half, and on thirds of those."""
    recordings, truth, n_steps = load("salads-video")
    half, runs = len(recordings) // 2, []
    clips = [clip for x in recordings[half:] for clip in np.array_split(x, 3)]
    for seed in SEEDS:
        segmenter = fit(recordings[:half], n_steps, n_draws=DRAWS, random_state=seed)
        matched = match_labels(segmenter.labels_, truth[:half])
        names = np.array([matched.get(step, "") for step in range(n_steps)])
        cases = {
            "fitted": (segmenter.labels_, truth[:half]),
            "applied": (segmenter.predict(recordings[half:]), truth[half:]),
            "clips": (segmenter.predict(clips), truth[half:]),
        }
        runs.append(
            {
                k: np.mean(names[np.concatenate(z)] == np.concatenate(y))
                for k, (z, y) in cases.items()
            }
        )
    return {"salads-video": means(runs)}


def background():
    def compare(recordings, truth, n_with, n_without, **settings):
        settings["n_draws"] = DRAWS if settings.get("model", "repeats") == "repeats" else 20
        fits = {
            "with": fit(recordings, n_with, background=True, **settings),
            "without": fit(recordings, n_without, **settings),
        }
        scores = {key: score(segmenter.labels_, truth) for key, segmenter in fits.items()}
        return {f"{m}_{key}": getattr(x, m) for m in ("mof", "miou") for key, x in scores.items()}

    made = [
        add_background(generate(12, 5, n_frames=200, repeat=0, seed=100 + s), 0.7, seed=s)
        for s in SEEDS
    ]
    rows = {
        f"generated, {model}": means([compare(*data, 5, 5, model=model) for data in made])
        for model in ("repeats", "once", "paper")
    }
    return rows | {
        "hapt": means([compare(*load("hapt")[:2], 12, 13, random_state=s) for s in SEEDS])
    }


def paper_convergence():
    """Default fits of the paper's method, whose chains start from random orders."""
    sets = {
        f"generated {seed}": (*generate(20, 4, n_frames=200, seed=seed), 4)
        for seed in range(100, 110)
    }
    rows = {}
    for name in (*sets, "breakfast-coffee", "knot-tying", "openpack"):
        recordings, truth, n_steps = sets.get(name) or load(name)
        segmenter = fit(recordings, n_steps, model="paper")
        rows[name] = segmenter.convergence_._asdict() | {
            "draws": segmenter.posterior_.sizes["draw"],
            "mof": score(segmenter.labels_, truth).mof,
        }
    return rows


MEASURES = {
    measure.__name__: measure
    for measure in (
        choosing_k,
        choosing_k_generated,
        intervals,
        unusual,
        few_labels,
        new_recordings,
        background,
        paper_convergence,
    )
}


def main():
    parser = make_parser(__doc__)
    parser.add_argument("--only", nargs="+", choices=MEASURES, default=list(MEASURES))
    args = parser.parse_args()
    show({name: MEASURES[name]() for name in args.only}, args.json)


if __name__ == "__main__":
    main()
