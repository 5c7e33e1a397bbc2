"""What the GLM and GLMM kernels share: their input, their result, and their parameter vector."""

import math
from typing import NamedTuple, TypeVar

import jax.numpy as jnp
import numpy as np
from jax import Array

from ..families import Extra, Likelihood, Response
from ..numerics.linalg import diagonal
from ..numerics.newton import Limits
from ..numerics.refusals import without_derivative
from .basis import Basis
from .effects import Effects
from .parameters import ParameterLayout
from .structure import Structure

T = TypeVar("T")

LOOSE = 1e5  # the sum over rows of eta's variance, in its natural unit, above which a fit may be separated
# A row's pull on a user's parameter, on its log or logit scale, below which it has reached its bound. Nearer
# than that, a plain formula such as a difference of log-gammas is mostly rounding error.
_NEGLIGIBLE = 1e-7

_MAGNITUDES = np.geomspace(1e-12, 1e12, 48)
_CANDIDATES = np.concatenate([_MAGNITUDES, np.arange(-30, 50) / 2, -_MAGNITUDES, np.arange(26, 42)])


class Model(NamedTuple):
    """One fit's data. `structure` is None in a GLM."""

    likelihood: Likelihood
    response: Response
    basis: Basis
    offset: Array | None = None
    structure: Structure | None = None

    @property
    def random(self) -> Structure:
        """The structure of a model that is known to be mixed."""
        assert self.structure is not None
        return self.structure

    @property
    def layout(self) -> ParameterLayout:
        blocks = () if self.structure is None else self.structure.blocks
        return ParameterLayout(self.likelihood, len(self.basis.columns), blocks)

    def prepared(self) -> "Model":
        return self._replace(response=self.likelihood.family.prepare(self.response))

    def fixed(self, coordinates: Array) -> Array:
        """The fixed part of the linear predictor, from coordinates in the basis."""
        eta = coordinates @ self.basis.columns
        return eta if self.offset is None else eta + self.offset


class Estimate(NamedTuple):
    """`Model.layout` says what is where in `x`. An aliased column's coefficient is 0."""

    x: Array
    covariance: Array
    loglik: Array
    converged: Array
    aliased: Array
    looseness: Array  # the mean variance of the fixed linear predictor, which separation makes huge
    evaluations: Array
    modes: Effects = ()  # for each grouping factor, its standardised effects (q, levels)
    unit: Array | float = (
        1.0  # the natural unit of eta, which is 1 unless the response has a scale of its own
    )


def as_constant(inputs: T) -> T:
    """A fitting kernel's inputs. A derivative through its loops would follow the search, and be wrong."""
    return without_derivative(
        inputs,
        "The kernels of jaxglmm.core have no derivatives. Use jaxglmm.Model(...).estimate(), which has.",
    )


def flat_start(model: Model) -> Array:
    """Coordinates near the intercept-only fit. A grid search needs no inverse of the inverse link."""
    likelihood = model.likelihood
    family = likelihood.family
    y, weights, trials, _ = model.response
    size = weights if trials is None else weights * trials
    # Half an outcome more keeps the mean off its range's edge.
    prior = 0.0 if family.has_scale else weights.sum() / model.basis.rows
    if not family.exponential:
        prior *= 1e-9
    mean = (weights @ y + prior / 2) / (size.sum() + prior)
    candidates = jnp.asarray(_CANDIDATES)
    starts = jnp.asarray(likelihood.starts)
    if family.exponential:
        fit = likelihood.kernel(candidates, starts, family.prepare(Response(mean, jnp.ones(()))))
    else:  # the density may not exist at an average of outcomes
        means = likelihood.mean(candidates, starts)
        fit = jnp.where(
            (means > family.range[0]) & (means < family.range[1]), -jnp.abs(means - mean), jnp.nan
        )
    level = candidates[jnp.argmax(jnp.where(jnp.isnan(fit), -jnp.inf, fit))]
    return model.basis.project(
        jnp.full_like(weights, level) - (0.0 if model.offset is None else model.offset)
    )


def limits(model: Model, extras: tuple[Extra, ...]) -> Limits:
    """For the coordinates, chol and these parameters. Only a coordinate may more than double in a step."""
    span = jnp.where(model.basis.aliased, 0.0, math.inf)
    n_chol = model.layout.chol.stop - len(span)
    lower = [-math.inf] * n_chol + [extra.lower for extra in extras]
    upper = [math.inf] * n_chol + [extra.upper for extra in extras]
    negligible = None
    if not model.likelihood.family.exponential:
        is_bounded = [False] * (len(span) + n_chol) + [bool(extra.transform.prefix) for extra in extras]
        negligible = _NEGLIGIBLE * model.response.weights.sum() * np.array(is_bounded)
    return Limits(
        lower=jnp.concatenate([-span, jnp.array(lower, float)]),
        upper=jnp.concatenate([span, jnp.array(upper, float)]),
        reach=jnp.array([math.inf] * len(span) + [1.0] * len(lower), float),
        negligible=negligible,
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
