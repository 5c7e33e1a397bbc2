"""Several starts, where one cannot be trusted to find the best optimum."""

from dataclasses import replace
from typing import Any

import numpy as np

from ..core import effects
from ..model.problem import Problem, Solution

_WEAK = 0.3  # a standard error of theta, in eta's unit, above which a second optimum is likely enough
# A factor on the coefficients, the standard deviations, and the tilt that correlates the effects.
_NEAR = ((1.0, 0.05, 0.0), (1.0, 1.0, -1.5), (1.0, 1.0, 1.5))
_FAR = ((1.5, 1.5, 1.5), (2.0, 3.0, -0.5), (3.0, 5.0, 0.5), (5.0, 12.0, -1.0), (8.0, 20.0, 1.0))


def search(problem: Problem) -> Solution:
    """The best optimum that the starts lead to, by Laplace's method in a mixed model."""
    solution, options = problem.fit(), problem.options
    if problem.layout is None or options.n_starts == 1:
        return solution
    # A fit stuck against the edge of the mean's range is a case for the barrier, not for more starts.
    weak = np.where(solution.converged, _weak(solution, problem.theta), not options.reaches_edge)
    members = problem.positions(weak | (options.n_starts is not None) | (not options.concave))
    if not len(members):
        return solution
    return solution.put(members, _restart(problem.take(members), solution.take(members)))


def _restart(problem: Problem, first: Solution) -> Solution:
    assert problem.layout is not None
    p, options, centre = (
        problem.inputs.p,
        problem.options,
        np.where(first.converged[:, None], first.x, np.nan),
    )
    if not options.concave:  # the fixed effects have optima of their own
        plain = Problem(
            replace(problem.inputs, factors=()), options._replace(n_starts=None), None, problem.own_basis
        )
        centre[:, :p] = plain.fit().x[:, :p]
    # Optima at huge variances are artefacts of Laplace's method, worth finding only if that is the objective.
    # Without log-concavity that objective may rise for ever, so only optima near the GLM's mean anything.
    far, several = options.n_agq == 1 and options.concave, len(problem.inputs.factors) > 1
    settings: Any = _NEAR + _FAR if far and not several else _NEAR
    diagonal, starts = effects.identity(problem.layout.structure.blocks), []
    if diagonal.all():  # nothing to tilt
        settings = dict.fromkeys((stretch, sd, 0.0) for stretch, sd, _ in settings)
    for stretch, sd, tilt in settings:
        starts.append(centre.copy())
        starts[-1][:, :p] *= stretch if problem.inputs.likelihood.family.name == "binomial" else 1.0
        starts[-1][:, problem.theta] = first.unit[:, None] * sd * np.where(diagonal, 1.0, tilt)
    if far and several:
        starts += _from_biggest(problem, first, starts[0])
    found = [first, *map(problem.fit, starts[: options.n_starts and options.n_starts - 1])]
    logliks = np.column_stack([np.where(s.converged, s.loglik, np.nan) for s in found])
    optima = np.dstack([logliks, np.stack([s.x[:, :p] for s in found], 1)])
    for other in found[1:]:
        wins = other.converged & ~(first.converged & (other.loglik < first.loglik + 1e-6))
        first = first.put(wins, other.take(wins))
    return first._replace(optima=optima)


def _from_biggest(problem: Problem, first: Solution, small: np.ndarray) -> list[np.ndarray]:
    """Far optima come from small groups, so if the biggest factor is weak, start from its own best fit."""
    assert problem.layout is not None
    end = problem.inputs.p + len(effects.identity(problem.layout.structure.blocks[:1]))
    members = problem.positions(_weak(first, slice(problem.inputs.p, end)))
    if not len(members):
        return []
    inputs, start = problem.inputs.take(members), small.copy()
    alone = Problem.of(replace(inputs, factors=(inputs.factors[problem.layout.order[0]],)), problem.options)
    start[members, :end] = search(alone).x[:, :end]
    return [start]


def _weak(solution: Solution, theta: slice) -> np.ndarray:
    return np.diagonal(solution.covariance, 0, 1, 2)[:, theta].max(1) > (_WEAK * solution.unit) ** 2
