"""A study analyses what it generated, a seed fixes its data, and no name changes its meaning."""

import itertools
import os
import pickle
import subprocess
import sys
import warnings
from functools import partial

import jax
import numpy as np
import pandas as pd
import pytest
from scipy import stats
from support import assert_close

import jaxglmm as jg
from jaxglmm.experiments.simulation.labels import label

pytestmark = pytest.mark.filterwarnings("ignore::jaxglmm.FitWarning")
ARMS = ["placebo", "low", "high"]
X = np.linspace(-2, 2, 60)


def pilot(**columns):
    rng = np.random.default_rng(1)
    data = {"arm": pd.Categorical(np.resize(ARMS, 60), ARMS), "x": rng.uniform(20, 80, 60)}
    return pd.DataFrame(data | {"y": rng.normal(size=60)}).assign(**columns)


def within_error(row, measure, value):
    return abs(row[measure] - value) < 3.5 * row[f"{measure}_mcse"]


def test_the_pilots_reference_level_holds_for_a_design_of_text():
    fit, design = jg.glm("y ~ arm", pilot(), "gaussian"), {"arm": np.resize(ARMS, 60)}
    power = jg.power_curve(fit, "armlow", [1.0], design=design, coef={"armhigh": 1}, dispersion=1)
    exact = stats.nct.sf(stats.t.isf(0.025, 57), 57, 10**0.5)
    assert within_error(power.table.iloc[0], "power", 0.05) and within_error(
        power.table.iloc[1], "power", exact
    )


@pytest.mark.parametrize("basis", ["poly(x, 2)", "scale(x)", "ns(x, 2)", "I(x - mean(x))"])
@pytest.mark.parametrize("redrawn", [False, True])
def test_transforms_keep_what_the_generator_learnt(basis, redrawn):
    fit = jg.glm(f"y ~ {basis}", pilot(y=lambda t: t.y + t.x / 5), "gaussian")
    design = (lambda rng: {"x": rng.uniform(45, 65, 60)}) if redrawn else {"x": np.linspace(45, 65, 60)}
    study = jg.simulation_study(fit, None, {"true": {}, "named": f"y ~ {basis}"}, 400, design=design)
    for _, row in study.table[study.table.term != "sigma"].iterrows():
        assert within_error(row, "bias", 0) and abs(row.coverage - 0.95) < 0.04


def rare_design(rng, declared):
    g = rng.choice(list("abc"), 60, p=[0.01, 0.5, 0.49])
    return {"g": pd.Categorical(g, list("abc")) if declared else g}


def rare_data(rng, declared):
    g = rare_design(rng, declared)["g"]
    return {"g": g, "y": 0.01 * rng.normal(size=60) + 5 * (g == "b") + 6 * (g == "c")}


@pytest.mark.parametrize("declared", [False, True])
@pytest.mark.parametrize("by_formula", [False, True])
def test_a_replicate_without_the_reference_level_has_no_estimate(by_formula, declared):
    common = {"scenarios": {"declared": declared}, "replicates": 24, "family": "gaussian", "terms": "gc"}
    if by_formula:
        study = jg.simulation_study(
            "y ~ g", design=rare_design, coef={"gb": 5, "gc": 6}, dispersion=1e-4, **common
        )
    else:
        study = jg.simulation_study(rare_data, models="y ~ g", truth={"gc": 6}, **common)
    has_a = np.array([(study.data(0, replicate).g == "a").any() for replicate in range(24)])
    assert 3 < has_a.sum() < 21
    assert np.array_equal(study.estimates.estimate.notna(), has_a)
    assert_close(study.estimates.estimate[has_a], np.full(has_a.sum(), 6), 0.01)
    assert f"{has_a.sum()} of 24" in study.summary()


def test_a_member_of_fit_many_never_reports_another_contrast():
    data = pilot(y=lambda t: t.y + t.arm.cat.codes + t.x / 10)
    tables = {
        "whole": data,
        "no placebo": data[data.arm != "placebo"],
        "no low": data[data.arm != "low"],
        "reordered": data.assign(arm=data.arm.cat.reorder_categories(ARMS[::-1])),
    }
    alone = {name: jg.glm("y ~ arm + x", own, "gaussian").coef for name, own in tables.items()}
    stacked = pd.concat(list(tables.values())[:3], keys=list(tables)[:3], names=["part"]).reset_index(0)
    for fits in (
        jg.fit_many("y ~ arm + x", tables, "gaussian"),
        jg.fit_many("y ~ arm + x", stacked, "gaussian", by="part"),
    ):
        assert fits.coef.loc["no placebo"].dropna().index.tolist() == ["x"]
        assert_close(fits["no placebo"].coef["x"], alone["no placebo"]["x"], 1e-9)
        found = fits["no placebo"].contrast("armhigh - armlow").table.estimate
        assert_close(found, [alone["no placebo"]["armhigh"]], 1e-9)
        assert_close(fits["no low"].coef, alone["no low"], 1e-9)
    fits = jg.fit_many("y ~ arm + x", tables, "gaussian")
    assert_close(fits.coef.loc["reordered"], fits.coef.loc["whole"], 1e-9)

    patchy = data.assign(z=data.y.mask(data.arm == "placebo"))
    coef = jg.fit_many("~ arm + x", patchy, "gaussian", responses=["y", "z"]).coef
    assert coef.notna().sum(axis=1).tolist() == [4, 1]


@pytest.mark.parametrize("by_weights", [False, True])
def test_a_column_that_no_member_estimates_can_still_change_a_meaning(by_weights):
    data = pilot(twice=lambda t: 2 * t.x)
    tables = [data.assign(w=1.0 * (data.arm != arm)) for arm in ("placebo", "high")]
    tables = tables if by_weights else [own[own.w > 0] for own in tables]
    coef = jg.fit_many("y ~ arm + x + twice", tables, "gaussian", weights="w").coef
    assert coef.iloc[0].dropna().index.tolist() == ["x"]
    assert coef.iloc[1].dropna().index.tolist() == ["(Intercept)", "armlow", "x"]


def test_a_member_with_an_empty_cell_reports_only_the_cells_that_it_has():
    data = pilot(b=np.arange(60) < 30)
    tables = [data, data[(data.arm != "placebo") | data.b]]
    coef = jg.fit_many("y ~ arm * b", tables, "gaussian").coef
    assert coef.iloc[0].notna().all() and coef.iloc[1].isna().all()


@pytest.mark.slow
def test_a_named_model_inherits_the_pilots_options_where_they_apply():
    data = pilot(g=np.arange(60) // 10, y=lambda t: t.y + t.g % 3).eval("trt = g % 2")
    formula = "y ~ trt + (1 | g)"
    fit = jg.glmm(formula, data, "gaussian", reml=True, test="z")
    models = {"named": formula, "ml": {"reml": False, "test": "auto"}, "plain": "y ~ trt"}
    study = jg.simulation_study(fit, None, models, 4, terms="trt")
    first = study.estimates.query("replicate == 0").set_index("model")
    table = study.data()
    alone = {
        "named": jg.glmm(formula, table, "gaussian", reml=True, test="z"),
        "ml": jg.glmm(formula, table, "gaussian"),
        "plain": jg.glm("y ~ trt", table, "gaussian", test="z"),
    }
    for name, own in alone.items():
        assert_close(first.loc[name, ["se", "p_value"]], [own.se["trt"], own.pvalues["trt"]], 1e-5)


@pytest.mark.parametrize(
    "call",
    [
        lambda: jg.fit_many("y ~ x", [pilot()], "gaussian", n_agq=7),
        lambda: jg.fit_many("y ~ x + (1 | arm)", [pilot()], "gaussian", information="observed"),
        lambda: jg.fit_many("y ~ x", [pilot()], "gaussian", concave=False),
        lambda: jg.grid("y ~ x", pilot(), ["identity"], "gaussian", curvature="expected"),
        lambda: jg.glm("y ~ x", pilot(), "gaussian").refit(n_agq=3),
        lambda: jg.simulation_study("y ~ x", None, {"a": {"n_agq": 3}}, design={"x": X}),
        lambda: jg.simulation_study("y ~ x", None, {"method": "lasso", "test": "z"}, design={"x": X}),
    ],
)
def test_an_option_that_does_not_apply_is_refused(call):
    with pytest.raises(ValueError, match=r"no option|needs random effects|without random effects"):
        call()


def test_weights_given_as_an_array_reach_the_replicates_or_are_refused():
    data, options = (
        pilot(w=np.resize([50.0, 150], 60)),
        {"replicates": 200, "dispersion": 1, "terms": "(Intercept)"},
    )
    alike, varied = (jg.glm("y ~ 1", data, "gaussian", weights=w) for w in (np.full(60, 100.0), data.w))
    studies = [
        jg.simulation_study(alike, design=data[["x"]], **options),
        jg.simulation_study(alike, design=lambda rng: {"x": rng.random(60)}, **options),
        jg.simulation_study(varied, **options),
        jg.simulation_study(varied, design=data[["w"]], weights="w", **options),
    ]
    assert_close([study.table.model_se.item() for study in studies], [6000**-0.5] * 4, 0.03)
    with pytest.raises(ValueError, match="weights as an array"):
        jg.simulation_study(varied, design=data[["w"]])


def test_a_lassos_penalty_factors_go_by_name():
    design = pd.DataFrame(np.random.default_rng(0).normal(size=(60, 2)), columns=["x1", "x2"])
    models = {"lasso": {"method": "lasso", "penalty_factors": {"x1": np.inf}}}
    study = jg.simulation_study("y ~ x1 + x2", None, models, 4, design=design, coef={"x1": 2, "x2": 2})
    assert study.table.selected.tolist() == [1, 0, 1]


def linear(generator, scenarios=None, replicates=20, **options):
    return jg.simulation_study(
        generator, scenarios, "y ~ x", replicates, family="gaussian", terms="x", **options
    )


@pytest.mark.parametrize("table", [pd.DataFrame({"x": X, "y": 0.0}), {"x": X, "y": np.zeros(60)}])
def test_a_generator_may_refill_one_table(table):
    def refill(rng):
        if isinstance(table, dict):
            table["y"][:] = rng.normal(size=60)
        else:
            table.loc[:, "y"] = rng.normal(size=60)
        return table

    fresh = linear(lambda rng: {"x": X, "y": rng.normal(size=60)}, replicates=200)
    assert_close(
        linear(refill, replicates=200, chunk_size=10).estimates.estimate, fresh.estimates.estimate, 1e-9
    )


def test_draws_that_the_seed_does_not_fix_are_refused():
    host = np.random.default_rng(0)
    for generator in (
        lambda key: {"x": X, "y": host.normal() * X + jax.random.normal(key, (60,))},
        lambda key: {"x": X, "y": host.normal(size=60) + jax.random.normal(key, (60,))},
        lambda key: {"x": host.normal(size=60), "y": jax.random.normal(key, (60,))},
        lambda rng: {"x": X, "y": host.normal(size=60)},
    ):
        with pytest.raises(ValueError, match="A seed can fix the data only if"):
            linear(generator)

    def both(key, rng):
        x = rng.normal(size=60)
        return {"x": x, "y": x + 0.01 * jax.random.normal(key, (60,))}

    study = linear(both)
    assert_close(study.estimates.estimate, np.ones(20), 0.01)
    assert not study.data(0, 0).x.equals(study.data(0, 1).x)


def test_an_error_in_a_generator_names_its_scenario_and_replicate():
    def data(rng, size):
        return {"x": X, "y": size * rng.normal(size=60)}

    marked = linear(data, {"size": [1, 2]}).data(1, 13).y[0]

    def failing(rng, size):
        table = data(rng, size)
        return table if table["y"][0] != marked else 1 / 0

    with pytest.raises(ZeroDivisionError, match=r"scenario size=2: In replicate 13: division by zero"):
        linear(failing, {"size": [1, 2]})


class Errors:
    def __init__(self, scale):
        self.scale, self._cache = scale, object()


def settings():
    return [
        stats.t(3),
        stats.t(df=4),
        Errors(2),
        partial(rare_data, declared=True),
        {"errors": stats.norm(0, 2), "f": rare_data},
        {"low", "high", "placebo", "none"},
        np.random.default_rng(1).normal,
    ]


def test_objects_in_a_scenario_are_known_by_what_they_hold():
    names = [label(value) for value in settings()]
    assert names[:4] == ["t(3)", "t(df=4)", "Errors(scale=2)", "rare_data(declared=True)"]
    assert not any("0x" in name for name in names)

    def generator(rng, errors):
        return {"x": X, "y": errors.rvs(size=60, random_state=rng)}

    first, second = (linear(generator, {"errors": settings()[:2]}) for _ in range(2))
    assert first.estimates.equals(second.estimates)
    with pd.option_context("display.precision", 2), np.printoptions(precision=2):
        printed = [label(pilot()), label({"x": X})]
    assert printed == [str(pilot()), str({"x": X})]


@pytest.mark.slow
def test_another_process_gives_a_scenario_the_same_labels():
    script = "from test_study_coding import *; print([label(value) for value in settings()])"
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path), "PYTHONHASHSEED": "5"}
    printed = subprocess.run([sys.executable, "-c", script], env=environment, capture_output=True, text=True)
    assert printed.stdout.strip() == str([label(value) for value in settings()])


def test_a_folder_notices_a_change_in_any_replicate(tmp_path):
    changed = {}

    def generator(rng):
        y = rng.normal(size=60)
        return {"x": X, "y": y + changed.get(y[0], 0)}

    run = partial(linear, generator, replicates=60, chunk_size=10, output=tmp_path)
    first = run()
    assert run().estimates.equals(first.estimates)
    changed[first.data(0, 37).y[0]] = 1e-3
    for options in ({}, {"replicates": 80}, {"shard": (1, 2)}):
        with pytest.raises(ValueError, match="no longer gives the data of replicates 30 to 39"):
            run(**options)
    assert jg.read_study(tmp_path).estimates.equals(first.estimates)


def test_no_bias_is_printed_against_a_truth_on_another_scale():
    design = {"x": X, "g": np.arange(60) % 10, "arm": np.resize(["a", "b"], 60)}
    glm = "y ~ x + arm"

    def with_truth(formula, models, **options):
        options |= {"design": design, "coef": {"x": 0.5, "armb": 1}, "shard": (0, 3)}
        study = jg.simulation_study(formula, None, models, 2, **options)  # a shard with nothing to fit
        known = study.manifest
        return {
            m: [t for t in own if own[t] == own[t] and t not in known.off_scale[0][m]]
            for m, own in known.truths[0].items()
        }

    every = ["(Intercept)", "x", "armb"]
    models = {
        "probit": {"link": "probit"},
        "told": {"link": "probit", "truth": {"x": 0.3}},
        "own logit": {"link": jax.nn.sigmoid},
        "cell means": "y ~ 0 + x + arm",
    }
    assert with_truth(glm, models) == {"probit": [], "told": ["x"], "own logit": every, "cell means": ["x"]}
    assert with_truth(glm, {"probit": {"link": "probit"}}, truth={"x": 0.3}) == {"probit": ["x"]}
    clustered = partial(with_truth, glm + " + (1 | g)", {"marginal": glm})
    assert clustered(re_sd=1) == {"marginal": []}
    assert clustered(re_sd=0) == {"marginal": every}
    assert clustered(re_sd=1, family="poisson") == {"marginal": ["x", "armb"]}
    assert clustered(re_sd=1, family="gaussian", dispersion=1) == {"marginal": every}
    assert with_truth(glm, {"logs": "log(y + 9) ~ x"}, family="gaussian", dispersion=1) == {"logs": []}


def test_a_model_on_another_scale_keeps_its_power_and_type_one_error():
    models = {"logit": {}, "probit": {"link": "probit"}}
    study = jg.simulation_study(
        "y ~ x", {"b": [0, 1]}, models, 50, design={"x": X}, coef={"x": "b"}, terms="x"
    )
    assert study.table.bias.notna().tolist() == study.table.coverage.notna().tolist() == [True, False] * 2
    assert "'probit' are on another scale" in study.summary()
    assert study.power().table.type_1_error.notna().all()

    def generator(rng):
        return {"x": X, "y": rng.logistic(size=60) < X}

    models = {name: {"formula": "y ~ x", "link": name} for name in ("logit", "probit")}
    table = jg.simulation_study(generator, None, models, 50, truth={"x": 1}, terms="x").table
    assert table.bias.notna().tolist() == [True, False]


def test_results_keep_no_column_that_no_model_uses():
    data = pilot(note="a secret", z=X, part=np.arange(60) % 2)
    results = [
        jg.simulation_study("y ~ x", None, "y ~ z", 4, design=data, family="gaussian", dispersion=1),
        jg.fit_many("~ x", data, "gaussian", responses=["y", "z"]),
        jg.fit_many("y ~ x", data, "gaussian", by="part"),
    ]
    assert not any(b"a secret" in pickle.dumps(result) for result in results)
    assert list(results[0].data()) == ["x", "z", "y"]


def test_a_study_leaves_the_warning_filters_alone():
    before, calls = list(warnings.filters), itertools.count()

    def generator(rng):
        next(calls)
        assert warnings.filters == before
        return {"x": X, "y": rng.normal(size=60)}

    linear(generator)
    assert next(calls) > 20
