"""Tables for a run of replicates: from one fixed table, or from a user's JAX or NumPy function."""

import inspect
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager
from dataclasses import dataclass, field, replace
from functools import cache, partial
from threading import RLock
from typing import Any, Protocol
from uuid import UUID, uuid4

import jax
import numpy as np
import pandas as pd

from ...design.table import as_pandas
from ...links.snapshot import described_trace
from ...runtime import Batched, run, standard_settings
from .identity import digest_of, fingerprint
from .samples import Sample, from_tables
from .scenarios import RANDOMNESS, Scenario, located

_ONLY_ITS_OWN = (
    "A seed can fix the data only if every draw comes from the arguments rng (NumPy) or key (JAX)."
)


class TableSource(Protocol):
    def draw(self, replicates: range) -> list[Sample]:
        """Each replicate's table depends on its number alone."""


@dataclass(frozen=True, eq=False)
class FixedTable:
    table: pd.DataFrame

    def draw(self, replicates: range) -> list[Sample]:
        return [Sample(self.table, {}, replicates)]


@dataclass(frozen=True, eq=False)
class WithColumns:
    """Adds columns that have one value throughout."""

    source: TableSource
    constants: dict[str, float]

    @classmethod
    def of(cls, source: TableSource, constants: dict[str, float]) -> TableSource:
        if isinstance(source, FixedTable):
            return FixedTable(source.table.assign(**constants))
        return cls(source, constants) if constants else source

    def draw(self, replicates: range) -> list[Sample]:
        samples = self.source.draw(replicates)
        return [replace(sample, shared=sample.shared.assign(**self.constants)) for sample in samples]


@dataclass(frozen=True, eq=False)
class OnHost:
    """A function of a NumPy generator, and perhaps of a JAX key too, called once for each replicate."""

    function: partial[Any]
    seed: int
    takes_key: bool

    @classmethod
    def of(cls, function: partial[Any], seed: int, takes_key: bool, what: str) -> "OnHost":
        source = cls(function, seed, takes_key)
        if digest_of(source.draw(range(2))) != digest_of(source.draw(range(2))):
            raise ValueError(f"{what} gives other data each time for the same rng. {_ONLY_ITS_OWN}")
        return source

    def draw(self, replicates: range) -> list[Sample]:
        # The function may refill one table, so no other thread may call it before that is copied.
        with _lock_of(getattr(self.function.func, "__qualname__", "")):
            made = [self._table(replicate) for replicate in replicates]
        stacked = _stacked(made)
        if stacked is None:
            return from_tables([as_pandas(table).reset_index(drop=True) for table in made], replicates)
        return [Sample.of(_rows_for(stacked), stacked, replicates)]

    def _table(self, replicate: int) -> Any:
        rng = np.random.default_rng([self.seed, replicate])
        with located(f"In replicate {replicate}"):
            if not self.takes_key:
                return _copied(self.function(rng=rng))
            with standard_settings():
                return _copied(self.function(rng=rng, key=_key(self.seed, replicate)))


@cache
def _lock_of(_name: str) -> AbstractContextManager[bool]:
    return RLock()


def _copied(table: Any) -> dict[str, np.ndarray] | pd.DataFrame:
    """A dict of equally long numeric arrays stays one, since a table for each replicate is slow."""
    if isinstance(table, Mapping):
        table = {name: np.asarray(c) if isinstance(c, jax.Array) else c for name, c in table.items()}
        numeric = all(
            type(c) is np.ndarray and c.dtype.kind in "biuf" and c.ndim == 1 for c in table.values()
        )
        if numeric and len({len(column) for column in table.values()}) == 1:
            return {name: column.copy() for name, column in table.items()}
        return as_pandas(table)  # which copies a dict's columns
    return as_pandas(table).copy()


def _stacked(made: list[Any]) -> dict[str, np.ndarray] | None:
    """If all are such dicts, of the same columns and length."""
    if not all(isinstance(table, dict) and table.keys() == made[0].keys() for table in made):
        return None
    alike = len({len(column) for table in made for column in table.values()}) == 1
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
        plain, drawn, steps = _traced(function, what)
        again, _, steps_again = _traced(function, what)
        if steps != steps_again or fingerprint(plain) != fingerprint(again):
            raise ValueError(
                f"{what} takes a JAX key, and also draws numbers that do not come from it. Those would be "
                f"the same in every replicate. {_ONLY_ITS_OWN}"
            )
        shapes = {name: np.shape(column) for name, column in (plain | drawn).items()}
        if not drawn or len(set(shapes.values())) > 1 or len(shape := shapes.popitem()[1]) != 1:
            raise ValueError(f"{what} must return columns of one length, some drawn from its key: {shapes}.")
        return cls(function, seed, pd.DataFrame(plain, range(shape[0])))

    def draw(self, replicates: range) -> list[Sample]:
        places, n = Batched(np.array(replicates), dtype=np.uint32), len(self.shared)
        columns = run(_columns, np.int64(self.seed), places, source=self, work=400 * n)
        return [Sample.of(self.shared, columns, replicates)]


def _traced(function: Callable[..., Any], what: str) -> tuple[dict[str, Any], dict[str, Any], Any]:
    """The columns that JAX has no part in, the shapes of the others, and the steps that compute those."""
    plain: dict[str, Any] = {}

    def drawn() -> dict[str, Any]:
        columns = function(key=jax.random.key(0))
        if not isinstance(columns, Mapping):
            raise ValueError(f"{what} takes a JAX key, so it must return a dict of columns.")
        for name, column in columns.items():
            if not isinstance(column, jax.core.Tracer):
                categorical = isinstance(getattr(column, "dtype", None), pd.CategoricalDtype)
                plain[name] = pd.Categorical(column).copy() if categorical else np.array(column)
        return {name: column for name, column in columns.items() if name not in plain}

    with standard_settings():
        trace, shapes = jax.make_jaxpr(drawn, return_shape=True)()
    return plain, shapes, described_trace(trace)


def _key(seed: Any, replicate: Any) -> jax.Array:
    return jax.random.fold_in(jax.random.key(seed), replicate)


def _columns(seed: Any, place: Any, *, source: OnDevice) -> dict[str, Any]:
    columns = source.function(key=_key(seed, place))
    return {name: column for name, column in columns.items() if name not in source.shared}


def source_of(given: Any, scenario: Scenario, seed: int, what: str) -> TableSource:
    """From a table, or a function of some settings and, if it is random, of `key` or `rng`."""
    given = scenario.named(given)
    if not callable(given):
        return FixedTable(as_pandas(given).copy())
    takes = [name for name in RANDOMNESS if name in inspect.signature(given).parameters]
    function = partial(given, **scenario.arguments(given, what, *takes))
    if not takes:
        return FixedTable(as_pandas(function()).copy())
    if "rng" in takes:
        return OnHost.of(function, seed, "key" in takes, what)
    return OnDevice.of(function, seed, what)
