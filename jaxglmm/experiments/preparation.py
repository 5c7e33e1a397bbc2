"""Pooling several readers' ratings, and cutting a measurement into equal-sized bins."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from ..design.factors import listing
from ..design.labels import labels_of
from ..design.table import Table, as_pandas
from ..model.checks import numbers, require_choice, require_count
from ..model.messages import warn_caller


def pool_readers(data: Any, ratings: Mapping[str, Sequence[str]], *, ties: str = "missing") -> pd.DataFrame:
    """The table with each list of readers' columns replaced by one, under its key in `ratings`.

    Numbers and ordered categories take the median, and binary ratings and other labels the majority. A
    missing rating is left out. Where readers split evenly the result is "missing", or the "higher" or
    "lower" rating, as `ties` says; numbers that are not binary take the midpoint instead of going missing.
    """
    require_choice("ties", ties, "missing", "higher", "lower")
    table, pooled = as_pandas(data), {}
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
        if (split := pooled[name].isna() & readings.notna().any(axis=1)).any():
            warn_caller(
                f"The readers split evenly on {name} in {split.sum()} rows, which are left missing: "
                f'{listing(table.index[split])}. Pass ties="higher" or "lower" to settle them.',
                UserWarning,
            )
    return pd.concat([table.drop(columns=read), pd.DataFrame(pooled)], axis=1)


def _pooled(readings: pd.DataFrame, name: str, ties: str) -> pd.Series:
    columns = [column for _, column in readings.items() if column.notna().any()] or [readings.iloc[:, 0]]
    kinds = {
        tuple(c.cat.categories) if getattr(c.dtype, "ordered", False) else _is_numeric(c) for c in columns
    }
    if len(kinds) > 1:
        raise ValueError(
            f"The columns of {name} must all hold numbers, or labels, or the same ordered categories."
        )
    (kind,), stacked = kinds, pd.concat([column.astype(object) for column in columns])
    levels = pd.Index(
        kind if isinstance(kind, tuple) else sorted(set(stacked.dropna()), key=None if kind else str)
    )
    codes = levels.get_indexer(stacked).reshape(len(columns), -1).T
    low, high = _middle(codes) if kind else _commonest(codes)
    if kind is True and ties == "missing" and len(levels) > 2:
        values = np.append(levels.to_numpy(float), np.nan)
        return pd.Series((values[low] + values[high]) / 2, readings.index)
    chosen = {"lower": low, "higher": high, "missing": np.where(low == high, low, -1)}[ties]
    pooled = pd.Series(
        pd.Categorical.from_codes(chosen, levels, ordered=isinstance(kind, tuple)), readings.index
    )
    return pooled.astype(float) if kind is True else pooled


def _is_numeric(column: pd.Series) -> bool:
    return pd.api.types.infer_dtype(column) in ("integer", "floating", "mixed-integer-float", "boolean")


def _middle(codes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each row's lower and upper middle code, where -1 is missing."""
    falling, count = -np.sort(-codes, 1), (codes >= 0).sum(1)
    return falling[np.arange(len(codes)), count // 2], falling[np.arange(len(codes)), (count - 1) // 2]


def _commonest(codes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The lowest and the highest of each row's most frequent codes."""
    votes = (codes[:, :, None] == codes[:, None]).sum(2) * (codes >= 0)
    winning = votes == votes.max(1, keepdims=True)
    high = np.where(winning, codes, -1).max(1)
    return np.where(winning, codes, high[:, None]).min(1), high


def quantile_bins(values: Any, bins: int = 4, *, train: Any = None, missing: str | None = None) -> pd.Series:
    """Categories Q1, Q2, ... of about equal size. A value on an edge goes to the lower bin.

    The edges come from the rows that the mask `train` marks, or else from all. Missing values stay missing,
    or take the label `missing`.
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
