"""Plots of one fit."""

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from ..design.matrix import INTERCEPT
from ..inference import prediction, wald
from ..model.checks import require_choice, require_count
from ..model.traits import traits_of
from ..results.fit import Fit
from .axes import plain, prepared

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MOST_LABELS = 40
_LONGEST_LABEL = 40
_GIVEN = {"modes": ", given the modes", "zero": ", fixed effects only", "average": ", averaged over groups"}
_SIMULATED = 5_000_000  # outcomes drawn for a plot of quantile residuals
_GUIDE: dict[str, Any] = {"color": "0.6", "linewidth": 0.8, "zorder": 0}


def coefficients(
    fit: Fit, ax: "Axes | None" = None, *, level: float = 0.95, intercept: bool = False, top: int = 30
) -> "Axes":
    """Estimates with Wald intervals. Of more than `top` terms, it shows those with the smallest p-values."""
    _require_one(fit, top=top)
    table = fit.to_frame(level)
    if not intercept and (table.term != INTERCEPT).any():
        table = table[table.term != INTERCEPT]
    strength = table.statistic.abs().mask(np.isinf(table.estimate), np.inf).fillna(-1)
    shown = table.loc[strength.nlargest(top).index].sort_index()
    which = f"\n(the {top} clearest of {len(table)} terms)" * (len(table) > top)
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
    ax: "Axes | None" = None,
    *,
    group: str | None = None,
    effect: str | None = None,
    level: float = 0.95,
) -> "Axes":
    """Sorted conditional modes, with intervals from their SDs; by default of the very first effect."""
    _require_one(fit)
    table = fit.to_frame(level, of="random")
    for name, wanted in (("group", group), ("effect", effect)):
        known = table[name].unique()
        wanted = known[0] if wanted is None else wanted
        require_choice(name, wanted, *known)
        table = table[table[name] == wanted]
    table = table.sort_values("estimate", ascending=False, kind="stable")
    group, effect = table.iloc[0][["group", "effect"]]
    ax = prepared(
        ax,
        xlabel=f"Conditional mode of {effect}" + f", with {100 * level:g}% interval" * bool(table.sd.count()),
        ylabel=group if len(table) <= _MOST_LABELS else f"{group}: {len(table):,} levels, in order",
    )
    _intervals(ax, table, table.level if len(table) <= _MOST_LABELS else None)
    return ax


def _intervals(ax: "Axes", table: pd.DataFrame, labels: Any) -> None:
    """A row for each estimate, from the top down."""
    places, few = np.arange(len(table)), labels is not None
    ax.axvline(0, **_GUIDE)
    many = len(table) > 2000  # drawn as an image, which keeps a vector file small
    ax.hlines(places, table.lower, table.upper, "C0" if few else "#b5cfe8", linewidth=1.5, rasterized=many)
    ax.plot(table.estimate, places, "o", color="C0", markersize=4 if few else 1.5, rasterized=many)
    if few:
        ax.set_yticks(places, map(_shortened, labels), size="medium" if len(table) < 20 else "x-small")
    else:
        ax.set_yticks([])
    margin = max(0.7, len(table) / 60)
    ax.set_ylim(len(table) - 1 + margin, -margin)


def _shortened(label: Any) -> str:
    text, half = str(label), _LONGEST_LABEL // 2
    return plain(text if len(text) <= _LONGEST_LABEL else f"{text[: half - 1]}…{text[-half:]}")


def roc(fit: Fit, ax: "Axes | None" = None, *, data: Any = None, label: str = "", **options: Any) -> "Axes":
    """The curve of `fit.roc(data, **options)`. Plot several fits on the same axes with a `label` each."""
    _require_one(fit)
    random = options.pop("random", None) or prediction.default_random(fit._estimates, data, **options)
    options["random"] = random
    curve = fit.roc(data, **options)
    points = curve.to_frame()
    ax = _unit_square(ax, xlabel="1 - specificity", ylabel="Sensitivity")
    given = _GIVEN[options["random"]] if fit.groups else ""
    ax.plot(points.fpr, points.tpr, label=plain(f"{label}: " * bool(label) + f"AUC {curve.auc:.3f}{given}"))
    ax.legend(frameon=False, loc="lower right")
    return ax


def calibration(
    fit: Fit,
    ax: "Axes | None" = None,
    *,
    data: Any = None,
    bins: int = 10,
    level: float = 0.95,
    random: str = "average",
    label: str = "",
    **options: Any,
) -> "Axes":
    """Observed against predicted shares, in bins of about equal weight, with Wilson's intervals.

    Random effects are averaged over, since in the training rows the modes have already seen the outcomes.
    """
    _require_one(fit, bins=bins)
    y, probability, trials = prediction.scored(fit._estimates, data, "response", random, **options)
    predicted, observed, size = _binned(probability, y, trials, bins)
    z = wald.interval(np.zeros(()), np.ones(()), np.array(np.inf), level)[1]
    centre = (observed * size + z**2 / 2) / (size + z**2)
    half = z * np.sqrt(np.abs(observed * (1 - observed)) * size + z**2 / 4) / (size + z**2)
    ax = _unit_square(
        ax, xlabel="Predicted probability", ylabel=f"Observed share, with {100 * level:g}% interval"
    )
    (line,) = ax.plot(predicted, observed, "o-", markersize=4, linewidth=1, label=plain(label))
    ax.vlines(predicted, centre - half, centre + half, line.get_color(), linewidth=1, alpha=0.5)
    if (most := max(predicted.max(), (centre + half).max())) < 0.5 and not label:  # a rare outcome
        ax.set(xlim=(-0.02 * most, 1.05 * most), ylim=(-0.02 * most, 1.05 * most))
    if label:
        ax.legend(frameon=False, loc="upper left")
    return ax


def _unit_square(ax: "Axes | None", **labels: str) -> "Axes":
    ax = prepared(ax, **labels)
    ax.plot([0, 1], [0, 1], linestyle="--", **_GUIDE)
    ax.set(xlim=(-0.02, 1.02), ylim=(-0.02, 1.02), aspect="equal")
    return ax


def residuals(fit: Fit, ax: "Axes | None" = None, *, type: str | None = None, bins: int = 10) -> "Axes":
    """Residuals against fitted means, with their means in `bins`, which show a trend even in 0/1 outcomes.

    `type` is one of `fit.residuals`, or "quantile" for `fit.quantile_residuals`. By default a GLM shows
    Pearson's and a mixed model quantile ones. A mixed model's means leave out the modes: those are shrunken
    towards zero, so residuals would climb with them even under the true model.
    """
    _require_one(fit, bins=bins)
    if type is None:
        type = "quantile" if fit.groups and _can_always_draw(fit) else "pearson"
    require_choice("type", type, "pearson", "deviance", "response", "working", "quantile")
    weights = fit._estimates.training.inputs.weights[0]
    copies = weights * 1.0 if fit._estimates.model.weights_count_rows else 1.0 * (weights > 0)
    if type == "quantile":
        values = np.asarray(fit.quantile_residuals(int(np.clip(_SIMULATED // len(copies), 20, 1000))))
    else:
        values = np.asarray(fit.residuals(type))
    fitted = np.asarray(fit.predict(random="zero"))
    kept = (copies > 0) & np.isfinite(values) & np.isfinite(fitted)
    fitted, values, copies = fitted[kept], values[kept], copies[kept]
    if type in ("pearson", "deviance"):  # of one observation, so that a row counts as its copies would
        values = values / np.sqrt(copies)
    ax = prepared(
        ax,
        xlabel="Fitted mean" + " of a typical group" * bool(fit.groups),
        ylabel=f"{type.capitalize()} residual",
    )
    ax.axhline(0.5 * (type == "quantile"), **_GUIDE)
    alpha = float(np.clip(10 / np.sqrt(len(values) + 1), 0.05, 0.6))
    ax.plot(fitted, values, "o", markersize=4, markeredgewidth=0, alpha=alpha, rasterized=len(values) > 2000)
    if len(values):
        middles, means, _ = _binned(fitted, values, copies, min(bins, len(values) // 10 + 1))
        ax.plot(middles, means, "s-", color="C1", markersize=4, label="Mean in bins")
        ax.legend(frameon=False, loc="lower right", bbox_to_anchor=(1, 1), borderaxespad=0)
    return ax


def _can_always_draw(fit: Fit) -> bool:
    """Whether no random effect can take a mean out of its range."""
    if fit._estimates.likelihood.family.sample is None:
        return False
    return fit.link != "inverse" and not traits_of(fit._estimates.likelihood).reachable_edges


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


def _require_one(fit: Any, **counts: Any) -> None:
    if not isinstance(fit, Fit):
        raise ValueError(f"This plot takes a fit of glm() or glmm(), not {fit.__class__.__name__}.")
    if fit._estimates.batched:
        raise ValueError("This is a batch: plot one member, as in fit[0].")
    for name, count in counts.items():
        require_count(name, count)
