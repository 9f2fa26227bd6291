"""Labels in the files of annotation tools: ELAN, BORIS and subtitles."""

import html
import json
import re
from collections import defaultdict
from collections.abc import Collection
from pathlib import Path
from xml.etree import ElementTree

import numpy as np

from stepseg._utils.formatting import format_list
from stepseg.errors import InputError
from stepseg.files.annotations.labels import tidy
from stepseg.files.annotations.spans import TIME, Spans, pair_events, read_spans
from stepseg.tables import read_text

STEPS_TIER = "steps"
_CUE = re.compile(rf"^({TIME}) +--> +({TIME}).*\n((?:.+\n?)*)", re.MULTILINE)


def choose_tier(path: Path, tiers: Collection[str], wanted: str | None) -> str:
    """Of the tiers or subjects that hold labels, the one to read."""
    if not tiers:
        raise InputError(f"{path}: holds no segments; leave it out")
    if (wanted or STEPS_TIER) in tiers:
        return wanted or STEPS_TIER
    if len(tiers) > 1 or (wanted and any(tiers)):
        raise InputError(
            f"{path}: has labels under {format_list(sorted(tiers))}; choose with --tier"
        )
    return next(iter(tiers))


def read_elan(path: Path, tier: str | None) -> dict[str, Spans]:
    try:
        root = ElementTree.parse(path).getroot()
        tiers = {
            element.attrib["TIER_ID"]: annotations
            for element in root.iter("TIER")
            if (annotations := element.findall("ANNOTATION/ALIGNABLE_ANNOTATION"))
        }
        slots = {x.get("TIME_SLOT_ID"): x.get("TIME_VALUE", "nan") for x in root.iter("TIME_SLOT")}
        # Annotations count from this moment of the first media file.
        origin = next((int(x.get("TIME_ORIGIN", 0)) for x in root.iter("MEDIA_DESCRIPTOR")), 0)
        times = {
            name: [[float(slots[x.get(f"TIME_SLOT_REF{side}")]) for x in found] for side in (1, 2)]
            for name, found in tiers.items()
        }
    except (ElementTree.ParseError, KeyError, ValueError) as error:
        raise InputError(f"{path}: is not a whole ELAN file; save it again") from error
    name = choose_tier(path, tiers, tier)
    if np.isnan(times[name]).any():
        raise InputError(f"{path}: tier {name!r} has annotations with no time; align them")
    starts, ends = (np.array(times[name]) + origin) / 1000
    return {
        "": Spans(starts, ends, tidy([x.findtext("ANNOTATION_VALUE", "") for x in tiers[name]]))
    }


def read_boris(path: Path, subject: str | None) -> dict[str, Spans]:
    """The state events of each observation. Point events last no time, and are left out."""
    text = read_text(path)
    events: dict[str, dict[str, list]] = defaultdict(lambda: defaultdict(list))
    try:
        project = json.loads(text)
        states = {x["code"] for x in project["behaviors_conf"].values() if "State" in x["type"]}
        for name, observation in project["observations"].items():
            offset = float(observation.get("time offset", 0))
            for time, who, code, *_ in observation["events"]:
                if code in states:
                    events[name][who].append((float(time) - offset, code))
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise InputError(f"{path}: is not a whole BORIS project; save it again") from error
    return {
        name: pair_events(path, by_subject[choose_tier(path, by_subject, subject)])
        for name, by_subject in events.items()
    }


def read_subtitles(path: Path, tier: str | None) -> dict[str, Spans]:
    cues = _CUE.findall(read_text(path))
    return {"": read_spans(path, [(start, end, html.unescape(x)) for start, end, x in cues])}


READERS = {".eaf": read_elan, ".boris": read_boris, ".vtt": read_subtitles, ".srt": read_subtitles}
