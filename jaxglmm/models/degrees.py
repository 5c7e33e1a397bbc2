"""Degrees of freedom for t tests. With few clusters, a z test rejects a true null far too often."""

from typing import TYPE_CHECKING

import numpy as np

from ..core import glmm
from .inputs import Inputs
from .structure import Factor, parents_of

if TYPE_CHECKING:
    from .fit import Fit

FEW_LEVELS = 50


def rule(fit: "Fit") -> str:
    """ "z", "residual", "between-within" or "Satterthwaite"."""
    test = fit.options.test
    if not fit.groups:
        return "residual" if test == "t" or (test == "auto" and not fit.likelihood.family.discrete) else "z"
    few = min(len(group.levels) for group in fit.groups) < FEW_LEVELS
    if test == "z" or (test == "auto" and not few):
        return "z"
    return "Satterthwaite" if fit.likelihood.quadratic else "between-within"


def of_coefficients(fit: "Fit") -> np.ndarray:
    return of_contrasts(fit, np.eye(len(fit.columns)))


def of_contrasts(fit: "Fit", contrasts: np.ndarray) -> np.ndarray:
    """(B, k) for the rows of `contrasts` (k, p)."""
    shape, chosen = (len(fit.rows_used), len(contrasts)), rule(fit)
    if chosen == "z":
        return np.broadcast_to(np.inf, shape)
    if chosen == "residual":
        return np.broadcast_to(np.reshape(fit.df_resid, (-1, 1)).astype(float), shape)
    if chosen == "Satterthwaite":
        return _satterthwaite(fit, contrasts)
    inputs, aliased = fit.training.inputs, fit.solution.aliased
    varying = [inputs.X, inputs.weights, *(part for f in inputs.factors for part in (f.codes, f.Z))]
    members = range(max(map(len, varying)))
    by_column = np.stack([_between_within(inputs.take([member]), ~aliased[member]) for member in members])
    return np.broadcast_to(
        np.where(contrasts != 0, by_column[:, None], np.inf).min(-1, initial=np.inf), shape
    )


def _satterthwaite(fit: "Fit", contrasts: np.ndarray) -> np.ndarray:
    problem, p = fit.training, len(fit.columns)
    covariance, slopes = problem.run(glmm.covariance_slopes, problem.each(fit.solution.x))
    variance = np.einsum("ki,bij,kj->bk", contrasts, covariance, contrasts, optimize=True)
    gradient = np.einsum("ki,bijm,kj->bkm", contrasts, slopes, contrasts, optimize=True)
    with np.errstate(invalid="ignore", divide="ignore"):
        return 2 * variance**2 / ((gradient @ fit.solution.covariance[:, p:, p:]) * gradient).sum(-1)


def _between_within(inputs: Inputs, estimable: np.ndarray) -> np.ndarray:
    """A column that a factor's effects can mimic is replicated only as often as the factor has levels."""
    used = inputs.weights[0] > 0
    X, taken = inputs.X[0, used].astype(float), np.zeros(inputs.p, bool)
    df, coarser, levels = np.zeros(inputs.p), None, 0
    for factor in sorted(inputs.factors, key=lambda factor: factor.levels):
        above = levels if coarser is not None and parents_of(factor, coarser) is not None else 0
        mine, levels = _mimicked(X, factor, used) & ~taken, len(np.unique(factor.codes[0, used]))
        df[mine] = levels - above - np.ceil((mine & estimable).sum() / factor.width)
        taken, coarser = taken | mine, factor
    df[~taken] = used.sum() - levels - (estimable & ~taken).sum()
    return np.maximum(df, 1)


def _mimicked(X: np.ndarray, factor: Factor, used: np.ndarray) -> np.ndarray:
    """Whether each column lies in the span of the factor's covariates within every level."""
    codes, Z = factor.codes[0, used], factor.Z[0, used]
    Z, products = np.linalg.qr(Z)[0], np.zeros((factor.levels, factor.width, factor.width + X.shape[1]))
    np.add.at(products, codes, Z[:, :, None] * np.hstack([Z, X])[:, None])
    solved = np.linalg.pinv(products[..., : factor.width], 1e-12, True) @ products[..., factor.width :]
    left = X - np.einsum("nq,nqp->np", Z, solved[codes])
    return np.linalg.norm(left, axis=0) <= 1e-9 * np.linalg.norm(X, axis=0)
