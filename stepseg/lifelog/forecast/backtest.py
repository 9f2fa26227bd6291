"""Score the model, the paper's rules and "no change" on rolling origins."""

from collections.abc import Sequence
from itertools import groupby
from typing import Any

import numpy as np
import pandas as pd
from tqdm import tqdm

from stepseg.errors import InputError
from stepseg.lifelog.forecast import paper
from stepseg.lifelog.forecast.cases import FIRST_ORIGIN, HORIZONS, WEEK, Case, rolling_cases
from stepseg.lifelog.forecast.forecaster import Forecaster
from stepseg.lifelog.forecast.logs import DAY, Log
from stepseg.lifelog.forecast.sampler import DRAWS_PER_BLOCK


def crps(samples: np.ndarray, truth: float) -> float:
    """The continuous ranked probability score, E|X − truth| − E|X − X'| / 2.

    >>> crps(np.array([0.0, 2.0]), 1.0)
    0.5
    """
    n = len(samples)
    half_spread = np.sort(samples) @ (2 * np.arange(n) - n + 1) / n**2
    return float(np.abs(samples - truth).mean() - half_spread)


def past_changes(logs: Sequence[Log], days: int) -> np.ndarray:
    """Everyone's changes over about ``days``, with both signs: the spread of "no change".

    Logs that are still too short for that lag lend a shorter one, scaled as a random walk's.
    """
    for lag in range(days, 0, -1):
        changes = []
        for log in logs:
            day, value = log.rows.day, log.rows.value
            end = day + lag * DAY
            later = np.searchsorted(day, end, side="right") - 1
            changes.append((value[later] - value)[day[later] > np.maximum(end - WEEK, day)])
        found = np.concatenate(changes) * np.sqrt(days / lag)
        if len(found) >= paper.MIN_EXAMPLES:
            break
    return np.concatenate([found, -found]) if len(found) else np.zeros(1)


def backtest(
    logs: Sequence[Log],
    horizons: Sequence[int] = HORIZONS,
    *,
    person: str | None = None,
    random_state: int = 0,
) -> pd.DataFrame:
    """A row for each person, origin, horizon and method. Each origin is fitted afresh.

    With ``person``, only the log of that name is scored; the others still inform the methods.
    """
    cases = sorted(rolling_cases(logs, horizons), key=lambda case: case.origin)
    run_2 = paper.Run2(cases) if cases and logs[0].quantity == "pace" else None
    cases = [case for case in cases if person in (None, case.past.name)]
    if not cases:
        raise InputError(
            f"too little data for a back-test: it needs {FIRST_ORIGIN} days of history, and a "
            f"value {min(horizons)} days after that"
        )
    records = []
    progress = tqdm(cases, "Back-test", leave=False, disable=None)
    for origin, todays in groupby(progress, key=lambda case: case.origin):
        pasts = {place: log.known_by(origin) for place, log in enumerate(logs)}
        pasts = {place: log for place, log in pasts.items() if not log.why_too_short()}
        model = Forecaster(n_draws=DRAWS_PER_BLOCK, random_state=random_state).fit(
            list(pasts.values())
        )
        for case in todays:
            # The forecast is for the horizon's last day: not even the target's date is used.
            days = int((origin - case.past.rows.day[-1]).astype(int)) + case.horizon
            forecast = model.predict(days, list(pasts).index(case.person))
            spread = past_changes(model.logs_, case.horizon)
            reach = float(np.quantile(spread, 0.9))
            results = {
                "model": _scored(
                    case, forecast.change, forecast.low, forecast.high, forecast.samples
                ),
                "no change": _scored(case, 0.0, -reach, reach, spread),
                **{name: {"change": change} for name, change in _rules(case, run_2).items()},
            }
            shared = {"person": case.past.name, "origin": origin, "horizon": case.horizon}
            records += [
                {**shared, "method": method, "truth": case.change, **result}
                for method, result in results.items()
            ]
    return pd.DataFrame(records)


def _scored(case: Case, change: float, low: float, high: float, samples: np.ndarray) -> dict:
    return {"change": change, "low": low, "high": high, "crps": crps(samples, case.change)}


def _rules(case: Case, run_2: paper.Run2 | None) -> dict[str, float]:
    rules = {"paper": paper.run_1(case.past, case.origin)}
    if run_2 is not None:
        runs = case.past.rows
        second = run_2.predict(case.past, case.origin, case.horizon)
        rules["paper, runs only"] = paper.signed_means(paper.recent(runs, case.origin).value)
        rules["paper, run 2"] = rules["paper"] if second is None else second
        rules["median of last 5"] = float(np.median(runs.value[-5:]) - runs.value[-1])
    return rules


def summarise(results: pd.DataFrame) -> dict[str, dict[str, Any]]:
    """By method: the mean absolute error, and the coverage, width and CRPS where there is one."""
    summary: dict[str, dict[str, Any]] = {}
    for method, rows in results.groupby("method", sort=False):
        errors = (rows.change - rows.truth).abs()
        scores = summary[str(method)] = {
            "cases": len(rows),
            "mae": float(errors.mean()),
            "mae_by_horizon": errors.groupby(rows.horizon).mean().to_dict(),
        }
        if rows.crps.notna().all():
            scores["coverage"] = float(rows.truth.between(rows.low, rows.high).mean())
            scores["width"] = float((rows.high - rows.low).mean())
            scores["crps"] = float(rows.crps.mean())
    return summary


def tabulate(summary: dict[str, dict[str, Any]]) -> str:
    lines = [f"{'method':22}{'mean error':>11}{'80% covers':>12}{'width':>8}{'CRPS':>8}"]
    for method, scores in summary.items():
        lines.append(f"{method:22}{scores['mae']:11.2f}")
        if "crps" in scores:
            lines[-1] += f"{scores['coverage']:12.1%}{scores['width']:8.2f}{scores['crps']:8.2f}"
    return "\n".join(lines)
