"""Dates, months and weekdays in a sentence."""

import re
from calendar import monthrange
from collections.abc import Collection, Iterator
from datetime import date, timedelta
from typing import NamedTuple

from stepseg.errors import InputError
from stepseg.lifelog.photos.capture import EPOCH, from_seconds
from stepseg.lifelog.query.filters import OPEN, Filter, Span

MONTHS = (
    *("January", "February", "March", "April", "May", "June", "July", "August"),
    *("September", "October", "November", "December"),
)
WEEKDAYS = ("Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday")
THROUGH = r"\s*(?:to|until|till|through|\.\.|[-–—])\s*"

_FULL_MONTH = "|".join(MONTHS)
_MONTH = rf"(?P<name>{_FULL_MONTH}|(?:jan|feb|mar|apr|jun|jul|aug|sept?|oct|nov|dec)\b\.?)"
_DAY = r"(?:the )?(?P<day>[0-3]?\d)(?:st|nd|rd|th)?"
_YEAR = r"(?P<year>(?:19|20)\d\d)"
_IN_YEAR = rf"(?:,? (?:of |in )?{_YEAR})?"
_WEEKDAY = "|".join(WEEKDAYS)
_COUNTS = ("one", "two", "three", "four", "five", "six", "seven", "eight", "nine", "ten")
_RELATIVE = (
    rf"today|yesterday|tonight|last(?= night)|this(?= morning| afternoon| evening)"
    rf"|(?:last|this|(?:the )?past) (?:weekend|week|month|year|{_WEEKDAY})"
    rf"|(?:\d{{1,3}}|an?|{'|'.join(_COUNTS)}) (?:day|week|month|year)s? ago"
)
_PATTERNS = [
    re.compile(rf"(?<![\w$€£#])(?:{pattern})(?![\w%]|:\d)", re.IGNORECASE)
    for pattern in (
        rf"{_YEAR}[-/.:](?P<month>[01]?\d)(?:[-/.:](?P<day>[0-3]?\d))?",
        r"(?P<first>[0-3]?\d)[-/.](?P<second>[0-3]?\d)[-/.](?P<year>(?:19|20)?\d\d)",
        rf"{_DAY}(?: of |[- ]){_MONTH}(?:,?[- ](?:of |in )?{_YEAR})?",
        rf"{_MONTH} {_DAY}(?! ?[ap]m){_IN_YEAR}",
        rf"(?P<relative>{_RELATIVE})",
        rf"{_MONTH}{_IN_YEAR}",
        _YEAR,
        rf"{_DAY}(?=(?:{THROUGH}| and | or )\0)",  # The first of "1 to 5 March".
    )
]
_INTRODUCED = re.compile(
    r"\b(?:in|during|of|from|since|before|after|until|till|between|to|and|or|last|this|early|late"
    r"|mid|was|not|through)[- ]$",
    re.IGNORECASE,
)
_BOUND = re.compile(
    r"\b(before|after|since|until|till|up to|through|ending(?: on)?) $|(\.\.)$", re.I
)


class _Date(NamedTuple):
    start: int
    end: int
    year: int | None
    month: int | None
    day: int | None


def read_dates(text: str, today: date, years: Collection[int]) -> Iterator[Span]:
    """A bare number is a year only if the archive has it among its ``years``."""
    dates: list[_Date] = []
    remaining = text
    for pattern in _PATTERNS:
        for match in pattern.finditer(remaining):
            start, end = match.span()
            parts = {name: part for name, part in match.groupdict().items() if part}
            if "relative" in parts:
                yield _bounded(text, start, end, _dates(*_relative(parts["relative"], today)))
            elif "first" in parts:
                dates += _either_order(match)
            elif len(parts) > 1 or "day" in parts or _stands_alone(text, match, years):
                month = _month(parts["name"]) if "name" in parts else parts.get("month")
                fields = (parts.get("year"), month, parts.get("day"))
                dates.append(_Date(start, end, *(None if x is None else int(x) for x in fields)))
            else:
                continue
            remaining = remaining[:start] + "\0" * (end - start) + remaining[end:]
    yield from _joined(text, sorted(dates, key=lambda found: found.start))


def _month(name: str) -> int:
    return [month[:3].lower() for month in MONTHS].index(name[:3].lower()) + 1


def _stands_alone(text: str, match: re.Match[str], years: Collection[int]) -> bool:
    """Whether a lone month or year is one, and not "we may", "with June" or "room 2010"."""
    word, before, after = match[0], text[: match.start()], text[match.end() :]
    if re.match(
        rf"(?:{THROUGH}| or | and )(?:{_FULL_MONTH}|\d{{4}})", after, re.I
    ) or _INTRODUCED.search(before):
        return word.isdigit() or word.title() in MONTHS or not word.islower()
    if word.isdigit():
        return int(word) in years
    if word.title() not in MONTHS or before.lower().endswith("with "):
        return False
    if word.title() not in ("March", "May") or word == text.strip():
        return True
    return word.istitle() and re.search(r"[\w,] $", before) is not None


def _either_order(match: re.Match[str]) -> list[_Date]:
    """03/04/2015 gives both of its readings, and both are shown."""
    first, second, year = map(int, match.groups())
    year += 2000 * (year < 100)
    orders = dict.fromkeys([(second, first), (first, second)])
    possible = [order for order in orders if order[0] <= 12] or [(second, first)]
    return [_Date(*match.span(), year, month, day) for month, day in possible]


def _joined(text: str, dates: list[_Date]) -> Iterator[Span]:
    for place in reversed(range(len(dates) - 1)):  # "March or April 2015" shares its year.
        this, following = dates[place], dates[place + 1]
        if re.fullmatch(rf"{THROUGH}|,? (?:and|or) |, ", text[this.end : following.start], re.I):
            if not (this.year or this.month or following.day):
                continue  # "Gate 5 and March"
            month = this.month or (following.month if this.day else None)
            earlier = (month or 0) > (following.month or 12)  # "December to January 2016"
            year = this.year or (following.year and following.year - earlier)
            dates[place] = this._replace(year=year, month=month)
    dates = [found for found in dates if found.year or found.month]
    while dates:
        first = dates.pop(0)
        between = text[: first.start].lower().endswith("between ")
        link = text[first.end : dates[0].start] if dates else ""
        if re.fullmatch(THROUGH + "| and " * between, link, re.I):
            last = dates.pop(0)
            last = last._replace(year=last.year or first.year)
            yield Span(first.start, last.end, _period(text, first, last))
        else:
            yield _bounded(text, first.start, first.end, _period(text, first, first))


def _period(text: str, first: _Date, last: _Date) -> Filter:
    try:
        month, day = (1 if part is None else part for part in first[3:])
        low = date(first.year or 2000, month, day)  # 2000 was a leap year.
        year, month = last.year or 2000, 12 if last.month is None else last.month
        high = date(year, month, monthrange(year, month)[1] if last.day is None else last.day)
    except ValueError as error:
        raise InputError(f"{text[first.start : last.end]!r} is not a date; correct it") from error
    if first.year:
        return _dates(*sorted((low, high)))
    names = (f"{end.day or ''} {MONTHS[(end.month or 1) - 1]}".strip() for end in (first, last))
    label = " to ".join(dict.fromkeys(names))
    return Filter("month", label, 100 * low.month + low.day, 100 * high.month + high.day)


def _dates(low: date, high: date) -> Filter:
    return date_filter((low - EPOCH.date()).days, (high - EPOCH.date()).days)


def date_filter(low: int, high: int) -> Filter:
    first, last = (EPOCH.date() + timedelta(0 if abs(x) == OPEN else x) for x in (low, high))
    if OPEN in (-low, high):
        return Filter("date", f"since {first}" if high == OPEN else f"until {last}", low, high)
    ends = [str(first), str(last)]
    if first.day == 1 == (last + timedelta(1)).day:
        whole_years = (first.month, last.month) == (1, 12)
        ends = [
            f"{'' if whole_years else MONTHS[x.month - 1]} {x.year}".strip() for x in (first, last)
        ]
    return Filter("date", " to ".join(dict.fromkeys(ends)), low, high)


def _bounded(text: str, start: int, end: int, period: Filter) -> Span:
    """The period, or all that is before or after it if the words in front say so."""
    bound = _BOUND.search(text[:start])
    if not bound:
        return Span(start, end, period)
    word = (bound[1] or "until").lower()
    low, high = {
        "before": (-OPEN, period.low - 1),
        "after": (period.high + 1, OPEN),
        "since": (period.low, OPEN),
    }.get(word, (-OPEN, period.high))
    if period.kind == "date":
        return Span(bound.start(), end, date_filter(low, high))
    return Span(bound.start(), end, Filter("month", f"{word} {period.label}", low, high))


def _relative(phrase: str, today: date) -> tuple[date, date]:
    words = phrase.lower().removeprefix("the ").removesuffix(" ago").split()
    if len(words) == 1:
        day = today - timedelta(words[0] in ("yesterday", "last"))
        return day, day
    which, unit = words[0], words[1].removesuffix("s")
    counts = {"this": 0, **{name: count for count, name in enumerate(_COUNTS, start=1)}}
    back = int(which) if which.isdigit() else counts.get(which, 1)
    if which == "past" and unit in ("week", "month", "year"):
        return today - timedelta({"week": 7, "month": 31, "year": 366}[unit]), today
    if unit == "year":
        return date(today.year - back, 1, 1), date(today.year - back, 12, 31)
    if unit == "month":
        year, month = divmod(12 * today.year + today.month - 1 - back, 12)
        return date(year, month + 1, 1), date(year, month + 1, monthrange(year, month + 1)[1])
    if unit == "week":
        monday = today - timedelta(today.weekday() + 7 * back)
        return monday, monday + timedelta(6)
    if unit == "day":
        return today - timedelta(back), today - timedelta(back)
    if unit == "weekend":
        ended = back or today.weekday() < 5
        sunday = today + timedelta(6 - today.weekday() - 7 * ended)
        return sunday - timedelta(1), sunday
    day = today - timedelta((today.weekday() - WEEKDAYS.index(unit.title()) - back) % 7 + back)
    return day, day


def read_weekdays(text: str) -> Iterator[Span]:
    day = rf"(?:{_WEEKDAY}|tues?|thur?s?|fri)"
    pattern = rf"\b(?:(weekend|weekday)s?|({day})s?(?:{THROUGH}({day}))?)\b(?:['’]s)?"
    for match in re.finditer(pattern, text, re.IGNORECASE):
        if match[1]:
            name = match[1].lower()
            found = Filter("weekday", name, *((5, 6) if name == "weekend" else (0, 4)))
        else:
            starts = [name[:3].lower() for name in WEEKDAYS]
            low, high = (starts.index(x[:3].lower()) for x in (match[2], match[3] or match[2]))
            label = " to ".join(dict.fromkeys([WEEKDAYS[low], WEEKDAYS[high]]))
            found = Filter("weekday", label, low, high)
        yield Span(*match.span(), found)


def time_words(seconds: int) -> str:
    """A local time as the terms that the paper's method matches."""
    time = from_seconds(seconds)
    part = ("night", "morning", "afternoon", "evening", "night")[
        sum(time.hour >= hour for hour in (4, 12, 17, 22))
    ]
    return f"{WEEKDAYS[time.weekday()]} {MONTHS[time.month - 1]} {time.year} {part}"
