"""scikit-learn estimators for the GLM and the cross-validated lasso. They need the `sklearn` extra.

After `fit`, `result_` holds the full result, with its summary, intervals and `save`.
"""

from dataclasses import dataclass, field
from typing import Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

try:
    from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
    from sklearn.model_selection import BaseCrossValidator, check_cv
    from sklearn.utils import Tags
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
from .results.fit import Fit, estimates_of
from .results.regression import fit_glm
from .selection.folds import Randomness
from .selection.lasso import LassoFit, fit_lasso
from .selection.lasso.checks import PenaltyFactors

__all__ = ["GLMClassifier", "GLMRegressor", "LassoClassifier", "LassoRegressor"]


class _Estimator(BaseEstimator):
    """One half of a subclass reads the outcome, and the other half fits."""

    def __reduce__(self) -> tuple[object, ...]:
        return *stamped(object.__new__, type(self)), self.__getstate__()  # `link` can hold bytecode

    def _fit(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike, **others: ArrayLike) -> Self:
        require_one_order({"X": X, "y": y, "sample_weight": sample_weight, **others})
        X, y = self._read(X, y)
        weights = None if sample_weight is None else by_rows(sample_weight, "sample_weight", len(X))
        if np.ndim(weights) > 1:
            raise ValueError(f"sample_weight must have shape ({len(X)},), not {np.shape(weights)}.")
        if weights is not None and not weights.any():
            raise ValueError("sample_weight is zero in every row.")
        classifies = isinstance(self, _Classifier)
        self.result_, coef = self._solve(X, self._codes(y, weights) if classifies else y, weights, **others)
        self.intercept_ = coef[:1] if classifies else coef[0]
        self.coef_ = coef[None, 1:] if classifies else coef[1:]
        return self

    def _named(self, X: np.ndarray) -> pd.DataFrame:
        names = getattr(self, "feature_names_in_", [f"x{j}" for j in range(X.shape[1])])
        return pd.DataFrame(X, columns=names, copy=False)

    def _checked(self, X: ArrayLike) -> np.ndarray:
        check_is_fitted(self, "result_")
        return validate_data(self, X, reset=False, dtype=np.float64)


class _Classifier(ClassifierMixin, _Estimator):
    family = "binomial"

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        return tags

    def _read(self, X: ArrayLike, y: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
        X, y = validate_data(self, X, y, dtype=np.float64, ensure_min_samples=2)
        check_classification_targets(y)
        kind = type_of_target(y, input_name="y")
        if kind != "binary":
            raise ValueError(
                f"Only binary classification is supported. The type of the target is {kind}: "
                "wrap the estimator in OneVsRestClassifier."
            )
        return X, y

    def _codes(self, y: np.ndarray, weights: np.ndarray | None) -> np.ndarray:
        self.classes_, codes = np.unique(y, return_inverse=True)
        if len(np.unique(codes if weights is None else codes[weights != 0])) < 2:
            raise ValueError("y has only one class; a classifier needs two.")
        return codes

    def predict_proba(self, X: ArrayLike) -> np.ndarray:
        """Predict each class's probability.

        Args:
            X: the predictors (n, p), as in `fit`.

        Returns:
            An array (n, 2), with a column for each of `classes_`.
        """
        # Under a log or identity link, new rows can fall outside 0 to 1.
        second = np.clip(self._mean(self._checked(X)), 0, 1)
        return np.column_stack([1 - second, second])

    def predict(self, X: ArrayLike) -> np.ndarray:
        """Predict the likelier class.

        Args:
            X: the predictors (n, p), as in `fit`.

        Returns:
            One of `classes_` for each row.
        """
        second = self.predict_proba(X).argmax(1)
        return self.classes_[second]


class _Regressor(RegressorMixin, _Estimator):
    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.positive_only = families.resolve(self.family).range[0] == 0
        return tags

    def _read(self, X: ArrayLike, y: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
        return validate_data(self, X, y, dtype=np.float64, y_numeric=True, ensure_min_samples=2)

    def predict(self, X: ArrayLike) -> np.ndarray:
        """Predict the mean.

        Args:
            X: the predictors (n, p), as in `fit`.

        Returns:
            A value for each row.
        """
        return self._mean(self._checked(X))


@dataclass(eq=False, repr=False, kw_only=True)
class _GLM(_Estimator):
    fit_intercept: bool = True

    def fit(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike = None) -> Self:
        """Fit the model.

        Args:
            X: the predictors (n, p), without an intercept.
            y: the outcomes (n,).
            sample_weight: a weight for each row.

        Returns:
            This estimator, with `coef_`, `intercept_` and the full `result_`.
        """
        return self._fit(X, y, sample_weight)

    def _solve(self, X: np.ndarray, y: np.ndarray, weights: ArrayLike) -> tuple[Fit, np.ndarray]:
        design = self._named(X)
        if self.fit_intercept:
            design.insert(0, INTERCEPT, 1.0, allow_duplicates=True)
        fit = fit_glm(design, y, self.family, self.link, weights=weights, firth=getattr(self, "firth", False))
        coef = np.where(fit.aliased, 0.0, fit.coef)
        return fit, coef if self.fit_intercept else np.append(0.0, coef)

    def _mean(self, X: np.ndarray) -> np.ndarray:
        # scikit-learn needs a number even where the training rows do not determine one.
        fit = estimates_of(self.result_, "predict")
        rows = prediction.rows_of(fit.model, np.insert(X, 0, 1.0, 1) if self.fit_intercept else X)
        return prediction.means(fit, prediction.linear(fit.raw, rows)).value[0]


@dataclass(eq=False, repr=False, kw_only=True)
class _Lasso(_Estimator):
    l1_ratio: ArrayLike = 1.0
    cv: int | BaseCrossValidator = 5
    at: str | float = "min"
    measure: str = "deviance"
    lambdas: ArrayLike | None = None
    penalty_factors: PenaltyFactors = None
    standardize: bool = True
    random_state: Randomness | np.random.RandomState = 0

    def fit(
        self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike = None, groups: ArrayLike = None
    ) -> Self:
        """Fit the path, and choose `lambda_` and `l1_ratio_`.

        Args:
            X: the predictors (n, p), without an intercept.
            y: the outcomes (n,).
            sample_weight: a weight for each row.
            groups: a label for each row. The rows of a group stay in one fold.

        Returns:
            This estimator, with `coef_`, `intercept_` and the full `result_`.
        """
        return self._fit(X, y, sample_weight, groups=groups)

    def _solve(
        self, X: np.ndarray, y: np.ndarray, weights: ArrayLike, groups: ArrayLike
    ) -> tuple[LassoFit, np.ndarray]:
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
        self.lambda_ = fit.lambda_at(self.at)
        self.l1_ratio_ = fit.alpha
        return fit, fit.coef_at(self.at)

    def _folds(self, X: np.ndarray, y: np.ndarray, groups: ArrayLike) -> np.ndarray:
        """A splitter's test sets as a label for each row."""
        folds = np.zeros(len(X), int)
        splitter = check_cv(self.cv, y, classifier=isinstance(self, _Classifier))
        for fold, (train, test) in enumerate(splitter.split(X, y, groups), 1):
            if folds[test].any() or len(np.union1d(train, test)) < len(X):
                raise ValueError("cv must test each row once and train on all the others, as KFold does.")
            folds[test] = fold
        if not folds.all():
            raise ValueError(f"cv never tests row {folds.argmin()}: it must test each row once.")
        return folds

    def _mean(self, X: np.ndarray) -> np.ndarray:
        return self.result_.predict(X, at=self.lambda_)


@dataclass(eq=False, repr=False)
class GLMClassifier(_Classifier, _GLM):
    """A binomial GLM of two classes.

    Args:
        link: a name, an inverse link or a `Link`.
        fit_intercept: whether to add an intercept to X.
        firth: whether to use Firth's penalty, which keeps the coefficients finite under separation.
    """

    link: LinkLike = "logit"
    firth: bool = field(default=False, kw_only=True)


@dataclass(eq=False, repr=False)
class GLMRegressor(_Regressor, _GLM):
    """A GLM of any family.

    Args:
        family: a name as in `glm`, or a `Family`.
        link: a name, an inverse link or a `Link`. The default is the family's.
        fit_intercept: whether to add an intercept to X.
    """

    family: str | families.Family = "gaussian"
    link: LinkLike | None = None


@dataclass(eq=False, repr=False)
class LassoClassifier(_Classifier, _Lasso):
    """A binomial lasso or elastic net, at the lambda that cross-validation chooses.

    Args:
        link: a name, an inverse link or a `Link`.
        l1_ratio: `fit_lasso`'s alpha, from 0 (ridge) to 1 (lasso); or several, of which the best is chosen.
        cv: a number of folds, or a splitter that tests each row once.
        at: the lambda to predict at: "min", "1se" or a number.
        measure: what scores a fold, as in `fit_lasso`.
        lambdas: the penalties to fit, in place of the default sequence.
        penalty_factors: each column's share of the penalty, as in `fit_lasso`.
        standardize: whether the penalty applies to standardised columns.
        random_state: what draws the folds: a whole number, a JAX key, a NumPy generator or None.
    """

    link: LinkLike = "logit"


@dataclass(eq=False, repr=False)
class LassoRegressor(_Regressor, _Lasso):
    """A lasso or elastic net for a number, at the lambda that cross-validation chooses.

    Args:
        family: "gaussian", "poisson" or "gamma".
        link: a name, an inverse link or a `Link`. The default is the family's.
        l1_ratio: `fit_lasso`'s alpha, from 0 (ridge) to 1 (lasso); or several, of which the best is chosen.
        cv: a number of folds, or a splitter that tests each row once.
        at: the lambda to predict at: "min", "1se" or a number.
        measure: what scores a fold, as in `fit_lasso`.
        lambdas: the penalties to fit, in place of the default sequence.
        penalty_factors: each column's share of the penalty, as in `fit_lasso`.
        standardize: whether the penalty applies to standardised columns.
        random_state: what draws the folds: a whole number, a JAX key, a NumPy generator or None.
    """

    family: str = "gaussian"
    link: LinkLike | None = None
