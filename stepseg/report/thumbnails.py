"""Choose typical frames of each step."""

from collections.abc import Sequence

import numpy as np

from stepseg.files.recording import Recording
from stepseg.files.video.previews import jpeg_at

N_THUMBNAILS = 4


def select_thumbnails(
    recordings: Sequence[Recording], labels: Sequence[np.ndarray]
) -> dict[int, list[tuple[int, float, bytes]]]:
    """For each label, the frames nearest its mean features: a recording, its time and a JPEG.

    ``labels`` has one for each row of features. No recording gives a step more than one frame.
    """
    n_labels = 1 + max(path.max() for path in labels)
    sums = np.zeros((n_labels, recordings[0].features.shape[1]), np.float32)
    for recording, path in zip(recordings, labels, strict=True):
        sums += (np.arange(n_labels)[:, None] == path) @ _standardise(recording)
    means = sums / np.bincount(np.concatenate(labels)).clip(1)[:, None]

    nearest: dict[int, list[tuple[float, int, int]]] = {}
    for index, (recording, path) in enumerate(zip(recordings, labels, strict=True)):
        rows = _standardise(recording)
        # By angle, since the frames nearest in distance are those in which nothing happens.
        fit = np.einsum("rd,rd->r", rows, means[path]) / (np.linalg.norm(rows, axis=1) + 1e-6)
        fit, path = recording.by_frame(fit), recording.by_frame(path)
        for label in np.unique(path).tolist():
            frame = int(np.where(path == label, fit, -np.inf).argmax())
            nearest.setdefault(label, []).append((-fit[frame], index, frame))
    return {
        label: [
            _read_thumbnail(recordings, index, frame)
            for _, index, frame in sorted(frames)[:N_THUMBNAILS]
        ]
        for label, frames in nearest.items()
    }


def _standardise(recording: Recording) -> np.ndarray:
    features = recording.features.astype(np.float32)
    return (features - features.mean(axis=0)) / (features.std(axis=0) + 1e-3)


def _read_thumbnail(
    recordings: Sequence[Recording], index: int, frame: int
) -> tuple[int, float, bytes]:
    preview, edges = recordings[index].preview, recordings[index].edges
    assert preview is not None and edges is not None
    seconds = float(edges[frame] + edges[frame + 1]) / 2
    return index, seconds, jpeg_at(preview, seconds)
