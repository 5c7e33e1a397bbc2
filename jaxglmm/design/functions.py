"""Every operator and function that a formula may use. Nothing else can be called.

A value is a column (an array or a CodedColumn), a basis (a 2-d array), a constant, or a tuple made by c().
"""

from collections.abc import Callable
from functools import wraps
from typing import TypeAlias

import numpy as np

from . import bases
from .factors import CodedColumn, as_factor, from_labels, label, listing

Constant: TypeAlias = str | float | bool
Value: TypeAlias = np.ndarray | CodedColumn | Constant | tuple[Constant, ...]
Function: TypeAlias = Callable[..., Value]


def numbers(value: Value) -> np.ndarray:
    """A number or a numeric column, in float64."""
    if isinstance(value, CodedColumn):
        words = [level for level in value.used().levels if not _is_number(level)] or value.levels
        raise ValueError(f"numbers are needed, not labels such as {listing(words[:3])}")
    if isinstance(value, str | tuple) or np.ndim(value) > 1:
        raise ValueError("a number or one numeric column is needed")
    return np.asarray(value, dtype=float)


def _is_number(text: str) -> bool:
    try:
        float(text)
    except ValueError:
        return False
    return True


def _unary(function: Function) -> Function:
    return lambda x: function(numbers(x))


def _binary(function: Function) -> Function:
    return lambda x, y: function(numbers(x), numbers(y))


def _constants(values: Value) -> tuple[Constant, ...]:
    items = values if type(values) is tuple else (values,)
    if not all(isinstance(item, str | float | bool) for item in items):
        raise ValueError('constants are needed, as in c(1, 2) or c("a", "b")')
    return items


def _sequence(first: Value, last: Value) -> tuple[float, ...]:
    if not (isinstance(first, float) and isinstance(last, float) and abs(last - first) <= 10_000):
        raise ValueError("inside a function, ':' makes a short run of numbers, as in 1:5")
    step = 1 if last >= first else -1
    return tuple(first + step * k for k in range(int(abs(last - first)) + 1))


def _labels(value: Value) -> np.ndarray | str:
    if isinstance(value, CodedColumn | np.ndarray):
        return as_factor(value).labels()
    return label(_constants((value,))[0])


def _is_text(*values: Value) -> bool:
    return any(isinstance(value, CodedColumn | str) for value in values)


def _equal(x: Value, y: Value) -> np.ndarray:
    return np.asarray(_labels(x) == _labels(y))[()] if _is_text(x, y) else numbers(x) == numbers(y)


def _is_in(x: Value, choices: Value) -> np.ndarray:
    """As in R, both sides are compared as text if either holds any, and otherwise as numbers."""
    items = _constants(choices)
    if _is_text(x, *items) or not isinstance(x, np.ndarray) or x.ndim != 1:
        return as_factor(x).recode([label(item) for item in items]) >= 0
    return np.isin(x, np.array(items, x.dtype if x.dtype.kind == "f" else float))


def _ifelse(test: Value, yes: Value, no: Value) -> Value:
    if not _is_text(yes, no):
        chosen = np.where(numbers(test) != 0, numbers(yes), numbers(no))[()]
        return chosen.astype(bool) if np.asarray(yes).dtype == np.asarray(no).dtype == bool else chosen
    if not isinstance(test, np.ndarray):
        raise ValueError("the test must depend on a column")
    levels, codes = np.unique(np.where(numbers(test) != 0, _labels(yes), _labels(no)), return_inverse=True)
    return CodedColumn(codes, tuple(map(str, levels)), "text")


def _factor(x: Value, levels: Value | None = None, labels: Value | None = None) -> CodedColumn:
    factor = as_factor(x)
    if levels is None:
        if labels is not None:
            raise ValueError("give the levels along with their labels")
        return factor._replace(kind="wanted") if factor.kind != "declared" else factor
    known = [label(level) for level in _constants(levels)]
    names = known if labels is None else [label(name) for name in _constants(labels)]
    if len(names) != len(known):
        raise ValueError("levels and labels must be equally long")
    if others := set(factor.used().levels) - set(known):
        raise ValueError(f"the levels leave out {listing(sorted(others))}")
    return from_labels(factor.recode(known), names)


def _relevel(remember: bases.Remember, x: Value, ref: Value) -> CodedColumn:
    factor = as_factor(x).ordered()
    first = _labels(ref)
    if not isinstance(first, str):
        raise ValueError("ref must be one level")

    def check() -> list[float]:  # new data need not hold the reference level
        levels = factor.used().levels
        if first not in levels:
            raise ValueError(f"{first!r} is not among the levels {listing(levels)}")
        return []

    remember(check, 0)
    levels = (first, *(level for level in factor.levels if level != first))
    return CodedColumn(factor.recode(levels), levels)


def _as_numeric(x: Value) -> np.ndarray:
    if isinstance(x, CodedColumn) and x.kind == "text":
        used = x.used()
        if all(map(_is_number, used.levels)):
            return np.array([float(level) for level in used.levels])[used.codes]
    return numbers(x)


def _log(x: Value, base: Value | None = None) -> np.ndarray:
    return np.log(numbers(x)) if base is None else np.log(numbers(x)) / np.log(numbers(base))


def _round(x: Value, digits: Value = 0.0) -> np.ndarray:
    if not isinstance(digits, float) or not abs(digits) <= 15:
        raise ValueError("digits must be a number from -15 to 15")
    return np.round(numbers(x), int(digits))


def _on_column(transform: Function) -> Function:
    """The transform, with its first argument checked to be one numeric column."""

    @wraps(transform)
    def checked(remember: bases.Remember, x: Value, *args: Value, **keywords: Value) -> Value:
        column = numbers(x)
        if column.ndim != 1:
            raise ValueError("the first argument must be a column")
        return transform(remember, column, *args, **keywords)

    return checked


_ELEMENTWISE = ["log2", "log10", "log1p", "exp", "expm1", "sqrt", "abs", "sign", "sin", "cos", "tan", "floor"]
_SUMMARIES: dict[str, Callable[[np.ndarray], float]] = {
    "mean": np.mean,
    "median": np.median,
    "min": np.min,
    "max": np.max,
    "sd": lambda x: np.std(x, ddof=1) if len(x) > 1 else np.nan,
}
FACTOR_MAKERS = ("factor", "as.factor", "C", "relevel")

UNARY: dict[str, Function] = {
    "-": _unary(np.negative),
    "+": _unary(np.positive),
    "!": _unary(np.logical_not),
}
TESTS: dict[str, Function] = {
    "<": _binary(np.less),
    ">": _binary(np.greater),
    "<=": _binary(np.less_equal),
    ">=": _binary(np.greater_equal),
    "==": _equal,
    "!=": lambda x, y: ~_equal(x, y),
    "&": _binary(np.logical_and),
    "|": _binary(np.logical_or),
    "%in%": _is_in,
}
BINARY: dict[str, Function] = TESTS | {
    "+": _binary(np.add),
    "-": _binary(np.subtract),
    "*": _binary(np.multiply),
    "/": _binary(np.divide),
    "^": _binary(np.power),
    "%%": _binary(np.mod),
    "%/%": _binary(np.floor_divide),
    ":": _sequence,
}
# These take `remember` first: see bases.py.
LEARNING: dict[str, Function] = {
    "relevel": _relevel,
    **{function.__name__: _on_column(function) for function in (bases.scale, bases.poly, bases.bs, bases.ns)},
    **{name: _on_column(bases.summary(statistic)) for name, statistic in _SUMMARIES.items()},
}
FUNCTIONS: dict[str, Function] = LEARNING | {
    **{prefix + name: _unary(getattr(np, name)) for name in _ELEMENTWISE for prefix in ("", "np.")},
    "log": _log,
    "np.log": _unary(np.log),
    "ceiling": _unary(np.ceil),
    "round": _round,
    "pmin": _binary(np.minimum),
    "pmax": _binary(np.maximum),
    "ifelse": _ifelse,
    "factor": _factor,
    "as.factor": lambda x: _factor(x),
    "C": lambda x: _factor(x),
    "as.numeric": _as_numeric,
    "as.integer": lambda x: np.trunc(_as_numeric(x)),
    "c": lambda *items: tuple(item for part in items for item in _constants(part)),
    "I": lambda x: x,
    "offset": lambda x: numbers(x)[()],
}
