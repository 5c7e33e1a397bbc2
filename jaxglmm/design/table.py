"""pandas, polars and dicts of columns behind one face, and the rows that a model can use."""

import difflib
import re
from collections.abc import Collection, Hashable, Iterable, Mapping
from dataclasses import dataclass, field
from decimal import Decimal
from numbers import Integral, Real
from typing import Any, NoReturn, TypeAlias

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import ArrayLike
from pandas.api.extensions import ExtensionArray

from .factors import UNCOMPUTED, CodedColumn, from_labels, label, listing
from .labels import RowLabels

# A pandas or polars DataFrame, or a dict of columns. polars is optional, so its types cannot be named.
TableLike: TypeAlias = Any
ColumnSource: TypeAlias = str | ArrayLike | None  # a column's name, a value for each row, or neither
# Numbers and booleans keep their own dtype: large ids must stay exact.
Column: TypeAlias = np.ndarray | CodedColumn
Gaps: TypeAlias = np.ndarray | None  # a mask of the missing values, if there are any
_DATE = re.compile(r"\d{1,4}([-/.])(\d\d?|[A-Za-z]{3})\1\d{2,4}([ T].*)?")


@dataclass(frozen=True)
class TableRows:
    """Some rows of the columns that a model reads, copied out of the user's table."""

    columns: dict[str, Column]
    arrays: dict[str, Column]  # values passed beside the table, by argument
    positions: np.ndarray
    index: pd.Index
    n_dropped: int
    labelled: bool = True  # whether `index` holds the table's own labels, and not just positions
    gaps: dict[str, np.ndarray] = field(default_factory=dict)  # where a column's value is only a stand-in

    def where(self, kept: np.ndarray) -> "TableRows":
        """The rows that a mask marks."""
        places = np.flatnonzero(kept)
        return TableRows(
            {name: _take(column, places) for name, column in self.columns.items()},
            {name: _take(column, places) for name, column in self.arrays.items()},
            self.positions[places],
            self.index[places],
            self.n_dropped + len(kept) - len(places),
            self.labelled,
            _gaps_at(self.gaps, places),
        )

    def refuse(self, bad: np.ndarray, values: np.ndarray, what: str, rule: str) -> NoReturn:
        """Say that `what` breaks a `rule`, naming the first row that `bad` marks and its value."""
        rows = np.flatnonzero(bad)
        more = f" (and {len(rows) - 1:,} more)" if len(rows) > 1 else ""
        raise ValueError(f"{what} is {values[rows[0]]:g} in row {self.index[int(rows[0])]}{more}: {rule}.")

    def finite(self, values: np.ndarray, what: str) -> np.ndarray:
        """`values`, which are refused unless all are finite."""
        good = np.isfinite(values)
        if not good.all():
            self.refuse(~good, values, what, "values must be finite")
        return values

    def values(self, name: str) -> np.ndarray:
        column = self.columns[name]
        return column.labels() if isinstance(column, CodedColumn) else column

    def to_pandas(self) -> pd.DataFrame:
        columns = {name: _pandas_values(column, self.gaps.get(name)) for name, column in self.columns.items()}
        return pd.DataFrame(columns, self.index)


class Table:
    """A user's table. `beside` are the call's other arguments, which may lend it their row labels."""

    def __init__(self, data: TableLike, **beside: ColumnSource) -> None:
        if isinstance(data, pd.DataFrame):
            keys = data.columns.tolist()
            labels = RowLabels(data.index, len(data))
        elif isinstance(data, Mapping):
            keys = list(data)
            labels = _labels_of_columns(data)
        elif _is_polars(data) and hasattr(data, "get_column"):
            keys = data.columns
            labels = RowLabels(None, len(data))
        else:
            kind = type(data).__name__
            raise ValueError(f"data must be a pandas or polars DataFrame or a dict of columns, not {kind}.")
        self.data = data
        self.n = labels.size
        self.labels = labels.or_those_of(beside)
        self.names = [str(key) for key in keys]
        self.keys = dict(zip(self.names, keys, strict=True))

    @property
    def index(self) -> pd.Index:
        """The rows' labels, or else their positions."""
        return pd.RangeIndex(self.n) if self.labels.index is None else self.labels.index

    def require(self, name: str, unique: bool = True) -> None:
        """Refuse a name that no column has, or that several have if it must be `unique`."""
        if name not in self.keys:
            folded = {known.casefold().strip(): known for known in self.names}
            near = difflib.get_close_matches(str(name).casefold(), folded, n=1, cutoff=0.7)
            hint = f"Did you mean {folded[near[0]]!r}?" if near else f"It has {listing(self.names, 12)}."
            raise ValueError(f"The data has no column {name!r}. {hint}")
        if unique and len(self.keys) < len(self.names) and self.names.count(name) > 1:
            raise ValueError(f"The data has several columns named {name!r}.")

    def complete_rows(
        self,
        names: Iterable[str],
        *,
        optional: Collection[str] = (),
        need_rows: bool = False,
        only: ArrayLike | None = None,
        **arguments: ColumnSource,
    ) -> TableRows:
        """The rows that have a value in every column and argument.

        Args:
            names: The columns to read.
            optional: Those among them whose gaps drop no row, and are marked in `TableRows.gaps` instead.
            need_rows: Whether to refuse a table that has no such row.
            only: The positions of the rows to consider; by default all.
            arguments: Each a column's name, a value for each row, or None.
        """
        named = [source for source in arguments.values() if isinstance(source, str)]
        arrays = {key: source for key, source in arguments.items() if not isinstance(source, str | None)}
        columns = {name: self._column(name) for name in dict.fromkeys([*names, *named])}
        beside = {name: self._read(self.labels.match(values, name), name) for name, values in arrays.items()}
        gaps = {name: gap for name, (_, gap) in columns.items() if gap is not None}
        allowed = {name: gaps.pop(name) for name in optional if name in gaps and name not in named}
        gaps |= {f"the {name}": gap for name, (_, gap) in beside.items() if gap is not None}
        if only is not None:
            gaps["another model's column"] = ~np.isin(np.arange(self.n), only)
        kept = np.flatnonzero(~np.logical_or.reduce(list(gaps.values()))) if gaps else np.arange(self.n)
        if need_rows and not len(kept):
            refuse_incomplete(self.n, gaps)
        take = kept if gaps else None
        return TableRows(
            {name: _take(values, take) for name, (values, _) in columns.items()},
            {name: _take(values, take) for name, (values, _) in beside.items()},
            kept,
            self.index[kept] if gaps else self.index,
            self.n - len(kept),
            self.labels.index is not None,
            _gaps_at(allowed, kept),
        )

    def values(self, key: Hashable) -> ArrayLike:
        """A column as the user gave it, in the order of the rows."""
        if isinstance(self.data, Mapping):
            return self.labels.match(self.data[key], f"column {key!r}")
        return self.data[key]

    def _column(self, name: str) -> tuple[Column, Gaps]:
        self.require(name)
        return self._read(self.values(self.keys[name]), f"Column {name!r}")

    def _read(self, values: ArrayLike, what: str) -> tuple[Column, Gaps]:
        length = _length(values, what)
        if length != self.n:
            raise ValueError(f"{what} has {length:,} values, but the data has {self.n:,} rows.")
        try:
            column, gaps = _read_array(_as_array(values))
        except (TypeError, ValueError, OverflowError, NotImplementedError) as error:
            raise ValueError(f"{what} must hold one number, boolean or label a row.") from error
        if isinstance(column, CodedColumn) and column.kind == "text":
            _refuse_uncomputed(column, what)
        return column, gaps if gaps is not None and np.count_nonzero(gaps) else None


def _labels_of_columns(columns: Mapping[Hashable, ArrayLike]) -> RowLabels:
    """A dict of Series has the labels of its first. Beside unlabelled columns, they must all agree."""
    if not columns:
        return RowLabels(None, 0)
    key, first = next(iter(columns.items()))
    size = _length(first, f"Column {key!r}")
    if all(isinstance(column, pd.Series) for column in columns.values()):
        return RowLabels(first.index, size)
    return RowLabels(None, size).or_those_of({f"column {key!r}": columns[key] for key in columns})


def refuse_incomplete(n: int, gaps: Mapping[str, np.ndarray]) -> NoReturn:
    """Say that none of n rows is left, and which `gaps` are most to blame."""
    counts = sorted(((int(gap.sum()), name) for name, gap in gaps.items()), reverse=True)[:5]
    worst = ", ".join(f"{name!r} is missing in {count:,}" for count, name in counts)
    raise ValueError(f"No row of {n:,} is complete: {worst}." if gaps else "The data has no rows.")


def _refuse_uncomputed(column: CodedColumn, what: str) -> None:
    cells = [level.removeprefix(UNCOMPUTED) for level in column.levels if level.startswith(UNCOMPUTED)]
    if cells:
        raise ValueError(
            f"{what} has formulas without stored values, in cells {listing(cells)}. "
            "Open the workbook in a spreadsheet program and save it."
        )


def _gaps_at(gaps: Mapping[str, np.ndarray], places: np.ndarray) -> dict[str, np.ndarray]:
    return {name: gap[places] for name, gap in gaps.items() if gap[places].any()}


def _length(values: ArrayLike, what: str) -> int:
    if isinstance(values, str) or not hasattr(values, "__len__") or getattr(values, "ndim", 1) != 1:
        raise ValueError(f"{what} must be one-dimensional, with one value a row.")
    return len(values)


def _is_polars(value: object) -> bool:
    return type(value).__module__.startswith("polars")


def _is_arrow_dictionary(dtype: object) -> bool:
    """Such a column declares its levels' order, as a pandas categorical does."""
    return isinstance(dtype, pd.ArrowDtype) and pa.types.is_dictionary(dtype.pyarrow_dtype)


def _as_text_if_unordered(column: ArrayLike) -> ArrayLike:
    """A polars Categorical, unlike an Enum, lists its levels as it happened to meet them."""
    return column.cast(str) if str(column.dtype).startswith("Categorical") else column


def _for_pandas(values: ArrayLike) -> ArrayLike:
    """A polars or Arrow column as an array that pandas reads exactly. Any other comes back as it is."""
    if _is_polars(values):
        if (values.dtype.is_integer() or values.dtype.is_float()) and not values.null_count():
            return values.to_numpy()
        if str(values.dtype).startswith("Enum"):
            return pd.Categorical(values.to_numpy(), values.dtype.categories.to_list())
        values = _as_text_if_unordered(values).to_arrow()
    if isinstance(values, pa.Array | pa.ChunkedArray):
        values = pd.arrays.ArrowExtensionArray(values)
    if _is_arrow_dictionary(getattr(values, "dtype", None)):
        return pa.array(values).to_pandas().values
    return values


def _as_array(values: ArrayLike) -> np.ndarray | ExtensionArray:
    values = _for_pandas(values.values if isinstance(values, pd.Series | pd.Index) else values)
    if isinstance(values, ExtensionArray):
        return values
    if isinstance(values, np.ma.MaskedArray) or not hasattr(values, "dtype"):
        return pd.Series(values).values  # which finds the gaps and the type
    return np.asarray(values)


def _read_array(array: np.ndarray | ExtensionArray) -> tuple[Column, Gaps]:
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
    is_date = hasattr(items[0], "isoformat")
    reads_as_dates = all(isinstance(item, str) and _DATE.fullmatch(item) for item in items)
    return _labelled(codes, items, "dates" if is_date or reads_as_dates else "text")


def _labelled(codes: np.ndarray, items: list[object], kind: str) -> tuple[CodedColumn, Gaps]:
    labels = [str(item) if type(item) in (str, int) else label(item) for item in items]
    blank = np.array([*(not text.strip() for text in labels), True])  # the last entry is for code -1
    return from_labels(codes, labels, kind), blank[codes]


def _take(column: Column, rows: np.ndarray | None) -> Column:
    """A copy of some rows, or of all."""
    if isinstance(column, CodedColumn):
        return column._replace(codes=_take(column.codes, rows))
    return column.copy() if rows is None else column[rows]


def _pandas_values(column: Column, gaps: Gaps) -> np.ndarray | ExtensionArray:
    if isinstance(column, CodedColumn):
        codes = column.codes if gaps is None else np.where(gaps, -1, column.codes)
        if column.kind == "declared":
            return pd.Categorical.from_codes(codes, pd.Index(column.levels))
        return np.array([*column.levels, None], dtype=object)[codes]
    if gaps is None:
        return column
    if column.dtype.kind == "f":
        return np.where(gaps, np.nan, column)
    nullable = pd.array(column)
    nullable[gaps] = pd.NA
    return nullable


def as_pandas(data: TableLike) -> pd.DataFrame:
    """Any table as a DataFrame that gives a model the same rows, and the same levels in the same order."""
    table = Table(data)
    if isinstance(data, Mapping):
        columns = {}
        for key in data:
            values = table.values(key)
            # A Series sheds its row labels, which pandas would align by its own rules.
            columns[key] = _for_pandas(values.array if isinstance(values, pd.Series) else values)
        return pd.DataFrame(columns, table.index)
    if _is_polars(data):
        return data.with_columns(list(map(_as_text_if_unordered, data.get_columns()))).to_pandas()
    dictionaries = [place for place, dtype in enumerate(data.dtypes) if _is_arrow_dictionary(dtype)]
    if not dictionaries:
        return data
    converted = data.copy(deep=False)
    for place in dictionaries:
        converted.isetitem(place, _as_array(data.iloc[:, place]))
    return converted
