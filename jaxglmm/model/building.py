"""From a user's formula and table, or arrays, to a checked model."""

from collections.abc import Mapping

from ..design import Frame, SharedCoding, build
from ..design.shared import UNSHARED
from ..families import Family
from ..links import LinkLike
from . import limits
from .checks import column_names
from .description import Description, Group
from .grouping import by_argument, check_factors, listed_groups
from .inputs import check_likelihood, inputs_of, matched_inputs, read_matrix
from .options import Options
from .problem import Problem


def frame_of(
    formula: str, data: object, weights: object, offset: object, shared: SharedCoding = UNSHARED
) -> Frame:
    """The table's arrays, unless they would be too large to fit."""
    return build(formula, data, weights=weights, offset=offset, check=limits.check_design, shared=shared)


def from_frame(
    frame: Frame, family: str | Family, link: LinkLike | None, options: Options, **arrays: object
) -> Description:
    """The model of a table's arrays, with any of `check_inputs`' `arrays` in place of its own."""
    inputs = inputs_of(frame, check_likelihood(family, link), **arrays)
    return Description.of_frame(Problem.of(inputs, options), frame)


def from_arrays(
    X: object,
    vectors: Mapping[str, object],
    groups: object,
    Z: object,
    correlated: bool,
    family: str | Family,
    link: LinkLike | None,
    options: Options,
) -> Description:
    """`vectors` are y, weights, offset and trials. Without `groups` it is a GLM."""
    if groups is None and Z is not None:
        raise ValueError("Z holds the covariates of random effects, so it needs groups too.")
    given = [] if groups is None else listed_groups(groups, Z)
    matrix, rows = read_matrix(X, {**vectors, **by_argument(given)})
    factors, levels = check_factors(given, rows, correlated)
    inputs = matched_inputs(check_likelihood(family, link), matrix, rows, vectors, factors).owned()
    if factors:
        limits.check_arrays(inputs)  # laying them out can already be slow
    labels = tuple(
        Group(factor.name, own, column_names(each.Z, factor.width, "z"))
        for each, factor, own in zip(given, factors, levels, strict=True)
    )
    return Description.of(Problem.of(inputs, options), column_names(X, inputs.p), labels)
