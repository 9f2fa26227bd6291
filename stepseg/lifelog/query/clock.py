"""Times of day in a sentence."""

import re
from collections.abc import Iterator

from stepseg.lifelog.query.calendar import THROUGH
from stepseg.lifelog.query.filters import Filter, Span

PARTS_OF_DAY = {  # In hours. They are wide, as memory is.
    "early morning": (3, 9.5),
    "late morning": (9.5, 12.5),
    "morning": (4, 12),
    "noon": (11, 14),
    "lunchtime": (11, 15),
    "early afternoon": (12, 15.5),
    "late afternoon": (15, 19),
    "afternoon": (12, 18),
    "early evening": (16, 20.5),
    "late evening": (20, 24),
    "evening": (17, 24),
    "late night": (22, 29),
    "night": (19, 29),
    "midnight": (23, 25),
}
AROUND_MINUTES = 45

_PART = re.compile(
    r"\b(?:(early|late)[- ](?:in the |at |(?:on )?(?:an? )?[\0 ]+)?)?"
    r"(morning|afternoon|evening|night|tonight|noon|midday|midnight|lunch(?=[- ]?time))s?"
    r"(?:[- ]?time)?\b(?! (?:club|gown|dress|wear|stand|light|glory))",
    re.IGNORECASE,
)
_HOURS = (
    *("twelve", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine", "ten"),
    "eleven",
)
_MERIDIEM = r" ?[ap](?:m\b|\.m\.?)"
_NUMBER = rf"(?:[01]?\d|2[0-4]|{'|'.join(_HOURS)})"
_TIME = rf"{_NUMBER}(?:(?:[:.][0-5]\d)?{_MERIDIEM}|:[0-5]\d(?::[0-5]\d)?\b)"
_CLOCK = re.compile(
    rf"(?<![\w:])(?:(?P<low>{_TIME}|{_NUMBER})(?:{THROUGH}| and )(?P<high>{_TIME})"
    rf"|(?:(?P<bound>before|after|until|since) (?:about |around )?)?"
    rf"(?P<time>{_TIME}|(?<=before )(?:noon|midnight)|(?<=after )(?:noon|midnight)))",
    re.IGNORECASE,
)


def read_clock_times(text: str) -> Iterator[Span]:
    later = re.search(r"\b(?:afternoon|evening|night)\b", text, re.IGNORECASE)
    for match in _CLOCK.finditer(text):
        if match["high"]:
            high = _minutes(match["high"], "pm" if later else "")
            low = _minutes(match["low"], "pm" if high >= 720 else "")
            if low > high and not re.search(f"{_MERIDIEM}|^[12][^012]|^2", match["low"], re.I):
                low %= 720  # "11 to 2pm"
            high += 1440 * (high < low)
        else:
            time, bound = (
                _minutes(match["time"], "pm" if later else ""),
                (match["bound"] or "").lower(),
            )
            low, high = time - AROUND_MINUTES, time + AROUND_MINUTES
            if bound in ("before", "until"):
                low, high = 0, time or 1440
            elif bound:
                low, high = time, 1440 if time else 300
        yield Span(*match.span(), time_filter(low, high))


def time_filter(low: int, high: int) -> Filter:
    """From minute ``low`` to minute ``high``; 24:00 ends with the day."""
    low, high = low % 1440, high + 1440 * (low < 0)
    ends = (f"{x // 60:02}:{x % 60:02}" for x in (low, high - 1440 * (high > 1440)))
    return Filter("time", " to ".join(ends), low, high - (high == 1440))


def _minutes(time: str, otherwise: str) -> int:
    time = time.lower().replace("noon", "12pm").replace("midnight", "12am")
    hour, minute = (*re.findall(rf"\d+|{'|'.join(_HOURS)}", time), "0")[:2]
    hours = int(hour) if hour.isdigit() else _HOURS.index(hour)
    half = re.search(_MERIDIEM, time)
    meridiem = half[0].strip() if half else "" if hour[0] == "0" or hours > 11 else otherwise
    return 60 * (hours % 12 + 12 * (meridiem[0] == "p") if meridiem else hours) + int(minute)


def read_parts_of_day(text: str) -> Iterator[Span]:
    for match in _PART.finditer(text):
        word = match[2].lower()
        word = {"tonight": "night", "midday": "noon", "lunch": "lunchtime"}.get(word, word)
        name = f"{match[1]} {word}".lower()
        name = name if name in PARTS_OF_DAY else word
        low, high = (round(60 * hour) for hour in PARTS_OF_DAY[name])
        yield Span(*match.span(), Filter("time", name, low, high - 1))
