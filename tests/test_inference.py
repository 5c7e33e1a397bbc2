"""Contrasts, degrees of freedom, robust errors, shares of variance and marginal effects."""

import numpy as np
import pandas as pd
import pytest
from reference.results_fits import DATA, GLMS, LMERTEST, R, close, glm, glmm, lmm
from scipy.special import expit
from scipy.stats import chi2

import jaxglmm as jg

TESTED = ["estimate", "se", "df", "statistic", "p_value"]


def test_every_way_to_write_a_contrast():
    fit, weights = glm("logit"), np.array([0, 0, 0.5, 1, -1])
    estimate, se = weights @ fit.coef, np.sqrt(weights @ fit.cov @ weights)
    named = {"log(z)": 0.5, "alo": 1, "amid": -1}
    for given in (weights, [list(weights)], named, [named], pd.Series(named), "log(z)/2 + alo = `amid`"):
        found = fit.contrast(given)
        close(found.table[["estimate", "se"]], [[estimate, se]])
        close(found.p_value, chi2.sf((estimate / se) ** 2, 1))
    assert list(fit.contrast({"gap": "alo - amid", "a": "a"}).table.index) == ["gap", "a: alo", "a: amid"]
    for bad in ("alo * amid", "nope", "x +", {"nope": 1}, [1, 2], np.zeros(5), ["x = 1", "x = 2"], []):
        with pytest.raises(ValueError, match=r"ontrast|contradict"):
            fit.contrast(bad)


def test_joint_tests():
    found = glm("gaussian").contrast(["alo", "amid", "alo - amid"])
    close([found.df, found.statistic, found.p_value], R["glm"]["gaussian"]["drop1"][2])
    assert found.df_resid == 115 and "F = " in str(found)


def test_satterthwaite_is_lmertests():
    fit = lmm(reml=True)
    close(fit.to_frame()[TESTED], LMERTEST["table"], 1e-3)
    close(fit.contrast("x - 2*arm = 0.5").table[TESTED], [LMERTEST["one"]], 1e-3)
    joint = fit.contrast(["x", "arm"])
    close([joint.df, joint.df_resid, joint.statistic, joint.p_value], LMERTEST["joint"], 1e-3)
    assert np.isinf(fit.with_test("z").df).all()


@pytest.mark.parametrize("name", GLMS)
def test_robust_errors_are_sandwichs(name):
    fit, want = glm(name), R["glm"][name]
    for type in ("HC0", "HC1", "HC2", "HC3"):
        close(fit.robust(type).se, want["robust"][type])
    for type in ("HC0", "HC1"):
        close(fit.robust(type, DATA.g).se, want["cluster"][type])


def test_cluster_leverage_corrections():
    for type in ("HC2", "HC3"):
        close(glm("gamma").robust(type, DATA.g).se, R["glm"]["gamma"]["cluster"][type])
        close(glm("logit").robust(type, DATA.index).se, R["glm"]["logit"]["robust"][type])
    # In a linear model HC3 is the jackknife.
    without = [glm("gaussian").refit(weights=DATA.w * (DATA.g != g)).coef for g in DATA.g.unique()]
    jackknife = np.linalg.norm(np.array(without) - glm("gaussian").coef.to_numpy(), axis=0)
    close(glm("gaussian").robust(cluster=DATA.g).se, jackknife)


def test_clusters_follow_their_rows():
    data = DATA.assign(x=DATA.x.mask(DATA.index == 5))
    fit = jg.glm(GLMS["logit"]["formula"], data)
    want = fit.robust(cluster=data.g.drop(5).to_numpy())
    for cluster in (data.g, data.g[::-1], list(data.g)):
        close(fit.robust("HC0").robust(cluster=cluster).se, want.se)
    assert (want.df == 11).all() and "cluster-robust" in want.summary()
    close(fit.refit(np.stack([fit.simulate()[0], data.y.drop(5)])).robust(cluster=data.g).se[1], want.se)
    for refused in (lambda: fit.robust(cluster="g"), glmm().robust, want.drop1):
        with pytest.raises(ValueError, match=r"column 'g'|GLMs|robust"):
            refused()


def test_icc_and_r2():
    fixed, random, residual = R["lmm"]["components"]
    close(lmm().r2(), np.array([fixed, fixed + random]) / (fixed + random + residual), 1e-4)
    close(lmm().icc(), random / (random + residual), 1e-4)
    close(glmm(25).icc("g"), R["glmm"]["sd"] ** 2 / (R["glmm"]["sd"] ** 2 + np.pi**2 / 3), 1e-4)
    fit = glm("gamma")
    spread = fit.predict(type="link").var()
    close(fit.r2().marginal, spread / (spread + np.log1p(fit.dispersion)))


def test_marginal_effects_pass_through_transforms_and_interactions():
    fit = jg.glm("y ~ x * arm + log(z)", DATA)
    X, slope = fit.model.X, DATA.arm.to_numpy()

    def effects(b):
        density, rest = expit(X @ b) * expit(-X @ b), b[0] + b[1] * DATA.x + b[3] * np.log(DATA.z)
        switched = expit(rest + b[2] + b[4] * DATA.x) - expit(rest)
        return np.mean([density * (b[1] + b[4] * slope), switched, density * b[3] / DATA.z], 1)

    b = fit.coef.to_numpy()
    jacobian = np.array([effects(b + step) - effects(b - step) for step in 1e-5 * np.eye(5)]).T / 2e-5
    found = fit.marginal_effects()
    assert list(found.index) == [("x", "slope"), ("arm", "1 - 0"), ("z", "slope")]
    close(found.estimate, effects(b))
    close(found.se, np.sqrt(np.diag(jacobian @ fit.cov.to_numpy() @ jacobian.T)))


def test_marginal_effects_do_not_depend_on_the_basis():
    bases = ("poly(x, 2)", "x + I(x^2)")
    first, second = (jg.glm(f"y ~ {basis} + a", DATA).marginal_effects() for basis in bases)
    close(first, second)
    assert list(first.loc["a"].index) == ["lo - hi", "mid - hi"]


def test_marginal_effects_of_steps_offsets_and_mixed_models():
    fit = jg.glm("y ~ x + I(z > 2) + a", DATA)
    stepped = (fit.predict(DATA.assign(z=DATA.z + 1)) - fit.fitted).mean()
    close(fit.marginal_effects("z").estimate["z", "+1"], stepped)
    counts = glm("poisson")
    close(counts.marginal_effects("x").estimate, [counts.coef["x"] * counts.fitted.mean()])
    treated, control = (glmm().predict(DATA.assign(arm=arm), random="average").mean() for arm in (1, 0))
    found = glmm().marginal_effects("arm").iloc[0]
    close(found.estimate, treated - control)
    assert 9.5 < found.df <= 10  # 12 groups in two arms
    close(lmm().marginal_effects("x")[TESTED], lmm().to_frame().loc[[1], TESTED], 1e-5)
