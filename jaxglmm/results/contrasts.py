"""Wald tests of linear hypotheses, one by one and jointly."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from ..inference import degrees, hypotheses, joint, wald
from ..inference.estimates import Estimates, Presented
from ..io.report import Report, Reported, number, p_value


@dataclass(frozen=True, eq=False, repr=False)
class Contrasts(Reported):
    """Some hypotheses, tested one by one and jointly. A batch has a joint test for each member.

    Attributes:
        table: a row for each hypothesis, with its estimate, test and interval.
        statistic: the joint test's F, or its chi-square where `df_resid` is infinite.
        df: the number of independent hypotheses.
        df_resid: the denominator's degrees of freedom.
        p_value: the joint test's.
    """

    table: pd.DataFrame
    statistic: Presented
    df: Presented
    df_resid: Presented
    p_value: Presented

    def to_frame(self) -> pd.DataFrame:
        """The hypotheses as a tidy table.

        Returns:
            `table`, with its labels as columns.
        """
        return self.table.reset_index()

    def summary(self) -> Report:
        """Describe the tests.

        Returns:
            Text, which shows as HTML in a notebook.
        """
        if np.ndim(self.p_value):
            together = {name: getattr(self, name) for name in joint.JointTest._fields}
            first = pd.DataFrame(together).rename_axis("member").head(10)
            return Report("Wald contrasts", [(f"Joint tests: the first of {len(self.p_value)}", first)])
        test = f"Chi-square = {number(self.statistic)} on {self.df}"
        if not np.isinf(self.df_resid):
            test = f"F = {number(self.statistic)} on {self.df} and {self.df_resid:.4g}"
        line = f"Joint test: {test} degrees of freedom, p-value {p_value(self.p_value)}."
        if np.isnan(self.p_value):
            line = "These data allow no joint Wald test."
        return Report("Wald contrasts", [("", self.table), line])


def contrast(fit: Estimates, hypothesis: object, level: float = 0.95) -> Contrasts:
    """Estimate and test linear combinations of the coefficients.

    Args:
        hypothesis: text ("b - a = 0"), a term's label, weights by name, a matrix (k, p), or a list or a named
            dict of those. A term is averaged over the levels of any factor that it interacts with.
        level: that of the intervals.

    Returns:
        A `table` of the combinations, and their joint test. One that the data do not determine is NaN, and
        the joint test covers what they do determine.
    """
    p = fit.raw.p
    read = hypotheses.read(hypothesis, fit.columns, fit.spec)
    rows = np.array([row for _, row in read]).reshape(len(read), p + 1)
    L, null = rows[:, :p], -rows[:, p]
    if not len(L) or not np.isfinite(rows).all() or not L.any(1).all():
        raise ValueError("Each contrast needs finite weights, and some that are not zero.")
    inestimable = fit.inestimable(L[None])
    estimate = np.where(inestimable == 0, fit.raw.beta @ L.T, inestimable)
    se = wald.standard_error(L[None], fit.solution.covariance[:, :p, :p])
    se = np.where(inestimable == 0, se, np.abs(inestimable))
    table = wald.table(estimate, se, degrees.of_contrasts(fit, L[None]), level, null)
    table = fit.indexed(table, [label for label, _ in read], "contrast")
    together = joint.test(fit, L, null, as_written=not hypotheses.is_term(hypothesis, fit.columns, fit.spec))
    return Contrasts(table, *map(fit.present, together))
