"""Tables for a run of replicates: from one fixed table, or from a user's JAX or NumPy function."""

import inspect
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from functools import cache, partial
from threading import RLock
from typing import Protocol
from uuid import UUID, uuid4

import jax
import numpy as np
import pandas as pd
from jax.typing import ArrayLike

from ...design.table import TableLike, as_pandas
from ...links.snapshot import described_trace
from ...runtime import Batched, PyTree, run, standard_settings
from .identity import digest_of, fingerprint
from .samples import Sample, from_tables
from .scenarios import RANDOMNESS, Given, Scenario, located

_ONLY_ITS_OWN = "A seed can fix the data only if every draw comes from its rng (NumPy) or key (JAX)."


class TableSource(Protocol):
    def draw(self, replicates: range) -> list[Sample]:
        """Each replicate's table depends on its number alone."""


@dataclass(frozen=True, eq=False)
class FixedTable:
    """The same table in every replicate."""

    table: pd.DataFrame

    def draw(self, replicates: range) -> list[Sample]:
        return [Sample(self.table, {}, replicates)]


@dataclass(frozen=True, eq=False)
class OnHost:
    """A function of a NumPy generator, and perhaps of a JAX key too, called once for each replicate."""

    function: partial[TableLike]
    seed: int
    takes_key: bool

    def draw(self, replicates: range) -> list[Sample]:
        # The function may refill one table, so no other thread may call it before that is copied.
        with _lock_of(getattr(self.function.func, "__qualname__", "")):
            made = [self._table(replicate) for replicate in replicates]
        are_dicts = all(isinstance(table, dict) and table.keys() == made[0].keys() for table in made)
        lengths = {len(column) for table in made for column in table.values()} if are_dicts else ()
        if len(lengths) != 1:
            return from_tables([as_pandas(table).reset_index(drop=True) for table in made], replicates)
        stacked = {name: np.stack([table[name] for table in made]) for name in made[0]}
        return [Sample.of(pd.DataFrame(index=range(*lengths)), stacked, replicates)]

    def _table(self, replicate: int) -> TableLike:
        rng = np.random.default_rng([self.seed, replicate])
        with located(f"In replicate {replicate}"):
            if not self.takes_key:
                return _copied(self.function(rng=rng))
            with standard_settings():
                return _copied(self.function(rng=rng, key=_key(self.seed, replicate)))


@cache
def _lock_of(_name: str) -> AbstractContextManager[bool]:
    return RLock()


def _copied(table: TableLike) -> dict[str, np.ndarray] | pd.DataFrame:
    """A dict of equally long numeric arrays stays one, since a DataFrame for each replicate is slow."""
    if not isinstance(table, Mapping):
        return as_pandas(table).copy()
    table = {name: np.asarray(c) if isinstance(c, jax.Array) else c for name, c in table.items()}
    numeric = all(type(c) is np.ndarray and c.dtype.kind in "biuf" and c.ndim == 1 for c in table.values())
    if numeric and len({len(column) for column in table.values()}) == 1:
        return {name: column.copy() for name, column in table.items()}
    return as_pandas(table)  # which copies a dict's columns


@dataclass(frozen=True)
class OnDevice:
    """A function of a JAX key. Its token keys the compiled code, in this process and on any worker."""

    function: Callable[..., TableLike] = field(compare=False)
    seed: int = field(compare=False)
    shared: pd.DataFrame = field(compare=False)  # the columns that JAX has no part in
    token: UUID = field(default_factory=uuid4)

    @classmethod
    def of(cls, function: Callable[..., TableLike], seed: int, what: str) -> "OnDevice":
        plain, drawn, steps = _traced(function, what)
        again, _, steps_again = _traced(function, what)
        if steps != steps_again or fingerprint(plain) != fingerprint(again):
            raise ValueError(
                f"{what} takes a JAX key, and also draws numbers that do not come from it. Those would be "
                f"the same in every replicate. {_ONLY_ITS_OWN}"
            )
        shapes = {name: np.shape(column) for name, column in (plain | drawn).items()}
        shape, *others = set(shapes.values()) or [()]
        if not drawn or others or len(shape) != 1:
            raise ValueError(f"{what} must return columns of one length, some drawn from its key: {shapes}.")
        return cls(function, seed, pd.DataFrame(plain, range(*shape)))

    def draw(self, replicates: range) -> list[Sample]:
        places = Batched(np.array(replicates), dtype=np.uint32)
        columns = run(_columns, np.int64(self.seed), places, source=self, work=400 * len(self.shared))
        return [Sample.of(self.shared, columns, replicates)]


def _traced(function: Callable[..., TableLike], what: str) -> tuple[dict[str, ArrayLike], PyTree, PyTree]:
    """The columns that JAX has no part in, the shapes of the others, and the steps that compute those."""
    plain: dict[str, ArrayLike] = {}

    def drawn() -> dict[str, jax.Array]:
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


def _key(seed: int | jax.Array, replicate: int | jax.Array) -> jax.Array:
    return jax.random.fold_in(jax.random.key(seed), replicate)


def _columns(seed: jax.Array, place: jax.Array, *, source: OnDevice) -> dict[str, jax.Array]:
    """The kernel that draws one replicate's columns."""
    columns = source.function(key=_key(seed, place))
    return {name: column for name, column in columns.items() if name not in source.shared}


def source_of(given: Given, scenario: Scenario, seed: int, what: str) -> TableSource:
    """From a table, or a function of some settings and, if it is random, of `key` or `rng`."""
    given = scenario.named(given)
    if not callable(given):
        return FixedTable(as_pandas(given).copy())
    takes = [name for name in RANDOMNESS if name in inspect.signature(given).parameters]
    function = partial(given, **scenario.arguments(given, what, *takes))
    if not takes:
        return FixedTable(as_pandas(function()).copy())
    if "rng" not in takes:
        return OnDevice.of(function, seed, what)
    source = OnHost(function, seed, "key" in takes)
    if digest_of(source.draw(range(2))) != digest_of(source.draw(range(2))):
        raise ValueError(f"{what} gives other data each time for the same rng. {_ONLY_ITS_OWN}")
    return source
