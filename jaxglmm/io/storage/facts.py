"""What a fit learnt of its training rows, which it needs once they are gone."""

from typing import Any

import numpy as np

from ...core.small_sample import Adjustment
from ...fitting.estimability import Directions, Estimability, alike
from ...inference import degrees, residuals
from ...inference.estimates import Computed, Estimates
from ...model.description import RowFacts
from .effects import Effects
from .values import Entry, listed

_FLAGS = ("has_offset", "has_trials", "has_weights", "has_intercept")


def to_json(fit: Estimates) -> dict[str, Any]:
    has_rows = fit.model.problem is not None
    computed = fit.computed
    adjustment = computed.adjustment or degrees.adjustment(fit)
    wants_null = has_rows and not fit.groups  # a mixed model's would compile a GLM
    return {name: getattr(fit.model, name) for name in _FLAGS} | {
        "few_groups": bool(degrees.few_groups(fit).all()),
        "n_dropped": int(fit.model.n_dropped),
        "df": listed(computed.df),
        "adjustment": adjustment and {name: listed(part) for name, part in adjustment._asdict().items()},
        "deviance": listed(residuals.deviance(fit) if has_rows else computed.deviance),
        "null_deviance": listed(residuals.null_deviance(fit) if wants_null else computed.null_deviance),
        "overdispersion": None if fit.batched else residuals.gross_overdispersion(fit),
        "estimability": _estimability_to_json(fit.estimability) if fit.knows_estimability else None,
    }


def _estimability_to_json(by_member: np.ndarray) -> list[dict[str, Any]]:
    return [
        {
            "members": listed(members),
            "aliased": directions_to_json(own.aliased),
            "separating": directions_to_json(own.separating),
            "heading": listed(own.heading),
            # A wall is a training row. More of them than dimensions would give the rows away.
            "walls": listed(own.walls)
            if own.walls is not None and len(own.walls) <= len(own.heading)
            else None,
        }
        for members, own in alike(by_member)
        if own is not None
    ]


def directions_to_json(directions: Directions) -> dict[str, Any]:
    return {name: listed(part) for name, part in directions._asdict().items()}


def from_json(stored: Entry, factors: list[Effects], size: int, p: int) -> tuple[RowFacts, Computed]:
    entry, names = stored["training"], [f.group.name for f in factors]
    known: dict[str, Any] = {name: entry[name].flag() for name in (*_FLAGS, "few_groups")}
    known["few_groups"] = np.full(size, known["few_groups"])
    known["n_dropped"] = entry["n_dropped"].whole()
    known |= {name: entry[name].numbers(size) for name in ("deviance", "null_deviance") if entry[name]}
    if entry["overdispersion"]:
        known["overdispersion"] = float(entry["overdispersion"].finite())
    if entry["df"]:
        known["df"] = entry["df"].numbers(size, p)
    if entry["adjustment"]:
        known["adjustment"] = _adjustment(entry["adjustment"], size, p)
    if entry["estimability"]:
        known["estimability"] = _estimability(entry["estimability"], size, p)
    integrated = stored["fitting"]["integrated"]
    known["integrated"] = tuple(names[k] for k in integrated.choices(names))
    integrated.require(bool(known["integrated"]) == bool(names), "name a factor")
    sds = [factor["mode_sds"] for factor in stored["random"].entries()]
    if any(sds):
        shapes = ((1, len(f.group.levels), len(f.group.effects)) for f in factors)
        known["mode_sds"] = [sd.numbers(*shape) for sd, shape in zip(sds, shapes, strict=True)]
    facts = RowFacts(**{name: known.pop(name) for name in RowFacts._fields})
    return facts, Computed(**known)


def _adjustment(entry: Entry, size: int, p: int) -> Adjustment:
    covariance, corrected, anchor = (entry[name].numbers(size, p, p) for name in Adjustment._fields[:3])
    slopes = entry["slopes"].numbers(size, None, p, p)
    spread = entry["spread"].numbers(size, slopes.shape[1], slopes.shape[1])
    return Adjustment(covariance, corrected, anchor, slopes, spread)


def _estimability(stored: Entry, size: int, p: int) -> np.ndarray:
    by_member = np.full(size, None)
    for entry in stored.entries():
        heading = entry["heading"].finite(None)
        walls = entry["walls"].finite(None, len(heading)) if entry["walls"] else None
        aliased = _directions(entry["aliased"], p, None)
        separating = _directions(entry["separating"], p, len(heading))
        by_member[entry["members"].wholes(None, below=size)] = Estimability(
            aliased, separating, heading, walls
        )
    return by_member


def _directions(entry: Entry, p: int, count: int | None) -> Directions:
    vectors = entry["vectors"].finite(p, count)
    return Directions(vectors, entry["slack"].finite(*vectors.shape))
