"""From a folder of photos to meals, each counted once."""

from collections.abc import Sequence
from datetime import datetime, timedelta
from pathlib import Path
from typing import NamedTuple

import numpy as np
from jaxtyping import Float
from tqdm import tqdm

from stepseg._utils.threads import submit_in_threads
from stepseg.errors import InputError
from stepseg.lifelog.food.dishes import load_dishes
from stepseg.lifelog.food.recognise import recognise
from stepseg.lifelog.networks.encoder import SIDE, ImageTextEncoder
from stepseg.lifelog.photos.images import find_photos, open_upright, read_capture
from stepseg.lifelog.photos.sidecars import SidecarFinder

SITTING = timedelta(minutes=30)
SAME_PLATE = 0.9  # The cosine above which two photos of one sitting show one plate.
SAME_PHOTO = 0.97  # And above which an undated photo is a copy of another.


class Photo(NamedTuple):
    path: Path
    time: datetime | None  # On the local clock.
    vector: Float[np.ndarray, " width"]


class Meal(NamedTuple):
    """One dish at one sitting."""

    photos: list[Photo]
    probabilities: Float[np.ndarray, " dishes"]

    @property
    def time(self) -> datetime | None:
        return self.photos[0].time

    @property
    def dish(self) -> str:
        return load_dishes().index[self.probabilities.argmax()]

    @property
    def kcal(self) -> float:
        return float(load_dishes().kcal[self.dish])


class Diary(NamedTuple):
    meals: list[Meal]
    not_food: list[Photo]
    unreadable: list[str]  # A message for each file.


def read_photos(folder: Path, encoder: ImageTextEncoder) -> tuple[list[Photo], list[str]]:
    """The photos below a folder, and a message for each file that could not be read."""
    listing = find_photos(folder)
    if not listing.photos:
        raise InputError(f"{folder}: holds no JPEG, PNG, WebP or HEIC photos; check the path")
    find_sidecars = SidecarFinder(listing.others)
    encoder.load_image_tower()

    def read(path: Path) -> Photo:
        time = read_capture(path, find_sidecars(path)).time
        # Merging tokens blurs what tells one dish from another.
        return Photo(path, time, encoder.embed_image(open_upright(path, SIDE), merge=False))

    photos, unreadable = [], []
    outcomes = submit_in_threads(read, listing.photos)
    for _, outcome in tqdm(outcomes, "Photos", len(listing.photos), leave=False, disable=None):
        try:
            photos.append(outcome.result())
        except InputError as error:
            unreadable.append(str(error))
    if not photos:
        raise InputError(unreadable[0])
    return photos, unreadable + [f"{path}: cannot be listed" for path in listing.closed]


def read_diary(folder: str | Path, encoder: ImageTextEncoder | None = None) -> Diary:
    photos, unreadable = read_photos(Path(folder), encoder or ImageTextEncoder())
    is_food, probabilities = recognise(np.array([photo.vector for photo in photos]))
    food = [photo for photo, keep in zip(photos, is_food, strict=True) if keep]
    others = [photo for photo, keep in zip(photos, is_food, strict=True) if not keep]
    return Diary(group_meals(food, probabilities[is_food]), others, unreadable)


def group_meals(
    photos: Sequence[Photo], probabilities: Float[np.ndarray, "photos dishes"]
) -> list[Meal]:
    """Photos of one dish, each within half an hour of the last, are one meal."""
    vectors, dishes = np.array([photo.vector for photo in photos]), probabilities.argmax(axis=1)
    times = {index: photo.time for index, photo in enumerate(photos) if photo.time}
    group = np.full(len(photos), -1)
    sitting: list[int] = []
    for index in sorted(times, key=times.__getitem__):
        sitting = [other for other in sitting if times[index] - times[other] <= SITTING]
        alike = (dishes[sitting] == dishes[index]) | (
            vectors[sitting] @ vectors[index] > SAME_PLATE
        )
        group[index] = group[sitting][alike][-1] if alike.any() else index
        sitting.append(index)
    undated = np.flatnonzero(group < 0).tolist()
    for index in undated:
        copies = np.flatnonzero((group >= 0) & (vectors @ vectors[index] > SAME_PHOTO))
        group[index] = group[copies[0]] if len(copies) else index

    members: dict[int, list[int]] = {}
    for index in (*sorted(times, key=times.__getitem__), *undated):
        members.setdefault(group[index], []).append(index)
    return [
        Meal([photos[index] for index in indices], probabilities[indices].mean(axis=0))
        for indices in members.values()
    ]
