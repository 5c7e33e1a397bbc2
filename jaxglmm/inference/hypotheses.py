"""Linear hypotheses on the coefficients, from a matrix, dicts or text."""

import ast
import re
from collections.abc import Mapping
from functools import reduce
from typing import Any, NamedTuple

import numpy as np

from ..design import Spec
from ..model.checks import numbers

# A label, and the weights followed by a constant; the hypothesis is that their sum is 0.
Row = tuple[str, np.ndarray]
Hypothesis = Any  # text, weights by name, a table, a matrix, or a list or dict of those


class NoEffect(NamedTuple):
    """The hypothesis that a term has no effect: `weights @ coef = 0`."""

    columns: list[int]  # the term's own, in which the weights are the identity
    weights: np.ndarray

    def imposed_on(self, X: np.ndarray) -> np.ndarray:
        """The design of the model in which it holds. The term's own columns become zeros."""
        return X - X[..., self.columns] @ self.weights


def of_column(column: int, p: int) -> NoEffect:
    """That one of p coefficients is zero."""
    return NoEffect([column], np.eye(1, p, column))


def of_term(label: str, columns: tuple[str, ...], spec: Spec | None) -> NoEffect:
    """Averaged with equal weights over the factors that it interacts with, so that no level is special.

    Any number that it interacts with stays at zero. Without a formula, every column is a term.
    """
    if spec is None:
        return of_column(columns.index(label), len(columns))
    parts = dict(zip(spec.terms, spec._layout.parts, strict=True))
    term = next(term for term in spec.terms if term.label == label)
    own = dict(parts[term])
    weights = np.zeros((len(term.columns), len(columns)))
    for other in spec.terms:
        if term.variables <= other.variables:
            blocks = [_share(spec.codings[name], codes, own, name) for name, codes in parts[other]]
            weights[:, other.columns] = reduce(np.kron, blocks[::-1])  # the first variable varies fastest
    return NoEffect(list(term.columns), weights)


def _share(
    coding: int | tuple[str, ...], codes: range | None, own: Mapping[str, range | None], name: str
) -> np.ndarray:
    """What one variable's columns in a wider term (`codes`) contribute to those in the tested one (`own`)."""
    if isinstance(coding, int):
        return np.eye(coding) if name in own else np.zeros((1, coding))
    by_level = np.eye(len(coding))[:, codes]
    if name not in own:
        return by_level.mean(0, keepdims=True)
    return by_level if own[name] == range(len(coding)) else by_level[1:] - by_level[0]


def is_term(given: object, columns: tuple[str, ...], spec: Spec | None) -> bool:
    """A coefficient's name means that coefficient, even where it is a term's label too."""
    if spec is None or not isinstance(given, str) or given in columns:
        return False
    return any(term.label == given for term in spec.terms)


def read(given: Hypothesis, columns: tuple[str, ...], spec: Spec | None) -> list[Row]:
    """The rows of a hypothesis in any form that `Fit.contrast` takes."""
    if is_term(given, columns, spec):
        term = of_term(given, columns, spec)
        averaged = " (averaged)" if np.count_nonzero(term.weights) > len(term.columns) else ""
        labels = [columns[j] + averaged for j in term.columns]
        return list(zip(labels, np.pad(term.weights, ((0, 0), (0, 1))), strict=True))
    if isinstance(given, str):
        return [(given, _from_text(given, columns))]
    if hasattr(given, "columns"):
        return [(str(label), _from_weights(row, columns)[1]) for label, row in given.iterrows()]
    if hasattr(given, "items"):
        if all(np.isscalar(value) and not isinstance(value, str) for _, value in given.items()):
            return [_from_weights(given, columns)]
        found = []
        for label, part in given.items():
            rows = read(part, columns, spec)
            found += [(str(label) if len(rows) == 1 else f"{label}: {own}", row) for own, row in rows]
        return found
    if isinstance(given, list | tuple) and any(isinstance(part, str | Mapping) for part in given):
        return [row for part in given for row in read(part, columns, spec)]
    matrix = np.atleast_2d(numbers(given, "A contrast"))
    if matrix.ndim != 2 or matrix.shape[1] != len(columns):
        raise ValueError(f"A contrast needs a weight for each of {list(columns)}, not shape {matrix.shape}.")
    return [(_label(dict(zip(columns, row, strict=True))), np.append(row, 0.0)) for row in matrix]


def _from_weights(weights: Mapping[str, float], columns: tuple[str, ...]) -> Row:
    row = np.zeros(len(columns) + 1)
    for name, weight in weights.items():
        if name not in columns:
            raise ValueError(f"The contrast names {name!r}, but the coefficients are {list(columns)}.")
        row[columns.index(name)] = weight
    return _label(weights), row


def _label(weights: Mapping[str, float]) -> str:
    """Such as "a - 2*b"."""
    parts = [f"{weight:+g}*{name}" for name, weight in weights.items() if weight]
    return " ".join(f"{part[0]} {part[1:].removeprefix('1*')}" for part in parts).removeprefix("+ ")


def _from_text(text: str, columns: tuple[str, ...]) -> np.ndarray:
    """Names such as `poly(x, 2)1` are no Python, so each becomes `b[position]` before the text is parsed."""
    names = "|".join(map(re.escape, sorted(columns, key=len, reverse=True)))
    pattern = rf"(?<![\w.])({names})(?![\w.])|`({names})`"
    plain = re.sub(pattern, lambda found: f" b[{columns.index(found[1] or found[2])}] ", text)
    try:
        left, *right = (ast.parse(side.strip(), mode="eval").body for side in re.split("==?", plain))
        if len(right) > 1:
            raise SyntaxError
        return _linear(left, len(columns)) - sum(_linear(side, len(columns)) for side in right)
    except (SyntaxError, IndexError, RecursionError):
        raise ValueError(
            f"The contrast {text!r} must be a sum of multiples of the coefficients {list(columns)}, "
            'such as "a - 2*b = 1".'
        ) from None


def _linear(node: ast.expr, p: int) -> np.ndarray:
    """The weights and the constant of an expression that is linear in the coefficients."""
    match node:
        case ast.Constant(value=int(number) | float(number)):
            return np.append(np.zeros(p), float(number))
        case ast.Subscript(slice=ast.Constant(value=int(position))):
            return np.eye(p, p + 1)[position]
        case ast.UnaryOp(op=ast.USub() | ast.UAdd() as sign, operand=inner):
            return _linear(inner, p) * (-1 if isinstance(sign, ast.USub) else 1)
        case ast.BinOp(left=left, op=op, right=right):
            a, b = _linear(left, p), _linear(right, p)
            if isinstance(op, ast.Add | ast.Sub):
                return a + b if isinstance(op, ast.Add) else a - b
            if isinstance(op, ast.Mult) and not (a[:p].any() and b[:p].any()):
                return a * b[p] if a[:p].any() else a[p] * b
            if isinstance(op, ast.Div) and b[p] and not b[:p].any():
                return a / b[p]
    raise SyntaxError
