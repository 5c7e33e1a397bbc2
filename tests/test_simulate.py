"""Simulated responses, and the checks that rest on them."""

import numpy as np
import pytest
from reference.results_fits import DATA, GLMS, NEW, close, glm, glmm, lmm
from scipy.stats import kstest, norm

import jaxglmm as jg


@pytest.mark.parametrize("name", GLMS)
def test_draws_have_the_familys_mean_and_variance(name):
    fit = glm(name)
    m, phi, trials = fit.fitted, fit.dispersion, DATA.trials if name == "probit" else 1
    by_family = {"binomial": m * (1 - m), "poisson": m, "gaussian": phi / DATA.w, "gamma": phi * m**2}
    variance = by_family.get(fit.family, m + phi * m**2)
    scores = (fit.simulate(2000, seed=1) - np.asarray(trials * m)) / np.sqrt(np.asarray(trials * variance))
    assert np.abs(scores.mean(0)).max() < 0.1 and abs(scores.var() - 1) < 0.02


def test_a_gamma_glms_weights_are_precisions():
    fit = jg.glm(data=DATA, **GLMS["gamma"], weights="w")
    scores = (fit.simulate(2000) / fit.fitted.to_numpy() - 1) * np.sqrt(DATA.w.to_numpy() / fit.dispersion)
    assert abs(scores.var() - 1) < 0.02


def test_a_draw_depends_only_on_its_seed_and_place():
    y = glm("logit").simulate(40, seed=3)
    assert (glm("logit").simulate(5, seed=3, first=35) == y[35:]).all()
    assert (glm("logit").simulate(40, seed=4) != y).any()


def test_new_effects_have_the_fitted_covariance():
    fit, Z = lmm(), np.column_stack([DATA.x**0, DATA.x])
    same = DATA.g.to_numpy()[:, None] == DATA.g.to_numpy()
    covariance = same * (Z @ fit.re_cov["g"].to_numpy() @ Z.T) + fit.dispersion * np.eye(len(Z))
    centred = fit.simulate(4000) - fit.predict(random="zero").to_numpy()
    white = np.linalg.solve(np.linalg.cholesky(covariance), centred.T)
    assert np.abs(white @ white.T / 4000 - np.eye(len(Z))).max() < 0.09
    assert np.abs(fit.simulate(4000, random="modes").mean(0) - fit.fitted).max() < 0.05


def test_other_values_and_data():
    new = NEW.assign(g=["p", "p", "q", "r"])
    y = lmm().simulate(4000, coef=[1, 0, 0], re_sd={"g": [2, 0]}, dispersion=1e-12, data=new)
    close(y[:, 0], y[:, 1], 1e-4)
    assert abs(y.mean() - 1) < 0.1 and abs(y.std() - 2) < 0.1
    assert (glm("probit").simulate(3, coef={"(Intercept)": 50}, data=NEW) == NEW.trials.to_numpy()).all()
    for bad in ({"coef": {"nope": 1}}, {"re_sd": -1}, {"re_cov": [[1, 2], [2, 1]]}, {"n": 0}, {"trials": 3}):
        with pytest.raises(ValueError, match=r"coef|re_sd|re_cov|draws|trials"):
            lmm().simulate(**bad)


def test_quantile_residuals_are_uniform_only_under_the_model():
    fit = glm("poisson")
    true = [fit.refit(y).quantile_residuals(500, seed=k) for k, y in enumerate(fit.simulate(5, seed=99))]
    assert kstest(np.concatenate(true), "uniform").pvalue > 0.05
    assert kstest(fit.refit(10 * DATA["count"]).quantile_residuals(500), "uniform").pvalue < 1e-4
    exact = glm("gaussian").residuals("pearson") / np.sqrt(glm("gaussian").dispersion)
    from_draws = glm("gaussian").quantile_residuals(4000)
    assert np.abs(from_draws - norm.cdf(exact)).max() < 0.03


def test_overdispersion_is_found_where_it_is():
    fit = glm("poisson")
    found = fit.test_dispersion(199, alternative="greater")
    assert found.p_value == 1 / 200
    close(found.ratio, (fit.residuals("pearson") ** 2).sum() / fit.df_resid, 0.03)
    null = fit.refit(fit.simulate(30, seed=5)).test_dispersion(99).p_value
    assert kstest(null, "uniform").pvalue > 0.01
    with pytest.raises(ValueError, match="0/1"):
        glmm().test_dispersion()
