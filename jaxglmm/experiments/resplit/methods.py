"""The methods of a resplit study. Each fits all splits, and the full data as a last member, in one batch."""

import inspect
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ...design import Spec
from ...inference import prediction
from ...inference.estimates import Estimates
from ...results.fit import Fit
from ...results.regression import fit_glm
from ...selection.lasso import fit_lasso
from ...selection.lasso.checks import check_penalty_factors
from ...selection.stepwise.interface import fit_stepwise, searchable
from .design import SplitDesign

_SET_BY_THE_STUDY = {"X", "y", "family", "weights", "offset", "trials", "folds", "groups", "seed", "terms"}


class Fitted(NamedTuple):
    """Arrays have a row for each split, and a last one for the full data."""

    eta: np.ndarray  # of every row, in training or not
    probability: np.ndarray
    coef: pd.DataFrame
    selected: pd.DataFrame
    status: np.ndarray
    tuning: np.ndarray
    fits: Any


def _lasso(design: SplitDesign, labels: np.ndarray, at: str | float = "min", **options: Any) -> Fitted:
    frame, spec, X = design.frame, design.frame.spec, design.X[..., 1:]
    if not spec.has_intercept:
        raise ValueError("A penalised fit always has a free intercept: drop the 0 or -1 from the covariates.")
    if isinstance(factors := options.get("penalty_factors"), Mapping):
        options["penalty_factors"] = check_penalty_factors(factors, spec.columns[1:], spec.terms)
    fits = replace(fit_lasso(X, frame.y, folds=labels, offset=frame.offset, **options), columns=spec.columns)
    eta, probability = (
        fits.predict(X, at=at, type=kind, offset=frame.offset) for kind in ("link", "response")
    )
    coef = fits.coef_at(at)
    selected = pd.DataFrame({term.label: (np.abs(coef[:, term.columns]) > 0).any(1) for term in spec.terms})
    tuning = getattr(fits, f"lambda_{at}") if isinstance(at, str) else np.full(len(labels), at)
    return Fitted(
        eta, probability, pd.DataFrame(coef, columns=spec.columns), selected, fits.status, tuning, fits
    )


def _stepwise(design: SplitDesign, labels: np.ndarray, **options: Any) -> Fitted:
    frame, names = design.frame, {}

    def design_of(terms: list[str]) -> tuple[Spec, np.ndarray]:
        part = design.with_terms(terms)
        names[terms[0]] = [part.frame.spec.columns[j] for j in part.frame.spec.terms[-1].columns]
        return part.frame.spec, part.X

    spec = frame.spec
    X, terms, _ = searchable(spec, design.X, design_of)
    columns = [*spec.columns[: spec.has_intercept]]
    for term in spec.terms:
        columns += names.get(term.label, [spec.columns[j] for j in term.columns])
    found = fit_stepwise(X, frame.y, terms=terms, weights=labels > 0, offset=frame.offset, **options)
    coef, selected = (
        pd.DataFrame(found.coef, columns=columns),
        pd.DataFrame(found.selected, columns=found.terms),
    )
    tuning = getattr(found, found.scope.criterion)
    return Fitted(*_predictions(found.fits, X, frame.offset), coef, selected, found.status, tuning, found)


def _glm(design: SplitDesign, labels: np.ndarray, **options: Any) -> Fitted:
    frame, spec = design.frame, design.frame.spec
    fits = fit_glm(design.X, frame.y, weights=labels > 0, offset=frame.offset, **options)
    fits = Fit(fits._estimates.with_model(columns=spec.columns))
    coef = pd.DataFrame(fits.coef, columns=spec.columns)
    selected = pd.DataFrame(True, range(len(labels)), [term.label for term in spec.terms])
    return Fitted(
        *_predictions(fits._estimates, design.X, frame.offset), coef, selected, fits.status, fits.aic, fits
    )


def _predictions(fits: Estimates, X: np.ndarray, offset: Any) -> tuple[np.ndarray, np.ndarray]:
    """Unlike `predict`, this eta keeps the order among rows that separation sends to infinity."""
    eta = prediction.linear(fits.raw, prediction.rows_of(fits.model, X, offset=offset))
    return eta, prediction.means(fits, eta).value


_KINDS: dict[str, tuple[Callable[..., Fitted], Callable[..., Any], dict[str, Any]]] = {
    "lasso": (_lasso, fit_lasso, {}),
    "elastic_net": (_lasso, fit_lasso, {"alpha": 0.5}),
    "ridge": (_lasso, fit_lasso, {"alpha": 0.0}),
    "stepwise": (_stepwise, fit_stepwise, {}),
    "glm": (_glm, fit_glm, {}),
}


class Method(NamedTuple):
    function: Callable[..., Fitted]
    options: dict[str, Any]

    @property
    def needs_folds(self) -> bool:
        return self.function is _lasso

    def fit(self, design: SplitDesign, labels: np.ndarray) -> Fitted:
        return self.function(design, labels, **self.options)


def check_method(name: str, given: Any) -> Method:
    """From a kind, or a dict of options whose "method" is the kind, by default the name."""
    options = dict(given) if isinstance(given, Mapping) else {"method": given}
    kind = options.pop("method", name)
    if not isinstance(kind, str) or kind not in _KINDS:
        raise ValueError(
            f'The method {name!r} must be one of {tuple(_KINDS)}, or a dict with one as "method".'
        )
    function, fitter, defaults = _KINDS[kind]
    allowed = {*inspect.signature(fitter).parameters, *["at"] * (function is _lasso)} - _SET_BY_THE_STUDY
    if unknown := sorted(set(options) - allowed):
        raise ValueError(
            f"The method {name!r} has no option {unknown[0]!r}; it takes {', '.join(sorted(allowed))}."
        )
    return Method(function, defaults | options)
