"""Groups of recordings with different central orders: a mixture of Generalized Mallows models."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int, UInt8
from numpy.typing import ArrayLike
from scipy.special import gammaln, logsumexp, softmax

from stepseg.draws import MIN_SUPPORT, LabelDraws, thin_draws, to_label_draws
from stepseg.inference.central_order import RHO_GRID, build_dispersion_grid, estimate_central_order
from stepseg.segments import find_first_visits

MAX_GROUPS = 5
_SMALLEST = 3  # Recordings.
_N_INITIALISATIONS = 6
_ROUNDS = 5


class OrderGroups(NamedTuple):
    """The largest group comes first."""

    orders: list[Int[np.ndarray, " steps"]]
    membership: Float[np.ndarray, "recordings groups"]
    evidence: dict[int, float]  # The log evidence for each number of groups that was tried.


class _FirstVisits(NamedTuple):
    """Sets of steps are packed into bits, so that counting inversions is quick."""

    times: Float[np.ndarray, "recordings steps"]  # Infinite for a step that is absent.
    earlier: UInt8[np.ndarray, "recordings steps bytes"]  # The steps before each present one.
    others: UInt8[np.ndarray, "recordings steps bytes"]  # The steps before or after it.


class _Mixture(NamedTuple):
    log_evidence: float
    assignment: Int[np.ndarray, " recordings"]
    orders: list[np.ndarray]
    log_membership: np.ndarray


def find_groups(labels: Sequence[ArrayLike], n_steps: int) -> OrderGroups:
    """Add groups while the evidence rises. Labels from ``n_steps`` up are background.

    The evidence is the joint probability of the orders of first visits and the best assignment to
    groups that is found, with ρ and the groups' weights integrated out, and with a uniform prior
    on each central order. A group therefore has to pay for its own order.

    Args:
        labels: for each recording, a label for each frame, or ``draws × frames`` labels such as
            ``label_draws_``. Of draws, only the segments that 90% of them support count, and
            a further group must raise the evidence in 90% of them.
        n_steps: K.

    Returns:
        Each group's ``orders``, the ``recordings × groups`` ``membership`` probabilities, and the
        log ``evidence`` for each number of groups.

    >>> labels = [np.array([0, 1, 2, 3])] * 12 + [np.array([3, 2, 1, 0])] * 8
    >>> [order.tolist() for order in find_groups(labels, 4).orders]
    [[0, 1, 2, 3], [3, 2, 1, 0]]
    """
    draws = list(map(to_label_draws, labels))
    supported = [x.find_supported_labels() for x in draws]
    visits, rng = _pack_first_visits(supported, n_steps), np.random.default_rng(0)
    best = _evaluate_groups(visits, np.zeros(len(labels), int), estimate_central_order)
    evidence = {1: best.log_evidence}
    for n_groups in range(2, min(MAX_GROUPS, len(labels) // _SMALLEST) + 1):
        tries = (
            _refine_groups(visits, _seed_groups(rng, visits, n_groups), n_groups)
            for _ in range(_N_INITIALISATIONS)
        )
        rough = max(filter(None, tries), key=lambda mixture: mixture.log_evidence, default=None)
        if rough is None:
            break
        mixture = _evaluate_groups(visits, rough.assignment, estimate_central_order)
        evidence[n_groups] = mixture.log_evidence
        sizes = np.bincount(mixture.log_membership.argmax(axis=1), minlength=n_groups)
        if mixture.log_evidence <= best.log_evidence or sizes.min() < _SMALLEST:
            break
        if _compute_support(draws, n_steps, mixture, best) < MIN_SUPPORT:
            break
        best = mixture
    membership = softmax(best.log_membership, axis=1)
    by_size = np.argsort(-membership.sum(axis=0), kind="stable")
    return OrderGroups([best.orders[g] for g in by_size], membership[:, by_size], evidence)


def _compute_support(
    draws: list[LabelDraws], n_steps: int, mixture: _Mixture, simpler: _Mixture
) -> float:
    """The fraction of draws in which ``mixture``'s groups have more evidence than ``simpler``'s."""
    by_draw, gains = thin_draws(draws), []
    if len(by_draw) == 1:  # One labelling has already decided.
        return 1.0
    for segments in by_draw:
        visits = _pack_first_visits([x.labels for x in segments], n_steps)
        more, fewer = (
            _evaluate_groups(visits, x.assignment, _sort_by_mean_position).log_evidence
            for x in (mixture, simpler)
        )
        gains.append(more > fewer)
    return float(np.mean(gains))


def _pack_first_visits(labels: Sequence[np.ndarray], n_steps: int) -> _FirstVisits:
    times = find_first_visits(labels, n_steps)
    present = np.isfinite(times)
    others = np.packbits(present, axis=-1)[:, None] * present[..., None]
    earlier = np.packbits(times[:, None, :] < times[:, :, None], axis=-1) & others
    return _FirstVisits(times, earlier, others)


def _count_bits(sets: UInt8[np.ndarray, "*batch bytes"]) -> Int[np.ndarray, "*batch"]:
    return np.einsum("...b->...", np.bitwise_count(sets)).astype(int)


def _seed_groups(rng: np.random.Generator, visits: _FirstVisits, n_groups: int) -> np.ndarray:
    """Assign recordings to a few of them, which are drawn far apart in Kendall's distance."""
    distances, weights = [], np.ones(len(visits.times))
    for _ in range(n_groups):
        centre = rng.choice(len(weights), p=weights / weights.sum())
        later = visits.others[centre] & ~visits.earlier[centre]
        distances.append(_count_bits(visits.earlier & later).sum(axis=1))
        weights = np.min(distances, axis=0) ** 2 + 1e-9
    return np.argmin(distances, axis=0)


def _refine_groups(visits: _FirstVisits, assignment: np.ndarray, n_groups: int) -> _Mixture | None:
    mixture = None
    for _ in range(_ROUNDS):
        if np.bincount(assignment, minlength=n_groups).min() < _SMALLEST:
            break
        mixture = _evaluate_groups(visits, assignment, _sort_by_mean_position)
        assignment = mixture.log_membership.argmax(axis=1)
        if np.array_equal(assignment, mixture.assignment):
            break
    return mixture


def _sort_by_mean_position(
    times: Float[np.ndarray, "recordings steps"],
) -> Int[np.ndarray, " steps"]:
    """An approximate central order, for a search that cannot afford `estimate_central_order`."""
    present = np.isfinite(times)
    positions = (times.argsort().argsort() + 0.5) / present.sum(axis=1, keepdims=True).clip(1)
    means = np.sum(positions, axis=0, where=present) / present.sum(axis=0).clip(1)
    return np.lexsort([means, ~present.any(axis=0)])


def _evaluate_groups(
    visits: _FirstVisits, assignment: np.ndarray, find_order: Callable[[np.ndarray], np.ndarray]
) -> _Mixture:
    n_steps, sizes = visits.times.shape[1], np.bincount(assignment)
    # A Dirichlet-multinomial over assignments, counting all ways to number the groups.
    total = gammaln(len(sizes)) + gammaln(sizes + 1).sum() - gammaln(sizes.sum() + len(sizes))
    total += gammaln(len(sizes) + 1) - len(sizes) * gammaln(n_steps + 1)
    orders, columns = [], []
    for group, size in enumerate(sizes):
        members = assignment == group
        orders.append(find_order(visits.times[members]))
        log_evidence, log_likelihoods = _fit_group(visits, members, orders[-1])
        total += log_evidence
        columns.append(np.log(size) + log_likelihoods)
    return _Mixture(float(total), assignment, orders, np.column_stack(columns))


def _fit_group(
    visits: _FirstVisits, members: Bool[np.ndarray, " recordings"], order: Int[np.ndarray, " steps"]
) -> tuple[float, Float[np.ndarray, " recordings"]]:
    """The members' log evidence, and every recording's log-likelihood at their median ρ."""
    grid, positions = build_dispersion_grid(len(order)), np.argsort(order)
    is_later = np.packbits(positions > positions[:, None], axis=-1)
    inversions, n_later = (_count_bits(x & is_later) for x in (visits.earlier, visits.others))
    totals = inversions[members].sum(axis=0)
    joint = grid.compute_log_joint(len(order) - 1 - positions, n_later[members].T, totals)
    median = np.argmax(softmax(joint, axis=-1).cumsum(axis=-1) >= 0.5, axis=-1)
    log_likelihoods = -inversions @ RHO_GRID[median] - grid.log_psi[n_later, median].sum(axis=-1)
    return logsumexp(joint, axis=-1).sum(), log_likelihoods
