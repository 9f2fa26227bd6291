"""What is timed, and the code that does it through each interface."""

from collections.abc import Callable
from typing import NamedTuple

from benchmarks.waits.timing import SENTENCES, ask_server, open_report


class Feature(NamedTuple):
    """In the code, {i} is the folder of inputs, {o} an empty one, and {k} the number of steps."""

    inputs: str | None  # A function in `inputs`.
    command: str | None = None
    python: tuple[str, str] | None = None  # What to run once, and the call.
    web: Callable | None = None
    extra: str | None = None


_ARRAYS = "x = [np.load(path) for path in sorted(Path({i!r}, 'features').iterdir())]\n"
_RUN = "from stepseg.files.run import read_run\nrun = read_run({i!r} + '/run')\n"


def _segment(inputs, options, arguments):
    setup = f"{_ARRAYS}from stepseg import StepSegmenter"
    command = f"segment {{i}} --out {{o}}/run {options}"
    return Feature(inputs, command, (setup, f"StepSegmenter({arguments}).fit(x)"))


FEATURES = {
    "help": Feature(None, "--help"),
    "segment repeats": _segment("features", "--steps {k}", "{k}"),
    "segment once": _segment("short", "--steps {k} --model once", "{k}, model='once'"),
    "segment paper": _segment("short", "--steps {k} --model paper", "{k}, model='paper'"),
    "choose K": _segment("features", "", ""),
    "apply": Feature(
        "fitted",
        "apply {i}/run {i} --out {o}/run",
        (
            _ARRAYS + "from stepseg.saved import load_model",
            "load_model({i!r} + '/run/model.npz').predict(x)",
        ),
    ),
    "diagnose": Feature(
        "fitted",
        "diagnose {i}/run",
        (
            _RUN + "from stepseg.diagnosis import diagnose\nimport xarray\n"
            "draws = xarray.load_dataset({i!r} + '/run/posterior.nc', group='posterior')",
            "diagnose(draws, [r.labels for r in run.recordings])",
        ),
    ),
    "score": Feature(
        "labelled",
        "score {i}/run {i}/truth",
        (
            _RUN + "from stepseg.metrics import score\n"
            "truth = list(np.load({i!r} + '/labels.npz').values())",
            "score([r.labels for r in run.recordings], truth)",
        ),
    ),
    "report": Feature(
        "labelled",
        python=(
            "from benchmarks.waits.inputs import write_report",
            "write_report(Path({i!r}), Path({o!r}, 'run'))",
        ),
        web=open_report,
    ),
    "export": Feature(
        "labelled",
        "export {i}/run --format elan --out {o}/elan",
        (_RUN + "from stepseg.files.exports import export", "export(run, 'elan')"),
    ),
    "video": Feature(
        "videos",
        "segment {i} --steps 3 --out {o}/run",
        (
            "from stepseg import StepSegmenter\n"
            "from stepseg.files.recordings import read_recordings",
            "StepSegmenter(3).fit(read_recordings([{i!r}]).features)",
        ),
        extra="video",
    ),
    "index": Feature(
        "photos",
        "lifelog index {i} --db {o}/life.db",
        (
            "from stepseg.lifelog.indexing import index_folder",
            "index_folder({i!r}, {o!r} + '/life.db')",
        ),
        extra="lifelog",
    ),
    "search": Feature(
        "archive",
        f"lifelog search '{SENTENCES[0]}' --db {{i}}/life.db",
        (
            "from stepseg.lifelog.search import Lifelog\n"
            f"lifelog, sentences = Lifelog({{i!r}} + '/life.db'), {SENTENCES}",
            "lifelog.search(sentences.pop())",
        ),
        ask_server,
        "lifelog",
    ),
    "forecast": Feature(
        "weights",
        "lifelog forecast weight {i}/weight.csv --plot {o}/plot.png",
        (
            "from stepseg.lifelog.forecast import Forecaster, read_logs",
            "Forecaster().fit(read_logs({i!r} + '/weight.csv', 'weight')).predict(30)",
        ),
    ),
}
