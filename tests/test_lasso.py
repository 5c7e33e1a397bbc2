"""Penalised fits against glmnet (tests/reference/lasso.R), and on the inputs that trouble it."""

import json
import pickle
from pathlib import Path

import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_array_equal
from scipy.special import expit
from support import assert_allclose

from jaxglmm.links import Link, Parameter
from jaxglmm.plots.lasso import lasso_cv, lasso_path
from jaxglmm.selection.lasso import fit_lasso, lasso

HERE = Path(__file__).parent
GLMNET = json.loads((HERE / "reference/lasso.json").read_text())
DATA, WIDE, CONSTANT = (
    pd.read_csv(HERE / f"data/lasso_{name}.csv") for name in ("narrow", "wide", "constant_in_fold")
)
TERMS = " ~ x1 + x2 + x3 + x4 + x5 + x6"
FACTORS = {"x1": 0, "x3": 2, "x4": np.inf, "x5": 0.5}
CASES = {
    "binomial": ("binary", {}),
    "error": ("binary", {"weights": "w", "measure": "error"}),
    "auc": ("binary", {"measure": "auc"}),
    "ridge": ("binary", {"alpha": 0, "n_lambda": 30}),
    "factors": ("binary", {"alpha": 0.4, "penalty_factors": FACTORS, "weights": "w"}),
    "raw_scale": ("binary", {"alpha": 0.7, "standardize": False}),
    "trials": ("cbind(successes, trials - successes)", {}),
    "probit": ("binary", {"link": "probit", "n_lambda": 30}),
    "poisson": ("count", {"family": "poisson", "offset": "o", "weights": "w"}),
    "gaussian": ("normal", {"family": "gaussian", "weights": "w"}),
    "gaussian_net": ("normal", {"family": "gaussian", "alpha": 0.3}),
}


def fitted(name, **changes):
    response, options = CASES[name]
    return lasso(response + TERMS, DATA, **{"folds": "fold"} | options | changes)


def assert_like_glmnet(fit, expected):
    assert fit.status == "converged"
    for name in expected.keys() - {"points", "coef"}:
        assert_allclose(getattr(fit, name), expected[name], rtol=1e-6, atol=1e-8, err_msg=name)
    if "coef" in expected:
        assert_allclose(fit.coef_path[expected["points"]], expected["coef"], rtol=1e-6, atol=1e-6)
        assert_array_equal(fit.coef_path[expected["points"]] == 0, np.equal(expected["coef"], 0))


@pytest.mark.parametrize("name", [name for name in CASES if name != "ridge"])
def test_path_and_cross_validation_match_glmnet(name):
    assert_like_glmnet(fitted(name), GLMNET[name])


def test_ridge_matches_glmnet_after_the_first_point():
    # glmnet reports the null model at a ridge's first lambda, which is not the solution there.
    fit, expected = fitted("ridge"), GLMNET["ridge"]
    assert_allclose(fit.deviance_ratio[1:], expected["deviance_ratio"][1:], rtol=1e-6)
    assert_like_glmnet(fit, {name: value for name, value in expected.items() if name != "deviance_ratio"})


def test_more_columns_than_rows_match_glmnet():
    fit = lasso("y ~ .", WIDE, folds=np.tile([1, 2, 3, 4], 10), n_lambda=30, tolerance=1e-10)
    assert_like_glmnet(fit, GLMNET["wide"])


def test_constant_columns_get_zeros_within_each_fold():
    formula = "y ~ x1 + x2 + x3 + const + rare"
    assert lasso(formula, CONSTANT, folds="fold").lambdas[0] == pytest.approx(0.16857819, abs=1e-8)
    fit = lasso(formula, CONSTANT, folds="fold", lambdas=[0.2, 0.1, 0.05, 0.02, 0.01, 0.005])
    assert_allclose(fit.cv_mean, [1.3736156, 1.3149348, 1.2776400, 1.2743743, 1.2792080, 1.2840061], 1e-7)
    assert_allclose(
        fit.cv_se, [0.029405557, 0.038873671, 0.061930726, 0.078504249, 0.086676349, 0.091365133], 1e-6
    )
    assert (fit.lambda_min, fit.lambda_1se, fit.coef["const"]) == (0.02, 0.1, 0)
    assert_allclose(fit.coef, [-0.5350986, 0.8142417, -0.3134799, -0.0152881, 0, 3.0514108], atol=2e-7)


def test_one_predictor():
    assert_allclose(lasso("y ~ x1", CONSTANT, lambdas=0.05).coef, [-0.4071057, 0.5807111], atol=2e-7)


def test_separated_classes_have_finite_coefficients():
    fit = lasso("y ~ x1 + x2", pd.read_csv(HERE / "data/lasso_separated.csv"), lambdas=[0.01], folds=None)
    assert_allclose(fit.coef, [-0.2490812, 4.9613317, -4.7522733], atol=1e-6)


def test_events_in_one_given_fold_are_refused_but_drawn_folds_spread_them():
    data = pd.read_csv(HERE / "data/lasso_class_in_one_fold.csv")
    with pytest.raises(ValueError, match="in fold 1,"):
        lasso("y ~ .", data, folds="fold")
    fit = lasso("y ~ . - fold", data)
    assert len(set(fit.folds[data.y == 1])) == 3 and np.isfinite(fit.cv_mean).all()


def test_an_unpenalised_column_that_separates_is_flagged():
    with pytest.warns(UserWarning, match="Separation"):
        fit = lasso("y ~ x1 + rare", CONSTANT, penalty_factors={"rare": 0}, folds=None)
    assert fit.status == "separation"


def test_a_grid_of_alphas_holds_each_fit_and_takes_the_best():
    fit = fitted("gaussian_net", alpha=[1, 0.3, 0.05])
    assert_like_glmnet(fit.candidates[1], GLMNET["gaussian_net"])
    best = fit.candidates[np.argmin([np.nanmin(each.cv_mean) for each in fit.candidates])]
    assert (fit.alpha, fit.lambda_min) == (best.alpha, best.lambda_min)
    assert set(fit.to_frame().alpha) == {1, 0.3, 0.05}


def test_a_users_link_with_a_parameter_for_each_member():
    link = Link(lambda eta, k: 1 / (1 + jnp.exp(-k * eta)), parameters=(Parameter("k", 1.0),))
    X = DATA.iloc[:, :6]
    fit = fit_lasso(
        X, DATA.binary, link=link.fix(k=[1.0, -2.0]), folds=DATA.fold, measure="auc", tolerance=1e-9
    )
    logit = fitted("auc")
    assert_allclose(fit.lambda_min, np.array([1, 2]) * GLMNET["auc"]["lambda_min"])
    assert_allclose(fit.coef, [logit.coef, logit.coef / -2], atol=1e-6)
    assert_allclose(fit.predict(X[X.columns[::-1]]), [logit.predict(DATA)] * 2, atol=1e-7)


def test_predictions_keep_the_training_levels_and_the_rows():
    data = DATA.assign(g=np.resize(list("abc"), len(DATA)))
    fit = lasso("binary ~ x1 + g", data, groups="trials", folds=4, penalty_factors={"g": 0})
    assert (data.groupby("trials").apply(lambda rows: len(set(fit.folds[rows.index]))) == 1).all()
    new, coef = pd.DataFrame({"x1": [2.0, np.nan], "g": "c"}, index=[7, 3]), fit.coef_at("1se")
    expected = pd.Series([expit(coef @ [1, 2, 0, 1]), np.nan], [7, 3])
    pd.testing.assert_series_equal(pickle.loads(pickle.dumps(fit)).predict(new, at="1se"), expected)
    assert_allclose(fit.coef_at(fit.lambdas[4:6].mean()), fit.coef_path[4:6].mean(0))
    with pytest.raises(ValueError, match="off the path"):
        fit.coef_at(1e-9)


def test_offsets_enter_predictions():
    fit = fitted("poisson")
    assert_allclose(
        fit.predict(DATA), np.exp(fit.coef.iloc[0] + DATA.iloc[:, :6] @ fit.coef.iloc[1:] + DATA.o)
    )


def test_summaries_and_plots_show_names_as_text():
    X = DATA.iloc[:, :6].rename(columns={"x1": "<b>$", "x2": "lambda"})
    fit = fit_lasso(X, DATA.binary, folds=DATA.fold)
    assert "<b>$" in fit.summary() and "&lt;b&gt;$" in fit.summary()._repr_html_()
    assert_array_equal(fit.to_frame()[["lambda", "coef:lambda"]].T, [fit.lambdas, fit.coef_path[:, 2]])
    figure = Figure()
    left, right = figure.subplots(1, 2)
    assert r"<b>\$" in [text.get_text() for text in lasso_path(fit, left).get_legend().get_texts()]
    assert_array_equal(lasso_cv(fit, right).lines[-1].get_ydata(), fit.cv_mean)
    figure.draw_without_rendering()


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        ("y ~ const", {}, "constant.*const"),
        ("const ~ x1", {"family": "gaussian"}, "const is constant"),
        ("y ~ 1", {}, "at least one predictor"),
        ("y ~ 0 + x1", {}, "intercept"),
        ("y ~ x1 + (1 | fold)", {}, "random effects"),
        ("y ~ x1", {"family": "negative_binomial"}, "negative_binomial"),
        ("y ~ x1", {"family": "gaussian", "measure": "auc"}, "measure"),
        ("y ~ x1", {"alpha": 1.5}, "alpha"),
        ("y ~ x1", {"lambdas": [0.1, 0]}, "lambdas"),
        ("y ~ x1", {"n_lambda": 10**9}, "n_lambda"),
        ("y ~ x1", {"folds": 101}, "folds=101"),
        ("y ~ x1", {"folds": 1}, "folds"),
        ("y ~ x1", {"folds": [1, 2]}, "folds must have shape"),
        ("y ~ x1", {"folds": "const"}, "two folds"),
        ("y ~ x1", {"folds": "fold", "groups": "fold"}, "groups"),
        ("y ~ x1", {"penalty_factors": {"x9": 0}}, "x9"),
        ("y ~ x1", {"penalty_factors": [0]}, "nothing to penalise"),
    ],
)
def test_bad_input_is_named(formula, options, message):
    with pytest.raises(ValueError, match=message):
        lasso(formula, CONSTANT, **options)
