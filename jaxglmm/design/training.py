"""From a formula and a training table to a Frame."""

from collections.abc import Callable, Iterable, Mapping
from functools import reduce
from typing import Any

import numpy as np

from .expressions import Scope
from .factors import Factor
from .formula import Formula, read_formula
from .groups import interact
from .matrix import Coding
from .outcome import read_response
from .shared import UNSHARED, SharedCoding
from .spec import Frame, Predictor, Spec, assemble
from .syntax import name_node
from .table import Table


def build(
    formula: str,
    data: Any,
    *,
    weights: Any = None,
    offset: Any = None,
    extra: Iterable[str] = (),
    rows: Any = None,
    check: Callable[[Spec, int], None] | None = None,
    shared: SharedCoding = UNSHARED,
) -> Frame:
    """The arrays for `formula` on the complete rows of `data` (pandas, polars or a dict of columns).

    `weights` and `offset` are column names or arrays with a value a row. The columns in `extra` join the
    missing-value mask, and their kept values come back in `Frame.extra`.
    `rows` restricts it to those positions. `check` sees the spec and the number of rows before any
    matrix is filled. Levels and transforms in `shared` are not learnt again.
    """
    if not isinstance(formula, str):
        raise ValueError(f"The formula must be text such as 'y ~ x', not {type(formula).__name__}.")
    table = Table(data, weights=weights, offset=offset)
    extra = (extra,) if isinstance(extra, str) else tuple(extra)
    weights_column, offset_column = (
        source if isinstance(source, str) else None for source in (weights, offset)
    )
    dot = _dot_columns(read_formula(formula), table, {weights_column, offset_column, *extra})
    parsed = read_formula(formula, dot)
    for name in parsed.removed:
        table.require_some(name)
    expressions = [*parsed.expressions(), *map(name_node, extra)]
    scope = Scope.of(table, expressions, shared=shared, weights=weights, offset=offset, only=rows)

    outcome = read_response(parsed.response, scope)
    values, codings = {}, {}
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


def build_together(formulas: Mapping[str, str], data: Any, **options: Any) -> dict[str, Frame]:
    """Each formula's frame, on the rows that are complete for them all."""
    frames = {name: build(formula, data, **options) for name, formula in formulas.items()}
    rows = reduce(np.intersect1d, (frame.rows for frame in frames.values()))
    return {
        name: frame if len(frame.rows) == len(rows) else build(formulas[name], data, rows=rows, **options)
        for name, frame in frames.items()
    }


def _dot_columns(formula: Formula, table: Table, reserved: set[str | None]) -> tuple[str, ...]:
    """`.` is every column that has no other role."""
    if not formula.has_dot:
        return ()
    taken = {*reserved, *formula.response_names, *formula.grouping_names}
    return tuple(name for name in table.keys if name not in taken)


def _encode(label: str, value: Any, scope: Scope) -> tuple[np.ndarray, Coding]:
    if label in scope.shared.levels:
        factor = scope.shared.recoded(label, scope.categories(value, label))
    elif isinstance(value, Factor):
        factor = scope.predictor_levels(value, label)
    elif value.dtype == bool:
        factor = scope.categories(value, label)
    else:
        return value, value.shape[1] if value.ndim > 1 else 1
    return factor.codes, factor.levels


def _predictor(name: str, formula: Formula, codings: dict[str, Coding], scope: Scope) -> Predictor:
    rows = scope.rows
    if name in rows.gaps:
        rows = rows.where(~rows.gaps[name])
    column = rows.columns[name]
    if isinstance(column, Factor):
        known = codings.get(name_node(name).text)
        return Predictor(name, known if isinstance(known, tuple) else column.used().ordered().levels)
    if column.dtype == bool:
        return Predictor(name, (False, True))
    if name in formula.fixed.categorised:
        exact = (
            (lambda value: float(str(value))) if column.dtype.kind == "f" else int
        )  # float32 keeps its label
        return Predictor(name, tuple(map(exact, np.unique(column))))
    return Predictor(name, None)
