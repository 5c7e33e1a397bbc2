"""The summary of one fit, and of a batch."""

from itertools import combinations
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from . import degrees, messages
from .accuracy import LARGEST_MOVE
from .report import Report, Section, number, p_value

if TYPE_CHECKING:
    from .fit import Fit

_STARS = ((0.001, "***"), (0.01, "**"), (0.05, "*"), (0.1, "."))


def _title(fit: "Fit") -> str:
    kind = "linear mixed model" if fit.groups else "linear model"
    return kind.capitalize() if fit.likelihood.quadratic else f"Generalised {kind}"


def _link(fit: "Fit") -> str:
    fixed = [
        f"{name} = {value[0]:g}" if len(value) == 1 else f"{name} varies"
        for name, value in fit.likelihood.link.values.items()
    ]
    return f"{fit.family}, {fit.link} link" + f" ({', '.join(fixed)})" * bool(fixed)


def brief(fit: "Fit") -> str:
    """What needs no more computing."""
    facts = {"Formula": fit.formula, "Family": _link(fit), "Status": fit.status, "AIC": fit.aic}
    coefficients = pd.DataFrame({"Estimate": fit._coef[0], "Std. Error": fit._se[0]}, fit.columns)
    return Report(
        _title(fit), [{k: v for k, v in facts.items() if v is not None}, ("", coefficients), *_random(fit)]
    )


def of_fit(fit: "Fit") -> Report:
    criteria = {"logLik": fit.loglik, "AIC": fit.aic, "AICc": fit.aicc, "BIC": fit.bic, "CAIC": fit.caic}
    sections = [
        _facts(fit),
        ("", pd.DataFrame([criteria])),
        *_random(fit),
        ("Coefficients", _coefficients(fit)),
    ]
    return Report(_title(fit), [*sections, _test_note(fit), _other_estimates(fit), *_notes(fit)])


def _facts(fit: "Fit") -> dict[str, Any]:
    facts = {"Formula": fit.formula, "Family": _link(fit)}
    if fit.spec is not None and fit.spec.response_labels is not None:
        failure, success = fit.spec.response_labels
        facts["Success"] = f"{fit.spec.response} = {success} (against {failure})"
    rows = f"{fit.nobs}" + f" ({fit.n_dropped} dropped for missing values)" * bool(fit.n_dropped)
    groups = "; ".join(f"{group.name}, {len(group.levels)}" for group in fit.groups)
    facts |= {"Rows": rows, "Groups": groups, "Method": _method(fit), "Status": fit.status}
    return {name: value for name, value in facts.items() if value}


def _method(fit: "Fit") -> str:
    if fit.method == "quadrature":
        partial = (
            fit.problem is not None
            and fit.problem.layout is not None
            and fit.problem.layout.depth < len(fit.groups)
        )
        where = (
            f" on {fit.groups[fit.covariances.order[0]].name}, Laplace on the rest"
            if partial and fit.covariances
            else ""
        )
        return f"adaptive quadrature ({fit.solution.nodes[0]} nodes){where}"
    errors = fit.known.get("errors", f"standard errors from {fit.options.information} information")
    return {
        "irls": f"maximum likelihood (IRLS), {errors}",
        "firth": f"Firth's penalised likelihood, {errors}",
        "laplace": f"Laplace approximation, {fit.curvature} curvature",
        "ml": "maximum likelihood",
        "reml": "restricted maximum likelihood (REML)",
    }[fit.method]


def _random(fit: "Fit") -> list[Section]:
    rows: list[dict[str, Any]] = []
    for group, root in zip(fit.groups, fit._roots, strict=True):
        variances, correlations = (root[0] ** 2).sum(1), np.asarray(fit.re_corr[group.name])
        linked = {j: [] for j in range(len(variances))}  # type: dict[int, list[str]]
        for i, j in combinations(range(len(variances)), 2):
            linked[j] += ["" if correlations[i, j] == 0 else f"{correlations[i, j]:.2f}".replace("nan", "NA")]
        for j, (effect, variance) in enumerate(zip(group.effects, variances, strict=True)):
            name = "" if j else group.name
            rows.append(
                {
                    "Group": name,
                    "Effect": effect,
                    "Variance": variance,
                    "Std. Dev.": variance**0.5,
                    "Corr.": " ".join(linked[j]).strip(),
                }
            )
    if rows and fit.family == "gaussian":
        rows.append(
            {
                "Group": "Residual",
                "Effect": "",
                "Variance": fit.dispersion,
                "Std. Dev.": fit.dispersion**0.5,
                "Corr.": "",
            }
        )
    table = pd.DataFrame(rows)
    return (
        [("Random effects", table if table["Corr."].any() else table.drop(columns="Corr."))] if rows else []
    )


def _coefficients(fit: "Fit") -> pd.DataFrame:
    tidy, letter = fit.to_frame(), "z" if np.isinf(fit._df).all() else "t"
    table = {"Estimate": tidy.estimate, "Std. Error": tidy.se}
    if letter == "t" and fit.groups:
        table["df"] = tidy.df.map("{:.1f}".format).str.replace("nan", "NA")
    table[f"{letter} value"] = tidy.statistic.map("{:.3f}".format).astype(object).replace("nan", "NA")
    table[f"Pr(>|{letter}|)"] = tidy.p_value.map(p_value)
    table[""] = tidy.p_value.map(lambda p: next((stars for cut, stars in _STARS if p < cut), "").ljust(3))
    return pd.DataFrame(table).set_axis(fit.columns)


def _test_note(fit: "Fit") -> str:
    rule = degrees.rule(fit)
    used = f" The t tests use {rule} degrees of freedom." if rule != "z" else ""
    return "Significance: *** 0.001, ** 0.01, * 0.05, . 0.1." + used


def _other_estimates(fit: "Fit") -> dict[str, Any]:
    facts: dict[str, Any] = {}
    for name, value in fit.link_params.items():
        facts[f"Link parameter {name}"] = f"{number(value)} (standard error {number(fit.link_se[name])})"
    if fit.family == "negative_binomial":
        facts["Theta"] = fit.theta
    elif not fit.likelihood.family.discrete and not (fit.groups and fit.family == "gaussian"):
        facts["Dispersion"] = fit.dispersion
    if not fit.groups and (fit.problem is not None or "deviance" in fit.known):
        intercept = (
            fit.spec.has_intercept
            if fit.spec
            else bool((np.ptp(fit.training.inputs.X[0].astype(float), axis=0) == 0).any())
            if fit.problem
            else True
        )
        facts["Null deviance"] = f"{number(fit.null_deviance)} on {fit.nobs - intercept} degrees of freedom"
        facts["Residual deviance"] = f"{number(fit.deviance)} on {fit.df_resid} degrees of freedom"
    return facts


def _notes(fit: "Fit") -> list[str]:
    notes, aliased = [messages.explain(fit)], np.array(fit.columns)[fit.solution.aliased[0]]
    if len(aliased):
        notes.append(f"Not estimable, being combinations of earlier columns: {', '.join(aliased)}.")
    if len(optima := fit.optima) > 1:
        listed = ", ".join(f"{aic:.3f}" for aic in optima.iloc[:6, 1]) + ", ..." * (len(optima) > 6)
        notes.append(f"The likelihood has several optima. The starts found AIC {listed}; see .optima.")
    if fit.method == "quadrature" and fit.laplace_move >= LARGEST_MOVE:
        notes.append(
            f"Laplace's log-likelihood was off by {abs(fit.laplace_error):.2f}, and its estimates by up to about "
            f"{fit.laplace_move:.1f} standard errors, so quadrature corrected them."
        )
    elif fit.method == "laplace" and fit.laplace_move < LARGEST_MOVE:
        notes.append(
            f"Quadrature would move no estimate by more than {fit.laplace_move:.2f} standard errors, so Laplace's "
            f"stand. The log-likelihood is quadrature's, {abs(fit.laplace_error):.3f} from Laplace's."
        )
    elif fit.method == "laplace" and np.isnan(fit.laplace_error):
        notes.append("The Laplace approximation was not checked against quadrature.")
    return notes


def of_batch(fit: "Fit") -> Report:
    facts = {
        "Formula": fit.formula,
        "Family": _link(fit),
        "Status": messages.counts(fit.status),
        "Method": messages.counts(fit.method),
    }
    usable, sds = fit.solution.converged, [np.linalg.norm(root, axis=-1) for root in fit._roots]
    names = [
        *fit.columns,
        *(f"sd({effect} | {group.name})" for group in fit.groups for effect in group.effects),
    ]
    estimates = pd.DataFrame(np.hstack([fit._coef, *sds])[usable])
    table = {"Mean": estimates.mean(), "SD": estimates.std(), "Mean SE": pd.DataFrame(fit._se[usable]).mean()}
    table |= {f"{100 * share:g}%": estimates.quantile(share) for share in (0.025, 0.5, 0.975)}
    heading = f"Estimates, over the {np.count_nonzero(usable)} fits that have them"
    sections: list[Section] = [
        {k: v for k, v in facts.items() if v},
        (heading, pd.DataFrame(table).set_axis(names)),
    ]
    return Report(f"{_title(fit)}: a batch of {len(fit)}", sections)
