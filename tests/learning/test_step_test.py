import numpy as np
import pytest

from stepseg.embeddings.frames import fit_scaler
from stepseg.learning.step_test import detect_steps
from tests.learning import hard_inputs


def has_steps(recordings, seed=0):
    return detect_steps(recordings, fit_scaler(recordings), seed)


@pytest.mark.parametrize("kind", hard_inputs.NULL_KINDS)
def test_signals_without_steps_are_rarely_accepted(kind):
    shapes = [(1, 800, 3), (3, 120, 4), (6, 200, 1), (7, 150, 8)] * 5
    accepted = [
        has_steps(hard_inputs.make_null(kind, shape, seed), seed)
        for seed, shape in enumerate(shapes)
    ]
    assert sum(accepted) <= 1


@pytest.mark.parametrize(
    "kind",
    [
        "clear_steps",
        "frequencies",
        "correlations",
        "drift",
        "dominant_step",
        "single_steps",
        "pairs",
    ],
)
def test_steps_are_accepted(kind):
    assert has_steps(getattr(hard_inputs, f"make_{kind}")(1)[0])


def test_a_shared_time_course_counts_unless_it_is_smooth_drift():
    noise = np.array(hard_inputs.make_null("white"))
    assert has_steps(list(hard_inputs.make_clear_steps()[0] + 12 * noise))
    warm_up = np.exp(-np.linspace(0, 3, hard_inputs.N_FRAMES))[:, None]
    assert not has_steps(list(3 * warm_up + noise))
    assert not has_steps([np.linspace(0, 3, 1000)[:, None] * np.arange(32)] * 30)


def test_real_sets_have_steps_until_their_rows_are_shuffled(shared_data):
    rng = np.random.default_rng(0)
    for directory in sorted((shared_data / "steps").glob("*/features")):
        recordings = [np.load(path) for path in sorted(directory.glob("*.npy"))]
        assert has_steps(recordings), directory
        if directory.parent.name == "hapt":
            assert not has_steps([rng.permutation(x) for x in recordings])
