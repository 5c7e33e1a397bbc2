"""From grouping codes and covariates to the padded structure that the mixed-model kernel takes."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from itertools import pairwise
from typing import Any, TypeAlias

import jax
import numpy as np

from ..core.crossed import Cells, Crossed
from ..core.nested import Nested
from ..core.structure import Structure
from ..covariance import Blocks, roots
from ..runtime import Batched, bucket, pad

_STATIC = {"static": True}
MAX_DENSE = 12_000  # effects outside the biggest factor; their block needs about 100 bytes an entry
_MAX_ENTRIES = 400_000_000
_PRODUCT_SPEEDUP = 150  # multiply-adds in a dense product for the time of one scattered pair

Members: TypeAlias = np.ndarray | slice | list[int]  # some of a batch, by position or by a mask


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

    def take(self, members: Any) -> "Factor":
        return replace(self, codes=take(self.codes, members), Z=take(self.Z, members))

    def level_sums(self, values: np.ndarray) -> np.ndarray:
        """The sums (B, m, levels) of values (B or 1, m, n) over each level's rows."""
        codes, values = np.broadcast_arrays(self.codes[:, None], values)
        size, count, _ = values.shape
        cells = codes + self.levels * np.arange(size * count).reshape(size, count, 1)
        return np.bincount(cells.ravel(), values.ravel(), size * count * self.levels).reshape(size, count, -1)


def take(array: Any, members: Any) -> Any:
    """Some members of an array whose batch axis may be shared."""
    return array if array is None or len(array) == 1 else array[members]


def operand(array: np.ndarray, shape: tuple[int, ...], dtype: Any = np.float64) -> Any:
    """A kernel's argument, padded to `shape`."""
    return pad(array[0], shape, dtype) if len(array) == 1 else Batched(array, shape, dtype)


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Covariances:
    """How to read the kernel's theta and modes. It orders factors by size and standardises covariates."""

    order: tuple[int, ...] = field(metadata=_STATIC)  # the factor in each of the kernel's places
    blocks: Blocks = field(metadata=_STATIC)  # these three in the kernel's order
    levels: tuple[int, ...] = field(metadata=_STATIC)
    scalings: tuple[np.ndarray, ...]  # (B, q, q): the kernel's covariates are Z @ scaling

    def take(self, members: Any) -> "Covariances":
        return replace(self, scalings=tuple(take(scaling, members) for scaling in self.scalings))

    def _in_given_order(self, parts: Iterable[Any]) -> list[Any]:
        return [part for _, part in sorted(zip(self.order, parts, strict=True), key=lambda pair: pair[0])]

    @property
    def block_of_effects(self) -> list[np.ndarray]:
        """For each factor in the user's order, the correlated block that each effect belongs to."""
        return self._in_given_order(np.repeat(np.arange(len(sizes)), sizes) for sizes in self.blocks)

    def roots(self, theta: Any) -> list[Any]:
        """Each factor's L (B, q, q) on the user's covariates, in the user's order."""
        return self._in_given_order(
            s @ L for s, L in zip(self.scalings, roots(theta, self.blocks), strict=True)
        )

    def effects(self, theta: np.ndarray, modes: Sequence[np.ndarray]) -> list[np.ndarray]:
        """Each factor's effects (B, levels, q), in the user's order."""
        standard = self._in_given_order(u[..., :levels] for u, levels in zip(modes, self.levels, strict=True))
        return [(root @ u).swapaxes(1, 2) for root, u in zip(self.roots(theta), standard, strict=True)]


@dataclass(frozen=True)
class Layout:
    """The kernel's view of some factors."""

    structure: Structure
    covariances: Covariances

    def take(self, members: Any) -> "Layout":
        def some(leaf: Any) -> Any:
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


def _chain(factors: Sequence[Factor], parents: Sequence[Any], rows: int, least: int) -> Nested:
    columns: list[np.ndarray] = []

    def position(column: np.ndarray) -> int:
        same = [k for k, known in enumerate(columns) if np.array_equal(known, column)]
        columns.extend([] if same else [column])
        return same[0] if same else len(columns) - 1

    uses = tuple(tuple(position(factor.Z[..., j]) for j in range(factor.width)) for factor in factors)
    levels = tuple(_padded_levels(factor.levels, least) for factor in factors)
    lengths = zip((factors[0].codes, *parents), (rows, *levels), strict=False)
    intercepts = len(columns) == 1 and (columns[0] == 1).all()
    return Nested(
        index=tuple(operand(index, (length,), np.int32) for index, length in lengths),
        covariates=None
        if intercepts
        else operand(np.stack(np.broadcast_arrays(*columns), 1), (len(columns), rows)),
        uses=uses,
        levels=levels,
        blocks=tuple(factor.blocks for factor in factors),
    )


def _padded_levels(levels: int, least: int) -> int:
    """A dense block's cost is cubic, so its factors, which ask for no least size, get little padding."""
    return bucket(levels, least) if least else -(-levels // 8) * 8


def _crossed(factors: Sequence[Factor], rows: int, least: int) -> Crossed:
    parts = tuple(_chain([factor], [], rows, 0 if f else least) for f, factor in enumerate(factors))
    starts = np.cumsum([0] + [part.levels[0] for part in parts[1:] for _ in part.uses[0]])
    size, members = int(starts[-1]), max(len(factor.codes) for factor in factors)
    found = []
    for member in range(members):
        head, *others = (take(factor.codes, [member])[0].astype(np.int64) for factor in factors)
        columns = np.repeat(others, [factor.width for factor in factors[1:]], 0) + starts[:-1, None]
        keys, of_entry = _distinct(head * size + columns, factors[0].levels * size)
        found.append((pad(of_entry, (len(columns), rows), np.int32).ravel(), keys // size, keys % size))
    counts = [np.bincount(level) for _, level, _ in found]
    n_pairs, n_full = max(int((c * (c + 1) // 2).sum()) for c in counts), parts[0].levels[0] * size
    if min(n_pairs, n_full) > _MAX_ENTRIES:
        raise ValueError(
            f"The levels of {factors[0].name} link {n_pairs:,} pairs of other random effects; "
            f"the limit is {_MAX_ENTRIES:,}."
        )
    n_cells = bucket(
        max(len(level) for _, level, _ in found) + 1, 2 * least
    )  # the spare cell stays 0, for padding
    of_entry, level, column = zip(*found, strict=True)
    pairs = None
    if _PRODUCT_SPEEDUP * n_pairs < n_full * size or n_full > _MAX_ENTRIES:
        listed = zip(
            *(
                _pairs(c, at, size, bucket(n_pairs), n_cells - 1)
                for c, at in zip(counts, column, strict=True)
            ),
            strict=True,
        )
        pairs = tuple(_stacked(part, bucket(n_pairs)) for part in listed)
    return Crossed(
        parts,
        Cells(
            _stacked(of_entry, len(of_entry[0])), _stacked(level, n_cells), _stacked(column, n_cells), pairs
        ),
    )


def _distinct(keys: np.ndarray, bound: int) -> tuple[np.ndarray, np.ndarray]:
    """The sorted distinct keys, and each key's place among them."""
    if bound > 30 * keys.size:
        distinct, place = np.unique(keys, return_inverse=True)
        return distinct, place.reshape(keys.shape)
    seen = np.zeros(bound, bool)
    seen[keys] = True
    distinct, place = np.flatnonzero(seen), np.empty(bound, np.int32)
    place[distinct] = np.arange(len(distinct))
    return distinct, place[keys]


def _pairs(
    counts: np.ndarray, column: np.ndarray, size: int, length: int, spare: int
) -> tuple[np.ndarray, ...]:
    """Each cell with every cell up to it in its level, and where their product goes."""
    first = np.repeat(np.cumsum(counts) - counts, counts).astype(np.int32)
    # By column, so that the scatter fills one row of the block at a time.
    cells = np.argsort(column, kind="stable").astype(np.int32)
    partners = cells - first[cells] + 1
    later = np.repeat(cells, partners)
    earlier = np.arange(len(later), dtype=np.int32) + np.repeat(
        first[cells] - (np.cumsum(partners, dtype=np.int32) - partners), partners
    )
    place = np.repeat(column[cells].astype(np.int32) * size, partners) + column.astype(np.int32)[earlier]
    return np.pad(later, (0, length - len(later)), constant_values=spare), earlier, place


def _stacked(members: Sequence[np.ndarray], length: int) -> Any:
    padded = [pad(member, (length,), np.int32) for member in members]
    return padded[0] if len(padded) == 1 else Batched(np.stack(padded), None, np.int32)
