"""Each model's true values, and which of its parameters really estimate those."""

from collections.abc import Mapping, Sequence
from itertools import compress
from typing import NamedTuple

import numpy as np

from ... import covariance
from ...design import Spec
from ...design.matrix import INTERCEPT
from ...inference import nesting, targets
from ...model.description import Description, Group
from .analysis import Analysis
from .samples import Sample, parsed
from .truth import TrueModel, outcome_of


class Truths(NamedTuple):
    values: dict[str, dict[str, float]]  # by model and term; NaN where unknown
    off_scale: dict[str, list[str]]  # by model: the terms that measure something other than their value


def truths_of(
    analyses: Mapping[str, Analysis],
    first: Sequence[Sample],
    true: TrueModel | None,
    for_all: dict[str, float],
    by_model: dict[str, dict[str, float]],
    link: str,
) -> Truths:
    """Each model's true values, from the `true` model and from those stated `for_all` or `by_model`.

    `first` are some replicates. Where a function generates them, `true` is None, and what is stated for all
    holds under the study's own `link`.
    """
    models = {name: analysis.template(first) for name, analysis in analyses.items()}
    several_links = len({model.likelihood.link.name for model in models.values()}) > 1
    truths = Truths({}, {})
    for name, model in models.items():
        kept = analyses[name].kept(model)
        if not kept:
            raise ValueError(f"The model {name!r} has none of the terms: it has {targets.names(model)}.")
        if unknown := set(by_model[name]) - set(targets.names(model)):
            raise ValueError(
                f"The model {name!r} has no term {min(unknown)!r}: it has {targets.names(model)}."
            )
        values = _implied(model, true) if true else {}
        values |= for_all | by_model[name]
        off = set()
        if true:
            off = _off_scale(model, true) - set(for_all)
        elif several_links and model.likelihood.link.name != link and not model.likelihood.link.free:
            off = set(for_all)  # one truth cannot hold under several links
        off -= set(by_model[name])
        truths.values[name] = {term: float(values.get(term, np.nan)) for term in kept}
        truths.off_scale[name] = [term for term in kept if term in off and term in values]
    wanted = set(for_all).union(*(analysis.only or () for analysis in analyses.values()))
    known = {term for model in models.values() for term in targets.names(model)}
    if unknown := wanted - known:
        raise ValueError(f"No model has the term {min(unknown)!r}. They have {sorted(known)}.")
    return truths


def _implied(model: Description, true: TrueModel) -> dict[str, float]:
    """The true values by name. In a model with all the true terms, any further coefficient or SD is zero."""
    values = true.values
    if not set(true.model.columns) <= set(model.columns):
        return values
    sds = [name for name in targets.names(model) if name.startswith("sd(")]
    if not {name for name in values if name.startswith("sd(")} <= set(sds):
        sds = []
    return dict.fromkeys([*model.columns, *sds], 0.0) | values


def _off_scale(model: Description, true: TrueModel) -> set[str]:
    """The parameters of `model` that measure something else, so that no bias or coverage follows."""
    assert model.spec is not None
    every = set(targets.names(model))
    same_outcome = outcome_of(parsed(model.spec).response).text == outcome_of(parsed(true.spec).response).text
    if not (same_outcome and _can_have_link(model, true)):
        return every
    off = _recoded(model.spec, true.spec)
    true_link = true.model.likelihood.link.name
    if model.likelihood.link.name != true_link:
        off |= {parameter.name for parameter in model.likelihood.link.free}
    # A user's family is the true one if its density is, whatever its name, starts and sampler.
    family = model.likelihood.family
    true_family = true.model.likelihood.family
    if family != true_family and family.log_density != true_family.log_density:
        off |= {extra.name for extra in family.extras}

    # Without some random effects a model describes the average over them, and not a typical group.
    omitted = _omitted_effects(model, true)
    if omitted:
        off |= every - set(model.columns)
    if omitted and true_link != "identity":
        # Under the log link, averaging over an intercept only scales every mean.
        shifts_only = true_link == "log" and omitted == {INTERCEPT} and model.has_intercept
        off |= {INTERCEPT} if shifts_only else every
    return off


def _can_have_link(model: Description, true: TrueModel) -> bool:
    """Whether the model's link is the true one, or becomes it at some value of its parameters."""
    link = model.likelihood.link
    true_link = true.model.likelihood.link
    if all(each.shape is not None and not each.parameters for each in (link, true_link)):
        return link.name == true_link.name
    if link.inverse == true_link.inverse and not link.values and any(p.is_array for p in link.parameters):
        return True  # which a search over so many numbers might not find
    return nesting.matching_link_values(true.model.likelihood, true.truth.extra, model.likelihood) is not None


def _recoded(model: Spec, true: Spec) -> set[str]:
    """Columns of a term that has other columns in the true model, as the cell means of 0 + arm have."""
    true_terms = {term.variables: {true.columns[j] for j in term.columns} for term in true.terms}
    off: set[str] = set()
    for term in model.terms:
        own = {model.columns[j] for j in term.columns}
        if true_terms.get(term.variables, own) != own:
            off |= own
    return off


def _omitted_effects(model: Description, true: TrueModel) -> set[str]:
    """The true random effects that vary, and that the model has neither as random nor as fixed ones."""
    assert model.spec is not None
    present = {(frozenset([name]), INTERCEPT) for name, levels in model.spec.predictors if levels}
    present |= {_effect(group, effect) for group in model.groups for effect in group.effects}
    omitted = set()
    for group, root in zip(true.model.groups, true.truth.roots, strict=True):
        varying = compress(group.effects, covariance.sds(root)[0] > 0)
        omitted |= {effect for effect in varying if _effect(group, effect) not in present}
    return omitted


def _effect(group: Group, effect: str) -> tuple[frozenset[str], str]:
    """A key that is the same for (1 | a:b) and (1 | b:a)."""
    return frozenset(group.name.split(":")), effect
