"""Degrees of freedom for t tests. With few clusters, a z test rejects a true null far too often."""

from typing import TYPE_CHECKING

import numpy as np

from ..core import linear
from .inputs import Inputs
from .structure import nesting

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
    if max(map(len, design if inputs.trials is None else [*design, inputs.trials])) == 1:
        inputs = inputs.take([0])
    return np.concatenate(
        [_replication(piece, estimable[: inputs.size][at]) for at, piece in inputs.in_pieces()]
    )


def _replication(inputs: Inputs, estimable: np.ndarray) -> np.ndarray:
    """A column that a factor's effects can mimic is replicated only as often as the factor has levels."""
    used = np.broadcast_to(inputs.weights > 0, (inputs.size, inputs.n))
    X, taken = inputs.X * used[..., None].astype(float), np.zeros(estimable.shape, bool)
    df, coarser, levels = np.zeros(estimable.shape), None, np.zeros(inputs.size)
    for factor in sorted(inputs.factors, key=lambda factor: factor.levels):
        codes = factor.codes + factor.levels * np.arange(inputs.size)[:, None]  # no two members share a level
        above = 0 if coarser is None else levels * nesting(factor, coarser)[1]
        levels = np.bincount(np.flatnonzero(np.bincount(codes[used])) // factor.levels, minlength=inputs.size)
        mine = _mimicked(X, factor.Z * used[..., None], codes) & ~taken
        left = levels - above - np.ceil((mine & estimable).sum(1) / factor.width)
        df, taken, coarser = np.where(mine, left[:, None], df), taken | mine, factor
    # A count of weight w, or of w trials, stands for that many observations.
    copies = inputs.weights * (1.0 if inputs.trials is None else inputs.trials.astype(float))
    rows = np.maximum(used.sum(1), copies.sum(1) * inputs.likelihood.family.discrete)
    left = rows - levels - (estimable & ~taken).sum(1)
    return np.maximum(np.where(taken, df, left[:, None]), 1)


def _mimicked(X: np.ndarray, Z: np.ndarray, codes: np.ndarray) -> np.ndarray:
    """Whether each column lies in the span of Z's within every level, by Gram-Schmidt in each."""
    width, codes = Z.shape[-1], codes.ravel()
    work = np.concatenate([part.reshape(len(codes), part.shape[-1]).T for part in (Z, X)]).copy()
    squares = [np.bincount(codes, column**2) for column in work[:width]]
    for j, pivot in enumerate(work[:width]):
        length = np.bincount(codes, pivot**2)
        length[length <= 1e-24 * squares[j]] = np.inf
        for column in work[j + 1 :]:
            column -= pivot * (np.bincount(codes, pivot * column) / length)[codes]
    left = work[width:].reshape(-1, *X.shape[:2])
    return 1e-18 * np.einsum("bnp,bnp->bp", X, X) >= np.vecdot(left, left).T
