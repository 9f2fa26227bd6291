"""Trace, rank, prior-against-posterior and predictive plots, in one figure."""

import jax
import numpy as np
import xarray
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from scipy.stats import rankdata

from stepseg.diagnosis.verdict import Diagnosis
from stepseg.models.dispersion import DispersionPrior

MOST_STEPS = 11
_RANK_BINS = 20
_TITLES = ("Trace of each chain", "Ranks (flat when chains agree)", "Posterior, and prior (line)")
# In inches. An automatic layout would take longer than all the drawing.
_ROW, _CHECKS, _MARGIN = 1.3, 2.2, 0.45


def plot_diagnosis(posterior: xarray.Dataset, diagnosis: Diagnosis) -> Figure:
    """A row for the log joint and for each ρ; past `MOST_STEPS`, for those that mix worst."""
    rho = posterior["rho"].to_numpy()
    ess = {row.name: row.ess_bulk for row in diagnosis.figures}
    steps = sorted(sorted(range(rho.shape[-1]), key=lambda k: ess.get(f"rho[{k}]", 0))[:MOST_STEPS])
    rows = {"log joint": posterior["log_joint"].to_numpy()} | {f"ρ {k}": rho[..., k] for k in steps}
    height = _ROW * len(rows) + _CHECKS + _MARGIN
    figure = Figure(figsize=(11, height))
    sides = {"left": 0.09, "right": 0.98, "wspace": 0.15}
    above = {"top": 1 - _MARGIN / height, "bottom": (_CHECKS + _MARGIN) / height, "hspace": 0.35}
    below = {"top": _CHECKS / height, "bottom": 1.2 * _MARGIN / height}
    grid = figure.subplots(len(rows), 3, squeeze=False, gridspec_kw=sides | above)
    for axes, title in zip(grid[0], _TITLES, strict=True):
        axes.set_title(title, fontsize=10)
    for (trace, ranks, density), (name, draws) in zip(grid, rows.items(), strict=True):
        trace.plot(draws.T, linewidth=0.4, alpha=0.8)
        trace.set_ylabel(name)
        _plot_ranks(ranks, draws)
        density.hist(
            draws.ravel().astype(float), 40, density=True, color="0.7", histtype="stepfilled"
        )
        density.set_yticks([])
        density.locator_params("x", nbins=4)

    if steps:
        values = np.linspace(1e-3, 1, 200)[:, None] * np.maximum(rho.max(axis=(0, 1)), 3)
        densities = np.exp(
            _log_prior(values, *(float(posterior.attrs[x]) for x in ("rho0", "nu0")))
        )
        for axes, k in zip(grid[1:, 2], steps, strict=True):
            axes.plot(values[:, k], densities[:, k], color="C3")
    for axes, check in zip(
        figure.subplots(1, 2, gridspec_kw=sides | below), diagnosis.checks, strict=True
    ):
        axes.hist(check.replicated, 25, color="0.7", label="replicated")
        axes.axvline(check.observed, color="C3", label="observed")
        axes.set(xlabel=check.name, yticks=[])
        axes.legend(frameon=False)
    return figure


@jax.jit
def _log_prior(rho: jax.Array, rho0: float, nu0: float) -> jax.Array:
    return DispersionPrior(rho.shape[-1] + 1, rho0, nu0).marginal_log_prob(rho)


def _plot_ranks(axes: Axes, draws: np.ndarray) -> None:
    for chain in rankdata(draws).reshape(draws.shape) / draws.size:
        axes.stairs(*np.histogram(chain, _RANK_BINS, (0, 1), density=True), baseline=None)
    axes.set(ylim=(0, max(2, axes.get_ylim()[1])), xticks=[], yticks=[0, 1])
