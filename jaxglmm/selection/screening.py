"""One-predictor screening, and the table of risk and protective factors."""

from dataclasses import dataclass, replace
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ..design import Frame, Spec, build
from ..inference import wald
from ..inference.estimates import Estimates
from ..inference.ratio import by_chi_square
from ..io.report import Report, Tabled, p_value
from ..model.building import from_frame
from ..model.description import Description
from ..model.inputs import Inputs, check_likelihood, inputs_of
from ..model.limits import check_design
from ..model.operands import take
from ..model.options import Options
from ..model.problem import Problem
from ..results.fit import Fit, fit_of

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
    """`table` has each term's own model, and `fit` the logistic model of those that were `kept`."""

    table: pd.DataFrame
    kept: list[str]
    fit: Fit
    alpha: float

    @property
    def factors(self) -> pd.DataFrame:
        return risk_factors(self.fit)

    def summary(self) -> Report:
        alone, together = (t.assign(p_value=t.p_value.map(p_value)) for t in (self.table, self.factors))
        sections: list[Any] = [
            {"Rows": self.fit.nobs, "Kept": f"{len(self.kept)} with p < {self.alpha:g}"},
            ("Each term alone, with its likelihood-ratio test", alone),
            ("The kept terms together", together),
            "The intervals and p-values of the kept terms do not allow for their having been selected.",
        ]
        return Report("One-predictor logistic screening", sections)


def screen(
    formula: str, data: Any, alpha: float = 0.05, *, weights: Any = None, offset: Any = None
) -> Screening:
    """Test each term in a logistic model of its own, then fit those with p < `alpha` together.

    Pass training rows only. `scan_link(screen=alpha)` screens inside each of its splits.
    """
    frame = build(formula, data, weights=weights, offset=offset, check=check_design)
    check_screening(frame, alpha, "alpha")
    spec = frame.spec
    found = screen_terms(inputs_of(frame, check_likelihood("binomial", None)), spec)
    kept = [term.label for term, p in zip(spec.terms, found.p_value[0], strict=True) if p < alpha]
    chosen = build(spec.with_terms(kept), data, weights=weights, offset=offset, rows=frame.rows)
    fit = fit_of(from_frame(chosen, "binomial", None, Options()))
    return Screening(_table(found, spec, alpha), kept, fit, alpha)


def risk_factors(fit: Fit, level: float = 0.95, method: str = "wald") -> pd.DataFrame:
    """A logit fit's odds ratios. A `factor` is "risk" or "protective" if its interval excludes 1."""
    if not (isinstance(fit, Fit) and fit._estimates.labelled):
        raise ValueError("risk_factors takes one fit of a formula. For arrays or a batch use odds_ratios().")
    table = fit.odds_ratios(level, method).assign(p_value=fit.pvalues)
    kinds = np.select([table.lower > 1, table.upper < 1], ["risk", "protective"], "unclear")
    return table.assign(factor=kinds).iloc[int(fit._estimates.model.has_intercept) :]


def check_screening(frame: Frame, alpha: Any, name: str) -> None:
    if isinstance(alpha, bool) or not (isinstance(alpha, Real) and 0 < float(alpha) <= 1):
        raise ValueError(f"{name} must be a p-value between 0 and 1, such as 0.05, not {alpha!r}.")
    if frame.random or not frame.spec.has_intercept or not frame.spec.terms:
        raise ValueError("Screening needs a formula with an intercept and some terms, and no random effects.")


def screen_terms(inputs: Inputs, spec: Spec) -> Screened:
    """Terms of one width, and the members, are one batch. Rows of weight zero play no part."""
    inputs = replace(inputs, likelihood=check_likelihood("binomial", None), least_rows=64)
    loglik, df = np.zeros((2, inputs.size, len(spec.terms)))
    coef, se = np.full((2, inputs.size, inputs.p), np.nan)
    null = np.zeros(inputs.size)
    for width in sorted({len(term.columns) for term in spec.terms}):
        alike = [k for k, term in enumerate(spec.terms) if len(term.columns) == width]
        # The null model repeats the intercept, which is then aliased, and so joins the batch.
        columns = np.array([[0, *spec.terms[k].columns] for k in alike] + [[0] * (1 + width)])
        raws = [fits.raw for fits in _fit_each(inputs, columns)]

        def joined(name: str, raws: Any = raws, models: int = len(columns)) -> np.ndarray:
            values = np.concatenate([getattr(raw, name) for raw in raws])
            return values.reshape(inputs.size, models, *values.shape[1:])

        logliks = np.where(joined("failed"), np.nan, joined("loglik"))
        loglik[:, alike], null, df[:, alike] = logliks[:, :-1], logliks[:, -1], joined("count")[:, :-1] - 1
        coef[:, columns[:-1, 1:]], se[:, columns[:-1, 1:]] = (
            joined(name)[:, :-1, 1:] for name in ("coef", "se")
        )
    statistic = np.maximum(2 * (loglik - null[:, None]), 0)
    return Screened(statistic, df, by_chi_square(statistic, df)["p_value"], coef, se)


def _fit_each(inputs: Inputs, columns: np.ndarray) -> list[Estimates]:
    """Every member with every row of `columns`, in pieces of bounded size."""
    jobs, fits = np.arange(inputs.size * len(columns)), []
    for part in np.array_split(jobs, min(1 + len(jobs) * inputs.n * columns.shape[1] // _ENTRIES, len(jobs))):
        members, models = np.divmod(part, len(columns))
        source = np.broadcast_to(take(np.arange(len(inputs.X)), members), len(part))
        X = inputs.X[source[:, None], :, columns[models]].swapaxes(1, 2)
        piece = replace(replace(inputs, X=inputs.X[:1]).take(members), X=X, batched=True)
        fits.append(Estimates.of(Description.of(Problem.of(piece, Options()), ("",) * columns.shape[1])))
    return fits


def _table(found: Screened, spec: Spec, alpha: float) -> pd.DataFrame:
    terms, columns = np.array([(k, j) for k, term in enumerate(spec.terms) for j in term.columns]).T
    coef, se = found.coef[0, columns], found.se[0, columns]
    with np.errstate(over="ignore"):
        ratios = np.exp(np.column_stack([coef, wald.interval(coef, se, np.full(len(se), np.inf), 0.95)]))
    table = pd.DataFrame(ratios, [spec.columns[j] for j in columns], ["odds_ratio", "lower", "upper"])
    table.insert(0, "term", [spec.terms[k].label for k in terms])
    p = found.p_value[0, terms]
    return table.assign(
        statistic=found.statistic[0, terms], df=found.df[0, terms].astype(int), p_value=p, kept=p < alpha
    )
