"""Pooling several readers' ratings, and cutting a measurement into equal-sized bins."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from ..design.factors import listing
from ..design.labels import labels_of
from ..design.table import Table, as_pandas
from ..model.checks import numbers, require_choice, require_count
from ..model.messages import warn_caller


def pool_readers(
    data: object, ratings: Mapping[str, Sequence[str]], *, ties: str = "missing"
) -> pd.DataFrame:
    """Replace several readers' ratings of each finding by one.

    Numbers and ordered categories take the median, and binary ratings and other labels the majority. A
    missing rating is left out.

    Args:
        data: a pandas or polars table, or a dict of columns.
        ratings: for each new column, the list of its readers' columns.
        ties: what an even split gives: "missing", or the "higher" or "lower" rating. Numbers that are not
            binary take the midpoint instead of going missing.

    Returns:
        The table without the readers' columns, and with the pooled ones last.
    """
    require_choice("ties", ties, "missing", "higher", "lower")
    table = as_pandas(data)
    pooled = {}
    read = [column for columns in ratings.values() for column in columns]
    for name, columns in ratings.items():
        if isinstance(columns, str) or not len(columns):
            raise ValueError(f"{name} needs a list of its readers' columns, not {columns!r}.")
        if name in table and name not in read:
            raise ValueError(f"The table already has a column {name!r}.")
        for column in columns:
            Table(table).require(column)
        readings = table[list(columns)]
        pooled[name] = _pooled(readings, name, ties)
        split = pooled[name].isna() & readings.notna().any(axis=1)
        if split.any():
            warn_caller(
                f"The readers split evenly on {name} in {split.sum()} rows, which are left missing: "
                f'{listing(table.index[split])}. Pass ties="higher" or "lower" to settle them.',
                UserWarning,
            )
    return pd.concat([table.drop(columns=read), pd.DataFrame(pooled)], axis=1)


def _pooled(readings: pd.DataFrame, name: str, ties: str) -> pd.Series:
    columns = [column for _, column in readings.items() if column.notna().any()] or [readings.iloc[:, 0]]
    kinds = set(map(_kind, columns))
    if len(kinds) > 1:
        raise ValueError(f"The columns of {name} must all hold numbers, labels, or the same ordered levels.")
    kind = kinds.pop()
    ordered = isinstance(kind, tuple)
    stacked = pd.concat([column.astype(object) for column in columns])
    order = str if kind == "labels" else None
    levels = pd.Index(kind if ordered else sorted(set(stacked.dropna()), key=order))
    codes = levels.get_indexer(stacked).reshape(len(columns), -1).T
    low, high = _commonest(codes) if kind == "labels" else _middle(codes)
    if kind == "numbers" and ties == "missing" and len(levels) > 2:
        values = np.append(levels.to_numpy(float), np.nan)
        return pd.Series((values[low] + values[high]) / 2, readings.index)
    chosen = {"lower": low, "higher": high, "missing": np.where(low == high, low, -1)}[ties]
    pooled = pd.Series(pd.Categorical.from_codes(chosen, levels, ordered=ordered), readings.index)
    return pooled.astype(float) if kind == "numbers" else pooled


def _kind(column: pd.Series) -> str | tuple[object, ...]:
    """Its ordered categories, or else "numbers" or "labels"."""
    if getattr(column.dtype, "ordered", False):
        return tuple(column.cat.categories)
    numeric = pd.api.types.infer_dtype(column) in ("integer", "floating", "mixed-integer-float", "boolean")
    return "numbers" if numeric else "labels"


def _middle(codes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each row's lower and upper middle code, where -1 is missing."""
    falling = -np.sort(-codes, 1)
    count = (codes >= 0).sum(1)
    return falling[np.arange(len(codes)), count // 2], falling[np.arange(len(codes)), (count - 1) // 2]


def _commonest(codes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The lowest and the highest of each row's most frequent codes."""
    votes = (codes[:, :, None] == codes[:, None]).sum(2) * (codes >= 0)
    winning = votes == votes.max(1, keepdims=True)
    high = np.where(winning, codes, -1).max(1)
    return np.where(winning, codes, high[:, None]).min(1), high


def quantile_bins(
    values: ArrayLike, bins: int = 4, *, train: ArrayLike = None, missing: str | None = None
) -> pd.Series:
    """Cut a measurement into bins of about equal size.

    Args:
        values: a number for each row. One on an edge goes to the lower bin.
        bins: the number of bins.
        train: a mask of the rows whose quantiles are the edges. By default all are.
        missing: a label for missing values, which otherwise stay missing.

    Returns:
        The categories Q1, Q2, ...
    """
    require_count("bins", bins, 2, 1000)
    series = pd.Series(values)
    name = "values" if series.name is None else str(series.name)
    array = numbers(series.to_numpy(object, na_value=np.nan), name)
    rows = labels_of(values, len(array), {"train": train})
    train = np.ones(len(array), bool) if train is None else np.asarray(rows.match(train, "train"))
    if train.shape != array.shape or train.dtype != bool:
        raise ValueError(f"train must be True or False for each of the {len(array)} rows.")
    known = array[train & np.isfinite(array)]
    if not len(known):
        raise ValueError(f"{name} has no value to take quantiles of.")
    codes = np.searchsorted(np.quantile(known, np.arange(1, bins) / bins), array)
    labels = [f"Q{k + 1}" for k in range(bins)] + ([] if missing is None else [missing])
    codes[np.isnan(array)] = -1 if missing is None else bins
    return pd.Series(pd.Categorical.from_codes(codes, labels), series.index, name=series.name)
