"""ArviZ's convergence statistics for every parameter in a posterior."""

import warnings
from typing import NamedTuple

import numpy as np
import xarray

from stepseg.inference.convergence import Convergence, standardise_within_models
from stepseg.inference.dataset import count_learned_models


class ChainStatistics(NamedTuple):
    name: str
    mean: float
    r_hat: float
    ess_bulk: float
    ess_tail: float
    mcse: float  # Of the mean.

    @property
    def converged(self) -> bool:
        return Convergence(self.r_hat, self.ess_bulk).converged


def compute_chain_statistics(posterior: xarray.Dataset) -> list[ChainStatistics]:
    """A row for each scalar that varies. With one chain R-hat is NaN, which never passes.

    The mean is pooled over the learned models. The other statistics compare chains within each.
    """
    n_models = count_learned_models(posterior)
    scalars, standardised = {}, xarray.Dataset()
    for variable, values in posterior.drop_dims("recording", errors="ignore").data_vars.items():
        for index in np.ndindex(values.shape[2:]):
            name = f"{variable}{list(index) or ''}"
            scalars[name] = values.to_numpy()[:, :, *index].astype(float)
            within = standardise_within_models(scalars[name][..., None], n_models)[..., 0]
            if np.ptp(within) > 0:
                standardised[name] = ("chain", "draw"), within
    if not standardised:
        return []
    with warnings.catch_warnings(action="ignore"):  # ArviZ 0.23 announces its successor.
        import arviz

        sizes = [arviz.ess(standardised, method=method) for method in ("bulk", "tail")]
        columns = [arviz.rhat(standardised), *sizes, arviz.mcse(standardised) / standardised.std()]
    rows = []
    for name in map(str, standardised):
        r_hat, bulk, tail, relative_mcse = (float(column[name]) for column in columns)
        draws = scalars[name]
        variances = [draws[:, i::n_models].var() for i in range(n_models)]
        mcse = relative_mcse * float(np.mean(variances)) ** 0.5
        rows.append(ChainStatistics(name, float(draws.mean()), r_hat, bulk, tail, mcse))
    return rows
