"""Which results are missing, by R's three-valued logic."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from .factors import CodedColumn
from .functions import Value, numbers
from .syntax import Node

_TOLERANT = ("ifelse", "|", "&", "%in%")


class PartlyMissing(NamedTuple):
    """An expression's value, which holds a stand-in on the rows where it is `missing`."""

    value: Value
    missing: np.ndarray

    def known_to_be(self, truth: bool) -> np.ndarray:
        """The rows where the value is present and has this truth."""
        return ~self.missing & ((numbers(self.value) != 0) == truth)


def tolerates_gaps(node: Node) -> bool:
    """Whether an operation can have a value where an argument has none."""
    return node.kind in ("call", "binary") and node.value in _TOLERANT


def needed_columns(node: Node) -> Iterator[str]:
    """The columns whose gap always leaves an expression without a value."""
    if node.kind == "name":
        yield str(node.value)
    elif not tolerates_gaps(node):
        for arg in node.args:
            yield from needed_columns(arg)


def of_ifelse(parts: Mapping[str, PartlyMissing]) -> np.ndarray:
    """The rows where ifelse() has no value. A gap in the branch that is not taken does not matter."""
    test = parts["test"]
    return test.missing | np.where(test.known_to_be(True), parts["yes"].missing, parts["no"].missing)


def of_logic(operator: str, sides: Sequence[PartlyMissing]) -> np.ndarray:
    """The rows where | or & has no value. One TRUE settles |, and one FALSE settles &."""
    left, right = sides
    decisive = operator == "|"
    return (left.missing | right.missing) & ~left.known_to_be(decisive) & ~right.known_to_be(decisive)


def on_rows(value: Value, known: np.ndarray) -> Value:
    """A value on the rows that a mask marks. A constant stays as it is."""
    if isinstance(value, CodedColumn):
        return value._replace(codes=value.codes[known])
    return value[known] if isinstance(value, np.ndarray) else value


def with_stand_ins(value: Value, known: np.ndarray) -> Value:
    """The reverse of `on_rows`. The other rows get zero, or the first level."""
    if isinstance(value, CodedColumn):
        return CodedColumn(with_stand_ins(value.codes, known), value.levels or ("",), value.kind)
    if not isinstance(value, np.ndarray):
        return value
    whole = np.zeros((len(known), *value.shape[1:]), value.dtype)
    whole[known] = value
    return whole
