"""Learning on inputs that are hard in one way each. Most share one compiled shape."""

from itertools import permutations

import numpy as np
import pytest

from stepseg import DataRepairWarning, StepSegmenter
from stepseg.metrics import score
from tests.helpers import compute_agreement
from tests.learning import hard_inputs
from tests.learning.hard_inputs import K, add_noise, make_clear_steps

pytestmark = [
    pytest.mark.filterwarnings("ignore::stepseg.ConvergenceWarning"),
    pytest.mark.filterwarnings("error::stepseg.DataRepairWarning"),
]


def fit(recordings, n_steps=K, **settings):
    return StepSegmenter(n_steps, n_draws=50, **settings).fit(recordings)


@pytest.mark.parametrize(
    ("make_input", "seed"),
    [
        (hard_inputs.make_frequencies, 2),
        (hard_inputs.make_frequencies, 3),
        (hard_inputs.make_correlations, 3),
        (hard_inputs.make_drift, 2),
        (hard_inputs.make_dominant_step, 2),
        (hard_inputs.make_duplicates, 2),
        (hard_inputs.make_pairs, 2),
    ],
)
def test_steps_and_their_number_are_found(make_input, seed):
    recordings, labels = make_input(seed)
    segmenter = fit(recordings, n_steps=None)
    assert segmenter.n_steps_ == K
    assert score(segmenter.labels_, labels).mof > 0.95


def test_recordings_of_one_step_each_are_distinguished():
    recordings, labels = hard_inputs.make_single_steps(2)
    assert score(fit(recordings).labels_, labels).mof > 0.95


def test_random_walk_columns_neither_hide_the_steps_nor_suggest_an_order():
    recordings, labels = hard_inputs.make_random_walks(2)
    with pytest.warns(DataRepairWarning, match="random walks: columns 4, 5, "):
        segmenter = fit(recordings)
    assert score(segmenter.labels_, labels).mof > 0.95
    assert segmenter.order_weight_ < 0.05
    assert segmenter.model_.rho.mean() < 1


def test_background_stays_empty_if_there_is_none():
    recordings, labels, _, _ = make_clear_steps()
    assert compute_agreement(fit(recordings, background=True).labels_, labels) > 0.99


def test_order_identifies_steps_that_nuisance_states_outweigh():
    recordings, labels, rng, _ = make_clear_steps()
    # In each recording, large random offsets last 30 frames each.
    noisy = [x + 4 * np.repeat(rng.normal(size=(20, 6)), 30, axis=0) for x in recordings]
    with_order, without = fit(noisy), fit(noisy, hyperparameters={"max_order_weight": 0})
    assert with_order.order_weight_ > 0.5
    assert score(with_order.labels_, labels).mof > score(without.labels_, labels).mof + 0.1


def test_model_of_one_order_labels_every_other_order():
    recordings, _, rng, means = make_clear_steps()
    labels = [np.repeat(order, 150) for order in permutations(range(K))]
    assert compute_agreement(fit(recordings).predict(add_noise(rng, means, labels)), labels) > 0.99


@pytest.mark.parametrize("sentinel", [65_535, -9999])
def test_sentinel_row_equals_a_missing_row_and_is_named(sentinel):
    recordings, _, _, _ = make_clear_steps()
    recordings[5][100] = np.nan
    expected = fit(recordings)
    recordings[5][100] = sentinel
    with pytest.warns(DataRepairWarning, match="recording 5: extreme values in frame 100 "):
        actual = fit(recordings)
    np.testing.assert_allclose(actual.probabilities_, expected.probabilities_, atol=1e-3)


def test_recording_in_other_units_is_converted_and_named():
    recordings, labels, _, _ = make_clear_steps()
    recordings[3] = recordings[3] * 1000
    with pytest.warns(DataRepairWarning, match=r"recording 3: .* divided by 1000"):
        segmenter = fit(recordings)
    assert compute_agreement(segmenter.labels_, labels) > 0.995
    with pytest.warns(DataRepairWarning, match="new: "):
        assert compute_agreement(segmenter.predict({"new": recordings[0] / 100}), labels[:1]) > 0.99


@pytest.mark.parametrize("hyperparameters", [{"anchor_updates": 200}, {"components": 3}])
def test_anchors_and_mixtures_can_be_chosen(hyperparameters):
    recordings, labels, _, _ = make_clear_steps()
    segmenter = fit(recordings, hyperparameters=hyperparameters)
    steps = segmenter.model_.steps.learned_models[0]
    assert compute_agreement(segmenter.labels_, labels) > 0.99
    assert steps.emissions.mixtures.means.shape[1] == hyperparameters.get("components", 1)
    assert np.array_equal(steps.embedding.anchors, np.eye(K)) == ("components" in hyperparameters)
