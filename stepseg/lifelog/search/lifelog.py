"""An open index."""

import os
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import date
from pathlib import Path
from typing import IO, Literal, Self

import numpy as np

from stepseg.errors import InputError
from stepseg.lifelog.networks.encoder import SIDE
from stepseg.lifelog.networks.models import Models
from stepseg.lifelog.photos.capture import DAY
from stepseg.lifelog.photos.images import THUMBNAIL_SIDE, open_upright, to_jpeg
from stepseg.lifelog.photos.names import image_key
from stepseg.lifelog.query.filters import passing
from stepseg.lifelog.query.parser import Query, parse_filters, parse_query, tidy
from stepseg.lifelog.search.archive import Archive
from stepseg.lifelog.search.evidence import Evidence
from stepseg.lifelog.search.ranking import Examples, best_frames, score_frames
from stepseg.lifelog.search.results import Moment, Photo, Results, moment_at, photo_at
from stepseg.lifelog.search.words import paper_scores
from stepseg.lifelog.store import explained, open_store, to_path, transaction

METHODS = ("default", "paper")
PREVIEW_SIDE = 1600


class Lifelog:
    """Searches an index, and follows it as indexing adds to it. Threads may share one.

    A photo is named by its ``id``, or by its file name if no other has it.
    """

    def __init__(self, db: str | Path, models: Models | None = None) -> None:
        self._db, self._store = db, open_store(db)
        self._models = models or Models()
        self._evidence = Evidence(self._models)
        self._archive: Archive | None = None
        self._lock = threading.Lock()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        with self._lock:
            self._store.close()

    @contextmanager
    def _reading(self) -> Iterator[Archive]:
        with self._lock, explained(self._db), transaction(self._store, write=False):
            (revision,) = self._store.execute("SELECT revision FROM state").fetchone()
            if self._archive is None or self._archive.revision != revision:
                self._archive = None  # Free the old one first.
                self._archive = Archive(self._store)
            yield self._archive

    def search(
        self,
        sentence: str = "",
        n: int = 10,
        *,
        filters: Sequence[str] = (),
        literal: bool = False,
        sentence_filters: bool = True,
        like: Photo | str | Path | IO[bytes] | None = None,
        right: Sequence[str] = (),
        wrong: Sequence[str] = (),
        method: Literal["default", "paper"] = "default",
    ) -> Results:
        """The ``n`` moments that best fit ``sentence``.

        Args:
            filters: Such as ``"Saturday"``; each replaces the sentence's filters of its kind.
            literal: Read no filters, "not", "before" or "after" from the sentence.
            sentence_filters: If false, only ``filters`` apply.
            like: A photo to find more of: in the index, or any file.
            right: Photos that fit. They come first, and their like move up.
            wrong: Photos that do not. Their moments are left out, and their like move down.
            method: ``"paper"`` is LIFER 3.0's term matching.
        """
        if n < 1 or method not in METHODS:
            raise InputError(f"n must be 1 or more, and method one of {', '.join(METHODS)}")
        if method == "paper" and (like or right or wrong):
            raise InputError("the paper's method matches words alone; give it no photos")
        if not (tidy(sentence) or filters or like or right):
            raise InputError("the query is empty; describe the moment")
        with self._reading() as archive:
            as_typed = literal or method == "paper"
            query = Query(tidy(sentence)) if as_typed else parse_query(sentence, archive.context)
            given = parse_filters(filters, archive.context)
            kinds = {wanted.kind for wanted in given}
            kept = [x for x in query.filters if sentence_filters and x.kind not in kinds]
            query = query._replace(filters=(*kept, *given))
            allowed = passing(query.filters, archive.times, archive.heart, archive.in_place)
            if method == "paper":
                scores = np.where(allowed, paper_scores(archive, query.text), -np.inf)
                is_good = allowed
            else:
                examples = self._example(archive, like)._replace(
                    right=[_row(archive, name) for name in right],
                    wrong=[_row(archive, name) for name in wrong],
                )
                scores, is_good = score_frames(archive, self._evidence, query, examples, allowed)
            best = best_frames(archive, scores, n, varied=method != "paper" and bool(query.text))
            note = _note(archive, allowed, is_good & np.isfinite(scores))
            return Results((moment_at(archive, *found) for found in best), query, note)

    def _example(self, archive: Archive, like: Photo | str | Path | IO[bytes] | None) -> Examples:
        if like is None:
            return Examples()
        if isinstance(like, Photo):
            return Examples(like=[_row(archive, like.id)])
        if isinstance(like, str) and not os.path.isfile(like):  # noqa: PTH113
            return Examples(like=[_row(archive, like)])
        image = open_upright(Path(like) if isinstance(like, str) else like, SIDE)
        if not archive.pictures.present.any():
            raise InputError("this index has no pictures to compare a photo with; describe it")
        return Examples(pictures=[self._models.pictures.embed_image(image)])

    def photo(self, name: str) -> Photo:
        with self._reading() as archive:
            return photo_at(archive, _row(archive, name))

    def photos(self, name: str) -> list[Photo]:
        """All photos of the moment that holds this one."""
        with self._reading() as archive:
            moment = archive.moment[_row(archive, name)]
            rows = range(archive.first[moment], archive.last[moment] + 1)
            return [photo_at(archive, row) for row in rows]

    def around(self, name: str, n: int = 4) -> tuple[list[Moment], Moment, list[Moment]]:
        """The moment that holds this photo, between the ``n`` before it and the ``n`` after."""
        with self._reading() as archive:
            row = _row(archive, name)
            if row >= archive.dated:
                return [], moment_at(archive, row), []
            own, dated = archive.moment[row], archive.moment[archive.dated - 1] + 1
            before, after = (
                [_middle(archive, moment) for moment in span]
                for span in (range(max(own - n, 0), own), range(own + 1, min(own + 1 + n, dated)))
            )
            return before, moment_at(archive, row), after

    def days(self) -> list[date]:
        """The local days that have photos."""
        with self._reading() as archive:
            return archive.days.tolist()

    def day(self, day: date) -> list[Moment]:
        """A day's moments, in order."""
        with self._reading() as archive:
            midnight = np.datetime64(day, "s").astype(int)
            low, high = np.searchsorted(archive.times, [midnight, midnight + DAY])
            return [_middle(archive, moment) for moment in np.unique(archive.moment[low:high])]

    def summary(self) -> dict[str, str | int]:
        with self._reading() as archive:
            return {"name": archive.name, "images": archive.size, "moments": len(archive.first)}

    def jpeg(self, id: str, small: bool = True) -> bytes:
        """An indexed photo's picture, upright and without its metadata."""
        with self._lock, explained(self._db):
            path, thumbnail = self._store.execute(
                "SELECT path, jpeg FROM frames JOIN photos ON photos.id = photo "
                "LEFT JOIN thumbnails USING (digest) WHERE frames.id = ?",
                [id],
            ).fetchone() or (None, None)
        if path is None:
            raise InputError("the index has no such picture")
        if thumbnail and (small or not to_path(path).exists()):
            return thumbnail
        side = THUMBNAIL_SIDE if small else PREVIEW_SIDE
        return to_jpeg(open_upright(to_path(path), side * 3 // 4), side)

    def warm_up(self) -> None:
        """Load the index and the models now, so that the first search is as quick as the rest."""
        self.search("photo", literal=True)


def _row(archive: Archive, name: str) -> int:
    name = tidy(name)
    rows = archive.store.execute(
        "SELECT row, path FROM frames LEFT JOIN photos ON photos.id = photo "
        "WHERE frames.id = ? OR key = ?",
        [name, image_key(name)],
    ).fetchall()
    if len(rows) > 1:
        ending = Path(name).parts
        rows = [x for x in rows if x[1] and to_path(x[1]).parts[-len(ending) :] == ending] or rows
    if len(rows) > 1:
        raise InputError(f"{name}: {len(rows)} photos have this name; give its folder too")
    if not rows:
        raise InputError(f"{name}: is not in the index; check the name, or index again")
    return rows[0][0]


def _middle(archive: Archive, moment: int) -> Moment:
    return moment_at(archive, (archive.first[moment] + archive.last[moment] + 1) // 2)


def _note(archive: Archive, allowed: np.ndarray, is_good: np.ndarray) -> str:
    if not archive.size:
        return "The index has nothing to search yet; run stepseg lifelog index."
    if not allowed.any():
        return "No photo passes the filters."
    return "" if is_good.any() else "Nothing matches well."
