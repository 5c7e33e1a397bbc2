"""Fit GLMs and GLMMs, to a table by formula or to arrays."""

from concurrent.futures import Executor
from typing import Any

from ..design import Frame, build
from ..families import Family
from ..inference.estimates import Group
from ..links import LinkLike
from ..model import limits, messages
from ..model.checks import column_names
from ..model.grouping import by_argument, check_factors, listed_groups
from ..model.inputs import check_likelihood, inputs_of, matched_inputs, read_matrix
from ..model.problem import Options, Problem
from .fit import Fit


def glm(
    formula: str,
    data: Any,
    family: str | Family = "binomial",
    link: LinkLike | None = None,
    *,
    weights: Any = None,
    offset: Any = None,
    information: str = "expected",
    firth: bool = False,
    n_starts: int | None = None,
    test: str = "auto",
) -> Fit:
    """A generalised linear model. `weights` and `offset` are column names or arrays.

    Standard errors come from the "expected" information, as in R, or the "observed" Hessian. A likelihood
    that is not log-concave gets 24 starts unless `n_starts` says otherwise.
    """
    frame = build(formula, data, weights=weights, offset=offset, check=limits.check_design)
    if frame.random:
        raise ValueError(f"The formula has random effects for {frame.random[0].name}: use glmm().")
    options = Options(information=information, firth=firth, n_starts=n_starts, test=test)
    return messages.warn(fit_frame(frame, family, link, options))


def glmm(
    formula: str,
    data: Any,
    family: str | Family = "binomial",
    link: LinkLike | None = None,
    *,
    weights: Any = None,
    offset: Any = None,
    n_agq: int | str = "auto",
    curvature: str | None = None,
    reml: bool = False,
    n_starts: int | None = None,
    test: str = "auto",
) -> Fit:
    """A generalised linear mixed model, with random effects written as in lme4.

    `n_agq` is 1 for the Laplace approximation, k for adaptive Gauss-Hermite quadrature, or "auto" to check
    Laplace and correct it where needed. Its `curvature` is "observed" (as in glmmTMB) or "expected" (as in
    lme4); the default is observed where the likelihood is log-concave.
    """
    frame = build(formula, data, weights=weights, offset=offset, check=limits.check_design)
    if not frame.random:
        raise ValueError("The formula has no random effects, such as (1 | group): use glm().")
    options = Options(n_agq=n_agq, curvature=curvature, reml=reml, n_starts=n_starts, test=test)
    return messages.warn(fit_frame(frame, family, link, options))


def fit_frame(frame: Frame, family: str | Family, link: LinkLike | None, options: Options) -> Fit:
    """Either kind of model, without warning."""
    inputs = inputs_of(frame, check_likelihood(family, link))
    return Fit.of_frame(Problem.of(inputs, options), frame)


def fit_glm(
    X: Any,
    y: Any,
    family: str | Family = "binomial",
    link: LinkLike | None = None,
    *,
    weights: Any = None,
    offset: Any = None,
    trials: Any = None,
    information: str = "expected",
    firth: bool = False,
    n_starts: int | None = None,
    test: str = "auto",
    executor: Executor | None = None,
) -> Fit:
    """`glm` on arrays. X (n, p) holds its own intercept column; any array may have a leading batch axis."""
    vectors = {"y": y, "weights": weights, "offset": offset, "trials": trials}
    matrix, rows = read_matrix(X, vectors)
    inputs = matched_inputs(check_likelihood(family, link), matrix, rows, vectors).owned()
    options = Options(information=information, firth=firth, n_starts=n_starts, test=test)
    return messages.warn(Fit.of(Problem.of(inputs, options), column_names(X, inputs.p), executor=executor))


def fit_glmm(
    X: Any,
    y: Any,
    groups: Any,
    Z: Any = None,
    family: str | Family = "binomial",
    link: LinkLike | None = None,
    *,
    weights: Any = None,
    offset: Any = None,
    trials: Any = None,
    correlated: bool = True,
    n_agq: int | str = "auto",
    curvature: str | None = None,
    reml: bool = False,
    n_starts: int | None = None,
    test: str = "auto",
    executor: Executor | None = None,
) -> Fit:
    """`glmm` on arrays. `groups` labels the rows, and Z (n, q) holds the covariates of each group's effects.

    Z defaults to an intercept. For several factors, pass a list of each.
    """
    vectors = {"y": y, "weights": weights, "offset": offset, "trials": trials}
    given = listed_groups(groups, Z)
    matrix, rows = read_matrix(X, vectors | by_argument(given))
    factors, levels = check_factors(given, rows, correlated)
    inputs = matched_inputs(check_likelihood(family, link), matrix, rows, vectors, factors).owned()
    limits.check_arrays(inputs)  # laying out the factors can already be slow
    options = Options(n_agq=n_agq, curvature=curvature, reml=reml, n_starts=n_starts, test=test)
    labels = tuple(
        Group(factor.name, own, column_names(each.Z, factor.width, "z"))
        for each, factor, own in zip(given, factors, levels, strict=True)
    )
    return messages.warn(
        Fit.of(Problem.of(inputs, options), column_names(X, inputs.p), labels, executor=executor)
    )
