"""Plots of a simulation study."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from .axes import MARKERS, add_legend, plain, prepared

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_TITLES = {
    "empirical_se": "Empirical SE",
    "model_se": "Model SE",
    "rmse": "RMSE",
    "rejection": "Rejection rate",
}
_INTERVALS = 200


def series(table: pd.DataFrame, settings: Sequence[str]) -> Iterator[tuple[dict[str, Any], pd.DataFrame]]:
    """The rows of each line, with a style and a label that names what sets it apart."""
    keys = [name for name in ("model", "test", *settings) if table[name].nunique(dropna=False) > 1]
    groups: Any = table.groupby(keys, sort=False, dropna=False) if keys else [((), table)]
    for k, (values, rows) in enumerate(groups):
        parts = (
            v if name == "model" else f"{name} = {v}" for name, v in zip(keys, values, strict=True) if v != ""
        )
        style = {"color": f"C{k % 10}", "marker": MARKERS[k % len(MARKERS)], "markersize": 4}
        yield style | {"label": plain(", ".join(parts))}, rows


def performance(
    table: pd.DataFrame,
    measure: str,
    settings: Sequence[str],
    over: str | None = None,
    aim: float | None = None,
    ax: "Axes | None" = None,
) -> "Axes":
    """One term's measure, with bars of two Monte Carlo errors, over a setting or else the models."""
    if over not in (None, "model", *settings):
        raise ValueError(f"over must be one of {['model', *settings]}, not {over!r}.")
    over = over or next((name for name in settings if table[name].nunique() > 1), "model")
    title = _TITLES.get(measure, measure.capitalize())
    ax = prepared(ax, xlabel=over, ylabel=f"{title}: {table['term'].iloc[0]}")
    numeric = table[over].dtype.kind in "iuf"
    places, labels = (table[over], None) if numeric else pd.factorize(table[over].astype(str))
    table = table.assign(**{"(x)": places, over: ""}).dropna(subset=measure)
    lines, marks = list(series(table, settings)), []
    gap = (np.ptp(places) or 1.0) * (0.008 if numeric else 0.03)  # keeps the bars from hiding one another
    for k, (style, rows) in enumerate(lines):
        rows = rows.sort_values("(x)")
        x, error = rows["(x)"] + gap * (k - (len(lines) - 1) / 2), 2 * rows[f"{measure}_mcse"]
        mark = ax.errorbar(x, rows[measure], error, linestyle="-" if numeric else "", linewidth=1, **style)
        marks.append((mark, style["label"]))
    if labels is not None:
        ax.set_xticks(range(len(labels)), [plain(label) for label in labels])
        ax.set_xlim(-0.5, len(labels) - 0.5)
    if aim is not None:
        ax.axhline(aim, color="0.6", linewidth=0.8, zorder=0)
    add_legend(ax, marks)
    return ax


def intervals(
    estimate: np.ndarray,
    lower: np.ndarray,
    upper: np.ndarray,
    truth: float,
    level: float,
    term: str = "Estimate",
    ax: "Axes | None" = None,
) -> "Axes":
    """Intervals ranked by how far the truth lies towards or past their end. Misses belong above `level`."""
    ax = prepared(ax, xlabel=term, ylabel="Percentile of the distance from the truth")
    known = np.isfinite(lower) & np.isfinite(upper)
    estimate, lower, upper = estimate[known], lower[known], upper[known]
    reach = np.where(truth > estimate, upper - estimate, estimate - lower)
    order = np.argsort(np.abs(truth - estimate) / np.maximum(reach, 1e-30))
    ranks = np.unique(np.linspace(0, len(order) - 1, _INTERVALS).round().astype(int))
    shown, height = order[ranks], 100 * (ranks + 0.5) / len(order)
    covers = (lower[shown] <= truth) & (truth <= upper[shown])
    marks = [
        (ax.hlines(height[some], lower[shown][some], upper[shown][some], color, linewidth=1), label)
        for some, color, label in ((covers, "#8fb4d9", "covers"), (~covers, "C3", "misses"))
    ]
    ax.axvline(truth, color="black", linewidth=0.8)
    ax.axhline(100 * level, color="0.4", linewidth=0.8, linestyle="--")
    add_legend(ax, marks)
    return ax
