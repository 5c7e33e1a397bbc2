"""`jaxglmm resplit`."""

from functools import partial
from typing import TYPE_CHECKING, Annotated

from typer import Option

from . import options as o

if TYPE_CHECKING:
    from ..io.findings import Findings


def resplit(
    file: o.File,
    formulas: o.Formulas,
    reading: o.Reading,
    method: Annotated[
        list[str] | None,
        Option(
            metavar="NAME",
            help="lasso, elastic_net, ridge, stepwise or glm. Repeatable; by default lasso and stepwise.",
        ),
    ] = None,
    comparator: Annotated[
        list[str] | None, Option(metavar="COLUMN", help="A ready score to compare with. Repeatable.")
    ] = None,
    splits: o.Splits = 100,
    test: o.Test = 0.3,
    folds: Annotated[int, Option(metavar="N", min=2, help="The folds that choose lambda.")] = 10,
    groups: o.Groups = None,
    stratify: o.Stratify = True,
    bins: Annotated[
        list[str] | None, Option(metavar="COLUMN=N", help="Cut at each split's own quantiles. Repeatable.")
    ] = None,
    seed: o.Seed = 0,
) -> "Findings":
    """Compare classifiers over many train/test splits.

    Each formula is a set of candidate terms for the same two-class response.

    \b
    Examples:
      jaxglmm resplit scans.csv "malignant ~ . - id" --out report.html
      jaxglmm resplit scans.csv "malignant ~ size + shape" "malignant ~ size + shape + age" \\
          --method lasso --method glm --comparator radiologist --bins age=4
    """
    import pandas as pd

    from ..design.formula import read_formula
    from ..design.syntax import parse
    from ..experiments.resplit.interface import resplit as run
    from ..io.findings import Findings

    parsed = [read_formula(formula, ("",)) for formula in formulas]
    if len({formula.response.text for formula in parsed}) > 1:
        raise ValueError("Every formula must have the same response.")
    counts = o.named_values("--bins", "age=4", bins)
    if not all(count.isdecimal() for count in counts.values()):
        raise ValueError("--bins takes a whole number of bins, as in age=4.")
    models = {f"m{number}": formula for number, formula in enumerate(formulas, 1)}
    study = run(
        parsed[0].response.text,
        reading.read(file, [*o.columns_of(*formulas), *(comparator or ()), *counts, groups]),
        {name: parse(formula).args[1].text for name, formula in models.items()},
        method or ("lasso", "stepwise"),
        comparators=comparator or (),
        splits=splits,
        test=o.size_of(test),
        folds=folds,
        groups=groups,
        stratify=stratify,
        bins={name: int(count) for name, count in counts.items()},
        seed=seed,
    )
    summary = study.summary()
    metrics = ("auc", "error")
    tables = {"means": study.means, "splits": study.table, "selection": study.frequency}
    tables["coefficients"] = study.coef
    if len(study.means) > 1:
        by_metric = {metric: study.compare(metric) for metric in metrics}
        tables["comparisons"] = pd.concat(by_metric, names=["metric"]).droplevel(1)
    plots = {metric: partial(study.plot_box, metric) for metric in metrics} | {
        "selection": study.plot_frequency
    }
    return Findings(summary.title, [models, *summary.sections], tables, plots)
