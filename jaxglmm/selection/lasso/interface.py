"""`lasso` and `fit_lasso`."""

from concurrent.futures import Executor
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ...design import Frame, build
from ...design.matrix import INTERCEPT
from ...families import Family
from ...links import LinkLike
from ...model.checks import column_names, label_codes
from ...model.inputs import Inputs, check_likelihood, inputs_of, matched_inputs, read_matrix
from ...numerics.status import Status
from ...runtime import takes_executor
from ..folds import Seed, as_split_labels
from . import checks
from .paths import PathPlan, Paths, fit_paths
from .problem import NARROW, LassoProblem
from .result import LassoFit, best_of, warn

_TOLERANCE = 2e-5
_SMALL_TOLERANCE = 1e-9


class _Options(NamedTuple):
    alpha: Any
    lambdas: Any
    n_lambda: int
    lambda_min_ratio: float | None
    penalty_factors: Any
    standardize: bool
    measure: str
    seed: Seed
    tolerance: float


def lasso(
    formula: str,
    data: Any,
    family: str | Family = "binomial",
    link: LinkLike | None = None,
    *,
    folds: Any = 10,
    lambdas: Any = None,
    alpha: Any = 1.0,
    measure: str = "deviance",
    groups: Any = None,
    weights: Any = None,
    offset: Any = None,
    penalty_factors: Any = None,
    n_lambda: int = 100,
    lambda_min_ratio: float | None = None,
    standardize: bool = True,
    seed: Seed = 0,
    tolerance: float | None = None,
) -> LassoFit:
    """A cross-validated lasso; an elastic net for `alpha` below 1, and the best of several for a list.

    `folds` is a count, a label a row, or None for the path alone. Drawn folds are stratified and keep
    `groups` together. Labels, `weights` and `offset` are column names or arrays. `penalty_factors` maps
    columns or terms to their share of the penalty, where 0 keeps one in and infinity keeps it out.
    """
    frame = build(
        formula,
        data,
        weights=weights,
        offset=offset,
        extra=[v for v in (folds, groups) if isinstance(v, str)],
    )
    spec, likelihood = frame.spec, check_likelihood(family, link)
    if frame.random:
        raise ValueError(
            f"A penalised fit takes no random effects, and the formula has {frame.random[0].name}."
        )
    if not spec.has_intercept:
        raise ValueError("A penalised fit always has a free intercept: drop the 0 or -1 from the formula.")

    rows = frame.labels.or_those_of({"folds": folds, "groups": groups})

    def by_row(source: Any, name: str) -> np.ndarray:
        if isinstance(source, str):
            return frame.extra[source]
        if np.ndim(source) > 1:
            raise ValueError(f"{name} must hold one label a row. For a batch, use fit_lasso().")
        matched = np.asarray(rows.match(source, name))
        label_codes(matched, name, len(frame.rows))
        return matched

    labels: Any = ()
    if isinstance(folds, str) or np.ndim(folds) > 0:
        codes, labels = pd.factorize(by_row(folds, "folds"), sort=True)
        folds = codes + 1
    inputs = inputs_of(frame, likelihood, X=frame.X[:, 1:])
    if tolerance is None:
        tolerance = _SMALL_TOLERANCE if inputs.p < NARROW else _TOLERANCE
    options = _Options(
        alpha, lambdas, n_lambda, lambda_min_ratio, penalty_factors, standardize, measure, seed, tolerance
    )
    groups = None if groups is None else by_row(groups, "groups")
    return warn(_fit(inputs, spec.columns[1:], folds, groups, options, frame, labels))


@takes_executor
def fit_lasso(
    X: Any,
    y: Any,
    family: str | Family = "binomial",
    link: LinkLike | None = None,
    *,
    folds: Any = None,
    lambdas: Any = None,
    alpha: Any = 1.0,
    measure: str = "deviance",
    groups: Any = None,
    weights: Any = None,
    offset: Any = None,
    trials: Any = None,
    penalty_factors: Any = None,
    n_lambda: int = 100,
    lambda_min_ratio: float | None = None,
    standardize: bool = True,
    seed: Seed = 0,
    tolerance: float = _TOLERANCE,
    executor: Executor | None = None,
) -> LassoFit:
    """`lasso` on arrays, any of which may have a leading batch axis. The intercept is added to X.

    `folds` is None for the paths alone, a count, or labels 1, 2, ... of shape (n,) or (B, n). A 0, as
    `draw_splits` gives, leaves a row out of that member altogether; one that may be a fold is refused.
    """
    vectors = {"y": y, "weights": weights, "offset": offset, "trials": trials}
    matrix, rows = read_matrix(X, vectors | {"folds": folds, "groups": groups})
    inputs = matched_inputs(check_likelihood(family, link), matrix, rows, vectors)
    folds = rows.match(folds, "folds")
    groups = rows.match(groups, "groups")
    columns = column_names(X, inputs.p)
    options = _Options(
        alpha, lambdas, n_lambda, lambda_min_ratio, penalty_factors, standardize, measure, seed, tolerance
    )
    return warn(_fit(inputs, columns, folds, groups, options))


def _fit(
    inputs: Inputs,
    columns: tuple[str, ...],
    folds: Any,
    groups: Any,
    options: _Options,
    frame: Frame | None = None,
    labels: Any = (),
) -> LassoFit:
    spec = frame.spec if frame else None
    n_dropped = frame.n_dropped if frame else 0
    if not columns:
        raise ValueError("A penalised fit needs at least one predictor besides the intercept.")
    checks.check_model(inputs.likelihood, options.measure, options.tolerance)
    alphas, measure = checks.check_alphas(options.alpha), None if folds is None else options.measure
    if len(alphas) > 1 and measure is None:
        raise ValueError("Choosing between several values of alpha needs folds.")
    factors = checks.check_penalty_factors(options.penalty_factors, columns, spec.terms if spec else ())
    assigned = checks.check_folds(inputs, folds, groups, options.seed)
    fine = checks.trainable(inputs, assigned, measure, spec.response if spec else "y", labels)
    checks.require_variation(inputs.X, assigned.any(0), columns)
    paths, status = _solve(
        replace(inputs, size=len(assigned)), assigned, fine, factors, alphas, measure, options
    )
    batched = inputs.batched or np.ndim(folds) > 1
    shared = inputs.likelihood, (INTERCEPT, *columns), spec, measure, inputs.offset is not None
    candidates = []
    for k, alpha in enumerate(alphas):
        names = np.array([code.name for code in Status])[status[:, k]]
        arrays = (
            np.full(len(assigned), alpha),
            *(part[:, k] for part in paths),
            names,
            as_split_labels(assigned),
        )
        own = [array if batched else array[0] for array in arrays]
        candidates.append(replace(LassoFit(*shared, *own), n_dropped=n_dropped))
    return best_of(candidates).trimmed()


def _solve(
    inputs: Inputs,
    folds: np.ndarray,
    fine: np.ndarray,
    factors: np.ndarray,
    alphas: np.ndarray,
    measure: str | None,
    options: _Options,
) -> tuple[Paths, np.ndarray]:
    """Members that share a lambda sequence are solved together. Those not `fine` get NaN."""
    relative = options.lambdas is None
    tall = np.count_nonzero(folds, axis=1) >= inputs.p
    ratios = checks.check_ratios(options.n_lambda, options.lambda_min_ratio, tall) * relative
    status, pieces = np.full((len(folds), len(alphas)), Status.separation), []
    for ratio in np.unique(ratios[fine]):
        members = np.flatnonzero(fine & (ratios == ratio))
        strengths = (
            np.geomspace(1, ratio, options.n_lambda) if relative else checks.check_lambdas(options.lambdas)
        )
        problem = LassoProblem.of(inputs.take(members), folds[members], factors, options.standardize)
        paths, status[members] = fit_paths(
            problem, PathPlan(alphas, strengths, relative, measure, options.tolerance)
        )
        pieces.append((members, paths))
    if len(members) < len(folds):
        paths = Paths(*(np.full((len(folds), *part.shape[1:]), np.nan) for part in paths))
        for members, piece in pieces:
            for whole, part in zip(paths, piece, strict=True):
                whole[members] = part
    return paths, status
