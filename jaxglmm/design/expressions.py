"""Evaluating a formula's expressions on a table's rows, through the allow-list in functions.py."""

import difflib
import inspect
from collections.abc import Callable, Sequence
from functools import partial
from typing import TypeVar

import numpy as np

from . import missing
from .factors import CodedColumn, as_factor, listing, refuse_lookalikes, refuse_spoiled_numbers
from .functions import BINARY, FACTOR_MAKERS, FUNCTIONS, LEARNING, TESTS, UNARY, Value, numbers
from .matrix import check_size
from .shared import UNSHARED, SharedCoding
from .syntax import Node
from .table import Column, ColumnSource, Table, TableRows, refuse_incomplete

T = TypeVar("T")
Learned = dict[str, tuple[float, ...]]  # each transform's numbers from training, by its text


def check_expression(tree: Node) -> None:
    """Refuse what is not on the allow-list, before any data is touched."""
    for node in tree.walk():
        operators = {"unary": UNARY, "binary": BINARY}.get(node.kind)
        if node.kind == "dot" or (operators and node.value not in operators):
            raise ValueError(f"'{node.value or '.'}' cannot be used here: {tree.text[:200]}.")
        if node.kind == "call":
            _check_call(node)


def _check_call(node: Node) -> None:
    name = str(node.value)
    if name not in FUNCTIONS:
        near = difflib.get_close_matches(name, FUNCTIONS, n=1, cutoff=0.7)
        hint = f"Did you mean {near[0]}()?" if near else "Compute it as a column of the data instead."
        raise ValueError(f"{name}() is not available on this side of a formula. {hint}")
    args, keywords = _arguments(node, node.args)
    remember = [None] if name in LEARNING else []
    try:
        inspect.signature(FUNCTIONS[name]).bind(*remember, *args, **keywords)
    except TypeError as error:
        raise ValueError(f"Cannot compute {node.text}: {error}.") from None
    if len(args) + len(keywords) < len(node.args):
        raise ValueError(f"Cannot compute {node.text}: an argument is given twice.")


def _arguments(node: Node, values: Sequence[T]) -> tuple[list[T], dict[str, T]]:
    """Something for each of a call's arguments: the positional ones, and those with keywords."""
    tagged = list(zip(node.tags, values, strict=True))
    keywords = {tag.lower().replace(".", "_"): value for tag, value in tagged if tag}
    return [value for tag, value in tagged if not tag], keywords


def _bound(call: Node, values: Sequence[T]) -> dict[str, T]:
    """Something for each of a call's arguments, by the name of its parameter."""
    args, keywords = _arguments(call, values)
    parameters = inspect.signature(FUNCTIONS[str(call.value)]).parameters
    unnamed = [name for name in parameters if name != "remember" and name not in keywords]
    return dict(zip(unnamed, args, strict=False)) | keywords


class RowScope:
    """Evaluates expressions on some rows of a table. Transforms learn in `training`, and add to `learned`."""

    def __init__(
        self, table: Table, rows: TableRows, learned: Learned, training: bool, shared: SharedCoding = UNSHARED
    ) -> None:
        self.table = table
        self.rows = rows
        self.n = len(rows.positions)
        self.learned = learned
        self.training = training
        self.shared = shared

    @classmethod
    def of(
        cls,
        table: Table,
        expressions: Sequence[Node],
        learned: Learned | None = None,
        shared: SharedCoding = UNSHARED,
        **options: ColumnSource,
    ) -> "RowScope":
        """The scope of the rows where every expression has a value.

        Args:
            table: The user's table.
            expressions: Everything that the model computes from it.
            learned: What the transforms learnt; None in training.
            shared: What training takes as given.
            options: Further arguments of `Table.complete_rows`.
        """
        training = learned is None
        names = [name for node in expressions for name in node.names()]
        needed = {name for node in expressions for name in missing.needed_columns(node)}
        optional = set(names) - needed
        rows = table.complete_rows(names, optional=optional, need_rows=training, **options)
        scope = cls(table, rows, learned or {}, training, shared)
        if not rows.gaps:
            return scope
        gaps = {node.text: scope._missing(node) for node in expressions if scope._reads_a_gap(node)}
        complete = ~np.logical_or.reduce(list(gaps.values()))
        if training and not complete.any():
            refuse_incomplete(table.n, gaps)
        return scope._on(rows.where(complete))

    def _on(self, rows: TableRows) -> "RowScope":
        return RowScope(self.table, rows, self.learned, self.training, self.shared)

    def value(self, node: Node) -> Column:
        """A column or a basis."""
        if node.kind == "name":
            return self.rows.columns[str(node.value)]
        with np.errstate(all="ignore"):
            value = self._evaluate(node)
        if isinstance(value, float | bool):
            return np.full(self.n, value)
        if not isinstance(value, np.ndarray | CodedColumn):
            raise ValueError(f"{node.text} does not give a value for each row.")
        return value

    def numbers(self, value: Value, what: str) -> np.ndarray:
        """One finite float64 column."""
        self._refuse_spoiled(value, what)
        try:
            column = numbers(value)
        except ValueError as error:
            raise ValueError(f"Cannot use {what}: {error}.") from None
        return self.rows.finite(column, what)

    def factor(self, value: Value, what: str) -> CodedColumn:
        """A factor with the training levels: those in use, in order."""
        factor = self.categories(value, what).used()
        if factor.kind == "text":
            refuse_lookalikes(factor, what)
        return factor.ordered()

    def categories(self, value: Value, what: str) -> CodedColumn:
        """One finite column as a factor, with all its levels as they come."""
        if isinstance(value, np.ndarray):
            if value.ndim > 1:
                raise ValueError(f"{what} has several columns, so it cannot be used as categories.")
            if value.dtype.kind == "f":
                self.rows.finite(value, what)
        return as_factor(value)

    def codes(self, value: Value, levels: tuple[str, ...], what: str, hint: str = "") -> np.ndarray:
        """Codes into the training levels, refusing any other."""
        factor = self.categories(value, what)
        codes = factor.recode(levels)
        rows = np.flatnonzero(codes < 0)
        if len(rows):
            unseen = CodedColumn(factor.codes[rows], factor.levels).used().levels
            raise ValueError(
                f"{what} has levels not seen in training: {listing(unseen)} (first in row "
                f"{self.rows.index[int(rows[0])]}). The known ones are {listing(levels)}.{hint}"
            )
        return codes

    def predictor_levels(self, value: CodedColumn, what: str) -> CodedColumn:
        """`factor`, for a predictor: it needs two levels, and not too many."""
        factor = value.used()
        check_size(self.n, {what: len(factor.levels) - 1})
        if factor.kind == "dates":
            raise ValueError(f"{what} holds dates or times. Turn them into numbers, or write factor({what}).")
        self._refuse_spoiled(value, what)
        if len(factor.levels) < 2:
            raise ValueError(
                f"{what} has only the level {factor.levels[0]!r} in the rows used; it needs two."
            )
        return self.factor(factor, what)

    def _refuse_spoiled(self, value: Value, what: str) -> None:
        if isinstance(value, CodedColumn) and value.kind == "text":
            refuse_spoiled_numbers(value, what, self.rows.index)

    def _evaluate(self, node: Node) -> Value:
        if node.kind == "name":
            return self.rows.columns[str(node.value)]
        if node.kind == "constant":
            return node.value
        if missing.tolerates_gaps(node) and self._reads_a_gap(node):
            return self._with_gaps(node).value
        return self._compute(node, [self._evaluate(arg) for arg in node.args])

    def _compute(self, node: Node, values: list[Value]) -> Value:
        """An operator's or function's result, from the values of its arguments."""
        if node.kind == "(":
            return values[0]
        if node.value in LEARNING or node.value in TESTS or node.value in FACTOR_MAKERS:
            for arg, value in zip(node.args, values, strict=True):  # these would hide or spread a NaN
                if isinstance(value, np.ndarray) and value.ndim == 1:
                    self.rows.finite(value, arg.text)
        try:
            result = self._apply(node, values)
        except ValueError as error:
            if not node.calls(*FACTOR_MAKERS):
                for arg, value in zip(node.args, values, strict=True):
                    self._refuse_spoiled(value, arg.text)
            raise ValueError(f"Cannot compute {node.text}: {str(error).rstrip('.')}.") from None
        return result.item() if isinstance(result, np.ndarray | np.generic) and not result.ndim else result

    def _apply(self, node: Node, values: list[Value]) -> Value:
        name = str(node.value)
        if node.kind == "sum":
            total = values[0]
            for sign, value in zip(node.tags[1:], values[1:], strict=True):
                total = BINARY[sign](total, value)
            return total
        if node.kind != "call":
            return (UNARY if node.kind == "unary" else BINARY)[name](*values)
        if name == "ifelse":
            test = _bound(node, values)["test"]
            if isinstance(test, np.ndarray) and test.ndim == 1:
                self.rows.finite(test, _bound(node, node.args)["test"].text)
        memory = [partial(self._remember, node.text)] if name in LEARNING else []
        if name == "relevel" and self.training:
            return FUNCTIONS[name](*memory, **self._with_named_reference(node, values))
        args, keywords = _arguments(node, values)
        return FUNCTIONS[name](*memory, *args, **keywords)

    def _with_named_reference(self, node: Node, values: list[Value]) -> dict[str, Value]:
        """The arguments of relevel(). As in R, a number counts the levels that all rows have."""
        given = _bound(node, values)
        reference = given["ref"]
        if not (
            isinstance(given["x"], CodedColumn) and isinstance(reference, float) and reference.is_integer()
        ):
            return given
        source = _bound(node, node.args)["x"]
        factor = RowScope.of(self.table, [source], shared=self.shared).value(source)
        levels = [level for level in factor.ordered().levels if level.strip()]
        if 1 <= reference <= len(levels):
            given["ref"] = levels[int(reference) - 1]
        return given

    def _remember(self, key: str, learn: Callable[[], Sequence[float]], size: int) -> Sequence[float]:
        """A transform's `size` numbers: learnt once in training, and looked up afterwards."""
        if self.training and key not in self.learned:
            given = self.shared.learned
            self.learned[key] = given[key] if key in given else tuple(map(float, learn()))
        state = self.learned.get(key)
        if state is None or len(state) != size:
            raise ValueError("the stored model lacks its training values")
        if not np.isfinite(state).all():
            raise ValueError("the result is not finite")
        return state

    # Rows with gaps.

    def _reads_a_gap(self, node: Node) -> bool:
        return bool(self.rows.gaps) and not self.rows.gaps.keys().isdisjoint(node.names())

    def _missing(self, node: Node) -> np.ndarray:
        """The rows where R would give NA. Outer transforms are left to learn from the rows that remain."""
        if not self._reads_a_gap(node):
            return np.zeros(self.n, bool)
        if node.kind == "name" or missing.tolerates_gaps(node):
            with np.errstate(all="ignore"):
                return self._with_gaps(node).missing
        return np.logical_or.reduce([self._missing(arg) for arg in node.args])

    def _with_gaps(self, node: Node) -> missing.PartlyMissing:
        """An expression's value on every row, with the rows where it is only a stand-in."""
        nowhere = np.zeros(self.n, bool)
        if not self._reads_a_gap(node):
            return missing.PartlyMissing(self._evaluate(node), nowhere)
        if node.kind == "name":
            known = ~self.rows.gaps[str(node.value)]
            present = missing.on_rows(self._evaluate(node), known)
            return missing.PartlyMissing(missing.with_stand_ins(present, known), ~known)
        parts = [self._with_gaps(arg) for arg in node.args]
        if not missing.tolerates_gaps(node):
            known = ~np.logical_or.reduce([part.missing for part in parts])
            scope = self._on(self.rows.where(known))
            present = scope._compute(node, [missing.on_rows(part.value, known) for part in parts])
            return missing.PartlyMissing(missing.with_stand_ins(present, known), ~known)
        value = self._compute(node, [part.value for part in parts])
        if node.value == "%in%":
            return missing.PartlyMissing(value & ~parts[0].missing, nowhere)
        if node.value == "ifelse":
            return missing.PartlyMissing(value, missing.of_ifelse(_bound(node, parts)))
        return missing.PartlyMissing(value, missing.of_logic(str(node.value), parts))
