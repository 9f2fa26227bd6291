import numpy as np
import pytest

from stepseg.unusual import rank_unusual


@pytest.mark.parametrize(
    ("steps", "scale", "reason"),
    [
        ([0, 1, 3], 1, "skips step 2"),
        ([0, 2, 1, 3], 1, "does step 2 before step 1"),
        ([0, 1, 2, 1, 3], 1, "repeats step 1"),
        ([0, 1, 2, 3], 4, "stays long in step 0"),
    ],
)
def test_an_edited_recording_ranks_first_with_its_reason(steps, scale, reason):
    rng = np.random.default_rng(0)
    labels = [np.repeat(range(4), rng.integers(18, 23, 4)) for _ in range(20)]
    labels[7] = np.repeat(steps, [20 * scale] + [20] * (len(steps) - 1))
    first, second = rank_unusual(labels, 4)[:2]
    assert first.recording == 7
    assert reason in first.reasons
    assert second.reasons == []
