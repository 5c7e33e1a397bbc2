"""Fits at the edge of the parameter space: separation, means at their limit, and links that round off.

The kernels settle ordinary members quickly. The few that look doubtful come here, and are fitted again.
"""

from dataclasses import replace
from typing import Any

import numpy as np

from ..core import rows
from ..families import Response
from ..links.integrated import with_integrated_tails
from ..model.inputs import Inputs, likelihood_operand
from ..model.problem import Problem, Solution
from ..model.structure import take
from ..model.traits import Traits
from ..numerics.status import Status
from ..runtime import run
from . import separation

_LOOSE = 1e5  # the sum over rows of eta's variance, in its natural unit, above which a fit is doubtful
_BARRIERS = 10.0 ** -np.arange(1, 10, 2)
ROUNDED = 1e-10  # a probability below this, from a plain formula, may have lost its digits


def doubtful(problem: Problem, solution: Solution) -> np.ndarray:
    """Members that may be separated, or have a column that is aliased on their own rows."""
    tight = solution.looseness * problem.inputs.nobs <= _LOOSE * solution.unit**2
    return problem.positions(~(solution.converged & tight))


def separated_rows(inputs: Inputs, solution: Solution, traits: Traits) -> tuple[np.ndarray, np.ndarray]:
    """Each member's separated rows (B, n) and its direction (B, p)."""
    found, directions = np.zeros((inputs.size, inputs.n), bool), np.zeros((inputs.size, inputs.p))
    if not inputs.likelihood.family.discrete:
        return found, directions
    for member in range(inputs.size):
        X, y, weights = (take(part, [member])[0] for part in (inputs.X, inputs.y, inputs.weights))
        sides = traits.side(0.0) * (y == 0)
        if inputs.likelihood.family.name == "binomial":
            sides += traits.side(1.0) * (
                y == (1 if inputs.trials is None else take(inputs.trials, [member])[0])
            )
        used, kept = weights > 0, np.flatnonzero(~solution.aliased[member])
        covariance = solution.covariance[member][np.ix_(kept, kept)] if solution.converged[member] else None
        found[member, used], directions[member, kept] = separation.find(
            X[np.ix_(used, kept)].astype(float), sides[used], solution.x[member, kept], covariance
        )
    return found, directions


def _at_extremes(problem: Problem, solution: Solution) -> tuple[np.ndarray, Response]:
    """The lowest and highest eta among rows with a success (or a count), then among those with a failure."""
    extremes = np.empty((problem.inputs.size, 4))
    for members, piece in problem.inputs.in_pieces():
        eta, used = problem.take(members).eta(solution.take(members)), piece.weights > 0
        most = (
            np.inf
            if piece.likelihood.family.name != "binomial"
            else 1
            if piece.trials is None
            else piece.trials
        )
        for k, kind in enumerate((used & (piece.y > 0), used & (piece.y < most))):
            extremes[members, 2 * k] = np.where(kind, eta, np.inf).min(1)
            extremes[members, 2 * k + 1] = np.where(kind, eta, -np.inf).max(1)
    return np.where(np.isinf(extremes), np.nan, extremes), Response(np.array([1.0, 1, 0, 0]), np.ones(4))


def _extreme_rows(problem: Problem, solution: Solution) -> rows.Pieces:
    eta, response = _at_extremes(problem, solution)
    extra = problem.by_member(solution.x[:, problem.theta.stop :])
    return run(
        rows.pieces,
        likelihood_operand(problem.inputs.likelihood),
        extra,
        problem.by_member(eta),
        response,
        lanes=64,
    )


def settle_walls(problem: Problem, solution: Solution, traits: Traits) -> Solution:
    """Where a link lets the mean leave its range, the maximum may lie on the edge, where Newton stalls."""
    stuck = problem.positions(~solution.converged)
    if len(stuck):
        again = _follow_barrier(problem.take(stuck))
        solution = solution.put(stuck[again.converged], again.take(again.converged))
    if problem.inputs.likelihood.family.discrete:
        means = _extreme_rows(problem, solution).mean
        # A barrier leaves a mean a little short of the wall, and the search for modes stops shorter still.
        reach = np.where(np.isin(np.arange(len(means)), stuck), 1e-2 if problem.layout else 1e-5, 1e-7)[
            :, None
        ]
        at_wall = np.any([np.abs(means - wall) < reach for wall in traits.reachable_edges], (0, 2))
        solution.flag(at_wall, Status.boundary)
        solution.covariance[at_wall] = np.nan  # Wald theory does not hold there
        # Nor does Laplace's method, which expands about a mode where the slope is zero.
        varying = (np.abs(solution.x[:, problem.theta]) > 1e-3 * solution.unit[:, None]).any(1)
        solution.flag(at_wall & varying, Status.approximation_failed)
    return solution


def _follow_barrier(problem: Problem) -> Solution:
    """A sliver of each outcome on every row is a logarithmic barrier. Shrink it towards nothing."""
    inputs, start = problem.inputs, _feasible_start(problem)
    problem = replace(problem, options=problem.options._replace(n_starts=1))
    if not inputs.likelihood.family.discrete:
        return problem.fit(start)
    for sliver in _BARRIERS:
        trials = inputs.trials
        if inputs.likelihood.family.name == "binomial":
            trials = (np.ones((1, inputs.n)) if trials is None else trials.astype(float)) + 2 * sliver
        solution = problem.changed(y=inputs.y.astype(float) + sliver, trials=trials).fit(start)
        start = solution.x
    return solution


def _feasible_start(problem: Problem) -> np.ndarray:
    """Coefficients that keep every mean inside its range, which an offset can make hard to guess."""
    inputs, start = problem.inputs, np.full((problem.inputs.size, problem.n_parameters), np.nan)
    if inputs.offset is None and inputs.intercepts.any(1).all():
        return start  # with an intercept the default is feasible
    grid = np.concatenate([-np.geomspace(1e8, 1e-8, 64), np.geomspace(1e-8, 1e8, 64)])
    extra = np.array([p.start for p in inputs.likelihood.extras])
    deviance = run(
        rows.pieces, likelihood_operand(inputs.likelihood), extra, grid, Response(np.ones(128), np.ones(128))
    ).deviance
    for member in range(inputs.size):
        valid = grid[~np.isnan(take(deviance, [member])[0])]
        used = take(inputs.weights, [member])[0] > 0
        X = take(inputs.X, [member])[0, used].astype(float)
        offset = np.zeros(len(X)) if inputs.offset is None else take(inputs.offset, [member])[0, used]
        start[member, : inputs.p] = _between(X, offset, valid.min(), valid.max())
    return start


def _between(X: np.ndarray, offset: np.ndarray, lowest: float, highest: float) -> Any:
    """Coefficients that keep eta inside an interval by the largest margin up to 1, and near 0 if possible."""
    from scipy.optimize import linprog

    walls, p = np.column_stack([np.vstack([X, -X]), np.ones(2 * len(X))]), X.shape[1]
    for reach in (1e1, 1e2, 1e4, 1e8):
        room = np.concatenate([min(highest, reach) - offset, offset - max(lowest, -reach)])
        found = linprog(-np.eye(p + 1)[-1], walls, room, bounds=[(None, None)] * p + [(0, 1)])
        if found.success and found.x[-1] > 0:
            return found.x[:-1]
    return np.nan


def rounded_off(problem: Problem, solution: Solution) -> np.ndarray:
    """Members with an outcome that a user's link calls next to impossible, or that did not converge."""
    return problem.positions(
        ~solution.converged | (_extreme_rows(problem, solution).deviance > -2 * np.log(ROUNDED)).any(1)
    )


def with_tails(problem: Problem, nodes: int = 14) -> Problem:
    likelihood = problem.inputs.likelihood
    return problem.changed(likelihood=replace(likelihood, link=with_integrated_tails(likelihood.link, nodes)))


def tails_agree(problem: Problem, solution: Solution) -> np.ndarray:
    first, second = (_extreme_rows(with_tails(problem, nodes), solution).deviance for nodes in (14, 11))
    return ~(np.abs(first - second) > 1e-6).any(1) & ~np.isinf(first).any(1)
