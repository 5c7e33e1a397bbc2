"""Linear hypotheses on the coefficients, from a matrix, dicts or text."""

import ast
import re
from collections.abc import Mapping
from typing import Any

import numpy as np

from ..checks import numbers

Terms = Mapping[str, tuple[int, ...]]
Row = tuple[
    str, np.ndarray
]  # a label, and the weights followed by a constant; the hypothesis is that it is 0


def read(given: Any, columns: tuple[str, ...], terms: Terms) -> list[Row]:
    if isinstance(given, str):
        if given in terms and given not in columns:
            return [(columns[j], np.eye(len(columns) + 1)[j]) for j in terms[given]]
        return [(given, _from_text(given, columns))]
    if hasattr(given, "columns"):
        return [(str(label), _from_weights(row, columns)[1]) for label, row in given.iterrows()]
    if hasattr(given, "items"):
        if all(np.isscalar(value) and not isinstance(value, str) for _, value in given.items()):
            return [_from_weights(given, columns)]
        named = {str(label): read(part, columns, terms) for label, part in given.items()}
        return [
            (label if len(rows) == 1 else f"{label}: {own}", row)
            for label, rows in named.items()
            for own, row in rows
        ]
    if isinstance(given, list | tuple) and any(isinstance(part, str | Mapping) for part in given):
        return [row for part in given for row in read(part, columns, terms)]
    matrix = np.atleast_2d(numbers(given, "A contrast"))
    if matrix.ndim != 2 or matrix.shape[1] != len(columns):
        raise ValueError(f"A contrast needs a weight for each of {list(columns)}, not shape {matrix.shape}.")
    return [(_label(dict(zip(columns, row, strict=True))), np.append(row, 0.0)) for row in matrix]


def _from_weights(weights: Any, columns: tuple[str, ...]) -> Row:
    row = np.zeros(len(columns) + 1)
    for name, weight in weights.items():
        if name not in columns:
            raise ValueError(f"The contrast names {name!r}, but the coefficients are {list(columns)}.")
        row[columns.index(name)] = weight
    return _label(weights), row


def _label(weights: Any) -> str:
    parts = [
        f"{'-' if weight < 0 else '+'} {'' if abs(weight) == 1 else f'{abs(weight):g}*'}{name}"
        for name, weight in weights.items()
        if weight
    ]
    return " ".join(parts).removeprefix("+ ")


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
