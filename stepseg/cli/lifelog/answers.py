"""What `stepseg lifelog forecast` answers by each method. Only the model's imports JAX."""

import argparse
import warnings
from pathlib import Path
from typing import Any

from stepseg.errors import ConvergenceWarning
from stepseg.lifelog.forecast import paper
from stepseg.lifelog.forecast.cases import HORIZONS, rolling_cases
from stepseg.lifelog.forecast.logs import DAY, UNITS, Log

USUAL_DAYS = 30

Answer = tuple[dict[str, Any], list[str]]  # As JSON, and as lines of text.


def _entry(log: Log, days: int, **figures: float | None) -> dict[str, Any]:
    last = log.rows[-1]
    figures["last"] = float(last.value)
    return {
        "person": log.name,
        **{name: None if x is None else round(x, 3) for name, x in figures.items()},
        "unit": UNITS[log.quantity],
        "last_date": str(last.day),
        "date": str(last.day + days * DAY),
        "days": days,
        "values": len(log.rows),
    }


def _combine(entries: list[dict[str, Any]]) -> dict[str, Any]:
    """One person's figures stand at the top as well."""
    return (entries[0] if len(entries) == 1 else {"unit": entries[0]["unit"]}) | {"people": entries}


def _amount(value: float, unit: str) -> str:
    if unit == "kg":
        return f"{value:.1f} kg"
    return "{}:{:02} /km".format(*divmod(round(value), 60))


def _change(value: float, unit: str) -> str:
    return f"{value:+z.2f}" if unit == "kg" else f"{value:+z.1f}"


def _heading(entry: dict[str, Any]) -> str:
    last = _amount(entry["last"], entry["unit"])
    return f"{entry['person']}: {entry['values']} values, the last {last} on {entry['last_date']}"


def by_model(args: argparse.Namespace, logs: list[Log], people: list[int]) -> Answer:
    from stepseg.lifelog.forecast import Forecaster

    days = args.days or USUAL_DAYS
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)  # The verdict is printed below.
        model = Forecaster(random_state=args.seed).fit(logs)
    entries, lines = [], []
    for person in people:
        change, low, high, level, _ = model.predict(days, person)
        entry = _entry(logs[person], days, change=change, low=low, high=high, level=level)
        unit = entry["unit"]
        entries.append(entry)
        lines += [
            _heading(entry),
            f"  Underlying level: {_amount(level, unit)}",
            f"  Change by {entry['date']}: {_change(change, unit)} {unit} "
            f"(80% interval {_change(low, unit)} to {_change(high, unit)})",
        ]
    verdict = model.diagnose()
    state = "converged" if verdict.converged else "have NOT converged, so try another --seed"
    lines.append(f"The chains {state}: R-hat {verdict.r_hat:.3f}, ESS {verdict.ess:.0f}.")
    plot = args.plot or (None if args.json else Path(f"stepseg-{args.quantity}.png"))
    if plot:
        from stepseg.lifelog.forecast.plot import save_plot

        try:
            save_plot(model, days, people, plot)
            lines.append(f"Plot: {plot}")
        except OSError as error:
            if args.plot:
                raise
            lines.append(f"No plot: {plot}: {error.strerror}; choose a place with --plot.")
    extras = {"method": "model", **verdict._asdict(), "converged": verdict.converged}
    return _combine(entries) | extras, lines


def by_paper(args: argparse.Namespace, logs: list[Log], people: list[int]) -> Answer:
    days = args.days or USUAL_DAYS
    run_2 = paper.Run2(list(rolling_cases(logs, [days]))) if args.quantity == "pace" else None
    entries, lines = [], []
    for log in (logs[person] for person in people):
        first = paper.run_1(log, log.rows.day[-1])
        runs, remarks = {"run_1": first}, {}
        if run_2:
            second = run_2.predict(log, log.rows.day[-1], days)
            runs["run_2"] = first if second is None else second
            if second is None:
                remarks["run_2"] = " (too few earlier windows for the regression, so it is run 1)"
        change = runs.get(f"run_{args.paper_run}", first)
        entry = _entry(log, days, change=change, low=None, high=None, level=None, **runs)
        entries.append(entry | ({"run_2_fell_back": bool(remarks)} if run_2 else {}))
        lines.append(_heading(entry))
        for name, value in runs.items():
            label = f"The paper's {name.replace('_', ' ') if run_2 else 'rule'}"
            unit = entry["unit"]
            lines.append(f"  {label}: {_change(value, unit)} {unit}{remarks.get(name, '')}")
    return _combine(entries) | {"method": "paper"}, lines


def by_backtest(args: argparse.Namespace, logs: list[Log]) -> Answer:
    from stepseg.lifelog.forecast.backtest import backtest, summarise, tabulate

    horizons = [args.days] if args.days else list(HORIZONS)
    results = backtest(logs, horizons, person=args.person, random_state=args.seed)
    summary, unit = summarise(results), UNITS[args.quantity]
    heading = (
        f"{summary['model']['cases']} forecasts of {', '.join(map(str, horizons))} days ahead, "
        f"from origins a week apart. Errors are in {unit}."
    )
    return {"unit": unit, "horizons": horizons, "methods": summary}, [heading, tabulate(summary)]
