"""`paper` and `once` on clearly separated steps, whatever their order, durations and lengths."""

from itertools import permutations

import numpy as np
import pytest

from stepseg import StepSegmenter
from stepseg.metrics import score
from tests.learning.hard_inputs import K, add_noise, make_clear_steps, make_labels

RECORDINGS, LABELS, _, MEANS = make_clear_steps()
pytestmark = pytest.mark.filterwarnings("ignore::stepseg.ConvergenceWarning")


def make_recordings(labels):
    return add_noise(np.random.default_rng(1), MEANS, labels)


@pytest.mark.parametrize("model", ["paper", "once"])
def test_every_order_is_labelled_in_new_recordings(model):
    fitted = StepSegmenter(K, model=model, n_draws=40).fit(RECORDINGS)
    orders = [np.repeat(order, 150) for order in permutations(range(K))]
    for labels in (orders[:12], orders[12:]):  # Of the fit's shape, so that less is compiled.
        predicted = fitted.predict(make_recordings(labels))
        assert np.mean(np.array(predicted) == labels) > 0.99


@pytest.mark.parametrize("model", ["paper", "once"])
@pytest.mark.parametrize(
    "labels",
    [[np.repeat(range(K), [420, 60, 60, 60])] * 12, make_labels(seed=1)[0]],
    ids=["one long step", "random orders"],
)
def test_uneven_durations_and_random_orders_are_learned(model, labels):
    fitted = StepSegmenter(K, model=model, n_draws=40).fit(make_recordings(labels))
    assert score(fitted.labels_, labels).mof > 0.99


@pytest.mark.parametrize("lengths", [[100] * 11 + [20_000], [6000] * 11 + [100]])
def test_once_labels_recordings_of_any_length(lengths):
    labels = [np.arange(n) * K // n for n in lengths]
    fitted = StepSegmenter(K, model="once", n_draws=40).fit(make_recordings(labels))
    assert min(np.mean(a == b) for a, b in zip(fitted.labels_, labels, strict=True)) >= 0.99
