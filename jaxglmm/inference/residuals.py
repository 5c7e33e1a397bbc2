"""Residuals and deviances of the training rows."""

from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from ..model.checks import require_choice
from ..model.problem import Options, Problem
from .prediction import pieces

if TYPE_CHECKING:
    from ..results.fit import Fit

_GROSS = 1.5  # a Pearson ratio above which standard errors are over a fifth too small


def of_type(fit: "Fit", type: str) -> np.ndarray:
    require_choice("type", type, "deviance", "pearson", "response", "working")
    inputs, found = fit.training.inputs, pieces(fit, unscaled=True)
    trials = 1.0 if inputs.trials is None else inputs.trials
    with np.errstate(invalid="ignore", divide="ignore"):
        gap = np.where(trials > 0, inputs.y / trials, found.mean) - found.mean
        sign = np.sign(np.where(gap == 0, found.score * found.slope, gap))  # the gap may have rounded to zero
        if type == "deviance":
            return sign * np.sqrt(np.abs(found.deviance))
        if type == "pearson":
            plain = gap * np.sqrt(inputs.weights * trials / found.variance)
            in_tail = sign * np.abs(found.score) / np.sqrt(found.information)
            return np.where(
                (gap == 0) | (inputs.weights == 0), 0.0, np.where(np.isinf(plain), in_tail, plain)
            )
        return gap if type == "response" else gap / found.slope


def gross_overdispersion(fit: "Fit") -> float | None:
    """One fit's Pearson ratio, if its counts vary far more than a family without a dispersion allows."""
    from scipy.special import chdtrc

    if fit.problem is None:
        return fit.known.get("overdispersion")
    inputs, family = fit.training.inputs, fit.likelihood.family
    binary = family.range[1] == 1 and (inputs.trials is None or inputs.trials.max() <= 1)
    df = inputs.weights.sum() - fit.raw.count[0]
    if family.dispersion is not None or binary or df < 1 or fit.raw.failed[0]:
        return None
    ratio = (of_type(fit, "pearson") ** 2).sum() / df

    # One rare event can inflate the ratio of sparse counts, so Fletcher's correction for that decides.
    found = pieces(fit)
    variance_slope = 1 - 2 * found.mean / family.range[1]
    skew = inputs.weights * variance_slope * of_type(fit, "response")
    skew = np.divide(skew, found.variance, out=np.zeros_like(skew), where=found.variance > 0)
    corrected = ratio / max(1 + skew.sum() / inputs.weights.sum(), 1.0)
    return (
        float(ratio)
        if np.isfinite(ratio) and corrected > _GROSS and chdtrc(df, corrected * df) < 1e-3
        else None
    )


def deviance(fit: "Fit") -> np.ndarray:
    return np.sum(pieces(fit, unscaled=True).deviance, 1)


def null_deviance(fit: "Fit") -> np.ndarray:
    """Zeroing the other columns keeps the design's shape, and so reuses the compiled fit."""
    inputs, link = fit.training.inputs, fit.likelihood.link
    link = link.fix(**{parameter.name: fit.raw.extra[:, k] for k, parameter in enumerate(link.free)})
    X, likelihood = inputs.X * inputs.intercepts[:, None], replace(fit.likelihood, link=link)
    inputs = replace(inputs, X=X, factors=(), likelihood=likelihood)
    null = fit.of(Problem(inputs, Options(n_starts=fit.options.n_starts)), fit.columns)
    if fit.family == "negative_binomial":  # deviances compare only under one theta
        null.solution.x[:, -1] = fit.raw.extra[:, -1]
        _settle_intercept(null)
    return deviance(null)


def _settle_intercept(null: "Fit") -> None:
    """Fisher scoring with theta held, in place. With an offset, the best intercept depends on theta."""
    inputs = null.training.inputs
    per_unit = np.divide(
        ~null.solution.aliased, np.where(null.solution.aliased, 1, inputs.X[:, inputs.used.argmax()])
    )
    for _ in range(0 if inputs.offset is None else 50):
        found = pieces(null)
        step = found.score.sum(1) / np.maximum(found.information.sum(1), 1e-300)
        null.raw.beta[:] += per_unit * step[:, None]
        if not (np.abs(step * found.score.sum(1)) > 1e-12)[per_unit.any(1)].any():
            break
