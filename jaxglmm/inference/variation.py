"""Shares of the variance on the link's scale (Nakagawa, Johnson and Schielzeth, 2017)."""

from typing import Any, NamedTuple

import numpy as np

from ..model.problem import fixed_part
from ..model.traits import traits_of
from ..runtime import standard_settings
from . import residuals, wald
from .estimates import Estimates
from .prediction import linear, means, rows_of
from .prediction.predictor import effect_variances

_STEPS = np.linspace(-9, 9, 1023)


class R2(NamedTuple):
    marginal: Any  # the fixed effects' share
    conditional: Any  # that of the fixed and random effects together

    def to_frame(self) -> Any:
        return wald.by_member(self)


def r2(fit: Estimates) -> R2:
    """Marginal and conditional R2. Offsets explain nothing, and an effect for each row is residual."""
    if fit.likelihood.quadratic and not fit.groups:
        share = fit.present(_explained_squares(fit))
        return R2(share, share)
    fixed, random, residual = _components(fit)
    explained = fixed + sum(random.values())
    return R2(*(fit.present(part / (explained + residual)) for part in (fixed, explained)))


def icc(fit: Estimates, group: str | None = None) -> Any:
    """The share that the groups (or those of one factor) have of what the fixed effects leave."""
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
    fitted, weights = fixed_part(inputs.X, fit.raw.beta), 1.0 * inputs.weights
    if fit.model.has_intercept:
        fitted = fitted - (weights * fitted).sum(1, keepdims=True) / weights.sum(1, keepdims=True)
    explained = (weights * fitted**2).sum(1)
    return np.where(fit.solution.converged, explained / (explained + residuals.deviance(fit)), np.nan)


def _components(fit: Estimates) -> tuple[np.ndarray, dict[str, np.ndarray], np.ndarray]:
    inputs, at = fit.training.inputs, rows_of(fit.model)
    weights, eta = observations(fit, inputs.weights, inputs.trials), fixed_part(at.X, fit.raw.beta)

    def average(values: Any) -> np.ndarray:
        return (weights * values).sum(1)

    fixed = (
        average((eta - average(eta)[:, None]) ** 2)
        * fit.model.rows_used
        / np.maximum(fit.model.rows_used - 1, 1)
    )
    variances, eta = effect_variances(fit, at), linear(fit.raw, at, "zero")
    if fit.link == "log":
        mean = average(np.exp(eta + sum(variances) / 2))
        residual = np.log1p(_variance(fit, mean) / mean**2)
    else:
        residual = _latent(fit) if _has_latent_scale(fit) else _by_delta_method(fit, average(eta))
    random = {}
    for factor, variance in zip(inputs.factors, variances, strict=True):
        is_residual = factor.level_sums(inputs.weights[:, None] > 0).max((1, 2)) <= 1  # a level for each row
        random[factor.name] = average(variance) * ~is_residual
        residual = residual + average(variance) * is_residual
    return fixed, random, np.where(fit.solution.converged, residual, np.nan)


def _variance(fit: Estimates, mean: np.ndarray) -> np.ndarray:
    """Of one observation or trial."""
    fit.likelihood.family.require("variance", "R2 or the ICC")
    with standard_settings():
        return np.asarray(fit.likelihood.variance(mean, fit.raw.extra))


def _has_latent_scale(fit: Estimates) -> bool:
    return fit.likelihood.family.models_probability and sorted(traits_of(fit.likelihood).limits) == [0, 1]


def _latent(fit: Estimates) -> np.ndarray:
    """The variance of the distribution that the link stands for: pi^2 / 3 for logit. NaN if it has none."""
    eta = np.sinh(_STEPS)
    density = np.abs(means(fit, np.broadcast_to(eta, (fit.size, len(eta)))).by_eta) * np.cosh(_STEPS)
    density = density / density.sum(1, keepdims=True)
    squares = density * (eta - (density @ eta)[:, None]) ** 2
    return np.where(squares[:, [0, -1]].sum(1) < 1e-5 * squares.sum(1), squares.sum(1), np.nan)


def _by_delta_method(fit: Estimates, eta: np.ndarray) -> np.ndarray:
    mean = means(fit, eta[:, None])
    return _variance(fit, np.ravel(mean.value)) / np.ravel(mean.by_eta) ** 2
