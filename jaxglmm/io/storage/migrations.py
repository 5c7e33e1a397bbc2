"""Files of earlier format versions, brought up to the current one before they are read."""

from contextlib import suppress

import numpy as np

from ...fitting.estimability import Directions, from_relation
from ...fitting.separation import UNPINNED
from ...inference.degrees import FEW_LEVELS
from ...links import BUILTIN
from . import links
from .facts import directions
from .kinds import Entry, Json, finite, flags, listed, numbers, texts, wholes


def upgraded(stored: Entry) -> Entry:
    """The same result in the current format."""
    version = wholes(least=1).read(stored["version"])
    for changes in (_from_version_1, _from_version_2)[version - 1 :]:
        stored = Entry(stored.fields | changes(stored))
    return stored


def _from_version_2(stored: Entry) -> Json:
    """It had no user's family and no array in a link, and its members shared one `few_groups`."""
    changes = {"family": {"name": stored["family"].value, "custom": None}, "link": _link(stored["link"])}
    if stored["kind"].value == "lasso":
        return changes
    size = len(wholes("_").read(stored["nobs"]))
    training = stored["training"]
    dispersion = stored["log_dispersion" if "log_dispersion" in stored.fields else "dispersion"]
    if stored["kind"].value == "selections":
        changes["search"] = stored["search"].fields | {"rows": _rows(stored["search"]["rows"])}
    return changes | {
        "family_estimates": listed(numbers("_").read(dispersion)[:, None]) if dispersion else [[]] * size,
        "training": training.fields | {"few_groups": [training["few_groups"].value] * size},
        "rows": _rows(stored["rows"]),
    }


def _link(link: Entry) -> Json:
    parameters = []
    for parameter in link["parameters"].entries():
        fixed = listed(finite("_").read(parameter["fixed"])[:, None]) if parameter["fixed"] else None
        start = [parameter["start"].value]
        parameters.append(parameter.fields | {"shapes": None, "start": start, "fixed": fixed})
    changes: Json = {"parameters": parameters}
    name = texts().read(link["name"])
    probes = links.PROBES.read(link["probes"])
    if probes and name in BUILTIN and not parameters:  # a built-in link could be stored by its values
        with suppress(ValueError):
            links.check(BUILTIN[name], probes)
            changes["probes"] = None
    return link.fields | changes


def _rows(rows: Entry) -> Json:
    """The arrays or the table stood beside the responses. In version 1, only a table's rows had labels."""
    if not rows:
        return None
    fields = {"labels": None, "labelled": True} | rows.fields
    return fields | {"arrays": None, "frame": None, "frame" if "table" in fields else "arrays": fields}


def _from_version_1(stored: Entry) -> Json:
    changes: Json = {"link": stored["link"].fields | {"uncertainty": None}}
    if stored["kind"].value == "lasso":
        return changes | {"n_dropped": 0}
    direction = finite("_ _").read(stored["separating_direction"])
    return changes | {
        "undetermined": listed(direction == UNPINNED),
        "redundant_variances": [0] * len(direction),
        "training": _training(stored, direction),
    }


def _training(stored: Entry, direction: np.ndarray) -> Json:
    """Without its rows, such a mixed model keeps the degrees of freedom that it was saved with."""
    training = stored["training"]
    factors = stored["random"].entries()
    by_t = bool(factors) and np.isfinite(numbers("_ _").read(training["df"])).any()
    return training.fields | {
        "df": training["df"].value if by_t else None,
        "few_groups": any(len(factor["levels"].entries()) < FEW_LEVELS for factor in factors),
        "has_weights": False,
        "adjustment": None,
        "overdispersion": None,
        "estimability": [_aliasing(stored)] if training["aliasing"] and not direction.any() else None,
    }


def _aliasing(stored: Entry) -> Json:
    """One fit's estimability, from how its aliased columns follow from the others."""
    (aliased,) = flags("1 _").read(stored["aliased"])
    matrix = finite(f"{(~aliased).sum()} {aliased.sum()}")
    relation, slack = (matrix.read(stored["training"]["aliasing"][name]) for name in ("relation", "slack"))
    return {
        "members": [0],
        "aliased": directions("_").write(from_relation(aliased, relation, slack)),
        "separating": directions("_").write(Directions(*np.zeros((2, len(aliased), 0)))),
        "heading": [],
        "walls": [],
    }
