"""Fit 1,000 hard data sets by Laplace's method, and see whether any peer finds a higher optimum.

    python bench/hard.py [--size 200]

Each has 15 groups of 6 rows, rare events and a random slope. Peers are Rust glmm, lme4 (RSCRIPT) and
glmmTMB (RSCRIPT_TMB), each under the curvature that it uses. Some report a log-likelihood only roughly, so
ours is evaluated at their estimates.
"""

import argparse
import os
import sys
import warnings

import numpy as np
import pandas as pd
from harness import in_r, print_table
from scipy.special import expit, ndtr

import jaxglmm as jg
from jaxglmm.core.laplace import Marginal
from jaxglmm.core.model import to_coordinates

MEANS = {
    "logit": expit,
    "probit": lambda eta: ndtr(eta / 1.7),
    "cloglog": lambda eta: -np.expm1(-np.exp(eta)),
    "loglog": lambda eta: np.exp(-np.exp(-eta / 2.5)),
    "cauchit": lambda eta: 0.5 + np.arctan(1.3 * eta) / np.pi,
}
GROUP = np.arange(90) // 6
FORMULA = "y ~ x + (1 + x | g)"


def simulate(link, size, seed=0):
    rng = np.random.default_rng([seed, list(MEANS).index(link)])
    x, effects = rng.normal(size=(size, 90)), rng.normal(size=(2, size, 15))[..., GROUP]
    y = rng.random((size, 90)) < MEANS[link](-2.2 + 0.7 * x + effects[0] + 0.7 * effects[1] * x)
    return np.dstack([np.ones_like(x), x]), y.astype(float)


def in_rust(X, y, link):
    import glmm

    def one(x, y):
        fit = glmm.fit({"y": y, "x": x, "g": pd.Categorical(GROUP)}, FORMULA, "binomial", link=link)
        return [*fit.beta, *fit.varcorr[0]]

    return np.array([one(*pair) for pair in zip(X[..., 1], y, strict=True)], float)


def in_package(package, X, y, link):
    data = pd.DataFrame(
        {"y": y.ravel(), "x": X[..., 1].ravel(), "g": np.tile(GROUP, len(y)), "set": np.arange(y.size) // 90}
    )
    function, part = {"lme4": ("glmer", ""), "glmmTMB": ("glmmTMB", "$cond")}[package]
    code = f"""library({package})
    result <- unname(lapply(split(data, data$set), function(d) tryCatch({{
      m <- {function}({FORMULA}, d, binomial("{link}"))
      unname(c(fixef(m){part}, VarCorr(m){part}$g[c(1, 2, 4)]))
    }}, error = function(e) rep(NA, 5))))"""
    found = in_r(code, os.environ.get("RSCRIPT_TMB") if package == "glmmTMB" else None, data=data)
    return pd.DataFrame(found).apply(pd.to_numeric, errors="coerce").to_numpy(float)


def _value(model, x, method):
    marginal, x = Marginal(model.prepared(), method.expected, method.concave), to_coordinates(model.basis, x)
    return -marginal.evaluate(x, marginal.cold(x)).value


def loglik_at(fits, estimates, concave):
    """Of rows holding two coefficients and a covariance's three entries."""
    problem, unscale = (
        fits._estimates.training.with_defaults(concave),
        np.linalg.inv(fits._estimates.model.covariances.scalings[0]),
    )
    covariance = unscale @ estimates[:, [[2, 3], [3, 4]]] @ unscale.swapaxes(1, 2)
    first = np.sqrt(covariance[:, 0, 0] + 1e-30)
    second = covariance[:, 0, 1] / first
    x = np.column_stack(
        [estimates[:, :2], first, second, np.sqrt(np.maximum(covariance[:, 1, 1] - second**2, 0))]
    )
    return problem.run(_value, problem.by_member(x), method=problem.method)


def check(link, peer, size):
    X, y = simulate(link, size)
    fits = jg.fit_glmm(
        X, y, GROUP, X, link=link, n_agq=1, curvature="expected" if peer == "lme4" else "observed"
    )
    # The peers have no loglog link, which is cloglog with the outcomes and the signs reversed.
    arguments = (X, 1 - y, "cloglog") if link == "loglog" else (X, y, link)
    estimates = in_rust(*arguments) if peer == "glmm" else in_package(peer, *arguments)
    estimates = estimates * ([-1, -1, 1, 1, 1] if link == "loglog" else 1)
    gap = loglik_at(fits, estimates, link != "cauchit") - fits.loglik
    settled = np.isin(fits.status, ["converged", "singular"])
    counts = pd.Series(fits.status).value_counts().to_dict()
    return {
        "link": link,
        "peer": peer,
        "peer higher": int((settled & (gap > 1e-4)).sum()),
        "peer lower": int((settled & (gap < -1e-4)).sum()),
        "largest shortfall": float(np.nanmax(gap[settled])),
    } | counts


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--size", type=int, default=200, help="data sets for each link")
    parser.add_argument("--peers", default="glmm,glmmTMB,lme4")
    args = parser.parse_args()
    warnings.simplefilter("ignore")
    pairs = [
        (link, peer)
        for link in MEANS
        for peer in args.peers.split(",")
        if link != "cauchit" or peer == "lme4"
    ]
    rows = []
    for link, peer in pairs:
        rows.append(check(link, peer, args.size))
        print(rows[-1], file=sys.stderr)  # progress: the peers take minutes
    print_table(rows)
