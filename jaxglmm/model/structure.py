"""From grouping codes and covariates to the padded structure that the mixed-model kernel takes."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from itertools import pairwise

import jax
import numpy as np

from ..core.crossed import Crossed
from ..core.nested import Nested
from ..core.structure import Structure
from ..covariance import Blocks, roots
from ..numerics.transforms import Values
from ..runtime import Batched, bucket
from .cells import cells_of
from .operands import Members, Operand, operand, take

_STATIC = {"static": True}
MAX_DENSE = 12_000  # effects outside the biggest factor; their block needs about 100 bytes an entry


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Factor:
    """A grouping factor with its effects. Arrays have a batch axis, of length 1 if shared."""

    name: str = field(metadata=_STATIC)
    codes: np.ndarray  # (B, n); -1 is a level never seen
    levels: int = field(metadata=_STATIC)
    Z: np.ndarray  # (B, n, q)
    blocks: tuple[int, ...] = field(metadata=_STATIC)

    @property
    def width(self) -> int:
        return self.Z.shape[-1]

    def take(self, members: Members) -> "Factor":
        return replace(self, codes=take(self.codes, members), Z=take(self.Z, members))

    def level_sums(self, values: np.ndarray) -> np.ndarray:
        """The sums (B, m, levels) of values (B or 1, m, n) over each level's rows."""
        codes, values = np.broadcast_arrays(self.codes[:, None], values)
        size, count, _ = values.shape
        cells = codes + self.levels * np.arange(size * count).reshape(size, count, 1)
        return np.bincount(cells.ravel(), values.ravel(), size * count * self.levels).reshape(size, count, -1)


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Covariances:
    """How to read the kernel's chol and modes. It orders factors by size and standardises covariates."""

    order: tuple[int, ...] = field(metadata=_STATIC)  # the factor in each of the kernel's places
    blocks: Blocks = field(metadata=_STATIC)  # these three in the kernel's order
    levels: tuple[int, ...] = field(metadata=_STATIC)
    scalings: tuple[np.ndarray, ...]  # (B, q, q): the kernel's covariates are Z @ scaling

    def take(self, members: Members) -> "Covariances":
        return replace(self, scalings=tuple(take(scaling, members) for scaling in self.scalings))

    def _in_given_order(self, parts: Iterable[Values]) -> list[Values]:
        return [part for _, part in sorted(zip(self.order, parts, strict=True), key=lambda pair: pair[0])]

    @property
    def block_of_effects(self) -> list[np.ndarray]:
        """For each factor in the user's order, the correlated block that each effect belongs to."""
        return self._in_given_order(np.repeat(np.arange(len(sizes)), sizes) for sizes in self.blocks)

    def roots(self, chol: Values) -> list[Values]:
        """Each factor's L (B, q, q) on the user's covariates, in the user's order."""
        return self._in_given_order(
            s @ L for s, L in zip(self.scalings, roots(chol, self.blocks), strict=True)
        )

    def effects(self, chol: np.ndarray, modes: Sequence[np.ndarray]) -> list[np.ndarray]:
        """Each factor's effects (B, levels, q), in the user's order."""
        standard = self._in_given_order(u[..., :levels] for u, levels in zip(modes, self.levels, strict=True))
        return [(root @ u).swapaxes(1, 2) for root, u in zip(self.roots(chol), standard, strict=True)]


@dataclass(frozen=True)
class Layout:
    """The kernel's view of some factors."""

    structure: Structure
    covariances: Covariances

    def take(self, members: Members) -> "Layout":
        def some(leaf: Operand) -> Operand:
            return replace(leaf, array=leaf.array[members]) if isinstance(leaf, Batched) else leaf

        return Layout(jax.tree.map(some, self.structure), self.covariances.take(members))

    @property
    def order(self) -> tuple[int, ...]:
        return self.covariances.order

    @property
    def depth(self) -> int:
        """How many factors quadrature integrates over: all of a chain of intercepts, or else the biggest."""
        intercepts = all(blocks == (1,) for blocks in self.structure.blocks)
        return len(self.order) if intercepts and not self.structure.dense else 1

    @property
    def dimensions(self) -> int:
        return sum(map(sum, self.structure.blocks[: self.depth]))


def lay_out(
    factors: Sequence[Factor], used: np.ndarray, rows: int, least_levels: int = 32, lower: bool = False
) -> Layout:
    """`used` marks the rows that count. `rows` and `least_levels` are what to pad rows and levels to.

    With `lower` the scalings are lower triangles, so that L stays one on the user's covariates too.
    """
    for factor in factors:
        if factor.levels < 2:
            raise ValueError(f"{factor.name} has a single level, so it has no variance to estimate.")
    order = sorted(range(len(factors)), key=lambda f: -factors[f].levels)
    parents = [parents_of(factors[inner], factors[outer]) for inner, outer in pairwise(order)]
    nested = all(found is not None for found in parents)
    if not nested:
        order.sort(key=lambda f: -factors[f].levels * factors[f].width)
        _check_dense([factors[f] for f in order[1:]])
    scalings = tuple((_lower_scaling if lower else _scaling)(factors[f], used) for f in order)
    chosen = [
        replace(factors[f], Z=factors[f].Z @ scaling) for f, scaling in zip(order, scalings, strict=True)
    ]
    structure = (
        _chain(chosen, parents, rows, least_levels) if nested else _crossed(chosen, rows, least_levels)
    )
    levels = tuple(factor.levels for factor in chosen)
    return Layout(structure, Covariances(tuple(order), structure.blocks, levels, scalings))


def parents_of(inner: Factor, outer: Factor) -> np.ndarray | None:
    """Each inner level's outer level, if it has only one."""
    codes, above = np.broadcast_arrays(inner.codes, outer.codes)
    parents = np.zeros((len(codes), inner.levels), np.int32)
    np.put_along_axis(parents, codes, above, 1)
    return parents if (np.take_along_axis(parents, codes, 1) == above).all() else None


def _check_dense(factors: Sequence[Factor]) -> None:
    size = sum(factor.levels * factor.width for factor in factors)
    if size > MAX_DENSE:
        raise ValueError(
            f"The crossed factors outside the biggest one ({', '.join(f.name for f in factors)}) have "
            f"{size:,} random effects. They form one dense block, which is limited to {MAX_DENSE:,}."
        )


def _scaling(factor: Factor, used: np.ndarray) -> np.ndarray:
    """Makes each correlated block's covariates orthonormal, which leaves the model as it is."""
    Z = factor.Z if used.all() else factor.Z[:, used]
    if factor.width == 1 and (Z == 1).all():
        return np.ones((1, 1, 1))
    scaling = np.zeros((len(Z), factor.width, factor.width))
    for start, end in pairwise(np.cumsum((0, *factor.blocks))):
        block = Z[..., start:end]
        upper = np.linalg.qr(block, mode="r")
        if (
            len(block[0]) < end - start
            or (np.abs(np.diagonal(upper, 0, 1, 2)) <= 1e-9 * np.linalg.norm(block, axis=1)).any()
        ):
            raise ValueError(
                f"The random effects of {factor.name} are zero or collinear, so they cannot be told apart."
            )
        upper *= np.sign(np.diagonal(upper, 0, 1, 2))[..., None]
        scaling[:, start:end, start:end] = np.linalg.inv(upper) * np.sqrt(Z.shape[1])
    return np.where(np.abs(scaling - 1) < 1e-12, 1.0, scaling)  # an intercept stays exactly 1


def _lower_scaling(factor: Factor, used: np.ndarray) -> np.ndarray:
    backwards = replace(factor, Z=factor.Z[..., ::-1], blocks=factor.blocks[::-1])
    return _scaling(backwards, used)[:, ::-1, ::-1]


def _chain(factors: Sequence[Factor], parents: Sequence[np.ndarray], rows: int, least: int) -> Nested:
    """Nested factors, which share the covariates that they have in common."""
    columns: list[np.ndarray] = []

    def position(column: np.ndarray) -> int:
        for k, earlier in enumerate(columns):
            if np.array_equal(earlier, column):
                return k
        columns.append(column)
        return len(columns) - 1

    uses = tuple(tuple(position(factor.Z[..., j]) for j in range(factor.width)) for factor in factors)
    # A dense block's cost is cubic, so its factors, which ask for no least size, get little padding.
    levels = tuple(bucket(f.levels, least) if least else -(-f.levels // 8) * 8 for f in factors)
    lengths = zip((factors[0].codes, *parents), (rows, *levels), strict=False)
    index = tuple(operand(codes, (length,), np.int32) for codes, length in lengths)
    covariates = None
    if len(columns) > 1 or (columns[0] != 1).any():
        covariates = operand(np.stack(np.broadcast_arrays(*columns), 1), (len(columns), rows))
    return Nested(index, covariates, uses, levels, tuple(factor.blocks for factor in factors))


def _crossed(factors: Sequence[Factor], rows: int, least: int) -> Crossed:
    head, *others = factors
    parts = (_chain([head], [], rows, least), *(_chain([factor], [], rows, 0) for factor in others))
    codes = [factor.codes for factor in others for _ in range(factor.width)]
    levels = [part.levels[0] for part in parts[1:] for _ in part.uses[0]]
    return Crossed(parts, cells_of(head.name, head.codes, parts[0].levels[0], codes, levels, rows, 2 * least))
