"""Fits of many tables, in which a coefficient's name means the same for every one."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace

import numpy as np

from ...design import SharedCoding, Spec
from ...design.formula import read_formula
from ...design.levels import common_levels, factors_in, trusted_relevels
from ...design.syntax import Node
from ...design.table import TableLike
from ...fitting.estimability import alike
from ...inference.estimates import Estimates
from .problems import FittedMembers, FrameOf, Recipe, fit_each

_SPARE_LEVELS = 20


def coding_of(spec: Spec) -> SharedCoding:
    """All that one model learnt of its predictors."""
    levels = {label: coding for label, coding in spec.codings.items() if not isinstance(coding, int)}
    return SharedCoding(levels, spec.learned)


def with_levels(
    coding: SharedCoding, formula: str, factors: Sequence[Node], tables: Sequence[TableLike], whole: bool
) -> SharedCoding:
    """With the levels that these `factors` have over all the `tables`, or unless `whole` just the first."""
    response = read_formula(formula).response.text
    levels = dict(coding.levels)
    learned = dict(coding.learned)
    labels = coding.response_labels
    for node in factors:
        found = common_levels(node, tables)
        if node.text == response:
            labels = found if len(found) == 2 else None
        elif len(found) > 1:
            # Labels that change from table to table, such as identifiers, would only add empty columns.
            few = whole and len(found) <= 2 * len(common_levels(node, tables[:1])) + _SPARE_LEVELS
            levels[node.text] = found if few else found[:1]
            learned |= trusted_relevels(node)
    return SharedCoding(levels, learned, labels)


def with_one_coding(
    recipe: Recipe, parts: list[FittedMembers], frame_of: FrameOf | None
) -> list[FittedMembers]:
    """Members learn their own levels, so refit the few whose reference level is not the common one."""
    frames = {at: fit.model.frame for at, (_, fit) in enumerate(parts) if isinstance(fit, Estimates)}
    examples = {(*f.spec.codings.values(), f.spec.response_labels): f for f in frames.values() if f}
    if len(examples) < 2:
        return parts
    tables = [frame.data for frame in examples.values()]
    formula = next(iter(examples.values())).spec.formula
    coding = with_levels(recipe.coding, formula, factors_in(formula, tables[0]), tables, whole=False)
    if frame_of is not None:  # each response has labels of its own
        coding = replace(coding, response_labels=None)
    strays = {at: frame for at, frame in frames.items() if frame and not _follows(frame.spec, coding)}
    refits = {}
    for at, frame in strays.items():
        for name in parts[at][0]:
            own = frame_of(name) if frame_of else frame
            refits[name] = replace(recipe, formula=own.spec.formula, coding=coding), own.data
    return [part for at, part in enumerate(parts) if at not in strays] + fit_each(refits)


def _follows(spec: Spec, coding: SharedCoding) -> bool:
    """Whether a model has the common reference levels, and the common label as its success."""
    if spec.response_labels and coding.response_labels == spec.response_labels[::-1]:
        return False
    own = coding_of(spec).levels
    return all(own[label][0] == levels[0] for label, levels in coding.levels.items() if label in own)


def with_same_meaning(fit: Estimates, absent: Collection[str] = ()) -> Estimates:
    """NaN for each coefficient that takes on an aliased column's share, unless that column is `absent`.

    Without the reference level, say, the last level's column is aliased and the others are measured from it.
    The `absent` columns are those that all tables lack alike, so that their loss changes no meaning.
    """
    if not fit.solution.aliased.any():
        return fit
    undetermined = fit.solution.undetermined.copy()
    for members, heirs in _heirs(fit):
        changed = {name for lost, names in heirs.items() if lost not in absent for name in names}
        undetermined[members] |= np.array([name in changed for name in fit.columns], bool)
    return replace(fit, solution=fit.solution._replace(undetermined=undetermined))


def with_one_meaning(parts: list[FittedMembers]) -> list[FittedMembers]:
    """`with_same_meaning` for all. A column is absent if it is aliased alike in every member."""
    fits = [fit for _, fit in parts if isinstance(fit, Estimates)]
    absent = set()
    if fits and all(fit.solution.aliased.any(1).all() for fit in fits):
        each = [set(heirs.items()) for fit in fits for _, heirs in _heirs(fit)]
        absent = {lost for lost, _ in set.intersection(*each)}
    return [
        (own, with_same_meaning(fit, absent) if isinstance(fit, Estimates) else fit) for own, fit in parts
    ]


def _heirs(fit: Estimates) -> Iterator[tuple[np.ndarray, dict[str, frozenset[str]]]]:
    """Members that are aliased alike, and for each aliased column the columns that take on its share."""
    names = np.array(fit.columns)
    for members, own in alike(fit.estimability):
        aliased = fit.solution.aliased[members[0]]
        heirs = {}
        if own is not None:
            moved = (own.aliased.components(np.eye(len(names))) != 0) & ~aliased[:, None]
            heirs = {lost: frozenset(names[moved[:, k]]) for k, lost in enumerate(names[aliased])}
        yield members, heirs
