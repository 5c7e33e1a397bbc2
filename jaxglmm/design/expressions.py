"""Evaluating a formula's expressions on a table's rows, through the allow-list in functions.py."""

import difflib
import inspect
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from .factors import Factor, as_factor, listing, refuse_lookalikes, refuse_spoiled_numbers
from .functions import BINARY, FACTOR_MAKERS, FUNCTIONS, LEARNING, TESTS, UNARY, numbers
from .matrix import check_size
from .shared import UNSHARED, SharedCoding
from .syntax import Node
from .table import Rows

Learned = dict[str, tuple[float, ...]]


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
    try:
        inspect.signature(FUNCTIONS[name]).bind(*[None] * (name in LEARNING), *args, **keywords)
    except TypeError as error:
        raise ValueError(f"Cannot compute {node.text}: {error}.") from None
    if len(args) + len(keywords) < len(node.args):
        raise ValueError(f"Cannot compute {node.text}: an argument is given twice.")


def _arguments(node: Node, values: Sequence[Any]) -> tuple[list[Any], dict[str, Any]]:
    tagged = list(zip(node.tags, values, strict=True))
    keywords = {tag.lower().replace(".", "_"): value for tag, value in tagged if tag}
    return [value for tag, value in tagged if not tag], keywords


class Scope:
    """Evaluates expressions. Without `learned` it is training, and collects what the transforms learn."""

    def __init__(self, rows: Rows, learned: Learned | None = None, shared: SharedCoding = UNSHARED) -> None:
        self.rows, self.n = rows, len(rows.positions)
        self.shared = shared
        self.training, self.learned = learned is None, learned or {}

    def value(self, node: Node) -> Any:
        """A column or a basis."""
        if node.kind == "name":
            return self.rows.columns[str(node.value)]
        with np.errstate(all="ignore"):
            value = self._evaluate(node)
        if isinstance(value, float | bool):
            return np.full(self.n, value)
        if not isinstance(value, np.ndarray | Factor):
            raise ValueError(f"{node.text} does not give a value for each row.")
        return value

    def numbers(self, value: Any, what: str) -> np.ndarray:
        """One finite float64 column."""
        self._refuse_spoiled(value, what)
        try:
            column = numbers(value)
        except ValueError as error:
            raise ValueError(f"Cannot use {what}: {error}.") from None
        return self.rows.finite(column, what)

    def factor(self, value: Any, what: str) -> Factor:
        """A factor with the training levels: those in use, in order."""
        factor = self.categories(value, what).used()
        if factor.kind == "text":
            refuse_lookalikes(factor, what)
        return factor.ordered()

    def categories(self, value: Any, what: str) -> Factor:
        if isinstance(value, np.ndarray):
            if value.ndim > 1:
                raise ValueError(f"{what} has several columns, so it cannot be used as categories.")
            if value.dtype.kind == "f":
                self.rows.finite(value, what)
        return as_factor(value)

    def codes(self, value: Any, levels: tuple[str, ...], what: str, hint: str = "") -> np.ndarray:
        """Codes into the training levels, refusing any other."""
        factor = self.categories(value, what)
        codes = factor.recode(levels)
        if len(rows := np.flatnonzero(codes < 0)):
            unseen = Factor(factor.codes[rows], factor.levels).used().levels
            raise ValueError(
                f"{what} has levels not seen in training: {listing(unseen)} (first in row "
                f"{self.rows.index[int(rows[0])]}). The known ones are {listing(levels)}.{hint}"
            )
        return codes

    def predictor_levels(self, value: Factor, what: str) -> Factor:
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

    def _refuse_spoiled(self, value: Any, what: str) -> None:
        if isinstance(value, Factor) and value.kind == "text":
            refuse_spoiled_numbers(value, what, self.rows.index)

    def _evaluate(self, node: Node) -> Any:
        if node.kind == "name":
            return self.rows.columns[str(node.value)]
        if node.kind == "constant":
            return node.value
        values = [self._evaluate(arg) for arg in node.args]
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

    def _apply(self, node: Node, values: list[Any]) -> Any:
        name = str(node.value)
        if node.kind == "sum":
            total = values[0]
            for sign, value in zip(node.tags[1:], values[1:], strict=True):
                total = BINARY[sign](total, value)
            return total
        if node.kind != "call":
            return (UNARY if node.kind == "unary" else BINARY)[name](*values)
        args, keywords = _arguments(node, values)
        memory = [partial(self._remember, node.text)] if name in LEARNING else []
        return FUNCTIONS[name](*memory, *args, **keywords)

    def _remember(self, key: str, learn: Callable[[], Sequence[float]], size: int) -> Sequence[float]:
        if self.training and key not in self.learned:
            given = self.shared.learned
            self.learned[key] = given[key] if key in given else tuple(map(float, learn()))
        state = self.learned.get(key)
        if state is None or len(state) != size:
            raise ValueError("the stored model lacks its training values")
        if not np.isfinite(state).all():
            raise ValueError("the result is not finite")
        return state
