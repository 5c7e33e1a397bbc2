"""Many data sets, many responses and bootstraps, against fitting each table alone."""

import pickle

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from support import assert_close, counting_traces

import jaxglmm as jg
from jaxglmm.design import build
from jaxglmm.experiments.bootstrap import _Resampler
from jaxglmm.experiments.many.problems import Recipe
from jaxglmm.inference import degrees

pytestmark = pytest.mark.filterwarnings("ignore::jaxglmm.FitWarning")
LAPLACE = {"n_agq": 1, "n_starts": 1}


def table(n, groups=8, seed=0):
    rng = np.random.default_rng([n, seed])
    x, g = rng.normal(size=n), rng.permutation(np.arange(n) ** 2 * groups // n**2)
    y = rng.binomial(1, expit(x + 1.5 * rng.normal(size=groups)[g]))
    return pd.DataFrame({"y": y, "x": x, "z": rng.normal(size=n), "g": g})


def assert_same(got, want):
    assert (got.status, got.nobs, got.formula) == (want.status, want.nobs, want.formula)
    pd.testing.assert_frame_equal(got.to_frame(), want.to_frame(), rtol=1e-5, atol=1e-7)
    assert_close(got.loglik, want.loglik, 1e-9)
    pd.testing.assert_series_equal(got.fitted, want.fitted, rtol=1e-5)


def test_tables_of_any_size_equal_single_fits_and_invalid_ones_are_named():
    tables = {f"site {n}": table(n) for n in (40, 300, 90, 41)}
    tables |= {"typo": table(50).assign(y=2), "short": table(50).drop(columns="z"), "none": None}
    tables["split"] = table(60).assign(y=lambda t: t.x > 0)
    with pytest.warns(jg.FitWarning, match="4 converged, 3 invalid, 1 separation.*typo"):
        fits = jg.fit_many("y ~ x + z", tables)
    assert list(fits) == ["site 40", "site 300", "site 90", "site 41", "split"]
    assert "no column 'z'" in fits.errors["short"]
    for name, fit in fits.items():
        assert_same(fit, jg.glm("y ~ x + z", tables[name]))
    assert fits.criteria().status.tolist() == fits.status.tolist()
    assert fits.to_frame().query("member == 'site 90'").estimate.tolist() == fits.coef.loc["site 90"].tolist()
    assert "typo" in repr(fits)
    with pytest.raises(KeyError, match="y must be 0/1"):
        fits["typo"]
    with pytest.raises(ValueError, match=r"No member.*no column 'w'"):
        jg.fit_many("y ~ w", [table(40), table(50)])
    with counting_traces() as traces:
        jg.fit_many("y ~ x + z", [table(n) for n in range(100, 500, 9)])
    assert not traces


@pytest.mark.slow
def test_mixed_models_by_a_column_keep_their_own_groups():
    shapes = {"a": (150, 8), "b": (400, 8), "c": (333, 60), "d": (200, 60), "e": (30, 1)}
    data = pd.concat([table(*shape).assign(site=site) for site, shape in shapes.items()], ignore_index=True)
    fits = jg.fit_many("y ~ x + z + (1 | g)", data, by="site", **LAPLACE)
    assert "single level" in fits.errors["e"]
    for site in "abcd":
        single = jg.glmm("y ~ x + z + (1 | g)", data[data.site == site], **LAPLACE)
        assert_same(pickle.loads(pickle.dumps(fits[site])), single)
        pd.testing.assert_frame_equal(fits[site].ranef["g"], single.ranef["g"], atol=1e-6)


def test_response_columns_share_a_design_unless_they_have_gaps():
    data = table(60)[["x", "z"]].assign(**{f"gene {k}": table(60, seed=k).y for k in range(6)})
    data.loc[:4, "gene 2"], data.loc[3, "gene 4"], data.loc[9, "x"] = np.nan, 7, np.nan
    data["text"] = np.where(data["gene 0"], "yes", "no")
    names = [*data.columns[2:], "absent"]
    fits = jg.fit_many("~ .", data, responses=names)
    assert list(fits.errors) == ["gene 4", "absent"]
    assert fits.errors["gene 4"].startswith("`gene 4`") and "row 3" in fits.errors["gene 4"]
    for name in ("gene 1", "gene 2", "gene 5"):
        assert_same(fits[name], jg.glm(f"`{name}` ~ .", data[["x", "z", name]]))
    assert_close(fits.coef.loc["text"], fits.coef.loc["gene 0"], 1e-7)
    assert fits.to_frame().member.unique().tolist() == list(fits)


def resampled(data, units, drawn):
    return pd.concat(
        [data[units == unit].assign(g=copy) for copy, unit in enumerate(drawn)], ignore_index=True
    )


@pytest.mark.parametrize(
    ("formula", "family", "cluster"),
    [
        ("y ~ x + z", "binomial", None),
        ("y ~ x + z", "binomial", "g"),
        ("z ~ x + y", "gaussian", None),
        ("z ~ x + y", "gaussian", "g"),
        ("y ~ x + z + (1 | g)", "binomial", None),
    ],
)
def test_bootstraps_equal_fits_to_the_resampled_tables(formula, family, cluster):
    mixed = "|" in formula
    data, cluster = table(200 if mixed else 50, 12), cluster and table(50, 12)[cluster]

    def fit_of(data):
        return jg.glmm(formula, data, family, **LAPLACE) if mixed else jg.glm(formula, data, family)

    fit, units = fit_of(data), data.g if mixed else data.index if cluster is None else cluster.factorize()[0]
    found = jg.bootstrap(fit, 20, cluster, seed=3)
    for member in (0, 13):
        drawn = _Resampler.of(fit._estimates, cluster, 3)[0].drawn(range(member, member + 1))[0]
        assert_close(found.estimates.loc[member], fit_of(resampled(data, units, drawn)).parameters, 1e-5, 1)


def test_the_bootstrap_agrees_with_the_sandwich():
    data = table(400, 40)
    fit = jg.glm("y ~ x + z", data)
    rows, clusters = jg.bootstrap(fit, 1500), jg.bootstrap(fit, 1500, data.g)
    assert_close(rows.se, fit.robust().se, 0.08)
    assert_close(clusters.se, fit.robust(cluster=data.g).se, 0.12)
    assert clusters.se.iloc[0] > 1.5 * rows.se.iloc[0]
    assert_close(rows.confint(0.9), np.quantile(rows.estimates, [0.05, 0.95], 0).T, 0.01, 1)
    assert_close(rows.confint(method="basic").lower, 2 * fit.coef - rows.confint().upper, 1e-12)
    assert "40 clusters" in repr(clusters)


def test_a_cluster_drawn_twice_relabels_nested_groups_but_not_crossed_ones():
    data = table(120, 6).assign(ward=np.arange(120) % 3, rater=np.arange(120) % 5)
    frame = build("y ~ x + (1 | g) + (1 | g:ward) + (1 | rater)", data)
    inputs = Recipe.of("y ~ x", "binomial", None, None, None, {}).inputs(frame)
    drawn = np.array([[0, 0, 5, 2, 2, 2], [5, 5, 5, 5, 1, 0]])
    gathered = _Resampler(None, data.g.to_numpy(), 0)._gathered(inputs, drawn)
    for member, units in enumerate(drawn):
        want, used = resampled(data, data.g, units), gathered.weights[member] > 0
        assert gathered.X[member, used, 1].tolist() == want.x.tolist()
        codes = {factor.name: factor.codes[member, used].tolist() for factor in gathered.factors}
        assert codes["g"] == want.g.tolist()
        assert codes["g:ward"] == want.groupby(["g", "ward"]).ngroup().tolist()
        assert codes["rater"] == want.rater.tolist()


def test_small_sample_adjustments_wait_for_a_test_and_are_then_made_together(monkeypatch):
    sizes, original = [], degrees.adjustment_of

    def counted(problem, solution):
        sizes.append(problem.inputs.size)
        return original(problem, solution)

    monkeypatch.setattr(degrees, "adjustment_of", counted)
    tables = [table(60, seed=seed).eval("y = y + z") for seed in range(3)]
    fits = jg.fit_many("y ~ x + (1 | g)", tables, "gaussian")
    assert fits.coef.notna().all(axis=None) and len(fits.criteria()) == 3 and sizes == []
    together = fits.to_frame().query("member == 2")
    assert sizes == [3]
    alone = jg.glmm("y ~ x + (1 | g)", tables[2], "gaussian").to_frame()
    assert_close(together[["df", "p_value"]], alone[["df", "p_value"]], 1e-4)
