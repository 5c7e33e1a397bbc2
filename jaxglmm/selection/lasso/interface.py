"""`lasso` and `fit_lasso`."""

from collections.abc import Sequence
from concurrent.futures import Executor
from dataclasses import replace

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from ...design import Frame, build
from ...design.matrix import INTERCEPT
from ...families import Family
from ...inference.estimates import STATUS_NAMES
from ...links import LinkLike
from ...model.checks import column_names, label_codes
from ...model.inputs import Inputs, check_likelihood, inputs_of, matched_inputs, read_matrix
from ...runtime import takes_executor
from ..folds import Randomness, as_split_labels
from . import checks
from .checks import TOLERANCE, LassoOptions, PenaltyFactors
from .paths import fit_paths
from .problem import NARROW
from .result import LassoFit, best_of, warn

_NARROW_TOLERANCE = 1e-9


def lasso(
    formula: str,
    data: object,
    family: str | Family = "binomial",
    link: LinkLike | None = None,
    *,
    folds: int | str | ArrayLike | None = 10,
    lambdas: ArrayLike | None = None,
    alpha: ArrayLike = 1.0,
    measure: str = "deviance",
    groups: ArrayLike | None = None,
    weights: ArrayLike | None = None,
    offset: ArrayLike | None = None,
    penalty_factors: PenaltyFactors = None,
    n_lambda: int = 100,
    lambda_min_ratio: float | None = None,
    standardize: bool = True,
    seed: Randomness = 0,
    tolerance: float | None = None,
) -> LassoFit:
    """Fit a lasso, elastic net or ridge along a path of penalties, and choose one by cross-validation.

    Args:
        formula: such as "y ~ x + f", with an intercept and no random effects.
        data: a pandas or polars table, or a dict of columns. Rows with a missing value are left out.
        family: "binomial", "poisson", "gaussian" or "gamma".
        link: a name, an inverse link or a `Link` whose parameters are held. The default is the family's.
        folds: how many folds to draw, stratified by the outcome; or each row's fold, as a column's name or
            an array of labels; or None for the path alone.
        lambdas: the penalties to fit, in place of the default sequence.
        alpha: from 0 (ridge) to 1 (lasso). Of a list, cross-validation chooses the best.
        measure: what scores a fold: "deviance", "mse" or "mae", or for a binomial "error" or "auc".
        groups: a column's name or a label for each row. Drawn folds keep each group together.
        weights: a column's name, or a value for each row.
        offset: the same, to add to the linear predictor.
        penalty_factors: each column's share of the penalty, or a mapping from columns or terms to theirs.
            0 keeps one in, and infinity keeps it out.
        n_lambda: the most points of the default sequence.
        lambda_min_ratio: its last lambda over its first: 1e-4, or 0.01 with more columns than rows.
        standardize: whether the penalty applies to standardised columns, or else on the data's scale.
        seed: a whole number or a JAX key, for the drawing of folds.
        tolerance: the violation of the optimality conditions to allow: 2e-5, or 1e-9 below 128 predictors.

    Returns:
        The path and its scores. It warns unless its status is "converged".
    """
    labelled = {"folds": folds, "groups": groups}
    extra = [source for source in labelled.values() if isinstance(source, str)]
    frame = build(formula, data, weights=weights, offset=offset, extra=extra)
    checks.check_formula(frame)
    rows = frame.labels.or_those_of(labelled)

    def by_row(source: str | ArrayLike, name: str) -> np.ndarray:
        if isinstance(source, str):
            return frame.extra[source]
        if np.ndim(source) > 1:
            raise ValueError(f"{name} must hold one label a row. For a batch, use fit_lasso().")
        matched = np.asarray(rows.match(source, name))
        label_codes(matched, name, len(frame.rows))
        return matched

    fold_names = ()
    if isinstance(folds, str) or np.ndim(folds) > 0:
        codes, fold_names = pd.factorize(by_row(folds, "folds"), sort=True)
        folds = codes + 1
    inputs = inputs_of(frame, check_likelihood(family, link), X=frame.X[:, 1:])
    if tolerance is None:
        tolerance = _NARROW_TOLERANCE if inputs.p < NARROW else TOLERANCE
    options = LassoOptions(
        alpha, lambdas, n_lambda, lambda_min_ratio, penalty_factors, standardize, measure, tolerance
    )
    groups = None if groups is None else by_row(groups, "groups")
    return fit_penalised(inputs, frame.spec.columns[1:], options, folds, groups, seed, frame, fold_names)


@takes_executor
def fit_lasso(
    X: ArrayLike,
    y: ArrayLike,
    family: str | Family = "binomial",
    link: LinkLike | None = None,
    *,
    folds: int | ArrayLike | None = None,
    lambdas: ArrayLike | None = None,
    alpha: ArrayLike = 1.0,
    measure: str = "deviance",
    groups: ArrayLike | None = None,
    weights: ArrayLike | None = None,
    offset: ArrayLike | None = None,
    trials: ArrayLike | None = None,
    penalty_factors: PenaltyFactors = None,
    n_lambda: int = 100,
    lambda_min_ratio: float | None = None,
    standardize: bool = True,
    seed: Randomness = 0,
    tolerance: float = TOLERANCE,
    executor: Executor | None = None,
) -> LassoFit:
    """`lasso` on arrays, any of which may have a leading batch axis.

    Args:
        X: the predictors (n, p), to which the intercept is added.
        y: the responses (n,). With `trials`, numbers of successes.
        family: as in `lasso`.
        link: as in `lasso`. Its parameters may have a value for each member.
        folds: None for the paths alone, a count, or labels 1, 2, ... of shape (n,) or (B, n). A 0, as
            `draw_splits` gives, leaves a row out of that member. One that may be a fold is refused.
        lambdas: as in `lasso`.
        alpha: as in `lasso`.
        measure: as in `lasso`.
        groups: a label for each row. Drawn folds keep each group together.
        weights: a weight for each row.
        offset: what each row adds to the linear predictor.
        trials: each row's number of trials, in the binomial family.
        penalty_factors: as in `lasso`.
        n_lambda: as in `lasso`.
        lambda_min_ratio: as in `lasso`.
        standardize: as in `lasso`.
        seed: as in `lasso`.
        tolerance: the violation of the optimality conditions to allow.
        executor: where to run a batch's members.

    Returns:
        One path, or a batch if any array had a batch axis.
    """
    vectors = {"y": y, "weights": weights, "offset": offset, "trials": trials}
    matrix, rows = read_matrix(X, vectors | {"folds": folds, "groups": groups})
    inputs = matched_inputs(check_likelihood(family, link), matrix, rows, vectors)
    options = LassoOptions(
        alpha, lambdas, n_lambda, lambda_min_ratio, penalty_factors, standardize, measure, tolerance
    )
    folds = rows.match(folds, "folds")
    groups = rows.match(groups, "groups")
    return fit_penalised(inputs, column_names(X, inputs.p), options, folds, groups, seed)


def fit_penalised(
    inputs: Inputs,
    columns: tuple[str, ...],
    options: LassoOptions,
    folds: ArrayLike | None,
    groups: ArrayLike | None = None,
    seed: Randomness = 0,
    frame: Frame | None = None,
    fold_names: Sequence[object] = (),
) -> LassoFit:
    """The fit of checked inputs. Their X and its `columns` lack the intercept."""
    spec = frame.spec if frame else None
    checks.check_model(inputs.likelihood, options.measure, options.tolerance)
    alphas = checks.check_alphas(options.alpha)
    measure = None if folds is None else options.measure
    if len(alphas) > 1 and measure is None:
        raise ValueError("Choosing between several values of alpha needs folds.")
    factors = checks.check_penalty_factors(options.penalty_factors, columns, spec.terms if spec else ())
    assigned = checks.check_folds(inputs, folds, groups, seed)
    fine = checks.trainable(inputs, assigned, measure, spec.response if spec else "y", fold_names)
    checks.require_variation(inputs.X, assigned.any(0), columns)
    checked = options._replace(alpha=alphas, penalty_factors=factors)
    paths, status = fit_paths(replace(inputs, size=len(assigned)), assigned, fine, checked, measure)
    members = slice(None) if inputs.batched or np.ndim(folds) > 1 else 0
    shared = inputs.likelihood, (INTERCEPT, *columns), spec, measure, inputs.offset is not None
    candidates = []
    for k, alpha in enumerate(alphas):
        by_alpha = [part[:, k] for part in (*paths, STATUS_NAMES.astype(str)[status])]
        arrays = np.full(len(assigned), alpha), *by_alpha, as_split_labels(assigned)
        fit = LassoFit(*shared, *(array[members] for array in arrays))
        candidates.append(replace(fit, n_dropped=frame.n_dropped) if frame else fit)
    return warn(best_of(candidates))
