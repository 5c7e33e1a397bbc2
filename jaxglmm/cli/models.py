"""`jaxglmm fit` and `jaxglmm compare`."""

from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from typer import Option

from . import options as o
from .output import Output

if TYPE_CHECKING:
    import pandas as pd

    from ..families import Likelihood
    from ..io.findings import Draw, Findings
    from ..results.fit import Fit


def fit(
    file: o.File,
    formula: o.Formula,
    reading: o.Reading,
    output: Output,
    family: o.Family = "binomial",
    link: Annotated[str | None, Option(metavar="NAME", help=o.LINKS)] = None,
    weights: o.Weights = None,
    offset: o.Offset = None,
    n_agq: o.Nodes = "auto",
    reml: o.Reml = False,
    firth: Annotated[
        bool, Option("--firth", help="Binomial GLMs: finite estimates under separation.")
    ] = False,
    intervals: Annotated[
        Literal["wald", "profile", "bootstrap"] | None, Option(help="Add intervals for every parameter.")
    ] = None,
    level: o.Level = 0.95,
    seed: o.Seed = 0,
    save: Annotated[Path | None, Option(metavar="FILE", help="Keep the model for predict.")] = None,
    rows: Annotated[bool, Option("--rows", help="Put the training rows in the saved model too.")] = False,
) -> "Findings":
    """Fit a GLM, or a mixed model if the formula has random effects.

    \b
    Examples:
      jaxglmm fit trial.csv "cured ~ dose + arm" --link probit
      jaxglmm fit trial.csv "cured ~ dose + (1 | site)" --out report.html --save model.json
      jaxglmm fit counts.xlsx "cases ~ year + offset(log(people))" --family poisson --format csv
    """
    from .. import glm, glmm
    from ..design.formula import read_formula
    from ..inference.wald import check_level
    from ..io.findings import Findings
    from ..results.fit import estimates_of

    check_level(level)
    mixed = bool(read_formula(formula, ("",)).groups)
    if rows and save is None:
        raise ValueError("--rows needs --save.")
    if mixed and firth:
        raise ValueError("--firth is for models without random effects.")
    if not mixed and (reml or n_agq != "auto"):
        raise ValueError("--reml and --n-agq need random effects in the formula, such as (1 | group).")
    fitter = partial(glmm, n_agq=o.nodes_of(n_agq), reml=reml) if mixed else partial(glm, firth=firth)
    chosen = None if link is None else o.link_of(link)
    data = reading.read(file, [*o.columns_of(formula), weights, offset])
    model = fitter(formula, data, family, chosen, weights=weights, offset=offset)

    summary = model.summary()
    likelihood = estimates_of(model, "fit").likelihood
    tables = _tables(model, likelihood, level)
    sections = list(summary.sections)
    if intervals is not None:
        limits = model.confint(level, intervals, "all", seed=seed).rename_axis("parameter")
        tables["intervals"] = model.parameters.to_frame("estimate").rename_axis("parameter").join(limits)
        heading = f"{intervals.capitalize()} intervals at {100 * level:g}%"
        sections.append((heading, tables["intervals"].rename_axis(None)))
    if save is not None:
        save.parent.mkdir(parents=True, exist_ok=True)
        model.save(save, rows, output.overwrite)
    return Findings(summary.title, sections, tables, _plots(model, likelihood))


def _tables(model: "Fit", likelihood: "Likelihood", level: float) -> dict[str, "pd.DataFrame"]:
    import pandas as pd

    facts = {"formula": model.formula, "family": model.family, "link": repr(likelihood.link)}
    tables = {
        "coefficients": model.to_frame(level),
        "model": pd.DataFrame([facts]).join(model.criteria()).assign(n_dropped=model.n_dropped),
        "parameters": model.to_frame(level, of="parameters"),
    }
    if likelihood.family.models_probability and model.link == "logit":
        tables["odds_ratios"] = model.odds_ratios(level).rename_axis("term")
    if model.groups:
        tables["random_effects"] = model.to_frame(level, of="random")
    return tables


def _plots(model: "Fit", likelihood: "Likelihood") -> dict[str, "Draw"]:
    from ..plots import fits

    if model.status == "not_converged":
        return {}
    draws: list[Draw] = [fits.coefficients, fits.residuals]
    if likelihood.family.models_probability:
        draws += [fits.roc, fits.calibration]
    plots: dict[str, Draw] = {draw.__name__: partial(draw, model) for draw in draws}
    for number, group in enumerate(model.groups, 1):  # numbered, since a column's name is no safe file name
        suffix = f"_{number}" if len(model.groups) > 1 else ""
        plots[f"random_effects{suffix}"] = partial(fits.random_effects, model, group=group.name)
    return plots


def compare(
    file: o.File,
    formulas: o.Formulas,
    reading: o.Reading,
    family: o.Families = None,
    link: Annotated[list[str] | None, Option(metavar="NAME", help=f"{o.LINKS} Repeatable.")] = None,
    by: Annotated[Literal["aic", "aicc", "bic", "caic"], Option(help="The criterion that ranks.")] = "aic",
    weights: o.Weights = None,
    offset: o.Offset = None,
    n_agq: o.Nodes = "auto",
) -> "Findings":
    """Rank every formula under every family and link.

    All are fitted to the rows that are complete for every formula. The default family is binomial.

    \b
    Examples:
      jaxglmm compare trial.csv "cured ~ dose" "cured ~ dose + (1 | site)"
      jaxglmm compare trial.csv "cured ~ dose" --link logit --link probit --link cloglog --by bic
      jaxglmm compare counts.csv "cases ~ year" --family poisson --family negative_binomial
    """
    from ..io.findings import Findings
    from ..model.inputs import check_likelihood
    from ..plots.tables import dots
    from ..results import comparison

    families = list(dict.fromkeys(family or ["binomial"]))
    links = [o.link_of(text) for text in dict.fromkeys(link or ())]
    models = {f"m{number}": formula for number, formula in enumerate(formulas, 1)}
    settings = {"weights": weights, "offset": offset, "n_agq": o.nodes_of(n_agq)}
    data = reading.read(file, [*o.columns_of(*formulas), weights, offset])
    fits: dict[tuple[str, str, str], Fit] = {}
    for name in families:
        own_links = links or [check_likelihood(name, None).link]
        grid = comparison.grid(models, data, own_links, name, **settings)
        fits |= {(model, name, link_name): fitted for (model, link_name), fitted in grid.fits.items()}
    ranking = comparison.compare(fits, by).rename_axis(["model", "family", "link"])
    if len(families) == 1:
        ranking = ranking.droplevel("family")
    rows = next(iter(fits.values())).nobs
    facts = models | {"Family": ", ".join(families), "Rows": f"{rows} of {len(data)}"}
    shown = ranking.filter(["rank", "status", "n_parameters", "loglik", by, "delta", "weight", "auc"])
    return Findings(
        f"Models ranked by {by.upper()}",
        [facts, ("", shown.reset_index())],
        {"ranking": ranking.assign(formula=[models[name] for name, *_ in ranking.index])},
        {by: partial(dots, ranking[[by]], xlabel=f"{by.upper()} (lower is better)")},
    )
