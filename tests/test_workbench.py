"""Users' own links: safe to key compiled code on, to pickle, and to use anywhere."""

import copy
import math
import pickle
import subprocess
import sys
import threading
import types
from dataclasses import replace
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from scipy import optimize, special
from support import assert_close, counting_traces

import jaxglmm as jg
from jaxglmm.links import resolve
from jaxglmm.numerics.derivatives import derivatives

ETA = np.array([-1.0, 0.3, 2.0])
SCALE = 1.0


def skewed():
    """The logistic function to a power: the Richards link with m = 1 + 1 / power, shifted."""
    return jg.Link(lambda eta, power: jax.nn.sigmoid(eta) ** power, "skewed", {"power": (1, 0.05, 20)})


@pytest.fixture(scope="module")
def data():
    generator = np.random.default_rng(5)
    table = pd.DataFrame(generator.normal(size=(500, 3)), columns=["a", "b", "noise"])
    return table.assign(y=generator.random(500) < special.expit(0.5 + 2.5 * table.a - table.b) ** 0.5)


def tower(link, order):
    with jax.enable_x64():
        return np.array(derivatives(link.mean, jnp.asarray(ETA), order))


def test_a_new_lambda_reuses_compiled_code_and_a_changed_global_does_not(data, monkeypatch):
    def fit():
        return jg.glm("y ~ a + b", data, link=lambda eta: jax.nn.sigmoid(SCALE * eta))

    first = fit()
    with counting_traces() as traces:
        resolve(lambda eta: jax.nn.sigmoid(SCALE * eta))
        of_the_link = len(traces)
        again = fit()
    assert len(traces) == 2 * of_the_link and again.loglik == first.loglik

    monkeypatch.setitem(globals(), "SCALE", 2.0)
    assert_close(fit().coef, first.coef / 2, 1e-8)
    assert_close(first.predict(), special.expit(first.predict(type="link")), 1e-12)
    assert_close(first.refit().coef, first.coef, 1e-10)


def readers(box):
    """Functions that give exp(box[0] * eta), each reading the box in its own way."""

    def branch(eta):
        return jnp.exp(box[0] * eta)

    ruled = jax.custom_jvp(branch)
    ruled.defjvps(lambda change, value, _: change * value * jnp.asarray(box)[0])
    return {
        "number": branch,
        "array": lambda eta: jnp.exp((eta * box).sum()),
        "view": lambda eta: jnp.exp(eta * box[:1].reshape(())),
        "jit": jax.jit(branch),
        "cond": lambda eta: jax.lax.cond(eta > 0, branch, branch, eta),
        "rule": ruled,
    }


@pytest.mark.parametrize("kind", readers(None))
def test_a_changed_value_makes_a_new_link_and_leaves_the_old_one(kind):
    box = np.zeros(2000)  # long enough for a printed trace to leave it out
    box[0], function = 0.5, readers(box)[kind]
    old = resolve(function)
    assert resolve(function) == resolve(readers(box.copy())[kind]) == old
    box[0] = 0.5 + 1e-9
    assert resolve(function) != old
    box[0] = 1.5
    for link, rate in ((resolve(function), 1.5), (old, 0.5)):
        assert_close(tower(link, 3), rate ** np.arange(4)[:, None] * np.exp(rate * ETA), 1e-13)


def test_links_that_differ_only_in_a_rule_for_their_second_derivative_differ():
    factor = [1.0]
    slope = jax.custom_jvp(lambda x: jnp.cos(x))
    slope.defjvps(lambda change, _, x: -factor[0] * jnp.sin(x) * change)
    wave = jax.custom_jvp(lambda x: jnp.sin(x))
    wave.defjvps(lambda change, _, x: slope(x) * change)
    old, factor[0] = resolve(wave), 3.0
    assert_close(tower(resolve(wave), 2)[2], -3 * np.sin(ETA), 1e-13)
    assert_close(tower(old, 2)[2], -np.sin(ETA), 1e-13)


def test_fits_and_links_pickle_across_processes_as_they_were_fitted(data, monkeypatch):
    fit = jg.glm("y ~ a + b", data, link=lambda eta: jax.nn.sigmoid(SCALE * eta))
    monkeypatch.setitem(globals(), "SCALE", 3.0)
    script = (
        "import pickle, sys; fit, link = pickle.load(sys.stdin.buffer);"
        "pickle.dump((fit.predict().to_numpy(), link(0.0)), sys.stdout.buffer)"
    )
    sent, root = pickle.dumps((fit, skewed().fix(power=2))), Path(jg.__file__).parents[1]
    done = subprocess.run(
        [sys.executable, "-c", script], input=sent, capture_output=True, check=True, cwd=root
    )
    predicted, mean = pickle.loads(done.stdout)
    assert_close(predicted, special.expit(fit.predict(type="link")), 1e-12)
    assert mean == 0.25
    assert pickle.loads(pickle.dumps(jg.links.richards(1.5))) == jg.links.richards(1.5)


def test_a_link_that_cannot_be_restored_or_pickled_says_so(monkeypatch):
    module = types.ModuleType("settings")
    module.RATE = 0.123
    monkeypatch.setitem(sys.modules, "settings", module)
    saved = pickle.dumps(jg.Link(lambda eta: eta * module.RATE))
    module.RATE = 0.456
    with pytest.raises(pickle.UnpicklingError, match="no longer computes"):
        pickle.loads(saved)
    lock = threading.Lock()
    link = resolve(lambda eta: eta * 0.789 + lock.locked())
    assert copy.deepcopy(link)(1.0) == 0.789
    with pytest.raises(pickle.PicklingError, match="lock"):
        pickle.dumps(link)


def backwards():
    function = jax.custom_vjp(jnp.exp)
    function.defvjp(lambda x: (jnp.exp(x), x), lambda x, g: (g * jnp.exp(x),))
    return function


@pytest.mark.parametrize(
    ("link", "message"),
    [
        (lambda eta: 1 / (1 + np.exp(-eta)), "jax.numpy"),
        (lambda eta: math.exp(eta), "jax.numpy"),
        (lambda eta: special.expit(eta), "jax.numpy"),
        (lambda eta: eta if eta > 0 else 0.0, "jnp.where"),
        (lambda eta, m: eta**m, "missing a required argument: 'm'"),
        (jg.Link(lambda eta: eta, parameters={"m": 2}), "unexpected keyword argument 'm'"),
        (lambda eta: eta * undefined, "NameError"),  # noqa: F821
        (lambda eta: eta[:, None], "one eta at a time"),
        (lambda eta: eta * jnp.ones(3), r"shape \(3,\)"),
        (lambda eta: (eta, eta), "must return one number"),
        (lambda eta: None, "returns nothing"),
        (lambda eta: eta > 0, "not bool"),
        (jg.Link(jnp.exp, log_probs=lambda eta: eta), "log_probs must return a pair"),
        (backwards(), "custom_jvp"),
        (lambda eta: jax.pure_callback(np.exp, jax.ShapeDtypeStruct((), eta.dtype), eta), "callback"),
        ("logistic", "Unknown link"),
    ],
)
def test_an_unusable_function_is_told_what_to_change(link, message):
    with pytest.raises(ValueError, match=message):
        resolve(link)


@pytest.mark.parametrize(
    "parameters",
    [
        {"m": (0, 1, 2)},
        {"m": (1, 2, 0)},
        {"m": np.nan},
        {"m": "2"},
        {"m": (1, 0, 2, 3)},
        ["m"],
        [("m", 1), ("m", 2)],
    ],
)
def test_bad_parameters_are_refused(parameters):
    with pytest.raises(ValueError, match="m"):
        jg.Link(jnp.exp, parameters=parameters)


def test_parameters_in_every_form():
    wanted = (jg.Parameter("m", 2.0, 1.0),)
    for given in ({"m": (2, 1, None)}, {"m": (2, 1)}, jg.Parameter("m", 2, 1), [jg.Parameter("m", 2, 1)]):
        assert jg.Link(jnp.exp, parameters=given).parameters == wanted
    with pytest.raises(ValueError, match="no parameter 'q'"):
        skewed().fix(q=1)
    with pytest.raises(ValueError, match=r"from 0\.05 to 20"):
        jg.fit_glm(np.ones((2, 1)), [0, 1], link=skewed().fix(power=30))


def test_a_parameter_is_estimated_jointly(data):
    fit = jg.glm("y ~ a + b", data, link=skewed())
    X, y = np.column_stack([np.ones(500), data.a, data.b]), data.y.to_numpy()

    def mean(x):
        return special.expit(X @ x[:3]) ** x[3]

    def deviance(x):
        return -np.log(np.where(y, mean(x), 1 - mean(x))).sum() if x[3] > 0 else np.inf

    best = optimize.minimize(
        deviance, [0, 2, -1, 1], method="Nelder-Mead", tol=1e-11, options={"maxfev": 9000}
    )
    assert_close([*fit.coef, fit.link_params["power"], fit.loglik], [*best.x, -best.fun], 1e-5)
    slopes = np.array([(mean(best.x + step) - mean(best.x - step)) / 2e-6 for step in 1e-6 * np.eye(4)])
    information = slopes / (mean(best.x) * (1 - mean(best.x))) @ slopes.T
    assert_close([*fit.se, fit.link_se["power"]], np.sqrt(np.diag(np.linalg.inv(information))), 1e-4)
    assert fit.n_parameters == 4

    draws = fit.simulate(400, link_params={"power": 2.0})
    assert abs(draws.mean() - mean([*fit.coef, 2.0]).mean()) < 0.003
    with pytest.raises(ValueError, match="power"):
        jg.lasso("y ~ .", data, link=skewed())


@pytest.mark.slow
def test_a_batch_of_parameters_in_the_lasso_and_in_stepwise_selection(data):
    X, y, powers = data[["a", "b", "noise"]].to_numpy(), data.y.to_numpy(), np.array([[0.5], [2.0]])
    link, design = skewed().fix(power=powers[:, 0]), np.column_stack([np.ones(500), X])

    def gradient(coef):
        base = special.expit(np.nan_to_num(coef) @ design.T)
        return (y - base**powers) / (1 - base**powers) * powers * (1 - base) @ design / 500

    coef = jg.fit_lasso(X, y, link=link, lambdas=[0.05], folds=3).coef
    assert (coef[:, 3] == 0).all()
    assert_close(gradient(coef)[:, 1:3], 0.05 * X.std(0)[:2] * np.sign(coef[:, 1:3]), 1e-3)
    chosen = jg.fit_stepwise(design, y, link=link)
    assert chosen.selected[:, :2].all() and np.abs(gradient(chosen.coef)[:, :3]).max() < 1e-8


@pytest.mark.parametrize(
    ("link", "concave", "direction", "problem"),
    [
        ("cloglog", True, "increasing", None),
        (jg.links.richards(1.42), True, "increasing", None),
        (lambda eta: 0.5 - jnp.arctan(eta) / jnp.pi, False, "decreasing", None),
        (lambda eta: jnp.clip(jax.nn.sigmoid(eta), 1e-7, 1 - 1e-7), True, "increasing", "-16.1 to 16.1"),
        (lambda eta: 1.2 * jnp.exp(-(eta**2)), False, "not monotone", "leaves the family's range"),
        (
            lambda eta: jax.nn.sigmoid(eta + jax.lax.stop_gradient(eta / 10)),
            True,
            "increasing",
            "disagrees with its values",
        ),
    ],
)
def test_check_link(link, concave, direction, problem):
    check = jg.check_link(link)
    assert (check.log_concave, check.direction) == (concave, direction)
    assert any(problem in text for text in check.problems) if problem else not check.problems
    assert check.range == pytest.approx((0, 1.2 if direction == "not monotone" else 1), abs=1e-9)


def test_check_link_finds_where_a_plain_formula_loses_its_digits():
    """1 - p is below 1e-10 from eta = 3.14, and p from eta = -23."""
    check = jg.check_link(lambda eta: 1 - jnp.exp(-jnp.exp(eta)))
    low, high = check.accurate.loc["first"]
    assert -26 < low < -21 and 3 < high < 3.4 and check.log_concave
    assert "log_probs" in str(check)


def test_goodness_of_link_is_the_test_of_added_variables(data):
    fit = jg.glm("y ~ a + b", data)
    eta = fit.predict(type="link")
    wider = data.assign(square=eta**2, up=eta**2 * (eta > 0), down=eta**2 * (eta < 0))
    gains = [
        2 * (jg.glm(f"y ~ a + b + {terms}", wider).loglik - fit.loglik)
        for terms in ("square + I(0 * a)", "up + down")
    ]
    found = jg.goodness_of_link(fit)
    assert_close(found.statistic, gains, 1e-7)
    assert_close(found.p_value, special.chdtrc([1, 2], gains), 1e-7)


@pytest.mark.slow
def test_a_learnt_link_follows_the_truth_and_shrinks_to_the_logit():
    generator = np.random.default_rng(0)
    table = pd.DataFrame(generator.normal(size=(4000, 2)), columns=["a", "b"])
    for name, bent in (("cloglog", True), ("logit", False)):
        truth = resolve(name)(table.a + 0.7 * table.b)
        y = generator.random(4000) < truth
        learnt = jg.learn_link("y ~ a + b", table.assign(y=y))
        p = learnt.predict()
        assert_close(learnt.loglik, np.log(np.where(y, p, 1 - p)).sum(), 1e-10)
        assert np.abs(p - truth).mean() < 0.015 and (np.diff(learnt.link(np.linspace(-9, 9, 99))) >= 0).all()
        assert learnt.aic < learnt.logit.aic - 20 if bent else learnt.edf < 4.5
    assert_close(jg.links.spline([0, 0, 0], 1, 2)(ETA), special.expit(ETA), 1e-13)
    with pytest.raises(ValueError, match="Separation"):
        jg.learn_link("y ~ a + b", table.assign(y=table.a > 0))


@pytest.mark.slow
def test_a_link_is_learnt_with_random_effects():
    rng = np.random.default_rng(4)
    table = pd.DataFrame({"a": rng.normal(size=3000), "b": rng.normal(size=3000), "g": np.arange(3000) % 60})
    eta = 1.2 * table.a + 0.6 * table.b + rng.normal(0, 0.6, 60)[table.g]
    truth = jg.links.loglog(eta)
    table["y"] = rng.random(3000) < truth
    formula = "y ~ a + b + (1 | g)"
    learnt = jg.learn_link(formula, table, pieces=5)
    assert learnt.aic < learnt.logit.aic - 10
    assert np.abs(learnt.predict() - truth).mean() < np.abs(learnt.logit.fitted - truth).mean()
    assert abs(learnt.coef["a"] / learnt.coef["b"] - 2) < 0.3

    # With the link held there, the ordinary fit finds the same optimum, and smaller errors.
    held = jg.glmm(formula, table, link=replace(learnt.link, uncertainty=None), n_agq=1)
    np.testing.assert_allclose([*learnt.coef, *learnt.re_sd["g"]], held.parameters, 1e-3)
    np.testing.assert_allclose(learnt.loglik, held.loglik, 1e-8)
    np.testing.assert_allclose(learnt.predict(), held.fitted, 0, 1e-3)
    assert (learnt.se > held.se).all() and "sd((Intercept) | g)" in learnt.summary()
