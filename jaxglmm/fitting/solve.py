"""The fitting strategy. Every choice is made for each member alone, so batching changes no result."""

from concurrent.futures import Executor
from functools import partial

import numpy as np

from ..model.limits import check_nodes
from ..model.problem import Problem
from ..model.solution import Solution
from ..model.traits import traits_of
from ..runtime import current_executor, mapped, on_executor, pad, task_slices, while_compiling
from . import accuracy, edges, identification, search, separated, verdicts
from .link_slopes import moves_with_link
from .part import Part, Stage

# After the first fit. Each stage passes over the members that do not need it, so rare code compiles only
# when it is met.
STAGES: tuple[Stage, ...] = (
    search.restart,  # try other starts where a better optimum may exist
    separated.use_own_bases,  # refit a member whose own rows leave a column aliased
    separated.fit_finite_part,  # set aside the rows that are predicted perfectly
    edges.settle_on_edges,  # follow a mean to the edge of its range
    edges.recover_tails,  # refit where a user's link rounds to 0 or 1
    accuracy.apply_quadrature,  # check Laplace's approximation, and correct it
    edges.check_tails,
    verdicts.flag_boundaries,
    separated.take_limits,
)


def solve(problem: Problem, executor: Executor | None = None) -> Solution:
    """Each member's estimates and status."""
    if problem.layout is not None and problem.options.n_agq not in ("auto", 1):
        check_nodes(problem.layout, problem.inputs.factors, int(problem.options.n_agq))
    with on_executor(executor):
        if current_executor():
            tasks = [np.arange(task.start, task.stop) for task in task_slices(problem.inputs.size)]
            return Solution.joined(tasks, mapped(solve, map(problem.take, tasks)))
    parts = _first_fits(problem)
    for stage in STAGES:
        parts = [piece for part in parts for piece in stage(part)]
    solution = parts[0].solution
    if len(parts) > 1:
        solution = Solution.joined([part.members for part in parts], [part.solution for part in parts])
    if solution.aliased.shape[1] > problem.inputs.p:
        solution = solution.narrowed(problem.inputs.p)
    if problem.inputs.likelihood.link.uncertainty is not None:
        moves = moves_with_link(problem, solution)
        solution = solution._replace(covariance=solution.covariance + moves @ moves.mT)
    return identification.flag_unidentified(problem, solution)


def _first_fits(problem: Problem) -> list[Part]:
    """Members with a log-concave likelihood get other defaults than the rest, so the two are fitted apart."""
    inputs = problem.inputs
    traits = traits_of(inputs.likelihood)
    concave = np.broadcast_to(traits.concave, inputs.size)
    # Columns of zeros let one small fit share compiled code with the models a few terms from it.
    # Scattered starts depend on the number of columns, so a fit that has them is not padded.
    is_small = inputs.size == 1 and inputs.p < 32 and inputs.n <= 16_384
    if is_small and concave[0] and problem.options.n_starts is None and inputs.p % 8:
        problem = problem.changed(X=pad(inputs.X, (1, inputs.n, inputs.p + -inputs.p % 8)))
    parts = []
    for is_concave in (True, False):
        members = problem.positions(concave == is_concave)
        if len(members):
            alike = problem.take(members).with_defaults(is_concave, bool(traits.reachable_edges))
            with while_compiling(partial(accuracy.precompile_check, alike)):
                parts.append(Part(members, alike, traits, alike.fit()))
    return parts
