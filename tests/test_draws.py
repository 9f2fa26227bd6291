import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays

from stepseg.draws import to_label_draws
from stepseg.groups import find_groups
from stepseg.intervals import boundary_intervals
from stepseg.segments import summarise_visits
from stepseg.unusual import rank_unusual

USUAL = np.repeat(range(4), 20)


def make_draws(variant, n_variants):
    return np.array([variant] * n_variants + [USUAL] * (32 - n_variants))


@given(arrays(int, array_shapes(min_dims=2, max_dims=2, max_side=12), elements=st.integers(-1, 3)))
def test_encoding_keeps_the_labels_and_each_draws_repeats(labels):
    draws = to_label_draws(labels)
    np.testing.assert_array_equal(draws.expand_columns(draws.labels), labels)
    assert draws.count_repeats(3).tolist() == [summarise_visits(x, 3, 4).repeats for x in labels]


def test_a_group_needs_the_support_of_the_draws():
    opening = np.concatenate([[3, 3, 2, 2], USUAL[4:]])
    for n_variants, n_groups in ((20, 1), (32, 2)):
        labels = [make_draws(opening, n_variants)] * 12 + [USUAL] * 12
        assert len(find_groups(labels, 4).orders) == n_groups


def test_a_skip_needs_the_support_of_the_draws_and_no_gap():
    def find_reasons(labels):
        return rank_unusual([labels] + [USUAL] * 19, 4)[0].reasons

    skipping = np.where(USUAL == 2, 1, USUAL)
    assert "skips step 2" in find_reasons(make_draws(skipping, 32))
    assert find_reasons(make_draws(skipping, 20)) == []
    assert find_reasons(np.where(USUAL == 2, -1, USUAL)) == []


def test_a_boundary_interval_covers_the_draws_and_a_gap():
    signal = USUAL + np.random.default_rng(0).normal(0, 0.01, 80)
    draws = make_draws(np.repeat(range(4), [27, 13, 20, 20]), 4)
    draws[:, 55:66] = -1
    assert boundary_intervals([signal], [draws])[0][:, 1:].tolist() == [
        [20, 27],
        [40, 40],
        [55, 66],
    ]
