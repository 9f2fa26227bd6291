import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from stepseg._utils.sequence_packing import LANE_LENGTH, plan_packing


@given(st.lists(st.integers(1, 3000), min_size=1, max_size=60))
def test_packing_keeps_sequences_contiguous_and_separated(lengths):
    packing = plan_packing(lengths)
    ids = np.repeat(np.arange(len(lengths)), lengths) + 1
    grid = packing.pack(ids)
    np.testing.assert_array_equal(packing.unpack(grid), ids)
    is_adjacent = (grid[1:] > 0) & (grid[:-1] > 0)
    assert (grid[1:] == grid[:-1])[is_adjacent].all()
    assert not grid[[0, -1]].any()
    slot_counts = np.bincount(packing.sequence_index.ravel())[: len(lengths)]
    assert slot_counts.tolist() == [length + 1 for length in lengths]
    assert grid.size <= 4 * (sum(lengths) + 2 * len(lengths)) + LANE_LENGTH
