"""What a model remembers of its training table, and the arrays that it makes from any table."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd

from .expressions import Learned, RowScope
from .factors import CodedColumn, listing
from .formula import Formula, GroupingTerms, read_formula
from .groups import Grouping, GroupingSpec, bar_layouts, describe, interact
from .labels import RowLabels
from .matrix import Coding, MatrixLayout, Term, fill, lay_out
from .outcome import Outcome, read_offset, read_response, read_weights
from .table import Column, ColumnSource, Table, TableLike, TableRows


class Predictor(NamedTuple):
    """A data column that the fixed terms read. `levels` are values it can be set to; None if numeric."""

    name: str
    levels: tuple[str | float | bool, ...] | None


@dataclass(frozen=True, eq=False)
class Frame:
    """A table's complete rows as arrays.

    Attributes:
        spec: The formula and what it learnt, which gives the same columns for new rows.
        X: The fixed effects' matrix, whose columns `spec.columns` names.
        y: The response, or its successes. It and the next three are None where the model has none.
        trials: The successes and failures of a cbind() together.
        weights: Each row's weight.
        offset: The sum of each row's offsets.
        random: Each grouping factor, with its codes and its matrix Z.
        rows: The rows' positions in the table.
        index: The rows' labels.
        n_dropped: How many of the table's rows are left out.
        extra: The values of the columns that `build` was asked to carry along.
    """

    spec: "Spec"
    X: np.ndarray
    y: np.ndarray | None
    trials: np.ndarray | None
    weights: np.ndarray | None
    offset: np.ndarray | None
    random: tuple[Grouping, ...]
    rows: np.ndarray
    index: pd.Index
    n_dropped: int
    extra: dict[str, np.ndarray]
    _source: TableRows = field(repr=False)

    @cached_property
    def data(self) -> pd.DataFrame:
        """The kept rows of the columns in use."""
        return self._source.to_pandas()

    @property
    def labels(self) -> RowLabels:
        """Matches values given for the table, or for the kept rows, to the kept rows."""
        index = self.index if self._source.labelled else None
        return RowLabels(index, len(self.rows) + self.n_dropped, self.rows)

    def without_labels(self) -> "Frame":
        """Forget that the table had row labels.

        Returns:
            The frame of a table whose `index` only counts its rows.
        """
        return replace(self, _source=replace(self._source, labelled=False))


@dataclass(frozen=True)
class Spec:
    """A formula with what it learnt in training. Everything else is derived from these fields."""

    formula: str
    dot: tuple[str, ...]  # the columns that `.` stood for
    codings: dict[str, Coding]
    learned: Learned
    group_levels: dict[str, tuple[str, ...]] = field(repr=False)
    response_labels: tuple[str, ...] | None
    predictors: tuple[Predictor, ...]
    weights_column: str | None
    offset_column: str | None
    needs_offset: bool  # the training offset was an array, so new rows must bring theirs

    def __hash__(self) -> int:
        return hash((self.formula, self.dot))

    @cached_property
    def _parsed(self) -> Formula:
        return read_formula(self.formula, self.dot)

    @cached_property
    def _layout(self) -> MatrixLayout:
        return lay_out(self._parsed.fixed.products, self.has_intercept, self.codings)

    @cached_property
    def _bar_layouts(self) -> list[list[MatrixLayout]]:
        return [bar_layouts(group, self.codings) for group in self._parsed.groups]

    @cached_property
    def groupings(self) -> tuple[GroupingSpec, ...]:
        pairs = zip(self._parsed.groups, self._bar_layouts, strict=True)
        return tuple(describe(group, self.group_levels[group.name], layouts) for group, layouts in pairs)

    @property
    def columns(self) -> tuple[str, ...]:
        return self._layout.columns

    @property
    def terms(self) -> tuple[Term, ...]:
        return self._layout.terms

    @property
    def has_intercept(self) -> bool:
        return self._parsed.fixed.intercept

    @property
    def response(self) -> str:
        return self._parsed.response.text

    def with_terms(self, labels: Iterable[str]) -> str:
        """The formula with only some of its fixed terms. The response, intercept, offsets and bars stay.

        Args:
            labels: The labels of the terms to keep.

        Returns:
            The new formula's text.
        """
        wanted = set(labels)
        known = [term.label for term in self.terms]
        if unknown := wanted.difference(known):
            raise ValueError(
                f"The model has no term {listing(sorted(unknown))}; it has {listing(known, 12)}."
            )
        fixed = self._parsed.fixed
        kept = [fixed.text(product) for product in fixed.products if ":".join(product) in wanted]
        if not self.has_intercept:
            kept.insert(0, "0")
        rest = [node.text for node in self._parsed.offsets] + [f"({bar.text})" for bar in self._parsed.bars]
        return f"{self.response} ~ {' + '.join((kept or ['1']) + rest)}"

    def apply(
        self,
        new_data: TableLike,
        *,
        groups: str = "known",
        response: bool = False,
        weights: ColumnSource = None,
        offset: ColumnSource = None,
    ) -> Frame:
        """Arrays for new rows, with the training levels and transforms.

        Args:
            new_data: A pandas or polars DataFrame, or a dict of columns.
            groups: "known" refuses new groups, "allow" codes them -1, "own" takes the table's levels as they
                come, "none" codes every row -1 without reading them, and "ignore" drops the random part.
            response: Whether to read the response and the weights too.
            weights: A column's name or a value for each row, in place of the training column.
            offset: The same. It is needed if the training offset was an array.

        Returns:
            The frame of the rows that are complete.
        """
        if groups not in ("known", "allow", "own", "none", "ignore"):
            raise ValueError(f"groups must be 'known', 'allow', 'own', 'none' or 'ignore', not {groups!r}.")
        if offset is None and self.needs_offset:
            raise ValueError("The model was fitted with an offset array, so new data needs offset= too.")
        if offset is None:
            offset = self.offset_column
        if not response:
            weights = None
        elif weights is None:
            weights = self.weights_column
        parsed = self._parsed
        random = groups != "ignore"
        expressions = parsed.expressions(
            response=response, effects=random, groups=random and groups != "none"
        )
        table = Table(new_data, weights=weights, offset=offset)
        scope = RowScope.of(table, expressions, self.learned, weights=weights, offset=offset)
        variables = parsed.variables if random else parsed.fixed.variables
        values = {label: self._encode(label, scope.value(node), scope) for label, node in variables.items()}
        codes = [self._group_codes(scope, group, groups) for group in parsed.groups] if random else []
        outcome = read_response(parsed.response, scope, self.response_labels) if response else Outcome()
        return assemble(self, scope, values, codes, outcome, weights, offset)

    def _encode(self, label: str, value: Column, scope: RowScope) -> np.ndarray:
        """A variable's numbers or codes, by its coding in training."""
        coding = self.codings[label]
        if not isinstance(coding, int):
            return scope.codes(value, coding, label)
        if isinstance(value, CodedColumn):
            value = scope.numbers(value, label)
        if (value.shape[1] if value.ndim > 1 else 1) != coding:
            raise ValueError(f"The stored design is damaged: {label} does not have {coding} columns.")
        return value

    def _group_codes(self, scope: RowScope, group: GroupingTerms, mode: str) -> np.ndarray:
        if mode == "none":
            return np.full(len(scope.rows.positions), -1)
        factor = interact([scope.categories(scope.value(node), node.text) for node in group.variables])
        if mode == "own":
            return factor.used().codes
        levels = self.group_levels[group.name]
        hint = " Pass allow_new_groups=True to give new groups random effects of zero."
        return factor.recode(levels) if mode == "allow" else scope.codes(factor, levels, group.name, hint)


def assemble(
    spec: Spec,
    scope: RowScope,
    values: Mapping[str, np.ndarray],
    group_codes: list[np.ndarray],
    outcome: Outcome,
    weights: ColumnSource,
    offset: ColumnSource,
    extra: Iterable[str] = (),
) -> Frame:
    """The frame, from encoded variables and one array of codes per grouping factor (or none at all)."""
    rows = scope.rows
    random = []
    for codes, grouping, layouts in zip(group_codes, spec.groupings, spec._bar_layouts, strict=False):
        Z = np.concatenate([fill(layout, values, rows) for layout in layouts], axis=1)
        random.append(Grouping(*grouping, codes.astype(np.int32, copy=False), Z))
    return Frame(
        spec=spec,
        X=fill(spec._layout, values, rows),
        y=outcome.y,
        trials=outcome.trials,
        weights=read_weights(weights, scope),
        offset=read_offset(spec._parsed, offset, scope),
        random=tuple(random),
        rows=rows.positions,
        index=rows.index,
        n_dropped=rows.n_dropped,
        extra={name: rows.values(name) for name in extra},
        _source=rows,
    )
