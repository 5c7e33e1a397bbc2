"""The result of `fit_many`."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from functools import cached_property

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from ...inference import degrees, wald
from ...inference.estimates import FACTS, Estimates
from ...io.report import Report, Reported, Section
from ...model import messages
from ...results.fit import Fit
from .problems import FittedMembers, FrameOf, ready_to_test

_Columns = Callable[..., Mapping[str, ArrayLike]]  # a fit's arrays (members, rows), by name


class Fits(Reported, Mapping[Hashable, Fit]):
    """A mapping from each valid member's name to its fit.

    Attributes:
        errors: Why each of the other members has no fit, by name.
    """

    def __init__(self, names: list[Hashable], parts: list[FittedMembers], frame_of: FrameOf | None) -> None:
        self._order = {name: place for place, name in enumerate(names)}
        self._labels = pd.Index(names, name="member", tupleize_cols=False)
        self._frame_of = frame_of
        self._parts = [(own, fit) for own, fit in parts if isinstance(fit, Estimates)]
        self._members = {
            name: (part, at) for part, (own, _) in enumerate(self._parts) for at, name in enumerate(own)
        }
        refusals = {own[0]: str(error) for own, error in parts if isinstance(error, ValueError)}
        self.errors = {name: refusals[name] for name in names if name in refusals}

    def __getitem__(self, name: Hashable) -> Fit:
        if name in self.errors:
            raise KeyError(f"{name!r} has no fit: {self.errors[name]}")
        part, at = self._members[name]
        fit = self._tested[part][1]  # whoever reads one member is likely to test them all
        assert isinstance(fit, Estimates)
        if fit.batched and self._frame_of:
            frame = self._frame_of(name)
            fit = fit.take(at).with_model(spec=frame.spec, frame=frame)
        return Fit(fit)

    def __iter__(self) -> Iterator[Hashable]:
        return (name for name in self._order if name in self._members)

    def __len__(self) -> int:
        return len(self._members)

    def _joined(self, parts: Sequence[FittedMembers], columns_of: _Columns) -> pd.DataFrame:
        """The parts' columns as one table, sorted and indexed by the members' places."""
        found = defaultdict(list)
        for names, fit in parts:
            columns = {**columns_of(fit), "place": [[self._order[name]] for name in names]}
            for name, values in zip(columns, np.broadcast_arrays(*columns.values()), strict=True):
                found[name].append(values.ravel())
        joined = {name: np.concatenate(arrays) for name, arrays in found.items()}
        return pd.DataFrame(joined).set_index("place").sort_index(kind="stable")

    def _facts(self, *names: str) -> pd.DataFrame:
        """These attributes of the fits, in a row for every member."""
        table = self._joined(self._parts, lambda fit: {name: _by_member(fit, name) for name in names})
        return table.reindex(range(len(self._order))).set_axis(self._labels).fillna({"status": "invalid"})

    @cached_property
    def _tested(self) -> list[FittedMembers]:
        names, fits = zip(*self._parts, strict=True)
        return list(zip(names, ready_to_test(fits), strict=True))

    def to_frame(self, level: float = 0.95) -> pd.DataFrame:
        """The coefficient table.

        Args:
            level: The confidence level of the intervals.

        Returns:
            A row for each valid member and term, with its estimate, test, interval and the fit's status.
        """
        table = self._joined(self._tested, _tested_coefficients)
        coef, se, df, inflation = table[["coef", "se", "df", "inflation"]].to_numpy().T
        tests = wald.table(coef, se, wald.Reference(df, inflation), level)
        tests.insert(0, "term", table["term"].array)
        return tests.assign(status=table["status"].array).set_axis(self._labels[table.index]).reset_index()

    def criteria(self) -> pd.DataFrame:
        """Each fit's status, size, log-likelihood and information criteria.

        Returns:
            A row for every member. One without a fit has the status "invalid", and an `error`.
        """
        return self._facts(*FACTS).assign(error=[self.errors.get(name, "") for name in self._order])

    @property
    def status(self) -> pd.Series:
        """Every member's status, which is "invalid" for one without a fit."""
        return self._facts("status")["status"]

    @property
    def coef(self) -> pd.DataFrame:
        """A row for each valid member. NaN where it lacks a term."""
        table = self._joined(self._parts, _coefficients)
        places = [self._order[name] for name in self]
        wide = table.pivot(columns="term", values="coef").reindex(places, columns=table["term"].unique())
        return wide.rename_axis(columns=None).set_axis(self._labels[places])

    def summary(self) -> Report:
        """The counts of the statuses, the spread of each coefficient, and the first few errors.

        Returns:
            Text that also shows as HTML in a notebook.
        """
        finite = self.coef.replace([np.inf, -np.inf], np.nan)
        spread = finite.describe().T[["min", "25%", "50%", "75%", "max"]]
        sections: list[Section] = [
            {"Status": messages.counts(self.status.to_numpy())},
            ("Finite estimates", spread),
        ]
        if self.errors:
            sections += [
                "Invalid members:",
                {str(name): self.errors[name] for name in list(self.errors)[:10]},
            ]
        return Report(f"Fits of {len(self._order):,} members", sections)


def _by_member(fit: Estimates, name: str) -> np.ndarray:
    return np.reshape(getattr(fit, name), (-1, 1))


def _coefficients(fit: Estimates) -> dict[str, np.ndarray]:
    return {"term": np.array(fit.columns, object), "coef": fit.raw.coef}


def _tested_coefficients(fit: Estimates) -> dict[str, np.ndarray]:
    reference = degrees.of_coefficients(fit)._asdict()
    return _coefficients(fit) | reference | {"se": fit.raw.se, "status": _by_member(fit, "status")}
