"""The response, the weights and the offset of each row."""

from typing import NamedTuple

import numpy as np

from .expressions import RowScope
from .factors import TRUTH_LEVELS, CodedColumn, listing, refuse_spoiled_numbers
from .formula import Formula
from .syntax import Node
from .table import ColumnSource


class Outcome(NamedTuple):
    """A response as numbers. `labels` are the failure and the success of one that came as labels."""

    y: np.ndarray | None = None
    trials: np.ndarray | None = None
    labels: tuple[str, ...] | None = None


def read_response(node: Node, scope: RowScope, labels: tuple[str, ...] | None = None) -> Outcome:
    """The left side of a formula. New rows pass the `labels` that training found."""
    if node.calls("cbind"):
        successes, failures = (_counts(part, scope) for part in node.args)
        return Outcome(successes, successes + failures)
    value = scope.value(node)
    if scope.training:
        if isinstance(value, CodedColumn):
            labels = _two_labels(value, node.text, scope)
        elif value.dtype == bool:
            labels = TRUTH_LEVELS
    if labels is None or (labels == TRUTH_LEVELS and not isinstance(value, CodedColumn)):
        return Outcome(scope.numbers(value, node.text), None, labels)
    return Outcome(scope.codes(value, labels, node.text).astype(float), None, labels)


def _two_labels(value: CodedColumn, what: str, scope: RowScope) -> tuple[str, ...]:
    shared = scope.shared.response_labels
    if shared is not None and set(value.used().levels) <= set(shared):
        return shared
    if value.kind == "declared" and len(value.levels) == 2:
        return value.levels  # the categories say which is success, even if only one occurs
    if value.kind == "text":
        refuse_spoiled_numbers(value, what, scope.rows.index)
    levels = scope.factor(value, what).levels
    if len(levels) != 2:
        raise ValueError(
            f"The response {what} must be numbers, booleans or exactly two labels; it has {listing(levels)}."
        )
    return levels


def _counts(node: Node, scope: RowScope) -> np.ndarray:
    values = scope.numbers(scope.value(node), node.text)
    counts = np.rint(values) + 0.0
    bad = (counts < 0) | (np.abs(values - counts) > 1e-7 + 1e-14 * counts)  # n * p may miss by rounding
    if bad.any():
        scope.rows.refuse(bad, values, node.text, "counts in cbind() must be whole and not negative")
    return counts


def read_weights(source: ColumnSource, scope: RowScope) -> np.ndarray | None:
    if source is None:
        return None
    weights, what = _argument("weights", source, scope)
    if (weights < 0).any():
        scope.rows.refuse(weights < 0, weights, what, "weights cannot be negative")
    return weights


def read_offset(formula: Formula, source: ColumnSource, scope: RowScope) -> np.ndarray | None:
    """The sum of the formula's offset() terms and the `offset` argument."""
    parts = [scope.numbers(scope.value(node), node.text) for node in formula.offsets]
    if source is not None:
        parts.append(_argument("offset", source, scope)[0])
    return np.sum(parts, axis=0) if parts else None


def _argument(name: str, source: ColumnSource, scope: RowScope) -> tuple[np.ndarray, str]:
    """An argument's values, and what to call them in an error."""
    if isinstance(source, str):
        what = f"{source} (the {name})"
        return scope.numbers(scope.rows.columns[source], what), what
    return scope.numbers(scope.rows.arrays[name], name), name
