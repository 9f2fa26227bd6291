"""When and where a photo was taken."""

import re
from datetime import datetime, timedelta
from typing import NamedTuple

Position = tuple[float, float]  # Latitude and longitude, in degrees.

EPOCH = datetime(1970, 1, 1)
DAY = 86_400

_CLOCK = re.compile(
    r"(\d{4})[-:/.]?(\d\d)[-:/.]?(\d\d)(?:[T_ ]+(\d\d?)[:.]?(\d\d)(?:[:.]?(\d\d))?)?"
    r"(?:\.\d+)?\s*(?:([-+])(\d\d):?(\d\d)|(Z))?"
)
_NAME = re.compile(
    r"(?<!\d)((?:19|20)\d\d)[-_]?(\d\d)[-_]?(\d\d)(?:[-_ T]| at )(\d\d)[-_.]?(\d\d)[-_.]?(\d\d)"
)


class Capture(NamedTuple):
    time: datetime | None = None  # On the local clock, with no zone.
    offset: int | None = None  # That clock's minutes east of UTC.
    position: Position | None = None
    caption: str = ""

    def filled_from(self, other: "Capture") -> "Capture":
        """This, with what it lacks taken from ``other``. An offset stays with its time."""
        time, offset = (self.time, self.offset) if self.time else (other.time, other.offset)
        if offset is None and other.time == time:
            offset = other.offset
        return Capture(time, offset, self.position or other.position, self.caption or other.caption)


def parse_clock(text: str) -> Capture:
    """A time written year first, as EXIF, XMP and ImageCLEF do.

    >>> parse_clock("2025:09:11 08:59:00+09:00")[:2]
    (datetime.datetime(2025, 9, 11, 8, 59), 540)
    """
    match = _CLOCK.search(text)
    time = match and _time(match.groups()[:6])
    if not match or not time:
        return Capture()
    sign, hours, minutes, utc = match.groups()[6:]
    if sign:
        return Capture(time, int(f"{sign}1") * (60 * int(hours) + int(minutes)))
    return Capture(time, 0 if utc else None)


def time_in_name(name: str) -> datetime | None:
    """
    >>> time_in_name("B00013286_21I6X0_20180531_100727E.JPG")
    datetime.datetime(2018, 5, 31, 10, 7, 27)
    """
    return next(filter(None, map(_time, _NAME.findall(name))), None)


def _time(fields: tuple[str | None, ...]) -> datetime | None:
    year, month, day, hour, minute, second = (int(field or 0) for field in fields)
    try:
        time = datetime(year, month, day, hour, minute, second)
    except ValueError:
        return None
    # A clock that was never set starts at the epoch.
    return time if time.date() != EPOCH.date() and 1826 <= year <= 2200 else None


def position(latitude: float | None, longitude: float | None) -> Position | None:
    """None for what devices write when they have no fix: nothing, NaN, or zero for both."""
    if latitude is None or longitude is None or latitude == longitude == 0:
        return None
    return (latitude, longitude) if abs(latitude) <= 90 and abs(longitude) <= 180 else None


def to_seconds(time: datetime) -> int:
    """A clock's reading as seconds since it read 1970, so that ``// DAY`` is the local day."""
    return (time - EPOCH) // timedelta(seconds=1)


def from_seconds(seconds: float) -> datetime:
    return EPOCH + timedelta(seconds=int(seconds))
