"""Grouping labels and their covariates, from the array interface."""

from typing import Any

import numpy as np

from .checks import label_codes, numbers, require_finite
from .structure import Factor


def check_factors(
    groups: Any, Z: Any, n: int, correlated: bool = True
) -> tuple[tuple[Factor, ...], list[np.ndarray]]:
    """The factors and their levels' labels, from one array of labels or a list of them."""
    factors, labels = [], []
    for name, values, covariates in listed_groups(groups, Z):
        codes, levels = label_codes(values, name, n)
        codes = codes.astype(np.int32).reshape(-1, n)
        covariates = check_covariates(covariates, name.replace("groups", "Z"), n)
        width = covariates.shape[-1]
        factors.append(Factor(name, codes, len(levels), covariates, (width,) if correlated else (1,) * width))
        labels.append(levels)
    return tuple(factors), labels


def listed_groups(groups: Any, Z: Any) -> list[tuple[str, Any, Any]]:
    """Each factor's name, labels and covariates."""
    if not (isinstance(groups, list | tuple) and len(groups) > 0 and np.ndim(groups[0]) > 0):
        return [("groups", groups, Z)]
    all_Z = [None] * len(groups) if Z is None else Z if isinstance(Z, list | tuple) else [Z]
    if len(all_Z) != len(groups):
        raise ValueError(f"Z must be a list with an entry (or None) for each of the {len(groups)} groups.")
    return [(f"groups[{k}]", labels, all_Z[k]) for k, labels in enumerate(groups)]


def check_covariates(Z: Any, name: str, n: int) -> np.ndarray:
    array = np.ones((n, 1)) if Z is None else numbers(Z, name).astype(float, copy=False)
    array = array[:, None] if array.ndim == 1 else array
    if array.ndim not in (2, 3) or array.shape[-2] != n or array.size == 0:
        raise ValueError(f"{name} must have shape ({n}, q) or (B, {n}, q), not {array.shape}.")
    array = array.reshape(-1, *array.shape[-2:])
    require_finite(array, name)
    return array
