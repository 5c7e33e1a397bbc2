"""What a test refers its statistic to. With few groups, a z test rejects a true null far too often."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from ..core import small_sample
from ..core.small_sample import Adjustment
from ..model.inputs import Inputs
from ..model.problem import Problem, fixed_part
from ..model.solution import Solution
from ..model.structure import Factor
from ..numerics.status import Status
from ..runtime import chunks
from .estimates import Estimates, remembered
from .wald import Reference, statistic

FEW_LEVELS = 50
LEVELS_A_COLUMN = 16  # with fewer for each column that is constant within levels, ML shrinks a variance
FEWEST_DEGREES = 0.05  # which stands for none: no t is significant, and a quantile is still a number
MOST_DEGREES = 1e7  # beyond this, Satterthwaite's formula divides by rounding error
_ENTRIES = 1 << 20  # of the designs examined at a time


def has_t_tests(fit: Estimates) -> np.ndarray:
    """For each member, whether its tests are t and F, and not z and chi-square."""
    if fit.options.test != "auto":
        return np.full(fit.size, fit.options.test == "t")
    if fit.groups:
        return few_groups(fit)
    return np.full(fit.size, fit.likelihood.family.has_scale or _clusters(fit) is not None)


def _clusters(fit: Estimates) -> np.ndarray | None:
    return fit.robust.clusters if fit.robust else None


def rule(fit: Estimates) -> str:
    """Where the degrees of freedom of the members with t tests come from, or "z" if there are none.

    One of "residual", "cluster" and "Satterthwaite"; in a format 1 file, "between-within" too.
    """
    if not has_t_tests(fit).any():
        return "z"
    if not fit.groups:
        return "residual" if _clusters(fit) is None else "cluster"
    if fit.computed.df is not None and not fit.likelihood.quadratic:
        return "between-within"
    return "Satterthwaite"


@remembered
def few_groups(fit: Estimates) -> np.ndarray:
    """For each member, whether some factor is too small for z tests."""
    if not fit.groups or any(len(group.levels) < FEW_LEVELS for group in fit.groups):
        return np.full(fit.size, bool(fit.groups))
    if fit.model.problem is None and fit.computed.few_groups is not None:
        return fit.computed.few_groups
    inputs = fit.training.inputs
    designs = max(map(len, [inputs.X, inputs.weights, *(factor.codes for factor in inputs.factors)]))
    found = [_has_few_groups(inputs.take(part)) for part in chunks(designs, inputs.X[0].size, _ENTRIES)]
    return np.broadcast_to(np.concatenate(found), fit.size)


@remembered
def adjustment(fit: Estimates) -> Adjustment | None:
    """What a mixed model's t tests need, if any member has them."""
    if rule(fit) != "Satterthwaite" or fit.computed.df is not None:
        return None
    return fit.computed.adjustment or adjustment_of(fit.training, fit.solution)


def tested_se(fit: Estimates) -> np.ndarray:
    """The standard errors (B, p) that tests and intervals use."""
    return of_coefficients(fit).tested(fit.raw.se)


def statistics(fit: Estimates) -> np.ndarray:
    return statistic(fit.raw.coef, tested_se(fit))


def _has_few_groups(inputs: Inputs) -> np.ndarray:
    few = np.zeros(inputs.size, bool)
    for factor in inputs.factors:
        levels = np.count_nonzero(factor.level_sums(inputs.weights[:, None] > 0), (1, 2))
        few |= levels < FEW_LEVELS
        if (~few & (levels < LEVELS_A_COLUMN * inputs.p)).any():
            few |= levels < LEVELS_A_COLUMN * _between_levels(inputs, factor)
    return few


def _between_levels(inputs: Inputs, factor: Factor) -> np.ndarray:
    """How many independent combinations of each member's columns are constant within the factor's levels."""
    codes, used = np.broadcast_arrays(factor.codes, inputs.weights > 0)
    member, row = np.nonzero(used)
    example = np.zeros((len(codes), factor.levels), int)  # a row that counts, from each level
    example[member, codes[used]] = row
    X = np.where(used[..., None], inputs.X, np.float64(0))
    X /= np.maximum(np.linalg.norm(X, axis=1, keepdims=True), 1e-300)
    peers = X[np.arange(len(X))[:, None], np.take_along_axis(example, codes, 1)]
    within = (X - peers) * used[..., None]
    ranks = [np.linalg.matrix_rank(part.mT @ part, 1e-13, hermitian=True) for part in (X, within)]
    return ranks[0] - ranks[1]


def adjustment_of(problem: Problem, solution: Solution) -> Adjustment:
    """Each member's, with the batch first. Separated rows say nothing about what is finite."""
    problem = replace(problem, own_basis=True)
    if problem.options.reml:
        return _of_reml(problem, solution)
    found = _of_working_model(problem, solution)
    members = problem.positions(solution.direction.any(1))
    if len(members):
        part = problem.take(members)
        limit = solution.take(members)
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
    found = adjustment(fit)
    if found is None:
        return of_contrasts(fit, np.eye(len(fit.columns))[None])
    return _where_t(fit, _satterthwaite(found, lambda matrices: np.diagonal(matrices, 0, -2, -1)))


def of_contrasts(fit: Estimates, contrasts: np.ndarray) -> Reference:
    """Arrays (B, k) for the rows of `contrasts` (B or 1, k, p)."""
    found = adjustment(fit)
    if found is not None:
        return _where_t(fit, adjusted(found, contrasts))
    clusters = _clusters(fit)
    if rule(fit) == "z":
        df = np.array(np.inf)
    elif clusters is not None:
        df = clusters[:, None] - 1.0
    elif fit.groups and fit.computed.df is not None:
        df = np.where(contrasts != 0, fit.computed.df[:, None], np.inf).min(-1, initial=np.inf)
    else:
        df = np.reshape(fit.df_resid, (-1, 1)).astype(float)
    shape = fit.size, contrasts.shape[1]
    return Reference(np.broadcast_to(df, shape), np.broadcast_to(1.0, shape))


def _where_t(fit: Estimates, reference: Reference) -> Reference:
    """With the normal distribution for the members that have z tests."""
    by_t = has_t_tests(fit)[:, None]
    return Reference(np.where(by_t, reference.df, np.inf), np.where(by_t, reference.inflation, 1.0))


def adjusted(found: Adjustment, contrasts: np.ndarray) -> Reference:
    """`of_contrasts` under Satterthwaite's rule, for every member."""

    def variances(matrices: np.ndarray) -> np.ndarray:
        rows = contrasts if matrices.ndim == 3 else contrasts[:, None]
        return np.vecdot(rows @ matrices, rows)

    return _satterthwaite(found, variances)


def _satterthwaite(found: Adjustment, variances: Callable[[np.ndarray], np.ndarray]) -> Reference:
    """`variances` gives the contrasts' (..., k) under some covariance matrices (..., p, p)."""
    variance = variances(found.covariance)
    with np.errstate(invalid="ignore", divide="ignore"):
        relative = variances(found.slopes) / variances(found.anchor)[:, None]
        df = 2 / np.abs(((found.spread @ relative) * relative).sum(1))
        inflation = np.sqrt(variances(found.corrected) / variance)
    return Reference(np.clip(df, FEWEST_DEGREES, MOST_DEGREES), np.where(variance == 0, 1.0, inflation))
