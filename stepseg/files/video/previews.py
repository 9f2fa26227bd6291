"""Small copies of videos for the report, since browsers play few of the formats people record."""

import io
from collections.abc import Iterable, Iterator
from pathlib import Path

import av
import numpy as np
from av.video.reformatter import VideoReformatter

from stepseg.files.video.decoding import fit_size, open_video

LONGEST_SIDE = 256
_QUICK = {"deadline": "realtime", "cpu-used": "8", "crf": "42", "b": "0", "lag-in-frames": "0"}
_KEY_FRAME_SECONDS = 10


def writing_preview(pictures: Iterable[np.ndarray], path: Path, rate: int) -> Iterator[np.ndarray]:
    """Pass the pictures on, and write them to ``path`` as WebM."""
    with av.open(str(path), "w", format="webm") as container:
        stream = container.add_stream("libvpx-vp9", rate, options=_QUICK)
        stream.thread_count, stream.gop_size = 1, _KEY_FRAME_SECONDS * rate
        converter = VideoReformatter()
        for index, picture in enumerate(pictures):
            if index == 0:
                size = fit_size(picture.shape[1], picture.shape[0], LONGEST_SIDE)
                stream.width, stream.height = size
            frame = av.VideoFrame.from_ndarray(picture, format="rgb24")
            frame = converter.reformat(frame, *size, "yuv420p", threads=1)
            frame.pts = index
            container.mux(stream.encode(frame))
            yield picture
        container.mux(stream.encode())


def jpeg_at(preview: Path, seconds: float) -> bytes:
    with open_video(preview) as (container, stream):
        container.seek(int(seconds * av.time_base))
        for frame in container.decode(stream):
            if frame.time >= seconds:
                break
        jpeg = io.BytesIO()
        frame.to_image().save(jpeg, "JPEG", quality=80)
    return jpeg.getvalue()
