"""A safeguarded Newton loop, for minimising a smooth function within bounds.

With only an exact Hessian it is Newton's method with step halving. Given a cheap approximate one too, it
takes a few steps on that, goes on by BFGS, and turns to the exact Hessian near the optimum. Convergence is
judged on the exact Hessian, so a saddle point never passes for a minimum, unless the objective declares
its approximate one `trusted`.
"""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from .control import PyTree, blank, choose, when
from .linalg import apply, diagonal, eliminate

_APPROXIMATE_STEPS = 3
_QUASI_NEWTON_STEPS = 16
_MAX_STEPS = 200
_MAX_HALVINGS = 60
_FLAT = 1e-6  # curvature less negative than this is rounding error along a flat direction
_SLIGHT = 1e-3  # negative curvature weaker than this is followed only once the gradient has vanished


class Point(NamedTuple):
    """The objective's value and gradient at `x`."""

    x: Array
    value: Array
    gradient: Array
    warm: PyTree = None  # what speeds up the next evaluation, kept from accepted points only
    local: PyTree = None  # what the Hessian reuses from this one
    noise: Array | None = None  # the rounding error of `value`, where its size does not tell


Curvature = Callable[[Point], tuple[Array, PyTree]]


class Objective(NamedTuple):
    """`evaluate(x, warm)` gives a Point; a curvature gives a matrix and the point's new `warm`.

    Where `trusted` is true, the approximate curvature is close enough to judge convergence by.
    """

    evaluate: Callable[[Array, PyTree], Point]
    hessian: Curvature
    approximate: Curvature | None = None
    trusted: Array | None = None


class Limits(NamedTuple):
    """Each variable's bounds (equal ones hold it fixed). A step moves it by `reach` or its size at most."""

    lower: Array
    upper: Array
    reach: Array
    negligible: Array | None = None  # a slope and a curvature below this hold a variable where it is


class Optimum(NamedTuple):
    """Where the search ended."""

    x: Array
    value: Array
    covariance: Array  # the inverse Hessian; zero for variables held at a bound
    warm: PyTree
    converged: Array
    evaluations: Array


class _State(NamedTuple):
    point: Point
    step: Array
    inverse: Array  # of the Hessian in use
    decrement: Array  # infinite unless `exact`
    steps: Array
    evaluations: Array
    exact: Array  # whether that Hessian is the exact one
    stalled: Array  # whether the last search made no progress
    converged: Array


def minimize(objective: Objective, x: Array, warm: PyTree, limits: Limits, tolerance: float) -> Optimum:
    """Minimise until the Newton decrement, the squared distance left in standard errors, is `tolerance`."""
    evaluate = jax.jit(objective.evaluate)  # traced once, for its shapes and for the loop

    def iterate(state: _State) -> _State:
        state = _descend(evaluate, state, limits, tolerance, objective.approximate is not None)
        matrix, warm, exact = _curvature(objective, state)
        point = state.point._replace(warm=warm, local=None)
        step, inverse, convex = _newton_step(matrix, point, limits)
        decrement = -point.gradient @ step
        # Rounding error can stop the decrement from falling just short of the tolerance.
        converged = convex & (decrement < jnp.where(decrement > 0.9 * state.decrement, 1e-6, tolerance))
        converged &= exact if objective.trusted is None else True
        stalled = state.stalled & state.exact
        stalled |= ~jnp.isfinite(point.value) | (exact & ~jnp.isfinite(decrement))
        decrement = jnp.where(exact, decrement, jnp.inf)
        state = state._replace(point=point, step=step, inverse=inverse, decrement=decrement)
        return state._replace(exact=exact, stalled=stalled, converged=converged)

    def unfinished(state: _State) -> Array:
        return ~state.converged & ~state.stalled & (state.steps < _MAX_STEPS)

    x = jnp.clip(x, limits.lower, limits.upper)
    zero = jnp.zeros_like(x)
    no = jnp.array(False)
    start = Point(x, jnp.array(jnp.inf, x.dtype), zero, warm)
    first = _State(start, zero, jnp.outer(zero, zero), start.value, jnp.int32(0), jnp.int32(0), no, no, no)
    end = lax.while_loop(unfinished, iterate, first)
    last_step = jnp.where(end.converged, end.step, 0.0)
    return Optimum(
        x=jnp.clip(end.point.x + last_step, limits.lower, limits.upper),
        value=end.point.value + jnp.where(end.converged, end.point.gradient @ end.step / 2, 0.0),
        covariance=end.inverse,
        warm=end.point.warm,
        converged=end.converged,
        evaluations=end.evaluations,
    )


def plus(objective: Objective, term: Callable[[Array], Array]) -> Objective:
    """The objective with a smooth term added."""

    def evaluate(x: Array, warm: PyTree) -> Point:
        point = objective.evaluate(x, warm)
        value, gradient = jax.value_and_grad(term)(x)
        return point._replace(value=point.value + value, gradient=point.gradient + gradient)

    def bent(curvature: Curvature, point: Point) -> tuple[Array, PyTree]:
        matrix, warm = curvature(point)
        return matrix + jax.hessian(term)(point.x), warm

    approximate = objective.approximate and partial(bent, objective.approximate)
    return Objective(evaluate, partial(bent, objective.hessian), approximate, objective.trusted)


def _curvature(objective: Objective, state: _State) -> tuple[Array, PyTree, Array]:
    """The matrix for the next step, the point's new `warm`, and whether the matrix is exact."""
    point = state.point
    approximate = objective.approximate
    if approximate is None:
        return *objective.hessian(point), jnp.array(True)
    exact = (state.steps > _APPROXIMATE_STEPS) | state.stalled
    if objective.trusted is not None:
        exact = ~objective.trusted | (state.steps > _QUASI_NEWTON_STEPS) | state.stalled
    early = when(~exact, lambda: approximate(point), (state.inverse, point.warm))
    return *when(exact, lambda: objective.hessian(point), early), exact


def _held(point: Point, limits: Limits) -> Array:
    """The variables that the gradient presses against a bound."""
    at_lower = point.x <= limits.lower
    at_upper = point.x >= limits.upper
    return (at_lower & (point.gradient >= 0)) | (at_upper & (point.gradient <= 0))


def _newton_step(matrix: Array, point: Point, limits: Limits) -> tuple[Array, Array, Array]:
    """The step in the free variables, the matrix's inverse, and whether it has no negative curvature."""
    free = ~_held(point, limits)
    if limits.negligible is not None:
        free &= ~(jnp.maximum(jnp.abs(point.gradient), jnp.abs(diagonal(matrix))) < limits.negligible)
    elimination = eliminate(jnp.where(free[:, None] & free, matrix, jnp.eye(len(matrix))))
    root = jnp.where(free, elimination.root(), 0.0)
    slope = apply(root, jnp.where(free, point.gradient, 0.0))
    # The gradient vanishes at a saddle, so leave by a fixed distance along the negative curvature.
    bend = elimination.pivots * limits.reach**2
    concave = bend < -_FLAT
    # Beside a curved valley floor, a slight one goes away once the floor is reached.
    leave = concave & ((bend < -_SLIGHT) | (slope @ slope < 1e-12))
    slope = jnp.where(leave & (jnp.abs(slope) < 0.3), jnp.where(slope < 0, -0.3, 0.3), slope)
    return -apply(root.T, slope), root.T @ root, ~concave.any()


def _descend(
    evaluate: Callable[[Array, PyTree], Point], state: _State, limits: Limits, tolerance: float, quasi: bool
) -> _State:
    """Search along the step, and along BFGS steps after it, until a new Hessian is needed."""

    def attempt(carry: tuple[_State, Array, Array]) -> tuple[_State, Array, Array]:
        state, halvings, _ = carry
        old = state.point
        overreach = jnp.max(jnp.abs(state.step) / jnp.maximum(limits.reach, jnp.abs(old.x)), initial=1)
        # A failed search ends on its starting point, whose `local` the Hessian needs.
        stalled = halvings >= _MAX_HALVINGS
        move = jnp.where(stalled, 0.0, state.step * jnp.exp2(-halvings) / overreach)
        new = evaluate(jnp.clip(old.x + move, limits.lower, limits.upper), old.warm)
        slope = old.gradient @ move
        noise = 1e-12 * (1 + jnp.abs(old.value)) + (0.0 if new.noise is None else new.noise)
        better = (new.value <= old.value + 1e-4 * slope + noise) & jnp.isfinite(new.gradient).all()
        new = new._replace(noise=None)
        accepted = better | stalled | (state.steps == 0)
        # `local` is the last trial's, since the search only ends on one that it accepts.
        point = choose(accepted, new._replace(local=None), old._replace(local=None))
        state = state._replace(
            point=point._replace(local=new.local),
            steps=state.steps + accepted,
            evaluations=state.evaluations + 1,
            stalled=stalled | (accepted & (halvings > 0) & (-slope < noise)),
        )
        going_on = ~accepted
        if quasi:
            state, more = _quasi_newton(state, old, accepted, limits, tolerance)
            going_on |= more
        # Once a step promises less than rounding error, halving it further is pointless.
        halvings = jnp.where(accepted, 0.0, jnp.where(-slope > noise, halvings + 1, _MAX_HALVINGS))
        return state, halvings, going_on

    local = blank(evaluate, state.point.x, state.point.warm).local
    state = state._replace(point=state.point._replace(local=local))
    return lax.while_loop(lambda carry: carry[2], attempt, (state, jnp.zeros(()), jnp.array(True)))[0]


def _quasi_newton(
    state: _State, old: Point, accepted: Array, limits: Limits, tolerance: float
) -> tuple[_State, Array]:
    """The BFGS step from a newly accepted point, and whether to take it."""
    new = state.point
    move = new.x - old.x
    change = new.gradient - old.gradient
    bend = move @ change
    predicted = apply(state.inverse, change)
    correction = (move * (1 + change @ predicted / bend) / 2 - predicted) / bend
    inverse = state.inverse + jnp.outer(move, correction) + jnp.outer(correction, move)
    step = -apply(inverse, new.gradient)
    in_phase = ~state.exact & (state.steps > _APPROXIMATE_STEPS) & (state.steps < _QUASI_NEWTON_STEPS)
    sound = (bend > 0) & (_held(new, limits) == _held(old, limits)).all() & ~state.stalled
    more = accepted & in_phase & sound & (-new.gradient @ step > tolerance / 3)
    step, inverse = choose(more, (step, inverse), (state.step, state.inverse))
    return state._replace(step=step, inverse=inverse), more
