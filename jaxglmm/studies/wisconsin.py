"""Links and random effects on the Wisconsin breast cancer data.

This repeats "A Novel Statistical Approach to Investigate Wisconsin Breast Cancer Data by Generalized Linear
Mixed Model Approach in Cancer Epidemiology in Medicine", and sets the published figures beside ours.
"""

from functools import partial

import numpy as np
import pandas as pd

from ..io.findings import Findings
from ..io.report import Section
from ..model.messages import quietly
from ..plots import tables as plot
from ..results.comparison import CRITERIA, FitGrid, compare, grid
from ..results.fit import Fit
from . import datasets

SCORES = [
    "clump_thickness", "cell_size", "cell_shape", "marginal_adhesion", "epithelial_cell_size", "bare_nuclei",
    "bland_chromatin", "mitoses",
]  # fmt: skip
LINKS = ["logit", "probit", "cloglog", "cauchit"]
RANDOM = {"GLM": "", "group": " + (1|group)", "id": " + (1|id)", "id + group": " + (1|id) + (1|group)"}
FORMULAS = {name: f"diagnosis ~ {' + '.join(SCORES)}{terms}" for name, terms in RANDOM.items()}

# As published.
PUBLISHED_AIC = pd.DataFrame(
    [
        [132.678, 130.395, 154.461, 149.267],
        [134.678, 132.395, 156.461, 151.267],
        [98.550, 119.813, 121.752, 149.044],
        [99.962, 117.486, 120.208, 151.044],
    ],
    pd.Index(RANDOM, name="model"),
    pd.Index(LINKS, name="link"),
).stack()
PUBLISHED_LOGIT = {"aic": 132.678, "aicc": 132.939, "bic": 173.625, "caic": 182.625}
PUBLISHED_PROBIT_P = {
    "clump_thickness": 4.51e-05,
    "cell_shape": 0.0280,
    "bare_nuclei": 3.26e-07,
    "bland_chromatin": 0.0027,
}
PUBLISHED_WINNER = [-35.7502, 2.0682, 0.3343, 1.4162, 0.7265, 0.6289, 1.6063, 1.7385, 1.7342]

_SAME = 0.002  # AICs were published to three decimals


def run(links: list[str] = LINKS) -> Findings:
    """Fit every model under each link, by Laplace's method as the paper did, and by the default method."""
    raw = datasets.wisconsin()
    data = raw.fillna({"bare_nuclei": 0})
    with quietly():  # every status is in the tables
        laplace, default = (grid(FORMULAS, data, links, n_agq=n_agq) for n_agq in (1, "auto"))
    tables = _describe(data) | {
        "aic": _aic(laplace, default),
        "criteria_laplace": _criteria(laplace),
        "criteria_default": _criteria(default),
        "coefficients_laplace": _coefficients(laplace),
        "coefficients_default": _coefficients(default),
        "metrics": _metrics(laplace),
    }
    best = default.table.index[0]
    sections: list[Section] = [
        f"{len(data)} samples from {data.id.nunique()} ids in {data.group.nunique()} collection groups, "
        "collected and labelled by Dr. William H. Wolberg. Malignant is the positive class. To match the "
        f"paper, the {raw.bare_nuclei.isna().sum()} missing bare_nuclei scores are recoded as 0, and "
        "normal_nucleoli is left out.",
        ("Scores by class", tables["scores_by_class"]),
        (
            "Mean scores by class and group",
            tables["scores_by_group"].rename(columns=lambda name: name[:9]).round(2).astype(str),
        ),
        ("Score frequencies by class", tables["score_frequencies"]),
        (
            "AIC: published, at the Laplace optimum, and by default (Laplace checked by quadrature)",
            tables["aic"],
        ),
        *_differences(laplace, default),
        ("Criteria by default", tables["criteria_default"]),
        *_against_published(laplace, default),
        ("Classification of the training rows at 0.5, from the Laplace fits", tables["metrics"]),
        "With random effects at their modes, each prediction has already seen its own id's outcomes, which "
        "flatters it; the paper's mixed-model accuracy is of that kind. The paper also takes benign as "
        "positive and prints PPVs above 1; these are the standard definitions.",
        f"The paper chose logit with id. By accurate likelihoods the best model is {best[1]}, {best[0]}, "
        f"with AIC {default[best].aic:.3f}.",
    ]
    return Findings(
        "Links and random effects on the Wisconsin breast cancer data", sections, tables, _plots(tables)
    )


def _describe(data: pd.DataFrame) -> dict[str, pd.DataFrame]:
    long = data.melt("diagnosis", SCORES, "score")
    by_group = data.groupby(["diagnosis", "group"])
    return {
        "scores_by_class": long.groupby(["score", "diagnosis"], sort=False).value.agg(
            ["count", "mean", "std", "median"]
        ),
        "scores_by_group": by_group[SCORES].mean().join(by_group.size().rename("count")),
        "score_frequencies": pd.crosstab([long.score, long.diagnosis], long.value.astype(int)).loc[SCORES],
    }


def _in_order(fits: FitGrid) -> pd.DataFrame:
    return fits.table.loc[list(fits.fits)]


def _aic(laplace: FitGrid, default: FitGrid) -> pd.DataFrame:
    ours = _in_order(default)
    columns = {
        "published": PUBLISHED_AIC,
        "Laplace optimum": laplace.table.aic,
        "default": ours.aic,
        "status": ours.status,
    }
    return pd.DataFrame(columns, ours.index)


def _criteria(fits: FitGrid) -> pd.DataFrame:
    table = _in_order(fits)[["rank", "method", "loglik", *CRITERIA]]
    sds = [{f"sd {name}": sd.iloc[0] for name, sd in fit.re_sd.items()} for fit in fits.fits.values()]
    return table.join(pd.DataFrame(sds, table.index))


def _coefficients(fits: FitGrid) -> pd.DataFrame:
    def table(fit: Fit) -> pd.DataFrame:
        tidy = fit.to_frame().set_index("term")
        return tidy.join(fit.odds_ratios().odds_ratio) if fit.link == "logit" else tidy

    return pd.concat({key: table(fit) for key, fit in fits.fits.items()}, names=["model", "link"])


def _metrics(fits: FitGrid) -> pd.DataFrame:
    rows = {
        (*key, random if fit.groups else "none"): fit.confusion(random=random)
        .to_frame()
        .assign(auc=fit.auc(random=random))
        for key, fit in fits.fits.items()
        for random in (("zero", "modes") if "id" in fit.re_sd else ("zero",))
    }
    table = pd.concat(rows, names=["model", "link", "effects"]).droplevel(-1)
    return table.astype(dict.fromkeys(["tp", "fp", "fn", "tn"], int))


def _differences(laplace: FitGrid, default: FitGrid) -> list[str]:
    lines = []
    for (model, link), fit in laplace.fits.items():
        causes = _published_difference(fit, laplace["GLM", link], PUBLISHED_AIC[model, link])
        causes += _default_difference(fit, default[model, link])
        lines += [f"{link}, {model}: {' '.join(causes)}"] * bool(causes)
    return lines


def _published_difference(fit: Fit, plain: Fit, published: float) -> list[str]:
    vanished = bool(fit.groups) and abs(fit.loglik - plain.loglik) < _SAME
    causes = [f"The variance is zero, so this is the GLM's AIC plus {2 * len(fit.groups)}."] * vanished
    if abs(fit.aic - published) < _SAME:
        return causes
    if (np.abs(plain.optima.aic + 2 * len(fit.groups) - published) < _SAME).any():
        found = ", ".join(f"{aic:.3f}" for aic in plain.optima.aic)
        return [
            f"The published {published:.3f} comes from a local optimum of the GLM; the starts found {found}.",
            *causes,
        ]
    gap = f"{abs(published - fit.aic):.1f} {'above' if published > fit.aic else 'below'}"
    return [f"The published AIC is {gap} our Laplace optimum ({fit.curvature} curvature).", *causes]


def _default_difference(laplace: Fit, default: Fit) -> list[str]:
    if abs(default.aic - laplace.aic) < 0.1:
        return []
    if default.status == "approximation_failed" and not abs(default.laplace_error) > 1:
        return ["From other starts Laplace's likelihood rises without limit, so the model is not ranked."]
    if not abs(default.laplace_error) > 0.05:
        return [f"Quadrature finds a better optimum at a large variance, with AIC {default.aic:.3f}."]
    error = f"There Laplace's log-likelihood is off by {abs(default.laplace_error):.0f}"
    if default.status == "approximation_failed":
        return [f"{error}, too much to correct, so the model is not ranked."]
    unbounded = ", and the variance has no finite maximum" * (default.status == "boundary")
    return [f"{error}; integrated accurately the AIC is {default.aic:.3f}{unbounded}."]


def _against_published(laplace: FitGrid, default: FitGrid) -> list[Section]:
    sections: list[Section] = []
    for (model, link), fit in default.fits.items():
        if model == "GLM":
            table = (
                _coefficients(FitGrid({(model, link): fit}))
                .droplevel([0, 1])
                .drop(columns=["df", "lower", "upper"])
            )
            table = table.assign(published_p=pd.Series(PUBLISHED_PROBIT_P)) if link == "probit" else table
            sections.append((f"Coefficients of the {link} GLM", table))
    if ("GLM", "logit") in default.fits:
        ours = compare({"ours": default["GLM", "logit"]})[list(CRITERIA)]
        sections.append(
            ("Criteria of the logit GLM", pd.concat([pd.DataFrame(PUBLISHED_LOGIT, ["published"]), ours]))
        )
        columns = {"Laplace optimum": laplace["id", "logit"], "default": default["id", "logit"]}
        winner = pd.DataFrame(
            {
                name: pd.concat([fit.coef, fit.re_sd["id"].set_axis(["sd id"])])
                for name, fit in columns.items()
            }
        )
        winner.insert(0, "published", [*PUBLISHED_WINNER, np.nan])
        sections.append(("Coefficients of the paper's choice, logit with id", winner))
    return sections


def _plots(tables: dict[str, pd.DataFrame]) -> dict:
    means = tables["scores_by_class"]["mean"].unstack().loc[SCORES]
    counts = tables["scores_by_group"]["count"].unstack(0)
    frequencies = {
        f"frequencies_{score}": partial(
            plot.bars, tables["score_frequencies"].loc[score].T, xlabel=score, ylabel="Samples"
        )
        for score in SCORES
    }
    return frequencies | {
        "scores_by_class": partial(plot.dots, means, xlabel="Mean score"),
        "samples_by_group": partial(plot.bars, counts, xlabel="Collection group", ylabel="Samples"),
        "aic": partial(plot.dots, tables["aic"].drop(columns="status"), xlabel="AIC (lower is better)"),
    }
