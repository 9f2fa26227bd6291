"""Which way each part of a frame moves: Lucas-Kanade flow, averaged over a pyramid of grids."""

import numpy as np
from jaxtyping import Float, UInt8
from scipy.ndimage import uniform_filter

GRIDS = (2, 3, 4, 6)
WINDOW = 7  # Pixels, at half size.
FLATNESS = 10.0  # A squared gradient well under this is noise, and its flow is pulled to 0.
GAIN = 20.0  # Flow under 1 / GAIN pixels counts linearly, and larger flow by its logarithm.
_LUMA = np.array([0.3, 0.59, 0.11], np.float32)


def compute_motion(
    frames: UInt8[np.ndarray, "n height width 3"],
) -> Float[np.ndarray, "n-1 dims"]:
    """For each frame and the next, the rightward and then the downward flow in every cell."""
    n, height, width, _ = frames.shape
    grey = _average_over_grid(frames @ _LUMA, height // 2, width // 2)
    down, right = np.gradient((grey[1:] + grey[:-1]) / 2, axis=(1, 2))
    difference = np.diff(grey, axis=0)
    products = [right * right + FLATNESS, down * down + FLATNESS, right * down]
    products += [right * difference, down * difference]
    xx, yy, xy, xt, yt = uniform_filter(products, WINDOW, axes=(2, 3))
    flow = np.stack([xy * yt - yy * xt, xy * xt - xx * yt], axis=1) / (xx * yy - xy**2)[:, None]
    cells = [_average_over_grid(flow, size, size).reshape(n - 1, 2, size**2) for size in GRIDS]
    return np.arcsinh(GAIN * np.concatenate(cells, axis=2)).reshape(n - 1, -1)


def _average_over_grid(images: np.ndarray, rows: int, columns: int) -> np.ndarray:
    return (
        _compute_overlaps(images.shape[-2], rows)
        @ images
        @ _compute_overlaps(images.shape[-1], columns).T
    )


def _compute_overlaps(n_pixels: int, n_cells: int) -> Float[np.ndarray, "cells pixels"]:
    edges, pixels = np.linspace(0, n_pixels, n_cells + 1)[:, None], np.arange(n_pixels)
    overlaps = (np.minimum(edges[1:], pixels + 1) - np.maximum(edges[:-1], pixels)).clip(0)
    return (overlaps * n_cells / n_pixels).astype(np.float32)
