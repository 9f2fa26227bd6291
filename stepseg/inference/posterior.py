"""`sample_posterior`: the temporal models over log-likelihoods from any source."""

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Literal, NamedTuple

import numpy as np
from jaxtyping import Float, Int
from numpy.typing import ArrayLike

from stepseg._utils.jit import enforce_float32
from stepseg._utils.validation import RandomState, check_integer, check_number, resolve_seed
from stepseg.errors import InputError
from stepseg.inference.bag_problem import build_once_problem
from stepseg.inference.convergence import Convergence, warn_unless_converged
from stepseg.inference.dataset import to_dataset
from stepseg.inference.dynamics import estimate_order_and_dynamics
from stepseg.inference.numpyro_kernel import SweepKernel
from stepseg.inference.problem import (
    MAX_RHO0,
    MAX_STEPS,
    TemporalModel,
    check_window_count,
    sample_problem,
)
from stepseg.inference.repeats_problem import build_repeats_problem
from stepseg.inference.runner import SamplingSettings
from stepseg.models.once import Priors

if TYPE_CHECKING:
    import xarray

_BUILDERS = {"repeats": build_repeats_problem, "once": build_once_problem}
_MIN_RELATIVE_LOG_LIKELIHOOD = -80  # A smaller likelihood underflows in float32.


class PosteriorSample(NamedTuple):
    """The result of `sample_posterior`. Labels are column indices of its input.

    Attributes:
        labels: for each recording, the most probable label of each window.
        probabilities: for each recording, ``windows × labels`` posterior probabilities.
        posterior: draws of ``rho``, ``log_joint`` and, under "repeats", ``presence``. Its
            coordinates ``step`` and ``label`` list the columns in central order.
        central_order: the ``K`` steps in their central order.
        convergence: the worst R-hat and bulk ESS, as ``r_hat``, ``ess`` and ``converged``.
        kernel: the sampler, as a kernel for `numpyro.infer.MCMC`.
    """

    labels: list[Int[np.ndarray, " windows"]]
    probabilities: list[Float[np.ndarray, "windows labels"]]
    posterior: "xarray.Dataset"
    central_order: Int[np.ndarray, " steps"]
    convergence: Convergence
    kernel: SweepKernel


def sample_posterior(
    log_likelihoods: Iterable[ArrayLike],
    *,
    model: Literal["repeats", "once"] = "repeats",
    background: bool = False,
    central_order: Sequence[int] | None = None,
    rho0: float = 1.0,
    nu0: float = 1.0,
    n_chains: int = 4,
    n_draws: int | None = None,
    thinning: int = 1,
    keep_segmentations: bool = False,
    random_state: RandomState = 0,
    devices: Literal["one", "local"] = "one",
    progress: bool = False,
) -> PosteriorSample:
    """Sample labels z and dispersions ρ from P(z, ρ) Π_t exp(log_likelihood[t, z_t]).

    The central order and the transition matrix are estimated first, and the posterior is
    conditional on them. Log-likelihoods are not tempered: if neighbouring windows are correlated,
    multiply them by a factor under 1.

    Args:
        log_likelihoods: a ``windows × labels`` array for each recording. Columns may come in any
            order. Values more than 80 under their row's maximum, -inf among them, are raised to it.
        model: "repeats" lets a recording return to a step; "once" does not.
        background: whether the last column is background, which has no position in the order.
        central_order: the ``K`` columns in their central order; by default, estimated.
        rho0: the mode of ρ's prior.
        nu0: the weight of ρ's prior, in recordings.
        n_chains: the number of Markov chains.
        n_draws: draws to keep from each chain. With None, sampling continues until the chains
            converge or reach the model's sweep limit.
        thinning: sweeps for each draw that is kept.
        keep_segmentations: whether ``posterior`` holds each recording's ``order`` and each step's
            ``duration`` in it, in windows.
        random_state: a seed, a NumPy generator, or None for NumPy's global generator.
        devices: "one" device, or all the "local" ones.
        progress: whether to show a progress bar.

    Returns:
        A `PosteriorSample`.

    >>> rows = np.repeat([2, 0, 1], 20)
    >>> result = sample_posterior([5 * np.eye(3)[rows]] * 8)
    >>> result.central_order.tolist(), bool((result.labels[0] == rows).all())
    ([2, 0, 1], True)
    """
    if model not in _BUILDERS or devices == "all":
        raise InputError(
            "sample_posterior takes model='repeats' or 'once', and devices='one' or 'local'; "
            f"got {model!r} and {devices!r}"
        )
    seed = resolve_seed(random_state)
    settings = SamplingSettings(
        n_chains, n_draws, thinning, keep_segmentations, seed, devices, progress
    )
    priors = Priors(check_number("rho0", rho0, MAX_RHO0), check_number("nu0", nu0))
    arrays = _check_log_likelihoods(log_likelihoods)
    n_steps = check_integer("the number of steps", arrays[0].shape[1] - background, 1, MAX_STEPS)
    if central_order is not None and sorted(central_order) != list(range(n_steps)):
        raise InputError(
            f"central_order must be a permutation of 0 to {n_steps - 1}, got {central_order!r}"
        )

    with enforce_float32():
        given_order = None if central_order is None else np.asarray(central_order, int)
        columns, dynamics = estimate_order_and_dynamics(arrays, n_steps, priors, given_order)
        temporal_model = TemporalModel(n_steps, priors, dynamics)
        problem = _BUILDERS[model](
            [x[None][..., columns] for x in arrays], temporal_model, settings
        )
        samples = sample_problem(problem, settings)
    warn_unless_converged(samples.convergence)

    steps = columns[:n_steps]
    if keep_segmentations:
        samples.draws["order"] = np.append(steps, -1)[samples.draws["order"]]
    posterior = to_dataset(samples.draws, model, temporal_model, seed).assign_coords(
        step=steps[:-1]
    )
    if "label" in posterior.dims:
        posterior = posterior.assign_coords(label=steps)
    probabilities = [x[:, np.argsort(columns)] for x in samples.probabilities]
    labels = [x.argmax(axis=1) for x in probabilities]
    return PosteriorSample(
        labels, probabilities, posterior, steps, samples.convergence, samples.kernel
    )


def _check_log_likelihoods(log_likelihoods: Iterable[ArrayLike]) -> list[np.ndarray]:
    """The arrays in float32, relative to each row's maximum."""
    arrays = [np.asarray(x, float) for x in log_likelihoods]
    if not arrays:
        raise InputError("log_likelihoods is empty; give an array for each recording")
    for index, array in enumerate(arrays):
        if array.ndim != 2 or array.size == 0 or array.shape[1] != arrays[0].shape[1]:
            raise InputError(
                f"log_likelihoods[{index}] has shape {array.shape}; give a list of non-empty "
                "windows × labels arrays, all with the same labels"
            )
        maximum = array.max(axis=1, keepdims=True)
        if not np.isfinite(maximum).all():
            raise InputError(
                f"log_likelihoods[{index}] has NaN, +inf or only -inf in row "
                f"{np.isfinite(maximum).argmin()}; use zeros for a window without data"
            )
        arrays[index] = (array - maximum).clip(min=_MIN_RELATIVE_LOG_LIKELIHOOD).astype(np.float32)
    check_window_count(sum(map(len, arrays)), arrays[0].shape[1])
    return arrays
