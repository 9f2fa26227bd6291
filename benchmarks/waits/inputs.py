"""The generated inputs of `benchmarks.waits`. Each function fills a folder, at one of two sizes."""

import numpy as np

from stepseg.cli import main
from stepseg.files.annotations.labels import write_labels
from stepseg.synthetic import generate

FITTED = {"small": (20, 600, 16, 6), "large": (60, 2000, 64, 8)}  # Recordings, frames, dims, K.
SHORT = {"small": (5, 200, 16, 4), "large": (10, 1000, 32, 4)}  # For the slower models.
LABELLED = {"small": FITTED["small"], "large": (1700, 2000, 64, 18)}
SHAPES = {"features": FITTED, "fitted": FITTED, "short": SHORT, "labelled": LABELLED}
VIDEOS = {"small": (3, 6), "large": (6, 30)}  # Videos, and seconds each.
PHOTOS = {"small": 2, "large": 20}
WEIGHTS = {"small": (1, 90), "large": (10, 730)}  # People and days.


def describe(name, size):
    if name in SHAPES:
        return "{:,} × {:,} × {}, K = {}".format(*SHAPES[name][size])
    if name == "videos":
        return "{} videos of {} s".format(*VIDEOS[size])
    if name == "weights":
        return "{} × {} days".format(*WEIGHTS[size])
    if (name, size) == ("archive", "large"):
        return "200,000 photos"
    return f"{PHOTOS[size]} photos"


def _recordings(folder, n_recordings, n_frames, n_dims, n_steps):
    data = generate(n_recordings, n_steps, n_frames=n_frames, n_dims=n_dims, noise=2.0)
    (folder / "features").mkdir()
    names = [f"action_{step}" for step in range(n_steps)]
    for index, (frames, labels) in enumerate(zip(*data, strict=True)):
        np.save(folder / "features" / f"{index:04}.npy", frames)
        write_labels(folder / "truth" / f"{index:04}.txt", labels, names)
    return data.labels


def _stepseg(*arguments):
    if main([str(argument) for argument in arguments]):
        raise RuntimeError(f"stepseg {arguments[0]} failed")


def features(folder, size):
    _recordings(folder, *FITTED[size])


def short(folder, size):
    _recordings(folder, *SHORT[size])


def fitted(folder, size):
    features(folder, size)
    _stepseg("segment", folder, "--steps", FITTED[size][-1], "--out", folder / "run")


def labelled(folder, size):
    """A run that takes the truth for its labels, since fitting one this large takes minutes."""
    np.savez(folder / "labels.npz", *_recordings(folder, *LABELLED[size]))
    write_report(folder, folder / "run")


def write_report(folder, out):
    """All that `segment` does but fit."""
    from stepseg.draws import to_label_draws
    from stepseg.estimator.fitting import Segmentation
    from stepseg.files.output import replacing
    from stepseg.files.recording import Reading
    from stepseg.files.recordings import read_recordings
    from stepseg.files.run import ENTRIES
    from stepseg.run_writer import build_report, write_run_files

    inputs = read_recordings([folder], Reading(rate=15))
    labels = list(np.load(folder / "labels.npz").values())
    n_steps = int(max(map(np.max, labels))) + 1
    segmentations = [
        Segmentation(np.eye(n_steps, dtype=np.float32)[z], to_label_draws(z)) for z in labels
    ]
    report = build_report(inputs, segmentations, list(map(str, range(n_steps))), n_steps, {})
    with replacing(out, ENTRIES) as scratch:
        write_run_files(scratch, out, report)


def _scene(rng, height=480, width=640):
    from PIL import Image

    coarse = Image.fromarray(rng.integers(0, 256, (12, 16, 3), np.uint8))
    return coarse.resize((width, height), Image.Resampling.BICUBIC)


def videos(folder, size):
    """Three scenes, each drifting at its own speed, at 640 × 480 and 30 frames a second."""
    import av

    rng, (n_videos, seconds) = np.random.default_rng(0), VIDEOS[size]
    scenes = [np.asarray(_scene(rng)) for _ in range(3)]
    for index in range(n_videos):
        steps = np.repeat(range(3), rng.multinomial(30 * seconds, rng.dirichlet([20] * 3)))
        with av.open(str(folder / f"{index}.mp4"), "w") as container:
            stream = container.add_stream("libx264", 30, options={"preset": "ultrafast"})
            stream.height, stream.width = scenes[0].shape[:2]
            for frame, step in enumerate(steps):
                picture = np.roll(scenes[step], frame * (step + 1), axis=1)
                container.mux(stream.encode(av.VideoFrame.from_ndarray(picture, "rgb24")))
            container.mux(stream.encode())


def photos(folder, size):
    rng = np.random.default_rng(0)
    for index in range(PHOTOS[size]):
        _scene(rng, 768, 1024).save(folder / f"20240105_18{index:02}00_000.jpg")


def archive(folder, size):
    if size == "large":
        from benchmarks import lifelog_server

        lifelog_server.generate(folder / "life.db")
    else:
        photos(folder, size)
        _stepseg("lifelog", "index", folder, "--db", folder / "life.db", "--no-ocr")


def weights(folder, size):
    rng, (n_people, n_days) = np.random.default_rng(0), WEIGHTS[size]
    days, lines = np.datetime64("2022-01-01") + np.arange(n_days), ["person,date,weight_kg"]
    for person in range(n_people):
        kg = rng.normal(75, 8) + rng.normal(0, 0.08, n_days).cumsum() + rng.normal(0, 0.4, n_days)
        lines += [f"p{person},{day},{value:.1f}" for day, value in zip(days, kg, strict=True)]
    (folder / "weight.csv").write_text("\n".join(lines))
