"""A binomial fit as a classifier."""

from dataclasses import replace
from typing import Any

import numpy as np

from ...model.checks import require_choice
from ...model.linear_predictor import linear
from ...model.new_rows import rows_of
from ...model.sizes import were_trained_on
from .. import metrics
from ..estimates import Estimates
from .predictor import effect_variance, means


def confusion(fit: Estimates, data: Any = None, cutoff: float = 0.5, **options: Any) -> metrics.Confusion:
    """The confusion matrix and its rates, on the training rows or a table that has the response.

    `options` are `random`, `allow_new_groups` and `offset`, as in `predict`. The modes have seen the
    training rows' outcomes, so `random` is by default "zero" on those rows and "modes" on any others.
    """
    y, probability, weights = scored(fit, data, "response", **options)
    return metrics.confusion(y, probability, cutoff, weights)


def auc(fit: Estimates, data: Any = None, **options: Any) -> Any:
    """The area under the ROC curve. Ties count a half."""
    return metrics.auc(*scored(fit, data, "rank", **options))


def roc(fit: Estimates, data: Any = None, **options: Any) -> metrics.Roc:
    """The ROC curve, whose cut-offs are probabilities."""
    exact, rounded = (metrics.roc(*scored(fit, data, type, **options)) for type in ("rank", "response"))
    return replace(exact, cutoff=rounded.cutoff)


def default_random(fit: Estimates, data: Any, **new_rows: Any) -> str:
    """The modes, unless they have seen the outcomes that they would be scored on."""
    if data is None or not fit.groups:
        return "zero"
    return (
        "zero" if were_trained_on(fit.model, rows_of(fit.model, data, response=True, **new_rows)) else "modes"
    )


def scored(
    fit: Estimates, data: Any, type: str, random: str | None = None, **new_rows: Any
) -> tuple[Any, Any, Any]:
    """The share of successes, the probability (or for "rank" any score in its order) and the trials."""
    if not fit.likelihood.family.models_probability:
        raise ValueError(f"Classification metrics need a binomial fit, not {fit.family}.")
    if random is None:
        random = default_random(fit, data, **new_rows)
    require_choice("random", random, "modes", "zero", "average")
    at = rows_of(fit.model, data, random, response=True, **new_rows)
    source: Any = fit.training.inputs if data is None else at.frame
    if source is None:
        raise ValueError("A matrix has no response: pass fit.predict(X) and y to jaxglmm.metrics instead.")
    trials = 1.0 if source.trials is None else source.trials
    weights = np.ones(at.X.shape[1]) * trials * (1.0 if source.weights is None else source.weights)
    score: Any = linear(fit.raw, at, random)
    if random == "average" and fit.groups:
        score = means(fit, score, effect_variance(fit, at)[0]).value
    elif type == "response":
        score = means(fit, score).value
    else:  # probabilities round into ties; eta does not, but a link may run downhill
        ends = means(fit, np.column_stack([score.min(1), score.max(1)])).value
        score = np.where(ends[:, :1] > ends[:, 1:], -score, score)
    shaped: Any = np.atleast_2d if fit.batched else np.ravel
    return shaped(source.y / np.maximum(trials, 1e-300)), shaped(score), shaped(weights)
