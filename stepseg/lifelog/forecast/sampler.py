"""Sample `pooled_model` by Metropolis-within-Gibbs with independence proposals.

The filter is nearly all the cost, and it is cheapest on many settings at once. Proposals do not
depend on a chain's state, so one filter pass scores those of a whole block of sweeps. Each sweep
draws the population from its conditional, then accepts or rejects one proposal for each person.

No proposal is used twice. Reuse would add a small correlation between all draws of a block, which
the autocorrelation estimate of ESS truncates as noise.
"""

from collections.abc import Iterator, Sequence

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from stepseg.lifelog.forecast.filtering import Series
from stepseg.lifelog.forecast.model import person_given, population_given
from stepseg.lifelog.forecast.proposals import N_PROPOSALS, Draws, adapt_proposals, draw_candidates

N_CHAINS = 4
_THINNING = 4
_SWEEPS_PER_BLOCK = N_PROPOSALS // N_CHAINS
DRAWS_PER_BLOCK = _SWEEPS_PER_BLOCK // _THINNING
_PEOPLE_BUCKET = 8


@jax.jit
def _run_sweeps(
    log_scales: Float[Array, "sweeps+1 chains people scales"],
    log_weight: Float[Array, "sweeps+1 chains people"],
    normal: Float[Array, "sweeps chains scales"],
    log_uniform: Float[Array, "sweeps chains people"],
    n_people: int,
    prior_centre: Array,
) -> Int[Array, "sweeps chains people"]:
    """Return each person's candidate index after each sweep.

    Candidate 0 is the initial state, and sweep i proposes candidate i + 1. ``normal`` and
    ``log_uniform`` come from NumPy, so that no random generator is traced and compiled.
    """
    chains, persons = np.ogrid[:N_CHAINS, : log_weight.shape[2]]

    def run_sweep(current: Array, sweep: Array) -> tuple[Array, Array]:
        indices = (jnp.stack([current, jnp.full_like(current, sweep + 1)]), chains, persons)
        points = log_scales[indices]
        total = points[0].sum(axis=1)  # Padding entries are zero.
        mean, spread = population_given(prior_centre, total, n_people)
        centre = mean + spread * normal[sweep]
        old, new = log_weight[indices] + person_given(centre[:, None]).log_prob(points)
        current = jnp.where(new - old > log_uniform[sweep], sweep + 1, current)
        return current, current

    return jax.lax.scan(run_sweep, jnp.zeros(log_weight.shape[1:], int), jnp.arange(len(normal)))[1]


def sample_blocks(
    rng: np.random.Generator, people: Sequence[Series], prior_centre: np.ndarray
) -> Iterator[Draws]:
    """Yield blocks of ``DRAWS_PER_BLOCK`` draws × chains × people indefinitely.

    Chains start from importance samples, in place of a warm-up.
    """
    proposals, starts = adapt_proposals(rng, people, prior_centre, N_CHAINS)
    current = jax.tree.map(lambda *x: np.stack(x, axis=1), *starts)
    chains, persons = np.ogrid[:N_CHAINS, : len(people)]

    def stack_candidates(state: np.ndarray, *proposed: np.ndarray) -> np.ndarray:
        return np.concatenate([state[None], np.stack(proposed, axis=1).reshape(-1, *state.shape)])

    def pad_people(array: np.ndarray) -> np.ndarray:
        widths = [(0, 0)] * array.ndim
        widths[2] = (0, -len(people) % _PEOPLE_BUCKET)
        return np.pad(array, widths)

    while True:
        proposed = [
            draw_candidates(rng, proposal, series)
            for proposal, series in zip(proposals, people, strict=True)
        ]
        candidates = jax.tree.map(stack_candidates, current, *proposed)
        log_scales, log_weight = map(pad_people, (candidates.log_scales, candidates.log_weight))
        normal = rng.standard_normal((_SWEEPS_PER_BLOCK, N_CHAINS, len(prior_centre)))
        log_uniform = -rng.exponential(size=log_weight[1:].shape)
        indices = np.asarray(
            _run_sweeps(log_scales, log_weight, normal, log_uniform, len(people), prior_centre)
        )[_THINNING - 1 :: _THINNING, :, : len(people)]
        block = Draws(*(x[indices, chains, persons] for x in candidates))
        current = Draws(*(x[-1] for x in block))
        yield block
