"""scikit-learn's own checks. They compile a kernel for each of many shapes, so they run apart from tests/."""

import pytest
from sklearn.utils.estimator_checks import parametrize_with_checks

from jaxglmm.sklearn import GLMClassifier, GLMRegressor, LassoClassifier, LassoRegressor


@pytest.mark.filterwarnings("ignore::jaxglmm.FitWarning", "ignore:.*could not estimate")
@parametrize_with_checks([GLMClassifier(), GLMRegressor(), LassoClassifier(), LassoRegressor()])
def test_estimator(estimator, check):
    check(estimator)
