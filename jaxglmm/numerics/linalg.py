"""Symmetric elimination of small matrices, without LAPACK's cost per call."""

import operator
from collections.abc import Iterable
from functools import reduce
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.custom_batching import custom_vmap
from jax.scipy.linalg import solve_triangular

from .control import when

UNROLLED = 3  # the longest sum worth writing out; past it the code grows faster than it gains
_LAPACK_FROM = 48
_SMALLEST_HALF = 200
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


def diagonal(matrix: Array) -> Array:
    """The first two axes' diagonal. It and `apply` fuse with their neighbours, unlike a gather or a dot."""
    on = np.eye(len(matrix), dtype=bool).reshape(matrix.shape[:2] + (1,) * (matrix.ndim - 2))
    return jnp.where(on, matrix, 0.0).sum(0) if len(matrix) < _LAPACK_FROM else jnp.diagonal(matrix).T


def added(terms: Iterable[Array]) -> Array:
    """The sum of one or more arrays."""
    return reduce(operator.add, terms)


def apply(matrix: Array, vector: Array) -> Array:
    """matrix @ vector."""
    return (matrix * vector).sum(-1)


def eliminate(matrix: Array) -> Elimination:
    """Factorise a symmetric matrix. Only a large, positive definite one goes to LAPACK."""
    if len(matrix) < _LAPACK_FROM:
        return _eliminate_small(matrix)
    lower = jnp.linalg.cholesky(matrix)
    scale = diagonal(lower)
    fast = Elimination(solve_triangular(lower / scale, jnp.eye(len(matrix)), lower=True), scale**2)
    return when(~jnp.all(scale > 0), lambda: _eliminate_small(matrix), fast)


def _eliminate_stack(matrix: Array) -> Elimination:
    """Any trailing axes are a batch, so that vector instructions run across it."""
    size = len(matrix)
    shape = (size, size) + (1,) * (matrix.ndim - 2)
    row, column = (lax.broadcasted_iota(np.int32, shape, axis) for axis in (0, 1))
    floor = _SMALLEST_PIVOT * jnp.abs(diagonal(matrix)) + 1e-150

    def step(j: Array, work: Array) -> Array:
        # W grows below the diagonal as A is cleared, and each pivot stays on the diagonal.
        top = lax.dynamic_index_in_dim(work, j, allow_negative_indices=False)
        pivot = lax.dynamic_index_in_dim(top, j, 1, allow_negative_indices=False)
        least = lax.dynamic_index_in_dim(floor, j, keepdims=False, allow_negative_indices=False)
        pivot = jnp.where(jnp.abs(pivot) < least, least, pivot)
        multiple = jnp.where(row > j, jnp.swapaxes(top / pivot, 0, 1), 0.0)
        cleared = jnp.where(row == j, pivot, jnp.where(row > j, -multiple, work))
        return jnp.where(column == j, cleared, work - multiple * top)

    work = lax.fori_loop(np.int32(0), np.int32(size), step, matrix) if size else matrix
    return Elimination(jnp.where(row > column, work, row == column), diagonal(work))


_eliminate_small = custom_vmap(_eliminate_stack)


@_eliminate_small.def_vmap
def _(_size: int, _batched: list[bool], matrix: Array) -> tuple[Elimination, Elimination]:
    found = _eliminate_small(jnp.moveaxis(matrix, 0, -1))
    return jax.tree.map(lambda part: jnp.moveaxis(part, -1, 0), found), jax.tree.map(lambda _: True, found)


def inverse_from_cholesky(lower: Array) -> Array:
    """The inverse of `lower @ lower.T`."""
    return _triangle_gram(_triangle_inverse(lower))


# By halves, which skips the zeros and leaves the work to matrix products: a third of `cho_solve`'s time.
def _triangle_inverse(lower: Array) -> Array:
    half = len(lower) // 2
    if half < _SMALLEST_HALF:
        return solve_triangular(lower, jnp.eye(len(lower)), lower=True)
    top = _triangle_inverse(lower[:half, :half])
    bottom = _triangle_inverse(lower[half:, half:])
    return jnp.block([[top, jnp.zeros((half, len(bottom)))], [-bottom @ (lower[half:, :half] @ top), bottom]])


def _triangle_gram(lower: Array) -> Array:
    """`lower.T @ lower`, also by halves."""
    half = len(lower) // 2
    if half < 2 * _SMALLEST_HALF:
        return lower.T @ lower
    side = lower[half:, :half]
    bottom = lower[half:, half:]
    mixed = bottom.T @ side
    top = _triangle_gram(lower[:half, :half]) + side.T @ side
    return jnp.block([[top, mixed.T], [mixed, _triangle_gram(bottom)]])


def small_product(left: Array, right: Array) -> Array:
    """(a, k, ...) times (k, b, ...) for a small k and long trailing axes."""
    if len(right) > UNROLLED:
        return (left[:, :, None] * right).sum(1)
    return added(left[:, k, None] * right[None, k] for k in range(len(right)))
