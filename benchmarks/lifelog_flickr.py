"""Find each of 1,000 Flickr8k photos from its first caption. The captions are not indexed."""

import json
from pathlib import Path

import numpy as np

from benchmarks.lifelog_common import DATA, run
from stepseg.lifelog.indexing import index_folder
from stepseg.lifelog.search import Lifelog


def recall(db: Path, flickr: Path) -> tuple[float, float]:
    """How often the right photo is first, and among the first ten."""
    records = map(json.loads, (flickr / "captions.jsonl").read_text("utf-8").splitlines())
    with Lifelog(db) as lifelog:
        found = [
            (Path(record["file"]).name, [x.image for x in lifelog.search(record["captions"][0])])
            for record in records
        ]
    first, top_ten = np.mean([(name in top[:1], name in top) for name, top in found], axis=0)
    return float(first), float(top_ten)


def measure(work: Path, ocr: bool) -> dict:
    db = work / "flickr8k.db"
    report = index_folder(DATA / "flickr8k" / "images", db, ocr=ocr, progress=True)
    first, top_10 = recall(db, DATA / "flickr8k")
    bytes_per_image = db.stat().st_size / report.images
    return {"first": first, "top_10": top_10, "index_bytes_per_image": bytes_per_image}


if __name__ == "__main__":
    run(measure, __doc__, ocr="also read the text in the photos")
