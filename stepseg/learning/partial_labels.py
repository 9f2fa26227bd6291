"""Labels that the user gives for some frames, which name the steps and constrain learning."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int
from numpy.typing import ArrayLike

from stepseg._utils.sequence_packing import split_rows
from stepseg.errors import InputError
from stepseg.segments import BACKGROUND

UNKNOWN, IN_BACKGROUND = -1, -2
_LOG_MISMATCH = -25.0  # The score of a label that contradicts the user's.


class PartialLabels(NamedTuple):
    names: list[str]
    codes: list[Int[np.ndarray, " frames"]]  # An index into names, UNKNOWN or IN_BACKGROUND.

    @property
    def labelled_recordings(self) -> list[int]:
        return [index for index, codes in enumerate(self.codes) if (codes != UNKNOWN).any()]

    def select(self, indices: Sequence[int]) -> "PartialLabels":
        return self._replace(codes=[self.codes[index] for index in indices])

    def to_windows(self, window_sizes: Sequence[int], n_steps: int) -> Int[np.ndarray, " windows"]:
        """Each window takes its middle frame's label, or any in it that no middle frame has."""
        window_indices, middles, offset = [], [], 0
        for codes, window_size in zip(self.codes, window_sizes, strict=True):
            window_indices.append(offset + np.arange(len(codes)) // window_size)
            middles.append(
                codes.take(np.arange(0, len(codes), window_size) + window_size // 2, mode="clip")
            )
            offset += len(middles[-1])
        frames, known, window_of = map(np.concatenate, (self.codes, middles, window_indices))
        for code in np.setdiff1d(frames[frames != UNKNOWN], known):
            known[window_of[frames == code][0]] = code
        return np.where(known == IN_BACKGROUND, n_steps, known)

    def clamp_probabilities(
        self, probabilities: list[np.ndarray], step_order: Int[np.ndarray, " steps"]
    ) -> None:
        """Make the given labels certain, in place. Column k holds the code ``step_order[k]``."""
        # Indexed from the end, IN_BACKGROUND and UNKNOWN reach the last two entries.
        column = np.append(np.argsort(step_order), [len(step_order), UNKNOWN])
        for frames, codes in zip(probabilities, self.codes, strict=True):
            is_known = codes != UNKNOWN
            frames[is_known] = np.eye(frames.shape[1])[column[codes[is_known]]]


def parse_partial_labels(
    labels: Sequence[ArrayLike | None], recordings: list[np.ndarray], background: bool
) -> PartialLabels | None:
    """None, "", "?", NaN and -1 each mark a frame as unlabelled."""
    if len(labels) != len(recordings):
        raise InputError(
            f"got labels for {len(labels)} of {len(recordings)} recordings; give None for the rest"
        )
    code_of = dict.fromkeys(("", "?", "None", "nan", "-1", "-1.0"), UNKNOWN)
    if background:
        code_of[BACKGROUND] = IN_BACKGROUND
    parsed = PartialLabels([], [])
    for index, (given, recording) in enumerate(zip(labels, recordings, strict=True)):
        text = np.full(len(recording), "") if given is None else np.asarray(given).astype(str)
        if text.shape != (len(recording),):
            raise InputError(
                f"recording {index}: has {len(recording)} frames, but {text.size} labels"
            )
        names, inverse = np.unique(text, return_inverse=True)
        for name in names.tolist():
            if name not in code_of:
                code_of[name] = len(parsed.names)
                parsed.names.append(name)
        parsed.codes.append(np.array([code_of[name] for name in names])[inverse])
    return parsed if parsed.labelled_recordings else None


def name_steps(names: list[str], step_order: Int[np.ndarray, " steps"]) -> list[str]:
    """Each step's name in central order: the user's, or else its number."""
    defaults = (f"unnamed {k}" if str(k) in names else str(k) for k in range(len(step_order)))
    return [
        names[code] if code < len(names) else default
        for code, default in zip(step_order, defaults, strict=True)
    ]


def clamp_scores(
    scores: Sequence[Float[np.ndarray, "*batch windows labels"]],
    known: Int[np.ndarray, " all_windows"],
) -> list[Float[np.ndarray, "*batch windows labels"]]:
    """Exclude every other label in the windows where one is ``known``."""
    labels = np.arange(scores[0].shape[-1])
    by_recording = split_rows(known[:, None], np.array([x.shape[-2] for x in scores]))
    return [
        np.where(codes == UNKNOWN, values, np.float32(_LOG_MISMATCH) * (codes != labels))
        for values, codes in zip(scores, by_recording, strict=True)
    ]
