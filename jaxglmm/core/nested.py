"""One grouping factor, or a chain in which each lies within the next.

H = I + L'Z'WZL then has no fill-in: each finest group's small block is eliminated, and what remains is
summed into its parent. `Structure` describes the methods.
"""

from dataclasses import dataclass, field
from typing import ClassVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from ..covariance import Blocks
from ..numerics.control import stored
from ..numerics.elementary import log
from ..numerics.linalg import UNROLLED, added, small_product
from ..numerics.segments import spread, totals
from .effects import Effects

# For each factor, for each of its effects: the pivots (levels,) and the multipliers (later effects, levels).
Steps = tuple[tuple[tuple[Array, Array], ...], ...]


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Nested:
    """Factors run from the finest to the coarsest."""

    index: tuple[Array, ...]  # each row's finest level, then each level's parent
    covariates: Array | None  # (k, n): the distinct columns that effects multiply; None for intercepts
    uses: tuple[tuple[int, ...], ...] = field(metadata={"static": True})  # each factor's effects' columns
    levels: tuple[int, ...] = field(metadata={"static": True})
    blocks: Blocks = field(metadata={"static": True})

    dense: ClassVar[bool] = False

    @property
    def head(self) -> "Nested":
        return self

    @property
    def factors(self) -> tuple["Nested", ...]:
        return (self,)

    @property
    def width(self) -> int:
        return 0

    @property
    def _n_columns(self) -> int:
        return 1 if self.covariates is None else len(self.covariates)

    def _place(self, factor: int, values: Array) -> Array:
        """From a factor's effects to the distinct columns."""
        uses = self.uses[factor]
        if uses == tuple(range(self._n_columns)):
            return values
        return jnp.zeros((self._n_columns, *values.shape[1:])).at[np.array(uses)].add(values)

    def _loading(self, roots: Effects) -> Array:
        """(columns, all effects): what each standardised effect adds to each column's coefficient."""
        return jnp.concatenate([self._place(f, root) for f, root in enumerate(roots)], 1)

    def Z(self, effects: Effects) -> Array:
        """Each row's share of the linear predictor."""
        total = self._place(len(effects) - 1, effects[-1])
        for f in reversed(range(len(effects) - 1)):
            total = self._place(f, effects[f]) + spread(total, self.index[f + 1])
        if self.covariates is None:
            return spread(total[0], self.index[0])
        if self._n_columns > UNROLLED:
            return (spread(total, self.index[0]) * self.covariates).sum(0)
        pairs = zip(total, self.covariates, strict=True)
        return added(spread(own, self.index[0]) * column for own, column in pairs)

    def Zt(self, rows: Array) -> Effects:
        total = rows[None] if self.covariates is None else rows * self.covariates
        found = []
        for index, levels, uses in zip(self.index, self.levels, self.uses, strict=True):
            total = totals(total, index, levels)
            found.append(total if uses == tuple(range(self._n_columns)) else total[np.array(uses)])
        return tuple(found)

    def gram(self, weights: Array) -> Array:
        """The distinct entries of Z'WZ in each finest group. Linear in the weights."""
        first, second = np.triu_indices(self._n_columns)
        if self.covariates is None:
            return totals(weights[None], self.index[0], self.levels[0])
        return totals(
            weights * (self.covariates[first] * self.covariates[second]), self.index[0], self.levels[0]
        )

    def mean_grams(self, weights: Array) -> tuple[Array, ...]:
        """Each factor's Z'WZ, averaged over the levels that have any weight."""
        if self.covariates is None:
            whole = weights.sum().reshape(1, 1)
        else:
            whole = (self.covariates * weights) @ self.covariates.T
        by_level = weights
        found = []
        for index, levels, uses in zip(self.index, self.levels, self.uses, strict=True):
            by_level = totals(by_level, index, levels)
            found.append(whole[np.ix_(uses, uses)] / (by_level > 0).sum())
        return tuple(found)

    def factor(self, roots: Effects, gram: Array) -> tuple[Array, Steps]:
        """log det H, and H in the form that `solve` takes."""
        position = np.zeros((self._n_columns,) * 2, np.int32)
        position[np.triu_indices(self._n_columns)] = np.arange(len(gram))
        square = gram[None] if len(gram) == 1 else gram[np.maximum(position, position.T)]
        loading = self._loading(roots)[..., None]
        work = small_product(loading.swapaxes(0, 1), small_product(square, loading))
        log_det = jnp.zeros(())
        steps = []
        for f, root in enumerate(roots):
            if f:
                work = totals(work, self.index[f], self.levels[f])
            own = []
            for _ in root:
                pivot = 1 + work[0, 0]
                multipliers = work[1:, 0] / pivot
                work = work[1:, 1:] - multipliers[:, None] * work[0, 1:]
                work = stored(work) if len(work) >= UNROLLED else work
                log_det += log(pivot).sum()
                own.append((pivot, multipliers))
            steps.append(tuple(own))
        return log_det, tuple(steps)

    def solve(self, steps: Steps, right: Effects) -> Effects:
        return self.finish(steps, self.whiten(steps, right))

    def whiten(self, steps: Steps, right: Effects) -> Effects:
        """The forward half of `solve`: C^-1 right, where H = C C'."""
        found = []
        work = None
        for f, own in enumerate(steps):
            mine = jnp.pad(right[f], ((0, len(own[-1][1])), (0, 0)))
            done, work = _forward(
                own, mine if work is None else mine + totals(work, self.index[f], self.levels[f])
            )
            found.append(done)
        return tuple(found)

    def finish(self, steps: Steps, whitened: Effects) -> Effects:
        """The backward half of `solve`."""
        found: list[Array] = []
        known = jnp.zeros((0, self.levels[-1]))
        for f in reversed(range(len(steps))):
            for j, (pivot, multipliers) in reversed(list(enumerate(steps[f]))):
                value = whitened[f][j] * lax.rsqrt(pivot)
                if len(known):
                    value -= small_product(multipliers[None], known[:, None])[0, 0]
                known = jnp.concatenate([value[None], known])
            found.insert(0, known[: len(steps[f])])
            if f:
                known = spread(known, self.index[f])
        return tuple(found)

    def rotated(self, roots: Effects) -> Array:
        """(all effects, n): the rows of Z L."""
        loading = self._loading(roots).T[..., None]
        if self.covariates is None:
            return jnp.broadcast_to(loading[:, 0], (len(loading), len(self.index[0])))
        return small_product(loading, self.covariates[:, None])[:, 0]

    def whiten_at(self, steps: Steps, vectors: Array, level: Array, depth: int = 1) -> Array:
        """`whiten` for many vectors that each touch one finest level, as far as the first `depth` factors."""
        found = []
        for f in range(depth):
            level = spread(self.index[f], level) if f else level
            done, vectors = _forward(jax.tree.map(lambda part, at=level: spread(part, at), steps[f]), vectors)
            found.append(done)
        return jnp.concatenate(found)

    def loadings(self, roots: Effects, steps: Steps, depth: int) -> Array:
        """(effects, n): how eta moves with each whitened effect of the first `depth` factors."""
        return self.whiten_at(steps, self.rotated(roots), self.index[0], depth)


def _forward(steps: tuple[tuple[Array, Array], ...], work: Array) -> tuple[Array, Array]:
    done = []
    for pivot, multipliers in steps:
        done.append(work[0] * lax.rsqrt(pivot))
        work = work[1:] - multipliers * work[0]
    return jnp.stack(done), work
