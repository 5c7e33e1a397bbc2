"""Time jaxglmm and its peers side by side on GLMs and GLMMs, and check that their answers agree.

    python bench/fits.py [--peers glmax,glmm,statsmodels,R] [WORKLOAD ...]

Every tool runs in a process of its own and returns standard errors. On a batch a peer runs on one core,
on the first members only, and is credited with every core. R needs lme4 and jsonlite.
"""

import argparse
import json
import os
import warnings

import numpy as np
import pandas as pd
from harness import CORES, in_fresh_process, in_r, peak_megabytes, print_table, timed
from workloads import WORKLOADS, Batch

CHECKED = 8  # members whose answers are compared


def jaxglmm(work):
    import jaxglmm as jg

    if isinstance(work, Batch):
        Z = [work.X[..., :2]] if work.slope else None
        mixed = (jg.fit_glmm, (work.X, work.y, work.groups, Z))
        function, arguments = mixed if work.groups else (jg.fit_glm, (work.X, work.y))
    else:
        function, arguments = jg.glmm if work.groups else jg.glm, (work.formula, work.data)

    options = {"n_agq": work.n_agq, "reml": work.reml} if work.groups else {}

    def call():
        fit = function(*arguments, family=work.family, link=work.link, **options)
        return fit.coef, fit.se

    return call, len(work)


def glmax(work):
    import glmax
    import jax

    jax.config.update("jax_enable_x64", True)
    family = glmax.Binomial({"logit": glmax.LogitLink, "probit": glmax.ProbitLink}[work.link]())

    def one(X, y):
        fit = glmax.fit(family, X, y)
        return fit.params.beta, glmax.infer(fit).se

    @jax.jit
    def mapped(X, y):
        return (
            jax.lax.map(lambda pair: one(*pair), (X, y))
            if X.ndim == 3
            else jax.lax.map(lambda y: one(X, y), y)
        )

    return lambda: [np.asarray(part) for part in mapped(work.X, work.y)], len(work)


def _looped(fit_one, work, most):
    tables = [work.table(member) for member in range(min(len(work), most))]
    return lambda: list(zip(*map(fit_one, tables), strict=True)), len(tables)


def glmm(work):
    import glmm

    def one(table):
        options = (
            {"reml": work.reml, "satterthwaite": False} if work.family == "gaussian" else {"link": work.link}
        )
        fit = glmm.fit(table, work.formula, work.family, anova_test="Wald", **options)
        return fit.beta, fit.se

    return _looped(one, work, 12 if len(work) <= 100 else 128)


def statsmodels(work):
    import statsmodels.api as sm

    family = sm.families.Binomial(
        {"logit": sm.families.links.Logit, "probit": sm.families.links.Probit}[work.link]()
    )

    def call():
        fits = [sm.GLM(work.y[member], work.design(member), family).fit() for member in range(128)]
        return [fit.params for fit in fits], [fit.bse for fit in fits]

    return call, 128


def in_lme4(work):
    count = min(len(work), CHECKED)
    stacked = pd.concat([pd.DataFrame(work.table(member)).assign(member=member) for member in range(count)])
    family = f'{work.family}("{work.link}")' if work.link else work.family
    fit = f"{'glmer' if work.groups else 'glm'}({work.formula}, data = d, family = {family})"
    if work.family == "gaussian":
        fit = f"lmer({work.formula}, d, REML = {str(work.reml).upper()})"
    result = in_r(
        f"""library(lme4); parts <- split(stacked, stacked$member)
        estimates <- function(m) list(if (isS4(m)) fixef(m) else coef(m), sqrt(diag(vcov(m))))
        run <- function() lapply(parts, function(d) estimates({fit}))
        first <- system.time(found <- run())[[3]]
        times <- if (first < 2) ceiling(0.5 / max(first, 0.01)) else 0
        warm <- if (times) system.time(for (i in seq_len(times)) run())[[3]] / times else first
        coef <- unname(lapply(found, function(f) unname(f[[1]])))
        result <- list(first = first, warm = warm, coef = coef)""",
        stacked=stacked,
    )
    return result | {"warm": result["warm"] / count}


def measure(tool, name):
    work = WORKLOADS[name]()
    if tool == "R":
        return in_lme4(work)
    call, count = globals()[tool](work)
    _, first, warm = timed(call, 1)
    (coef, se), _, best = timed(call, int(np.clip(1 / warm, 0, 200)))
    answers = {"coef": np.atleast_2d(coef)[:CHECKED].tolist(), "se": np.atleast_2d(se)[:CHECKED].tolist()}
    return answers | {"first": first, "warm": min(warm, best) / count, "peak": peak_megabytes()}


def applies(peer, name):
    if peer in ("glmax", "statsmodels"):
        return name.startswith("glm-")
    return not name.startswith("rows-1m") and not (peer == "R" and name.endswith("-default"))


def compare(name, peers):
    ours = in_fresh_process(__file__, "--measure", "jaxglmm", name)
    row = {
        "workload": name,
        "first call, s": ours["first"],
        "warm, ms a fit": 1e3 * ours["warm"],
        "peak MB": ours["peak"],
    }
    batch = isinstance(WORKLOADS[name](), Batch)
    for peer in (peer for peer in peers if applies(peer, name)):
        if theirs := in_fresh_process(__file__, "--measure", peer, name, one_core=batch):
            seconds = theirs["warm"] / (CORES if batch else 1)
            gap = np.max(np.abs(np.subtract(theirs["coef"], ours["coef"])) / ours["se"])
            if gap > 0.1 and not name.endswith("-default"):  # the default may improve on Laplace
                print(f"{name}: {peer}'s coefficients differ from ours by {gap:.2g} standard errors")
            row[peer] = f"{seconds / ours['warm']:.1f}x ({1e3 * seconds:.3g} ms; {gap:.0e} SE)"
    return row


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("workloads", nargs="*", default=list(WORKLOADS), help=", ".join(WORKLOADS))
    parser.add_argument("--peers", default="glmax,glmm,statsmodels,R")
    parser.add_argument("--measure", help=argparse.SUPPRESS)
    args = parser.parse_args()
    warnings.simplefilter("ignore")
    os.environ["JAX_ENABLE_COMPILATION_CACHE"] = "false"
    if args.measure:
        print(json.dumps(measure(args.measure, *args.workloads)))
    else:
        print_table([compare(name, list(filter(None, args.peers.split(",")))) for name in args.workloads])


if __name__ == "__main__":
    main()
