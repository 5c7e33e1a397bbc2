"""One-predictor screening, and the table of risk and protective factors."""

from dataclasses import dataclass, replace
from numbers import Real
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from ..design import Frame, Spec, build
from ..inference import wald
from ..inference.estimates import Estimates
from ..inference.ratio import by_chi_square
from ..io.report import Report, Section, Tabled, p_value
from ..model.building import frame_of, from_frame
from ..model.description import Description
from ..model.inputs import Inputs, check_likelihood, inputs_of
from ..model.options import Options
from ..model.problem import Problem
from ..results.fit import Fit, estimates_of, fit_of
from ..runtime import chunks

_ENTRIES = 1 << 23  # of the design matrices of one call


class Screened(NamedTuple):
    """Each term alone beside the intercept: arrays (members, terms), then (members, columns)."""

    statistic: np.ndarray
    df: np.ndarray
    p_value: np.ndarray
    coef: np.ndarray
    se: np.ndarray


@dataclass(frozen=True, eq=False, repr=False)
class Screening(Tabled):
    """What `screen` found.

    Attributes:
        table: a row for each column: its odds ratio in its term's own model, and that term's test.
        kept: the terms that passed.
        fit: the logistic model of those terms.
        alpha: the p-value that they had to be below.
    """

    table: pd.DataFrame
    kept: list[str]
    fit: Fit
    alpha: float

    @property
    def factors(self) -> pd.DataFrame:
        """The `risk_factors` of the kept terms' model."""
        return risk_factors(self.fit)

    def summary(self) -> Report:
        """Each term alone, and the kept terms together.

        Returns:
            A report that prints as text, and shows as HTML in a notebook.
        """
        alone, together = (t.assign(p_value=t.p_value.map(p_value)) for t in (self.table, self.factors))
        sections: list[Section] = [
            {"Rows": self.fit.nobs, "Kept": f"{len(self.kept)} with p < {self.alpha:g}"},
            ("Each term alone, with its likelihood-ratio test", alone),
            ("The kept terms together", together),
            "The intervals and p-values of the kept terms do not allow for their having been selected.",
        ]
        return Report("One-predictor logistic screening", sections)


def screen(
    formula: str, data: object, alpha: float = 0.05, *, weights: ArrayLike = None, offset: ArrayLike = None
) -> Screening:
    """Test each term in a logistic model of its own, then fit those that pass together.

    Args:
        formula: the candidate terms, with an intercept and no random effects.
        data: a table of training rows only. `scan_link(screen=alpha)` screens inside each of its splits.
        alpha: a term is kept if its likelihood-ratio test has a p-value below this.
        weights: a column's name, or a value for each row.
        offset: the same, to add to the linear predictor.

    Returns:
        Each term's own model, and the fit of the kept ones.
    """
    frame = frame_of(formula, data, weights, offset)
    check_screening(frame, alpha, "alpha")
    spec = frame.spec
    found = screen_terms(inputs_of(frame, check_likelihood("binomial", None)), spec)
    kept = [term.label for term, p in zip(spec.terms, found.p_value[0], strict=True) if p < alpha]
    chosen = build(spec.with_terms(kept), data, weights=weights, offset=offset, rows=frame.rows)
    fit = fit_of(from_frame(chosen, "binomial", None, Options()))
    return Screening(_table(found, spec, alpha), kept, fit, alpha)


def risk_factors(fit: Fit, level: float = 0.95, method: str = "wald") -> pd.DataFrame:
    """Sort a logit model's predictors into risk and protective factors.

    Args:
        fit: one fit of a formula, with the logit link.
        level: the intervals' confidence level.
        method: how to find the intervals, as in `Fit.confint`.

    Returns:
        A row for each column but the intercept, with its odds ratio, interval and p-value. Its `factor` is
        "risk" or "protective" if the interval excludes 1, and else "unclear".
    """
    estimates = estimates_of(fit, "risk_factors")
    if not estimates.labelled:
        raise ValueError("risk_factors takes one fit of a formula. For arrays or a batch use odds_ratios().")
    table = fit.odds_ratios(level, method).assign(p_value=fit.pvalues)
    kinds = np.select([table.lower > 1, table.upper < 1], ["risk", "protective"], "unclear")
    return table.assign(factor=kinds).iloc[int(estimates.model.has_intercept) :]


def check_screening(frame: Frame, alpha: object, name: str) -> None:
    if isinstance(alpha, bool) or not (isinstance(alpha, Real) and 0 < float(alpha) <= 1):
        raise ValueError(f"{name} must be a p-value between 0 and 1, such as 0.05, not {alpha!r}.")
    if frame.random or not frame.spec.has_intercept or not frame.spec.terms:
        raise ValueError("Screening needs a formula with an intercept and some terms, and no random effects.")


def screen_terms(inputs: Inputs, spec: Spec) -> Screened:
    """Terms of one width, and the members, are one batch. Rows of weight zero play no part."""
    inputs = replace(inputs, likelihood=check_likelihood("binomial", None), least_rows=64)
    gain, df = np.zeros((2, inputs.size, len(spec.terms)))
    coef, se = np.full((2, inputs.size, inputs.p), np.nan)
    for width in sorted({len(term.columns) for term in spec.terms}):
        alike = [k for k, term in enumerate(spec.terms) if len(term.columns) == width]
        # The null model repeats the intercept, which is then aliased, and so joins the batch.
        columns = np.array([[0, *spec.terms[k].columns] for k in alike] + [[0] * (1 + width)])
        own_loglik, count, own_coef, own_se = _fit_each(inputs, columns)
        gain[:, alike] = own_loglik[:, :-1] - own_loglik[:, -1:]
        df[:, alike] = count[:, :-1] - 1
        coef[:, columns[:-1, 1:]] = own_coef[:, :-1, 1:]
        se[:, columns[:-1, 1:]] = own_se[:, :-1, 1:]
    statistic = np.maximum(2 * gain, 0)
    return Screened(statistic, df, by_chi_square(statistic, df)["p_value"], coef, se)


def _fit_each(inputs: Inputs, columns: np.ndarray) -> list[np.ndarray]:
    """The log-likelihoods, ranks, coefficients and errors (members, models, ...) of each row of `columns`."""
    found = []
    for part in chunks(inputs.size * len(columns), inputs.n * columns.shape[1], _ENTRIES):
        members, models = np.divmod(np.arange(part.start, part.stop), len(columns))
        X = inputs.X[members[:, None] % len(inputs.X), :, columns[models]].swapaxes(1, 2)
        piece = replace(replace(inputs, X=inputs.X[:1]).take(members), X=X, batched=True)
        raw = Estimates.of(Description.of(Problem.of(piece, Options()), ("",) * columns.shape[1])).raw
        found.append((np.where(raw.failed, np.nan, raw.loglik), raw.count, raw.coef, raw.se))
    joined = map(np.concatenate, zip(*found, strict=True))
    return [values.reshape(inputs.size, len(columns), *values.shape[1:]) for values in joined]


def _table(found: Screened, spec: Spec, alpha: float) -> pd.DataFrame:
    terms, columns = np.array([(k, j) for k, term in enumerate(spec.terms) for j in term.columns]).T
    coef, se = found.coef[0, columns], found.se[0, columns]
    with np.errstate(over="ignore"):
        ratios = np.exp(np.column_stack([coef, wald.interval(coef, se, np.full(len(se), np.inf), 0.95)]))
    table = pd.DataFrame(ratios, [spec.columns[j] for j in columns], ["odds_ratio", "lower", "upper"])
    table.insert(0, "term", [spec.terms[k].label for k in terms])
    statistic, df, p = (part[0, terms] for part in (found.statistic, found.df, found.p_value))
    return table.assign(statistic=statistic, df=df.astype(int), p_value=p, kept=p < alpha)
