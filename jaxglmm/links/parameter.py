"""A link's named, bounded parameters."""

import math
from collections.abc import Mapping
from numbers import Real
from typing import Any, NamedTuple


class Parameter(NamedTuple):
    """A link parameter. It is estimated from `start`, within its bounds, unless the link fixes it."""

    name: str
    start: float
    lower: float = -math.inf
    upper: float = math.inf


def as_parameters(given: Any) -> tuple[Parameter, ...]:
    """From Parameters, or from a dict of each name's start or (start, lower, upper)."""
    if isinstance(given, Mapping):
        rows = [(name, *(v if isinstance(v, tuple | list) else [v])) for name, v in given.items()]
    else:
        rows = (
            list(given) if isinstance(given, tuple | list) and not isinstance(given, Parameter) else [given]
        )
    parameters = tuple(map(_checked, rows))
    names = [parameter.name for parameter in parameters]
    if repeated := [name for name in names if names.count(name) > 1]:
        raise ValueError(f"parameters names {repeated[0]!r} twice.")
    return parameters


def _checked(row: Any) -> Parameter:
    if not (isinstance(row, tuple) and 2 <= len(row) <= 4 and str(row[0]).isidentifier()):
        raise ValueError(
            'parameters must give each argument a start, as in {"m": 2.0}, or a start and its lower and '
            f'upper bounds, as in {{"m": (2.0, 1.0, None)}}; got {row!r}.'
        )
    name, start, lower, upper = Parameter(*row)
    lower, upper = -math.inf if lower is None else lower, math.inf if upper is None else upper
    numeric = all(isinstance(value, Real) for value in (start, lower, upper))
    if not (numeric and math.isfinite(start) and lower <= start <= upper and lower < upper):
        raise ValueError(
            f"The link parameter {name} needs a finite start between a lower and a higher bound; "
            f"got start {start!r}, lower {lower!r} and upper {upper!r}."
        )
    return Parameter(name, float(start), float(lower), float(upper))
