"""What a search gives back."""

from collections.abc import Iterable
from datetime import datetime
from pathlib import Path
from typing import Any, NamedTuple

from stepseg.lifelog.photos.capture import from_seconds
from stepseg.lifelog.query.parser import Query
from stepseg.lifelog.search.archive import Archive
from stepseg.lifelog.store import to_path


class Photo(NamedTuple):
    id: str  # Tells apart photos of one name, and lasts until the file moves.
    image: str  # The file's name.
    path: Path | None  # None if only a table names the image.
    time: datetime | None  # On the local clock; None if undated.
    offset: int | None  # That clock's minutes east of UTC, if known.
    place: str
    caption: str
    tags: str
    text: str  # Read in the picture.
    activity: str
    heart: float | None


class Moment(NamedTuple):
    photo: Photo  # The best one.
    start: datetime | None
    end: datetime | None
    score: float
    size: int  # How many photos it has.

    @property
    def image(self) -> str:
        return self.photo.image


class Results(list[Moment]):
    """Moments, best first, with how the sentence was read and any ``note`` of a poor result."""

    def __init__(self, moments: Iterable[Moment], query: Query, note: str = "") -> None:
        super().__init__(moments)
        self.query, self.note = query, note


def as_json(found: Photo | Moment) -> dict[str, Any]:
    """One flat record, with times in ISO 8601."""
    fields = found._asdict()
    if isinstance(found, Moment):
        fields = {"image": found.image} | fields | fields["photo"]._asdict()
        del fields["photo"]
    fields["undated"] = fields["time"] is None
    fields["path"] = fields["path"] and str(fields["path"])
    return {name: x.isoformat() if isinstance(x, datetime) else x for name, x in fields.items()}


def photo_at(archive: Archive, row: int) -> Photo:
    found = archive.store.execute(
        "SELECT frames.id, image, path, frames.time, frames.offset, frames.place, words.caption, "
        "concepts, words.tags, words.ocr, activity, heart FROM frames "
        "JOIN words ON words.rowid = row LEFT JOIN photos ON photos.id = photo WHERE row = ?",
        [int(row)],
    )
    id, image, path, time, offset, place, caption, concepts, tags, text, *body = found.fetchone()
    when = None if time is None else from_seconds(time)
    tags = ", ".join(filter(None, (tags, concepts)))
    words = " ".join(caption.split()), tags, text or ""
    return Photo(id, image, path and to_path(path), when, offset, place, *words, *body)


def moment_at(archive: Archive, row: int, score: float = 0.0) -> Moment:
    """The moment that holds a frame, with that frame standing for it."""
    photo, moment = photo_at(archive, row), archive.moment[row]
    first, last = archive.first[moment], archive.last[moment]
    start, end = (photo.time and from_seconds(archive.times[x]) for x in (first, last))
    return Moment(photo, start, end, round(score, 3), int(last - first + 1))
