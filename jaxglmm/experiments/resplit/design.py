"""The rows, splits and design matrices of a resplit study."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from ...design import Frame, Spec, build
from ...design.syntax import name_node
from ...design.table import Table, as_pandas
from ...model.checks import numbers
from ...selection.folds import Randomness, as_split_labels, draw_folds, draw_splits, generator_of
from ...selection.methods import Setting
from ..preparation import quantile_bins

Bins = Mapping[str, Mapping[str, Setting]]  # each column's arguments to `quantile_bins`


def formula_of(response: str, covariates: str | Sequence[str], data: object) -> str:
    """The response is a column or an expression, and the covariates are columns or a formula's right side."""
    columns = Table(data).keys
    if not isinstance(response, str) or ("~" in response and response not in columns):
        raise ValueError(f"response must be a column's name, with the terms as covariates; got {response!r}.")
    left = name_node(response).text if response in columns else response
    if not isinstance(covariates, str):
        covariates = " + ".join(name_node(str(name)).text for name in covariates)
    return f"{left} ~ {covariates or 1}"


def with_every_bin(data: object, bins: Bins) -> object:
    """The table with stand-ins for the binned columns, which hold every level that a split can have."""
    if not bins:
        return data
    table = as_pandas(data).copy()
    for name, options in bins.items():
        Table(table).require(name)
        table[name] = quantile_bins(table[name], **options)
        known = table[name].notna() & (table[name] != options.get("missing"))
        table.loc[known, name] = np.resize(table[name].cat.categories[: options["bins"]], known.sum())
    return table


@dataclass(frozen=True, eq=False)
class SplitDesign:
    """A covariate set on every split. Bins, splines and scalings are learnt from its training rows."""

    frame: Frame  # of the stand-in table
    table: pd.DataFrame  # the kept rows, with the binned columns as they came
    bins: Bins
    train: np.ndarray  # (members, n)

    @classmethod
    def of(cls, frame: Frame, data: object, bins: Bins, train: np.ndarray) -> "SplitDesign":
        table = frame.data.reset_index(drop=True)
        bins = {name: options for name, options in bins.items() if name in table}
        raw = {name: as_pandas(data)[name].array[frame.rows] for name in bins}
        return cls(frame, table.assign(**raw), bins, train)

    def with_terms(self, labels: Sequence[str]) -> tuple[Spec, np.ndarray]:
        """The coding and X of a model that has only these terms."""
        frame = build(self.frame.spec.with_terms(labels), self.frame.data)
        return frame.spec, replace(self, frame=frame).X

    @cached_property
    def X(self) -> np.ndarray:
        """(n, p) if the splits share it, else (members, n, p)."""
        if not self.bins and not self.frame.spec.learned:
            return self.frame.X
        return np.stack([self._matrix(train) for train in self.train])

    def _matrix(self, train: np.ndarray) -> np.ndarray:
        spec = self.frame.spec
        if spec.learned:
            formula = spec.with_terms(term.label for term in spec.terms)  # with any `.` written out
            trained = build(formula, self.frame.data, rows=np.flatnonzero(train))
            spec = replace(spec, learned=trained.spec.learned)
        binned = {name: quantile_bins(self.table[name], train=train, **o) for name, o in self.bins.items()}
        return spec.apply(self.table.assign(**binned)).X


def fold_labels(
    splits: ArrayLike,
    frame: Frame,
    test: float,
    folds: int,
    strata: ArrayLike,
    groups: ArrayLike,
    seed: Randomness,
) -> np.ndarray:
    """Labels (splits + 1, n) for the kept rows: 0 for test, else the fold. The last member trains on all."""
    n = len(frame.rows)
    drawing = {"strata": strata, "groups": groups, "seed": generator_of(seed)}
    if np.ndim(splits) == 0:
        if not isinstance(splits, int | np.integer) or splits < 1:
            raise ValueError(f"splits must be a positive count or an array of labels, not {splits!r}.")
        labels = draw_splits(n, splits, test, folds=1, **drawing)
    else:
        labels = _given(splits, frame, groups)
    labels = np.vstack([labels, np.ones(n, int)])
    unfolded = labels.max(1) == 1
    if folds != 1:
        mask = labels[unfolded] > 0
        labels[unfolded] = draw_folds(n, folds, size=len(mask), mask=mask, **drawing)
    return as_split_labels(labels)


def _given(splits: ArrayLike, frame: Frame, groups: ArrayLike) -> np.ndarray:
    labels = np.atleast_2d(numbers(frame.labels.match(splits, "splits"), "splits"))
    total = frame.labels.size
    if labels.ndim != 2 or labels.shape[1] != len(frame.rows) or not len(labels):
        raise ValueError(f"splits must have a row a split and {total} columns, not shape {labels.shape}.")
    if not np.isin(labels, np.arange(total + 1)).all():
        raise ValueError("splits must hold 0 (or False) for a test row, and else a fold 1, 2, ... (or True).")
    train = labels > 0
    lopsided = train.all(1) | ~train.any(1)
    if lopsided.any():
        raise ValueError(f"Split {lopsided.argmax() + 1} of splits has no test rows or no training rows.")
    if groups is not None:
        _, first, codes = np.unique(pd.factorize(groups)[0], return_index=True, return_inverse=True)
        torn = train != train[:, first[codes]]
        if torn.any():
            split, row = np.argwhere(torn)[0]
            where = f"Split {split + 1} has group {groups[row]}"
            raise ValueError(f"{where} among both its training and its test rows.")
    return labels.astype(int)
