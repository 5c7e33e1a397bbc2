"""The dispersion of a Gaussian or Gamma GLM. Its fit needs none, so inference on it is closed-form."""

from collections.abc import Callable

import numpy as np

from . import residuals
from .estimates import Estimates

Function = Callable[[np.ndarray], np.ndarray]


def is_separate(fit: Estimates) -> bool:
    """Whether the fit has a dispersion that was estimated after its other parameters."""
    return not fit.groups and fit.likelihood.family.has_scale


def behind_loglik(fit: Estimates) -> np.ndarray:
    """The log dispersion at which `glm.loglik_at_deviance` takes the likelihood. The fit's is Pearson's."""
    by_weight = fit.likelihood.family.frequency_weights
    rows = fit.training.inputs.weights.sum(1) if by_weight else fit.model.rows_used
    return np.log(residuals.deviance(fit) / rows)


def log_limits(fit: Estimates, level: float) -> np.ndarray:
    """The log dispersion's interval (B, 2): exact for the Gaussian, and from the likelihood for the Gamma."""
    from scipy.special import chdtri

    if fit.likelihood.family.is_normal:
        df = np.reshape(fit.df_resid, (-1, 1))
        return np.log(fit.raw.dispersion[:, None] * df / chdtri(df, [(1 - level) / 2, (1 + level) / 2]))
    loglik, best = _gamma(fit)
    cut = loglik(best) - chdtri(1, 1 - level) / 2
    return np.stack([_root(lambda at: loglik(at) - cut, best, best + reach) for reach in (-20, 20)], -1)


def maximum_loglik(fit: Estimates) -> np.ndarray:
    """The log-likelihood to set against a mixed model's: R's convention leaves a Gamma GLM's short of it."""
    if not is_separate(fit) or fit.likelihood.family.is_normal:
        return fit.raw.loglik
    loglik, best = _gamma(fit)
    return fit.raw.loglik + loglik(best) - loglik(behind_loglik(fit))


def _gamma(fit: Estimates) -> tuple[Function, np.ndarray]:
    """The log-likelihood in the log dispersion up to a constant, and its maximiser."""
    from scipy.special import digamma, gammaln

    rows = fit.training.inputs.weights.sum(1)
    start = behind_loglik(fit)
    mean_deviance = np.exp(start)

    def loglik(at: np.ndarray) -> np.ndarray:
        shape = np.exp(-at)
        return -rows * (shape * (at + 1 + mean_deviance / 2) + gammaln(shape))

    return loglik, _root(lambda at: mean_deviance / 2 + at + digamma(np.exp(-at)), start - 1, start)


def _root(function: Function, positive: np.ndarray, negative: np.ndarray) -> np.ndarray:
    """By bisection, between points where the function has these signs."""
    for _ in range(50):
        middle = (positive + negative) / 2
        above = function(middle) > 0
        positive = np.where(above, middle, positive)
        negative = np.where(above, negative, middle)
    return positive
