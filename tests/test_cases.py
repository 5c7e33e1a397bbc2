"""Every case with a known answer, through the public interface."""

import json

import numpy as np
import pytest
from support import DATA, assert_close, table

import jaxglmm as jg

CASES = [
    case for name in ("hard", "public") for case in json.loads((DATA / "cases" / f"{name}.json").read_text())
]


@pytest.mark.filterwarnings("ignore::jaxglmm.FitWarning")
@pytest.mark.parametrize("case", CASES, ids=lambda case: case["name"])
def test_case(case):
    want, data = case["expect"], table(case["data"])
    options = {key: case[key] for key in ("family", "link", "weights", "n_agq") if key in case}
    if "error" in want:
        with pytest.raises(ValueError, match=want["error"][0]):
            getattr(jg, case["model"])(case["formula"], data, **options)
        return
    fit, tol = getattr(jg, case["model"])(case["formula"], data, **options), want.get("tol", 1e-5)
    assert fit.status == want.get("status", "converged")
    assert fit.nobs == want.get("nobs", len(data))
    aliased = np.array([value is None for value in want.get("coef", ())])
    if "coef" in want:
        assert_close(fit.loglik, want["loglik"], 1e-6, 100)
        assert_close(fit.coef, want["coef"], tol, np.asarray(want.get("se", 0.1), float), missing=aliased)
    if "se" in want:
        assert_close(fit.se, want["se"], min(10 * tol, max(tol, 5e-3)), missing=aliased)
    for group, sd in want.get("re_sd", {}).items():
        assert_close(fit.re_sd[group], sd, tol, 1.0)
    if "predict" in want:
        assert_close(fit.predict(table(want["predict"]["data"])), want["predict"]["response"], 10 * tol)
