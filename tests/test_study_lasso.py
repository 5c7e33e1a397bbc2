"""The ultrasound study. Set JAXGLMM_BREAST_WORKBOOK to the published BrEaST workbook to check it too."""

import os
from pathlib import Path

import pandas as pd
import pytest

import jaxglmm as jg
from jaxglmm.studies import lasso, ultrasound

WORKBOOK = os.environ.get("JAXGLMM_BREAST_WORKBOOK")
needs_workbook = pytest.mark.skipif(not WORKBOOK, reason="JAXGLMM_BREAST_WORKBOOK is not set")
INVENTED = {
    "Classification": ["benign", "malignant", "normal"],
    "BIRADS": [3, "4c", 1],
    "Age": [40, "not available", 51],
    "Shape": ["oval", "irregular", "not applicable"],
    "Margin": ["circumscribed", "not circumscribed - angular&indistinct", "not applicable"],
    "Echogenicity": "anechoic",
    "Tissue_composition": "homogeneous: fat",
} | dict.fromkeys(
    ["Posterior_features", "Halo", "Calcifications", "Skin_thickening", "Signs", "Symptoms"], "no"
)


@pytest.mark.slow
def test_the_simulated_study_says_that_it_is_simulated():
    findings = lasso.run(splits=3)
    assert "simulated" in findings.title and "SIMULATED" in findings.report()
    assert all(name.startswith("simulated_") for name in (*findings.tables, *findings.plots))
    assert "99 training and 40 test" in findings.report()
    means = findings.tables["simulated_means"]
    assert len(means) == 8 and means.auc.between(0.6, 1).all()
    assert findings.figure("simulated_auc").axes[0].get_title() == "Simulated data"


def test_the_workbook_becomes_indicators(tmp_path):
    pd.DataFrame(INVENTED).to_excel(tmp_path / "cases.xlsx", index=False)
    cohort = ultrasound.read_workbook(tmp_path / "cases.xlsx")
    assert cohort.table.fillna(-1).to_dict("list") == {
        "malignant": [0, 1],
        "birads": [2, 5],
        "age": [40, -1],
        "shape_irregular": [0, 1],
        "margin_angular": [0, 1],
        "margin_circumscribed": [1, 0],
        "margin_indistinct": [0, 1],
    }


@pytest.mark.parametrize(
    ("table", "message"),
    [
        (pd.DataFrame(INVENTED).drop(columns="Halo"), "no column 'Halo'"),
        (pd.DataFrame(INVENTED).assign(BIRADS=[3, "4x", 1]), "BIRADS has the unexpected value '4x' in row 2"),
    ],
)
def test_another_workbook_is_refused(tmp_path, table, message):
    table.to_excel(tmp_path / "cases.xlsx", index=False)
    with pytest.raises(ValueError, match=message):
        lasso.run(tmp_path / "cases.xlsx")


@needs_workbook
def test_the_published_workbook():
    cohort = ultrasound.read_workbook(WORKBOOK)
    assert (len(cohort.table), cohort.table.malignant.sum(), len(cohort.descriptors)) == (252, 98, 20)


@needs_workbook
@pytest.mark.filterwarnings("ignore::jaxglmm.FitWarning")
def test_aucs_match_r_on_its_splits():
    """R's splits and results derive from the workbook, so they lie beside it. R cut age on all the rows."""
    files = [Path(WORKBOOK).with_name(f"breast_ultrasound_{part}.csv") for part in ("splits", "r_results")]
    if not all(file.exists() for file in files):
        pytest.skip("R's splits and results are not beside the workbook")
    cohort = ultrasound.read_workbook(WORKBOOK)
    ages = pd.get_dummies(jg.quantile_bins(cohort.table.age, missing="unknown"), drop_first=True, dtype=int)
    covariates = {"us": cohort.descriptors, "all": [*cohort.descriptors, *ages, *cohort.clinical[1:]]}
    study = jg.resplit(
        "malignant", cohort.table.join(ages), covariates, splits=pd.read_csv(files[0], header=None)
    )
    expected = (
        pd.read_csv(files[1]).replace({"step": "stepwise"}).groupby(["method", "covariates"]).auc.mean()
    )
    for (method, name), auc in study.means.auc.items():
        assert auc == pytest.approx(expected[method, name], abs=0.002 if method == "lasso" else 0.01)
