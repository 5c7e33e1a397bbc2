"""Stepwise AIC on 100 resplits of 99 rows and 50 binary predictors, against R's `step`.

    python bench/stepwise.py [R_SPLITS]

R takes about a second a split. Give R_SPLITS to time it on that many and scale up.
"""

import sys
import warnings

import numpy as np
import pandas as pd
from harness import CORES, in_r, print_table, timed

import jaxglmm as jg

SPLITS = 100
R_STEP = """
scope <- reformulate(setdiff(names(d), "y"))
seconds <- system.time(fits <- lapply(seq_len(nrow(train)), function(i) {
  part <- d[unlist(train[i, ]) > 0, ]
  suppressWarnings(step(glm(y ~ 1, binomial, part), scope, trace = 0))
}))[["elapsed"]]
result <- list(seconds = seconds, terms = lapply(fits, function(fit) I(attr(terms(fit), "term.labels"))))
"""


def workload():
    generator = np.random.default_rng(1)
    X = (generator.random((139, 50)) < generator.uniform(0.1, 0.5, 50)) * 1.0
    eta = (X - X.mean(0))[:, :6] @ [1.5, -1.5, 1.2, 1, -1, 1] - 0.8
    y = (generator.random(139) < 1 / (1 + np.exp(-eta))) * 1
    train = np.array([generator.permutation(139) < 99 for _ in range(SPLITS)]) * 1
    return pd.DataFrame(X).add_prefix("x"), y, train


def main(r_splits=SPLITS):
    X, y, train = workload()
    design = pd.concat([pd.Series(1.0, X.index, name="intercept"), X], axis=1)
    warnings.simplefilter("ignore", jg.FitWarning)
    found, first, warm = timed(lambda: jg.fit_stepwise(design, y, weights=train))
    r = in_r(R_STEP, d=X.assign(y=y), train=pd.DataFrame(train[:r_splits]))
    peer = r["seconds"] * SPLITS / r_splits / CORES
    same = np.array([set(X.columns[found.selected[i]]) == set(terms) for i, terms in enumerate(r["terms"])])
    regular = found.status[:r_splits] == "converged"
    row = {
        "first call (s)": first,
        "warm (s)": warm,
        f"R step / {CORES} cores (s)": peer,
        "speed-up": peer / warm,
    }
    for name, which in (("without separation", regular), ("with it", ~regular)):
        row[f"R's model, {name}"] = f"{same[which].sum()} of {which.sum()}"
    print_table([row])


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
