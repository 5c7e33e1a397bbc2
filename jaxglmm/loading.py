"""Which writer and reader serve each kind of result."""

from typing import Any

from .io.storage import fits, migrations
from .io.storage.values import Entry
from .links import LinkLike
from .results.fit import Fit
from .selection.lasso import stored as paths
from .selection.lasso.result import LassoFit
from .selection.stepwise import stored as searches
from .selection.stepwise.result import Selections, StepwiseFit

_KINDS: dict[str, tuple[type, Any, Any]] = {  # a subclass before its parent
    "stepwise": (StepwiseFit, searches.fit_to_json, searches.fit_from_json),
    "fit": (
        Fit,
        lambda fit, rows: fits.to_json(fit._estimates, rows),
        lambda *args: Fit(fits.from_json(*args)),
    ),
    "selections": (Selections, searches.selections_to_json, searches.selections_from_json),
    "lasso": (LassoFit, paths.to_json, paths.from_json),
}


def to_json(result: Any, with_rows: bool) -> dict[str, Any]:
    kind = next(kind for kind, (of_type, _, _) in _KINDS.items() if isinstance(result, of_type))
    return {"kind": kind} | _KINDS[kind][1](result, with_rows)


def from_json(stored: Entry, link: LinkLike | None) -> Any:
    stored = migrations.upgraded(stored)
    return _KINDS[stored["kind"].choice(_KINDS)][2](stored, link)
