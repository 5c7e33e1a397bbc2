"""The weights and trials of new rows, and whether those rows are new at all."""

from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd

from ...design import build
from ...design.formula import read_formula
from ...design.syntax import Node
from ...design.table import Table, as_pandas
from ..checks import Names, by_rows, numbers, require
from .new_rows import Rows

if TYPE_CHECKING:
    from ..fit import Fit


class Sizes(NamedTuple):
    """Arrays (n,), which are NaN where a table lacks the value. None where nothing says what they are."""

    weights: np.ndarray | None
    trials: np.ndarray | None


def sizes_of(fit: "Fit", data: Any, at: Rows) -> Sizes:
    """For the rows `at`, from the columns of `data` that gave the fit its own."""
    weights = trials = None
    if at.frame is not None:
        spec = at.frame.spec
        response = read_formula(spec.formula, spec.dot).response
        if response.calls("cbind"):
            trials = _trials(response, as_pandas(data))
        if spec.weights_column is not None:
            weights = _column(spec.weights_column, as_pandas(data))
        weights, trials = (None if part is None else part[at.frame.rows] for part in (weights, trials))
        if fit.has_trials and not response.calls("cbind"):  # a proportion's weights are its trials
            weights, trials = None, weights
        if spec.weights_column is not None:
            return Sizes(weights, trials)
    if fit.problem is None or len(fit.problem.inputs.weights) > 1:
        return Sizes(weights, trials)

    # They came as arrays, so they carry over only to the training rows, or if they are all alike.
    inputs = fit.problem.inputs
    if _same_design(fit, at):
        return Sizes(
            inputs.weights[0], trials if trials is not None or inputs.trials is None else inputs.trials[0]
        )
    alike = np.unique(inputs.weights[inputs.weights > 0])
    return Sizes(np.full(at.X.shape[1], float(alike[0])) if len(alike) == 1 else None, trials)


def given_sizes(values: Any, name: str, data: Any, at: Rows) -> np.ndarray:
    """Weights or trials (n,) that a user gives for the rows `at`: a column of `data`, or a value a row."""
    if isinstance(values, str):
        table = as_pandas(data) if data is not None else pd.DataFrame()
        Table(table).require(values)
        values = table[values]
    sizes = by_rows(values, name, at.X.shape[1]).reshape(1, -1).astype(float)
    require(
        sizes, lambda size: np.isfinite(size) & (size >= 0), name, "cannot be negative or missing", Names()
    )
    return sizes[0]


def with_blank_successes(response: Node, table: pd.DataFrame) -> pd.DataFrame:
    """cbind(s, n - s) gives its trials whatever s is, so a table of new rows need not have s."""
    successes, failures = response.args
    name = str(successes.value)
    implied = successes.kind == "name" and name in failures.names()
    return table.assign(**{name: 0}) if implied else table


def _trials(response: Node, table: pd.DataFrame) -> np.ndarray | None:
    table = with_blank_successes(response, table)
    if not set(response.names()) <= set(map(str, table.columns)):
        return None
    frame, trials = build(f"{response.text} ~ 1", table), np.full(len(table), np.nan)
    trials[frame.rows] = frame.trials
    return trials


def _column(name: str, table: pd.DataFrame) -> np.ndarray | None:
    if name not in table:
        return None
    weights = numbers(table[name].astype(float), name)
    require(weights[None], lambda w: ~(w < 0), name, "cannot be negative", Names(rows=table.index))
    return weights


def _same_design(fit: "Fit", at: Rows) -> bool:
    """Whether these are the training rows, in their order."""
    labelled_alike = at.frame is None or fit.frame is None or at.frame.index.equals(fit.frame.index)
    return labelled_alike and np.array_equal(at.X, fit.training.inputs.X)


def were_trained_on(fit: "Fit", at: Rows) -> bool:
    """Whether a table with its response repeats the training rows: all of them, or some by their labels."""
    if at.frame is None or fit.frame is None or fit.problem is None:
        return False
    inputs = fit.problem.inputs
    new = _fingerprints(at.frame.X, at.frame.y, [factor.codes[0] for factor in at.factors])
    old = _fingerprints(fit.frame.X, inputs.y[0], [factor.codes[0] for factor in inputs.factors])
    if len(new) == len(old) and np.array_equal(np.sort(new), np.sort(old)):
        return True
    trained = pd.Series(old, fit.frame.index)[inputs.used]
    trained = trained[~trained.index.duplicated(keep=False)]
    places = trained.index.get_indexer(at.frame.index)
    shared = places >= 0
    return bool(shared.any() and (trained.to_numpy()[places[shared]] == new[shared]).all())


def _fingerprints(X: np.ndarray, y: Any, codes: list[np.ndarray]) -> np.ndarray:
    rows = pd.DataFrame(np.column_stack([X, y, *codes]).astype(np.float32))
    return pd.util.hash_pandas_object(rows, index=False).to_numpy()
