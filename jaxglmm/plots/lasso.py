"""Plots of a penalised fit. Lambda falls from left to right, so models grow to the right."""

from typing import TYPE_CHECKING

import numpy as np

from .axes import OptionalAxes, Plot, add_legend, plain, prepared

if TYPE_CHECKING:  # so that the other plots need not load the lasso
    from ..selection.lasso import LassoFit

_MEASURES = {
    "deviance": "Mean deviance",
    "error": "Misclassification rate",
    "auc": "AUC",
    "mse": "Mean squared error",
    "mae": "Mean absolute error",
}


def lasso_path(fit: "LassoFit", ax: OptionalAxes = None, *, labels: int = 10) -> Plot:
    """Plot each coefficient along the path.

    Args:
        fit: one fit, not a batch.
        ax: the axes to draw on. The default is a new figure's.
        labels: how many of the first to enter are coloured and named.

    Returns:
        The axes.
    """
    ax = _lambda_axes(fit, ax, "Coefficient")
    active = np.abs(fit.coef_path[:, 1:]) > 0
    entry = active.argmax(0)
    size_at_entry = np.abs(fit.coef_path[entry, 1 + np.arange(len(entry))])
    order = [1 + j for j in np.lexsort((-size_at_entry, entry)) if active[:, j].any()]
    marker = "o" if len(fit.lambdas) == 1 else None
    ax.plot(fit.lambdas, fit.coef_path[:, order[labels:]], color="0.8", linewidth=0.7, marker=marker)
    named = ax.plot(fit.lambdas, fit.coef_path[:, order[:labels]], marker=marker)
    ax.axhline(0, color="0.3", linewidth=0.7)
    add_legend(ax, [(line, plain(fit.columns[j])) for line, j in zip(named, order, strict=False)])
    return ax


def lasso_cv(fit: "LassoFit", ax: OptionalAxes = None) -> Plot:
    """Plot the cross-validated score with one standard error, and any other alphas' scores.

    Args:
        fit: one cross-validated fit.
        ax: the axes to draw on. The default is a new figure's.

    Returns:
        The axes.
    """
    if fit.measure is None:
        raise ValueError("This fit was not cross-validated: give it folds.")
    ax = _lambda_axes(fit, ax, _MEASURES[fit.measure])
    for each in fit.candidates or [fit]:
        (line,) = ax.plot(each.lambdas, each.cv_mean, ".-", markersize=4, label=f"alpha = {each.alpha:g}")
        if each.alpha == fit.alpha:
            limits = fit.cv_mean - fit.cv_se, fit.cv_mean + fit.cv_se
            ax.fill_between(fit.lambdas, *limits, color=line.get_color(), alpha=0.2, linewidth=0)
    if fit.candidates:
        ax.legend(frameon=False)
    return ax


def _lambda_axes(fit: "LassoFit", ax: OptionalAxes, ylabel: str) -> Plot:
    """With the chosen lambdas marked, and the number of nonzero coefficients along the top."""
    if fit.batched:
        raise ValueError("This is a batch: plot one member, as in fit[0].")
    ax = prepared(ax, xlabel="Lambda", ylabel=ylabel)
    ax.set_xscale("log")
    ax.xaxis.set_inverted(True)
    solved = np.flatnonzero(fit.lambdas > 0)
    shown = solved[:: max(len(solved) // 8, 1)]
    top = ax.secondary_xaxis("top")
    top.set_xticks(fit.lambdas[shown], map(str, fit.n_selected[shown]))
    top.set_xticks([], minor=True)
    top.set_xlabel("Nonzero coefficients")
    if fit.measure is not None:
        choices = ("min", fit.lambda_min, "--", "left"), ("1se", fit.lambda_1se, ":", "right")
        for name, strength, style, side in choices:
            ax.axvline(strength, color="0.3", linestyle=style, linewidth=1)
            ax.text(strength, 0.98, f" {name} ", transform=ax.get_xaxis_transform(), ha=side, va="top")
    return ax
