"""Decode videos into their features, timestamps and previews, several at a time."""

import threading
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import as_completed
from pathlib import Path

import numpy as np

from stepseg.embeddings.video import VideoEncoder, open_encoder_pool
from stepseg.files.output import replace_atomically
from stepseg.files.video.decoding import make_resizer, read_frame_size, sample_pictures
from stepseg.files.video.previews import LONGEST_SIDE, writing_preview


def encode_videos(
    video_paths: Mapping[Path, Path],
    encoder: VideoEncoder,
    on_second: Callable[[], object],
    on_result: Callable[[Path, np.ndarray, np.ndarray], None],
) -> None:
    """Write a preview at each key of ``video_paths``, and call ``on_result(key, features, edges)``.

    An error or an interrupt stops every worker at its next frame.
    """
    rate, is_stopped = encoder.settings.frame_rate, threading.Event()

    def iterate_frames(path: Path, preview_path: Path, edges: list[float]) -> Iterator[np.ndarray]:
        longest_side = max(LONGEST_SIDE, *encoder.compute_input_size(*read_frame_size(path)))
        frames = sample_pictures(path, rate, longest_side, edges, n_threads)
        for frame_count, frame in enumerate(writing_preview(frames, preview_path, rate), start=1):
            if is_stopped.is_set():
                raise InterruptedError
            if frame_count % rate == 0:
                on_second()
            yield frame

    def encode_video(preview_path: Path) -> None:
        edges: list[float] = []
        with replace_atomically(preview_path) as temporary_path:
            frames = iterate_frames(video_paths[preview_path], temporary_path, edges)
            features = encoder.encode(frames, make_resizer())
        on_result(preview_path, features, np.array(edges))

    # A caller's function may not be thread-safe.
    max_workers = 1 if callable(encoder.settings.model) else len(video_paths)
    with open_encoder_pool(max_workers) as (pool, n_threads):
        try:
            for future in as_completed([pool.submit(encode_video, key) for key in video_paths]):
                future.result()
        finally:
            is_stopped.set()
