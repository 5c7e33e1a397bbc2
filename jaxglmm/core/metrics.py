"""Ranking and classification arithmetic over the last axis. It is sorting and sums, so NumPy does it.

Rows come as the weight of their positive and of their negative cases. A row with neither counts for nothing.
"""

from typing import NamedTuple

import numpy as np

_TIED_ERRORS = 1e-12  # of the total weight: rounding in the running sums


class Ranking(NamedTuple):
    """Rows by rising score, unused ones last with a NaN score, and the weight up to each row's last tie."""

    score: np.ndarray
    positives: np.ndarray
    negatives: np.ndarray


def rank(positives: np.ndarray, negatives: np.ndarray, score: np.ndarray) -> Ranking:
    """Sort rows by score, and total their positive and negative weights in that order."""
    score = np.where(positives + negatives > 0, score, np.nan)
    order = np.argsort(score, axis=-1)
    score = np.take_along_axis(score, order, -1)
    tied = np.zeros(score.shape, bool)
    tied[..., :-1] = score[..., :-1] == score[..., 1:]

    def running(weights: np.ndarray) -> np.ndarray:
        total = np.take_along_axis(np.broadcast_to(weights, order.shape), order, -1).cumsum(-1)
        return np.minimum.accumulate(np.where(tied, np.inf, total)[..., ::-1], -1)[..., ::-1]

    return Ranking(score, running(positives), running(negatives))


def ratio(part: np.ndarray, whole: np.ndarray) -> np.ndarray:
    """part / whole, and NaN where the whole is empty."""
    return part / np.where(whole > 0, whole, np.nan)


def area(ranking: Ranking) -> np.ndarray:
    """The share of positive-negative pairs in the right order, by the trapezium rule."""
    _, positives, negatives = ranking
    below = 2 * negatives - np.diff(negatives, prepend=0.0)
    pairs = (np.diff(positives, prepend=0.0) * below).sum(-1) / 2
    return ratio(pairs, positives[..., -1] * negatives[..., -1])


def counts(positives: np.ndarray, negatives: np.ndarray, called: np.ndarray) -> tuple[np.ndarray, ...]:
    """True and false positives, then false and true negatives."""
    return tuple((weights * rows).sum(-1) for rows in (called, ~called) for weights in (positives, negatives))


def best_cutoff(ranking: Ranking) -> np.ndarray:
    """Of the midpoints with the fewest errors the nearest to 0.5, unless calling one class is better."""
    score, positives, negatives = ranking
    all_positives = positives[..., -1]
    all_negatives = negatives[..., -1]
    following = np.concatenate([score[..., 1:], np.full_like(score[..., :1], np.nan)], -1)
    with np.errstate(invalid="ignore"):
        middle = score / 2 + following / 2
    middle = np.where(middle < following, middle, score)  # neighbouring floats have nothing between them
    errors = np.where(score < following, positives + all_negatives[..., None] - negatives, np.inf)
    fewest = errors.min(-1)
    slack = _TIED_ERRORS * (all_positives + all_negatives)
    distance = np.minimum(np.abs(middle - 0.5), np.finfo(float).max)
    best = np.where(errors <= (fewest + slack)[..., None], distance, np.inf).argmin(-1)
    one_class = np.where(
        all_positives <= all_negatives,
        np.maximum(np.fmax.reduce(score, -1), 0.5),
        np.minimum(np.nextafter(score[..., 0], -np.inf), 0.5),
    )
    between = np.take_along_axis(middle, best[..., None], -1)[..., 0]
    return np.where(np.minimum(all_positives, all_negatives) < fewest - slack, one_class, between)
