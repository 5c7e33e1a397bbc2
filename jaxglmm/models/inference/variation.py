"""Shares of the variance on the link's scale (Nakagawa, Johnson and Schielzeth, 2017)."""

from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from .. import tidy
from ..prediction import linear, means, rows_of
from ..prediction.predictor import effect_variances
from ..problem import fixed_part
from ..traits import traits_of

if TYPE_CHECKING:
    from ..fit import Fit

_STEPS = np.linspace(-9, 9, 1023)


class R2(NamedTuple):
    marginal: Any  # the fixed effects' share
    conditional: Any  # that of the fixed and random effects together

    def to_frame(self) -> Any:
        return tidy.by_member(self)


def r2(fit: "Fit") -> R2:
    """Marginal and conditional R2. Offsets explain nothing, and an effect for each row is residual."""
    fixed, random, residual = _components(fit)
    explained = fixed + sum(random.values())
    return R2(*(fit.shown(part / (explained + residual)) for part in (fixed, explained)))


def icc(fit: "Fit", group: str | None = None) -> Any:
    """The share that the groups (or those of one factor) have of what the fixed effects leave."""
    names = [g.name for g in fit.groups]
    if not names or group not in (None, *names):
        raise ValueError(f"The ICC needs one of the model's grouping factors {names}, not {group!r}.")
    _, random, residual = _components(fit)
    total = sum(random.values())
    return fit.shown((total if group is None else random.get(group, 0.0)) / (total + residual))


def observations(fit: "Fit", source: Any, n: int) -> np.ndarray:
    """The weights (B or 1, n), adding up to 1, with which to average over rows."""
    weights = np.ones((1, n)) * (1.0 if source is None or source.weights is None else source.weights)
    if not fit.likelihood.family.discrete:
        weights = 1.0 * (weights > 0)  # they are precisions
    elif source is not None and source.trials is not None:
        weights = weights * source.trials
    return weights / weights.sum(1, keepdims=True)


def _components(fit: "Fit") -> tuple[np.ndarray, dict[str, np.ndarray], np.ndarray]:
    inputs, at = fit.training.inputs, rows_of(fit)
    weights, eta = observations(fit, inputs, inputs.n), fixed_part(at.X, fit.raw.beta)

    def average(values: Any) -> np.ndarray:
        return (weights * values).sum(1)

    fixed = average((eta - average(eta)[:, None]) ** 2) * fit.rows_used / np.maximum(fit.rows_used - 1, 1)
    variances, eta = effect_variances(fit, at), linear(fit, at, "zero")
    if fit.link == "log":
        mean = average(np.exp(eta + sum(variances) / 2))
        residual = np.log1p(_variance(fit, mean) / mean**2)
    else:
        residual = _latent(fit) if _has_latent_scale(fit) else _by_delta_method(fit, average(eta))
    random = {}
    for factor, variance in zip(inputs.factors, variances, strict=True):
        if factor.levels < inputs.n or inputs.trials is not None:
            random[factor.name] = average(variance)
        else:
            residual = residual + average(variance)
    return fixed, random, np.where(fit.solution.converged, residual, np.nan)


def _variance(fit: "Fit", mean: np.ndarray) -> np.ndarray:
    """Of one observation or trial."""
    alpha = fit.raw.dispersion
    by_family = {"binomial": mean * (1 - mean), "poisson": mean, "gaussian": alpha, "gamma": alpha * mean**2}
    return by_family.get(fit.family, mean * (1 + alpha * mean))


def _has_latent_scale(fit: "Fit") -> bool:
    return fit.family == "binomial" and sorted(traits_of(fit.likelihood).limits) == [0, 1]


def _latent(fit: "Fit") -> np.ndarray:
    """The variance of the distribution that the link stands for: pi^2 / 3 for logit. NaN if it has none."""
    eta = np.sinh(_STEPS)
    density = np.abs(means(fit, np.broadcast_to(eta, (len(fit.rows_used), len(eta)))).by_eta) * np.cosh(
        _STEPS
    )
    density = density / density.sum(1, keepdims=True)
    squares = density * (eta - (density @ eta)[:, None]) ** 2
    return np.where(squares[:, [0, -1]].sum(1) < 1e-5 * squares.sum(1), squares.sum(1), np.nan)


def _by_delta_method(fit: "Fit", eta: np.ndarray) -> np.ndarray:
    mean = means(fit, eta[:, None])
    return _variance(fit, np.ravel(mean.value)) / np.ravel(mean.by_eta) ** 2
