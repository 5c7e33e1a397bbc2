"""What to ask of the profile kernel for one parameter, and how to read its answer."""

from typing import Any, NamedTuple

import jax
import numpy as np

from .. import covariance
from ..core.profile import Quantity, Request
from ..numerics.status import Status
from . import degrees, dispersion, residuals, targets
from .estimates import Estimates
from .targets import Target

_FAR_SCALES = 1e4  # a coefficient that can move by this many standard errors has no limit
_FAR_LOG = 12.0  # nor has an SD or a dispersion whose logarithm can move this far
_STEADY = 6.0  # standard errors between an SD and zero


class Plan(NamedTuple):
    """An entry for each search."""

    members: np.ndarray
    request: Request
    restricted: np.ndarray  # REML's likelihood says nothing of the coefficients, so they use the full one
    unit: np.ndarray


def estimable(fit: Estimates, target: Target) -> np.ndarray:
    if target.kind != "coef":
        return np.ones(fit.size, bool)
    return ~np.isnan(fit.raw.coef[:, target.at[0]])


def plan(
    fit: Estimates, target: Target, side: int, wanted: np.ndarray, level: float, information: np.ndarray
) -> Plan:
    """The searches for the lower (0) or upper (1) limit: one from each optimum that is good enough."""
    solution, sign, size = fit.solution, 2 * side - 1, len(wanted)
    quantity, scale, ends = (_of_effects if target.kind in ("sd", "cor") else _of_entry)(fit, target)
    heading = solution.direction[:, target.at[0]] if target.kind == "coef" else np.zeros(size)
    separated, rise = solution.direction.any(1), _rise(fit, target, level)
    parts: Any = (solution.x, sign * scale, rise, ends[side] + np.zeros(size), separated, heading != 0)
    request = Request(quantity, *parts, information=information)  # type: ignore[misc]
    whole = Plan(np.arange(size), request, np.full(size, target.kind != "coef"), solution.unit)
    wanted = wanted & estimable(fit, target) & (sign * heading <= 0)
    members, starts, shortfalls = _other_optima(fit, wanted & ~separated, rise)
    found = jax.tree.map(lambda part: part[np.concatenate([np.flatnonzero(wanted), members])], whole)
    found.request.start[wanted.sum() :, : fit.raw.p] = starts
    found.request.rise[wanted.sum() :] -= shortfalls
    return found


def steady_information(fit: Estimates) -> np.ndarray:
    """(B, m, m), or NaN unless a mixed model's variances all lie far from zero. A GLM has no use for it."""
    if not fit.groups:
        return np.zeros((fit.size, 0, 0))
    assert fit.model.covariances is not None
    solution, spare = fit.solution, np.zeros_like(fit.solution.x)
    spare[:, : fit.raw.p] = solution.aliased
    sds = fit.raw.p + np.flatnonzero(covariance.identity(fit.model.covariances.blocks))
    steady = (solution.x[:, sds] ** 2 > _STEADY**2 * fit.raw.variances[:, sds]).all(1)
    steady &= (solution.status == Status.converged) & (not fit.likelihood.link.free)
    information, eye = np.full_like(solution.covariance, np.nan), np.eye(spare.shape[1])
    information[steady] = np.linalg.inv((solution.covariance + spare[:, None] * eye)[steady])
    return information


def read(
    fit: Estimates, target: Target, side: int, plan: Plan, value: np.ndarray, unbounded: Any
) -> np.ndarray:
    if target.kind == "sd":
        value = np.sqrt(np.maximum(np.exp(2 * value) - np.square(plan.request.quantity.floor), 0))
    span = targets.span(target)
    return np.where(unbounded, span[side], np.clip(targets.from_vector(target, value), *span))


def _rise(fit: Estimates, target: Target, level: float) -> np.ndarray:
    """How far the objective rises at a limit. A Gaussian or Gamma GLM's is half of n log(deviance)."""
    from scipy.special import stdtrit

    if not dispersion.is_separate(fit):
        return np.full(fit.size, stdtrit(np.inf, (1 + level) / 2) ** 2 / 2)
    quantile = stdtrit(degrees.of_coefficients(fit).df.min(1, initial=np.inf), (1 + level) / 2)
    return fit.model.rows_used / 2 * np.log1p(quantile**2 * fit.raw.dispersion / residuals.deviance(fit))


def _other_optima(fit: Estimates, wanted: np.ndarray, rise: np.ndarray) -> tuple[np.ndarray, ...]:
    """The members, coefficients and shortfalls of a GLM's lesser optima that lie within the interval."""
    optima = fit.solution.optima[:, : 0 if fit.groups else None]
    optima = np.take_along_axis(optima, np.argsort(-optima[..., :1], 1), 1)
    shortfall = optima[:, :1, 0] - optima[..., 0]
    chosen = (np.diff(shortfall, axis=1, prepend=0) > 1e-5) & (shortfall < rise[:, None]) & wanted[:, None]
    return np.nonzero(chosen)[0], optima[chosen][:, 1:], shortfall[chosen]


def _quantity(fit: Estimates, linear: Any = 0.0, rows: Any = (), floor: Any = 1.0) -> Quantity:
    """Padded to the widest factor, so that all of a fit's quantities have one shape."""
    (size, m), width = fit.solution.x.shape, max((len(group.effects) for group in fit.groups), default=1)
    maps: Any = np.zeros((2, size, width, m))
    for k, row in enumerate(rows):
        maps[k, :, : row.shape[1]] = row
    return Quantity(linear + np.zeros((size, m)), maps[0], maps[1], floor + np.zeros(size))


def _of_entry(fit: Estimates, target: Target) -> tuple[Quantity, np.ndarray, Any]:
    """The quantity, its scale and the ends of its range."""
    (at,), x = target.at, fit.solution.x
    se, guess = np.sqrt(np.abs(fit.raw.variances[:, at])), 0.3
    if target.kind == "coef":
        column = fit.training.inputs.X[..., at].astype(float)
        spread = np.where(np.ptp(column, axis=1) > 0, column.std(1), np.abs(column[:, 0]))
        se, guess = fit.raw.se[:, at], 1 / np.where(spread > 0, spread, 1.0)
    scale = np.where(np.isfinite(se) & (se > 0), se, guess)
    reach = _FAR_LOG if target.kind == "transformed" else _FAR_SCALES * scale
    span = targets.span(target) if target.kind == "bounded" else (-np.inf, np.inf)
    ends = np.maximum(x[:, at] - reach, span[0]), np.minimum(x[:, at] + reach, span[1])
    return _quantity(fit, np.eye(x.shape[1])[at]), scale, ends


def _of_effects(fit: Estimates, target: Target) -> tuple[Quantity, np.ndarray, Any]:
    """An SD's floor is its standard error, which keeps the profile near a parabola from zero to far out."""
    rows, floors, sizes = targets.root_rows(fit, target), [], []
    for row, effect in zip(rows, target.at[1:], strict=True):
        se = np.sqrt(np.abs(((row @ fit.solution.covariance) * row).sum((1, 2))))
        floors.append(np.where(se > 0, se, np.linalg.norm(row, axis=(1, 2))))
        sizes.append(np.hypot(floors[-1], fit.raw.sds[target.at[0]][:, effect]))
    scale = np.linalg.norm(np.divide(floors, sizes), axis=0)
    if target.kind == "cor":
        return _quantity(fit, rows=rows), scale, (-1.0, 1.0)
    return _quantity(fit, rows=rows, floor=floors[0]), scale, (np.log(floors[0]), np.log(sizes[0]) + _FAR_LOG)
