"""pandas, polars and dicts of columns behind one face, and the rows that a model can use."""

import difflib
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from decimal import Decimal
from functools import cached_property
from numbers import Integral, Real
from typing import Any, NoReturn, TypeAlias

import numpy as np
import pandas as pd

from .factors import Factor, from_labels, label, listing

# Numbers and booleans keep their own dtype: large ids must stay exact.
Column: TypeAlias = np.ndarray | Factor
Gaps: TypeAlias = np.ndarray | None
_DATE = re.compile(r"\d{1,4}([-/.])(\d\d?|[A-Za-z]{3})\1\d{2,4}([ T].*)?")


@dataclass(frozen=True)
class Rows:
    """The complete rows of the columns that a model reads, copied out of the user's table."""

    columns: dict[str, Column]
    arrays: dict[str, Column]  # values passed beside the table, by argument
    positions: np.ndarray
    index: pd.Index
    n_dropped: int

    def refuse(self, bad: np.ndarray, values: np.ndarray, what: str, rule: str) -> NoReturn:
        rows = np.flatnonzero(bad)
        more = f" (and {len(rows) - 1:,} more)" if len(rows) > 1 else ""
        raise ValueError(f"{what} is {values[rows[0]]:g} in row {self.index[int(rows[0])]}{more}: {rule}.")

    def finite(self, values: np.ndarray, what: str) -> np.ndarray:
        if not (good := np.isfinite(values)).all():
            self.refuse(~good, values, what, "values must be finite")
        return values

    def values(self, name: str) -> np.ndarray:
        column = self.columns[name]
        return column.labels() if isinstance(column, Factor) else column

    def to_pandas(self) -> pd.DataFrame:
        return pd.DataFrame({name: _pandas_values(self.columns[name]) for name in self.columns}, self.index)


class Table:
    def __init__(self, data: Any) -> None:
        if isinstance(data, pd.DataFrame):
            keys, self.n = data.columns.tolist(), len(data)
        elif isinstance(data, Mapping):
            keys = list(data)
            self.n = _length(data[keys[0]], f"Column {keys[0]!r}") if keys else 0
        elif _is_polars(data) and hasattr(data, "get_column"):
            keys, self.n = data.columns, len(data)
        else:
            kind = type(data).__name__
            raise ValueError(f"data must be a pandas or polars DataFrame or a dict of columns, not {kind}.")
        self.data, self.names = data, [str(key) for key in keys]
        self.keys = dict(zip(self.names, keys, strict=True))

    @cached_property
    def index(self) -> pd.Index:
        return self.data.index if isinstance(self.data, pd.DataFrame) else pd.RangeIndex(self.n)

    def require(self, name: str) -> None:
        if name not in self.keys:
            folded = {known.casefold().strip(): known for known in self.names}
            near = difflib.get_close_matches(str(name).casefold(), folded, n=1, cutoff=0.7)
            hint = f"Did you mean {folded[near[0]]!r}?" if near else f"It has {listing(self.names, 12)}."
            raise ValueError(f"The data has no column {name!r}. {hint}")
        if len(self.keys) < len(self.names) and self.names.count(name) > 1:
            raise ValueError(f"The data has several columns named {name!r}.")

    def complete_rows(
        self, names: Iterable[str], *, need_rows: bool = False, only: Any = None, **arguments: Any
    ) -> Rows:
        """One missing-value mask over the columns and the arguments, each a column name, an array or None."""
        named = [source for source in arguments.values() if isinstance(source, str)]
        arrays = {key: source for key, source in arguments.items() if not isinstance(source, str | None)}
        columns = {name: self._column(name) for name in dict.fromkeys([*names, *named])}
        beside = {name: self._array(values, name) for name, values in arrays.items()}
        gaps = {name: gap for name, (_, gap) in (*columns.items(), *beside.items()) if gap is not None}
        if only is not None:
            gaps["another model's column"] = ~np.isin(np.arange(self.n), only)
        kept = np.flatnonzero(~np.logical_or.reduce(list(gaps.values()))) if gaps else np.arange(self.n)
        if need_rows and not len(kept):
            counts = sorted(((int(gap.sum()), name) for name, gap in gaps.items()), reverse=True)[:5]
            worst = ", ".join(f"{name!r} is missing in {count:,}" for count, name in counts)
            raise ValueError(
                f"No row of {self.n:,} is complete: {worst}." if gaps else "The data has no rows."
            )
        take = kept if gaps else None
        return Rows(
            {name: _take(values, take) for name, (values, _) in columns.items()},
            {name: _take(values, take) for name, (values, _) in beside.items()},
            kept,
            self.index[kept] if gaps else self.index,
            self.n - len(kept),
        )

    def _column(self, name: str) -> tuple[Column, Gaps]:
        self.require(name)
        return self._read(self.data[self.keys[name]], f"Column {name!r}")

    def _array(self, values: Any, name: str) -> tuple[Column, Gaps]:
        if isinstance(values, pd.Series) and isinstance(self.data, pd.DataFrame):
            index = values.index
            if len(index) == self.n and not index.equals(self.index) and index.isin(self.index).all():
                raise ValueError(f"{name} has the data's row labels in another order. Align them first.")
        return self._read(values, name)

    def _read(self, values: Any, what: str) -> tuple[Column, Gaps]:
        if (length := _length(values, what)) != self.n:
            raise ValueError(f"{what} has {length:,} values, but the data has {self.n:,} rows.")
        try:
            column, gaps = _read_array(_unwrap(values))
        except (TypeError, ValueError, OverflowError, NotImplementedError) as error:
            raise ValueError(f"{what} must hold one number, boolean or label a row.") from error
        return column, gaps if gaps is not None and np.count_nonzero(gaps) else None


def _length(values: Any, what: str) -> int:
    if isinstance(values, str) or not hasattr(values, "__len__") or getattr(values, "ndim", 1) != 1:
        raise ValueError(f"{what} must be one-dimensional, with one value a row.")
    return len(values)


def _is_polars(value: Any) -> bool:
    return type(value).__module__.startswith("polars")


def _unwrap(values: Any) -> Any:
    """A NumPy or pandas array of the same values."""
    if isinstance(values, pd.Series | pd.Index):
        return values.values
    if isinstance(values, np.ma.MaskedArray):
        return pd.Series(values).values
    if _is_polars(values):
        if (values.dtype.is_integer() or values.dtype.is_float()) and not values.null_count():
            return values.to_numpy()
        if str(values.dtype).startswith("Enum"):
            return pd.Categorical(values.to_numpy(), values.dtype.categories.to_list())
        plain = values.cast(str) if str(values.dtype).startswith("Categorical") else values
        return pd.arrays.ArrowExtensionArray(plain.to_arrow())
    if isinstance(values, pd.api.extensions.ExtensionArray):
        return values
    return np.asarray(values) if hasattr(values, "dtype") else pd.Series(values).values


def _read_array(array: Any) -> tuple[Column, Gaps]:
    if isinstance(array, np.ndarray) and array.dtype.kind in "biuf":
        return array, np.isnan(array) if array.dtype.kind == "f" else None
    if isinstance(array, pd.Categorical):
        return _labelled(array.codes, array.categories.tolist(), "declared")
    if array.dtype.kind in "biuf":
        dtype = getattr(array.dtype, "numpy_dtype", None) or np.asarray(array).dtype
        values = array.to_numpy(dtype, na_value=dtype.type(0))
        return values, np.asarray(array.isna()) | (values != values)
    codes, distinct = pd.factorize(array)
    if array.dtype.kind in "Mm":
        return _labelled(codes, pd.Index(distinct).tolist(), "dates")
    items = distinct.tolist()
    for kinds, dtype in (((bool, np.bool_), bool), (Integral, np.int64), ((Real, Decimal), float)):
        if all(isinstance(item, kinds) for item in items):
            return np.array([*items, 0], dtype)[codes], codes < 0
    if isinstance(items[0], complex | tuple):
        raise TypeError
    dated = hasattr(items[0], "isoformat") or all(
        isinstance(item, str) and _DATE.fullmatch(item) for item in items
    )
    return _labelled(codes, items, "dates" if dated else "text")


def _labelled(codes: np.ndarray, items: list[Any], kind: str) -> tuple[Factor, Gaps]:
    labels = [str(item) if type(item) in (str, int) else label(item) for item in items]
    blank = np.array([*(not text.strip() for text in labels), True])  # the last entry is for code -1
    return from_labels(codes, labels, kind), blank[codes]


def _take(column: Column, rows: np.ndarray | None) -> Column:
    if isinstance(column, Factor):
        return Factor(column.codes.copy() if rows is None else column.codes[rows], column.levels, column.kind)
    return column.copy() if rows is None else column[rows]


def _pandas_values(column: Column) -> Any:
    if not isinstance(column, Factor):
        return column
    if column.kind == "declared":
        return pd.Categorical.from_codes(column.codes, pd.Index(column.levels))
    return column.labels()


def as_pandas(data: Any) -> pd.DataFrame:
    Table(data)  # refuses anything else
    if isinstance(data, pd.DataFrame):
        return data
    return pd.DataFrame(dict(data)) if isinstance(data, Mapping) else data.to_pandas()
