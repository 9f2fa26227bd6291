"""`stepseg diagnose`"""

import argparse
import json
import math
import textwrap
from pathlib import Path
from typing import TYPE_CHECKING

from stepseg.errors import InputError

if TYPE_CHECKING:
    from stepseg.diagnosis import Diagnosis


def register(commands: argparse._SubParsersAction) -> None:
    parser = commands.add_parser("diagnose", help="say whether to trust a run, and plot its chains")
    parser.add_argument("folder", type=Path, metavar="RUN", help="the --out folder of a fit")
    parser.add_argument("--json", action="store_true", help="print one JSON object; draw nothing")
    parser.set_defaults(run=run)


def run(args: argparse.Namespace) -> None:
    from stepseg.files.output import replacing
    from stepseg.files.run import DIAGNOSTICS, POSTERIOR, read_run

    results = read_run(args.folder)
    if not (args.folder / POSTERIOR).is_file():
        raise InputError(f"{args.folder}: has no {POSTERIOR}; give the folder of the fit itself")

    from stepseg.diagnosis import diagnose
    from stepseg.inference.dataset import read_posterior

    posterior = read_posterior(args.folder / POSTERIOR)
    found = diagnose(posterior, [recording.draws for recording in results.recordings])
    if args.json:
        print(json.dumps(_as_json(found)))
        return

    print(f"{'':12} {'mean':>10} {'R-hat':>6} {'bulk ESS':>8} {'tail ESS':>8} {'MCSE':>7}")
    for name, mean, r_hat, bulk, tail, mcse in found.figures:
        print(f"{name:12} {mean:10.2f} {r_hat:6.3f} {bulk:8.0f} {tail:8.0f} {mcse:7.3f}")
    for check in found.checks:
        print(f"Predictive check of the {check.name}: p = {check.p_value:.2f}")
    print(f"\n{textwrap.fill(found.verdict, 100)}\n\n{textwrap.fill(found.conditional_on, 100)}")

    from stepseg.diagnosis.plots import plot_diagnosis

    with replacing(args.folder, [DIAGNOSTICS]) as folder:
        plot_diagnosis(posterior, found).savefig(folder / DIAGNOSTICS, dpi=90)
    print(f"\nWrote {args.folder / DIAGNOSTICS}")


def _as_json(found: "Diagnosis") -> dict[str, object]:
    figures = {}
    for row in found.figures:
        values = {field: getattr(row, field) for field in row._fields[1:]}
        figures[row.name] = {k: x if math.isfinite(x) else None for k, x in values.items()}
    checks = {c.name: {"observed": float(c.observed), "p_value": c.p_value} for c in found.checks}
    return {
        "has_steps": found.has_steps,
        "converged": found.converged,
        "verdict": found.verdict,
        "conditional_on": found.conditional_on,
        "figures": figures,
        "checks": checks,
    }
