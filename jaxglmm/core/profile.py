"""Profile-likelihood limits.

Add a pull K (h(x) - c)^2 / 2 to a fit's objective. Whatever K and c are, the minimiser is the best fit that
has its value of h, so it lies on h's profile; a pull past the edge of h's range lands on the edge. One limit
is therefore a search for the c at which the objective has risen by a given amount.
"""

from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from ..numerics.control import PyTree, choose
from ..numerics.newton import Limits, Objective, minimize, plus
from ..numerics.rules import Rule
from . import effects, glm, glmm, hessians, linear
from .firth import penalty
from .laplace import Marginal
from .model import Model, limits, to_coordinates

_STIFFNESS = 10.0  # K, in units of one over the scale squared
_TOLERANCE = 1e-4  # on the root of twice the rise; a last Newton step then squares it
_MAX_PULLS = 60


class Quantity(NamedTuple):
    """A function h of `Estimate.x`: `linear @ x`, a smoothed log SD, or a correlation.

    `first @ x` and `second @ x` are rows of an L. With only the first, h is log(SD^2 + floor^2) / 2.
    """

    linear: Array
    first: Array
    second: Array
    floor: Array

    def __call__(self, x: Array) -> Array:
        a = self.first[:, : len(x)] @ x
        b = self.second[:, : len(x)] @ x
        is_sd = self.first.any()
        is_correlation = self.second.any()
        correlation = a @ b * lax.rsqrt(jnp.where(is_correlation, (a @ a) * (b @ b), 1.0))
        log_sd = jnp.log(a @ a + self.floor**2) / 2
        return jnp.where(is_correlation, correlation, jnp.where(is_sd, log_sd, self.linear[: len(x)] @ x))


class LimitRequest(NamedTuple):
    quantity: Quantity
    start: Array  # an optimum, like `Estimate.x`
    scale: Array  # roughly h's standard error: positive for the upper limit, negative for the lower
    rise: Array  # in the objective
    edge: Array  # the value of h at which to give up
    separated: Array  # 1 or 0: whether the optimum lies at infinity, so that `start` is only its finite part
    diverging: Array  # and whether h goes there too
    information: Array  # at `start`, if it varies little within the limits; otherwise NaN


class Limit(NamedTuple):
    value: Array  # NaN if the search failed
    unbounded: Array  # whether the objective stays low all the way to the edge
    disagreement: Array  # between two quadrature rules there


class _LimitSearch(NamedTuple):
    """Distances are outwards from `origin`, in scales, and refer to c."""

    x: Array
    warm: PyTree
    origin: Array
    least: Array
    distance: Array
    inner: Array
    outer: Array
    value: Array
    unbounded: Array
    pulls: Array


def of_glm(model: Model, request: LimitRequest, *, firth: bool = False) -> Limit:
    model = model.prepared()
    objective = plus(glm.objective(model), partial(penalty, model)) if firth else glm.objective(model)
    bounds = limits(model, glm.free_extras(model))
    x = to_coordinates(model.basis, request.start)[: len(bounds.lower)]
    end = _search(model, objective._replace(approximate=None), bounds, glm.TOLERANCE, x, None, request)
    return Limit(end.value, end.unbounded, jnp.zeros(()))


def of_glmm(
    model: Model,
    request: LimitRequest,
    restricted: Array,
    rules: tuple[tuple[Rule, ...], tuple[Rule, ...]],
    largest: Array,
    unit: Array,
    *,
    method: glmm.Method,
) -> Limit:
    """By the first `rules`, checked by any second ones. Under REML, `restricted` weighs its penalty."""
    marginal = Marginal(model.prepared(), method.expected, method.concave, rules[0])
    x = to_coordinates(model.basis, request.start)
    bounds = glmm.limits_of(model, unit, largest)
    if model.likelihood.quadratic:
        objective = linear.objective(model, restricted * method.reml)
        warm = None
    else:
        objective = hessians.objective(marginal)._replace(approximate=None)
        warm = marginal.cold(x)
    if rules[0]:  # an exact Hessian then costs as much as two gradients for each parameter
        into = jax.jacfwd(partial(_rotated, model))(x)
        matrix = into.T @ request.information @ into
        known = jnp.isfinite(matrix).all()
        objective = objective._replace(approximate=lambda point: (matrix, point.warm), trusted=known)
    end = _search(model, objective, bounds, glmm.TOLERANCE, x, warm, request)
    disagreement = jnp.zeros(())
    if rules[1]:
        u = effects.add(end.warm.u, end.warm.change(end.x))
        disagreement = glmm.assess(model, _rotated(model, end.x), u, *rules, method=method).disagreement
    # Only the cap on chol stopped such a search.
    capped = (jnp.abs(marginal.split(end.x)[1]) >= largest * (1 - 1e-6)).any()
    return Limit(end.value, end.unbounded | capped, disagreement)


def _rotated(model: Model, x: Array) -> Array:
    p = len(model.basis.columns)
    return jnp.concatenate([x[:p] @ model.basis.transform, x[p:]])


def _search(
    model: Model,
    objective: Objective,
    bounds: Limits,
    tolerance: float,
    x: Array,
    warm: PyTree,
    request: LimitRequest,
) -> _LimitSearch:
    """Newton's method in c, within a bracket. The first pull has no force, so it finds the optimum."""
    scale = request.scale
    z = jnp.sqrt(2 * request.rise)
    separated = request.separated > 0
    diverging = request.diverging > 0

    def measure(x: Array) -> Array:
        return request.quantity(_rotated(model, x)) / scale

    def pull(state: _LimitSearch) -> _LimitSearch:
        first = state.pulls == 0
        c = state.origin + state.distance
        stiffness = jnp.where(first, 0.0, _STIFFNESS)

        def term(x: Array) -> Array:
            return stiffness * (measure(x) - c) ** 2 / 2

        found = minimize(plus(objective, term), state.x, state.warm, bounds, tolerance)
        h, gradient = jax.value_and_grad(measure)(found.x)
        value = found.value - term(found.x)
        sound = jnp.isfinite(value) & (found.converged | separated)
        root = jnp.sqrt(2 * jnp.maximum(value - state.least, 0))
        step = (z - root) * root / (stiffness * (c - h))  # in h, by Newton's method on that root
        moved = _advance(
            state, sound & (root < z), step / (stiffness * gradient @ found.covariance @ gradient)
        )
        unbounded = sound & (root < z) & (h >= request.edge / scale - 1e-6)
        reached = sound & (jnp.abs(root - z) < _TOLERANCE)
        moved = moved._replace(value=jnp.where(reached, (h + step) * scale, jnp.nan), unbounded=unbounded)
        begun = state._replace(
            origin=jnp.where(diverging, state.origin, h),
            least=jnp.where(sound, value, jnp.nan),
            distance=jnp.where(diverging, 0.0, z * (1 + 1 / _STIFFNESS)),
        )
        state = choose(first, begun, moved)
        # Far along a separating direction the objective is too flat to start from.
        onward = sound & (~separated | (~first & (reached | unbounded)))
        x, warm = choose(onward, (found.x, found.warm), (state.x, state.warm))
        return state._replace(x=x, warm=warm, pulls=state.pulls + 1)

    def unfinished(state: _LimitSearch) -> Array:
        open = (state.outer - state.inner > 1e-9) & ~jnp.isnan(state.least) & (state.pulls < _MAX_PULLS)
        return open & jnp.isnan(state.value) & ~state.unbounded

    zero = jnp.zeros(())
    inner = jnp.where(diverging, -jnp.inf, 0.0) + jnp.zeros(())
    start = _LimitSearch(
        x, warm, measure(x), zero, zero, inner, zero + jnp.inf, zero + jnp.nan, zero > 0, jnp.int32(0)
    )
    return lax.while_loop(unfinished, pull, start)


def _advance(state: _LimitSearch, inside: Array, step: Array) -> _LimitSearch:
    """Take the step if it stays in the bracket; otherwise halve the bracket, or stride out to find one."""
    at = state.distance
    inner = jnp.where(inside, at, state.inner)
    outer = jnp.where(inside, state.outer, at)
    stride = 2 + jnp.abs(at)
    low, high = (jnp.where(jnp.isinf(end), at + jnp.sign(end) * stride, end) for end in (inner, outer))
    fallback = jnp.where(jnp.isinf(outer), high, jnp.where(jnp.isinf(inner), low, (low + high) / 2))
    distance = jnp.where((low < at + step) & (at + step < high), at + step, fallback)
    return state._replace(distance=distance, inner=inner, outer=outer)
