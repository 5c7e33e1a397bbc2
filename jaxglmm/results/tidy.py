"""A fit as long tables: a row for each estimate, and in a batch for each member."""

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from ..inference import prediction, targets, wald
from ..model.checks import require_choice

if TYPE_CHECKING:
    from .fit import Fit


def to_frame(fit: "Fit", level: float = 0.95, *, of: str = "coefficients") -> pd.DataFrame:
    """The "coefficients" with their tests, all the "parameters", the "random" effects or the "rows".

    A batch's table also has `member` and `status`.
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


def by_member(result: Any) -> pd.DataFrame:
    """A row for each member."""
    return pd.DataFrame({name: np.atleast_1d(value) for name, value in result._asdict().items()})


# Each gives the labels that the members share, and the members' values one after another.
Parts = tuple[pd.DataFrame, pd.DataFrame]


def _coefficients(fit: "Fit", level: float) -> Parts:
    labels = pd.DataFrame({"term": np.array(fit.columns, object)})
    return labels, wald.table(fit.raw.coef, fit.raw.se, fit.reference, level)


def _parameters(fit: "Fit", level: float) -> Parts:
    labels = pd.DataFrame({"parameter": np.array(fit.parameter_names, object)})
    return labels, pd.DataFrame({"estimate": targets.estimates(fit).ravel()})


def _random(fit: "Fit", level: float) -> Parts:
    """The conditional modes and SDs, with normal intervals."""
    if not fit.groups:
        raise ValueError("The model has no random effects.")
    labels = pd.DataFrame(
        [(g.name, label, effect) for g in fit.groups for label in g.levels for effect in g.effects],
        columns=["group", "level", "effect"],
    )
    modes = _side_by_side(fit.raw.modes)
    measured = fit.problem is not None or "mode_sds" in fit.known
    sds = _side_by_side(prediction.mode_sds(fit)) if measured else np.full(modes.shape, np.nan)
    lower, upper = wald.interval(modes, sds, np.array(np.inf), level).T
    return labels, pd.DataFrame({"estimate": modes, "sd": sds, "lower": lower, "upper": upper})


def _side_by_side(by_factor: list[np.ndarray]) -> np.ndarray:
    return np.hstack([part.reshape(len(part), part.shape[1] * part.shape[2]) for part in by_factor]).ravel()


def _rows(fit: "Fit", level: float) -> Parts:
    """With trials, `observed` is the share of successes, like `fitted`."""
    inputs = fit.training.inputs
    with np.errstate(invalid="ignore"):
        observed = inputs.y / (1.0 if inputs.trials is None else inputs.trials)
    values = {"observed": observed, "weight": inputs.weights + 0.0}
    values |= {} if inputs.trials is None else {"trials": inputs.trials}
    values |= {"fitted": fit.fitted, "residual": fit.residuals()}
    labels = pd.DataFrame({"row": np.arange(inputs.n) if fit.index is None else fit.index.to_flat_index()})
    shape = len(fit.rows_used), inputs.n
    return labels, pd.DataFrame({name: np.broadcast_to(v, shape).ravel() for name, v in values.items()})


_TABLES = {"coefficients": _coefficients, "parameters": _parameters, "random": _random, "rows": _rows}
