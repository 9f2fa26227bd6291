import numpy as np
import pytest

from stepseg.groups import find_groups
from tests.helpers import sample_mallows


@pytest.mark.parametrize("seed", range(3))
def test_two_planted_orders_are_recovered(seed):
    other = np.array([3, 4, 0, 5, 2, 1])
    groups = find_groups(
        [*sample_mallows(seed, 30, 2.0), *other[sample_mallows(seed + 9, 20, 2.0)]], 6
    )
    assert [order.tolist() for order in groups.orders] == [list(range(6)), other.tolist()]
    assert np.mean(groups.membership.argmax(axis=1) == np.repeat([0, 1], [30, 20])) > 0.95


def test_three_orders_of_many_steps_are_told_apart_despite_skips():
    rng = np.random.default_rng(0)
    usual = [rng.permutation(20) for _ in range(3)]
    sizes = [40, 25, 15]
    labels = [
        order[path][rng.random(20) < 0.9]
        for order, size in zip(usual, sizes, strict=True)
        for path in sample_mallows(size, size, 3.0, 20)
    ]
    groups = find_groups(labels, 20)
    assert groups.membership.argmax(axis=1).tolist() == np.repeat(range(3), sizes).tolist()
    assert groups.orders[0].tolist() == usual[0].tolist()


@pytest.mark.parametrize("rho", [0.0, 0.5, 1.5, 4.0])
def test_one_order_makes_one_group(rho):
    for seed in range(3):
        assert len(find_groups(sample_mallows(seed, 60, rho), 6).orders) == 1
