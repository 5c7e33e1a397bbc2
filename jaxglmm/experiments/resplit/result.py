"""The result of `resplit`."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from itertools import combinations
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from ...design.factors import listing
from ...io.report import Report, Section, Tabled, p_value
from ...model import messages
from ...model.checks import require_choice
from ...plots import lasso as lasso_plots
from ...plots import resplit as plots
from ...results.fit import Fit
from ...results.summary import row_facts
from ...selection.lasso import LassoFit
from ...selection.methods import MethodFit
from ...selection.stepwise.result import Selections
from ..paired import Paired, paired_tests

if TYPE_CHECKING:
    from matplotlib.axes import Axes

METRICS = ("error", "auc", "sensitivity", "specificity")
_ARM = ["method", "covariates"]


@dataclass(frozen=True, eq=False, repr=False)
class Resplits(Tabled):
    """What `resplit` found.

    Attributes:
        table: a row for each method, covariate set and split. A comparator's `covariates` is empty.
        splits: the labels (splits, rows kept): 0 for a test row, and else its fold.
        index: the table's labels of the rows kept.
        n_dropped: how many rows were left out for a missing value.
    """

    table: pd.DataFrame
    splits: np.ndarray
    index: pd.Index
    n_dropped: int
    fitted: Mapping[tuple[str, str], MethodFit]

    @property
    def means(self) -> pd.DataFrame:
        """The test scores' means over the splits, and the mean number of terms."""
        return self.table.groupby(_ARM, sort=False)[[*METRICS, "terms"]].mean()

    def scores(self, metric: str = "auc") -> pd.DataFrame:
        """One test score of every method.

        Args:
            metric: "error", "auc", "sensitivity" or "specificity".

        Returns:
            A row for each split, and a column for each method and covariate set.
        """
        require_choice("metric", metric, *METRICS)
        arms = self.table.set_index("split").groupby(_ARM, sort=False)[metric]
        return pd.DataFrame({self._label(*arm): values for arm, values in arms})

    def compare(self, metric: str = "auc", level: float = 0.95) -> pd.DataFrame:
        """Paired tests of every two columns of `scores`.

        Args:
            metric: "error", "auc", "sensitivity" or "specificity".
            level: the intervals' confidence level.

        Returns:
            A row for each pair. Trust `p_corrected`: the other p-values ignore that resplits overlap.
        """
        scores = self.scores(metric)
        held_out = np.mean(self.splits == 0)
        ratio = held_out / (1 - held_out)
        rows = [(a, b, *paired_tests(scores[a], scores[b], ratio, level)) for a, b in combinations(scores, 2)]
        return pd.DataFrame(rows, columns=["first", "second", *Paired._fields])

    @property
    def frequency(self) -> pd.DataFrame:
        """The share of splits that selected each term; NaN where it was no candidate."""
        return self._side_by_side(lambda fit: pd.Series(fit.selected[:-1].mean(0), fit.terms))

    @property
    def coef(self) -> pd.DataFrame:
        """On all the rows: 0 if not selected, infinite if separated, NaN if no candidate or aliased."""
        return self._side_by_side(lambda fit: pd.Series(fit.coef[-1], fit.result.columns))

    def fits(self, method: str, covariates: str | None = None) -> LassoFit | Selections | Fit:
        """One method's batch.

        Args:
            method: the name of a method.
            covariates: the name of a covariate set, if there are several.

        Returns:
            What its `fit_` function returns, with a member for each split and a last one for all the rows.
        """
        return self._fitted(method, covariates).result

    def probabilities(self, method: str, covariates: str | None = None) -> pd.DataFrame:
        """One method's predictions.

        Args:
            method: the name of a method.
            covariates: the name of a covariate set, if there are several.

        Returns:
            A row for each split, and a column for each of the table's rows, in training or not.
        """
        values = self._fitted(method, covariates).predictions[1][:-1]
        return pd.DataFrame(values, pd.RangeIndex(1, len(values) + 1, name="split"), self.index)

    def plot_box(self, metric: str = "auc", ax: "Axes | None" = None) -> "Axes":
        """Draw a box of test scores for each method.

        Args:
            metric: "error", "auc", "sensitivity" or "specificity".
            ax: the matplotlib axes to draw on, by default new ones.

        Returns:
            The axes.
        """
        return plots.boxes(self.scores(metric), ax, metric=metric)

    def plot_frequency(self, ax: "Axes | None" = None, *, top: int = 20) -> "Axes":
        """Draw how often each method selected each term.

        Args:
            ax: the matplotlib axes to draw on, by default new ones.
            top: how many of the most frequent terms to show.

        Returns:
            The axes.
        """
        return plots.frequencies(self.frequency, ax, top=top)

    def plot_path(
        self, method: str = "lasso", covariates: str | None = None, ax: "Axes | None" = None
    ) -> "Axes":
        """Draw a penalised method's coefficients along its path, on all the rows.

        Args:
            method: the name of a method.
            covariates: the name of a covariate set, if there are several.
            ax: the matplotlib axes to draw on, by default new ones.

        Returns:
            The axes.
        """
        return lasso_plots.lasso_path(self._path(method, covariates), ax)

    def plot_cv(
        self, method: str = "lasso", covariates: str | None = None, ax: "Axes | None" = None
    ) -> "Axes":
        """Draw a penalised method's cross-validated score, on all the rows.

        Args:
            method: the name of a method.
            covariates: the name of a covariate set, if there are several.
            ax: the matplotlib axes to draw on, by default new ones.

        Returns:
            The axes.
        """
        return lasso_plots.lasso_cv(self._path(method, covariates), ax)

    def summary(self) -> Report:
        """The mean test scores, and the differences in AUC.

        Returns:
            A report that prints as text, and shows as HTML in a notebook.
        """
        held_out = (self.splits == 0).sum(1).mean()
        trained = len(self.index) - held_out
        facts = row_facts(None, len(self.index), self.n_dropped) | {
            "Splits": f"{len(self.splits)}, of {trained:g} training and {held_out:g} test rows",
            "Status": messages.counts(self.table.status.dropna()),
        }
        sections: list[Section] = [facts, ("Means over the test sets", self.means.reset_index())]
        if len(self.means) > 1:
            sections += [("Differences in AUC", readable(self.compare("auc"))), OVERLAP]
        return Report("Resplit study", sections)

    def _label(self, method: str, covariates: str) -> str:
        several = len({name for _, name in self.fitted}) > 1
        return f"{method} ({covariates})" if covariates and several else method

    def _side_by_side(self, column_of: Callable[[MethodFit], pd.Series]) -> pd.DataFrame:
        columns = {self._label(*arm): column_of(fit) for arm, fit in self.fitted.items()}
        return pd.concat(columns, axis=1).rename_axis("term")

    def _fitted(self, method: str, covariates: str | None) -> MethodFit:
        arms = [arm for arm in self.fitted if arm[0] == method and covariates in (None, arm[1])]
        if len(arms) != 1:
            raise ValueError(f"Name a method and its covariates, from {listing(self.fitted, 12)}.")
        return self.fitted[arms[0]]

    def _path(self, method: str, covariates: str | None) -> LassoFit:
        fits = self.fits(method, covariates)
        if not isinstance(fits, LassoFit):
            raise ValueError(f"{method!r} is not a penalised method, so it has no path.")
        return fits[-1]


OVERLAP = (
    "The interval and p_corrected come from the corrected resampled t test (Nadeau and Bengio). The "
    "splits share rows, so the paired t and Wilcoxon tests, which take them as independent, overstate "
    "significance."
)


def readable(comparisons: pd.DataFrame) -> pd.DataFrame:
    """`Resplits.compare`'s table for a report."""
    p_values = {name: comparisons[name].map(p_value) for name in comparisons if name.startswith("p_")}
    return comparisons.drop(columns="splits").assign(**p_values).reset_index(drop=True)
