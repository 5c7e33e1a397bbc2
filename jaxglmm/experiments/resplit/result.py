"""The result of `resplit`."""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import combinations
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from ...design.factors import listing
from ...io.report import Report, Section, Tabled, p_value
from ...model import messages
from ...model.checks import require_choice
from ...plots import lasso as lasso_plots
from ...plots import resplit as plots
from ...selection.lasso import LassoFit
from ..paired import Paired, paired_tests
from .methods import Fitted

if TYPE_CHECKING:
    from matplotlib.axes import Axes

METRICS = ("error", "auc", "sensitivity", "specificity")
_ARM = ["method", "covariates"]


@dataclass(frozen=True, eq=False, repr=False)
class Resplits(Tabled):
    """`table` has a row for each method, covariate set and split. A comparator's `covariates` is empty."""

    table: pd.DataFrame
    splits: np.ndarray  # (splits, rows kept): 0 for a test row, else its fold
    index: pd.Index  # the labels of the rows kept
    n_dropped: int
    fitted: Mapping[tuple[str, str], Fitted]

    @property
    def means(self) -> pd.DataFrame:
        """The test scores' means over the splits, and the mean number of terms."""
        return self.table.groupby(_ARM, sort=False)[[*METRICS, "terms"]].mean()

    def scores(self, metric: str = "auc") -> pd.DataFrame:
        """A row for each split, and a column for each method and covariate set."""
        require_choice("metric", metric, *METRICS)
        arms = self.table.set_index("split").groupby(_ARM, sort=False)[metric]
        return pd.DataFrame({self._label(*arm): values for arm, values in arms})

    def compare(self, metric: str = "auc", level: float = 0.95) -> pd.DataFrame:
        """Paired tests of every two columns of `scores`. Trust `p_corrected`: resplits overlap."""
        scores, held_out = self.scores(metric), np.mean(self.splits == 0)
        rows = [
            (
                a,
                b,
                *paired_tests(scores[a].to_numpy(), scores[b].to_numpy(), held_out / (1 - held_out), level),
            )
            for a, b in combinations(scores, 2)
        ]
        return pd.DataFrame(rows, columns=["first", "second", *Paired._fields])

    @property
    def frequency(self) -> pd.DataFrame:
        """The share of splits that selected each term; NaN where it was no candidate."""
        return self._side_by_side({arm: each.selected.iloc[:-1].mean() for arm, each in self.fitted.items()})

    @property
    def coef(self) -> pd.DataFrame:
        """On all the rows: 0 if not selected, infinite if separated, NaN if no candidate or aliased."""
        return self._side_by_side({arm: each.coef.iloc[-1] for arm, each in self.fitted.items()})

    def fits(self, method: str, covariates: str | None = None) -> Any:
        """One method's batch, as its `fit_` function returns it: the splits in order, then all the rows."""
        return self.fitted[self._arm(method, covariates)].fits

    def probabilities(self, method: str, covariates: str | None = None) -> pd.DataFrame:
        """Each split's prediction for every row, in training or not."""
        values = self.fitted[self._arm(method, covariates)].probability[:-1]
        return pd.DataFrame(values, pd.RangeIndex(1, len(values) + 1, name="split"), self.index)

    def plot_box(self, metric: str = "auc", ax: "Axes | None" = None) -> "Axes":
        return plots.boxes(self.scores(metric), ax, metric=metric)

    def plot_frequency(self, ax: "Axes | None" = None, *, top: int = 20) -> "Axes":
        return plots.frequencies(self.frequency, ax, top=top)

    def plot_path(
        self, method: str = "lasso", covariates: str | None = None, ax: "Axes | None" = None
    ) -> "Axes":
        """A penalised method's coefficients along its path, on all the rows."""
        return lasso_plots.lasso_path(self._path(method, covariates), ax)

    def plot_cv(
        self, method: str = "lasso", covariates: str | None = None, ax: "Axes | None" = None
    ) -> "Axes":
        """A penalised method's cross-validated score, on all the rows."""
        return lasso_plots.lasso_cv(self._path(method, covariates), ax)

    def summary(self) -> Report:
        held_out = (self.splits == 0).sum(1).mean()
        trained = len(self.index) - held_out
        facts = {
            "Rows": f"{len(self.index)}"
            + f" ({self.n_dropped} dropped for missing values)" * bool(self.n_dropped),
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

    def _side_by_side(self, columns: Mapping[tuple[str, str], pd.Series]) -> pd.DataFrame:
        return pd.concat({self._label(*arm): column for arm, column in columns.items()}, axis=1).rename_axis(
            "term"
        )

    def _arm(self, method: str, covariates: str | None) -> tuple[str, str]:
        arms = [arm for arm in self.fitted if arm[0] == method and covariates in (None, arm[1])]
        if len(arms) != 1:
            raise ValueError(f"Name a method and its covariates, from {listing(self.fitted, 12)}.")
        return arms[0]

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
