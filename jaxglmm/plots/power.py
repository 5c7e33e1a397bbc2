"""Power curves."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import pandas as pd

from .axes import add_legend, prepared
from .simulation import series

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def curves(
    table: pd.DataFrame,
    term: str,
    settings: Sequence[str],
    over: str,
    is_effect: bool,
    target: float | None,
    alpha: float,
    ax: "Axes | None" = None,
) -> "Axes":
    """Power in a band of two Monte Carlo errors. Over a size, the rate under the null is dotted beneath."""
    ax = prepared(ax, xlabel=over, ylabel=f"Power: {term}")
    real, marks = table["truth"] != 0, list[Any]()
    shown = table[real] if real.any() and not is_effect else table
    for style, rows in series(shown, [name for name in settings if name != over]):
        rows = rows.sort_values(over)
        x, power, error = rows[over], rows["power"], 2 * rows["power_mcse"]
        marks.append((ax.plot(x, power, **style)[0], style["label"]))
        ax.fill_between(x, power - error, power + error, color=style["color"], alpha=0.15, linewidth=0)
        if not is_effect:
            ax.plot(x, rows["type_1_error"], ":", color=style["color"])
    if not is_effect and shown["type_1_error"].notna().any():
        marks.append((ax.plot([], [], ":", color="0.3")[0], "under the null"))
    for height in (alpha, target):
        if height is not None:
            ax.axhline(height, color="0.7", linewidth=0.8, zorder=0)
    ax.set_ylim(0, 1.02)
    add_legend(ax, marks)
    return ax
