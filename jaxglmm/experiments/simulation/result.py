"""The result of `simulation_study`."""

import os
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from ...design.factors import listing
from ...design.matrix import INTERCEPT
from ...io.report import Report, Section, Tabled
from ...model.checks import require_choice, require_count
from ...runtime import in_threads
from .folder import Folder, Manifest
from .jobs import Job
from .measures import COUNTS, MEASURES, WITH_ERRORS, counts, measures
from .power import Power, power_of
from .records import FIELDS, KEYS, Chunk, Records, all_terms, in_order

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# The columns of the results, which no setting can be called.
RESERVED = {"scenario", "replicate", "status", "truth", *KEYS, *COUNTS, *MEASURES, *FIELDS}
RESERVED |= {"power", "power_mcse", "type_1_error", "type_1_error_mcse"}
_SHOWN_ROWS = 60
_USED = (
    "Rejection and selection are shares of all replicates. The other figures rest on those used, which have "
    "a finite estimate, and can be biased by that choice."
)
_OFF_SCALE = (
    "Some parameters of {} are on another scale than the true model's, as under another link or without its "
    "random effects, so they have no bias or coverage. To supply their true values, give the model a "
    '"truth" of its own.'
)


@dataclass(frozen=True, eq=False, repr=False)
class Study(Tabled):
    """The results of a simulation study. `table` summarises the replicates, and `estimates` lists them."""

    manifest: Manifest
    chunks: list[Chunk]
    jobs: Sequence[Job] = ()

    @property
    def scenarios(self) -> pd.DataFrame:
        """A row of settings for each scenario."""
        return pd.DataFrame(
            self.manifest.scenarios, pd.RangeIndex(len(self.manifest.scenarios), name="scenario")
        )

    @property
    def missing(self) -> int:
        """How many replicates are still to run, over all scenarios."""
        wanted = self.manifest.replicates * len(self.manifest.scenarios)
        return wanted - sum(len(chunk.replicates) for chunk in self.chunks)

    def _with_settings(self, table: pd.DataFrame) -> pd.DataFrame:
        settings = self.scenarios.iloc[table["scenario"]].set_axis(table.index)
        return pd.concat([table[["scenario"]], settings, table.drop(columns="scenario")], axis=1)

    @cached_property
    def _records(self) -> dict[tuple[int, str, str], list[Records]]:
        """The chunks' records by scenario, model and test."""
        found = defaultdict(list)
        for chunk in self.chunks:
            for (model, test), records in chunk.records.items():
                found[chunk.scenario, model, test].append(records)
        return found

    def _values(self, scenario: int, model: str, test: str, term: str) -> np.ndarray:
        """One term's fields (fields, replicates)."""
        return np.concatenate([part.of_term(term) for part in self._records[scenario, model, test]], 1)

    @cached_property
    def table(self) -> pd.DataFrame:
        """A row for each scenario, model, test and term, with each measure and its Monte Carlo error."""
        known = self.manifest
        tallies = {key: counts(np.concatenate([r.status for r in own])) for key, own in self._records.items()}

        def row(key: tuple[int, str, str, str]) -> tuple[object, ...]:
            scenario, model, test, term = key
            on_scale = term not in known.off_scale[scenario].get(model, ())
            truth = known.truths[scenario][model].get(term, np.nan) if on_scale else np.nan
            found = measures(self._values(*key), truth, known.level, model in known.selectors)
            return *key, truth, *found, *tallies[scenario, model, test]

        rows = in_threads(
            row, [(*key, term) for key, own in self._records.items() for term in all_terms(own)]
        )
        table = pd.DataFrame(rows, columns=["scenario", *KEYS, "truth", *MEASURES, *COUNTS])
        unused = [] if known.selectors else ["selected", "selected_mcse"]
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
        """Generate one replicate's data again.

        Args:
            scenario: The scenario's row in `scenarios`.
            replicate: The replicate's number, from 0.

        Returns:
            Its table, without those columns of a fixed design that no model uses.
        """
        if not self.jobs:
            raise ValueError("A folder holds no generator. Call simulation_study again with that output=.")
        require_count("scenario", scenario, 0, len(self.jobs) - 1)
        require_count("replicate", replicate, 0, self.manifest.replicates - 1)
        return self.jobs[scenario].data(int(replicate))

    def merge(self, *others: "Study") -> "Study":
        """Join shards of one study.

        Args:
            *others: The other shards.

        Returns:
            The study of all their replicates. One that several hold counts once.
        """
        if any(other.manifest.identity != self.manifest.identity for other in others):
            raise ValueError("These are different studies: their scenarios, data, models or seeds differ.")
        every = (self, *others)
        total = max(study.manifest.replicates for study in every)
        chunks = in_order([chunk for study in every for chunk in study.chunks], total)
        return Study(replace(self.manifest, replicates=total), chunks, self.jobs)

    def _of_term(self, term: str | None) -> pd.DataFrame:
        """The table's rows for one term: by default the first that is not the intercept."""
        names = list(dict.fromkeys(self.table["term"]))
        if term is None:
            term = next((name for name in names if name != INTERCEPT), INTERCEPT)
        require_choice("term", term, *names)
        return self.table[self.table["term"] == term]

    def power(self, term: str | None = None) -> Power:
        """A term's power, beside its rejection rate in the scenario that differs only in having no effect.

        Args:
            term: By default, the first that is not the intercept.

        Returns:
            The power and the type I error for each scenario, model and test.
        """
        known = self.manifest
        rows = self._of_term(term)
        # An effect of zero gives the type I error of a model on any scale.
        keys = rows[["scenario", "model", "term"]].itertuples(index=False)
        effects = [known.truths[scenario][model].get(name, np.nan) for scenario, model, name in keys]
        return power_of(rows.assign(truth=effects), list(self.scenarios), known.effects, known.level)

    def plot(
        self,
        measure: str = "bias",
        term: str | None = None,
        over: str | None = None,
        ax: "Axes | None" = None,
    ) -> "Axes":
        """Plot a measure, with two Monte Carlo errors on either side.

        Args:
            measure: A column of `table` that has a Monte Carlo error, such as "bias" or "coverage".
            term: By default, the first that is not the intercept.
            over: A setting or "model", for the horizontal axis. By default, the first setting that varies.
            ax: Matplotlib axes to draw on, in place of new ones.

        Returns:
            The axes.
        """
        from ...plots.simulation import performance

        require_choice("measure", measure, *(name for name in WITH_ERRORS if name in self.table))
        aim = {"bias": 0.0, "coverage": self.manifest.level, "rejection": 1 - self.manifest.level}.get(
            measure
        )
        rows = self._of_term(term)
        if measure not in ("coverage", "rejection"):  # the same under every test
            rows = rows.drop_duplicates(["scenario", "model"]).assign(test="")
        return performance(rows, measure, list(self.scenarios), over, aim, ax)

    def plot_intervals(
        self, term: str | None = None, scenario: int = 0, model: str | None = None, ax: "Axes | None" = None
    ) -> "Axes":
        """Plot the replicates' intervals under a model's first test, the furthest from the truth on top.

        Args:
            term: By default, the first that is not the intercept.
            scenario: The scenario's row in `scenarios`.
            model: A model's name. By default, the first that has intervals and a true value.
            ax: Matplotlib axes to draw on, in place of new ones.

        Returns:
            The axes.
        """
        from ...plots.simulation import intervals

        rows = self._of_term(term).dropna(subset="coverage")
        rows = rows[(rows["scenario"] == scenario) & ((rows["model"] == model) | (model is None))]
        if rows.empty:
            raise ValueError(f"Scenario {scenario} has no such model with intervals and a true value.")
        row = rows.iloc[0]
        estimate, _, lower, upper, _ = self._values(scenario, row["model"], row["test"], row["term"])
        return intervals(estimate, lower, upper, row["truth"], self.manifest.level, row["term"], ax)

    @property
    def trouble(self) -> str:
        """How many fits gave no finite estimates, in words; empty if none."""
        fits = self.table.drop_duplicates(["scenario", "model"])
        failed, separated, total = fits[["failed", "separation", "replicates"]].sum()
        if not (failed or separated):
            return ""
        counted = f"Of {total:,} fits, {failed:,} failed and {separated:,} are separated."
        for chunk in self.chunks:
            for model, reason in chunk.refusals.items():
                return f"{counted} Model {model!r}, scenario {chunk.scenario}, {reason}"
        return counted

    def summary(self) -> Report:
        """The main measures with their Monte Carlo errors, and the counts of troubled fits.

        Returns:
            Text that also shows as HTML in a notebook.
        """
        table = self.table
        known = self.manifest
        keys = [name for name in (*self.scenarios, *KEYS) if name == "term" or table[name].nunique() > 1]
        shown = table[[*keys, "truth"]].copy()
        for name in table.columns.intersection(WITH_ERRORS):
            shown[name] = list(map(_with_error, table[name], table[f"{name}_mcse"]))
        shown["used"] = table["used"].astype(str) + " of " + table["replicates"].astype(str)
        fits = table.drop_duplicates(["scenario", "model"], ignore_index=True)
        fits = fits[[*(name for name in keys if name not in ("test", "term")), *COUNTS]]
        off_scale = sorted({model for each in known.off_scale for model, terms in each.items() if terms})
        sections: list[Section] = [
            f"{self.missing:,} replicates have yet to run." if self.missing else "",
            (f"Monte Carlo errors in parentheses; {100 * known.level:g}% intervals", shown.head(_SHOWN_ROWS)),
            f"See .table for all {len(table):,} rows." if len(table) > _SHOWN_ROWS else "",
            _USED if (table["used"] < table["replicates"]).any() else "",
            _OFF_SCALE.format(listing(off_scale)) if off_scale else "",
            ("Fits", fits.head(_SHOWN_ROWS)),
            self.trouble,
        ]
        size = "1 scenario" if len(known.scenarios) == 1 else f"{len(known.scenarios):,} scenarios"
        return Report(f"Simulation study: {size} of {known.replicates:,} replicates", sections)


def _with_error(value: float, error: float) -> str:
    """A figure and its error as text, to the second significant digit of the error."""
    digits = int(np.clip(1 - np.floor(np.log10(error)), 0, 12)) if 0 < error < np.inf else 3
    return "" if np.isnan(value) else f"{value:.{digits}f} ({error:.{digits}f})"


def read_study(folder: str | os.PathLike[str], *others: str | os.PathLike[str]) -> Study:
    """Read a simulation study's finished replicates, without running any.

    Args:
        folder: The study's `output` folder.
        *others: The folders of its other shards.

    Returns:
        The study of all their replicates. It holds no generator, so it cannot give their `data`.
    """
    studies = []
    for own in map(Folder, (folder, *others)):
        manifest = own.manifest()
        studies.append(Study(manifest, own.chunks(manifest)))
    return Study.merge(*studies)
