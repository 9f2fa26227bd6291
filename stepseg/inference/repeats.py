"""Kernels for the `repeats` model: a blocked update of the labels, then ρ and q."""

from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import jax.random as jr
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

from stepseg._utils.arrays import AnyArray
from stepseg._utils.jit import jit_compile
from stepseg.inference.candidates import (
    Candidates,
    PrunedChain,
    build_pruned_chain,
    gather_slots,
    path_log_prob,
    sample_slots,
)
from stepseg.inference.devices import sum_over_shards
from stepseg.inference.runner import Sampler
from stepseg.inference.slice import slice_step
from stepseg.models.dispersion import (
    InversionTotals,
    build_dispersion_conditional,
    dispersion_log_density,
    sum_inversions,
)
from stepseg.models.mallows import compute_support_sizes
from stepseg.models.repeats import (
    UNVISITED,
    Dynamics,
    build_transition_matrix,
    compute_order_statistics,
    encode_visit,
    first_visit_log_weight,
)

N_BLOCKS = 8


class RepeatsParameters(NamedTuple):
    rho: Float[AnyArray, " steps-1"]
    presence: Float[AnyArray, " steps"]


class RepeatsTarget(NamedTuple):
    """What the posterior is conditional on. Recordings lie end to end in lanes, between ENDs."""

    chain: PrunedChain
    jump_matrix: Float[Array, "labels labels"]
    # The recording of each window and of the END that closes it; `len(is_real)` elsewhere.
    recording_index: Int[Array, "time lanes"]
    is_real: Bool[Array, " recordings"]  # False for the recordings that only pad the shape.
    steps: Int[Array, " steps"]  # The labels that Mallows orders.
    block: Int[Array, "time lanes"]
    rho0: float = 1.0
    nu0: float = 1.0
    fixed: RepeatsParameters | None = None  # Given for new recordings, which do not change them.
    shard: int | None = None  # Its index, where other devices hold other recordings.

    @property
    def n_steps(self) -> int:
        return len(self.steps)


class RepeatsState(NamedTuple):
    slots: Int[Array, "time lanes"]
    visits: Int[Array, "blocks recordings labels"]  # Each block's first visits, cached.
    rho: Float[Array, " steps-1"]
    presence_odds: Float[Array, " steps"]  # q / (1 - q)


class LabelInfo(NamedTuple):
    log_weight: Float[Array, ""]


class Totals(NamedTuple):
    """Sums over recordings: all that ρ and q depend on, and all that crosses between shards."""

    orders: InversionTotals
    present: Int[Array, " steps"]
    n_recordings: Int[Array, ""]
    log_prob: Float[Array, ""]  # Of the labels and the data.


class RepeatsInfo(NamedTuple):
    rho: Float[Array, " steps-1"]
    presence: Float[Array, " steps"]
    log_joint: Float[Array, ""]


@jit_compile("n_steps")
def build_target(
    candidates: Candidates,
    dynamics: Dynamics,
    recording_index: Int[Array, "time lanes"],
    is_real: Bool[Array, " recordings"],
    n_steps: int,
) -> RepeatsTarget:
    """Tabulate the chain, and cut the lanes just after windows that only one label can fill."""
    chain = build_pruned_chain(candidates, build_transition_matrix(dynamics))
    is_uncertain = chain.is_used[1]
    # Uncertain intervals are assigned round-robin, so blocks fill evenly.
    block = jnp.cumsum(is_uncertain & ~jnp.roll(is_uncertain, 1, axis=0), axis=0) % N_BLOCKS
    jump_matrix = jnp.asarray(dynamics.jump_matrix)
    return RepeatsTarget(chain, jump_matrix, recording_index, is_real, jnp.arange(n_steps), block)


def _find_first_visits_by_block(
    slots: Int[Array, "time lanes"], target: RepeatsTarget
) -> Int[Array, "blocks recordings labels"]:
    n_labels, n_recordings = len(target.jump_matrix), len(target.is_real)
    labels = gather_slots(target.chain.labels, slots)
    codes = encode_visit(jnp.arange(len(labels))[:, None], jnp.roll(labels, 1, axis=0), n_labels)
    index = (target.block * (n_recordings + 1) + target.recording_index) * n_labels + labels
    table = jnp.full(N_BLOCKS * (n_recordings + 1) * n_labels, UNVISITED, codes.dtype)
    return table.at[index].min(codes).reshape(N_BLOCKS, -1, n_labels)[:, :-1]


def init_state(key: PRNGKeyArray, target: RepeatsTarget) -> RepeatsState:
    """An overdispersed initial state.

    Each recording ranks the labels at random, and each window takes its best-ranked candidate,
    so first visits come in different orders.
    """
    uniforms = jr.uniform(key, (len(target.is_real) + 3, len(target.jump_matrix)), minval=0.02)
    rank = uniforms[target.recording_index, target.chain.labels] * target.chain.is_used
    slots = jnp.argmax(rank, axis=0).astype(jnp.int32)
    visits = _find_first_visits_by_block(slots, target)
    rho, presence_odds = 5 * uniforms[-2:, target.steps]
    return RepeatsState(slots, visits, rho[:-1], presence_odds)


def label_step(
    key: PRNGKeyArray, state: RepeatsState, target: RepeatsTarget
) -> tuple[RepeatsState, LabelInfo]:
    """Redraw every recording's labels in blocks, leaving P(labels | ρ, q, data) invariant.

    Draw a second path from the Markov chain, under which the blocks are independent. Propose each
    block in turn, and accept it with probability min(1, w(new) / w(old)), where w is
    `first_visit_log_weight`: the Markov chain's terms cancel against the proposal's.

    Args:
        key: a PRNG key.
        state: the ``time × lanes`` slots, their first visits, ρ and the odds of q.
        target: the pruned chain, the jump matrix and the layout of the recordings.

    Returns:
        The new state, and the sum of log w over the recordings.
    """
    n_windows, n_recordings = state.slots.size, len(target.is_real)
    uniforms = jr.uniform(key, (n_windows + N_BLOCKS * n_recordings,))
    proposed_slots = sample_slots(uniforms[:n_windows].reshape(state.slots.shape), target.chain)
    proposed_visits = _find_first_visits_by_block(proposed_slots, target)
    thresholds = jnp.log(uniforms[n_windows:]).reshape(N_BLOCKS, n_recordings)
    log_weight = jax.vmap(
        partial(
            first_visit_log_weight,
            jump_matrix=target.jump_matrix,
            rho=state.rho,
            presence_odds=state.presence_odds,
        )
    )

    def try_block(carry: tuple[Array, Array], index: Array) -> tuple[tuple[Array, Array], Array]:
        visits, current = carry
        swapped = jnp.where((jnp.arange(N_BLOCKS) == index)[:, None, None], proposed_visits, visits)
        proposed = log_weight(swapped.min(axis=0))
        accept = (index < 0) | (thresholds[index] < proposed - current)
        visits = jnp.where(accept[:, None], swapped, visits)
        return (visits, jnp.where(accept, proposed, current)), accept

    # Index -1 swaps nothing: it evaluates the current path, without a second copy to compile.
    start = (state.visits, jnp.zeros(n_recordings))
    (visits, current), accepted = jax.lax.scan(try_block, start, jnp.arange(-1, N_BLOCKS))
    accepted = accepted[1:].at[target.block, target.recording_index].get(mode="clip")
    state = state._replace(slots=jnp.where(accepted, proposed_slots, state.slots), visits=visits)
    return state, LabelInfo(jnp.sum(current, where=target.is_real))


def parameter_step(
    key: PRNGKeyArray, state: RepeatsState, totals: Totals, target: RepeatsTarget
) -> RepeatsState:
    """Slice-sample every ρ and q at once."""
    if target.fixed is not None:
        rho, presence = map(jnp.asarray, target.fixed)
        return state._replace(rho=rho, presence_odds=presence / (1 - presence))
    n_free, (orders, present, n_recordings, _) = len(state.rho), totals
    rho_log_prob = build_dispersion_conditional(orders, target.rho0, target.nu0)

    def log_prob(position: Array) -> Array:
        rho, odds = jnp.split(position, [n_free])
        beta_prime = present * jnp.log(odds) - (n_recordings + 2) * jnp.log1p(odds)
        return jnp.concatenate([rho_log_prob(rho), beta_prime])

    position, _ = slice_step(key, jnp.concatenate([state.rho, state.presence_odds]), log_prob)
    return state._replace(rho=position[:n_free], presence_odds=position[n_free:])


def sweep(
    key: PRNGKeyArray, state: RepeatsState, target: RepeatsTarget
) -> tuple[RepeatsState, RepeatsInfo]:
    """Update the labels by `label_step`, then slice-sample ρ and q.

    The target is ∝ P(ρ) P(q) Π_i P_Markov(z_i, x_i) w(z_i; ρ, q), over paths z_i through the
    candidate labels, where w is `stepseg.models.repeats.first_visit_log_weight`.

    Args:
        key: a PRNG key.
        state: the ``time × lanes`` slots, their first visits, ρ and the odds of q.
        target: the pruned chain, the jump matrix and the layout of the recordings.

    Returns:
        The new state; and ρ, q and the log joint density between the two updates.
    """
    label_key, parameter_key = jr.split(key)
    if target.shard is not None:  # Shards draw their own labels, and the same parameters.
        label_key = jr.fold_in(label_key, target.shard)
    state, (log_weight,) = label_step(label_key, state, target)

    orders = jax.vmap(compute_order_statistics)(state.visits.min(axis=0)[:, : target.n_steps])
    totals = Totals(
        sum_inversions(orders.inversions[:, :-1], orders.support_sizes[:, :-1]),
        orders.present.sum(axis=0),
        target.is_real.sum(),
        path_log_prob(state.slots, target.chain) + log_weight,
    )
    if target.shard is not None:
        totals = sum_over_shards(totals)

    support_sizes = compute_support_sizes(target.n_steps)
    log_prior = dispersion_log_density(state.rho, support_sizes, target.rho0, target.nu0).sum()
    presence = state.presence_odds / (1 + state.presence_odds)
    info = RepeatsInfo(state.rho, presence, totals.log_prob + log_prior)
    return parameter_step(parameter_key, state, totals, target), info


def compute_slot_indicator(
    state: RepeatsState, target: RepeatsTarget
) -> Float[Array, "slots time lanes"]:
    return jax.nn.one_hot(state.slots, len(target.chain.labels), axis=0)


REPEATS = Sampler(init_state, sweep, compute_slot_indicator, n_warmup=250, max_sweeps=16_000)
