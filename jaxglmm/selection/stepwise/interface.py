"""Stepwise selection of a GLM's terms, on a table by formula or on a batch of arrays."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import Executor
from typing import Any

import numpy as np

from ...design import Frame, Spec, build
from ...design.factors import listing
from ...families import Family
from ...inference.estimates import Estimates
from ...links import LinkLike
from ...model import messages
from ...model.building import from_frame
from ...model.checks import column_names, require_choice, require_count
from ...model.inputs import Inputs, check_likelihood, inputs_of, matched_inputs, read_matrix
from ...model.options import Options
from ...model.problem import Problem
from ...results.status import warn
from ...runtime import takes_executor
from .result import Selections, StepwiseFit, history_of
from .search import CRITERIA, SearchOutcome, TermScope, search


def stepwise(
    formula: str,
    data: Any,
    family: str | Family = "binomial",
    link: LinkLike | None = None,
    *,
    start: str | Iterable[str] | None = None,
    direction: str = "both",
    criterion: str = "aic",
    keep: str | Iterable[str] = (),
    weights: Any = None,
    offset: Any = None,
    max_steps: int | None = None,
    n_starts: int | None = None,
    prune: bool = True,
) -> StepwiseFit:
    """The GLM that stepwise selection picks among the formula's terms, on the rows complete for all of them.

    `start` is "null", "full" or a list of terms; by default the null model, or the full one for a
    "backward" `direction`. `criterion` is "aic", "bic" or "aicc". Terms in `keep` never leave.
    """
    frame = build(formula, data, weights=weights, offset=offset)
    if frame.random:
        raise ValueError(
            f"Stepwise selection is for GLMs; remove the random effects of {frame.random[0].name}."
        )
    spec, options = frame.spec, Options(n_starts=n_starts)

    def frame_with(labels: Iterable[str]) -> Frame:
        return build(spec.with_terms(labels), data, weights=weights, offset=offset, rows=frame.rows)

    X, terms, margins = searchable(spec, frame.X, lambda labels: ((part := frame_with(labels)).spec, part.X))
    scope = _scope(terms, margins, start, direction, criterion, keep)
    inputs = inputs_of(frame, check_likelihood(family, link), X=X)
    if inputs.batched:
        raise ValueError("A link parameter has several values: use fit_stepwise() for a batch.")
    found = _search(Problem.of(inputs, options), scope, max_steps, prune)
    fit = Estimates.of(
        from_frame(frame_with(np.array(scope.labels)[found.selected[0]]), family, link, options)
    )
    return StepwiseFit(warn(fit), history_of(found.steps, scope, inputs, False))


def searchable(
    spec: Spec, X: np.ndarray, design_of: Callable[[list[str]], tuple[Spec, np.ndarray]]
) -> tuple[np.ndarray, dict[str, Sequence[int]], np.ndarray]:
    """Columns whose meaning does not depend on which terms are in the model, each term's, and the margins.

    A factor's coding can lean on an unrelated term, as b does on a in `y ~ 0 + a + b`. Such a term takes the
    columns that it has beside its margins alone, from what `design_of` makes of those terms.
    """
    crossed = [term.variables for term in spec.terms]
    known, margins = {*crossed, *[frozenset()] * spec.has_intercept}, _margins(crossed)
    blocks, columns, width = [X[..., : int(spec.has_intercept)]], {}, int(spec.has_intercept)
    for term, needs in zip(spec.terms, margins, strict=True):
        own, source = term, X
        if any(
            not isinstance(spec.codings[v], int) and term.variables - {v} not in known for v in term.variables
        ):
            alone, source = design_of([term.label, *(spec.terms[k].label for k in np.flatnonzero(needs))])
            own = alone.terms[-1]
        blocks.append(source[..., own.columns])
        columns[term.label] = range(width, width := width + len(own.columns))
    return np.concatenate(blocks, -1), columns, margins  # type: ignore[return-value]


def _margins(crossed: Sequence[frozenset[str]]) -> np.ndarray:
    """For each term, given as its variables, the terms that it contains."""
    margins = np.zeros((len(crossed),) * 2, bool)
    for at, variables in enumerate(crossed):
        if len(variables) > 1:
            margins[at] = [other < variables for other in crossed]
    return margins


@takes_executor
def fit_stepwise(
    X: Any,
    y: Any,
    family: str | Family = "binomial",
    link: LinkLike | None = None,
    *,
    terms: Mapping[str, Sequence[int]] | None = None,
    start: str | Iterable[str] | None = None,
    direction: str = "both",
    criterion: str = "aic",
    keep: str | Iterable[str] = (),
    weights: Any = None,
    offset: Any = None,
    trials: Any = None,
    max_steps: int | None = None,
    n_starts: int | None = None,
    prune: bool = True,
    executor: Executor | None = None,
) -> Selections:
    """`stepwise` on arrays. X holds its own intercept column; any array may have a leading batch axis.

    `terms` names groups of columns that move together, where "a:b" needs "a" and "b" if they are terms too.
    A column of no term is in every model. By default each column but the intercept is a term, named as in
    `fit_glm`. A row of weight 0 is left out, so `weights` (B, n) can mark each split's training rows.
    """
    vectors = {"y": y, "weights": weights, "offset": offset, "trials": trials}
    matrix, rows = read_matrix(X, vectors)
    inputs = matched_inputs(check_likelihood(family, link), matrix, rows, vectors).owned()
    columns = column_names(X, inputs.p)
    terms = _default_terms(inputs, columns) if terms is None else _checked_terms(terms, inputs.p)
    scope = _scope(
        terms, _margins([frozenset(label.split(":")) for label in terms]), start, direction, criterion, keep
    )
    problem = Problem.of(inputs, Options(n_starts=n_starts))
    selections = Selections.of(problem, columns, scope, _search(problem, scope, max_steps, prune))
    warn(selections.fits)
    return selections


def _search(problem: Problem, scope: TermScope, max_steps: int | None, prune: bool) -> SearchOutcome:
    if max_steps is not None:
        require_count("max_steps", max_steps, 0)
    found = search(problem, scope, max_steps, prune)
    if found.unsure.any():
        where = f" in {found.unsure.sum()} of {len(found.unsure)} searches" * problem.inputs.batched
        messages.warn_caller(f"Some candidate models did not converge{where}, and were passed over.")
    return found


def _default_terms(inputs: Inputs, columns: tuple[str, ...]) -> dict[str, Sequence[int]]:
    if len(set(columns)) < len(columns):
        raise ValueError("X has two columns of the same name.")
    low, high = inputs.X.min((0, 1)), inputs.X.max((0, 1))
    intercept = np.flatnonzero((low == high) & (low != 0))[:1]
    return {name: [j] for j, name in enumerate(columns) if j not in intercept}


def _checked_terms(terms: Any, p: int) -> dict[str, Sequence[int]]:
    if not isinstance(terms, Mapping):
        raise ValueError("terms must map each term's name to its columns' positions, as in {'site': [3, 4]}.")
    checked, free = {}, set(range(p))
    for name, given in terms.items():
        columns = np.ravel(given)
        if columns.dtype.kind not in "iu" or len(free.intersection(columns)) < max(len(columns), 1):
            raise ValueError(f"The term {name} needs columns of its own, from 0 to {p - 1}, not {given!r}.")
        free.difference_update(columns)
        checked[str(name)] = columns.tolist()
    return checked


def _scope(
    terms: Mapping[str, Sequence[int]],
    margins: np.ndarray,
    start: Any,
    direction: str,
    criterion: str,
    keep: Any,
) -> TermScope:
    labels = tuple(terms)
    require_choice("direction", direction, "both", "forward", "backward")
    require_choice("criterion", str(criterion).lower(), *CRITERIA)

    def with_margins(names: Any, argument: str) -> np.ndarray:
        """The named terms and all that they need. The parts of an interaction may come in any order."""
        places = {frozenset(label.split(":")): at for at, label in enumerate(labels)}
        chosen = np.zeros(len(labels), bool)
        for name in [names] if isinstance(names, str) or np.isscalar(names) else names:
            if (at := places.get(frozenset(str(name).split(":")))) is None:
                raise ValueError(
                    f"{argument} names {name!r}, which is not a term; they are {listing(labels, 12)}."
                )
            chosen[at] = True
        return chosen | margins[chosen].any(0)

    start = ("full" if direction == "backward" else "null") if start is None else start
    if isinstance(start, str) and start in ("null", "full"):
        if (start, direction) in (("null", "backward"), ("full", "forward")):
            raise ValueError(f"A {direction} search has nowhere to go from start={start!r}.")
        start = labels if start == "full" else ()
    forced = with_margins(keep, "keep")
    first = with_margins(start, "start") | forced
    return TermScope(labels, list(terms.values()), margins, forced, first, direction, criterion.lower())
