"""Wald tests of linear hypotheses, one by one and jointly."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from .. import degrees, wald
from ..report import Report, Reported, number, p_value
from . import hypotheses, terms

if TYPE_CHECKING:
    from ..fit import Fit


@dataclass(frozen=True, eq=False, repr=False)
class Contrasts(Reported):
    """A row of `table` for each hypothesis. The rest is their joint test, which a batch has for each member.

    `statistic` is F on `df` and `df_resid` degrees of freedom; where `df_resid` is infinite, it is the
    chi-square on `df`.
    """

    table: pd.DataFrame
    statistic: Any
    df: Any
    df_resid: Any
    p_value: Any

    def to_frame(self) -> pd.DataFrame:
        return self.table.reset_index()

    def summary(self) -> Report:
        joint = {name: getattr(self, name) for name in ("statistic", "df", "df_resid", "p_value")}
        if np.ndim(self.p_value):
            first = pd.DataFrame(joint).rename_axis("member").head(10)
            return Report("Wald contrasts", [(f"Joint tests: the first of {len(self.p_value)}", first)])
        test = f"Chi-square = {number(self.statistic)} on {self.df}"
        if not np.isinf(self.df_resid):
            test = f"F = {number(self.statistic)} on {self.df} and {self.df_resid:.4g}"
        line = f"Joint test: {test} degrees of freedom, p-value {p_value(self.p_value)}."
        return Report("Wald contrasts", [("", self.table), line])


def contrast(fit: "Fit", hypothesis: Any, level: float = 0.95) -> Contrasts:
    """Estimate and test linear combinations of the coefficients.

    `hypothesis` is text ("b - a = 0"), a term's label (all its coefficients), weights by name, a matrix
    (k, p), or a list or a named dict of those. A combination of an aliased or diverging coefficient is NaN.
    """
    read = hypotheses.read(hypothesis, fit.columns, terms.columns_of(fit))
    rows = np.array([row for _, row in read]).reshape(len(read), fit.raw.p + 1)
    L, null = rows[:, :-1], -rows[:, -1]
    if not len(L) or not np.isfinite(rows).all() or not L.any(1).all():
        raise ValueError("Each contrast needs finite weights, and some that are not zero.")
    unknown = ~np.isfinite(fit.raw.coef) @ (L != 0).T
    covariance = L @ fit.solution.covariance[:, : fit.raw.p, : fit.raw.p] @ L.T
    estimate = np.where(unknown, np.nan, fit.raw.beta @ L.T)
    se = np.where(unknown, np.nan, np.sqrt(np.abs(np.diagonal(covariance, 0, 1, 2))))
    df = degrees.of_contrasts(fit, L[None])
    table = fit.indexed(wald.table(estimate, se, df, level, null), [label for label, _ in read], "contrast")
    return Contrasts(table, *map(fit.shown, _joint(fit, L, null, estimate - null, covariance, df)))


def _joint(
    fit: "Fit", L: np.ndarray, null: np.ndarray, gap: np.ndarray, covariance: np.ndarray, df: np.ndarray
) -> tuple[np.ndarray, ...]:
    from scipy.special import chdtrc, fdtrc

    kept = _independent(L, null)
    L, gap, covariance, rank = L[kept], gap[:, kept], covariance[:, kept][:, :, kept], len(kept)
    se = np.sqrt(np.abs(np.diagonal(covariance, 0, 1, 2)))
    sound = (se > 0).all(1) & np.isfinite(covariance).all((1, 2))
    se, covariance = (
        np.where(sound[:, None], se, 1.0),
        np.where(sound[:, None, None], covariance, np.eye(rank)),
    )
    sizes, axes = np.linalg.eigh(covariance / se[:, None] / se[..., None])
    # Too few clusters leave a robust covariance singular, and the hypotheses then have no joint test.
    sizes = np.where(sound[:, None] & (sizes > 1e-13), sizes, np.nan)
    chi_square, df_resid = (((gap / se)[:, None] @ axes)[:, 0] ** 2 / sizes).sum(1), df.min(1)
    if rank > 1 and degrees.rule(fit) == "Satterthwaite":
        df_resid = _pooled(degrees.of_contrasts(fit, np.linalg.eigh(covariance)[1].swapaxes(1, 2) @ L))
    p = np.where(np.isinf(df_resid), chdtrc(rank, chi_square), fdtrc(rank, df_resid, chi_square / rank))
    return chi_square / np.where(np.isinf(df_resid), 1, rank), np.full(len(p), rank), df_resid, p


def _independent(L: np.ndarray, null: np.ndarray) -> list[int]:
    """The hypotheses that do not follow from earlier ones."""
    kept: list[int] = []
    for k in range(len(L)):
        if np.linalg.matrix_rank(L[[*kept, k]]) > len(kept):
            kept.append(k)
    if np.linalg.matrix_rank(np.column_stack([L, null / max(np.abs(null).max(), 1e-300)])) > len(kept):
        raise ValueError("The hypotheses contradict each other.")
    return kept


def _pooled(df: np.ndarray) -> np.ndarray:
    """The F distribution whose mean is that of independent squared t statistics (Fai and Cornelius)."""
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.where((df > 2).all(1), 2 + 1 / (1 / (df - 2)).mean(1), df.min(1))
