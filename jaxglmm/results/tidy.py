"""A fit as long tables: a row for each estimate, and in a batch for each member."""

import numpy as np
import pandas as pd

from ..inference import degrees, prediction, residuals, targets, wald
from ..inference.estimates import Estimates, distinct_optima
from ..model.checks import require_choice


def to_frame(fit: Estimates, level: float = 0.95, *, of: str = "coefficients") -> pd.DataFrame:
    """The fit as a tidy table.

    Args:
        level: that of the intervals.
        of: the "coefficients" with their tests, all the "parameters", the "random" effects or the "rows".

    Returns:
        A row for each of those. A batch's table has them for each `member`, with its `status`.
    """
    require_choice("of", of, *_TABLES)
    wald.check_level(level)
    labels, values = _TABLES[of](fit, level)
    member, row = np.divmod(np.arange(len(values)), max(len(labels), 1))
    table = pd.concat([labels.iloc[row].reset_index(drop=True), values], axis=1)
    if fit.batched:
        table.insert(0, "member", member)
        table["status"] = fit.status[member]
    return table


# Each gives the labels that the members share, and the members' values one after another.
Parts = tuple[pd.DataFrame, pd.DataFrame]


def _coefficients(fit: Estimates, level: float) -> Parts:
    labels = pd.DataFrame({"term": np.array(fit.columns, object)})
    return labels, wald.table(fit.raw.coef, fit.raw.se, degrees.of_coefficients(fit), level)


def _parameters(fit: Estimates, level: float) -> Parts:
    labels = pd.DataFrame({"parameter": np.array(targets.names(fit.model), object)})
    return labels, pd.DataFrame({"estimate": targets.estimates(fit).ravel()})


def _random(fit: Estimates, level: float) -> Parts:
    """The conditional modes and SDs, with normal intervals."""
    if not fit.groups:
        raise ValueError("The model has no random effects.")
    effects = [(g.name, label, effect) for g in fit.groups for label in g.levels for effect in g.effects]
    modes = _side_by_side(fit.raw.modes)
    measured = fit.model.problem is not None or fit.computed.mode_sds is not None
    sds = _side_by_side(prediction.mode_sds(fit)) if measured else np.full(modes.shape, np.nan)
    lower, upper = wald.interval(modes, sds, np.inf, level).T
    values = pd.DataFrame({"estimate": modes, "sd": sds, "lower": lower, "upper": upper})
    return pd.DataFrame(effects, columns=["group", "level", "effect"]), values


def _side_by_side(by_factor: list[np.ndarray]) -> np.ndarray:
    return np.hstack([part.reshape(len(part), -1) for part in by_factor]).ravel()


def _rows(fit: Estimates, level: float) -> Parts:
    """With trials, `observed` is the share of successes, like `fitted`."""
    inputs = fit.training.inputs
    values = {"observed": inputs.y + 0.0, "weight": inputs.weights + 0.0}
    if inputs.trials is not None:
        with np.errstate(invalid="ignore"):
            values |= {"observed": inputs.y / inputs.trials, "trials": inputs.trials}
    values |= {"fitted": prediction.predict(fit), "residual": residuals.of_type(fit, "deviance")}
    labels = np.arange(inputs.n) if fit.model.index is None else fit.model.index.to_flat_index()
    return pd.DataFrame({"row": labels}), wald.flattened(values, (fit.size, inputs.n))


_TABLES = {"coefficients": _coefficients, "parameters": _parameters, "random": _random, "rows": _rows}


def optima(fit: Estimates) -> pd.DataFrame:
    """Each member's distinct optima, best first, with how many starts led to each."""
    found = fit.solution.optima
    if not found.shape[1]:
        found = np.column_stack([fit.raw.loglik, fit.raw.beta])[:, None]
    member, found, starts = distinct_optima(found)
    aic = 2 * (fit.raw.count[member] - found[:, 0])
    table = pd.DataFrame({"member": member, "loglik": found[:, 0], "aic": aic, "starts": starts})
    coef = pd.DataFrame(np.where(fit.solution.aliased[member], np.nan, found[:, 1:]), columns=fit.columns)
    return pd.concat([table if fit.batched else table.drop(columns="member"), coef], axis=1)
