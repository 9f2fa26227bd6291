"""The `repeats` sampler against an enumeration of its generative process, without its algebra."""

from collections import defaultdict
from functools import cache
from itertools import combinations, permutations, product

import jax
import jax.random as jr
import numpy as np
import pytest
from scipy import special

from stepseg._utils.sequence_packing import GridShape, plan_packing, split_rows
from stepseg.inference import repeats, repeats_problem
from stepseg.inference.candidates import Candidates, gather_slots, select_candidates
from stepseg.inference.markov import compute_marginals
from stepseg.inference.problem import TemporalModel, sample_problem
from stepseg.inference.runner import SamplingSettings, run_chains
from stepseg.models.once import Priors
from stepseg.models.repeats import Dynamics

K, LENGTHS, EXIT_PROBABILITY = 3, (5, 3), 0.45
TOLERANCE = 0.012
RHO_AXIS = np.arange(0.02, 40, 0.04)
PACKING = plan_packing(LENGTHS, GridShape(time=16))


def compute_path_probability(path, order, jump_matrix, *, redirect=True):
    """P(path | order): follow the generative process one window at a time."""
    end = len(jump_matrix) - 1
    pending, reachable = [*order, end], set(range(K, end))
    probability, current = 1.0, end
    for label in [*path, end]:
        if label == current:
            probability *= 1 - EXIT_PROBABILITY
            continue
        probability *= 1 if current == end else EXIT_PROBABILITY
        if label in reachable:
            probability *= jump_matrix[current, label]
        else:
            assert label == pending.pop(0)
            unvisited = [j for j in range(end + 1) if j not in reachable]
            probability *= jump_matrix[current, unvisited if redirect else [label]].sum()
            reachable.add(label)
        current = label
    return probability


def compute_order_probability(order, rho):
    def compute_weight(permutation):
        inverted = [k for j, k in combinations(permutation, 2) if j > k]
        return np.exp(-sum((rho[k] for k in inverted), np.zeros_like(rho[0])))

    return compute_weight(order) / sum(map(compute_weight, permutations(order)))


def compute_rho_prior(rho, support_size):
    """Unnormalised, with ρ0 = ν0 = 1."""
    counts = np.arange(support_size)
    prior_mean = counts @ special.softmax(-1.0 * counts)
    return np.exp(-rho * prior_mean) / np.exp(-np.multiply.outer(rho, counts)).sum(axis=-1)


@cache
def make_problem(n_labels, sharpness):
    """Log-likelihoods of the concatenated windows, the dynamics, and each window's candidates."""
    rng = np.random.default_rng(n_labels)
    jump_matrix = rng.uniform(1, 4, size=(n_labels + 1,) * 2) * (1 - np.eye(n_labels + 1))
    jump_matrix /= jump_matrix.sum(axis=1, keepdims=True)
    log_likelihood = rng.normal(size=(sum(LENGTHS), n_labels)) * 0.5
    log_likelihood[[1, 3, 5, 6], [2, 0, 1, 1]] += sharpness
    dynamics = Dynamics(np.float32(EXIT_PROBABILITY), jump_matrix.astype(np.float32))
    marginals = np.concatenate(compute_marginals(split_rows(log_likelihood, LENGTHS), dynamics))
    return log_likelihood, dynamics, select_candidates(log_likelihood, marginals)[0]


def make_target(n_labels, sharpness):
    _, dynamics, (labels, likelihood) = make_problem(n_labels, sharpness)
    grid = Candidates(PACKING.pack(labels, n_labels), PACKING.pack(likelihood, np.eye(n_labels)[0]))
    return repeats.build_target(grid, dynamics, PACKING.sequence_index, PACKING.is_real, K)


def enumerate_recording(windows, n_labels, sharpness, without):
    """For each order: the summed weight of its paths, and their mean one-hot labels."""
    log_likelihood, dynamics, candidates = make_problem(n_labels, sharpness)
    choices = [candidates.labels[t][candidates.likelihood[t] > 0].tolist() for t in windows]
    weights, label_sums = defaultdict(float), defaultdict(float)
    for path in product(*choices):
        order = tuple(label for label in dict.fromkeys(path) if label < K)
        weight = compute_path_probability(
            path, order, dynamics.jump_matrix, redirect=without != "redirection"
        )
        weight *= 1 if without == "emissions" else np.exp(log_likelihood[windows, path].sum())
        weights[order] += weight
        label_sums[order] += weight * np.eye(n_labels)[list(path)].ravel()
    return [(order, weights[order], label_sums[order] / weights[order]) for order in weights]


@cache
def enumerate_posterior(n_labels, sharpness, without=None):
    """The posterior of each window's label, of ρ < 1, and the mean of q."""
    recordings = [
        enumerate_recording(windows, n_labels, sharpness, without)
        for windows in split_rows(np.arange(sum(LENGTHS)), LENGTHS)
    ]
    rho = RHO_AXIS[:, None], RHO_AXIS[None, :]
    rho_prior = compute_rho_prior(rho[0], 3) * compute_rho_prior(rho[1], 2)
    mallows = cache(
        lambda order: 1 if without == "mallows" else compute_order_probability(order, rho)
    )
    weights, means = [], []
    for (order_a, weight_a, labels_a), (order_b, weight_b, labels_b) in product(*recordings):
        rho_joint = rho_prior * mallows(order_a) * mallows(order_b)
        mass_below_one = np.array([rho_joint[RHO_AXIS < 1].sum(), rho_joint[:, RHO_AXIS < 1].sum()])
        n_present = np.array([(k in order_a) + (k in order_b) for k in range(K)])
        presence = 1 if without == "presence" else special.beta(1 + n_present, 3 - n_present).prod()
        weights.append(weight_a * weight_b * rho_joint.sum() * presence)
        means.append(
            [*labels_a, *labels_b, *mass_below_one / rho_joint.sum(), *(1 + n_present) / 4]
        )
    return np.average(means, axis=0, weights=weights)


def compute_label_indicator(state, target):
    labels = gather_slots(target.chain.labels, state.slots)
    return jax.nn.one_hot(labels, len(target.jump_matrix) - 1)


def summarise_draws(marginals, rho, presence):
    return np.concatenate([marginals.ravel(), (rho < 1).mean((0, 1)), presence.mean((0, 1))])


@cache
def estimate_posterior(n_labels, sharpness):
    sampler = repeats.REPEATS._replace(statistic=compute_label_indicator)
    target, settings = make_target(n_labels, sharpness), SamplingSettings(32, 12_000)
    trace, [(marginals,)], _, _ = run_chains(sampler, [[target]], settings)
    return summarise_draws(PACKING.unpack(marginals), trace.rho, trace.presence)


@pytest.mark.parametrize("n_labels", [K, K + 1], ids=["steps alone", "background"])
@pytest.mark.parametrize("sharpness", [0, 8], ids=["one block", "several blocks"])
def test_draws_match_the_exact_posterior(n_labels, sharpness):
    blocks = PACKING.unpack(make_target(n_labels, sharpness).block)[: LENGTHS[0]]
    assert (len(set(blocks)) > 1) == bool(sharpness)
    np.testing.assert_allclose(
        estimate_posterior(n_labels, sharpness),
        enumerate_posterior(n_labels, sharpness),
        atol=TOLERANCE,
    )


@pytest.mark.parametrize("n_shards", [1, 2])
def test_dropping_certain_windows_and_sharding_keep_the_posterior_exact(n_shards, monkeypatch):
    if jax.local_device_count() < n_shards:
        pytest.skip("needs two devices")
    log_likelihood, dynamics, candidates = make_problem(K, 8)
    no_pruned_probability = np.zeros_like(log_likelihood)  # The enumeration has none.
    monkeypatch.setattr(
        repeats_problem, "select_candidates", lambda *_: (candidates, no_pruned_probability)
    )
    # With four devices, 30 chains take two, and leave two shards.
    settings = SamplingSettings(30, 1600, devices="one" if n_shards == 1 else "local")
    model = TemporalModel(K, Priors(nu0=1.0), dynamics)
    problem = repeats_problem.build_repeats_problem(
        [x[None] for x in split_rows(log_likelihood, LENGTHS)], model, settings
    )
    assert [shard.is_real.sum() for shard in problem.targets[0]] == [2 // n_shards] * n_shards
    assert np.sum(problem.unsharded.chain.labels[0] < K) < sum(LENGTHS)
    probabilities, _, draws, _, _ = sample_problem(problem, settings)
    actual = summarise_draws(np.concatenate(probabilities), draws["rho"], draws["presence"])
    np.testing.assert_allclose(actual, enumerate_posterior(K, 8), atol=TOLERANCE)


@pytest.mark.parametrize("term", ["mallows", "presence", "redirection", "emissions"])
def test_the_comparison_fails_without_a_term(term):
    difference = estimate_posterior(K, 0) - enumerate_posterior(K, 0, without=term)
    assert np.abs(difference).max() > 2 * TOLERANCE


def test_path_probabilities_sum_to_one_over_all_lengths():
    jump_matrix = make_problem(K, 0)[1].jump_matrix
    mass = [0.0] * 15
    for path in (path for n in range(2, 15) for path in product((0, 2), repeat=n)):
        if path[0] == 2 and 0 in path:
            mass[len(path)] += compute_path_probability(path, (2, 0), jump_matrix)
    ratio = mass[14] / mass[13]
    assert sum(mass) + mass[14] * ratio / (1 - ratio) == pytest.approx(1, abs=0.01)


def test_log_joint_matches_the_generative_process_up_to_a_constant():
    (log_likelihood, dynamics, _), target = make_problem(K, 0), make_target(K, 0)
    differences = []
    for seed in range(6):
        state = jax.jit(repeats.init_state)(jr.key(seed), target)
        state, info = jax.jit(repeats.sweep)(jr.key(seed + 10), state, target)
        labels = PACKING.unpack(gather_slots(target.chain.labels, state.slots))
        rho, presence = np.asarray(info.rho, float), np.asarray(info.presence, float)
        factors = [compute_rho_prior(rho[0], 3), compute_rho_prior(rho[1], 2)]
        for path in split_rows(labels, LENGTHS):
            order = tuple(dict.fromkeys(path.tolist()))
            factors.append(np.where(np.isin(range(K), order), presence, 1 - presence).prod())
            factors.append(compute_order_probability(order, rho))
            factors.append(compute_path_probability(path, order, dynamics.jump_matrix))
        expected = np.log(factors).sum() + log_likelihood[np.arange(len(labels)), labels].sum()
        differences.append(info.log_joint - expected)
    assert np.ptp(differences) < 1e-3
