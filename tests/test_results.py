"""Tables, criteria, residuals, modes and summaries, against R."""

import jax.numpy as jnp
import numpy as np
import pandas as pd
import polars as pl
import pytest
from reference.results_fits import DATA, GLMS, NEW, R, close, glm, glmm, lmm

import jaxglmm as jg


@pytest.mark.parametrize("name", GLMS)
def test_glm_results_are_rs(name):
    fit, want = glm(name), R["glm"][name]
    close(fit.to_frame()[["estimate", "se", "statistic", "p_value"]], want["table"])
    for key in ("loglik", "aic", "bic", "deviance", "null_deviance", "df_resid"):
        close(getattr(fit, key), want[key])
    close(fit.fitted[:8], want["fitted"])
    for kind, values in want["residuals"].items():
        close(fit.residuals(kind)[:8], values)


def test_small_sample_criteria_and_odds_ratios():
    fit, want = glm("logit"), R["glm"]["logit"]
    close([fit.aicc, fit.caic], [want["aic"] + 2 * 5 * 6 / 114, want["bic"] + 5])
    estimate, se = np.array(want["table"]).T[:2, :, None]
    close(fit.odds_ratios(0.9), np.exp(estimate + se * [0, -1.6448536, 1.6448536]))
    with pytest.raises(ValueError, match="logit"):
        glm("probit").odds_ratios()
    with pytest.raises(ValueError, match="level"):
        fit.confint(95)


def test_modes_and_their_sds_are_lme4s():
    close(lmm().ranef["g"], R["lmm"]["modes"], 1e-4)
    close(lmm().ranef_sd["g"], R["lmm"]["mode_sds"], 1e-4)
    close(lmm().residuals("response")[:8], R["lmm"]["residuals"], 1e-4)
    fit, want = glmm(25), R["glmm"]
    close(fit.ranef["g"]["(Intercept)"], want["modes"], 1e-4)
    close(fit.ranef_sd["g"]["(Intercept)"], want["mode_sds"], 1e-4)
    close(fit.residuals("pearson")[:8], want["pearson"], 1e-4)
    close(fit.deviance, want["deviance"], 1e-4)


def test_summary_says_what_was_fitted():
    data = DATA.assign(y=np.where(DATA.y, "sick", "healthy"), x=DATA.x.mask(DATA.index < 3))
    text = str(jg.glm(GLMS["logit"]["formula"], data).summary())
    for part in (
        "y = sick (against healthy)",
        "117 (3 dropped",
        "Pr(>|z|)",
        "on 116 degrees",
        "on 112 degrees",
    ):
        assert part in text
    text = str(lmm(reml=True).summary())
    assert all(part in text for part in ("REML", "Satterthwaite", "Residual", "g, 12", "Corr."))
    assert "Test SE" in str(glmm().summary())
    assert "Theta" in str(glm("negative_binomial").summary())


def test_html_keeps_names_as_text():
    data = DATA.assign(a=DATA.a.replace("lo", "l<b>&"), y=np.where(DATA.y, "z<i>", "no"))
    fit = jg.glm("y ~ x + I(z < 2) + a", data)
    for page in (fit._repr_html_(), fit.contrast("a")._repr_html_()):
        assert "al&lt;b&gt;&amp;" in page
        assert "<b>" not in page and "<i>" not in page and "z < 2" not in page


def test_polars_and_arrays_give_the_same_results():
    fit = glm("logit")
    other = jg.glm(GLMS["logit"]["formula"], pl.from_pandas(DATA))
    close(other.predict(pl.from_pandas(NEW), se=True), fit.predict(NEW, se=True), 1e-12)
    arrays = jg.fit_glm(fit.model.X, DATA.y)
    assert isinstance(arrays.confint(), np.ndarray)
    close(arrays.confint(), fit.confint(), 1e-12)
    assert "Null deviance" in arrays.summary()


@pytest.mark.parametrize("make", [lambda: glm("logit"), glmm])
def test_a_batch_holds_its_members_results(make):
    y = make().simulate(3, seed=2)
    fits, one = make().refit(y), make().refit(y[1])
    for read in (
        lambda f: f.confint(),
        lambda f: f.pvalues,
        lambda f: f.parameters,
        lambda f: f.residuals(),
        lambda f: f.null_deviance,
        lambda f: f.predict(NEW),
        lambda f: f.auc(),
        lambda f: f.confusion().f1,
        lambda f: f.r2().conditional,
        lambda f: f.quantile_residuals(50),
    ):
        close(read(fits)[1], read(one), 1e-4)
        close(read(fits[1]), read(one), 1e-4)
    close(fits.predict(NEW, se=True).se[1], one.predict(NEW, se=True).se, 1e-4)
    close(fits.marginal_effects().loc[1], one.marginal_effects(), 1e-4)
    close(fits.contrast("x = 1").table.loc[1], one.contrast("x = 1").table, 1e-4)
    assert len(fits.to_frame()) == 3 * len(one.coef) and "a batch of 3" in repr(fits)


def test_a_plain_link_that_rounds_keeps_a_finite_deviance():
    # The failure at x = 2.6 is so unlikely that 1 - exp(-exp(eta)) rounds to 1.
    x = np.append(np.linspace(-3, 1, 119), 2.6)
    y = np.append(np.random.default_rng(0).random(119) < 1 - np.exp(-np.exp(2 * x[:119])), False)
    X, weights = np.column_stack([x**0, x]), np.append(np.full(119, 500.0), 1)
    fit = jg.fit_glm(X, y, link=lambda eta: 1 - jnp.exp(-jnp.exp(eta)), weights=weights)
    rate = np.exp(X @ fit.coef)
    assert fit.fitted[-1] == 1
    close(fit.residuals() ** 2, -2 * weights * np.where(y, np.log(-np.expm1(-rate)), -rate))
    close(fit.residuals("pearson")[-1], -np.sqrt(np.expm1(rate[-1])), 1e-4)


def test_separated_rows_are_fitted_perfectly():
    data = DATA.assign(y=DATA.y.where(DATA.a != "lo", 1))
    with pytest.warns(jg.FitWarning, match="alo"):
        fit = jg.glm(GLMS["logit"]["formula"], data)
    separated = data.a == "lo"
    assert (fit.fitted[separated] == 1).all() and (fit.residuals()[separated] == 0).all()
    assert np.isposinf(fit.predict(type="link")[separated]).all()
    assert (fit.predict(se=True).se.isna() == separated).all()
    close(fit.deviance, -2 * fit.loglik)


@pytest.mark.parametrize("make", [lambda: glm("poisson"), glmm, lmm])
def test_a_fit_without_its_rows_still_reports_and_predicts(make, tmp_path):
    fit = make()
    fit.save(tmp_path / "fit.json")
    bare = jg.load(tmp_path / "fit.json")
    assert bare.summary() == fit.summary()
    pd.testing.assert_series_equal(bare.predict(NEW), fit.predict(NEW))
    close(bare.predict(NEW, se=True, random="average"), fit.predict(NEW, se=True, random="average"))
    close(bare.contrast("x").table, fit.contrast("x").table)
    close(bare.marginal_effects("x", DATA), fit.marginal_effects("x"))
    with pytest.raises(ValueError, match="training rows"):
        bare.residuals()
