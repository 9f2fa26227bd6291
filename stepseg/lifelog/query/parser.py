"""From a sentence to a query."""

import re
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from datetime import date
from typing import NamedTuple

from stepseg.errors import InputError
from stepseg.lifelog.photos.names import storable
from stepseg.lifelog.query.calendar import date_filter, read_dates, read_weekdays
from stepseg.lifelog.query.clock import read_clock_times, read_parts_of_day, time_filter
from stepseg.lifelog.query.filters import OPEN, Filter, Span
from stepseg.lifelog.query.relations import clean, split_roles, take_denials
from stepseg.lifelog.query.vocabulary import GAP, WORD, fold, keywords

MAX_QUERY_LENGTH = 2000
MAX_EXCLUDED = 8

_OPENING = re.compile(
    r"^(?:please )?(?:(?:find|show)(?: me)? )?(?:all )?(?:the |a |any |my )?"
    r"(?:(?:photo|picture)s(?: taken)?(?: of)?"
    r"|(?:moment|time|example)(?:s|\(s\))?[\0 ]+(?:when|where|that|of|in which|(?<=\0)))(?!\w)",
    re.IGNORECASE,
)
_LEAD_IN = re.compile(
    r"(?:\b(?:on|in|at|near|during|from|of|around|about|between|an?|the|my|one|some|last|this|early"
    r"|late|mid|either)[- ])*$",
    re.IGNORECASE,
)
_DENIAL = re.compile(r"(?:\b(?:but |and )?(?:not|never|except|excluding)|\w+n['’]t) $", re.I)
_ALTERNATIVE = re.compile(r"\s*,?\s*(?:or|nor|and)\s*", re.IGNORECASE)
_HEART = re.compile(
    r"\b(?:with )?(?:a |my )?(?:heart ?rate|pulse) (?:was )?(?:(above|over|>)|below|under|<) ?"
    r"(\d{2,3})\b(?: ?bpm)?",
    re.IGNORECASE,
)


class Context(NamedTuple):
    """What the parser must know of the archive."""

    places: Collection[str] = ()  # Folded names.
    years: Collection[int] = ()  # Empty if no photo has a time.
    today: date | None = None


class Query(NamedTuple):
    text: str = ""
    filters: tuple[Filter, ...] = ()
    excluded: tuple[str, ...] = ()
    earlier: str = ""  # What happened in the hours before.
    later: str = ""
    doubted: tuple[str, ...] = ()  # The excluded things that only count against a photo.


def parse_query(sentence: str, context: Context) -> Query:
    """
    >>> sentence = "pizza, not beer, a Friday evening, after the train"
    >>> query = parse_query(sentence, Context(years=[2024]))
    >>> query.text, [str(f) for f in query.filters], query.excluded, query.earlier
    ('pizza', ['Friday', 'evening'], ('beer',), 'the train')
    """
    filters: list[Filter] = []
    text = re.sub(r"\bu1\b", "I", tidy(sentence))  # ImageCLEF's name for the lifelogger.
    text = _take_times(text, context, filters)
    parts: dict[str, list[str]] = {"text": [], "earlier": [], "later": []}
    excluded: dict[str, bool] = {}
    for clause in re.split(r"[.!?;]+(?=[ \0]|$)|(?<=\w\w)\.(?=[A-Z][a-z])", text):
        clause = _OPENING.sub("", clause.strip())
        roles = split_roles(clause, bool(parts["text"])) if context.years else [("text", clause)]
        for role, words in roles:
            if role == "text":
                words = _take(words, _read_places(words, context.places), filters)
            words = clean(take_denials(words, excluded if role == "text" else {}))
            if keywords(words):
                parts[role].append(words)
    joined = {role: ". ".join(clauses) for role, clauses in parts.items()}
    if not (any(joined.values()) or filters or excluded):
        joined["text"] = tidy(sentence)  # Nothing but small words, or signs.
    things = tuple(excluded)[:MAX_EXCLUDED]
    doubted = tuple(thing for thing in things if not excluded[thing])
    return Query(filters=tuple(dict.fromkeys(filters)), excluded=things, doubted=doubted, **joined)


def parse_filters(texts: Sequence[str], context: Context) -> tuple[Filter, ...]:
    """Filters typed on their own, such as ``not Friday``, ``2015-03`` or ``in Dublin``."""
    filters: list[Filter] = []
    everything = context._replace(years=range(1900, 2100))
    for text in map(tidy, texts):
        found: list[Filter] = []
        denial, name = re.fullmatch("(not )?(.*)", text, re.IGNORECASE).groups()  # type: ignore[union-attr]
        rest = _take(text, _read_places(text, context.places), found)
        rest = _take_times(rest, everything, found, keep_night=False)
        if not found and fold(name) in context.places:
            found, rest = [Filter("place", f"in {name}", negated=bool(denial))], ""
        if not found or keywords(rest):
            raise InputError(
                f"{text!r} is not a date, weekday, time of day or place in this index; "
                "write it like 2015-03-06, Friday, evening, 17:00 to 19:00 or in Dublin"
            )
        filters += found
    return tuple(dict.fromkeys(filters))


def tidy(text: str) -> str:
    if len(text) > MAX_QUERY_LENGTH:
        raise InputError(f"a query may have {MAX_QUERY_LENGTH:,} characters; shorten it")
    return " ".join(storable(text).replace(GAP, " ").split())


def _take_times(text: str, context: Context, filters: list[Filter], keep_night: bool = True) -> str:
    readers: list[Callable[[str], Iterable[Span]]] = [
        _read_heart,
        lambda text: read_dates(text, context.today or date.today(), context.years),
        read_weekdays,
    ]
    if context.years:
        readers += [read_clock_times, read_parts_of_day]
    for read in readers:
        text = _take(text, read(text), filters, keep_night)
    return text


def _take(text: str, spans: Iterable[Span], filters: list[Filter], keep_night: bool = True) -> str:
    """Move what ``spans`` mark, with the small words in front, from ``text`` to ``filters``."""
    previous: Span | None = None
    for start, end, found in sorted(spans):
        start = _LEAD_IN.search(text[:start]).start()  # type: ignore[union-attr]
        link = text[previous.end : start] if previous else None
        is_alternative = link is not None and (not link or bool(_ALTERNATIVE.fullmatch(link)))
        if denial := _DENIAL.search(text[:start].rstrip(GAP + " ") + " "):
            start, found = denial.start(), found._replace(negated=True)
        elif previous and is_alternative:
            start, found = min(start, previous.end), found._replace(negated=previous.filter.negated)
        previous = Span(start, end, found)
        if is_alternative or not _narrow(filters, found):
            filters.append(found)
        if not (keep_night and found.label == "night" and not found.negated):  # It can be seen.
            text = text[:start] + GAP * (end - start) + text[end:]
    return text


def _narrow(filters: list[Filter], new: Filter) -> bool:
    """Cut an earlier filter down to its overlap with ``new``: "in the evening, after 8pm"."""
    if new.kind == "place":
        return False
    for place, old in enumerate(filters):
        low, high = max(old.low, new.low), min(old.high, new.high)
        if old.kind == new.kind and low <= high and not (old.negated or new.negated):
            if same := [x for x in (old, new) if (x.low, x.high) == (low, high)]:
                filters[place] = same[0]
            elif new.kind == "date":
                filters[place] = date_filter(low, high)
            elif new.kind == "time":
                filters[place] = time_filter(low, high + (high % 10 == 9))
            else:
                continue
            return True
    return False


def _read_heart(text: str) -> Iterator[Span]:
    for match in _HEART.finditer(text):
        rate = int(match[2])
        side, low, high = ("above", rate + 1, OPEN) if match[1] else ("below", 0, rate - 1)
        yield Span(*match.span(), Filter("heart", f"heart rate {side} {rate}", low, high))


def _read_places(text: str, places: Collection[str]) -> Iterator[Span]:
    """Names of the archive's places after "in", "at" or "near", or after such a place and "or"."""
    words = list(WORD.finditer(text))
    end = -1
    for first, word in enumerate(words):
        before = text[: word.start()]
        follows = end >= 0 and re.fullmatch(r",? (?:(?:or|and) )?", before[end:], re.IGNORECASE)
        if not (follows or re.search(r"\b(?:in|at|near) (?:the |my )?$", before, re.IGNORECASE)):
            continue
        for last in reversed(words[first : first + 8]):
            name = text[word.start() : last.end()]
            if word.start() >= end and fold(name) in places:
                end = last.end() + text.startswith(")", last.end())
                yield Span(word.start(), end, Filter("place", f"in {text[word.start() : end]}"))
                break
