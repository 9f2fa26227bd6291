import threading
import zlib
from datetime import datetime

import numpy as np
import pytest
from PIL import Image

from stepseg._utils.arrays import normalise_rows
from stepseg.cli import main
from stepseg.lifelog.indexing import index_folder
from stepseg.lifelog.query.vocabulary import keywords
from stepseg.lifelog.search import Lifelog
from stepseg.lifelog.web.server import LifelogServer

COLOURS = {
    "pizza": (220, 40, 40),
    "train": (40, 40, 220),
    "park": (40, 200, 40),
    "beach": (230, 220, 60),
    "office": (120, 120, 120),
}


def direction(word, width):
    return normalise_rows(np.random.default_rng(zlib.crc32(word.encode())).normal(size=width))


class ToyModels:
    """Sees a plain colour as the thing that COLOURS names, so tests of logic need no network."""

    def __init__(self):
        self.pictures = self.ocr = self
        self.sentences = ToySentences()
        self.embedded = 0

    def load_image_tower(self):
        pass

    def embed_image(self, image):
        self.embedded += 1
        pixel = np.array(image.getpixel((0, 0)))
        return direction(min(COLOURS, key=lambda x: np.abs(pixel - COLOURS[x]).sum()), 768)

    def embed_prompt(self, prompt):
        named = [direction(x, 768) for x in keywords(prompt) if x in COLOURS]
        return 0.15 * sum(named, np.zeros(768, np.float32))

    def read(self, image):
        return "Carraig Donn" if image.width == 77 else ""


class ToySentences:
    def embed_texts(self, texts):
        return normalise_rows(
            [sum(direction(x, 384) for x in keywords(text) or [""]) for text in texts]
        )


class Album:
    """A folder of made-up photos, and its index."""

    def __init__(self, root):
        self.folder, self.db, self.models = root / "photos", root / "index.db", ToyModels()
        self.folder.mkdir()

    def add(self, name, thing="park", time=None, spot=None, offset=None, gps=None, width=64):
        exif = Image.Exif()
        exif[0x010F] = name  # No two files then have the same bytes.
        if time:
            exif.get_ifd(0x8769)[0x9003] = f"{datetime.fromisoformat(time):%Y:%m:%d %H:%M:%S}"
        if offset:
            exif.get_ifd(0x8769)[0x9011] = offset
        if spot:
            north, east = spot
            gps = {
                1: "NS"[north < 0],
                2: (abs(north), 0, 0),
                3: "EW"[east < 0],
                4: (abs(east), 0, 0),
            }
        if gps:
            exif.get_ifd(0x8825).update(gps)
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        Image.new("RGB", (width, 48), COLOURS[thing]).save(path, exif=exif.tobytes())
        return path

    def index(self, **options):
        return index_folder(self.folder, self.db, models=self.models, **options)

    def open(self):
        return Lifelog(self.db, self.models)

    def search(self, *arguments, **options):
        with self.open() as lifelog:
            return lifelog.search(*arguments, **options)

    def found(self, *arguments, **options):
        return [moment.image for moment in self.search(*arguments, **options)]

    def photo(self, name):
        with self.open() as lifelog:
            return lifelog.photo(name)


@pytest.fixture
def album(tmp_path):
    return Album(tmp_path)


@pytest.fixture(scope="session")
def diary(tmp_path_factory):
    """Only 8 March has pizza on a Friday evening after a train. Tests must not change it."""
    album = Album(tmp_path_factory.mktemp("diary"))
    dublin, oslo = (53.3498, -6.2603), (59.9127, 10.7461)
    for day, hour, things, spot in [
        (1, 18, ("office", "pizza"), dublin),
        (2, 18, ("train", "pizza"), dublin),
        (8, 18, ("train", "pizza"), dublin),
        (15, 18, ("pizza", "train"), dublin),
        (22, 11, ("train", "pizza", "beach"), oslo),
    ]:
        for place, thing in enumerate(things):
            for shot in range(3):
                time = f"2024-03-{day:02} {hour}:{10 * place + shot:02}"
                album.add(f"{day}-{thing}-{shot}.jpg", thing, time, spot)
    album.add("undated.png", "park")
    (album.folder / "notes.csv").write_text(
        'image,caption\n22-beach-1.jpg,"<script>document.title=1</script> 100% ""sand"""\n'
    )
    album.index()
    return album


@pytest.fixture(scope="session")
def server(diary):
    with diary.open() as lifelog, LifelogServer(lifelog) as running:
        threading.Thread(target=running.serve_forever, args=(0.02,), daemon=True).start()
        yield running
        running.shutdown()


@pytest.fixture
def command(capsys, monkeypatch):
    """Runs `stepseg lifelog ...` on the toy models; gives the status, the output and the errors."""
    monkeypatch.setattr("stepseg.lifelog.indexing.run.Models", ToyModels)
    monkeypatch.setattr("stepseg.lifelog.search.lifelog.Models", ToyModels)

    def run(*arguments):
        return main(["lifelog", *map(str, arguments)]), *capsys.readouterr()

    return run
