"""The feature files of `stepseg extract`. Reading them needs no video library."""

import zipfile
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from stepseg._utils.serialisation import read_archive, write_archive
from stepseg.embeddings.video import VideoSettings
from stepseg.errors import InputError
from stepseg.files.output import file_name, replacing
from stepseg.files.recording import Reading, Recording, make_video_recording

FORMAT = 1


def get_feature_file_name(recording_name: str) -> str:
    return f"{file_name(recording_name)}.npz"


def write_features(
    output_directory: str | Path, recordings: Sequence[Recording], reading: Reading
) -> None:
    """Write ``<recording>.npz`` for each video, as `stepseg extract` does.

    Args:
        output_directory: where to write. Files that stepseg did not write are never replaced.
        recordings: the ``recordings`` that `read_recordings` returned for videos.
        reading: the ``reading`` that it returned.
    """
    if reading.video is None:
        raise InputError(f"{recordings[0].source}: is not a video; give only videos")
    rate = VideoSettings(**reading.video).feature_rate
    files = {get_feature_file_name(recording.name): recording for recording in recordings}
    with replacing(Path(output_directory), files) as temporary_directory:
        for name, recording in files.items():
            arrays = {
                "features": recording.features,
                "timestamps": np.arange(len(recording.features)) / rate,
                "frame_edges": recording.edges,
            }
            (temporary_directory / name).parent.mkdir(parents=True, exist_ok=True)
            write_archive(temporary_directory / name, FORMAT, {"video": reading.video}, arrays)


def is_extracted(path: Path) -> bool:
    if path.suffix != ".npz":
        return False
    try:
        with zipfile.ZipFile(path) as archive:
            return {"header.npy", "frame_edges.npy"} <= set(archive.namelist())
    except zipfile.BadZipFile:  # `read_arrays` reports it.
        return False


def read_extracted(paths: Mapping[str, Path], reading: Reading) -> tuple[list[Recording], Reading]:
    """The recordings that the videos would give. All must share the settings of ``reading``."""

    def decode(header: dict, arrays: dict) -> tuple[VideoSettings, np.ndarray, np.ndarray]:
        return VideoSettings(**header["video"]), arrays["features"], arrays["frame_edges"]

    recordings, expected = [], VideoSettings(**reading.video) if reading.video else None
    for name, path in paths.items():
        settings, features, edges = read_archive(
            path, FORMAT, decode, "is damaged; extract it again"
        )
        expected = expected or settings
        expected = expected._replace(revision=expected.revision or settings.revision)
        if settings != expected:
            raise InputError(
                f"{path}: has other encoder settings than the fit, the options or the other "
                "files; extract every video with the same --encoder options"
            )
        recordings.append(make_video_recording(name, path, features, edges, settings.feature_rate))
    return recordings, reading._replace(
        video=settings.to_stored(), model_rate=settings.feature_rate
    )
