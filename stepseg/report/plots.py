"""The report's plots as matplotlib axes. Each takes a fitted segmenter or a run folder."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, TypeAlias

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import to_rgba_array
from matplotlib.patches import Patch
from numpy.typing import ArrayLike

from stepseg.draws import to_label_draws
from stepseg.errors import InputError
from stepseg.files.recording import Recording
from stepseg.files.run import Run, find_model, label_recording, read_run
from stepseg.report.content import NO_ORDER_MESSAGE, Report

if TYPE_CHECKING:
    from stepseg.estimator import StepSegmenter

Source: TypeAlias = "StepSegmenter | str | Path"

_COLUMNS = 1200
_NAMED_ROWS = 60
_BAR, _ROW = 8, 13  # Pixels of the image: the bar, a gap, three of truth, a gap.


def plot_timelines(
    source: Source, truth: Sequence[ArrayLike] | None = None, ax: Axes | None = None
) -> Axes:
    """A bar for each recording, as tall as the model is sure, with any truth beneath it."""
    report = _report(source)
    recordings = report.run.recordings
    if truth is not None:
        if [np.shape(labels) for labels in truth] != [r.labels.shape for r in recordings]:
            raise InputError("truth must hold one label for each frame of each recording")
        report.truth = {index: np.asarray(labels).astype(str) for index, labels in enumerate(truth)}
    edges = [report.edges(index) - report.edges(index)[0] for index in range(len(recordings))]
    longest = max(own[-1] for own in edges)
    times = (np.arange(_COLUMNS) + 0.5) * longest / _COLUMNS
    colours, height = _bytes(report.colours), _ROW if report.truth else _BAR + 2
    image = np.zeros((len(recordings), height, _COLUMNS, 4), np.uint8)
    for index, (recording, own) in enumerate(zip(recordings, edges, strict=True)):
        frames = np.searchsorted(own, times[times < own[-1]], "right") - 1
        row = image[index, :, : len(frames)]
        row[:_BAR] = colours[recording.labels[frames]]
        is_doubt = np.arange(_BAR)[:, None] + 0.5 < _BAR * (1 - recording.confidence[frames])
        row[:_BAR, :, 3][is_doubt] = 40
        row[:_BAR, ~recording.is_observed[frames]] = 0
        if report.truth:
            classes, codes = np.unique(report.truth[index][frames], return_inverse=True)
            row[_BAR + 1 : -1] = _bytes([report.truth_colours[name] for name in classes])[codes]

    ax = ax or _axes(10, min(len(recordings), _NAMED_ROWS))
    extent = (0, longest, len(recordings) - 0.4, -0.4)
    ax.imshow(image.reshape(-1, _COLUMNS, 4), aspect="auto", extent=extent)
    if len(recordings) <= _NAMED_ROWS:
        _name_rows(ax, [recording.name for recording in recordings])
    patches = [Patch(color=colour) for colour in report.colours]
    legend = ax.legend(patches, report.run.names, loc="upper left", bbox_to_anchor=(1, 1))
    plt.setp(legend.get_texts(), parse_math=False)
    ax.set_xlabel(report.unit)
    return ax


def plot_order(source: Source, ax: Axes | None = None) -> Axes:
    """The chance that each step keeps its place, with its 90% interval where there are draws."""
    report = _report(source, with_model=True)
    assert report.keeps is not None
    low, middle, high = report.keeps if report.has_order else np.empty((3, 0))
    ax = ax or _axes(6, len(middle))
    if not report.has_order:
        ax.text(0.5, 0.5, NO_ORDER_MESSAGE, ha="center", transform=ax.transAxes)
    ax.hlines(range(len(middle)), low, high, report.colours[: len(middle)], linewidth=7)
    ax.plot(middle, range(len(middle)), "k|", markersize=10)
    _name_rows(ax, report.run.names[: len(middle)])
    ax.set(xlim=(0, 1), xlabel="chance that the step keeps its place")
    return ax


def plot_durations(source: Source, ax: Axes | None = None) -> Axes:
    """Each step's total time in each recording that has it."""
    report = _report(source)
    ax = ax or _axes(6, len(report.durations))
    for label, times in enumerate(report.durations):
        spread = np.linspace(-0.25, 0.25, len(times) + 2)[1:-1]
        ax.scatter(times, label + spread, 12, report.colours[label], alpha=0.7, linewidths=0)
        if len(times):
            ax.plot(np.median(times), label, "k|", markersize=14)
    _name_rows(ax, report.run.names)
    ax.set(xlim=(0, None), xlabel=report.unit)
    return ax


def plot_trace(segmenter: "StepSegmenter", step: int | None = None, ax: Axes | None = None) -> Axes:
    """Each chain's log joint density or, given a step, its ρ."""
    posterior = segmenter.posterior_
    draws = posterior["log_joint"] if step is None else posterior["rho"][..., step]
    ax = ax or _axes(6, 6)
    ax.plot(draws.to_numpy().T, linewidth=0.6, alpha=0.7)
    ax.set(xlabel="draw", ylabel="log joint" if step is None else f"ρ of step {step}")
    return ax


def _report(source: Source, with_model: bool = False) -> Report:
    if not isinstance(source, str | Path):
        unnamed = [Recording(str(i), Path(), p) for i, p in enumerate(source.probabilities_)]
        labelled = list(
            map(
                label_recording,
                unnamed,
                source.probabilities_,
                map(to_label_draws, source.label_draws_),
            )
        )
        return Report(Run(labelled, source.label_names_, source.n_steps_), source, has_draws=True)
    if not with_model:
        return Report(read_run(source))
    from stepseg.saved import load_model

    segmenter = load_model(find_model(Path(source)))
    return Report(read_run(source), segmenter, has_draws=segmenter.model_.draws is not None)


def _axes(width: float, n_rows: int) -> Axes:
    return plt.subplots(figsize=(width, 1.2 + 0.25 * n_rows), layout="constrained")[1]


def _name_rows(ax: Axes, names: Sequence[str]) -> None:
    ax.set_yticks(range(len(names)), names, parse_math=False)
    ax.set_ylim(len(names) - 0.4, -0.6)


def _bytes(colours: Sequence[str]) -> np.ndarray:
    return (255 * to_rgba_array(colours)).round().astype(np.uint8)
