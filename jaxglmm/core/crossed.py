"""Crossed grouping factors: the biggest is eliminated level by level, and the rest form a dense block."""

from dataclasses import dataclass
from typing import ClassVar, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.scipy.linalg import cho_solve

from ..covariance import Blocks
from ..numerics.linalg import added, inverse_from_cholesky
from ..numerics.segments import spread, totals
from .effects import Effects
from .nested import Nested, Steps


class Cells(NamedTuple):
    """The pairs of a head level and a dense column that share a row, in that order."""

    of_entry: Array  # (other effects * n,)
    level: Array
    column: Array
    pairs: tuple[Array, ...] | None  # two cells of a level, and their place; None for a dense product


class CrossedFactors(NamedTuple):
    head: Steps
    coupling: Array  # (head effects, cells): the whitened off-diagonal block of H
    cholesky: Array


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Crossed:
    """Each factor is a `Nested` of its own, the biggest first. Dense columns run by factor, effect, level."""

    factors: tuple[Nested, ...]
    cells: Cells

    dense: ClassVar[bool] = True

    @property
    def head(self) -> Nested:
        return self.factors[0]

    @property
    def blocks(self) -> Blocks:
        return tuple(factor.blocks[0] for factor in self.factors)

    @property
    def levels(self) -> tuple[int, ...]:
        return tuple(factor.levels[0] for factor in self.factors)

    @property
    def width(self) -> int:
        """Of the dense block."""
        return sum(sum(f.blocks[0]) * f.levels[0] for f in self.factors[1:])

    def _starts(self) -> list[np.ndarray]:
        """The first dense column of each other factor's effects."""
        widths = [np.full(sum(f.blocks[0]), f.levels[0], np.int32) for f in self.factors[1:]]
        starts = np.cumsum([0, *np.concatenate(widths)], dtype=np.int32)
        return np.split(starts[:-1], np.cumsum([len(w) for w in widths])[:-1])

    def Z(self, effects: Effects) -> Array:
        return added(factor.Z((own,)) for factor, own in zip(self.factors, effects, strict=True))

    def Zt(self, rows: Array) -> Effects:
        return tuple(factor.Zt(rows)[0] for factor in self.factors)

    def gram(self, weights: Array) -> Array:
        """Z'WZ has about as many entries as there are rows, so the weights stand for it."""
        return weights

    def mean_grams(self, weights: Array) -> tuple[Array, ...]:
        return tuple(factor.mean_grams(weights)[0] for factor in self.factors)

    def factor(self, roots: Effects, weights: Array) -> tuple[Array, CrossedFactors]:
        head = self.head
        others = self.factors[1:]
        cells = self.cells
        log_det, steps = head.factor(roots[:1], head.gram(weights))
        entries = jnp.concatenate([f.rotated((root,)) for f, root in zip(others, roots[1:], strict=True)])
        columns = jnp.concatenate(
            [at[:, None] + f.index[0] for f, at in zip(others, self._starts(), strict=True)]
        )
        size = self.width

        products = (weights * head.rotated(roots[:1]))[:, None] * entries
        cross = totals(products.reshape(len(products), -1), cells.of_entry, len(cells.level))
        coupling = head.whiten_at(steps, cross, cells.level)
        later, earlier = np.tril_indices(len(entries))
        values = weights * entries[later] * entries[earlier]
        places = columns[later] * size + columns[earlier]
        lower = totals(values.ravel(), places.ravel(), size * size)
        lower = lower.reshape(size, size) + jnp.eye(size) - self._eliminated(coupling, size)
        cholesky = lax.linalg.cholesky(lax.stop_gradient(lower), symmetrize_input=False)
        return log_det + _log_det(lower, cholesky), CrossedFactors(steps, coupling, cholesky)

    def _eliminated(self, coupling: Array, size: int) -> Array:
        """The lower triangle of coupling' coupling."""
        cells = self.cells
        if cells.pairs is None:
            full = totals(coupling, cells.level * size + cells.column, self.levels[0] * size).reshape(
                -1, size
            )
            return jnp.tril(full.T @ full)
        later, earlier, place = cells.pairs
        products = added(spread(row, later) * spread(row, earlier) for row in coupling)
        return totals(products, place, size * size).reshape(size, size)

    def solve(self, factored: CrossedFactors, right: Effects) -> Effects:
        steps, coupling, cholesky = factored
        cells = self.cells
        (whitened,) = self.head.whiten(steps, right[:1])
        passed = totals((coupling * spread(whitened, cells.level)).sum(0), cells.column, len(cholesky))
        rest = cho_solve((cholesky, True), jnp.concatenate([part.ravel() for part in right[1:]]) - passed)
        whitened -= totals(coupling * spread(rest, cells.column), cells.level, self.levels[0])
        parts = jnp.split(rest, [at[0] for at in self._starts()[1:]])
        shaped = (part.reshape(like.shape) for part, like in zip(parts, right[1:], strict=True))
        return *self.head.finish(steps, (whitened,)), *shaped

    def loadings(self, roots: Effects, factored: CrossedFactors, depth: int) -> Array:
        """Those of the biggest factor, given the others."""
        return self.head.loadings(roots[:1], factored.head, 1)


# Both take a symmetric matrix's lower triangle and its Cholesky factor. Their rules avoid differentiating
# the factorisation, which costs several times as much.
@jax.custom_jvp
def _log_det(lower: Array, cholesky: Array) -> Array:
    return 2 * jnp.log(jnp.diag(cholesky)).sum()


@jax.custom_jvp
def _inverse(lower: Array, cholesky: Array) -> Array:
    return inverse_from_cholesky(cholesky)


@_log_det.defjvp
def _(primals: tuple[Array, Array], tangents: tuple[Array, Array]) -> tuple[Array, Array]:
    counted = 2 - jnp.eye(len(primals[0]))
    return _log_det(*primals), (counted * _inverse(*primals) * tangents[0]).sum()


@_inverse.defjvp
def _(primals: tuple[Array, Array], tangents: tuple[Array, Array]) -> tuple[Array, Array]:
    inverse = _inverse(*primals)
    return inverse, -inverse @ (tangents[0] + jnp.tril(tangents[0], -1).T) @ inverse
