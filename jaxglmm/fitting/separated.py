"""The stages for members whose coefficients the data do not pin down."""

from dataclasses import replace

import numpy as np

from ..core.model import LOOSE
from ..model.inputs import Inputs
from ..model.operands import take
from ..model.solution import Solution
from ..model.traits import Traits
from ..numerics.status import Status
from . import estimability, separation
from .part import Divergence, Part
from .search import search


def is_loose(part: Part) -> np.ndarray:
    """Whether the linear predictor is next to undetermined."""
    solution = part.solution
    return ~(solution.looseness * part.problem.inputs.nobs <= LOOSE * solution.unit**2)


def _doubtful(part: Part) -> np.ndarray:
    """Members that may be separated, or have a column that is aliased on their own rows."""
    return part.problem.positions(~part.solution.converged | is_loose(part))


def use_own_bases(part: Part) -> list[Part]:
    """A shared basis finds only the columns that are aliased on all members' rows together."""
    if not (part.problem.shares_basis and len(part.problem.inputs.weights) > 1):
        return [part]
    doubtful = _doubtful(part)
    if not len(doubtful):
        return [part]
    problem = replace(part.problem, own_basis=True)
    return [
        part._replace(problem=problem, solution=part.solution.put(doubtful, search(problem.take(doubtful))))
    ]


def fit_finite_part(part: Part) -> list[Part]:
    """In the limit the separated rows are fitted perfectly, so the rest decide all that is finite."""
    doubtful = _doubtful(part)
    if not len(doubtful) or part.problem.options.firth or not part.traits.may_separate:
        return [part]
    rows, direction = _separated_rows(
        part.problem.inputs.take(doubtful), part.solution.take(doubtful), part.traits
    )
    found = part.problem.positions(rows.any(1))
    if not len(found):
        return [part]
    own = part.take(doubtful[found])
    inputs = own.problem.inputs
    divergence = _divergence(inputs, own.solution.aliased, direction[found])
    rest = replace(own.problem.changed(weights=inputs.weights * ~rows[found]), own_basis=True)
    return [
        own._replace(problem=rest, solution=search(rest), divergence=divergence),
        *part.without(doubtful[found]),
    ]


def _separated_rows(inputs: Inputs, solution: Solution, traits: Traits) -> tuple[np.ndarray, np.ndarray]:
    """Each member's separated rows (B, n) and its direction (B, p)."""
    found = np.zeros((inputs.size, inputs.n), bool)
    directions = np.zeros((inputs.size, inputs.p))
    for member in range(inputs.size):
        X, y, weights = (take(array, [member])[0] for array in (inputs.X, inputs.y, inputs.weights))
        sides = traits.sides(y, 1.0 if inputs.trials is None else take(inputs.trials, [member])[0])
        used = weights > 0
        kept = np.flatnonzero(~solution.aliased[member])
        covariance = solution.covariance[member][np.ix_(kept, kept)] if solution.converged[member] else None
        found[member, used], directions[member, kept] = separation.find(
            X[np.ix_(used, kept)].astype(float), sides[used], solution.x[member, kept], covariance
        )
    return found, directions


def _divergence(inputs: Inputs, aliased: np.ndarray, direction: np.ndarray) -> Divergence:
    """A diverging coefficient has a limit only if every separating direction gives it the same sign."""
    undetermined = np.zeros_like(aliased)
    for member, own in enumerate(estimability.of_members(inputs, aliased, direction)):
        diverging = direction[member] != 0
        undetermined[member, diverging] = ~np.isinf(own.limits(np.eye(inputs.p)[diverging], aliasing=False))
    return Divergence(aliased, direction, undetermined)


def take_limits(part: Part) -> list[Part]:
    """From the fit of a separated member's other rows to the limit of its whole fit."""
    if part.divergence is None:
        return [part]
    solution = part.solution
    nothing_left = part.problem.inputs.nobs == 0
    x = solution.x.copy()
    x[nothing_left, part.problem.chol] = 0.0
    solution = solution._replace(
        x=x,
        loglik=np.where(nothing_left, 0.0, solution.loglik),
        covariance=np.where(nothing_left[:, None, None], np.nan, solution.covariance),
        **part.divergence._asdict(),
    )
    return part.with_solution(solution.flagged(True, Status.separation))
