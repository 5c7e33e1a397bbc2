"""The estimators against scikit-learn's own, and inside its tools. Its full checks are in .ci/."""

import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LassoCV, PoissonRegressor
from sklearn.model_selection import GridSearchCV, KFold, TimeSeriesSplit
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from support import assert_close

from jaxglmm.sklearn import GLMClassifier, GLMRegressor, LassoClassifier, LassoRegressor

rng = np.random.default_rng(0)
X = pd.DataFrame(rng.normal(size=(120, 2)), columns=["age", "dose"])
labels = np.where(rng.logistic(size=120) < X.age, "sick", "healthy")
counts, weights = rng.poisson(np.exp(X.dose)), rng.uniform(0.5, 2, 120)


def test_the_regressor_matches_scikit_learns():
    ours = pickle.loads(pickle.dumps(GLMRegressor("poisson").fit(X, counts, weights)))
    theirs = PoissonRegressor(alpha=0, solver="newton-cholesky", tol=1e-12).fit(X, counts, weights)
    assert_close(ours.coef_, theirs.coef_, 1e-6)
    assert_close(ours.intercept_, theirs.intercept_, 1e-6)
    assert_close(ours.predict(X), theirs.predict(X), 1e-6)
    assert ours.result_.columns == ("(Intercept)", "age", "dose")


def test_the_classifier_solves_the_score_equations():
    ours = GLMClassifier().fit(X, labels, weights)
    gaps = (labels == "sick") - ours.predict_proba(X)[:, 1]
    assert_close((weights * gaps) @ X.assign(one=1), np.zeros(3), 1e-6, floor=1)
    assert ours.coef_.shape == (1, 2) and ours.classes_.tolist() == ["healthy", "sick"]


def test_a_pipeline_in_a_grid_search():
    pipeline = make_pipeline(StandardScaler(), GLMClassifier())
    search = GridSearchCV(
        pipeline, {"glmclassifier__link": ["logit", "probit"]}, scoring="neg_log_loss", cv=3
    )
    probabilities = search.fit(X, labels).predict_proba(X)
    assert len(set(search.cv_results_["mean_test_score"])) == 2
    assert search.predict(X).tolist() == np.where(probabilities[:, 1] > 0.5, "sick", "healthy").tolist()


def test_the_lasso_matches_scikit_learns():
    lambdas = np.geomspace(1, 0.01, 20)
    ours = LassoRegressor(cv=KFold(4), lambdas=lambdas, standardize=False).fit(X, counts)
    theirs = LassoCV(cv=KFold(4), alphas=lambdas, tol=1e-12).fit(X, counts)
    assert_close(ours.lambda_, theirs.alpha_, 1e-12)
    assert_close(ours.coef_, theirs.coef_, 1e-4, floor=1)
    assert_close(ours.predict(X), theirs.predict(X), 1e-4, floor=1)


def test_what_cannot_be_fitted_is_named():
    with pytest.raises(ValueError, match="test each row once"):
        LassoClassifier(cv=TimeSeriesSplit()).fit(X, labels)
    with pytest.raises(ValueError, match="OneVsRestClassifier"):
        GLMClassifier().fit(X, counts)
    with pytest.raises(ValueError, match="sample_weight"):
        GLMRegressor().fit(X, counts, np.ones((2, 120)))
