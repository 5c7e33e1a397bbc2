"""Plots of one fit."""

from collections.abc import Collection
from typing import Any

import numpy as np
import pandas as pd

from ..design.matrix import INTERCEPT
from ..design.table import TableLike
from ..inference import prediction, wald
from ..inference.estimates import Estimates
from ..model.checks import require_choice, require_count
from ..model.traits import traits_of
from ..results.fit import Fit, estimates_of
from .axes import GUIDE, OptionalAxes, Plot, plain, prepared

_MOST_LABELS = 40
_LONGEST_LABEL = 40
_GIVEN = {"modes": ", given the modes", "zero": ", fixed effects only", "average": ", averaged over groups"}
_SIMULATED = 5_000_000  # outcomes drawn for a plot of quantile residuals
_MOST_VECTOR_MARKS = 2000  # more are drawn as an image, which keeps a vector file small


def coefficients(
    fit: Fit, ax: OptionalAxes = None, *, level: float = 0.95, intercept: bool = False, top: int = 30
) -> Plot:
    """Plot the estimates with Wald intervals.

    Args:
        fit: one fit, not a batch.
        ax: the axes to draw on. The default is a new figure's.
        level: the intervals' confidence level.
        intercept: whether to show the intercept.
        top: the most terms to show. Of more, it shows those with the smallest p-values.

    Returns:
        The axes.
    """
    _one(fit, top=top)
    table = fit.to_frame(level)
    if not intercept and (table.term != INTERCEPT).any():
        table = table[table.term != INTERCEPT]
    strength = table.statistic.abs().mask(np.isinf(table.estimate), np.inf).fillna(-1)
    shown = table.loc[strength.nlargest(top).index].sort_index()
    which = f"\n(the {top} clearest of {len(table)} terms)" if len(table) > top else ""
    ax = prepared(ax, xlabel=f"Coefficient on the {fit.link} scale, with {100 * level:g}% interval{which}")
    _intervals(ax, shown, shown.term)
    for place, estimate in enumerate(shown.estimate):
        if not np.isfinite(estimate):
            text, x, side = _not_finite(estimate)
            ax.text(x, place, text, transform=ax.get_yaxis_transform(), ha=side, va="center", color="C3")
    return ax


def _not_finite(estimate: float) -> tuple[str, float, str]:
    if np.isnan(estimate):
        return "not estimable", 0.01, "left"
    return ("diverges →", 0.99, "right") if estimate > 0 else ("← diverges", 0.01, "left")


def random_effects(
    fit: Fit,
    ax: OptionalAxes = None,
    *,
    group: str | None = None,
    effect: str | None = None,
    level: float = 0.95,
) -> Plot:
    """Plot the sorted conditional modes, with intervals from their SDs.

    Args:
        fit: one mixed model.
        ax: the axes to draw on. The default is a new figure's.
        group: the grouping factor. The default is the first.
        effect: which of its effects. The default is the first.
        level: the intervals' confidence level.

    Returns:
        The axes.
    """
    _one(fit)
    table = fit.to_frame(level, of="random")
    for name, wanted in (("group", group), ("effect", effect)):
        known = table[name].unique()
        wanted = known[0] if wanted is None else wanted
        require_choice(name, wanted, *known)
        table = table[table[name] == wanted]
    table = table.sort_values("estimate", ascending=False, kind="stable")
    group, effect = table.iloc[0][["group", "effect"]]
    few = len(table) <= _MOST_LABELS
    interval = f", with {100 * level:g}% interval" if table.sd.count() else ""
    ylabel = group if few else f"{group}: {len(table):,} levels, in order"
    ax = prepared(ax, xlabel=f"Conditional mode of {effect}{interval}", ylabel=ylabel)
    _intervals(ax, table, table.level if few else ())
    return ax


def _intervals(ax: Plot, table: pd.DataFrame, labels: Collection[object]) -> None:
    """A row for each estimate, from the top down. Without labels they are drawn finer."""
    places = np.arange(len(table))
    colour, size = ("C0", 4) if len(labels) else ("#b5cfe8", 1.5)
    many = len(table) > _MOST_VECTOR_MARKS
    ax.axvline(0, **GUIDE)
    ax.hlines(places, table.lower, table.upper, colour, linewidth=1.5, rasterized=many)
    ax.plot(table.estimate, places, "o", color="C0", markersize=size, rasterized=many)
    ax.set_yticks(
        range(len(labels)), map(_shortened, labels), size="medium" if len(table) < 20 else "x-small"
    )
    margin = max(0.7, len(table) / 60)
    ax.set_ylim(len(table) - 1 + margin, -margin)


def _shortened(label: object) -> str:
    text = str(label)
    half = _LONGEST_LABEL // 2
    return plain(text if len(text) <= _LONGEST_LABEL else f"{text[: half - 1]}…{text[-half:]}")


def roc(
    fit: Fit, ax: OptionalAxes = None, *, data: TableLike | None = None, label: str = "", **options: Any
) -> Plot:
    """Plot the ROC curve, with its AUC in the legend.

    Args:
        fit: one binomial fit.
        ax: the axes to draw on. The default is a new figure's.
        data: a table with the response. The default is the training rows.
        label: names this fit in the legend, where several share the axes.
        **options: those of `Fit.roc`, such as `random`.

    Returns:
        The axes.
    """
    estimates = _one(fit)
    random = options.pop("random", None) or prediction.default_random(estimates, data, **options)
    curve = fit.roc(data, random=random, **options)
    points = curve.to_frame()
    ax = _unit_square(ax, "1 - specificity", "Sensitivity")
    name = f"{label}: " if label else ""
    given = _GIVEN[random] if fit.groups else ""
    ax.plot(points.fpr, points.tpr, label=plain(f"{name}AUC {curve.auc:.3f}{given}"))
    ax.legend(frameon=False, loc="lower right")
    return ax


def calibration(
    fit: Fit,
    ax: OptionalAxes = None,
    *,
    data: TableLike | None = None,
    bins: int = 10,
    level: float = 0.95,
    random: str = "average",
    label: str = "",
    **options: Any,
) -> Plot:
    """Plot observed against predicted shares, with Wilson's intervals.

    Args:
        fit: one binomial fit.
        ax: the axes to draw on. The default is a new figure's.
        data: a table with the response. The default is the training rows.
        bins: how many bins of about equal weight.
        level: the intervals' confidence level.
        random: as in `Fit.predict`. The default averages over the random effects, since in the training rows
            the modes have already seen the outcomes.
        label: names this fit in the legend, where several share the axes.
        **options: what else new rows need, such as `offset`, as in `Fit.roc`.

    Returns:
        The axes.
    """
    y, probability, trials = prediction.scored(_one(fit, bins=bins), data, "response", random, **options)
    predicted, observed, size = _binned(probability, y, trials, bins)
    z = wald.interval(np.zeros(()), np.ones(()), np.array(np.inf), level)[1]
    centre = (observed * size + z**2 / 2) / (size + z**2)
    half = z * np.sqrt(np.abs(observed * (1 - observed)) * size + z**2 / 4) / (size + z**2)
    ax = _unit_square(ax, "Predicted probability", f"Observed share, with {100 * level:g}% interval")
    (line,) = ax.plot(predicted, observed, "o-", markersize=4, linewidth=1, label=plain(label))
    ax.vlines(predicted, centre - half, centre + half, line.get_color(), linewidth=1, alpha=0.5)
    most = max(predicted.max(), (centre + half).max())
    if most < 0.5 and not label:  # a rare outcome
        ax.set(xlim=(-0.02 * most, 1.05 * most), ylim=(-0.02 * most, 1.05 * most))
    if label:
        ax.legend(frameon=False, loc="upper left")
    return ax


def _unit_square(ax: OptionalAxes, xlabel: str, ylabel: str) -> Plot:
    ax = prepared(ax, xlabel=xlabel, ylabel=ylabel)
    ax.plot([0, 1], [0, 1], linestyle="--", **GUIDE)
    ax.set(xlim=(-0.02, 1.02), ylim=(-0.02, 1.02), aspect="equal")
    return ax


def residuals(fit: Fit, ax: OptionalAxes = None, *, type: str | None = None, bins: int = 10) -> Plot:
    """Plot residuals against fitted means, with binned means, which show a trend even in 0/1 outcomes.

    A mixed model's fitted means leave out the modes: those are shrunken towards zero, so residuals would
    climb with them even under the true model.

    Args:
        fit: one fit, not a batch.
        ax: the axes to draw on. The default is a new figure's.
        type: one of `Fit.residuals`, or "quantile" for `Fit.quantile_residuals`. By default a GLM shows
            Pearson's and a mixed model quantile ones. A family without a `variance` gets quantile residuals
            if it has a `sample`, and otherwise deviance residuals.
        bins: how many bins.

    Returns:
        The axes.
    """
    estimates = _one(fit, bins=bins)
    type = _default_residual(estimates) if type is None else type
    require_choice("type", type, "pearson", "deviance", "response", "working", "quantile")
    weights = estimates.training.inputs.weights[0]
    copies = np.asarray(weights if estimates.model.weights_count_rows else weights > 0, float)
    if type == "quantile":
        values = np.asarray(fit.quantile_residuals(int(np.clip(_SIMULATED // len(copies), 20, 1000))))
    else:
        values = np.asarray(fit.residuals(type))
    fitted = np.asarray(fit.predict(random="zero"))
    kept = (copies > 0) & np.isfinite(values) & np.isfinite(fitted)
    fitted, values, copies = fitted[kept], values[kept], copies[kept]
    if type in ("pearson", "deviance"):  # of one observation, so that a row counts as its copies would
        values = values / np.sqrt(copies)
    xlabel = "Fitted mean of a typical group" if fit.groups else "Fitted mean"
    ax = prepared(ax, xlabel=xlabel, ylabel=f"{type.capitalize()} residual")
    ax.axhline(0.5 if type == "quantile" else 0.0, **GUIDE)
    many = len(values) > _MOST_VECTOR_MARKS
    alpha = float(np.clip(10 / np.sqrt(len(values) + 1), 0.05, 0.6))
    ax.plot(fitted, values, "o", markersize=4, markeredgewidth=0, alpha=alpha, rasterized=many)
    if len(values):
        middles, means, _ = _binned(fitted, values, copies, min(bins, len(values) // 10 + 1))
        ax.plot(middles, means, "s-", color="C1", markersize=4, label="Mean in bins")
        ax.legend(frameon=False, loc="lower right", bbox_to_anchor=(1, 1), borderaxespad=0)
    return ax


def _default_residual(fit: Estimates) -> str:
    """A kind that the family can give. Draws fail where a random effect takes a mean out of its range."""
    family = fit.likelihood.family
    if family.sample is not None and (fit.groups or family.variance is None):
        stays_in_range = fit.link != "inverse" and not traits_of(fit.likelihood).reachable_edges
        if stays_in_range or not fit.groups:
            return "quantile"
    return "deviance" if family.variance is None else "pearson"


def _binned(x: np.ndarray, y: np.ndarray, weights: np.ndarray, bins: int) -> tuple[np.ndarray, ...]:
    """The means of x and y, and the weight, in bins of x. Tied values share a bin."""
    used = (weights > 0) & np.isfinite(x)
    if not used.any():
        raise ValueError("No row has a prediction to plot.")
    x, y, weights = x[used], y[used], weights[used]
    place = np.unique(x, return_inverse=True)[1]
    mass = np.bincount(place, weights)
    of_value = (bins * (mass.cumsum() - mass / 2) / mass.sum()).astype(int)
    of_row = np.unique(of_value, return_inverse=True)[1][place]
    size = np.bincount(of_row, weights)
    return np.bincount(of_row, weights * x) / size, np.bincount(of_row, weights * y) / size, size


def _one(fit: Fit, **counts: int) -> Estimates:
    """The estimates of one fit, once the arguments that are `counts` have been checked."""
    estimates = estimates_of(fit, "This plot")
    if estimates.batched:
        raise ValueError("This is a batch: plot one member, as in fit[0].")
    for name, count in counts.items():
        require_count(name, count)
    return estimates
