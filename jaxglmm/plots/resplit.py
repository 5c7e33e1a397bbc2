"""Plots of a resplit study."""

from itertools import cycle

import numpy as np
import pandas as pd

from .axes import MARKERS, OptionalAxes, Plot, add_legend, plain, prepared


def boxes(scores: pd.DataFrame, ax: OptionalAxes = None, *, metric: str = "score") -> Plot:
    """Plot a box for each method's scores, with its mean as a diamond.

    Args:
        scores: a row for each split and a column for each method.
        ax: the axes to draw on. The default is a new figure's.
        metric: the score's name, for the axis.

    Returns:
        The axes.
    """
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
    names = [plain(name).replace(" (", "\n(") for name in scores]
    ax.set_xticks(1 + np.arange(len(names)), names, size="small")
    ax.grid(axis="y", color="0.9")
    ax.set_axisbelow(True)
    return ax


def frequencies(shares: pd.DataFrame, ax: OptionalAxes = None, *, top: int = 20) -> Plot:
    """Plot how often each method selected each term.

    Args:
        shares: a row for each term and a column for each method.
        ax: the axes to draw on. The default is a new figure's.
        top: how many of the most selected terms to show.

    Returns:
        The axes.
    """
    ax = prepared(ax, xlabel="Share of splits that selected the term")
    shown = shares.loc[shares.mean(axis=1).nlargest(top).index[::-1]]
    places = np.arange(len(shown))
    marks = []
    for marker, (method, column) in zip(cycle(MARKERS), shown.items()):
        marks.append((ax.plot(column, places, marker, fillstyle="none")[0], plain(method)))
    ax.set_yticks(places, [plain(term) for term in shown.index], size="small")
    ax.set_xlim(-0.03, 1.03)
    ax.grid(axis="y", color="0.9")
    add_legend(ax, marks)
    return ax
