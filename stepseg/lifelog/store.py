"""The index: one SQLite file.

``photos`` and the tables under ``sources`` hold what was read. ``frames``, ``frame_captions`` and
``words`` are derived from those; a frame is one image, with or without its picture.
"""

import os
import sqlite3
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from stepseg.errors import InputError

FORMAT = 3
APPLICATION = int.from_bytes(b"stlg")
MAX_FRAMES = 2_000_000

_SCHEMA = f"""
PRAGMA journal_mode = WAL;
BEGIN;
PRAGMA application_id = {APPLICATION};
PRAGMA user_version = {FORMAT};
CREATE TABLE state (name TEXT, revision INTEGER, stale INTEGER);
CREATE TABLE photos (
    id INTEGER PRIMARY KEY AUTOINCREMENT, path BLOB UNIQUE, stamp TEXT, digest BLOB,
    time INTEGER, offset INTEGER, latitude REAL, longitude REAL, place TEXT, caption TEXT,
    vector BLOB, tags TEXT, background REAL, ocr TEXT
);
CREATE INDEX photos_by_digest ON photos (digest);
CREATE TABLE thumbnails (digest BLOB PRIMARY KEY, jpeg BLOB);
CREATE TABLE sources (id INTEGER PRIMARY KEY, path BLOB UNIQUE, stamp TEXT);
CREATE TABLE notes (
    source REFERENCES sources ON DELETE CASCADE,
    image TEXT, caption TEXT, concepts TEXT, time INTEGER, minute INTEGER
);
CREATE TABLE minutes (
    source REFERENCES sources ON DELETE CASCADE,
    minute INTEGER, offset INTEGER, latitude REAL, longitude REAL,
    venue TEXT, place TEXT, activity TEXT, heart REAL
);
CREATE TABLE captions (id INTEGER PRIMARY KEY, text TEXT UNIQUE, vector BLOB);
CREATE TABLE caption_words (id INTEGER PRIMARY KEY, text TEXT UNIQUE, vector BLOB);
CREATE TABLE frames (
    row INTEGER PRIMARY KEY, id TEXT UNIQUE, image TEXT, key TEXT, photo INTEGER, moment INTEGER,
    time INTEGER, offset INTEGER, place TEXT, activity TEXT, heart REAL, length INTEGER
);
CREATE INDEX frames_by_key ON frames (key);
CREATE INDEX frames_by_photo ON frames (photo);
CREATE TABLE frame_captions (row INTEGER, caption INTEGER);
CREATE VIRTUAL TABLE words USING fts5 (
    caption, concepts, ocr, place, tags, time, tokenize = 'porter unicode61 remove_diacritics 2'
);
"""


def open_store(path: str | Path, create: bool = False) -> sqlite3.Connection:
    """A connection that commits only in `transaction`. A folder stands for its lifelog.db."""
    path = Path(path) / "lifelog.db" if Path(path).is_dir() else Path(path)
    if not path.exists():
        if not create:
            raise InputError(f"{path}: no such index; make it with: stepseg lifelog index FOLDER")
        path.parent.mkdir(parents=True, exist_ok=True)
        path.touch(mode=0o600)  # It says where its owner has been.
    with explained(path):
        store = sqlite3.connect(path, timeout=120, isolation_level=None, check_same_thread=False)
        try:
            _prepare(store, path, create)
        except BaseException:
            store.close()
            raise
    return store


def _prepare(store: sqlite3.Connection, path: Path, create: bool) -> None:
    application = store.execute("PRAGMA application_id").fetchone()[0]
    if create and not application and not store.execute("SELECT 1 FROM sqlite_master").fetchone():
        store.executescript(f"{_SCHEMA} INSERT INTO state VALUES ('{uuid.uuid4()}', 0, 0); COMMIT;")
    elif application != APPLICATION:
        raise InputError(f"{path}: is not a lifelog index; give --db another path")
    if (found := store.execute("PRAGMA user_version").fetchone()[0]) != FORMAT:
        raise InputError(
            f"{path}: has format {found}, and this stepseg reads {FORMAT}; index into a new file"
        )
    store.executescript(
        "PRAGMA foreign_keys = ON; PRAGMA synchronous = NORMAL; PRAGMA secure_delete = ON;"
        f"PRAGMA query_only = {int(not create)}"
    )


@contextmanager
def explained(path: str | Path) -> Iterator[None]:
    """Turn SQLite's complaints about a file or a disk into one line that names the file."""
    try:
        yield
    except sqlite3.OperationalError as error:
        raise InputError(f"{path}: {error}; check the disk and the file's permissions") from error
    except sqlite3.DatabaseError as error:
        if type(error) is not sqlite3.DatabaseError:
            raise
        raise InputError(
            f"{path}: is not a whole lifelog index ({error}); give --db another path"
        ) from error


@contextmanager
def transaction(store: sqlite3.Connection, write: bool = True) -> Iterator[None]:
    """All of the block's changes or none; and its reads all see one state of the index."""
    store.execute("BEGIN IMMEDIATE" if write else "BEGIN")
    with store:
        yield


def mark_stale(store: sqlite3.Connection) -> None:
    """Note that the derived tables lag, so that a run that is killed now is made good later."""
    store.execute("UPDATE state SET stale = 1")


def stamp(*paths: Path | None) -> str:
    """Changes when one of the files does. The change time catches editors that keep the date."""
    stats = (path.stat() for path in paths if path)
    return " ".join(f"{stat.st_size}:{stat.st_mtime_ns}:{stat.st_ctime_ns}" for stat in stats)


def to_path(stored: bytes) -> Path:
    """Paths are stored as bytes, since a file's name need not be valid text."""
    return Path(os.fsdecode(stored))
