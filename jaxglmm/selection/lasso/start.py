"""Where each member's paths begin."""

from typing import NamedTuple

import numpy as np

from ...core.lasso import NullFit, fit_null
from ...model.inputs import likelihood_operand
from ...runtime import Batched, PyTree, run
from .problem import LassoProblem


class PathStart(NamedTuple):
    """By member. Losses are mean negative log-likelihoods."""

    coef: np.ndarray  # (members, p) with only the unpenalised columns fitted
    top: np.ndarray  # the least lasso lambda at which that is the solution
    gradient_scale: np.ndarray  # 1 for a balanced logistic model; tolerances are relative to it
    null_loss: np.ndarray  # with the intercept and the offset alone
    least_loss: np.ndarray  # of a perfect fit
    converged: np.ndarray
    separated: np.ndarray


def find_start(problem: LassoProblem) -> PathStart:
    members = np.arange(len(problem.folds))
    weights = problem.training_weights(members)
    rows = np.count_nonzero(weights, axis=1)
    free = np.flatnonzero(problem.factors == 0)
    null = _fit(problem, free[:1], weights * rows[:, None])
    fit = null if len(free) == 1 else _fit(problem, free, weights * rows[:, None])
    coef = np.zeros((len(members), len(problem.factors)))
    coef[:, free] = fit.coef
    scores = fit.scores / rows[:, None]
    gradient = np.abs(problem.products(members, scores))
    bound = problem.penalties(members, problem.moments(members, weights)[1])[0]
    top = (gradient / np.where(bound > 0, bound, np.inf)).max(0)
    scale = 2 * np.sqrt((scores**2 / np.where(weights > 0, weights, 1)).sum(1))
    converged = fit.converged & null.converged
    return PathStart(coef, top, scale, -null.loglik / rows, -null.saturated / rows, converged, fit.separated)


def _fit(problem: LassoProblem, columns: np.ndarray, weights: np.ndarray) -> NullFit:
    """Each member's unpenalised fit on these columns."""

    def by_member(array: np.ndarray | None) -> PyTree:
        if array is None:
            return None
        return array[0] if len(array) == 1 else Batched(array)

    X = problem.columns.values[: 1 if len(columns) == 1 else None, columns].swapaxes(1, 2)
    response = problem.response(by_member(problem.y), Batched(weights))
    likelihood = likelihood_operand(problem.likelihood)
    return run(fit_null, likelihood, by_member(X), response, by_member(problem.offset), work=64 * X[0].size)
