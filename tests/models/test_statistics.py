"""Central orders, incomplete orders, moments, entropy, KL divergence and validation."""

from itertools import permutations, product

import jax
import jax.random as jr
import numpy as np
import pytest
from numpyro.distributions import kl_divergence
from scipy import special, stats

from stepseg.models import DispersionPrior, ForegroundMask, GeneralizedMallows, StepBag
from tests.models.compilation import compile_quickly

ORDERS = np.array(list(permutations(range(4))))
RHO, CENTRAL_ORDER = np.array([1.5, 0.2, 0.7]), np.array([3, 1, 0, 2])


def enumerate_mallows(rho, central_order, orders=ORDERS):
    """Probabilities of ``orders``, which are all the permutations of some of the steps."""
    energies = np.zeros(len(orders))
    for index, order in enumerate(orders):
        ranks = np.argsort(central_order)[order]
        energies[index] = sum(rho[k] for i, k in enumerate(ranks) for j in ranks[:i] if j > k)
    return special.softmax(-energies)


def test_mallows_statistics_match_enumeration_around_a_central_order():
    other_rho, other_orders = np.array([0.0, 3.0, 0.71]), ORDERS

    @compile_quickly
    def compute_statistics(p, q):
        support = p.enumerate_support()
        draws = p.sample(jr.key(0), (20_000,))
        return support, draws, p.log_prob(support), p.mean, p.mode, p.entropy(), kl_divergence(p, q)

    support, draws, log_prob, mean, mode, entropy, kl = jax.device_get(
        compute_statistics(
            GeneralizedMallows(RHO, central_order=CENTRAL_ORDER),
            GeneralizedMallows(other_rho, other_orders),
        )
    )
    expected = enumerate_mallows(RHO, CENTRAL_ORDER)
    np.testing.assert_array_equal(support, ORDERS)
    np.testing.assert_allclose(np.exp(log_prob), expected, rtol=1e-5)
    np.testing.assert_allclose(mean, expected @ ORDERS, rtol=1e-5)
    np.testing.assert_array_equal(mode, ORDERS[expected.argmax()])
    assert entropy == pytest.approx(stats.entropy(expected), rel=1e-5)
    expected_kl = [stats.entropy(expected, enumerate_mallows(other_rho, x)) for x in other_orders]
    np.testing.assert_allclose(kl, expected_kl, rtol=1e-5)
    frequencies = (draws[:, None] == ORDERS).all(axis=-1).sum(axis=0)
    assert stats.chisquare(frequencies, 20_000 * expected).pvalue > 1e-3


def test_enumerate_support_puts_orders_before_batch_axes():
    mallows = GeneralizedMallows(RHO, ORDERS[:5])
    assert mallows.enumerate_support().shape == (24, 5, 4)
    assert mallows.enumerate_support(expand=False).shape == (24, 1, 4)


def test_incomplete_orders_are_conditional_on_the_present_steps():
    padded, expected = [], []
    for steps in ([0, 1, 3], [0, 2, 3], [1, 2], [1]):
        orders = np.array(list(permutations(steps)))
        padded.extend(np.pad(orders, [(0, 0), (0, 4 - len(steps))], constant_values=-1))
        expected.extend(enumerate_mallows(RHO, CENTRAL_ORDER, orders))
    invalid = [[0, 0, 1, 2], [0, -1, 1, -1], [0, 4, -1, -1], [0, 1, -2, -2]]
    log_prob = compile_quickly(GeneralizedMallows(RHO, CENTRAL_ORDER).log_prob)(
        np.array(padded + invalid)
    )
    np.testing.assert_allclose(np.exp(log_prob), expected + [0] * len(invalid), rtol=1e-5)


def test_mask_statistics_match_enumeration():
    masks = np.array(list(product([0, 1], repeat=4)))
    counts, alpha, beta = masks.sum(axis=1), np.array([3.0, 0.2]), np.array([0.5, 0.3])
    expected = stats.betabinom.pmf(counts, 4, alpha[:, None], beta[:, None]) / special.comb(
        4, counts
    )
    compute_statistics = compile_quickly(
        lambda p, q: (p.mean, p.variance, p.mode, p.entropy(), kl_divergence(p, q))
    )
    mean, variance, mode, entropy, kl = compute_statistics(
        ForegroundMask(alpha, beta, 4), ForegroundMask(alpha[::-1], beta[::-1], 4)
    )
    np.testing.assert_allclose(mean, expected @ masks, rtol=1e-5)
    np.testing.assert_allclose(variance, expected @ masks - (expected @ masks) ** 2, rtol=1e-5)
    np.testing.assert_array_equal(mode, masks[expected.argmax(axis=1)])
    np.testing.assert_allclose(entropy, stats.entropy(expected, axis=1), rtol=1e-5)
    np.testing.assert_allclose(kl, stats.entropy(expected, expected[::-1], axis=1), rtol=1e-5)


def test_bag_moments_match_scipy():
    concentration, lengths = np.array([1e6, 2.5, 0.1]), np.array([4, 600])
    expected = stats.dirichlet_multinomial(concentration, lengths)
    mean, variance = compile_quickly(lambda bag: (bag.mean, bag.variance))(
        StepBag(concentration, lengths)
    )
    np.testing.assert_allclose(mean, expected.mean(), rtol=1e-5)
    np.testing.assert_allclose(variance, expected.var(), rtol=1e-5)


def test_dispersion_mode_is_rho0():
    np.testing.assert_array_equal(DispersionPrior(3, np.array([0.5, 2])).mode, [[0.5] * 2, [2] * 2])


@pytest.mark.parametrize(
    ("distribution", "arguments", "event_shape", "value_shape"),
    [
        (ForegroundMask, (2.0, 3.0, 5), (5,), (7,)),
        (DispersionPrior, (4,), (3,), (1,)),
        (DispersionPrior, (4,), (3,), ()),
        (GeneralizedMallows, (RHO,), (4,), (2, 3)),
        (StepBag, (np.ones(3), np.array([4, 600])), (2, 3), (1, 3)),
    ],
)
def test_validate_args_names_both_shapes(distribution, arguments, event_shape, value_shape):
    with pytest.raises(ValueError, match="event shape") as error:
        distribution(*arguments, validate_args=True).log_prob(np.ones(value_shape))
    assert str(event_shape) in str(error.value)
    assert str(value_shape) in str(error.value)


def test_kl_divergence_rejects_different_event_shapes():
    with pytest.raises(ValueError, match=r"\(5,\) and \(7,\)"):
        kl_divergence(ForegroundMask(2.0, 3.0, 5), ForegroundMask(2.0, 3.0, 7))
