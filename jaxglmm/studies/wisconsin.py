"""Links and random effects on the Wisconsin breast cancer data.

This repeats "A Novel Statistical Approach to Investigate Wisconsin Breast Cancer Data by Generalized Linear
Mixed Model Approach in Cancer Epidemiology in Medicine", and sets the published figures beside ours.
"""

from collections.abc import Callable
from functools import partial

import numpy as np
import pandas as pd

from ..io.findings import Draw, Findings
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
    """Fit every model under each link, by Laplace's method as the paper did, and by the default method.

    Args:
        links: Some of the paper's four links.

    Returns:
        The report, with its tables and plots.
    """
    raw = datasets.wisconsin()
    data = raw.fillna({"bare_nuclei": 0})
    with quietly():  # every status is in the tables
        laplace = grid(FORMULAS, data, links, n_agq=1)
        default = grid(FORMULAS, data, links)
    tables = _describe(data) | {
        "aic": _aic(laplace, default),
        "criteria_laplace": _criteria(laplace),
        "criteria_default": _criteria(default),
        "coefficients_laplace": _for_each_fit(laplace, _coefficients),
        "coefficients_default": _for_each_fit(default, _coefficients),
        "metrics": _for_each_fit(laplace, _metrics),
    }
    best = default.table.index[0]
    narrow_means = tables["scores_by_group"].rename(columns=lambda name: name[:9]).round(2).astype(str)
    aic_heading = "AIC: published, at the Laplace optimum, and by default (Laplace checked by quadrature)"
    sections: list[Section] = [
        f"{len(data)} samples from {data.id.nunique()} ids in {data.group.nunique()} collection groups, "
        "collected and labelled by Dr. William H. Wolberg. Malignant is the positive class. To match the "
        f"paper, the {raw.bare_nuclei.isna().sum()} missing bare_nuclei scores are recoded as 0, and "
        "normal_nucleoli is left out.",
        ("Scores by class", tables["scores_by_class"]),
        ("Mean scores by class and group", narrow_means),
        ("Score frequencies by class", tables["score_frequencies"]),
        (aic_heading, tables["aic"]),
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
    title = "Links and random effects on the Wisconsin breast cancer data"
    return Findings(title, sections, tables, _plots(tables))


def _describe(data: pd.DataFrame) -> dict[str, pd.DataFrame]:
    """The tables that describe the scores."""
    long = data.melt("diagnosis", SCORES, "score")
    by_class = long.groupby(["score", "diagnosis"], sort=False)
    by_group = data.groupby(["diagnosis", "group"])
    return {
        "scores_by_class": by_class.value.agg(["count", "mean", "std", "median"]),
        "scores_by_group": by_group[SCORES].mean().join(by_group.size().rename("count")),
        "score_frequencies": pd.crosstab([long.score, long.diagnosis], long.value.astype(int)).loc[SCORES],
    }


def _aic(laplace: FitGrid, default: FitGrid) -> pd.DataFrame:
    ours = default.table.loc[list(default.fits)]
    columns = {"published": PUBLISHED_AIC, "Laplace optimum": laplace.table.aic, "default": ours.aic}
    return pd.DataFrame(columns, ours.index).assign(status=ours.status)


def _criteria(fits: FitGrid) -> pd.DataFrame:
    table = fits.table.loc[list(fits.fits), ["rank", "method", "loglik", *CRITERIA]]
    return table.join(pd.DataFrame(map(_sds, fits.fits.values()), table.index))


def _sds(fit: Fit) -> dict[str, float]:
    return {f"sd {name}": sd.iloc[0] for name, sd in fit.re_sd.items()}


def _for_each_fit(fits: FitGrid, table_of: Callable[[Fit], pd.DataFrame]) -> pd.DataFrame:
    return pd.concat({key: table_of(fit) for key, fit in fits.fits.items()}, names=["model", "link"])


def _coefficients(fit: Fit) -> pd.DataFrame:
    tidy = fit.to_frame().set_index("term")
    return tidy.join(fit.odds_ratios().odds_ratio) if fit.link == "logit" else tidy


def _metrics(fit: Fit) -> pd.DataFrame:
    """How the training rows are classified, with the random effects at zero and at each id's mode."""
    rows = {}
    for random in ("zero", "modes") if "id" in fit.re_sd else ("zero",):
        counts = fit.confusion(random=random).to_frame()
        rows[random if fit.groups else "none"] = counts.assign(auc=fit.auc(random=random))
    table = pd.concat(rows, names=["effects"]).droplevel(-1)
    return table.astype(dict.fromkeys(["tp", "fp", "fn", "tn"], int))


def _differences(laplace: FitGrid, default: FitGrid) -> list[str]:
    """A paragraph for each model whose AICs need explaining."""
    lines = []
    for (model, link), fit in laplace.fits.items():
        causes = _published_difference(fit, laplace["GLM", link], PUBLISHED_AIC[model, link])
        causes += _default_difference(fit, default[model, link])
        if causes:
            lines.append(f"{link}, {model}: {' '.join(causes)}")
    return lines


def _published_difference(fit: Fit, plain: Fit, published: float) -> list[str]:
    """Why the Laplace fit's AIC is not the `published` one, if it is not. `plain` is the link's GLM."""
    causes = []
    if fit.groups and abs(fit.loglik - plain.loglik) < _SAME:
        causes.append(f"The variance is zero, so this is the GLM's AIC plus {2 * len(fit.groups)}.")
    if abs(fit.aic - published) < _SAME:
        return causes
    if (np.abs(plain.optima.aic + 2 * len(fit.groups) - published) < _SAME).any():
        found = ", ".join(f"{aic:.3f}" for aic in plain.optima.aic)
        local = f"The published {published:.3f} comes from a local optimum of the GLM"
        return [f"{local}; the starts found {found}.", *causes]
    gap = f"{abs(published - fit.aic):.1f} {'above' if published > fit.aic else 'below'}"
    return [f"The published AIC is {gap} our Laplace optimum ({fit.curvature} curvature).", *causes]


def _default_difference(laplace: Fit, default: Fit) -> list[str]:
    """Why the default fit's AIC is not the Laplace fit's, if it is not."""
    if abs(default.aic - laplace.aic) < 0.1:
        return []
    if default.status == "approximation_failed" and not abs(default.laplace_error) > 1:
        return ["From other starts Laplace's likelihood rises without limit, so the model is not ranked."]
    if not abs(default.laplace_error) > 0.05:
        return [f"Quadrature finds a better optimum at a large variance, with AIC {default.aic:.3f}."]
    error = f"There Laplace's log-likelihood is off by {abs(default.laplace_error):.0f}"
    if default.status == "approximation_failed":
        return [f"{error}, too much to correct, so the model is not ranked."]
    unbounded = ", and the variance has no finite maximum" if default.status == "boundary" else ""
    return [f"{error}; integrated accurately the AIC is {default.aic:.3f}{unbounded}."]


def _against_published(laplace: FitGrid, default: FitGrid) -> list[Section]:
    """The GLMs' coefficients and the paper's chosen model, beside what it published of them."""
    sections: list[Section] = []
    for (model, link), fit in default.fits.items():
        if model == "GLM":
            table = _coefficients(fit).drop(columns=["df", "lower", "upper"])
            if link == "probit":
                table["published_p"] = pd.Series(PUBLISHED_PROBIT_P)
            sections.append((f"Coefficients of the {link} GLM", table))
    if ("GLM", "logit") in default.fits:
        ours = compare({"ours": default["GLM", "logit"]})[list(CRITERIA)]
        criteria = pd.concat([pd.DataFrame(PUBLISHED_LOGIT, ["published"]), ours])
        sections.append(("Criteria of the logit GLM", criteria))
        fits = {"Laplace optimum": laplace["id", "logit"], "default": default["id", "logit"]}
        winner = pd.DataFrame({name: pd.Series(dict(fit.coef) | _sds(fit)) for name, fit in fits.items()})
        winner.insert(0, "published", [*PUBLISHED_WINNER, np.nan])
        sections.append(("Coefficients of the paper's choice, logit with id", winner))
    return sections


def _plots(tables: dict[str, pd.DataFrame]) -> dict[str, Draw]:
    means = tables["scores_by_class"]["mean"].unstack().loc[SCORES]
    counts = tables["scores_by_group"]["count"].unstack(0)
    frequencies = tables["score_frequencies"]
    bars = partial(plot.bars, ylabel="Samples")
    return {
        **{f"frequencies_{score}": partial(bars, frequencies.loc[score].T, xlabel=score) for score in SCORES},
        "scores_by_class": partial(plot.dots, means, xlabel="Mean score"),
        "samples_by_group": partial(bars, counts, xlabel="Collection group"),
        "aic": partial(plot.dots, tables["aic"].drop(columns="status"), xlabel="AIC (lower is better)"),
    }
