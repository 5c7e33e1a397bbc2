"""JAX keys, users' families and array link parameters in selection, resplits and scans."""

from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from jax.scipy.stats import norm
from numpy.testing import assert_array_equal
from support import assert_allclose

import jaxglmm as jg
from jaxglmm.sklearn import GLMRegressor, LassoClassifier

pytestmark = pytest.mark.slow

DATA = pd.read_csv(Path(__file__).parent / "data/step_mixed.csv")
X = DATA[["x1", "x2", "x4"]]
NORMAL = jg.Family(lambda y, mean, sigma: norm.logpdf(y, mean, sigma), parameters={"sigma": (1.0, 0, None)})
WEIGHTED = jg.Link(lambda eta, w: jax.nn.sigmoid(w.sum() * eta), parameters={"w": np.ones(2)})
LOGIT = WEIGHTED.fix(w=np.array([0.25, 0.75]))


@pytest.mark.parametrize(
    "draw",
    [
        lambda seed: jg.draw_folds(30, 3, seed=seed),
        lambda seed: jg.draw_splits(30, 2, seed=seed),
        lambda seed: jg.lasso("event ~ x1 + x2", DATA, seed=seed).folds,
        lambda seed: jg.fit_lasso(X, DATA.event, folds=3, seed=seed).folds,
        lambda seed: LassoClassifier(random_state=seed).fit(X, DATA.event).result_.folds,
        lambda seed: jg.resplit("event", DATA, ["x1"], "glm", splits=6, seed=seed).splits,
        lambda seed: jg.scan_link("event ~ x1", DATA, grid={"m": [1, 2]}, splits=2, seed=seed).train,
    ],
)
def test_a_key_is_a_seed(draw):
    assert_array_equal(draw(jax.random.key(7)), draw(7))
    assert (draw(jax.random.key(8)) != draw(7)).any()
    with pytest.raises(ValueError, match="seed must be"):
        draw(1.5)


def test_stepwise_with_a_users_family_counts_its_parameter():
    ours, built_in = (jg.stepwise("x3 ~ x1 + x2 + event", DATA, family) for family in (NORMAL, "gaussian"))
    assert len(ours.history) > 1
    pd.testing.assert_frame_equal(ours.history, built_in.history, rtol=1e-8)


def test_a_batch_of_searches_with_a_users_family():
    design, train = X.assign(one=1.0), np.arange(120) % 3 != np.arange(3)[:, None]
    y = DATA.x3 + DATA.x1
    ours, built_in = (jg.fit_stepwise(design, y, family, weights=train) for family in (NORMAL, "gaussian"))
    assert_allclose(ours.coef, built_in.coef, atol=1e-6)
    squares = (ours.predict() - y.to_numpy()) ** 2 * train
    assert_allclose(ours.family_params["sigma"], np.sqrt(squares.sum(1) / 80), 1e-6)


def test_the_regressor_takes_a_users_family():
    ours = GLMRegressor(NORMAL).fit(X, DATA.x3)
    design = np.column_stack([np.ones(120), X])
    assert_allclose(ours.predict(X), design @ np.linalg.lstsq(design, DATA.x3)[0], atol=1e-6)


def test_a_users_family_is_scanned_by_its_profile_likelihood():
    link = jg.Link(lambda eta, k: eta + k * jnp.tanh(eta), parameters={"k": (0.0, 0, None)})
    data, grid = DATA.assign(y=DATA.x3 + DATA.x1), {"k": [0, 0.5]}
    ours, built_in = (jg.scan_link("y ~ x1", data, link, grid, True, family=f) for f in (NORMAL, "gaussian"))
    assert_allclose(ours.table.loglik, built_in.table.loglik, 1e-8)
    with pytest.raises(ValueError, match="Use refit=True alone"):
        jg.scan_link("y ~ x1", data, link, grid, family=NORMAL)


@pytest.mark.parametrize("method", ["lasso", "stepwise", "glm"])
def test_a_held_array_parameter_in_resplits(method):
    methods = {"plain": method, "held": {"method": method, "link": LOGIT}}
    study = jg.resplit("event", DATA, list(X), methods, splits=3)
    assert_allclose(study.probabilities("held"), study.probabilities("plain"), atol=1e-4)


def test_a_held_array_parameter_may_differ_by_member():
    link = WEIGHTED.fix(w=np.array([[0.5, 0.5], [1.0, 1.0]]))
    found = jg.fit_stepwise(X.assign(one=1.0), DATA.event, link=link)
    assert_allclose(found.coef[0], 2 * found.coef[1], atol=1e-6)
    paths = jg.fit_lasso(X, DATA.event, link=link, folds=3)
    plain = jg.lasso("event ~ x1 + x2 + x4", DATA, link=LOGIT, folds=3)
    assert_allclose(paths[1].predict(X), plain.predict(DATA), atol=1e-3)
    assert_allclose(paths.lambda_at("1se"), [plain.lambda_1se, 2 * plain.lambda_1se], 1e-6)


def test_a_number_is_scanned_beside_a_held_array():
    link = jg.Link(
        lambda eta, w, m: jax.nn.sigmoid(w.sum() * eta) ** m, parameters={"w": np.ones(2), "m": 1.0}
    )
    scan = jg.scan_link("event ~ x1", DATA, link.fix(w=np.array([0.25, 0.75])), {"m": [1, 2]})
    p = jg.glm("event ~ x1", DATA).fitted.to_numpy() ** np.array([[1], [2]])
    assert_allclose(scan.table.loglik, np.log(np.where(DATA.event, p, 1 - p)).sum(1), 1e-7)
    with pytest.raises(ValueError, match=r"Hold the link parameter w with link\.fix"):
        jg.scan_link("event ~ x1", DATA, link, {"m": [1, 2]})


def test_a_free_array_parameter_is_refused_by_name():
    with pytest.raises(ValueError, match="w is an array"):
        jg.scan_link("event ~ x1", DATA, WEIGHTED, {"w": [1, 2]})
    with pytest.raises(ValueError, match="cannot estimate the link parameter w:"):
        jg.lasso("event ~ x1", DATA, link=WEIGHTED)


def test_an_excluded_term_leaves_a_resplits_penalty_as_in_the_lasso():
    options = {"penalty_factors": {"x1": 3, "x2": np.inf}, "lambdas": [0.02]}
    study = jg.resplit("event", DATA, list(X), {"lasso": options}, splits=2)
    assert_allclose(study.coef["lasso"], jg.lasso("event ~ x1 + x2 + x4", DATA, **options).coef, atol=1e-4)
