"""Seeded cross-validation folds and train/test splits, many at once.

Both come as labels, one a row: 0 for a row that is left out and 1, 2, ... for its fold. The rows of a group
stay together, and each stratum is spread as evenly as the groups allow.
"""

from numbers import Real
from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from ..design.labels import RowLabels
from ..model.checks import Seed, as_seed, label_codes, require_count, require_rows

MAX_LABELS = 100_000_000
Randomness: TypeAlias = Seed | np.random.Generator | None


class SplitLabels(np.ndarray):
    """Labels in which 0 is known to mean "left out", and not a fold. Arithmetic gives a plain array."""

    def __array_wrap__(self, array: np.ndarray, context: object = None, scalar: bool = False) -> np.ndarray:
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
    strata: ArrayLike | None = None,
    groups: ArrayLike | None = None,
    mask: ArrayLike | None = None,
    seed: Randomness = 0,
) -> np.ndarray:
    """Draw cross-validation folds.

    Args:
        n: the number of rows.
        folds: the number of folds.
        size: how many independent draws to make. By default there is one, without a batch axis.
        strata: a label for each row, such as its class, to spread evenly over the folds.
        groups: a label for each row. The rows of a group share a fold.
        mask: which rows to use. The others get the label 0.
        seed: a whole number, a JAX key or a NumPy generator.

    Returns:
        Labels 1, 2, ... of shape (n,). They have a batch axis if `size` is given, or if `strata` or `mask`
        has one.
    """
    units = _units(n, strata, groups, mask)
    by_unit = _deal(_shuffled(units, size, seed), folds, units.in_use, units.noun)
    labels = by_unit[:, units.of_row] * units.mask
    batched = size is not None or np.ndim(strata) > 1 or np.ndim(mask) > 1
    return as_split_labels(labels if batched else labels[0])


def draw_splits(
    n: int,
    size: int,
    test: float = 0.3,
    *,
    folds: int = 10,
    strata: ArrayLike | None = None,
    groups: ArrayLike | None = None,
    seed: Randomness = 0,
) -> np.ndarray:
    """Draw train/test splits, with folds within each training set.

    Args:
        n: the number of rows.
        size: the number of splits.
        test: the share or the number of the rows to hold out; of the groups, if there are any.
        folds: the number of folds in each training set, or 1 for none.
        strata: a label for each row, such as its class. Each stratum gives its share of the test rows.
        groups: a label for each row. The rows of a group stay together.
        seed: a whole number, a JAX key or a NumPy generator.

    Returns:
        Labels (size, n): 0 for a test row, and its fold 1, 2, ... for a training row.
    """
    if size * n > MAX_LABELS:
        raise ValueError(f"{size:,} splits of {n:,} rows are too many: the limit is {MAX_LABELS:,} labels.")
    units = _units(n, strata, groups, None)
    total = units.in_use
    if not isinstance(test, Real) or not (0 < test < 1 or (test >= 1 and test % 1 == 0)):
        raise ValueError(f"test must be a share between 0 and 1 or a whole number, not {test!r}.")
    held = round(test * total) if test < 1 else int(test)
    if not 0 < held < total:
        raise ValueError(f"test={test!r} leaves no test or no training {units.noun}: there are {total}.")
    rank = _shuffled(units, size, seed)
    # Evenly spaced places in the shuffled strata are held out, so each stratum gives its share.
    before, through = (((rank + step) * held + total // 2) // total for step in (0, 1))
    training = 1 if folds == 1 else _deal(rank - before, folds, total - held, units.noun)
    return as_split_labels(np.where(through > before, 0, training)[:, units.of_row])


def replicate_folds(seed: int, replicates: range, strata: np.ndarray, folds: int) -> np.ndarray:
    """Folds for `strata` (replicates, n) that do not depend on which replicates are drawn together.

    More folds than rows leave one row out at a time.
    """
    n = strata.shape[1]
    return _deal(_ranks(uniforms(seed, replicates, n), strata), min(folds, n), n, "rows")


def fold_totals(folds: np.ndarray, values: ArrayLike = 1.0) -> np.ndarray:
    """The sum of `values`, by default the number of rows, in each member's folds 1, 2, ..."""
    slots = int(folds.max(initial=1)) + 1
    index = folds + slots * np.arange(len(folds))[:, None]
    totals = np.bincount(index.ravel(), np.broadcast_to(values, folds.shape).ravel(), len(folds) * slots)
    return totals.reshape(-1, slots)[:, 1:]


class _Units(NamedTuple):
    """What is dealt out: the groups, or else the rows."""

    noun: str
    of_row: np.ndarray
    mask: np.ndarray  # (members, rows)
    strata: np.ndarray  # (members, units); infinite for a unit with no row in the mask

    @property
    def in_use(self) -> int:
        """The most units that any member uses."""
        return int(np.isfinite(self.strata).sum(1).max())


def _units(n: int, strata: ArrayLike | None, groups: ArrayLike | None, mask: ArrayLike | None) -> _Units:
    require_count("n", n)
    # The result has no row labels, so labelled arguments must agree on the order that it is in.
    given = {"strata": strata, "groups": groups, "mask": mask}
    rows = RowLabels(None, n).or_those_of(given)
    strata, groups, mask = (rows.match(values, name) for name, values in given.items())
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


def _shuffled(units: _Units, size: int | None, seed: Randomness) -> np.ndarray:
    """The `_ranks` of `size` seeded draws."""
    require_count("size", 1 if size is None else size)
    if size is not None and len(units.strata) not in (1, size):
        raise ValueError(f"size is {size}, but strata or mask has {len(units.strata)} members.")
    return _ranks(generator_of(seed).random((size or 1, units.strata.shape[1])), units.strata)


def generator_of(seed: Randomness) -> np.random.Generator:
    """A generator is used as it stands, and None gives an unseeded one."""
    return np.random.default_rng(seed if isinstance(seed, np.random.Generator | None) else as_seed(seed))


def _ranks(keys: np.ndarray, strata: np.ndarray) -> np.ndarray:
    """Each unit's place when the strata are sorted by random `keys` and laid end to end."""
    return np.lexsort(np.broadcast_arrays(keys, strata)).argsort(1)


def _deal(rank: np.ndarray, folds: int, count: int, noun: str) -> np.ndarray:
    """Hand `count` units to the folds in turn, in the order of their ranks."""
    require_count("folds", folds, 2)
    if folds > count:
        raise ValueError(f"folds={folds} is more than the {count} {noun} to share between them.")
    return rank % folds + 1


def uniforms(seed: int, members: range, count: int) -> np.ndarray:
    """(members, count). Each member has its own stretch of one counter-based stream, however they are cut."""
    blocks = -(-count // 4)
    stream = np.random.Generator(np.random.Philox(seed).advance(members.start * blocks))
    return stream.random((len(members), 4 * blocks))[:, :count]
