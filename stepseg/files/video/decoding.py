"""Take upright pictures from a video by their timestamps."""

import heapq
from collections import defaultdict, deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import av
import numpy as np
from av.container import InputContainer
from av.video.reformatter import VideoReformatter
from av.video.stream import VideoStream

from stepseg.errors import InputError

MAX_HOURS = 24
_REORDERED = 4  # AVI stamps frames in decoding order, so a frame's time may come this much later.
_USUAL_RATE = 25
# PyAV 18, the last for Python 3.11, must be told to bear with titles that are not UTF-8.
_LENIENT: dict = {"metadata_errors": "replace"} if av.__version__.startswith("18.") else {}


@contextmanager
def open_video(path: Path) -> Iterator[tuple[InputContainer, VideoStream]]:
    with path.open("rb"):  # A file that cannot be opened is not reported as a damaged one.
        pass
    try:
        # Only local files: a playlist with a video's name must not reach the network.
        options = {"protocol_whitelist": "file"}
        with av.open(str(path.absolute()), options=options, **_LENIENT) as container:
            stream = container.streams.best("video")
            if not isinstance(stream, VideoStream) or stream.codec_context is None:
                raise InputError(f"{path}: holds no video that can be decoded; leave it out")
            yield container, stream
    except av.FFmpegError as error:
        raise InputError(
            f"{path}: is not a whole video ({error.strerror}); copy it again, or leave it out"
        ) from error


def check_video(path: Path) -> float:
    """The video's seconds, after reading every packet and decoding the first frame."""
    with open_video(path) as (container, stream):
        has_frame, is_cut, first, last = False, False, np.inf, -np.inf
        for packet in container.demux():
            if packet.stream is stream:
                has_frame = has_frame or bool(packet.decode())
                is_cut = is_cut or packet.is_corrupt
            if (stamp := packet.dts if packet.pts is None else packet.pts) is not None:
                first = min(first, float(stamp * packet.time_base))
                last = max(last, float((stamp + (packet.duration or 0)) * packet.time_base))
        stated = (container.duration or 0) / av.time_base
    if not has_frame:
        raise InputError(f"{path}: has no frames; leave it out")
    if is_cut or -np.inf < last < 0.9 * stated - 1:
        raise InputError(f"{path}: is cut short or damaged; copy it again, or leave it out")
    if last - first > MAX_HOURS * 3600:
        raise InputError(f"{path}: lasts over {MAX_HOURS} hours; cut it into shorter recordings")
    return max(last - first, 0.0)


def read_frame_size(path: Path) -> tuple[int, int]:
    """Width and height, before any rotation."""
    with open_video(path) as (container, stream):
        frame = next(container.decode(stream))
        return frame.width, frame.height


def sample_pictures(
    path: Path, rate: float, longest_side: int, times: list[float], n_threads: int = 1
) -> Iterator[np.ndarray]:
    """The RGB picture on show at each tick of ``rate``. ``times`` gets each frame's start."""
    with open_video(path) as (container, stream):
        stream.thread_type, stream.thread_count = "AUTO", n_threads
        scaler, n_ticks = VideoReformatter(), 0
        for frame, start, end in _timed_frames(container, stream):
            if not times:
                size = fit_size(frame.width, frame.height, longest_side)
                turns = round(frame.rotation / 90)
            times.append(start)
            picture = None
            # Stamps are often rounded to milliseconds, so a tick may fall just before its frame.
            while n_ticks / rate + 1e-3 < end or n_ticks == 0:
                if picture is None:
                    small = scaler.reformat(frame, *size, "rgb24", interpolation="AREA", threads=1)
                    picture = np.ascontiguousarray(np.rot90(small.to_ndarray(), turns))
                n_ticks += 1
                yield picture
        times.append(end)


def fit_size(width: int, height: int, longest_side: int) -> tuple[int, int]:
    """Even sides, which video encoders need."""
    scale = longest_side / max(width, height) / 2
    return 2 * max(1, round(width * scale)), 2 * max(1, round(height * scale))


def _timed_frames(
    container: InputContainer, stream: VideoStream
) -> Iterator[tuple[av.VideoFrame, float, float]]:
    """Each frame with its start and end, in seconds from the first."""
    period = 1 / float(stream.average_rate or stream.guessed_rate or _USUAL_RATE)
    frames: deque[av.VideoFrame] = deque()
    stamps: list[float] = []
    origin, stamp, start = None, -period, 0.0

    def take() -> tuple[av.VideoFrame, float, float]:
        nonlocal origin, start
        earliest = heapq.heappop(stamps)
        origin = earliest if origin is None else origin
        began, start = start, max(start, (stamps[0] if stamps else earliest + period) - origin)
        return frames.popleft(), began, start

    for frame in container.decode(stream):
        stamp = stamp + period if frame.time is None else frame.time
        frames.append(frame)
        heapq.heappush(stamps, stamp)
        if len(frames) > _REORDERED:
            yield take()
    while frames:
        yield take()


def make_resizer() -> Callable[[np.ndarray, tuple[int, int]], np.ndarray]:
    """A function for one thread. It keeps a scaler for each size, since building one is slow."""
    scalers: dict[tuple[int, int], VideoReformatter] = defaultdict(VideoReformatter)

    def resize(pixels: np.ndarray, size: tuple[int, int]) -> np.ndarray:
        frame = av.VideoFrame.from_ndarray(pixels, format="rgb24")
        return scalers[size].reformat(frame, *size, interpolation="AREA", threads=1).to_ndarray()

    return resize
