"""A symmetric matrix H swept on a set A of its indices, for every lane: (p, p, lanes).

The A block holds -inverse(H_AA), the off-diagonal one inverse(H_AA) H_AI, and the rest the Schur
complement. Moving an index into or out of A is a rank-one update.
"""

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from ...numerics.linalg import eliminate, small_product
from .lanes import UNROLLED, product

_BLOCK = 4  # indices swept in one pass over the tableau
_PAIRS = 1 << 22  # the most numbers spent on the rows' outer products


def outer_products(columns: Array, lanes: int) -> Array | None:
    """Each row's products of two columns, if they are few and several lanes share them."""
    first, second = np.triu_indices(columns.shape[-2])
    if columns.ndim > 2 or lanes == 1 or len(first) * columns.shape[-1] > _PAIRS:
        return None
    return columns[first] * columns[second]


def gram(columns: Array, pairs: Array | None, weights: Array) -> Array:
    """Each lane's weighted products of the columns, from their `outer_products` if there are any."""
    if pairs is None:
        spec = "lin,jn->ijl" if columns.ndim == 2 else "lin,ljn->ijl"
        return jnp.einsum(spec, columns * weights.T[:, None], columns, precision=lax.Precision.HIGHEST)
    position = np.zeros((len(columns),) * 2, np.int32)
    position[np.triu_indices(len(position))] = np.arange(len(pairs))
    return product(pairs, weights).at[np.maximum(position, position.T)].get(mode="promise_in_bounds")


def multiply(tableau: Array, vector: Array) -> Array:
    """Each lane's tableau times its vector."""
    narrow = vector.astype(tableau.dtype)
    if len(vector) > UNROLLED or vector.shape[1] == 1:
        return (tableau * narrow).sum(1).astype(vector.dtype)
    terms = [lax.index_in_dim(tableau, k, 1, False) * narrow[k] for k in range(len(vector))]
    return sum(terms[1:], terms[0]).astype(vector.dtype)  # XLA's own reduction is several times slower


def exchange(tableau: Array, row: Array, chosen: Array, pivot: Array, entering: Array) -> Array:
    """Move the `chosen` index (a mask, empty in a lane that stays as it is) into or out of A."""
    left = jnp.where(chosen, jnp.where(entering, -1, 1), row).astype(tableau.dtype)
    right = (left / pivot).astype(tableau.dtype)
    return _update(tableau, chosen, left[None], right[None])


def sweep(matrix: Array, active: Array) -> Array:
    """The tableau for A = `active`, (p, lanes)."""
    p = len(matrix)
    size = max(size for size in range(1, _BLOCK + 1) if p % size == 0)
    index = np.arange(p)[:, None]
    identity = np.eye(size, dtype=matrix.dtype)[:, :, None]

    def block(number: Array, tableau: Array) -> Array:
        def cut(array: Array, axis: int = 0) -> Array:
            return lax.dynamic_slice_in_dim(array, number * size, size, axis, allow_negative_indices=False)

        swept = active & (index // size == number)
        swept, rows, wanted = lax.optimization_barrier((swept, cut(tableau), cut(active)))
        corner = jnp.where(wanted & wanted[:, None], cut(rows, 1), identity)
        root = jax.vmap(lambda corner: eliminate(corner).root(), -1, -1)(corner) * wanted
        unit = (index % size == np.arange(size)[:, None, None]).astype(rows.dtype)
        root, rows = lax.optimization_barrier((root, jnp.where(swept, -unit, rows)))
        vectors = small_product(root, rows)
        return _update(tableau, swept, vectors, vectors)

    return lax.fori_loop(0, p // size, block, matrix)


def _update(tableau: Array, cleared: Array, lefts: Array, rights: Array) -> Array:
    """Clear some rows and columns, then subtract outer products."""
    kept, lefts, rights = lax.optimization_barrier(((~cleared).astype(tableau.dtype), lefts, rights))
    tableau = tableau * kept * kept[:, None]
    for left, right in zip(lefts, rights, strict=True):
        tableau -= left[:, None] * right
    return tableau
