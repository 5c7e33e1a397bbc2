"""Stepwise selections: the chosen fits, and how the search reached them."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from ...io.storage import fits, rows
from ...io.storage.values import Entry, listed
from ...links import LinkLike
from .result import Selections, StepwiseFit
from .search import CRITERIA, SearchOutcome, Steps, TermScope

_ACTIONS = ("start", "add", "drop")


def _history_to_json(history: pd.DataFrame) -> dict[str, Any]:
    *names, criterion = history.columns
    stored = {name: history[name].tolist() for name in names if name != "step"}
    return stored | {"criterion": criterion, "value": listed(history[criterion])}


def fit_to_json(fit: StepwiseFit, with_rows: bool) -> dict[str, Any]:
    return fits.to_json(fit._estimates, with_rows) | {"history": _history_to_json(fit.history)}


def fit_from_json(stored: Entry, link: LinkLike | None) -> StepwiseFit:
    fit, entry = fits.from_json(stored, link), stored["history"]
    actions = np.array(_ACTIONS)[entry["action"].choices(_ACTIONS)]
    history = {
        "step": np.arange(len(actions)),
        "action": actions,
        "term": np.array(entry["term"].texts(len(actions)), object),
        "n_parameters": entry["n_parameters"].wholes(len(actions), least=-1),
        entry["criterion"].choice(CRITERIA): entry["value"].numbers(len(actions)),
    }
    return StepwiseFit(fit, pd.DataFrame(history))


def selections_to_json(found: Selections, with_rows: bool) -> dict[str, Any]:
    scope, labels = found.scope, np.array(found.terms, object)
    terms = [
        {"name": name, "columns": listed(columns), "needs": list(labels[needs]), "kept": kept, "start": start}
        for name, columns, needs, kept, start in zip(
            labels, scope.columns, scope.margins, scope.forced.tolist(), scope.start.tolist(), strict=True
        )
    ]
    search = {
        "terms": terms,
        "direction": scope.direction,
        "selected": listed(found.search.selected),
        "passed_over": listed(found.search.unsure),
        "rows": rows.to_json(found.training) if with_rows else None,
    }
    history = _history_to_json(found.history) | {"member": listed(found.search.steps.member)}
    return fits.to_json(found.fits, False) | {"search": search, "history": history}


def selections_from_json(stored: Entry, link: LinkLike | None) -> Selections:
    fit, entry, history = fits.from_json(stored, link), stored["search"], stored["history"]
    size, p, inputs = fit.size, len(fit.columns), None
    scope = _scope(entry, history["criterion"].choice(CRITERIA), p)
    member = history["member"].wholes(None, below=size)
    actions = history["action"].choices(_ACTIONS, len(member))
    steps = Steps(
        member,
        np.where(actions == 0, -1, history["term"].choices([*scope.labels, ""], len(member))),
        actions == 1,
        history["n_parameters"].wholes(len(member), least=-1) - len(fit.likelihood.extras),
        history["value"].numbers(len(member)),
    )
    search = SearchOutcome(
        entry["selected"].flags(size, len(scope.labels)), steps, entry["passed_over"].flags(size)
    )
    if entry["rows"]:
        inputs = replace(
            rows.from_json(entry["rows"], fit.likelihood, None, [], size, p)[0], batched=fit.batched
        )
    return Selections(fit, inputs, scope, search)


def _scope(entry: Entry, criterion: str, p: int) -> TermScope:
    terms = entry["terms"].entries()
    labels = tuple(term["name"].text() for term in terms)
    entry["terms"].require(len(set(labels)) == len(labels) <= p, "be distinct")
    margins = np.zeros((len(terms),) * 2, bool)
    for row, term in zip(margins, terms, strict=True):
        row[term["needs"].choices(labels)] = True
    forced, start = (np.array([term[name].flag() for term in terms], bool) for name in ("kept", "start"))
    columns = [term["columns"].wholes(None, below=p).tolist() for term in terms]
    direction = entry["direction"].choice(("both", "forward", "backward"))
    return TermScope(labels, columns, margins, forced, start, direction, criterion)
