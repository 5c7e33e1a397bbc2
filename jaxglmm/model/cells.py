"""Where the levels of the biggest crossed factor meet the columns of the dense block."""

from collections.abc import Sequence

import numpy as np

from ..core.crossed import Cells
from ..runtime import Batched, bucket, pad
from .operands import Operand, take

_MAX_ENTRIES = 400_000_000
_PRODUCT_SPEEDUP = 150  # multiply-adds in a dense product for the time of one scattered pair


def cells_of(
    name: str,
    head: np.ndarray,
    head_levels: int,
    codes: Sequence[np.ndarray],
    levels: Sequence[int],
    rows: int,
    least_cells: int,
) -> Cells:
    """From the codes (B, n) of the biggest factor, and the codes and levels of each other effect."""
    starts = np.cumsum([0, *levels])
    width = int(starts[-1])
    n_full = head_levels * width
    of_entry, level, column = [], [], []
    for member in range(max(map(len, [head, *codes]))):
        columns = np.concatenate([take(own, [member]) for own in codes]) + starts[:-1, None]
        keys, places = _distinct(take(head, [member]).astype(np.int64) * width + columns, n_full)
        of_entry.append(pad(places, (len(columns), rows), np.int32).ravel())
        level.append(keys // width)
        column.append(keys % width)

    counts = [np.bincount(own) for own in level]
    n_pairs = max(int((own * (own + 1) // 2).sum()) for own in counts)
    if min(n_pairs, n_full) > _MAX_ENTRIES:
        raise ValueError(
            f"The levels of {name} link {n_pairs:,} pairs of other random effects; "
            f"the limit is {_MAX_ENTRIES:,}."
        )
    n_cells = bucket(max(map(len, level)) + 1, least_cells)  # the spare cell stays 0, for padding
    pairs = None
    if _PRODUCT_SPEEDUP * n_pairs < n_full * width or n_full > _MAX_ENTRIES:
        length = bucket(n_pairs)
        by_member = [
            _pairs(own, at, width, length, n_cells - 1) for own, at in zip(counts, column, strict=True)
        ]
        pairs = tuple(_stacked(part, length) for part in zip(*by_member, strict=True))
    return Cells(
        _stacked(of_entry, len(of_entry[0])), _stacked(level, n_cells), _stacked(column, n_cells), pairs
    )


def _distinct(keys: np.ndarray, bound: int) -> tuple[np.ndarray, np.ndarray]:
    """The sorted distinct keys, and each key's place among them."""
    if bound > 30 * keys.size:
        distinct, place = np.unique(keys, return_inverse=True)
        return distinct, place.reshape(keys.shape)
    seen = np.zeros(bound, bool)
    seen[keys] = True
    distinct = np.flatnonzero(seen)
    place = np.empty(bound, np.int32)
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


def _stacked(members: Sequence[np.ndarray], length: int) -> Operand:
    padded = [pad(member, (length,), np.int32) for member in members]
    return padded[0] if len(padded) == 1 else Batched(np.stack(padded), None, np.int32)
