"""From checked inputs to every member's paths and their cross-validation."""

from typing import NamedTuple

import numpy as np

from ...model.inputs import Inputs
from ...numerics.status import Status
from .checks import LassoOptions, check_lambdas, check_ratios
from .cross_validation import cross_validate
from .grid import LEAST_POINTS, MOST_EXPLAINED, stopping_length, with_stepping_stones
from .problem import Jobs, LassoProblem
from .solve import PathSolver
from .start import PathStart, find_start

_LEAST_ALPHA = 1e-3  # a ridge never reaches zero, so its path starts where this mixture's would


class Paths(NamedTuple):
    """(members, alphas, points, ...), and NaN past a path's end."""

    lambdas: np.ndarray
    coef_path: np.ndarray
    kkt: np.ndarray
    deviance_ratio: np.ndarray
    cv_mean: np.ndarray
    cv_se: np.ndarray


def fit_paths(
    inputs: Inputs, folds: np.ndarray, fine: np.ndarray, options: LassoOptions, measure: str | None
) -> tuple[Paths, np.ndarray]:
    """The paths and their statuses (members, alphas). Members that are not `fine` get NaN.

    `options` holds checked arrays of alphas and penalty factors. Without a `measure` no fold is fitted.
    """
    tall = np.count_nonzero(folds, axis=1) >= inputs.p
    ratios = check_ratios(options.n_lambda, options.lambda_min_ratio, tall)
    if options.lambdas is not None:
        ratios[:] = 0  # which stands for the user's sequence
    status = np.full((len(folds), len(options.alpha)), Status.separation)
    factors = options.penalty_factors
    factors = factors / np.where(factors < np.inf, factors, 1.0).mean()  # as in glmnet
    pieces = []
    # Members are solved together if they share a sequence, and the link's array parameters.
    arrays = [value for value in inputs.likelihood.link.values.values() if value.ndim > 1]
    keys = np.column_stack([ratios, *(np.resize(value, (len(folds), value.shape[1])) for value in arrays)])
    for key in np.unique(keys[fine], axis=0):
        members = np.flatnonzero(fine & (keys == key).all(1))
        ratio = key[0]
        strengths = np.geomspace(1, ratio, options.n_lambda) if ratio else check_lambdas(options.lambdas)
        problem = LassoProblem.of(inputs.take(members), folds[members], factors, options.standardize)
        paths, status[members] = _along(strengths, problem, options, measure)
        pieces.append((members, paths))
    if len(members) < len(folds):
        paths = Paths(*(np.full((len(folds), *part.shape[1:]), np.nan) for part in paths))
        for members, piece in pieces:
            for whole, part in zip(paths, piece, strict=True):
                whole[members] = part
    return paths, status


def _along(
    strengths: np.ndarray, problem: LassoProblem, options: LassoOptions, measure: str | None
) -> tuple[Paths, np.ndarray]:
    """`strengths` are the user's lambdas, or in a default sequence their ratios to each path's largest."""
    start = find_start(problem)
    jobs, top = _whole_training_sets(start, len(strengths), options)
    folds = 1 if measure is None else int(problem.folds.max())
    grid = with_stepping_stones(strengths, top)
    solver = PathSolver(problem, start, grid, options.tolerance, len(jobs.member) * folds)
    path = solver.solve(jobs, lambda _, path: path)
    null, least = start.null_loss[jobs.member, None], start.least_loss[jobs.member, None]
    loss = np.where(np.arange(len(strengths)) < path.length[:, None], path.loss, np.nan)
    explained = (null - loss) / np.where(null > least, null - least, np.inf)
    length = path.length
    if options.lambdas is None:
        length = np.minimum(length, stopping_length(explained, problem.likelihood.family))
    failed = (path.failed & (length == path.length)) | ~start.converged[jobs.member]
    mean, se = np.full((2, *explained.shape), np.nan)
    if measure is not None:
        unstopped = jobs._replace(length=length, floor=np.full_like(jobs.floor, -np.inf))
        mean, se, stopped = cross_validate(solver, unstopped, measure)
        failed |= stopped

    def shaped(part: np.ndarray) -> np.ndarray:
        part[np.arange(part.shape[1]) >= length[:, None]] = np.nan
        return part.reshape(len(problem.folds), -1, *part.shape[1:])

    lambdas = jobs.unit[:, None] * strengths
    paths = Paths(*map(shaped, (lambdas, path.coef, path.residual, explained, mean, se)))
    paths = paths._replace(coef_path=problem.columns.original(paths.coef_path))
    status = np.where(start.separated[jobs.member], Status.separation, failed * Status.not_converged)
    return paths, status.reshape(len(problem.folds), -1)


def _whole_training_sets(start: PathStart, points: int, options: LassoOptions) -> tuple[Jobs, float]:
    """A job for each member and alpha, and a strength above which none has a penalised coefficient."""
    member = np.arange(len(start.top)).repeat(len(options.alpha))
    alpha = np.tile(options.alpha, len(start.top))
    top = np.where(start.converged, start.top, 0.0)[member] / np.maximum(alpha, _LEAST_ALPHA)
    length = points * start.converged[member]
    floor = np.full_like(top, -np.inf)
    if options.lambdas is not None:
        return Jobs(member, 0 * member, alpha, np.ones_like(top), length, floor), top.max()
    if points > LEAST_POINTS:
        floor = (start.null_loss - MOST_EXPLAINED * (start.null_loss - start.least_loss))[member]
    return Jobs(member, 0 * member, alpha, top, np.where(top > 0, length, np.minimum(length, 1)), floor), 1.0
