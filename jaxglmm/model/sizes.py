"""The weights and trials of new rows, and whether those rows are new at all."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from ..design import Frame, build
from ..design.formula import read_formula
from ..design.labels import labels_of
from ..design.syntax import Node
from ..design.table import Table, as_pandas
from .checks import ArrayInput, Names, by_rows, numbers, require
from .description import Description
from .inputs import row_labels
from .new_rows import Rows


class Sizes(NamedTuple):
    """Arrays (n,), which are NaN where a table lacks the value. None where nothing says what they are."""

    weights: np.ndarray | None
    trials: np.ndarray | None


def sizes_of(model: Description, data: ArrayInput, at: Rows) -> Sizes:
    """For the rows `at`, from the columns of `data` that gave the fit its own."""
    own = (
        Sizes(None, None) if at.frame is None else _from_columns(at.frame, as_pandas(data), model.has_trials)
    )
    in_a_column = at.frame is not None and at.frame.spec.weights_column is not None
    if in_a_column or model.problem is None or len(model.problem.inputs.weights) > 1:
        return own

    # They came as arrays, so they carry over only to the training rows, or if they are all alike.
    inputs = model.training.inputs
    if _same_design(model, at):
        from_cbind = model.frame is not None and model.frame.trials is not None
        trials = own.trials if from_cbind or inputs.trials is None else inputs.trials[0]
        return Sizes(inputs.weights[0], trials)
    alike = np.unique(inputs.weights[inputs.weights > 0])
    return own._replace(weights=np.full(at.X.shape[1], float(alike[0]))) if len(alike) == 1 else own


def _from_columns(frame: Frame, table: pd.DataFrame, has_trials: bool) -> Sizes:
    spec = frame.spec
    response = read_formula(spec.formula, spec.dot).response
    weights = None if spec.weights_column is None else _column(spec.weights_column, table)
    if response.calls("cbind"):
        found = Sizes(weights, _trials(response, table))
    else:  # a proportion's weights are its trials
        found = Sizes(None, weights) if has_trials else Sizes(weights, None)
    return Sizes(*(None if part is None else part[frame.rows] for part in found))


def given_sizes(model: Description, values: ArrayInput, name: str, data: ArrayInput, at: Rows) -> np.ndarray:
    """Weights or trials (n,) that a user gives for the rows `at`: a column of `data`, or a value a row."""
    n = at.X.shape[1]
    if isinstance(values, str):
        if data is None:
            raise ValueError(f"{name} can name a column only of data. Pass its values.")
        Table(data).require(values)
        values = as_pandas(data)[values].to_numpy()
    if data is None:
        rows = row_labels(model.training.inputs, model.frame)
    else:
        rows = labels_of(data, n, {}) if at.frame is None else at.frame.labels
    sizes = by_rows(rows.match(values, name), name, n).astype(float)
    if sizes.size != n:
        raise ValueError(f"{name} must have one value for each of the {n} rows, not shape {sizes.shape}.")
    sizes = sizes.reshape(1, n)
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
    frame = build(f"{response.text} ~ 1", table)
    trials = np.full(len(table), np.nan)
    trials[frame.rows] = frame.trials
    return trials


def _column(name: str, table: pd.DataFrame) -> np.ndarray | None:
    if name not in table:
        return None
    weights = numbers(table[name].astype(float), name)
    require(weights[None], lambda w: ~(w < 0), name, "cannot be negative", Names(rows=table.index))
    return weights


def _same_design(model: Description, at: Rows) -> bool:
    """Whether these are the training rows, in their order."""
    labelled_alike = at.frame is None or model.frame is None or at.frame.index.equals(model.frame.index)
    return labelled_alike and np.array_equal(at.X, model.training.inputs.X)


def were_trained_on(model: Description, at: Rows) -> bool:
    """Whether a table with its response repeats the training rows: all of them, or some by their labels."""
    if at.frame is None or model.frame is None or model.problem is None:
        return False
    inputs = model.training.inputs
    new = _fingerprints(at.frame.X, at.frame.y, [factor.codes[0] for factor in at.factors])
    old = _fingerprints(model.frame.X, inputs.y[0], [factor.codes[0] for factor in inputs.factors])
    if len(new) == len(old) and np.array_equal(np.sort(new), np.sort(old)):
        return True
    trained = pd.Series(old, model.frame.index)[inputs.used]
    trained = trained[~trained.index.duplicated(keep=False)]
    places = trained.index.get_indexer(at.frame.index)
    shared = places >= 0
    return bool(shared.any() and (trained.to_numpy()[places[shared]] == new[shared]).all())


def _fingerprints(X: np.ndarray, y: ArrayInput, codes: list[np.ndarray]) -> np.ndarray:
    rows = pd.DataFrame(np.column_stack([X, y, *codes]).astype(np.float32))
    return pd.util.hash_pandas_object(rows, index=False).to_numpy()
