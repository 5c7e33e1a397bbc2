"""The pairs of designs whose difference is a variable's effect."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd

from ..model.new_rows import Rows, rows_of
from .estimates import Estimates, Presented

_STEP = 1e-4  # of a variable's standard deviation

Setter = Callable[[Presented], Rows]  # the rows with a variable at one level, or at a value for each row


class Change(NamedTuple):
    """The effect is the difference from `before` to `after`, divided by `step`."""

    label: str
    before: Rows
    after: Rows
    step: np.ndarray | float = 1.0


class Variable(NamedTuple):
    values: np.ndarray
    levels: tuple[object, ...] | None  # None for a number
    set_to: Setter


def variables(fit: Estimates, at: Rows, random: str) -> dict[str, Variable]:
    """A formula's data columns, or a matrix's columns but its intercept."""
    if at.frame is None:
        constant = fit.training.inputs.intercepts.all(0)
        return {fit.columns[j]: _of_matrix(at, j) for j in np.flatnonzero(~constant)}
    table = at.frame.data.reset_index(drop=True)
    rows = partial(rows_of, fit.model, random=random, offset=np.zeros(at.X.shape[1]))
    # Offsets in the formula follow their variables, and any other stays as it is.
    held = (0.0 if at.offset is None else at.offset) - np.asarray(rows(table).offset)

    def set_to(name: str, values: Presented) -> Rows:
        dtype = None if np.ndim(values) else table[name].dtype
        moved = rows(table.assign(**{name: pd.Series(values, table.index, dtype)}))
        if moved.frame is not None and moved.frame.n_dropped:
            raise ValueError(f"{name} has no marginal effect: changing it calls for values that are missing.")
        return moved._replace(offset=np.asarray(moved.offset) + held)

    predictors = at.frame.spec.predictors
    return {
        name: Variable(table[name].to_numpy(), levels, partial(set_to, name)) for name, levels in predictors
    }


def _of_matrix(at: Rows, j: int) -> Variable:
    def set_to(values: Presented) -> Rows:
        X = at.X.astype(float)
        X[..., j] = values
        return at._replace(X=X)

    return Variable(at.X[..., j], None, set_to)


def of(variable: Variable, trained: np.ndarray) -> Iterator[Change]:
    """Each level against the first, or a slope. `trained` are the variable's training values."""
    levels = variable.levels or ((0, 1) if np.isin(trained, (0, 1)).all() else None)
    if levels is not None:
        first = variable.set_to(levels[0])
        yield from (Change(f"{level} - {levels[0]}", first, variable.set_to(level)) for level in levels[1:])
        return
    x = variable.values.astype(float)
    step = _STEP * (np.std(trained, dtype=float) or 1.0) * np.ones_like(x)
    if (trained > 0).all():  # a logarithm bends sharply near zero
        step = np.where(x > 0, np.minimum(step, _STEP * x), step)
    yield _slope(variable.set_to, x, step) or Change("+1", variable.set_to(x), variable.set_to(x + 1))


def _slope(set_to: Setter, x: np.ndarray, step: np.ndarray) -> Change | None:
    """None if some column has no derivative, like those of I(x > 3), round(x), or sqrt(x) at 0."""
    try:
        before, after, far_before, far_after = (set_to(x + k * step) for k in (-1, 1, -3, 3))
    except ValueError:
        return None
    near = after.X - before.X
    far = (far_after.X - far_before.X) / 3
    size = np.abs(near).max(1)
    jumps = np.abs(near - far).max(1) > 0.3 * size
    stairs = (size == 0) & (set_to(np.roll(x, 1, -1)).X != before.X).any(1)
    return None if (jumps | stairs).any() else Change("slope", before, after, 2 * step)
