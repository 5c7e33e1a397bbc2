"""What a test refers its statistic to. With few groups, a z test rejects a true null far too often."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from ..core import small_sample
from ..core.small_sample import Adjustment
from ..model.inputs import Inputs
from ..model.problem import Problem, fixed_part
from ..model.solution import Solution
from ..model.structure import Factor
from ..numerics.status import Status
from .estimates import Estimates, remembered
from .wald import Reference, statistic

FEW_LEVELS = 50
LEVELS_A_COLUMN = 16  # with fewer for each column that is constant within levels, ML shrinks a variance
FEWEST_DEGREES = 0.05  # which stands for none: no t is significant, and a quantile is still a number
MOST_DEGREES = 1e7  # beyond this, Satterthwaite's formula divides by rounding error


def rule(fit: Estimates) -> str:
    """One of "z", "residual", "cluster" and "Satterthwaite"; in a format 1 file, "between-within" too."""
    test = fit.options.test
    if test == "z":
        return "z"
    if fit.robust and fit.robust.clusters is not None:
        return "cluster"
    if not fit.groups:
        return "residual" if test == "t" or fit.likelihood.family.has_scale else "z"
    if test == "auto" and not few_groups(fit):
        return "z"
    return (
        "between-within" if fit.computed.df is not None and not fit.likelihood.quadratic else "Satterthwaite"
    )


@remembered
def few_groups(fit: Estimates) -> bool:
    """Whether a mixed model's default tests are t tests."""
    return bool(fit.computed.few_groups) if fit.model.problem is None else has_few_groups(fit.training.inputs)


@remembered
def adjustment(fit: Estimates) -> Adjustment | None:
    """What a mixed model's t tests need; None under any other rule."""
    if rule(fit) != "Satterthwaite" or fit.computed.df is not None:
        return None
    return fit.computed.adjustment or adjustment_of(fit.training, fit.solution)


def tested_se(fit: Estimates) -> np.ndarray:
    """The standard errors (B, p) that tests and intervals use."""
    return of_coefficients(fit).tested(fit.raw.se)


def statistics(fit: Estimates) -> np.ndarray:
    return statistic(fit.raw.coef, tested_se(fit))


def has_few_groups(inputs: Inputs) -> bool:
    """Whether some factor is too small for z tests. A batch is judged by its first member's design."""
    first = inputs.take([0])
    used = inputs.used
    for factor in first.factors:
        levels = np.count_nonzero(np.bincount(factor.codes[0, used]))
        if levels < FEW_LEVELS:
            return True
        if levels < LEVELS_A_COLUMN * inputs.p:
            between = _between_levels(first.X[0, used], factor, used)
            if levels < LEVELS_A_COLUMN * between:
                return True
    return False


def _between_levels(X: np.ndarray, factor: Factor, used: np.ndarray) -> int:
    """How many independent combinations of X's columns are constant within the factor's levels."""
    codes = factor.codes[0, used]
    example = np.zeros(factor.levels, int)
    example[codes] = np.arange(len(codes))
    X = X / np.maximum(np.linalg.norm(X, axis=0), 1e-300)
    within = X - X[example[codes]]
    ranks = [np.linalg.matrix_rank(part.T @ part, 1e-13, hermitian=True) for part in (X, within)]
    return int(ranks[0] - ranks[1])


def adjustment_of(problem: Problem, solution: Solution) -> Adjustment:
    """Each member's, with the batch first. Separated rows say nothing about what is finite."""
    problem = replace(problem, own_basis=True)
    if problem.options.reml:
        return _of_reml(problem, solution)
    found = _of_working_model(problem, solution)
    members = problem.positions(solution.direction.any(1))
    if len(members):
        part, limit = problem.take(members), solution.take(members)
        finite = np.abs(fixed_part(part.inputs.X, limit.direction)) < 0.5
        _put(found, members, _of_working_model(part.changed(weights=part.inputs.weights * finite), limit))
    return found


def _of_working_model(problem: Problem, solution: Solution) -> Adjustment:
    modes = tuple(map(problem.by_member, solution.modes))
    return problem.run(
        small_sample.of_working_model, problem.by_member(solution.x), modes, lanes=problem.one_pass_lanes
    )


def _of_reml(problem: Problem, solution: Solution) -> Adjustment:
    """lmerTest's, except on a boundary: it takes a variance of zero as known, and then rejects too often."""
    estimates = map(problem.by_member, (solution.x, solution.covariance))
    found = problem.run(small_sample.of_reml, *estimates, lanes=problem.one_pass_lanes)
    members = problem.positions(np.isin(solution.status, (Status.singular, Status.boundary)))
    if len(members):
        again = _of_working_model(problem.take(members), solution.take(members))
        _put(found, members, again._replace(corrected=again.covariance))
    return found


def _put(whole: Adjustment, members: np.ndarray, some: Adjustment) -> None:
    for mine, theirs in zip(whole, some, strict=True):
        mine[members] = theirs


@remembered
def of_coefficients(fit: Estimates) -> Reference:
    """Arrays (B, p)."""
    if (found := adjustment(fit)) is None:
        return of_contrasts(fit, np.eye(len(fit.columns))[None])
    return _satterthwaite(found, lambda matrices: np.diagonal(matrices, 0, -2, -1))


def of_contrasts(fit: Estimates, contrasts: np.ndarray) -> Reference:
    """Arrays (B, k) for the rows of `contrasts` (B or 1, k, p)."""
    if (found := adjustment(fit)) is not None:
        return adjusted(found, contrasts)
    chosen = rule(fit)
    if chosen == "z":
        df = np.inf
    elif chosen == "residual":
        df = np.reshape(fit.df_resid, (-1, 1))
    elif fit.robust and fit.robust.clusters is not None:
        df = fit.robust.clusters[:, None] - 1
    elif fit.computed.df is not None:
        df = np.where(contrasts != 0, fit.computed.df[:, None], np.inf).min(-1, initial=np.inf)
    shape = fit.size, contrasts.shape[1]
    return Reference(np.broadcast_to(np.asarray(df, float), shape), np.broadcast_to(1.0, shape))


def adjusted(found: Adjustment, contrasts: np.ndarray) -> Reference:
    """`of_contrasts` under Satterthwaite's rule."""

    def variances(matrices: np.ndarray) -> np.ndarray:
        rows = contrasts if matrices.ndim == 3 else contrasts[:, None]
        return np.vecdot(rows @ matrices, rows)

    return _satterthwaite(found, variances)


def _satterthwaite(found: Adjustment, variances: Callable[[Any], np.ndarray]) -> Reference:
    """`variances` gives the contrasts' (..., k) under some covariance matrices (..., p, p)."""
    variance = variances(found.covariance)
    with np.errstate(invalid="ignore", divide="ignore"):
        relative = variances(found.slopes) / variances(found.anchor)[:, None]
        df = 2 / np.abs(((found.spread @ relative) * relative).sum(1))
        inflation = np.sqrt(variances(found.corrected) / variance)
    return Reference(np.clip(df, FEWEST_DEGREES, MOST_DEGREES), np.where(variance == 0, 1.0, inflation))
