"""One view of the windows, packed for the device, and the runner of batches of initialisations."""

from collections.abc import Callable, Sequence
from contextlib import closing
from functools import cached_property
from typing import Any, NamedTuple

import jax
import numpy as np
from jaxtyping import Array, Float, Int
from scipy.ndimage import gaussian_filter1d

from stepseg._utils.arrays import normalise_rows
from stepseg._utils.jit import inherit_jax_config
from stepseg._utils.sequence_packing import (
    LANE_LENGTH,
    Packing,
    get_lengths,
    plan_packing,
    split_rows,
)
from stepseg._utils.threads import MAX_THREADS, submit_in_threads

SMOOTHING_SCALES = (1.25, 2.5, 5.0)  # In windows, for k-means.
_MAX_BATCH_VALUES = 200_000_000  # Initialisations × slots × states on an accelerator.


class PackedWindows(NamedTuple):
    """The packed grid, flattened. Everything is 0 in an empty slot."""

    features: Float[Array, "slots dims"]
    scatter: Float[Array, "dims dims"]  # featuresᵀ features
    mask: Float[Array, "time lanes"]
    recording_index: Int[Array, " slots"]
    is_real: Array  # For each recording; false for those that only pad the shape.


def _choose_batch_size(n_values: int) -> int:
    """An accelerator runs as many as fit in memory. A CPU runs one a thread, to suit its caches."""
    return 1 if jax.default_backend() == "cpu" else max(_MAX_BATCH_VALUES // n_values, 1)


class View:
    """Standardised features of all windows, with the recordings' lengths."""

    def __init__(
        self,
        features: Float[np.ndarray, "windows dims"],
        lengths: np.ndarray,
        clip: float,
        split_long: bool = True,
    ) -> None:
        self.features, self.lengths, self.clip = features, lengths, clip
        # A scan is sequential in time, so a long recording is cut to fill many lanes.
        longest = LANE_LENGTH - 2 if split_long else int(lengths.max())
        self.packing: Packing = plan_packing(
            [min(n - i, longest) for n in lengths for i in range(0, n, longest)]
        )

    def pack(self, values: np.ndarray) -> np.ndarray:
        return self.packing.pack(values).reshape(-1, *values.shape[1:])

    @cached_property
    def packed(self) -> PackedWindows:
        index = self.pack(np.repeat(np.arange(len(self.lengths), dtype="i4"), self.lengths))
        arrays = self.pack(self.features), self.features.T @ self.features, self.packing.mask
        return PackedWindows(*jax.device_put((*arrays, index, self.packing.is_real)))

    @cached_property
    def directions(self) -> Float[np.ndarray, "scales windows dims"]:
        """The features at each of `SMOOTHING_SCALES`, as unit vectors."""
        recordings = split_rows(self.features, self.lengths)
        return normalise_rows(
            np.array(
                [
                    np.concatenate([gaussian_filter1d(x, scale, axis=0) for x in recordings])
                    for scale in SMOOTHING_SCALES
                ]
            )
        )

    @cached_property
    def packed_directions(self) -> Float[Array, "scales slots dims"]:
        return jax.device_put(np.array([self.pack(x) for x in self.directions]))

    def unpack(self, values: np.ndarray) -> np.ndarray:
        return self.packing.unpack(values.reshape(*self.packing.shape[:2], *values.shape[1:]))

    def run_batch(
        self, function: Callable[[Any], Any], arguments: Sequence[Any], n_states: int
    ) -> list[Any]:
        """Apply ``function``, which takes a leading axis of initialisations, to the arguments."""
        size = _choose_batch_size(len(self.packed.features) * n_states)

        def run_chunk(start: int) -> Any:
            return jax.device_get(
                function(jax.tree.map(lambda *x: np.stack(x), *arguments[start : start + size]))
            )

        chunks = submit_in_threads(
            inherit_jax_config(run_chunk),
            range(0, len(arguments), size),
            MAX_THREADS if size == 1 else 1,
        )
        # Closing restores BLAS's threads, even while a notebook holds an interrupt's traceback.
        with closing(chunks):
            results = [future.result() for _, future in chunks]
        return [
            row for x in results for row in (zip(*x, strict=True) if isinstance(x, tuple) else x)
        ]


def split_views(windows: Sequence[np.ndarray], n_level_dims: int, clip: float) -> tuple[View, View]:
    """The level and texture views. Texture is smoothed, so a window of it is half the evidence."""
    level, texture = np.split(np.concatenate(windows), [n_level_dims], axis=1)
    lengths = get_lengths(windows)
    return View(level, lengths, clip), View(texture, lengths, clip / 2)
