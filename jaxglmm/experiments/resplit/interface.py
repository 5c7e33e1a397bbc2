"""Compare classifiers over many train/test splits of one table."""

from collections.abc import Mapping, Sequence
from concurrent.futures import Executor
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from ...design import Frame, build_together
from ...design.table import as_pandas
from ...inference import metrics
from ...model import messages
from ...model.checks import numbers
from ...runtime import takes_executor
from .design import SplitDesign, fold_labels, formula_of, with_every_bin
from .methods import Fitted, check_method
from .result import Resplits

Covariates = str | Sequence[str]


@takes_executor
def resplit(
    response: str,
    data: Any,
    covariates: Covariates | Mapping[str, Covariates] = ".",
    methods: str | Sequence[str] | Mapping[str, Any] = ("lasso", "stepwise"),
    *,
    comparators: str | Sequence[str] | Mapping[str, Any] = (),
    splits: Any = 100,
    test: float = 0.3,
    folds: int = 10,
    stratify: bool = True,
    groups: str | None = None,
    bins: Mapping[str, Any] | None = None,
    seed: int = 0,
    executor: Executor | None = None,
) -> Resplits:
    """Train every method on every covariate set and split, and score it on the split's test rows.

    A covariate set is a list of columns or the right side of a formula. A method is "lasso", "elastic_net",
    "ridge", "stepwise" or "glm", or a dict such as {"method": "stepwise", "link": "probit"}. A comparator
    is a column of scores, or (column, cutoff) to fix its cutoff. `splits` is a count, with `test` the share
    or number held out, or labels (splits, rows): 0 for a test row, and 1, 2, ... for a training row's fold.
    `bins` maps columns to their number of quantile bins, whose edges each split takes from its training rows.
    """
    sets = dict(covariates) if isinstance(covariates, Mapping) else {"all": covariates}
    chosen = {name: check_method(name, given) for name, given in _named(methods).items()}
    fixed = {name: _comparator(name, given) for name, given in _named(comparators).items()}
    _check_names(sets, chosen, fixed)
    if not isinstance(groups, str | None):
        raise ValueError("groups must be the name of a column.")
    binning = {
        name: {"bins": 4, **o} if isinstance(o, Mapping) else {"bins": o} for name, o in (bins or {}).items()
    }
    extra = [column for column, _ in fixed.values()] + ([] if groups is None else [groups])
    formulas = {name: formula_of(response, terms, data) for name, terms in sets.items()}
    frames = _frames(formulas, with_every_bin(data, binning), extra)
    frame = next(iter(frames.values()))
    y = _outcome(frame)
    readers = {name: _fixed_score(data, column, frame.rows) for name, (column, _) in fixed.items()}
    folds = folds if any(method.needs_folds for method in chosen.values()) else 1
    labels = fold_labels(splits, frame, test, folds, y if stratify else None, frame.extra.get(groups), seed)  # type: ignore[arg-type]
    designs = {name: SplitDesign.of(each, data, binning, labels > 0) for name, each in frames.items()}
    train = labels[:-1] > 0
    with messages.quietly():  # failed fits and undefined AUCs are counted once, below
        fitted = {(m, s): chosen[m].fit(design, labels) for s, design in designs.items() for m in chosen}
        tables = {arm: _score_model(y, train, each) for arm, each in fitted.items()}
        tables |= {(name, ""): _score_fixed(y, train, readers[name], fixed[name][1]) for name in fixed}
    table = pd.concat(tables, names=["method", "covariates", "split"]).reset_index()
    _warn(table)
    return Resplits(table, labels[:-1], frame.index, frame.n_dropped, fitted)


def _named(given: Any) -> dict[str, Any]:
    if isinstance(given, Mapping):
        return dict(given)
    if not all(isinstance(name, str) for name in given):
        raise ValueError(
            f"A list of methods or comparators holds names; for options use a dict. Got {given!r}."
        )
    return {name: name for name in ([given] if isinstance(given, str) else given)}


def _comparator(name: str, given: Any) -> tuple[str, Any]:
    column, cutoff = given if isinstance(given, tuple | list) and len(given) == 2 else (given, None)
    if not isinstance(column, str) or not (cutoff is None or isinstance(cutoff, Real)):
        raise ValueError(
            f"The comparator {name!r} must be a column's name, or that and a number for its cutoff."
        )
    return column, cutoff


def _check_names(sets: Mapping[str, Any], methods: Mapping[str, Any], comparators: Mapping[str, Any]) -> None:
    if not sets or not methods:
        raise ValueError("A resplit study needs at least one covariate set and one method.")
    if shared := methods.keys() & comparators.keys():
        raise ValueError(f"{shared.pop()!r} names both a method and a comparator.")


def _frames(formulas: Mapping[str, str], data: Any, extra: list[str]) -> dict[str, Frame]:
    """On the rows that are complete for all, so that the comparisons are paired."""
    frames = build_together(formulas, data, extra=extra)
    for name, frame in frames.items():
        if frame.random:
            raise ValueError(
                f"The covariates {name!r} have random effects. To keep groups together, pass groups=."
            )
    return frames


def _outcome(frame: Frame) -> np.ndarray:
    if frame.y is None or frame.trials is not None or set(np.unique(frame.y)) != {0, 1}:
        raise ValueError(f"The response {frame.spec.response} must have two classes: 0 and 1, or two labels.")
    return frame.y


def _fixed_score(data: Any, column: str, rows: np.ndarray) -> np.ndarray:
    values = as_pandas(data)[column].iloc[rows]
    if getattr(values.dtype, "ordered", False):
        return values.cat.codes.to_numpy(float)
    return numbers(values.to_numpy(object), f"The comparator {column}, unless its categories are ordered,")


def _score_model(y: np.ndarray, train: np.ndarray, fitted: Fitted) -> pd.DataFrame:
    eta, probability = fitted.eta[:-1], fitted.probability[:-1]
    # Probabilities round into ties and eta does not, but a link may run downhill.
    low, high = (np.take_along_axis(probability, end[:, None], 1) for end in (eta.argmin(1), eta.argmax(1)))
    order = np.where(low > high, -eta, eta).round(10)  # equal rows tie, whatever the order of their sums
    probability = probability.round(12)
    table = _scores(y, train, probability, order, metrics.best_cutoff(y, probability, train))
    terms = fitted.selected.to_numpy()[:-1].sum(1)
    return table.assign(terms=terms, tuning=fitted.tuning[:-1], status=fitted.status[:-1])


def _score_fixed(y: np.ndarray, train: np.ndarray, score: np.ndarray, cutoff: float | None) -> pd.DataFrame:
    if cutoff is None:
        # Of equally good cutoffs, the nearest to the middle of the training scores.
        shift = np.where(train, score, np.inf).min(1) / 2 + np.where(train, score, -np.inf).max(1) / 2 - 0.5
        cutoff = metrics.best_cutoff(y, score - shift[:, None], train) + shift
    return _scores(y, train, score, score, np.broadcast_to(cutoff, len(train)))


def _scores(
    y: np.ndarray, train: np.ndarray, score: np.ndarray, order: np.ndarray, cutoff: Any
) -> pd.DataFrame:
    counts = metrics.confusion(y, score, cutoff, ~train)
    columns = {
        "error": 1 - counts.accuracy,
        "auc": metrics.auc(y, order, ~train),
        "sensitivity": counts.sensitivity,
        "specificity": counts.specificity,
        "cutoff": cutoff,
    }
    return pd.DataFrame(columns, range(1, len(train) + 1))


def _warn(table: pd.DataFrame) -> None:
    troubled = table.status.dropna()[lambda status: status != "converged"]
    if len(troubled):
        messages.warn_caller(
            f"Of {table.status.count()} fits: {messages.counts(troubled)}. See .table.status."
        )
    if unscored := table.split[table.auc.isna()].nunique():
        messages.warn_caller(
            f"{unscored} splits lack an AUC (test rows of one class, or a failed fit); means skip them.",
            UserWarning,
        )
