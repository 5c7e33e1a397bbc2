"""From a formula and a training table to a Frame."""

from collections.abc import Callable, Iterable, Mapping
from functools import partial, reduce

import numpy as np
from numpy.typing import ArrayLike

from .expressions import RowScope
from .factors import CodedColumn
from .formula import Formula, read_formula
from .groups import interact
from .matrix import Coding
from .outcome import read_response
from .shared import UNSHARED, SharedCoding
from .spec import Frame, Predictor, Spec, assemble
from .syntax import name_node
from .table import Column, ColumnSource, Table, TableLike


def build(
    formula: str,
    data: TableLike,
    *,
    weights: ColumnSource = None,
    offset: ColumnSource = None,
    extra: Iterable[str] = (),
    rows: ArrayLike | None = None,
    check: Callable[[Spec, int], None] | None = None,
    shared: SharedCoding = UNSHARED,
) -> Frame:
    """The arrays for a formula, on the complete rows of a table.

    Args:
        formula: As in R and lme4, such as "y ~ x + (1 | g)".
        data: A pandas or polars DataFrame, or a dict of columns.
        weights: A column's name, or a value for each row.
        offset: The same, added to any offset() in the formula.
        extra: Further columns that a row must have. Their values come back in `Frame.extra`.
        rows: The positions of the rows to consider; by default all.
        check: Called with the spec and the number of rows before any matrix is filled, so that it can refuse.
        shared: Levels and transforms to take as given, and not learn from this table.

    Returns:
        The arrays, with the `spec` that makes the same columns from new rows.
    """
    if not isinstance(formula, str):
        raise ValueError(f"The formula must be text such as 'y ~ x', not {type(formula).__name__}.")
    table = Table(data, weights=weights, offset=offset)
    extra = (extra,) if isinstance(extra, str) else tuple(extra)
    weights_column = weights if isinstance(weights, str) else None
    offset_column = offset if isinstance(offset, str) else None
    dot = read_formula(formula).dot_columns(table.keys, {weights_column, offset_column, *extra})
    parsed = read_formula(formula, dot)
    for name in parsed.removed:
        table.require(name, unique=False)
    expressions = [*parsed.expressions(), *map(name_node, extra)]
    scope = RowScope.of(table, expressions, shared=shared, weights=weights, offset=offset, only=rows)

    outcome = read_response(parsed.response, scope)
    values = {}
    codings = {}
    for label, node in parsed.variables.items():
        values[label], codings[label] = _encode(label, scope.value(node), scope)
    groups = {
        group.name: interact([scope.factor(scope.value(node), node.text) for node in group.variables])
        for group in parsed.groups
    }
    spec = Spec(
        formula=formula,
        dot=dot,
        codings=codings,
        learned=scope.learned,
        group_levels={name: factor.levels for name, factor in groups.items()},
        response_labels=outcome.labels,
        predictors=tuple(_predictor(name, parsed, codings, scope) for name in parsed.fixed.names),
        weights_column=weights_column,
        offset_column=offset_column,
        needs_offset=offset is not None and offset_column is None,
    )
    if check is not None:
        check(spec, len(scope.rows.positions))
    codes = [factor.codes for factor in groups.values()]
    return assemble(spec, scope, values, codes, outcome, weights, offset, extra)


def build_together(
    formulas: Mapping[str, str],
    data: TableLike,
    *,
    weights: ColumnSource = None,
    offset: ColumnSource = None,
    extra: Iterable[str] = (),
    check: Callable[[Spec, int], None] | None = None,
) -> dict[str, Frame]:
    """`build` for each formula, on the rows that are complete for them all."""
    frame_of = partial(build, data=data, weights=weights, offset=offset, extra=extra, check=check)
    frames = {name: frame_of(formula) for name, formula in formulas.items()}
    rows = reduce(np.intersect1d, (frame.rows for frame in frames.values()))
    for name, frame in frames.items():
        if len(frame.rows) > len(rows):
            frames[name] = frame_of(formulas[name], rows=rows)
    return frames


def _encode(label: str, value: Column, scope: RowScope) -> tuple[np.ndarray, Coding]:
    """A variable's numbers or codes, and the coding that new rows will be given."""
    if label in scope.shared.levels:
        factor = scope.shared.recoded(label, scope.categories(value, label))
    elif isinstance(value, CodedColumn):
        factor = scope.predictor_levels(value, label)
    elif value.dtype == bool:
        factor = scope.categories(value, label)
    else:
        return value, value.shape[1] if value.ndim > 1 else 1
    return factor.codes, factor.levels


def _predictor(name: str, formula: Formula, codings: dict[str, Coding], scope: RowScope) -> Predictor:
    """A data column, with the values that it can take if the formula treats it as categories."""
    rows = scope.rows
    if name in rows.gaps:
        rows = rows.where(~rows.gaps[name])
    column = rows.columns[name]
    if isinstance(column, CodedColumn):
        known = codings.get(name_node(name).text)
        return Predictor(name, known if isinstance(known, tuple) else column.used().ordered().levels)
    if column.dtype == bool:
        return Predictor(name, (False, True))
    if name in formula.fixed.categorised:
        if column.dtype.kind == "f":  # by way of text, so that a float32 keeps its label
            return Predictor(name, tuple(float(str(value)) for value in np.unique(column)))
        return Predictor(name, tuple(np.unique(column).tolist()))
    return Predictor(name, None)
