"""Free and ordered initialisations, their merging and their consensus."""

from unittest.mock import Mock

import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from scipy.cluster.hierarchy import fcluster, linkage
from sklearn.metrics import adjusted_rand_score, normalized_mutual_info_score
from threadpoolctl import threadpool_info, threadpool_limits

from stepseg._utils.jit import enforce_float32
from stepseg._utils.sequence_packing import get_lengths
from stepseg.learning.initialisation import free
from stepseg.learning.initialisation.background import rank_by_novelty
from stepseg.learning.initialisation.consensus import (
    average_initialisations,
    build_ensemble,
    compute_nmi,
    estimate_order_weight,
)
from stepseg.learning.initialisation.merge import MergeWeights, build_merge_tree
from stepseg.learning.initialisation.ordered import build_left_to_right_transitions
from stepseg.learning.initialisation.views import View
from stepseg.learning.settings import LearningSettings
from stepseg.synthetic import generate

SETTINGS = LearningSettings(initialisations=4)
STEPS = np.repeat(np.arange(4), 50)
ONE_HOT = np.eye(4, dtype="f4")


def make_view(recordings):
    return View(np.concatenate(recordings, dtype="f4"), get_lengths(recordings), clip=5.0)


@given(st.lists(st.permutations(range(4)), min_size=2, max_size=6))
def test_average_is_invariant_to_each_members_numbering(numberings):
    members = [ONE_HOT[np.array(x)[STEPS]] for x in numberings]
    average = average_initialisations(members, [1 / len(members)] * len(members), 4)
    assert adjusted_rand_score(average.argmax(axis=1), STEPS) == 1
    np.testing.assert_allclose(average.max(axis=1), 1, rtol=1e-5)


def test_nmi_equals_scikit_learns():
    other = np.roll(STEPS, 17) % 3
    assert compute_nmi(STEPS, other) == pytest.approx(normalized_mutual_info_score(STEPS, other))


def test_view_whose_initialisations_disagree_gets_no_weight():
    noise = list(ONE_HOT[np.random.default_rng(0).integers(4, size=(3, 200))])
    ensemble = build_ensemble([noise, [ONE_HOT[STEPS]] * 3], False)
    assert ensemble.weights[3:].sum() > 0.99
    assert ensemble.agreement > 0.99


@pytest.mark.parametrize(
    ("is_ordered", "error_rate", "expected"), [(True, 0.2, 1), (False, 0.1, 0), (True, 0, 0)]
)
def test_order_has_weight_only_if_initialisations_are_uncertain_and_follow_time(
    is_ordered, error_rate, expected
):
    rng = np.random.default_rng(0)
    labels = np.concatenate([STEPS if is_ordered else rng.permutation(4)[STEPS] for _ in range(20)])
    shape = (2, 3, len(labels))
    noisy = np.where(rng.random(shape) < error_rate, rng.integers(4, size=shape), labels)
    ensemble = build_ensemble([list(ONE_HOT[view]) for view in noisy], False)
    assert estimate_order_weight(ensemble, np.full(20, 200), SETTINGS) == pytest.approx(
        expected, abs=0.01
    )


def test_phase_duration_is_negative_binomial():
    transitions = build_left_to_right_transitions(np.repeat([0, 1], 3), mean_length=30)
    assert transitions[-1].argsort()[-3:].tolist() == [3, 0, 6]  # It may skip the first phase.
    within_phase = transitions[:3, :3].astype(float)
    survival = [np.linalg.matrix_power(within_phase, n)[0].sum() for n in range(40)]
    np.testing.assert_allclose(survival, stats.nbinom(3, 6 / 30, loc=3).sf(range(40)), atol=1e-5)


def test_merge_tree_without_weights_equals_scipys_ward_linkage():
    rng = np.random.default_rng(0)
    centres = 3 * rng.normal(size=(8, 2))
    labels = np.repeat(np.arange(8), 4)
    # Each state has the same size and an isotropic covariance.
    view = make_view([centres[labels] + np.tile([[1, 0], [-1, 0], [0, 1], [0, -1]], (8, 1))])
    with enforce_float32():
        tree = jax.jit(build_merge_tree, static_argnums=3)(
            view.packed, view.pack(np.eye(8)[labels]), MergeWeights(0, 0), False
        )
    expected = linkage(centres, "ward")
    for n_groups in range(1, 9):
        assert (
            adjusted_rand_score(tree.groups[-n_groups], fcluster(expected, n_groups, "maxclust"))
            == 1
        )
    ratios = tree.costs[:-1] / expected[:, 2] ** 2
    np.testing.assert_allclose(ratios, ratios[0], rtol=0.03)


@pytest.mark.parametrize("lengths", [[600], [200, 200, 200]])
def test_windows_that_recur_nowhere_are_the_most_novel(lengths):
    rng = np.random.default_rng(0)
    windows = np.eye(5)[np.arange(600) // 10 % 4] + 0.05 * rng.normal(size=(600, 5))
    windows[210:240] = np.eye(5)[4]
    ranks = rank_by_novelty(rng, View(windows, np.array(lengths), clip=5.0))
    assert np.flatnonzero(ranks >= 0.95).tolist() == list(range(210, 240))


def run_free_initialisations():
    view = make_view(generate(4, 3, n_frames=120, noise=2).recordings)
    return free.run_free_initialisations(np.random.default_rng(0), view, 3, SETTINGS)


def test_initialisations_are_the_same_on_any_number_of_cores_and_in_one_batch(monkeypatch):
    monkeypatch.setattr("stepseg._utils.threads.count_usable_cores", lambda: 1)
    expected = run_free_initialisations()
    assert not np.array_equal(expected[0], expected[1])
    monkeypatch.setattr("stepseg._utils.threads.count_usable_cores", lambda: 4)
    np.testing.assert_array_equal(run_free_initialisations(), expected)
    monkeypatch.setattr("stepseg.learning.initialisation.views._choose_batch_size", lambda _: 4)
    np.testing.assert_allclose(run_free_initialisations(), expected, atol=1e-3)


def test_interrupted_initialisation_restores_blas_threads(monkeypatch):
    monkeypatch.setattr(free, "_run_free_batch", Mock(side_effect=KeyboardInterrupt))
    with threadpool_limits(2):
        before = threadpool_info()
        with pytest.raises(KeyboardInterrupt) as held:  # noqa: F841
            run_free_initialisations()
        assert threadpool_info() == before
