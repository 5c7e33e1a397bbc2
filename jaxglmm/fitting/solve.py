"""The fitting strategy. Every choice is made for each member alone, so batching changes no result."""

from concurrent.futures import Executor
from dataclasses import replace
from functools import partial

import jax
import numpy as np

from ..core import effects
from ..model.inputs import Inputs
from ..model.problem import Problem, Solution
from ..model.traits import Traits, traits_of
from ..numerics.status import Status
from ..runtime import current_executor, mapped, on_executor, pad, task_slices, while_compiling
from . import accuracy, edges, estimability, identification
from .link_slopes import link_slopes
from .search import search

_SINGULAR = 1e-4  # as in lme4, but of standardised effects in eta's natural unit


def solve(problem: Problem, executor: Executor | None = None) -> Solution:
    if problem.layout is not None and problem.options.n_agq not in ("auto", 1):
        accuracy.check_nodes(problem, int(problem.options.n_agq))
    with on_executor(executor):
        if current_executor():
            parts = [np.arange(part.start, part.stop) for part in task_slices(problem.inputs.size)]
            return _merged(parts, mapped(solve, map(problem.take, parts)))
    solution = _solve_here(problem)
    if problem.inputs.likelihood.link.uncertainty is not None:
        moves = moves_with_link(problem, solution)
        solution.covariance[:] += moves @ moves.mT
    if problem.layout is not None:
        _flag_unidentified(problem, solution)
    return solution


def _flag_unidentified(problem: Problem, solution: Solution) -> None:
    """Such a likelihood has a ridge, along which Newton's method may wander without calling it a maximum."""
    solution.redundant[:] = identification.redundant_parameters(problem.inputs)
    on_ridge = solution.redundant > 0
    solution.flag(on_ridge, Status.boundary)
    members = problem.positions(on_ridge & (solution.status == Status.not_converged))
    if len(members) and problem.inputs.likelihood.quadratic:
        stopped = solution.take(members)
        gain = problem.take(members).fit(stopped.x).loglik - stopped.loglik
        perfect = np.exp(stopped.x[:, -1] / 2) < _SINGULAR * stopped.unit
        solution.status[members[(np.abs(gain) < 1e-6) & ~perfect]] = Status.boundary


def _solve_here(problem: Problem) -> Solution:
    traits = traits_of(problem.inputs.likelihood)
    # Scattered starts depend on the number of columns, so a fit that has them is not padded.
    if traits.concave.all() and problem.options.n_starts is None and (spare := _spare_columns(problem)):
        wider = problem.changed(X=pad(problem.inputs.X, (1, problem.inputs.n, problem.inputs.p + spare)))
        return _solve_alike(wider, traits).narrowed(problem.inputs.p)
    if traits.concave.all() or not traits.concave.any():
        return _solve_alike(problem, traits)
    parts = [problem.positions(traits.concave), problem.positions(~traits.concave)]
    return _merged(parts, [_solve_here(problem.take(members)) for members in parts])


def moves_with_link(problem: Problem, solution: Solution) -> np.ndarray:
    """The estimates' slopes (B, parameters, k) along the k directions of a learnt link's uncertainty."""
    likelihood = problem.inputs.likelihood
    problem = with_defaults(replace(problem, options=problem.options._replace(n_starts=1)), concave=False)
    centre = problem.fit(solution.x).x
    slopes = link_slopes(likelihood, lambda nearby: problem.changed(likelihood=nearby).fit(centre).x, centre)
    # A separated fit has no optimum to follow, and so no errors that allow for the link.
    return np.where(solution.converged[:, None, None], slopes, np.nan)


def _spare_columns(problem: Problem) -> int:
    """Columns of zeros let one small fit share compiled code with the models a few terms from it."""
    inputs = problem.inputs
    return -inputs.p % 8 if inputs.size == 1 and inputs.p < 32 and inputs.n <= 16_384 else 0


def _merged(parts: list[np.ndarray], solutions: list[Solution]) -> Solution:
    size = 1 + max(map(np.max, parts))
    whole = jax.tree.map(lambda a: np.empty((size, *a.shape[1:]), a.dtype), solutions[0])
    for members, solution in zip(parts, solutions, strict=True):
        whole = whole.put(members, solution)
    return whole


def with_defaults(problem: Problem, concave: bool, reaches_edge: bool = False) -> Problem:
    """With the options that depend on whether the log-likelihood is concave in eta."""
    options = problem.options
    options = options._replace(
        curvature=options.curvature or ("observed" if concave else "expected"),
        concave=concave,
        reaches_edge=reaches_edge,
    )
    return replace(problem, options=options)


def _solve_alike(problem: Problem, traits: Traits) -> Solution:
    problem = with_defaults(problem, bool(traits.concave[0]), bool(traits.reachable_edges))
    with while_compiling(partial(accuracy.precompile_check, problem)):
        solution = search(problem)
    doubtful = edges.doubtful(problem, solution)
    if len(doubtful) and problem.shares_basis and len(problem.inputs.weights) > 1:
        problem = replace(problem, own_basis=True)
        solution = solution.put(doubtful, search(problem.take(doubtful)))
    if problem.options.firth:
        return _finish(problem, solution, traits)
    separated, direction = edges.separated_rows(
        problem.inputs.take(doubtful), solution.take(doubtful), traits
    )
    any_rows = problem.positions(separated.any(1))
    if not len(any_rows):
        return _finish(problem, solution, traits)

    members = doubtful[any_rows]
    limit = _limit(problem.take(members), separated[any_rows], traits)
    limit = limit._replace(aliased=solution.aliased[members], direction=direction[any_rows])
    solution = solution.put(members, _with_undetermined(problem.inputs.take(members), limit))
    others = _others(problem, members)
    return (
        solution.put(others, _finish(problem.take(others), solution.take(others), traits))
        if len(others)
        else solution
    )


def _with_undetermined(inputs: Inputs, solution: Solution) -> Solution:
    """A diverging coefficient has a limit only if every separating direction gives it the same sign."""
    undetermined = np.zeros_like(solution.aliased)
    for member, own in enumerate(estimability.of_members(inputs, solution.aliased, solution.direction)):
        diverging = solution.direction[member] != 0
        undetermined[member, diverging] = ~np.isinf(own.limits(np.eye(inputs.p)[diverging], aliasing=False))
    return solution._replace(undetermined=undetermined)


def _others(problem: Problem, members: np.ndarray) -> np.ndarray:
    return problem.positions(np.bincount(members, minlength=problem.inputs.size) == 0)


def _limit(problem: Problem, separated: np.ndarray, traits: Traits) -> Solution:
    """In the limit the separated rows are fitted perfectly, so the rest decide all that is finite."""
    rest = replace(problem.changed(weights=problem.inputs.weights * ~separated), own_basis=True)
    solution = _finish(rest, search(rest), traits)
    nothing_left = rest.inputs.nobs == 0
    solution.loglik[nothing_left] = 0.0
    solution.covariance[nothing_left] = np.nan
    solution.x[nothing_left, problem.theta] = 0.0
    solution.flag(slice(None), Status.separation)
    return solution


def _finish(problem: Problem, solution: Solution, traits: Traits) -> Solution:
    """From the search's result, for members without separation, to the final one."""
    likelihood = problem.inputs.likelihood
    if traits.reachable_edges:
        solution = edges.settle_walls(problem, solution, traits)
    elif likelihood.family.name == "binomial" and likelihood.link.log_probs is None:
        rounded = edges.rounded_off(problem, solution)
        if len(rounded):
            part = edges.with_tails(problem.take(rounded))
            again = _finish(part, search(part), traits)
            again.flag(~edges.tails_agree(part, again), Status.not_converged)
            others = _others(problem, rounded)
            if len(others):
                solution = solution.put(others, _refine(problem.take(others), solution.take(others)))
            return solution.put(rounded, again)
    return _refine(problem, solution)


def _refine(problem: Problem, solution: Solution) -> Solution:
    n_agq = problem.options.n_agq
    if n_agq == "auto" and accuracy.checkable(problem):
        solution = accuracy.by_need(problem, solution)
    elif problem.layout is not None and n_agq not in ("auto", 1) and not problem.inputs.likelihood.quadratic:
        solution = accuracy.by_hermite(problem, solution, int(n_agq))
    for column, parameter in enumerate(problem.inputs.likelihood.extras, problem.theta.stop):
        value = solution.x[:, column]
        solution.flag(
            np.isfinite(value) & ((value <= parameter.lower) | (value >= parameter.upper)), Status.boundary
        )
    if problem.layout is not None:
        theta = solution.x[:, problem.theta]
        vanishing = np.abs(theta) < _SINGULAR * solution.unit[:, None]
        solution.flag(
            vanishing[:, effects.identity(problem.layout.structure.blocks) > 0].any(1), Status.singular
        )
        theta[np.abs(theta) < 1e-2 * _SINGULAR * solution.unit[:, None]] = 0.0
    return solution
