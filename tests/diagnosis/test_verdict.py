import numpy as np

from stepseg.diagnosis import diagnose
from stepseg.inference.dataset import to_dataset
from stepseg.inference.problem import TemporalModel
from stepseg.models.once import Priors
from tests.helpers import sample_mallows


def make_posterior(rho, log_joint_shift=0.0):
    rng = np.random.default_rng(0)
    draws = {
        "rho": rho * rng.lognormal(0, 0.05, (4, 500, 5)),
        "log_joint": rng.normal(size=(4, 500)),
    }
    draws["log_joint"][:2] += log_joint_shift
    return to_dataset(draws, "once", TemporalModel(6, Priors(), None), seed=0)


def sample_bags(rho, evenness=1e6):
    rng = np.random.default_rng(1)
    counts = rng.multinomial(200, rng.dirichlet(np.full(6, evenness), 50))
    return [
        np.repeat(order, n) for order, n in zip(sample_mallows(0, 50, rho), counts, strict=True)
    ]


def test_diagnosis_trusts_a_model_that_fits():
    actual = diagnose(make_posterior(1.0), sample_bags(1.0))
    assert actual.verdict.startswith("Trust")
    assert [check.fits for check in actual.checks] == [True, True]


def test_diagnosis_flags_two_modes_that_only_the_log_joint_shows():
    actual = diagnose(make_posterior(1.0, log_joint_shift=8), sample_bags(1.0))
    assert not actual.converged
    assert "disagree about log_joint," in actual.verdict


def test_predictive_checks_catch_wrong_orders_and_wrong_durations():
    assert [c.fits for c in diagnose(make_posterior(2.5), sample_bags(1.0)).checks] == [False, True]
    assert [c.fits for c in diagnose(make_posterior(1.0), sample_bags(1.0, 5)).checks] == [
        True,
        False,
    ]


def test_one_chain_is_never_trusted():
    posterior = make_posterior(1.0).isel(chain=[0])
    assert "one chain" in diagnose(posterior, sample_bags(1.0)).verdict
