"""The LASSO against stepwise selection for breast ultrasound, over resplits.

This follows "Logistic LASSO regression for the diagnosis of breast cancer using clinical demographic data and
the BI-RADS lexicon for ultrasonography", whose data are private, and adds the elastic net.
"""

from functools import partial
from os import PathLike

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from ..experiments.resplit.interface import resplit
from ..experiments.resplit.result import OVERLAP, Resplits, readable
from ..io.findings import Draw, Findings, titled
from ..io.report import Section
from ..model.checks import Seed, as_seed
from ..model.messages import quietly
from . import ultrasound

METHODS = {"stepwise": "stepwise", "lasso": "lasso", "elastic net": "elastic_net"}
SETS = ("descriptors", "with clinical")
TEST_SHARE = 40 / 139

# As published.
PUBLISHED = pd.DataFrame(
    [[0.253, 0.759], [0.234, 0.785], [0.168, 0.844], [0.258, 0.735], [0.196, 0.873], [0.088, 0.880]],
    pd.MultiIndex.from_product([SETS, ["stepwise", "lasso", "radiologists"]], names=["covariates", "method"]),
    ["error", "auc"],
).swaplevel()


def run(data: str | PathLike[str] | None = None, splits: int | ArrayLike = 100, seed: Seed = 0) -> Findings:
    """Run the paper's whole protocol.

    Args:
        data: The path of the BrEaST clinical workbook. Without it, the cohort is simulated.
        splits: How many splits into training and test rows, or the splits themselves, as in `resplit`.
        seed: A whole number or a JAX key, for the splits and any simulated cohort.

    Returns:
        The report, with its tables and plots.
    """
    seed = as_seed(seed)
    cohort = ultrasound.simulated(seed) if data is None else ultrasound.read_workbook(data)
    covariates = dict(zip(SETS, (cohort.descriptors, cohort.descriptors + cohort.clinical), strict=True))
    protocol = partial(
        resplit, splits=splits, seed=seed, test=round(TEST_SHARE * len(cohort.table)), bins=cohort.bins
    )
    with quietly():  # every status is in the tables
        study = protocol("malignant", cohort.table, covariates, METHODS, comparators=cohort.comparators)
    comparisons = {metric: study.compare(metric) for metric in ("auc", "error")}
    tables = {
        "means": study.means,
        "splits": study.table,
        "comparisons": pd.concat(comparisons, names=["metric"]).droplevel(1),
        "selection": study.frequency,
        "coefficients": study.coef,
    }
    held_out = np.count_nonzero(study.splits[0] == 0)
    trained = len(study.index) - held_out
    sections: list[Section] = [
        cohort.description,
        f"{len(study.splits)} stratified splits of {trained} training and {held_out} test "
        "masses. Stepwise selection goes both ways from the intercept, by AIC; lambda minimises the 10-fold "
        "deviance. Bin edges, terms, lambda and the cut-off all come from the training rows.",
        ("Means over the test sets", study.means.reset_index()),
        ("Published, on the paper's private cohort", PUBLISHED.reset_index()),
        ("Differences in AUC", readable(_of_interest(comparisons["auc"], cohort))),
        ("Differences in error", readable(_of_interest(comparisons["error"], cohort))),
        OVERLAP + " The paper reports those two.",
        _separation(study),
        ("Coefficients on all the masses, with clinical data", _coefficients(study)),
    ]
    plots: dict[str, Draw] = {
        "auc": partial(study.plot_box, "auc"),
        "error": partial(study.plot_box, "error"),
        "selection": study.plot_frequency,
        "path": partial(study.plot_path, "lasso", SETS[1]),
        "cv": partial(study.plot_cv, "lasso", SETS[1]),
    }
    title = "LASSO against stepwise selection for breast ultrasound"
    if data is None:  # a file can travel without the report
        tables = {f"simulated_{name}": table for name, table in tables.items()}
        plots = {f"simulated_{name}": partial(titled, draw, "Simulated data") for name, draw in plots.items()}
        title += " (simulated data)"
    return Findings(title, sections, tables, plots)


def _of_interest(comparisons: pd.DataFrame, cohort: ultrasound.Cohort) -> pd.DataFrame:
    """The lasso against each other method on the same covariates, itself on others, and the readers."""
    wanted = [{f"lasso ({name})", f"{method} ({name})"} for name in SETS for method in METHODS]
    wanted += [{f"lasso ({name})" for name in SETS}]
    wanted += [{f"lasso ({SETS[1]})", reader} for reader in cohort.comparators]
    pairs = zip(comparisons["first"], comparisons["second"], strict=True)
    return comparisons[[set(pair) in wanted for pair in pairs]]


def _separation(study: Resplits) -> str:
    """A paragraph on how often stepwise selection had no finite estimates."""
    stepwise = study.table[study.table.method == "stepwise"]
    counts = (stepwise.status == "separation").groupby(stepwise.covariates).sum()
    return (
        f"Stepwise selection ended in separation on {counts[SETS[0]]} splits with descriptors alone, and on "
        f"{counts[SETS[1]]} with clinical data. Such coefficients have no finite estimate and show as Inf; "
        "the paper's, which reach several thousand, are where its optimiser stopped."
    )


def _coefficients(study: Resplits) -> pd.DataFrame:
    """Each method's, with the clinical data, for the terms that any of them keeps."""
    table = study.coef[[f"{method} ({SETS[1]})" for method in METHODS]].set_axis(list(METHODS), axis=1)
    return table[(table != 0).any(axis=1)]
