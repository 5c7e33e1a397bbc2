"""A setting's value as a number or text, whatever object it is."""

import re
from collections.abc import Iterable, Mapping
from functools import partial
from itertools import chain
from typing import Any

import numpy as np
import pandas as pd

from ...families import Family

_ADDRESS = re.compile(r" at 0x[0-9a-fA-F]+")
_DEPTH = 4  # to which an object is described
_PANDAS_DEFAULTS = {
    "max_rows": 60,
    "min_rows": 10,
    "max_columns": 20,
    "width": 80,
    "precision": 6,
    "float_format": None,
}

Label = int | float | str | None


def label(value: object) -> Label:
    """The same in every process, since the seed follows from it."""
    value = value.tolist() if isinstance(value, np.generic | np.ndarray) else value
    if isinstance(value, Label):
        return value
    if isinstance(value, Family):
        return value.name
    if hasattr(value, "__name__") or not _prints_steadily(value):
        return _described(value, _DEPTH)
    return _printed(value)


def _prints_steadily(value: object) -> bool:
    """Whether its text is the same in every process."""
    return not (_ADDRESS.search(_printed(value)) or _holds_a_set_of_text(value))


def _printed(value: object) -> str:
    """Whatever the user's display options are."""
    with np.printoptions(precision=8, threshold=1000, edgeitems=3, linewidth=75, suppress=False):
        if not isinstance(value, pd.DataFrame | pd.Series):
            return str(value)
        options = [(f"display.{name}", default) for name, default in _PANDAS_DEFAULTS.items()]
        with pd.option_context(*chain(*options)):
            return str(value)


def _holds_a_set_of_text(value: object) -> bool:
    """Such a set prints in another order in each process."""
    if isinstance(value, set | frozenset):
        return not all(isinstance(item, int | float) for item in value)
    named = value if isinstance(value, Mapping) else getattr(value, "__dict__", {})
    parts = value if isinstance(value, list | tuple) else named.values()
    containers = (part for part in parts if isinstance(part, set | frozenset | list | tuple | dict))
    return any(map(_holds_a_set_of_text, containers))


def _described(value: Any, depth: int) -> str:
    """By what it holds, where its own text shows an address."""

    def call(name: str, args: Iterable[object], keywords: Mapping[str, object]) -> str:
        parts = [_described(part, depth - 1) for part in args]
        parts += [f"{key}={_described(part, depth - 1)}" for key, part in keywords.items()]
        return f"{name}({', '.join(parts)})"

    if isinstance(value, np.generic | np.ndarray):
        value = value.tolist()
    if isinstance(value, Label):
        return repr(value)
    if hasattr(value, "__name__"):
        return value.__name__
    if depth == 0:
        return type(value).__name__
    if isinstance(value, set | frozenset):
        return "{" + ", ".join(sorted(_described(item, depth - 1) for item in value)) + "}"
    if isinstance(value, list | tuple):
        return call("", value, {})
    if isinstance(value, Mapping):
        return call("", (), {_described(key, depth - 1): part for key, part in value.items()})
    if isinstance(value, partial):
        return call(_described(value.func, depth), value.args, value.keywords)
    if all(hasattr(value, name) for name in ("dist", "args", "kwds")):  # one of SciPy's distributions
        return call(value.dist.name, value.args, value.kwds)
    names = [*getattr(value, "__dict__", ()), *getattr(type(value), "__slots__", ())]
    if not names or _prints_steadily(value):
        return _ADDRESS.sub("", _printed(value))
    # Private attributes often hold caches and random state, so they count only if there are no others.
    names = [name for name in names if not name.startswith("_")] or names
    return call(type(value).__name__, (), {name: getattr(value, name, None) for name in names})
