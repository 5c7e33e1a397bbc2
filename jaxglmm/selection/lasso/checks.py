"""The options of a penalised fit, and what its training sets must contain."""

from collections.abc import Mapping, Sequence
from numbers import Real
from typing import NamedTuple, TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from ...design import Frame, Term
from ...design.factors import listing
from ...families import Likelihood
from ...model.checks import by_rows, numbers, require_count
from ...model.inputs import Inputs
from ...model.messages import warn_caller
from ..folds import Randomness, SplitLabels, draw_folds, fold_totals
from .problem import shares_and_weights

PenaltyFactors: TypeAlias = ArrayLike | Mapping[str, float] | None

TOLERANCE = 2e-5
MOST_LAMBDAS = 10_000
_MEASURES = ("deviance", "mse", "mae", "error", "auc")


class LassoOptions(NamedTuple):
    """The arguments of `fit_lasso` that describe the penalty and the path, as the user gave them."""

    alpha: ArrayLike = 1.0
    lambdas: ArrayLike | None = None
    n_lambda: int = 100
    lambda_min_ratio: float | None = None
    penalty_factors: PenaltyFactors = None
    standardize: bool = True
    measure: str = "deviance"
    tolerance: float = TOLERANCE


def check_formula(frame: Frame) -> None:
    if frame.random:
        name = frame.random[0].name
        raise ValueError(f"A penalised fit takes no random effects, and the formula has {name}.")
    if not frame.spec.has_intercept:
        raise ValueError("A penalised fit always has a free intercept: drop the 0 or -1 from the formula.")


def check_model(likelihood: Likelihood, measure: str, tolerance: object) -> None:
    family = likelihood.family
    if not family.exponential or (family.extras and not family.has_scale):
        raise ValueError(
            f"A penalised fit takes family binomial, poisson, gaussian or gamma, not {family.name}."
        )
    if likelihood.link.free:
        name = likelihood.link.free[0].name.partition("[")[0]
        raise ValueError(f"A penalised fit cannot estimate the link parameter {name}: give it a value.")
    known = _MEASURES if family.takes_trials else _MEASURES[:3]
    if measure not in known:
        raise ValueError(
            f"measure must be one of {', '.join(known)} for the {family.name} family, not {measure!r}."
        )
    if not (isinstance(tolerance, Real) and 1e-12 <= float(tolerance) <= 1e-2):
        raise ValueError(f"tolerance must lie between 1e-12 and 0.01, not {tolerance!r}.")


def check_alphas(alpha: ArrayLike) -> np.ndarray:
    alphas = np.atleast_1d(numbers(alpha, "alpha")).astype(float)
    if alphas.ndim > 1 or not alphas.size or not ((alphas >= 0) & (alphas <= 1)).all():
        raise ValueError(
            f"alpha must be a number from 0 (ridge) to 1 (lasso), or a list of them, not {alpha!r}."
        )
    return alphas


def check_lambdas(lambdas: ArrayLike) -> np.ndarray:
    """Falling, without repeats."""
    values = np.atleast_1d(numbers(lambdas, "lambdas")).astype(float)
    positive = np.isfinite(values) & (values > 0)
    if values.ndim > 1 or not 0 < values.size <= MOST_LAMBDAS or not positive.all():
        raise ValueError(
            f"lambdas must be 1 to {MOST_LAMBDAS:,} positive numbers. For no penalty, use glm()."
        )
    return np.unique(values)[::-1]


def check_ratios(n_lambda: int, ratio: object, tall: np.ndarray) -> np.ndarray:
    """Each member's smallest lambda over its largest. `tall` members have as many rows as columns."""
    require_count("n_lambda", n_lambda, 1, MOST_LAMBDAS)
    if ratio is None:
        return np.where(tall, 1e-4, 1e-2)
    if not (isinstance(ratio, Real) and 0 < float(ratio) < 1):
        raise ValueError(f"lambda_min_ratio must lie between 0 and 1, not {ratio!r}.")
    return np.full(len(tall), float(ratio))


def check_penalty_factors(given: PenaltyFactors, columns: Sequence[str], terms: Sequence[Term]) -> np.ndarray:
    """A factor for each of `columns`, which lack the intercept. A mapping names columns or terms."""
    if not columns:
        raise ValueError("A penalised fit needs at least one predictor besides the intercept.")
    factors = np.ones(len(columns))
    if isinstance(given, Mapping | pd.Series):
        places = {name: [j] for j, name in enumerate(columns)}
        places |= {term.label: [j - 1 for j in term.columns] for term in terms}
        for name, value in given.items():
            if str(name) not in places:
                raise ValueError(f"penalty_factors names {name!r}, which is no column or term of the model.")
            factors[places[str(name)]] = numbers(value, "penalty_factors")
    elif given is not None:
        factors = numbers(given, "penalty_factors").astype(float)
    if factors.shape != (len(columns),) or not (factors >= 0).all():
        raise ValueError(
            f"penalty_factors must be {len(columns)} numbers that are not negative, one a column."
        )
    if not ((factors > 0) & (factors < np.inf)).any():
        raise ValueError("penalty_factors leaves nothing to penalise. For no penalty, use glm().")
    return factors


def check_folds(inputs: Inputs, folds: ArrayLike, groups: ArrayLike, seed: Randomness) -> np.ndarray:
    """Labels (members, n), which are 0 on rows of weight zero. Without cross-validation the rest are 1."""
    y, weights = shares_and_weights(inputs)
    used = weights > 0
    family = inputs.likelihood.family
    if groups is not None and (folds is None or np.ndim(folds) > 0):
        raise ValueError("groups guides the drawing of folds, so folds must be their number.")
    if folds is None:
        labels: np.ndarray = np.ones(inputs.n, int)
    elif np.ndim(folds) == 0:
        strata = (y > 0).astype(int) + (y >= family.range[1]) if family.discrete else None
        labels = draw_folds(inputs.n, folds, strata=strata, groups=groups, mask=used, seed=seed)
    else:
        labels = by_rows(folds, "folds", inputs.n)
        valid = (labels >= 0) & (labels <= inputs.n) & (labels == np.rint(labels * 1.0))
        if not (labels.size and valid.all()):
            raise ValueError(
                f"folds must hold 0 for a row left out, and otherwise its fold: 1, 2, ... {inputs.n}."
            )
    labels = np.atleast_2d(labels).astype(np.int32)
    if inputs.size > 1 and len(labels) not in (1, inputs.size):
        raise ValueError(f"folds has {len(labels)} members, but the other arrays have {inputs.size}.")
    assigned = np.broadcast_to(labels * used, (max(len(labels), inputs.size), inputs.n))
    members = folds if isinstance(folds, list | tuple) else [folds]
    if np.ndim(folds) > 0 and not all(isinstance(member, SplitLabels) for member in members):
        _check_zeros(assigned, np.count_nonzero((labels == 0) & used, axis=1))
    return assigned


def _check_zeros(folds: np.ndarray, zeros: np.ndarray) -> None:
    """Refuse labels in which 0 may be one more fold. `zeros` counts them in each member's weighted rows."""
    if not zeros.any():
        return
    zeros = np.broadcast_to(zeros, len(folds))
    sizes = fold_totals(folds)[zeros > 0]
    zeros = zeros[zeros > 0]
    largest = sizes.max(1, initial=0)
    smallest = np.where(sizes > 0, sizes, np.inf).min(1, initial=np.inf)
    # Test rows show by their number: beside equal folds, or beside any folds throughout a batch.
    equal_folds = ((sizes > 0).sum(1) > 1) & (largest - smallest <= 1)
    unlike_a_fold = np.abs(zeros - largest) > np.maximum(0.1 * largest, 3)
    far_more = (len(zeros) > 1) & (zeros > 1.5 * largest)
    advice = "Number the folds from 1. To leave those rows out, pass weights=(folds > 0) too."
    if not ((equal_folds & unlike_a_fold) | far_more).all():
        raise ValueError(f"folds has the label 0, which may be a fold or rows to leave out. {advice}")
    warn_caller(f"folds leaves out the rows labelled 0, up to {zeros.max():,} a fit. {advice}", UserWarning)


def trainable(
    inputs: Inputs, folds: np.ndarray, measure: str | None, outcome: str, names: Sequence
) -> np.ndarray:
    """The members whose every training set can be fitted. `names` are the folds', if they have any.

    A batch of outcomes or weights may hold a few hopeless members. Anywhere else, one is refused.
    """
    y, weights = shares_and_weights(inputs)
    family = inputs.likelihood.family
    counts = fold_totals(folds)
    # Each fault's message, and where it is found: (members, folds), or (members, 1) if it is no one fold's.
    faults = {"There must be at least two rows": counts.sum(1, keepdims=True) < 2}
    if measure is not None:
        faults["Cross-validation needs at least two folds"] = (counts > 0).sum(1, keepdims=True) < 2
    if family.discrete:
        kinds = {"successes": y > 0, "failures": y < 1} if family.takes_trials else {"positive counts": y > 0}
        totals = {kind: fold_totals(folds, rows) for kind, rows in kinds.items()}
        for kind, total in totals.items():
            faults[f"{outcome} has no {kind}"] = ~total.any(1, keepdims=True)
            if measure is not None:
                text = f"All {kind} of {outcome} are in fold FOLD, so the other folds have none to train on"
                faults[text] = total == total.sum(1, keepdims=True)
        if measure == "auc":
            mixed = np.logical_and(*totals.values()).sum(1, keepdims=True)
            faults["measure='auc' needs both classes in at least two folds"] = mixed < 2
    elif inputs.offset is None:
        constant = np.where(folds > 0, y, np.inf).min(1) == np.where(folds > 0, y, -np.inf).max(1)
        faults[f"{outcome} is constant"] = constant[:, None]
    fine = ~np.hstack(list(faults.values())).any(1)
    if fine.all() or (fine.any() and max(len(y), len(weights)) > 1):
        return fine
    text = next(text for text, where in faults.items() if where.any())
    member, fold = np.argwhere(faults[text])[0]
    text = text.replace("fold FOLD", f"fold {names[fold] if len(names) else fold + 1}")
    raise ValueError(f"{text} (member {member})." if len(folds) > 1 else f"{text}.")


def require_variation(X: np.ndarray, used: np.ndarray, columns: Sequence[str]) -> None:
    """Refuse X (designs, n, p) if no column varies on the rows in use."""
    rows = np.flatnonzero(used)
    if not any((X[:, row] != X[:, rows[0]]).any() for row in rows):
        raise ValueError(
            f"Every predictor is constant, so there is nothing to select: {listing(columns, 8)}."
        )
