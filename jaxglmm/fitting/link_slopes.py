"""How a quantity follows the uncertain values of a learnt link."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from ..families import Likelihood
from ..model.problem import Problem
from ..model.solution import Solution

_STEP = 0.01  # in the standard errors of the link's values


def link_slopes(
    likelihood: Likelihood, quantity: Callable[[Likelihood], np.ndarray], value: np.ndarray
) -> np.ndarray:
    """The slopes (..., k) of `quantity`, which is `value` here, along the k rows of `link.uncertainty`."""
    link = likelihood.link
    assert link.uncertainty is not None
    slopes = []
    for direction in link.uncertainty:
        steps = zip(link.parameters, _STEP * direction, strict=True)
        nearby = link.fix(**{parameter.name: link.values[parameter.name] + step for parameter, step in steps})
        slopes.append((quantity(replace(likelihood, link=nearby)) - value) / _STEP)
    return np.stack(slopes, -1)


def moves_with_link(problem: Problem, solution: Solution) -> np.ndarray:
    """The estimates' slopes (B, parameters, k) along the k directions of a learnt link's uncertainty."""
    likelihood = problem.inputs.likelihood
    problem = replace(problem, options=problem.options._replace(n_starts=1)).with_defaults(concave=False)
    centre = problem.fit(solution.x).x
    slopes = link_slopes(likelihood, lambda nearby: problem.changed(likelihood=nearby).fit(centre).x, centre)
    # A separated fit has no optimum to follow, and so no errors that allow for the link.
    return np.where(solution.converged[:, None, None], slopes, np.nan)
