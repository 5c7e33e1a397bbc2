"""From a problem to every member's paths and their cross-validation."""

from typing import NamedTuple

import numpy as np

from ...numerics.status import Status
from .cross_validation import cross_validate
from .grid import LEAST_POINTS, MOST_EXPLAINED, stopping_length, with_stepping_stones
from .problem import Jobs, LassoProblem
from .solve import PathSolver
from .start import PathStart, find_start

_LEAST_ALPHA = 1e-3  # a ridge never reaches zero, so its path starts where this mixture's would


class PathPlan(NamedTuple):
    """`strengths` are the lambdas, or if `relative` their ratios to each path's largest."""

    alphas: np.ndarray
    strengths: np.ndarray
    relative: bool
    measure: str | None  # None for no cross-validation
    tolerance: float


class Paths(NamedTuple):
    """(members, alphas, points, ...), and NaN past a path's end."""

    lambdas: np.ndarray
    coef_path: np.ndarray
    kkt: np.ndarray
    deviance_ratio: np.ndarray
    cv_mean: np.ndarray
    cv_se: np.ndarray


def fit_paths(problem: LassoProblem, plan: PathPlan) -> tuple[Paths, np.ndarray]:
    """The paths, and their statuses (members, alphas)."""
    start = find_start(problem)
    jobs, top = _whole_training_sets(start, plan)
    folds = 1 if plan.measure is None else int(problem.folds.max())
    grid = with_stepping_stones(plan.strengths, top)
    solver = PathSolver(problem, start, grid, plan.tolerance, len(jobs.member) * folds)
    path = solver.solve(jobs, lambda _, path: path)
    null, least = start.null_loss[jobs.member, None], start.least_loss[jobs.member, None]
    loss = np.where(np.arange(len(plan.strengths)) < path.length[:, None], path.loss, np.nan)
    explained = (null - loss) / np.where(null > least, null - least, np.inf)
    length = path.length
    if plan.relative:
        length = np.minimum(length, stopping_length(explained, problem.likelihood.family))
    failed = (path.failed & (length == path.length)) | ~start.converged[jobs.member]
    mean, se = np.full((2, *explained.shape), np.nan)
    if plan.measure is not None:
        unstopped = jobs._replace(length=length, floor=np.full_like(jobs.floor, -np.inf))
        mean, se, stopped = cross_validate(solver, unstopped, plan.measure)
        failed |= stopped

    def shaped(part: np.ndarray) -> np.ndarray:
        part[np.arange(part.shape[1]) >= length[:, None]] = np.nan
        return part.reshape(len(problem.folds), -1, *part.shape[1:])

    lambdas = jobs.unit[:, None] * plan.strengths
    paths = Paths(*map(shaped, (lambdas, path.coef, path.residual, explained, mean, se)))
    status = np.where(start.separated[jobs.member], Status.separation, failed * Status.not_converged)
    return paths._replace(coef_path=problem.columns.original(paths.coef_path)), status.reshape(
        len(problem.folds), -1
    )


def _whole_training_sets(start: PathStart, plan: PathPlan) -> tuple[Jobs, float]:
    """A job for each member and alpha, and a strength above which none has a penalised coefficient."""
    members, points = len(start.top), len(plan.strengths)
    member, alpha = np.arange(members).repeat(len(plan.alphas)), np.tile(plan.alphas, members)
    top = np.where(start.converged, start.top, 0.0)[member] / np.maximum(alpha, _LEAST_ALPHA)
    length, floor = points * start.converged[member], np.full_like(top, -np.inf)
    if not plan.relative:
        return Jobs(member, 0 * member, alpha, np.ones_like(top), length, floor), top.max()
    if points > LEAST_POINTS:
        floor = (start.null_loss - MOST_EXPLAINED * (start.null_loss - start.least_loss))[member]
    return Jobs(member, 0 * member, alpha, top, np.where(top > 0, length, np.minimum(length, 1)), floor), 1.0
