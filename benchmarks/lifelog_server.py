"""Query time and memory of a running server over 200,000 photos.

The vectors, times, places, concepts and OCR are generated; the text encoder and the server are the
real ones. No sentence is asked twice, so every time includes its encoding. Memory is read on Linux.
"""

import json
import re
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import closing
from itertools import cycle
from pathlib import Path
from urllib.request import ProxyHandler, build_opener

import numpy as np

from benchmarks.common import timed
from benchmarks.lifelog_common import run
from stepseg.lifelog.indexing.assembly import assemble
from stepseg.lifelog.networks.models import Models
from stepseg.lifelog.networks.prompts import stored_vectors
from stepseg.lifelog.networks.tags import tag_sentences
from stepseg.lifelog.networks.vectors import pack
from stepseg.lifelog.store import mark_stale, open_store, transaction

PHOTOS, PER_DAY, PER_SCENE, FIRST_DAY = 200_000, 1500, 15, 19_723  # That day is 1 January 2024.
PLACES = ("Dublin, Ireland",) * 6 + ("Galway, Ireland", "Oslo, Norway", "Arezzo, Italy")
FILTERS = (
    *("a Friday evening", "in March 2024", "in Dublin", "in the morning"),
    *("at the weekend", "in Norway on a Monday", "in 2024", "between 5pm and 7pm"),
)
QUERIES = 24  # Of each kind.


def generated_photos(words: np.ndarray) -> Iterator[tuple[tuple, tuple]]:
    random = np.random.default_rng(0)
    frequency = 1 / np.arange(2, len(words) + 2)  # As in real logs, a few concepts are everywhere.
    for first in range(0, PHOTOS, PER_SCENE):
        shown = random.choice(len(words), 8, p=frequency / frequency.sum())
        scene = stored_vectors("tags")[shown[0]] + random.normal(0, 0.05, 768)
        concepts = ", ".join(words[shown])
        for number in range(first, min(first + PER_SCENE, PHOTOS)):
            day, frame = divmod(number, PER_DAY)
            seconds = (FIRST_DAY + day) * 86_400 + 7 * 3600 + 38 * frame
            vector = pack(scene + 0.09 * (random.random(768) - 0.5))
            text = " ".join(random.choice(words, 5)) if number % 10 == 0 else ""
            path, place = f"/photos/{number}.jpg", PLACES[day % len(PLACES)]
            yield (path.encode(), seconds, place, vector, concepts, text), (path, concepts)


def generate(db: Path) -> float:
    """Returns the seconds that moments and the word index took."""
    with closing(open_store(db, create=True)) as store:
        with transaction(store):
            for photo, note in generated_photos(np.array(list(tag_sentences()))):
                store.execute(
                    "INSERT INTO photos (path, time, place, vector, tags, ocr, caption, background)"
                    " VALUES (?, ?, ?, ?, ?, ?, '', 0)",
                    photo,
                )
                store.execute("INSERT INTO notes VALUES (NULL, ?, '', ?, NULL, NULL)", note)
            mark_stale(store)
        start = time.perf_counter()
        assemble(store, Models())
        return time.perf_counter() - start


def milliseconds(url: str, sentences: list[str]) -> list[float]:
    opener, times = build_opener(ProxyHandler({})), []
    for sentence in sentences:
        start = time.perf_counter()
        request = json.dumps({"query": sentence, "n": 30}).encode()
        with opener.open(f"{url}api/search", request) as response:
            answer = json.load(response)
        times.append(1000 * (time.perf_counter() - start))
        if len(answer["moments"]) != 30:
            raise RuntimeError(f"{sentence!r} found too little to be a fair timing")
    return times


def measure(work: Path) -> dict:
    db, figures = work / "generated.db", {"photos": PHOTOS}
    if not db.exists():
        figures["assembly_seconds"] = generate(db)
    words = list(tag_sentences())
    things = (
        f"{a} with {b} and {c}" for a, b, c in zip(words, words[7:], words[150:], strict=False)
    )
    filters, tags = cycle(FILTERS), iter(words[::7])
    kinds = {
        "filtered": lambda: f"{next(things)}, {next(filters)}",
        "filtered_with_after": lambda: f"{next(things)}, {next(filters)}, after {next(things)}",
        "filtered_after_a_tag": lambda: f"{next(things)}, {next(filters)}, after {next(tags)}",
        "unfiltered": lambda: next(things),
    }
    command = [sys.executable, "-m", "stepseg", "lifelog"]
    start = time.perf_counter()
    serve = [*command, "serve", "--db", db, "--port", "0"]
    with subprocess.Popen(serve, stdout=subprocess.PIPE, text=True) as server:
        try:
            url = re.search(r"http://\S+", server.stdout.readline())[0]
            figures["start_seconds"] = time.perf_counter() - start
            for kind, sentence in kinds.items():
                times = milliseconds(url, [sentence() for _ in range(QUERIES)])
                figures[f"{kind}_median_ms"] = float(np.median(times))
                figures[f"{kind}_slowest_ms"] = max(times)
            status = Path(f"/proc/{server.pid}/status").read_text()
            figures["peak_memory_gb"] = int(re.search(r"VmHWM:\s*(\d+)", status)[1]) * 1024 / 1e9
        finally:
            server.terminate()
    search = [*command, "search", "pizza with friends on a Friday", "--db", db]
    figures["command_line_seconds"], _ = timed(
        lambda: subprocess.run(search, check=True, capture_output=True)
    )
    return figures


if __name__ == "__main__":
    run(measure, __doc__)
