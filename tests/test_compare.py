"""Ranking fits, and likelihood-ratio tests."""

import numpy as np
import pytest
from reference.results_fits import DATA, GLMS, R, close, glm, glmm, lmm
from scipy.optimize import brentq
from scipy.stats import chi2, gamma

import jaxglmm as jg
from jaxglmm.inference.dispersion import maximum_loglik

FORMULA = GLMS["logit"]["formula"]


def test_compare_ranks_by_the_criterion():
    table = jg.compare({"glm": glm("logit"), "mixed": glmm()}, by="bic")
    assert table.bic.is_monotonic_increasing and list(table["rank"]) == [1, 2]
    close(table.loc["glm", ["bic", "auc"]], [R["glm"]["logit"]["bic"], glm("logit").auc()])
    close(table.weight.iloc[1] / table.weight.iloc[0], np.exp(-np.ptp(table.bic) / 2))


def test_fits_of_different_rows_are_refused():
    alike = DATA.sort_values("y")
    first, second = (jg.glm(FORMULA, alike.drop(alike.index[k])) for k in (0, 1))
    for pair in ((glm("logit"), first), (first, second), (glm("logit"), glm("probit")), (lmm(), lmm(True))):
        for function in (jg.compare, lambda fits: jg.anova(*fits)):
            with pytest.raises(ValueError, match="cannot be compared"):
                function(pair)


def test_a_grid_uses_the_rows_that_every_model_has():
    data = DATA.assign(patchy=DATA.z.mask(DATA.index < 10))
    found = jg.grid({"plain": FORMULA, "patchy": "y ~ x + patchy + a"}, data, ["logit"])
    assert set(found.table.nobs) == {110} and found.wide().shape == (2, 1)
    close(found.wide().loc["plain", "logit"], jg.glm(FORMULA, DATA[10:]).aic)
    assert "<table" in found._repr_html_()


@pytest.mark.parametrize("name", ["logit", "gamma"])
def test_anova_is_rs(name):
    small = jg.glm(data=DATA, **GLMS[name] | {"formula": glm(name)._estimates.spec.with_terms(["log(z)"])})
    table = jg.anova({"full": glm(name), "small": small})
    assert list(table.index) == ["small", "full"]
    assert table.test["full"] == ("F" if name == "gamma" else "chi-square")
    close(table.loc["full", ["df", "statistic", "p_value"]], R["anova"][name])


def test_a_null_on_the_boundary_is_named_and_allowed_for():
    row = jg.anova(glm("poisson"), glm("negative_binomial")).iloc[1]
    gain = 2 * (R["glm"]["negative_binomial"]["loglik"] - R["glm"]["poisson"]["loglik"])
    assert "boundary" in row.test
    close(np.log(row.p_value), np.log(chi2.sf(gain, 1) / 2))
    row, gain = lmm(reml=True).test_variance("g", "x", n=0).iloc[0], R["lmm"]["slope_test"]
    close([row.statistic, np.log(row.p_value)], [gain, np.log(chi2.sf(gain, [1, 2]).mean())], 1e-5)


def test_fits_that_are_not_nested_are_refused():
    for small, big, reason in (
        (jg.glm("y ~ x + z", DATA), glm("logit"), "fixed effects"),
        (glm("logit"), glm("logit"), "equally many"),
        (jg.glm("count ~ x + log(z) + a", DATA, "poisson"), glm("negative_binomial"), "offset"),
        (glmm(), jg.glm("y ~ x + arm + z + time", DATA), "random effects"),
        (jg.glm("cbind(s, trials - s) ~ x", DATA), glm("probit"), "links"),
    ):
        with pytest.raises(ValueError, match=reason):
            jg.anova(small, big)


@pytest.mark.filterwarnings("ignore:The link parameter")
def test_a_link_is_nested_in_its_family():
    formula = GLMS["probit"]["formula"]
    free = jg.glm(formula, DATA, link=jg.links.richards())
    assert jg.anova(jg.glm(formula, DATA), free).test[1] == "chi-square"
    with pytest.raises(ValueError, match="links"):
        jg.anova(glm("probit"), free)


def test_a_gamma_glm_is_tested_at_its_maximum():
    shape = R["gamma_shape"]
    close(
        maximum_loglik(glm("gamma")._estimates),
        [gamma.logpdf(DATA["size"], shape, scale=glm("gamma").fitted / shape).sum()],
    )


@pytest.mark.parametrize("name", ["logit", "gamma"])
def test_drop1_is_rs(name):
    close(glm(name).drop1()[["df", "statistic", "p_value"]], R["glm"][name]["drop1"])


@pytest.mark.slow
def test_drop1_keeps_marginality_and_leaves_reml():
    assert list(jg.glm("y ~ x * a + z", DATA).drop1().index) == R["interaction_drop1"]
    close(lmm(reml=True).drop1(test="lr")[["df", "statistic", "p_value"]], R["lmm"]["drop1"], 1e-5)


def test_batches_are_tested_member_by_member():
    y = np.stack([glm("logit").simulate()[0], DATA.y])
    big, small = glm("logit").refit(y), jg.glm("y ~ log(z)", DATA).refit(y)
    close(jg.anova(small, big).loc[(1, 1), ["df", "statistic", "p_value"]], R["anova"]["logit"])
    close(big.drop1().loc[1, ["df", "statistic", "p_value"]], R["glm"]["logit"]["drop1"])


def test_the_bootstrap_test_of_a_variance_allows_for_few_groups():
    weak = glmm().refit(glmm().simulate(1, seed=4, re_sd=0.8)[0])
    found = weak.test_variance(n=999).loc["g"]
    # With 12 group means and two coefficients between them, the null statistic is about
    # 12 (u - 1 - log u) for u > 1, where 12 u is chi-square on 10 degrees of freedom.
    u = brentq(lambda u: 12 * (u - 1 - np.log(u)) - found.statistic, 1, 9)
    assert found.statistic > 0.5 and abs(found.p_value - chi2.sf(12 * u, 10)) < 0.03
