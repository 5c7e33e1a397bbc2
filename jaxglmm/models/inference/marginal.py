"""Average marginal effects."""

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from .. import degrees, wald
from ..checks import require_choice
from ..prediction import Rows, rows_of
from ..prediction.predictions import expected
from . import changes
from .variation import observations

if TYPE_CHECKING:
    from ..fit import Fit


def marginal_effects(
    fit: "Fit",
    variables: str | Iterable[str] | None = None,
    data: Any = None,
    *,
    type: str = "response",
    random: str = "average",
    level: float = 0.95,
    **new_rows: Any,
) -> pd.DataFrame:
    """Each variable's effect on the mean, averaged over the training rows or `data`.

    A number gives its slope, through every transform and interaction (or the effect of adding 1, if it
    enters in steps); a factor or a 0/1 variable gives each level's difference from the first. `random` is
    "average", for the population of groups, or "zero".
    """
    require_choice("type", type, "response", "link")
    require_choice("random", random, "average", "zero")
    at = rows_of(fit, data, random, **new_rows)
    known = changes.variables(fit, at, random)
    trained = known if data is None or fit.problem is None else changes.variables(fit, rows_of(fit), random)
    names = (
        list(known) if variables is None else [variables] if isinstance(variables, str) else list(variables)
    )
    if not names or any(name not in known for name in names):
        raise ValueError(f"variables must be some of the model's predictors {list(known)}, not {names}.")
    weights = observations(fit, fit.training.inputs if data is None else None, at.X.shape[1])
    effects = {
        (name, change.label): _effect(fit, change, weights, type, random)
        for name in names
        for change in changes.of(known[name], trained.get(name, known[name]).values)
    }
    estimate, slopes, direct = (np.stack(part, 1) for part in zip(*effects.values(), strict=True))
    se = wald.standard_error(slopes, fit.solution.covariance)
    table = wald.table(estimate, se, degrees.of_contrasts(fit, direct), level)
    return fit.indexed(table, pd.MultiIndex.from_tuples(effects), ["variable", "change"])


def _effect(
    fit: "Fit", change: changes.Change, weights: np.ndarray, type: str, random: str
) -> tuple[Any, ...]:
    """The effect (B,), its slopes (B, m) in the parameters, and those (B, p) in the columns that it moves."""
    after, before = (
        _total(fit, at, weights / change.step, type, random) for at in (change.after, change.before)
    )
    moved = (change.after.X != change.before.X).any(1)
    aliased, diverging = ((moved & bad).any(1) for bad in (fit.solution.aliased, fit.solution.direction != 0))
    # Under separation the mean is a step function: a difference has a limit, but a slope has none.
    effect = np.where(aliased | (diverging & (change.label == "slope")), np.nan, after[0] - before[0])
    slopes = np.where((aliased | diverging)[:, None], np.nan, after[1] - before[1])
    return effect, slopes, np.nan_to_num(slopes[:, : fit.raw.p]) * moved


def _total(
    fit: "Fit", at: Rows, weights: np.ndarray, type: str, random: str
) -> tuple[np.ndarray, np.ndarray]:
    """A weighted sum of predictions (B,), and its slopes (B, m) in the parameters."""
    found = expected(fit, at, type, random)
    pull = (weights * found.by_eta)[:, None]
    return (weights * found.value).sum(1), np.concatenate([pull @ at.X, pull @ found.shifts], -1)[:, 0]
