"""Lambda sequences: glmnet's default one and its early stop, and the points visited on the way."""

from typing import NamedTuple

import numpy as np

from ...families import Family
from ...families.support import COUNTS

MOST_EXPLAINED = 0.999  # of the null deviance, past which a default path stops
LEAST_POINTS = 5
_LEAST_GAIN = 1e-5
_WIDEST_STEP = 0.7  # the least ratio of neighbouring lambdas that keeps a warm start warm
_MOST_AMPLIFIED = 12.0  # the largest absolute sum of a forecast's weights


class LambdaGrid(NamedTuple):
    """Falling lambdas, as multiples of each lane's unit. Those not `reported` only provide warm starts."""

    strengths: np.ndarray
    reported: np.ndarray  # indices
    forecast: np.ndarray


def with_stepping_stones(strengths: np.ndarray, top: float) -> LambdaGrid:
    """Fill the wide gaps between `strengths`, and between them and `top`, above which nothing is active."""
    points, reported = [], []
    for above, strength in zip([top, *np.minimum(strengths[:-1], top)], strengths, strict=True):
        steps = int(np.log(strength / above) / np.log(_WIDEST_STEP)) if strength < above else 0
        stones = strength / _WIDEST_STEP ** np.arange(steps, 0, -1)
        points.extend([*stones[stones > 1e-8 * top], strength])
        reported.append(len(points) - 1)
    return LambdaGrid(np.array(points), np.array(reported), forecast_weights(np.array(points)))


def forecast_weights(strengths: np.ndarray) -> np.ndarray:
    """For each point, the weights that extrapolate the three before it, latest first.

    They are exact for anything linear in lambda, as a Gaussian path is, or in log lambda, as the path of
    separated classes is. Where extrapolating would amplify errors, the latest point stands in.
    """
    weights = np.tile([1.0, 0.0, 0.0], (len(strengths), 1))
    with np.errstate(all="ignore"):
        ratios = np.stack([strengths[3 - back : -back] / strengths[3:] for back in (1, 2, 3)], -1)
        cross = np.cross(np.log(ratios), ratios - 1)
        cross /= cross.sum(-1, keepdims=True)
    weights[3:] = np.where(np.abs(cross).sum(-1, keepdims=True) < _MOST_AMPLIFIED, cross, weights[3:])
    return weights


def stopping_length(explained: np.ndarray, family: Family) -> np.ndarray:
    """How many points glmnet would keep, given the share of the deviance that each explains."""
    of_counts = family.support == COUNTS
    lag = LEAST_POINTS - 1 if of_counts else 1
    gain = np.full_like(explained, np.inf)
    gain[:, lag:] = explained[:, lag:] - explained[:, :-lag]
    least = _LEAST_GAIN * (explained if family.is_normal else 1.0)
    if of_counts:
        least = _LEAST_GAIN * (10 * explained)
    stop = (gain < least) | (explained > MOST_EXPLAINED)
    stop[:, : LEAST_POINTS - 1] = False
    stop[:, -1] = True
    return stop.argmax(1) + 1
