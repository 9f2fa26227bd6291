"""A run's text files: labels, a row for each segment, and a row for each recording."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from stepseg.draws import compute_interval_rank
from stepseg.files.annotations.labels import write_labels
from stepseg.files.names import write_names
from stepseg.files.output import file_name
from stepseg.files.run import NAMES, Labelled, Run
from stepseg.report.content import STEP_PLACEHOLDER, Report
from stepseg.segments import find_segments
from stepseg.tables import write_csv


def write_named_files(directory: Path, report: Report) -> None:
    """The label files and tables: all that holds the steps' names, but the page."""
    run = report.run
    for recording in run.recordings:
        path = directory / "labels" / f"{file_name(recording.name)}.txt"
        write_labels(path, recording.labels, run.names)
    write_names(directory / NAMES, run.names)
    _write_segments(directory / "segments.csv", run)
    _write_recordings(directory / "recordings.csv", report)


def _write_segments(path: Path, run: Run) -> None:
    header = ["recording", "step", "start_frame", "end_frame", "start_s", "end_s", "probability"]
    header += ["earliest_start_frame", "latest_start_frame"]
    write_csv(path, header, (row for r in run.recordings for row in _build_segment_rows(r, run)))


def _build_segment_rows(recording: Labelled, run: Run) -> Iterator[tuple]:
    labels, starts, ends = recording.find_observed_segments()
    totals = np.cumulative_sum(recording.confidence, dtype=float, include_initial=True)
    probabilities = (totals[ends] - totals[starts]) / (ends - starts)
    blank = np.full((2, len(starts)), None)
    seconds = blank if recording.edges is None else recording.edges[[starts, ends]].round(6)
    # The parts into which gaps divide a segment share the interval of its start.
    whole = np.searchsorted(find_segments(recording.labels).starts, starts, "right") - 1
    ranges = blank if recording.start_range is None else recording.start_range[whole].T
    columns = (x.tolist() for x in (starts, ends, *seconds, probabilities.round(3), *ranges))
    for label, *cells in zip(labels, *columns, strict=True):
        yield recording.name, run.names[label], *cells


def _write_recordings(path: Path, report: Report) -> None:
    run = report.run
    header = ["recording", "frames", "seconds", "steps", "repeats", "inversions"]
    header += ["group", "unusual_score", "unusual_reasons"]
    header += [f"{kind}_{name}" for kind in ("frames", "seconds", "visits") for name in run.names]
    header += ["median_repeats", "max_repeats", "frames_without_data"]
    rows = []
    for recording, summary, unusual in zip(
        run.recordings, report.visits, sorted(report.ranking), strict=True
    ):
        reasons = STEP_PLACEHOLDER.sub(lambda x: run.names[int(x[1])], "; ".join(unusual.reasons))
        total, *seconds = (
            [None] * (1 + len(run.names))
            if summary.seconds is None
            else np.append(summary.seconds.sum(), summary.seconds).round(6)
        )
        repeats = np.sort(recording.draws.count_repeats(run.n_steps)).clip(summary.repeats)
        ranks = [len(repeats) // 2, -1 - compute_interval_rank(len(repeats), 0.9)]
        rows.append(
            [
                *(
                    recording.name,
                    len(recording.labels),
                    total,
                    np.count_nonzero(summary.frames[: run.n_steps]),
                ),
                *(summary.repeats, summary.inversions, recording.group, round(unusual.score, 2)),
                *(reasons, *summary.frames, *seconds, *summary.visits),
                *(repeats[ranks] if recording.stored_draws else [None, None]),
                np.sum(~recording.is_observed),
            ]
        )
    write_csv(path, header, rows)
