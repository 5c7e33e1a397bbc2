"""Plots of a link scan."""

from collections.abc import Mapping

import pandas as pd

from .axes import OptionalAxes, Plot, plain, prepared


def against_grid(
    table: pd.DataFrame,
    ax: OptionalAxes = None,
    *,
    ylabel: str,
    reference: Mapping[str, float],
    baseline: str,
) -> Plot:
    """Plot a line for each column against one parameter, or a map of the last column over two.

    Args:
        table: scores, indexed by the parameters' values.
        ax: the axes to draw on. The default is a new figure's.
        ylabel: what the scores are.
        reference: each parameter's value at the point to mark.
        baseline: that point's name.

    Returns:
        The axes.
    """
    names = list(reference)
    if len(names) > 2:
        raise ValueError(
            f"A plot shows one or two parameters, and this grid has {len(names)}. Use the table."
        )
    label = plain(baseline.removeprefix("the "))
    if len(names) == 1:
        ax = prepared(ax, xlabel=names[0], ylabel=ylabel)
        for name, values in table.items():
            ax.plot(values.index, values, label=name, marker="." if len(values) < 30 else None)
        ax.axvline(reference[names[0]], color="0.5", linestyle=":", label=label)
        ax.ticklabel_format(useOffset=False)
    else:
        ax = prepared(ax, xlabel=names[1], ylabel=names[0])
        surface = table.iloc[:, -1].unstack()
        mesh = ax.pcolormesh(surface.columns, surface.index, surface, shading="nearest")
        ax.figure.colorbar(mesh, ax=ax, label=f"{ylabel}, {table.columns[-1].lower()}")
        ax.plot(reference[names[1]], reference[names[0]], "rx", label=label)
    ax.legend(frameon=len(names) > 1)
    return ax


def threshold(ax: Plot, height: float, label: str) -> None:
    """Add a named line across a scan's plot."""
    ax.axhline(height, color="C3", linestyle="--", linewidth=1, label=label)
    ax.legend(frameon=False)
