"""`sample_posterior` on log-likelihoods that no estimator made."""

import arviz
import numpy as np
import pytest

from stepseg import InputError
from stepseg.inference import sample_posterior
from stepseg.synthetic import generate
from tests.helpers import compute_agreement

pytestmark = pytest.mark.filterwarnings("ignore::stepseg.ConvergenceWarning")
COLUMN_OF_STEP = np.array([2, 0, 3, 1])
LABELS = [COLUMN_OF_STEP[z] for z in generate(16, 4, n_frames=80, rho=2.0, repeat=0).labels]


def make_log_likelihoods(labels, separation=1.5, n_labels=4):
    """Of unit Gaussians whose means are ``separation`` times a one-hot vector."""
    rng = np.random.default_rng(0)
    points = [
        separation * np.eye(n_labels)[z] + rng.normal(size=(len(z), n_labels)) for z in labels
    ]
    return [separation * x for x in points]


@pytest.mark.parametrize("model", ["repeats", "once"])
def test_labels_and_central_order_use_the_callers_columns(model):
    log_likelihoods = make_log_likelihoods(LABELS)
    result = sample_posterior(log_likelihoods, model=model)
    assert compute_agreement([x.argmax(axis=1) for x in log_likelihoods], LABELS) < 0.75
    assert compute_agreement(result.labels, LABELS) > 0.93
    assert result.central_order.tolist() == COLUMN_OF_STEP.tolist()
    assert result.posterior["step"].values.tolist() == COLUMN_OF_STEP[:-1].tolist()
    assert float(arviz.rhat(result.posterior)["rho"].max()) < 1.05
    np.testing.assert_allclose(np.concatenate(result.probabilities).sum(axis=1), 1, atol=1e-4)


def test_certain_labels_give_the_conjugate_posterior_of_presence():
    log_likelihoods = [np.where(np.eye(4)[z], 1e9, -np.inf) for z in LABELS]
    result = sample_posterior(log_likelihoods, n_draws=1000)
    assert compute_agreement(result.labels, LABELS) == 1
    n_present = np.array([sum(column in z for z in LABELS) for column in range(4)])
    actual = result.posterior["presence"].sortby("label").mean(("chain", "draw"))
    np.testing.assert_allclose(actual, (n_present + 1) / (len(LABELS) + 2), atol=0.01)


def test_given_central_order_replaces_the_estimate():
    log_likelihoods = make_log_likelihoods(LABELS)
    reversed_order = sample_posterior(log_likelihoods, central_order=COLUMN_OF_STEP[::-1])
    assert reversed_order.posterior["rho"].mean() < 0.3
    assert sample_posterior(log_likelihoods).posterior["rho"].mean() > 1


def test_kept_segmentations_equal_certain_labels():
    log_likelihoods = make_log_likelihoods(LABELS, separation=10)
    posterior = sample_posterior(log_likelihoods, n_draws=5, keep_segmentations=True).posterior
    for index, labels in enumerate(LABELS):
        draws, order = posterior.sel(recording=index), list(dict.fromkeys(labels.tolist()))
        assert (draws["order"] == order + [-1] * (4 - len(order))).all()
        assert (draws["duration"].sortby("label") == np.bincount(labels, minlength=4)).all()


def test_background_has_no_position_in_the_order():
    labels = [np.repeat([3, 1, 3, 0, 3, 2], 10)] * 8
    result = sample_posterior(make_log_likelihoods(labels, 4), background=True, n_draws=20)
    assert result.central_order.tolist() == [1, 0, 2]
    assert compute_agreement(result.labels, labels) > 0.99


@pytest.mark.parametrize(
    ("log_likelihoods", "options", "message"),
    [
        ([], {}, "is empty"),
        (np.zeros((9, 3)), {}, r"\[0\] has shape \(3,\)"),
        ([np.zeros((9, 3)), np.zeros((9, 2))], {}, r"\[1\] has shape"),
        ([[[0, 0], [np.nan, 0]]], {}, "in row 1"),
        ([[[-np.inf, -np.inf]]], {}, "in row 0"),
        ([np.zeros((9, 3))], {"central_order": [0, 1]}, "permutation of 0 to 2"),
        ([np.zeros((9, 3))], {"rho0": 0}, "rho0 must be a positive"),
        ([np.zeros((9, 3))], {"model": "paper"}, "'repeats' or 'once'"),
        ([np.zeros((2000, 3))], {"model": "once"}, "at most 1,023"),
    ],
)
def test_invalid_arguments_raise_with_their_cause(log_likelihoods, options, message):
    with pytest.raises(InputError, match=message):
        sample_posterior(log_likelihoods, **options)
