"""Degrees of freedom for t tests. With few clusters, a z test rejects a true null far too often."""

from typing import TYPE_CHECKING

import numpy as np

from ..core import linear
from .inputs import Inputs
from .structure import Factor, parents_of

if TYPE_CHECKING:
    from .fit import Fit

FEW_LEVELS = 50


def rule(fit: "Fit") -> str:
    """One of "z", "residual", "cluster", "between-within" and "Satterthwaite"."""
    test = fit.options.test
    if test == "z":
        return "z"
    if "clusters" in fit.known:
        return "cluster"
    if not fit.groups:
        return "residual" if test == "t" or not fit.likelihood.family.discrete else "z"
    if test == "auto" and min(len(group.levels) for group in fit.groups) >= FEW_LEVELS:
        return "z"
    return "Satterthwaite" if fit.likelihood.quadratic else "between-within"


def of_contrasts(fit: "Fit", contrasts: np.ndarray) -> np.ndarray:
    """(B, k) for the rows of `contrasts` (B or 1, k, p)."""
    shape, chosen = (len(fit.rows_used), contrasts.shape[1]), rule(fit)
    if chosen in ("z", "residual", "cluster"):
        df = np.inf if chosen == "z" else fit.df_resid if chosen == "residual" else fit.known["clusters"] - 1
        return np.broadcast_to(np.reshape(df, (-1, 1)).astype(float), shape)
    if chosen == "Satterthwaite" and "df" not in fit.known:
        return _satterthwaite(fit, contrasts)
    by_column = fit.known["df"] if "df" in fit.known else _between_within(fit)
    return np.broadcast_to(
        np.where(contrasts != 0, by_column[:, None], np.inf).min(-1, initial=np.inf), shape
    )


def fewest(fit: "Fit") -> np.ndarray:
    """(B, 1): a safe number for a quantity that involves every coefficient."""
    return np.fmin.reduce(fit.degrees, 1, keepdims=True, initial=np.inf)


def _satterthwaite(fit: "Fit", contrasts: np.ndarray) -> np.ndarray:
    problem, p = fit.training, len(fit.columns)
    covariance, slopes = problem.run(linear.covariance_slopes, problem.each(fit.solution.x))
    variance = ((contrasts @ covariance) * contrasts).sum(-1)
    gradient = ((contrasts @ np.moveaxis(slopes, -1, 0)) * contrasts).sum(-1).transpose(1, 2, 0)
    with np.errstate(invalid="ignore", divide="ignore"):
        return 2 * variance**2 / ((gradient @ fit.solution.covariance[:, p:, p:]) * gradient).sum(-1)


def _between_within(fit: "Fit") -> np.ndarray:
    """(B, p), or (1, p) where the members share their design."""
    inputs, estimable = fit.training.inputs, ~fit.solution.aliased
    design = [inputs.X, inputs.weights, *(part for f in inputs.factors for part in (f.codes, f.Z))]
    return np.stack([_replication(inputs.take([m]), estimable[m]) for m in range(max(map(len, design)))])


def _replication(inputs: Inputs, estimable: np.ndarray) -> np.ndarray:
    """A column that a factor's effects can mimic is replicated only as often as the factor has levels."""
    used = inputs.weights[0] > 0
    X, taken = inputs.X[0, used].astype(float), np.zeros(inputs.p, bool)
    df, coarser, levels = np.zeros(inputs.p), None, 0
    for factor in sorted(inputs.factors, key=lambda factor: factor.levels):
        above = levels if coarser is not None and parents_of(factor, coarser) is not None else 0
        mine, levels = _mimicked(X, factor, used) & ~taken, len(np.unique(factor.codes[0, used]))
        df[mine] = levels - above - np.ceil((mine & estimable).sum() / factor.width)
        taken, coarser = taken | mine, factor
    # A count of weight w, or of w trials, stands for that many observations.
    copies = inputs.weights[0] * (1.0 if inputs.trials is None else inputs.trials[0])
    rows = max(used.sum(), copies.sum() * inputs.likelihood.family.discrete)
    df[~taken] = rows - levels - (estimable & ~taken).sum()
    return np.maximum(df, 1)


def _mimicked(X: np.ndarray, factor: Factor, used: np.ndarray) -> np.ndarray:
    """Whether each column lies in the span of the factor's covariates within every level."""
    codes, Z = factor.codes[0, used], np.linalg.qr(factor.Z[0, used])[0]
    products = level_sums(Z[:, :, None] * np.hstack([Z, X])[:, None], codes)
    solved = np.linalg.pinv(products[..., : Z.shape[1]], 1e-12, True) @ products[..., Z.shape[1] :]
    left = X - np.einsum("nq,nqp->np", Z, solved[codes])
    return np.linalg.norm(left, axis=0) <= 1e-9 * np.linalg.norm(X, axis=0)


def level_sums(values: np.ndarray, codes: np.ndarray) -> np.ndarray:
    """Sums over the first axis, by level."""
    sums = np.zeros((codes.max(initial=0) + 1, *values.shape[1:]))
    np.add.at(sums, codes, values)
    return sums
