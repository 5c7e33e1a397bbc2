"""`jaxglmm scan`."""

from typing import TYPE_CHECKING, Annotated

from typer import Option

from . import options as o

if TYPE_CHECKING:
    from ..io.findings import Draw, Findings


def scan(
    file: o.File,
    formula: o.Formula,
    reading: o.Reading,
    link: Annotated[
        str, Option(metavar="NAME", help="richards, aranda_ordaz, student_t or stukel.")
    ] = "richards",
    grid: Annotated[
        list[str] | None,
        Option(
            metavar="NAME=VALUES",
            help="FROM:TO:STEP, or a list with commas, for each parameter. For richards, m=1:3:0.01.",
        ),
    ] = None,
    refit: Annotated[bool, Option("--refit", help="Fit the coefficients anew at each point.")] = False,
    splits: Annotated[
        int | None, Option(metavar="N", min=1, help="Test the choice on this many train/test splits.")
    ] = None,
    test: o.Test = 0.25,
    groups: o.Groups = None,
    stratify: o.Stratify = True,
    screen: Annotated[
        float | None, Option(metavar="P", help="Keep the terms whose own p-value is below this.")
    ] = None,
    cutoff: Annotated[float, Option(metavar="P", help="Above this a case is called positive.")] = 0.5,
    family: o.Family = "binomial",
    weights: o.Weights = None,
    offset: o.Offset = None,
    seed: o.Seed = 0,
) -> "Findings":
    """Score a model over a grid of link shapes.

    The coefficients stay at the logit's unless --refit, which gives the profile likelihood.

    \b
    Examples:
      jaxglmm scan copd.csv "copd ~ age + smoker" --splits 100
      jaxglmm scan copd.csv "copd ~ age + smoker" --link aranda_ordaz --grid alpha=0:4:0.1 --refit
    """
    from ..experiments.scan.interface import scan_link
    from ..io.findings import Findings

    axes = {name: _values(text) for name, text in o.named_values("--grid", "m=1:3:0.01", grid).items()}
    chosen = o.link_of(link)
    unset = [parameter.name for parameter in chosen.free if parameter.name not in axes]
    if not chosen.parameters:
        raise ValueError(f"The {link} link has no shape to scan.")
    if unset and (axes or chosen.name != "richards"):
        raise ValueError(f"The {link} link needs values to scan: add --grid {unset[0]}=FROM:TO:STEP.")
    found = scan_link(
        formula,
        reading.read(file, [*o.columns_of(formula), groups, weights, offset]),
        chosen,
        axes or None,
        refit,
        splits,
        test=o.size_of(test),
        stratify=stratify,
        groups=groups,
        screen=screen,
        cutoff=cutoff,
        family=family,
        weights=weights,
        offset=offset,
        seed=seed,
    )
    summary = found.summary()
    tables = {"scan": found.table, "coefficients": found.coef}
    tables |= {"estimate": found.estimate()} if refit else {"changes": found.changes().rename_axis("row")}
    if splits is not None:
        tables |= {"overall": found.overall, "chosen": found.chosen, "gain": found.gain()}
    plots: dict[str, Draw] = {"accuracy": found.plot_accuracy} if "correct" in found.overall else {}
    plots |= {"likelihood": found.plot_likelihood, "links": found.plot_links}
    return Findings(summary.title, summary.sections, tables, plots)


def _values(text: str) -> list[float]:
    """The numbers of one --grid option."""
    import numpy as np

    from ..experiments.scan.grid import MAX_POINTS

    try:
        if ":" not in text:
            return [float(value) for value in text.split(",")]
        start, stop, step = map(float, text.split(":"))
        steps = (stop - start) / step
    except (ValueError, ZeroDivisionError):
        raise ValueError(f"--grid takes FROM:TO:STEP or numbers with commas, not {text!r}.") from None
    if not 0 <= steps < MAX_POINTS:
        raise ValueError(f"--grid {text} must step from FROM to TO in at most {MAX_POINTS:,} points.")
    return (start + step * np.arange(int(steps + 1e-9) + 1)).round(12).tolist()
