"""ImageCLEF submissions: write them, and score them against the ground truth."""

import io
import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from stepseg.errors import InputError
from stepseg.lifelog.photos.names import IMAGE_SUFFIX, image_key
from stepseg.tables import as_text, from_text, read_rows

CUT_OFF = 10

Run = Mapping[str, Sequence[str]]  # Each topic's images, best first.
Truth = Mapping[str, Mapping[str, set[str]]]  # Topic, then image key, then its clusters.


class Scores(NamedTuple):
    precision: float
    cluster_recall: float
    f1: float


def format_submission(run: Run) -> str:
    """Lines of ``topic, image, confidence``. Confidence falls with rank."""
    text = io.StringIO()
    for topic, images in run.items():
        for rank, image in enumerate(images):
            cells = (topic, IMAGE_SUFFIX.sub("", image), f"{1 - rank / len(images):.4f}")
            text.write(", ".join(_quoted(as_text(cell)) for cell in cells) + "\n")
    return text.getvalue()


def _quoted(cell: str) -> str:
    """The field's files have a space after each comma, which the csv module cannot write."""
    return '"' + cell.replace('"', '""') + '"' if re.search(r'[,;|"\t\r\n]', cell) else cell


def read_submission(path: str | Path) -> Run:
    run = defaultdict(list)
    for topic, image, *_ in _records(path, "topic, image, confidence", 2):
        run[topic].append(image)
    return dict(run)


def read_truth(path: str | Path) -> Truth:
    truth: dict[str, dict[str, set[str]]] = defaultdict(lambda: defaultdict(set))
    for topic, image, cluster, *_ in _records(path, "topic, image, cluster", 3):
        if re.fullmatch(r"\d*[.,]\d*[1-9]\d*", cluster):
            raise InputError(
                f"{path}: {cluster} is a confidence and not a cluster; "
                "give the submission first, then the ground truth"
            )
        truth[topic][image_key(image)].add(_plain(cluster))
    return {topic: dict(images) for topic, images in truth.items()}


def read_clusters(path: str | Path) -> dict[str, set[str]]:
    clusters = defaultdict(set)
    for topic, cluster, *_ in _records(path, "topic, cluster", 2):
        clusters[topic].add(_plain(cluster))
    return dict(clusters)


def _records(path: str | Path, layout: str, width: int) -> list[list[str]]:
    """The rows, without any title or header above them, or remark or total below."""
    rows = [list(map(from_text, row)) for row in read_rows(path)]
    used = {column for row in rows for column, cell in enumerate(row) if cell}
    rows = [[cell for column, cell in enumerate(row) if column in used] for row in rows]
    headers = (i for i, row in enumerate(rows[:20]) if re.fullmatch(r"(?i)topic.?(id)?", row[0]))
    rows = rows[next(headers, -1) + 1 :]
    full = [i for i, row in enumerate(rows) if len(row) >= width and all(row[:width])]
    if not full:
        raise InputError(f"{path}: has no lines of {layout}; check the file")
    for row in rows[full[0] :]:
        if re.fullmatch(r"\w*\d", row[0]) and not (len(row) >= width and all(row[:width])):
            raise InputError(f"{path}: the line {', '.join(row)!r} is not {layout}; correct it")
    return [[_plain(rows[i][0]), *rows[i][1:]] for i in full]


def _plain(cell: str) -> str:
    """A topic or cluster in one spelling: 1 for 001 or 1.0."""
    whole = re.fullmatch(r"(\d{1,9})(?:[.,]0+)?", cell)
    return str(int(whole[1])) if whole else cell


def score_run(
    run: Run, truth: Truth, clusters: Mapping[str, set[str]] | None = None
) -> dict[str, Scores]:
    """P@10, cluster recall and F1@10 for each topic of the truth. A repeated image counts once.

    >>> score_run({"1": ["a.jpg", "x.jpg"]}, {"1": {"a": {"1"}, "b": {"2"}}})["1"][:2]
    (0.1, 0.5)
    """
    scores = {}
    for topic, relevant in truth.items():
        hits = {image_key(image) for image in run.get(topic, [])[:CUT_OFF]} & relevant.keys()
        every = set().union(*relevant.values(), (clusters or {}).get(topic, ()))
        precision = len(hits) / CUT_OFF
        recall = len(set().union(*(relevant[image] for image in hits))) / len(every)
        f1 = 2 * precision * recall / (precision + recall) if hits else 0.0
        scores[topic] = Scores(precision, recall, f1)
    return scores


def mean_scores(scores: Mapping[str, Scores]) -> Scores:
    return Scores(*(sum(column) / len(scores) for column in zip(*scores.values(), strict=True)))
