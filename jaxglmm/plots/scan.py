"""Plots of a link scan."""

from collections.abc import Mapping
from typing import TYPE_CHECKING

import pandas as pd

from .axes import plain, prepared

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def against_grid(
    table: pd.DataFrame,
    ax: "Axes | None" = None,
    *,
    ylabel: str,
    reference: Mapping[str, float],
    baseline: str,
) -> "Axes":
    """A line for each column against one parameter, or a map of the last column over two."""
    names = list(reference)
    if len(names) > 2:
        raise ValueError(
            f"A plot shows one or two parameters, and this grid has {len(names)}. Use the table."
        )
    if len(names) == 1:
        ax = prepared(ax, xlabel=names[0], ylabel=ylabel)
        for name, values in table.items():
            ax.plot(values.index, values, label=name, marker="." if len(values) < 30 else None)
        ax.axvline(
            reference[names[0]], color="0.5", linestyle=":", label=plain(baseline.removeprefix("the "))
        )
        ax.ticklabel_format(useOffset=False)
    else:
        ax, surface = prepared(ax, xlabel=names[1], ylabel=names[0]), table.iloc[:, -1].unstack()
        mesh = ax.pcolormesh(surface.columns, surface.index, surface, shading="nearest")
        ax.figure.colorbar(mesh, ax=ax, label=f"{ylabel}, {table.columns[-1].lower()}")
        ax.plot(*[reference[name] for name in names[::-1]], "rx", label=plain(baseline.removeprefix("the ")))
    ax.legend(frameon=len(names) > 1)
    return ax


def threshold(ax: "Axes", height: float, label: str) -> None:
    ax.axhline(height, color="C3", linestyle="--", linewidth=1, label=label)
    ax.legend(frameon=False)
