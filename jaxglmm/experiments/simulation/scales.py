"""Each model's true values, and which of its parameters really estimate those."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ... import covariance
from ...design import Spec
from ...design.matrix import INTERCEPT
from ...inference import nesting, targets
from ...model.description import Description
from .analysis import Analysis
from .samples import parsed
from .scenarios import Scenario
from .truth import TrueModel


class StatedTruths(NamedTuple):
    """The true values that a user gave, by term."""

    for_all: dict[str, Any]
    by_model: dict[str, dict[str, Any]]
    link: str  # the study's own


class Truths(NamedTuple):
    values: dict[str, dict[str, float]]  # by model and term; NaN where unknown
    off_scale: dict[str, list[str]]  # by model: the terms that measure something other than their value


def stated_truth(given: Any, scenario: Scenario) -> dict[str, Any]:
    stated = scenario.value(given, "truth")
    if stated is not None and not isinstance(stated, Mapping | pd.Series):
        raise ValueError("truth must map terms to their true values.")
    return {} if stated is None else dict(stated)


def truths_of(
    analyses: Mapping[str, Analysis],
    templates: Mapping[str, Description],
    true: TrueModel | None,
    stated: StatedTruths,
) -> Truths:
    """`templates` are the models, and `true` is None where a function generates the data."""
    _check_terms(analyses, templates, stated)
    several_links = len({template.likelihood.link.name for template in templates.values()}) > 1
    truths = Truths({}, {})
    for name, template in templates.items():
        values = _implied(template, true) | stated.for_all | stated.by_model[name]
        if true is not None:
            other = _off_scale(template, true) - set(stated.for_all)
        elif (
            several_links
            and template.likelihood.link.name != stated.link
            and not template.likelihood.link.free
        ):
            other = set(stated.for_all)  # one truth cannot hold under several links
        else:
            other = set()
        other -= set(stated.by_model[name])
        kept = analyses[name].kept(template)
        truths.values[name] = {term: float(values.get(term, np.nan)) for term in kept}
        truths.off_scale[name] = [term for term in kept if term in other and term in values]
    return truths


def _check_terms(
    analyses: Mapping[str, Analysis], templates: Mapping[str, Description], stated: StatedTruths
) -> None:
    wanted, known = set(stated.for_all), set[str]()
    for name, template in templates.items():
        own = targets.names(template)
        if not analyses[name].kept(template):
            raise ValueError(f"The model {name!r} has none of the terms: it has {own}.")
        if unknown := set(stated.by_model[name]) - set(own):
            raise ValueError(f"The model {name!r} has no term {min(unknown)!r}: it has {own}.")
        wanted.update(analyses[name].only or ())
        known.update(own)
    if unknown := wanted - known:
        raise ValueError(f"No model has the term {min(unknown)!r}. They have {sorted(known)}.")


def _implied(model: Description, true: TrueModel | None) -> dict[str, float]:
    """By name. In a model that has all the true coefficients, any further coefficient or SD is zero."""
    if true is None:
        return {}
    values = true.values
    if not set(true.model.columns) <= set(model.columns):
        return values
    sds = [name for name in targets.names(model) if name.startswith("sd(")]
    if not {name for name in true.values if name.startswith("sd(")} <= set(sds):
        sds = []
    return dict.fromkeys([*model.columns, *sds], 0.0) | values


def _off_scale(model: Description, true: TrueModel) -> set[str]:
    """The parameters of `model` that measure something else, so that no bias or coverage follows."""
    assert model.spec is not None
    every = set(targets.names(model))
    if _outcome(model.spec) != _outcome(true.spec) or not _can_have_link(model, true):
        return every
    off = _recoded(model.spec, true.spec)
    if model.likelihood.link.name != true.model.likelihood.link.name:
        off |= {p.name for p in model.likelihood.link.free}
    if model.likelihood.family != true.model.likelihood.family:
        off |= {extra.name for extra in model.likelihood.family.extras}

    # Without some random effects a model describes the average over them, and not a typical group.
    omitted = _omitted_effects(model, true)
    if omitted:
        off |= every - set(model.columns)
    if omitted and true.model.likelihood.link.name != "identity":
        # Under the log link, averaging over an intercept only scales every mean.
        shifts_only = (
            true.model.likelihood.link.name == "log" and omitted == {INTERCEPT} and model.has_intercept
        )
        off |= {INTERCEPT} if shifts_only else every
    return off


def _can_have_link(model: Description, true: TrueModel) -> bool:
    """Whether the model's link is the true one, or becomes it at some value of its parameters."""
    mine, theirs = model.likelihood.link, true.model.likelihood.link
    if mine.shape is not None and theirs.shape is not None and not (mine.parameters or theirs.parameters):
        return mine.name == theirs.name
    return nesting.matching_link_values(true.model.likelihood, true.truth.extra, model.likelihood) is not None


def _outcome(spec: Spec) -> str:
    response = parsed(spec).response
    return (response.args[0] if response.calls("cbind") else response).text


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
    present = {
        (frozenset(group.name.split(":")), effect) for group in model.groups for effect in group.effects
    }
    present |= {(frozenset([name]), INTERCEPT) for name, levels in model.spec.predictors if levels}
    return {
        effect
        for group, sds in zip(true.model.groups, map(covariance.sds, true.truth.roots), strict=True)
        for effect, sd in zip(group.effects, sds[0], strict=True)
        if sd > 0 and (frozenset(group.name.split(":")), effect) not in present
    }
