"""A run in a few lines of text, for the terminal."""

from collections.abc import Iterator

import numpy as np

from stepseg._utils.formatting import format_count, sanitise_for_terminal
from stepseg.report.content import NO_ORDER_MESSAGE, Report


def summarise(report: Report) -> str:
    return "\n".join(
        [
            *map(sanitise_for_terminal, report.alerts + report.repairs),
            *_steps(report),
            *_groups(report),
            *_accuracy(report),
            *_chains(report),
            *report.failed_checks,
        ]
    )


def _steps(report: Report) -> Iterator[str]:
    n_steps, names, keeps, rho = report.run.n_steps, report.run.names, report.keeps, report.rho
    if report.step_evidence:
        values = ", ".join(f"{k}: {value:.2f}" for k, value in report.step_evidence.items())
        yield f"Chose {n_steps} steps. Evidence by number (0 is best): {values}"
    n_used = np.count_nonzero(report.fractions[:n_steps])
    shows_order = report.has_draws and report.has_order
    yield f"{n_used} of {n_steps} steps used{', in their usual order' * shows_order}:"
    width = max(4, *map(len, names))
    yield f"{'step':>{width}}  frames  recordings" + (
        "  keeps its place  rho (90% interval)" if shows_order else ""
    )
    for step, name in enumerate(names):
        line = f"{name:>{width}}  {report.fractions[step]:6.1%}  {len(report.durations[step]):10}"
        if shows_order and keeps is not None and rho is not None and step < n_steps - 1:
            low, middle, high = rho[:, step]
            line += f"  {keeps[1, step]:15.0%}  {middle:.2f} ({low:.2f} to {high:.2f})"
        yield line


def _accuracy(report: Report) -> Iterator[str]:
    if report.expected_accuracy:
        yield f"Expect about {report.expected_accuracy:.0%} of the frames' labels to be right."


def _groups(report: Report) -> Iterator[str]:
    if orders := report.run.orders:
        yield f"The recordings fall into {len(orders)} groups by their order; see the report."
    elif report.has_steps and not report.has_order and report.run.n_steps > 1:
        yield NO_ORDER_MESSAGE


def _chains(report: Report) -> Iterator[str]:
    if (
        report.segmenter is None
        or report.draws is None
        or not (report.has_draws and report.has_steps)
    ):
        return
    import jax

    convergence, (n_chains, n_draws, _) = report.segmenter.convergence_, report.draws.shape
    verdict = "converged" if convergence.converged else "NOT converged, so raise --draws"
    yield (
        f"{format_count(n_chains, 'chain')} of {n_draws:,} draws "
        f"on {jax.devices()[0].device_kind}: "
        f"{verdict} (R-hat {convergence.r_hat:.3f}, ESS {convergence.ess:.0f})."
    )
