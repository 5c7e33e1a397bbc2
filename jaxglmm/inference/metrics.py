"""Classification metrics. Rows lie on the last axis, and any axes before it broadcast into a batch.

`y` is 0 or 1, or a share of successes with the trials as `weights`. A row of weight zero (or False) is
left out, so a mask scores the test rows alone. In a batch, a member with a NaN score gets NaN. Series are
matched to `y` by label.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from ..core import metrics as core
from ..design.labels import labels_of
from ..model.checks import numbers
from ..model.messages import warn_caller

__all__ = ["Confusion", "Roc", "auc", "best_cutoff", "confusion", "roc"]

Score = Any  # a number, or an array with one for each member of a batch


@dataclass(frozen=True, eq=False)
class Confusion:
    """Weighted counts, and the rates that follow from them. A rate with nothing to divide by is NaN.

    Attributes:
        tp: the positive cases called positive.
        fp: the negative cases called positive.
        fn: the positive cases called negative.
        tn: the negative cases called negative.
    """

    tp: Score
    fp: Score
    fn: Score
    tn: Score

    @property
    def matrix(self) -> np.ndarray:
        """[[tn, fp], [fn, tp]] on the last two axes: observed class by predicted class."""
        return np.stack([self.tn, self.fp, self.fn, self.tp], -1).reshape(*np.shape(self.tp), 2, 2)

    @property
    def accuracy(self) -> Score:
        """The share of rows called rightly."""
        return _share(self.tp + self.tn, self.fp + self.fn)

    @property
    def error(self) -> Score:
        """The share of rows called wrongly."""
        return _share(self.fp + self.fn, self.tp + self.tn)

    @property
    def sensitivity(self) -> Score:
        """The share of positive cases called positive."""
        return _share(self.tp, self.fn)

    @property
    def specificity(self) -> Score:
        """The share of negative cases called negative."""
        return _share(self.tn, self.fp)

    @property
    def ppv(self) -> Score:
        """The share of positive calls that are right."""
        return _share(self.tp, self.fp)

    @property
    def npv(self) -> Score:
        """The share of negative calls that are right."""
        return _share(self.tn, self.fn)

    @property
    def f1(self) -> Score:
        """The harmonic mean of `sensitivity` and `ppv`."""
        return _share(2 * self.tp, self.fp + self.fn)

    def to_frame(self) -> pd.DataFrame:
        """The counts and rates as a table.

        Returns:
            A row for each member of the batch.
        """
        names = ("tp", "fp", "fn", "tn", "accuracy", "sensitivity", "specificity", "ppv", "npv", "f1")
        shape = np.shape(self.tp)
        index = pd.MultiIndex.from_product([range(size) for size in shape]) if len(shape) > 1 else None
        return pd.DataFrame({name: np.ravel(getattr(self, name)) for name in names}, index)


@dataclass(frozen=True, eq=False)
class Roc:
    """The curve from (1, 1) to (0, 0), with a score above `cutoff` called positive.

    The first point calls every row positive. There is one more point than rows, so that a batch is
    rectangular: tied and unused rows repeat a point.

    Attributes:
        cutoff: each point's.
        fpr: the share of negative cases called positive there.
        tpr: the share of positive cases called positive there.
        auc: the area under the curve.
    """

    cutoff: np.ndarray
    fpr: np.ndarray
    tpr: np.ndarray
    auc: Score

    def to_frame(self) -> pd.DataFrame:
        """The curve as a table.

        Returns:
            A row for each distinct point. A batch's members are numbered in `member`.
        """
        frame = pd.DataFrame({name: getattr(self, name).ravel() for name in ("cutoff", "fpr", "tpr")})
        if self.cutoff.ndim > 1:
            frame.insert(0, "member", np.arange(len(frame)) // self.cutoff.shape[-1])
        return frame.drop_duplicates(ignore_index=True)


def confusion(
    y: ArrayLike, probability: ArrayLike, cutoff: ArrayLike = 0.5, weights: ArrayLike | None = None
) -> Confusion:
    """Count the outcomes that some probabilities call rightly and wrongly.

    Args:
        y: each row's outcome: 0, 1, or a share of successes.
        probability: each row's predicted probability.
        cutoff: the probability above which a row is called positive. Each member may have its own.
        weights: how many cases each row stands for. The default is one.

    Returns:
        The confusion matrix and its rates.
    """
    cases = _cases(y, probability, weights, "probability")
    cutoff = numbers(cutoff, "cutoff").astype(float)
    if cutoff.ndim == 0 and np.isnan(cutoff):
        raise ValueError("cutoff is NaN.")
    _common_shape({"cutoff": cutoff.shape, "the batch": cases.failed.shape})
    counts = core.counts(cases.positives, cases.negatives, cases.score > cutoff[..., None])
    return Confusion(*(_result(count, cases.failed | np.isnan(cutoff)) for count in counts))


def auc(y: ArrayLike, score: ArrayLike, weights: ArrayLike | None = None) -> Score:
    """The area under the ROC curve.

    Args:
        y: each row's outcome: 0, 1, or a share of successes.
        score: each row's. Pass a linear predictor where there is one: extreme probabilities round into ties.
        weights: how many cases each row stands for. The default is one.

    Returns:
        The chance that a positive case outscores a negative one, ties counting a half.
    """
    cases = _cases(y, score, weights, "score")
    return _area(cases.ranking(), cases.failed)


def roc(y: ArrayLike, score: ArrayLike, weights: ArrayLike | None = None) -> Roc:
    """The receiver operating characteristic.

    Args:
        y: each row's outcome: 0, 1, or a share of successes.
        score: each row's, higher where a positive outcome is likelier.
        weights: how many cases each row stands for. The default is one.

    Returns:
        The curve and its area.
    """
    cases = _cases(y, score, weights, "score")
    ranking = cases.ranking()

    def curve(first: float, rest: np.ndarray) -> np.ndarray:
        return _result(np.insert(rest, 0, first, -1), cases.failed[..., None])

    fpr = 1 - core.ratio(curve(0.0, ranking.negatives), ranking.negatives[..., -1:])
    tpr = 1 - core.ratio(curve(0.0, ranking.positives), ranking.positives[..., -1:])
    return Roc(curve(-np.inf, np.fmax.accumulate(ranking.score, -1)), fpr, tpr, _area(ranking, cases.failed))


def best_cutoff(y: ArrayLike, probability: ArrayLike, weights: ArrayLike | None = None) -> Score:
    """The cutoff with the fewest errors on these rows, which should be the training rows.

    Args:
        y: each row's outcome: 0, 1, or a share of successes.
        probability: each row's predicted probability.
        weights: how many cases each row stands for. The default is one.

    Returns:
        Of the best midpoints between neighbouring probabilities, the nearest to 0.5. If calling every row the
        same class beats them all, the cutoff nearest to 0.5 that does so.
    """
    cases = _cases(y, probability, weights, "probability")
    return _result(core.best_cutoff(cases.ranking()), cases.failed)


class _Cases(NamedTuple):
    """Each row's positive and negative cases and its score, and the members that have a NaN score."""

    positives: np.ndarray
    negatives: np.ndarray
    score: np.ndarray
    failed: np.ndarray

    def ranking(self) -> core.Ranking:
        return core.rank(self.positives, self.negatives, self.score)


def _cases(y: ArrayLike, score: ArrayLike, weights: ArrayLike | None, name: str) -> _Cases:
    leader = y.T if isinstance(y, pd.DataFrame) else y
    y = _by_row(y, "y")
    rows = labels_of(leader, y.shape[-1], {name: score, "weights": weights})
    score = _by_row(rows.match(score, name), name)
    weights = np.ones(y.shape[-1]) if weights is None else _by_row(rows.match(weights, "weights"), "weights")
    for label, array in ((name, score), ("weights", weights)):
        if array.shape[-1] != y.shape[-1]:
            raise ValueError(f"y has {y.shape[-1]} rows but {label} has {array.shape[-1]} on its last axis.")
    shape = _common_shape({"y": y.shape, name: score.shape, "weights": weights.shape})
    if shape[-1] == 0:
        raise ValueError("y has no rows.")
    _refuse(~(np.isfinite(weights) & (weights >= 0)), "weights must be finite and not negative")
    used = weights > 0
    _refuse(used & ~((y >= 0) & (y <= 1)), "y must be 0, 1 or a share between them")
    missing = used & np.isnan(score)
    if len(shape) == 1:
        _refuse(missing, f"{name} must not be missing")
    y = np.where(used, y, 0.0)
    return _Cases(weights * y, weights * (1 - y), score, np.broadcast_to(missing.any(-1), shape[:-1]))


def _by_row(values: object, name: str) -> np.ndarray:
    return np.atleast_1d(numbers(values, name).astype(float, copy=False))


def _common_shape(shapes: dict[str, tuple[int, ...]]) -> tuple[int, ...]:
    try:
        return np.broadcast_shapes(*shapes.values())
    except ValueError:
        listed = ", ".join(f"{name} is {shape}" for name, shape in shapes.items())
        raise ValueError(f"The batch axes do not match: {listed}.") from None


def _refuse(bad: np.ndarray, rule: str) -> None:
    if bad.any():
        raise ValueError(f"{rule}: see row {np.argwhere(bad)[0, -1]}.")


def _area(ranking: core.Ranking, failed: np.ndarray) -> Score:
    area = core.area(ranking)
    undefined = np.count_nonzero(np.isnan(area) & ~failed)
    if undefined:
        where = f" in {undefined} of {area.size} members" if area.ndim else ""
        warn_caller(f"The AUC is undefined{where}: y has only one class.", UserWarning)
    return _result(area, failed)


def _share(part: Score, rest: Score) -> Score:
    return core.ratio(part, part + rest)[()]


def _result(values: np.ndarray, failed: np.ndarray) -> Score:
    return np.where(failed, np.nan, values)[()]
