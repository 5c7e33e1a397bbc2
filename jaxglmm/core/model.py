"""What the GLM and GLMM kernels share: their input, their result, and their parameter vector."""

import math
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

from ..families import Likelihood, Response
from ..links import Parameter
from ..numerics.linalg import diagonal
from ..numerics.newton import Limits
from .basis import Basis

_MAGNITUDES = np.geomspace(1e-12, 1e12, 48)
_CANDIDATES = np.concatenate([_MAGNITUDES, np.arange(-30, 50) / 2, -_MAGNITUDES, np.arange(26, 42)])


class Model(NamedTuple):
    """One fit's data. `structure` is None in a GLM."""

    likelihood: Likelihood
    response: Response
    basis: Basis
    offset: Array | None = None
    structure: Any = None

    def prepared(self) -> "Model":
        return self._replace(response=self.likelihood.family.prepare(self.response))

    def fixed(self, coordinates: Array) -> Array:
        """The fixed part of the linear predictor, from coordinates in the basis."""
        eta = coordinates @ self.basis.columns
        return eta if self.offset is None else eta + self.offset


class Estimate(NamedTuple):
    """`x` is the coefficients (0 where aliased), the random effects' parameters, then the extra ones."""

    x: Array
    covariance: Array
    loglik: Array
    converged: Array
    aliased: Array
    looseness: Array  # the mean variance of the fixed linear predictor, which separation makes huge
    evaluations: Array
    modes: Any = ()  # for each grouping factor, its standardised effects (q, levels)
    unit: Any = 1.0  # the natural unit of eta, which is 1 unless the response has a scale of its own


def flat_start(model: Model) -> Array:
    """Coordinates near the intercept-only fit. A grid search needs no inverse of the inverse link."""
    family, response = model.likelihood.family, model.response
    weights = response.weights
    size = weights if response.trials is None else weights * response.trials
    prior = (
        weights.sum() / model.basis.rows if family.discrete else 0.0
    )  # keeps the mean off its range's edge
    mean = (weights @ response.y + prior / 2) / (size.sum() + prior)
    average = family.prepare(Response(mean, jnp.ones(())))
    fit = model.likelihood.kernel(jnp.asarray(_CANDIDATES), starts(model.likelihood.extras), average)
    level = jnp.asarray(_CANDIDATES)[jnp.argmax(jnp.where(jnp.isnan(fit), -jnp.inf, fit))]
    return model.basis.project(
        jnp.full_like(weights, level) - (0.0 if model.offset is None else model.offset)
    )


def starts(parameters: tuple[Parameter, ...]) -> Array:
    return jnp.array([p.start for p in parameters], float)


def limits(basis: Basis, parameters: tuple[Parameter, ...]) -> Limits:
    """For the coordinates followed by these parameters, none of which may more than double in a step."""
    span = jnp.where(basis.aliased, 0.0, math.inf)
    return Limits(
        lower=jnp.concatenate([-span, jnp.array([p.lower for p in parameters], float)]),
        upper=jnp.concatenate([span, jnp.array([p.upper for p in parameters], float)]),
        reach=jnp.array([math.inf] * len(span) + [1.0] * len(parameters), float),
    )


def to_coordinates(basis: Basis, x: Array) -> Array:
    p = len(basis.columns)
    return jnp.concatenate([basis.project(basis.X @ x[:p]), x[p:]])


def resume(basis: Basis, start: Array, default: Array) -> Array:
    """A start on the scale of `Estimate.x` as coordinates, with the default wherever it is NaN."""
    given = to_coordinates(basis, start)[: len(default)]
    return jnp.where(jnp.isnan(given), default, given)


def from_coordinates(basis: Basis, x: Array, covariance: Array) -> tuple[Array, Array, Array]:
    """The parameters, their covariance and the looseness."""
    p = len(basis.columns)

    def rotate(values: Array) -> Array:
        return jnp.concatenate([values[..., :p] @ basis.transform, values[..., p:]], -1)

    return rotate(x), rotate(rotate(covariance).T), diagonal(covariance)[:p].sum()
