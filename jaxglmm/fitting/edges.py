"""The stages for means at the edge of their range, and for links that round off there."""

from dataclasses import replace

import numpy as np

from ..core import rows
from ..families import Likelihood, Response
from ..links.integrated import with_integrated_tails
from ..model.inputs import likelihood_operand
from ..model.operands import take
from ..model.problem import Problem
from ..model.solution import Solution
from ..model.traits import Traits, traits_of
from ..numerics.status import Status
from ..runtime import run
from .part import Part
from .search import search

_BARRIERS = 10.0 ** -np.arange(1, 10, 2)
ROUNDED = 1e-10  # a probability below this, from a plain formula, may have lost its digits


def _at_extremes(problem: Problem, solution: Solution) -> tuple[np.ndarray, Response]:
    """The lowest and highest eta among rows with a success (or a count), then among those with a failure."""
    extremes = np.empty((problem.inputs.size, 4))
    for members, piece in problem.inputs.in_pieces():
        eta = problem.take(members).eta(solution.take(members))
        used = piece.weights > 0
        most = piece.likelihood.family.range[1] if piece.trials is None else piece.trials
        for k, kind in enumerate((used & (piece.y > 0), used & (piece.y < most))):
            extremes[members, 2 * k] = np.where(kind, eta, np.inf).min(1)
            extremes[members, 2 * k + 1] = np.where(kind, eta, -np.inf).max(1)
    return np.where(np.isinf(extremes), np.nan, extremes), Response(np.array([1.0, 1, 0, 0]), np.ones(4))


def _extreme_rows(problem: Problem, solution: Solution) -> rows.Pieces:
    eta, response = _at_extremes(problem, solution)
    extra = problem.by_member(solution.x[:, problem.parameters.extra])
    return run(
        rows.pieces,
        likelihood_operand(problem.inputs.likelihood),
        extra,
        problem.by_member(eta),
        response,
        lanes=64,
    )


def settle_on_edges(part: Part) -> list[Part]:
    """Where a link lets the mean leave its range, the maximum may lie on the edge, where Newton stalls."""
    problem = part.problem
    solution = part.solution
    if not part.traits.reachable_edges:
        return [part]
    was_stuck = ~solution.converged
    stuck = problem.positions(was_stuck)
    if len(stuck):
        again = _follow_barrier(problem.take(stuck), part.traits)
        solution = solution.put(stuck[again.converged], again.take(again.converged))
    if not part.traits.may_separate:  # no outcome is then at its best on an edge
        return part.with_solution(solution)
    means = _extreme_rows(problem, solution).mean
    # A barrier leaves a mean a little short of the edge, and the search for modes stops shorter still.
    reach = np.where(was_stuck, 1e-2 if problem.layout else 1e-5, 1e-7)[:, None]
    at_edge = np.any([np.abs(means - edge) < reach for edge in part.traits.reachable_edges], (0, 2))
    # Wald theory does not hold there. Nor does Laplace's method, which expands about a slope of zero.
    solution = solution._replace(covariance=np.where(at_edge[:, None, None], np.nan, solution.covariance))
    varying = (np.abs(solution.x[:, problem.chol]) > 1e-3 * solution.unit[:, None]).any(1)
    solution = solution.flagged(at_edge, Status.boundary)
    return part.with_solution(solution.flagged(at_edge & varying, Status.approximation_failed))


def _follow_barrier(problem: Problem, traits: Traits) -> Solution:
    """A sliver of each outcome on every row is a logarithmic barrier. Shrink it towards nothing."""
    inputs = problem.inputs
    family = inputs.likelihood.family
    start = _feasible_start(problem)
    problem = replace(problem, options=problem.options._replace(n_starts=1))
    if not (family.exponential and traits.may_separate):
        return problem.fit(start)
    for sliver in _BARRIERS:
        trials = inputs.trials
        if family.takes_trials:
            trials = (np.ones((1, inputs.n)) if trials is None else trials.astype(float)) + 2 * sliver
        solution = problem.changed(y=inputs.y.astype(float) + sliver, trials=trials).fit(start)
        start = solution.x
    return solution


def _feasible_start(problem: Problem) -> np.ndarray:
    """Coefficients that keep every mean inside its range, which an offset can make hard to guess."""
    inputs = problem.inputs
    start = np.full((inputs.size, problem.parameters.size), np.nan)
    if inputs.offset is None and inputs.intercepts.any(1).all():
        return start  # with an intercept the default is feasible
    grid = np.concatenate([-np.geomspace(1e8, 1e-8, 64), np.geomspace(1e-8, 1e8, 64)])
    likelihood = inputs.likelihood
    ones = Response(np.ones(len(grid)), np.ones(len(grid)))
    deviance = run(rows.pieces, likelihood_operand(likelihood), likelihood.starts, grid, ones).deviance
    for member in range(inputs.size):
        valid = grid[~np.isnan(take(deviance, [member])[0])]
        used = take(inputs.weights, [member])[0] > 0
        X = take(inputs.X, [member])[0, used].astype(float)
        offset = np.zeros(len(X)) if inputs.offset is None else take(inputs.offset, [member])[0, used]
        start[member, : inputs.p] = _between(X, offset, valid.min(), valid.max())
    return start


def _between(X: np.ndarray, offset: np.ndarray, lowest: float, highest: float) -> np.ndarray | float:
    """Coefficients that keep eta inside an interval by the largest margin up to 1, and near 0 if possible."""
    from scipy.optimize import linprog

    p = X.shape[1]
    constraints = np.column_stack([np.vstack([X, -X]), np.ones(2 * len(X))])
    for reach in (1e1, 1e2, 1e4, 1e8):
        room = np.concatenate([min(highest, reach) - offset, offset - max(lowest, -reach)])
        found = linprog(-np.eye(p + 1)[-1], constraints, room, bounds=[(None, None)] * p + [(0, 1)])
        if found.success and found.x[-1] > 0:
            return found.x[:-1]
    return np.nan


def may_round(likelihood: Likelihood, traits: Traits | None = None) -> bool:
    """Whether this is a probability by a plain formula, which can round to 0 or 1 in a tail."""
    plain = likelihood.family.takes_trials and likelihood.link.log_probs is None
    return plain and not (traits or traits_of(likelihood)).reachable_edges


def recover_tails(part: Part) -> list[Part]:
    """Refit, with tails from the link's derivative, the members to which rounding may matter."""
    if not may_round(part.problem.inputs.likelihood, part.traits):
        return [part]
    rounded = rounded_off(part.problem, part.solution)
    if not len(rounded):
        return [part]
    own = part.take(rounded)
    problem = with_tails(own.problem)
    again = own._replace(problem=problem, solution=search(problem), has_integrated_tails=True)
    return [again, *part.without(rounded)]


def rounded_off(problem: Problem, solution: Solution) -> np.ndarray:
    """Members with an outcome that a user's link calls next to impossible, or that did not converge."""
    return problem.positions(
        ~solution.converged | (_extreme_rows(problem, solution).deviance > -2 * np.log(ROUNDED)).any(1)
    )


def with_tails(problem: Problem, nodes: int = 14) -> Problem:
    likelihood = problem.inputs.likelihood
    return problem.changed(likelihood=replace(likelihood, link=with_integrated_tails(likelihood.link, nodes)))


def check_tails(part: Part) -> list[Part]:
    """Integrated tails are trusted only where two rules agree on them."""
    if not part.has_integrated_tails:
        return [part]
    first, second = (
        _extreme_rows(with_tails(part.problem, nodes), part.solution).deviance for nodes in (14, 11)
    )
    disagree = (np.abs(first - second) > 1e-6).any(1) | np.isinf(first).any(1)
    return part.with_solution(part.solution.flagged(disagree, Status.not_converged))
