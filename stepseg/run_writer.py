"""From a fitted model and its inputs to a run directory: what `segment` and `apply` write."""

import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils.validation import check_is_fitted

from stepseg.embeddings.nuisance import describe_dropped_columns
from stepseg.embeddings.repairs import describe_repairs
from stepseg.errors import InputError
from stepseg.estimator import StepSegmenter
from stepseg.estimator.fitting import Segmentation, find_outliers
from stepseg.files.annotations.spans import check_length
from stepseg.files.output import replacing
from stepseg.files.recording import Reading, Recording
from stepseg.files.recordings import Inputs, check_names
from stepseg.files.run import (
    ENTRIES,
    MODEL,
    POSTERIOR,
    Run,
    check_output_directory,
    label_recording,
    write_results,
)
from stepseg.groups import find_groups
from stepseg.inference.dataset import write_posterior
from stepseg.intervals import estimate_intervals
from stepseg.learning.validation import Recordings, check_recordings
from stepseg.report.content import Report
from stepseg.report.page import write_report
from stepseg.report.tables import write_named_files
from stepseg.saved import save_model

TrueLabels = Sequence[ArrayLike | None] | Mapping[str, ArrayLike]

_NO_MODEL = (
    f"This run has no {MODEL}, so `stepseg apply` cannot use it: stepseg never stores a custom "
    "embedding or emissions."
)


def write_run(
    output_directory: str | Path,
    model: StepSegmenter,
    inputs: Inputs | Recordings,
    true_labels: TrueLabels | None = None,
) -> Report:
    """Write the labels, tables, report, model and posterior. An earlier run there is replaced.

    Recordings that were fitted keep the fit's labels, and others are predicted. ``posterior.nc``
    is written only if ``inputs`` are the fitted recordings, and no other run replaces one with it.

    Args:
        output_directory: where to write. Files that stepseg did not write are never replaced.
        model: a fitted or loaded estimator. With a custom component, no ``model.npz`` is written.
        inputs: the result of `read_recordings`; or arrays, in a list or a mapping from names.
        true_labels: only to show in the report: for each recording, None or a label for each
            frame; or a mapping from recordings' names.

    Returns:
        The report's content. `stepseg.report.summary.summarise` turns it into the command's text.
    """
    check_is_fitted(model)
    directory = Path(output_directory)
    inputs = inputs if isinstance(inputs, Inputs) else _wrap_arrays(inputs, model.n_features_in_)
    truth = _index_true_labels(true_labels, inputs.recordings)
    named = check_recordings(inputs.features, model.n_features_in_)
    arrays = list(named.values())
    indices = model.find_fitted_indices(arrays)
    is_fit = None not in indices and len(set(indices)) == len(indices) == len(model.labels_)
    check_output_directory(directory, is_fit)

    segmentations = model.segment_arrays(arrays, indices)
    report = build_report(inputs, segmentations, model.label_names_, model.n_steps_, truth, model)
    report.outliers = find_outliers(named, segmentations)
    report.has_draws = is_fit
    scaler = model.model_.steps.encoder.scaler
    report.repairs = describe_dropped_columns(scaler) + describe_repairs(named, scaler.reference)
    if model.model_.settings.is_custom:
        report.notes.append(_NO_MODEL)
        warnings.warn(_NO_MODEL, stacklevel=2)
    with replacing(directory, ENTRIES) as temporary_directory:
        write_run_files(temporary_directory, directory, report)
    return report


def _wrap_arrays(recordings: Recordings, n_dims: int) -> Inputs:
    arrays = list(check_recordings(recordings, n_dims).values())
    numbered = (f"recording-{index:0{len(str(len(arrays) - 1))}}" for index in range(len(arrays)))
    names = map(str, recordings) if isinstance(recordings, Mapping) else numbered
    wrapped = [Recording(name, Path(name), x) for name, x in zip(names, arrays, strict=True)]
    check_names(wrapped)
    return Inputs(wrapped, Reading(n_dims=n_dims), [])


def _index_true_labels(
    true_labels: TrueLabels | None, recordings: list[Recording]
) -> dict[int, np.ndarray]:
    names = [recording.name for recording in recordings]
    if isinstance(true_labels, Mapping):
        if unknown := true_labels.keys() - set(names):
            raise InputError(f"true_labels has {min(unknown)!r}, which names no recording")
        true_labels = [true_labels.get(name) for name in names]
    if true_labels is not None and len(true_labels) != len(names):
        raise InputError(
            f"got true_labels for {len(true_labels)} of {len(names)} recordings; "
            "give None for the rest"
        )
    given = enumerate([] if true_labels is None else true_labels)
    truth = {index: np.asarray(labels, str) for index, labels in given if labels is not None}
    for index, labels in truth.items():
        check_length(
            f"true_labels of {names[index]}",
            len(labels),
            recordings[index].n_frames,
            "give a label for each frame",
        )
    return {index: labels[: recordings[index].n_frames] for index, labels in truth.items()}


def build_report(
    inputs: Inputs,
    segmentations: Sequence[Segmentation],
    names: list[str],
    n_steps: int,
    truth: Mapping[int, np.ndarray],
    model: StepSegmenter | None = None,
) -> Report:
    """Derive boundary intervals, groups and thumbnails from the labels and their draws."""
    probabilities, draws = (
        [x.probabilities for x in segmentations],
        [x.label_draws for x in segmentations],
    )
    labels = [x.argmax(axis=1) for x in probabilities]
    intervals = estimate_intervals([r.features for r in inputs.recordings], labels, draws)
    labelled = list(map(label_recording, inputs.recordings, probabilities, draws, intervals))
    groups, orders = find_groups(draws, n_steps), []
    if (model is None or model.has_steps_) and len(groups.orders) > 1:
        members = zip(labelled, groups.membership.argmax(axis=1).tolist(), strict=True)
        labelled = [recording._replace(group=group) for recording, group in members]
        orders = [order.tolist() for order in groups.orders]
    run = Run(labelled, names, n_steps, inputs.reading, orders)
    report = Report(run, model, truth, notes=list(inputs.notes))
    report.previews = {i: r.preview for i, r in enumerate(inputs.recordings) if r.preview}
    if report.previews:
        from stepseg.report.thumbnails import select_thumbnails  # It needs the video extra.

        report.thumbnails = select_thumbnails(inputs.recordings, labels)
    return report


def write_run_files(directory: Path, destination_directory: Path, report: Report) -> None:
    """Write in ``directory`` the files that will move to ``destination_directory``."""
    if report.segmenter and not report.segmenter.model_.settings.is_custom:
        save_model(report.segmenter, directory / MODEL)
    if report.segmenter and report.has_draws:
        write_posterior(directory / POSTERIOR, report.segmenter.posterior_)
    write_results(directory, report.run)
    write_named_files(directory, report)
    write_report(directory, report, destination_directory)
