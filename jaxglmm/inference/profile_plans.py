"""What to ask of the profile kernel for one parameter, and how to read its answer."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import jax
import numpy as np

from .. import covariance
from ..core.profile import Limit, LimitRequest, Quantity
from ..numerics.status import Status
from . import degrees, dispersion, residuals, targets
from .estimates import Estimates, distinct_optima
from .targets import Target

_FAR_SCALES = 1e4  # a coefficient that can move by this many standard errors has no limit
_FAR_LOG = 12.0  # nor has an SD or a family's parameter that can move this far on a log or logit scale
_STEADY = 6.0  # standard errors between an SD and zero

# The quantity to profile, its scale (B,), and the two ends at which its search gives up.
Profiled = tuple[Quantity, np.ndarray, Sequence[np.ndarray | float]]


class Plan(NamedTuple):
    """An entry for each search."""

    members: np.ndarray
    request: LimitRequest
    restricted: np.ndarray  # REML's likelihood says nothing of the coefficients, so they use the full one
    unit: np.ndarray

    def read(self, target: Target, side: int, found: Limit) -> np.ndarray:
        """What the searches found, on the target's own scale."""
        value = np.asarray(found.value)
        if target.kind == "sd":
            value = np.sqrt(np.maximum(np.exp(2 * value) - np.square(self.request.quantity.floor), 0))
        span = targets.span(target)
        return np.where(found.unbounded, span[side], np.clip(targets.from_vector(target, value), *span))


def estimable(fit: Estimates, target: Target) -> np.ndarray:
    return ~np.isnan(fit.raw.coef[:, target.at[0]]) if target.kind == "coef" else np.ones(fit.size, bool)


def ends_reached(fit: Estimates, target: Target) -> np.ndarray:
    """(B, 2): the ends of its range that an estimate tends to, and which need no search."""
    if target.kind != "coef":
        return targets.bounds_reached(fit, target)
    direction = fit.solution.direction[:, target.at[:1]]
    either_way = fit.solution.undetermined[:, target.at[:1]] & (direction != 0)
    return (direction * [-1, 1] > 0) | either_way


def plan(
    fit: Estimates, target: Target, side: int, wanted: np.ndarray, level: float, information: np.ndarray
) -> Plan:
    """The searches for the lower (0) or upper (1) limit: one from each optimum that is good enough."""
    solution = fit.solution
    quantity, scale, ends = (_of_effects if target.kind in ("sd", "cor") else _of_entry)(fit, target)
    diverging = (
        solution.direction[:, target.at[0]] != 0 if target.kind == "coef" else np.zeros(fit.size, bool)
    )
    separated = solution.direction.any(1)
    rise = _rise(fit, target, level)
    edge = ends[side] + np.zeros(fit.size)
    parts = quantity, solution.x, (2 * side - 1) * scale, rise, edge, separated, diverging, information
    restricted = np.full(fit.size, target.kind != "coef")
    whole = Plan(np.arange(fit.size), LimitRequest._make(parts), restricted, solution.unit)
    wanted = wanted & estimable(fit, target)
    members, starts, shortfalls = _other_optima(fit, wanted & ~separated, rise)
    found = jax.tree.map(lambda part: part[np.concatenate([np.flatnonzero(wanted), members])], whole)
    found.request.start[wanted.sum() :, : fit.raw.p] = starts
    found.request.rise[wanted.sum() :] -= shortfalls
    return found


def steady_information(fit: Estimates) -> np.ndarray:
    """(B, m, m), or NaN unless a mixed model's variances all lie far from zero. A GLM has no use for it."""
    if not fit.groups:
        return np.zeros((fit.size, 0, 0))
    solution = fit.solution
    sds = fit.raw.p + np.flatnonzero(covariance.identity(fit.raw.layout.blocks))
    steady = (solution.x[:, sds] ** 2 > _STEADY**2 * fit.raw.variances[:, sds]).all(1)
    steady &= (solution.status == Status.converged) & (not fit.likelihood.link.free)
    information = np.where(steady[:, None, None], solution.covariance, np.nan)
    coef = np.arange(fit.raw.p)
    information[:, coef, coef] += solution.aliased
    information[steady] = np.linalg.inv(information[steady])
    return information


def _rise(fit: Estimates, target: Target, level: float) -> np.ndarray:
    """How far the objective rises at a limit. A Gaussian or Gamma GLM's is half of n log(deviance)."""
    from scipy.special import stdtrit

    if not dispersion.is_separate(fit):
        return np.full(fit.size, stdtrit(np.inf, (1 + level) / 2) ** 2 / 2)
    quantile = stdtrit(degrees.of_coefficients(fit).df.min(1, initial=np.inf), (1 + level) / 2)
    return fit.model.rows_used / 2 * np.log1p(quantile**2 * fit.raw.dispersion / residuals.deviance(fit))


def _other_optima(fit: Estimates, wanted: np.ndarray, rise: np.ndarray) -> tuple[np.ndarray, ...]:
    """The members, coefficients and shortfalls of a GLM's lesser optima that lie within the interval."""
    member, found, _ = distinct_optima(fit.solution.optima)
    shortfall = found[np.searchsorted(member, member), 0] - found[:, 0]
    chosen = (shortfall > 0) & (shortfall < rise[member]) & wanted[member] & (not fit.groups)
    return member[chosen], found[chosen, 1:], shortfall[chosen]


def _quantity(
    fit: Estimates,
    linear: np.ndarray | float = 0.0,
    rows: Iterable[np.ndarray] = (),
    floor: np.ndarray | float = 1.0,
) -> Quantity:
    """Padded to the widest factor, so that all of a fit's quantities have one shape."""
    width = max((len(group.effects) for group in fit.groups), default=1)
    maps = np.zeros((2, fit.size, width, fit.raw.layout.size))
    for k, row in enumerate(rows):
        maps[k, :, : row.shape[1]] = row
    return Quantity._make([linear + np.zeros_like(fit.solution.x), *maps, floor + np.zeros(fit.size)])


def _of_entry(fit: Estimates, target: Target) -> Profiled:
    """Of a coefficient, or of a parameter of the link or the family."""
    (at,) = target.at
    x = fit.solution.x[:, at]
    quantity = _quantity(fit, np.eye(fit.raw.layout.size)[at])
    if target.extra is None:
        column = fit.training.inputs.X[..., at].astype(float)
        spread = np.where(np.ptp(column, axis=1) > 0, column.std(1), np.abs(column[:, 0]))
        scale = _scale(fit.raw.se[:, at], 1 / np.where(spread > 0, spread, 1.0))
        return quantity, scale, (x - _FAR_SCALES * scale, x + _FAR_SCALES * scale)
    scale = _scale(np.sqrt(np.abs(fit.raw.variances[:, at])), 0.3)
    if target.kind == "bounded":
        return (
            quantity,
            scale,
            np.clip([x - _FAR_SCALES * scale, x + _FAR_SCALES * scale], *targets.span(target)),
        )
    # Towards a bound the likelihood flattens, so an estimate there and its error say nothing of the limit.
    flat = targets.bounds_reached(fit, target).any(1) | (scale > 1)
    inside = np.where(flat, target.extra.start, x)
    return (
        quantity,
        np.minimum(scale, 1),
        (np.minimum(x, inside) - _FAR_LOG, np.maximum(x, inside) + _FAR_LOG),
    )


def _scale(se: np.ndarray, guess: np.ndarray | float) -> np.ndarray:
    return np.where(np.isfinite(se) & (se > 0), se, guess)


def _of_effects(fit: Estimates, target: Target) -> Profiled:
    """An SD's floor is its standard error, which keeps the profile near a parabola from zero to far out."""
    factor, *effects = target.at
    rows = targets.root_rows(fit, target)
    se = np.sqrt(np.abs(((rows @ fit.solution.covariance) * rows).sum((2, 3))))
    floors = np.where(se > 0, se, np.linalg.norm(rows, axis=(2, 3)))
    sizes = np.hypot(floors, fit.raw.sds[factor][:, effects].T)
    scale = np.linalg.norm(floors / sizes, axis=0)
    if target.kind == "cor":
        return _quantity(fit, rows=rows), scale, (-1.0, 1.0)
    ends = np.log(floors[0]), np.log(sizes[0]) + _FAR_LOG
    return _quantity(fit, rows=rows, floor=floors[0]), scale, ends
