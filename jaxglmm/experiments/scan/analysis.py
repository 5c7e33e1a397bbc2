"""A scan's tables, its choice of a point, and what it says of the link's parameters."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from ...inference import wald
from ...inference.estimates import STATUS_NAMES, Estimates
from ...inference.ratio import by_chi_square
from ...model.options import Options
from ...model.problem import Problem
from ...results.fit import Fit, estimates_of
from ..paired import paired_tests
from .batch import ScanBatch, ScanScores, linear_predictor
from .grid import LinkGrid

_GAIN_COLUMNS = ["reference", "chosen", "gain", "lower", "upper", "p_value"]


@dataclass(frozen=True, eq=False, repr=False)
class ScanAnalysis:
    """Arrays have a member for each split, then one that trains on all rows. `train` is (splits, n)."""

    batch: ScanBatch
    scores: ScanScores
    refit: bool
    train: np.ndarray
    kept: np.ndarray | None  # by the screening, (members, terms)

    @property
    def grid(self) -> LinkGrid:
        """The points that were visited."""
        return self.batch.grid

    @property
    def reference(self) -> dict[str, float]:
        """The point that the others are compared with."""
        return self.grid.values(-1)

    @property
    def status_codes(self) -> np.ndarray:
        """The `Status` of every fit that was made: one for each member, or refitted for each point too."""
        return (self.scores.status[:, :-1] if self.refit else self.scores.status[:, 0]).ravel()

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
        return self.grid.values(self.positions[-1])

    @property
    def best_ranges(self) -> pd.DataFrame:
        """The runs of the last parameter that classify the most of all rows correctly."""
        self._require_classes()
        table = self.overall
        *others, last = self.grid.names
        top = table[table.correct >= table.correct.max() - 1e-9]
        breaks = (top.index.diff() != 1) | (top[others].diff().fillna(0) != 0).any(axis=1)
        columns = {name: (name, "first") for name in others} | {"from": (last, "min"), "to": (last, "max")}
        runs = top.groupby(breaks.cumsum())
        return runs.agg(**columns, correct=("correct", "first")).reset_index(drop=True)

    @cached_property
    def chosen(self) -> pd.DataFrame:
        """For each split, the point chosen on its training rows, and the test cases that it gains."""
        if not len(self.train):
            raise ValueError("This scan has no held-out rows: pass splits=100.")
        splits = np.arange(len(self.train))
        table = self._rows(splits, self.positions[:-1])
        gain = _whole(table.test_correct - self.scores.correct[splits, -1, 1])
        table.insert(table.shape[1] - 1, "gain", gain)
        return table

    def gain(self, level: float = 0.95) -> pd.DataFrame:
        """The chosen link's held-out gain on the reference, in accuracy and in log-likelihood per case.

        Resplits overlap, so the inference is Nadeau and Bengio's. One split is tested case by case.

        Args:
            level: the intervals' confidence level.

        Returns:
            A row for each measure: both links' scores, the gain, its interval and its p-value.
        """
        splits = self.chosen.split.to_numpy() - 1
        if len(splits) == 1:
            return self._gain_on_one_split(level)
        totals = self.batch.totals[:-1]
        rows = {}
        for name, values in (("accuracy", self.scores.correct), ("loglik", self.scores.loglik)):
            mine, base = (values[splits, at, 1] / totals[:, 1] for at in (self.positions[:-1], -1))
            with np.errstate(invalid="ignore"):
                found = paired_tests(mine, base, totals[:, 1].sum() / totals[:, 0].sum(), level)
            rows[name] = np.nanmean(base), np.nanmean(mine), *found[1:5]
        return pd.DataFrame.from_dict(rows, "index", columns=_GAIN_COLUMNS)

    def probabilities(self, at: Mapping[str, float] | None = None, split: int | None = None) -> pd.DataFrame:
        """Each row's probability under the reference and under one point.

        Args:
            at: a point of the grid, such as {"m": 2.0}. The default is the chosen one.
            split: a split, counted from 1, whose test rows to take. The default is all rows.

        Returns:
            Each row's `successes`, `failures`, `p_reference` and `p_link`.
        """
        self._require_classes()
        count = len(self.train)
        if split is not None and split not in range(1, count + 1):
            raise ValueError(f"split must be one of the {count} splits, counted from 1, not {split!r}.")
        batch = self.batch
        member = count if split is None else int(split) - 1
        position = self.positions[member] if at is None else self._position(at)
        before = linear_predictor(batch.base.take([member]))[0]
        after = linear_predictor(batch.fits(np.array([member]), position))[0] if self.refit else before
        weights = batch.weights[member, int(split is not None)]
        successes, failures = batch.counts
        columns = {
            "successes": _whole(weights * successes[0]),
            "failures": _whole(weights * failures[0]),
            "p_reference": self.grid.means(-1, before),
            "p_link": self.grid.means(position, after),
        }
        return pd.DataFrame(columns, batch.base.model.index)[weights > 0]

    def changes(self, at: Mapping[str, float] | None = None, split: int | None = None) -> pd.DataFrame:
        """The rows that one point classifies otherwise than the reference does.

        Args:
            at: a point of the grid, such as {"m": 2.0}. The default is the chosen one.
            split: a split, counted from 1, whose test rows to take. The default is all rows.

        Returns:
            Those rows of `probabilities`, and which is `right`: "link", "reference" or "tie".
        """
        table = self.probabilities(at, split)
        bar = self.batch.bar
        table = table[(table.p_link > bar) != (table.p_reference > bar)]
        gain = np.where(table.p_link > bar, 1, -1) * (table.successes - table.failures)
        return table.assign(right=np.select([gain > 0, gain < 0], ["link", "reference"], "tie"))

    @cached_property
    def fit(self) -> Fit:
        """On all rows: the reference model, or refitted the one that estimates the parameters jointly."""
        if not self.refit:
            return Fit(self.batch.base.take(len(self.train)))
        # If the grid holds a better point than the usual start leads to, the search begins again from there.
        first = self._joint_fit({})
        logliks = np.nan_to_num(self.scores.loglik[-1, :, 0], nan=-np.inf)
        if not first.raw.failed[0] and first.loglik > logliks.max() - 1e-6:
            return Fit(first)
        return Fit(self._joint_fit(self.grid.values(logliks.argmax())))

    def estimate(self, level: float = 0.95) -> pd.DataFrame:
        """Estimate the grid's parameters on all rows. It needs `refit=True`.

        Args:
            level: the intervals' confidence level.

        Returns:
            Each parameter's estimate, standard error and profile interval. The limits are exact, may lie
            beyond the grid, and span every stretch of it that is good enough.
        """
        self._require_refit()
        names = list(self.grid.names)
        limits = self.fit.confint(level, "profile", names)
        inside = self.grid.points[self.scores.loglik[-1, :, 0] >= self._threshold(level)]
        if not self.grid.likelihood.family.has_scale:  # the others' intervals allow for an estimated scale
            limits["lower"] = np.minimum(limits.lower, inside.min(0, initial=np.inf))
            limits["upper"] = np.maximum(limits.upper, inside.max(0, initial=-np.inf))
        table = pd.DataFrame({"estimate": self.fit.link_params, "se": self.fit.link_se}).loc[names]
        return table.join(limits).assign(status=self.fit.status)

    def test(self) -> pd.Series:
        """Test the estimated link against the reference, on all rows. It needs `refit=True`.

        Returns:
            The likelihood ratio's `statistic`, `df` and `p_value`, and the name of the `test`.
        """
        self._require_refit()
        raw = estimates_of(self.fit, "test").raw
        gain = np.where(raw.failed, np.nan, 2 * (raw.loglik - self.scores.loglik[-1, -1, 0]))
        edges = sum(self.reference[p.name] in (p.lower, p.upper) for p in self.grid.link.free)
        found = by_chi_square(np.where(gain < 1e-6, 0.0, gain), np.array(len(self.grid.names)), edges)
        return pd.Series({name: np.asarray(value).item() for name, value in found.items()})

    def _joint_fit(self, starts: dict[str, float]) -> Estimates:
        """The fit on all rows that estimates the grid's parameters too, from these starts or their own."""
        base = self.batch.base.take(len(self.train))
        likelihood = self.grid.likelihood
        parameters = tuple(p._replace(start=starts.get(p.name, p.start)) for p in likelihood.link.parameters)
        moved = replace(likelihood, link=replace(likelihood.link, parameters=parameters))
        return base.refitted(Problem.of(replace(base.training.inputs, likelihood=moved), Options()))

    def _threshold(self, level: float) -> float:
        """The profile log-likelihood at the limits of an interval."""
        from scipy.special import chdtri

        wald.check_level(level)
        return np.fmax.reduce([self.fit.loglik, *self.scores.loglik[-1, :, 0]]) - chdtri(1, 1 - level) / 2

    def _gain_on_one_split(self, level: float) -> pd.DataFrame:
        """Test cases are independent, so their differences give the interval. Accuracy has McNemar's test."""
        from scipy.special import betainc

        table = self.probabilities(split=1)
        p = table[["p_reference", "p_link"]].to_numpy()
        counts = np.concatenate([table.successes, table.failures])
        seen = counts > 0
        counts = counts[seen]
        total = counts.sum()
        correct = np.vstack([p > self.batch.bar, p <= self.batch.bar]).astype(float)
        reference = wald.NORMAL._replace(df=np.array(total - 1.0))
        rows = {}
        with np.errstate(invalid="ignore", divide="ignore"):
            for name, values in {"accuracy": correct, "loglik": np.log(np.vstack([p, 1 - p]))}.items():
                change = np.diff(values[seen])[:, 0]
                mean = counts @ change / total
                se = np.sqrt(counts @ (change - mean) ** 2 / (total * (total - 1)))
                test = wald.table(np.array([mean]), np.array([se]), reference, level).iloc[0]
                p_value = test.p_value if change.any() else 1.0
                if name == "accuracy" and change.any():
                    fewer, more = sorted([counts @ (change > 0), counts @ (change < 0)])
                    p_value = min(2 * betainc(more, fewer + 1, 0.5), 1.0)
                rows[name] = *(counts @ values[seen] / total), mean, test.lower, test.upper, p_value
        return pd.DataFrame.from_dict(rows, "index", columns=_GAIN_COLUMNS)

    @property
    def _size(self) -> int:
        return len(self.grid.points) - 1

    @cached_property
    def _cutoffs(self) -> np.ndarray:
        """For each point, the reference link's cutoff that classifies a frozen linear predictor alike."""
        return self.grid.means(-1, self.batch.crossings).round(10)

    def _rows(self, members: np.ndarray, points: np.ndarray) -> pd.DataFrame:
        """The table's rows for these pairs. The member -1 trained on all rows, and has no test columns."""
        held_out = members[0] >= 0
        columns = {"split": members + 1} if held_out else {}
        columns.update(zip(self.grid.names, self.grid.points[points].T, strict=True))
        for k, prefix in enumerate(["", "test_"] if held_out else [""]):
            if self.batch.classifies:
                correct = self.scores.correct[members, points, k]
                columns[f"{prefix}correct"] = _whole(correct)
                columns[f"{prefix}accuracy"] = correct / self.batch.totals[members, k]
            columns[f"{prefix}loglik"] = self.scores.loglik[members, points, k]
        if not self.refit:
            columns["cutoff"] = self._cutoffs[points]
        columns["status"] = pd.Categorical.from_codes(self.scores.status[members, points], STATUS_NAMES)
        return pd.DataFrame(columns)

    def _position(self, at: object) -> int:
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


def _whole(values: ArrayLike) -> np.ndarray:
    """Counts as integers, unless weights or a failed fit make them otherwise."""
    values = np.asarray(values, float)
    return values.astype(int) if (values == np.rint(values)).all() else values
