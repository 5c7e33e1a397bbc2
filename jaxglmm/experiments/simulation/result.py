"""The result of `simulation_study`."""

import os
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from ...design.factors import listing
from ...io.report import Report, Tabled
from ...model.checks import require_choice, require_count
from ...runtime import in_threads
from .folder import Folder, Manifest
from .jobs import Job
from .measures import COUNTS, MEASURES, counts, measures
from .power import Power
from .records import FIELDS, Chunk, Records, all_terms, in_order

if TYPE_CHECKING:
    from matplotlib.axes import Axes

KEYS = ("model", "test", "term")
RESERVED = {"scenario", "replicate", "status", "truth", "used", *KEYS, *COUNTS, *MEASURES, *FIELDS}
RESERVED |= {"power", "power_mcse", "type_1_error", "type_1_error_mcse"}
_SHOWN_ROWS = 60
_USED = (
    "Rejection and selection are shares of all replicates. The other figures rest on those used, which have "
    "a finite estimate, and can be biased by that choice."
)


@dataclass(frozen=True, eq=False, repr=False)
class Study(Tabled):
    """`table` summarises the replicates, and `estimates` lists them."""

    description: Manifest
    chunks: list[Chunk]
    jobs: Sequence[Job] = ()

    @property
    def scenarios(self) -> pd.DataFrame:
        settings = self.description.scenarios
        return pd.DataFrame(settings, pd.RangeIndex(len(settings), name="scenario"))

    @property
    def missing(self) -> int:
        """How many replicates are still to run, over all scenarios."""
        wanted = self.description.replicates * len(self.description.scenarios)
        return wanted - sum(len(chunk.replicates) for chunk in self.chunks)

    def _with_settings(self, table: pd.DataFrame) -> pd.DataFrame:
        settings = self.scenarios.iloc[table["scenario"]].set_axis(table.index)
        return pd.concat([table[["scenario"]], settings, table.drop(columns="scenario")], axis=1)

    @cached_property
    def table(self) -> pd.DataFrame:
        """A row for each scenario, model, test and term."""
        blocks: dict[tuple[int, str, str], list[Records]] = defaultdict(list)
        for chunk in self.chunks:
            for key, block in chunk.blocks.items():
                blocks[chunk.scenario, *key].append(block)
        tallies = {key: counts(np.concatenate([b.status for b in own])) for key, own in blocks.items()}

        def row(key: tuple[int, str, str, str]) -> dict[str, Any]:
            scenario, model, _, term = key
            known = self.description
            truth = known.truths[scenario][model].get(term, np.nan)
            if term in known.off_scale[scenario].get(model, ()):
                truth = np.nan
            values = np.concatenate([block.of_term(term) for block in blocks[key[:3]]], 1)
            found = measures(values, truth, known.level, model in known.selectors)
            return (
                dict(zip(("scenario", *KEYS), key, strict=True)) | {"truth": truth} | found | tallies[key[:3]]
            )

        rows = in_threads(row, [(*key, term) for key, own in blocks.items() for term in all_terms(own)])
        table = pd.DataFrame(rows, columns=["scenario", *KEYS, "truth", *MEASURES, "used", *COUNTS])
        unused = [] if self.description.selectors else ["selected", "selected_mcse"]
        return self._with_settings(table.drop(columns=unused))

    @property
    def estimates(self) -> pd.DataFrame:
        """A row for each scenario, model, test, term and replicate."""
        if not self.chunks:
            return pd.DataFrame(columns=["scenario", *self.scenarios, "replicate", *KEYS, "status", *FIELDS])
        frames = [chunk.to_frame() for chunk in self.chunks]
        for name in KEYS:
            levels = list(dict.fromkeys(label for frame in frames for label in frame[name].cat.categories))
            for frame in frames:
                frame[name] = frame[name].cat.set_categories(levels)
        table = pd.concat(frames).sort_values(["scenario", *KEYS, "replicate"], ignore_index=True)
        return self._with_settings(table)

    def data(self, scenario: int = 0, replicate: int = 0) -> pd.DataFrame:
        """One replicate's table, generated again."""
        if not self.jobs:
            raise ValueError("A folder holds no generator. Call simulation_study again with that output=.")
        require_count("scenario", scenario, 0, len(self.jobs) - 1)
        require_count("replicate", replicate, 0, self.description.replicates - 1)
        return self.jobs[scenario].data(int(replicate))

    def merge(self, *others: "Study") -> "Study":
        """With other shards of the same study. A replicate that several hold counts once."""
        if any(other.description.identity != self.description.identity for other in others):
            raise ValueError("These are different studies: their scenarios, data, models or seeds differ.")
        every = (self, *others)
        total = max(study.description.replicates for study in every)
        chunks = in_order([chunk for study in every for chunk in study.chunks], total)
        return Study(replace(self.description, replicates=total), chunks, self.jobs)

    def _of_term(self, term: str | None) -> pd.DataFrame:
        names = list(dict.fromkeys(self.table["term"]))
        term = (
            next((name for name in names if name != "(Intercept)"), "(Intercept)") if term is None else term
        )
        require_choice("term", term, *names)
        return self.table[self.table["term"] == term]

    def power(self, term: str | None = None) -> Power:
        """A term's power, beside its rejection rate in the scenario that differs only in having no effect."""
        known = self.description
        rows = self._of_term(term)
        # An effect of zero gives the type I error of a model on any scale.
        keys = rows[["scenario", "model", "term"]].itertuples(index=False)
        effects = [known.truths[scenario][model].get(name, np.nan) for scenario, model, name in keys]
        return Power.of(rows.assign(truth=effects), list(self.scenarios), known.effects, known.level)

    def plot(
        self,
        measure: str = "bias",
        term: str | None = None,
        over: str | None = None,
        ax: "Axes | None" = None,
    ) -> "Axes":
        """A measure with two Monte Carlo errors either side, `over` a setting. By default, of a slope."""
        from ...plots.simulation import performance

        require_choice("measure", measure, *(name for name in MEASURES if f"{name}_mcse" in self.table))
        level = self.description.level
        aim = {"bias": 0.0, "coverage": level, "rejection": 1 - level}.get(measure)
        rows = self._of_term(term)
        if measure not in ("coverage", "rejection"):  # the same under every test
            rows = rows.drop_duplicates(["scenario", "model"]).assign(test="")
        return performance(rows, measure, list(self.scenarios), over, aim, ax)

    def plot_intervals(
        self, term: str | None = None, scenario: int = 0, model: str | None = None, ax: "Axes | None" = None
    ) -> "Axes":
        """The replicates' intervals, those furthest from the truth on top, under the model's first test."""
        from ...plots.simulation import intervals

        rows = self._of_term(term)
        rows = rows[(rows["scenario"] == scenario) & ((rows["model"] == model) | (model is None))]
        if not rows["coverage"].notna().any():
            raise ValueError(f"Scenario {scenario} has no such model with intervals and a true value.")
        row = rows[rows["coverage"].notna()].iloc[0]
        own = (chunk.blocks[row["model"], row["test"]] for chunk in self.chunks if chunk.scenario == scenario)
        estimate, _, lower, upper, _ = np.concatenate([block.of_term(row["term"]) for block in own], 1)
        return intervals(estimate, lower, upper, row["truth"], self.description.level, row["term"], ax)

    @property
    def trouble(self) -> str:
        """How many fits gave no finite estimates, in words; empty if none."""
        fits = self.table.drop_duplicates(["scenario", "model"])
        if not (fits["failed"].any() or fits["separation"].any()):
            return ""
        refusals = (
            f" Model {m!r}, scenario {c.scenario}, {text}"
            for c in self.chunks
            for m, text in c.refusals.items()
        )
        failed, separated, total = (fits[name].sum() for name in ("failed", "separation", "replicates"))
        return f"Of {total:,} fits, {failed:,} failed and {separated:,} are separated.{next(refusals, '')}"

    def _off_scale_note(self) -> str:
        models = {model for each in self.description.off_scale for model, terms in each.items() if terms}
        if not models:
            return ""
        return (
            f"Some parameters of {listing(sorted(models))} are on another scale than the true model's, as "
            "under another link or without its random effects, so they have no bias or coverage. To supply "
            'their true values, give the model a "truth" of its own.'
        )

    def summary(self) -> Report:
        table, known = self.table, self.description
        keys = [name for name in (*self.scenarios, *KEYS) if name == "term" or table[name].nunique() > 1]
        shown = table[[*keys, "truth"]].copy()
        for name in ("bias", "empirical_se", "model_se", "rmse", "coverage", "rejection", "selected"):
            if name in table:
                shown[name] = list(map(_with_error, table[name], table[f"{name}_mcse"]))
        shown["used"] = table["used"].astype(str) + " of " + table["replicates"].astype(str)
        fits = table.drop_duplicates(["scenario", "model"])
        fits = fits[[*(name for name in keys if name not in ("test", "term")), *COUNTS]]
        heading = f"Monte Carlo errors in parentheses; {100 * known.level:g}% intervals"
        sections: list[Any] = [
            f"{self.missing:,} replicates have yet to run." * bool(self.missing),
            (heading, shown.head(_SHOWN_ROWS)),
            f"See .table for all {len(table):,} rows." * (len(table) > _SHOWN_ROWS),
            _USED * bool((table["used"] < table["replicates"]).any()),
            self._off_scale_note(),
            ("Fits", fits.head(_SHOWN_ROWS).reset_index(drop=True)),
            self.trouble,
        ]
        size = f"{len(known.scenarios):,} scenario{'s' * (len(known.scenarios) > 1)}"
        return Report(f"Simulation study: {size} of {known.replicates:,} replicates", sections)


def _with_error(value: float, error: float) -> str:
    """To the second significant digit of the error."""
    digits = int(np.clip(1 - np.floor(np.log10(error)), 0, 12)) if 0 < error < np.inf else 3
    return "" if np.isnan(value) else f"{value:.{digits}f} ({error:.{digits}f})"


def read_study(folder: str | os.PathLike[str], *others: str | os.PathLike[str]) -> Study:
    """The finished replicates in an output folder, merged with those of other shards' folders."""
    studies = []
    for own in map(Folder, (folder, *others)):
        description = own.description()
        studies.append(Study(description, own.chunks(description)))
    return studies[0].merge(*studies[1:])
