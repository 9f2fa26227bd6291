"""A run: labelled recordings, and the folder that holds them. It needs NumPy alone."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int

from stepseg._utils.serialisation import read_archive, write_archive
from stepseg.draws import LabelDraws, gather_draws, to_label_draws
from stepseg.errors import InputError
from stepseg.files.names import read_names
from stepseg.files.output import check_replaceable
from stepseg.files.recording import Reading, Recording, check_rate
from stepseg.segments import NO_DATA, Segments, find_segments

FORMAT = 2
RESULTS, NAMES, MODEL, REPORT = "results.npz", "names.csv", "model.npz", "report.html"
POSTERIOR, PREVIEWS, DIAGNOSTICS = "posterior.nc", "previews", "diagnostics.png"
NAMED_ENTRIES = ("labels", "segments.csv", "recordings.csv", NAMES, REPORT)
ENTRIES = (*NAMED_ENTRIES, RESULTS, MODEL, POSTERIOR, PREVIEWS, DIAGNOSTICS)
_READING_KEYS = (
    "columns",
    "ignore",
    "recording_column",
    "layout",
    "key",
    "rate",
    "model_rate",
    "n_dims",
    "video",
)


class Labelled(NamedTuple):
    name: str
    labels: Int[np.ndarray, " frames"]
    confidence: Float[np.ndarray, " frames"]  # The probability of each frame's label.
    edges: Float[np.ndarray, " frames+1"] | None = None  # In seconds.
    video: str | None = None  # An absolute path.
    # The earliest and the latest first frame of each segment: a 90% interval.
    start_range: Int[np.ndarray, "segments 2"] | None = None
    group: int = 0  # Which of the run's orders it follows.
    stored_draws: LabelDraws | None = None  # Format 1 has none.

    @property
    def draws(self) -> LabelDraws:
        return self.stored_draws or to_label_draws(self.labels)

    @property
    def is_observed(self) -> Bool[np.ndarray, " frames"]:
        return self.draws.is_observed

    @property
    def observed_labels(self) -> Int[np.ndarray, " frames"]:
        return np.where(self.is_observed, self.labels, NO_DATA)

    def find_observed_segments(self) -> Segments:
        segments = find_segments(self.observed_labels)
        return Segments(*(x[segments.labels != NO_DATA] for x in segments))


class Run(NamedTuple):
    recordings: list[Labelled]
    names: list[str]  # Of each label. Any past ``n_steps`` is the background.
    n_steps: int
    reading: Reading = Reading()
    orders: Sequence[list[int]] = ()  # Of each group of recordings, if there are several.

    @property
    def has_clock(self) -> bool:
        return all(recording.edges is not None for recording in self.recordings)

    def at_rate(self, rate: float | None) -> "Run":
        """With ``rate`` frames a second as the clock of each recording that has none."""
        check_rate(rate)
        if self.has_clock and rate not in (None, self.reading.rate):
            raise InputError("the run has its own clock; leave out --rate")
        recordings = [
            r._replace(edges=np.arange(len(r.labels) + 1) / rate) if rate and r.edges is None else r
            for r in self.recordings
        ]
        return self._replace(recordings=recordings)


def label_recording(
    recording: Recording,
    probabilities: Float[np.ndarray, "rows labels"],
    draws: LabelDraws,
    intervals: Int[np.ndarray, "boundaries 3"] | None = None,
) -> Labelled:
    """The model's results, at the frames of the input. A frame that spans a pause has no data."""
    labels, is_pause = probabilities.argmax(axis=1), recording.find_pauses()
    confidence = recording.by_frame(probabilities[np.arange(len(labels)), labels])
    columns = recording.by_frame(draws.expand_columns(np.arange(len(draws.edges) - 1)))
    return Labelled(
        recording.name,
        recording.by_frame(labels),
        np.where(is_pause, 1 / probabilities.shape[1], confidence).astype(np.float16),
        recording.edges,
        str(recording.video_path.absolute()) if recording.video_path else None,
        None if intervals is None else _start_range(recording, labels, intervals),
        stored_draws=gather_draws(draws.labels, columns, ~is_pause),
    )


def _start_range(recording: Recording, labels: np.ndarray, intervals: np.ndarray) -> np.ndarray:
    """Intervals in rows of features, as intervals in frames of the input."""
    rows = recording.by_frame(np.arange(len(labels)))
    starts = find_segments(labels[rows]).starts[1:]
    matching = np.searchsorted(intervals[:, 0], rows[starts], "right") - 1
    earliest, latest = np.searchsorted(rows, intervals[matching, 1:]).T
    return np.vstack(
        [[0, 0], np.column_stack([np.minimum(earliest, starts), np.maximum(latest, starts)])]
    )


def check_output_directory(directory: Path, is_fit: bool) -> None:
    """Raise `InputError` if writing a run there would fail, or lose a fit or a user's file."""
    if not is_fit and (directory / POSTERIOR).exists():
        raise InputError(f"{directory}: holds a fit, which would be lost; choose another directory")
    check_replaceable(directory, ENTRIES)


def find_model(directory: Path) -> Path:
    if not (directory / MODEL).is_file():
        raise InputError(
            f"{directory}: has no {MODEL}, as when a fit had a custom embedding or emissions; "
            "label new recordings from the script that fitted it, with stepseg.run_writer.write_run"
        )
    return directory / MODEL


def write_results(directory: Path, run: Run) -> None:
    """The keys, and the order of each recording's entries, are the stored format."""
    draws = [recording.draws for recording in run.recordings]
    header = {
        "names": run.names,
        "n_steps": run.n_steps,
        "reading": {key: getattr(run.reading, key) for key in _READING_KEYS},
        "orders": run.orders,
        "recordings": [
            [r.name, len(r.labels), r.edges is not None, r.video, _to_list(r.start_range), r.group]
            for r in run.recordings
        ],
        "draw_shapes": [x.labels.shape for x in draws],
    }
    arrays = {
        "labels": np.concatenate([r.labels for r in run.recordings]).astype(np.uint8),
        "confidence": np.concatenate([r.confidence for r in run.recordings]),
        "edges": np.concatenate([[], *(r.edges for r in run.recordings if r.edges is not None)]),
        "draws.labels": np.concatenate([x.labels.ravel() for x in draws]).astype(np.int8),
        "draws.edges": np.concatenate([x.edges for x in draws]),
    }
    write_archive(directory / RESULTS, FORMAT, header, arrays)


def _to_list(values: np.ndarray | None) -> list | None:
    return None if values is None else values.tolist()


def read_run(folder: str | Path) -> Run:
    """Read a run's results, under the names in its ``names.csv``.

    Args:
        folder: the run directory.

    Returns:
        The labels' ``names``, ``n_steps``, and ``recordings``, each with a ``name``, and for each
        frame its ``labels``, their ``confidence``, whether it ``is_observed``, and the frames'
        ``edges`` in seconds.
    """
    path = Path(folder) / RESULTS
    if not path.is_file():
        raise InputError(f"{folder}: has no {RESULTS}; give the --out folder of `stepseg segment`")
    run = read_archive(path, FORMAT, _decode_run, "is damaged; run `stepseg segment` again")
    names = Path(folder) / NAMES
    return run._replace(names=read_names(names, run.names)) if names.is_file() else run


def _decode_run(header: dict, arrays: dict[str, np.ndarray]) -> Run:
    recordings, frame, edge = [], 0, 0
    for name, n_frames, has_timestamps, video, start_range, group in header["recordings"]:
        frames = slice(frame, frame := frame + n_frames)
        edges = arrays["edges"][edge : (edge := edge + n_frames + 1)] if has_timestamps else None
        labels, confidence = arrays["labels"][frames].astype(int), arrays["confidence"][frames]
        ranges = None if start_range is None else np.array(start_range)
        recordings.append(Labelled(name, labels, confidence, edges, video, ranges, group))
    entry, edge = 0, 0
    for index, (n_draws, n_columns) in enumerate(
        header["draw_shapes"] if header["format"] > 1 else ()
    ):
        labels = arrays["draws.labels"][entry : (entry := entry + n_draws * n_columns)]
        edges = arrays["draws.edges"][edge : (edge := edge + n_columns + 1)]
        draws = LabelDraws(labels.reshape(n_draws, n_columns), edges)
        recordings[index] = recordings[index]._replace(stored_draws=draws)
    reading = Reading(**{key: header["reading"][key] for key in _READING_KEYS})
    return Run(recordings, header["names"], header["n_steps"], reading, header["orders"])
