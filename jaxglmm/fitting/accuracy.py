"""Quadrature: on request, or by default as a check and, where needed, a correction of Laplace's method."""

from functools import cache

import numpy as np

from ..core import effects, glmm
from ..model.problem import Problem, Solution
from ..numerics.rules import Rule, hermite, legendre, trapezoid
from ..numerics.status import Status
from ..runtime import avoid_batch_of_one, on_cpu

MAX_EFFECTS = 3
MAX_HERMITE = 199
MAX_POINTS = 100_000  # nodes to the power of the dimensions
LARGEST_MOVE = 0.5  # in standard errors
LARGEST_ERROR = 0.05  # in the log-likelihood, for each level of the biggest of several factors
LARGEST_SD = 25.0  # of a binomial effect; beyond it outcomes are a step function of the effect


@cache
def _ladder(dimensions: int) -> list[tuple[Rule, Rule]]:
    """Ever finer rules, each with a check of another kind. The last resolve a cliff far from the mode."""
    rungs = [
        (hermite(5), hermite(4)),  # cheap in several dimensions, but only for keeping Laplace's estimates
        (hermite(9), trapezoid(11, 5.0)),
        (hermite(15), trapezoid(21, 8.0, 6.0)),
        (trapezoid(41, 16.0, 3.0), legendre(7, 12.0, 2.0)),
        (trapezoid(121, 50.0, 2.0), legendre(25, 50.0, 1.5)),
        (trapezoid(401, 200.0, 2.0), legendre(100, 200.0, 1.5)),
        (trapezoid(1601, 1000.0, 2.0), legendre(340, 1000.0, 1.5)),
    ]
    return [
        rung
        for rung in rungs[dimensions == 1 :]
        if int(max(rung[0].count, rung[1].count)) ** dimensions <= MAX_POINTS
    ]


def rungs(problem: Problem) -> list[tuple[tuple[Rule, ...], tuple[Rule, ...]]]:
    """The ladder for this problem, with a rule for each factor that is integrated over."""
    depth = _depth(problem)
    return [((rule,) * depth, (other,) * depth) for rule, other in _ladder(_dimensions(problem))]


def check_nodes(problem: Problem, nodes: int) -> None:
    """Refuse `n_agq=nodes` where it cannot apply."""
    layout = problem.layout
    assert layout is not None
    names = ", ".join(factor.name for factor in problem.inputs.factors)
    if layout.depth < len(layout.order):
        raise ValueError(
            f"n_agq={nodes} needs one grouping factor or nested intercepts, and the effects of {names} are "
            'neither. Use n_agq="auto" or 1.'
        )
    if layout.depth == 1 and layout.dimensions > MAX_EFFECTS:
        raise ValueError(
            f"n_agq={nodes} allows {MAX_EFFECTS} effects a group; {names} has {layout.dimensions}."
        )
    if nodes > MAX_HERMITE or nodes**layout.dimensions > MAX_POINTS:
        raise ValueError(
            f"n_agq={nodes} needs {nodes**layout.dimensions:,} points for the effects of {names}. The limits "
            f"are {MAX_HERMITE} nodes and {MAX_POINTS:,} points."
        )


def by_hermite(problem: Problem, laplace: Solution, nodes: int) -> Solution:
    assert problem.layout is not None
    return _refit(problem, _tempered(problem, laplace), (hermite(nodes),) * problem.layout.depth, np.inf)


def _refit(problem: Problem, start: np.ndarray, rules: tuple[Rule, ...], largest: float) -> Solution:
    solution = problem.fit(start, rules=rules, largest=largest)
    solution.flag((np.abs(solution.x[:, problem.theta]) >= largest * (1 - 1e-6)).any(1), Status.boundary)
    return solution


def _tempered(problem: Problem, laplace: Solution) -> np.ndarray:
    """Laplace's estimate as a start. Where it has run off to a huge variance, scale it back as a whole."""
    start = np.where(laplace.converged[:, None], laplace.x, np.nan)
    if problem.inputs.likelihood.family.name == "binomial":
        size = np.abs(start[:, problem.theta]).max(1, keepdims=True)
        start[:, : problem.theta.stop] *= np.where(size > 5, 2 / np.maximum(size, 5), 1.0)
    return start


def _assess(
    problem: Problem, at: Solution, rules: tuple[Rule, ...], others: tuple[Rule, ...]
) -> tuple[np.ndarray, ...]:
    """The log-likelihood, the move to its optimum in standard errors, and the rules' disagreement."""
    modes = tuple(map(problem.by_member, at.modes))
    found = problem.run(glmm.assess, problem.by_member(at.x), modes, rules, others, method=problem.method)
    step, variance = (at.covariance @ found.gradient[..., None])[..., 0], np.diagonal(at.covariance, 0, 1, 2)
    move = (np.abs(step) / np.sqrt(np.where(variance > 0, variance, np.inf))).max(1)
    return found.loglik, move, found.disagreement


def precompile_check(problem: Problem) -> None:
    """Get the default check compiled, by making it on zeros with one node."""
    if problem.options.n_agq == "auto" and checkable(problem) and on_cpu() and problem.work < 1 << 27:
        assert problem.layout is not None
        part, structure = problem.take(np.arange(min(problem.inputs.size, 2))), problem.layout.structure
        shapes = [(part.n_parameters,), *zip(map(sum, structure.blocks), structure.levels, strict=True)]
        x, *modes = (part.by_member(np.zeros((part.inputs.size, *shape))) for shape in shapes)
        rules = (hermite(1),) * _depth(part)
        part.run(glmm.assess, x, tuple(modes), rules, rules, method=part.method)


def checkable(problem: Problem) -> bool:
    layout = problem.layout
    return layout is not None and not problem.inputs.likelihood.quadratic and bool(rungs(problem))


def _depth(problem: Problem) -> int:
    """A chain too long for any rule is treated like crossed factors."""
    assert problem.layout is not None
    return problem.layout.depth if _ladder(problem.layout.dimensions) else 1


def _dimensions(problem: Problem) -> int:
    assert problem.layout is not None
    return sum(map(sum, problem.layout.structure.blocks[: _depth(problem)]))


def by_need(problem: Problem, laplace: Solution) -> Solution:
    """Keep each member's Laplace estimates if they are close enough, or go on to the accurate optimum."""
    assert problem.layout is not None
    result, several = laplace.take(np.arange(len(laplace.x))), len(problem.layout.order) > 1
    no_variance = np.abs(laplace.x[:, problem.theta]).max(1) < 1e-6 * laplace.unit
    exact, at_wall = (
        laplace.converged & no_variance,
        laplace.converged & np.isnan(laplace.covariance).any((1, 2)),
    )
    result.error[exact] = result.move[exact] = 0.0
    # A single factor's accurate likelihood may well have a maximum where Laplace's search found none.
    pending = ~exact & ~at_wall & (laplace.converged | (not several))
    result = _climb(problem, result, laplace, _tempered(problem, laplace), pending, ~laplace.converged)
    if problem.options.concave:
        return result
    if several:
        # Quadrature cannot follow Laplace's likelihood to a large variance, so just see if it goes there.
        far = problem.fit(_scattered(problem, laplace))
        result.flag(
            (far.loglik > laplace.loglik + 1)
            & (np.abs(far.x[:, problem.theta]).max(1) > LARGEST_SD * laplace.unit),
            Status.approximation_failed,
        )
        return result
    return _challenge(problem, result, ~at_wall & (exact | np.isnan(laplace.optima[..., 0]).any(1)))


def _scattered(problem: Problem, solution: Solution) -> np.ndarray:
    """A start with large variances."""
    assert problem.layout is not None
    start = solution.x.copy()
    start[:, problem.theta] = 4 * solution.unit[:, None] * effects.identity(problem.layout.structure.blocks)
    return start


def _challenge(problem: Problem, result: Solution, doubted: np.ndarray) -> Solution:
    """Without log-concavity, Laplace can miss a better optimum at a large variance altogether. Look there."""
    start = _scattered(problem, result)
    found = _climb(problem, result.take(np.arange(len(start))), result, start, doubted, np.ones_like(doubted))
    wins = doubted & found.converged & (found.loglik > result.loglik + 0.01)
    return result.put(wins, found._replace(error=result.error, move=result.move + np.nan).take(wins))


def _climb(
    problem: Problem,
    result: Solution,
    laplace: Solution,
    start: np.ndarray,
    pending: np.ndarray,
    moved: np.ndarray,
) -> Solution:
    """Take each pending member up the ladder until two rules agree, refitting it once it has `moved`."""
    pending, tolerance = pending.copy(), allowed_disagreement(problem)
    largest = LARGEST_SD if problem.inputs.likelihood.family.name == "binomial" else np.inf
    # Where the effects reach the edge of the mean's range the integrand jumps, and no rule settles.
    reaches_edge = problem.options.reaches_edge
    for rules, others in rungs(problem)[: 3 if reaches_edge else None]:
        if len(members := problem.positions(pending & ~moved)):
            loglik, move, disagreement = _assess(problem.take(members), laplace.take(members), rules, others)
            error = np.abs(loglik - laplace.loglik[members]) / _levels(problem)
            result.error[members], result.move[members] = loglik - laplace.loglik[members], move
            # After a gross error, Laplace's curvature is no guide to how far the optimum is.
            moved[members] = (move >= LARGEST_MOVE) | (error > LARGEST_ERROR)
            kept = (disagreement <= tolerance) & (move < LARGEST_MOVE) & (error <= LARGEST_ERROR)
            result.loglik[members[kept]], pending[members[kept]] = loglik[kept], False
            if len(problem.inputs.factors) > 1:
                pending &= ~_fails(problem, laplace, result, members[~kept & ~(error < LARGEST_ERROR / 3)])
        if rules[0].count > 5 and len(members := problem.positions(pending & moved)):
            part = problem.take(members)
            again = _refit(part, start[members], rules, largest)
            agreed = again.converged & (_assess(part, again, rules, others)[2] <= tolerance)
            start[members] = np.where(again.converged[:, None], again.x, start[members])
            again = again._replace(error=result.error[members], move=result.move[members])
            result, pending[members[agreed]] = result.put(members[agreed], again.take(agreed)), False
    result.flag(pending, Status.boundary if reaches_edge else Status.approximation_failed)
    return result


def allowed_disagreement(problem: Problem) -> float:
    """Between two rules' log-likelihoods. Each extra node costs more in several dimensions."""
    return (1e-3 if _dimensions(problem) == 1 else 2e-2) + 2e-5 * _levels(problem)


def _levels(problem: Problem) -> int:
    """Of the biggest factor."""
    assert problem.layout is not None
    return problem.layout.covariances.levels[0]


def _fails(problem: Problem, laplace: Solution, result: Solution, members: np.ndarray) -> np.ndarray:
    """Flag the members whose error on the biggest factor, given the others, is beyond correcting."""
    assert problem.layout is not None
    levels = _levels(problem)
    failed, outer = np.zeros(len(laplace.x), bool), (hermite(1),) * (_depth(problem) - 1)
    for rule, other in _ladder(sum(problem.layout.structure.blocks[0])):
        if not len(members := avoid_batch_of_one(members, problem.inputs.size)):
            break
        loglik, move, disagreement = _assess(
            problem.take(members), laplace.take(members), (rule, *outer), (other, *outer)
        )
        error = loglik - laplace.loglik[members]
        failed[members] = gross = ~(np.abs(error) <= LARGEST_ERROR * levels)
        result.error[members[gross]], result.move[members[gross]] = error[gross], move[gross]
        members = members[~(3 * disagreement < np.abs(np.abs(error) - LARGEST_ERROR * levels))]
    result.flag(failed, Status.approximation_failed)
    return failed
