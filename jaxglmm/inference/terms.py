"""A test for each term."""

from collections.abc import Iterable

import numpy as np
import pandas as pd

from . import dispersion, hypotheses, ratio, residuals
from .estimates import Estimates

_ENTRIES = 1 << 25  # of the designs fitted in one call


def drop1(fit: Estimates, terms: str | Iterable[str] | None = None, *, test: str = "auto") -> pd.DataFrame:
    """Refit without each term, and test it: by F where the fit has t tests, or by the likelihood ratio.

    `terms` are by default those that no interaction contains. Any other is averaged over the levels of the
    factors that it interacts with. `test="lr"` asks for the likelihood ratio in a mixed model too. The
    refits of a REML fit are by maximum likelihood.
    """
    ratio.require_likelihood(fit.options, fit.robust)
    by_wald = ratio.prefers_wald(fit, test)
    known = list(fit.columns) if fit.spec is None else [term.label for term in fit.spec.terms]
    labels = _droppable(fit) if terms is None else [terms] if isinstance(terms, str) else list(terms)
    if not labels or any(label not in known for label in labels):
        raise ValueError(f"drop1 needs some terms to drop; the model has {known}, not {labels}.")
    tested = [hypotheses.of_term(label, fit.columns, fit.spec) for label in labels]
    table = likelihood_ratios(fit, tested, exact_f=True)
    if by_wald:
        for k, term in enumerate(tested):
            own = table.iloc[k :: len(tested)]
            table = ratio.with_wald(table, own.index, fit, term.weights, np.zeros(len(term.weights)))
    return fit.indexed(table, labels, "term")


def _droppable(fit: Estimates) -> list[str]:
    if fit.spec is None:
        constant = fit.training.inputs.intercepts.all(0)
        return [name for name, same in zip(fit.columns, constant, strict=True) if not same]
    terms = fit.spec.terms
    return [term.label for term in terms if not any(term.variables < other.variables for other in terms)]


def likelihood_ratios(fit: Estimates, tested: list[hypotheses.Term], exact_f: bool = False) -> pd.DataFrame:
    """A row for each member and term in turn. With `exact_f`, a Gaussian or Gamma GLM gets R's F test."""
    full = ratio.by_maximum_likelihood(fit)
    count = fit.size * len(tested)
    pieces = min(-(-count * full.training.inputs.X[0].size // _ENTRIES), count)
    tables = [
        _refitted(full.take(piece // len(tested)), tested, piece % len(tested), exact_f)
        for piece in np.array_split(np.arange(count), pieces)
    ]
    return pd.concat(tables, ignore_index=True)


def _refitted(
    full: Estimates, tested: list[hypotheses.Term], which: np.ndarray, exact_f: bool
) -> pd.DataFrame:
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
        deviance = residuals.deviance(full)
        gain = np.where(small.raw.failed | full.raw.failed, np.nan, residuals.deviance(small) - deviance)
        test = ratio.by_f(gain / (deviance / full.df_resid), df, full.df_resid)
    else:
        test = ratio.by_chi_square(ratio.statistic(small, full), df)
    return small.criteria()[["loglik", "aic"]].assign(**test, status=small.status)
