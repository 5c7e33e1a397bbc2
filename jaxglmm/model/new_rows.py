"""The rows to predict: the training ones, a table's, or a matrix's."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from ..design import Frame
from ..design.labels import RowLabels, labels_of, match_columns
from .checks import ArrayInput, by_rows, numbers, require_finite
from .description import Description
from .grouping import Given, by_argument, check_covariates, check_factors, listed_groups
from .inputs import factors_of
from .structure import Factor

_GROUPS_READ = {"modes": "known", "zero": "ignore", "average": "none", "new": "own"}


class Rows(NamedTuple):
    """With batch axes like those of `Inputs`."""

    X: np.ndarray
    offset: np.ndarray | None
    factors: tuple[Factor, ...]
    frame: Frame | None = None


def rows_of(
    model: Description,
    data: ArrayInput = None,
    random: str = "modes",
    allow_new_groups: bool = False,
    offset: ArrayInput = None,
    groups: ArrayInput = None,
    Z: ArrayInput = None,
    response: bool = False,
) -> Rows:
    """The training rows, a table's complete rows, or a matrix with its `groups`, `Z` and `offset`."""
    if data is None:
        if not (offset is None and groups is None and Z is None):
            raise ValueError("offset, groups and Z describe new rows, so they need new data too.")
        inputs = model.training.inputs
        return Rows(inputs.X, inputs.offset, inputs.factors, model.frame)
    if model.spec is None or isinstance(data, np.ndarray):
        X = _matrix(model, data)
        given = _given_groups(model, groups, Z, X.shape[1], random)
        labels = labels_of(data, X.shape[1], {"offset": offset} | by_argument(given))
        factors = _factors(model, given, labels, random, allow_new_groups)
        return Rows(X, _offset(model, labels.match(offset, "offset"), X.shape[1]), factors)
    if not (groups is None and Z is None):
        raise ValueError("groups and Z go with a matrix. A table gives them in its own columns.")
    read = "allow" if random == "modes" and allow_new_groups else _GROUPS_READ[random]
    frame = model.spec.apply(data, groups=read, offset=offset, response=response)
    return Rows(frame.X[None], None if frame.offset is None else frame.offset[None], factors_of(frame), frame)


def _matrix(model: Description, data: ArrayInput) -> np.ndarray:
    X = numbers(match_columns(data, model.columns), "X")
    if X.ndim not in (2, 3) or X.shape[-1] != len(model.columns):
        raise ValueError(f"X must have shape (n, {len(model.columns)}), or one such a member, not {X.shape}.")
    return _each_member(model, X if X.ndim == 3 else X[None], "X")


def _offset(model: Description, offset: ArrayInput, n: int) -> np.ndarray | None:
    if offset is not None:
        return _each_member(model, np.atleast_2d(by_rows(offset, "offset", n)), "offset")
    if model.has_offset:
        raise ValueError("The model was fitted with an offset, so new rows need offset= too (0 for none).")
    return None


def _each_member(model: Description, array: np.ndarray, name: str) -> np.ndarray:
    if len(array) not in (1, model.size):
        raise ValueError(f"{name} has a batch axis of {len(array)}, but the fit has {model.size}.")
    require_finite(array, name)
    return array


def _given_groups(model: Description, groups: ArrayInput, Z: ArrayInput, n: int, random: str) -> list[Given]:
    """Empty if the prediction reads no groups."""
    if not model.groups or random == "zero" or (groups is None and random == "modes"):
        return []
    given = listed_groups([np.full(n, None)] * len(model.groups) if groups is None else groups, Z)
    if len(given) != len(model.groups):
        raise ValueError(f"groups must have an entry for each of the model's {len(model.groups)} factors.")
    return given


def _factors(
    model: Description, given: list[Given], rows: RowLabels, random: str, allow_new: bool
) -> tuple[Factor, ...]:
    factors = []
    n = rows.size
    for group, each in zip(model.groups, given, strict=False):
        labels = np.asarray(rows.match(each.labels, each.name))
        Z = match_columns(each.Z, group.effects, each.Z_name, letter="z")
        covariates = _each_member(model, check_covariates(Z, each.Z_name, rows), "Z")
        if labels.shape[-1:] != (n,) or covariates.shape[-1] != len(group.effects):
            raise ValueError(f"{group.name} needs {n} labels and a Z of {len(group.effects)} columns.")
        codes = pd.Index(group.levels).get_indexer(labels.ravel())
        if random == "modes" and not allow_new and (codes < 0).any():
            raise ValueError(
                f"{group.name} has the new level {labels.ravel()[codes < 0].tolist()[0]!r}. "
                "Pass allow_new_groups=True to give it effects of zero."
            )
        factors.append(Factor(group.name, codes.reshape(-1, n), len(group.levels), covariates, ()))
    return check_factors(given, rows)[0] if random == "new" else tuple(factors)
