from itertools import permutations, product

import numpy as np
import pytest
from scipy import special, stats

from stepseg.inference.central_order import compute_order_evidence, estimate_central_order
from stepseg.models import GeneralizedMallows
from stepseg.segments import find_first_visits
from tests.helpers import sample_mallows


def test_generated_orders_follow_the_distribution():
    rho, orders = np.array([1.0, 0.2, 0.6, 0.0]), np.array(list(permutations(range(4))))
    seen = (sample_mallows(0, 20_000, rho, 4)[:, None] == orders).all(axis=-1).sum(axis=0)
    expected = special.softmax(np.asarray(GeneralizedMallows(rho[:-1]).log_prob(orders), float))
    assert stats.chisquare(seen, 20_000 * expected).pvalue > 1e-3


@pytest.mark.parametrize("seed", range(4))
def test_central_order_is_the_best_of_all_orders(seed):
    rng, grid = np.random.default_rng(seed), np.arange(0.01, 40, 0.02)
    names = rng.permutation(4)
    paths = [names[o][rng.random(4) < 0.85] for o in sample_mallows(seed, 15, [0.3, 2, 1, 0], 4)]

    def log_psi(n):
        return special.logsumexp(-grid[:, None] * np.arange(n), axis=1)

    def evidence(order):
        total = 0
        for position, step in enumerate(order[:-1]):
            later, v = order[position + 1 :], np.arange(4 - position)
            log_joint = log_prior = -grid * (v @ special.softmax(-1.0 * v)) - log_psi(len(v))
            for path in (path.tolist() for path in paths if step in path):
                inversions = np.isin(path[: path.index(step)], later).sum()
                log_joint = log_joint - grid * inversions - log_psi(1 + np.isin(path, later).sum())
            total += special.logsumexp(log_joint) - special.logsumexp(log_prior)
        return total

    actual = tuple(estimate_central_order(find_first_visits(paths, 4)))
    assert evidence(actual) == pytest.approx(max(map(evidence, permutations(range(4)))), abs=0.05)


def test_a_step_that_never_occurs_comes_last():
    assert estimate_central_order(find_first_visits([np.array([2, 0])] * 3, 3)).tolist() == [
        2,
        0,
        1,
    ]


def test_order_evidence_averages_to_one_under_uniform_orders():
    """Summed over central orders, a Bayes factor has expectation 1 under its denominator."""
    orders = np.array(list(permutations(range(3))), float)
    factors = [np.exp(compute_order_evidence(np.array(x))) for x in product(orders, repeat=3)]
    assert 6 * np.mean(factors) == pytest.approx(1, abs=1e-4)
    assert np.argmax(factors) == 0
