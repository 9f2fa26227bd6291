"""What the page may ask of an index. Each answer is JSON."""

import base64
import io
from collections.abc import Callable, Iterable
from datetime import date
from typing import Any

from stepseg.errors import InputError
from stepseg.lifelog.evaluation.submission import format_submission
from stepseg.lifelog.search import Lifelog, Moment, Photo
from stepseg.lifelog.search.results import as_json

MAX_RESULTS, MAX_ITEMS = 600, 1000

Request = dict[str, Any]


def _field(request: Request, name: str, default: Any) -> Any:
    """A field of the type of ``default``; a list holds strings."""
    value = request.get(name, default)
    if type(value) is not type(default):
        raise InputError(f"{name} must be of type {type(default).__name__}")
    if isinstance(value, list) and (len(value) > MAX_ITEMS or {*map(type, value)} - {str}):
        raise InputError(f"{name} must be a list of at most {MAX_ITEMS:,} strings")
    return value


def _shown(found: Iterable[Photo | Moment]) -> list[dict[str, Any]]:
    """The page learns whether there is a picture, and not where it is."""
    records = list(map(as_json, found))
    for record in records:
        record["picture"] = record.pop("path") is not None
    return records


def search(lifelog: Lifelog, request: Request) -> Any:
    # An id is looked up here, so that the page can never name a file to be opened.
    like: Any = _field(request, "like", "") and lifelog.photo(request["like"])
    if upload := _field(request, "upload", ""):
        try:
            like = io.BytesIO(base64.b64decode(upload))
        except ValueError as error:
            raise InputError("upload must be a photo in base 64") from error
    results = lifelog.search(
        _field(request, "query", ""),
        min(_field(request, "n", 10), MAX_RESULTS),
        filters=_field(request, "filters", []),
        literal=_field(request, "literal", False),
        sentence_filters="filters" not in request,
        like=like or None,
        right=_field(request, "right", []),
        wrong=_field(request, "wrong", []),
    )
    query = results.query._asdict() | {"filters": list(map(str, results.query.filters))}
    return {"moments": _shown(results), "query": query, "note": results.note}


def moment(lifelog: Lifelog, request: Request) -> Any:
    photo = _field(request, "id", "")
    before, own, after = lifelog.around(photo)
    parts = {"before": before, "moment": [own], "after": after, "photos": lifelog.photos(photo)}
    return {name: _shown(found) for name, found in parts.items()}  # type: ignore[arg-type]


def day(lifelog: Lifelog, request: Request) -> Any:
    days, text = lifelog.days(), _field(request, "day", "")
    if not days:
        return {"day": None, "moments": [], "previous": None, "next": None}
    try:
        wanted = date.fromisoformat(text) if text else days[-1]
    except ValueError as error:
        raise InputError("day must be written like 2015-03-06") from error
    return {
        "day": str(wanted),
        "moments": _shown(lifelog.day(wanted)),
        "previous": next((str(x) for x in reversed(days) if x < wanted), None),
        "next": next((str(x) for x in days if x > wanted), None),
    }


def submission(_: Lifelog, request: Request) -> Any:
    topics, images = _field(request, "topics", []), _field(request, "images", [])
    if len(topics) != len(images) or not all(topic.strip() for topic in topics):
        raise InputError("every pinned photo needs a topic; type one")
    run: dict[str, list[str]] = {}
    for topic, image in zip(topics, images, strict=True):
        run.setdefault(topic.strip(), []).append(image)
    return {"csv": format_submission(run)}


ENDPOINTS: dict[str, Callable[[Lifelog, Request], Any]] = {
    "/api/summary": lambda lifelog, _: lifelog.summary(),
    "/api/search": search,
    "/api/moment": moment,
    "/api/day": day,
    "/api/submission": submission,
}
