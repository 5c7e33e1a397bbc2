"""What a penalised fit shows of itself."""

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from ...io.report import Report, Section
from ...model import messages

if TYPE_CHECKING:
    from .result import LassoFit

_RULES = ("min", "1se")
_MOST_ROWS = 50


def summarise(fit: "LassoFit", note: str) -> Report:
    alphas = {float(a) for each in fit.candidates or [fit] for a in np.ravel(each.alpha)}
    kind = "Lasso" if alphas == {1} else "Ridge" if alphas == {0} else "Elastic net"
    title = f"{kind}: {fit.likelihood.family.name} family, {fit.likelihood.link.name} link"
    facts: dict[str, Any] = {"Formula": fit.spec.formula} if fit.spec else {}
    if fit.spec is not None and fit.spec.response_labels is not None:
        failure, success = fit.spec.response_labels
        facts["Success"] = f"{fit.spec.response} = {success} (against {failure})"
    if fit.batched:
        facts |= {"Members": len(fit), "Status": messages.counts(fit.status)}
    else:
        dropped = f" ({fit.n_dropped} dropped for missing values)" if fit.n_dropped else ""
        facts |= {"Rows": f"{fit.nobs}{dropped}", "Alpha": f"{fit.alpha:g}", "Status": fit.status}
    facts |= {
        "Predictors": len(fit.columns) - 1,
        "Largest KKT residual": f"{np.nanmax(fit.kkt, initial=0):.1e}",
    }
    if fit.measure:
        facts["Cross-validation"] = f"{fit.measure}, {np.atleast_2d(fit.fold_sizes).any(0).sum()} folds"
    tables = _path(fit) if not fit.measure else _batch(fit) if fit.batched else _choices(fit)
    return Report(title, [facts, note, *tables])


def _path(fit: "LassoFit") -> list[Section]:
    if fit.batched:
        return []
    table = fit.to_frame()[["lambda", "n_selected", "deviance_ratio"]]
    shown = np.unique(np.linspace(0, len(table) - 1, min(len(table), 12)).astype(int))
    return [(f"Path ({len(table)} lambdas)", table.iloc[shown].reset_index(drop=True))]


def _choices(fit: "LassoFit") -> list[Section]:
    parts = {"lambda": fit.lambdas, fit.measure: fit.cv_mean, "se": fit.cv_se}
    coef = pd.DataFrame({rule: np.asarray(fit.coef_at(rule)) for rule in _RULES}, list(fit.columns))
    choices = pd.DataFrame(
        {name: [fit._pick(v, rule) for rule in _RULES] for name, v in parts.items()}, _RULES
    )
    choices["selected"] = (coef.iloc[1:].abs() > 0).sum()
    sections: list[Section] = [
        ("Chosen lambdas", choices),
        *_leading("Nonzero coefficients", coef[coef.any(axis=1)]),
    ]
    if fit.candidates:
        rows = [
            {"alpha": f"{c.alpha:g}", "lambda_min": c.lambda_min, fit.measure: c.cv_best}
            for c in fit.candidates
        ]
        sections.insert(0, ("Alphas", pd.DataFrame(rows)))
    return sections


def _batch(fit: "LassoFit") -> list[Section]:
    solved = np.isfinite(fit.lambda_min)
    coef = pd.DataFrame(fit.coef[solved, 1:], columns=list(fit.columns[1:]))
    members = pd.DataFrame(
        {"lambda_min": fit.lambda_min, "lambda_1se": fit.lambda_1se, fit.measure: fit.cv_best}
    )[solved]
    members["selected"] = (coef != 0).sum(axis=1).to_numpy(float)
    spread = members.quantile([0.25, 0.5, 0.75]).T.set_axis(["25%", "median", "75%"], axis=1)
    chosen = pd.DataFrame({"share selected": (coef != 0).mean(), "mean": coef.mean()})
    chosen = chosen.sort_values("share selected", ascending=False, kind="stable")
    return [
        ("Across members", spread),
        *_leading("Coefficients at lambda_min", chosen[chosen["share selected"] > 0]),
    ]


def _leading(heading: str, table: pd.DataFrame) -> list[Section]:
    rest = len(table) - _MOST_ROWS
    return [(heading, table.head(_MOST_ROWS)), f"... and {rest} more: see .coef." if rest > 0 else ""]
