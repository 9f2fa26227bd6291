"""Draws as an `xarray.Dataset`, which every version of ArviZ reads: the schema of posterior.nc."""

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from stepseg.errors import InputError

if TYPE_CHECKING:
    import xarray

    from stepseg.inference.problem import TemporalModel

FORMAT = 1
# The last step has no ρ, so a value for every step needs another dimension, `label`.
_DIMS = {
    "rho": ("step",),
    "presence": ("label",),
    "log_joint": (),
    "order": ("recording", "position"),
    "duration": ("recording", "label"),
}


def to_dataset(
    draws: Mapping[str, np.ndarray],
    model_name: str,
    model: "TemporalModel",
    seed: int,
    window_size: int = 1,
    n_learned_models: int = 1,
) -> "xarray.Dataset":
    """The coordinate ``learned_model`` says which learned model each draw is conditional on."""
    import xarray  # Slow to import, and a fit does not need it.

    attrs = {"format": FORMAT, "model": model_name, "seed": seed, "cell_frames": window_size}
    attrs |= {"rho0": model.priors.rho0, "nu0": model.priors.nu0}
    if model_name == "repeats" and model.dynamics:
        attrs["leave"] = float(model.dynamics.exit_probability)
    else:
        attrs["theta0"] = model.priors.theta0
    variables = {name: (("chain", "draw", *_DIMS[name]), x) for name, x in draws.items()}
    data = xarray.Dataset(variables, attrs=attrs)
    data = data.assign_coords({dim: np.arange(size) for dim, size in data.sizes.items()})
    return data.assign_coords(
        learned_model=("draw", np.arange(data.sizes["draw"]) % n_learned_models)
    )


def count_learned_models(posterior: "xarray.Dataset") -> int:
    """A posterior from an earlier release has one, and no coordinate for it."""
    return np.unique(posterior.coords.get("learned_model", 0)).size


def write_posterior(path: Path, posterior: "xarray.Dataset") -> None:
    posterior.to_netcdf(path, group="posterior", engine="h5netcdf")


def read_posterior(path: Path) -> "xarray.Dataset":
    import xarray

    try:
        posterior = xarray.load_dataset(path, group="posterior", engine="h5netcdf")
    except (OSError, KeyError, ValueError) as error:
        raise InputError(f"{path}: is damaged; run `stepseg segment` again") from error
    if not 1 <= posterior.attrs.get("format", 0) <= FORMAT:
        raise InputError(f"{path}: is not from this version of stepseg; upgrade to open it")
    return posterior
