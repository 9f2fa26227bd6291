"""Accuracy and cost of video encoders and resolutions, on JIGSAWS knot tying.

The videos are decoded once and held in memory (3 GB), so the seconds exclude decoding.
"""

import json
import sys
import time

import numpy as np

from benchmarks.common import DATA, LABELS_ONLY, SEEDS, fit, make_parser, show, use_one_core
from stepseg.embeddings.video import VideoSettings, configure_encoder
from stepseg.files.annotations.truth import by_frame, find_truth
from stepseg.files.discover import find_recordings
from stepseg.files.video.decoding import make_resizer, sample_pictures
from stepseg.files.video.pretrained import load_encoder
from stepseg.files.video.previews import LONGEST_SIDE
from stepseg.metrics import score

DATASET = DATA / "knot-tying-video"
N_STEPS = 7
ENCODERS = (
    "facebook/dinov2-small@125",
    "microsoft/resnet-18@125",
    "facebook/dinov2-small@84",
    "microsoft/resnet-50@125",
    "microsoft/resnet-18@224",
    "google/vit-base-patch16-224@96",
    "facebook/dinov2-small@168",
    "google/siglip2-base-patch16-224@96",
)


def decode_videos(settings):
    """Each video's sampled frames, the feature row of each source frame, and the true labels."""
    paths, _ = find_recordings([DATASET])
    annotations = find_truth(DATASET, list(paths))
    for name, path in paths.items():
        edges = []
        frames = list(sample_pictures(path, settings.frame_rate, LONGEST_SIDE, edges))
        truth, _ = by_frame(annotations[name], len(edges) - 1, np.array(edges))
        yield frames, ((np.array(edges[:-1]) + 1e-3) * settings.feature_rate).astype(int), truth


def measure_encoder(specification, videos):
    model, _, resolution = specification.rpartition("@")
    encoder = load_encoder(VideoSettings(**configure_encoder(model, resolution=int(resolution))))
    frames, row_indices, truth = zip(*videos, strict=True)
    start = time.process_time()
    features = [encoder.encode(video, make_resizer()) for video in frames]
    seconds = time.process_time() - start
    scores = []
    for seed in SEEDS:
        labels = fit(features, N_STEPS, random_state=seed, **LABELS_ONLY).labels_
        predicted = [x.take(rows, mode="clip") for x, rows in zip(labels, row_indices, strict=True)]
        scores.append(score(predicted, truth))
    return {
        "mof": np.mean([x.mof for x in scores]),
        "miou": np.mean([x.miou for x in scores]),
        "miou_sd": np.std([x.miou for x in scores], ddof=1),
        "cpu_seconds": seconds,
    }


def main():
    parser = make_parser(__doc__)
    parser.add_argument("--encoders", nargs="+", default=ENCODERS, metavar="MODEL@RESOLUTION")
    args = parser.parse_args()
    use_one_core()
    videos, rows = list(decode_videos(VideoSettings())), {}
    for specification in args.encoders:
        rows[specification] = measure_encoder(specification, videos)
        print(specification, json.dumps(rows[specification]), file=sys.stderr)
    show({"encoders": rows}, args.json)


if __name__ == "__main__":
    main()
