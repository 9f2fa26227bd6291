"""Read recordings from videos, sensor logs and feature files."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from stepseg._utils.formatting import format_count
from stepseg.errors import InputError
from stepseg.files.arrays import DIMS_FIRST, find_layout, read_arrays
from stepseg.files.discover import ARRAYS, TABLES, VIDEOS, find_recordings
from stepseg.files.limits import check_count, check_memory
from stepseg.files.output import file_name
from stepseg.files.recording import Reading, Recording, check_rate, name_parts
from stepseg.files.video.extracted import is_extracted, read_extracted

MAX_NAME_BYTES = 240


class Inputs(NamedTuple):
    recordings: list[Recording]
    reading: Reading  # What was chosen, for reading new recordings alike.
    notes: list[str]

    @property
    def features(self) -> dict[str, np.ndarray]:
        """The argument of `StepSegmenter.fit` and `predict`."""
        return {recording.source: recording.features for recording in self.recordings}


def read_recordings(
    inputs: Sequence[str | Path],
    reading: Reading | None = None,
    *,
    video_directory: str | Path | None = None,
    progress: bool = False,
    on_names: Callable[[list[str]], object] = lambda names: None,
) -> Inputs:
    """Read every recording in the given files and directories, as `stepseg segment` does.

    Args:
        inputs: paths of videos, tables, arrays, or directories of them.
        reading: the command's reading options, as a `Reading`.
        video_directory: videos named like the recordings, for the report to play.
        progress: whether to show a progress bar while videos are encoded.
        on_names: called with the recordings' names once every file is checked, and before any
            video is encoded.

    Returns:
        ``recordings``; ``features``, the argument of `StepSegmenter.fit`; the ``reading`` that was
        chosen; and ``notes`` on what was used and excluded.
    """
    reading = reading or Reading()
    check_rate(reading.rate)
    paths, ignored_paths = find_recordings([Path(given) for given in inputs])
    check_count(len(paths))
    videos, arrays, tables = (
        {name: path for name, path in paths.items() if path.suffix.lower() in kind}
        for kind in (VIDEOS, ARRAYS, (*TABLES, ""))
    )
    is_fitted = reading.n_dims is not None
    if not tables and (reading.columns or reading.ignore) and not is_fitted:
        raise InputError("--columns and --ignore choose columns of tables, and no input is a table")
    # With --rate, extracted features are read as plain arrays.
    extracted = {name: x for name, x in arrays.items() if not reading.rate and is_extracted(x)}
    if videos and is_fitted and not reading.video:
        raise InputError(
            f"{min(videos.values())}: is a video, but the model was not fitted on videos"
        )
    if reading.video or videos or extracted:
        if reading.rate is not None:
            raise InputError("videos carry their own clock; leave out --rate")
        if others := [path for name, path in paths.items() if name not in (videos or extracted)]:
            raise InputError(
                f"{others[0]}: is not a video, and this run is of videos; leave it out"
            )
    if videos:
        from stepseg.files.video.cache import read_videos

        result = Inputs(*read_videos(videos, reading, progress, on_names), [])
    else:
        result = (
            Inputs(*read_extracted(extracted, reading), [])
            if extracted
            else _read_numbers(arrays, tables, reading)
        )
        on_names([recording.name for recording in result.recordings])
    if video_directory:
        from stepseg.files.video.pairing import attach_videos

        recordings = attach_videos(result.recordings, Path(video_directory), progress)
        result = result._replace(recordings=recordings)
    if ignored_paths:
        reason = "beside the videos" if videos else "that stepseg cannot read"
        file_count = format_count(len(ignored_paths), "file")
        result.notes.append(f"Left out {file_count} {reason}, such as {ignored_paths[0]}.")
    n_dims = result.recordings[0].features.shape[1]
    return result._replace(reading=result.reading._replace(n_dims=n_dims))


def _read_numbers(
    arrays: Mapping[str, Path], tables: Mapping[str, Path], reading: Reading
) -> Inputs:
    check_memory([*arrays.values(), *tables.values()])
    is_only_file = len(arrays) + len(tables) == 1
    recordings: list[Recording] = []
    notes: list[str] = []
    matrices = _read_arrays(arrays, reading.key, is_only_file)
    if tables:
        from stepseg.files.sensors.logs import read_logs  # pandas is slow to import.

        recordings, bare, reading, notes = read_logs(tables, reading, is_only_file)
        matrices += bare
        del bare
    check_count(len(recordings) + len(matrices))
    known_dims = reading.n_dims or (recordings[0].features.shape[1] if recordings else None)
    layout = reading.layout or find_layout(
        {matrix.source: matrix.features.shape for matrix in matrices}, known_dims
    )
    if layout == DIMS_FIRST and matrices:
        notes.append("Read the arrays as dims × frames.")
    while matrices:  # Each is freed as it is transposed, or memory would have to hold two copies.
        recordings.append(_as_frames(matrices.pop(), layout))
    recordings.sort(key=lambda recording: (recording.name, recording.source))
    check_names(recordings)
    if reading.rate:
        recordings = [_at_rate(r, reading.rate, reading.model_rate) for r in recordings]
    chosen = reading._replace(model_rate=reading.model_rate or reading.rate)
    return Inputs(recordings, chosen, notes)


def _read_arrays(paths: Mapping[str, Path], key: str | None, is_only_file: bool) -> list[Recording]:
    recordings = []
    for name, path in paths.items():
        arrays = read_arrays(path, key)
        names = name_parts(name, list(arrays), is_only_file)
        for (whole_name, part), values in zip(names, arrays.values(), strict=True):
            if values.ndim == 0:
                raise InputError(f"{path}: holds a single value; save a frames × dims array")
            recordings.append(Recording(whole_name, path, values, part=part))
    return recordings


def _as_frames(matrix: Recording, layout: str) -> Recording:
    values = matrix.features
    if values.ndim == 1:
        values = values[:, None]
    elif layout == DIMS_FIRST and values.ndim == 2:
        values = np.ascontiguousarray(values.T)
    n_missing = int(np.count_nonzero(np.isnan(values))) if values.dtype.kind == "f" else 0
    return matrix._replace(features=values, n_missing=n_missing)


def _at_rate(recording: Recording, rate: float, model_rate: float | None) -> Recording:
    recording = recording._replace(edges=np.arange(recording.n_frames + 1) / rate)
    if model_rate in (None, rate) or recording.features.ndim > 2 or not recording.n_frames:
        return recording
    from stepseg.files.sensors.timestamps import to_rate

    features, rows = to_rate(recording.features, np.full(recording.n_frames, 1 / rate), model_rate)
    return recording._replace(features=features, rows=rows)


def check_names(recordings: Sequence[Recording]) -> None:
    """Each name must serve as the name of a file of labels."""
    taken: dict[str, Recording] = {}
    for recording in recordings:
        name = file_name(recording.name)
        if (other := taken.setdefault(name, recording)) is not recording:
            raise InputError(f"{recording.source}: has the same name as {other.source}; rename one")
        if max(len(part.encode()) for part in name.split("/")) > MAX_NAME_BYTES:
            raise InputError(f"{recording.source}: its name is too long for a file; shorten it")
