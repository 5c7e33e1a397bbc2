"""The statuses of fits that end on the boundary of their parameters' range."""

import numpy as np

from .. import covariance
from ..core.parameters import ParameterLayout
from ..model.solution import Solution
from ..numerics.status import Status
from .part import Part
from .separated import is_loose

SINGULAR = 1e-4  # as in lme4, but of standardised effects in eta's natural unit


def at_bounds(solution: Solution, layout: ParameterLayout) -> np.ndarray:
    """(B, extras). On a log scale a bound lies at infinity, so the search stops once it is near."""
    likelihood = layout.likelihood
    values = solution.x[:, layout.extra]
    lower = [extra.lower for extra in likelihood.extras]
    upper = [extra.upper for extra in likelihood.extras]
    found = np.isfinite(values) & ((values <= lower) | (values >= upper))
    if not likelihood.family.exponential:
        bounded = np.array([bool(extra.transform.prefix) for extra in likelihood.extras], bool)
        found |= bounded & (np.diagonal(solution.covariance, 0, 1, 2)[:, layout.extra] == 0)
    return found


def flag_boundaries(part: Part) -> list[Part]:
    """Flag parameters at their bounds and variances of zero, and make the latter exact."""
    layout = part.problem.parameters
    solution = part.solution
    if layout.likelihood.extras:
        solution = solution.flagged(at_bounds(solution, layout).any(1), Status.boundary)
    if not layout.likelihood.family.exponential:  # it may diverge in a way that is not separation
        solution = solution.flagged(is_loose(part) & ~np.isnan(solution.looseness), Status.not_converged)
    if layout.blocks:
        sizes = np.abs(solution.x[:, layout.chol]) / solution.unit[:, None]
        vanishing = sizes[:, covariance.identity(layout.blocks) > 0] < SINGULAR
        x = solution.x.copy()
        x[:, layout.chol][sizes < 1e-2 * SINGULAR] = 0.0
        solution = solution._replace(x=x).flagged(vanishing.any(1), Status.singular)
    return part.with_solution(solution)
