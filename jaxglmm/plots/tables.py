"""Plots of small tables."""

from itertools import cycle

import numpy as np
import pandas as pd

from .axes import OptionalAxes, Plot, plain, prepared


def bars(table: pd.DataFrame, ax: OptionalAxes = None, **labels: str) -> Plot:
    """Plot a group of bars for each row, with a colour for each column.

    Args:
        table: a small table of numbers.
        ax: the axes to draw on. The default is a new figure's.
        **labels: any of `title`, `xlabel` and `ylabel`.

    Returns:
        The axes.
    """
    ax = prepared(ax, **labels)
    width = 0.8 / table.shape[1]
    for k, (name, values) in enumerate(table.items()):
        ax.bar(np.arange(len(table)) + (k + 0.5) * width - 0.4, values, width, label=plain(name))
    ax.set_xticks(range(len(table)), map(_label, table.index))
    ax.legend(frameon=False)
    return ax


def dots(table: pd.DataFrame, ax: OptionalAxes = None, **labels: str) -> Plot:
    """Plot a line for each row, with a marker for each column.

    Args:
        table: a small table of numbers.
        ax: the axes to draw on. The default is a new figure's.
        **labels: any of `title`, `xlabel` and `ylabel`.

    Returns:
        The axes.
    """
    ax = prepared(ax, **labels)
    for marker, (name, values) in zip(cycle("ox+sD^v"), table.items()):
        ax.plot(values.to_numpy(float), range(len(table)), marker, fillstyle="none", label=plain(name))
    ax.set_yticks(range(len(table)), map(_label, table.index))
    ax.set_ylim(len(table) - 0.5, -0.5)
    ax.grid(axis="y", alpha=0.3)
    ax.legend(frameon=False, loc="upper left", bbox_to_anchor=(1, 1))
    return ax


def _label(key: object) -> str:
    return plain(", ".join(map(str, key)) if isinstance(key, tuple) else key)
