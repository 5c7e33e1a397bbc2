"""Fit GLMs and GLMMs, to a table by formula or to arrays."""

from concurrent.futures import Executor

from jax.typing import ArrayLike

from ..families import Family
from ..links import LinkLike
from ..model import building
from ..model.options import Options
from .fit import Fit, fit_of


def glm(
    formula: str,
    data: object,
    family: str | Family = "binomial",
    link: LinkLike | None = None,
    *,
    weights: str | ArrayLike | None = None,
    offset: str | ArrayLike | None = None,
    information: str = "expected",
    firth: bool = False,
    n_starts: int | None = None,
    test: str = "auto",
) -> Fit:
    """Fit a generalised linear model.

    Args:
        formula: as in R, such as "y ~ x + factor(site)".
        data: a pandas or polars table, or a dict of columns. Rows with a missing value are left out.
        family: "binomial", "poisson", "gaussian", "gamma", "negative_binomial" or a `Family`.
        link: a name, an inverse link or a `Link`. The default is the family's.
        weights: a column's name, or a value for each row.
        offset: the same, to add to the linear predictor.
        information: standard errors from the "expected" information, as in R, or the "observed" Hessian.
            A user's family has only the latter.
        firth: penalise a binomial likelihood, so that estimates are finite even under separation.
        n_starts: how many starts to try. By default 1, or 24 if the likelihood is not log-concave.
        test: "z", small-sample "t", or "auto" for t where a z test would reject too often.

    Returns:
        The fit. It warns unless its status is "converged".
    """
    frame = building.frame_of(formula, data, weights, offset)
    if frame.random:
        raise ValueError(f"The formula has random effects for {frame.random[0].name}: use glmm().")
    options = Options(information=information, firth=firth, n_starts=n_starts, test=test)
    return fit_of(building.from_frame(frame, family, link, options))


def glmm(
    formula: str,
    data: object,
    family: str | Family = "binomial",
    link: LinkLike | None = None,
    *,
    weights: str | ArrayLike | None = None,
    offset: str | ArrayLike | None = None,
    n_agq: int | str = "auto",
    curvature: str | None = None,
    reml: bool = False,
    n_starts: int | None = None,
    test: str = "auto",
) -> Fit:
    """Fit a generalised linear mixed model.

    Args:
        formula: as in lme4, such as "y ~ x + (1 + x | site)".
        data: a pandas or polars table, or a dict of columns. Rows with a missing value are left out.
        family: "binomial", "poisson", "gaussian", "gamma", "negative_binomial" or a `Family`.
        link: a name, an inverse link or a `Link`. The default is the family's.
        weights: a column's name, or a value for each row.
        offset: the same, to add to the linear predictor.
        n_agq: 1 for the Laplace approximation, k for adaptive Gauss-Hermite quadrature, or "auto" to check
            Laplace and correct it where needed.
        curvature: the approximation's, "observed" (as in glmmTMB) or "expected" (as in lme4). The default
            is observed where the likelihood is log-concave, and for a user's family.
        reml: use restricted maximum likelihood, in a Gaussian model with the identity link.
        n_starts: how many starts to try. By default others are tried where the first optimum is in doubt.
        test: "z", small-sample "t", or "auto" for t where a z test would reject too often.

    Returns:
        The fit. It warns unless its status is "converged".
    """
    frame = building.frame_of(formula, data, weights, offset)
    if not frame.random:
        raise ValueError("The formula has no random effects, such as (1 | group): use glm().")
    options = Options(n_agq=n_agq, curvature=curvature, reml=reml, n_starts=n_starts, test=test)
    return fit_of(building.from_frame(frame, family, link, options))


def fit_glm(
    X: ArrayLike,
    y: ArrayLike,
    family: str | Family = "binomial",
    link: LinkLike | None = None,
    *,
    weights: ArrayLike | None = None,
    offset: ArrayLike | None = None,
    trials: ArrayLike | None = None,
    information: str = "expected",
    firth: bool = False,
    n_starts: int | None = None,
    test: str = "auto",
    executor: Executor | None = None,
) -> Fit:
    """`glm` on arrays, any of which may have a leading batch axis.

    Args:
        X: the design (n, p), with its own intercept column.
        y: the responses (n,). With `trials`, numbers of successes.
        family: as in `glm`.
        link: as in `glm`. Its parameters may have a value for each member.
        weights: a weight for each row.
        offset: what each row adds to the linear predictor.
        trials: each row's number of trials, in the binomial family.
        information: as in `glm`.
        firth: as in `glm`.
        n_starts: as in `glm`.
        test: as in `glm`.
        executor: where to run a batch's members.

    Returns:
        One fit, or a batch if any array had a batch axis.
    """
    vectors = {"y": y, "weights": weights, "offset": offset, "trials": trials}
    options = Options(information=information, firth=firth, n_starts=n_starts, test=test)
    return fit_of(building.from_arrays(X, vectors, None, None, True, family, link, options), executor)


def fit_glmm(
    X: ArrayLike,
    y: ArrayLike,
    groups: object,
    Z: object = None,
    family: str | Family = "binomial",
    link: LinkLike | None = None,
    *,
    weights: ArrayLike | None = None,
    offset: ArrayLike | None = None,
    trials: ArrayLike | None = None,
    correlated: bool = True,
    n_agq: int | str = "auto",
    curvature: str | None = None,
    reml: bool = False,
    n_starts: int | None = None,
    test: str = "auto",
    executor: Executor | None = None,
) -> Fit:
    """`glmm` on arrays, any of which may have a leading batch axis.

    Args:
        X: the design (n, p), with its own intercept column.
        y: the responses (n,). With `trials`, numbers of successes.
        groups: a label for each row, or a list of such arrays for several factors.
        Z: the covariates (n, q) of each group's effects, or a list of them. The default is an intercept.
        family: as in `glmm`.
        link: as in `glmm`. Its parameters may have a value for each member.
        weights: a weight for each row.
        offset: what each row adds to the linear predictor.
        trials: each row's number of trials, in the binomial family.
        correlated: whether a group's effects may be correlated.
        n_agq: as in `glmm`.
        curvature: as in `glmm`.
        reml: as in `glmm`.
        n_starts: as in `glmm`.
        test: as in `glmm`.
        executor: where to run a batch's members.

    Returns:
        One fit, or a batch if any array had a batch axis.
    """
    vectors = {"y": y, "weights": weights, "offset": offset, "trials": trials}
    if groups is None:
        raise ValueError("groups is missing. For a model without random effects, use fit_glm().")
    options = Options(n_agq=n_agq, curvature=curvature, reml=reml, n_starts=n_starts, test=test)
    return fit_of(building.from_arrays(X, vectors, groups, Z, correlated, family, link, options), executor)
