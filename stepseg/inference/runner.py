"""Run chains in compiled blocks of sweeps, until they converge or reach their sweep limit."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Generic, NamedTuple, TypeVar, get_args

import jax
import jax.numpy as jnp
import jax.random as jr
import numpy as np
from jax.sharding import Mesh
from jaxtyping import Array, Float, PRNGKeyArray, UInt32
from tqdm import tqdm

from stepseg._utils.validation import check_integer
from stepseg.errors import InputError
from stepseg.inference.convergence import (
    MIN_DRAWS,
    Convergence,
    assess_convergence,
    standardise_within_models,
)
from stepseg.inference.devices import (
    CHAINS,
    Devices,
    make_mesh,
    map_over_devices,
    to_global_arrays,
    to_local_array,
)

State = TypeVar("State")
Target = TypeVar("Target")
Info = TypeVar("Info")

SWEEPS_PER_BLOCK = 250  # Between returns to the host.
_MIN_WARMUP = 30  # For each target. Targets share the sampler's warm-up, as they share the draws.
_PRNG = "threefry2x32"  # Its keys are two words, whatever default the caller has set.


class Sampler(NamedTuple, Generic[State, Target, Info]):
    """Pure functions of a state and a target, which holds all that the posterior conditions on."""

    init: Callable[[PRNGKeyArray, Target], State]
    sweep: Callable[[PRNGKeyArray, State, Target], tuple[State, Info]]
    statistic: Callable[[State, Target], Array]  # Averaged over sweeps; too large to trace.
    n_warmup: int  # At most SWEEPS_PER_BLOCK.
    max_sweeps: int  # For each chain, when sampling until convergence.


@dataclass(frozen=True)
class SamplingSettings:
    """The arguments of `sample_posterior` and `StepSegmenter` that control the chains."""

    n_chains: int = 4
    n_draws: int | None = None
    thinning: int = 1
    keep_segmentations: bool = False
    seed: int = 0
    devices: Devices = "one"
    progress: bool = False

    def __post_init__(self) -> None:
        check_integer("the number of chains", self.n_chains, 1, 256)
        check_integer("thinning", self.thinning, 1, SWEEPS_PER_BLOCK)
        if self.n_draws is not None:
            check_integer("the number of draws", self.n_draws, MIN_DRAWS, 10**6)
        if self.devices not in get_args(Devices):
            choices = ", ".join(get_args(Devices))
            raise InputError(f"devices must be one of {choices}, got {self.devices!r}")


class Chains(NamedTuple, Generic[Info]):
    trace: Info  # With leading axes of chains and draws. Draws cycle through the targets.
    mean_statistics: list[Float[np.ndarray, "shards ..."]]  # For each target.
    last_statistics: Iterator[Float[np.ndarray, "chains shards ..."]]  # For each target.
    convergence: Convergence


def _init_chains(sampler: Sampler, seeds: UInt32[Array, "chains 2"], target: Any) -> Any:
    return jax.vmap(sampler.init, (0, None))(jr.wrap_key_data(seeds, impl=_PRNG), target)


def _compute_statistics(sampler: Sampler, states: Any, target: Any) -> Array:
    return jax.vmap(sampler.statistic, (0, None))(states, target)


def _run_block(
    sampler: Sampler, seeds: UInt32[Array, "chains 2"], states: Any, target: Any, n_sweeps: int
) -> tuple[Any, Any, Array]:
    """Sweep some chains. ``n_sweeps`` is traced, so every count shares one program."""
    chain_keys = jr.wrap_key_data(seeds, impl=_PRNG)
    keys = jax.vmap(lambda key: jr.split(key, SWEEPS_PER_BLOCK), out_axes=1)(chain_keys)

    @jax.jit  # So that `eval_shape` does not trace it a second time.
    def sweep_chains(keys: PRNGKeyArray, states: Any) -> tuple[Any, Any, Array]:
        states, info = jax.vmap(sampler.sweep, (0, 0, None))(keys, states, target)
        return states, info, _compute_statistics(sampler, states, target)

    def step(index: Array, carry: tuple) -> tuple:
        states, trace, total = carry
        states, info, statistics = sweep_chains(keys[index], states)
        trace = jax.tree.map(lambda past, new: past.at[index].set(new), trace, info)
        return states, trace, total + statistics.sum(axis=0)

    _, info, statistics = jax.eval_shape(sweep_chains, keys[0], states)
    trace = jax.tree.map(lambda x: jnp.zeros((SWEEPS_PER_BLOCK, *x.shape), x.dtype), info)
    return jax.lax.fori_loop(0, n_sweeps, step, (states, trace, jnp.zeros(statistics.shape[1:])))


def run_chains(
    sampler: Sampler[State, Target, Info],
    targets: Sequence[Sequence[Target]],
    settings: SamplingSettings,
    *,
    mesh: Mesh | None = None,
    on_draw: Callable[[int, np.ndarray], object] | None = None,
) -> Chains[Info]:
    """Sample each target in turn, and pool the draws. Devices do not change the random numbers.

    Args:
        sampler: the kernel.
        targets: for each learned model, a target for each of this process's shards of recordings
            in ``mesh``. All have one shape, and so share one compiled program.
        settings: with ``n_draws=None``, sampling continues until every traced value converges.
        mesh: the devices; by default, one.
        on_draw: called at each draw, chain by chain, with the index of the learned model and the
            chain's ``shards × ...`` statistic.
    """
    n_chains, thinning, n_targets = settings.n_chains, settings.thinning, len(targets)
    mesh = mesh or make_mesh("one", n_chains)
    n_groups, rng = mesh.shape[CHAINS], np.random.default_rng([0, settings.seed])
    placed = [
        to_global_arrays([x for x in shards for _ in range(n_groups)], mesh) for shards in targets
    ]

    def replicate(value: Any) -> Any:
        return to_global_arrays([value] * len(mesh.local_devices), mesh)

    def draw_seeds() -> Any:
        seeds = rng.integers(2**32, size=(n_chains, 2), dtype=np.uint32)
        return to_global_arrays(np.split(seeds, n_groups) * len(targets[0]), mesh)

    def advance(index: int, n_sweeps: int) -> tuple[Any, Array]:
        arguments = (draw_seeds(), states[index], placed[index], replicate(n_sweeps))
        states[index], trace, total = map_over_devices(_run_block, mesh, sampler, *arguments)
        return trace, total

    def fetch_statistics(index: int) -> np.ndarray:
        values = map_over_devices(_compute_statistics, mesh, sampler, states[index], placed[index])
        return np.concatenate(np.moveaxis(to_local_array(values, mesh), 0, 2))

    def draw_block(index: int, n_new: int) -> Any:
        trace, total = advance(index, n_new * thinning)
        totals[index] = totals[index] + to_local_array(total, mesh).sum(axis=1)
        if on_draw:
            for statistic in fetch_statistics(index):
                on_draw(index, statistic)
        kept = np.arange(1, n_new + 1) * thinning - 1
        # Every shard holds the same trace.
        return jax.tree.map(lambda x: np.hstack(to_local_array(x, mesh)[0])[kept], trace)

    states = [map_over_devices(_init_chains, mesh, sampler, draw_seeds(), x) for x in placed]
    totals = [np.zeros(())] * n_targets
    for index in range(n_targets):
        advance(index, max(sampler.n_warmup // n_targets, min(sampler.n_warmup, _MIN_WARMUP)))

    max_draws = settings.n_draws or max(sampler.max_sweeps // thinning, MIN_DRAWS)
    block_size = 1 if on_draw else max(SWEEPS_PER_BLOCK // thinning // n_targets, 1)
    next_check = (
        settings.n_draws or max(SWEEPS_PER_BLOCK // thinning // n_targets, MIN_DRAWS) * n_targets
    )
    blocks, n_draws = [], 0
    with tqdm(
        None, "sampling", settings.n_draws, unit=" draws", disable=not settings.progress
    ) as bar:
        while True:
            n_new = min(block_size, -((n_draws - max_draws) // n_targets))
            by_target = [draw_block(index, n_new) for index in range(n_targets)]
            blocks.append(jax.tree.map(lambda *x: np.concatenate(np.stack(x, axis=1)), *by_target))
            n_draws += n_new * n_targets
            bar.update(min(n_draws, max_draws) - bar.n)
            if n_draws < min(next_check, max_draws):
                continue
            trace = jax.tree.map(lambda *x: np.concatenate(x)[:max_draws].swapaxes(0, 1), *blocks)
            columns = np.concatenate([np.atleast_3d(x) for x in jax.tree.leaves(trace)], axis=-1)
            convergence = assess_convergence(standardise_within_models(columns, n_targets))
            if n_draws >= max_draws or convergence.converged:
                means = [x / (n_draws // n_targets * thinning * n_chains) for x in totals]
                return Chains(trace, means, map(fetch_statistics, range(n_targets)), convergence)
            next_check = n_draws * 5 // 4  # Checks cost more as the trace grows.
