from itertools import combinations, pairwise

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from stepseg._utils.arrays import normalise_rows
from stepseg.lifelog.indexing.moments import (
    GROWTH,
    MAX_PHOTOS,
    boundary_costs,
    find_moments,
    partition,
)
from stepseg.lifelog.networks.vectors import Vectors, pack


@given(st.integers(0, 10_000), st.integers(1, 8))
def test_the_partition_is_the_best_of_all(seed, count):
    random = np.random.default_rng(seed)
    content, costs = normalise_rows(random.normal(1, 1, (count, 4))), random.uniform(0, 0.5, count)

    def cost(starts):
        pieces = (content[a:b] for a, b in pairwise([*starts, count]))
        scatter = sum(((x - x.mean(axis=0)) ** 2).sum() + GROWTH * np.log(len(x)) for x in pieces)
        return scatter + costs[list(starts)].sum()

    every = [(0, *cuts) for k in range(count) for cuts in combinations(range(1, count), k)]
    assert cost(partition(content, costs)) == pytest.approx(min(map(cost, every)), abs=1e-5)


def moments(times, kilometres=None, scenes=None):
    count = len(times)
    points = np.zeros((count, 3))
    points[:, 0] = np.nan if kilometres is None else kilometres
    content = np.eye(4)[np.zeros(count, int) if scenes is None else scenes]
    costs = boundary_costs(np.array(times, float), points, np.zeros(count))
    return find_moments(costs, content.__getitem__).tolist()


def test_each_of_scene_pause_and_place_starts_a_moment():
    steady = [0, 30, 60, 90]
    assert moments(steady, scenes=[0, 0, 1, 1]) == [0, 0, 1, 1]
    assert moments([0, 30, 4000, 4030]) == [0, 0, 1, 1]
    assert moments(steady, kilometres=[0, 0, 2, 2]) == [0, 0, 1, 1]


def test_a_short_pause_or_a_steady_journey_does_not():
    assert moments([0, 30, 630, 660]) == [0] * 4
    assert moments(range(0, 240, 30), kilometres=range(8)) == [0] * 8


def test_undated_photos_stand_alone_and_long_moments_end():
    assert moments([0, 30, np.nan, np.nan]) == [0, 0, 1, 2]
    assert np.bincount(moments(range(3 * MAX_PHOTOS))).max() == MAX_PHOTOS
    assert moments([]) == []


@given(st.integers(0, 10_000))
def test_packed_vectors_keep_their_cosines(seed):
    vectors = normalise_rows(np.random.default_rng(seed).normal(size=(140, 768)))
    packed = Vectors.join([*map(pack, vectors), None], 768)
    expected = np.append(vectors @ vectors[0], 0)
    for rows in (np.arange(141), np.arange(1, 141, 3)):
        np.testing.assert_allclose(packed.cosines(vectors[0], rows), expected[rows], atol=2e-3)
