"""Detect two faults of real files: a recording in other units, and sentinel values."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float

from stepseg._utils.formatting import format_list

_MIN_UNIT_RATIO = 8  # Under the 9.8 between g and m/s².
_MIN_GAP = 10  # Between an outlier and the other values, in units of their range.
_MAX_OUTLIER_FRACTION = 0.005  # Unless all outliers have one value, as a sentinel does.
_SAMPLE_VALUES = 1_000_000


class Reference(NamedTuple):
    """What is normal in the fitted recordings."""

    log_scales: Float[np.ndarray, "2 dims"]  # See `_compute_log_scales`.
    log_tolerance: float  # A recording whose scales differ by more is in other units.
    ranges: Float[np.ndarray, " dims"]  # Of each column, without outliers.


class Repair(NamedTuple):
    values: np.ndarray
    unit_factor: float
    outlier_frames: np.ndarray


def _compute_log_scales(recording: np.ndarray) -> Float[np.ndarray, "2 dims"]:
    """Each column's magnitude and interquartile range. Other units change both alike."""
    sample = np.sort(recording[:: -(-len(recording) // 64)], axis=0).astype(float)
    n_known, columns = np.sum(~np.isnan(sample), axis=0), np.arange(sample.shape[1])
    low, high = sample[n_known // 4, columns], sample[n_known * 3 // 4, columns]
    scales = np.array([np.maximum(abs(low), abs(high)), high - low])
    return np.log(np.where(scales > 0, scales, np.nan))


def _compare_scales(log_scales: np.ndarray, reference: np.ndarray) -> tuple[float, bool]:
    """The median log ratio, and whether nearly all of the scales agree with it."""
    log_ratios = log_scales - reference
    if np.isnan(log_ratios).all(axis=1).any():
        return 0.0, False
    log_ratios = log_ratios[~np.isnan(log_ratios)]
    median = float(np.median(log_ratios))
    return median, bool(np.mean(abs(log_ratios - median) < np.log(4)) > 0.8)


def _find_unit_factor(recording: np.ndarray, reference: Reference) -> float:
    log_ratio, is_consistent = _compare_scales(_compute_log_scales(recording), reference.log_scales)
    if not is_consistent or abs(log_ratio) < reference.log_tolerance:
        return 1.0
    power_of_ten = 10.0 ** round(log_ratio / np.log(10))
    return power_of_ten if abs(log_ratio - np.log(power_of_ten)) < 0.4 else float(np.exp(log_ratio))


def _find_upper_limits(ascending: Float[np.ndarray, "rows dims"]) -> Float[np.ndarray, " dims"]:
    """Each column's largest value below any outliers. NaN sorts last."""
    n_known, columns = np.sum(~np.isnan(ascending), axis=0), np.arange(ascending.shape[1])
    maximum, widths = ascending[n_known - 1, columns], ascending - ascending[n_known // 10, columns]
    following = np.roll(ascending, -1, axis=0)
    fraction_above = 1 - np.arange(1, len(ascending) + 1)[:, None] / np.maximum(n_known, 1)
    is_limit = (following - ascending > _MIN_GAP * widths) & (widths > 0) & (fraction_above < 0.1)
    is_limit &= (fraction_above <= _MAX_OUTLIER_FRACTION) | (following == maximum)
    return np.where(is_limit.any(axis=0), ascending[is_limit.argmax(axis=0), columns], maximum)


def fit_reference(recordings: Sequence[np.ndarray]) -> Reference:
    probes = recordings[:: -(-len(recordings) // 64)]
    log_scales = np.array([_compute_log_scales(recording) for recording in probes])
    middle = (np.sum(~np.isnan(log_scales), axis=0, keepdims=True) - 1) // 2
    median = np.take_along_axis(np.sort(log_scales, axis=0), middle, axis=0)[0]
    deviation = np.median([abs(_compare_scales(x, median)[0]) for x in log_scales])
    reference = Reference(
        median, max(np.log(_MIN_UNIT_RATIO), 6 * deviation * (len(probes) > 2)), median[0]
    )

    stride = -(-sum(x.size for x in probes) // _SAMPLE_VALUES)
    sample = np.concatenate(
        [x[::stride] / _find_unit_factor(x, reference) for x in probes], dtype=float
    )
    ranges = _find_upper_limits(np.sort(sample, axis=0)) + _find_upper_limits(
        np.sort(-sample, axis=0)
    )
    # A sample can miss a sparse column's bursts, so no range is under the median column's.
    minimum = np.median(ranges[ranges > 0]) if np.any(ranges > 0) else np.inf
    return reference._replace(ranges=np.where(ranges > 0, np.maximum(ranges, minimum), np.inf))


def repair_recording(recording: np.ndarray, reference: Reference | None) -> Repair:
    """Convert to the reference's units, and replace outliers with NaN. The input is not changed."""
    if reference is None:
        return Repair(recording, 1.0, np.zeros(0, int))
    factor = _find_unit_factor(recording, reference)
    values, limits = recording if factor == 1 else recording / factor, _MIN_GAP * reference.ranges
    columns = np.flatnonzero(np.fmax.reduce(values) - np.fmin.reduce(values).astype(float) > limits)
    if not columns.size:
        return Repair(values, factor, np.zeros(0, int))
    is_outlier: Bool[np.ndarray, "frames dims"] = np.zeros(values.shape, bool)
    suspects = values[:, columns]
    deviations = abs(suspects - np.nanmedian(suspects, axis=0))
    is_far = deviations > limits[columns]
    # A heavy tail has values all the way out, and an outlier stands alone.
    largest_normal = np.fmax.reduce(np.where(is_far, 0, deviations))
    is_outlier[:, columns] = is_far & (deviations > _MIN_GAP * largest_normal)
    return Repair(
        np.where(is_outlier, np.nan, values), factor, np.flatnonzero(is_outlier.any(axis=1))
    )


def describe_repairs(
    recordings: Mapping[str, np.ndarray], reference: Reference | None
) -> list[str]:
    """A note for each repair, with the recording's name."""
    notes = []
    for name, recording in recordings.items():
        _, factor, frames = repair_recording(recording, reference)
        if factor != 1:
            notes.append(
                f"{name}: seems to be in other units, so its values were divided by {factor:.4g}."
            )
        if frames.size:
            where = f"{'frames' if frames.size > 1 else 'frame'} {format_list(map(str, frames), 3)}"
            notes.append(
                f"{name}: extreme values in {where} (counted from 0) were treated as missing."
            )
    return notes
