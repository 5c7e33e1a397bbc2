"""Stepwise selection of a GLM's terms, on a table by formula or on a batch of arrays."""

from collections.abc import Iterable, Mapping
from concurrent.futures import Executor

import numpy as np
from numpy.typing import ArrayLike

from ...design import Frame, Spec, build
from ...families import Family
from ...inference.estimates import Estimates
from ...links import LinkLike
from ...model.building import from_frame
from ...model.checks import column_names
from ...model.inputs import Inputs, check_likelihood, inputs_of, matched_inputs, read_matrix
from ...model.options import Options
from ...model.problem import Problem
from ...results.status import warn
from ...runtime import takes_executor
from .result import Selections, StepwiseFit, history_of, selections_of
from .scope import StepwiseOptions, Terms, TermScope, searchable, variables_of
from .search import search


def stepwise(
    formula: str,
    data: object,
    family: str | Family = "binomial",
    link: LinkLike | None = None,
    *,
    start: str | Iterable[str] | None = None,
    direction: str = "both",
    criterion: str = "aic",
    keep: str | Iterable[str] = (),
    weights: ArrayLike | None = None,
    offset: ArrayLike | None = None,
    max_steps: int | None = None,
    n_starts: int | None = None,
    prune: bool = True,
) -> StepwiseFit:
    """Choose a GLM's terms by stepwise selection.

    Args:
        formula: the largest model allowed. Every candidate uses the rows that are complete for it.
        data: a pandas or polars table, or a dict of columns.
        family: as in `glm`, a user's `Family` included.
        link: as in `glm`.
        start: "null", "full" or a list of terms. The default is "full" going backward, and else "null".
        direction: "both", "forward" or "backward".
        criterion: what each step must lower: "aic", "bic" or "aicc".
        keep: the terms that never leave, and so neither do their margins.
        weights: a column's name, or a value for each row.
        offset: the same, to add to the linear predictor.
        max_steps: the most steps to take. By default there is no limit.
        n_starts: as in `glm`, for each candidate.
        prune: whether to skip the candidates that provably cannot win. The answer is the same.

    Returns:
        The fit of the chosen model, with its `terms` and the `history` of the search.
    """
    frame = build(formula, data, weights=weights, offset=offset)
    require_no_random_effects(frame)

    def frame_with(labels: Iterable[str]) -> Frame:
        return build(frame.spec.with_terms(labels), data, weights=weights, offset=offset, rows=frame.rows)

    def design_of(labels: list[str]) -> tuple[Spec, np.ndarray]:
        part = frame_with(labels)
        return part.spec, part.X

    rules = StepwiseOptions(start, direction, criterion, keep)
    X, _, scope = searchable(frame.spec, frame.X, design_of, rules)
    inputs = inputs_of(frame, check_likelihood(family, link), X=X)
    if inputs.batched:
        raise ValueError("A link parameter has several values: use fit_stepwise() for a batch.")
    options = Options(n_starts=n_starts)
    found = search(Problem.of(inputs, options), scope, max_steps, prune)
    chosen = frame_with(np.array(scope.labels)[found.selected[0]])
    fit = Estimates.of(from_frame(chosen, family, link, options))
    return StepwiseFit(warn(fit), history_of(found.steps, scope, fit))


def require_no_random_effects(frame: Frame) -> None:
    if frame.random:
        name = frame.random[0].name
        raise ValueError(f"Stepwise selection is for GLMs; remove the random effects of {name}.")


@takes_executor
def fit_stepwise(
    X: ArrayLike,
    y: ArrayLike,
    family: str | Family = "binomial",
    link: LinkLike | None = None,
    *,
    terms: Terms | None = None,
    start: str | Iterable[str] | None = None,
    direction: str = "both",
    criterion: str = "aic",
    keep: str | Iterable[str] = (),
    weights: ArrayLike | None = None,
    offset: ArrayLike | None = None,
    trials: ArrayLike | None = None,
    max_steps: int | None = None,
    n_starts: int | None = None,
    prune: bool = True,
    executor: Executor | None = None,
) -> Selections:
    """`stepwise` on arrays, any of which may have a leading batch axis.

    Args:
        X: the design (n, p), with its own intercept column.
        y: the responses (n,). With `trials`, numbers of successes.
        family: as in `stepwise`.
        link: as in `stepwise`. Its parameters may have a value for each member.
        terms: the positions of the columns that move together, by name, where "a:b" needs "a" and "b" if
            they are terms too. A column of no term is in every model. By default each column but the
            intercept is a term, named as in `fit_glm`.
        start: as in `stepwise`.
        direction: as in `stepwise`.
        criterion: as in `stepwise`.
        keep: as in `stepwise`.
        weights: a weight for each row. 0 leaves it out, so an array (B, n) can mark splits' training rows.
        offset: what each row adds to the linear predictor.
        trials: each row's number of trials, in the binomial family.
        max_steps: as in `stepwise`.
        n_starts: as in `stepwise`.
        prune: as in `stepwise`.
        executor: where to run a batch's members.

    Returns:
        Each member's chosen model.
    """
    vectors = {"y": y, "weights": weights, "offset": offset, "trials": trials}
    matrix, rows = read_matrix(X, vectors)
    inputs = matched_inputs(check_likelihood(family, link), matrix, rows, vectors).owned()
    columns = column_names(X, inputs.p)
    terms = _default_terms(inputs, columns) if terms is None else _checked_terms(terms, inputs.p)
    options = StepwiseOptions(start, direction, criterion, keep, max_steps, n_starts, prune)
    scope = TermScope.of(terms, [variables_of(label) for label in terms], options)
    return selections_of(inputs, columns, scope, options)


def _default_terms(inputs: Inputs, columns: tuple[str, ...]) -> Terms:
    if len(set(columns)) < len(columns):
        raise ValueError("X has two columns of the same name.")
    low, high = inputs.X.min((0, 1)), inputs.X.max((0, 1))
    intercept = np.flatnonzero((low == high) & (low != 0))[:1]
    return {name: [j] for j, name in enumerate(columns) if j not in intercept}


def _checked_terms(terms: object, p: int) -> Terms:
    if not isinstance(terms, Mapping):
        raise ValueError("terms must map each term's name to its columns' positions, as in {'site': [3, 4]}.")
    checked = {}
    free = set(range(p))
    for name, given in terms.items():
        columns = np.ravel(given)
        if columns.dtype.kind not in "iu" or len(free.intersection(columns)) < max(len(columns), 1):
            raise ValueError(f"The term {name} needs columns of its own, from 0 to {p - 1}, not {given!r}.")
        free.difference_update(columns)
        checked[str(name)] = columns.tolist()
    return checked
