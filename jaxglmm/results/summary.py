"""The summary of one fit, and of a batch."""

from typing import Any

import numpy as np
import pandas as pd

from ..design import Spec
from ..fitting.accuracy import LARGEST_MOVE
from ..inference import degrees, residuals, targets
from ..inference.estimates import Estimates
from ..io.report import Report, Section, number, p_value
from ..model import messages
from . import status
from .tidy import to_frame

_STARS = ((0.001, "***"), (0.01, "**"), (0.05, "*"), (0.1, "."))


def _title(fit: Estimates) -> str:
    kind = "linear mixed model" if fit.groups else "linear model"
    return kind.capitalize() if fit.likelihood.quadratic else f"Generalised {kind}"


def _link(fit: Estimates) -> str:
    fixed = [
        f"{name} = {value.item():g}"
        if value.size == 1
        else f"{name} {'is held' if len(value) == 1 else 'varies'}"
        for name, value in fit.likelihood.link.values.items()
    ]
    return f"{fit.family}, {fit.link} link" + f" ({', '.join(fixed)})" * bool(fixed)


def brief(fit: Estimates) -> str:
    """What needs no more computing."""
    known = _data_facts(fit) | {"Status": fit.status, "AIC": fit.aic}
    coefficients = pd.DataFrame({"Estimate": fit.raw.coef[0], "Std. Error": fit.raw.se[0]}, fit.columns)
    return Report(_title(fit), [known, ("", coefficients), *_random(fit)])


def of_fit(fit: Estimates) -> Report:
    criteria = {"logLik": fit.loglik, "AIC": fit.aic, "AICc": fit.aicc, "BIC": fit.bic, "CAIC": fit.caic}
    sections: list[Section] = [
        _facts(fit),
        ("", pd.DataFrame([criteria])),
        *_random(fit),
        ("Coefficients", _coefficients(fit)),
    ]
    return Report(_title(fit), [*sections, _test_note(fit), _other_estimates(fit), *_notes(fit)])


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


def _data_facts(fit: Estimates) -> dict[str, Any]:
    """The model, and the rows that it was fitted to."""
    facts = {"Formula": fit.formula} if fit.formula else {}
    return facts | {"Family": _link(fit)} | row_facts(fit.spec, fit.model.rows_used, fit.model.n_dropped)


def _facts(fit: Estimates) -> dict[str, Any]:
    groups = "; ".join(f"{group.name}, {len(group.levels)}" for group in fit.groups)
    facts = _data_facts(fit) | {"Groups": groups, "Method": _method(fit), "Status": fit.status}
    return {name: value for name, value in facts.items() if value}


def _method(fit: Estimates) -> str:
    if fit.method == "quadrature":
        text = f"adaptive quadrature ({fit.solution.nodes[0]} nodes)"
        if len(fit.model.integrated) < len(fit.groups):
            return f"{text} on {fit.model.integrated[0]}, Laplace on the rest"
        return text
    errors = (
        fit.robust.description
        if fit.robust
        else f"standard errors from {fit.options.information} information"
    )
    return {
        "irls": f"maximum likelihood (IRLS), {errors}",
        "firth": f"Firth's penalised likelihood, {errors}",
        "laplace": f"Laplace approximation, {fit.curvature} curvature",
        "ml": "maximum likelihood",
        "reml": "restricted maximum likelihood (REML)",
    }[fit.method]


def _random(fit: Estimates) -> list[Section]:
    if not fit.groups:
        return []
    rows, raw = [], fit.raw
    for group, sds, correlations, block in zip(
        fit.groups, raw.sds, raw.correlations, raw.blocks, strict=True
    ):
        for j, (effect, sd) in enumerate(zip(group.effects, sds[0], strict=True)):
            linked = correlations[0, j, :j][block[:j] == block[j]]
            rows.append(("" if j else group.name, effect, sd**2, sd, " ".join(_fixed(r, 2) for r in linked)))
    if fit.likelihood.family.is_normal:
        rows.append(("Residual", "", fit.dispersion, fit.dispersion**0.5, ""))
    table = pd.DataFrame(rows, columns=["Group", "Effect", "Variance", "Std. Dev.", "Corr."])
    return [("Random effects", table if any(table["Corr."]) else table.drop(columns="Corr."))]


def _fixed(value: float, decimals: int) -> str:
    return "NA" if np.isnan(value) else f"{value:.{decimals}f}"


def _coefficients(fit: Estimates) -> pd.DataFrame:
    tidy, letter = to_frame(fit), "z" if np.isinf(degrees.of_coefficients(fit).df).all() else "t"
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


def _other_estimates(fit: Estimates) -> dict[str, Any]:
    facts: dict[str, Any] = {}
    for entry, value, se in zip(
        fit.likelihood.link.free, fit.raw.extra[0], fit.raw.extra_se[0], strict=False
    ):
        facts[f"Link parameter {entry.name}"] = f"{number(value)} (standard error {number(se)})"
    family = fit.likelihood.family
    if not family.exponential:
        for name, value in fit.family_params.items():
            facts[f"Family parameter {name}"] = (
                f"{number(value)} (standard error {number(fit.family_se[name])})"
            )
    elif "theta" in fit.family_params:
        facts["Theta"] = fit.theta
    elif family.has_scale and not (fit.groups and family.is_normal):
        facts["Dispersion"] = fit.dispersion
    if not fit.groups and (fit.model.problem is not None or fit.computed.null_deviance is not None):
        null_df = fit.nobs - fit.model.has_intercept
        facts["Null deviance"] = f"{number(residuals.null_deviance(fit)[0])} on {null_df} degrees of freedom"
        facts["Residual deviance"] = (
            f"{number(residuals.deviance(fit)[0])} on {fit.df_resid} degrees of freedom"
        )
    return facts


def _notes(fit: Estimates) -> list[str]:
    notes, aliased = [status.explain(fit)], np.array(fit.columns)[fit.solution.aliased[0]]
    if len(aliased):
        notes.append(f"Not estimable, being combinations of earlier columns: {', '.join(aliased)}.")
    confounded = np.array(fit.columns)[fit.solution.undetermined[0] & (fit.solution.direction[0] == 0)]
    if len(confounded):
        notes.append(
            f"Not estimable without a level or column that other tables have: {', '.join(confounded)}."
        )
    if fit.likelihood.link.uncertainty is not None:
        notes.append(
            "The link was learnt, and the standard errors allow for its uncertainty. The criteria do not "
            "count its parameters: on the rows that it was learnt from, use learn_link's AIC."
        )
    if (ratio := residuals.gross_overdispersion(fit)) is not None:
        notes.append(_overdispersion(fit, ratio))
    if len(optima := fit.optima) > 1:
        listed = ", ".join(f"{aic:.3f}" for aic in optima.iloc[:6, 1]) + ", ..." * (len(optima) > 6)
        notes.append(f"The likelihood has several optima. The starts found AIC {listed}; see .optima.")
    if status.effects_reach_edge(fit):  # the status has said what became of the check
        return notes
    if fit.method == "quadrature" and fit.laplace_move >= LARGEST_MOVE:
        notes.append(
            f"Laplace's log-likelihood was off by {abs(fit.laplace_error):.2f}, and its estimates by up to "
            f"about {fit.laplace_move:.1f} standard errors, so quadrature corrected them."
        )
    elif fit.method == "laplace" and fit.laplace_move < LARGEST_MOVE:
        notes.append(
            f"Quadrature would move no estimate by more than {fit.laplace_move:.2f} standard errors, so "
            f"Laplace's stand. The log-likelihood is quadrature's, {abs(fit.laplace_error):.3f} from theirs."
        )
    elif fit.method == "laplace" and np.isnan(fit.laplace_error):
        notes.append("The Laplace approximation was not checked against quadrature.")
    return notes


def _overdispersion(fit: Estimates, ratio: float) -> str:
    remedies = ['family="negative_binomial"'] * (not fit.likelihood.family.takes_trials) + [
        "a random effect for each row"
    ]
    return (
        f"Overdispersion: Pearson's chi-square is {ratio:.1f} times its degrees of freedom, so the standard "
        f"errors and p-values are too small. Try {' or '.join(remedies)}."
    )


def of_batch(fit: Estimates) -> Report:
    facts = _data_facts(fit) | {
        "Status": messages.counts(fit.status),
        "Method": messages.counts(fit.method),
    }
    usable, names = fit.solution.converged, list(targets.names(fit.model))
    estimates = pd.DataFrame(targets.estimates(fit)[usable])
    table = {
        "Mean": estimates.mean(),
        "SD": estimates.std(),
        "Mean SE": pd.DataFrame(fit.raw.se[usable]).mean(),
    }
    table |= {f"{100 * share:g}%": estimates.quantile(share) for share in (0.025, 0.5, 0.975)}
    heading = f"Estimates, over the {np.count_nonzero(usable)} fits that have them"
    sections: list[Section] = [
        facts,
        (heading, pd.DataFrame(table).set_axis(names)),
    ]
    return Report(f"{_title(fit)}: a batch of {fit.size}", sections)
