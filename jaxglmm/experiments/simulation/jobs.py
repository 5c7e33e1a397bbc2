"""One scenario's data and models, ready to run anywhere."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import pandas as pd

from ...design.shared import UNSHARED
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
from .scales import Truths, truths_of
from .scenarios import Given, Scenario, located
from .settings import settings_of, with_named_likelihood
from .sources import FixedTable, OnHost, TableSource, source_of
from .survey import FIRST, LevelSurvey
from .truth import TrueModel


class StudyArguments(NamedTuple):
    """The arguments of `simulation_study` that say what to compute."""

    generator: Given
    models: dict[str, Given]  # by name
    design: Given
    true_settings: dict[str, Given]  # family, link, weights and offset
    parameters: dict[str, Given]  # the true ones that were given
    truth: Given
    tests: tuple[str, ...]
    level: float
    terms: tuple[str, ...] | None
    seed: int
    has_output: bool


@dataclass(frozen=True, eq=False)
class Job:
    """Draws and analyses any of one scenario's replicates."""

    number: int
    place: str  # the scenario, as an error names it
    source: TableSource
    analyses: dict[str, Analysis]
    truths: Truths
    rows: int
    chunk_size: int
    identity: str
    keeps_digests: bool  # the identity covers a fixed design, but a function can change unseen

    @classmethod
    def of(cls, arguments: StudyArguments, number: int, scenario: Scenario) -> "Job":
        """Check the scenario's generator and models on its first replicates."""
        place = f"In the scenario {scenario}" if scenario.values else ""
        seed = scenario.seed(arguments.seed)
        with located(place), messages.quietly():
            source, defaults = _source(arguments, scenario, seed)
            true = source if isinstance(source, TrueModel) else None
            rows = true.design if true else source
            analyses, stated = _analyses(arguments, true, LevelSurvey(rows), defaults, scenario, seed)
            if true and isinstance(rows, FixedTable):  # which the study keeps, and sends to every worker
                recipes = [true.recipe, *(analysis.recipe for analysis in analyses.values())]
                source = replace(true, design=FixedTable(used_columns(rows.table, recipes)))
            first = source.draw(range(FIRST))
            likelihood = check_likelihood(defaults["family"], defaults["link"])
            for_all = scenario.truth(arguments.truth)
            truths = truths_of(analyses, first, true, for_all, stated, likelihood.link.name)
            if unread := set(scenario.values) - scenario.read:
                raise ValueError(
                    f"Nothing reads the setting {min(unread)!r}. Name it as an argument of the design or "
                    'generator, or as a value, as in coef={"x": "effect"}.'
                )
        users_code = [part for part in (arguments.generator, arguments.design) if callable(part)]
        if true and not likelihood.family.known_by_class:
            users_code.append(likelihood.family)
        values = true.values if true else {}
        tables = tables_of(first)
        identity = fingerprint([scenario.labels, seed, analyses, values, truths, users_code, tables])
        size = _chunk_size(rows, first, analyses)
        keeps_digests = arguments.has_output and not isinstance(rows, FixedTable)
        return cls(number, place, source, analyses, truths, len(tables[0]), size, identity, keeps_digests)

    def padded_to(self, rows: int) -> "Job":
        analyses = {name: replace(analysis, least_rows=rows) for name, analysis in self.analyses.items()}
        return replace(self, analyses=analyses)

    def run(self, replicates: range) -> Chunk:
        records: dict[tuple[str, str], Records] = {}
        refusals = {}
        with located(self.place), messages.quietly():  # the study counts the fits' troubles itself
            samples = self.source.draw(replicates)
            for name, analysis in self.analyses.items():
                by_test, refusal = analysis.apply(samples, list(self.truths.values[name]))
                records |= {(name, test): own for test, own in by_test.items()}
                if refusal:
                    refusals[name] = refusal
        digest = digest_of(samples) if self.keeps_digests else ""
        return Chunk(self.number, replicates, records, refusals, digest)

    def draw(self, replicates: range) -> list[Sample]:
        with located(self.place), messages.quietly():
            return self.source.draw(replicates)

    def data(self, replicate: int) -> pd.DataFrame:
        count = 1 if isinstance(self.source, OnHost) else 2  # a pair runs the compiled code that a chunk did
        return self.draw(range(replicate, replicate + count))[0].first.copy()


def _source(arguments: StudyArguments, scenario: Scenario, seed: int) -> tuple[TableSource, dict[str, Given]]:
    """Where the data come from, and the settings of the model to fit by default."""
    generator = arguments.generator
    settings = with_named_likelihood(arguments.true_settings, scenario)
    if not isinstance(generator, Fit):
        settings["family"] = settings["family"] or "binomial"
    if not isinstance(generator, str | Fit):
        if arguments.design is not None or arguments.parameters:
            raise ValueError("design and the true parameters go with a formula or a fit. Use truth= instead.")
        source = source_of(generator, scenario, seed, "The generator") if callable(generator) else None
        if source is None or isinstance(source, FixedTable):
            raise ValueError(
                "The generator is a formula, a fit, or a function of `key` (JAX) or `rng` (NumPy)."
            )
        return source, settings
    design_seed = seed ^ 1  # a stream apart from the responses'
    parameters = {name: scenario.value(given, name) for name, given in arguments.parameters.items()}
    if isinstance(generator, Fit):
        pilot = estimates_of(generator, "A study")
        settings, design, constants = from_pilot(pilot, arguments.design, settings)
        rows = source_of(design, scenario, design_seed, "The design")
        return TrueModel.of_fit(pilot, parameters, rows, settings["weights"], seed, constants), settings
    if arguments.design is None:
        raise ValueError("A formula needs a design: a table, or a function that makes one.")
    settings["formula"] = generator
    recipe = Recipe.of(**settings, options={})
    rows = source_of(arguments.design, scenario, design_seed, "The design")
    return TrueModel.of_recipe(LevelSurvey(rows).coded(recipe, UNSHARED), parameters, rows, seed), settings


def _analyses(
    arguments: StudyArguments,
    true: TrueModel | None,
    survey: LevelSurvey,
    defaults: Mapping[str, Given],
    scenario: Scenario,
    seed: int,
) -> tuple[dict[str, Analysis], dict[str, dict[str, float]]]:
    """Each model, coded as the data were generated, and the true values that it states for itself."""
    coding = coding_of(true.spec) if true else UNSHARED
    absent = true.aliased if true else ()
    analyses = {}
    stated = {}
    for name, given in arguments.models.items():
        settings = settings_of(given, defaults, scenario)
        stated[name] = scenario.truth(settings.pop("truth", None))
        analysis = Analysis.of(settings, arguments.tests, arguments.level, arguments.terms, seed, absent)
        analyses[name] = replace(analysis, recipe=survey.coded(analysis.recipe, coding))
    return analyses, stated


def _chunk_size(rows: TableSource, first: Sequence[Sample], analyses: Mapping[str, Analysis]) -> int:
    """As many replicates as fit in a bounded memory, and few where each is slow. It is a power of two."""
    if isinstance(rows, OnHost) or len(first) > 1 or any(a.method != "fit" for a in analyses.values()):
        most = 256
    else:
        most = 4096 if on_cpu() else 16384 * len(devices())
    columns = len(first[0].varying) if isinstance(rows, FixedTable) else 2 * first[0].first.shape[1]
    entries = 4 << 20 if on_cpu() else 64 << 20
    room = entries // max(len(first[0].shared) * columns, 1)
    return min(most, 1 << max(room.bit_length() - 1, 1))
