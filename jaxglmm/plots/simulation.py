"""Plots of simulation and power studies."""

from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd

from .axes import GUIDE, MARKERS, OptionalAxes, Plot, Style, add_legend, plain, prepared

_TITLES = {
    "empirical_se": "Empirical SE",
    "model_se": "Model SE",
    "rmse": "RMSE",
    "rejection": "Rejection rate",
}
_INTERVALS = 200


def _lines(table: pd.DataFrame, settings: Sequence[str]) -> Iterator[tuple[Style, pd.DataFrame]]:
    """The rows of each line, with a style and a label that names what sets it apart."""
    keys = [name for name in ("model", "test", *settings) if table[name].nunique(dropna=False) > 1]
    groups = table.groupby(keys, sort=False, dropna=False) if keys else [((), table)]
    for k, (values, rows) in enumerate(groups):
        given = [(name, value) for name, value in zip(keys, values, strict=True) if value != ""]
        parts = [value if name == "model" else f"{name} = {value}" for name, value in given]
        style = {"color": f"C{k % 10}", "marker": MARKERS[k % len(MARKERS)], "markersize": 4}
        yield style | {"label": plain(", ".join(parts))}, rows


def performance(
    table: pd.DataFrame,
    measure: str,
    settings: Sequence[str],
    over: str | None = None,
    aim: float | None = None,
    ax: OptionalAxes = None,
) -> Plot:
    """Plot one term's measure, with bars of two Monte Carlo errors.

    Args:
        table: that term's rows of a study's table.
        measure: a column that has an `_mcse` beside it, such as "bias".
        settings: the columns that describe the scenarios.
        over: the setting along the x axis, or "model". The default is the first setting that varies.
        aim: where to draw a line across.
        ax: the axes to draw on. The default is a new figure's.

    Returns:
        The axes.
    """
    if over not in (None, "model", *settings):
        raise ValueError(f"over must be one of {['model', *settings]}, not {over!r}.")
    over = over or next((name for name in settings if table[name].nunique() > 1), "model")
    title = _TITLES.get(measure, measure.capitalize())
    ax = prepared(ax, xlabel=over, ylabel=f"{title}: {table['term'].iloc[0]}")
    numeric = table[over].dtype.kind in "iuf"
    places, labels = (table[over], None) if numeric else pd.factorize(table[over].astype(str))
    table = table.assign(**{"(x)": places, over: ""}).dropna(subset=measure)
    lines = list(_lines(table, settings))
    marks = []
    gap = (np.ptp(places) or 1.0) * (0.008 if numeric else 0.03)  # keeps the bars from hiding one another
    for k, (style, rows) in enumerate(lines):
        rows = rows.sort_values("(x)")
        x = rows["(x)"] + gap * (k - (len(lines) - 1) / 2)
        error = 2 * rows[f"{measure}_mcse"]
        mark = ax.errorbar(x, rows[measure], error, linestyle="-" if numeric else "", linewidth=1, **style)
        marks.append((mark, style["label"]))
    if labels is not None:
        ax.set_xticks(range(len(labels)), [plain(label) for label in labels])
        ax.set_xlim(-0.5, len(labels) - 0.5)
    if aim is not None:
        ax.axhline(aim, **GUIDE)
    add_legend(ax, marks)
    return ax


def intervals(
    estimate: np.ndarray,
    lower: np.ndarray,
    upper: np.ndarray,
    truth: float,
    level: float,
    term: str = "Estimate",
    ax: OptionalAxes = None,
) -> Plot:
    """Plot intervals, ranked by how far the truth lies towards or past their end.

    Args:
        estimate: each replicate's estimate.
        lower: their lower limits.
        upper: their upper limits.
        truth: the true value.
        level: the confidence level. The misses belong above it.
        term: what is estimated, for the axis.
        ax: the axes to draw on. The default is a new figure's.

    Returns:
        The axes.
    """
    ax = prepared(ax, xlabel=term, ylabel="Percentile of the distance from the truth")
    known = np.isfinite(lower) & np.isfinite(upper)
    estimate, lower, upper = estimate[known], lower[known], upper[known]
    reach = np.where(truth > estimate, upper - estimate, estimate - lower)
    order = np.argsort(np.abs(truth - estimate) / np.maximum(reach, 1e-30))
    ranks = np.unique(np.linspace(0, len(order) - 1, _INTERVALS).round().astype(int))
    shown = order[ranks]
    height = 100 * (ranks + 0.5) / len(order)
    covers = (lower[shown] <= truth) & (truth <= upper[shown])
    marks = []
    for some, colour, label in ((covers, "#8fb4d9", "covers"), (~covers, "C3", "misses")):
        mark = ax.hlines(height[some], lower[shown][some], upper[shown][some], colour, linewidth=1)
        marks.append((mark, label))
    ax.axvline(truth, color="black", linewidth=0.8)
    ax.axhline(100 * level, color="0.4", linewidth=0.8, linestyle="--")
    add_legend(ax, marks)
    return ax


def power_curves(
    table: pd.DataFrame,
    term: str,
    settings: Sequence[str],
    over: str,
    is_effect: bool,
    target: float | None,
    alpha: float,
    ax: OptionalAxes = None,
) -> Plot:
    """Plot power in a band of two Monte Carlo errors.

    Args:
        table: one term's rows of a power table.
        term: that term's name.
        settings: the columns that describe the scenarios.
        over: the setting along the x axis.
        is_effect: whether that is an effect. Over a size, the rate under the null is dotted beneath.
        target: the power to mark with a line, if any.
        alpha: the tests' level, which is marked too.
        ax: the axes to draw on. The default is a new figure's.

    Returns:
        The axes.
    """
    ax = prepared(ax, xlabel=over, ylabel=f"Power: {term}")
    real = table["truth"] != 0
    marks = []
    shown = table[real] if real.any() and not is_effect else table
    for style, rows in _lines(shown, [name for name in settings if name != over]):
        rows = rows.sort_values(over)
        x = rows[over]
        power = rows["power"]
        error = 2 * rows["power_mcse"]
        marks.append((ax.plot(x, power, **style)[0], style["label"]))
        ax.fill_between(x, power - error, power + error, color=style["color"], alpha=0.15, linewidth=0)
        if not is_effect:
            ax.plot(x, rows["type_1_error"], ":", color=style["color"])
    if not is_effect and shown["type_1_error"].notna().any():
        marks.append((ax.plot([], [], ":", color="0.3")[0], "under the null"))
    for height in (alpha, target):
        if height is not None:
            ax.axhline(height, **GUIDE)
    ax.set_ylim(0, 1.02)
    add_legend(ax, marks)
    return ax
