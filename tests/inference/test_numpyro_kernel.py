from typing import NamedTuple

import arviz
import jax
import jax.numpy as jnp
import jax.random as jr
import numpy as np
import pytest
from numpyro.infer import MCMC

from stepseg import InputError
from stepseg.inference.numpyro_kernel import SweepKernel
from stepseg.inference.repeats import RepeatsInfo
from stepseg.inference.runner import Sampler


class State(NamedTuple):
    rho: jax.Array
    presence_odds: jax.Array


def increment_rho(key, state, target):
    """A deterministic sweep, whose draws show where the chain started."""
    info = RepeatsInfo(state.rho, state.presence_odds / (1 + state.presence_odds), state.rho.sum())
    return state._replace(rho=state.rho + target), info


SAMPLER = Sampler(lambda key, target: State(jnp.ones(2), jnp.ones(3)), increment_rho, None, 0, 0)
KERNEL = SweepKernel(SAMPLER, 1.0)


@pytest.mark.parametrize("method", ["sequential", "vectorized", "parallel"])
def test_arviz_reads_chains_that_start_at_init_params(method):
    rho, presence = np.array([[2.0, 3], [4, 5]]), np.array([[0.1, 0.2, 0.3], [0.4, 0.5, 0.6]])
    mcmc = MCMC(
        KERNEL, num_warmup=0, num_samples=3, num_chains=2, chain_method=method, progress_bar=False
    )
    mcmc.run(jr.key(0), init_params={"rho": rho, "presence": presence, "log_joint": np.zeros(2)})
    posterior = arviz.from_numpyro(mcmc).posterior
    np.testing.assert_array_equal(posterior["rho"], rho[:, None] + np.arange(3)[:, None])
    np.testing.assert_allclose(posterior["presence"][:, 0], presence, rtol=1e-6)


@pytest.mark.parametrize(
    ("init_params", "message"),
    [
        ({"theta": np.ones(2)}, r"can set \['presence', 'rho'\], got \['theta'\]"),
        ({"rho": np.ones(3)}, r"shape \(2,\), got \(3,\)"),
        ({"rho": -np.ones(2)}, r"in \(0, inf\)"),
        ({"presence": np.ones(3)}, r"in \(0, 1\)"),
        (np.ones(2), "must be a dict"),
    ],
)
def test_invalid_init_params_raise_input_error(init_params, message):
    with pytest.raises(InputError, match=message):
        MCMC(KERNEL, num_warmup=0, num_samples=1).run(jr.key(0), init_params=init_params)
