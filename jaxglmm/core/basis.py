"""The orthonormal basis of a design matrix. Fitting in it makes raw scales and collinearity harmless."""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from ..numerics.control import require_float64, stored
from ..numerics.linalg import diagonal, eliminate

_ALIASED = 1e-11  # the share of its length that a column must keep, as in R's glm
_WELL_CONDITIONED = 1e-7  # the same, squared, above which the cross-product loses no digits that matter


class Basis(NamedTuple):
    """`columns = transform @ X.T`, of mean square 1 on the rows in use, and 0 elsewhere or if aliased."""

    X: Array
    columns: Array
    by_row: Array  # their transpose, which halves the time of a product
    transform: Array
    aliased: Array
    rows: Array
    pairs: Array | None = None

    def project(self, eta: Array) -> Array:
        """The coordinates of the nearest linear predictor."""
        return self.columns @ eta / self.rows

    def with_pairs(self) -> "Basis":
        """With each row's outer product, so that a batch on this design gets its Hessians in one product."""
        first, second = np.triu_indices(len(self.columns))
        return self._replace(pairs=(self.columns[first] * self.columns[second]).T)

    def gram(self, weights: Array) -> Array:
        if self.pairs is None:
            return (self.columns * stored(weights)) @ self.by_row
        position = np.zeros((len(self.columns),) * 2, np.int32)
        position[np.triu_indices(len(position))] = np.arange(self.pairs.shape[1])
        return (weights @ self.pairs)[np.maximum(position, position.T)]


def orthonormalise(X: Array, weights: Array) -> Basis:
    """A column that the earlier ones span, on the rows of positive weight, is aliased."""
    require_float64()
    used = weights > 0
    columns = jnp.where(used, X.T, 0.0)
    gram = columns @ columns.T
    squares = diagonal(gram)
    elimination = eliminate(gram + (squares == 0) * np.eye(len(gram)))
    easy = jnp.all(elimination.pivots > _WELL_CONDITIONED * squares)
    rows = jnp.maximum(used.sum(), 1).astype(X.dtype)
    transform = jnp.where(easy, elimination.root() * (squares > 0), jnp.eye(len(gram))) * jnp.sqrt(rows)

    def gram_schmidt(state: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        j, columns, transform = state
        overlap = columns @ columns[j]
        independent = overlap[j] > _ALIASED**2 * squares[j] * rows
        index = jnp.arange(len(columns))[:, None]
        multiple = jnp.where(independent & (index > j), overlap[:, None] / overlap[j], 0.0)
        scale = jnp.where(index == j, jnp.where(independent, lax.rsqrt(overlap[j] / rows), 0.0), 1.0)
        return j + 1, scale * columns - multiple * columns[j], scale * transform - multiple * transform[j]

    columns = transform @ columns
    if len(gram):
        first = jnp.where(easy, len(gram), 0)
        _, columns, transform = lax.while_loop(
            lambda s: s[0] < len(gram), gram_schmidt, (first, columns, transform)
        )
    return Basis(X, columns, stored(columns.T), transform, diagonal(transform) == 0, rows)
