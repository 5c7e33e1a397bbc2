"""The log-likelihood and its maximiser, as functions that JAX can differentiate in any way and any input.

The fitting kernels contract their derivatives by hand, for speed, and loop until they converge, so they
cannot be differentiated themselves. Here they only find the modes and the optimum. The implicit function
theorem then gives those their derivatives, through rules that can be differentiated in turn.
"""

from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.custom_derivatives import SymbolicZero
from jax.scipy.linalg import block_diag, cho_solve

from .. import covariance
from ..families import Likelihood, Response
from ..numerics.derivatives import derivatives
from ..numerics.linalg import diagonal
from ..numerics.newton import Limits, Objective, Point, minimize, plus
from ..numerics.refusals import only_by_rule
from ..numerics.rowwise import jvp_where_perturbed, rowwise
from ..numerics.rules import Rule, hermite
from . import glm, glmm, modes, quadrature
from .basis import orthonormalise
from .effects import Effects, add, dot, times, transposed_times, zero_effects
from .model import LOOSE, Model
from .parameters import ParameterLayout
from .structure import Structure

_TOLERANCE = 1e-12  # far below a fit's, since an error in a mode or an estimate is one in its derivatives


class Data(NamedTuple):
    """All that one model's likelihood depends on, but for the parameters."""

    likelihood: Likelihood
    X: Array
    response: Response
    offset: Array
    structure: Structure | None

    @property
    def layout(self) -> ParameterLayout:
        blocks = () if self.structure is None else self.structure.blocks
        return ParameterLayout(self.likelihood, self.X.shape[1], blocks)


class Settings(NamedTuple):
    """Static choices."""

    method: glmm.Method
    nodes: int  # of the quadrature rule; 1 is Laplace's approximation
    depth: int  # how many factors it integrates over
    n_starts: int  # of a GLM
    may_separate: bool

    @property
    def rules(self) -> tuple[Rule, ...]:
        if self.nodes == 1:
            return ()
        nodes, log_weights, count = hermite(self.nodes)
        return (Rule(jnp.asarray(nodes), jnp.asarray(log_weights), count),) * self.depth


class Maximum(NamedTuple):
    x: Array
    loglik: Array
    converged: Array
    aliased: Array
    free: Array  # the entries of x that are neither aliased nor at a bound


# Rows.


def _density(shared: tuple[Likelihood, Array], eta: Array, response: Response) -> Array:
    """Minus infinity where the mean leaves its range."""
    likelihood, extra = shared
    response = likelihood.family.prepare(response)
    weights = response.weights
    if likelihood.family.frequency_weights:  # a row of weight zero has a slope in its weight too
        response = response._replace(weights=jnp.ones_like(weights))
    value = likelihood.kernel(eta, extra, response) + likelihood.constant(extra, response)
    if likelihood.family.frequency_weights:
        value = jnp.where((weights > 0) | jnp.isfinite(value), weights * value, 0.0)
    return jnp.where(jnp.isnan(value), -jnp.inf, value)


def _expansion(shared: tuple[Likelihood, Array], eta: Array, response: Response) -> Array:
    """Each row's log-density, its slope in eta and its curvature."""
    value, score, bend = derivatives(lambda eta: _density(shared, eta, response), eta, 2)
    return jnp.stack([value, score, -bend])


def _information(shared: tuple[Likelihood, Array], eta: Array, response: Response) -> Array:
    likelihood, extra = shared
    at_weight_one = likelihood.information(eta, extra, response._replace(weights=jnp.ones_like(eta)))
    return jnp.where(jnp.isfinite(at_weight_one), response.weights * at_weight_one, 0.0)


def _mean(shared: tuple[Likelihood, Array], eta: Array) -> Array:
    likelihood, extra = shared
    return likelihood.mean(eta, extra)


def mean(likelihood: Likelihood, extra: Array, eta: Array) -> Array:
    """The inverse link."""
    return rowwise(_mean, (likelihood, extra), eta)


def linear_predictor(data: Data, x: Array, u: Effects | None = None) -> Array:
    """With the standardised effects `u`, if there are any."""
    coef, chol, _ = data.layout.split(x)
    eta = data.X @ coef + data.offset
    if u is None or data.structure is None:
        return eta
    return eta + data.structure.Z(times(covariance.roots(chol, data.structure.blocks), u))


def _roots(data: Data, x: Array) -> Effects:
    return covariance.roots(x[data.layout.chol], data.layout.blocks)


def _shared(data: Data, x: Array) -> tuple[Likelihood, Array]:
    return data.likelihood, x[data.layout.extra]


# The modes.


@partial(jax.custom_jvp, nondiff_argnums=(0,))
def conditional_modes(concave: bool, data: Data, x: Array) -> Effects:
    """The standardised effects that maximise the joint density; NaN if the search fails."""
    data, x = only_by_rule((data, x))
    assert data.structure is not None
    response = data.likelihood.family.prepare(data.response)

    def kernel(eta: Array) -> Array:
        return data.likelihood.kernel(eta, x[data.layout.extra], response)

    zero = zero_effects(data.structure.blocks, data.structure.levels)
    fixed = linear_predictor(data, x)
    u, found = modes.find(data.structure, _roots(data, x), kernel, fixed, zero, zero, concave, _TOLERANCE)
    return tuple(jnp.where(found, part, jnp.nan) for part in u)


@partial(conditional_modes.defjvp, symbolic_zeros=True)
def _(concave: bool, primals: tuple[Data, Array], tangents: tuple[Data, Array]) -> tuple[Effects, Effects]:
    data, x = primals
    assert data.structure is not None
    u = conditional_modes(concave, data, x)

    def expansion(data: Data, x: Array) -> Array:
        return rowwise(_expansion, _shared(data, x), linear_predictor(data, x, u), data.response)

    def gradient(arguments: tuple[Data, Array]) -> Effects:
        """Of the joint density in u, which stays zero at the modes."""
        data, x = arguments
        assert data.structure is not None
        return add(transposed_times(_roots(data, x), data.structure.Zt(expansion(data, x)[1])), u, -1.0)

    roots = _roots(data, x)
    curvature = expansion(data, x)[2]
    _, factored = data.structure.factor(roots, data.structure.gram(curvature))
    change = jvp_where_perturbed(gradient, primals, tangents)
    return u, modes.solve(data.structure, roots, curvature, factored, change)


# The log-likelihood.


def _total(densities: Array, eta: Array) -> Array:
    """`_density` turns NaN into minus infinity, which would hide a bad input or a failed search."""
    return densities.sum() * jnp.where(jnp.isnan(eta).any(), jnp.nan, 1.0)


@partial(jax.jit, static_argnums=0)
def loglik(settings: Settings, data: Data, x: Array) -> Array:
    """With all its constants, and any random effects integrated out. `x` is like `Estimate.x`."""
    structure = data.structure
    shared = _shared(data, x)
    if structure is None:
        eta = linear_predictor(data, x)
        return _total(rowwise(_density, shared, eta, data.response), eta)
    u = conditional_modes(settings.method.concave, data, x)
    eta = linear_predictor(data, x, u)
    value, score, curvature = rowwise(_expansion, shared, eta, data.response)
    if settings.method.expected:
        curvature = rowwise(_information, shared, eta, data.response)
    roots = _roots(data, x)
    log_det, factored = structure.factor(roots, structure.gram(curvature))
    laplace = _total(value, eta) - (dot(u, u) + log_det) / 2
    if settings.nodes == 1:
        return laplace
    at = quadrature.Expansion(eta, value, score, curvature)
    loadings = structure.loadings(roots, factored, settings.depth)

    def remainders(z: list[Array]) -> tuple[Array, tuple[()]]:
        shift = quadrature.shift_at(loadings, z)
        return at.remainder(shift, rowwise(_density, shared, eta + shift, data.response)), ()

    return laplace + quadrature.expectation(structure.head, settings.rules, remainders, at_once=True)[0].sum()


# The maximiser.


@partial(jax.jit, static_argnums=0)
def _search(settings: Settings, data: Data, start: Array) -> Maximum:
    likelihood = data.likelihood
    basis = orthonormalise(data.X, data.response.weights)
    model = Model(likelihood, data.response, basis, data.offset, data.structure)
    if data.structure is None:
        found, _ = glm.fit(model, start, n_starts=settings.n_starts, observed=True)
    else:
        found = glmm.fit(model, start, settings.rules, method=settings.method, tolerance=_TOLERANCE)
    is_valid = (data.response.weights > 0).any() & ~jnp.isnan(data.offset).any()
    found = found._replace(loglik=jnp.where(is_valid, found.loglik, jnp.nan))
    converged = found.converged & is_valid
    if settings.may_separate:
        converged &= found.looseness * basis.rows <= LOOSE * found.unit**2
    maximum = Maximum(found.x, found.loglik, converged, found.aliased, diagonal(found.covariance) != 0)
    if data.structure is not None or not likelihood.family.has_scale:
        return maximum

    # A GLM reports Pearson's dispersion, which is not the likelihood's maximum.
    def with_scale(scale: Array) -> Array:
        return found.x.at[data.layout.scale].set(scale[0])

    nothing = Objective(
        lambda x, _: Point(x, jnp.zeros(()), jnp.zeros(1)), lambda _: (jnp.zeros((1, 1)), None)
    )
    objective = plus(nothing, lambda scale: -loglik(settings, data, with_scale(scale)))
    bounds = Limits(jnp.array([-jnp.inf]), jnp.array([jnp.inf]), jnp.ones(1))
    best = minimize(objective, found.x[data.layout.family], None, bounds, _TOLERANCE)
    return maximum._replace(x=with_scale(best.x), loglik=-best.value, converged=converged & best.converged)


@partial(jax.custom_jvp, nondiff_argnums=(0,))
def maximise(settings: Settings, data: Data, start: Array) -> Maximum:
    """The maximum-likelihood estimate, searched for from `start`, where NaN asks for the default."""
    return _search(settings, *only_by_rule((data, start)))


@partial(maximise.defjvp, symbolic_zeros=True)
def _(
    settings: Settings, primals: tuple[Data, Array], tangents: tuple[Data, Array]
) -> tuple[Maximum, Maximum]:
    data, start = primals
    change = tangents[0]
    found = maximise(settings, data, start)
    directions, root, exists = _curvature(settings, data, found)
    if not isinstance(change.X, SymbolicZero):  # the least change in X gives an aliased column a coefficient
        exists &= ~found.aliased.any()
    if not isinstance(change.response.weights, SymbolicZero):  # and so may a weight that leaves zero
        exists &= data.likelihood.family.frequency_weights | (data.response.weights > 0).all()
        exists &= (found.aliased == _aliased_on_all_rows(lax.stop_gradient(data.X))).all()
    require(
        exists,
        "The estimate has no derivative here: the search did not converge, the data are separated, a "
        "parameter is not identified, a column is aliased, or a precision weight is zero. See "
        "model.fit().summary().",
    )
    by_value, by_gradient = jvp_where_perturbed(
        lambda data: _value_and_gradient(settings, data, found.x), data, change
    )
    or_nan = jnp.where(exists, 1.0, jnp.nan)
    by_x = directions @ cho_solve((root, True), by_gradient @ directions)
    flags = (np.zeros(flag.shape, jax.dtypes.float0) for flag in found[2:])
    return found, Maximum(or_nan * by_x, or_nan * by_value, *flags)


_value_and_gradient = jax.jit(jax.value_and_grad(loglik, argnums=2), static_argnums=0)


@jax.jit
def _aliased_on_all_rows(X: Array) -> Array:
    return orthonormalise(X, jnp.ones(len(X))).aliased


@partial(jax.jit, static_argnums=0)
def _curvature(settings: Settings, data: Data, found: Maximum) -> tuple[Array, Array, Array]:
    """The directions in which the estimate can move, the Hessian's root along them, and whether it has one.

    The coefficients move in the orthonormal basis, so that raw scales cost no digits.
    """
    layout = data.layout
    basis = orthonormalise(*lax.stop_gradient((data.X, data.response.weights)))
    directions = block_diag(basis.transform.T, jnp.eye(layout.size - layout.p)) * found.free

    def gradient(step: Array) -> Array:
        return _value_and_gradient(settings, data, found.x + directions @ step)[1] @ directions

    hessian = jnp.diag(~found.free) - jax.jacfwd(gradient)(jnp.zeros(layout.size))
    root = jnp.linalg.cholesky(hessian)
    return directions, root, found.converged & (diagonal(root) ** 2 > 1e-11 * diagonal(hessian)).all()


def require(condition: Array, message: str) -> None:
    """Raise `ValueError(message)` unless the condition holds. Under `jit` or `vmap` nobody can tell yet."""
    try:
        holds = bool(condition)
    except jax.errors.TracerBoolConversionError:
        return
    if not holds:
        raise ValueError(message)
