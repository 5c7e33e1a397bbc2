"""Estimating the Richards link's m."""

import numpy as np
import pytest
from scipy import optimize, special
from support import assert_close

import jaxglmm as jg


def mean(eta, m):
    return (1 + (m - 1) * np.exp(-eta)) ** (1 / (1 - m))


def test_its_members_and_its_limits():
    eta = np.linspace(-4, 4, 9)
    found = jg.links.richards([[1], [2], [1.42]])(eta)
    assert_close(found, [np.exp(-np.exp(-eta)), special.expit(eta), mean(eta, 1.42)], 1e-12)
    with pytest.raises(ValueError, match=r"m >= 1, not 0\.9.*negative"):
        jg.links.richards([2, 0.9])
    with pytest.raises(ValueError, match="Give m a value"):
        jg.links.richards()(eta)


@pytest.mark.slow
def test_a_known_m_is_recovered_with_nominal_coverage():
    generator = np.random.default_rng(0)
    X = np.column_stack([np.ones(1000), 2.5 * generator.standard_normal(1000)])
    y = generator.random((600, 1000)) < mean(X[:, 1], 1.6)
    with pytest.warns(jg.FitWarning, match="boundary"):
        fits = jg.fit_glm(X, y, link=jg.links.richards())
    m, inside = fits.link_params["m"], fits.status == "converged"
    assert set(fits.status[~inside]) == {"boundary"} and (m[~inside] == 1).all()
    assert abs(np.median(m) - 1.6) < 0.04
    limits = fits.confint(method="profile", parameters="m")[:, 0]
    assert 0.93 < ((limits[:, 0] < 1.6) & (limits[:, 1] > 1.6)).mean() < 0.975
    assert 0.92 < (np.abs(fits.coef[:, 1] - 1) < 1.96 * fits.se[:, 1]).mean() < 0.975
    assert 0.88 < np.median(fits.link_se["m"][inside]) / m.std() < 1.1


@pytest.mark.slow
def test_a_mixed_model_estimates_m_with_the_rest():
    """Against the likelihood by a dense rule, and its numerical Hessian."""
    generator, groups = np.random.default_rng(1), np.arange(300) // 10
    X = np.column_stack([np.ones(300), 2 * generator.standard_normal(300)])
    y = generator.binomial(8, mean(X[:, 1] + 0.7 * generator.standard_normal(30)[groups], 1.5))
    fit = jg.fit_glmm(X, y, groups, link=jg.links.richards(), trials=8, n_agq=15)
    nodes, weights = special.roots_hermitenorm(300)

    def loglik(x):
        p = mean((X @ x[:2])[:, None] + x[2] * nodes, x[3]).clip(1e-300, 1 - 1e-16)
        rows = np.log(special.binom(8, y))[:, None] + y[:, None] * np.log(p) + (8 - y)[:, None] * np.log1p(-p)
        return special.logsumexp(rows.reshape(30, 10, -1).sum(1), 1, weights / weights.sum()).sum()

    x, steps = np.array([*fit.coef, fit.re_sd[0], fit.link_params["m"]]), 1e-3 * np.eye(4)
    assert fit.status == "converged"
    assert_close(fit.loglik, loglik(x), 1e-8)
    assert np.abs(optimize.approx_fprime(x, loglik, 1e-7)).max() < 1e-3
    hessian = [
        [loglik(x + a + b) - loglik(x + a - b) - loglik(x - a + b) + loglik(x - a - b) for a in steps]
        for b in steps
    ]
    errors = np.sqrt(np.diag(np.linalg.inv(np.array(hessian) / -4e-6)))
    assert_close([*fit.se, fit.link_se["m"]], errors[[0, 1, 3]], 1e-3)
