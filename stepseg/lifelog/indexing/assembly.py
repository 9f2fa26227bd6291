"""Derive what a search reads: frames in order of time, their moments, and the word index."""

import sqlite3
from collections.abc import Sequence

import numpy as np
from tqdm import tqdm

from stepseg._utils.arrays import normalise_rows
from stepseg.errors import InputError
from stepseg.lifelog.indexing.frames import Frame, gather_frames
from stepseg.lifelog.indexing.moments import boundary_costs, find_moments
from stepseg.lifelog.networks.encoder import WIDTH
from stepseg.lifelog.networks.models import Models
from stepseg.lifelog.networks.sentences import SENTENCE_WIDTH
from stepseg.lifelog.networks.vectors import Vectors, pack
from stepseg.lifelog.photos.names import file_name, image_key
from stepseg.lifelog.photos.places import to_space
from stepseg.lifelog.query.calendar import time_words
from stepseg.lifelog.query.vocabulary import keywords
from stepseg.lifelog.store import MAX_FRAMES, transaction

_ALL_CAPTIONS = "SELECT caption FROM notes UNION SELECT caption FROM photos"


def assemble(store: sqlite3.Connection, models: Models, progress: bool = False) -> None:
    """Build the derived tables again if they lag. Searches meanwhile see the old ones."""
    if not store.execute("SELECT stale FROM state").fetchone()[0]:
        return
    captions = {text for (text,) in store.execute(_ALL_CAPTIONS) if text}
    words = {word for text in captions for word in keywords(text) if word.isalpha()}
    unused = {
        table: _embed_new(store, table, texts, models, progress)
        for table, texts in (("captions", captions), ("caption_words", words))
    }
    with transaction(store):
        frames = gather_frames(store)
        if len(frames) > MAX_FRAMES:
            raise InputError(f"the index would hold over {MAX_FRAMES:,} images; start another")
        for table, texts in unused.items():
            store.executemany(f"DELETE FROM {table} WHERE text = ?", zip(texts))
        store.execute("DELETE FROM thumbnails WHERE digest NOT IN (SELECT digest FROM photos)")
        for table in ("frames", "frame_captions", "words"):
            store.execute(f"DELETE FROM {table}")
        moments = _moments(frames, dict(store.execute("SELECT text, vector FROM captions")))
        store.executemany(
            f"INSERT INTO frames VALUES (?{', ?' * 11})",
            (_frame_row(row, frames[row], moment) for row, moment in enumerate(moments.tolist())),
        )
        store.executemany(
            "INSERT INTO frame_captions SELECT ?, id FROM captions WHERE text = ?",
            ((row, text) for row, frame in enumerate(frames) for text in frame.captions),
        )
        store.executemany(
            "INSERT INTO words (rowid, caption, concepts, ocr, place, tags, time) "
            "VALUES (?, ?, ?, ?, ?, ?, ?)",
            ((row, *_words(frame)) for row, frame in enumerate(frames)),
        )
        # Merging the word index also drops what it still held of deleted photos.
        store.execute("INSERT INTO words (words) VALUES ('optimize')")
        store.execute("UPDATE state SET revision = revision + 1, stale = 0")


def _embed_new(
    store: sqlite3.Connection, table: str, texts: set[str], models: Models, progress: bool
) -> set[str]:
    """Give ``table`` the ``texts`` that it lacks. Returns those that it no longer needs."""
    stored = {text for (text,) in store.execute(f"SELECT text FROM {table}")}
    waiting = sorted(texts - stored)
    name = f"Embedding {table.replace('_', ' ')}"
    for text in tqdm(waiting, name, unit="text", disable=not (progress and waiting)):
        vector = pack(models.sentences.embed_texts([text])[0])
        store.execute(f"INSERT OR IGNORE INTO {table} VALUES (NULL, ?, ?)", [text, vector])
    return stored - texts


def _place(frame: Frame) -> str:
    return ", ".join(filter(None, (frame.venue, frame.place)))


def _frame_row(row: int, frame: Frame, moment: int) -> tuple:
    length = len(" ".join([*frame.captions, frame.concepts]).split())
    names = frame.id, file_name(frame.path), image_key(frame.path)
    facts = frame.time, frame.offset, _place(frame), frame.activity, frame.heart
    return row, *names, frame.photo, moment, *facts, length


def _words(frame: Frame) -> tuple[str | None, ...]:
    concepts = ", ".join(filter(None, (frame.concepts, frame.activity)))
    when = "" if frame.time is None else time_words(frame.time)
    return "\n".join(frame.captions), concepts, frame.ocr, _place(frame), frame.tags, when


def _moments(frames: Sequence[Frame], caption_vectors: dict[str, bytes]) -> np.ndarray:
    def content(rows: slice) -> np.ndarray:
        """Pictures where a stretch has any, or else captions. A frame with none is as the last."""
        stretch = frames[rows]
        vectors = Vectors.join([frame.vector for frame in stretch], WIDTH).take(slice(None))
        if not vectors.any():
            vectors = normalise_rows(np.array([meaning(frame.captions) for frame in stretch]))
        present = np.count_nonzero(vectors, axis=1) > 0
        return vectors[
            np.maximum.accumulate(np.where(present, range(len(present)), present.argmax()))
        ]

    def meaning(captions: list[str]) -> np.ndarray:
        packed = [caption_vectors.get(text) for text in captions]
        return Vectors.join(packed, SENTENCE_WIDTH).take(slice(None)).sum(axis=0)

    times = np.array([frame.time for frame in frames], float)
    points = to_space([(frame.latitude, frame.longitude) for frame in frames])
    settings = [(frame.venue, frame.activity) for frame in frames]
    changed = np.array(list(map(tuple.__ne__, settings, settings[:1] + settings)), bool)
    return find_moments(boundary_costs(times, points, changed), content)
