"""Grouping labels and their covariates, from the array interface."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from ..design.labels import RowLabels
from .checks import ArrayInput, label_codes, numbers, require_finite
from .structure import Factor


class Given(NamedTuple):
    """One factor as the user passed it, and the names of those arguments."""

    name: str
    labels: ArrayInput
    Z: ArrayInput

    @property
    def Z_name(self) -> str:
        return self.name.replace("groups", "Z")


def check_factors(
    given: Sequence[Given], rows: RowLabels, correlated: bool = True
) -> tuple[tuple[Factor, ...], list[np.ndarray]]:
    """The factors, in the order of the `rows`, and their levels' labels."""
    factors = []
    labels = []
    n = rows.size
    for each in given:
        name = each.name
        values = rows.match(each.labels, name)
        codes, levels = label_codes(values, name, n)
        codes = codes.astype(np.int32).reshape(-1, n)
        covariates = check_covariates(each.Z, each.Z_name, rows)
        width = covariates.shape[-1]
        factors.append(Factor(name, codes, len(levels), covariates, (width,) if correlated else (1,) * width))
        labels.append(levels)
    return tuple(factors), labels


def listed_groups(groups: ArrayInput, Z: ArrayInput) -> list[Given]:
    """From one array of labels, or a list or DataFrame of several."""
    if isinstance(groups, pd.DataFrame):
        groups = [column for _, column in groups.items()]
    if not (isinstance(groups, list | tuple) and len(groups) > 0 and np.ndim(groups[0]) > 0):
        return [Given("groups", groups, Z)]
    all_Z = [None] * len(groups) if Z is None else Z if isinstance(Z, list | tuple) else [Z]
    if len(all_Z) != len(groups):
        raise ValueError(f"Z must be a list with an entry (or None) for each of the {len(groups)} groups.")
    return [Given(f"groups[{k}]", labels, all_Z[k]) for k, labels in enumerate(groups)]


def by_argument(given: Sequence[Given]) -> dict[str, ArrayInput]:
    """All the factors' labels and covariates, by the names that errors call them."""
    return {each.name: each.labels for each in given} | {each.Z_name: each.Z for each in given}


def check_covariates(Z: ArrayInput, name: str, rows: RowLabels) -> np.ndarray:
    n = rows.size
    Z = rows.match_matrix(Z, name)
    array = np.ones((n, 1)) if Z is None else numbers(Z, name).astype(float, copy=False)
    array = array[:, None] if array.ndim == 1 else array
    if array.ndim not in (2, 3) or array.shape[-2] != n or array.size == 0:
        raise ValueError(f"{name} must have shape ({n}, q) or (B, {n}, q), not {array.shape}.")
    array = array.reshape(-1, *array.shape[-2:])
    require_finite(array, name)
    return array
