"""Every feature as a call through each interface, on a table drawn afresh from a seed."""

from functools import partial

import numpy as np
import pandas as pd

FIXED = "x1 + x2 + x3 + x4 + x5 + arm"
GLM = f"y ~ {FIXED}"
GLMM = f"{GLM} + (1 | site)"
GRID = {"m": np.arange(100, 301) / 100}


def table(rows, seed):
    """Sites of uneven size hold wards, and raters cross both. One covariate is on a raw scale."""
    rng, sites = np.random.default_rng([seed, rows]), rows // 20
    site = rng.choice(sites, rows, p=rng.dirichlet(np.full(sites, 4.0)))
    ward, rater = 3 * site + rng.integers(3, size=rows), rng.integers(int(rows**0.5), size=rows)
    x, arm = rng.normal(size=(5, rows)), rng.integers(4, size=rows)
    effects = rng.normal(size=(4, rows))
    eta = 0.5 * x[0] - 0.3 * x[1] + 0.2 * arm - 0.5 + 0.8 * effects[0, site] + 0.4 * effects[1, ward]
    eta += 0.4 * effects[2, rater] + 0.4 * effects[3, site] * x[0]
    columns = {f"x{j}": column.round(4) for j, column in enumerate(x, 1)} | {
        "x5": (2000 + 10 * x[4]).round(),
        "arm": np.array(list("abcd"))[arm],
        "site": [f"s{k}" for k in site],
        "ward": ward,
        "rater": rater,
        "y": (rng.logistic(size=rows) < eta) * 1,
        "count": rng.poisson(np.exp(eta / 2) * rng.gamma(3, 1 / 3, rows)),
        "cost": (np.exp(eta / 3) * rng.gamma(4, 1, rows)).round(4),
        "score": (eta + rng.normal(size=rows)).round(4),
    }
    return pd.DataFrame(columns)


def by_formula(jg, data):
    """Each feature's call. One that needs a fit is a pair: how to make it, and what to time on it."""
    glm, glmm = partial(jg.glm, GLM, data), partial(jg.glmm, GLMM, data)
    smaller = partial(jg.glmm, "y ~ x1 + (1 | site)", data)
    study = partial(jg.simulation_study, replicates=200, progress=False)
    return {
        "GLM": glm,
        "GLM, cauchit": partial(glm, link="cauchit"),
        "GLM, Firth": partial(glm, firth=True),
        "GLM, Richards m estimated": partial(glm, link="richards"),
        "GLM, negative binomial": partial(jg.glm, f"count ~ {FIXED}", data, "negative_binomial"),
        "GLM, Gamma": partial(jg.glm, f"cost ~ {FIXED}", data, "gamma", "log"),
        "GLMM": glmm,
        "GLMM, slope": partial(jg.glmm, f"{GLM} + (x1 | site)", data),
        "GLMM, nested": partial(jg.glmm, f"{GLM} + (1 | site/ward)", data),
        "GLMM, crossed": partial(jg.glmm, f"{GLMM} + (1 | rater)", data),
        "GLMM, negative binomial": partial(jg.glmm, f"count ~ {FIXED} + (1|site)", data, "negative_binomial"),
        "LMM, REML": partial(jg.glmm, f"score ~ {FIXED} + (x1 | site)", data, "gaussian", reml=True),
        "Four links compared": lambda: jg.grid(GLM, data).table,
        "Lasso, 10 folds": partial(jg.lasso, GLM, data),
        "Stepwise": partial(jg.stepwise, GLM, data),
        "20 resplits": partial(jg.resplit, "y", data, FIXED, splits=20),
        "Scan, 20 splits": lambda: jg.scan_link(GLM, data, grid=GRID, splits=20).table,
        "Scan, refitted": lambda: jg.scan_link(GLM, data, grid=GRID, refit=True).table,
        "Screening": partial(jg.screen, GLM, data),
        "Learned link": partial(jg.learn_link, GLM, data),
        "A GLM for each site": lambda: jg.fit_many("y ~ x1", data, by="site", progress=False).to_frame(),
        "GLM summary": (glm, lambda fit: str(fit.summary())),
        "GLM robust errors": (glm, lambda fit: fit.robust(cluster=data.site).se),
        "GLM profile intervals": (glm, lambda fit: fit.confint(method="profile")),
        "GLM, 200 refits": (glm, lambda fit: fit.refit(fit.simulate(200)).confint()),
        "GLM, 200 resamples": (glm, lambda fit: jg.bootstrap(fit, 200, progress=False).se),
        "GLM, study of 200": (glm, lambda fit: study(fit).table),
        "GLMM summary": (glmm, lambda fit: str(fit.summary())),
        "GLMM prediction with errors": (glmm, lambda fit: fit.predict(data, se=True)),
        "GLMM marginal effects": (glmm, lambda fit: fit.marginal_effects()),
        "GLMM drop1": (glmm, lambda fit: fit.drop1()),
        "GLMM anova": (lambda: (smaller(), glmm()), lambda fits: jg.anova(*fits)),
        "GLMM profile intervals": (glmm, lambda fit: fit.confint(method="profile")),
        "GLMM, 200 refits": (glmm, lambda fit: fit.refit(fit.simulate(200)).confint()),
        "GLMM, 200 resamples": (glmm, lambda fit: jg.bootstrap(fit, 200, progress=False).se),
        "GLMM, study of 200": (glmm, lambda fit: study(fit).table),
        "GLMM saved and loaded": (glmm, lambda fit: fit.save("m.json", overwrite=True) or jg.load("m.json")),
        "Reading CSV": partial(jg.read_table, "data.csv"),
    }


def by_arrays(jg, data):
    X = pd.get_dummies(data[FIXED.split(" + ")], drop_first=True).to_numpy(float)
    X = np.column_stack([np.ones(len(X)), X])
    y, count, cost, score = (data[name].to_numpy() for name in ("y", "count", "cost", "score"))
    site = pd.factorize(data.site)[0]
    glm, glmm = partial(jg.fit_glm, X, y), partial(jg.fit_glmm, X, y, site)
    folds = jg.draw_splits(len(X), 20, strata=y)
    return {
        "GLM": glm,
        "GLM, cauchit": partial(glm, link="cauchit"),
        "GLM, Firth": partial(glm, firth=True),
        "GLM, Richards m estimated": partial(glm, link="richards"),
        "GLM, negative binomial": partial(jg.fit_glm, X, count, "negative_binomial"),
        "GLM, Gamma": partial(jg.fit_glm, X, cost, "gamma", "log"),
        "GLMM": glmm,
        "GLMM, slope": partial(glmm, X[:, :2]),
        "GLMM, nested": partial(jg.fit_glmm, X, y, [site, data.ward.to_numpy()]),
        "GLMM, crossed": partial(jg.fit_glmm, X, y, [site, data.rater.to_numpy()]),
        "GLMM, negative binomial": partial(jg.fit_glmm, X, count, site, family="negative_binomial"),
        "LMM, REML": partial(jg.fit_glmm, X, score, site, X[:, :2], "gaussian", reml=True),
        "Lasso, 10 folds": partial(jg.fit_lasso, X[:, 1:], y, folds=10),
        "Stepwise": partial(jg.fit_stepwise, X, y),
        "20 resplits": lambda: (
            jg.fit_lasso(X[:, 1:], y, folds=folds),
            jg.fit_stepwise(X, y, weights=folds > 0),
        ),
        "GLM, 200 refits": (lambda: glm().simulate(200), lambda ys: jg.fit_glm(X, ys).confint()),
        "GLMM prediction with errors": (glmm, lambda fit: fit.predict(X, groups=site, se=True)),
        "GLMM, 200 refits": (lambda: glmm().simulate(200), lambda ys: jg.fit_glmm(X, ys, site).confint()),
    }


def _fit(formula, *options):
    return ["fit", "data.csv", formula, *options]


COMMANDS = {
    "GLM": _fit(GLM),
    "GLM, cauchit": _fit(GLM, "--link", "cauchit"),
    "GLM, Firth": _fit(GLM, "--firth"),
    "GLM, Richards m estimated": _fit(GLM, "--link", "richards"),
    "GLM, negative binomial": _fit(f"count ~ {FIXED}", "--family", "negative_binomial"),
    "GLM, Gamma": _fit(f"cost ~ {FIXED}", "--family", "gamma", "--link", "log"),
    "GLMM": _fit(GLMM),
    "GLMM, slope": _fit(f"{GLM} + (x1 | site)"),
    "GLMM, nested": _fit(f"{GLM} + (1 | site/ward)"),
    "GLMM, crossed": _fit(f"{GLMM} + (1 | rater)"),
    "GLMM, negative binomial": _fit(f"count ~ {FIXED} + (1 | site)", "--family", "negative_binomial"),
    "LMM, REML": _fit(f"score ~ {FIXED} + (x1 | site)", "--family", "gaussian", "--reml"),
    "Four links compared": [
        *["compare", "data.csv", GLM],
        *(f"--link={link}" for link in ("logit", "probit", "cloglog", "cauchit")),
    ],
    "20 resplits": ["resplit", "data.csv", GLM, "--splits", "20"],
    "Scan, 20 splits": ["scan", "data.csv", GLM, "--splits", "20"],
    "Scan, refitted": ["scan", "data.csv", GLM, "--refit"],
    "GLM profile intervals": _fit(GLM, "--intervals", "profile"),
    "GLMM prediction with errors": ["predict", "model.json", "data.csv", "--se"],
    "GLMM profile intervals": _fit(GLMM, "--intervals", "profile"),
    "GLMM HTML report": _fit(GLMM, "--out", "report.html", "--overwrite"),
}
SAVE_MODEL = _fit(GLMM, "--save", "model.json", "--rows")
