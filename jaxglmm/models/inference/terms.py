"""A likelihood-ratio test for each term."""

from collections.abc import Iterable
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from .. import residuals
from . import dispersion, ratio

if TYPE_CHECKING:
    from ..fit import Fit

_ENTRIES = 1 << 25  # of the designs fitted in one call


def columns_of(fit: "Fit") -> dict[str, tuple[int, ...]]:
    """Each term's columns. Without a formula, every column is a term."""
    if fit.spec is None:
        return {name: (j,) for j, name in enumerate(fit.columns)}
    return {term.label: term.columns for term in fit.spec.terms}


def drop1(fit: "Fit", terms: str | Iterable[str] | None = None) -> pd.DataFrame:
    """Refit without each term, and test the difference; by F in a Gaussian or Gamma GLM, as R does.

    By default a term is left in while an interaction contains it. A REML fit is redone by maximum likelihood.
    """
    ratio.require_likelihood(fit)
    columns = columns_of(fit)
    labels = _droppable(fit) if terms is None else [terms] if isinstance(terms, str) else list(terms)
    if not labels or any(label not in columns for label in labels):
        raise ValueError(f"drop1 needs some terms to drop; the model has {list(columns)}, not {labels}.")
    kept = np.array([~np.isin(np.arange(fit.raw.p), columns[label]) for label in labels])
    full, count = ratio.by_maximum_likelihood(fit), len(fit.rows_used) * len(labels)
    pieces = np.array_split(
        np.arange(count), min(-(-count * full.training.inputs.X[0].size // _ENTRIES), count)
    )
    tables = [_tests(full.take(piece // len(labels)), kept[piece % len(labels)]) for piece in pieces]
    return fit.indexed(pd.concat(tables), labels, "term")


def _droppable(fit: "Fit") -> list[str]:
    if fit.spec is None:
        constant = fit.training.inputs.intercepts.all(0)
        return [name for name, same in zip(fit.columns, constant, strict=True) if not same]
    terms = fit.spec.terms
    return [term.label for term in terms if not any(term.variables < other.variables for other in terms)]


def _tests(full: "Fit", kept: np.ndarray) -> pd.DataFrame:
    """A zeroed column is aliased, so all the smaller models have one shape and are fitted together."""
    X = full.training.inputs.X * kept[:, None]
    small = full.solved(full.training.changed(X=X))
    df = full.raw.count - small.raw.count
    if dispersion.is_separate(full):
        deviance = residuals.deviance(full)
        gain = np.where(small.raw.failed | full.raw.failed, np.nan, residuals.deviance(small) - deviance)
        test = ratio.by_f(gain / (deviance / full.df_resid), df, full.df_resid)
    else:
        test = ratio.by_chi_square(ratio.statistic(small, full), df)
    return small.criteria()[["loglik", "aic"]].assign(**test, status=small.status)
