"""The random effects' conditional modes, and linear algebra with the curvature H at them."""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from ..numerics.control import choose
from ..numerics.derivatives import derivatives
from .effects import Effects, add, dot, times, transposed_times
from .structure import Factored, Structure

_TOLERANCE = 1e-5  # on the decrement before the last Newton step, which then squares it
_MAX_ITERATIONS = 150
_LEAST_FRACTION = 1e-9


class _ModeSearch(NamedTuple):
    u: Effects
    value: Array
    step: Effects
    fraction: Array
    cautious: Array
    found: Array
    iterations: Array


def newton_step(
    structure: Structure, roots: Effects, u: Effects, score: Array, weights: Array
) -> tuple[Effects, Array, Array]:
    """The step, its decrement, and whether H is positive definite."""
    log_det, factored = structure.factor(roots, structure.gram(weights))
    gradient = add(transposed_times(roots, structure.Zt(score)), u, -1.0)
    step = structure.solve(factored, gradient)
    return step, dot(gradient, step), jnp.isfinite(log_det)


def find(
    structure: Structure,
    roots: Effects,
    density: Callable[[Array], Array],
    fixed: Array,
    u: Effects,
    guess: Effects,
    concave: bool,
    tolerance: float = _TOLERANCE,
) -> tuple[Effects, Array]:
    """The modes, searched for from `u + guess`, and whether they were found. Never differentiated."""

    def iterate(search: _ModeSearch) -> _ModeSearch:
        u = add(search.u, search.step, search.fraction)
        l0, l1, l2 = derivatives(density, fixed + structure.Z(times(roots, u)), 2)
        value = dot(u, u) / 2 - l0.sum()
        weights = -l2 if concave else jnp.where(search.cautious, jnp.maximum(-l2, 0), -l2)
        step, decrement, definite = newton_step(structure, roots, u, l1, weights)
        accepted = value < search.value + 1e-12 * (1 + jnp.abs(value))
        found = accepted & (decrement < tolerance)
        cautious = search.cautious
        if not concave:
            # Where H is indefinite, stay put and try again without the rows of negative curvature.
            step = tuple(jnp.where(definite, part, 0.0) for part in step)
            found = found & definite & ~cautious
            cautious = accepted & ~definite
        u, value, step = choose(accepted, (u, value, step), (search.u, search.value, search.step))
        fraction = jnp.where(accepted, 1.0, 0.3 * search.fraction)
        return _ModeSearch(u, value, step, fraction, cautious, found, search.iterations + 1)

    def unfinished(search: _ModeSearch) -> Array:
        return ~search.found & (search.iterations < _MAX_ITERATIONS) & (search.fraction > _LEAST_FRACTION)

    no = jnp.array(False)
    first = _ModeSearch(u, jnp.array(jnp.inf, float), guess, jnp.ones(()), no, no, jnp.int32(0))
    end = lax.while_loop(unfinished, iterate, first)
    return add(end.u, end.step), end.found


def solve(
    structure: Structure, roots: Effects, weights: Array, factored: Factored, right: Effects
) -> Effects:
    """H^-1 right. Derivatives come from H's action on vectors, not from its factorisation."""

    def product(u: Effects) -> Effects:
        return add(u, transposed_times(roots, structure.Zt(weights * structure.Z(times(roots, u)))))

    factored = lax.stop_gradient(factored)
    return lax.custom_linear_solve(product, right, lambda _, r: structure.solve(factored, r), symmetric=True)


def uncertainty(structure: Structure, roots: Effects, weights: Array, X: Array) -> tuple[Array, Array]:
    """Each row's variance of Z b given the coefficients, and the slope (n, p) of Z b in them.

    The variance is the slope of log det H in the row's weight, so rows of weight zero get theirs too.
    """

    def factor(weights: Array) -> tuple[Array, Factored]:
        return structure.factor(roots, structure.gram(weights))

    variance, factored = jax.grad(factor, has_aux=True)(weights)

    def slope(column: Array) -> Array:
        u = structure.solve(factored, transposed_times(roots, structure.Zt(weights * column)))
        return -structure.Z(times(roots, u))

    return variance, jax.vmap(slope, 1, 1)(X)
