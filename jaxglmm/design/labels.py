"""The one way that a user's labelled values are matched to rows, columns and parameters.

What has labels (a pandas object) is matched by them or refused. Anything else goes by position.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NoReturn

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from .factors import listing

_Labelled = pd.Series | pd.DataFrame


@dataclass(frozen=True, eq=False)
class RowLabels:
    """The rows that a model uses, out of a table or matrix of `size` rows."""

    index: pd.Index | None  # of the rows in use; None if they have no labels
    size: int
    positions: np.ndarray | None = None  # of the rows in use; None if all are
    lender: str | None = None  # the argument that `index` came from, if the rows had none of their own

    @property
    def count(self) -> int:
        """The number of rows in use."""
        return self.size if self.positions is None else len(self.positions)

    def or_those_of(self, arguments: Mapping[str, ArrayLike]) -> "RowLabels":
        """Rows without labels take those of the first pandas object among `arguments` that has their length.

        Any other labelled argument must then have the same order, since nothing tells which of two orders
        is that of the rows.
        """
        if self.index is not None:
            return self
        for name, values in arguments.items():
            if _runs_down(values, self.count):
                return replace(self, index=values.index, lender=name)
            if _runs_down(values, self.size):
                return replace(self, index=values.index[self.positions], lender=name)
        return self

    def match(self, values: ArrayLike, name: str) -> ArrayLike:
        """`values` for the rows in use, in their order, with the rows on the last axis.

        Args:
            values: A vector, or a batch of them: an array (B, n), a list of Series, or a DataFrame with the
                rows along either axis. It may cover the rows in use or the whole table. None, one number
                and an array of another length come back as they are, for the caller to check.
            name: What to call the values in an error.
        """
        if isinstance(values, pd.Series):
            return self.match_matrix(values, name)
        if isinstance(values, pd.DataFrame):
            by_row = values if self._has_member_columns(values) else values.T
            return self.match_matrix(by_row, name).T
        if isinstance(values, list | tuple) and values and isinstance(values[0], pd.Series):
            return [self.match(member, f"{name}[{k}]") for k, member in enumerate(values)]
        if self.count < self.size and np.shape(values)[-1:] == (self.size,):
            return np.asanyarray(values)[..., self.positions]
        return values

    def match_matrix(self, values: ArrayLike, name: str) -> ArrayLike:
        """`match` for a matrix such as Z: a DataFrame or Series is matched by its index."""
        if not isinstance(values, _Labelled):
            return values
        places = self._places(values.index, name)
        return values if places is None else values.iloc[places]

    def _has_member_columns(self, batch: pd.DataFrame) -> bool:
        """Whether a batch has a column for each member, and not a row as an array has."""
        down = len(batch) in (self.count, self.size)
        across = len(batch.columns) in (self.count, self.size)
        if down != across or self.index is None:
            return down and not across
        return not self.index.isin(batch.columns).all()

    def _places(self, given: pd.Index, name: str) -> np.ndarray | None:
        """Where each row is among the `given` labels; None if they are in place already."""
        covers_table = self.count < self.size == len(given)
        if self.index is None:
            return self.positions if covers_table else None
        if given.equals(self.index):
            return None
        if covers_table and given[self.positions].equals(self.index):
            return self.positions
        if self.lender is not None:
            _refuse(name, f"its labels differ from those of {self.lender}, and other values have none")
        if not given.is_unique:
            _refuse(name, f"it repeats the label {listing(given[given.duplicated()][:1])}")
        places = given.get_indexer(self.index)
        if (places < 0).any():
            absent = listing(self.index[places < 0].unique(), 3)
            _refuse(name, f"it has {len(given):,} values for {self.count:,} rows, and none labelled {absent}")
        # Labels 0, 1, ... may be a fresh numbering, which says nothing of where a row came from.
        if len(given) > self.size and _are_numbered(self.index, self.size):
            _refuse(name, f"it has {len(given):,} values, but the {self.size:,} rows are numbered from 0")
        if not self.index.is_unique and len(given) <= self.size and _are_numbered(given, len(given)):
            _refuse(name, "it is numbered from 0, and the rows repeat some labels")
        return places


def _runs_down(values: ArrayLike, size: int) -> bool:
    """Whether the index of a pandas object is certain to label `size` rows."""
    return isinstance(values, _Labelled) and len(values) == size and values.shape[1:] != (size,)


def _are_numbered(labels: pd.Index, size: int) -> bool:
    return labels.dtype.kind in "iu" and labels.is_unique and bool(((labels >= 0) & (labels < size)).all())


def _refuse(name: str, reason: str) -> NoReturn:
    raise ValueError(
        f"Cannot match {name} to the rows by label: {reason}. Give it the rows' own labels, or pass its "
        ".to_numpy() if it is in their order."
    )


def labels_of(leader: ArrayLike, size: int, others: Mapping[str, ArrayLike]) -> RowLabels:
    """The rows of an array call.

    Args:
        leader: The argument that sets the order of the rows, such as X.
        size: The number of rows.
        others: The call's other arguments by name, which lend their labels if `leader` has none.
    """
    index = leader.index if isinstance(leader, _Labelled) else None
    return RowLabels(index, size).or_those_of(others)


def require_one_order(arguments: Mapping[str, ArrayLike]) -> None:
    """For an interface that must go by position: refuse the same labels in two orders."""
    indexes = {name: given.index for name, given in arguments.items() if isinstance(given, _Labelled)}
    for name, other in indexes.items():
        leader, first = next(iter(indexes.items()))
        if not other.equals(first) and other.isin(first).all() and first.isin(other).all():
            raise ValueError(
                f"{name} has the row labels of {leader} in another order. Align them first, or pass its "
                ".to_numpy() to pair them by position."
            )


def match_columns(matrix: ArrayLike, names: Sequence[str], what: str = "X", letter: str = "x") -> ArrayLike:
    """A pandas or polars DataFrame's columns of these names, in this order. An array comes back as it is.

    A model of arrays names its columns by a `letter`: x0, x1, ... A DataFrame that lacks those names goes
    by position.
    """
    if not hasattr(matrix, "columns"):
        return matrix
    given = [str(column) for column in matrix.columns]
    unnamed = list(names) == [f"{letter}{j}" for j in range(len(names))]
    if unnamed and not set(names) <= set(given):
        return matrix
    places = _places_of_names(given, names, what, "column")
    if places is None:
        return matrix
    return matrix.iloc[:, places] if isinstance(matrix, pd.DataFrame) else matrix[:, places]


def match_names(values: ArrayLike, names: Sequence[str], what: str) -> ArrayLike:
    """Parameters in the order of `names`. An array, or a pandas object numbered from 0, goes by position.

    Args:
        values: A Series, such as coefficients, or a DataFrame named on both axes, such as a covariance.
        names: The parameters' names. Any other label is refused.
        what: What to call the values in an error.
    """
    if not isinstance(values, _Labelled):
        return values
    for axis, labels in enumerate(values.axes):
        given = [str(label) for label in labels]
        places = _places_of_names(given, names, what, "value")
        if places is None:
            continue
        if unknown := [label for label in given if label not in names]:
            raise ValueError(f"{what} names {listing(unknown)}, but the model has {listing(names, 12)}.")
        values = values.take(places, axis=axis)
    return values


def _places_of_names(given: list[str], names: Sequence[str], what: str, noun: str) -> list[int] | None:
    """Where each name is among those given; None if they go by position."""
    places: dict[str, list[int]] = {}
    for place, label in enumerate(given):
        places.setdefault(label, []).append(place)
    numbered = given == [str(j) for j in range(len(given))]
    if given == list(names) or (numbered and not places.keys() >= set(names)):
        return None
    for name in names:
        if name not in places:
            raise ValueError(
                f"{what} has no {noun} {name!r}; it has {listing(given, 12)}. Use the model's names, or pass "
                "its .to_numpy() if it is in the model's order."
            )
        if len(places[name]) > 1:
            raise ValueError(f"{what} has several {noun}s named {name!r}.")
    if len(set(names)) < len(names):
        raise ValueError(f"The model repeats a name, so {what} must have its names in the model's order.")
    return [places[name][0] for name in names]
