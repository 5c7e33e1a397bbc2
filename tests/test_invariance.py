"""One model gives one answer: by every route, and however its rows, levels and units are arranged."""

import json

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from support import assert_close

import jaxglmm as jg
from jaxglmm.cli import main

pytestmark = pytest.mark.filterwarnings("ignore::jaxglmm.FitWarning")
COLUMNS = ["estimate", "se", "p_value", "lower", "upper"]
SLOW = pytest.mark.slow
MODELS = [
    ("binomial", ""),
    ("gaussian", ""),
    ("gaussian", " + (1 | g)"),
    pytest.param("binomial", " + (1 | g)", marks=SLOW),
    pytest.param("poisson", " + (1 | g)", marks=SLOW),
    pytest.param("negative_binomial", " + (1 | g)", marks=SLOW),
    pytest.param("gaussian", " + (x | g)", marks=SLOW),
    pytest.param("poisson", " + (x || g)", marks=SLOW),
    pytest.param("poisson", " + (1 | g) + (1 | h)", marks=SLOW),
]
models = pytest.mark.parametrize(("family", "random"), MODELS)
seeds = pytest.mark.parametrize("seed", range(3))


def drawn(family, seed, n=240):
    """Uneven groups, a factor between them, and few distinct rows."""
    rng = np.random.default_rng([seed, len(family)])
    g = np.concatenate([np.arange(12), rng.choice(12, n - 12, p=np.arange(6, 18) / 138)])
    x, h = rng.integers(-1, 2, n).astype(float), rng.integers(0, 5, n)
    eta = 0.4 * x + rng.normal(size=12)[g] + 0.5 * rng.normal(size=12)[g] * x + 0.4 * rng.normal(size=5)[h]
    y = {
        "binomial": rng.binomial(1, expit(eta)),
        "gaussian": eta + rng.normal(size=n),
    }.get(family, rng.poisson(np.exp(1 + eta)))
    return pd.DataFrame({"y": y, "x": x, "arm": np.array(list("abc"))[g % 3], "g": g, "h": h})


def fitted(terms, data, family, response="y", **options):
    return (jg.glmm if "|" in terms else jg.glm)(f"{response} ~ {terms}", data, family, **options)


def same(got, want):
    assert_close(got[COLUMNS], want[COLUMNS], 2e-4, 0.01)


def term_tests(fit):
    return fit.drop1(["x", "arm", "x:arm"])[["statistic", "p_value"]]


@models
@seeds
def test_every_route(family, random, seed, tmp_path, capsys):
    terms = "x + arm" + random
    study = jg.simulation_study(fitted(terms, drawn(family, seed), family), replicates=2, seed=seed)
    data = study.data(0, 1)
    fit = fitted(terms, data, family)
    want = fit.to_frame()
    same(study.estimates.query("replicate == 1")[:4], want)
    same(fit.refit(np.stack([study.data().y, data.y]))[1].to_frame(), want)
    same(jg.fit_many(fit.formula, [study.data(), data], family).to_frame().query("member == 1"), want)

    groups = fit._estimates.model.frame.random
    if groups:
        arrays = [group.codes for group in groups], [group.Z for group in groups]
        same(jg.fit_glmm(fit.model.X, data.y, *arrays, family, correlated="||" not in terms).to_frame(), want)
    else:
        same(jg.fit_glm(fit.model.X, data.y, family).to_frame(), want)

    for rows in (False, True):
        fit.save(tmp_path / "fit.json", rows=rows)
        loaded = jg.load(tmp_path / "fit.json")
        same(loaded.to_frame(), want)
        same(loaded.contrast("armc - armb").table, fit.contrast("armc - armb").table)
        assert_close(loaded.contrast("arm").p_value, fit.contrast("arm").p_value, 1e-6)

    data.to_csv(tmp_path / "data.csv", index=False)
    with pytest.raises(SystemExit):
        main(["fit", str(tmp_path / "data.csv"), fit.formula, "--family", family, "--format", "json"])
    same(pd.DataFrame(json.loads(capsys.readouterr().out)["tables"]["coefficients"]), want)


@models
@seeds
def test_reordered_rows_and_levels_and_rescaled_covariates(family, random, seed):
    data, terms = drawn(family, seed), "x * arm" + random
    fit = fitted(terms, data, family)
    shuffled = fitted(terms, data.sample(frac=1, random_state=seed).eval("g = 11 - g"), family)
    same(shuffled.to_frame(), fit.to_frame())

    rescaled = fitted(terms, data.eval("x = 1000 * x"), family)
    assert_close(rescaled.pvalues, fit.pvalues, 2e-4, 0.01)

    relevelled = fitted(terms, data.assign(arm=pd.Categorical(data.arm, list("cab"))), family)
    same(relevelled.contrast("armb - arma").table, fit.contrast("armb").table)
    same(relevelled.marginal_effects("x"), fit.marginal_effects("x"))
    for other in (relevelled, rescaled):
        assert_close(term_tests(other), term_tests(fit), 2e-4, 0.01)
        assert_close(other.aic, fit.aic, 1e-6)
        assert_close(other.r2(), fit.r2(), 2e-4, 0.01)


@pytest.mark.parametrize(
    ("family", "random"), [m for m in MODELS if "gaussian" not in getattr(m, "values", m)]
)
@seeds
def test_rows_aggregated_or_expanded(family, random, seed):
    data, terms = drawn(family, seed), "x + arm" + random
    fit, keys = fitted(terms, data, family), ["x", "arm", "g", *["h"] * ("h" in random)]
    counted = data.groupby([*keys, "y"]).size().rename("n").reset_index()
    totals = data.groupby(keys).y.agg(y="sum", n="size").reset_index()
    others = [fitted(terms, counted, family, weights="n")]
    if family == "binomial":
        others.append(fitted(terms, totals, family, "cbind(y, n - y)"))
        others.append(fitted(terms, totals, family, "I(y / n)", weights="n"))
    for other in others:
        same(other.marginal_effects(), fit.marginal_effects())
    if family == "poisson":
        others.append(fitted(terms + " + offset(log(n))", totals, family))
    for other in others:
        same(other.to_frame(), fit.to_frame())
        assert_close(other.contrast("arm").p_value, fit.contrast("arm").p_value, 2e-4, 0.01)
