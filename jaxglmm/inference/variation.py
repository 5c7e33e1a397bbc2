"""Shares of the variance on the link's scale (Nakagawa, Johnson and Schielzeth, 2017)."""

from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd

from ..model.linear_predictor import linear
from ..model.new_rows import rows_of
from ..model.problem import fixed_part
from ..model.traits import traits_of
from ..runtime import standard_settings
from . import residuals, wald
from .estimates import Estimates, Presented
from .prediction.predictor import effect_variances, means

_STEPS = np.linspace(-9, 9, 1023)


class R2(NamedTuple):
    """Shares of the variance: numbers, or in a batch arrays.

    Attributes:
        marginal: the fixed effects' share.
        conditional: that of the fixed and random effects together.
    """

    marginal: Presented
    conditional: Presented

    def to_frame(self) -> pd.DataFrame:
        """The shares as a table.

        Returns:
            A row for each member.
        """
        return wald.flattened(self._asdict(), np.shape(self.marginal))


def r2(fit: Estimates) -> R2:
    """R2 on the link's scale. Offsets explain nothing, and an effect for each row is residual.

    Returns:
        The `marginal` share of the fixed effects, and the `conditional` one with the random effects.
    """
    if fit.likelihood.quadratic and not fit.groups:
        share = fit.present(_explained_squares(fit))
        return R2(share, share)
    fixed, random, residual = _components(fit)
    explained = fixed + sum(random.values())
    return R2(*(fit.present(part / (explained + residual)) for part in (fixed, explained)))


def icc(fit: Estimates, group: str | None = None) -> Presented:
    """The intraclass correlation: the groups' share of the variance that the fixed effects leave.

    Args:
        group: the name of one grouping factor. By default they all count.

    Returns:
        The share, on the link's scale.
    """
    names = [g.name for g in fit.groups]
    if not names or group not in (None, *names):
        raise ValueError(f"The ICC needs one of the model's grouping factors {names}, not {group!r}.")
    _, random, residual = _components(fit)
    total = sum(random.values())
    return fit.present((total if group is None else random[group]) / (total + residual))


def observations(fit: Estimates, weights: np.ndarray, trials: np.ndarray | None) -> np.ndarray:
    """Each row's share (B or 1, n) of the observations."""
    counts = 1.0 * (weights > 0) if fit.model.weights_are_precisions else 1.0 * weights
    if trials is not None:
        counts = counts * trials
    return counts / counts.sum(1, keepdims=True)


def _explained_squares(fit: Estimates) -> np.ndarray:
    """A linear model's R2. As in R, squares are weighted, and taken about zero without an intercept."""
    inputs = fit.training.inputs
    fitted = fixed_part(inputs.X, fit.raw.beta)
    weights = 1.0 * inputs.weights
    if fit.model.has_intercept:
        fitted -= (weights * fitted).sum(1, keepdims=True) / weights.sum(1, keepdims=True)
    explained = (weights * fitted**2).sum(1)
    return np.where(fit.solution.converged, explained / (explained + residuals.deviance(fit)), np.nan)


def _components(fit: Estimates) -> tuple[np.ndarray, dict[str, np.ndarray], np.ndarray]:
    """The variances (B,) of the fixed effects, of each factor's effects, and of the residual."""
    inputs = fit.training.inputs
    at = rows_of(fit.model)
    average = partial(np.vecdot, observations(fit, inputs.weights, inputs.trials))
    fixed = fixed_part(at.X, fit.raw.beta)
    unbiased = fit.model.rows_used / np.maximum(fit.model.rows_used - 1, 1)
    explained = average((fixed - average(fixed)[:, None]) ** 2) * unbiased
    variances = effect_variances(fit, at)
    eta = linear(fit.raw, at, "zero")
    if fit.link == "log":
        mean = average(np.exp(eta + sum(variances) / 2))
        residual = np.log1p(_variance(fit, mean) / mean**2)
    elif fit.likelihood.family.models_probability and sorted(traits_of(fit.likelihood).limits) == [0, 1]:
        residual = _latent(fit)
    else:  # the delta method
        typical = means(fit, average(eta)[:, None])
        residual = _variance(fit, np.ravel(typical.value)) / np.ravel(typical.by_eta) ** 2
    random = {}
    for factor, variance in zip(inputs.factors, variances, strict=True):
        has_a_level_a_row = factor.level_sums(inputs.weights[:, None] > 0).max((1, 2)) <= 1
        random[factor.name] = average(variance) * ~has_a_level_a_row
        residual = residual + average(variance) * has_a_level_a_row
    return explained, random, np.where(fit.solution.converged, residual, np.nan)


def _variance(fit: Estimates, mean: np.ndarray) -> np.ndarray:
    """Of one observation or trial."""
    fit.likelihood.family.require("variance", "R2 or the ICC")
    with standard_settings():
        return np.asarray(fit.likelihood.variance(mean, fit.raw.extra))


def _latent(fit: Estimates) -> np.ndarray:
    """The variance of the distribution that the link stands for: pi^2 / 3 for logit. NaN if it has none."""
    eta = np.sinh(_STEPS)
    density = np.abs(means(fit, np.broadcast_to(eta, (fit.size, len(eta)))).by_eta) * np.cosh(_STEPS)
    density = density / density.sum(1, keepdims=True)
    squares = density * (eta - (density @ eta)[:, None]) ** 2
    return np.where(squares[:, [0, -1]].sum(1) < 1e-5 * squares.sum(1), squares.sum(1), np.nan)
