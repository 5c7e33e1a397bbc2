"""Simulation studies against theory, and against fitting each regenerated replicate alone."""

import jax
import jax.numpy as jnp
import matplotlib
import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.special import expit
from support import assert_close

import jaxglmm as jg

matplotlib.use("Agg")
pytestmark = pytest.mark.filterwarnings("ignore::jaxglmm.FitWarning")
N = 60


def rows(n=N):
    rng = np.random.default_rng(1)
    return pd.DataFrame({"x": rng.normal(size=n), "z": rng.normal(size=n), "arm": np.resize(["a", "b"], n)})


def logistic(scenarios=None, models=None, replicates=40, **options):
    options = {"design": rows(), "coef": {"x": 0.8}} | options
    return jg.simulation_study("y ~ x + arm", scenarios, models, replicates, **options)


def assert_like_single_fits(study, fit_one, replicates=(0, 7), **where):
    estimates = study.estimates
    for name, value in where.items():
        estimates = estimates[estimates[name] == value]
    for replicate in replicates:
        want = fit_one(study.data(0, replicate)).to_frame().set_index("term")
        got = estimates[estimates.replicate == replicate].set_index("term").loc[want.index]
        for column in ("estimate", "se", "lower", "upper", "p_value"):
            assert_close(got[column], want[column], 1e-6, 1)


def test_a_linear_model_matches_exact_theory():
    design = rows(20)
    study = jg.simulation_study(
        "y ~ x + arm",
        {"effect": [0, 0.6]},
        {"true": {}, "larger": "y ~ x + arm + z"},
        6000,
        design=design,
        coef={"(Intercept)": 1, "x": "effect"},
        family="gaussian",
        dispersion=2.0,
        test=["t", "z"],
    )
    X = np.column_stack([np.ones(20), design.x, design.arm == "b"])
    se = np.sqrt(2 * np.linalg.inv(X.T @ X)[1, 1])
    table = study.table.set_index(["effect", "model", "test", "term"])
    row, critical = table.loc[0.6, "true", "t", "x"], stats.t.isf(0.025, 17)
    power = stats.nct.sf(critical, 17, 0.6 / se) + stats.nct.cdf(-critical, 17, 0.6 / se)
    exact = {"bias": 0, "empirical_se": se, "model_se": se, "rmse": se, "coverage": 0.95, "rejection": power}
    for name, value in exact.items():
        assert abs(row[name] - value) < 3.5 * row[f"{name}_mcse"], name
    errors = {"bias": se, "empirical_se": se / 2**0.5, "model_se": se / 34**0.5, "rmse": se / 2**0.5}
    for name, value in (errors | {"coverage": (0.95 * 0.05) ** 0.5}).items():
        assert_close(row[f"{name}_mcse"], value / 6000**0.5, 0.08)
    null = table.loc[0, "true", "z", "x"]
    assert abs(null.rejection - 2 * stats.t.sf(1.96, 17)) < 3.5 * null.rejection_mcse
    assert table.truth[0.6, "larger", "t", "z"] == 0
    assert table.truth[0.6, "true", "t", "sigma"] == pytest.approx(2**0.5)


@pytest.mark.slow
def test_a_mixed_model_covers_and_quadrature_removes_laplaces_bias_on_pairs():
    pairs = {"x": np.tile([-0.5, 0.5], 256), "pair": np.arange(512) // 2}
    models = {"laplace": {"n_agq": 1, "n_starts": 1}, "quadrature": {"n_agq": 15, "n_starts": 1}}
    study = jg.simulation_study("y ~ x + (1 | pair)", None, models, 600, design=pairs, coef={"x": 1}, re_sd=2)
    table, sd = study.table.set_index(["model", "term"]), "sd((Intercept) | pair)"
    assert table.bias["laplace", sd] < -0.4
    assert abs(table.bias["quadrature", sd]) < 0.08
    assert table.coverage["laplace", sd] < 0.85
    right = table.loc["quadrature"]
    assert ((right.coverage - 0.95).abs() < 3 * (0.95 * 0.05 / 600) ** 0.5).all()


def test_results_depend_on_no_chunk_size_shard_or_order():
    whole = logistic({"effect": [0.0, 1.0]}, coef={"x": "effect"})
    for size in (1, 7):
        again = logistic({"effect": [0.0, 1.0]}, coef={"x": "effect"}, chunk_size=size)
        pd.testing.assert_frame_equal(again.estimates, whole.estimates, rtol=1e-9, atol=1e-10)
    shards = [logistic({"effect": [0.0, 1.0]}, coef={"x": "effect"}, shard=(i, 3)) for i in range(3)]
    assert shards[0].missing == 54
    assert "54 replicates have yet to run" in repr(shards[0])
    pd.testing.assert_frame_equal(shards[2].merge(*shards).table, whole.table, rtol=1e-9)
    moved = logistic([{"effect": 2}, {"effect": 1}], coef={"x": "effect"})
    assert moved.data(1, 5).equals(whole.data(1, 5))
    assert not whole.data(1, 6).equals(whole.data(1, 5))
    assert not logistic(seed=1).data().equals(logistic().data())
    with pytest.raises(ValueError, match="different studies"):
        whole.merge(moved)


def test_misspecified_models_and_likelihood_ratios_equal_single_fits():
    study = logistic(models={"short": "y ~ x", "true": {}}, test=["auto", "lr"])
    assert_like_single_fits(study, lambda data: jg.glm("y ~ x", data), model="short", test="auto")
    data, estimates = study.data(0, 3), study.estimates.set_index(["model", "test", "term", "replicate"])
    gain = 2 * (jg.glm("y ~ x + arm", data).loglik - jg.glm("y ~ arm", data).loglik)
    assert_close(estimates.p_value["true", "lr", "x", 3], stats.chi2.sf(gain, 1), 1e-7)


def on_device(key, slope):
    first, second = jax.random.split(key)
    x = jax.random.normal(first, (N,))
    return {
        "x": x,
        "arm": np.resize(["a", "b"], N),
        "y": jax.random.bernoulli(second, jax.nn.sigmoid(slope * x)),
    }


def on_host(rng, slope):
    x = rng.normal(size=N)
    return {"x": x, "arm": np.arange(N) % 2, "y": rng.binomial(1, expit(slope * x))}


def ragged(rng, slope):
    table = pd.DataFrame(on_host(rng, slope)).assign(arm=rng.choice(["a", "b"], N))
    return table.assign(x=table.x.mask(rng.random(N) < 0.1)).iloc[: rng.integers(45, N)]


@pytest.mark.parametrize(
    ("generator", "formula"),
    [
        (on_device, "y ~ x + arm"),
        (on_host, "y ~ x + arm"),
        (on_host, "y ~ scale(x) + arm"),
        (ragged, "y ~ x + arm"),
    ],
)
def test_users_generators_equal_single_fits(generator, formula):
    study = jg.simulation_study(
        generator, {"slope": 0.5}, formula, 12, truth={"(Intercept)": 0}, chunk_size=5
    )
    assert_like_single_fits(study, lambda data: jg.glm(formula, data), (0, 7, 11))
    assert study.table.bias.notna().tolist() == [True, False, False]
    assert len(set(study.estimates.estimate)) == 36


def test_a_design_may_be_drawn_anew_and_a_fit_may_generate():
    def design(key):
        return {"x": jax.random.normal(key, (N,)), "arm": jnp.arange(N) % 2}

    study = logistic(design=design, replicates=400)
    assert_like_single_fits(study, lambda data: jg.glm("y ~ x + arm", data), (399,))
    assert not study.data(0, 0).x.equals(study.data(0, 1).x)
    assert 0 < study.table.bias[1] < 0.15

    pilot = rows().assign(y=np.where(logistic().data().y, "yes", "no"))
    fit = jg.glm("y ~ x + arm", pilot)
    study = jg.simulation_study(fit, {"n": [50]}, replicates=10, design=rows, coef={"armb": 0})
    assert study.table.truth.tolist() == [*fit.coef[:2], 0]
    assert len(study.data()) == 50
    assert_like_single_fits(study, lambda data: jg.glm("y ~ x + arm", data))
    assert len(jg.simulation_study(fit, replicates=4).data()) == N


@pytest.mark.parametrize(
    ("response", "weights"), [("cbind(y, n - y)", None), ("cbind(y, n)", None), ("y", "n")]
)
def test_binomial_counts_in_every_notation(response, weights):
    formula, design = f"{response} ~ x + arm", rows().assign(n=30)
    study = jg.simulation_study(formula, replicates=300, design=design, coef={"x": 0.5}, weights=weights)
    X = np.column_stack([np.ones(N), design.x, design.arm == "b"])
    information = X.T * 30 * stats.logistic.pdf(0.5 * design.x.to_numpy()) @ X
    assert_close(study.table.model_se, np.diag(np.linalg.inv(information)) ** 0.5, 0.01)
    assert (study.table.bias.abs() < 4 * study.table.bias_mcse).all()


def test_failures_are_counted_and_shown():
    def generator(rng):
        data, luck = on_host(rng, 0.5), rng.random()
        return data | {"y": data["y"] * 2 if luck < 0.2 else data["x"] > 0 if luck < 0.4 else data["y"]}

    with pytest.warns(jg.FitWarning, match=r"failed and \d+ are separated.*replicate \d+: y must be 0/1"):
        study = jg.simulation_study(generator, None, "y ~ x + arm", 30, truth={"x": 0.5})
    tables = [study.data(0, replicate) for replicate in range(30)]
    invalid, separated = sum(t.y.max() == 2 for t in tables), sum((t.y == (t.x > 0)).all() for t in tables)
    row = study.table.iloc[1]
    assert invalid and separated
    assert (row.failed, row.separation, row.used) == (invalid, separated, 30 - invalid - separated)
    assert row.rejection == (study.estimates.query("term == 'x'").p_value < 0.05).sum() / 30
    assert "separated" in study._repr_html_()


@pytest.mark.slow
def test_lasso_and_stepwise_report_what_they_select():
    study = logistic(models=["lasso", "stepwise"], replicates=12, coef={"x": 2})
    table, estimates = study.table.set_index(["model", "term"]), study.estimates
    assert table.selected["lasso", "x"] == table.selected["stepwise", "x"] == 1
    assert table.selected["stepwise", "armb"] < 0.6
    assert table["mean"]["lasso", "x"] < table["mean"]["stepwise", "x"]
    chosen = jg.stepwise("y ~ x + arm", study.data(0, 5)).coef
    got = estimates.query("model == 'stepwise' and replicate == 5").estimate
    assert_close(got, chosen.reindex(["(Intercept)", "x", "armb"], fill_value=0), 1e-6, 1)
    again = logistic(models=["lasso", "stepwise"], replicates=12, coef={"x": 2}, chunk_size=6)
    assert_close(again.estimates.estimate, estimates.estimate, 1e-3, 1)


def test_plots_draw_the_table():
    study = logistic({"effect": [0.0, 1.0]}, coef={"x": "effect"})
    drawn = study.plot("coverage").containers[0].lines[0].get_ydata()
    assert list(drawn) == study.table.query("term == 'x'").coverage.tolist()
    covers, misses = (len(lines.get_segments()) for lines in study.plot_intervals("x", 1).collections)
    assert (covers + misses, covers / 40) == (40, drawn[1])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"scenarios": {"n": [10, 20]}}, "Nothing reads the setting 'n'"),
        ({"scenarios": {"b": [1, 1.0]}, "coef": {"x": "b"}}, "appears twice"),
        ({"scenarios": {"bias": [1]}}, "cannot be called 'bias'"),
        ({"scenarios": {"a": range(1000), "b": range(1000)}}, "100,000 scenarios"),
        ({"coef": {"x": "effect"}}, "coef refers to 'effect'"),
        ({"coef": {"w": 1}}, "'w'"),
        ({"design": lambda n: rows(n)}, "The design takes 'n'"),
        ({"design": rows().assign(x=np.nan)}, "'x' is missing"),
        ({"family": "gaussian"}, "needs dispersion"),
        ({"models": "y ~ w"}, "no column 'w'"),
        ({"models": {"a": {"n_agg": 3}}}, "no option 'n_agg'"),
        ({"terms": ["x", "w"]}, "term 'w'"),
        ({"test": "wald"}, "test must be"),
        ({"shard": (2, 2)}, "shard must be"),
        ({"executor": 4}, "executor must be"),
    ],
)
def test_mistakes_are_named(options, message):
    with pytest.raises(ValueError, match=message):
        logistic(**options)


def test_true_covariances_and_offsets_reach_the_data():
    design = {"x": np.tile([0.0, 2.0], 2000), "g": np.arange(4000) // 2, "base": 5.0 + np.zeros(4000)}
    truth = {"re_cov": [[4, 1], [1, 1]], "dispersion": 0.25, "family": "gaussian", "offset": "base"}
    study = jg.simulation_study("y ~ x + (x | g)", None, "y ~ x", 1, design=design, shard=(0, 2), **truth)
    pairs = study.data().y.to_numpy().reshape(-1, 2)
    assert_close(np.cov(pairs.T), [[4.25, 6], [6, 12.25]], 0.12)
    assert_close(pairs.mean(), 5, 0.04)
    assert study.jobs[0].source.values["cor((Intercept), x | g)"] == pytest.approx(0.5)
    assert study.table.empty
