"""Fits of many tables, in which a coefficient's name means the same for every one."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from ..design import SharedCoding, Spec
from ..design.formula import read_formula
from ..design.levels import common_levels
from ..design.syntax import Node
from ..models.estimability import alike
from ..models.fit import Fit

_SPARE_LEVELS = 20


def coding_of(spec: Spec) -> SharedCoding:
    """All that one model learnt of its predictors."""
    levels = {label: coding for label, coding in spec.codings.items() if not isinstance(coding, int)}
    return SharedCoding(levels, spec.learned)


def with_levels(
    coding: SharedCoding, formula: str, factors: Sequence[Node], tables: Sequence[Any], whole: bool
) -> SharedCoding:
    """With the levels that these `factors` have over all the `tables`, or unless `whole` just the first."""
    response = read_formula(formula).response.text
    levels, learned, labels = dict(coding.levels), dict(coding.learned), coding.response_labels
    for node in factors:
        found = common_levels(node, tables)
        if node.text == response:
            labels = found if len(found) == 2 else None
        elif len(found) > 1:
            # Labels that change from table to table, such as identifiers, would only add empty columns.
            few = whole and len(found) <= 2 * len(common_levels(node, tables[:1])) + _SPARE_LEVELS
            levels[node.text] = found if few else found[:1]
            learned |= {part.text: () for part in node.walk() if part.calls("relevel")}
    return SharedCoding(levels, learned, labels)


def with_same_meaning(fit: Fit, absent: Collection[str] = ()) -> Fit:
    """NaN for each coefficient that takes on an aliased column's share, unless that column is `absent`.

    Without the reference level, say, the last level's column is aliased and the others are measured from it.
    The `absent` columns are those that no table has, so that their loss changes no meaning.
    """
    aliased = fit.solution.aliased
    lost = aliased & np.array([name not in absent for name in fit.columns], bool)
    if not lost.any():
        return fit
    undetermined = fit.solution.undetermined.copy()
    for members, own in alike(fit.estimability):
        if own is not None:
            moved = own.aliased.components(np.eye(len(fit.columns)))
            first = members[0]
            undetermined[members] |= moved[:, lost[first, aliased[first]]].any(1) & ~aliased[first]
    return replace(fit, solution=fit.solution._replace(undetermined=undetermined))
