"""The result of `scan_link`."""

from typing import TYPE_CHECKING

import pandas as pd

from ...io.report import Report, Tabled
from ...plots import scan as plots
from ...plots.links import curves
from .analysis import ScanAnalysis
from .summary import report

if TYPE_CHECKING:
    from matplotlib.axes import Axes


class Scan(ScanAnalysis, Tabled):
    """What `scan_link` found: the tables and tests of `ScanAnalysis`, with their summary and plots."""

    def summary(self) -> Report:
        """The chosen point, and whether it gains anything on held-out rows.

        Returns:
            A report that prints as text, and shows as HTML in a notebook.
        """
        return report(self)

    def plot_accuracy(self, ax: "Axes | None" = None) -> "Axes":
        """Draw the accuracy over the grid: on all rows, or the splits' mean on training and test rows.

        Args:
            ax: the matplotlib axes to draw on, by default new ones.

        Returns:
            The axes.
        """
        self._require_classes()
        if not len(self.train):
            return self._plot(self.overall, {"accuracy": "All rows"}, "Accuracy", ax)
        series = {"accuracy": "Training rows", "test_accuracy": "Test rows"}
        return self._plot(self.table, series, "Mean accuracy", ax)

    def plot_likelihood(self, ax: "Axes | None" = None, level: float = 0.95) -> "Axes":
        """Draw the log-likelihood of all rows over the grid. Refitted, that is the profile likelihood.

        Args:
            ax: the matplotlib axes to draw on, by default new ones.
            level: the confidence level of the line that bounds a profile interval.

        Returns:
            The axes.
        """
        label = "Profile log-likelihood" if self.refit else "Log-likelihood, coefficients frozen"
        ax = self._plot(self.overall, {"loglik": "All rows"}, label, ax)
        if self.refit and len(self.grid.names) == 1:
            plots.threshold(ax, self._threshold(level), f"{100 * level:g}% interval")
        return ax

    def plot_links(self, ax: "Axes | None" = None) -> "Axes":
        """Draw the link at the reference, at the chosen point and at the ends of the grid.

        Args:
            ax: the matplotlib axes to draw on, by default new ones.

        Returns:
            The axes.
        """
        positions = (0, -1, self.positions[-1], -2)
        return curves({self.grid.label(k): self.grid.at(k).link for k in positions}, ax)

    def _plot(self, table: pd.DataFrame, series: dict[str, str], label: str, ax: "Axes | None") -> "Axes":
        grid = self.grid
        means = table.groupby(list(grid.names))[list(series)].mean().rename(columns=series)
        return plots.against_grid(means, ax, ylabel=label, reference=self.reference, baseline=grid.baseline)
