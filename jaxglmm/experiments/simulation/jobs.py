"""One scenario's data and models, ready to run anywhere."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import pandas as pd

from ...design.shared import UNSHARED
from ...inference.estimates import Estimates
from ...model import messages
from ...model.inputs import check_likelihood
from ...results.fit import Fit, estimates_of
from ...runtime.devices import devices, on_cpu
from ..many.coding import coding_of
from ..many.problems import Recipe, used_columns
from .analysis import Analysis
from .identity import digest_of, fingerprint
from .pilots import from_pilot
from .records import Chunk, Records
from .samples import Sample, tables_of
from .scales import StatedTruths, Truths, stated_truth, truths_of
from .scenarios import Scenario, located
from .settings import named_models, settings_of
from .sources import FixedTable, OnHost, TableSource, WithColumns, source_of
from .survey import FIRST, LevelSurvey
from .truth import TrueModel


class StudyArguments(NamedTuple):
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
    place: str  # the scenario, as an error names it
    source: TableSource
    analyses: dict[str, Analysis]
    truths: Truths
    rows: int
    chunk_size: int
    identity: str
    keeps_digests: bool = False

    @classmethod
    def of(cls, request: StudyArguments, number: int, scenario: Scenario) -> "Job":
        place = f"In the scenario {scenario}" if scenario.values else ""
        seed = scenario.seed(request.seed)
        with located(place), messages.quietly():
            source, defaults = _source(request, scenario, seed)
            analyses, by_model = _analyses(request, source, defaults, scenario, seed)
            source = _without_unused_columns(source, [analysis.recipe for analysis in analyses.values()])
            first = source.draw(range(FIRST))
            templates = {name: analysis.template(first) for name, analysis in analyses.items()}
            link = check_likelihood(defaults["family"], scenario.named(defaults["link"])).link
            stated = StatedTruths(stated_truth(request.truth, scenario), by_model, link.name)
            true = source if isinstance(source, TrueModel) else None
            truths = truths_of(analyses, templates, true, stated)
            if unread := set(scenario.values) - scenario.read:
                raise ValueError(
                    f"Nothing reads the setting {min(unread)!r}. Name it as an argument of the design or "
                    'generator, or as a value, as in coef={"x": "effect"}.'
                )
        generating = source.values if isinstance(source, TrueModel) else {}
        functions = [part for part in (request.generator, request.design) if callable(part)]
        tables = tables_of(first)
        identity = fingerprint([scenario.labels, seed, analyses, generating, truths, functions, tables])
        size = _chunk_size(source, first, analyses)
        return cls(number, place, source, analyses, truths, len(tables[0]), size, identity)

    def padded_to(self, rows: int) -> "Job":
        return replace(
            self, analyses={name: replace(a, least_rows=rows) for name, a in self.analyses.items()}
        )

    def for_a_folder(self) -> "Job":
        """The identity covers a formula with a fixed design, but a function can change unseen."""
        return replace(self, keeps_digests=not isinstance(_rows_of(self.source), FixedTable))

    def run(self, replicates: range) -> Chunk:
        blocks: dict[tuple[str, str], Records] = {}
        refusals = {}
        with located(self.place), messages.quietly():  # the study counts the fits' troubles itself
            samples = self.source.draw(replicates)
            for name, analysis in self.analyses.items():
                found, refusal = analysis.apply(samples, list(self.truths.values[name]))
                blocks |= {(name, test): block for test, block in found.items()}
                if refusal:
                    refusals[name] = refusal
        digest = digest_of(samples) if self.keeps_digests else ""
        return Chunk(self.number, replicates, blocks, refusals, digest)

    def digest(self, replicates: range) -> str:
        with located(self.place), messages.quietly():
            return digest_of(self.source.draw(replicates))

    def data(self, replicate: int) -> pd.DataFrame:
        count = 1 if isinstance(self.source, OnHost) else 2  # a pair runs the compiled code that a chunk did
        with located(self.place):
            return self.source.draw(range(replicate, replicate + count))[0].first.copy()


def _rows_of(source: TableSource) -> TableSource:
    """A true model's design, or else the generator itself."""
    rows = source.design if isinstance(source, TrueModel) else source
    return rows.source if isinstance(rows, WithColumns) else rows


def _source(request: StudyArguments, scenario: Scenario, seed: int) -> tuple[TableSource, dict[str, Any]]:
    """Where the data come from, and the settings of the model to fit by default."""
    generator, design, model = request.generator, request.design, dict(request.model)
    if not isinstance(generator, str | Fit):
        if design is not None or request.parameters:
            raise ValueError("design and the true parameters go with a formula or a fit. Use truth= instead.")
        source = source_of(generator, scenario, seed, "The generator") if callable(generator) else None
        if source is None or isinstance(source, FixedTable):
            raise ValueError(
                "The generator is a formula, a fit, or a function of `key` (JAX) or `rng` (NumPy)."
            )
        return source, model | {"family": model["family"] or "binomial"}
    design_seed = seed ^ 1  # a stream apart from the responses'
    true: Estimates | Recipe
    if isinstance(generator, Fit):
        true = estimates_of(generator, "A study")
        model, design, constants = from_pilot(true, design, model)
        rows = WithColumns.of(source_of(design, scenario, design_seed, "The design"), constants)
    else:
        if design is None:
            raise ValueError("A formula needs a design: a table, or a function that makes one.")
        model |= {"formula": generator, "family": model["family"] or "binomial"}
        true = Recipe.of(**model | {"link": scenario.named(model["link"])}, options={})
        rows = source_of(design, scenario, design_seed, "The design")
        true = replace(true, coding=LevelSurvey(rows).completed(UNSHARED, generator))
    parameters = {name: scenario.value(given, name) for name, given in request.parameters.items()}
    return TrueModel.of(true, rows, model["weights"], parameters, seed), model


def _analyses(
    request: StudyArguments, source: TableSource, defaults: Mapping[str, Any], scenario: Scenario, seed: int
) -> tuple[dict[str, Analysis], dict[str, dict[str, Any]]]:
    """Each model, coded as the data were generated, and the true values that it states for itself."""
    coding = coding_of(source.spec) if isinstance(source, TrueModel) else UNSHARED
    absent = source.aliased if isinstance(source, TrueModel) else ()
    survey = LevelSurvey(_rows_of(source))
    analyses, stated = {}, {}
    for name, given in named_models(request.models).items():
        settings = settings_of(given, defaults, scenario)
        stated[name] = stated_truth(settings.pop("truth", None), scenario)
        analysis = Analysis.of(settings, request.tests, request.level, request.terms, seed, absent)
        recipe = replace(analysis.recipe, coding=survey.completed(coding, analysis.recipe.formula))
        analyses[name] = replace(analysis, recipe=recipe)
    return analyses, stated


def _without_unused_columns(source: TableSource, recipes: list[Recipe]) -> TableSource:
    """A study keeps its fixed design, and sends it to every worker."""
    if not (isinstance(source, TrueModel) and isinstance(source.design, FixedTable)):
        return source
    return replace(source, design=FixedTable(used_columns(source.design.table, [source.recipe, *recipes])))


def _chunk_size(source: TableSource, first: Sequence[Sample], analyses: Mapping[str, Analysis]) -> int:
    """As many replicates as fit in a bounded memory, and few where each is slow."""
    rows = _rows_of(source)
    if isinstance(rows, OnHost) or len(first) > 1 or any(a.method != "fit" for a in analyses.values()):
        most = 256
    else:
        most = 4096 if on_cpu() else 16384 * len(devices())
    columns = len(first[0].varying) if isinstance(rows, FixedTable) else 2 * first[0].first.shape[1]
    room = (4 << 20 if on_cpu() else 64 << 20) // max(len(first[0].shared) * columns, 1)
    return min(most, 1 << max(room.bit_length() - 1, 1))
