"""The files beside a photo that describe it: XMP, and Google Takeout's JSON."""

import json
import re
from collections.abc import Iterable
from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple
from xml.etree import ElementTree

from stepseg.errors import InputError
from stepseg.lifelog.photos.capture import Capture, Position, parse_clock, position
from stepseg.lifelog.photos.names import storable

TAKEOUT_NAME_LENGTH = 46  # Takeout cuts a sidecar's name here, before any "(1)" and ".json".
_COPY = re.compile(r"(.*?)(?:-(?:edited|bearbeitet|modifié|editado|bewerkt))?(\(\d+\))?", re.S)
_COORDINATE = re.compile(r"(-?\d+(?:\.\d+)?)(?:,(\d+(?:\.\d+)?))?(?:,(\d+(?:\.\d+)?))?([NSEW]?)")


class Sidecars(NamedTuple):
    xmp: Path | None = None
    takeout: Path | None = None


class SidecarFinder:
    """Pairs photos with sidecars by name, in any letter case."""

    def __init__(self, files: Iterable[Path]) -> None:
        self._files = {str(path).lower(): path for path in files}

    def __call__(self, photo: Path) -> Sidecars:
        if not self._files:
            return Sidecars()
        stem, copy = _COPY.fullmatch(photo.stem).groups("")  # type: ignore[union-attr]
        takeout = [
            f"{name[:TAKEOUT_NAME_LENGTH]}{number}.json"
            for base, number in ((photo.stem, ""), (stem, copy))
            for name in (f"{base}{photo.suffix}.supplemental-metadata", base + photo.suffix, base)
        ]
        xmp = [f"{photo.name}.xmp", f"{photo.stem}.xmp"]
        return Sidecars(self._first(photo, xmp), self._first(photo, takeout))

    def _first(self, photo: Path, names: list[str]) -> Path | None:
        prefix = str(photo).removesuffix(photo.name)
        return next(filter(None, (self._files.get((prefix + n).lower()) for n in names)), None)


def read_xmp(packet: bytes | str) -> Capture:
    """What an XMP packet says, whether in attributes or in elements. A broken one says nothing."""
    try:
        root = ElementTree.fromstring(packet.strip(b"\0 \r\n") if type(packet) is bytes else packet)
    except (ElementTree.ParseError, LookupError, ValueError):  # The last two: an odd encoding.
        return Capture()
    values: dict[str, str] = {}
    for element in root.iter():
        for name, value in (*element.items(), (element.tag, " ".join(element.itertext()))):
            values.setdefault(name.rpartition("}")[2], " ".join(value.split()))
    latitude, longitude = (
        _coordinate(values.get(f"GPS{x}", "")) for x in ("Latitude", "Longitude")
    )
    words = (values.get(name) for name in ("title", "description", "subject"))
    capture = Capture(
        position=position(latitude, longitude), caption=". ".join(filter(None, words))
    )
    # xmp:CreateDate is left out: editors set it to the time of an export.
    for name in ("DateTimeOriginal", "DateCreated"):
        capture = capture.filled_from(parse_clock(values.get(name, "")))
    return capture


def _coordinate(text: str) -> float | None:
    match = _COORDINATE.fullmatch(text.upper().replace(" ", ""))
    if not match:
        return None
    degrees = sum(float(part or 0) / 60**place for place, part in enumerate(match.groups()[:3]))
    return -degrees if match[4] in ("S", "W") else degrees


def read_takeout(path: Path, known: Position | None) -> Capture:
    """Takeout's time is UTC. It is moved to the zone of the place, or else to this computer's."""
    from stepseg.lifelog.photos.places import zone_at

    try:
        record = json.loads(path.read_bytes())
        if not isinstance(record, dict) or not {"photoTakenTime", "geoData"} & set(record):
            return Capture()  # Some other program's file.
        spots = (record.get(key) or {} for key in ("geoData", "geoDataExif"))
        positions = (
            position(*(float(spot.get(x) or 0) for x in ("latitude", "longitude")))
            for spot in spots
        )
        spot = known or next(filter(None, positions), None)
        capture = Capture(position=spot, caption=storable(record.get("description") or ""))
        if seconds := int((record.get("photoTakenTime") or {}).get("timestamp", 0)):
            local = datetime.fromtimestamp(seconds, UTC).astimezone(zone_at(spot) if spot else None)
            return capture.filled_from(parse_clock(local.isoformat()))
        return capture
    except (ValueError, TypeError, AttributeError, OverflowError) as error:
        raise InputError(f"{path}: is a broken sidecar; export it again or remove it") from error
