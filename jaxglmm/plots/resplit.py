"""Plots of a resplit study."""

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from .axes import MARKERS, add_legend, plain, prepared

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def boxes(scores: pd.DataFrame, ax: "Axes | None" = None, *, metric: str = "score") -> "Axes":
    """A box for each column of per-split scores, with its mean as a diamond."""
    ax = prepared(ax, ylabel=f"Test {'AUC' if metric == 'auc' else metric}")
    ax.boxplot(
        [column.dropna() for _, column in scores.items()],
        patch_artist=True,
        showmeans=True,
        boxprops={"facecolor": "#cfe0f0"},
        medianprops={"color": "black"},
        meanprops={"marker": "D", "markersize": 4, "markerfacecolor": "C3", "markeredgecolor": "C3"},
        flierprops={"markersize": 3},
    )
    ax.set_xticks(
        1 + np.arange(scores.shape[1]), [plain(name).replace(" (", "\n(") for name in scores], size="small"
    )
    ax.grid(axis="y", color="0.9")
    ax.set_axisbelow(True)
    return ax


def frequencies(shares: pd.DataFrame, ax: "Axes | None" = None, *, top: int = 20) -> "Axes":
    """How often each method (a column) selected the `top` most selected terms."""
    ax = prepared(ax, xlabel="Share of splits that selected the term")
    shown = shares.loc[shares.mean(axis=1).nlargest(top).index[::-1]]
    places = np.arange(len(shown))
    marks = [
        ax.plot(column, places, MARKERS[k % len(MARKERS)], fillstyle="none")[0]
        for k, (_, column) in enumerate(shown.items())
    ]
    ax.set_yticks(places, [plain(term) for term in shown.index], size="small")
    ax.set_xlim(-0.03, 1.03)
    ax.grid(axis="y", color="0.9")
    add_legend(ax, list(zip(marks, map(plain, shown), strict=True)))
    return ax
