"""A recording as the model sees it, and the settings by which files become recordings."""

import math
from pathlib import Path
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int

from stepseg.errors import InputError

_PERIOD_FRAMES, _MIN_PAUSE_PERIODS = 64, 32


class Recording(NamedTuple):
    """A frame is a row of a table or a picture of a video; ``features`` may have fewer rows."""

    name: str
    path: Path
    features: Float[np.ndarray, "rows dims"]
    edges: Float[np.ndarray, " frames+1"] | None = None  # Seconds: each frame's start, and the end.
    rows: Int[np.ndarray, " frames"] | None = None  # Each frame's row, unless it has its own.
    part: str = ""  # Which of its file's recordings it is, if there are several.
    n_missing: int = 0
    preview: Path | None = None  # A small copy of a video, which any browser plays.
    video_path: Path | None = None  # The video that ``preview`` copies.
    has_video_frames: bool = False

    @property
    def n_frames(self) -> int:
        return len(self.features if self.rows is None else self.rows)

    @property
    def source(self) -> str:
        """What errors call it."""
        return f"{self.path}, recording {self.part!r}" if self.part else str(self.path)

    def by_frame(self, by_row: np.ndarray) -> np.ndarray:
        return by_row if self.rows is None else by_row[self.rows]

    def find_pauses(self) -> Bool[np.ndarray, " frames"]:
        """The frames that last until the clock resumes. A video's long frame is a still scene."""
        if self.edges is None or self.has_video_frames:
            return np.zeros(self.n_frames, bool)
        # A logger that buffers its rows has a steady period only over many of them.
        lag = min(_PERIOD_FRAMES, self.n_frames // 4 + 1)
        period = np.median(self.edges[lag:] - self.edges[:-lag]) / lag
        return np.diff(self.edges) > _MIN_PAUSE_PERIODS * period


def make_video_recording(
    name: str, path: Path, features: np.ndarray, edges: np.ndarray, feature_rate: int
) -> Recording:
    # Timestamps are often rounded to milliseconds, so a frame may start just before its row.
    rows = np.minimum((edges[:-1] + 1e-3) * feature_rate, len(features) - 1).astype(int)
    return Recording(name, path, features, edges, rows, has_video_frames=True)


class Reading(NamedTuple):
    """Options going in. Coming out it holds what was chosen, so that `apply` can read alike."""

    columns: list[str] | None = None
    ignore: list[str] | None = None
    recording_column: list[str] | None = None  # Empty for one recording a file.
    layout: str | None = None
    key: str | None = None
    rate: float | None = None  # Frames a second, in place of any time column.
    model_rate: float | None = None  # Rows a second of the features, if known.
    n_dims: int | None = None
    video: dict | None = None  # The encoder's settings.


def check_rate(rate: float | None, option: str = "--rate") -> None:
    if rate is not None and not 0 < rate < math.inf:
        raise InputError(f"{option} must be a positive number of frames a second, got {rate}")


def name_parts(name: str, parts: list[str], is_only_file: bool) -> list[tuple[str, str]]:
    """The name and the part of each recording in one file."""
    if len(parts) == 1:
        return [(name, "")]
    return [(part if is_only_file else f"{name}/{part}", part) for part in parts]
