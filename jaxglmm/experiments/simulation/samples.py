"""Many replicates' tables at once, and their design arrays."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from ...design import Frame, SharedCoding, Spec
from ...design.factors import TRUTH_LEVELS
from ...design.formula import Formula, read_formula
from ...design.table import TableLike
from ...model.inputs import factors_of

# A model's arrays by name, and its grouping "factors", each with an axis for the replicates.
Batches: TypeAlias = dict[str, Any]


@dataclass(frozen=True, eq=False)
class Sample:
    """Consecutive replicates of equal length: the columns they share, and arrays (B, n) for the others."""

    shared: pd.DataFrame
    varying: dict[str, np.ndarray]
    replicates: range

    @classmethod
    def of(cls, shared: pd.DataFrame, columns: Mapping[str, np.ndarray], replicates: range) -> "Sample":
        """Columns that turn out to be the same in all replicates are shared."""
        same = {name: a[0] for name, a in columns.items() if (a[-1] == a[0]).all() and (a == a[0]).all()}
        varying = {name: array for name, array in columns.items() if name not in same}
        return cls(shared.assign(**same), varying, replicates)

    def __len__(self) -> int:
        return len(self.replicates)

    def take(self, replicates: range) -> "Sample":
        at = slice(replicates.start - self.replicates.start, replicates.stop - self.replicates.start)
        return Sample(self.shared, {name: array[at] for name, array in self.varying.items()}, replicates)

    def singles(self) -> list["Sample"]:
        return [self.take(range(replicate, replicate + 1)) for replicate in self.replicates]

    def with_columns(self, columns: Mapping[str, np.ndarray]) -> "Sample":
        shared = self.shared.drop(columns=list(columns), errors="ignore")
        return replace(self, shared=shared, varying=self.varying | dict(columns))

    @cached_property
    def first(self) -> pd.DataFrame:
        """The first replicate's table."""
        if not self.varying:
            return self.shared
        own = pd.DataFrame({name: array[0] for name, array in self.varying.items()}, self.shared.index)
        return pd.concat([self.shared, own], axis=1)

    def varies(self, names: Iterable[str | None]) -> bool:
        """Whether any of these columns differs between the replicates."""
        return len(self) > 1 and any(name in self.varying for name in names)

    def long(self) -> TableLike:
        """All the replicates' rows as one table."""
        rows = np.tile(np.arange(len(self.shared)), len(self))
        repeated = {name: column.array.take(rows) for name, column in self.shared.items()}
        return repeated | {name: array.ravel() for name, array in self.varying.items()}


def from_tables(tables: Sequence[pd.DataFrame], replicates: range) -> list[Sample]:
    """One sample if the tables differ in numbers only, and else one for each."""
    first = tables[0]
    if all(table.shape == first.shape and table.columns.equals(first.columns) for table in tables):
        names = [
            name for name, kind in first.dtypes.items() if isinstance(kind, np.dtype) and kind.kind in "biuf"
        ]
        shared = first.drop(columns=names)
        if all(table[name].equals(column) for name, column in shared.items() for table in tables):
            numeric = {name: np.stack([table[name].to_numpy() for table in tables]) for name in names}
            if all(array.dtype.kind in "biuf" for array in numeric.values()):
                return [Sample.of(shared, numeric, replicates)]
    return [Sample(table, {}, range(r, r + 1)) for r, table in zip(replicates, tables, strict=True)]


def parsed(spec: Spec) -> Formula:
    """The formula's parts, with its dot filled in."""
    return read_formula(spec.formula, spec.dot)


def written_out(spec: Spec) -> str:
    """The formula with the terms that its dot stood for."""
    return spec.with_terms(term.label for term in spec.terms) if spec.dot else spec.formula


def learns(spec: Spec, shared: SharedCoding, sample: Sample) -> bool:
    """Whether knots, scalings or levels that are not `shared` would differ between the replicates."""
    formula = parsed(spec)
    own = set(spec.learned) - set(shared.learned)
    for node in (formula.response, *formula.offsets, *formula.variables.values()):
        coding = spec.codings.get(node.text, 1)
        settled = isinstance(coding, int) or coding in (TRUTH_LEVELS, shared.levels.get(node.text))
        if sample.varies(node.names()) and (not settled or any(key in node.text for key in own)):
            return True
    return False


def tables_of(samples: Sequence[Sample]) -> list[pd.DataFrame]:
    return [single.first for sample in samples for single in sample.singles()]


def arrays_of(frame: Frame, sample: Sample, apply: Callable[[TableLike], Frame]) -> Batches:
    """The arrays of the first replicate's `frame` that vary, with a batch axis. The groups must not vary."""
    spec = frame.spec
    formula = parsed(spec)
    sources: dict[str, Sequence[str | None]] = {
        "X": formula.fixed.names,
        "y": formula.response_names,
        "trials": formula.response_names,
        "weights": [spec.weights_column],
        "offset": [spec.offset_column, *(name for node in formula.offsets for name in node.names())],
        "random": formula.effect_names,
    }
    moving = [name for name in sources if sample.varies(sources[name]) and getattr(frame, name) is not None]
    if not moving:
        return {}
    if moving == ["y"] and formula.response.kind == "name":
        return {"y": sample.varying[formula.response_names[0]]}
    whole = apply(sample.long())
    if whole.n_dropped:
        raise ValueError("Some rows have missing values.")

    def by_replicate(array: np.ndarray) -> np.ndarray:
        return array.reshape(len(sample), len(sample.shared), *array.shape[1:])

    arrays: Batches = {name: by_replicate(getattr(whole, name)) for name in moving if name != "random"}
    if "random" in moving:
        pairs = zip(factors_of(frame), whole.random, strict=True)
        arrays["factors"] = tuple(replace(factor, Z=by_replicate(own.Z)) for factor, own in pairs)
    if "trials" in arrays and (arrays["trials"] == frame.trials).all():
        del arrays["trials"]
    return arrays
