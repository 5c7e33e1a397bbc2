"""How stepwise selections are stored: the chosen fits, and how the search reached them."""

from collections.abc import Callable, Iterator

import numpy as np
import pandas as pd

from ...io.storage import fits, rows
from ...io.storage.kinds import Value, distinct, flags, list_of, maybe, numbers, texts, wholes
from ...io.storage.schema import Field, Parts, Schema, record, require
from .scope import CRITERIA, TermScope
from .search import SearchOutcome, Steps

_HISTORY = (
    Field("history.action", texts("steps", ("start", "add", "drop")).to(np.array)),
    Field("history.term", texts("steps").to(lambda terms: np.array(terms, object))),
    Field("history.n_parameters", wholes("steps", least=-1)),
    Field("history.criterion", texts(among=CRITERIA), "criterion", lambda parts: parts.history.columns[-1]),
    Field("history.value", numbers("steps"), "values", lambda parts: parts.history.iloc[:, -1]),
)
_TERM = record(
    Field("name", texts()),
    Field("columns", wholes("_", below="p").to(np.ndarray.tolist)),
    Field("needs", texts("_")),
    Field("kept", flags()),
    Field("start", flags()),
)


def _terms(parts: Parts) -> Iterator[Parts]:
    scope = parts.scope
    for k, name in enumerate(scope.labels):
        needs = np.array(scope.labels, object)[scope.margins[k]]
        yield Parts(
            name=name, columns=scope.columns[k], needs=needs, kept=scope.forced[k], start=scope.start[k]
        )


_SEARCH = (
    Field("history.member", wholes("steps", below="B"), derive=lambda parts: parts.search.steps.member),
    Field("search.terms", list_of(_TERM, "terms"), "terms", _terms),
    Field("search.direction", texts(among=("both", "forward", "backward")), "scope.direction"),
    Field("search.selected", flags("B terms")),
    Field("search.passed_over", flags("B"), "search.unsure"),
    Field("search.rows", maybe(rows.ROWS), "inputs"),
)


def _fit_parts(fit: Value, with_rows: bool) -> Parts:
    return fits.parts(fit._estimates, with_rows, history=fit.history)


def _build_fit(cls: Callable[..., Value], found: Parts) -> Value:
    history = {"step": np.arange(len(found.values)), **vars(found.history), found.criterion: found.values}
    return cls(fits.build(found), pd.DataFrame(history))


def _selections_parts(chosen: Value, with_rows: bool) -> Parts:
    inputs = Parts(inputs=chosen.training, frame=None) if with_rows else None
    search = {"history": chosen.history, "scope": chosen.scope, "search": chosen.search, "inputs": inputs}
    return fits.parts(chosen.fits, False, **search)


def _build_selections(cls: Callable[..., Value], found: Parts) -> Value:
    fit = fits.build(found)
    scope = _scope(found)
    history = found.history
    term = pd.Index(scope.labels).get_indexer(history.term)
    started = history.action == "start"
    require("history.term", started | (term >= 0), "name a term")
    rank = history.n_parameters - len(fit.likelihood.extras)
    steps = Steps(history.member, np.where(started, -1, term), history.action == "add", rank, found.values)
    inputs = found.inputs and rows.build(found.inputs, fit.likelihood, None, [], found.members)[0]
    return cls(fit, inputs, scope, SearchOutcome(**vars(found.search), steps=steps))


def _scope(found: Parts) -> TermScope:
    terms = found.terms
    labels = tuple(term.name for term in terms)
    require("search.terms", distinct(labels) and len(labels) <= len(found.model.columns), "be distinct")
    require("search.terms", all({*term.needs} <= {*labels} for term in terms), "need only one another")
    margins = np.array([np.isin(labels, term.needs) for term in terms], bool).reshape(len(terms), len(terms))
    forced = np.array([term.kept for term in terms], bool)
    start = np.array([term.start for term in terms], bool)
    columns = [term.columns for term in terms]
    return TermScope(labels, columns, margins, forced, start, found.scope.direction, found.criterion)


STEPWISE = Schema("stepwise", record(*fits.FIELDS, *_HISTORY), _fit_parts, _build_fit)
SELECTIONS = Schema(
    "selections", record(*fits.FIELDS, *_HISTORY, *_SEARCH), _selections_parts, _build_selections
)
