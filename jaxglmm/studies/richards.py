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
from ..model.checks import Seed, as_seed
from ..model.messages import quietly
from ..plots import tables as plot
from ..selection.screening import screen
from . import copd, datasets, richards_simulation

ALPHA = 0.05
HELD_OUT = 255 / 1005  # as in the paper


def run(
    splits: int = 100,
    replicates: int = 40,
    seed: Seed = 0,
    cohorts: Sequence[str] = ("simulated_copd", "wisconsin"),
    design: Mapping[str, Any] | None = None,
) -> Findings:
    """Run the paper's procedures on each cohort, and then the simulation.

    Args:
        splits: How many splits of each cohort into training and test rows.
        replicates: How many data sets for each cell of the simulation.
        seed: A whole number or a JAX key.
        cohorts: Some of "simulated_copd" and "wisconsin".
        design: Any of the simulation's `sizes`, `predictors`, `kinds`, `true_m` and `test_rows`.

    Returns:
        The report, with its tables and plots.
    """
    seed = as_seed(seed)
    models = {
        "simulated_copd": ("copd ~ .", copd.simulated_cohort(seed)),
        "wisconsin": ("diagnosis ~ .", datasets.wisconsin().drop(columns=["id", "group"])),
    }
    if not set(cohorts) <= set(models):
        raise ValueError(f"cohorts must be some of {list(models)}, not {cohorts!r}.")
    with quietly():  # every status is in the tables
        parts = [_analysis(name, *models[name], splits, seed) for name in cohorts]
        parts.append(_simulation(replicates, seed, design or {}))
    sections = [
        section for k, part in enumerate(parts, 1) for section in (f"{k}. {part.title}", *part.sections)
    ]
    tables = {name: table for part in parts for name, table in part.tables.items()}
    plots = {name: draw for part in parts for name, draw in part.plots.items()}
    return Findings("The Richards link: frozen and refitted scans of m", sections, tables, plots)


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
    """The paper's procedures on one cohort, whose `name` starts those of its tables and plots."""
    scan = partial(scan_link, formula, data, test=HELD_OUT, screen=ALPHA, seed=seed)
    screening = screen(formula, data, ALPHA)
    one_split = scan(splits=1)
    frozen = scan(splits=splits)
    refitted = scan(splits=splits, refit=True)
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
    alone = screening.table.drop(columns=["term", "df"])
    chosen_once = one_split.chosen.drop(columns=["split", "status"])
    sections: list[Section] = [
        introduction,
        (f"Each predictor alone; those with p < {ALPHA} are kept", alone),
        ("Risk and protective factors", factors),
        *scan_summary.frozen(frozen),
        ("The paper's second procedure: m chosen on one training set", chosen_once),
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
    nouns = {"n": "sample size", "predictors": "number of predictors", "kind": "type of predictor"}
    margins = {}
    for name in nouns:
        margin = richards_simulation.summarise(results, ["true_m", name])
        margins[name] = margin.sort_index(level=0, sort_remaining=False)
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
    rejections = by_size.rejects_logit.unstack(0, sort=False)
    draw_gain = partial(plot.dots, gains, xlabel="Test accuracy gained on the logit (percentage points)")
    draw_power = partial(plot.bars, rejections, xlabel="Sample size", ylabel="Share that reject the logit")
    tables = {"simulation": richards_simulation.summarise(results), "simulation_replicates": results}
    return Findings(
        "Simulation", sections, tables, {"simulation_gain": draw_gain, "simulation_power": draw_power}
    )
