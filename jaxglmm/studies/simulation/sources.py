"""Tables for a run of replicates: from one fixed table, or from a user's JAX or NumPy function."""

import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import Any, Protocol
from uuid import UUID, uuid4

import jax
import numpy as np
import pandas as pd

from ...design.table import as_pandas
from ...runtime import Batched, run
from .samples import Sample, from_tables
from .scenarios import RANDOMNESS, Scenario


class Source(Protocol):
    def draw(self, replicates: range) -> list[Sample]:
        """Each replicate's table depends on its number alone."""


@dataclass(frozen=True, eq=False)
class Fixed:
    table: pd.DataFrame

    def draw(self, replicates: range) -> list[Sample]:
        return [Sample(self.table, {}, replicates)]


@dataclass(frozen=True, eq=False)
class OnHost:
    """A function of a NumPy generator, called once for each replicate."""

    function: Callable[..., Any]
    seed: int

    def draw(self, replicates: range) -> list[Sample]:
        made = [self.function(rng=np.random.default_rng([self.seed, r])) for r in replicates]
        stacked = _stacked(made)
        if stacked is None:
            return from_tables([as_pandas(table).reset_index(drop=True) for table in made], replicates)
        return [Sample.of(_rows_for(stacked), stacked, replicates)]


def _stacked(made: list[Any]) -> dict[str, np.ndarray] | None:
    """Dicts of equally long numeric arrays need no table each."""
    if not all(isinstance(table, Mapping) and table and table.keys() == made[0].keys() for table in made):
        return None
    columns = [column for table in made for column in table.values()]
    if not all(type(c) is np.ndarray and c.dtype.kind in "biuf" and c.ndim == 1 for c in columns):
        return None
    alike = len({len(column) for column in columns}) == 1
    return {name: np.stack([table[name] for table in made]) for name in made[0]} if alike else None


def _rows_for(columns: Mapping[str, np.ndarray]) -> pd.DataFrame:
    return pd.DataFrame(index=range(next(iter(columns.values())).shape[1]))


@dataclass(frozen=True)
class OnDevice:
    """A function of a JAX key. Its token keys the compiled code, in this process and on any worker."""

    function: Callable[..., Any] = field(compare=False)
    seed: int = field(compare=False)
    shared: pd.DataFrame = field(compare=False)  # the columns that JAX has no part in
    token: UUID = field(default_factory=uuid4)

    @classmethod
    def of(cls, function: Callable[..., Any], seed: int, what: str) -> "OnDevice":
        plain: dict[str, Any] = {}

        def traced(key: Any) -> dict[str, Any]:
            columns = function(key=key)
            if not isinstance(columns, Mapping):
                raise ValueError(f"{what} takes a JAX key, so it must return a dict of columns.")
            plain.update({n: c for n, c in columns.items() if not isinstance(c, jax.core.Tracer)})
            return {name: column for name, column in columns.items() if name not in plain}

        with jax.enable_x64():
            drawn = jax.eval_shape(lambda: traced(jax.random.key(0)))
        shapes = {name: np.shape(column) for name, column in (plain | drawn).items()}
        if not drawn or len(set(shapes.values())) > 1 or len(shape := shapes.popitem()[1]) != 1:
            raise ValueError(f"{what} must return columns of one length, some drawn from its key: {shapes}.")
        columns = {
            n: np.asarray(c) if isinstance(c, jax.Array) else getattr(c, "array", c) for n, c in plain.items()
        }
        return cls(function, seed, pd.DataFrame(columns, range(shape[0])))

    def draw(self, replicates: range) -> list[Sample]:
        places, n = Batched(np.array(replicates), dtype=np.uint32), len(self.shared)
        columns = run(_columns, np.int64(self.seed), places, source=self, work=400 * n)
        return [Sample.of(self.shared, columns, replicates)]


def _columns(seed: Any, place: Any, *, source: OnDevice) -> dict[str, Any]:
    columns = source.function(key=jax.random.fold_in(jax.random.key(seed), place))
    return {name: column for name, column in columns.items() if name not in source.shared}


def source_of(given: Any, scenario: Scenario, seed: int, what: str) -> Source:
    """From a table, or a function of some settings and, if it is random, of `key` or `rng`."""
    given = scenario.named(given)
    if not callable(given):
        return Fixed(as_pandas(given).copy())
    takes = [name for name in RANDOMNESS if name in inspect.signature(given).parameters]
    function = partial(given, **scenario.arguments(given, what, *takes[:1]))
    if not takes:
        return Fixed(as_pandas(function()))
    return OnDevice.of(function, seed, what) if takes[0] == "key" else OnHost(function, seed)
