"""Put a report in one HTML file, which loads nothing from the network."""

import base64
import hashlib
import json
import os
import re
import shutil
from collections.abc import Sequence
from importlib.resources import files
from pathlib import Path
from urllib.parse import quote

import numpy as np
from markupsafe import Markup

from stepseg._utils.formatting import format_count
from stepseg.files.run import PREVIEWS, REPORT
from stepseg.report.content import Report
from stepseg.report.markup import tag
from stepseg.report.sections import SECTIONS
from stepseg.segments import find_segments

MAX_EMBEDDED_BYTES = 32_000_000  # Past this, the previews of videos lie beside the page.
LEAST_BINS, BINS_PER_SEGMENT = 512, 16  # How finely a recording's probabilities are kept.
_NAMES = re.compile(r'<script id="names" type="application/json">.*?</script>')


def write_report(folder: Path, report: Report, home: Path | None = None) -> None:
    """Write the page in ``folder``. If it will be moved to ``home``, links start from there."""
    assets = files("stepseg.report")
    script, style = (assets.joinpath(name).read_text("utf-8") for name in ("page.js", "page.css"))
    recordings = [_timeline(report, index) for index in range(len(report.run.recordings))]
    data = {"unit": report.unit, "colours": report.colours, "recordings": recordings}
    data["classes"] = list(report.truth_colours.items())
    data["id"] = hashlib.sha256(json.dumps(data).encode()).hexdigest()[:16]
    clips = _link_videos(folder, home or folder, report, recordings)
    digest = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    page = Markup(assets.joinpath("page.html").read_text("utf-8")).format(
        script_hash=digest,
        style=Markup(style),
        summary=_summary(report),
        sections=Markup("\n").join(filter(None, (section(report) for section in SECTIONS))),
        data=Markup("\n").join([_json("names", report.run.names), _json("data", data), *clips]),
        script=Markup(script),
    )
    (folder / REPORT).write_text(page, encoding="utf-8", errors="backslashreplace", newline="\n")


def with_names(page: str, names: Sequence[str]) -> str:
    """The page with its steps renamed."""
    return _NAMES.sub(lambda _: str(_json("names", names)), page, count=1)


def _json(name: str, value: object) -> Markup:
    text = json.dumps(value, separators=(",", ":")).replace("<", "\\u003c")
    return tag("script", Markup(text), id=name, type="application/json")


def _summary(report: Report) -> Markup:
    run = report.run
    n_frames = sum(len(recording.labels) for recording in run.recordings)
    found = format_count(run.n_steps, "step") if report.has_steps else "No steps found"
    title = f"{found} in {format_count(len(run.recordings), 'recording')}"
    facts = [
        f"{n_frames:,} frames.",
        *(f"{note.rstrip('.')}." for note in report.notes + report.repairs),
    ]
    if report.expected_accuracy:
        facts.insert(1, f"Expect about {report.expected_accuracy:.0%} of their labels to be right.")
    alerts = (tag("p", tag("strong", alert, class_="bad")) for alert in report.alerts)
    return tag("h1", title) + Markup().join(alerts) + tag("p", " ".join(facts), class_="note")


def _timeline(report: Report, index: int) -> dict[str, object]:
    recording, edges = report.run.recordings[index], report.edges(index)

    def cuts(labels: np.ndarray) -> tuple[list, list[float]]:
        found = find_segments(labels)
        return found.labels.tolist(), edges[np.append(0, found.ends)].round(3).tolist()

    # Bins are even in time. One that holds several frames shows their mean.
    steps = cuts(recording.observed_labels)
    n_bins = min(max(LEAST_BINS, BINS_PER_SEGMENT * len(steps[0])), len(recording.labels))
    starts = np.linspace(edges[0], edges[-1], n_bins, endpoint=False)
    firsts = np.searchsorted(edges[:-1], starts + 1e-9, "right") - 1
    counts = np.diff(firsts, append=len(recording.labels)).clip(1)
    sure = np.add.reduceat(recording.confidence.astype(float), firsts) / counts
    timeline: dict[str, object] = {
        "name": recording.name,
        "steps": steps,
        "sure": base64.b64encode((100 * sure).round().astype(np.uint8).tobytes()).decode(),
    }
    if index in report.truth:
        classes, times = cuts(report.truth[index])
        codes = {name: code for code, name in enumerate(report.truth_colours)}
        timeline["truth"] = ([codes[name] for name in classes], times)
    return timeline


def _link_videos(folder: Path, home: Path, report: Report, timelines: list[dict]) -> list[Markup]:
    """Give each timeline its original and its preview. Returns the previews that are embedded."""
    embed = sum(path.stat().st_size for path in report.previews.values()) <= MAX_EMBEDDED_BYTES
    clips = []
    for index, preview in report.previews.items():
        video = Path(report.run.recordings[index].video or "")
        same_drive = video.drive == home.absolute().drive
        relative = Path(os.path.relpath(video, home)).as_posix() if same_drive else ""
        timelines[index]["videos"] = [quote(os.fsencode(relative)) or video.as_uri()]
        if embed:
            encoded = base64.b64encode(preview.read_bytes()).decode()
            clips.append(tag("script", encoded, id=f"preview-{index}", type="text/plain"))
        else:
            (folder / PREVIEWS).mkdir(exist_ok=True)
            shutil.copyfile(preview, folder / PREVIEWS / f"{index}.webm")
            timelines[index]["videos"].append(f"{PREVIEWS}/{index}.webm")
    return clips
