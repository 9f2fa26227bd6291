"""Videos as recordings. Features are cached by content, so an interrupted run resumes."""

import hashlib
import zipfile
from collections.abc import Callable, Mapping
from pathlib import Path

import numpy as np
import platformdirs
from tqdm import tqdm

from stepseg._utils.optional_dependencies import require_extra
from stepseg.embeddings.video import VideoEncoder, VideoSettings
from stepseg.errors import InputError
from stepseg.files.output import replace_atomically
from stepseg.files.recording import Reading, Recording, make_video_recording
from stepseg.files.video.pretrained import load_encoder, pin_revision


def read_videos(
    paths: Mapping[str, Path],
    reading: Reading,
    progress: bool,
    on_names: Callable[[list[str]], object],
) -> tuple[list[Recording], Reading]:
    first_path = next(iter(paths.values()))
    require_extra("video", f"{first_path}: video", "av", "torch", "transformers")
    from stepseg.files.video.decoding import check_video
    from stepseg.files.video.extraction import encode_videos

    settings = VideoSettings(**reading.video or {})
    if settings.version != VideoSettings().version:
        raise InputError("the model was fitted on another version's video features; fit it again")
    if settings.model is None:
        raise InputError(
            f"{first_path}: the fit's encoder was a Python callable, which is never stored; "
            "encode the videos with it, and apply the run to the output of write_features"
        )
    # Nothing identifies a callable's weights, so only its previews are kept.
    is_cached = not callable(settings.model)
    settings = pin_revision(settings) if is_cached else settings
    previews = {path: get_preview_path(path, settings.to_stored()) for path in paths.values()}
    results = {x: result for x in previews.values() if (result := _load_result(x))}
    pending = {preview: path for path, preview in previews.items() if preview not in results}
    seconds = {preview: check_video(path) for preview, path in pending.items()}
    on_names(list(paths))

    def store_result(preview: Path, features: np.ndarray, edges: np.ndarray) -> None:
        results[preview] = features, edges
        if is_cached:
            with replace_atomically(preview.with_suffix(".npz")) as temporary_path:
                np.savez(temporary_path, features=features, edges=edges)

    if pending:
        model = settings.model
        encoder = VideoEncoder(settings, model) if callable(model) else load_encoder(settings)
        longest_first = {x: pending[x] for x in sorted(pending, key=lambda x: -seconds[x])}
        total = round(sum(seconds.values()))
        with tqdm(desc="encoding", total=total, unit=" s of video", disable=not progress) as bar:
            encode_videos(longest_first, encoder, bar.update, store_result)

    recordings = []
    for name, path in paths.items():
        features, edges = results[previews[path]]
        recording = make_video_recording(name, path, features, edges, settings.feature_rate)
        recordings.append(recording._replace(video_path=path, preview=previews[path]))
    return recordings, reading._replace(
        video=settings.to_stored(), model_rate=settings.feature_rate
    )


def get_preview_path(video_path: Path, settings: Mapping[str, object]) -> Path:
    """The cache entry for this content and ``settings``. Any features have the suffix .npz."""
    cache_directory = platformdirs.user_cache_path("stepseg") / "video"
    cache_directory.mkdir(0o700, parents=True, exist_ok=True)
    with video_path.open("rb") as file:
        digest = hashlib.file_digest(file, "sha256")
    values = [float(x) if isinstance(x, int) else x for x in settings.values()]  # 8 is 8.0.
    digest.update(repr(values).encode())
    return cache_directory / f"{digest.hexdigest()[:32]}.webm"


def _load_result(preview: Path) -> tuple[np.ndarray, np.ndarray] | None:
    try:
        with np.load(preview.with_suffix(".npz")) as archive:
            return (archive["features"], archive["edges"]) if preview.is_file() else None
    except (OSError, ValueError, KeyError, EOFError, zipfile.BadZipFile):
        return None
