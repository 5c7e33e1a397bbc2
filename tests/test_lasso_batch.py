"""Batches of paths: optimality checked from scratch, members that stay apart, and drawn folds."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy.special import expit
from support import assert_allclose

from jaxglmm.selection.folds import draw_folds, draw_splits
from jaxglmm.selection.lasso import fit_lasso


def problem(seed, n=100, p=7, correlation=0.5):
    rng = np.random.default_rng(seed)
    X = np.sqrt(1 - correlation) * rng.normal(size=(n, p)) + np.sqrt(correlation) * rng.normal(size=(n, 1))
    return X, (rng.random(n) < expit(2 * X[:, 0] - X[:, 1])) * 1.0


def violations(fit, X, y, mean=expit):
    """The largest KKT violation at each point of one canonical-link path."""
    X, y, solved = X[fit.folds > 0], y[fit.folds > 0], np.isfinite(fit.lambdas)
    coef, strength = fit.coef_path[solved], fit.lambdas[solved, None]
    residuals, b = mean(coef[:, :1] + coef[:, 1:] @ X.T) - y, coef[:, 1:] * X.std(0)
    gradient = residuals @ ((X - X.mean(0)) / X.std(0)) / len(y) + strength * (1 - fit.alpha) * b
    bound = strength * fit.alpha
    slopes = np.where(b != 0, np.abs(gradient + bound * np.sign(b)), np.abs(gradient) - bound)
    return np.maximum(slopes.max(1), np.abs(residuals.mean(1)))


def assert_optimal(fit, X, y, tolerance=2e-5):
    found = violations(fit, X, y)
    assert fit.status == "converged" and found.max() <= tolerance
    assert_allclose(fit.kkt[: len(found)], found, atol=1e-9)


def test_every_point_of_every_resplit_is_optimal():
    X, y = problem(0, p=30)
    splits = draw_splits(100, 12, 0.4, strata=y)
    fits = fit_lasso(X, y, folds=splits, alpha=[1, 0.2])
    assert fits.lambda_min.shape == (12,) and fits.predict(X).shape == (12, 100)
    for candidate in fits.candidates:
        for member in candidate:
            assert_optimal(member, X, y)
    assert len(fits.to_frame()) == sum(np.isfinite(each.lambdas).sum() for each in fits.candidates)
    assert "12 converged" in fits.summary()


@pytest.mark.parametrize("alpha", [1, 0.1, 0])
def test_wide_paths_are_optimal_on_every_column(alpha):
    X, y = problem(1, n=60, p=250)
    assert_optimal(fit_lasso(X, y, alpha=alpha), X, y)


@pytest.mark.parametrize("seed", range(6))
def test_twins_raw_scales_and_separation(seed):
    X, y = problem(seed, n=12 if seed % 2 else 100, correlation=0.999 if seed < 2 else 0.5)
    X[:, 2], X[:, 3] = X[:, 0], X[:, 0] + X[:, 1]
    X = X * [1e-6, 1, 1, 1, 1e8, 1, 1] + [0, 1e4, 0, 0, 0, 0, 0]
    assert_optimal(fit_lasso(X, y), X, y)


def test_a_member_learns_nothing_from_the_rows_it_leaves_out():
    X, y = problem(2)
    splits = draw_splits(100, 2, folds=5, strata=y)
    train = splits[0] > 0
    alone = fit_lasso(X[train], y[train], folds=splits[0, train], tolerance=1e-9)
    X[np.flatnonzero(~train & (splits[1] > 0))[0]] = 1e9
    member = fit_lasso(X, np.where(train, y, 1 - y), folds=splits, tolerance=1e-9)[0]
    assert_allclose(member.coef_path, alone.coef_path, atol=1e-6)
    assert_allclose(member.cv_mean, alone.cv_mean, atol=1e-7)


def test_members_with_their_own_designs_and_a_hopeless_one():
    X, y = (np.stack(part) for part in zip(*map(problem, range(3)), strict=True))
    y[1] = 0
    with pytest.warns(UserWarning, match="2 converged, 1 separation"):
        fits = fit_lasso(X, y, folds=5, tolerance=1e-9)
    assert np.isnan(fits.coef[1]).all() and np.isnan(fits.lambda_min[1])
    alone = fit_lasso(X[2], y[2], folds=5, tolerance=1e-9)
    assert_allclose(fits.predict(X)[2], alone.predict(X[2]), atol=1e-7)


def test_each_member_has_the_default_lambdas_of_its_own_shape():
    X, y = problem(3)
    weights = np.array([np.ones(100), np.isin(np.arange(100), np.argsort(y)[[0, 1, 2, -3, -2, -1]])])
    lambdas = fit_lasso(X, y, weights=weights).lambdas
    assert_allclose((lambdas[:, 1] / lambdas[:, 0]) ** 99, [1e-4, 1e-2])


def test_a_path_that_reaches_the_edge_of_the_means_range_stops_and_says_so():
    X, y = problem(4)
    with pytest.warns(UserWarning, match="stopped early"):
        fit = fit_lasso(X, y, link="log")
    assert fit.status == "not_converged" and len(fit.lambdas) > 2 and fit.kkt.max() < 1e-4
    assert fit.predict(X, at=fit.lambdas[-1]).max() <= 1


def spread(labels, rows, folds):
    counts = (labels[:, rows, None] == np.arange(1, folds + 1)).sum(1)
    return np.ptp(counts, axis=1).max()


def test_splits_and_their_folds_are_stratified_and_seeded():
    y = np.arange(139) < 49
    splits = draw_splits(139, 200, 40, strata=y, seed=3)
    assert ((splits == 0).sum(1) == 40).all() and ((splits[:, y] == 0).sum(1) == 14).all()
    assert spread(splits, y, 10) == spread(splits, y | ~y, 10) == 1
    assert_array_equal(splits[:5], draw_splits(139, 5, 40, strata=y, seed=3))
    assert np.abs((splits == 0).mean(0) - 40 / 139).max() < 0.13
    assert set(draw_splits(139, 1, folds=1)[0]) == {0, 1}


def test_groups_stay_together_and_masked_rows_stay_out():
    groups, mask = np.arange(90) // 3, np.arange(90) >= 6
    y = np.isin(np.arange(90), [10, 11, 40, 41, 70])
    folds = draw_folds(90, 4, size=50, strata=y, groups=groups.astype(str), mask=mask)
    assert_array_equal(folds, folds[:, groups * 3])
    assert_array_equal(folds > 0, np.tile(mask, (50, 1)))
    assert spread(folds, [10, 40, 70], 4) == 1
    splits = draw_splits(90, 50, 0.2, groups=groups)
    assert_array_equal(splits, splits[:, groups * 3])


@pytest.mark.parametrize(
    ("options", "message"),
    [({"test": 1.5}, "test"), ({"test": 20}, "no training rows"), ({"strata": [None] * 20}, "strata.*row 0")],
)
def test_bad_splits_are_refused(options, message):
    with pytest.raises(ValueError, match=message):
        draw_splits(20, 3, **options)
