"""Generalised linear models by iteratively reweighted least squares, with a line search."""

from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from ..families import Extra
from ..numerics.control import choose
from ..numerics.derivatives import derivatives, partials, with_slope
from ..numerics.linalg import diagonal, eliminate
from ..numerics.newton import Objective, Optimum, Point, minimize, plus
from .firth import penalty
from .model import Estimate, Model, as_constant, flat_start, from_coordinates, limits, resume

TOLERANCE = 1e-12
_LOG_STEPS = np.array(sorted(range(-20, 21, 2), key=abs), float)


class Optima(NamedTuple):
    """Where each start led; the log-likelihood is NaN if it did not converge."""

    x: Array
    loglik: Array


def fit(
    model: Model,
    start: Array | None = None,
    *,
    n_starts: int = 1,
    observed: bool = False,
    firth: bool = False,
) -> tuple[Estimate, Optima | None]:
    """The maximum-likelihood fit, with expected-information errors unless `observed`.

    `start` is like `Estimate.x`, with NaN for the default. With several starts the best optimum wins, and
    all are returned too. A Gaussian or Gamma fit reports the log of the Pearson dispersion as its scale
    parameter. With `firth` the penalty decides the estimates, but the log-likelihood leaves it out.
    """
    model = as_constant(model).prepared()
    likelihood = model.likelihood
    # The optimiser's own Hessian is also the expected information, where the two coincide.
    observed |= (likelihood.canonical and not firth) or not likelihood.family.exponential
    x = _default_start(model) if start is None else resume(model.basis, start, _default_start(model))
    found = None
    if n_starts == 1:
        best = optimise(model, x, firth)
    else:
        best, found = _search(model, x, n_starts, firth)
    if firth:
        best = best._replace(value=best.value - penalty(model, best.x))
    if found is None:
        return _report(model, best, observed), None
    coef = found.x[:, : len(model.basis.columns)] @ model.basis.transform
    loglik = jax.vmap(lambda x, value: _loglik(model, x, value))(found.x, found.value)
    return _report(model, best, observed), Optima(coef, jnp.where(found.converged, loglik, jnp.nan))


def optimise(model: Model, x: Array | None = None, firth: bool = False) -> Optimum:
    """The optimum in the basis' coordinates, for a prepared model."""
    if x is None:
        x = _default_start(model)
    target = plus(objective(model), partial(penalty, model)) if firth else objective(model)
    return minimize(target, x, None, limits(model, free_extras(model)), TOLERANCE)


def free_extras(model: Model) -> tuple[Extra, ...]:
    """A pure scale does not move the other estimates, so it is profiled out."""
    likelihood = model.likelihood
    return likelihood.extras[likelihood.of_link] if likelihood.family.has_scale else likelihood.extras


def _default_start(model: Model) -> Array:
    coordinates = flat_start(model)
    extra = jnp.asarray(model.likelihood.starts[: len(free_extras(model))])
    if not model.likelihood.family.exponential:
        extra = _on_scale_of_data(model, model.fixed(coordinates), extra)
    return jnp.concatenate([coordinates, extra])


def _on_scale_of_data(model: Model, eta: Array, extra: Array) -> Array:
    """A user's starts may be off by orders of magnitude, so try each bounded parameter on a coarse grid."""
    likelihood = model.likelihood
    for position, parameter in enumerate(likelihood.family.extras, likelihood.of_family.start):
        if parameter.transform.prefix:
            trials = jnp.tile(extra, (len(_LOG_STEPS), 1)).at[:, position].add(_LOG_STEPS)
            logliks = lax.map(lambda trial: likelihood.kernel(eta, trial, model.response).sum(), trials)
            # Of those that are nearly the best, the nearest: a flat stretch is a poor place to start.
            extra = trials[jnp.argmax(logliks > jnp.nanmax(logliks) - 0.1 * model.response.weights.sum())]
    return extra


def _split(model: Model, x: Array) -> tuple[Array, Array]:
    """The linear predictor, and the extra parameters with any scale at 1."""
    coordinates, _, extra = model.layout.split(x)
    if model.likelihood.family.has_scale:
        extra = model.likelihood.with_scale(extra, 0.0)
    return model.fixed(coordinates), extra


def objective(model: Model) -> Objective:
    """Minus the log-likelihood, to a constant, in the coordinates and `free_extras`."""
    likelihood, response, basis, *_ = model
    m = len(free_extras(model))
    has_scale = likelihood.family.has_scale
    density = likelihood.kernel if has_scale else likelihood.varying

    def evaluate(x: Array, _: None) -> Point:
        eta, extra = _split(model, x)
        l0, l1, l2 = derivatives(lambda eta: density(eta, extra, response), eta, 2)
        value = -l0.sum()
        gradient = -(basis.columns @ l1)
        hessian = basis.gram(-l2)
        if m:

            def scores(extra: Array) -> tuple[Array, Array]:
                by_extra = partials(lambda extra: density(eta, extra, response), extra)[:m].sum(1)
                return with_slope(lambda eta: density(eta, extra, response), eta)[1], by_extra

            mixed, second = jax.tree.map(lambda part: -part[:m], partials(scores, extra))
            gradient = jnp.concatenate([gradient, -scores(extra)[1]])
            hessian = _bordered(hessian, mixed @ basis.columns.T, second)
        if has_scale:
            scale = 2 * value / basis.rows + _least_scale(model)
            value = basis.rows * jnp.log(scale) / 2
            gradient = gradient / scale
            hessian = hessian / scale
        return Point(x, value, gradient, local=hessian)

    def fisher(point: Point) -> tuple[Array, None]:
        scale = jnp.exp(2 * point.value / basis.rows) if has_scale else 1.0
        return _information(model, point.x, m) / scale, None

    # Far from the optimum, an extra parameter's observed curvature is a poor guide.
    return Objective(
        evaluate, lambda point: (point.local, None), fisher if m and likelihood.family.exponential else None
    )


def _least_scale(model: Model) -> Array:
    """Keeps the objective of a perfect fit finite and smooth."""
    y = model.response.y
    variance = model.likelihood.variance(y + (y == 0), jnp.asarray(model.likelihood.starts))
    return 1e-22 * (model.response.weights @ (y * y / variance)) + 1e-200


def _bordered(block: Array, border: Array, corner: Array) -> Array:
    return jnp.block([[block, border.T], [border, corner]])


def _information(model: Model, x: Array, m: int) -> Array:
    """The expected information, at scale 1, in the coordinates and the first `m` extra parameters."""
    eta, extra = _split(model, x)
    weights = model.likelihood.information(eta, extra, model.response)
    if m == 0:
        return model.basis.gram(weights)
    shifts = model.likelihood.shifts(eta, extra, model.response)[:m]
    weighted = shifts * weights
    return _bordered(model.basis.gram(weights), weighted @ model.basis.columns.T, weighted @ shifts.T)


def _search(model: Model, first: Array, n_starts: int, firth: bool) -> tuple[Optimum, Optimum]:
    """The best optimum and all of them. Later starts stretch and scatter the first one's result."""
    p = len(model.basis.columns)
    generator = np.random.RandomState(0)  # this generator's stream is frozen across NumPy versions
    stretch = np.resize([1.0, 0.4, 2.5], n_starts)
    scatter = (
        generator.standard_normal((n_starts, p)) * np.resize([0.3, 1.0], (n_starts, 1)) / np.sqrt(max(p, 1))
    )

    def attempt(centre: Array, turn: tuple[Array, Array, Array]) -> tuple[Array, Optimum]:
        index, stretch, scatter = turn
        scattered = stretch * (centre[:p] + jnp.sqrt(centre[:p] @ centre[:p]) * scatter)
        found = optimise(model, jnp.where(index == 0, first, first.at[:p].set(scattered)), firth)
        return choose(index == 0, found.x, centre), found

    _, found = lax.scan(attempt, first, (jnp.arange(n_starts), stretch, scatter))
    # Of starts that tie, the first wins; one that did not converge wins only by a clear margin.
    score = found.value + 1e-6 * ~found.converged + 1e-10 * jnp.arange(n_starts)
    best = jnp.argmin(jnp.where(jnp.isnan(score), jnp.inf, score))
    return jax.tree.map(lambda part: part[best], found), found


def _loglik(model: Model, x: Array, value: Array) -> Array:
    likelihood = model.likelihood
    response = model.response
    eta, extra = _split(model, x)
    if not likelihood.family.has_scale:
        return likelihood.remainder(extra, response) - value
    return loglik_at_deviance(model, extra, likelihood.deviance(eta, extra, response).sum())


def loglik_at_deviance(model: Model, extra: Array, deviance: Array) -> Array:
    """Of a Gaussian or Gamma GLM. As in R, the dispersion is the deviance per row (Gamma: per weight)."""
    likelihood = model.likelihood
    response = model.response
    rows = (response.weights if likelihood.family.frequency_weights else response.weights > 0).sum()
    return (
        likelihood.constant(likelihood.with_scale(extra, jnp.log(deviance / rows)), response).sum() - rows / 2
    )


def natural_unit(model: Model, eta: Array, extra: Array) -> Array:
    """The standard error with which an average row measures its eta."""
    return jnp.sqrt(model.basis.rows / model.likelihood.information(eta, extra, model.response).sum())


def _report(model: Model, optimum: Optimum, observed: bool) -> Estimate:
    likelihood = model.likelihood
    response = model.response
    basis = model.basis
    x = optimum.x
    covariance = optimum.covariance
    p = len(basis.columns)
    if not observed:
        size = p + len(likelihood.link.free)
        free = diagonal(covariance)[:size] != 0
        mask = free[:, None] & free
        inverse = eliminate(jnp.where(mask, _information(model, x, size - p), jnp.eye(size))).inverse()
        covariance = (covariance * np.eye(len(x))).at[:size, :size].set(jnp.where(mask, inverse, 0.0))
    elif likelihood.family.has_scale:
        covariance /= jnp.exp(2 * optimum.value / basis.rows)
    unit = jnp.ones(())
    if not likelihood.family.exponential:
        unit = natural_unit(model, *_split(model, x))
    if likelihood.family.has_scale:
        eta, extra = _split(model, x)
        mean = likelihood.mean(eta, extra)
        squares = response.weights * (response.y - mean) ** 2 / likelihood.variance(mean, extra)
        spare = (response.weights > 0).sum() - len(x) + basis.aliased.sum()
        pearson = jnp.where(spare > 0, jnp.where(response.weights > 0, squares, 0.0).sum() / spare, jnp.nan)
        x = jnp.append(x, jnp.log(pearson))
        unit = jnp.sqrt(pearson) * natural_unit(model, eta, extra)
        covariance = (
            jnp.pad(covariance * pearson, (0, 1)).at[model.layout.scale, model.layout.scale].set(2 / spare)
        )
    x, covariance, looseness = from_coordinates(basis, x, covariance)
    loglik = _loglik(model, optimum.x, optimum.value)
    return Estimate(
        x, covariance, loglik, optimum.converged, basis.aliased, looseness, optimum.evaluations, (), unit
    )
