"""Residuals and deviances of the training rows."""

from dataclasses import replace

import numpy as np

from ..model.checks import require_choice
from ..model.description import Description
from ..model.options import Options
from ..model.problem import Problem
from .estimates import Estimates, remembered
from .prediction import pieces

_GROSS = 1.5  # a Pearson ratio above which standard errors are over a fifth too small


@np.errstate(invalid="ignore", divide="ignore")
def of_type(fit: Estimates, type: str) -> np.ndarray:
    """The residuals (B, n) that `Fit.residuals` describes."""
    require_choice("type", type, "deviance", "pearson", "response", "working")
    if type == "pearson":
        fit.likelihood.family.require("variance", "A Pearson residual")
    inputs = fit.training.inputs
    found = pieces(fit, unscaled=True)
    trials = 1.0 if inputs.trials is None else inputs.trials
    gap = np.where(trials > 0, inputs.y / trials, found.mean) - found.mean
    sign = np.sign(np.where(gap == 0, found.score * found.slope, gap))  # the gap may have rounded to zero
    if type == "deviance":
        return sign * np.sqrt(np.abs(found.deviance))
    if type == "pearson":
        plain = gap * np.sqrt(inputs.weights * trials / found.variance)
        in_tail = sign * np.abs(found.score) / np.sqrt(found.information)
        return np.where((gap == 0) | (inputs.weights == 0), 0.0, np.where(np.isinf(plain), in_tail, plain))
    return gap if type == "response" else gap / found.slope


def gross_overdispersion(fit: Estimates) -> float | None:
    """One fit's Pearson ratio, if its counts vary far more than a family without a dispersion allows."""
    from scipy.special import chdtrc

    if fit.model.problem is None:
        return fit.computed.overdispersion
    inputs = fit.training.inputs
    family = fit.likelihood.family
    binary = family.range[1] == 1 and (inputs.trials is None or inputs.trials.max() <= 1)
    df = inputs.weights.sum() - fit.raw.count[0]
    if family.extras or not family.exponential or binary or df < 1 or fit.raw.failed[0]:
        return None
    ratio = (of_type(fit, "pearson") ** 2).sum() / df

    # One rare event can inflate the ratio of sparse counts, so Fletcher's correction for that decides.
    found = pieces(fit)
    variance_slope = 1 - 2 * found.mean / family.range[1]
    skew = inputs.weights * variance_slope * of_type(fit, "response")
    skew = np.divide(skew, found.variance, out=np.zeros_like(skew), where=found.variance > 0)
    corrected = ratio / max(1 + skew.sum() / inputs.weights.sum(), 1.0)
    is_gross = np.isfinite(ratio) and corrected > _GROSS and chdtrc(df, corrected * df) < 1e-3
    return float(ratio) if is_gross else None


def deviance(fit: Estimates) -> np.ndarray:
    """Each member's, with a Gaussian or Gamma dispersion at 1."""
    if fit.computed.deviance is not None:
        return fit.computed.deviance
    return np.sum(pieces(fit, unscaled=True).deviance, 1)


@remembered
def null_deviance(fit: Estimates) -> np.ndarray:
    """Zeroing the other columns keeps the design's shape, and so reuses the compiled fit."""
    if fit.computed.null_deviance is not None:
        return fit.computed.null_deviance
    inputs = fit.training.inputs
    likelihood = replace(fit.likelihood, link=fit.likelihood.link.at(fit.raw.extra))
    inputs = replace(inputs, X=inputs.X * inputs.intercepts[:, None], factors=(), likelihood=likelihood)
    options = Options(n_starts=fit.options.n_starts, information=fit.options.information)
    null = Estimates.of(Description.of(Problem(inputs, options), fit.columns))
    family = likelihood.family
    if family.extras and not family.has_scale:  # deviances compare only under the same parameters
        null.solution.x[:, null.raw.layout.family] = fit.solution.x[:, fit.raw.layout.family]
        if inputs.offset is not None or not family.exponential:  # the best intercept then depends on them
            _settle_intercept(null)
    return deviance(null)


def _settle_intercept(null: Estimates) -> None:
    """Fisher scoring with the family's parameters held, in place."""
    inputs = null.training.inputs
    aliased = null.solution.aliased
    per_unit = ~aliased / np.where(aliased, 1, inputs.X[:, inputs.used.argmax()])
    for _ in range(50):
        found = pieces(null)
        score = found.score.sum(1)
        step = score / np.maximum(found.information.sum(1), 1e-300)
        null.raw.beta[:] += per_unit * step[:, None]
        if not (np.abs(step * score) > 1e-12)[per_unit.any(1)].any():
            break
