"""The result of `fit_many`."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ...inference import degrees, wald
from ...inference.estimates import FACTS, Estimates
from ...io.report import Report, Reported
from ...model import messages
from ...results.fit import Fit


class FittedMembers(NamedTuple):
    """Some members with their fit, which is a batch if they share a design, or why one has none."""

    names: Sequence[Any]
    fit: Estimates | ValueError


class Fits(Reported, Mapping[Any, Fit]):
    """Each valid member's fit, by name. `errors` says why the others have none."""

    def __init__(
        self,
        names: list[Any],
        parts: list[FittedMembers],
        relabel: Callable[[Any, Estimates], Estimates] | None,
    ) -> None:
        self._parts, self._relabel = [part for part in parts if isinstance(part.fit, Estimates)], relabel
        self._order = {name: place for place, name in enumerate(names)}
        found = {name: (part.fit, at) for part in parts for at, name in enumerate(part.names)}
        self._members: dict[Any, Any] = {n: found[n] for n in names if isinstance(found[n][0], Estimates)}
        self.errors = {name: str(found[name][0]) for name in names if name not in self._members}

    def __getitem__(self, name: Any) -> Fit:
        if name in self.errors:
            raise KeyError(f"{name!r} has no fit: {self.errors[name]}")
        fit, at = self._members[name]
        return Fit(self._relabel(name, fit.take(at)) if fit.batched and self._relabel else fit)

    def __iter__(self) -> Iterator[Any]:
        return iter(self._members)

    def __len__(self) -> int:
        return len(self._members)

    def _labels(self, places: Any) -> pd.Index:
        return pd.Index(list(self._order), name="member", tupleize_cols=False)[places]

    def _joined(self, columns_of: Callable[[Any], dict[str, Any]]) -> pd.DataFrame:
        """The parts' arrays (members, rows) as one table, in the members' order and indexed by it."""
        found: dict[str, list[np.ndarray]] = defaultdict(list)
        for part in self._parts:
            columns = columns_of(part.fit) | {"place": [[self._order[name]] for name in part.names]}
            for name, values in zip(columns, np.broadcast_arrays(*columns.values()), strict=True):
                found[name].append(values.ravel())
        joined = {name: np.concatenate(parts) for name, parts in found.items()}
        places = joined.pop("place")
        return pd.DataFrame(joined, places).sort_index(kind="stable")

    def to_frame(self, level: float = 0.95) -> pd.DataFrame:
        """The coefficient table: a row for each valid member and term."""
        table = self._joined(
            lambda fit: (
                {
                    "term": np.array(fit.columns, object),
                    "coef": fit.raw.coef,
                    "se": fit.raw.se,
                }
                | degrees.of_coefficients(fit)._asdict()
                | _by_member(fit, ["status"])
            )
        )
        reference = wald.Reference(*(table[name].to_numpy() for name in wald.Reference._fields))
        tests = wald.table(table["coef"].to_numpy(), table["se"].to_numpy(), reference, level)
        tests.insert(0, "term", table["term"].array)
        return tests.assign(status=table["status"].array).set_axis(self._labels(table.index)).reset_index()

    def criteria(self) -> pd.DataFrame:
        """A row for every member. One without a fit has the status "invalid", and an `error`."""
        table = (
            self._joined(partial(_by_member, names=FACTS))
            .reindex(range(len(self._order)))
            .set_axis(self._labels(slice(None)))
        )
        errors = [self.errors.get(name, "") for name in self._order]
        return table.fillna({"status": "invalid"}).assign(error=errors)

    @property
    def status(self) -> pd.Series:
        members = (self._members.get(name) for name in self._order)
        of_fits = {id(part.fit): np.atleast_1d(part.fit.status) for part in self._parts}  # type: ignore[union-attr]
        values = [of_fits[id(member[0])][member[1]] if member else "invalid" for member in members]
        return pd.Series(values, self._labels(slice(None)), name="status")

    @property
    def coef(self) -> pd.DataFrame:
        """A row for each valid member. NaN where it lacks a term."""
        table = self._joined(lambda fit: {"term": np.array(fit.columns, object), "coef": fit.raw.coef})
        places = sorted(self._order[name] for name in self)
        wide = table.pivot(columns="term", values="coef").reindex(
            index=places, columns=table["term"].unique()
        )
        return wide.rename_axis(columns=None).set_axis(self._labels(places))

    def summary(self) -> Report:
        coef = self.coef.replace([np.inf, -np.inf], np.nan)
        spread = coef.describe().T[["min", "25%", "50%", "75%", "max"]]
        invalid = {str(name): error for name, error in list(self.errors.items())[:10]}
        facts = {"Status": messages.counts(self.status.to_numpy())}
        sections: list[Any] = [
            facts,
            ("Finite estimates", spread),
            "Invalid members:" * bool(invalid),
            invalid,
        ]
        return Report(f"Fits of {len(self._order):,} members", sections)


def _by_member(fit: Estimates, names: Sequence[str]) -> dict[str, np.ndarray]:
    return {name: np.reshape(getattr(fit, name), (-1, 1)) for name in names}
