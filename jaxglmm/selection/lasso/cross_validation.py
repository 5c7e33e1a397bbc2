"""Every fold's path at its member's lambdas, scored on the rows that it left out."""

from functools import partial

import numpy as np

from ...core import metrics
from ...core.lasso import Path, scores
from ...model.operands import take
from ...runtime import run
from ..folds import fold_totals
from .problem import Jobs, LassoProblem
from .solve import PathSolver


def cross_validate(solver: PathSolver, jobs: Jobs, measure: str) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The folds' mean score and its standard error, weighted as in glmnet, and whether a fold gave up."""
    problem = solver.problem
    weights = fold_totals(problem.folds, problem.weights)[jobs.member]
    job, fold = np.nonzero(weights)
    held_out = jobs.take(job)._replace(fold=fold + 1)
    rows = -(-int(fold_totals(problem.folds).max()) // 16) * 16
    score = np.zeros((*weights.shape, len(solver.grid.reported)))
    length = np.repeat(jobs.length[:, None], weights.shape[1], 1)
    score[job, fold], length[job, fold] = solver.solve(held_out, partial(_score, problem, measure, rows))
    weights = weights[:, :, None] * ~np.isnan(score)  # a fold with one class has no AUC
    score[np.isnan(score)] = 0
    with np.errstate(invalid="ignore", divide="ignore"):
        mean = (weights * score).sum(1) / weights.sum(1)
        variance = (weights * (score - mean[:, None]) ** 2).sum(1) / weights.sum(1)
        se = np.sqrt(variance / (np.count_nonzero(weights, axis=1) - 1))
    unscored = np.arange(mean.shape[1]) >= length.min(1, keepdims=True)
    mean[unscored] = se[unscored] = np.nan
    return mean, se, length.min(1) < jobs.length


def _score(
    problem: LassoProblem, measure: str, size: int, jobs: Jobs, path: Path
) -> tuple[np.ndarray, np.ndarray]:
    """Each lane's score on its own fold, which has at most `size` rows, and the points that it solved."""
    held = problem.folds[jobs.member] == jobs.fold[:, None]
    rows = np.argsort(~held, axis=1, kind="stable")[:, :size]

    def at_rows(array: np.ndarray) -> np.ndarray:
        return np.take_along_axis(take(array, jobs.member), rows, 1).T

    values = problem.columns.values
    X = values[jobs.member[:, None] % len(values), :, rows]
    eta = (X @ path.coef.swapaxes(1, 2)).T
    if problem.offset is not None:
        eta = eta + at_rows(problem.offset)
    y = at_rows(problem.y)
    weights = at_rows(problem.weights) * np.take_along_axis(held, rows, 1).T
    weights = weights / weights.sum(0)
    likelihood = problem.likelihood_of(jobs.member)
    if measure != "auc":
        loss = run(scores.mean_loss, likelihood, eta, problem.response(y, weights), measure=measure)[0]
        return loss.T, path.length
    order = run(scores.risk_order, likelihood, eta.round(12))[0]  # equal rows tie, whatever the rounding
    positives, negatives = ((weights * share).T[:, None] for share in (y, 1 - y))
    return metrics.area(metrics.rank(positives, negatives, order.transpose(2, 0, 1))), path.length
