"""Linear mixed models against their definition, with V written out in full."""

import numpy as np
import pytest
from support import assert_close

import jaxglmm as jg

pytestmark = pytest.mark.filterwarnings("ignore::jaxglmm.FitWarning")


def design(kind, n=240):
    """X, the groups and their covariates."""
    rng = np.random.default_rng(0)
    X, ones = np.column_stack([np.ones(n), rng.normal(size=(n, 2))]), np.ones((n, 1))
    fine = np.arange(n) % (n // 6)
    if kind == "wide":  # a dense block that is worth approximate Hessians
        return X, [np.arange(n) % (n // 3), rng.permutation(n) % 260], [ones, ones]
    other = {"nested": fine // 4, "crossed": rng.integers(9, size=n)}[kind]
    return X, [fine, other], [X[:, :2], ones]


def marginal(groups, Z, covariances, residual):
    V = np.diag(residual)
    for codes, covariates, covariance in zip(groups, Z, covariances, strict=True):
        V = V + (codes[:, None] == codes) * (covariates @ covariance @ covariates.T)
    return V


@pytest.mark.parametrize(
    ("kind", "n", "reml"),
    [("nested", 240, False), ("crossed", 240, True), ("crossed", 240, False), ("wide", 900, False)],
)
def test_the_fit_maximises_the_likelihood_and_reports_its_curvature(kind, n, reml):
    (X, groups, Z), rng = design(kind, n), np.random.default_rng(1)
    weights, offset = rng.gamma(4, 10, n), rng.normal(size=n)
    V = marginal(groups, Z, [np.eye(z.shape[1]) for z in Z], 40 / weights)
    y = 1000 + X[:, 1] + offset + np.linalg.cholesky(V) @ rng.normal(size=n)
    aliased = np.column_stack([X, X[:, 1] - X[:, 2]])
    fit = jg.fit_glmm(aliased, y, groups, Z, "gaussian", weights=weights, offset=offset, reml=reml)
    assert fit.status == "converged" and np.isnan(fit.coef[3])

    def loglik(x):
        """In the optimiser's own parameters."""
        covariances = [root[0] @ root[0].T for root in fit._estimates.model.covariances.roots(x[None, 3:-1])]
        V, r = marginal(groups, Z, covariances, np.exp(x[-1]) / weights), y - offset - X @ x[:3]
        solved = np.linalg.solve(V, np.column_stack([r, X]))
        total = np.linalg.slogdet(2 * np.pi * V)[1] + r @ solved[:, 0]
        return -(total + reml * np.linalg.slogdet(X.T @ solved[:, 1:] / (2 * np.pi))[1]) / 2

    x, covariance = (
        np.delete(fit._estimates.solution.x[0], 3),
        np.delete(np.delete(fit._estimates.solution.covariance[0], 3, 0), 3, 1),
    )
    assert_close(fit.loglik, loglik(x), 1e-11)
    if reml:  # the coefficients' errors are then conditional on the variances
        assert not covariance[:3, 3:].any()
    # One standard error along any axis of the covariance is a slope of 0 and a curvature of 1.
    axes = np.linalg.cholesky(covariance).T[: 3 if reml else None]
    for axis in 0.01 * np.vstack([axes, axes.sum(0) / np.sqrt(len(axes))]):
        up, down = loglik(x + axis) - fit.loglik, loglik(x - axis) - fit.loglik
        assert abs(up - down) < 1e-6 and abs((up + down) / 1e-4 + 1) < 1e-3

    covariances = list(fit.re_cov.values())
    residuals = np.linalg.solve(
        marginal(groups, Z, covariances, fit.dispersion / weights), y - offset - X @ x[:3]
    )
    indicators = groups[0] == np.arange(groups[0].max() + 1)[:, None]
    modes = indicators @ (Z[0] * residuals[:, None]) @ covariances[0]
    assert_close(fit.ranef["groups[0]"], modes, 1e-7, 1)


def test_a_balanced_design_gives_the_analysis_of_variance_at_any_ratio():
    rng, sds = np.random.default_rng(0), 10.0 ** np.arange(6)
    y = sds[:, None, None] * rng.normal(size=(6, 30, 1)) + rng.normal(size=(6, 30, 4))
    fits = jg.fit_glmm(np.ones((120, 1)), y.reshape(6, -1), np.arange(120) // 4, family="gaussian", reml=True)
    within, between = y.var(2, ddof=1).mean(1), y.mean(2).var(1, ddof=1)
    assert (fits.status == "converged").all()
    assert_close(fits.dispersion, within, 1e-4)
    assert_close(fits.re_sd[:, 0] ** 2, between - within / 4, 1e-4)
    assert_close(fits.se[:, 0] ** 2, between / 30, 1e-4)


def test_a_perfect_fit_has_no_estimates():
    groups = np.arange(120) // 4
    y = np.stack([np.full(120, 0.1), np.sqrt(groups)])
    fits = jg.fit_glmm(np.ones((120, 1)), y, groups, family="gaussian", reml=True)
    assert (fits.status == "not_converged").all()


@pytest.mark.slow
def test_variances_of_any_size_converge():
    (X, groups, Z), rng = design("nested"), np.random.default_rng(2)
    sds = 10 ** rng.uniform(-2, 1.3, (3, 400, 1))
    effects = sds * rng.normal(size=(3, 400, 40))
    y = effects[0][:, groups[0]] + effects[1][:, groups[0]] * X[:, 1] + effects[2][:, groups[1]]
    fits = jg.fit_glmm(X, y + rng.normal(size=y.shape), groups, Z, "gaussian")
    assert set(fits.status) == {"converged", "singular"}


def test_a_model_without_fixed_effects():
    y = np.random.default_rng(0).normal(size=(30, 4)) + np.linspace(-2, 2, 30)[:, None]
    fit = jg.glmm("y ~ 0 + (1 | g)", {"y": y.ravel(), "g": np.arange(120) // 4}, "gaussian", reml=True)
    assert_close(fit.dispersion, y.var(1, ddof=1).mean(), 1e-7)
    assert_close(fit.re_sd["g"] ** 2, [np.mean(y.mean(1) ** 2) - fit.dispersion / 4], 1e-7)
