"""`jaxglmm predict`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from typer import Argument, Option

from . import options as o
from .output import Output

if TYPE_CHECKING:
    from ..design import Spec
    from ..io.findings import Findings

_PREVIEW = 10


def predict(
    model: Annotated[Path, Argument(metavar="MODEL", help="Saved by fit --save, or from Python.")],
    file: o.File,
    reading: o.Reading,
    output: Output,
    type: Annotated[
        Literal["response", "link"], Option(help="The mean, or the linear predictor.")
    ] = "response",
    se: Annotated[bool, Option("--se", help="Add a standard error and an interval.")] = False,
    level: o.Level = 0.95,
    random: Annotated[
        Literal["modes", "zero", "average"],
        Option(help="Mixed models: for each row's own group, a typical group, or the population."),
    ] = "modes",
    allow_new_groups: Annotated[
        bool, Option("--allow-new-groups", help="Give groups not seen in training effects of zero.")
    ] = False,
    keep: Annotated[
        list[str] | None, Option(metavar="COLUMN", help="Copy a column, such as an id. Repeatable.")
    ] = None,
) -> "Findings":
    """Predict a table's rows from a saved model.

    \b
    Examples:
      jaxglmm predict model.json new.csv --keep id --out predictions.csv
      jaxglmm predict model.json new.csv --se --random average
    """
    import pandas as pd

    from ..design.table import Table
    from ..io.findings import Findings
    from ..loading import load
    from ..results.fit import Fit, estimates_of

    fit = load(model)
    kept = list(dict.fromkeys(keep or ()))
    described = estimates_of(fit, "predict") if isinstance(fit, Fit) else fit
    spec = getattr(described, "spec", None)
    if spec is None or getattr(described, "batched", False):
        raise ValueError(
            f"{model} holds a batch or a fit of arrays. This command needs one fit of a formula."
        )
    if se and not isinstance(fit, Fit):
        raise ValueError("--se needs a GLM or a mixed model: a penalised fit has no standard errors.")
    wanted = [*o.columns_of(spec.formula), *spec.dot, spec.offset_column, *kept]
    data = reading.read(file, wanted, _labelled_columns(spec))
    for name in kept:
        Table(data).require(name)
    settings = {"se": se, "level": level, "random": random, "allow_new_groups": allow_new_groups}
    found = fit.predict(data, type=type, **(settings if isinstance(fit, Fit) else {}))
    table = found.rename(columns={"fit": "prediction"}) if se else found.to_frame("prediction")
    for name in kept:
        if name in ("row", *table):
            raise ValueError(f"--keep cannot copy {name!r}: the output has a column of that name.")
    facts = {"Formula": spec.formula, "Rows": len(table)}
    if spec.response_labels is not None:
        facts["Success"] = spec.response_labels[-1]
    gaps = table.prediction.isna().sum()
    if gaps:
        facts["Rows"] = f"{len(table)} ({gaps} with a missing value, so without a prediction)"
    if kept:  # as written, so that 007 stays 007
        table = pd.concat([reading.read(file, wanted, kept)[kept], table], axis=1)
    table = table.rename_axis("row")
    cut = len(table) > _PREVIEW and any(path.suffix == ".csv" for path in output.out or ())
    heading, shown = (f"The first {_PREVIEW} rows", table.head(_PREVIEW)) if cut else ("", table)
    return Findings("Predictions", [facts, (heading, shown.reset_index())], {"predictions": table}, {})


def _labelled_columns(spec: "Spec") -> list[str]:
    """Columns that held text in training. They are text here too, even if these rows' labels are digits."""
    from ..design.factors import TRUTH_LEVELS
    from ..design.formula import read_formula

    parsed = read_formula(spec.formula, spec.dot)
    factors = [([parsed.variables[name]], levels) for name, levels in spec.codings.items()]
    factors += [(list(group.variables), spec.group_levels[group.name]) for group in parsed.groups]
    columns: list[str] = []
    for nodes, levels in factors:
        if isinstance(levels, int) or set(levels) <= set(TRUTH_LEVELS):
            continue
        for at, node in enumerate(nodes):
            labels = [level.split(":")[at] for level in levels] if len(nodes) > 1 else levels
            keeps_labels = node.kind == "name" or node.calls("factor", "as.factor", "C", "relevel")
            if keeps_labels and not all(map(_is_number, labels)):
                columns += node.names()
    return columns


def _is_number(level: str) -> bool:
    """Whether a number would have got this very label."""
    from ..design.factors import label

    try:
        return level == label(int(level) if level.lstrip("-").isdecimal() else float(level))
    except ValueError:
        return False
