"""A test for each term."""

from collections.abc import Iterable

import numpy as np
import pandas as pd

from ..runtime import chunks
from . import dispersion, hypotheses, ratio, residuals
from .estimates import Estimates
from .hypotheses import NoEffect

_ENTRIES = 1 << 25  # of the designs fitted in one call


def drop1(fit: Estimates, terms: str | Iterable[str] | None = None, *, test: str = "auto") -> pd.DataFrame:
    """Refit without each term, and test it. The refits of a REML fit are by maximum likelihood.

    Args:
        terms: a label or several; by default, those that no interaction contains. Any other is averaged over
            the levels of the factors that it interacts with.
        test: "auto" gives F where the fit has t tests, and otherwise the likelihood ratio. "lr" asks for the
            latter in a mixed model too.

    Returns:
        A row for each term, with the smaller model's criteria and status, and the test.
    """
    ratio.require_likelihood(fit.options, fit.robust)
    by_wald = ratio.prefers_wald(fit, test)
    known = list(fit.columns) if fit.spec is None else [term.label for term in fit.spec.terms]
    terms = _droppable(fit) if terms is None else terms
    labels = [terms] if isinstance(terms, str) else list(terms)
    if not labels or any(label not in known for label in labels):
        raise ValueError(f"drop1 needs some terms to drop; the model has {known}, not {labels}.")
    tested = [hypotheses.of_term(label, fit.columns, fit.spec) for label in labels]
    table = likelihood_ratios(fit, tested, exact_f=True)
    if by_wald:
        for k, term in enumerate(tested):
            ratio.put_wald(
                table, table.index[k :: len(tested)], fit, term.weights, np.zeros(len(term.weights))
            )
    return fit.indexed(table, labels, "term")


def _droppable(fit: Estimates) -> list[str]:
    if fit.spec is None:
        constant = fit.training.inputs.intercepts.all(0)
        return [name for name, same in zip(fit.columns, constant, strict=True) if not same]
    terms = fit.spec.terms
    return [term.label for term in terms if not any(term.variables < other.variables for other in terms)]


def likelihood_ratios(fit: Estimates, tested: list[NoEffect], exact_f: bool = False) -> pd.DataFrame:
    """A row for each member and term in turn. With `exact_f`, a Gaussian or Gamma GLM gets R's F test."""
    full = ratio.by_maximum_likelihood(fit)
    member, which = np.divmod(np.arange(fit.size * len(tested)), len(tested))
    parts = chunks(len(member), full.training.inputs.X[0].size, _ENTRIES)
    tables = [_refitted(full.take(member[part]), tested, which[part], exact_f) for part in parts]
    return pd.concat(tables, ignore_index=True)


def _refitted(full: Estimates, tested: list[NoEffect], which: np.ndarray, exact_f: bool) -> pd.DataFrame:
    """A zeroed column is aliased, so all the smaller models have one shape and are fitted together."""
    X = full.training.inputs.X
    if len(X) == len(tested) == 1:
        smaller = tested[0].imposed_on(X)
    else:
        smaller = np.broadcast_to(X, (len(which), *X.shape[1:])).astype(float)
        for k in np.unique(which):
            smaller[which == k] = tested[k].imposed_on(smaller[which == k])
    small = full.refitted(full.training.changed(X=smaller))
    df = small.solution.aliased.sum(1) - full.solution.aliased.sum(1)
    if exact_f and dispersion.is_separate(full):
        test = ratio.by_f(small, full, df, residuals.deviance(full) / full.df_resid, full.df_resid)
    else:
        test = ratio.by_chi_square(ratio.statistic(small, full), df)
    return small.criteria()[["loglik", "aic"]].assign(**test, status=small.status)
