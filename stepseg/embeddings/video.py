"""Video features: appearance from an image encoder, and motion from optical flow."""

import math
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from itertools import islice
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from jaxtyping import Float, UInt8
from numpy.typing import ArrayLike
from threadpoolctl import threadpool_limits

from stepseg._utils.threads import count_usable_cores
from stepseg.embeddings.motion import compute_motion
from stepseg.errors import InputError

if TYPE_CHECKING:
    import torch

Frame = UInt8[np.ndarray, "height width 3"]
EmbedFunction = Callable[[UInt8[np.ndarray, "n height width 3"]], ArrayLike]

MIN_FEATURE_RATE = 5  # Rows a second.
FRAMES_PER_ROW = 2
PATCH_SIZE = 14
MOTION_PATCHES = 80  # Flow is in pixels, so its frame size must not depend on the encoder's.
RATE_RANGE, RESOLUTION_RANGE = (0.01, 60), (32, 1024)
MAX_WORKERS = 8
_STRIDE_RATE = 10
_BATCH_SIZE = 64


class VideoSettings(NamedTuple):
    """All that features depend on. They are cached under it, and a run stores it for `apply`."""

    model: str | EmbedFunction | None = "facebook/dinov2-small"  # A callable is stored as None.
    patches: float = 80  # The area of the encoder's input, in squares of PATCH_SIZE pixels.
    stride: float = 8  # Tenths of a second between the encoder's inputs.
    version: int = 1  # Raise it with any change to how features are computed.
    revision: str | None = None  # The weights' commit or checksum. Version 0.1.0 stored none.

    def to_stored(self) -> dict[str, object]:
        """The keys are part of the format of ``results.npz``, and the constructor reads them."""
        return {
            "model": None if callable(self.model) else self.model,
            "patches": self.patches,
            "stride": self.stride,
            "version": self.version,
        } | ({"revision": self.revision} if self.revision else {})

    @property
    def feature_rate(self) -> int:
        """Rows a second: at least one for each of the encoder's inputs."""
        return max(MIN_FEATURE_RATE, math.ceil(round(_STRIDE_RATE / self.stride, 6)))

    @property
    def frame_rate(self) -> int:
        return FRAMES_PER_ROW * self.feature_rate


def configure_encoder(
    model: str | EmbedFunction | None = None,
    *,
    rate: float | None = None,
    resolution: int | None = None,
) -> dict:
    """Choose how videos are encoded: ``read_recordings(paths, Reading(video=...))``.

    Args:
        model: the name or directory of a `transformers` image model; or a callable from uint8 RGB
            frames, n × height × width × 3, to an n × dims array. Default: facebook/dinov2-small.
        rate: frames a second that the model is given, from 0.01 to 60. Default: 1.25.
        resolution: frames keep their aspect ratio and have about ``resolution``² pixels, from 32
            to 1024. Default: 125.

    Returns:
        The ``video`` field of a `Reading`.
    """
    for name, value, (minimum, maximum) in (
        ("rate", rate, RATE_RANGE),
        ("resolution", resolution, RESOLUTION_RANGE),
    ):
        if value is not None and not minimum <= value <= maximum:
            raise InputError(f"the encoder's {name} must be {minimum} to {maximum}, got {value:g}")
    settings = {
        "model": model,
        "stride": rate and _STRIDE_RATE / rate,
        "patches": resolution and round((resolution / PATCH_SIZE) ** 2),
    }
    return {key: value for key, value in settings.items() if value is not None}


def compute_frame_size(
    width: int, height: int, patches: float, patch_size: int = PATCH_SIZE
) -> tuple[int, int]:
    """Multiples of ``patch_size`` near that aspect ratio and the area of `VideoSettings.patches`.

    >>> compute_frame_size(640, 480, 80), compute_frame_size(640, 480, 256, 16)
    ((140, 112), (256, 192))
    """
    n_patches = patches * (PATCH_SIZE / patch_size) ** 2
    n_columns = max(1, round((n_patches * width / height) ** 0.5))
    return patch_size * n_columns, patch_size * max(1, round(n_patches / n_columns))


def choose_device() -> tuple["torch.device", "torch.dtype"]:
    """The fastest device, and the narrowest float that it computes natively."""
    import torch

    torch.set_num_threads(min(count_usable_cores(), torch.get_num_threads()))
    if torch.cuda.is_available():
        return torch.device("cuda"), torch.float16
    if torch.backends.mps.is_available():
        return torch.device("mps"), torch.float16
    has_bfloat16 = torch.cpu.get_capabilities().get("avx512_bf16", False)
    return torch.device("cpu"), torch.bfloat16 if has_bfloat16 else torch.float32


@contextmanager
def open_encoder_pool(n_videos: int) -> Iterator[tuple[ThreadPoolExecutor, int]]:
    """A pool with a worker for each core, and the number of threads that each worker may use.

    One video to a core scales better than all cores to one video, since decoding overlaps too.
    """
    import torch

    n_workers = min(n_videos, count_usable_cores(), MAX_WORKERS)
    previous_threads = torch.get_num_threads()
    n_threads = min(count_usable_cores() // n_workers, previous_threads)
    pool = ThreadPoolExecutor(n_workers, "encoder", torch.set_num_threads, (n_threads,))
    try:
        with threadpool_limits(n_threads, "blas"):
            yield pool, n_threads
    finally:
        pool.shutdown(cancel_futures=True)
        torch.set_num_threads(previous_threads)


class VideoEncoder(NamedTuple):
    settings: VideoSettings
    embed_frames: EmbedFunction
    patch_size: int = PATCH_SIZE
    fixed_size: tuple[int, int] | None = None  # Of a model that accepts no other.

    def compute_input_size(self, width: int, height: int) -> tuple[int, int]:
        patches = self.settings.patches
        return self.fixed_size or compute_frame_size(width, height, patches, self.patch_size)

    def encode(
        self, frames: Iterable[Frame], resize: Callable[[Frame, tuple[int, int]], Frame]
    ) -> Float[np.ndarray, "rows dims"]:
        """Rows at ``feature_rate`` from frames at ``frame_rate``, one batch in memory at a time."""
        stride = self.settings.stride * self.settings.frame_rate / _STRIDE_RATE
        appearances, motions = [], []
        sampled_indices: list[int] = []
        last_frame: list[Frame] = []
        indexed_frames = enumerate(frames)
        while batch := list(islice(indexed_frames, _BATCH_SIZE)):
            height, width, _ = batch[0][1].shape
            inputs = []
            for index, frame in batch:
                if index == round(len(sampled_indices) * stride):
                    sampled_indices.append(index)
                    inputs.append(resize(frame, self.compute_input_size(width, height)))
            if inputs:
                appearances.append(self._embed_batch(np.stack(inputs)))
            motion_size = compute_frame_size(width, height, MOTION_PATCHES)
            resized = [resize(frame, motion_size) for _, frame in batch]
            motions.append(compute_motion(np.stack([*(last_frame or resized[:1]), *resized])))
            last_frame = resized[-1:]
        appearance, motion = np.concatenate(appearances), np.concatenate(motions)
        starts = np.arange(0, len(motion), FRAMES_PER_ROW)
        ends = np.minimum(starts[:, None] + 1 + np.arange(FRAMES_PER_ROW), len(motion) - 1)
        midpoints = starts + FRAMES_PER_ROW / 2
        columns = [np.interp(midpoints, sampled_indices, column) for column in appearance.T]
        features = np.column_stack([*columns, motion[ends].mean(axis=1)])
        # A callable's output may exceed the range of float16.
        return features.astype(np.float32 if callable(self.settings.model) else np.float16)

    def _embed_batch(self, frames: np.ndarray) -> Float[np.ndarray, "n dims"]:
        embeddings = np.asarray(self.embed_frames(frames), np.float32)
        if embeddings.ndim != 2 or len(embeddings) != len(frames):
            raise InputError(
                f"the encoder returned shape {embeddings.shape} for {len(frames)} frames; "
                "return a frames × dims array"
            )
        return embeddings
