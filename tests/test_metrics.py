import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import accuracy_score, jaccard_score, precision_score

from stepseg import InputError
from stepseg.metrics import compute_all_scores, match_labels, score


def one(predicted, truth, **options):
    return score([list(predicted)], [list(truth)], **options)


def test_one_predicted_label():
    for name in "xa":
        scores = one(name * 100, "a" * 90 + "b" * 10)
        assert (scores.mof, scores.miou) == (0.9, 0.45)


def test_spare_labels_are_wrong():
    scores = one("1112334455", "aaaabbbccc")
    assert scores.mof == pytest.approx(0.7)
    assert scores.miou == pytest.approx((3 / 4 + 2 / 3 + 2 / 3) / 3)
    assert scores.jaccard == 1
    assert scores.edit == pytest.approx(3 / 5)
    assert scores.f1 == scores.f1_50 == pytest.approx(2 * 3 / (5 + 3))


def test_an_unmatched_class_has_no_iou():
    scores = one("1111122222", "aaaabbbccc")
    assert scores.mof == pytest.approx(0.7)
    assert scores.miou == pytest.approx((4 / 5 + 0 + 3 / 5) / 3)
    assert scores.jaccard == pytest.approx((4 / 5 + 0 + 3 / 5) / 3)
    assert scores.f1 == pytest.approx(2 * (4 / 5 + 3 / 5) / (2 + 3))


def test_flicker_costs_segmental_scores_more_than_frames():
    scores = one("a" * 3 + "b" + "a" * 6 + "b" * 10, "a" * 10 + "b" * 10)
    assert scores.mof == 0.95
    assert scores.edit == 0.5
    assert scores.f1_10 == scores.f1_50 == pytest.approx(2 * 2 / (4 + 2))


def test_overlap_thresholds():
    scores = one("a" * 2 + "b" * 18, "a" * 10 + "b" * 10)  # IoU 0.2 and 0.56
    assert (scores.f1_10, scores.f1_25, scores.f1_50) == (1, 0.5, 0.5)


def test_background_is_a_class_unless_named():
    predicted, truth = "1" * 85 + "2" * 15, "-" * 70 + "a" * 15 + "b" * 15
    assert one(predicted, truth).mof == 0.85
    assert one(predicted, truth, background="-").mof == 1
    with pytest.raises(InputError, match="-, a, b"):
        one(predicted, truth, background="background")


def test_matching_is_for_the_whole_set_unless_asked():
    predicted, truth = [[0, 0, 1], [1, 0]], [[5, 5, 6], [5, 6]]
    assert score(predicted, truth).mof == 0.6
    assert score(predicted, truth, per_recording=True).mof == 1


@given(st.lists(st.tuples(st.integers(0, 4), st.integers(0, 3)), min_size=1, max_size=40))
def test_frame_scores_match_scikit_learn_and_ignore_names(pairs):
    predicted, truth = np.transpose(pairs)
    scores, names = score([predicted], [truth]), match_labels([predicted], [truth])
    renamed = [names.get(label, -1) for label in predicted]
    options = {"labels": np.unique(truth), "average": "macro", "zero_division": 0}
    assert scores.mof == pytest.approx(accuracy_score(truth, renamed))
    assert scores.miou == pytest.approx(jaccard_score(truth, renamed, **options))
    assert scores.jaccard == pytest.approx(precision_score(truth, renamed, **options))
    assert score([9 - predicted], [truth])[:2] == pytest.approx(scores[:2])
    assert score([truth], [truth]) == pytest.approx([1] * 8)


def test_sampled_f1_is_the_mean_of_the_sampling_procedure():
    truth = [list("a" * 10 + "b" * 10), list("b" * 10 + "c" * 20 + "a" * 5)]
    predicted = [list("a" * 6 + "b" * 14), list("c" * 21 + "a" * 14)]
    is_correct = np.concatenate(predicted) == np.concatenate(truth)
    rng = np.random.default_rng(0)
    # The two recordings' segments of "b" are adjacent, and count as one.
    segments = np.split(is_correct, [10, 30, 50])
    n_detected = sum((rng.choice(x, (40_000, 15)).sum(axis=1) >= 8).mean() for x in segments)
    precision, recall = n_detected / (2 * 3), n_detected / 4
    expected = 2 * precision * recall / (precision + recall)
    actual = compute_all_scores(predicted, truth)["f1_sampled"]
    assert actual == pytest.approx(expected, abs=0.003)
