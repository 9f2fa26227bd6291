"""What the page and the plots show, worked out once for both."""

import colorsys
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from jaxtyping import Float, Int

from stepseg._utils.formatting import format_list
from stepseg.files.run import Run
from stepseg.segments import VisitSummary, encode_labels, summarise_visits
from stepseg.unusual import Unusual, rank_unusual

if TYPE_CHECKING:
    from stepseg.estimator import StepSegmenter

# Steps can be renamed, so the reasons in `Report.ranking` hold placeholders for their names.
STEP_PLACEHOLDER = re.compile(r"<(\d+)>")
NO_ORDER_MESSAGE = "There is no evidence of an order that the recordings share."
_COLOURS = "#4477aa #ee9933 #228866 #cc4455 #66ccee #aa55aa #ccbb44 #885533 #ff99aa #332288 #88cc77"
_BACKGROUND = "#c9ccd1"
_UNMATCHED = ("#555b63", "#8a9099", "#30343a", "#a9aeb5")


@dataclass
class Report:
    run: Run
    segmenter: "StepSegmenter | None" = None
    truth: Mapping[int, np.ndarray] = field(default_factory=dict)  # By recording; may be shorter.
    previews: Mapping[int, Path] = field(default_factory=dict)
    thumbnails: Mapping[int, list[tuple[int, float, bytes]]] = field(
        default_factory=dict
    )  # By label.
    notes: list[str] = field(default_factory=list)
    repairs: list[str] = field(default_factory=list)
    outliers: list[str] = field(default_factory=list)  # The recordings out of distribution.
    has_draws: bool = False  # Whether to show the segmenter's draws: false for new recordings.

    @cached_property
    def unit(self) -> str:
        return "s" if self.run.has_clock else "frames"

    @property
    def has_steps(self) -> bool:
        return self.segmenter is None or self.segmenter.has_steps_

    @property
    def has_order(self) -> bool:
        return self.segmenter is None or self.segmenter.has_order_

    @cached_property
    def alerts(self) -> list[str]:
        """What a reader must know before any figure."""
        if self.segmenter is None:
            return []
        from stepseg.learning.calibration import NO_STEPS_MESSAGE, describe_outliers

        alerts = [] if self.has_steps else [NO_STEPS_MESSAGE]
        alerts += [describe_outliers(self.outliers)] if self.outliers else []
        if self.segmenter.model_.format_1_arrays:
            alerts.append(
                "This model is of format 1, so its probabilities are not calibrated: they are too "
                "high. Fit it again to calibrate them."
            )
        if masked := [r.name for r in self.run.recordings if not r.is_observed.all()]:
            alerts.append(
                f"No data in part or all of {format_list(masked, 5)}: missing rows, a pause in the "
                "clock or constant values. That time counts in no step."
            )
        return alerts

    @cached_property
    def expected_accuracy(self) -> float | None:
        """The mean probability of the observed frames' labels, if it is calibrated."""
        if not (self.segmenter and self.segmenter.reliability_ and self.frames.any()):
            return None
        return float(self.total_confidence.sum() / self.frames.sum())

    @cached_property
    def total_confidence(self) -> Float[np.ndarray, " labels"]:
        n_labels, recordings = len(self.run.names), self.run.recordings
        return np.sum(
            [np.bincount(r.labels, r.confidence * r.is_observed, n_labels) for r in recordings],
            axis=0,
        )

    @cached_property
    def failed_checks(self) -> list[str]:
        if not (self.segmenter and self.has_draws and self.has_steps):
            return []
        from stepseg.diagnosis.predictive import predictive_checks

        checks = predictive_checks(
            self.segmenter.posterior_, [r.draws for r in self.run.recordings]
        )
        return [check.describe_misfit() for check in checks if not check.fits]

    @property
    def step_evidence(self) -> dict[int, float]:
        """For the numbers of steps near the one that the data chose, if they chose it."""
        evidence = (self.has_draws and self.segmenter and self.segmenter.step_evidence_) or {}
        return {k: value for k, value in evidence.items() if abs(k - self.run.n_steps) <= 3}

    def edges(self, recording: int) -> Float[np.ndarray, " frames+1"]:
        """In `unit`."""
        _, labels, _, edges, *_ = self.run.recordings[recording]
        return edges if edges is not None and self.unit == "s" else np.arange(len(labels) + 1)

    @cached_property
    def colours(self) -> list[str]:
        colours = _COLOURS.split()
        for step in range(len(colours), self.run.n_steps):
            parts = colorsys.hls_to_rgb(step * 0.381966 % 1, (0.35, 0.72, 0.52)[step % 3], 0.6)
            colours.append("#" + bytes(round(255 * part) for part in parts).hex())
        has_background = len(self.run.names) > self.run.n_steps
        return colours[: self.run.n_steps] + [_BACKGROUND] * has_background

    @cached_property
    def visits(self) -> list[VisitSummary]:
        """Time is that of the labels. Repeats and the order are those that the draws support."""
        n_steps, n_labels = self.run.n_steps, len(self.run.names)
        summaries = []
        for recording in self.run.recordings:
            summary = summarise_visits(
                recording.observed_labels, n_steps, n_labels, recording.edges
            )
            supported = summarise_visits(recording.draws.find_supported_labels(), n_steps, n_labels)
            visits = np.maximum(supported.visits, summary.frames > 0)
            summaries.append(summary._replace(visits=visits, order=supported.order))
        return summaries

    @cached_property
    def ranking(self) -> list[Unusual]:
        placeholders = [f"<{step}>" for step in range(self.run.n_steps)]
        return rank_unusual([r.draws for r in self.run.recordings], self.run.n_steps, placeholders)

    @cached_property
    def frames(self) -> Int[np.ndarray, " labels"]:
        return np.sum([summary.frames for summary in self.visits], axis=0)

    @cached_property
    def fractions(self) -> Float[np.ndarray, " labels"]:
        return self.frames / max(self.frames.sum(), 1)

    @cached_property
    def durations(self) -> list[Float[np.ndarray, " present"]]:
        """For each label, its total time in each recording that has it, in `unit`."""
        totals = np.array([p.seconds if self.unit == "s" else p.frames for p in self.visits])
        present = np.array([p.frames > 0 for p in self.visits])
        return [column[kept] for column, kept in zip(totals.T, present.T, strict=True)]

    @cached_property
    def places(self) -> Int[np.ndarray, "steps places"]:
        """How many recordings have each step in each place of their order."""
        counts = np.zeros((self.run.n_steps,) * 2, int)
        for summary in self.visits:
            counts[summary.order, np.arange(len(summary.order))] += 1
        return counts

    @cached_property
    def draws(self) -> Float[np.ndarray, "chains draws steps-1"] | None:
        """Of ρ. For new recordings, the posterior mean stands as the one draw."""
        if self.segmenter is None:
            return None
        if not self.has_draws:
            return np.asarray(self.segmenter.model_.rho)[None, None]
        return self.segmenter.posterior_["rho"].to_numpy()

    @cached_property
    def rho(self) -> Float[np.ndarray, "3 steps-1"] | None:
        """The 5th, 50th and 95th percentiles."""
        return None if self.draws is None else _percentiles(self.draws)

    @cached_property
    def keeps(self) -> Float[np.ndarray, "3 steps-1"] | None:
        """The chance that a step keeps its place: 5th percentile, mean and 95th percentile."""
        if self.draws is None:
            return None
        # In NumPy, since `models.keep_probability` would compile for each number of draws.
        rho = self.draws.astype(float).clip(1e-12)
        probabilities = np.expm1(-rho) / np.expm1(-rho * np.arange(self.run.n_steps, 1, -1))
        low, _, high = _percentiles(probabilities)
        return np.array([low, probabilities.mean(axis=(0, 1)), high])

    @cached_property
    def scored(self) -> tuple[list[np.ndarray], list[np.ndarray]]:
        """Predicted and true labels of equal lengths."""
        predicted = [self.run.recordings[i].labels[: len(t)] for i, t in self.truth.items()]
        return predicted, list(self.truth.values())

    @cached_property
    def matches(self) -> dict[int, str]:
        """The true class of each label that has one."""
        if not self.truth:
            return {}
        from stepseg.metrics import match_labels

        return match_labels(*self.scored)

    @cached_property
    def truth_colours(self) -> dict[str, str]:
        """A class has its step's colour, or a grey if no step matches it."""
        classes = encode_labels(list(self.truth.values()))[0] if self.truth else []
        matched = {name: self.colours[label] for label, name in self.matches.items()}
        spare = [name for name in classes if name not in matched]
        return matched | {name: _UNMATCHED[i % len(_UNMATCHED)] for i, name in enumerate(spare)}


def _percentiles(draws: np.ndarray) -> np.ndarray:
    return np.percentile(draws, [5, 50, 95], axis=(0, 1)) if draws.size else np.empty((3, 0))
