"""Symmetric elimination of small matrices, without LAPACK's cost per call."""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array, lax
from jax.custom_batching import custom_vmap
from jax.scipy.linalg import solve_triangular

from .control import when

_LAPACK_FROM = 48
_SMALLEST_PIVOT = 1e-14


class Elimination(NamedTuple):
    """A unit lower triangle W and pivots d with W A W' = diag(d). A need not be positive definite."""

    operator: Array
    pivots: Array

    def root(self) -> Array:
        """R with R'R the inverse of A, once negative pivots are flipped."""
        return self.operator * lax.rsqrt(jnp.abs(self.pivots))[:, None]

    def inverse(self) -> Array:
        root = self.root()
        return root.T @ root


def eliminate(matrix: Array) -> Elimination:
    if len(matrix) < _LAPACK_FROM:
        return _eliminate_small(matrix)
    lower = jnp.linalg.cholesky(matrix)
    scale = jnp.diag(lower)
    fast = Elimination(solve_triangular(lower / scale, jnp.eye(len(matrix)), lower=True), scale**2)
    return when(~jnp.all(scale > 0), lambda: _eliminate_small(matrix), fast)


def _eliminate_stack(matrix: Array) -> Elimination:
    """Any trailing axes are a batch, so that vector instructions run across it."""
    size, stack = len(matrix), (1,) * (matrix.ndim - 2)
    index = jnp.arange(size)
    row, column = index.reshape(size, 1, *stack), index.reshape(1, size, *stack)
    floor = _SMALLEST_PIVOT * jnp.abs(matrix[index, index]) + 1e-150

    def step(j: Array, work: Array) -> Array:
        # W grows below the diagonal as A is cleared, and each pivot stays on the diagonal.
        top = lax.dynamic_index_in_dim(work, j, allow_negative_indices=False)
        pivot = lax.dynamic_index_in_dim(top, j, 1, allow_negative_indices=False)
        least = lax.dynamic_index_in_dim(floor, j, keepdims=False, allow_negative_indices=False)
        pivot = jnp.where(jnp.abs(pivot) < least, least, pivot)
        multiple = jnp.where(row > j, jnp.swapaxes(top / pivot, 0, 1), 0.0)
        cleared = jnp.where(row == j, pivot, jnp.where(row > j, -multiple, work))
        return jnp.where(column == j, cleared, work - multiple * top)

    work = lax.fori_loop(0, size, step, matrix) if size else matrix
    return Elimination(jnp.where(row > column, work, row == column), work[index, index])


_eliminate_small = custom_vmap(_eliminate_stack)


@_eliminate_small.def_vmap
def _(_size: int, _batched: list[bool], matrix: Array) -> tuple[Elimination, Elimination]:
    operator, pivots = _eliminate_small(jnp.moveaxis(matrix, 0, -1))
    return Elimination(jnp.moveaxis(operator, -1, 0), jnp.moveaxis(pivots, -1, 0)), Elimination(True, True)  # type: ignore[arg-type]


def small_product(left: Array, right: Array) -> Array:
    """(a, k, ...) times (k, b, ...) for a tiny k and long trailing axes, as one fused elementwise sum."""
    terms = [left[:, k, None] * right[None, k] for k in range(len(right))]
    return sum(terms[1:], terms[0])
