"""The result of `scan_link`."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from ...core.scan import TIE
from ...inference.estimates import STATUS_NAMES
from ...inference.ratio import by_chi_square
from ...io.report import Report, Tabled
from ...plots import scan as plots
from ...plots.links import curves
from ...results.fit import Fit
from ..paired import paired_tests
from . import profile as scan_profile
from . import summary as scan_summary
from .batch import ScanBatch, ScanScores, linear_predictor
from .grid import LinkGrid

if TYPE_CHECKING:
    from matplotlib.axes import Axes


@dataclass(frozen=True, eq=False, repr=False)
class Scan(Tabled):
    """Arrays have a member for each split, then one that trains on all rows. `train` is (splits, n)."""

    batch: ScanBatch
    scores: ScanScores
    refit: bool
    train: np.ndarray
    kept: np.ndarray | None  # by the screening, (members, terms)

    @property
    def grid(self) -> LinkGrid:
        return self.batch.grid

    @property
    def reference(self) -> dict[str, float]:
        """The point that the others are compared with."""
        return dict(zip(self.grid.names, self.grid.points[-1].tolist(), strict=True))

    @staticmethod
    def status_names(codes: np.ndarray) -> np.ndarray:
        return STATUS_NAMES[codes]

    @cached_property
    def table(self) -> pd.DataFrame:
        """A row for each point, and for each split if any. `correct` and `loglik` are of training."""
        if not len(self.train):
            return self.overall
        splits, points = np.divmod(np.arange(len(self.train) * self._size), self._size)
        return self._rows(splits, points)

    @cached_property
    def overall(self) -> pd.DataFrame:
        """A row for each point, trained and scored on all rows."""
        return self._rows(np.full(self._size, -1), np.arange(self._size))

    @property
    def coef(self) -> pd.DataFrame:
        """The coefficients on all rows at each point."""
        index = self.overall.set_index(list(self.grid.names)).index
        return pd.DataFrame(self.scores.coef[-1, :-1], index, self.batch.base.columns)

    @property
    def screened(self) -> pd.DataFrame:
        """Whether the screening kept each term, on each split and on "all" rows."""
        if self.kept is None or self.batch.base.spec is None:
            raise ValueError("This scan has no screening: pass screen=0.05.")
        index = pd.Index([*range(1, len(self.kept)), "all"], name="split")
        return pd.DataFrame(self.kept, index, [term.label for term in self.batch.base.spec.terms])

    @cached_property
    def positions(self) -> np.ndarray:
        """Each member's choice from its training rows: the most correct, or refitted the likeliest."""
        return self.grid.best((self.scores.loglik if self.refit else self.scores.correct)[..., 0])

    @property
    def best(self) -> dict[str, float]:
        """The point chosen on all rows."""
        return dict(zip(self.grid.names, self.grid.points[self.positions[-1]].tolist(), strict=True))

    @property
    def best_ranges(self) -> pd.DataFrame:
        """The runs of the last parameter that classify the most of all rows correctly."""
        self._require_classes()
        table, (*others, last) = self.overall, self.grid.names
        top = table[table.correct >= table.correct.max() - 1e-9]
        breaks = (top.index.diff() != 1) | (top[others].diff().fillna(0) != 0).any(axis=1)
        columns = {name: (name, "first") for name in others} | {"from": (last, "min"), "to": (last, "max")}
        return (
            top.groupby(breaks.cumsum()).agg(**columns, correct=("correct", "first")).reset_index(drop=True)
        )

    @cached_property
    def chosen(self) -> pd.DataFrame:
        """For each split, the point chosen on its training rows, and the test cases that it gains."""
        if not len(self.train):
            raise ValueError("This scan has no held-out rows: pass splits=100.")
        splits = np.arange(len(self.train))
        table = self._rows(splits, self.positions[:-1])
        table.insert(
            table.shape[1] - 1, "gain", _whole(table.test_correct - self.scores.correct[splits, -1, 1])
        )
        return table

    def gain(self, level: float = 0.95) -> pd.DataFrame:
        """The chosen link's held-out gain on the reference, in accuracy and in log-likelihood per case.

        Resplits overlap, so the inference is Nadeau and Bengio's. One split is tested case by case.
        """
        splits, totals = self.chosen.split.to_numpy() - 1, self.batch.totals[:-1]
        if len(splits) == 1:
            return scan_profile.gain_on_one_split(self, level)
        rows = {}
        for name, values in (("accuracy", self.scores.correct), ("loglik", self.scores.loglik)):
            mine, base = (values[splits, at, 1] / totals[:, 1] for at in (self.positions[:-1], -1))
            with np.errstate(invalid="ignore"):
                found = paired_tests(mine, base, totals[:, 1].sum() / totals[:, 0].sum(), level)
            rows[name] = np.nanmean(base), np.nanmean(mine), *found[1:5]
        return pd.DataFrame.from_dict(rows, "index", columns=scan_profile.GAIN_COLUMNS)

    def probabilities(self, at: Mapping[str, float] | None = None, split: int | None = None) -> pd.DataFrame:
        """Each row's probability under the reference and under a point, by default the chosen one.

        With a `split` (counted from 1), these are its test rows.
        """
        self._require_classes()
        if split is not None and split not in range(1, len(self.train) + 1):
            raise ValueError(
                f"split must be one of the {len(self.train)} splits, counted from 1, not {split!r}."
            )
        batch, member = self.batch, len(self.train) if split is None else int(split) - 1
        position = self.positions[member] if at is None else self._position(at)
        before = linear_predictor(batch.base.take([member]))[0]
        after = linear_predictor(batch.fits(np.array([member]), position))[0] if self.refit else before
        counts = np.stack([batch.inputs.y[0], batch.trials[0] - batch.inputs.y[0]])
        weights = batch.weights[member, int(split is not None)]
        table = pd.DataFrame(
            {
                "successes": _whole(weights * counts[0]),
                "failures": _whole(weights * counts[1]),
                "p_reference": self.grid.means(-1, before),
                "p_link": self.grid.means(position, after),
            },
            batch.base.model.index,
        )
        return table[weights > 0]

    def changes(self, at: Mapping[str, float] | None = None, split: int | None = None) -> pd.DataFrame:
        """The rows of `probabilities` that change class, and which is right: "link" or "reference"."""
        table, bar = self.probabilities(at, split), self.batch.cutoff * (1 + TIE)
        table = table[(table.p_link > bar) != (table.p_reference > bar)]
        gain = np.where(table.p_link > bar, 1, -1) * (table.successes - table.failures)
        return table.assign(right=np.select([gain > 0, gain < 0], ["link", "reference"], "tie"))

    @cached_property
    def fit(self) -> Fit:
        """On all rows: the reference model, or refitted the one that estimates the parameters jointly."""
        if self.refit:
            return Fit(scan_profile.joint_fit(self))
        return Fit(self.batch.base.take(len(self.train)))

    def estimate(self, level: float = 0.95) -> pd.DataFrame:
        """Each parameter's estimate, standard error and profile interval, on all rows."""
        self._require_refit()
        return scan_profile.estimate(self, level)

    def test(self) -> pd.Series:
        """The likelihood-ratio test of the estimated link against the reference, on all rows."""
        self._require_refit()
        gain = (
            np.nan
            if self.fit._estimates.raw.failed[0]
            else 2 * (self.fit.loglik - self.scores.loglik[-1, -1, 0])
        )
        edges = sum(self.reference[p.name] in (p.lower, p.upper) for p in self.grid.link.free)
        found = by_chi_square(np.where(gain < 1e-6, 0.0, gain), np.array(len(self.grid.names)), edges)
        return pd.Series({name: np.asarray(value).item() for name, value in found.items()})

    def summary(self) -> Report:
        return scan_summary.report(self)

    def plot_accuracy(self, ax: "Axes | None" = None) -> "Axes":
        """Against the parameter: on all rows, or the mean over splits on their training and test rows."""
        self._require_classes()
        if not len(self.train):
            return self._plot(self.overall, {"accuracy": "All rows"}, "Accuracy", ax)
        return self._plot(
            self.table, {"accuracy": "Training rows", "test_accuracy": "Test rows"}, "Mean accuracy", ax
        )

    def plot_likelihood(self, ax: "Axes | None" = None, level: float = 0.95) -> "Axes":
        """On all rows. Refitted, this is the profile likelihood, with the height that bounds the interval."""
        label = "Profile log-likelihood" if self.refit else "Log-likelihood, coefficients frozen"
        ax = self._plot(self.overall, {"loglik": "All rows"}, label, ax)
        if self.refit and len(self.grid.names) == 1:
            plots.threshold(ax, scan_profile.threshold(self, level), f"{100 * level:g}% interval")
        return ax

    def plot_links(self, ax: "Axes | None" = None) -> "Axes":
        """The curves at the reference, at the chosen point and at the ends of the grid."""
        positions = {self.grid.label(k): k for k in (0, -1, self.positions[-1], -2)}
        return curves({label: self.grid.at(k).link for label, k in positions.items()}, ax)

    def _plot(self, table: pd.DataFrame, series: dict[str, str], label: str, ax: "Axes | None") -> "Axes":
        means = table.groupby(list(self.grid.names))[list(series)].mean().rename(columns=series)
        return plots.against_grid(
            means, ax, ylabel=label, reference=self.reference, baseline=self.grid.baseline
        )

    @property
    def _size(self) -> int:
        return len(self.grid.points) - 1

    @cached_property
    def _cutoffs(self) -> np.ndarray:
        """For each point, the reference link's cutoff that classifies a frozen linear predictor alike."""
        return self.grid.means(-1, self.batch.crossings).round(10)

    def _rows(self, members: np.ndarray, points: np.ndarray) -> pd.DataFrame:
        held_out, columns = bool(members[0] >= 0), list[tuple[str, Any]]()
        columns += [("split", members + 1)] * held_out
        columns += zip(self.grid.names, self.grid.points[points].T, strict=True)
        for k, prefix in enumerate(("", "test_")[: 1 + held_out]):
            if self.batch.classifies:
                correct = self.scores.correct[members, points, k]
                columns += [(f"{prefix}correct", _whole(correct))]
                columns += [(f"{prefix}accuracy", correct / self.batch.totals[members, k])]
            columns += [(f"{prefix}loglik", self.scores.loglik[members, points, k])]
        if not self.refit:
            columns += [("cutoff", self._cutoffs[points])]
        statuses = pd.Categorical.from_codes(self.scores.status[members, points], STATUS_NAMES)
        return pd.DataFrame(dict(columns) | {"status": statuses})

    def _position(self, at: Any) -> int:
        if isinstance(at, Mapping) and set(at) == set(self.grid.names):
            same = np.isclose(self.grid.points, [at[name] for name in self.grid.names], 1e-9, 1e-12).all(1)
            if same.any():
                return int(same.argmax())
        raise ValueError(f"at must be a point of the grid, such as {self.best}, not {at!r}.")

    def _require_classes(self) -> None:
        if not self.batch.classifies:
            raise ValueError("Only a binomial model without random effects is classified here.")

    def _require_refit(self) -> None:
        if not self.refit:
            raise ValueError("Frozen coefficients give no profile likelihood: pass refit=True.")


def _whole(values: Any) -> np.ndarray:
    """Counts as integers, unless weights or a failed fit make them otherwise."""
    values = np.asarray(values, float)
    return values.astype(int) if (values == np.rint(values)).all() else values
