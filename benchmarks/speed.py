"""A default fit on `salads-video` beside the yardstick, hmmlearn's GaussianHMM, on one core."""

import tempfile
from pathlib import Path

import numpy as np

from benchmarks.common import (
    DATA,
    LABELS_ONLY,
    SEEDS,
    fit,
    load,
    make_parser,
    show,
    timed,
    use_one_core,
)
from benchmarks.waits.features import Feature
from benchmarks.waits.timing import run_command
from stepseg.metrics import score

NAME = "salads-video"
SEGMENT = Feature(None, "segment {i} --steps {k} --out {o}/run")


def yardstick(recordings, n_steps):
    from hmmlearn.hmm import GaussianHMM

    frames, lengths = np.concatenate(recordings).astype(float), [len(x) for x in recordings]
    frames = (frames - frames.mean(axis=0)) / (frames.std(axis=0) + 1e-12)
    model = GaussianHMM(n_steps, covariance_type="diag", n_iter=20, tol=-np.inf, random_state=0)
    return timed(lambda: model.fit(frames, lengths).predict(frames, lengths))[0]


def main():
    args = make_parser(__doc__).parse_args()
    use_one_core()
    recordings, truth, n_steps = load(NAME)
    with tempfile.TemporaryDirectory() as folder:
        places = {"i": DATA / NAME / "features", "k": n_steps, "o": folder}
        cold, warm, peak = run_command(SEGMENT, places, Path(folder))
    from stepseg import StepSegmenter  # noqa: F401 - so that no timing below includes imports.

    def fits(**settings):
        """The seconds spent compiling; then the mean seconds and MoF of compiled fits."""
        first = timed(lambda: fit(recordings, n_steps, **settings))[0]
        runs = [
            timed(lambda s=s: fit(recordings, n_steps, random_state=s, **settings)) for s in SEEDS
        ]
        figures = [(seconds, score(model.labels_, truth).mof) for seconds, model in runs]
        return first - runs[0][0], *np.mean(figures, axis=0)

    (compiling, converged, mof), (_, labels_only, labels_mof) = fits(), fits(**LABELS_ONLY)
    seconds = {
        "yardstick": yardstick(recordings, n_steps),
        "fit, compiled, labels only": labels_only,
        "fit, compiled, converged chains": converged,
        "compiling": compiling,
        "command, empty cache": cold,
        "command, warm cache": warm,
    }
    rows = {k: {"seconds": x, "ratio": x / seconds["yardstick"]} for k, x in seconds.items()}
    figures = {
        "mof": round(mof, 4),
        "mof_labels_only": round(labels_mof, 4),
        "peak_gb": round(peak, 2),
    }
    show(figures | {"speed": rows}, args.json)


if __name__ == "__main__":
    main()
