"""The kernels of the paper's temporal model: against the reference, enumeration and the prior."""

from collections import defaultdict
from functools import cache
from itertools import permutations, product

import jax
import jax.numpy as jnp
import jax.random as jr
import numpy as np
import numpyro
import pytest
from numpyro.infer import MCMC, NUTS
from scipy import special, stats

from benchmarks import reference
from stepseg import models
from stepseg._utils.jit import enforce_float32, jit_compile
from stepseg.embeddings.anchor import AnchorEmbedding, ranking_loss
from stepseg.inference import blocked, collapsed, shifts
from stepseg.inference.bag_problem import build_padded_target, compute_padded_shape
from stepseg.inference.bags import build_bag_target, rho_step
from stepseg.inference.durations import convolve_durations
from stepseg.inference.problem import TemporalModel
from stepseg.inference.reordering import reorder_steps
from stepseg.inference.runner import SamplingSettings, run_chains
from stepseg.inference.swaps import swap_step
from stepseg.models.once import Priors, assemble_labels

K, LENGTHS = 3, (4, 2)
PRIORS = Priors(rho0=1.0, nu0=2.0, theta0=0.7, alpha=2.0, beta=0.6)
SAMPLERS = {
    "collapsed": collapsed.COLLAPSED,
    "parallel": collapsed.PARALLEL,
    "reordering": collapsed.REORDERING,
    "blocked": blocked.BLOCKED,
    "shifting": shifts.SHIFTING,
}
TOLERANCE = 0.015
with_and_without_background = pytest.mark.parametrize(
    "background", [False, True], ids=["steps alone", "background"]
)


def make_problem(lengths, n_steps, background):
    rng = np.random.default_rng(0)
    rows = [0.7 * rng.normal(size=(n, n_steps + background)) for n in lengths]
    return rows, build_padded_target(rows, TemporalModel(n_steps, PRIORS, None))


@with_and_without_background
def test_conditionals_equal_the_references(background):
    lengths = (31, 18, 3, 25, 1)
    rows, target = make_problem(lengths, 4, background)
    oracle = reference.Sampler(rows, 4, reference.Prior(*PRIORS))
    state, gaps = collapsed.init_paper_state(None, target), []
    assert [t.tolist() for t in oracle.tokens] == [t[t >= 0].tolist() for t in state.tokens[:5]]
    bag_step, sweep = jax.jit(collapsed.collapsed_bag_step), jax.jit(collapsed.sweep)
    for key in jr.split(jr.key(0), 15):
        state, info = sweep(key, state, target)
        oracle.tokens = [np.array(state.tokens[i, :n]) for i, n in enumerate(lengths)]
        oracle.inversions = np.array(models.inversion_counts(state.order[:5]))
        oracle.rho = np.array(state.rho, float)
        gaps.append(info.log_joint - oracle.log_joint())

        cumulative, counts = oracle.accumulate_foreground(), oracle.counts()[:, :-1]
        for step, index in product(range(3), range(len(lengths))):
            arguments = step, oracle.inversions[index], counts[index], cumulative[index], oracle.rho
            actual = jax.jit(collapsed.order_log_weights)(*arguments)
            expected = oracle.compute_order_log_weights(step, counts, cumulative)[index]
            np.testing.assert_allclose(actual, np.append(expected, [-np.inf] * step), atol=1e-4)

        # Both invert the same CDF at the same uniforms, so every token must come out the same.
        tokens = np.asarray(bag_step(key, state, target).tokens)
        oracle.redraw_bags(np.asarray(jr.uniform(key, tokens.shape)))
        assert [t.tolist() for t in oracle.tokens] == [t[t >= 0].tolist() for t in tokens[:5]]
    assert np.ptp(gaps) < 2e-3


def test_ranking_gradients_equal_the_references():
    rng = np.random.default_rng(0)
    projection, anchors, features = (rng.normal(size=s) for s in ((5, 8), (8, 3), (40, 5)))
    labels = rng.integers(3, size=40)
    embedding = AnchorEmbedding(projection, anchors)
    with enforce_float32():
        actual = jax.grad(ranking_loss)(embedding, features, labels, 0.7, 0.1)
    expected = reference.ranking_gradients(projection, anchors, features, labels, 0.7, 0.1)
    for pair in zip(actual, expected, strict=True):
        np.testing.assert_allclose(*pair, atol=1e-4)


def compute_rho_weights(inversions, n_orders, step, grid):
    v = np.arange(K - step)
    v0, log_psi = v @ special.softmax(-PRIORS.rho0 * v), special.logsumexp(-grid[:, None] * v, 1)
    return np.exp(-grid * (inversions + PRIORS.nu0 * v0) - (n_orders + PRIORS.nu0) * log_psi)


def enumerate_recording(log_likelihood, background, background_has_tokens):
    """Group one recording's configurations by the counts that the prior depends on.

    Returns each group's summed likelihood, and its summed likelihood × one-hot labels.
    """
    n_frames = len(log_likelihood)
    likelihoods, label_sums = defaultdict(float), defaultdict(float)
    masks = map(np.array, product((True, False) if background else (True,), repeat=n_frames))
    for is_foreground, order in product(masks, permutations(range(K))):
        inversions = tuple(sum(j > k for j in order[: order.index(k)]) for k in range(K - 1))
        n_tokens = n_frames if background_has_tokens else is_foreground.sum()
        for tokens in product(range(K), repeat=n_tokens):
            steps = np.array(sorted(tokens, key=order.index), int)
            labels = np.full(n_frames, K)
            labels[is_foreground] = steps[is_foreground] if background_has_tokens else steps
            likelihood = np.exp(log_likelihood[np.arange(n_frames), labels].sum())
            group = (*np.bincount(steps, minlength=K), is_foreground.sum(), *inversions)
            likelihoods[group] += likelihood
            label_sums[group] += likelihood * np.eye(K + background)[labels].ravel()
    return map(np.array, ([*likelihoods], [*likelihoods.values()], [*label_sums.values()]))


@cache
def enumerate_posterior(background, background_has_tokens, without=None):
    """Each frame's label probabilities, then P(ρ < 1), by summing over every token and order."""
    (first, second), _ = make_problem(LENGTHS, K, background)
    groups_a, likelihood_a, labels_a = enumerate_recording(first, background, background_has_tokens)
    groups_b, likelihood_b, labels_b = enumerate_recording(
        second, background, background_has_tokens
    )

    # Axes 0 and 1 run over the groups of the two recordings.
    totals = groups_a[:, None] + groups_b
    counts, n_foreground, inversions = totals[..., :K], totals[..., K], totals[..., K + 1 :]
    n_background = sum(LENGTHS) - n_foreground
    grid = np.arange(0.01, 30, 0.02)
    rho_table = np.array([[compute_rho_weights(v, 2, k, grid) for v in range(5)] for k in (0, 1)])
    rho_mass = rho_table.sum(-1)[[0, 1], inversions]
    rho_mass_below_one = rho_table[..., grid < 1].sum(-1)[[0, 1], inversions]
    terms = {
        "bag": special.gamma(counts + PRIORS.theta0).prod(-1)
        / special.gamma(counts.sum(-1) + K * PRIORS.theta0),
        "mask": special.beta(n_foreground + PRIORS.alpha, n_background + PRIORS.beta),
        "mallows": rho_mass.prod(-1),
    }
    prior = np.prod([term for name, term in terms.items() if name != without], axis=0)
    joint = prior * np.outer(likelihood_a, likelihood_b)
    sums = [
        np.einsum("ab,al,b->l", prior, labels_a, likelihood_b),
        np.einsum("ab,a,bl->l", prior, likelihood_a, labels_b),
        np.einsum("ab,abk->k", joint, rho_mass_below_one / rho_mass),
    ]
    return np.concatenate(sums) / joint.sum()


@cache
def estimate_posterior(name, background):
    _, target = make_problem(LENGTHS, K, background)
    trace, [(marginals,)], _, _ = run_chains(SAMPLERS[name], [[target]], SamplingSettings(24, 2500))
    parts = [marginals[i, :n].ravel() for i, n in enumerate(LENGTHS)]
    return np.concatenate([*parts, (trace.rho < 1).mean(axis=(0, 1))])


@pytest.mark.parametrize(
    "name, background",
    [
        x
        for x in product(SAMPLERS, (False, True))
        if x not in {("shifting", True), ("reordering", False)}
    ],
)
def test_draws_match_the_exact_posterior(name, background):
    expected = enumerate_posterior(background, background_has_tokens=name == "blocked")
    np.testing.assert_allclose(estimate_posterior(name, background), expected, atol=TOLERANCE)


@pytest.mark.parametrize("term", ["bag", "mask", "mallows"])
def test_the_comparison_fails_without_a_term(term):
    assert (
        np.abs(
            enumerate_posterior(True, False) - enumerate_posterior(True, False, without=term)
        ).max()
        > 3 * TOLERANCE
    )


def test_the_reference_side_by_side_matches_the_exact_posterior():
    oracle = reference.Sampler(make_problem(LENGTHS, K, False)[0], K, reference.Prior(*PRIORS))
    draws = []
    for _ in range(4000):
        oracle.sweep(side_by_side=True)
        draws.append(np.append(np.eye(K)[np.concatenate(oracle.labels())], oracle.rho < 1))
    np.testing.assert_allclose(np.mean(draws, axis=0), enumerate_posterior(False, False), atol=0.06)


@cache
def sample_prior(n_steps, shape):
    """ρ, orders, and tokens for every window, for 3,000 sets of recordings."""

    def draw(key):
        keys = jr.split(key, 4)
        rho = models.DispersionPrior(n_steps, PRIORS.rho0, PRIORS.nu0).sample(keys[0])
        order = models.GeneralizedMallows(rho).sample(keys[1], shape[:1])
        log_theta = jr.loggamma(keys[2], PRIORS.theta0, (n_steps,))
        return rho, order, jr.categorical(keys[3], log_theta, shape=shape)

    return jit_compile()(jax.vmap(draw))(jr.split(jr.key(1), 3000))


@pytest.mark.parametrize("name", [x for x in SAMPLERS if x != "reordering"])
def test_geweke_sweeps_keep_the_joint_distribution(name):
    """Draw states from the prior; alternate fresh data and sweeps; the prior must come back."""
    n_steps, lengths, n_windows = 4, np.array([15, 9, 12]), 15
    inside, sampler = np.arange(n_windows) < lengths[:, None], SAMPLERS[name]

    def to_state(rho, order, tokens):
        tokens = jnp.where(inside, tokens, -1)
        counts = jax.nn.one_hot(tokens, n_steps, dtype=int).sum(axis=1)
        if name == "shifting":
            return shifts.CountState(counts, order, rho)
        if name == "blocked":
            return blocked.OnceState(counts, order, jnp.zeros_like(inside), rho)
        return collapsed.PaperState(tokens, order, rho)

    def get_counts(state):
        if isinstance(state, collapsed.PaperState):
            return jax.nn.one_hot(state.tokens, n_steps, dtype=int).sum(-2)
        return state.counts

    def step(state, key):
        data_key, sweep_key = jr.split(key)
        labels = jax.vmap(assemble_labels)(get_counts(state), state.order, inside)
        data = jax.nn.one_hot(labels, n_steps) + jr.normal(data_key, (*inside.shape, n_steps))
        target = build_bag_target(data, lengths, n_steps, PRIORS)
        return sampler.sweep(sweep_key, state, target)[0], None

    def run(key, draw):
        start = to_state(*draw)
        return start, jax.lax.scan(step, start, jr.split(key, 10))[0]

    def summarise(state):
        counts, inversions = get_counts(state), models.inversion_counts(state.order)
        pairs = [inversions.sum(axis=1) * state.rho.clip(max=3), counts[:, 0] * counts[:, 1]]
        return np.hstack([np.log(state.rho), inversions[:, 0], counts[:, 0] ** 2, *pairs])

    keys, draws = jr.split(jr.key(0), 3000), sample_prior(n_steps, inside.shape)
    start, end = map(summarise, jit_compile()(jax.vmap(run))(keys, draws))
    assert (start != end).mean() > 0.5
    assert stats.ttest_rel(start, end).pvalue.min() > 2e-4


def test_swaps_alone_match_the_exact_posterior_over_orders():
    rng = np.random.default_rng(0)
    scores, rho = 0.4 * rng.normal(size=(9, 4)), np.array([1.2, 0.1, 0.6])
    durations, orders = np.array([3, 0, 4, 2]), np.array([*permutations(range(4))])
    log_likelihood = scores[np.arange(9), np.repeat(orders, durations, axis=1)].sum(axis=1)
    inversions = [[sum(x[: list(x).index(k)] > k) for k in range(3)] for x in orders]
    cumulative = jnp.asarray(np.vstack([np.zeros(4), scores.cumsum(axis=0)]))

    def swap(state, uniforms):
        state = swap_step(uniforms, *state, cumulative, rho)
        return state, state

    start = jnp.asarray(durations), jnp.arange(4)
    counts, drawn = map(np.asarray, jax.lax.scan(swap, start, rng.random((100_000, 2)))[1])
    assert (np.take_along_axis(counts, drawn, axis=1) == durations).all()
    actual = (drawn[:, None] == orders).all(axis=-1).mean(axis=0)
    np.testing.assert_allclose(
        actual, special.softmax(log_likelihood - inversions @ rho), atol=0.005
    )


def test_reordering_alone_matches_the_exact_posterior_over_orders_and_boundaries():
    """Long enough that a pool holds a sixth of the frames, with uneven probabilities."""
    n, log_theta, rho = 120, np.log([0.02, 0.58, 0.4]), np.array([0.3, 0.8])
    rng = np.random.default_rng(1)
    scores = 0.5 * rng.normal(size=(n, 3)) * rng.random((n, 1)) ** 4
    cumulative, (a, b) = np.vstack([np.zeros(3), scores.cumsum(axis=0)]), np.triu_indices(n + 1)
    edges, orders = np.stack([0 * a, a, b, 0 * a + n], axis=1), np.array([*permutations(range(3))])
    sizes, log_weights = np.diff(edges), []
    for order in orders:
        terms = cumulative[edges[:, 1:], order] - cumulative[edges[:, :-1], order]
        terms += sizes * log_theta[order] - special.gammaln(sizes + 1)
        inversions = [sum(order[: list(order).index(k)] > k) for k in range(2)]
        log_weights.append(terms.sum(axis=1) - inversions @ rho)
    weights = special.softmax(log_weights)

    tables = (jnp.asarray(x[None]).repeat(50, 0) for x in (scores, np.array(n)))
    target = build_bag_target(*tables, 3, PRIORS)

    def move(state, key):
        arrays = target.cumulative, target.change, jnp.asarray(log_theta), jnp.asarray(rho)
        return (reorder_steps(key, *state, *arrays),) * 2

    start = jnp.full((50, 3), 40), jnp.tile(jnp.arange(3), (50, 1))
    counts, drawn = (
        np.concatenate(x[20:])
        for x in jax.device_get(jax.lax.scan(move, start, jr.split(jr.key(0), 800))[1])
    )
    actual = (drawn[:, None] == orders).all(axis=-1).mean(axis=0)
    np.testing.assert_allclose(actual, weights.sum(axis=1), atol=TOLERANCE)
    for step in range(3):
        exact = np.bincount(sizes.T[np.argmax(orders == step, axis=1)].ravel(), weights.ravel())
        actual = np.bincount(counts[:, step], minlength=n + 1) / len(counts)
        np.testing.assert_allclose(actual.cumsum(), exact.cumsum(), atol=TOLERANCE)


def test_wide_shifts_match_the_exact_posterior_over_two_boundaries():
    """Long enough that the windows' spacings are 13, 4 and 1 frames."""
    n, log_theta, order = 600, np.log([0.2, 0.5, 0.3]), np.array([2, 0, 1])
    scores = 0.15 * np.random.default_rng(0).normal(size=(n, 3))
    cumulative = np.vstack([np.zeros(3), scores.cumsum(axis=0)])
    a, b = np.triu_indices(n + 1)
    counts = np.stack([b - a, n - b, a], axis=1)
    log_likelihood = cumulative[a, 2] + cumulative[b, 0] - cumulative[a, 0] - cumulative[b, 1]
    weights = special.softmax(
        log_likelihood + counts @ log_theta - special.gammaln(counts + 1).sum(axis=1)
    )

    def shift(counts, uniforms):
        arrays = map(jnp.asarray, (order, cumulative, n, log_theta))
        return (shifts.shift_boundaries(uniforms, counts, *arrays),) * 2

    uniforms = np.random.default_rng(1).random((10_000, 3, 3, 3))
    drawn = np.asarray(jax.lax.scan(shift, jnp.array([0, 0, n]), uniforms)[1])[20:]
    for step in range(3):
        expected = np.bincount(counts[:, step], weights).cumsum()
        actual = np.bincount(drawn[:, step], minlength=n + 1).cumsum() / len(drawn)
        np.testing.assert_allclose(actual, expected, atol=0.025)


@pytest.mark.parametrize("longest", [(110, 150), (2300, 3400)])
def test_similar_sets_share_a_padded_shape(longest):
    first, second = (compute_padded_shape([100] * 59 + [n], 8) for n in longest)
    assert first == second


def test_slice_kernel_nuts_and_quadrature_agree_on_rho():
    orders = models.GeneralizedMallows(jnp.array([1.2, 0.4])).sample(jr.key(0), (12,))
    target = make_problem([1] * 12, K, False)[1]

    def model():
        rho = numpyro.sample("rho", models.DispersionPrior(K, PRIORS.rho0, PRIORS.nu0))
        with numpyro.plate("orders", len(orders)):
            numpyro.sample("order", models.GeneralizedMallows(rho), obs=orders)

    nuts = MCMC(NUTS(model), num_warmup=300, num_samples=3000, progress_bar=False)
    nuts.run(jr.key(1))
    sliced = jax.lax.scan(
        lambda rho, key: (rho_step(key, rho, orders, target),) * 2,
        jnp.ones(2),
        jr.split(jr.key(2), 3000),
    )[1]
    grid, totals = (
        np.arange(0.005, 20, 0.01),
        np.asarray(models.inversion_counts(orders)).sum(axis=0),
    )
    weights = np.array(
        [compute_rho_weights(total, 12, step, grid) for step, total in enumerate(totals)]
    )
    expected = [weights @ grid**power / weights.sum(axis=1) for power in (1, 2)]
    for draws in (nuts.get_samples()["rho"], sliced):
        np.testing.assert_allclose([np.mean(draws**p, axis=0) for p in (1, 2)], expected, rtol=0.08)


@pytest.mark.parametrize("size, n_lanes", [(256, 5), (1024, 1)])
@pytest.mark.parametrize("slope", [-150.0, -5.0, 0.0, 5.0, 150.0])
def test_duration_sums_hold_in_float32_over_thousands_of_nats(slope, size, n_lanes):
    message = np.random.default_rng(0).normal(slope, 10, (size, n_lanes)).cumsum(axis=0)
    duration = np.arange(size)[:, None] - np.arange(size)
    log_weights = np.where(duration >= 0, -special.gammaln(abs(duration) + 1), -np.inf)
    expected = special.logsumexp(message + log_weights[..., None], axis=1)
    np.testing.assert_allclose(jax.jit(convolve_durations)(message), expected, rtol=1e-6, atol=1e-3)
