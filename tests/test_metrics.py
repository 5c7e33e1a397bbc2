"""Classification metrics against known answers and brute force."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from support import assert_allclose

from jaxglmm.inference import metrics

Y = np.array([0, 0, 1, 0, 1, 1, 0, 1])
S = np.array([1.0, 2, 2, 2, 3, 3, 3, 4])


def tied_batch(seed):
    rng = np.random.default_rng(seed)
    y = rng.integers(0, 3, 30) / 2
    return y, rng.integers(1, 12, (40, 30)) / 12.3, rng.integers(0, 4, (40, 30))


def test_auc_counts_ties_as_a_half_and_never_flips():
    order = np.random.default_rng(0).permutation(8)
    assert metrics.auc(Y, S) == metrics.auc(Y[order], S[order]) == 0.8125
    assert_array_equal(metrics.auc(Y, [-S, 0 * S, S * 1e-60, 40 + S]), [0.1875, 0.5, 0.8125, 0.8125])


def test_auc_ranks_infinite_scores():
    assert metrics.auc(Y, np.array([0, -np.inf, 0, np.inf, np.inf])[S.astype(int)]) == 0.78125


def test_auc_of_one_class_is_nan_with_a_warning():
    with pytest.warns(UserWarning, match="1 of 2 members"):
        assert_array_equal(metrics.auc(Y, S, [Y, 1 + 0 * Y]), [np.nan, 0.8125])


def test_auc_is_weighted_pair_counting():
    y, score, weights = tied_batch(1)
    pairs = (weights * y)[:, :, None] * (weights * (1 - y))[:, None]
    wins = (np.sign(score[:, :, None] - score[:, None]) + 1) / 2
    assert_allclose(metrics.auc(y, score, weights), (pairs * wins).sum((1, 2)) / pairs.sum((1, 2)))


def test_roc_points_are_the_confusion_rates():
    y, score, weights = tied_batch(2)
    curve = metrics.roc(y, score, weights)
    table = metrics.confusion(y, score[:, None], curve.cutoff, weights[:, None])
    assert_allclose(curve.tpr, table.sensitivity, atol=1e-14)
    assert_allclose(curve.fpr, 1 - table.specificity, atol=1e-14)
    assert_allclose(-np.trapezoid(curve.tpr, curve.fpr), curve.auc)
    assert metrics.roc(Y, S).to_frame().tpr.tolist() == [1, 1, 0.75, 0.25, 0]


def test_confusion_calls_only_probabilities_above_the_cutoff():
    table = metrics.confusion(Y, S / 4)
    assert_array_equal(table.matrix, [[3, 1], [1, 3]])
    rates = metrics.confusion(Y, S / 4, 0.25).to_frame().iloc[0]
    assert_allclose(rates, [4, 3, 0, 1, 5 / 8, 1, 1 / 4, 4 / 7, 1, 8 / 11])
    assert np.isnan(metrics.confusion(Y, S / 4, 1).ppv)


def test_shares_count_as_their_trials():
    table = metrics.confusion([0.25, 0.8], [0.2, 0.9], weights=[4, 5])
    assert_allclose(table.matrix, [[3, 1], [1, 4]])


def test_best_cutoff_is_the_best_midpoint_nearest_a_half():
    y, score, weights = tied_batch(3)
    for cutoff, p, w in zip(metrics.best_cutoff(y, score, weights), score, weights, strict=True):
        levels = np.unique(p[w > 0])
        middles = (levels[1:] + levels[:-1]) / 2
        errors = np.array([w @ np.where(p > middle, 1 - y, y) for middle in middles])
        one_class = min(w @ y, w @ (1 - y))
        assert w @ np.where(p > cutoff, 1 - y, y) == min(errors.min(), one_class)
        if errors.min() <= one_class:
            assert cutoff == pytest.approx(min(middles[errors == errors.min()], key=lambda m: abs(m - 0.5)))


def test_best_cutoff_of_constant_and_barely_distinct_probabilities():
    assert metrics.best_cutoff([0, 0, 1], [1 / 3] * 3) == 0.5
    close = [np.nextafter(1, 0), 1.0]
    assert metrics.confusion([0, 1], close, metrics.best_cutoff([0, 1], close)).accuracy == 1


def test_a_missing_score_spoils_only_its_own_member():
    score = np.array([S, np.where(np.arange(8) == 2, np.nan, S)])
    assert_array_equal(metrics.auc(Y, score), [0.8125, np.nan])
    assert_array_equal(metrics.confusion(Y, score, 2).tp, [3, np.nan])
    assert metrics.auc(Y, score[1], np.arange(8) != 2) == pytest.approx(11 / 12)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((Y + 1, S), "y must be.*row 2"),
        ((Y, S[:5]), "8 rows but score has 5"),
        ((Y, S[:, None]), "score has 1"),
        ((Y, np.where(S == 4, np.nan, S)), "score.*row 7"),
        ((Y, S, -S), "weights"),
        ((["a", "b"], [0, 1]), "y must hold numbers"),
        (([Y, Y], [S, S, S]), "batch axes"),
        (([], []), "no rows"),
    ],
)
def test_bad_input_is_named(arguments, message):
    with pytest.raises(ValueError, match=message):
        metrics.auc(*arguments)
