"""What a fit learnt of its training rows, which it needs once they are gone: the entries of `Fit.known`."""

from typing import Any

import numpy as np

from ..fit import Fit
from ..prediction.predictions import aliasing
from .effects import Effects
from .values import Entry, listed

_FLAGS = ("has_offset", "has_trials", "has_intercept")


def to_json(fit: Fit) -> dict[str, Any]:
    def measured(name: str, cheap: bool = True) -> Any:
        there = name in fit.known or (fit.problem is not None and cheap)
        return listed(np.atleast_1d(getattr(fit, name))) if there else None

    relations = None if fit.batched else aliasing(fit)
    return {name: getattr(fit, name) for name in _FLAGS} | {
        "n_dropped": int(fit.n_dropped),
        "df": listed(fit.degrees),
        "deviance": measured("deviance"),
        "null_deviance": measured("null_deviance", cheap=not fit.groups),  # it would compile a GLM
        "aliasing": relations and {"relation": listed(relations[0]), "slack": listed(relations[1])},
    }


def from_json(stored: Entry, factors: list[Effects], size: int, p: int) -> dict[str, Any]:
    entry, names = stored["training"], [f.group.name for f in factors]
    known: dict[str, Any] = {name: entry[name].flag() for name in _FLAGS}
    known |= {"n_dropped": entry["n_dropped"].whole(), "df": entry["df"].numbers(size, p)}
    known |= {name: entry[name].numbers(size) for name in ("deviance", "null_deviance") if entry[name]}
    if entry["aliasing"]:
        dropped = int(stored["aliased"].flags(1, p).sum())
        known["aliasing"] = tuple(
            entry["aliasing"][n].numbers(p - dropped, dropped) for n in ("relation", "slack")
        )
    integrated = stored["fitting"]["integrated"]
    known["integrated"] = tuple(names[k] for k in integrated.choices(names))
    integrated.require(bool(known["integrated"]) == bool(names), "name a factor")
    sds = [factor["mode_sds"] for factor in stored["random"].entries()]
    if any(sds):
        shapes = ((1, len(f.group.levels), len(f.group.effects)) for f in factors)
        known["mode_sds"] = [sd.numbers(*shape) for sd, shape in zip(sds, shapes, strict=True)]
    return known
