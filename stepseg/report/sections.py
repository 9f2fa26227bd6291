"""The sections of the page. To add one, write a function and put it in `SECTIONS`."""

import base64
from collections import defaultdict
from collections.abc import Callable

import numpy as np
from markupsafe import Markup

from stepseg._utils.formatting import format_count
from stepseg.draws import MIN_SUPPORT
from stepseg.report.content import NO_ORDER_MESSAGE, STEP_PLACEHOLDER, Report
from stepseg.report.markup import interval, recording, section, step, table, tag
from stepseg.segments import find_segments

N_UNUSUAL = 10
MAX_PLACES = 30  # With more steps, the grid of places is too wide to read.
MAX_TRACES = 12
TRACE_POINTS = 200


def timelines(report: Report) -> Markup:
    explanation = "A bar is as tall as the model is sure of its step, so notches mark doubt."
    if report.truth:
        explanation += " The thin bar is the truth, in the colour of the step that matches it."
    explanation += " Hold Ctrl and scroll, or pinch, to zoom in on a moment."
    if report.previews:
        explanation += " Click a segment to play it."
    controls = tag(
        "div",
        tag("input", id="filter", type="search", placeholder="Find a recording", aria_label="Find"),
        tag("label", tag("input", id="stretch", type="checkbox"), " Stretch to one length"),
        tag("label", "Zoom ", _slider("zoom")),
        tag("label", "Position ", _slider("position"), id="panning", hidden=""),
        tag("span", *map(step, range(len(report.run.names))), class_="legend"),
        class_="controls",
    )
    return section("Timelines", explanation, controls, tag("div", id="rows"), tag("div", id="axis"))


def _slider(name: str) -> Markup:
    return tag("input", id=name, type="range", min=0, max=1, step="any", value=0)


def steps(report: Report) -> Markup:
    header = ["Step", "Name", "Recordings", "Share of frames", "Mean probability"]
    header += ["True class"] * bool(report.truth) + ["Typical frames"] * bool(report.thumbnails)
    n_labels = len(report.run.names)
    rows = []
    for label in range(n_labels):
        row: list[object] = [
            tag("span", label, class_="step", style=f"--colour:{report.colours[label]}"),
            tag("input", data_rename=label, aria_label=f"Name of step {label}"),
            len(report.durations[label]),
            f"{report.fractions[label]:.1%}",
            f"{report.total_confidence[label] / report.frames[label]:.2f}"
            if report.frames[label]
            else "",
        ]
        row += [report.matches.get(label, "")] if report.truth else []
        rows.append(row + ([_render_thumbnails(report, label)] if report.thumbnails else []))
    saving = tag(
        "p",
        tag("button", "Download names.csv", id="download"),
        " Then ",
        tag("code", "stepseg rename RUN names.csv"),
        " puts the names in the run's labels, tables and exports.",
        id="saving",
        hidden="",
    )
    return section("Steps", "Type a name to rename a step.", table(header, rows), saving)


def _render_thumbnails(report: Report, label: int) -> Markup:
    images = (
        tag(
            "img",
            src=f"data:image/jpeg;base64,{base64.b64encode(jpeg).decode()}",
            alt=(where := f"{report.run.recordings[index].name} at {seconds:.1f} s"),
            title=where,
            data_recording=index,
            data_time=f"{seconds:.3f}",
        )
        for index, seconds, jpeg in report.thumbnails.get(label, [])
    )
    return tag("div", *images, class_="stills")


def order(report: Report) -> Markup | None:
    if not report.has_order:
        return section("Usual order", NO_ORDER_MESSAGE) if report.has_steps else None
    n_steps, keeps, rho = report.run.n_steps, report.keeps, report.rho
    rows: list[list[object]] = []
    for k in range(n_steps):
        rows.append([step(k), "", "", "", _places(report, k) if n_steps <= MAX_PLACES else ""])
        if keeps is not None and rho is not None and k < n_steps - 1:
            spread = f" ({rho[0, k]:.2f} to {rho[2, k]:.2f})" if report.has_draws else ""
            bar = interval(keeps[0, k], keeps[1, k], keeps[2, k], report.colours[k])
            rows[k][1:4] = [f"{keeps[1, k]:.0%}", bar, f"{rho[1, k]:.2f}{spread}"]
    explanation = (
        "Steps are numbered in their usual order. A step keeps its place when it first appears "
        "before every step that usually follows it; ρ is the Mallows dispersion behind that chance."
    )
    explanation += " Ranges are 90% intervals." * report.has_draws
    header = ["Step", "Keeps its place", "0 to 100%", "ρ", "Places taken, first to last"]
    return section("Usual order", explanation, table(header, rows))


def _places(report: Report, k: int) -> Markup:
    counts = report.places[k]
    cells = (
        tag("i", style=f"opacity:{n / max(counts.sum(), 1):.2f}", title=f"place {place}: {n}")
        for place, n in enumerate(counts, start=1)
    )
    return tag("div", *cells, class_="places", style=f"--colour:{report.colours[k]}")


def durations(report: Report) -> Markup | None:
    if not (report.has_steps and report.frames.any()):
        return None
    present = {label: times for label, times in enumerate(report.durations) if len(times)}
    quantiles = {label: np.quantile(times, [0.1, 0.5, 0.9]) for label, times in present.items()}
    longest = max(high for _, _, high in quantiles.values()) or 1
    visits = np.sum([found.visits for found in report.visits], axis=0)
    rows = (
        [
            step(label),
            _amount(middle),
            interval(low / longest, middle / longest, high / longest, report.colours[label]),
            f"{_amount(low)} to {_amount(high)}",
            f"{visits[label] / len(present[label]):.1f}",
        ]
        for label, (low, middle, high) in quantiles.items()
    )
    header = ["Step", f"Median ({report.unit})", f"0 to {_amount(longest)} {report.unit}"]
    explanation = "A step's total time in each recording that has it. "
    explanation += "A return to it counts as a visit if 90% of the draws have it."
    return section(
        "Durations", explanation, table([*header, "Middle 80%", "Supported visits"], rows)
    )


def _amount(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"


def unusual(report: Report) -> Markup | None:
    recordings = report.run.recordings
    if len(recordings) < 2 or not report.has_steps:
        return None
    # A reason is about a few segments, so it is often wrong unless nearly all labels are right.
    n_columns = 3 if (report.expected_accuracy or 1) >= MIN_SUPPORT else 2
    rows = []
    for index, score, reasons in report.ranking[:N_UNUSUAL]:
        parts = STEP_PLACEHOLDER.split("; ".join(reasons) or "no single cause")
        why = (step(int(part)) if place % 2 else part for place, part in enumerate(parts))
        rows.append([recording(index, recordings[index].name), f"{score:.1f}", tag("span", *why)])
    explanation = "Ranked by how rare their skips, repeats, order and durations are among the rest."
    header = ["Recording", "Surprise", "Why"][:n_columns]
    return section("Least usual", explanation, table(header, (x[:n_columns] for x in rows)))


def scores(report: Report) -> Markup | None:
    if not report.truth:
        return None
    from stepseg.metrics import score

    found = score(*report.scored)
    titles = {"mof": "MoF", "miou": "mIoU", "edit": "Edit", "f1_50": "Segmental F1@50"}
    return section(
        "Against the truth",
        f"{format_count(len(report.truth), 'recording')} and "
        f"{len(report.truth_colours)} true classes, "
        "under one matching. Background is scored like any other class.",
        table(titles.values(), [[f"{getattr(found, name):.1%}" for name in titles]]),
    )


def diagnostics(report: Report) -> Markup | None:
    if report.segmenter is None or not (report.has_draws and report.has_steps):
        return None
    posterior, convergence = report.segmenter.posterior_, report.segmenter.convergence_
    rho = posterior["rho"].to_numpy()
    verdict = "Converged" if convergence.converged else "Not converged, so raise --draws"
    traces = [_trace("log joint", posterior["log_joint"].to_numpy())]
    traces += [
        _trace(tag("span", "ρ of ", step(k)), rho[..., k])
        for k in range(min(rho.shape[-1], MAX_TRACES - 1))
    ]
    return section(
        "Diagnostics",
        tag(
            "span",
            tag("strong", verdict, class_="good" if convergence.converged else "bad"),
            f". {format_count(len(rho), 'chain')} of {rho.shape[1]:,} draws: worst R-hat "
            f"{convergence.r_hat:.3f}, least bulk ESS {convergence.ess:,.0f}. Chains that agree "
            "overlap below. They are compared within each learned model, and then pooled.",
        ),
        *(tag("p", tag("strong", misfit, class_="bad")) for misfit in report.failed_checks),
        tag("div", *traces, class_="traces"),
    )


def _trace(title: object, draws: np.ndarray) -> Markup:
    draws = draws[:4, :: -(-draws.shape[1] // TRACE_POINTS)]
    heights = (99 - 98 * (draws - draws.min()) / (np.ptp(draws) or 1)).round().astype(int)
    lines = (
        tag("polyline", points=" ".join(f"{x},{y}" for x, y in enumerate(chain.tolist())))
        for chain in heights
    )
    plot = tag("svg", *lines, viewBox=f"0 0 {draws.shape[1] - 1} 100", preserveAspectRatio="none")
    span = tag("small", f"{_amount(draws.min())} to {_amount(draws.max())}")
    return tag("figure", tag("figcaption", title, " ", span), plot)


def step_count(report: Report) -> Markup | None:
    if not (nearby := report.step_evidence):
        return None
    return section(
        "Number of steps",
        f"The data chose {report.run.n_steps}. Evidence sums the log of each step's gain over "
        "a threshold; a value near 0 is nearly as good.",
        table(["Steps", *nearby], [["Evidence", *(f"{value:.2f}" for value in nearby.values())]]),
    )


def groups(report: Report) -> Markup | None:
    if not report.run.orders:
        return None
    rows = []
    for group, steps in enumerate(report.run.orders):
        members = [(i, r.name) for i, r in enumerate(report.run.recordings) if r.group == group]
        examples = Markup(", ").join(recording(*member) for member in members[:3])
        rows.append(
            [group, len(members), tag("span", *map(step, steps), class_="legend"), examples]
        )
    explanation = (
        "These recordings follow more than one usual order; recordings.csv lists them all."
    )
    return section("Groups", explanation, table(["Group", "Recordings", "Order", "Such as"], rows))


def boundaries(report: Report) -> Markup | None:
    widths = defaultdict(list)
    for index, found in enumerate(report.run.recordings):
        if found.start_range is not None:
            spans = np.diff(report.edges(index)[found.start_range[1:]])[:, 0]
            for label, span in zip(find_segments(found.labels).labels[1:], spans, strict=True):
                widths[int(label)].append(span)
    if not (widths and report.has_steps):
        return None
    rows = (
        [step(label), len(spans), _amount(np.median(spans)), _amount(max(spans))]
        for label, spans in sorted(widths.items())
    )
    header = ["Step", "Starts", f"Median width ({report.unit})", f"Widest ({report.unit})"]
    explanation = "How wide the 90% intervals of each step's starts are; segments.csv has each one."
    return section("Boundaries", explanation, table(header, rows))


SECTIONS: list[Callable[[Report], Markup | None]] = [
    timelines,
    steps,
    step_count,
    order,
    groups,
    durations,
    boundaries,
    unusual,
    scores,
    diagnostics,
]
