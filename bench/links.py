"""Link scans and users' links against their peers: python bench/links.py [frozen] [refit] [custom]

The refitted scan needs R (set RSCRIPT). A one-core peer's time is divided by the number of cores.
"""

import sys
import warnings

import jax.numpy as jnp
import numpy as np
import pandas as pd
from harness import CORES, in_r, print_table, timed
from jax.scipy.special import ndtr

import jaxglmm as jg

GRID = np.arange(100, 301) / 100
SPLITS, ROWS, COLUMNS = 100, 1005, 10
R_SPLITS = 4  # R's time is scaled up from these

R_CODE = """
richards <- function(m) {
  a <- m - 1
  mean <- if (a == 0) function(eta) exp(-exp(-eta)) else function(eta) (1 + a * exp(-eta))^(-1 / a)
  tiny <- .Machine$double.eps
  link <- structure(class = "link-glm", list(
    linkfun = function(mu) if (a == 0) -log(-log(mu)) else -log((mu^-a - 1) / a),
    linkinv = function(eta) pmin(pmax(mean(eta), tiny), 1 - tiny),
    mu.eta = function(eta) pmax(mean(eta) / (exp(eta) + a), tiny),
    valideta = function(eta) TRUE, name = "richards"))
  binomial(link)
}
families <- lapply(grid$m, richards)
X <- cbind(1, as.matrix(data[names(data) != "y"]))
seconds <- system.time(loglik <- lapply(train, function(used) {
  x <- X[used == 1, ]; y <- data$y[used == 1]
  sapply(families, function(family) -suppressWarnings(glm.fit(x, y, family = family))$deviance / 2)
}))[["elapsed"]]
result <- list(seconds = seconds, loglik = unname(loglik))
"""


def cohort():
    generator = np.random.default_rng(0)
    X = generator.standard_normal((ROWS, COLUMNS - 1))
    y = X @ np.linspace(-1, 1, COLUMNS - 1) + generator.logistic(size=ROWS) > 0
    train = generator.random((SPLITS, ROWS)).argsort(1) < 750
    return pd.DataFrame(X).add_prefix("x").assign(y=y.astype(int)), train


def scan(data, train, refit):
    return jg.scan_link("y ~ .", data, jg.links.richards(), {"m": GRID}, refit, train).table


def numpy_scan(data, train):
    """The same four columns: a statsmodels fit for each split, then every m at once."""
    import statsmodels.api as sm

    X, y, a = sm.add_constant(data.drop(columns="y").to_numpy()), data.y.to_numpy(), GRID[1:, None] - 1
    rows = []
    for used in train:
        rate = np.exp(-X @ sm.GLM(y[used], X[used], sm.families.Binomial()).fit().params)
        p = np.vstack([np.exp(-rate), (1 + a * rate) ** (-1 / a)])
        sides = np.column_stack([used, ~used]).astype(float)
        rows.append(np.hstack([((p > 0.5) == y) @ sides, np.log(np.where(y, p, 1 - p)) @ sides]))
    return np.vstack(rows)


def line(name, first, warm, peer, seconds):
    credited = seconds / CORES
    return {
        "case": name,
        "first s": first,
        "warm s": warm,
        "peer": peer,
        "peer s": seconds,
        "ratio": credited / warm,
    }


def frozen():
    data, train = cohort()
    ours, first, warm = timed(lambda: scan(data, train, False), 10)
    theirs, _, seconds = timed(lambda: numpy_scan(data, train), 2)
    np.testing.assert_allclose(ours[["correct", "test_correct", "loglik", "test_loglik"]], theirs, 1e-6)
    return [line("frozen, 201 m x 100 splits", first, warm, "NumPy and statsmodels", seconds)]


def refit():
    data, train = cohort()
    ours, first, warm = timed(lambda: scan(data, train, True))
    theirs = in_r(
        R_CODE, data=data, grid=pd.DataFrame({"m": GRID}), train=pd.DataFrame(train[:R_SPLITS].T * 1)
    )
    np.testing.assert_allclose(ours.loglik[: R_SPLITS * len(GRID)], np.ravel(theirs["loglik"]), 1e-6)
    return [
        line("refitted, 201 m x 100 splits", first, warm, "R glm.fit", theirs["seconds"] * SPLITS / R_SPLITS)
    ]


def custom():
    generator, rows = np.random.default_rng(0), []
    X, groups = np.column_stack([np.ones(500), generator.standard_normal((500, 3))]), np.arange(500) // 10
    eta = X @ [-0.3, 0.5, -0.4, 0.2] + 0.6 * generator.standard_normal((1024, 50))[:, groups]
    for name, link in {
        "probit": lambda eta: ndtr(eta),
        "cloglog": lambda eta: 1 - jnp.exp(-jnp.exp(eta)),
    }.items():
        y = generator.random(eta.shape) < jg.links.resolve(name)(eta)
        theirs, _, seconds = timed(lambda: jg.fit_glmm(X, y, groups, link=name))  # noqa: B023
        ours, first, warm = timed(lambda: jg.fit_glmm(X, y, groups, link=link))  # noqa: B023
        np.testing.assert_allclose(ours.loglik, theirs.loglik, 1e-8)
        rows += [
            line(f"1,024 GLMMs, one-line {name}", first, warm, "built in", seconds)
            | {"ratio": seconds / warm}
        ]
    return rows


if __name__ == "__main__":
    warnings.simplefilter("ignore", jg.FitWarning)
    cases = {case.__name__: case for case in (frozen, refit, custom)}
    print_table([row for name in sys.argv[1:] or cases for row in cases[name]()])
    print("\nratio is the peer's time over ours. One-core peers are credited with every core.")
