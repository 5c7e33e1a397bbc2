"""What the plots of a fit draw, and the tidy tables behind them."""

from functools import cache

import jax
import matplotlib
import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from scipy.stats import binomtest
from support import DATA, assert_close

import jaxglmm as jg

matplotlib.use("agg")
pytestmark = pytest.mark.filterwarnings("ignore::jaxglmm.FitWarning")


@cache
def doses():
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"dose": np.arange(200) % 4, "price": rng.choice(["$", r"$\_$"], 200)})
    return data.assign(y=rng.logistic(size=200) < data.dose - 1.5)


@cache
def fitted(formula="y ~ dose + price"):
    return jg.glm(formula, doses())


@pytest.fixture
def ax():
    figure = Figure()
    yield figure.subplots()
    figure.draw_without_rendering()  # fails if a user's label is read as mathematics


def segments(ax):
    return np.array(ax.collections[0].get_segments())


def test_coefficients(ax):
    assert jg.plots.coefficients(fitted(), ax, level=0.9) is ax
    assert_close(segments(ax)[..., 0], fitted().confint(0.9).iloc[1:], 1e-12)
    assert [label.get_text() for label in ax.get_yticklabels()] == ["dose", r"price\$\_\$"]


def test_coefficients_without_estimates_are_marked(ax):
    jg.plots.coefficients(fitted("I(dose > 1) ~ dose + I(2 * dose)"), ax)
    assert [text.get_text() for text in ax.texts] == ["diverges →", "not estimable"]


def test_roc(ax):
    jg.plots.roc(fitted(), ax, label="ours")
    fpr, tpr = ax.lines[-1].get_data()
    p, y = fitted().fitted.to_numpy(), doses().y.to_numpy()
    wins = (np.sign(p[y][:, None] - p[~y]).mean() + 1) / 2
    assert_close(-np.trapezoid(tpr, fpr), wins, 1e-12)
    assert ax.get_legend().get_texts()[0].get_text() == f"ours: AUC {wins:.3f}"


def test_calibration_keeps_ties_together(ax):
    jg.plots.calibration(fitted("y ~ poly(dose, 2)"), ax)
    counts = doses().groupby("dose").y.sum()
    assert_close(ax.lines[-1].get_ydata(), counts / 50, 1e-12)
    assert_close(
        segments(ax)[..., 1], [binomtest(k, 50).proportion_ci(method="wilson") for k in counts], 1e-9
    )


def test_residuals(ax):
    jg.plots.residuals(fitted(), ax)
    p, residuals = ax.lines[1].get_data()
    assert_close(residuals, (doses().y - p) / np.sqrt(p * (1 - p)), 1e-9)


def test_random_effects_have_their_conditional_sds(ax):
    fit = jg.load(DATA / "saved" / "slopes.json")
    jg.plots.random_effects(fit, ax, effect="x")
    data, order = fit._estimates.model.frame.data, [label.get_text() for label in ax.get_yticklabels()]
    sds = []
    for ward in order:
        Z = np.vander(data.x[data.ward == int(ward)], 2, increasing=True)
        sds.append(np.linalg.inv(np.linalg.inv(fit.re_cov["ward"]) + Z.T @ Z / fit.dispersion)[1, 1] ** 0.5)
    lower, upper = segments(ax)[..., 0].T
    assert_close((upper - lower) / (2 * 1.959963985), sds, 1e-6)
    assert_close((upper + lower) / 2, fit.ranef["ward"].x.sort_values(ascending=False), 1e-9)
    with pytest.raises(ValueError, match="group must be one of 'ward'"):
        jg.plots.random_effects(fit, ax, group="site")


def test_plots_say_what_they_need(ax):
    batch = jg.Fit(fitted()._estimates.take([0, 0]))
    for plot, fit, options, words in (
        (jg.plots.coefficients, batch, {}, r"fit\[0\]"),
        (jg.plots.coefficients, "fit", {}, "not str"),
        (jg.plots.calibration, fitted(), {"bins": 0}, "bins"),
        (jg.plots.random_effects, fitted(), {}, "no random effects"),
        (jg.plots.roc, jg.load(DATA / "saved" / "counts.json"), {}, "binomial"),
    ):
        with pytest.raises(ValueError, match=words):
            plot(fit, ax, **options)


def test_every_name_loads():
    assert all(getattr(jg.plots, name).__module__.startswith("jaxglmm.plots.") for name in jg.plots.__all__)


def test_tidy_tables():
    fit = jg.load(DATA / "saved" / "glmm.json")
    table = jg.Fit(fit._estimates.take([0])).to_frame(of="random")
    assert list(table) == ["member", "group", "level", "effect", "estimate", "sd", "lower", "upper", "status"]
    assert table.set_index("level").estimate.to_dict() == fit.ranef["ward"]["(Intercept)"].to_dict()
    assert fit.to_frame(of="parameters").estimate.iloc[-1] == fit.re_sd["ward"].iloc[0]
    rows = fitted().to_frame(of="rows")
    assert_close((rows.residual**2).sum(), fitted().deviance, 1e-12)
    assert rows.observed.tolist() == doses().y.tolist()
    selections = jg.load(DATA / "saved" / "selections.json")
    assert selections.to_frame().estimate.tolist() == selections.coef[selections.coef != 0].tolist()
    predicted = jg.Fit(fitted()._estimates.take([0, 0])).predict(doses().head(3), se=True)
    assert predicted.to_frame().set_index(["member", "row"]).se[1, 2] == predicted.se[1, 2]
    assert fitted().contrast("dose = 1").to_frame().contrast.tolist() == ["dose = 1"]


def test_renaming_one_index_leaves_the_next_alone():
    fitted().coef.index.name = "mine"
    assert fitted().se.index.name is None


def normal(y, mean, sigma):
    return jax.scipy.stats.norm.logpdf(y, mean, sigma)


@pytest.mark.parametrize(
    ("pieces", "kind"),
    [
        ({}, "Deviance"),
        ({"sample": lambda key, mean, sigma: mean + sigma * jax.random.normal(key)}, "Quantile"),
        ({"variance": lambda mean, sigma: sigma**2 + 0 * mean}, "Pearson"),
    ],
    ids=["density", "sample", "variance"],
)
def test_a_users_family_shows_residuals_that_it_can_give(pieces, kind, ax):
    family = jg.Family(normal, parameters={"sigma": (1.0, 0, None)}, **pieces)
    data = doses().assign(z=np.random.default_rng(1).normal(doses().dose))
    fit = jg.glm("z ~ dose", data, family, n_starts=1)
    jg.plots.residuals(fit, ax)
    assert ax.get_ylabel() == f"{kind} residual"
    gaps = data.z - np.polyval(np.polyfit(data.dose, data.z, 1), data.dose)
    assert np.corrcoef(ax.lines[1].get_ydata(), gaps)[0, 1] > 0.95
    with pytest.raises(ValueError, match="binomial fit, not custom"):
        jg.plots.roc(fit, ax)
