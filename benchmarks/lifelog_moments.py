"""Moment boundaries on made-up days, beside the best fixed time gap; and one sentence, end to end.

A scene is either several crops of one COCO photo, as from a wearable camera, or several different
Food-101 photos of one dish, as from a phone. Times and places are stamped into the files' EXIF.
"""

import json
import re
from collections.abc import Iterator
from datetime import datetime, timedelta
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageEnhance

from benchmarks.lifelog_common import DATA, run
from stepseg.lifelog.indexing import index_folder
from stepseg.lifelog.search import Lifelog

SENTENCE = "pizza with friends, a Friday evening, after the train"
DAYS = [  # When each day's story starts, and what happens. The first one is the answer.
    (datetime(2024, 3, 15, 18), ("train", "pizza")),
    (datetime(2024, 3, 1, 18), ("other", "pizza")),
    (datetime(2024, 3, 8, 18), ("pizza", "train")),
    (datetime(2024, 3, 9, 18), ("train", "pizza")),
    (datetime(2024, 3, 22, 11), ("train", "pizza")),
    (datetime(2024, 3, 29, 18), ("train", "sushi")),
]
OTHER_SCENES = 8  # Before each day's story.
CHANGES = (
    "scene",
    "scene",
    "place",
    "pause",
)  # What changes with the scene; half the time nothing.
GAPS = (60, 120, 180, 300, 600, 900, 1800, 3600)


class Shot(NamedTuple):
    name: str
    time: datetime
    scene: int
    change: str  # What set its scene off from the last one; empty within a scene.


class Scenes:
    def __init__(self, random: np.random.Generator) -> None:
        self.random = random
        lines = (DATA / "coco" / "captions.jsonl").read_text("utf-8").splitlines()
        self.unused: dict[str, list[Path]] = {"train": [], "other": []}
        for record in map(json.loads, lines):
            named = re.findall(r"\b(train|pizza)s?\b", " ".join(record["captions"]).lower())
            if not named or named.count("train") >= 3:
                self.unused["train" if named else "other"].append(DATA / "coco" / record["file"])
        self.dishes = sorted(path.name for path in (DATA / "food101" / "images").iterdir())
        for dish in self.dishes:
            self.unused[dish] = sorted((DATA / "food101" / "images" / dish).iterdir())
        for paths in self.unused.values():
            random.shuffle(paths)

    def day(self, story: tuple[str, ...]) -> list[str]:
        dishes = iter(
            self.random.permutation([x for x in self.dishes if x not in (*story, "pizza")])
        )
        return [
            next(dishes) if self.random.random() < 0.4 else "other" for _ in range(OTHER_SCENES)
        ]

    def pictures(self, kind: str) -> Iterator[Image.Image]:
        count = self.random.integers(3, 7)
        if kind in self.dishes:
            yield from (Image.open(self.unused[kind].pop()) for _ in range(count))
            return
        self.unused[kind].insert(0, self.unused[kind].pop())
        whole = Image.open(self.unused[kind][0]).convert("RGB")
        for _ in range(count):
            size = np.array(whole.size) * self.random.uniform(0.55, 0.95)
            corner = self.random.uniform(0, whole.size - size)
            view = whole.rotate(self.random.uniform(-8, 8)).crop((*corner, *(corner + size)))
            yield ImageEnhance.Brightness(view).enhance(self.random.uniform(0.7, 1.2))


def save(picture: Image.Image, path: Path, time: datetime, spot: np.ndarray) -> None:
    exif = Image.Exif()
    exif.get_ifd(0x8769)[0x9003] = f"{time:%Y:%m:%d %H:%M:%S}"
    exif.get_ifd(0x8825).update({1: "N", 2: (spot[0], 0, 0), 3: "E", 4: (spot[1], 0, 0)})
    picture.convert("RGB").save(path, exif=exif, quality=90)


def make_days(folder: Path) -> list[Shot]:
    random = np.random.default_rng(0)
    scenes, shots = Scenes(random), []
    for story_time, story in DAYS:
        time, spot = story_time - timedelta(hours=9), np.array([48.2, 16.37])
        for place, kind in enumerate([*scenes.day(story), *story]):
            change = "pause" if place in (0, OTHER_SCENES) else random.choice(CHANGES)
            if place == OTHER_SCENES:
                time = max(time, story_time)
            elif change == "pause":
                time += timedelta(minutes=random.uniform(10, 70))
            if change == "place":
                time += timedelta(minutes=random.uniform(1, 10))
                spot = spot + random.normal(0, 0.006, 2)
            for picture in scenes.pictures(kind):
                idle = random.uniform(120, 600) if random.random() < 0.1 else random.uniform(20, 60)
                time += timedelta(seconds=round(idle))
                scene = shots[-1].scene + bool(change) if shots else 0
                shots.append(Shot(f"{len(shots):04}.jpg", time, scene, change))
                if not (folder / shots[-1].name).exists():
                    noise = np.random.default_rng(len(shots)).normal(0, 0.0002, 2)
                    save(picture, folder / shots[-1].name, time, spot + noise)
                change = ""
    return shots


def f1(found: np.ndarray, true: np.ndarray) -> float:
    return float(2 * (found & true).sum() / (found.sum() + true.sum()))


def measure(work: Path) -> dict:
    (work / "days").mkdir(exist_ok=True)
    shots = make_days(work / "days")
    index_folder(work / "days", work / "days.db", ocr=False, progress=True)
    with Lifelog(work / "days.db") as lifelog:
        found = np.array([lifelog.photos(x.name)[0].image == x.name for x in shots])
        ranked = [moment.image for moment in lifelog.search(SENTENCE)]
    pauses = np.diff([shot.time.timestamp() for shot in shots], prepend=-np.inf)
    changes = np.array([shot.change for shot in shots])
    same_day = np.array(
        [i > 0 and x.time.day == shots[i - 1].time.day for i, x in enumerate(shots)]
    )
    figures: dict = {"photos": len(shots)}
    # The second score leaves out the boundaries that a pause or a move gives away.
    for name, judged in {"all": same_day, "scene_only": np.isin(changes, ["", "scene"])}.items():
        true = changes[judged] != ""
        figures[f"boundaries_{name}"] = int(true.sum())
        figures[f"f1_{name}"] = f1(found[judged], true)
        figures[f"f1_{name}_fixed_gap"] = max(f1(pauses[judged] > gap, true) for gap in GAPS)
    answer = {shot.name for shot in shots if shot.scene == OTHER_SCENES + 1}
    figures["sentence_rank"] = next((i for i, x in enumerate(ranked, 1) if x in answer), None)
    return figures


if __name__ == "__main__":
    run(measure, __doc__)
