"""Moving values between rows and the levels that they belong to, along the last axis."""

from jax import Array, lax
from jax import numpy as jnp


def spread(values: Array, index: Array) -> Array:
    """Each row's level's value."""
    last = values.ndim - 1
    axes = lax.GatherDimensionNumbers(tuple(range(last)), (last,), (last,))
    return lax.gather(values, index[:, None], axes, (*values.shape[:-1], 1), mode="promise_in_bounds")


def totals(values: Array, index: Array, levels: int) -> Array:
    """Each level's sum over its rows."""
    last = values.ndim - 1
    axes = lax.ScatterDimensionNumbers(tuple(range(last)), (last,), (last,))
    zeros = jnp.zeros((*values.shape[:-1], levels), values.dtype)
    return lax.scatter_add(zeros, index[:, None], values, axes, mode="promise_in_bounds")
