"""What each part of the default fit is worth, and whether that holds on a source left out."""

import re

import numpy as np

from benchmarks.common import LABELS_ONLY, SEEDS, SETS, fit, load, make_parser, means, show
from stepseg.metrics import score

SMALL_TRIALS = 10
CONSENSUS_ONLY = {"learned_models": 1}  # Every row concerns how the consensus is learned.


# Each row's hyperparameters.
CHANGES = {
    "default": {},
    "no order in learning": {"max_order_weight": 0},
    "order prior 0.22": {"order_prior": 0.22},
    "order prior 0.34": {"order_prior": 0.34},
    "no spectral or correlation features": {"texture_weight": 0},
    "no movement": {"movement_weight": 0},
    "no centring": {"max_centring": 0},
    "merge by Ward's cost alone": {"neighbour_weight": 0, "recording_weight": 0},
    "consensus not sharpened": {"sharpening": 1},
    "trained anchors and three Gaussians": {"anchor_updates": 200, "components": 3},
}


def get_source(name):
    """The two salads are one source, and so are the two robots."""
    return name.split("-")[0]


def trials(name, few):
    """Each trial's seed, recordings and truth: all of them, or a random ``few`` in many trials."""
    recordings, truth, _ = load(name)
    for seed in range(SMALL_TRIALS) if few else SEEDS:
        chosen = np.sort(np.random.default_rng(seed).permutation(len(truth))[:few])
        yield seed, [recordings[index] for index in chosen], [truth[index] for index in chosen]


def measure(hyperparameters, few):
    scores = {}
    for name in SETS:
        runs = []
        for seed, recordings, truth in trials(name, few):
            settings = LABELS_ONLY | {
                "random_state": seed,
                "hyperparameters": CONSENSUS_ONLY | hyperparameters,
            }
            runs.append(score(fit(recordings, load(name)[2], **settings).labels_, truth)._asdict())
        scores[name] = means(runs)
    return scores


def main():
    parser = make_parser(__doc__)
    parser.add_argument("--rows", default="", metavar="REGEX", help="only the changes it matches")
    parser.add_argument("--few", type=int, metavar="N", help="fit random subsets of N recordings")
    args = parser.parse_args()
    titles = [title for title in CHANGES if title == "default" or re.search(args.rows, title)]
    results = {title: measure(CHANGES[title], args.few) for title in titles}
    table = {
        title: {name: row["miou"] for name, row in scores.items()}
        | {key: means(list(scores.values()))[key] for key in ("mof", "miou")}
        for title, scores in results.items()
    }
    held_out, choices = {}, {}
    for name in SETS:
        others = [other for other in SETS if get_source(other) != get_source(name)]
        totals = {title: sum(results[title][x]["miou"] for x in others) for title in results}
        choices[name] = {"chosen on the other sources": (best := max(totals, key=totals.get))}
        held_out[name] = {key: results[best][name][key] for key in ("mof", "miou")}
    held_out["mean"] = means(list(held_out.values()))
    rows = {name: row | choices.get(name, {}) for name, row in held_out.items()}
    show({"mIoU by set, and means": table, "each source left out": rows}, args.json)


if __name__ == "__main__":
    main()
