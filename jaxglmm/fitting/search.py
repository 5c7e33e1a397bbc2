"""Several starts, where one cannot be trusted to find a mixed model's best optimum."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from .. import covariance
from ..model.problem import Problem
from ..model.solution import Solution
from .part import Part

_WEAK = 0.3  # a standard error of chol, in eta's unit, above which a second optimum is likely enough


class _Start(NamedTuple):
    stretch: float  # a factor on the coefficients of a probability
    sd: float  # of every effect, in eta's unit
    tilt: float  # which correlates the effects


_NEAR = (_Start(1.0, 0.05, 0.0), _Start(1.0, 1.0, -1.5), _Start(1.0, 1.0, 1.5))
_FAR = (
    _Start(1.5, 1.5, 1.5),
    _Start(2.0, 3.0, -0.5),
    _Start(3.0, 5.0, 0.5),
    _Start(5.0, 12.0, -1.0),
    _Start(8.0, 20.0, 1.0),
)


def restart(part: Part) -> list[Part]:
    return part.with_solution(_improved(part.problem, part.solution))


def search(problem: Problem) -> Solution:
    """The first fit and its restarts, for a stage that has changed the problem."""
    return _improved(problem, problem.fit())


def _improved(problem: Problem, solution: Solution) -> Solution:
    """The best optimum that the starts lead to, by Laplace's method. A GLM's kernel tries its own starts."""
    options = problem.options
    if problem.layout is None or options.n_starts == 1:
        return solution
    # A fit stuck against the edge of the mean's range is a case for the barrier, not for more starts.
    weak = np.where(solution.converged, _is_weak(solution, problem.chol), not options.reaches_edge)
    members = problem.positions(weak | (options.n_starts is not None) | (not options.concave))
    if not len(members):
        return solution
    return solution.put(members, _best_of_starts(problem.take(members), solution.take(members)))


def _best_of_starts(problem: Problem, first: Solution) -> Solution:
    starts = _starts(problem, first)
    if problem.options.n_starts is not None:
        starts = starts[: problem.options.n_starts - 1]
    found = [first, *map(problem.fit, starts)]
    logliks = np.column_stack([np.where(each.converged, each.loglik, np.nan) for each in found])
    optima = np.dstack([logliks, np.stack([each.x[:, problem.parameters.coef] for each in found], 1)])
    best = first
    for other in found[1:]:
        wins = other.converged & ~(best.converged & (other.loglik < best.loglik + 1e-6))
        if wins.any():
            best = best.put(wins, other.take(wins))
    return best._replace(optima=optima)


def _starts(problem: Problem, first: Solution) -> list[np.ndarray]:
    options = problem.options
    layout = problem.parameters
    centre = np.where(first.converged[:, None], first.x, np.nan)
    if not options.concave:  # the fixed effects have optima of their own
        fixed_only = replace(problem.inputs, factors=())
        plain = Problem(fixed_only, options._replace(n_starts=None), None, problem.own_basis)
        centre[:, layout.coef] = plain.fit().x[:, layout.coef]
    # Optima at huge variances are artefacts of Laplace's method, worth finding only if that is the objective.
    # Without log-concavity that objective may rise for ever, so only optima near the GLM's mean anything.
    goes_far = options.n_agq == 1 and options.concave
    has_several_factors = len(problem.inputs.factors) > 1
    settings: tuple[_Start, ...] = _NEAR + _FAR if goes_far and not has_several_factors else _NEAR
    on_diagonal = covariance.identity(layout.blocks) > 0
    if on_diagonal.all():
        settings = tuple(dict.fromkeys(setting._replace(tilt=0.0) for setting in settings))
    starts = []
    for stretch, sd, tilt in settings:
        start = centre.copy()
        if layout.likelihood.family.models_probability:
            start[:, layout.coef] *= stretch
        start[:, layout.chol] = first.unit[:, None] * sd * np.where(on_diagonal, 1.0, tilt)
        starts.append(start)
    if goes_far and has_several_factors:
        starts += _from_biggest(problem, first, starts[0])
    return starts


def _from_biggest(problem: Problem, first: Solution, small: np.ndarray) -> list[np.ndarray]:
    """Far optima come from small groups, so if the biggest factor is weak, start from its own best fit."""
    own_chol = problem.parameters._replace(blocks=problem.parameters.blocks[:1]).chol
    members = problem.positions(_is_weak(first, own_chol))
    if not len(members):
        return []
    inputs = problem.inputs.take(members)
    alone = Problem.of(replace(inputs, factors=(inputs.factors[problem.random.order[0]],)), problem.options)
    start = small.copy()
    start[members, : own_chol.stop] = search(alone).x[:, : own_chol.stop]
    return [start]


def _is_weak(solution: Solution, chol: slice) -> np.ndarray:
    return np.diagonal(solution.covariance, 0, 1, 2)[:, chol].max(1) > (_WEAK * solution.unit) ** 2
