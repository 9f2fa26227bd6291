"""One revision of the index, as arrays with a row for each frame."""

import re
import sqlite3
from collections import defaultdict

import numpy as np

from stepseg.lifelog.networks.encoder import WIDTH
from stepseg.lifelog.networks.vectors import Vectors
from stepseg.lifelog.photos.capture import DAY
from stepseg.lifelog.query.parser import Context
from stepseg.lifelog.query.vocabulary import fold
from stepseg.lifelog.search.meanings import Meanings

_ALSO_CALLED = {
    "united states": ("usa", "us", "america"),
    "united kingdom": ("uk", "britain"),
    "netherlands": ("holland",),
    "new york city": ("nyc",),
}


class Archive:
    """Frames are in order of time, so a moment is a run of rows. The undated come last."""

    def __init__(self, store: sqlite3.Connection) -> None:
        self.store = store
        self.name, self.revision = store.execute("SELECT name, revision FROM state").fetchone()
        rows = store.execute(
            "SELECT frames.time, heart, background, moment, length, frames.place, vector "
            "FROM frames LEFT JOIN photos ON photos.id = photo ORDER BY row"
        ).fetchall()
        times, heart, background, moment, length, places, vectors = _columns(rows, 7)
        self.times, self.heart = np.array(times, float), np.array(heart, float)
        self.background = np.nan_to_num(np.array(background, np.float32))
        self.moment, self.brevity = np.array(moment, int), _brevity(np.array(length, np.float32))
        self.pictures = Vectors.join(vectors, WIDTH)
        self.size = len(rows)

        self.first = np.flatnonzero(np.diff(self.moment, prepend=-1))  # Of each moment.
        self.last = np.flatnonzero(np.diff(self.moment, append=-1))
        self.dated = int(np.isfinite(self.times).sum())
        self._neighbours: dict[int, np.ndarray] = {}
        self._read_places(places)
        self._read_captions()
        days = np.unique(self.times[: self.dated] // DAY).astype(int)
        self.days = days.astype("datetime64[D]")
        years = self.days.astype("datetime64[Y]").astype(int) + 1970
        self.context = Context(self._places_named.keys(), set(years.tolist()))

    def _read_places(self, places: tuple[str, ...]) -> None:
        codes: dict[str, int] = {}
        self._place = np.array([codes.setdefault(place, len(codes)) for place in places], int)
        self._places_named: dict[str, list[int]] = defaultdict(list)
        for place, code in codes.items():
            for name in filter(None, map(fold, {*place.split(","), *re.split("[,()]", place)})):
                for alias in (name, *_ALSO_CALLED.get(name, ())):
                    self._places_named[alias].append(code)

    def _read_captions(self) -> None:
        ids, vectors = _columns(self.store.execute("SELECT id, vector FROM captions").fetchall(), 2)
        self.captions = Meanings(vectors)
        words = self.store.execute("SELECT text, vector FROM caption_words").fetchall()
        self.words, vectors = _columns(words, 2)
        self.word_meanings = Meanings(vectors)
        pairs = self.store.execute("SELECT row, caption FROM frame_captions").fetchall()
        links = np.array(pairs, int).reshape(-1, 2)
        self.captioned_row = links[:, 0]
        self._captioned = np.unique(self.captioned_row)
        self.caption_of: np.ndarray = np.searchsorted(ids, links[:, 1])

    def in_place(self, name: str) -> np.ndarray:
        return np.isin(self._place, self._places_named.get(fold(name), []))

    def by_moment(self, values: np.ndarray) -> np.ndarray:
        """The largest of each moment's values."""
        return np.maximum.reduceat(values, self.first)

    def caption_cosines(self, vector: np.ndarray) -> np.ndarray:
        """For each frame, the best cosine, or 0, with what sets a caption of it apart."""
        values = np.zeros(self.size, np.float32)
        np.maximum.at(values, self.captioned_row, self.captions.cosines(vector)[self.caption_of])
        return values

    def usual_in_moment(self, values: np.ndarray) -> np.ndarray:
        """For each frame with a caption, the mean over such frames of its moment; else its own."""
        rows, usual = self._captioned, values.copy()
        moments = self.moment[rows]
        usual[rows] = np.bincount(moments, values[rows])[moments] / np.bincount(moments)[moments]
        return usual

    def best_nearby(self, by_moment: np.ndarray, seconds: int) -> np.ndarray:
        """For each moment, the largest value of those within ``seconds``, itself included."""
        edges = self.neighbours(seconds).T.ravel()
        return np.maximum.reduceat(np.pad(by_moment, (0, 1)), edges)[::2]

    def neighbours(self, seconds: int) -> np.ndarray:
        """For each moment, the first and past-the-last of those that come within ``seconds``."""
        if seconds not in self._neighbours:
            starts, ends = self.times[self.first], self.times[self.last]
            low = np.searchsorted(ends, starts - seconds)
            high = np.searchsorted(starts, ends + seconds, side="right")
            own = np.arange(len(starts))
            self._neighbours[seconds] = np.where(np.isnan(starts), [own, own + 1], [low, high])
        return self._neighbours[seconds]


def _brevity(words: np.ndarray) -> np.ndarray:
    """As in BM25, a word means less in a long text."""
    usual = float(words.sum()) / max(1, int(np.count_nonzero(words)))
    return 2.2 / (1.2 * (0.25 + 0.75 * words / max(usual, 1)) + 1)


def _columns(rows: list[tuple], count: int) -> list[tuple]:
    return list(zip(*rows, strict=True)) or [()] * count
