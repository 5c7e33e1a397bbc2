"""Compare classifiers over many train/test splits of one table."""

from collections.abc import Mapping, Sequence
from concurrent.futures import Executor
from numbers import Real

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from ...design import build_together
from ...design.table import as_pandas
from ...inference import metrics
from ...model import messages
from ...model.checks import Seed, numbers
from ...model.inputs import check_likelihood, inputs_of
from ...runtime import on_executor, takes_executor
from ...selection.methods import METHODS, MethodFit, Procedure, Setting
from .design import SplitDesign, fold_labels, formula_of, with_every_bin
from .result import Resplits

Covariates = str | Sequence[str]


@takes_executor
def resplit(
    response: str,
    data: object,
    covariates: Covariates | Mapping[str, Covariates] = ".",
    methods: str | Sequence[str] | Mapping[str, Setting] = ("lasso", "stepwise"),
    *,
    comparators: str | Sequence[str] | Mapping[str, Setting] = (),
    splits: int | ArrayLike = 100,
    test: float = 0.3,
    folds: int = 10,
    stratify: bool = True,
    groups: str | None = None,
    bins: Mapping[str, Setting] | None = None,
    seed: Seed = 0,
    executor: Executor | None = None,
) -> Resplits:
    """Train every method on every covariate set and split, and score it on the split's test rows.

    Args:
        response: a column with two classes, or an expression that gives them.
        data: a pandas or polars table, or a dict of columns. Only rows complete for every arm are used.
        covariates: a list of columns or the right side of a formula, or a dict of such sets by name.
        methods: any of "lasso", "elastic_net", "ridge", "stepwise" and "glm". In a dict by name, a value may
            add options of the method's `fit_` function, as in {"method": "stepwise", "link": "probit"}.
        comparators: columns of ready scores. In a dict by name, (column, cutoff) fixes a cutoff.
        splits: a count, or labels (splits, rows): 0 for a test row, and 1, 2, ... for a training row's fold.
        test: the share or number of rows that a drawn split holds out; of groups, if there are any.
        folds: how many folds choose a penalised method's lambda.
        stratify: whether drawn splits and folds keep the classes' shares.
        groups: a column whose groups are never divided.
        bins: by column, its number of quantile bins or a dict of options for `quantile_bins`. Each split
            takes the edges from its training rows.
        seed: a whole number or a JAX key.
        executor: where to run the fits.

    Returns:
        Each method's test scores on each split, with its fits and paired comparisons.
    """
    sets = dict(covariates) if isinstance(covariates, Mapping) else {"all": covariates}
    chosen = {name: _procedure(name, given) for name, given in _named(methods).items()}
    fixed = {name: _comparator(name, given) for name, given in _named(comparators).items()}
    if not sets or not chosen:
        raise ValueError("A resplit study needs at least one covariate set and one method.")
    if shared := chosen.keys() & fixed.keys():
        raise ValueError(f"{shared.pop()!r} names both a method and a comparator.")
    if not isinstance(groups, str | None):
        raise ValueError("groups must be the name of a column.")
    binning = {}
    for name, given in (bins or {}).items():
        binning[name] = {"bins": 4, **given} if isinstance(given, Mapping) else {"bins": given}
    extra = [column for column, _ in fixed.values()] + ([] if groups is None else [groups])
    formulas = {name: formula_of(response, terms, data) for name, terms in sets.items()}
    frames = build_together(formulas, with_every_bin(data, binning), extra=extra)  # so comparisons are paired
    for name, frame in frames.items():
        if frame.random:
            raise ValueError(f"Covariates {name!r} have random effects. To keep groups whole, pass groups=.")
    y = frame.y  # the frames differ only in their covariates
    if y is None or frame.trials is not None or set(np.unique(y)) != {0, 1}:
        raise ValueError(f"The response {frame.spec.response} must have two classes: 0 and 1, or two labels.")
    readers = {name: _fixed_score(data, column, frame.rows) for name, (column, _) in fixed.items()}
    folds = folds if any(procedure.is_penalised for procedure in chosen.values()) else 1
    labels = fold_labels(splits, frame, test, folds, y if stratify else None, frame.extra.get(groups), seed)  # type: ignore[arg-type]
    designs = {name: SplitDesign.of(each, data, binning, labels > 0) for name, each in frames.items()}
    train = labels[:-1] > 0
    with messages.quietly():  # failed fits and undefined AUCs are counted once, below
        fitted = {(m, s): _fit(chosen[m], design, labels) for s, design in designs.items() for m in chosen}
        tables = {arm: _score_model(y, train, each) for arm, each in fitted.items()}
        tables |= {(name, ""): _score_fixed(y, train, readers[name], fixed[name][1]) for name in fixed}
    table = pd.concat(tables, names=["method", "covariates", "split"]).reset_index()
    _warn(table)
    return Resplits(table, labels[:-1], frame.index, frame.n_dropped, fitted)


def _named(given: Setting) -> dict[str, Setting]:
    """Methods or comparators by name."""
    if isinstance(given, Mapping):
        return dict(given)
    if not all(isinstance(name, str) for name in given):
        raise ValueError(f"A list of methods or comparators holds names; use a dict for {given!r}.")
    return {name: name for name in ([given] if isinstance(given, str) else given)}


def _procedure(name: str, given: Setting) -> Procedure:
    """From a kind, or a dict of options whose "method" is the kind, by default the name."""
    settings = dict(given) if isinstance(given, Mapping) else {"method": given}
    kind = settings.pop("method", name)
    if not isinstance(kind, str) or kind not in METHODS:
        raise ValueError(f'The method {name!r} must be one of {(*METHODS,)}, or a dict with one as "method".')
    procedure = Procedure(kind, settings)
    procedure.check_settings(name, ("link", "executor"))
    return procedure


def _comparator(name: str, given: Setting) -> tuple[str, Setting]:
    """Its column, and its cutoff or None."""
    column, cutoff = given if isinstance(given, tuple | list) and len(given) == 2 else (given, None)
    if not isinstance(column, str) or not isinstance(cutoff, Real | None):
        raise ValueError(f"The comparator {name!r} must be a column's name, or that and a number to cut at.")
    return column, cutoff


def _fit(procedure: Procedure, design: SplitDesign, labels: np.ndarray) -> MethodFit:
    """All splits, and the full data as a last member, in one batch."""
    likelihood = check_likelihood("binomial", procedure.settings.get("link"))
    weights = None if procedure.is_penalised else design.train  # the lasso leaves rows out by their labels
    inputs = inputs_of(design.frame, likelihood, X=design.X, weights=weights)
    with on_executor(procedure.settings.get("executor")):
        return procedure.fit(design.frame, inputs, labels, design.with_terms)


def _fixed_score(data: object, column: str, rows: np.ndarray) -> np.ndarray:
    """A comparator's column as numbers."""
    values = as_pandas(data)[column].iloc[rows]
    if getattr(values.dtype, "ordered", False):
        return values.cat.codes.to_numpy(float)
    return numbers(values.to_numpy(object), f"The comparator {column}, unless its categories are ordered,")


def _score_model(y: np.ndarray, train: np.ndarray, fitted: MethodFit) -> pd.DataFrame:
    """A method's test scores, at the cutoff that is best on each split's training rows."""
    eta, probability = (part[:-1] for part in fitted.predictions)
    # Probabilities round into ties and eta does not, but a link may run downhill.
    low, high = (np.take_along_axis(probability, end[:, None], 1) for end in (eta.argmin(1), eta.argmax(1)))
    order = np.where(low > high, -eta, eta).round(10)  # equal rows tie, whatever the order of their sums
    probability = probability.round(12)
    table = _scores(y, train, probability, order, metrics.best_cutoff(y, probability, train))
    terms = fitted.selected[:-1].sum(1)
    return table.assign(terms=terms, tuning=fitted.tuning[:-1], status=fitted.result.status[:-1])


def _score_fixed(y: np.ndarray, train: np.ndarray, score: np.ndarray, cutoff: float | None) -> pd.DataFrame:
    """A comparator's test scores."""
    if cutoff is None:
        # Of equally good cutoffs, the nearest to the middle of the training scores.
        shift = np.where(train, score, np.inf).min(1) / 2 + np.where(train, score, -np.inf).max(1) / 2 - 0.5
        cutoff = metrics.best_cutoff(y, score - shift[:, None], train) + shift
    return _scores(y, train, score, score, np.broadcast_to(cutoff, len(train)))


def _scores(
    y: np.ndarray, train: np.ndarray, score: np.ndarray, order: np.ndarray, cutoff: ArrayLike
) -> pd.DataFrame:
    """A row for each split. `score` meets the cutoff, and `order` ranks the rows for the AUC."""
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
        counts = messages.counts(troubled)
        messages.warn_caller(f"Of {table.status.count()} fits: {counts}. See .table.status.")
    if unscored := table.split[table.auc.isna()].nunique():
        text = f"{unscored} splits lack an AUC (test rows of one class, or a failed fit); means skip them."
        messages.warn_caller(text, UserWarning)
