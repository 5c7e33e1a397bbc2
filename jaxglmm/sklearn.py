"""scikit-learn estimators for the GLM and the cross-validated lasso. They need the `sklearn` extra.

After `fit`, `result_` holds the full result, with its summary, intervals and `save`.
"""

from typing import Any, Self

import numpy as np
import pandas as pd

try:
    from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
    from sklearn.model_selection import check_cv
    from sklearn.utils.multiclass import check_classification_targets, type_of_target
    from sklearn.utils.validation import check_is_fitted, validate_data
except ImportError as error:
    raise ImportError("jaxglmm.sklearn needs scikit-learn: pip install 'jaxglmm[sklearn]'.") from error

from . import families
from .design.labels import require_one_order
from .design.matrix import INTERCEPT
from .inference import prediction
from .links import LinkLike
from .model.checks import by_rows
from .pickling import stamped
from .results.regression import fit_glm
from .selection.lasso import fit_lasso

__all__ = ["GLMClassifier", "GLMRegressor", "LassoClassifier", "LassoRegressor"]


class _Estimator(BaseEstimator):
    """One half of a subclass reads the outcome, and the other half fits."""

    def __reduce__(self) -> tuple[Any, ...]:
        return *stamped(object.__new__, type(self)), self.__getstate__()  # `link` can hold bytecode

    def _fit(self, X: np.ndarray, y: np.ndarray, sample_weight: Any, **options: Any) -> Self:
        weights = None if sample_weight is None else by_rows(sample_weight, "sample_weight", len(X))
        if np.ndim(weights) > 1:
            raise ValueError(f"sample_weight must have shape ({len(X)},), not {np.shape(weights)}.")
        if weights is not None and not weights.any():
            raise ValueError("sample_weight is zero in every row.")
        self.result_, coef = self._solve(X, self._outcome(y, weights), weights, **options)
        self.intercept_, self.coef_ = (
            (coef[:1], coef[None, 1:]) if hasattr(self, "classes_") else (coef[0], coef[1:])
        )
        return self

    def _named(self, X: np.ndarray) -> pd.DataFrame:
        names = getattr(self, "feature_names_in_", [f"x{j}" for j in range(X.shape[1])])
        return pd.DataFrame(X, columns=names, copy=False)

    def _checked(self, X: Any) -> np.ndarray:
        check_is_fitted(self, "result_")
        return validate_data(self, X, reset=False, dtype=np.float64)


class _Classifier(ClassifierMixin, _Estimator):
    family = "binomial"

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        return tags

    def _read(self, X: Any, y: Any) -> tuple[np.ndarray, np.ndarray]:
        X, y = validate_data(self, X, y, dtype=np.float64, ensure_min_samples=2)
        check_classification_targets(y)
        if (kind := type_of_target(y, input_name="y")) != "binary":
            raise ValueError(
                f"Only binary classification is supported. The type of the target is {kind}: "
                "wrap the estimator in OneVsRestClassifier."
            )
        return X, y

    def _outcome(self, y: np.ndarray, weights: np.ndarray | None) -> np.ndarray:
        self.classes_, codes = np.unique(y, return_inverse=True)
        if len(np.unique(codes if weights is None else codes[weights != 0])) < 2:
            raise ValueError("y has only one class; a classifier needs two.")
        return codes

    def predict_proba(self, X: Any) -> np.ndarray:
        """A column for each of `classes_`."""
        # Under a log or identity link, new rows can fall outside 0 to 1.
        second = np.clip(self._mean(self._checked(X)), 0, 1)
        return np.column_stack([1 - second, second])

    def predict(self, X: Any) -> np.ndarray:
        second = self.predict_proba(X).argmax(1)
        return self.classes_[second]


class _Regressor(RegressorMixin, _Estimator):
    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.positive_only = families.resolve(self.family).range[0] == 0
        return tags

    def _read(self, X: Any, y: Any) -> tuple[np.ndarray, np.ndarray]:
        return validate_data(self, X, y, dtype=np.float64, y_numeric=True, ensure_min_samples=2)

    def _outcome(self, y: np.ndarray, weights: np.ndarray | None) -> np.ndarray:
        return y

    def predict(self, X: Any) -> np.ndarray:
        """The mean."""
        return self._mean(self._checked(X))


class _GLM(_Estimator):
    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        require_one_order({"X": X, "y": y, "sample_weight": sample_weight})
        X, y = self._read(X, y)
        return self._fit(X, y, sample_weight)

    def _solve(self, X: np.ndarray, y: np.ndarray, weights: Any) -> tuple[Any, np.ndarray]:
        design = self._named(X)
        if self.fit_intercept:
            design.insert(0, INTERCEPT, 1.0, allow_duplicates=True)
        fit = fit_glm(design, y, self.family, self.link, weights=weights, firth=getattr(self, "firth", False))
        coef = np.where(fit.aliased, 0.0, fit.coef)
        return fit, coef if self.fit_intercept else np.append(0.0, coef)

    def _mean(self, X: np.ndarray) -> np.ndarray:
        # scikit-learn needs a number even where the training rows do not determine one.
        fit = self.result_._estimates
        rows = prediction.rows_of(fit.model, np.insert(X, 0, 1.0, 1) if self.fit_intercept else X)
        return prediction.means(fit, prediction.linear(fit.raw, rows)).value[0]


class _Lasso(_Estimator):
    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """The rows of each of the `groups` stay in one fold."""
        require_one_order({"X": X, "y": y, "sample_weight": sample_weight, "groups": groups})
        X, y = self._read(X, y)
        return self._fit(X, y, sample_weight, groups=groups)

    def _solve(self, X: np.ndarray, y: np.ndarray, weights: Any, groups: Any) -> tuple[Any, np.ndarray]:
        drawn = isinstance(self.cv, int | np.integer)
        seed = self.random_state
        fit = fit_lasso(
            self._named(X),
            y,
            self.family,
            self.link,
            folds=self.cv if drawn else self._folds(X, y, groups),
            groups=groups if drawn else None,
            weights=weights,
            alpha=self.l1_ratio,
            lambdas=self.lambdas,
            measure=self.measure,
            penalty_factors=self.penalty_factors,
            standardize=self.standardize,
            seed=seed.randint(2**31) if isinstance(seed, np.random.RandomState) else seed,
        )
        coef = fit.coef_at(self.at)
        self.lambda_ = {"min": fit.lambda_min, "1se": fit.lambda_1se}.get(self.at, self.at)
        self.l1_ratio_ = fit.alpha
        return fit, coef

    def _folds(self, X: np.ndarray, y: np.ndarray, groups: Any) -> np.ndarray:
        """A splitter's test sets as a label for each row."""
        folds, splitter = np.zeros(len(X), int), check_cv(self.cv, y, classifier=hasattr(self, "classes_"))
        for fold, (train, test) in enumerate(splitter.split(X, y, groups), 1):
            if folds[test].any() or len(np.union1d(train, test)) < len(X):
                raise ValueError("cv must test each row once and train on all the others, as KFold does.")
            folds[test] = fold
        if not folds.all():
            raise ValueError(f"cv never tests row {folds.argmin()}: it must test each row once.")
        return folds

    def _mean(self, X: np.ndarray) -> np.ndarray:
        return self.result_.predict(X, at=self.lambda_)


class GLMClassifier(_Classifier, _GLM):
    """A binomial GLM of two classes. With `firth`, the coefficients stay finite under separation."""

    def __init__(self, link: LinkLike = "logit", *, fit_intercept: bool = True, firth: bool = False) -> None:
        self.link, self.fit_intercept, self.firth = link, fit_intercept, firth


class GLMRegressor(_Regressor, _GLM):
    """A GLM of any family, by default with its usual link."""

    def __init__(
        self, family: str = "gaussian", link: LinkLike | None = None, *, fit_intercept: bool = True
    ) -> None:
        self.family, self.link, self.fit_intercept = family, link, fit_intercept


class LassoClassifier(_Classifier, _Lasso):
    """A binomial lasso or elastic net, at the lambda ("min" or "1se") that cross-validation chooses.

    `cv` is a number of folds or a splitter. `l1_ratio` is `fit_lasso`'s alpha: a number, or several to try.
    """

    def __init__(
        self,
        link: LinkLike = "logit",
        *,
        l1_ratio: Any = 1.0,
        cv: Any = 5,
        at: str | float = "min",
        measure: str = "deviance",
        lambdas: Any = None,
        penalty_factors: Any = None,
        standardize: bool = True,
        random_state: Any = 0,
    ) -> None:
        self.link, self.l1_ratio, self.cv, self.at, self.measure = link, l1_ratio, cv, at, measure
        self.lambdas, self.penalty_factors = lambdas, penalty_factors
        self.standardize, self.random_state = standardize, random_state


class LassoRegressor(_Regressor, _Lasso):
    """`LassoClassifier` for the Gaussian, Poisson and Gamma families."""

    def __init__(
        self,
        family: str = "gaussian",
        link: LinkLike | None = None,
        *,
        l1_ratio: Any = 1.0,
        cv: Any = 5,
        at: str | float = "min",
        measure: str = "deviance",
        lambdas: Any = None,
        penalty_factors: Any = None,
        standardize: bool = True,
        random_state: Any = 0,
    ) -> None:
        self.family, self.link, self.l1_ratio, self.cv, self.at = family, link, l1_ratio, cv, at
        self.measure, self.lambdas, self.penalty_factors = measure, lambdas, penalty_factors
        self.standardize, self.random_state = standardize, random_state
