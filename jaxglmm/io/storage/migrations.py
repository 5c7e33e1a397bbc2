"""Files of earlier format versions, brought up to the current one before they are read."""

from typing import Any

import numpy as np

from ...fitting.estimability import Directions, from_relation
from ...fitting.separation import UNPINNED
from ...inference.degrees import FEW_LEVELS
from .facts import directions_to_json
from .values import Entry, listed


def upgraded(stored: Entry) -> Entry:
    """The same result in the current format."""
    if stored["version"].whole(1) == 1:
        stored = Entry(stored.value | _from_version_1(stored))
    return stored


def _from_version_1(stored: Entry) -> dict[str, Any]:
    stored["link"].require(type(stored["link"].value) is dict, "be an object")
    changes: dict[str, Any] = {"link": stored["link"].value | {"uncertainty": None}}
    if stored["kind"].value == "lasso":
        return changes | {"n_dropped": 0}
    changes["rows"] = _rows_from_version_1(stored["rows"])
    if stored["kind"].value == "selections":
        rows = _rows_from_version_1(stored["search"]["rows"])
        changes["search"] = stored["search"].value | {"rows": rows}
    direction = stored["separating_direction"].finite(None, None)
    return changes | {
        "undetermined": listed(direction == UNPINNED),
        "redundant_variances": [0] * len(direction),
        "training": _training_from_version_1(stored, direction),
    }


def _rows_from_version_1(rows: Entry) -> dict[str, Any] | None:
    """Only a table's rows had labels."""
    if not rows:
        return None
    rows.require(type(rows.value) is dict, "be an object")
    return {"labels": None, "labelled": True} | rows.value


def _training_from_version_1(stored: Entry, direction: np.ndarray) -> dict[str, Any]:
    """Without its rows, such a mixed model keeps the degrees of freedom that it was saved with."""
    training, factors = stored["training"], stored["random"].entries()
    by_t = bool(factors) and np.isfinite(training["df"].numbers(*direction.shape)).any()
    estimability = None
    if training["aliasing"] and not direction.any():
        aliased = stored["aliased"].flags(1, direction.shape[1])[0]
        shape = int((~aliased).sum()), int(aliased.sum())
        relation, slack = (training["aliasing"][name].finite(*shape) for name in ("relation", "slack"))
        own = {
            "members": [0],
            "aliased": directions_to_json(from_relation(aliased, relation, slack)),
            "separating": directions_to_json(Directions(*np.zeros((2, len(aliased), 0)))),
            "heading": [],
            "walls": [],
        }
        estimability = [own]
    return training.value | {
        "df": training["df"].value if by_t else None,
        "few_groups": any(len(factor["levels"].entries()) < FEW_LEVELS for factor in factors),
        "has_weights": False,
        "adjustment": None,
        "overdispersion": None,
        "estimability": estimability,
    }
