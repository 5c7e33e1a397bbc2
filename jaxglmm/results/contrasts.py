"""Wald tests of linear hypotheses, one by one and jointly."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from ..inference import degrees, hypotheses, joint, wald
from ..inference.estimates import Estimates
from ..io.report import Report, Reported, number, p_value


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
        together = {name: getattr(self, name) for name in joint.Test._fields}
        if np.ndim(self.p_value):
            first = pd.DataFrame(together).rename_axis("member").head(10)
            return Report("Wald contrasts", [(f"Joint tests: the first of {len(self.p_value)}", first)])
        test = f"Chi-square = {number(self.statistic)} on {self.df}"
        if not np.isinf(self.df_resid):
            test = f"F = {number(self.statistic)} on {self.df} and {self.df_resid:.4g}"
        line = f"Joint test: {test} degrees of freedom, p-value {p_value(self.p_value)}."
        if np.isnan(self.p_value):
            line = "These data allow no joint Wald test."
        return Report("Wald contrasts", [("", self.table), line])


def contrast(fit: Estimates, hypothesis: Any, level: float = 0.95) -> Contrasts:
    """Estimate and test linear combinations of the coefficients.

    `hypothesis` is text ("b - a = 0"), a term's label, weights by name, a matrix (k, p), or a list or a
    named dict of those. A term is averaged over the levels of any factor that it interacts with. `level`
    is that of the intervals.

    A combination that the data do not determine is NaN, and the joint test covers what they do determine.
    """
    read = hypotheses.read(hypothesis, fit.columns, fit.spec)
    rows = np.array([row for _, row in read]).reshape(len(read), fit.raw.p + 1)
    L, null = rows[:, :-1], -rows[:, -1]
    if not len(L) or not np.isfinite(rows).all() or not L.any(1).all():
        raise ValueError("Each contrast needs finite weights, and some that are not zero.")
    limits = fit.limits(L[None])
    estimate = np.where(limits == 0, fit.raw.beta @ L.T, limits)
    se = wald.standard_error(L[None], fit.solution.covariance[:, : fit.raw.p, : fit.raw.p])
    se = np.where(limits == 0, se, np.abs(limits))
    table = wald.table(estimate, se, degrees.of_contrasts(fit, L[None]), level, null)
    together = joint.test(fit, L, null, as_written=not hypotheses.is_term(hypothesis, fit.columns, fit.spec))
    return Contrasts(
        fit.indexed(table, [label for label, _ in read], "contrast"), *map(fit.present, together)
    )
