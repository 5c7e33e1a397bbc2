"""The Richards study."""

import numpy as np
import pytest

from jaxglmm.studies import copd, richards

DESIGN = {
    "sizes": [600],
    "predictors": [2],
    "kinds": ["continuous", "mixed"],
    "true_m": [1.1, 2.0],
    "test_rows": 100,
}


@pytest.mark.slow
def test_the_study_runs_and_finds_what_was_simulated(tmp_path):
    findings = richards.run(splits=3, replicates=30, cohorts=["simulated_copd"], design=DESIGN)
    tables = findings.tables
    assert "SIMULATED" in str(findings) and all("copd" not in name or "simulated" in name for name in tables)

    assert copd.simulated_cohort().copd.value_counts().to_dict() == {0: 505, 1: 500}
    factors = tables["simulated_copd_factors"]
    assert set(factors.index) == set(copd.PUBLISHED_ODDS_RATIOS)
    assert factors.index[factors.factor != "risk"].tolist() == ["daily_exercise"]
    errors = np.log(factors.upper / factors.lower) / 3.92
    assert (np.abs(np.log(factors.odds_ratio / factors.published)) < 3 * errors).all()
    assert 0.91 < tables["simulated_copd_frozen"].set_index("m").accuracy[2.0] < 0.95

    by_m = tables["simulation"].groupby("true_m").mean()
    assert by_m.rejects_logit[1.1] > 0.6 and by_m.rejects_logit[2.0] < 0.15
    assert (by_m.coverage > 0.85).all() and not by_m.failed.any()
    written = {path.stem for path in findings.write(tmp_path)}
    assert written >= {*tables, "simulated_copd_accuracy", "simulation_gain"}
