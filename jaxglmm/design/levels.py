"""One order for the levels that a factor has in several tables."""

from collections.abc import Iterable, Sequence
from contextlib import suppress

from .expressions import RowScope
from .factors import CodedColumn, collation_key
from .formula import read_formula
from .shared import SharedCoding
from .syntax import Node
from .table import Table, TableLike


def factors_in(formula: str, table: TableLike) -> list[Node]:
    """The formula's predictors, and any response, that are categories in this table."""
    parsed = read_formula(formula)
    if parsed.has_dot:
        parsed = read_formula(formula, parsed.dot_columns(Table(table).keys))
    response = [] if parsed.response.calls("cbind") else [parsed.response]
    return [node for node in (*response, *parsed.variables.values()) if _factor(node, table) is not None]


def common_levels(node: Node, tables: Iterable[TableLike]) -> tuple[str, ...]:
    """Every level that occurs in some table, in the order that the tables give them."""
    orders: dict[tuple[str, ...], None] = {}
    occurring: set[str] = set()
    for table in tables:
        factor = _factor(node, table)
        if factor is not None:
            orders[factor.ordered().levels] = None
            occurring.update(factor.used().levels)
    return tuple(level for level in _merged(list(orders)) if level in occurring)


def trusted_relevels(node: Node) -> dict[str, tuple[float, ...]]:
    """Each relevel() as already learnt, so that a table need not hold the level that it puts first."""
    return {part.text: () for part in node.walk() if part.calls("relevel")}


def _factor(node: Node, table: TableLike) -> CodedColumn | None:
    """None for numbers, and for a table that cannot be read, which is reported when it is fitted."""
    trusting = SharedCoding(learned=trusted_relevels(node))
    with suppress(ValueError):
        value = RowScope.of(Table(table), [node], shared=trusting).value(node)
        return value if isinstance(value, CodedColumn) else None
    return None


def _merged(orders: Sequence[tuple[str, ...]]) -> list[str]:
    """Sorted, if that agrees with every order. Otherwise the fullest order, with the others worked in."""
    merged = _sorted({level for order in orders for level in order})
    place = {level: k for k, level in enumerate(merged)}
    if all(list(order) == sorted(order, key=place.__getitem__) for order in orders):
        return merged
    fullest = max(orders, key=len)
    merged = list(fullest)
    for order in orders:
        before = len(merged)
        for level in reversed(order):
            if level not in merged:
                merged.insert(before, level)
            before = merged.index(level)
    return merged


def _sorted(levels: set[str]) -> list[str]:
    """As numbers if all are, and otherwise as text."""
    with suppress(ValueError):
        return sorted(levels, key=lambda level: (float(level), level))
    return sorted(levels, key=collation_key)
