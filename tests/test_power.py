"""Power curves against the noncentral t distribution."""

import matplotlib
import numpy as np
import pytest
from scipy import stats

import jaxglmm as jg

matplotlib.use("Agg")


def two_arms(n):
    return {"arm": np.arange(n) % 2, "age": np.where(np.arange(n) % 4 < 2, -1.0, 1.0)}


def exact(n, effect):
    shift, critical = effect * np.sqrt(n) / 2, stats.t.isf(0.025, n - 3)
    return stats.nct.sf(critical, n - 3, shift) + stats.nct.sf(critical, n - 3, -shift)


@pytest.fixture(scope="module")
def power():
    options = {"design": two_arms, "family": "gaussian", "dispersion": 1, "test": ["t", "z"]}
    return jg.power_curve(
        "y ~ arm + age", "arm", [0.2, 0.9, 3], {"n": [8, 24, 60]}, replicates=4000, **options
    )


def test_power_stands_beside_the_rate_under_the_null(power):
    t, z = (power.table[power.table.test == test] for test in "tz")
    want = exact(t.n, t.effect)
    assert (np.abs(t.power - want) <= 3.5 * np.sqrt(want * (1 - want) / 4000) + 1e-9).all()
    assert (np.abs(z.type_1_error - 2 * stats.t.sf(1.96, z.n - 3)) < 3.5 * z.type_1_error_mcse).all()
    assert z.type_1_error.nunique() == 3
    assert "too often" in repr(power)


def test_the_size_or_effect_that_reaches_a_target(power):
    sizes = power.size_for(0.8).query("test == 't'").set_index("effect")
    needed = next(n for n in range(8, 60) if exact(n, 0.9) >= 0.8)
    assert sizes.lower[0.9] <= needed <= sizes.upper[0.9] <= sizes.lower[0.9] + 4
    assert sizes.note.tolist() == ["not reached by 60", "", "already reached at 8"]
    assert sizes.n.isna().tolist() == [True, False, True]
    effect = power.size_for(0.8, over="effect").query("test == 't' and n == 60").effect.item()
    assert exact(60, effect) == pytest.approx(0.8, abs=0.02)
    with pytest.raises(ValueError, match="over must be"):
        power.size_for(over="m")


def test_the_plot_shows_both_rates(power):
    solid, dotted = power.plot().lines[:2]
    rows = power.table.query("test == 't' and effect == 0.2")
    assert list(solid.get_ydata()) == rows.power.tolist()
    assert list(dotted.get_ydata()) == rows.type_1_error.tolist()
    assert list(power.plot("effect").lines[0].get_xdata()) == [0, 0.2, 0.9, 3]
