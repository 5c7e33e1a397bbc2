"""Predictions, their standard errors, and fits as classifiers."""

import numpy as np
import pandas as pd
import pytest
from reference.results_fits import DATA, GLMS, NEW, R, close, glm, glmm, lmm
from scipy.integrate import quad
from scipy.linalg import block_diag
from scipy.special import expit
from scipy.stats import norm

import jaxglmm as jg


@pytest.mark.parametrize("name", GLMS)
@pytest.mark.parametrize("type", ["link", "response"])
def test_glm_predictions_are_rs(name, type):
    found = glm(name).predict(NEW, type=type, se=True)
    close(found[["fit", "se"]], R["glm"][name][type])
    assert ((found.lower < found.fit) & (found.fit < found.upper)).all()


@pytest.mark.parametrize(("make", "name"), [(lmm, "lmm"), (lambda: glmm(25), "glmm")])
def test_mixed_predictions_are_lme4s(make, name):
    close(make().predict(NEW), R[name]["given"], 1e-4)
    close(make().predict(NEW.drop(columns="g"), random="zero"), R[name]["zero"], 1e-4)


def test_errors_given_the_modes_solve_hendersons_equations():
    fit, both = lmm(reml=True), pd.concat([DATA, NEW])
    member = pd.get_dummies(both.g).to_numpy(float)
    X = np.column_stack([np.ones(len(both)), both.x, both.arm])
    design = np.hstack([X, (member[:, :, None] * X[:, None, :2]).reshape(len(X), -1)])
    old, new = design[: len(DATA)], design[len(DATA) :]
    prior = block_diag(np.zeros((3, 3)), *[np.linalg.inv(fit.re_cov["g"])] * 12)
    covariance = np.linalg.inv(old.T @ old / fit.dispersion + prior)
    close(fit.predict(NEW, se=True).se, np.sqrt(np.diag(new @ covariance @ new.T)))


def test_averaged_predictions_integrate_over_the_effects():
    fit, row = glmm(25), np.array([1, NEW.x[0], NEW.arm[0]])

    def mean(x):
        return quad(lambda u: expit(row @ x[:3] + x[3] * u) * norm.pdf(u), -9, 9, epsabs=1e-13)[0]

    x = fit._estimates.solution.x[0]
    slopes = np.array([mean(x + step) - mean(x - step) for step in 1e-4 * np.eye(4)]) / 2e-4
    found = fit.predict(NEW.drop(columns="g"), random="average", se=True).iloc[0]
    close(found[["fit", "se"]], [mean(x), np.sqrt(slopes @ fit._estimates.solution.covariance[0] @ slopes)])


def test_unseen_levels_are_refused_by_name():
    with pytest.raises(ValueError, match=r"a.*south"):
        glm("logit").predict(NEW.assign(a="south"))
    new = NEW.assign(g=["g01", "g99", "g02", "g03"])
    with pytest.raises(ValueError, match=r"g99.*allow_new_groups"):
        glmm().predict(new)
    found = glmm().predict(new, type="link", se=True, allow_new_groups=True).loc[1]
    typical = glmm().predict(new, type="link", se=True, random="zero").loc[1]
    close([found.fit, found.se], [typical.fit, np.hypot(typical.se, glmm().re_sd["g"].item())])


def test_incomplete_rows_keep_their_places():
    new = NEW.assign(x=NEW.x.mask(NEW.index == 1)).set_axis(list("pqrs"))
    found = glm("logit").predict(new)
    assert list(found.index) == list("pqrs") and np.isnan(found["q"])
    close(found[["p", "r", "s"]], glm("logit").predict(NEW)[[0, 2, 3]])
    assert glm("logit").predict(NEW[:0]).empty


def test_matrices_take_groups_and_offsets():
    X, new = (pd.DataFrame({"one": 1.0, "x": d.x, "arm": d.arm}) for d in (DATA, NEW))
    fit = jg.fit_glmm(X, DATA.y, DATA.g)
    close(fit.predict(new, groups=NEW.g), glmm().predict(NEW))
    close(fit.predict(new[["arm", "x", "one"]]), glmm().predict(NEW, random="zero"))
    close(fit.predict(new, random="average"), glmm().predict(NEW, random="average"))
    with pytest.raises(ValueError, match="g99"):
        fit.predict(new, groups=["g99"] * 4)
    counts = jg.fit_glm(glm("poisson").model.X, DATA["count"], "poisson", offset=np.log(DATA.time))
    with pytest.raises(ValueError, match="offset"):
        counts.predict(glm("poisson").model.X)
    close(counts.predict(glm("poisson").model.X, offset=np.log(DATA.time)), glm("poisson").fitted)


def test_predictions_that_need_an_aliased_column_are_missing():
    fit = jg.glm("y ~ x + twice + a", DATA.assign(twice=2 * DATA.x))
    assert fit.predict(NEW.assign(twice=2 * NEW.x), se=True).notna().all(axis=None)
    with pytest.warns(UserWarning, match="twice"):
        assert fit.predict(NEW.assign(twice=0.0)).isna().all()


@pytest.mark.parametrize("name", ["logit", "probit"])
def test_classification_counts_every_trial(name):
    fit = glm(name)
    successes, trials = (DATA.y, 1) if name == "logit" else (DATA.s, DATA.trials)
    p, up, down = fit.fitted.to_numpy(), successes.to_numpy(), (trials - successes).to_numpy()
    pairs = up @ (np.sign(p[:, None] - p) + 1) @ down / 2 / up.sum() / down.sum()
    close([fit.auc(), fit.auc(DATA), fit.roc().auc], [pairs] * 3)
    found = fit.confusion(cutoff=0.6)
    assert (found.tp, found.fp, found.fn) == (up @ (p > 0.6), down @ (p > 0.6), up @ (p <= 0.6))
    close(fit.roc().cutoff[1:], np.sort(p))
    with pytest.raises(ValueError, match="binomial"):
        glm("poisson").auc()
