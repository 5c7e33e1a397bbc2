"""Tests of a difference between two methods that were scored on the same resplits."""

from typing import NamedTuple

import numpy as np

from ..inference.wald import check_level


class Paired(NamedTuple):
    """The interval and `p_corrected` are Nadeau and Bengio's. The other tests take splits as independent."""

    splits: int
    difference: float
    lower: float
    upper: float
    p_corrected: float
    p_paired_t: float
    p_wilcoxon: float


def paired_tests(first: np.ndarray, second: np.ndarray, test_to_train: float, level: float = 0.95) -> Paired:
    """Of `first - second`, on the splits that have both. `test_to_train` is the ratio of their row counts."""
    from scipy import stats

    check_level(level)
    differences = np.asarray(first - second, float).round(12)  # so that equal counts tie in the ranks
    differences = differences[~np.isnan(differences)]
    splits = len(differences)
    if splits < 2:
        return Paired(splits, differences[0] if splits else np.nan, *[np.nan] * 5)
    if not differences.any():
        return Paired(splits, 0.0, 0.0, 0.0, 1.0, 1.0, 1.0)
    mean = differences.mean()
    corrected, plain = differences.std(ddof=1) * np.sqrt([1 / splits + test_to_train, 1 / splits])
    half = corrected * stats.t.ppf((1 + level) / 2, splits - 1)
    with np.errstate(divide="ignore"):
        p_values = 2 * stats.t.sf(abs(mean) / np.array([corrected, plain]), splits - 1)
    # As in R: exact for a few untied differences, else the normal approximation with its corrections.
    exact = splits < 50 and len(set(np.abs(differences)) - {0}) == splits
    ranks = stats.wilcoxon(differences, correction=True, method="exact" if exact else "approx")
    return Paired(splits, mean, mean - half, mean + half, p_values[0], p_values[1], ranks.pvalue)
