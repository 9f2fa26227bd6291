"""Back-tests, covariates, speed and effective sample size (ESS) of the forecasts.

python -m benchmarks.lifelog_forecast [accuracy] [speed] [ess] [nuts] [--seed N] [--json]
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from dataclasses import replace
from functools import partial
from pathlib import Path

import jax
import numpy as np
import pandas as pd
from numpyro.infer import MCMC, NUTS
from scipy.stats import hmean

from benchmarks.common import make_parser
from benchmarks.lifelog_common import DATA
from benchmarks.waits.inputs import weights
from stepseg.inference.convergence import assess_convergence
from stepseg.lifelog.forecast import Forecaster, Log, read_logs, weight_log
from stepseg.lifelog.forecast.backtest import backtest, crps, summarise, tabulate
from stepseg.lifelog.forecast.cases import rolling_cases
from stepseg.lifelog.forecast.dynamics import DYNAMICS
from stepseg.lifelog.forecast.filtering import to_series
from stepseg.lifelog.forecast.model import pooled_model
from stepseg.lifelog.forecast.readers.pmsys import read_training_load, read_wellness

LAST_REAL_WEIGHT = np.datetime64("2020-02-29")  # Later ones in pmdata-derived are filled in.
MIN_SETTLED = 10
ESS_FIT_COUNT = 200


def measure_accuracy(seed: int) -> dict:
    derived = read_logs(DATA / "pmdata-derived", "weight")
    sets = {
        "pmdata": read_logs(DATA / "pmdata", "weight"),
        "pmdata-derived": [log.known_by(LAST_REAL_WEIGHT) for log in derived],
        "runkeeper": read_logs(DATA / "runkeeper", "pace"),
    }
    report = {}
    for name, logs in sets.items():
        start = time.perf_counter()
        results = backtest(logs, random_state=seed)
        seconds = time.perf_counter() - start
        model = results[results.method == "model"].reset_index()
        covered = model.truth.between(model.low, model.high)
        steps = {log.name: "whole" if np.median(log.rows.step) == 1 else "finer" for log in logs}
        report[name] = {
            "methods": summarise(results),
            "seconds": seconds,
            "median_of_last_5_mae": compute_recent_median_mae(logs),
            "no_change_mae_without_delays": compute_undelayed_no_change_mae(logs),
            "no_change_crps_with_hindsight": hindsight_crps(model),
            "coverage_by_person": covered.groupby(model.person).mean().to_dict(),
            "coverage_by_rounding": covered.groupby(model.person.map(steps))
            .agg(["size", "mean"])
            .to_dict("index"),
            "mae_with_covariates": {
                kind: mae_with(model, series) for kind, series in covariates(name, logs).items()
            },
        }
    return report


def compute_recent_median_mae(logs: list[Log]) -> float:
    """Return the error of forecasting the median of the last five values."""
    errors = [
        np.median(case.past.rows.value[-5:]) - case.past.rows.value[-1] - case.change
        for case in rolling_cases(logs)
    ]
    return float(np.abs(errors).mean())


def compute_undelayed_no_change_mae(logs: list[Log]) -> float:
    """Return the error of "no change" if each value is known on its date, not when submitted."""
    undelayed = [replace(log, rows=log.rows.copy()) for log in logs]
    for log in undelayed:
        log.rows.known = log.rows.day
    return float(np.mean([abs(case.change) for case in rolling_cases(undelayed)]))


def hindsight_crps(cases: pd.DataFrame) -> float:
    """The CRPS of "no change" when it is told the spread of the very changes that it forecasts."""
    spreads = {h: np.append(rows.truth, -rows.truth) for h, rows in cases.groupby("horizon")}
    return float(np.mean([crps(spreads[row.horizon], row.truth) for row in cases.itertuples()]))


def covariates(name: str, logs: list[Log]) -> dict[str, dict[str, pd.DataFrame]]:
    """Daily series by kind and person. A day without training has a load of zero."""
    if name == "runkeeper":
        km = pd.DataFrame({"km": logs[0].rows.km}, pd.DatetimeIndex(logs[0].rows.day))
        return {"distance run": {logs[0].name: km.resample("D").sum()}}
    if name != "pmdata":
        return {}
    folders = {log.name: DATA / name / log.name / "pmsys" for log in logs}
    return {
        "wellness": {person: read_wellness(x / "wellness.csv") for person, x in folders.items()},
        "training load": {
            person: read_training_load(x / "srpe.csv").resample("D").sum().to_frame()
            for person, x in folders.items()
            if (x / "srpe.csv").exists()
        },
    }


def mae_with(cases: pd.DataFrame, series: dict[str, pd.DataFrame]) -> dict[str, float]:
    """The error after a ridge regression of settled errors on the fortnight before each origin."""
    cases = cases[cases.person.isin(list(series))]
    day = pd.Timedelta(days=1)
    inputs = pd.DataFrame(
        [
            series[x.person].loc[x.origin - 13 * day : x.origin + day].mean()
            for x in cases.itertuples()
        ]
    ).to_numpy()
    errors, origins = (cases.truth - cases.change).to_numpy(), cases.origin.to_numpy()
    settled = (cases.origin + cases.horizon * day).to_numpy()
    corrected = errors.copy()
    for index, origin in enumerate(origins):
        known = settled <= origin
        if known.sum() >= MIN_SETTLED:
            centre, spread = np.nanmean(inputs[known], 0), np.nanstd(inputs[known], 0)
            x = np.nan_to_num((inputs - centre) / np.where(spread > 0, spread, np.inf))
            ridge = x[known].T @ x[known] + 10 * np.eye(x.shape[1])
            corrected[index] -= x[index] @ np.linalg.solve(ridge, x[known].T @ errors[known])
    return {"without": float(np.abs(errors).mean()), "with": float(np.abs(corrected).mean())}


def measure_speed() -> dict:
    """Seconds for the whole command, with its plot: with no compilation cache, then with one."""
    report = {}
    commands = {
        "weight, 1 person": ("weight", "pmdata/p06"),
        "weight, 6 people": ("weight", "pmdata"),
        "weight, 10 generated people of 730 days": ("weight", None),
        "pace, 459 runs": ("pace", "runkeeper"),
    }
    for name, (quantity, folder) in commands.items():
        with tempfile.TemporaryDirectory() as scratch:
            weights(Path(scratch), "large")
            logs = DATA / folder if folder else Path(scratch, "weight.csv")
            command = [sys.executable, "-m", "stepseg", "lifelog", "forecast", quantity, logs]
            environment = os.environ | {"JAX_COMPILATION_CACHE_DIR": scratch}
            seconds = []
            for _ in range(3):
                start = time.perf_counter()
                plot = ["--plot", Path(scratch, "plot.png")]
                subprocess.run([*command, *plot], env=environment, check=True, capture_output=True)
                seconds.append(time.perf_counter() - start)
        report[name] = {"cold": seconds[0], "warm": min(seconds[1:])}
    return report


def measure_ess() -> dict:
    """Compare the estimated ESS of default fits with the empirical ESS over independent seeds.

    A log scale's empirical ESS is its posterior variance over the variance of its posterior mean
    between fits. That variance is proportional to the mean of 1 / ESS, so the estimates are
    averaged harmonically.
    """
    report = {}
    datasets = {"pmdata/p06": "weight", "pmdata": "weight", "runkeeper": "pace"}
    for name, quantity in datasets.items():
        logs = read_logs(DATA / name, quantity)
        Forecaster().fit(logs)  # Compiles.
        traces, start = [], time.perf_counter()
        for seed in range(ESS_FIT_COUNT):
            draws = Forecaster(random_state=seed).fit(logs).draws_.log_scales
            traces.append(draws.reshape(*draws.shape[:2], -1).T)  # Log scales × chains × draws.
        seconds = (time.perf_counter() - start) / ESS_FIT_COUNT
        means = np.array([trace.mean(axis=(1, 2)) for trace in traces])
        empirical = np.concatenate(traces, axis=2).var(axis=(1, 2)) / means.var(axis=0, ddof=1)
        diagnostics = [
            [assess_convergence(x[..., None]) for x in np.exp(trace)] for trace in traces
        ]
        estimated = np.array([[x.ess for x in row] for row in diagnostics])
        ratios = hmean(estimated) / empirical
        report[name] = {
            "seconds_per_fit": seconds,
            "unconverged_fits": sum(not all(x.converged for x in row) for row in diagnostics),
            "median_reported_ess": float(np.median(estimated.min(axis=1))),
            "min_empirical_ess": float(empirical.min()),
            "estimated_over_empirical": {
                "min": float(ratios.min()),
                "median": float(np.median(ratios)),
                "max": float(ratios.max()),
            },
        }
    return report


def compare_with_nuts() -> dict:
    """Effective draws a second beside NumPyro's NUTS on the same model, both already compiled."""
    (log,) = read_logs(DATA / "pmdata" / "p06", "weight")
    rows = log.rows[np.append(np.diff(log.rows.day) > np.timedelta64(0, "D"), True)]
    log = weight_log(rows.day, rows.value)
    dynamics = DYNAMICS["weight"]
    model = partial(pooled_model, [to_series(log.rows, dynamics)], np.log(dynamics.scales))

    @jax.jit
    def run_nuts(key: jax.Array) -> jax.Array:
        chains = MCMC(NUTS(model), num_warmup=200, num_samples=1000, progress_bar=False)
        chains.run(key)
        return chains.get_samples()["log_scales"][:, 0]

    compiled = run_nuts.lower(jax.random.key(0)).compile()
    start = time.perf_counter()
    reference = np.stack([compiled(jax.random.key(seed)) for seed in range(2)])
    nuts_rate = assess_convergence(reference).ess / (time.perf_counter() - start)

    Forecaster().fit([log])
    start = time.perf_counter()
    fits = [Forecaster(random_state=seed).fit([log]) for seed in range(ESS_FIT_COUNT)]
    seconds = (time.perf_counter() - start) / len(fits)
    means = np.array([fit.draws_.log_scales.mean(axis=(0, 1, 2)) for fit in fits])
    ess = float((reference.var(axis=(0, 1)) / means.var(axis=0, ddof=1)).min())
    gaps = (means.mean(axis=0) - reference.mean(axis=(0, 1))) / reference.std(axis=(0, 1))
    return {
        "ess_a_second": {"ours": ess / seconds, "nuts": nuts_rate},
        "ratio": ess / seconds / nuts_rate,
        "largest_gap_of_means_in_sd": float(np.abs(gaps).max()),
    }


def main() -> None:
    parts = {
        "accuracy": lambda: measure_accuracy(args.seed),
        "speed": measure_speed,
        "ess": measure_ess,
        "nuts": compare_with_nuts,
    }
    parser = make_parser(__doc__)
    parser.add_argument("parts", nargs="*", help=f"of {', '.join(parts)} (all)")
    parser.add_argument("--seed", type=int, default=0, help="random seed of the back-tests")
    args = parser.parse_args()
    if unknown := set(args.parts) - set(parts):
        parser.error(f"no such part: {min(unknown)}")
    report = {name: parts[name]() for name in args.parts or parts}
    if args.json:
        print(json.dumps(report))
        return
    for part, results in report.items():
        for name, result in results.items():
            print(f"{part}: {name}")
            if part == "accuracy":
                print(tabulate(result.pop("methods")))
            print(json.dumps(result), end="\n\n")


if __name__ == "__main__":
    main()
