"""Users' families, array link parameters and JAX keys in studies, `fit_many` and the bootstrap."""

import multiprocessing
import os
import subprocess
import sys
from concurrent.futures import ProcessPoolExecutor

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from jax.scipy import stats as densities
from support import assert_close

import jaxglmm as jg

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore::jaxglmm.FitWarning")]
DESIGN = pd.DataFrame({"x": np.linspace(-2, 2, 60)})


def normal(name="normal", stretch=1.0, draws=True):
    def sample(key, mean, sigma):
        return mean + sigma * jax.random.normal(key)

    return jg.Family(
        lambda y, mean, sigma: densities.norm.logpdf(y, mean, stretch * sigma),
        parameters={"sigma": (1.0, 0, None)},
        sample=sample if draws else None,
        support="real",
        name=name,
    )


def beta():
    return jg.Family(
        lambda y, mean, phi: densities.beta.logpdf(y, mean * phi, (1 - mean) * phi),
        link="logit",
        parameters={"phi": (5.0, 0, None)},
        sample=lambda key, mean, phi: jax.random.beta(key, mean * phi, (1 - mean) * phi),
        support="unit",
        name="beta",
    )


def bent():
    return jg.Link(
        lambda eta, w: eta + w["bend"] @ jnp.tanh(eta - jnp.array([-1.0, 1.0])),
        "bent",
        {"w": {"bend": np.full(2, 0.1)}},
    )


def study(scenarios=None, models=None, replicates=8, **options):
    options = {"family": normal(), "family_params": {"sigma": 2.0}, "coef": {"x": 0.5}} | options
    return jg.simulation_study("y ~ x", scenarios, models, replicates, design=DESIGN, **options)


def table(seed):
    return DESIGN.assign(y=DESIGN.x + np.random.default_rng(seed).normal(size=60))


def test_a_familys_parameters_have_true_values_and_coverage():
    models = {"true": {}, "renamed": {"family": normal("other", draws=False)}, "ols": {"family": "gaussian"}}
    found = study({"noise": [0.5, 2.0]}, models, 200, family_params={"sigma": "noise"})
    # Another family's parameter may mean something else, though it has the same name.
    assert found.table.query("term == 'sigma' and model == 'ols'").truth.isna().tolist() == [True, True]
    sigma = found.table.query("term == 'sigma' and model != 'ols'")
    assert sigma.truth.tolist() == pytest.approx([0.5, 0.5, 2, 2])
    assert sigma.coverage.between(0.88, 0.99).all()
    assert_close(sigma["mean"] / sigma.truth, [np.sqrt(58 / 60)] * 4, 0.025)
    data = found.data(1, 7)
    line = np.polyfit(data.x, data.y, 1)
    one = found.estimates.query("scenario == 1 and replicate == 7").set_index(["model", "term"]).estimate
    assert_close(one["true"], [line[1], line[0], np.std(data.y - np.polyval(line, data.x))], 1e-5)
    assert_close(one["ols", "x"], line[0], 1e-8)


def test_a_pilot_and_a_power_curve_take_a_family():
    pilot = jg.glm("y ~ x", table(0), normal())
    truths = jg.simulation_study(pilot, replicates=8).table.set_index("term").truth
    assert_close(truths, [*pilot.coef, pilot.family_params["sigma"]], 1e-12)
    power = jg.power_curve(pilot, "x", [2.0], replicates=100, family_params={"sigma": 0.5}).table
    assert power.power[1] == 1 and power.type_1_error[1] < 0.15


def test_families_as_settings_go_by_their_names():
    def values(errors):
        return None if errors == "gaussian" else {"sigma": 2.0}

    def variance(errors):
        return 9.0 if errors == "gaussian" else None

    scenarios = {"errors": [normal(), "gaussian"]}
    found = study(scenarios, family="errors", family_params=values, dispersion=variance, shard=(0, 9))
    assert found.scenarios.errors.tolist() == ["normal", "gaussian"]
    assert [own["model"]["sigma"] for own in found.manifest.truths] == pytest.approx([2, 3])
    # A setting may share its name with a family.
    options = {"family": "poisson", "family_params": None, "coef": {"x": "poisson"}, "shard": (0, 9)}
    assert study({"poisson": [0.3]}, **options).manifest.truths[0]["model"]["x"] == 0.3


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"family": normal(draws=False)}, r"needs the normal family's sample"),
        ({"family_params": None}, "needs a value for sigma in family_params"),
        ({"family_params": {"sigma": -1}}, "within bounds, not 'sigma'"),
        ({"family_params": {"sigma": "noise"}}, "family_params refers to 'noise'"),
        ({"scenarios": {"f": [normal(), normal(stretch=2)]}, "family": "f"}, "families need distinct names"),
    ],
)
def test_what_a_family_lacks_is_named(options, message):
    with pytest.raises(ValueError, match=message):
        study(**options)


def test_a_folder_tells_two_families_apart(tmp_path):
    study(output=tmp_path / "own", shard=(0, 2))
    assert study(output=tmp_path / "own").estimates.equals(study(chunk_size=4).estimates)
    study(None, {"ols": {"family": "gaussian"}}, output=tmp_path / "ols", shard=(0, 9))
    for folder, models in (("own", None), ("ols", {"ols": {"family": "gaussian"}})):
        with pytest.raises(ValueError, match="another study"):
            study(None, models, output=tmp_path / folder, family=normal(stretch=1.01))


def beta_study(**options):
    return study(family=beta(), family_params={"phi": 8.0}, **options)


def test_other_processes_resume_and_run_a_familys_study(tmp_path, monkeypatch):
    monkeypatch.setenv("JAX_PLATFORMS", "cpu")
    script = "import sys, test_study_family as t; t.beta_study(output=sys.argv[1], shard=(0, 2))"
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path), "PYTHONHASHSEED": "5"}
    subprocess.run([sys.executable, "-c", script, tmp_path], env=environment, check=True)
    assert jg.read_study(tmp_path).missing == 4
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        resumed = beta_study(output=tmp_path, executor=pool)
        shares = [resumed.data(0, replicate) for replicate in range(4)]
        fits = jg.fit_many("y ~ x", shares, beta(), executor=pool)
        refits = jg.bootstrap(fits[0], 4, executor=pool)
    pd.testing.assert_frame_equal(resumed.estimates, beta_study().estimates, atol=1e-6)
    assert_close(fits.coef.x, resumed.estimates.query("term == 'x'").estimate[:4], 1e-6)
    assert_close(refits.estimates, jg.bootstrap(fits[0], 4).estimates, 1e-8)


def test_fit_many_and_the_bootstrap_agree_with_the_family_that_ships():
    tables = [table(0), table(1)[:50]]
    own, shipped = (jg.fit_many("y ~ x", tables, family) for family in (normal(), "gaussian"))
    assert_close(own.coef, shipped.coef, 1e-6)
    assert_close(own.criteria().aic, shipped.criteria().aic, 1e-8)
    wide = DESIGN.assign(a=table(0).y, b=table(1).y)
    columns = jg.fit_many("~ x", wide, normal(), responses=["a", "b"])
    assert_close(columns["a"].family_params["sigma"] ** 2, shipped[0].dispersion * 58 / 60, 1e-6)
    refits, wanted = (jg.bootstrap(fits[0], 20, seed=2).estimates for fits in (own, shipped))
    assert list(refits) == ["(Intercept)", "x", "sigma"]
    assert_close(refits.x, wanted.x, 1e-6)


def test_a_links_array_parameter_is_simulated_and_refitted_by_entry(tmp_path):
    bend = {"bend": np.array([0.6, 0.3])}
    models = {"free": {}, "known": {"link": bent().fix(w=bend)}, "wrong": {"link": "identity"}}
    options = {"family": "gaussian", "family_params": None, "dispersion": 1e-4, "coef": {"x": 1.5}}
    options |= {"link": bent(), "output": tmp_path}
    found = study({"w": [bend]}, models, link_params={"w": "w"}, **options)
    free = found.table.query("model == 'free'").set_index("term")
    entries = ["w['bend'][0]", "w['bend'][1]"]
    assert free.truth[entries].tolist() == [0.6, 0.3] and (free.bias.abs() < 0.02).all()
    assert found.table.groupby("model").truth.count().to_dict() == {"free": 5, "known": 3, "wrong": 0}
    with pytest.raises(ValueError, match="another study"):
        study({"w": [bend]}, models, link_params=lambda w: {"w": {"bend": w["bend"] + 1e-3}}, **options)

    tables = [found.data(0, replicate) for replicate in range(2)]
    fits = jg.fit_many("y ~ x", tables, "gaussian", bent())
    second = found.estimates.query("model == 'free' and replicate == 1").set_index("term").estimate
    assert_close(fits[1].link_params["w"]["bend"], second[entries], 1e-4)
    fixed = jg.fit_many("y ~ x", tables, "gaussian", bent().fix(w=bend))
    assert_close(fixed.coef.x, [1.5, 1.5], 0.01)
    assert_close(jg.bootstrap(fits[1], 8).estimates[entries].mean(), second[entries], 0.05)
    assert_close(jg.bootstrap(fixed[1], 8).estimates.x.mean(), 1.5, 0.01)


def test_a_jax_key_is_a_seed():
    key = jax.random.key(7)
    assert study(seed=key).estimates.equals(study(seed=7).estimates)
    assert not study(seed=key).estimates.equals(study().estimates)
    fit = jg.glm("y ~ x", table(0), normal())
    assert jg.bootstrap(fit, 20, seed=key).estimates.equals(jg.bootstrap(fit, 20, seed=7).estimates)
    for cohort in (
        jg.studies.copd.simulated_cohort,
        lambda seed: jg.studies.ultrasound.simulated(seed).table,
    ):
        assert cohort(key).equals(cohort(7))


def test_a_mixed_model_of_a_family_is_studied_and_resampled():
    design = DESIGN.assign(g=np.arange(60) % 10)
    formula = "y ~ x + (1 | g)"
    models = {"own": {"n_agq": 1}, "shipped": {"family": "gaussian"}}
    options = {"design": design, "family": normal(), "family_params": {"sigma": 0.5}, "re_sd": 1.0}
    found = jg.simulation_study(formula, None, models, 4, **options)
    estimates = found.estimates.set_index("model").estimate
    assert_close(estimates["own"], estimates["shipped"], 1e-4, 1)
    assert found.table.query("model == 'own'").truth.tolist() == pytest.approx([0, 0, 1, 0.5])
    own = jg.glmm(formula, found.data(), normal(), n_agq=1)
    shipped = jg.glmm(formula, found.data(), "gaussian")
    assert_close(jg.bootstrap(own, 4).estimates, jg.bootstrap(shipped, 4).estimates, 1e-4, 1)
