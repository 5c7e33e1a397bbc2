"""Derivatives of functions that act on each row alone.

All are forward-mode: `where` then discards the other branch's NaN, so a link needs no guards.
"""

from collections.abc import Callable
from typing import TypeVar

import jax
import jax.numpy as jnp
from jax import Array

T = TypeVar("T")


def with_slope(function: Callable[[Array], T], x: Array) -> tuple[T, T]:
    """An elementwise function's values and first derivatives."""
    return jax.jvp(function, (x,), (jnp.ones_like(x),))


def derivatives(function: Callable[[Array], Array], x: Array, order: int) -> tuple[Array, ...]:
    """An elementwise function's values and its derivatives up to `order`."""
    if order == 0:
        return (function(x),)

    def highest(x: Array) -> tuple[Array, tuple[Array, ...]]:
        lower = derivatives(function, x, order - 1)
        return lower[-1], lower

    _, slope, lower = jax.jvp(highest, (x,), (jnp.ones_like(x),), has_aux=True)
    return (*lower, slope)


def partials(function: Callable[[Array], T], parameters: Array) -> T:
    """Derivatives in a short, possibly empty, parameter vector, which becomes each output's first axis."""
    return jax.vmap(lambda d: jax.jvp(function, (parameters,), (d,))[1])(jnp.eye(parameters.size))
