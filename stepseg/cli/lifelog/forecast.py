"""`stepseg lifelog forecast`"""

import argparse
import gc
import json
import sys
from datetime import date
from pathlib import Path
from typing import TYPE_CHECKING

from stepseg._utils.formatting import sanitise_for_terminal
from stepseg.errors import InputError

if TYPE_CHECKING:
    from stepseg.lifelog.forecast.logs import Log

MAX_DAYS = 365
PLOT_SUFFIXES = (".png", ".svg", ".pdf")


def register(commands: argparse._SubParsersAction) -> None:
    parser = commands.add_parser("forecast", help="forecast weight or running pace from logs")
    add = parser.add_argument
    add("quantity", choices=("weight", "pace"))
    add("paths", nargs="+", type=Path, metavar="PATH", help="an export's folder, or a table")
    add("--days", type=int, help="days after the last value (30; a back-test takes 30, 45 and 60)")
    add("--method", choices=("model", "paper"), default="model", help="paper: ImageCLEF's rules")
    add("--paper-run", type=int, choices=(1, 2), default=1, help="which rule gives pace's change")
    add("--backtest", action="store_true", help="score all methods on rolling origins")
    add("--person", metavar="NAME", help="report one person; the others still inform the model")
    add("--until", type=date.fromisoformat, metavar="YYYY-MM-DD", help="ignore later records")
    add("--unit", choices=("kg", "lb", "km", "mi"), help="for a table that names none")
    add("--dates", choices=("day-first", "month-first"), help="for dates such as 01/02/2024")
    add("--plot", type=Path, metavar="FILE", help="(stepseg-QUANTITY.png; none with --json)")
    add("--seed", type=int, default=0)
    add("--json", action="store_true", help="print one JSON object")
    parser.set_defaults(run=run)


def run(args: argparse.Namespace) -> None:
    _check(args)
    # A forecast is mostly imports, and searching their objects for cycles takes a sixth of it.
    thresholds = gc.get_threshold()
    gc.set_threshold(2_000_000)
    try:
        _run(args)
    finally:
        gc.freeze()
        gc.set_threshold(*thresholds)


def _run(args: argparse.Namespace) -> None:
    from stepseg.cli.lifelog.answers import by_backtest, by_model, by_paper

    logs, notes = _read(args)
    for note in notes:
        print(sanitise_for_terminal(note), file=sys.stderr)
    people = [place for place, log in enumerate(logs) if args.person in (None, log.name)]
    if not people:
        names = ", ".join(log.name for log in logs)
        raise InputError(f"no log to forecast is named {args.person!r}; choose from {names}")
    if args.backtest:
        result, lines = by_backtest(args, logs)
    else:
        forecast = by_paper if args.method == "paper" else by_model
        result, lines = forecast(args, logs, people)
    print(
        json.dumps(result | {"notes": notes})
        if args.json
        else sanitise_for_terminal("\n".join(lines))
    )


def _check(args: argparse.Namespace) -> None:
    if args.days is not None and not 1 <= args.days <= MAX_DAYS:
        raise InputError(f"--days must be from 1 to {MAX_DAYS}, not {args.days}")
    if args.seed < 0:
        raise InputError(f"--seed must be 0 or more, not {args.seed}")
    if args.paper_run == 2 and (args.quantity, args.method) != ("pace", "paper"):
        raise InputError("--paper-run 2 is a rule for pace, and needs --method paper")
    if args.plot and (args.backtest or args.method == "paper"):
        raise InputError("--plot draws the model's forecast; drop --backtest and --method paper")
    if args.plot and args.plot.suffix.lower() not in PLOT_SUFFIXES:
        raise InputError(f"{args.plot}: end the plot's name in one of {', '.join(PLOT_SUFFIXES)}")
    if args.plot and not args.plot.parent.is_dir():
        raise InputError(f"{args.plot.parent}: no such folder for the plot")


def _read(args: argparse.Namespace) -> tuple[list["Log"], list[str]]:
    """The logs that are long enough, and notes on the rest and on what was left out."""
    import numpy as np

    from stepseg.lifelog.forecast import read_logs

    logs = read_logs(args.paths, args.quantity, unit=args.unit, dates=args.dates)
    if args.until:
        logs = [log.known_by(np.datetime64(args.until)) for log in logs]
    notes = [f"{log.name}: {note}" for log in logs for note in log.notes]
    short = [reason for log in logs if (reason := log.why_too_short())]
    if len(short) == len(logs):
        raise InputError(" ".join([f"{short[0]}.", *logs[0].notes]))
    return [log for log in logs if not log.why_too_short()], notes + [f"{x}." for x in short]
