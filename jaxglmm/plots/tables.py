"""Plots of small tables."""

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from .axes import plain, prepared

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def bars(table: pd.DataFrame, ax: "Axes | None" = None, **labels: Any) -> "Axes":
    """A group of bars for each row, with a colour for each column."""
    ax, width = prepared(ax, **labels), 0.8 / table.shape[1]
    for k, (name, values) in enumerate(table.items()):
        ax.bar(np.arange(len(table)) + (k + 0.5) * width - 0.4, values, width, label=plain(name))
    ax.set_xticks(range(len(table)), map(_label, table.index))
    ax.legend(frameon=False)
    return ax


def dots(table: pd.DataFrame, ax: "Axes | None" = None, **labels: Any) -> "Axes":
    """A line for each row, with a marker for each column."""
    ax = prepared(ax, **labels)
    for k, (name, values) in enumerate(table.items()):
        ax.plot(
            values.to_numpy(float), range(len(table)), "ox+sD^v"[k % 7], fillstyle="none", label=plain(name)
        )
    ax.set_yticks(range(len(table)), map(_label, table.index))
    ax.set_ylim(len(table) - 0.5, -0.5)
    ax.grid(axis="y", alpha=0.3)
    ax.legend(frameon=False, loc="upper left", bbox_to_anchor=(1, 1))
    return ax


def _label(key: Any) -> str:
    return plain(", ".join(map(str, key)) if isinstance(key, tuple) else key)
