"""Real topics over LLQA's descriptions of the real lifelog, beside the paper's term matching.

Both methods rank the same moments, and a moment's middle image stands for it; by scene, the middle
of its best photo's scene does. The weights of the ranking were chosen on the topics of LSC 2019 and
on those of lifelog_topics.tsv, which --tuning prints by themselves. The latter are model-labelled,
from the descriptions and with no pictures: an image is relevant if a description of it fits the
topic's rule, or if it lies in one of the topic's occasions.
"""

import csv
import json
import re
from bisect import bisect_left, bisect_right
from datetime import datetime, timedelta
from itertools import pairwise
from pathlib import Path
from xml.etree import ElementTree

from benchmarks.lifelog_common import DATA, run
from stepseg.errors import InputError
from stepseg.lifelog.evaluation.submission import Truth, mean_scores, read_truth, score_run
from stepseg.lifelog.evaluation.topics import read_topics
from stepseg.lifelog.indexing import index_folder
from stepseg.lifelog.photos.names import image_key
from stepseg.lifelog.search import Lifelog, Moment, Photo, Results

Known = list[tuple[str, set[str]]]  # Each topic's text, and the keys of its target images.


OWN_TOPICS = Path(__file__).with_suffix(".tsv")
# Images between two fitting descriptions this near are relevant too; a longer gap starts a cluster.
BRIDGED, NEW_CLUSTER = timedelta(minutes=10), timedelta(hours=1)


def own_truth(lifelog: Lifelog) -> Truth:
    moments = (moment for day in lifelog.days() for moment in lifelog.day(day))
    photos = list({x.id: x for moment in moments for x in lifelog.photos(moment.photo.id)}.values())
    times, truth = [photo.time for photo in photos], {}
    with OWN_TOPICS.open(encoding="utf-8") as file:
        for number, topic in enumerate(csv.DictReader(file, delimiter="\t"), start=1):
            rule = re.compile(topic["rule"] or "(?!)", re.IGNORECASE)
            fits = [photo.time for photo in photos if rule.search(photo.caption)]
            spans = [(a, b if b - a <= BRIDGED else a) for a, b in pairwise(fits + fits[-1:])]
            for day, *clocks in re.findall(r"(\d+) (\d+)-(\d+)", topic["occasions"]):
                start, end = (datetime.strptime(day + x, "%Y%m%d%H%M") for x in clocks)
                spans.append((start, end.replace(second=59)))
            rows = {
                x for a, b in spans for x in range(bisect_left(times, a), bisect_right(times, b))
            }
            relevant, cluster, last = {}, 0, datetime.min
            for row in sorted(rows):
                cluster, last = cluster + (times[row] - last > NEW_CLUSTER), times[row]
                relevant[image_key(photos[row].image)] = {str(cluster)}
            truth[str(number)] = relevant
    return truth


def f1_scores(lifelog: Lifelog, path: Path, truth: Truth, prefix: str) -> dict:
    topics = read_topics(path)

    def middles(moments: list[Moment]) -> list[Photo]:
        return [lifelog.photos(moment.photo.id)[moment.size // 2] for moment in moments]

    def with_feedback(topic: str, query: str) -> Results:
        shown = middles(lifelog.search(query))
        right = [photo.id for photo in shown if image_key(photo.image) in truth[topic]]
        wrong = [photo.id for photo in shown if photo.id not in right]
        return lifelog.search(query, right=right, wrong=wrong)

    figures, scene_middle = {}, scene_middles()
    for name, search in {
        "paper": lambda _, query: lifelog.search(query, method="paper"),
        "paper_titles": lambda _, query: lifelog.search(query.partition(". ")[0], method="paper"),
        "default": lambda _, query: lifelog.search(query),
        "feedback": with_feedback,
    }.items():
        found = {topic: search(topic, text) for topic, text in topics.items()}
        scores = score_run({t: [x.image for x in middles(found[t])] for t in found}, truth)
        figures[f"{prefix}_f1_{name}"] = mean_scores(scores).f1
        figures[f"{prefix}_topics_hit_{name}"] = sum(x.f1 > 0 for x in scores.values())
        by_scene = {t: [scene_middle[image_key(x.image)] for x in found[t]] for t in found}
        figures[f"{prefix}_f1_{name}_by_scene"] = mean_scores(score_run(by_scene, truth)).f1
    every = middles([moment for day in lifelog.days() for moment in lifelog.day(day)])
    return figures | {f"{prefix}_f1_perfect": perfect_f1([x.image for x in every], truth)}


def scene_middles() -> dict[str, str]:
    """For each image's key, the middle image of the first of LLQA's scenes that has it."""
    lines = (DATA / "llqa" / "scene_captions.tsv").read_text("utf-8").splitlines()
    scenes = [line.rstrip().split("\t")[1:] for line in reversed(lines)]
    return {image_key(image): scene[len(scene) // 2] for scene in scenes for image in scene}


def perfect_f1(images: list[str], truth: Truth) -> float:
    """The best score that a choice among ``images`` can get: one of each cluster, then the rest."""
    keys, run = dict.fromkeys(map(image_key, images)), {}
    for topic, relevant in truth.items():
        right = [key for key in keys if key in relevant]
        run[topic] = list(dict.fromkeys([*{min(relevant[x]): x for x in right}.values(), *right]))
    return mean_scores(score_run(run, truth)).f1


def known_items(lifelog: Lifelog, topics: Path, targets: list[list[str]]) -> Known:
    """The topics that have a target in the index."""

    def is_indexed(image: str) -> bool:
        try:
            return bool(lifelog.photo(image))
        except InputError:
            return False

    keys = ({image_key(image) for image in images if is_indexed(image)} for images in targets)
    return [topic for topic in zip(read_topics(topics).values(), keys, strict=True) if topic[1]]


def lsc_2019(lifelog: Lifelog, folder: Path) -> Known:
    path = folder / "lsc2019-topics.xml"
    topics = ElementTree.parse(path).iter("Topic")
    return known_items(lifelog, path, [[x.text for x in t.iter("ImageID")] for t in topics])


def lsc_2020_and_2021(lifelog: Lifelog, folder: Path) -> Known:
    first = [topic["images"] for topic in json.loads((folder / "lsc2020-topics.json").read_bytes())]
    second = json.loads((folder / "lsc21_targets.json").read_bytes())
    return [
        *known_items(lifelog, folder / "lsc2020-topics.json", first),
        *known_items(lifelog, folder / "LSC21queries.json", second),
    ]


def hits(lifelog: Lifelog, topics: Known, name: str) -> dict:
    """Topics with a target in one of the first ten moments."""

    def is_hit(text: str, targets: set[str], method: str) -> bool:
        moments = (lifelog.photos(x.photo.id) for x in lifelog.search(text, method=method))
        return any(image_key(photo.image) in targets for photos in moments for photo in photos)

    counts = {m: sum(is_hit(*topic, m) for topic in topics) for m in ("paper", "default")}
    return {
        f"{name}_topics": len(topics),
        **{f"{name}_hits_{method}": count for method, count in counts.items()},
        f"{name}_ratio": counts["default"] / max(counts["paper"], 1),
    }


def measure(work: Path, tuning: bool) -> dict:
    report = index_folder(DATA / "llqa", work / "llqa.db", progress=True)
    with Lifelog(work / "llqa.db") as lifelog:
        figures = {"images": report.images, "moments": report.moments}
        figures |= hits(lifelog, lsc_2019(lifelog, DATA / "lsc"), "lsc_2019")
        figures |= f1_scores(lifelog, OWN_TOPICS, own_truth(lifelog), "own")
        if not tuning:
            figures |= hits(lifelog, lsc_2020_and_2021(lifelog, DATA / "lsc"), "lsc_2020_2021")
            folder = DATA / "imageclef2020"
            truth = read_truth(folder / "ImageCLEF2020_dev_gt.txt")
            figures |= f1_scores(lifelog, folder / "dev_topics.json", truth, "imageclef")
    return figures


if __name__ == "__main__":
    run(measure, __doc__, tuning="only the topics that may be tuned on")
