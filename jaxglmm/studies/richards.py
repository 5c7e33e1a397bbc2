"""The Richards link as a classifier.

This repeats the procedures of Baydili and colleagues' study of COPD, whose data are private, on a simulated
cohort and on the Wisconsin data. It then runs the simulation that their paper asks for.
"""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import pandas as pd

from ..experiments.scan import summary as scan_summary
from ..experiments.scan.interface import scan_link
from ..io.findings import Findings, titled
from ..io.report import Section
from ..model.messages import quietly
from ..plots import tables as plot
from ..selection.screening import screen
from . import copd, datasets, richards_simulation

ALPHA = 0.05
HELD_OUT = 255 / 1005  # as in the paper


def run(
    splits: int = 100,
    replicates: int = 40,
    seed: int = 0,
    cohorts: Sequence[str] = ("simulated_copd", "wisconsin"),
    design: Mapping[str, Any] | None = None,
) -> Findings:
    """`replicates` is for each cell of the simulation, whose factors `design` can replace."""
    models = {
        "simulated_copd": ("copd ~ .", copd.simulated_cohort(seed)),
        "wisconsin": ("diagnosis ~ .", datasets.wisconsin().drop(columns=["id", "group"])),
    }
    if not set(cohorts) <= set(models):
        raise ValueError(f"cohorts must be some of {list(models)}, not {cohorts!r}.")
    with quietly():  # every status is in the tables
        parts = [_analysis(name, *models[name], splits, seed) for name in cohorts]
        parts.append(_simulation(replicates, seed, design or {}))
    return Findings(
        "The Richards link: frozen and refitted scans of m",
        [section for k, part in enumerate(parts, 1) for section in (f"{k}. {part.title}", *part.sections)],
        {name: table for part in parts for name, table in part.tables.items()},
        {name: draw for part in parts for name, draw in part.plots.items()},
    )


_INTRODUCTIONS = {
    "simulated_copd": (
        "A SIMULATED COPD cohort",
        f"These {copd.CASES} cases and {copd.CONTROLS} controls are not patients. They are drawn from a "
        "logistic model with the published odds ratios, so the true m is 2 and any gain is chance. The "
        "predictors' distributions are invented. On its own data the paper classified 93% correctly, and "
        "gained 2 of 1,005 cases on all rows and 1 of 255 on a test set.",
    ),
    "wisconsin": (
        "The Wisconsin breast cancer data",
        "The complete rows and all nine scores, collected and labelled by Dr. William H. Wolberg. "
        "Malignant is the positive class.",
    ),
}


def _analysis(name: str, formula: str, data: pd.DataFrame, splits: int, seed: int) -> Findings:
    scan = partial(scan_link, formula, data, test=HELD_OUT, screen=ALPHA, seed=seed)
    screening, one_split = screen(formula, data, ALPHA), scan(splits=1)
    frozen, refitted = scan(splits=splits), scan(splits=splits, refit=True)
    factors = screening.factors
    if name == "simulated_copd":
        factors.insert(1, "published", pd.Series(copd.PUBLISHED_ODDS_RATIOS))
    tables = {
        "screening": screening.table,
        "factors": factors,
        "frozen": frozen.overall,
        "best_ranges": frozen.best_ranges,
        "changes": frozen.changes().rename_axis("row"),
        "one_split": one_split.chosen,
        "one_split_changes": one_split.changes(split=1).rename_axis("row"),
        "frozen_splits": frozen.chosen,
        "profile": refitted.overall,
        "estimate": refitted.estimate(),
        "refitted_splits": refitted.chosen,
        "gains": pd.concat({"frozen": frozen.gain(), "refitted": refitted.gain()}, names=["mode", "measure"]),
    }
    title, introduction = _INTRODUCTIONS[name]
    sections: list[Section] = [
        introduction,
        (
            f"Each predictor alone; those with p < {ALPHA} are kept",
            screening.table.drop(columns=["term", "df"]),
        ),
        ("Risk and protective factors", factors),
        *scan_summary.frozen(frozen),
        (
            "The paper's second procedure: m chosen on one training set",
            one_split.chosen.drop(columns=["split", "status"]),
        ),
        ("Its test cases that change class", tables["one_split_changes"]),
        "One split says little. Repeating it, with the screening inside each:",
        *scan_summary.held_out(frozen),
        "Refitting the coefficients at each m changes the model, and not just its cutoff:",
        *scan_summary.profile(refitted),
        *scan_summary.held_out(refitted),
    ]
    plots = {
        "accuracy": frozen.plot_accuracy,
        "likelihood": refitted.plot_likelihood,
        "links": refitted.plot_links,
    }
    return Findings(
        title,
        sections,
        {f"{name}_{key}": table for key, table in tables.items()},
        {f"{name}_{key}": partial(titled, draw, title) for key, draw in plots.items()},
    )


def _simulation(replicates: int, seed: int, design: Mapping[str, Any]) -> Findings:
    results = richards_simulation.simulate(**design, replicates=replicates, seed=seed)
    summarise = partial(richards_simulation.summarise, results)
    margins = {
        name: summarise(["true_m", name]).sort_index(level=0, sort_remaining=False)
        for name in richards_simulation.DESIGN[:-1]
    }
    nouns = {"n": "sample size", "predictors": "number of predictors", "kind": "type of predictor"}
    sections: list[Section] = [
        f"{len(results):,} data sets, {replicates} for each sample size, number and type of predictors, and "
        f"true m. The true linear predictor has standard deviation {richards_simulation.SPREAD:g}. m is "
        "estimated by maximum likelihood, with the coverage of its 95% profile interval and the power of "
        "the 5% test against the logit. Gains on the logit are in percentage points of fresh test rows, "
        "for the paper's frozen scan and for the refit.",
        *((f"By {nouns[name]}", table.round(3).astype(str)) for name, table in margins.items()),
    ]
    by_size = margins["n"].rename(index="m = {:g}".format, level=0).rename(index="n = {}".format, level=1)
    gains = by_size[["frozen_gain", "refit_gain"]].set_axis(["frozen scan", "refit"], axis=1)
    plots = {
        "simulation_gain": partial(
            plot.dots, gains, xlabel="Test accuracy gained on the logit (percentage points)"
        ),
        "simulation_power": partial(
            plot.bars,
            by_size.rejects_logit.unstack(0, sort=False),
            xlabel="Sample size",
            ylabel="Share that reject the logit",
        ),
    }
    return Findings(
        "Simulation", sections, {"simulation": summarise(), "simulation_replicates": results}, plots
    )
