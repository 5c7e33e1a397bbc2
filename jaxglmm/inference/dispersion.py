"""The dispersion of a Gaussian or Gamma GLM. Its fit needs none, so inference on it is closed-form."""

from collections.abc import Callable

import numpy as np

from . import residuals
from .estimates import Estimates

Function = Callable[[np.ndarray], np.ndarray]


def is_separate(fit: Estimates) -> bool:
    return not fit.groups and fit.likelihood.family.has_scale


def log_limits(fit: Estimates, level: float) -> np.ndarray:
    """(B, 2): exact for the Gaussian, and from the likelihood for the Gamma."""
    from scipy.special import chdtri

    if fit.likelihood.family.is_normal:
        df = np.reshape(fit.df_resid, (-1, 1))
        return np.log(fit.raw.dispersion[:, None] * df / chdtri(df, [(1 - level) / 2, (1 + level) / 2]))
    loglik, best = _gamma(fit)[:2]
    cut = loglik(best) - chdtri(1, 1 - level) / 2
    return np.stack([_root(lambda at: loglik(at) - cut, best, best + reach) for reach in (-20, 20)], -1)


def maximum_loglik(fit: Estimates) -> np.ndarray:
    """The log-likelihood to set against a mixed model's: R's convention leaves a Gamma GLM's short of it."""
    if not is_separate(fit) or fit.likelihood.family.is_normal:
        return fit.raw.loglik
    loglik, best, conventional = _gamma(fit)
    return fit.raw.loglik + loglik(best) - loglik(conventional)


def _gamma(fit: Estimates) -> tuple[Function, np.ndarray, np.ndarray]:
    """The log-likelihood in the log dispersion up to a constant, its maximiser, and R's estimate."""
    from scipy.special import digamma, gammaln

    rows, deviance = fit.training.inputs.weights.sum(1), residuals.deviance(fit)

    def loglik(at: np.ndarray) -> np.ndarray:
        shape = np.exp(-at)
        return -rows * (shape * (at + 1) + gammaln(shape)) - shape * deviance / 2

    conventional = np.log(deviance / rows)
    best = _root(lambda at: deviance / 2 + rows * (at + digamma(np.exp(-at))), conventional - 1, conventional)
    return loglik, best, conventional


def _root(function: Function, positive: np.ndarray, negative: np.ndarray) -> np.ndarray:
    for _ in range(50):
        middle = (positive + negative) / 2
        above = function(middle) > 0
        positive, negative = np.where(above, middle, positive), np.where(above, negative, middle)
    return positive
