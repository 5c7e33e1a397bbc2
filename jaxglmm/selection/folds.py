"""Seeded cross-validation folds and train/test splits, many at once.

Both come as labels, one a row: 0 for a row that is left out and 1, 2, ... for its fold. The rows of a group
stay together, and each stratum is spread as evenly as the groups allow.
"""

from numbers import Real
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from ..design.labels import RowLabels
from ..model.checks import label_codes, require_count, require_rows

__all__ = ["draw_folds", "draw_splits"]

MAX_LABELS = 100_000_000
Seed: TypeAlias = int | np.random.Generator | None


class SplitLabels(np.ndarray):
    """Labels in which 0 is known to mean "left out", and not a fold. Arithmetic gives a plain array."""

    def __array_wrap__(self, array: np.ndarray, context: Any = None, scalar: bool = False) -> Any:
        return np.asarray(array)[()]

    def __repr__(self) -> str:
        return repr(np.asarray(self))


def as_split_labels(labels: np.ndarray) -> np.ndarray:
    """Mark any zeros as rows that are meant to be left out."""
    return labels if labels.all() else labels.view(SplitLabels)


def draw_folds(
    n: int,
    folds: int = 10,
    *,
    size: int | None = None,
    strata: Any = None,
    groups: Any = None,
    mask: Any = None,
    seed: Seed = 0,
) -> np.ndarray:
    """Labels (n,), or (size, n) for `size` independent draws. Rows outside `mask` get 0.

    `strata` and `mask` may have a leading batch axis, and then so has the result.
    """
    strata, groups, mask = _in_one_order(n, strata=strata, groups=groups, mask=mask)
    units = _units(n, strata, groups, mask)
    rank, count = _shuffle(units, size, np.random.default_rng(seed))
    labels = _deal(rank, count, folds, units.noun)[:, units.of_row] * units.mask
    batched = size is not None or np.ndim(strata) > 1 or np.ndim(mask) > 1
    return as_split_labels(labels if batched else labels[0])


def draw_splits(
    n: int,
    size: int,
    test: float = 0.3,
    *,
    folds: int = 10,
    strata: Any = None,
    groups: Any = None,
    seed: Seed = 0,
) -> np.ndarray:
    """Labels (size, n): 0 for a test row, and a fold for each training row (1 throughout if `folds` is 1).

    `test` is a share, or a whole number, of the rows (of the groups, if there are any).
    """
    if size * n > MAX_LABELS:
        raise ValueError(f"{size:,} splits of {n:,} rows are too many: the limit is {MAX_LABELS:,} labels.")
    strata, groups = _in_one_order(n, strata=strata, groups=groups)
    units = _units(n, strata, groups, None)
    total = units.strata.shape[1]
    if not isinstance(test, Real) or not (0 < test < 1 or (test >= 1 and test % 1 == 0)):
        raise ValueError(f"test must be a share between 0 and 1 or a whole number, not {test!r}.")
    held = round(test * total) if test < 1 else int(test)
    if not 0 < held < total:
        raise ValueError(f"test={test!r} leaves no test or no training {units.noun}: there are {total}.")
    rank, _ = _shuffle(units, size, np.random.default_rng(seed))
    # Evenly spaced places in the shuffled strata are held out, so each stratum gives its share.
    before, through = (((rank + step) * held + total // 2) // total for step in (0, 1))
    training = 1 if folds == 1 else _deal(rank - before, np.array([total - held]), folds, units.noun)
    return as_split_labels(np.where(through > before, 0, training)[:, units.of_row])


def _in_one_order(n: int, **arguments: Any) -> list[Any]:
    """The result has no row labels, so labelled arguments must agree on the order that it is in."""
    require_count("n", n)
    rows = RowLabels(None, n).or_those_of(arguments)
    return [rows.match(values, name) for name, values in arguments.items()]


class _Units(NamedTuple):
    """What is dealt out: the groups, or else the rows."""

    noun: str
    of_row: np.ndarray
    mask: np.ndarray  # (members, rows)
    strata: np.ndarray  # (members, units); infinite for a unit with no row in the mask


def _units(n: int, strata: Any, groups: Any, mask: Any) -> _Units:
    used = np.atleast_2d(require_rows(np.asarray(np.ones(n) if mask is None else mask, bool), "mask", n))
    codes = np.zeros(n) if strata is None else label_codes(strata, "strata", n)[0]
    lowest = np.where(used, codes, np.inf)
    if groups is None:
        return _Units("rows", np.arange(n), used, lowest)
    if np.ndim(groups) != 1:
        raise ValueError(f"groups must hold one label for each of the {n} rows.")
    of_row = label_codes(groups, "groups", n)[0]
    order = np.argsort(of_row, kind="stable")
    starts = np.flatnonzero(np.diff(of_row[order], prepend=-1))
    # A group's stratum is its range of strata, so mixed groups come between the pure ones.
    highest = np.maximum.reduceat(np.where(used, codes, 0)[:, order], starts, 1)
    return _Units("groups", of_row, used, np.minimum.reduceat(lowest[:, order], starts, 1) * n + highest)


def _shuffle(
    units: _Units, size: int | None, generator: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Each unit's place when the strata are shuffled and laid end to end, and how many units are in use."""
    require_count("size", 1 if size is None else size)
    if size is not None and len(units.strata) not in (1, size):
        raise ValueError(f"size is {size}, but strata or mask has {len(units.strata)} members.")
    keys = np.broadcast_arrays(generator.random((size or 1, units.strata.shape[1])), units.strata)
    return np.lexsort(keys).argsort(1), np.isfinite(units.strata).sum(1)


def _deal(rank: np.ndarray, count: np.ndarray, folds: int, noun: str) -> np.ndarray:
    require_count("folds", folds, 2)
    if folds > count.max():
        raise ValueError(f"folds={folds} is more than the {count.max()} {noun} to share between them.")
    return rank % folds + 1


def uniforms(seed: int, members: range, count: int) -> np.ndarray:
    """(members, count). Each member has its own stretch of one counter-based stream, however they are cut."""
    blocks = -(-count // 4)
    stream = np.random.Generator(np.random.Philox(seed).advance(members.start * blocks))
    return stream.random((len(members), 4 * blocks))[:, :count]
