"""The Wisconsin study, through the command line, against the published and independently checked figures."""

import subprocess
import sys

import pandas as pd
import pytest
from support import assert_allclose

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    folder = tmp_path_factory.mktemp("wisconsin")
    command = [sys.executable, "-m", "jaxglmm", "study", "wisconsin", "--out", folder]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    return done.stdout, folder, pd.read_csv(folder / "aic.csv", index_col=[0, 1])


def test_the_laplace_optima(study):
    aic = study[2]["Laplace optimum"].unstack()
    links = ["logit", "probit", "cloglog", "cauchit"]
    assert_allclose(aic.loc["GLM", links], [132.678, 130.395, 154.461, 147.044], atol=6e-4)
    assert_allclose(aic.loc["group"], aic.loc["GLM"] + 2, atol=1e-6)
    assert_allclose(aic.loc["id", ["logit", "probit", "cauchit"]], [91.738, 96.241, 149.044], atol=6e-4)
    assert (aic.loc["id + group"] <= aic.loc["id"] + 2 + 1e-6).all()


def test_the_default_does_not_crown_an_artefact(study):
    text, _, aic = study
    # Direct integration puts the profile at 131.960 for an SD of 20, flattening at 131.94.
    assert 131.94 < aic.default["id", "logit"] < 131.96
    assert aic.status["id", "logit"] == "boundary"
    assert aic.status["id + group", "logit"] == "approximation_failed"
    assert aic.default.idxmin() == ("GLM", "probit")
    assert "best model is probit, GLM" in " ".join(text.split())


def test_a_better_optimum_that_laplace_cannot_see_is_found(study):
    aic = study[2]
    assert aic.status["id", "cauchit"] == "boundary"
    assert aic.status["id + group", "cauchit"] == "approximation_failed"
    assert aic.default["GLM", "probit"] < aic.default["id", "cauchit"] < aic.default["GLM", "cauchit"]


def test_tables_and_plots_are_written(study):
    text, folder, _ = study
    coefficients = pd.read_csv(folder / "coefficients_laplace.csv", index_col=[0, 1, 2]).sort_index()
    probit = coefficients.loc["GLM", "probit"].p_value
    assert_allclose(
        probit[["bare_nuclei", "clump_thickness", "cell_shape"]], [3.26e-7, 4.51e-5, 0.0280], rtol=2e-3
    )
    assert coefficients.estimate["id", "logit", "(Intercept)"] == pytest.approx(-94.118, abs=2e-3)
    assert (folder / "aic.png").read_bytes().startswith(b"\x89PNG")
    assert "16 missing bare_nuclei scores are recoded as 0" in " ".join(text.split())
