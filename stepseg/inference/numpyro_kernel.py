"""Run any of stepseg's samplers through `numpyro.infer.MCMC`."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import jax.random as jr
import numpy as np
from jax.typing import ArrayLike
from jaxtyping import Array, PRNGKeyArray
from numpyro.infer.mcmc import MCMCKernel
from numpyro.util import not_jax_tracer

from stepseg.errors import InputError
from stepseg.inference.runner import Sampler

_UPPER_BOUNDS = {"rho": np.inf, "presence": 1}  # Of the parameters that `init_params` can set.


class SweepState(NamedTuple):
    z: dict[str, Array]  # What NumPyro collects: the sweep's info.
    state: Any
    rng_key: PRNGKeyArray


class SweepKernel(MCMCKernel):
    """One float32 sweep a draw. It works with sequential, parallel and vectorized chains.

    ``init_params`` maps the names of draws to initial values, on the scale of the draws.
    """

    model = None  # ArviZ reads this. As with `NUTS(potential_fn=...)`, there is no model to trace.

    def __init__(self, sampler: Sampler, target: Any) -> None:
        self.sampler, self.target = sampler, target

    @property
    def sample_field(self) -> str:
        return "z"

    def init(
        self,
        rng_key: PRNGKeyArray,
        num_warmup: int,
        init_params: Mapping[str, ArrayLike] | None,
        model_args: tuple,
        model_kwargs: dict | None,
    ) -> SweepState:
        def init_chain(key: PRNGKeyArray) -> SweepState:
            init_key, key = jr.split(key)
            initial = SweepState({}, self.sampler.init(init_key, self.target), key)
            info_shapes = jax.eval_shape(self._step, initial).z
            return initial._replace(z=jax.tree.map(jnp.zeros_like, info_shapes))

        if not jax.dtypes.issubdtype(rng_key.dtype, jax.dtypes.prng_key):
            rng_key = jr.wrap_key_data(rng_key)
        with jax.enable_x64(False):
            initial = jax.jit(jax.vmap(init_chain) if rng_key.ndim else init_chain)(rng_key)
            return initial if init_params is None else _set_parameters(initial, init_params)

    def sample(self, state: SweepState, model_args: tuple, model_kwargs: dict | None) -> SweepState:
        # NumPyro leaves it to a custom kernel to map itself over vectorized chains.
        with jax.enable_x64(False):
            return jax.vmap(self._step)(state) if state.rng_key.ndim else self._step(state)

    def _step(self, current: SweepState) -> SweepState:
        sweep_key, key = jr.split(current.rng_key)
        state, info = self.sampler.sweep(sweep_key, current.state, self.target)
        return SweepState(info._asdict(), state, key)


def _set_parameters(initial: SweepState, init_params: Mapping[str, ArrayLike]) -> SweepState:
    names = sorted(initial.z.keys() & _UPPER_BOUNDS.keys())
    if not isinstance(init_params, Mapping):
        raise InputError(
            f"init_params must be a dict with keys among {names}, got {type(init_params).__name__}"
        )
    state = initial.state
    # The other entries of a draw, such as log_joint, are functions of the state.
    if unknown_names := sorted(init_params.keys() - initial.z.keys()):
        raise InputError(f"init_params can set {names}, got {unknown_names}")
    for name in init_params.keys() & names:
        value, shape = jnp.asarray(init_params[name], jnp.float32), initial.z[name].shape
        if value.shape != shape:
            raise InputError(f"init_params[{name!r}] must have shape {shape}, got {value.shape}")
        is_valid = jnp.all((value > 0) & (value < _UPPER_BOUNDS[name]))
        if not_jax_tracer(is_valid) and not is_valid:
            raise InputError(
                f"init_params[{name!r}] must be in (0, {_UPPER_BOUNDS[name]}), got {value}"
            )
        fields = {"rho": value} if name == "rho" else {"presence_odds": value / (1 - value)}
        state = state._replace(**fields)
    return initial._replace(state=state)
