"""The grid of scenarios, and settings that depend on the scenario."""

import hashlib
import inspect
import math
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from itertools import product
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from .labels import Label, label

MAX_SCENARIOS = 100_000
RANDOMNESS = ("key", "rng")

# A user's argument, which may be any value, a setting's name or a function of settings. Its reader checks it.
Given: TypeAlias = Any


@dataclass(frozen=True, eq=False)
class Scenario:
    """One value for each setting."""

    values: dict[str, Given]
    read: set[str] = field(default_factory=set)  # a setting that nothing reads is a mistake

    @cached_property
    def labels(self) -> dict[str, Label]:
        """The values as numbers and text."""
        return {name: label(value) for name, value in self.values.items()}

    def seed(self, seed: int) -> int:
        """From the values, not the position: a scenario keeps its data when the grid around it changes."""
        alike = {name: float(v) if isinstance(v, int) else v for name, v in self.labels.items()}
        digest = hashlib.sha256(repr((int(seed), sorted(alike.items()))).encode()).digest()
        return int.from_bytes(digest[:8], "big") >> 1

    def named(self, given: Given) -> Given:
        """A setting's value if `given` is its name."""
        if isinstance(given, str) and given in self.values:
            self.read.add(given)
            return self.values[given]
        return given

    def value(self, given: Given, what: str) -> Given:
        """From a constant, a setting's name, a function of some settings, or a dict or list of those."""
        if callable(given):
            return given(**self.arguments(given, what))
        if isinstance(given, Mapping):
            return {name: self.value(part, what) for name, part in given.items()}
        if type(given) in (list, tuple):  # which a link's pytree tells apart
            return type(given)(self.value(part, what) for part in given)
        if isinstance(given, str) and given not in self.values:
            raise ValueError(f"{what} refers to {given!r}, but the scenarios have {list(self.values)}.")
        return self.named(given)

    def truth(self, given: Given) -> dict[str, float]:
        """The true values that a user states, by term."""
        stated = self.value(given, "truth")
        if not isinstance(stated, Mapping | pd.Series | None):
            raise ValueError("truth must map terms to their true values.")
        return {} if stated is None else dict(stated)

    def arguments(self, function: Callable[..., object], what: str, *supplied: str) -> dict[str, Given]:
        """The settings that a function asks for by name."""
        parameters = inspect.signature(function).parameters
        for p in parameters.values():
            needed = p.default is p.empty and p.kind not in (p.VAR_KEYWORD, p.VAR_POSITIONAL)
            if needed and p.name not in (*self.values, *supplied):
                raise ValueError(f"{what} takes {p.name!r}, but the scenarios have {list(self.values)}.")
        everything = any(p.kind is p.VAR_KEYWORD for p in parameters.values())
        return {name: self.named(name) for name in self.values if everything or name in parameters}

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


def grid(scenarios: Given) -> list[Scenario]:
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
    by_seed: dict[int, Scenario] = {}
    for row in rows:
        scenario = Scenario({name: v.item() if isinstance(v, np.generic) else v for name, v in row.items()})
        if by_seed.setdefault(scenario.seed(0), scenario) is not scenario:
            raise ValueError(
                f"The scenario {scenario} appears twice. Functions, links and families need distinct names, "
                "and other objects distinct attributes."
            )
    return list(by_seed.values())


def _axis(values: Given) -> list[Given]:
    """A setting's values, of which there may be just one."""
    return list(values) if hasattr(values, "__iter__") and not isinstance(values, str | Mapping) else [values]


def _check_count(count: int) -> None:
    if not 1 <= count <= MAX_SCENARIOS:
        raise ValueError(f"A study takes from 1 to {MAX_SCENARIOS:,} scenarios, not {count:,}.")
