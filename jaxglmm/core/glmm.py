"""Generalised linear mixed models."""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array

from .. import covariance
from ..numerics.derivatives import with_slope
from ..numerics.linalg import diagonal
from ..numerics.newton import Limits, minimize
from ..numerics.rules import Rule
from . import effects, glm, hessians, linear
from .effects import Effects
from .laplace import Marginal
from .model import Estimate, Model, as_constant, flat_start, from_coordinates, limits, resume, to_coordinates
from .quadrature import Expansion, integrate

TOLERANCE = 1e-7
_RUNAWAY = 1e4  # a standard deviation, in eta's unit, at which there is no optimum to come


class Method(NamedTuple):
    """Static choices. `concave` promises a log-density that is concave in eta, which saves safeguards."""

    expected: bool = False
    concave: bool = True
    reml: bool = False


class Assessment(NamedTuple):
    loglik: Array  # by the first rule
    gradient: Array  # of minus that, in the terms of `Estimate.x`
    disagreement: Array  # between the two rules, summed over the levels without regard to sign


def fit(
    model: Model,
    start: Array | None = None,
    rules: tuple[Rule, ...] = (),
    largest: Array | float = jnp.inf,
    *,
    method: Method = Method(),  # noqa: B008
    tolerance: float = TOLERANCE,
) -> Estimate:
    """By Laplace's approximation, corrected by quadrature if there are `rules`.

    `start` is like `Estimate.x`, with NaN for the default. No entry of chol exceeds `largest` in size.
    """
    model = as_constant(model)
    if model.likelihood.quadratic:
        return linear.fit(model, start, reml=method.reml)
    marginal = Marginal(model.prepared(), method.expected, method.concave, rules)
    model = marginal.model
    x, unit = _default_start(model)
    if start is not None:
        x = resume(model.basis, start, x)
    bounds = limits_of(model, unit, jnp.minimum(largest, _RUNAWAY * unit))
    optimum = minimize(hessians.objective(marginal), x, marginal.cold(x), bounds, tolerance)
    converged = optimum.converged & (jnp.abs(marginal.split(optimum.x)[1]) < _RUNAWAY * unit).all()
    x, covariance, looseness = from_coordinates(model.basis, optimum.x, optimum.covariance)
    loglik = model.likelihood.remainder(marginal.split(x)[2], model.response) - optimum.value
    u = effects.add(optimum.warm.u, optimum.warm.change(optimum.x))
    return Estimate(
        x, covariance, loglik, converged, model.basis.aliased, looseness, optimum.evaluations, u, unit
    )


def limits_of(model: Model, unit: Array, largest: Array | float) -> Limits:
    """The optimiser's limits, where no entry of chol exceeds `largest` in size."""
    chol = model.layout.chol
    lower, upper, reach, negligible = limits(model, model.likelihood.extras)
    return Limits(
        lower.at[chol].set(-largest), upper.at[chol].set(largest), reach.at[chol].set(unit), negligible
    )


def _default_start(model: Model) -> tuple[Array, Array]:
    """The start, and the natural unit of eta."""
    likelihood, response, *_ = model
    coordinates = flat_start(model)
    extra = jnp.asarray(likelihood.starts)
    unit = jnp.ones(())
    if likelihood.family.has_scale or not likelihood.family.exponential:
        # The fixed effects may explain nearly everything, so measure what they leave.
        plain = model._replace(structure=None)
        optimum = glm.optimise(plain)
        coordinates, _, found = plain.layout.split(optimum.x)
        if likelihood.family.has_scale:
            log_dispersion = 2 * optimum.value / model.basis.rows
            unit = glm.natural_unit(
                model, model.fixed(coordinates), likelihood.with_scale(found, log_dispersion)
            )
            extra = likelihood.with_scale(found, log_dispersion - 0.5)
        else:
            unit = glm.natural_unit(model, model.fixed(coordinates), found)
            # One that ran to its bound without the random effects might never come back from there.
            extra = jnp.where(diagonal(optimum.covariance)[plain.layout.extra] == 0, extra, found)
    elif likelihood.link.name in ("identity", "inverse", "sqrt"):
        mean, slope = with_slope(likelihood.link.at(extra).mean, model.fixed(coordinates))
        unit = 0.3 * jnp.where(response.weights > 0, jnp.abs(mean / slope), 0.0).sum() / model.basis.rows
    chol = 0.8 * unit * covariance.identity(model.random.blocks)
    return jnp.concatenate([coordinates, chol, extra]), unit


def assess(
    model: Model, x: Array, u: Effects, rules: tuple[Rule, ...], others: tuple[Rule, ...], *, method: Method
) -> Assessment:
    """The likelihood at an estimate and its modes by two sets of rules."""
    model = model.prepared()
    p = model.layout.p
    marginal = Marginal(model, method.expected, method.concave, rules)
    x = to_coordinates(model.basis, x)
    _, chol, extra = marginal.split(x)
    value, gradient, local = marginal.at_modes(x, u)
    density, _ = marginal.rows(local.eta, extra, 0)
    at = Expansion(local.eta, density[0], density[1], local.weights)
    loadings = model.random.loadings(marginal.roots(chol), local.factored, len(rules))
    other, _ = integrate(model, extra, at, loadings, others)
    by_coefficient = (gradient[:p] @ model.basis.columns) @ model.basis.X / model.basis.rows
    loglik = model.likelihood.remainder(extra, model.response) - value
    return Assessment(loglik, gradient.at[:p].set(by_coefficient), jnp.abs(other - local.gain).sum())
