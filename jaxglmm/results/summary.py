"""The summary of one fit, and of a batch."""

import numpy as np
import pandas as pd

from ..design import Spec
from ..fitting.accuracy import LARGEST_MOVE
from ..inference import degrees, residuals, targets
from ..inference.estimates import Estimates
from ..io.report import Report, Section, number, p_value
from ..model import messages
from . import status
from .tidy import optima, to_frame

_STARS = ((0.001, "***"), (0.01, "**"), (0.05, "*"), (0.1, "."))
_MOST_ENTRIES = 8  # of an array parameter, that a summary lists


def _title(fit: Estimates) -> str:
    kind = "linear mixed model" if fit.groups else "linear model"
    return kind.capitalize() if fit.likelihood.quadratic else f"Generalised {kind}"


def _link(fit: Estimates) -> str:
    """The family and the link, with any values that the link holds fixed."""
    fixed = []
    for name, value in fit.likelihood.link.values.items():
        state = "is held" if len(value) == 1 else "varies"
        fixed.append(f"{name} = {value.item():g}" if value.size == 1 else f"{name} {state}")
    text = f"{fit.family}, {fit.link} link"
    return f"{text} ({', '.join(fixed)})" if fixed else text


def brief(fit: Estimates) -> str:
    """What needs no more computing."""
    known = _data_facts(fit) | {"Status": fit.status, "AIC": fit.aic}
    coefficients = pd.DataFrame({"Estimate": fit.raw.coef[0], "Std. Error": fit.raw.se[0]}, fit.columns)
    return Report(_title(fit), [known, ("", coefficients), *_random(fit)])


def of_fit(fit: Estimates) -> Report:
    criteria = {"logLik": fit.loglik, "AIC": fit.aic, "AICc": fit.aicc, "BIC": fit.bic, "CAIC": fit.caic}
    sections: list[Section] = [_facts(fit), ("", pd.DataFrame([criteria])), *_random(fit)]
    sections += [("Coefficients", _coefficients(fit)), _test_note(fit), _other_estimates(fit), *_notes(fit)]
    return Report(_title(fit), sections)


def row_facts(spec: Spec | None, rows_used: np.ndarray, n_dropped: int) -> dict[str, str]:
    """What counts as a success, and the rows that a fit or a batch's members used."""
    facts = {}
    if spec is not None and spec.response_labels is not None:
        failure, success = spec.response_labels
        facts["Success"] = f"{spec.response} = {success} (against {failure})"
    fewest, most = np.min(rows_used), np.max(rows_used)
    facts["Rows"] = f"{most}" if fewest == most else f"{fewest} to {most}"
    if n_dropped:
        facts["Rows"] += f" ({n_dropped} dropped for missing values)"
    return facts


def _data_facts(fit: Estimates) -> dict[str, str]:
    """The model, and the rows that it was fitted to."""
    facts = {"Formula": fit.formula} if fit.formula else {}
    return facts | {"Family": _link(fit)} | row_facts(fit.spec, fit.model.rows_used, fit.model.n_dropped)


def _facts(fit: Estimates) -> dict[str, object]:
    facts = _data_facts(fit)
    if fit.groups:
        facts["Groups"] = "; ".join(f"{group.name}, {len(group.levels)}" for group in fit.groups)
    return facts | {"Method": _method(fit), "Status": fit.status}


def _method(fit: Estimates) -> str:
    errors = f"standard errors from {fit.options.information} information"
    if fit.robust:
        errors = fit.robust.description
    quadrature = f"adaptive quadrature ({fit.solution.nodes[0]} nodes)"
    if 0 < len(fit.model.integrated) < len(fit.groups):
        quadrature += f" on {fit.model.integrated[0]}, Laplace on the rest"
    return {
        "irls": f"maximum likelihood (IRLS), {errors}",
        "firth": f"Firth's penalised likelihood, {errors}",
        "laplace": f"Laplace approximation, {fit.curvature} curvature",
        "quadrature": quadrature,
        "ml": "maximum likelihood",
        "reml": "restricted maximum likelihood (REML)",
    }[fit.method]


def _random(fit: Estimates) -> list[Section]:
    if not fit.groups:
        return []
    rows = []
    for f, (group, block) in enumerate(zip(fit.groups, fit.raw.blocks, strict=True)):
        for j, (effect, sd) in enumerate(zip(group.effects, fit.raw.sds[f][0], strict=True)):
            linked = fit.raw.correlations[f][0, j, :j][block[:j] == block[j]]
            rows.append(("" if j else group.name, effect, sd**2, sd, " ".join(_fixed(r, 2) for r in linked)))
    if fit.likelihood.family.is_normal:
        rows.append(("Residual", "", fit.raw.dispersion[0], fit.raw.dispersion[0] ** 0.5, ""))
    table = pd.DataFrame(rows, columns=["Group", "Effect", "Variance", "Std. Dev.", "Corr."])
    return [("Random effects", table if any(table["Corr."]) else table.drop(columns="Corr."))]


def _fixed(value: float, decimals: int) -> str:
    return "NA" if np.isnan(value) else f"{value:.{decimals}f}"


def _coefficients(fit: Estimates) -> pd.DataFrame:
    tidy = to_frame(fit)
    letter = "z" if np.isinf(tidy.df).all() else "t"
    table = {"Estimate": tidy.estimate, "Std. Error": tidy.se}
    if _corrects_errors(fit):
        table["Test SE"] = degrees.tested_se(fit)[0]
    if letter == "t" and degrees.rule(fit) != "residual":
        table["df"] = [">9999" if df > 9999 else _fixed(df, 1) for df in tidy.df]
    table[f"{letter} value"] = [_fixed(ratio, 3) for ratio in tidy.statistic]
    table[f"Pr(>|{letter}|)"] = tidy.p_value.map(p_value)
    table[""] = tidy.p_value.map(lambda p: next((stars for cut, stars in _STARS if p < cut), "").ljust(3))
    return pd.DataFrame(table).set_axis(fit.columns)


def _corrects_errors(fit: Estimates) -> bool:
    return degrees.adjustment(fit) is not None and not fit.options.reml


def _test_note(fit: Estimates) -> str:
    rule = degrees.rule(fit)
    used = f" The t tests use {rule} degrees of freedom." if rule != "z" else ""
    if _corrects_errors(fit):
        used += " They divide by Test SE, which corrects for maximum likelihood's shrunken variances."
    return "Significance: *** 0.001, ** 0.01, * 0.05, . 0.1." + used


def _other_estimates(fit: Estimates) -> dict[str, object]:
    family = fit.likelihood.family
    facts = _named_parameters(fit)
    if family.exponential and "theta" in fit.raw.of_family:
        facts["Theta"] = fit.raw.of_family["theta"][0]
    elif family.has_scale and not (fit.groups and family.is_normal):
        facts["Dispersion"] = fit.raw.dispersion[0]
    if not fit.groups and (fit.model.problem is not None or fit.computed.null_deviance is not None):
        text = "{} on {} degrees of freedom".format
        facts["Null deviance"] = text(
            number(residuals.null_deviance(fit)[0]), fit.nobs - fit.model.has_intercept
        )
        facts["Residual deviance"] = text(number(residuals.deviance(fit)[0]), fit.df_resid)
    return facts


def _named_parameters(fit: Estimates) -> dict[str, object]:
    """The link's estimated parameters, and those of a user's family."""
    link = fit.likelihood.link
    large = [p for p in link.parameters if p.name not in link.values and len(p.entries) > _MOST_ENTRIES]
    facts: dict[str, object] = {f"Link parameter {p.name}": f"{len(p.entries)} values" for p in large}
    unlisted = {entry.name for parameter in large for entry in parameter.entries}
    for extra, x, se in zip(fit.likelihood.extras, fit.raw.extra[0], fit.extra_se[0], strict=True):
        text = f"{number(extra.transform.constrain(x))} (standard error {number(se)})"
        if extra not in fit.likelihood.family.extras:
            if extra.name not in unlisted:
                facts[f"Link parameter {extra.name}"] = text
        elif not fit.likelihood.family.exponential:
            facts[f"Family parameter {extra.name}"] = text
    return facts


def _notes(fit: Estimates) -> list[str]:
    """Paragraphs, of which the report drops the empty ones."""
    notes = [status.explain(fit)]
    confounded = fit.solution.undetermined & (fit.solution.direction == 0)
    for reason, which in (
        (", being combinations of earlier columns", fit.solution.aliased[0]),
        (" without a level or column that other tables have", confounded[0]),
    ):
        if which.any():
            notes.append(f"Not estimable{reason}: {', '.join(np.array(fit.columns)[which])}.")
    if fit.likelihood.link.uncertainty is not None:
        notes.append(
            "The link was learnt, and the standard errors allow for its uncertainty. The criteria do not "
            "count its parameters: on the rows that it was learnt from, use learn_link's AIC."
        )
    return [*notes, _overdispersion_note(fit), _optima_note(fit), _laplace_note(fit)]


def _overdispersion_note(fit: Estimates) -> str:
    ratio = residuals.gross_overdispersion(fit)
    if ratio is None:
        return ""
    family = "" if fit.likelihood.family.takes_trials else 'family="negative_binomial" or '
    return (
        f"Overdispersion: Pearson's chi-square is {ratio:.1f} times its degrees of freedom, so the standard "
        f"errors and p-values are too small. Try {family}a random effect for each row."
    )


def _optima_note(fit: Estimates) -> str:
    if not fit.solution.optima.size:  # there was one start
        return ""
    found = [f"{aic:.3f}" for aic in optima(fit).iloc[:, 1]]
    listed = ", ".join(found if len(found) <= 6 else [*found[:6], "..."])
    note = f"The likelihood has several optima. The starts found AIC {listed}; see .optima."
    return note if len(found) > 1 else ""


def _laplace_note(fit: Estimates) -> str:
    if status.effects_reach_edge(fit):  # the status has said what became of the check
        return ""
    error = abs(fit.solution.error[0])
    move = fit.solution.move[0]
    if fit.method == "quadrature" and move >= LARGEST_MOVE:
        return (
            f"Laplace's log-likelihood was off by {error:.2f}, and its estimates by up to "
            f"about {move:.1f} standard errors, so quadrature corrected them."
        )
    if fit.method == "laplace" and move < LARGEST_MOVE:
        return (
            f"Quadrature would move no estimate by more than {move:.2f} standard errors, so "
            f"Laplace's stand. The log-likelihood is quadrature's, {error:.3f} from theirs."
        )
    unchecked = fit.method == "laplace" and np.isnan(error)
    return "The Laplace approximation was not checked against quadrature." if unchecked else ""


def of_batch(fit: Estimates) -> Report:
    facts = _data_facts(fit) | {"Status": messages.counts(fit.status), "Method": messages.counts(fit.method)}
    usable = fit.solution.converged
    estimates = pd.DataFrame(targets.estimates(fit)[usable])
    errors = pd.DataFrame(fit.raw.se[usable])
    columns = {"Mean": estimates.mean(), "SD": estimates.std(), "Mean SE": errors.mean()}
    columns |= {f"{100 * share:g}%": estimates.quantile(share) for share in (0.025, 0.5, 0.975)}
    table = pd.DataFrame(columns).set_axis(list(targets.names(fit.model)))
    heading = f"Estimates, over the {np.count_nonzero(usable)} fits that have them"
    return Report(f"{_title(fit)}: a batch of {fit.size}", [facts, (heading, table)])
