"""Pair feature files or sensor logs with their videos, so that the report can play them."""

from collections import deque
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from tqdm import tqdm

from stepseg._utils.optional_dependencies import require_extra
from stepseg._utils.threads import submit_in_threads
from stepseg.errors import InputError
from stepseg.files.annotations.truth import pair_names
from stepseg.files.discover import find_videos
from stepseg.files.output import replace_atomically
from stepseg.files.recording import Recording
from stepseg.files.video.cache import get_preview_path

PREVIEW_RATE = 10
TOLERANCE_SECONDS, TOLERANCE_FRACTION = 2.0, 0.05


def attach_videos(
    recordings: Sequence[Recording], video_directory: Path, progress: bool
) -> list[Recording]:
    """A recording without timestamps is spread evenly over its video's duration."""
    require_extra("video", f"{video_directory}: video", "av", "PIL")
    from stepseg.files.video.decoding import check_video

    paths = find_videos(video_directory)
    pairs = pair_names(video_directory, [x.name for x in recordings], list(paths))
    paired = []
    for recording in recordings:
        if recording.name not in pairs:
            raise InputError(f"{video_directory}: has no video named {recording.name}; add it")
        path = paths[pairs[recording.name]]
        seconds, edges = check_video(path), recording.edges
        if edges is None:
            edges = np.linspace(0, seconds, recording.n_frames + 1)
        if abs(edges[-1] - seconds) > max(TOLERANCE_SECONDS, TOLERANCE_FRACTION * seconds):
            raise InputError(
                f"{path}: lasts {seconds:.1f} s, but {recording.source} ends at {edges[-1]:.1f} s; "
                "give the features' rate as --rate"
            )
        paired.append(recording._replace(edges=edges, video_path=path))
    jobs = submit_in_threads(_write_preview, [paths[pairs[x.name]] for x in paired])
    previews = [
        job.result() for _, job in tqdm(jobs, "previews", len(paired), disable=not progress)
    ]
    return [x._replace(preview=preview) for x, preview in zip(paired, previews, strict=True)]


def _write_preview(video_path: Path) -> Path:
    from stepseg.files.video.decoding import sample_pictures
    from stepseg.files.video.previews import LONGEST_SIDE, writing_preview

    preview_path = get_preview_path(video_path, {"rate": PREVIEW_RATE})
    if not preview_path.is_file():
        frames = sample_pictures(video_path, PREVIEW_RATE, LONGEST_SIDE, [])
        with replace_atomically(preview_path) as temporary_path:
            deque(writing_preview(frames, temporary_path, PREVIEW_RATE), maxlen=0)
    return preview_path
