"""The data and R's results of results.R, and our fits of the same models, each made once."""

import json
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd

import jaxglmm as jg

R = json.loads(Path(__file__).with_name("results.json").read_text())
LMERTEST = json.loads(Path(__file__).with_name("inference.json").read_text())
DATA, NEW = pd.DataFrame(R["data"]), pd.DataFrame(R["new"])

_TERMS = "x + log(z) + a"
GLMS = {
    "logit": {"formula": f"y ~ {_TERMS}"},
    "probit": {"formula": f"cbind(s, trials - s) ~ {_TERMS}", "link": "probit"},
    "poisson": {"formula": f"count ~ {_TERMS} + offset(log(time))", "family": "poisson"},
    "gaussian": {"formula": f"score ~ {_TERMS}", "family": "gaussian", "weights": "w"},
    "gamma": {"formula": f"size ~ {_TERMS}", "family": "gamma", "link": "log"},
    "negative_binomial": {"formula": f"count ~ {_TERMS} + offset(log(time))", "family": "negative_binomial"},
}


@cache
def glm(name):
    return jg.glm(data=DATA, **GLMS[name])


@cache
def glmm(n_agq="auto"):
    return jg.glmm("y ~ x + arm + (1 | g)", DATA, n_agq=n_agq)


@cache
def lmm(reml=False):
    return jg.glmm("score ~ x + arm + (x | g)", DATA, "gaussian", reml=reml)


def close(got, want, tolerance=1e-6, missing=False):
    got, want = np.asarray(got, float), np.asarray(want, float)
    assert got.shape == want.shape
    np.testing.assert_allclose(got, want, rtol=tolerance, atol=tolerance, equal_nan=missing)
