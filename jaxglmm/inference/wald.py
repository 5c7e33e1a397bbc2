"""Tests and intervals from an estimate, its standard error and its degrees of freedom."""

from collections.abc import Mapping
from numbers import Real
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike


class Reference(NamedTuple):
    """Each estimate's t distribution. Its test and interval multiply the standard error by `inflation`."""

    df: np.ndarray  # infinite for a z test
    inflation: np.ndarray

    def tested(self, se: np.ndarray) -> np.ndarray:
        """The standard errors that tests and intervals use."""
        return np.where(np.isfinite(se), se * self.inflation, se)


NORMAL = Reference(np.array(np.inf), np.array(1.0))


def check_level(level: float) -> None:
    if not (isinstance(level, Real) and 0 < float(level) < 1):
        raise ValueError(f"level must lie between 0 and 1, such as 0.95, not {level!r}.")


def standard_error(slopes: np.ndarray, covariance: np.ndarray) -> np.ndarray:
    """By the delta method, for quantities with these slopes (B, k, m) in the parameters."""
    return np.sqrt(np.abs(((slopes @ covariance) * slopes).sum(-1)))


def statistic(estimate: np.ndarray, se: np.ndarray) -> np.ndarray:
    with np.errstate(invalid="ignore", divide="ignore"):
        return estimate / se


def p_values(statistic: np.ndarray, df: np.ndarray) -> np.ndarray:
    """Two-sided."""
    from scipy.special import ndtr, stdtr

    return 2 * (ndtr(-np.abs(statistic)) if np.isinf(df).all() else stdtr(df, -np.abs(statistic)))


def interval(estimate: np.ndarray, se: np.ndarray, df: ArrayLike, level: float) -> np.ndarray:
    """Lower and upper limits on a last axis. A diverging estimate has no Wald interval."""
    from scipy.special import stdtrit

    check_level(level)
    distinct, place = np.unique(df, return_inverse=True)
    quantile = stdtrit(distinct, (1 + level) / 2)[place].reshape(np.shape(df))
    half = quantile * np.where(np.isinf(estimate), np.nan, se)
    return np.stack([estimate - half, estimate + half], -1)


def table(
    estimate: np.ndarray, se: np.ndarray, reference: Reference, level: float, null: np.ndarray | float = 0.0
) -> pd.DataFrame:
    """The test and interval of each entry, as a row."""
    tested = reference.tested(se)
    ratio = statistic(estimate - null, tested)
    lower, upper = np.moveaxis(interval(estimate, tested, reference.df, level), -1, 0)
    columns = {"estimate": estimate, "se": se, "statistic": ratio, "df": reference.df}
    columns |= {"p_value": p_values(ratio, reference.df), "lower": lower, "upper": upper}
    return flattened(columns, estimate.shape)


def flattened(columns: Mapping[str, ArrayLike], shape: tuple[int, ...]) -> pd.DataFrame:
    """A row for each entry of some arrays that broadcast to this shape."""
    return pd.DataFrame({name: np.broadcast_to(values, shape).ravel() for name, values in columns.items()})
