"""Dishes named on Food-101, and false meals on Flickr8k."""

from pathlib import Path

import numpy as np

from benchmarks.lifelog_common import DATA, run
from stepseg.lifelog.food.dishes import load_dishes
from stepseg.lifelog.food.meals import read_photos
from stepseg.lifelog.food.recognise import recognise
from stepseg.lifelog.networks.encoder import ImageTextEncoder


def embedded(name: str, work: Path) -> tuple[np.ndarray, np.ndarray]:
    """The name of each photo's folder, and its vector."""
    path = work / f"{name}.npz"
    if not path.exists():
        photos, _ = read_photos(DATA / name / "images", ImageTextEncoder())
        folders = [photo.path.parent.name.replace("_", " ") for photo in photos]
        np.savez(path, folders=folders, vectors=[photo.vector for photo in photos])
    with np.load(path) as saved:
        return saved["folders"], saved["vectors"]


def measure(work: Path) -> dict:
    dishes, (truth, vectors) = load_dishes(), embedded("food101", work)
    is_food, probabilities = recognise(vectors)
    among_101 = dishes.index[(probabilities * dishes.food101.to_numpy()).argmax(axis=1)]
    return {
        "food101_right_among_101": float(np.mean(among_101 == truth)),
        "food101_right_among_all": float(np.mean(dishes.index[probabilities.argmax(1)] == truth)),
        "food101_counted_as_meals": float(is_food.mean()),
        "flickr8k_counted_as_meals": float(recognise(embedded("flickr8k", work)[1]).is_food.mean()),
        "dishes": len(dishes),
    }


if __name__ == "__main__":
    run(measure, __doc__)
