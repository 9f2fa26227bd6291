"""A run's segments in the formats of annotation tools."""

import html
import json
import mimetypes
from collections.abc import Callable
from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from stepseg.errors import InputError
from stepseg.files.annotations.tools import STEPS_TIER
from stepseg.files.output import file_name
from stepseg.files.run import Labelled, Run

BORIS_PROJECT = "steps.boris"


class Cue(NamedTuple):
    start: int  # In milliseconds, the finest time that ELAN, WebVTT and BORIS hold.
    end: int
    name: str


def export(run: Run, form: str) -> dict[str, str]:
    """The text of each file, by its path. Every recording must have a clock."""
    if form == "boris":
        return {BORIS_PROJECT: _boris(run)}
    suffix, write = _BY_RECORDING[form]
    return {file_name(r.name) + suffix: write(r, run) for r in run.recordings}


def _cues(recording: Labelled, run: Run) -> list[Cue]:
    assert recording.edges is not None
    labels, starts, ends = recording.find_observed_segments()
    times = (1000 * recording.edges[[starts, ends]]).round().astype(int).T.tolist()
    pairs = zip(times, labels, strict=True)
    return [Cue(start, end, run.names[label]) for (start, end), label in pairs if end > start]


def _audacity(recording: Labelled, run: Run) -> str:
    cues = _cues(recording, run)
    return "".join(f"{start / 1000:.6f}\t{end / 1000:.6f}\t{name}\n" for start, end, name in cues)


def _vtt(recording: Labelled, run: Run) -> str:
    def clock(ms: int) -> str:
        return f"{ms // 3_600_000:02}:{ms // 60_000 % 60:02}:{ms // 1000 % 60:02}.{ms % 1000:03}"

    return "WEBVTT\n" + "".join(
        f"\n{clock(start)} --> {clock(end)}\n{html.escape(name, quote=False)}\n"
        for start, end, name in _cues(recording, run)
    )


def _elan(recording: Labelled, run: Run) -> str:
    cues = _cues(recording, run)
    schema = {
        "xmlns:xsi": "http://www.w3.org/2001/XMLSchema-instance",
        "xsi:noNamespaceSchemaLocation": "http://www.mpi.nl/tools/elan/EAFv2.8.xsd",
    }
    now = datetime.now(UTC).isoformat(timespec="seconds")
    root = Element("ANNOTATION_DOCUMENT", schema, AUTHOR="", DATE=now, FORMAT="2.8", VERSION="2.8")
    header = SubElement(root, "HEADER", MEDIA_FILE="", TIME_UNITS="milliseconds")
    if recording.video:
        kind = mimetypes.guess_type(recording.video)[0] or "video/*"
        url = Path(recording.video).as_uri()
        SubElement(header, "MEDIA_DESCRIPTOR", MEDIA_URL=url, MIME_TYPE=kind)
    SubElement(header, "PROPERTY", NAME="lastUsedAnnotationId").text = str(len(cues))
    slots = SubElement(root, "TIME_ORDER")
    tier = SubElement(root, "TIER", LINGUISTIC_TYPE_REF="default-lt", TIER_ID=STEPS_TIER)
    for number, cue in enumerate(cues, start=1):
        span = {f"TIME_SLOT_REF{side}": f"ts{2 * number - 2 + side}" for side in (1, 2)}
        for slot, time in zip(span.values(), (cue.start, cue.end), strict=True):
            SubElement(slots, "TIME_SLOT", TIME_SLOT_ID=slot, TIME_VALUE=str(time))
        annotation = SubElement(tier, "ANNOTATION")
        aligned = SubElement(annotation, "ALIGNABLE_ANNOTATION", span, ANNOTATION_ID=f"a{number}")
        SubElement(aligned, "ANNOTATION_VALUE").text = cue.name
    kinds = {"GRAPHIC_REFERENCES": "false", "TIME_ALIGNABLE": "true"}
    SubElement(root, "LINGUISTIC_TYPE", kinds, LINGUISTIC_TYPE_ID="default-lt")
    indent(root)
    return f'<?xml version="1.0" encoding="UTF-8"?>\n{tostring(root, "unicode")}\n'


def _boris(run: Run) -> str:
    """One project: each step is a state event, and each recording an observation."""
    if barred := [name for name in run.names if "|" in name]:
        raise InputError(f"BORIS allows no | in a name such as {barred[0]!r}; rename that step")
    now = datetime.now().isoformat(timespec="seconds")
    blank = dict.fromkeys(("key", "description", "color", "category", "excluded", "coding map"), "")
    project = {
        "project_format_version": "7.0",
        "project_name": "stepseg",
        "project_date": now,
        "project_description": "",
        "time_format": "hh:mm:ss",
        "behaviors_conf": {
            str(step): {"type": "State event", "code": name, "modifiers": {}, **blank}
            for step, name in enumerate(run.names)
        },
        "observations": {r.name: _observation(r, run, now) for r in run.recordings},
        "behavioral_categories": [],
        "behaviors_coding_map": [],
        **{key: {} for key in ("subjects_conf", "independent_variables", "coding_map")},
        **{key: {} for key in ("converters", "behavioral_categories_config")},
    }
    return json.dumps(project, indent=1)  # ASCII, since BORIS reads it in the system's encoding.


def _observation(recording: Labelled, run: Run, date: str) -> dict:
    cues = _cues(recording, run)
    observation = {
        "type": "LIVE",
        "file": [],
        "date": date,
        "description": "",
        "time offset": 0.0,
        "observation time interval": [0, 0],
        "scan_sampling_time": 0,
        "independent_variables": {},
        "visualize_spectrogram": False,
        "visualize_waveform": False,
        "close_behaviors_between_videos": False,
        "events": [[time / 1000, "", cue.name, "", ""] for cue in cues for time in cue[:2]],
    }
    if recording.video and cues:
        seconds = cues[-1].end / 1000
        facts = {"length": seconds, "fps": len(recording.labels) / seconds}
        facts |= {"hasVideo": True, "hasAudio": False}
        media = {fact: {recording.video: value} for fact, value in facts.items()}
        players = {str(player): [recording.video] * (player == 1) for player in range(1, 9)}
        observation |= {"type": "MEDIA", "file": players}
        observation["media_info"] = media | {"offset": {"1": 0.0}}
    return observation


_BY_RECORDING: dict[str, tuple[str, Callable[[Labelled, Run], str]]] = {
    "elan": (".eaf", _elan),
    "vtt": (".vtt", _vtt),
    "audacity": (".txt", _audacity),
}
