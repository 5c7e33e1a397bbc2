"""The models of a study: each is like the true one in all that it leaves unsaid."""

from collections.abc import Mapping
from typing import Any

from ... import families
from ...design.formula import read_formula
from ...model.inputs import check_likelihood
from ...model.options import GLM_OPTIONS, MIXED_OPTIONS, OPTIONS
from .analysis import SELECTORS
from .scenarios import Scenario


def named_models(models: Any) -> dict[str, Any]:
    if isinstance(models, Mapping) and models and not {"formula", "method"} & set(models):
        return {str(name): given for name, given in models.items()}
    listed = list(models) if isinstance(models, list | tuple) else [models or {}]
    names = [
        m if isinstance(m, str) else "model" if len(listed) == 1 else f"model {k}"
        for k, m in enumerate(listed, 1)
    ]
    if not listed or len(set(names)) < len(names):
        raise ValueError("models must hold at least one model, and none twice.")
    return dict(zip(names, listed, strict=True))


def settings_of(given: Any, defaults: Mapping[str, Any], scenario: Scenario) -> dict[str, Any]:
    """One model's formula, family, link, weights, offset and options. `defaults` are the true model's."""
    if isinstance(given, str):
        given = {"method" if given in SELECTORS else "formula": given}
    if not isinstance(given, Mapping):
        raise ValueError(f'A model is a formula, "lasso", "stepwise" or a dict of options, not {given!r}.')
    settings = {name: value for name, value in defaults.items() if name not in OPTIONS}
    if "family" in given and families.resolve(given["family"]) != families.resolve(defaults["family"]):
        settings["link"] = None
    settings |= given
    if settings.get("formula") is None:
        raise ValueError("With a function as the generator, every model needs a formula.")
    settings["link"] = scenario.named(settings["link"])
    inherited = {name: defaults[name] for name in _options_that_apply(settings) if name in defaults}
    if "test" in inherited and "test" not in given:
        settings["default_test"] = inherited["test"]
    inherited.pop("test", None)
    return inherited | settings


def _options_that_apply(settings: Mapping[str, Any]) -> set[str]:
    method, formula = settings.get("method", "fit"), settings["formula"]
    if method != "fit" or not isinstance(formula, str):
        return {"n_starts"} if method == "stepwise" else set()
    likelihood = check_likelihood(settings["family"], settings["link"])
    apply = set(OPTIONS) - set(GLM_OPTIONS if read_formula(formula).groups else MIXED_OPTIONS)
    if not likelihood.quadratic:
        apply.discard("reml")
    if not likelihood.family.takes_trials or likelihood.link.free:
        apply.discard("firth")
    return apply
