"""Average marginal effects."""

from collections.abc import Iterable

import jax
import numpy as np
import pandas as pd
from jax.typing import ArrayLike

from ..model.checks import require_choice
from ..model.new_rows import Rows, rows_of
from ..model.problem import fixed_part
from ..model.sizes import given_sizes, sizes_of
from . import changes, degrees, wald
from .changes import Change
from .estimates import Estimates, RowOption
from .prediction.predictions import all_shifts, expected, joint_covariance
from .variation import observations

WithSlopes = tuple[np.ndarray, np.ndarray]  # a value (B,), and its slopes (B, m) in the parameters


def marginal_effects(
    fit: Estimates,
    variables: str | Iterable[str] | None = None,
    data: object = None,
    *,
    type: str = "response",
    random: str = "average",
    level: float = 0.95,
    weights: str | ArrayLike | None = None,
    **new_rows: RowOption,
) -> pd.DataFrame:
    """Each variable's effect on the mean, averaged over rows.

    A number gives its slope, through every transform and interaction (or the effect of adding 1, if it
    enters in steps). A factor or a 0/1 variable gives each level's difference from the first.

    Args:
        variables: a name or several. The default is every predictor.
        data: the rows to average over. The default is the training rows.
        type: the effect on the "response" or on the "link" scale.
        random: "average", for the population of groups, or "zero".
        level: the intervals' coverage.
        weights: how much each row counts. By default it counts once for each observation or trial that it
            stands for, which `data` gives in the columns that the fit took them from, if it has those.
        **new_rows: `offset`, `groups` and `Z`, as in `predict`.

    Returns:
        A row for each variable and change, with its test and interval.
    """
    require_choice("type", type, "response", "link")
    require_choice("random", random, "average", "zero")
    at = rows_of(fit.model, data, random, **new_rows)
    known = changes.variables(fit, at, random)
    trained = known
    if data is not None and fit.model.problem is not None:
        trained = changes.variables(fit, rows_of(fit.model), random)
    variables = known if variables is None else variables
    names = [variables] if isinstance(variables, str) else list(variables)
    if not names or any(name not in known for name in names):
        raise ValueError(f"variables must be some of the model's predictors {list(known)}, not {names}.")
    shares = _shares(fit, data, at, weights)
    effects = {}
    for name in names:
        for change in changes.of(known[name], trained.get(name, known[name]).values):
            effects[name, change.label] = _effect(fit, change, shares, type, random)
    estimate, slopes = (np.stack(part, 1) for part in zip(*effects.values(), strict=True))
    se = wald.standard_error(slopes, joint_covariance(fit, type))
    reference = degrees.of_contrasts(fit, np.nan_to_num(slopes[..., : fit.raw.p]))
    table = wald.table(estimate, se, reference, level)
    return fit.indexed(table, pd.MultiIndex.from_tuples(effects), ["variable", "change"])


def _shares(fit: Estimates, data: object, at: Rows, given: object) -> np.ndarray:
    """Each row's share (B or 1, n) of the average."""
    if given is not None:
        weights = given_sizes(fit.model, given, "weights", data, at)
        if not weights.any():
            raise ValueError("weights is zero in every row.")
        return weights[None] / weights.sum()
    if data is None:
        return observations(fit, fit.training.inputs.weights, fit.training.inputs.trials)
    weights, trials = jax.tree.map(lambda part: np.nan_to_num(part)[None], sizes_of(fit.model, data, at))
    return observations(fit, np.ones((1, at.X.shape[1])) if weights is None else weights, trials)


def _effect(fit: Estimates, change: Change, shares: np.ndarray, type: str, random: str) -> WithSlopes:
    """The average effect of one change."""
    weights = shares / change.step
    if type == "link" or (fit.link == "identity" and fit.likelihood.link.shape is not None):
        return _linear_effect(fit, change, weights)
    sides = change.after, change.before
    effect, slopes = map(np.subtract, *(_total(fit, at, weights, type, random) for at in sides))
    if np.isfinite(fit.raw.coef).all():
        return effect, slopes
    gap = change.after.X - change.before.X
    counted = ((shares > 0) & gap.any(-1))[..., None]
    unknown = np.any([np.isnan(fit.inestimable(at.X * counted)).any(1) for at in sides], 0)
    # Under separation the mean is a step function: a difference has a limit, but a slope has none.
    jumps = (fit.inestimable(gap * counted) != 0).any(1)
    effect = np.where(unknown | (jumps & (change.label == "slope")), np.nan, effect)
    return effect, np.where((unknown | jumps)[:, None], np.nan, slopes)


def _linear_effect(fit: Estimates, change: Change, weights: np.ndarray) -> WithSlopes:
    """It is one contrast, which can be estimable though some rows' own differences are not."""
    contrast = weights[:, None] @ (change.after.X - change.before.X)
    limit = fit.inestimable(contrast)[:, 0]
    effect = fixed_part(contrast, fit.raw.beta)[:, 0]
    if change.after.offset is not None:
        effect = effect + (weights * (change.after.offset - change.before.offset)).sum(1)
    slopes = np.zeros_like(fit.solution.x)
    slopes[:, : fit.raw.p] = contrast[:, 0]
    return np.where(limit == 0, effect, limit), np.where(limit[:, None] == 0, slopes, np.nan)


def _total(fit: Estimates, at: Rows, weights: np.ndarray, type: str, random: str) -> WithSlopes:
    """A weighted sum of predictions."""
    found = expected(fit, at, type, random)
    pull = (weights * found.by_eta)[:, None]
    slopes = np.concatenate([pull @ at.X, pull @ all_shifts(fit, found, type)], -1)
    return (weights * found.value).sum(1), slopes[:, 0]
