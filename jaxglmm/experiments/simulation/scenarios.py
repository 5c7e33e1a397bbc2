"""The grid of scenarios, and settings that depend on the scenario."""

import hashlib
import inspect
import math
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from itertools import product
from typing import Any

import numpy as np
import pandas as pd

from .labels import label

MAX_SCENARIOS = 100_000
RANDOMNESS = ("key", "rng")


@dataclass(frozen=True, eq=False)
class Scenario:
    values: dict[str, Any]
    read: set[str] = field(default_factory=set)  # a setting that nothing reads is a mistake

    @cached_property
    def labels(self) -> dict[str, Any]:
        """The values as numbers and text."""
        return {name: label(value) for name, value in self.values.items()}

    def seed(self, seed: int) -> int:
        """From the values, not the position: a scenario keeps its data when the grid around it changes."""
        alike = {name: float(v) if isinstance(v, int) else v for name, v in self.labels.items()}
        digest = hashlib.sha256(repr((int(seed), sorted(alike.items()))).encode()).digest()
        return int.from_bytes(digest[:8], "big") >> 1

    def named(self, given: Any) -> Any:
        """A setting's value if `given` is its name."""
        if isinstance(given, str) and given in self.values:
            self.read.add(given)
            return self.values[given]
        return given

    def value(self, given: Any, what: str) -> Any:
        """From a constant, a setting's name, a function of some settings, or a dict or list of those."""
        if callable(given):
            return given(**self.arguments(given, what))
        if isinstance(given, Mapping):
            return {name: self.value(part, what) for name, part in given.items()}
        if isinstance(given, list | tuple):
            return [self.value(part, what) for part in given]
        if isinstance(given, str) and given not in self.values:
            raise ValueError(f"{what} refers to {given!r}, but the scenarios have {list(self.values)}.")
        return self.named(given)

    def arguments(self, function: Callable[..., Any], what: str, *supplied: str) -> dict[str, Any]:
        """The settings that a function asks for by name."""
        parameters = inspect.signature(function).parameters.values()
        for p in parameters:
            needed = p.default is p.empty and p.kind not in (p.VAR_KEYWORD, p.VAR_POSITIONAL)
            if needed and p.name not in (*self.values, *supplied):
                raise ValueError(f"{what} takes {p.name!r}, but the scenarios have {list(self.values)}.")
        everything, names = any(p.kind is p.VAR_KEYWORD for p in parameters), [p.name for p in parameters]
        return {name: self.named(name) for name in self.values if everything or name in names}

    def __str__(self) -> str:
        return ", ".join(f"{name}={value}" for name, value in self.labels.items())


@contextmanager
def located(place: str) -> Iterator[None]:
    """Put the place before the message of any error in the block. The error keeps its type."""
    try:
        yield
    except Exception as error:
        if place and len(error.args) <= 1:
            error.args = (": ".join([place, *map(str, error.args)]),)
        if place not in str(error):  # it words its message itself
            error.add_note(place)
        raise


def grid(scenarios: Any) -> list[Scenario]:
    """Every combination of a dict's values, or the rows of a table or of a list of dicts."""
    if scenarios is None or isinstance(scenarios, Mapping):
        axes = {name: _axis(values) for name, values in (scenarios or {}).items()}
        _check_count(math.prod(map(len, axes.values())))
        rows = [dict(zip(axes, values, strict=True)) for values in product(*axes.values())]
    else:
        rows = scenarios.to_dict("records") if isinstance(scenarios, pd.DataFrame) else scenarios
        if not isinstance(rows, list | tuple) or not all(isinstance(row, Mapping) for row in rows):
            raise ValueError("scenarios must be a dict of lists, a list of dicts or a DataFrame.")
        _check_count(len(rows))
    if any(set(row) != set(rows[0]) for row in rows) or not all(isinstance(name, str) for name in rows[0]):
        raise ValueError("Every scenario must have the same settings, named by text.")
    found = [
        Scenario({n: v.item() if isinstance(v, np.generic) else v for n, v in row.items()}) for row in rows
    ]
    seen: dict[int, Scenario] = {}
    for scenario in found:
        if seen.setdefault(scenario.seed(0), scenario) is not scenario:
            raise ValueError(
                f"The scenario {scenario} appears twice. Functions and links need distinct names, and "
                "other objects distinct attributes."
            )
    return found


def _axis(values: Any) -> list[Any]:
    return list(values) if hasattr(values, "__iter__") and not isinstance(values, str | Mapping) else [values]


def _check_count(count: int) -> None:
    if not 1 <= count <= MAX_SCENARIOS:
        raise ValueError(f"A study takes from 1 to {MAX_SCENARIOS:,} scenarios, not {count:,}.")
