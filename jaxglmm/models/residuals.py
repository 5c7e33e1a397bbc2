"""Residuals and deviances of the training rows."""

from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from .checks import require_choice
from .prediction import pieces
from .problem import Options, Problem

if TYPE_CHECKING:
    from .fit import Fit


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
