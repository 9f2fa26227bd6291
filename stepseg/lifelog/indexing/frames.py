"""Join photos with what tables say of them."""

import hashlib
import os
import sqlite3
from collections import defaultdict
from dataclasses import dataclass, field

from stepseg.lifelog.photos.capture import time_in_name, to_seconds
from stepseg.lifelog.photos.names import file_name, image_key


@dataclass(slots=True)
class Frame:
    """One image: a photo, or a name in a table with no picture."""

    path: str
    time: int | None = None
    offset: int | None = None
    latitude: float | None = None
    longitude: float | None = None
    place: str = ""
    photo: int | None = None
    vector: bytes | None = None
    tags: str = ""
    ocr: str | None = None
    captions: list[str] = field(default_factory=list)
    concepts: str = ""
    minute: int | None = None
    venue: str = ""
    activity: str = ""
    heart: float | None = None

    @property
    def id(self) -> str:
        """Stays the same when the index is built again, so that a page can keep it."""
        return hashlib.sha256(self.path.encode()).hexdigest()[:16]


def gather_frames(store: sqlite3.Connection) -> list[Frame]:
    """In order of local time, and then the undated."""
    frames = []
    for path, caption, *columns in store.execute(
        "SELECT path, caption, time, offset, latitude, longitude, place, id, vector, tags, ocr "
        "FROM photos"
    ):
        readable = path.decode(errors="backslashreplace").replace(os.sep, "/")
        frames.append(Frame(readable, *columns))
        frames[-1].captions += filter(None, [caption])
    _add_notes(store, frames)
    _add_minutes(store, frames)
    return sorted(frames, key=lambda frame: (frame.time is None, frame.time or 0, frame.path))


def _add_notes(store: sqlite3.Connection, frames: list[Frame]) -> None:
    by_key = defaultdict(list)
    for frame in frames:
        by_key[image_key(frame.path)].append(frame)
    notes = store.execute("SELECT image, caption, concepts, time, minute FROM notes ORDER BY rowid")
    for image, caption, concepts, time, minute in notes:
        image = image.replace("\\", "/")
        namesakes = by_key[image_key(image)]
        named = _named(namesakes, image)
        if not named:
            taken = time_in_name(file_name(image))
            named = [Frame(image, to_seconds(taken) if taken and time is None else time)]
            namesakes += named
            frames += named
        for frame in named:
            if caption and caption not in frame.captions:
                frame.captions.append(caption)
            frame.concepts = concepts or frame.concepts
            frame.minute = frame.minute if minute is None else minute
            frame.time = time if frame.time is None else frame.time


def _named(namesakes: list[Frame], image: str) -> list[Frame]:
    """Cameras reuse names like IMG_0001, so folders decide between those, where both give some."""

    def folders(path: str) -> list[str]:
        return [part for part in path.lower().split("/")[-2::-1] if part.strip(".")]

    if not namesakes or time_in_name(file_name(image)):
        return namesakes
    wanted = folders(image)
    agreeing = [f for f in namesakes if all(map(str.__eq__, folders(f.path), wanted))]
    # A table written on another computer has other top folders, but the same last one.
    return agreeing or [f for f in namesakes if folders(f.path)[:1] == wanted[:1]]


def _add_minutes(store: sqlite3.Connection, frames: list[Frame]) -> None:
    rows = store.execute(
        "SELECT minute, offset, latitude, longitude, place, venue, activity, heart FROM minutes"
    ).fetchall()
    by_utc = {row[0]: row for row in rows}
    by_local = {row[0] + row[1]: row for row in rows}
    for frame in frames:
        if frame.minute is not None:
            row = by_utc.get(frame.minute)
        elif frame.time is None:
            row = None
        elif frame.offset is None:
            row = by_local.get(frame.time // 60)
        else:
            row = by_utc.get(frame.time // 60 - frame.offset)
        if row is None:
            if frame.time is None and frame.minute is not None:
                frame.time, frame.offset = frame.minute * 60, 0
            continue
        minute, offset, latitude, longitude, place, frame.venue, frame.activity, frame.heart = row
        # A wearable camera's clock stays at home when its wearer travels; the table's does not.
        frame.time, frame.offset = (minute + offset) * 60 + (frame.time or 0) % 60, offset
        if frame.latitude is None:
            frame.latitude, frame.longitude, frame.place = latitude, longitude, place
