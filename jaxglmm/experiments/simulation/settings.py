"""The models of a study: each is like the true one in all that it leaves unsaid."""

from collections.abc import Mapping

from ... import families
from ...design.formula import read_formula
from ...model.inputs import check_likelihood
from ...model.options import GLM_OPTIONS, MIXED_OPTIONS, OPTIONS
from .analysis import SELECTORS
from .scenarios import Given, Scenario


def named_models(models: Given) -> dict[str, Given]:
    """From one model, a list of them or a dict by name. None is the true model."""
    if isinstance(models, Mapping) and models and not {"formula", "method"} & set(models):
        return {str(name): given for name, given in models.items()}
    listed = list(models) if isinstance(models, list | tuple) else [models or {}]
    named = {}
    for k, model in enumerate(listed, 1):
        unnamed = "model" if len(listed) == 1 else f"model {k}"
        named[model if isinstance(model, str) else unnamed] = model
    if not listed or len(named) < len(listed):
        raise ValueError("models must hold at least one model, and none twice.")
    return named


def with_named_likelihood(settings: Mapping[str, Given], scenario: Scenario) -> dict[str, Given]:
    """With the scenario's link and family, where those name a setting. A family's own name comes first."""
    found = dict(settings)
    if "link" in found:
        found["link"] = scenario.named(found["link"])
    if isinstance(found.get("family"), str) and found["family"].lower() not in families.FAMILIES:
        found["family"] = scenario.named(found["family"])
    return found


def settings_of(given: Given, defaults: Mapping[str, Given], scenario: Scenario) -> dict[str, Given]:
    """One model's formula, family, link, weights, offset and options. `defaults` are the true model's."""
    if isinstance(given, str):
        given = {"method" if given in SELECTORS else "formula": given}
    if not isinstance(given, Mapping):
        raise ValueError(f'A model is a formula, "lasso", "stepwise" or a dict of options, not {given!r}.')
    given = with_named_likelihood(given, scenario)
    settings = {name: value for name, value in defaults.items() if name not in OPTIONS}
    if "family" in given and families.resolve(given["family"]) != families.resolve(defaults["family"]):
        settings["link"] = None
    settings |= given
    if settings.get("formula") is None:
        raise ValueError("With a function as the generator, every model needs a formula.")
    inherited = {name: defaults[name] for name in _options_that_apply(settings) if name in defaults}
    pilots_test = inherited.pop("test", None)
    if pilots_test is not None and "test" not in given:
        settings["default_test"] = pilots_test
    return inherited | settings


def _options_that_apply(settings: Mapping[str, Given]) -> set[str]:
    """Those that a model with these settings can take over from a pilot fit."""
    method = settings.get("method", "fit")
    if method != "fit" or not isinstance(settings["formula"], str):
        return {"n_starts"} if method == "stepwise" else set()
    likelihood = check_likelihood(settings["family"], settings["link"])
    apply = set(OPTIONS) - set(GLM_OPTIONS if read_formula(settings["formula"]).groups else MIXED_OPTIONS)
    if not likelihood.quadratic:
        apply.discard("reml")
    if not likelihood.family.takes_trials or likelihood.link.free:
        apply.discard("firth")
    if not likelihood.family.exponential:
        apply.discard("curvature")
    return apply
