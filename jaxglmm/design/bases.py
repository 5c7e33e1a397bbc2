"""Transforms that learn from the training rows: scale, poly, bs, ns and summaries such as mean.

Each takes `remember(learn, size)`, which gives `learn()` while training and the stored numbers afterwards.
"""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

import numpy as np

from .matrix import check_size

if TYPE_CHECKING:
    from scipy.interpolate import BSpline

Remember = Callable[[Callable[[], Sequence[float]], int], Sequence[float]]
MAX_DEGREE = 25


def summary(statistic: Callable[[np.ndarray], float]) -> Callable[..., float]:
    # Rows with missing values are already gone, so R's na.rm changes nothing.
    return lambda remember, x, *, na_rm=True: remember(lambda: [statistic(x)], 1)[0]


def scale(remember: Remember, x: np.ndarray, center: object = True, scale: object = True) -> np.ndarray:
    def learn() -> list[float]:
        middle = 0.0
        if center is not False:
            middle = x.mean() if center is True else _number(center, "center")
        if not isinstance(scale, bool):
            return [middle, _number(scale, "scale")]
        if not scale:
            return [middle, 1.0]
        if center is True and x.min() == x.max():
            raise ValueError("the values are all the same, so they cannot be scaled")
        return [middle, np.sqrt(np.square(x - middle).sum() / max(len(x) - 1, 1))]

    middle, spread = remember(learn, 2)
    return (x - middle) / spread


def poly(remember: Remember, x: np.ndarray, degree: object = 1.0, *, raw: object = False) -> np.ndarray:
    """Orthonormal polynomials by their three-term recurrence, or plain powers."""
    degree = _count(degree, "degree", 1, MAX_DEGREE)
    if _flag(raw, "raw"):
        remember(list, 0)
        return x[:, None] ** np.arange(1, degree + 1)
    state = remember(lambda: _recurrence(x, degree), 2 * degree + 1)
    norms = state[::2]
    centres = state[1::2]
    columns = [np.zeros_like(x), np.full_like(x, 1) / norms[0]]
    for k in range(degree):
        columns.append(((x - centres[k]) * columns[-1] - norms[k] * columns[-2]) / norms[k + 1])
    return np.column_stack(columns[2:])


def _recurrence(x: np.ndarray, degree: int) -> list[float]:
    """Norms and centres, interleaved."""
    distinct = len(np.unique(x))
    if degree >= distinct:
        raise ValueError(f"the degree must be below the number of distinct values, {distinct}")
    state = [np.sqrt(len(x))]
    previous, current = np.zeros_like(x), np.full_like(x, 1 / state[0])
    for _ in range(degree):
        centre = (x * current) @ current
        following = (x - centre) * current - state[-1] * previous
        state += [centre, np.linalg.norm(following)]
        previous, current = current, following / state[-1]
    return state


def bs(
    remember: Remember,
    x: np.ndarray,
    df: object = None,
    knots: object = None,
    degree: object = 3.0,
    intercept: object = False,
    boundary_knots: object = None,
) -> np.ndarray:
    """B-splines; beyond the boundary knots the end polynomials continue."""
    degree = _count(degree, "degree", 1, MAX_DEGREE)
    intercept = _flag(intercept, "intercept")
    places = _knots(remember, x, df, knots, boundary_knots, degree + intercept)
    return _splines(places, degree)(x)[:, 1 - intercept :]


def ns(
    remember: Remember,
    x: np.ndarray,
    df: object = None,
    knots: object = None,
    intercept: object = False,
    boundary_knots: object = None,
) -> np.ndarray:
    """Natural cubic splines, linear beyond the boundary knots."""
    intercept = _flag(intercept, "intercept")
    places = _knots(remember, x, df, knots, boundary_knots, 1 + intercept)
    splines = _splines(places, 3)
    ends = places[[0, -1]]
    first = 0 if intercept else 1
    inside = np.clip(x, *ends)
    basis = splines(inside) + (x - inside)[:, None] * splines(ends, nu=1)[(x > ends[1]).astype(int)]
    curvature = splines(ends, nu=2)[:, first:] + 0.0  # a negative zero would flip a reflection
    return basis[:, first:] @ np.linalg.qr(curvature.T, mode="complete").Q[:, 2:]


def _splines(places: np.ndarray, degree: int) -> "BSpline":
    from scipy.interpolate import BSpline  # slow to import

    padded = np.pad(places, degree, mode="edge")
    return BSpline(padded, np.eye(len(padded) - degree - 1), degree)


def _knots(
    remember: Remember, x: np.ndarray, df: object, knots: object, ends: object, least_df: int
) -> np.ndarray:
    """The boundary knots with the inner ones between them."""
    given = None if knots is None else sorted(_numbers(knots, "knots"))
    count = len(given or ())
    if given is None and df is not None:
        count = _count(df, "df", least_df) - least_df
    check_size(len(x), {"the spline": count + least_df})

    def learn() -> list[float]:
        span = [x.min(), x.max()] if ends is None else sorted(_numbers(ends, "Boundary.knots"))
        if len(span) != 2 or span[0] == span[1]:
            raise ValueError("a spline needs two different boundary knots")
        low, high = span
        return [low, *(_quantile_knots(x, count, low, high) if given is None else given), high]

    places = np.array(remember(learn, count + 2))
    if places[0] >= places[1:].min() or places[-1] <= places[:-1].max():
        raise ValueError(f"the knots must lie strictly between {places[0]:g} and {places[-1]:g}")
    return places


def _quantile_knots(x: np.ndarray, count: int, low: float, high: float) -> list[float]:
    inside = x[(x >= low) & (x <= high)]
    if not count:
        return []
    if not len(inside):
        raise ValueError("no value lies between the boundary knots")
    knots = np.quantile(inside, np.arange(1, count + 1) / (count + 1))
    for end in (low, high):  # as in R, a knot on the boundary moves an eighth of the way to the next one
        others = knots[knots != end]
        if len(others):
            knots[knots == end] += (others[np.abs(others - end).argmin()] - end) / 8
    return knots.tolist()


def _number(value: object, name: str) -> float:
    if not isinstance(value, float) or not np.isfinite(value):
        raise ValueError(f"{name} must be a number")
    return value


def _numbers(values: object, name: str) -> list[float]:
    return [_number(value, name) for value in (values if type(values) is tuple else [values])]


def _count(value: object, name: str, low: int, high: int = 1000) -> int:
    number = _number(value, name)
    if not number.is_integer() or not low <= number <= high:
        raise ValueError(f"{name} must be a whole number from {low} to {high}")
    return int(number)


def _flag(value: object, name: str) -> bool:
    if not isinstance(value, bool):
        raise ValueError(f"{name} must be TRUE or FALSE")
    return value
