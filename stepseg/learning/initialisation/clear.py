"""A start for the paper's rounds on clearly separated steps, where an equal split can mislead."""

import numpy as np
from jaxtyping import Float, Int

from stepseg._utils.sequence_packing import get_lengths, split_rows
from stepseg.embeddings.frames import average_rows
from stepseg.inference.central_order import estimate_central_order

_BLOCKS_PER_RECORDING, _SAMPLE_SIZE = 128, 4096
_MIN_AGREEMENT = 0.95


def find_clear_labels(
    recordings: list[Float[np.ndarray, "frames dims"]], n_steps: int, seed: int
) -> list[Int[np.ndarray, " frames"]] | None:
    """Labels from k-means, if they already fit the paper's model of one segment for each step.

    Steps are numbered in their central order. Clusters of whole recordings do not count.
    """
    from sklearn.cluster import KMeans

    sizes = -(-get_lengths(recordings) // _BLOCKS_PER_RECORDING)
    blocks = list(map(average_rows, recordings, sizes))
    rows = np.concatenate(blocks)
    sample = np.unique(np.random.default_rng(seed).permutation(rows)[:_SAMPLE_SIZE], axis=0)
    if len(sample) <= n_steps:
        return None
    kmeans = KMeans(n_steps, n_init=5, random_state=seed % 2**32).fit(sample)
    clusters = split_rows(kmeans.predict(rows), get_lengths(blocks))
    times = np.array(
        [
            [np.median(np.flatnonzero(z == k)) if k in z else np.inf for k in range(n_steps)]
            for z in clusters
        ]
    )
    paths = [z[np.argsort(row[z], kind="stable")] for z, row in zip(clusters, times, strict=True)]
    agreement = np.mean(np.concatenate(paths) == np.concatenate(clusters))
    if agreement < _MIN_AGREEMENT or np.isfinite(times).mean() <= 0.5:
        return None
    positions = np.argsort(estimate_central_order(times))
    return [
        positions[path][np.arange(len(recording)) // size]
        for path, recording, size in zip(paths, recordings, sizes, strict=True)
    ]
