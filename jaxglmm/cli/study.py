"""`jaxglmm study`: the worked analyses."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from . import options as o
from .command import add_command, group

if TYPE_CHECKING:
    from ..io.findings import Findings

app = group(
    """Repeat a published analysis, and compare it with the paper.

    \b
    Examples:
      jaxglmm study wisconsin --out wisconsin.html
      jaxglmm study richards --out results
    """
)


def wisconsin() -> "Findings":
    """Four links by four random structures on the Wisconsin data.

    \b
    Example:
      jaxglmm study wisconsin --out wisconsin.html
    """
    from ..studies import wisconsin

    return _leading(wisconsin.run(), "aic")


def richards(
    splits: o.Splits = 100,
    replicates: Annotated[int, Option(metavar="N", min=1, help="Data sets for each simulated cell.")] = 40,
    seed: o.Seed = 0,
) -> "Findings":
    """The Richards link as a classifier: two cohorts and a simulation.

    \b
    Example:
      jaxglmm study richards --replicates 20 --out richards.html
    """
    from ..studies import richards

    return _leading(richards.run(splits=splits, replicates=replicates, seed=seed), "simulation")


def lasso(
    data: Annotated[
        Path | None, Option(help="The BrEaST clinical workbook. Without it the cohort is simulated.")
    ] = None,
    splits: o.Splits = 100,
    seed: o.Seed = 0,
) -> "Findings":
    """The lasso against stepwise selection for breast ultrasound.

    \b
    Examples:
      jaxglmm study lasso
      jaxglmm study lasso --data BrEaST-Lesions-USG-clinical-data-Dec-15-2023.xlsx --out lasso.html
    """
    from ..studies import lasso

    return lasso.run(data, splits, seed)


def _leading(findings: "Findings", name: str) -> "Findings":
    """With the main table, which CSV holds, first."""
    return replace(findings, tables={name: findings.tables[name], **findings.tables})


for _command in (wisconsin, richards, lasso):
    add_command(app, _command)
