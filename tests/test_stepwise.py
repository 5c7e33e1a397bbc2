"""Stepwise selection against R's `step` (tests/reference/stepwise.R), and against fitting every candidate."""

import json
from pathlib import Path

import jax
import numpy as np
import pandas as pd
import pytest
from scipy.optimize import minimize
from support import assert_allclose

import jaxglmm as jg
from jaxglmm.design import build

HERE = Path(__file__).parent
DATA = pd.read_csv(HERE / "data/step_mixed.csv")
R = json.loads((HERE / "reference/stepwise.json").read_text())
FORMULA = R["cases"]["logit"]["formula"]
FRAME = build(FORMULA, DATA)
TERMS = {term.label: term.columns for term in FRAME.spec.terms}


def unordered(terms):
    return [sorted(term.split(":")) for term in terms]


def assert_same_steps(history, steps):
    assert [{"add": "+", "drop": "-"}[action] for action in history.action[1:]] == [step[0] for step in steps]
    assert unordered(history.term[1:]) == unordered(step[2:] for step in steps)


def on_arrays(case, **changes):
    frame = build(case["formula"], DATA, weights="w" if case["weighted"] else None)
    options = {name: case[name] for name in ("family", "link", "start", "direction", "criterion", "keep")}
    terms = {term.label: term.columns for term in frame.spec.terms}
    return jg.fit_stepwise(
        frame.X, frame.y, terms=terms, weights=frame.weights, offset=frame.offset, **options | changes
    )


def assert_same_model(found, case):
    assert_same_steps(found.history, case["steps"])
    assert found.aic == pytest.approx(case["aic"], abs=1e-6)
    assert_allclose(found.predict()[:3], case["fitted"], rtol=1e-5)
    assert found.history.iloc[-1, -1] == pytest.approx(getattr(found, case["criterion"]), abs=1e-6)


@pytest.mark.parametrize("name", [name for name in R["cases"] if name != "probit"])
def test_takes_the_steps_that_r_takes(name):
    assert_same_model(on_arrays(R["cases"][name]), R["cases"][name])


def test_a_users_own_link():
    case = R["cases"]["probit"]
    assert_same_model(on_arrays(case, link=lambda eta: jax.scipy.special.ndtr(eta)), case)


def test_a_formula_gives_a_fit_with_its_history():
    case, fit = R["cases"]["logit"], jg.stepwise(FORMULA, DATA)
    assert isinstance(fit, jg.Fit)
    assert sorted(unordered(fit.terms)) == sorted(unordered(case["terms"]))
    assert_same_model(fit, case)
    assert "Stepwise selection by AIC" in fit.summary()


def test_without_an_intercept_a_later_factor_takes_every_level():
    fit = jg.stepwise("level ~ 0 + g + f + x1 + x2 + x4", DATA, "gaussian", start="full")
    assert list(fit.terms) == R["no_intercept"]["terms"]
    assert [fit.aic, fit.history.aic.iloc[-1]] == pytest.approx([R["no_intercept"]["aic"]] * 2)


def test_every_model_is_fitted_on_the_same_rows():
    data = pd.read_csv(HERE / "data/step_missing_values.csv")
    fit = jg.stepwise("y ~ x1 + x2 + x3 + patchy", data, direction="backward")
    assert (fit.formula, fit.nobs, fit.n_dropped) == ("y ~ x1 + x2", 110, 40)
    assert fit.aic == pytest.approx(145.2133, abs=1e-4)


def test_a_batch_of_splits_matches_r():
    train = np.array([np.isin(np.arange(len(DATA)), case["rows"]) for case in R["splits"]])
    found = jg.fit_stepwise(FRAME.X, FRAME.y, terms=TERMS, weights=train)
    assert_allclose(found.aic, [case["aic"] for case in R["splits"]], atol=1e-6)
    for (_, history), case in zip(found.history.groupby("member"), R["splits"], strict=True):
        assert_same_steps(history, case["steps"])
    assert_allclose(found.predict(FRAME.X, type="link"), found.coef @ FRAME.X.T, atol=1e-12)
    assert found.frequency["x1"] == np.mean(["x1" in case["terms"] for case in R["splits"]])


@pytest.mark.parametrize("start", ["null", "full"])
def test_pruning_changes_nothing_even_through_separation(start):
    generator = np.random.default_rng(0)
    train = generator.random((40, len(DATA))) < np.linspace(0.15, 0.9, 40)[:, None]
    with pytest.warns(jg.FitWarning, match="separation"):
        quick, slow = (
            jg.fit_stepwise(FRAME.X, FRAME.y, terms=TERMS, weights=train, start=start, prune=prune)
            for prune in (True, False)
        )
    pd.testing.assert_frame_equal(quick.history, slow.history, atol=1e-6)
    assert_allclose(quick.history.groupby("member").aic.last(), quick.aic, atol=1e-5)
    assert (np.isinf(quick.coef).any(1) == (quick.status == "separation")).all()


def test_no_single_move_improves_on_the_aicc_choice():
    def aicc(columns):
        X, y = FRAME.X[:, columns] / np.abs(FRAME.X[:, columns]).max(0), FRAME.y
        loss = minimize(lambda b: (np.logaddexp(0, X @ b) - y * (X @ b)).sum(), np.zeros(len(columns))).fun
        return 2 * loss + 2 * len(columns) * len(y) / (len(y) - len(columns) - 1)

    terms = {f"c{j}": columns for j, columns in enumerate(TERMS.values())}  # without marginality
    found = jg.fit_stepwise(FRAME.X, FRAME.y, terms=terms, criterion="aicc")
    chosen = set(np.flatnonzero(found.coef))
    assert found.history.aicc.iloc[-1] == pytest.approx(aicc(sorted(chosen)), abs=1e-6)
    assert min(aicc(sorted(chosen ^ set(columns))) for columns in terms.values()) > found.aicc


def test_aicc_climbs_down_from_a_model_too_large_to_have_one():
    found = jg.fit_stepwise(
        FRAME.X, DATA.level, "gaussian", terms=TERMS, weights=DATA.index < 12, start="full", criterion="aicc"
    )
    assert found.history.aicc.iloc[0] == np.inf
    assert found.history.aicc.iloc[-1] == pytest.approx(found.aicc) and np.isfinite(found.aicc)


def test_a_kept_interaction_keeps_its_margins_and_max_steps_stops():
    found = jg.fit_stepwise(FRAME.X, FRAME.y, terms=TERMS, keep="g:f", max_steps=0)
    assert list(np.array(found.terms)[found.selected]) == ["f", "g", "f:g"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"direction": "sideways"}, "direction"),
        ({"criterion": "cp"}, "criterion"),
        ({"keep": ["x9"]}, "keep names 'x9'"),
        ({"start": "empty"}, "start names 'empty'"),
        ({"start": "null", "direction": "backward"}, "nowhere to go"),
        ({"max_steps": -1}, "max_steps"),
        ({"formula": "event ~ x1 + (1 | f)"}, "random effects of f"),
    ],
)
def test_bad_arguments_are_named(options, message):
    with pytest.raises(ValueError, match=message):
        jg.stepwise(**{"formula": FORMULA, "data": DATA} | options)


@pytest.mark.parametrize("columns", [[1], [99], [], [2, 2], ["x2"]])
def test_a_term_needs_columns_of_its_own(columns):
    with pytest.raises(ValueError, match="term b"):
        jg.fit_stepwise(FRAME.X, FRAME.y, terms={"a": [1], "b": columns})


def test_selections_show_what_a_fit_shows():
    found = jg.fit_stepwise(FRAME.X, FRAME.y, terms=TERMS, keep=list(TERMS))
    fit = jg.fit_glm(FRAME.X, FRAME.y)
    for name in ("loglik", "aic", "aicc", "bic", "caic", "nobs", "n_parameters", "se", "cov", "dispersion"):
        assert_allclose(getattr(found, name), getattr(fit, name), 1e-5, atol=1e-9)
    assert (found.columns, found.status, found.link_params) == (fit.columns, fit.status, {})
    assert found.criteria().columns.equals(fit.criteria().columns) and not found.diverging.any()
