"""The Wald test of several linear hypotheses at once: chi-square beside z tests, and F beside t tests."""

from typing import NamedTuple

import numpy as np

from ..core.small_sample import Adjustment
from ..fitting import estimability
from . import degrees
from .estimates import Estimates


class JointTest(NamedTuple):
    """Arrays (B,). `statistic` is F, or the chi-square where `df_resid` is infinite."""

    statistic: np.ndarray
    df: np.ndarray
    df_resid: np.ndarray
    p_value: np.ndarray


def test(fit: Estimates, L: np.ndarray, null: np.ndarray, as_written: bool = False) -> JointTest:
    """Of `L @ coef = null`, or of as much of that as aliasing leaves estimable. NaN if any of it diverges.

    The result depends only on the hypothesis. But `as_written`, a REML fit pools its degrees of freedom
    over the axes that lmerTest takes, which depend on L's rows.
    """
    from scipy.special import chdtrc, fdtrc

    L, null = _independent(L, null)
    chi_square, df_resid = np.full((2, fit.size), np.nan)
    rank = np.zeros(fit.size, int)
    by_t = degrees.has_t_tests(fit)
    known = fit.estimability if fit.knows_estimability else np.full(fit.size, None)
    for members, own in estimability.alike(known):
        part = np.eye(len(L)) if own is None else own.estimable_part(L)
        rank[members] = len(part)
        for same_rule in (members[by_t[members]], members[~by_t[members]]):
            if len(part) and len(same_rule):
                found = _chi_square(fit, same_rule, part @ L, part @ null, as_written and fit.options.reml)
                chi_square[same_rule], df_resid[same_rule] = found
    chi_square[(fit.inestimable(L[None], aliasing=False) != 0).any(1)] = np.nan
    by_z = np.isinf(df_resid)
    statistic = chi_square / np.where(by_z, 1, np.maximum(rank, 1))
    p_value = np.where(by_z, chdtrc(rank, statistic), fdtrc(rank, np.where(by_z, 1, df_resid), statistic))
    return JointTest(statistic, rank, df_resid, p_value)


def _independent(L: np.ndarray, null: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The hypotheses that do not follow from earlier ones."""
    if np.linalg.matrix_rank(L) == len(L):
        return L, null
    kept: list[int] = []
    for k in range(len(L)):
        if np.linalg.matrix_rank(L[[*kept, k]]) > len(kept):
            kept.append(k)
    if np.linalg.matrix_rank(np.column_stack([L, null / max(np.abs(null).max(), 1e-300)])) > len(kept):
        raise ValueError("The hypotheses contradict each other.")
    return L[kept], null[kept]


def _chi_square(
    fit: Estimates, members: np.ndarray, L: np.ndarray, null: np.ndarray, as_lmertest: bool
) -> tuple[np.ndarray, np.ndarray]:
    """Wald's statistic, and the denominator's degrees of freedom, for members that share a rule."""
    p = fit.raw.p
    gap = fit.raw.beta[members] @ L.T - null
    covariance = L @ fit.solution.covariance[members, :p, :p] @ L.T
    adjustment = degrees.adjustment(fit)
    if adjustment is None or not degrees.has_t_tests(fit)[members[0]]:
        df = degrees.of_contrasts(fit, L[None]).df[members].min(1)
        return ((_whitener(covariance) @ gap[..., None]) ** 2).sum((1, 2)), df

    own = adjustment.take(members).of(L)
    whitener = _whitener(own.covariance)
    # Each principal axis of the correction is inflated as a single contrast would be.
    growth, axes = _eigh(whitener @ own.corrected @ whitener.mT)
    with np.errstate(invalid="ignore", divide="ignore"):
        deflate = whitener.mT @ (axes / np.sqrt(growth)[:, None]) @ axes.mT @ whitener @ own.covariance
    gap = deflate.mT @ gap[..., None]
    contrasts = _eigh(covariance)[1].mT if as_lmertest else _least_to_most_certain(own)
    df = _pooled(degrees.adjusted(own, contrasts).df)
    return ((_whitener(covariance) @ gap) ** 2).sum((1, 2)), df


def _least_to_most_certain(own: Adjustment) -> np.ndarray:
    """Uncorrelated contrasts (B, r, r), sorted by how well their variances are known.

    They depend only on the hypothesis, and in a balanced design each lies in one stratum.
    """
    whitener = _whitener(own.anchor)
    slopes = whitener[:, None] @ own.slopes @ whitener[:, None].mT
    mixed = np.einsum("bkl,blij->bkij", own.spread, slopes)
    return _eigh((slopes @ mixed).sum(1))[1].mT @ whitener


def _whitener(covariance: np.ndarray) -> np.ndarray:
    """W with W C W' = I. NaN where C is singular, as too few clusters leave a robust covariance."""
    with np.errstate(invalid="ignore", divide="ignore"):
        scale = 1 / np.sqrt(np.abs(np.diagonal(covariance, 0, 1, 2)))
        sizes, axes = _eigh(covariance * scale[:, None] * scale[..., None])
        return axes.mT * scale[:, None] / np.sqrt(np.where(sizes > 1e-13, sizes, np.nan))[..., None]


def _eigh(matrices: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """NaN for a member that is not finite, which would stop the whole batch."""
    if matrices.shape[-1] == 1:
        return matrices[:, 0], np.ones_like(matrices)
    sound = np.isfinite(matrices).all((1, 2))
    sizes = np.full(matrices.shape[:2], np.nan)
    axes = np.full_like(matrices, np.nan)
    sizes[sound], axes[sound] = np.linalg.eigh(matrices[sound])
    return sizes, axes


def _pooled(df: np.ndarray) -> np.ndarray:
    """The F distribution whose mean is that of independent squared t statistics (Fai and Cornelius)."""
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.where((df > 2).all(1), 2 + 1 / (1 / (df - 2)).mean(1), df.min(1))
