"""One scenario's data and models, ready to run anywhere."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ...models.fit import Fit
from ...runtime.devices import devices, on_cpu
from ..many_problems import Recipe
from .analysis import SELECTORS, Analysis
from .identity import fingerprint, identified
from .records import Block, Chunk
from .samples import Sample
from .scenarios import Scenario
from .sources import Fixed, OnHost, Source, source_of
from .truth import TrueModel

_PILOT = 8  # replicates drawn at the start, to check the models and to recognise the study later
_FOR_ALL_MODELS = ("formula", "family", "link", "weights", "offset")


class Request(NamedTuple):
    """The arguments of `simulation_study` that say what to compute."""

    generator: Any
    models: Any
    design: Any
    model: dict[str, Any]  # family, link, weights and offset
    parameters: dict[str, Any]
    truth: Any
    tests: tuple[str, ...]
    level: float
    terms: tuple[str, ...] | None
    seed: int


@dataclass(frozen=True, eq=False)
class Job:
    number: int
    source: Source
    analyses: dict[str, Analysis]
    truths: dict[str, dict[str, float]]  # by model and term; NaN where unknown
    rows: int
    chunk_size: int
    identity: str

    @classmethod
    def of(cls, request: Request, number: int, scenario: Scenario) -> "Job":
        seed = scenario.seed(request.seed)
        source, defaults = _source(request, scenario, seed)
        pilot, truth = source.draw(range(_PILOT)), source.values if isinstance(source, TrueModel) else {}
        stated = scenario.value(request.truth, "truth") or {}
        if not isinstance(stated, Mapping):
            raise ValueError("truth must map terms to their true values.")
        analyses, models, truths, known = {}, {}, {}, set[str]()
        for name, given in named_models(request.models).items():
            settings = _settings(given, defaults, scenario)
            analysis = analyses[name] = Analysis.of(
                settings, request.tests, request.level, request.terms, seed
            )
            models[name] = identified(analysis, settings["link"])
            template = analysis.template(pilot)
            values = _absent(template, source) | truth | dict(stated)
            truths[name] = {term: float(values.get(term, np.nan)) for term in analysis.kept(template)}
            known.update(template.parameter_names)
            if not truths[name]:
                raise ValueError(
                    f"The model {name!r} has none of the terms: it has {template.parameter_names}."
                )
        if unknown := {*stated, *(request.terms or ())} - known:
            raise ValueError(f"No model has the term {min(unknown)!r}. They have {sorted(known)}.")
        if unread := set(scenario.values) - scenario.read:
            raise ValueError(
                f"Nothing reads the setting {min(unread)!r}. Name it as an argument of the design or "
                'generator, or as a value, as in coef={"x": "effect"}.'
            )
        functions = [part for part in (request.generator, request.design) if callable(part)]
        tables = [single.first for sample in pilot for single in sample.singles()]
        identity = fingerprint([scenario.labels, seed, models, truth, truths, functions, tables])
        size = _chunk_size(source, pilot, analyses)
        return cls(number, source, analyses, truths, len(tables[0]), size, identity)

    def padded_to(self, rows: int) -> "Job":
        return replace(
            self, analyses={name: replace(a, least_rows=rows) for name, a in self.analyses.items()}
        )

    def run(self, replicates: range) -> Chunk:
        samples, refusals = self.source.draw(replicates), {}
        blocks: dict[tuple[str, str], Block] = {}
        for name, analysis in self.analyses.items():
            found, refusals[name] = analysis.apply(samples, list(self.truths[name]))
            blocks |= {(name, test): block for test, block in found.items()}
        return Chunk(self.number, replicates, blocks, {name: text for name, text in refusals.items() if text})

    def data(self, replicate: int) -> pd.DataFrame:
        sample = self.source.draw(range(replicate, replicate + 2))[0]  # a pair runs the code that a chunk did
        return sample.first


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


def _settings(given: Any, defaults: Mapping[str, Any], scenario: Scenario) -> dict[str, Any]:
    """A model is like the true one in all that it leaves unsaid."""
    if isinstance(given, str):
        given = {"method" if given in SELECTORS else "formula": given}
    if not isinstance(given, Mapping):
        raise ValueError(f'A model is a formula, "lasso", "stepwise" or a dict of options, not {given!r}.')
    own = {"formula", "method", "family"} & set(given)
    inherited = {name: value for name, value in defaults.items() if not own or name in _FOR_ALL_MODELS}
    if "family" in given and given["family"] != defaults["family"]:
        inherited["link"] = None
    settings = inherited | dict(given)
    if settings.get("formula") is None:
        raise ValueError("With a function as the generator, every model needs a formula.")
    return settings | {"link": scenario.named(settings["link"])}


def _source(request: Request, scenario: Scenario, seed: int) -> tuple[Source, dict[str, Any]]:
    """Where the data come from, and the settings of the model to fit by default."""
    generator, design, model = request.generator, request.design, dict(request.model)
    if not isinstance(generator, str | Fit):
        if design is not None or request.parameters:
            raise ValueError("design and the true parameters go with a formula or a fit. Use truth= instead.")
        source = source_of(generator, scenario, seed, "The generator") if callable(generator) else None
        if source is None or isinstance(source, Fixed):
            raise ValueError(
                "The generator is a formula, a fit, or a function of `key` (JAX) or `rng` (NumPy)."
            )
        return source, model | {"family": model["family"] or "binomial"}
    true: Fit | Recipe
    if isinstance(generator, Fit):
        if any(value is not None for value in model.values()):
            raise ValueError("A fit brings its own family, link, weights and offset. Change them in models=.")
        true, (model, design) = generator, _of_fit(generator, design)
    else:
        if design is None:
            raise ValueError("A formula needs a design: a table, or a function that makes one.")
        model |= {"formula": generator, "family": model["family"] or "binomial"}
        true = Recipe.of(**model | {"link": scenario.named(model["link"])}, options={})
    parameters = {name: scenario.value(given, name) for name, given in request.parameters.items()}
    rows = source_of(design, scenario, seed ^ 1, "The design")  # a stream apart from the responses'
    return TrueModel.of(true, rows, model["weights"], parameters, seed), model


def _of_fit(fit: Fit, design: Any) -> tuple[dict[str, Any], Any]:
    spec = fit.spec
    if fit.batched or spec is None or spec.needs_offset:
        raise ValueError("A study takes one fit made by formula, with any offset in a column of its table.")
    weights = spec.weights_column
    if design is None:
        if fit.frame is None:
            raise ValueError("The fit was saved without its rows, so the study needs a design.")
        design = fit.frame.data
        if weights is None and fit.frame.weights is not None:
            design = design.assign(**{(weights := "(weights)"): fit.frame.weights})
    options = {name: value for name, value in fit.options._asdict().items() if name != "test"}
    formula = spec.with_terms(term.label for term in spec.terms) if spec.dot else spec.formula
    parts = formula, fit.family, fit.likelihood.link, weights, spec.offset_column
    return dict(zip(_FOR_ALL_MODELS, parts, strict=True)) | options, design


def _absent(template: Fit, source: Source) -> dict[str, float]:
    """In a model that has all the true coefficients, any further coefficient or SD is truly zero."""
    if not isinstance(source, TrueModel) or not set(source.fit.columns) <= set(template.columns):
        return {}
    sds = [name for name in template.parameter_names if name.startswith("sd(")]
    if not {name for name in source.fit.parameter_names if name.startswith("sd(")} <= set(sds):
        sds = []
    return dict.fromkeys([*template.columns, *sds], 0.0)


def _chunk_size(source: Source, pilot: Sequence[Sample], analyses: Mapping[str, Analysis]) -> int:
    """As many replicates as fit in a bounded memory, and few where each is slow."""
    rows = source.design if isinstance(source, TrueModel) else source
    if isinstance(rows, OnHost) or len(pilot) > 1 or any(a.method != "fit" for a in analyses.values()):
        most = 256
    else:
        most = 4096 if on_cpu() else 16384 * len(devices())
    columns = len(pilot[0].varying) if isinstance(rows, Fixed) else 2 * pilot[0].first.shape[1]
    room = (4 << 20 if on_cpu() else 64 << 20) // max(len(pilot[0].shared) * columns, 1)
    return min(most, 1 << max(room.bit_length() - 1, 1))
