"""Whether probabilities, intervals and derived findings agree with human labels or the truth."""

import re
import warnings
from functools import cache
from itertools import pairwise, permutations
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from scipy.optimize import linear_sum_assignment
from scipy.signal import lfilter
from sklearn.metrics import adjusted_rand_score

from benchmarks.ablation import get_source
from benchmarks.accuracy import confident_gap, right_frames
from benchmarks.common import LABELS_ONLY, SEEDS, SETS, fit, load, make_parser, show
from stepseg import OutOfDistributionWarning
from stepseg.draws import to_label_draws
from stepseg.embeddings.frames import fit_scaler
from stepseg.embeddings.nuisance import fit_nuisance
from stepseg.groups import find_groups
from stepseg.intervals import boundary_intervals
from stepseg.learning.step_test import detect_steps
from stepseg.metrics import match_labels
from stepseg.segments import encode_labels, find_segments, summarise_visits
from stepseg.synthetic import generate
from stepseg.unusual import rank_unusual


def average_rows(rows):
    """The mean of each column, over the rows that have a value in it."""
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):
        return {key: float(np.nanmean([row[key] for row in rows])) for key in rows[0]}


def append_mean(rows):
    return rows | {"mean": average_rows(list(rows.values()))}


@cache
def fit_set(name, seed):
    """The model, and its labels and draws in file order. The last seed reads the files reversed."""
    recordings, _, n_steps = load(name)
    direction = -1 if seed == SEEDS[-1] else 1
    model = fit(recordings[::direction], n_steps, random_state=seed)
    results = model.labels_, model.probabilities_, model.label_draws_
    return model, *(x[::direction] for x in results)


def compute_ece(confidence, is_right):
    """The expected calibration error of the top label, in 10 bins of equal width."""
    bins = np.minimum(10 * confidence, 9).astype(int)
    return np.abs(np.bincount(bins, confidence - is_right)).sum() / len(confidence)


def measure_probabilities(args):
    figure, rows, alternatives = Figure(figsize=(7, 4.5), layout="constrained"), {}, {}
    axes = figure.subplots()
    for index, name in enumerate(SETS):
        (_, truth, n_steps), runs, errors = load(name), [], []
        for seed in SEEDS:
            model, labels, probabilities, _ = fit_set(name, seed)
            probabilities, is_right = np.concatenate(probabilities), right_frames(labels, truth)
            confidence, tau = probabilities.max(axis=1), model.reliability_
            runs.append(
                {
                    "mof": is_right.mean(),
                    "probability": confidence.mean(),
                    "ece": compute_ece(confidence, is_right),
                    "confident_gap": confident_gap(confidence, is_right),
                }
            )
            pooled = (probabilities - (1 - tau) / n_steps) / tau
            top = pooled.max(axis=1)
            weights = {
                "pooled alone": 1,
                "entropy": tau,
                "top probability": top.mean(),
                "agreement of two draws": np.sum(pooled**2, axis=1).mean(),
                "unanimous frames": np.mean(top > 0.95),
            }
            errors.append(
                {k: compute_ece(w * top + (1 - w) / n_steps, is_right) for k, w in weights.items()}
            )
        rows[name], alternatives[name] = average_rows(runs), average_rows(errors)
        deciles = np.array_split(np.argsort(confidence), 10)
        points = [(confidence[x].mean(), is_right[x].mean()) for x in deciles]
        axes.plot(*np.transpose(points), "o-" if index < 10 else "s--", markersize=3, label=name)
    axes.axline((1, 1), slope=1, color="0.7")
    axes.set(xlabel="Probability of the label, by decile", ylabel="Fraction that is right")
    figure.legend(loc="outside right")
    figure.savefig(args.plot, dpi=80)

    for name in SETS:
        others = average_rows([alternatives[x] for x in SETS if get_source(x) != get_source(name)])
        rows[name]["ece_source_left_out"] = alternatives[name][min(others, key=others.get)]
    columns = np.transpose([(row["mof"], row["probability"]) for row in rows.values()])
    return {
        "probabilities": append_mean(rows),
        "correlation of mean probability with MoF": round(np.corrcoef(columns)[0, 1], 3),
        "ECE by choice of τ": {"mean": average_rows(list(alternatives.values()))},
    }


def measure_new_recordings(args):
    """Fit two recordings in three. Permuted columns stand for another activity."""
    rows, rng = {}, np.random.default_rng(0)
    for name in SETS:
        recordings, truth, n_steps = load(name)
        if len(recordings) < 3:
            continue
        fitted = [index for index in range(len(truth)) if index % 3 != 2]
        model = fit([recordings[i] for i in fitted], n_steps, **LABELS_ONLY)
        matches = match_labels(model.labels_, [truth[i] for i in fitted])
        new, frames = recordings[2::3], np.concatenate(recordings, dtype=float)
        with warnings.catch_warnings(action="ignore", category=OutOfDistributionWarning):
            probabilities = np.concatenate(model.predict_proba(new))
        names = np.array([matches.get(step, "") for step in range(n_steps)])
        is_right = names[probabilities.argmax(axis=1)] == np.concatenate(truth[2::3])
        cases = {
            "held_out": new,
            "clips": [clip for x in new for clip in np.array_split(x, 3)],
            "noise": [rng.normal(frames.mean(axis=0), frames.std(axis=0), x.shape) for x in new],
            "other": [rng.permutation(x, axis=1) for x in new],
        }
        rows[name] = {"ece": compute_ece(probabilities.max(axis=1), is_right)} | {
            f"named_{case}": np.mean(
                [not x.is_in_distribution for x in model.segment_arrays(arrays)]
            )
            for case, arrays in cases.items()
        }
    return {"new recordings": append_mean(rows)}


def measure_step_test(args):
    def has_steps(recordings, seed):
        recordings = list(recordings)
        return detect_steps(recordings, fit_nuisance(recordings, fit_scaler(recordings), 1), seed)

    shapes = [(12, 600, 6), (1, 1000, 3), (3, 120, 4), (30, 1000, 32), (8, 400, 1)]
    runs = []
    for seed, shape in enumerate(shapes * 20, start=100):
        rng = np.random.default_rng(seed)
        noise, source = rng.normal(size=shape), load(SETS[seed % len(SETS)])[0]
        ramp = np.linspace(0, 3, shape[1])[:, None] * rng.normal(size=shape[2])
        signals = {
            "white": noise,
            "heavy-tailed": rng.standard_t(2, shape),
            "AR(1)": lfilter([1], [1, -0.95], noise, axis=1),
            "random walk": noise.cumsum(axis=1),
            "ramp": ramp + rng.choice([0, 0.01, 0.1, 1]) * noise,
            "shuffled real rows": [rng.permutation(x) for x in source[: shape[0]]],
            "generated steps": generate(
                shape[0], 4, n_frames=shape[1], n_dims=shape[2], seed=seed
            ).recordings,
        }
        runs.append({kind: has_steps(x, seed) for kind, x in signals.items()})
    real = np.mean([has_steps(load(name)[0], seed) for name in SETS for seed in SEEDS])
    return {"has_steps_": {"fraction true": average_rows(runs) | {"real sets": real}}}


def compute_order_quantiles(model):
    """The 5th, 50th and 95th percentiles of ρ, and of "keeps its place"."""
    rho = np.concatenate(model.posterior_["rho"].to_numpy()).astype(float)
    keeps = np.expm1(-rho) / np.expm1(-rho * np.arange(model.n_steps_, 1, -1))
    return {
        k: np.percentile(x, [5, 50, 95], axis=0) for k, x in {"rho": rho, "keeps": keeps}.items()
    }


def measure_order_stability(args):
    rows = {}
    for name in SETS:
        n_steps, runs = load(name)[2], []
        for pair in permutations(SEEDS, 2):
            (first, first_labels, *_), (second, second_labels, *_) = (
                fit_set(name, x) for x in pair
            )
            codes = np.concatenate(first_labels) * n_steps + np.concatenate(second_labels)
            overlap = np.bincount(codes, minlength=n_steps**2).reshape(n_steps, -1)
            matches = np.array(linear_sum_assignment(overlap, maximize=True))
            own, other = matches[:, matches.max(axis=0) < n_steps - 1]  # The last step has no ρ.
            run = {"has_order": first.has_order_}
            for key, (low, _, high) in compute_order_quantiles(first).items():
                median = compute_order_quantiles(second)[key][1, other]
                run[f"{key}_holds"] = np.mean((low[own] <= median) & (median <= high[own]))
                run[f"{key}_width"] = np.mean(high - low)
            runs.append(run)
        rows[name] = average_rows(runs)
    return {"order across seeds and file orders": append_mean(rows)}


def measure_order_coverage(args):
    """The truth is each found step's generating ρ, so errors in the central order count too."""
    rows = {}
    for n_recordings in (10, 20, 40):
        runs = []
        for seed in range(100, 130):
            rho = np.random.default_rng(seed).uniform(0.5, 2.5, 5)
            data = generate(n_recordings, rho=rho, noise=2.5, correlation=0.5, seed=seed)
            model = fit(data.recordings, 6, n_draws=400)
            matches = match_labels(model.labels_, data.labels)
            true = np.append(rho, np.nan)[[matches.get(step, 5) for step in range(5)]]
            quantiles = compute_order_quantiles(model)
            low, _, high = quantiles["rho"]
            runs.append(
                {
                    "mof": right_frames(model.labels_, data.labels).mean(),
                    "probability": np.concatenate(model.probabilities_).max(axis=1).mean(),
                    "covered": np.mean(((low <= true) & (true <= high))[~np.isnan(true)]),
                    "rho_width": np.mean(high - low),
                    "keeps_width": np.mean(np.ptp(quantiles["keeps"], axis=0)),
                }
            )
        rows[f"{n_recordings} recordings"] = average_rows(runs)
    return {"order on generated data": rows}


def compare_boundaries(recordings, draws, truth, classes):
    """Of the human boundaries between the classes of two adjacent segments, the nearest counts."""
    is_covered, widths = [], []
    for rows, own, true in zip(boundary_intervals(recordings, draws), draws, truth, strict=True):
        steps, starts, ends = find_segments(own.expand_columns(own.find_modal_labels()))
        labels, true_starts, _ = find_segments(true)
        for index, (frame, earliest, latest) in enumerate(rows):
            before, after = classes[steps[index : index + 2]]
            frames = true_starts[1:][(labels[:-1] == before) & (labels[1:] == after)]
            frames = frames[(starts[index] <= frames) & (frames <= ends[index + 1])]
            if frames.size:
                is_covered.append(earliest <= frames[abs(frames - frame).argmin()] <= latest)
                widths.append((latest - earliest) / (ends[index + 1] - starts[index]))
    return {"boundaries_covered": np.mean(is_covered), "relative_width": np.median(widths)}


def verify_reason(reason, classes, truth):
    """Whether the human labels have this skip, repeat, inversion or transition."""
    visits = ["start", *find_segments(truth).labels.tolist(), "end"]
    named = [classes[int(x)] if x.isdigit() else x for x in re.findall(r"\d+|start|end", reason)]
    match reason.split()[0]:
        case "skips":
            return named[0] not in visits
        case "repeats":
            return visits.count(named[0]) > 1
        case "does":
            return {*named} <= {*visits} and visits.index(named[0]) < visits.index(named[1])
    return tuple(named) in pairwise(visits)


def compare_findings(name, seed):
    (recordings, truth, n_steps), (_, labels, _, draws) = load(name), fit_set(name, seed)
    (names, codes), matches = encode_labels(truth), match_labels(labels, truth)
    classes = np.array([names.index(matches[k]) if k in matches else -1 for k in range(n_steps)])
    draws = list(map(to_label_draws, draws))

    def count_repeats(paths):
        return np.array([summarise_visits(x, n_steps, n_steps).repeats for x in paths])

    groups = [find_groups(x, n_steps).membership.argmax(axis=1) for x in (draws, codes)]
    human, supported = map(count_repeats, (codes, [x.find_supported_labels() for x in draws]))
    upper = np.array([x.count_repeats(n_steps).max() for x in draws])
    verdicts = [
        verify_reason(reason, classes, codes[index])
        for index, _, reasons in rank_unusual(draws, n_steps)
        for reason in reasons
        if not reason.startswith("stays")
    ]
    return {
        "groups": groups[0].max() + 1,
        "human_groups": groups[1].max() + 1,
        "groups_ari": adjusted_rand_score(*groups),
        "repeats": supported.mean(),
        "human_repeats": human.mean(),
        "repeats_at_most_human": np.mean(supported <= human),
        "repeats_covered": np.mean((supported <= human) & (human <= upper)),
        "reasons": len(verdicts),
        "reasons_right": sum(verdicts),
    } | compare_boundaries(recordings, draws, codes, classes)


def measure_findings(args):
    rows = {name: average_rows([compare_findings(name, seed) for seed in SEEDS]) for name in SETS}
    return {"findings against human labels": append_mean(rows)}


MEASURES = {
    "probabilities": measure_probabilities,
    "order_stability": measure_order_stability,
    "findings": measure_findings,
    "new_recordings": measure_new_recordings,
    "step_test": measure_step_test,
    "order_coverage": measure_order_coverage,
}


def main():
    parser = make_parser(__doc__)
    parser.add_argument("--only", nargs="+", choices=MEASURES, default=list(MEASURES))
    parser.add_argument("--plot", type=Path, default=Path("reliability.png"))
    args = parser.parse_args()
    show({k: x for name in args.only for k, x in MEASURES[name](args).items()}, args.json)


if __name__ == "__main__":
    main()
