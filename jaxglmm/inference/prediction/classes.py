"""A binomial fit as a classifier."""

from dataclasses import replace

import numpy as np

from ...model.checks import require_choice
from ...model.linear_predictor import linear
from ...model.new_rows import Rows, rows_of
from ...model.sizes import were_trained_on
from .. import metrics
from ..estimates import Estimates, Presented, RowOption
from .predictor import effect_variance, means

Scores = tuple[np.ndarray, np.ndarray, np.ndarray]  # the share of successes, the score and the trials


def confusion(
    fit: Estimates, data: object = None, cutoff: float = 0.5, **options: RowOption
) -> metrics.Confusion:
    """Count the outcomes that a binomial fit calls rightly and wrongly.

    Args:
        data: a table that has the response. The default is the training rows.
        cutoff: the probability above which a row is called positive.
        **options: `random`, `allow_new_groups` and `offset`, as in `predict`. The modes have seen the
            training rows' outcomes, so `random` is by default "zero" on those rows and "modes" on any others.

    Returns:
        The confusion matrix and its rates.
    """
    y, probability, weights = scored(fit, data, "response", **options)
    return metrics.confusion(y, probability, cutoff, weights)


def auc(fit: Estimates, data: object = None, **options: RowOption) -> Presented:
    """The area under a binomial fit's ROC curve.

    Args:
        data: a table that has the response. The default is the training rows.
        **options: as in `confusion`.

    Returns:
        The chance that a positive case outscores a negative one, ties counting a half.
    """
    return metrics.auc(*scored(fit, data, "rank", **options))


def roc(fit: Estimates, data: object = None, **options: RowOption) -> metrics.Roc:
    """A binomial fit's receiver operating characteristic.

    Args:
        data: a table that has the response. The default is the training rows.
        **options: as in `confusion`.

    Returns:
        The curve, whose cut-offs are probabilities.
    """
    rows = _rows_to_score(fit, data, **options)
    exact, rounded = (metrics.roc(*_scores(fit, data, *rows, type)) for type in ("rank", "response"))
    return replace(exact, cutoff=rounded.cutoff)


def default_random(fit: Estimates, data: object, **new_rows: RowOption) -> str:
    """The modes, unless they have seen the outcomes that they would be scored on."""
    return _rows_to_score(fit, data, **new_rows)[1] if fit.groups else "zero"


def scored(
    fit: Estimates, data: object, type: str, random: str | None = None, **new_rows: RowOption
) -> Scores:
    """The score is the probability for the type "response", and for "rank" anything in the same order."""
    return _scores(fit, data, *_rows_to_score(fit, data, random, **new_rows), type)


def _rows_to_score(
    fit: Estimates, data: object, random: str | None = None, **new_rows: RowOption
) -> tuple[Rows, str]:
    """The rows with their response, and `random` or its default."""
    if not fit.likelihood.family.models_probability:
        raise ValueError(f"Classification metrics need a binomial fit, not {fit.family}.")
    if random is None and data is not None and fit.groups:
        at = rows_of(fit.model, data, response=True, **new_rows)
        if not were_trained_on(fit.model, at):
            return at, "modes"
        if not (at.frame and at.frame.n_dropped):  # else a row that lacks only its group can be scored too
            return at, "zero"
    random = "zero" if random is None else random
    require_choice("random", random, "modes", "zero", "average")
    return rows_of(fit.model, data, random, response=True, **new_rows), random


def _scores(fit: Estimates, data: object, at: Rows, random: str, type: str) -> Scores:
    source = fit.training.inputs if data is None else at.frame
    if source is None or source.y is None:
        raise ValueError("A matrix has no response: pass fit.predict(X) and y to jaxglmm.metrics instead.")
    trials = 1.0 if source.trials is None else source.trials
    weights = np.ones(at.X.shape[1]) * trials * (1.0 if source.weights is None else source.weights)
    score = linear(fit.raw, at, random)
    if random == "average" and fit.groups:
        score = np.asarray(means(fit, score, effect_variance(fit, at)[0]).value)
    elif type == "response":
        score = np.asarray(means(fit, score).value)
    else:  # probabilities round into ties; eta does not, but a link may run downhill
        ends = means(fit, np.column_stack([score.min(1), score.max(1)])).value
        score = np.where(ends[:, :1] > ends[:, 1:], -score, score)
    shaped = np.atleast_2d if fit.batched else np.ravel
    return shaped(source.y / np.maximum(trials, 1e-300)), shaped(score), shaped(weights)
