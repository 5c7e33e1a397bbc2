"""Generalised linear mixed models."""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array

from ..links import Parameter
from ..numerics.derivatives import with_slope
from ..numerics.newton import Limits, minimize
from ..numerics.rules import Rule
from . import effects, glm, hessians, linear
from .effects import Effects
from .laplace import Marginal
from .model import Estimate, Model, flat_start, from_coordinates, limits, resume, starts, to_coordinates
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
) -> Estimate:
    """By Laplace's approximation, corrected by quadrature if there are `rules`.

    `start` is like `Estimate.x`, with NaN for the default. No entry of theta exceeds `largest` in size.
    """
    if model.likelihood.quadratic:
        return linear.fit(model, start, reml=method.reml)
    marginal = Marginal(model.prepared(), method.expected, method.concave, rules)
    model = marginal.model
    x, unit = _default_start(model)
    if start is not None:
        x = resume(model.basis, start, x)
    bounds = limits_of(model, unit, jnp.minimum(largest, _RUNAWAY * unit))
    optimum = minimize(hessians.objective(marginal), x, marginal.cold(x), bounds, TOLERANCE)
    converged = optimum.converged & (jnp.abs(marginal.split(optimum.x)[1]) < _RUNAWAY * unit).all()
    x, covariance, looseness = from_coordinates(model.basis, optimum.x, optimum.covariance)
    loglik = model.likelihood.remainder(marginal.split(x)[2], model.response) - optimum.value
    u = effects.add(optimum.warm.u, optimum.warm.change(optimum.x))
    return Estimate(
        x, covariance, loglik, converged, model.basis.aliased, looseness, optimum.evaluations, u, unit
    )


def limits_of(model: Model, unit: Array, largest: Array | float) -> Limits:
    p, n_theta = len(model.basis.columns), len(effects.identity(model.structure.blocks))
    bounds = limits(model.basis, (Parameter("theta", 1.0),) * n_theta + model.likelihood.extras)
    of_theta = zip(bounds, (-largest, largest, unit), strict=True)
    return Limits(*(part.at[p : p + n_theta].set(value) for part, value in of_theta))


def _default_start(model: Model) -> tuple[Array, Array]:
    """The start, and the natural unit of eta."""
    likelihood, response, p = model.likelihood, model.response, len(model.basis.columns)
    coordinates, extra, unit = flat_start(model), starts(likelihood.extras), jnp.ones(())
    if not likelihood.family.discrete:
        # The fixed effects may explain nearly everything, so measure what they leave.
        optimum = glm.optimise(model)
        log_dispersion = 2 * optimum.value / model.basis.rows
        coordinates, extra = optimum.x[:p], jnp.append(optimum.x[p:], log_dispersion)
        unit = jnp.sqrt(
            model.basis.rows / likelihood.information(model.fixed(coordinates), extra, response).sum()
        )
        extra = extra.at[-1].add(-0.5)
    elif likelihood.link.name in ("identity", "inverse", "sqrt"):
        mean, slope = with_slope(likelihood.at(extra)[0].mean, model.fixed(coordinates))
        unit = 0.3 * jnp.where(response.weights > 0, jnp.abs(mean / slope), 0.0).sum() / model.basis.rows
    theta = 0.8 * unit * effects.identity(model.structure.blocks)
    return jnp.concatenate([coordinates, theta, extra]), unit


def assess(
    model: Model, x: Array, u: Effects, rules: tuple[Rule, ...], others: tuple[Rule, ...], *, method: Method
) -> Assessment:
    """The likelihood at an estimate and its modes by two sets of rules."""
    model, structure, p = model.prepared(), model.structure, len(model.basis.columns)
    marginal, x = Marginal(model, method.expected, method.concave, rules), to_coordinates(model.basis, x)
    _, theta, extra = marginal.split(x)
    value, gradient, local = marginal.at_modes(x, u)
    roots, (density, _) = marginal.roots(theta), marginal.rows(local.eta, extra, 0)
    at = Expansion(local.eta, extra, density[0], density[1], local.weights)
    other = integrate(model, at, structure.loadings(roots, local.factored, len(rules)), others)[0]
    by_coefficient = (gradient[:p] @ model.basis.columns) @ model.basis.X / model.basis.rows
    loglik = model.likelihood.remainder(at.extra, model.response) - value
    return Assessment(loglik, gradient.at[:p].set(by_coefficient), jnp.abs(other - local.gain).sum())
