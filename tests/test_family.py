"""Users' families, against the built-in ones that they restate and against SciPy's optimiser."""

import ast
import pickle
import subprocess
import sys
from functools import cache
from pathlib import Path

import jax
import mpmath
import numpy as np
import pandas as pd
import pytest
from jax.scipy import stats as densities
from jax.scipy.special import gammaln, xlogy
from scipy import optimize, stats
from support import assert_allclose, counting_traces

import jaxglmm as jg
from jaxglmm.families import FAMILIES
from jaxglmm.numerics.derivatives import derivatives

slow = pytest.mark.slow
N = 240


def poisson(**pieces):
    return jg.Family(lambda y, mean: xlogy(y, mean) - mean - gammaln(y + 1), link="log", **pieces)


def normal(**pieces):
    return jg.Family(
        lambda y, mean, sigma: densities.norm.logpdf(y, mean, sigma),
        parameters={"sigma": (1.0, 0, None)},
        **pieces,
    )


def student():
    return jg.Family(
        lambda y, mean, sigma, df: densities.t.logpdf(y, df, mean, sigma),
        parameters={"sigma": (1.0, 0, None), "df": (5.0, 0, None)},
        sample=lambda key, mean, sigma, df: mean + sigma * jax.random.t(key, df),
        support="real",
        name="student",
    )


def beta():
    return jg.Family(
        lambda y, mean, phi: densities.beta.logpdf(y, mean * phi, (1 - mean) * phi),
        link="logit",
        parameters={"phi": (5.0, 0, None)},
        sample=lambda key, mean, phi: jax.random.beta(key, mean * phi, (1 - mean) * phi),
        variance=lambda mean, phi: mean * (1 - mean) / (1 + phi),
        support="unit",
        name="beta",
    )


@cache
def rows():
    rng = np.random.default_rng(8)
    data = pd.DataFrame({"x": rng.normal(size=N), "noise": rng.normal(size=N), "g": np.arange(N) % 12})
    eta = 0.3 + 0.6 * data.x + rng.normal(0, 0.5, 12)[data.g]
    share = 1 / (1 + np.exp(-eta))
    return data.assign(
        count=rng.poisson(np.exp(eta)),
        real=eta + rng.normal(0, 0.7, N),
        heavy=eta + 0.5 * rng.standard_t(3, N),
        share=rng.beta(12 * share, 12 * (1 - share)),
        w=rng.integers(1, 4, N),
    )


def test_a_restated_poisson_is_the_poisson():
    family = poisson(variance=lambda mean: mean)
    ours, built_in = (
        jg.glm("count ~ x", rows(), f, weights="w", offset=rows().noise / 9) for f in (family, "poisson")
    )
    for name in ("coef", "se", "pvalues", "loglik", "aic", "deviance", "null_deviance", "fitted", "df_resid"):
        assert_allclose(getattr(ours, name), getattr(built_in, name), 1e-6, err_msg=name)
    for kind in ("deviance", "pearson", "response"):
        assert_allclose(ours.residuals(kind), built_in.residuals(kind), 1e-6, 1e-7)
    assert_allclose(ours.robust().se, built_in.robust().se, 1e-6)
    assert_allclose(ours.drop1().p_value, built_in.drop1().p_value, 1e-5)


@slow
@pytest.mark.parametrize("terms, n_agq", [("(1 | g)", "auto"), ("(1 | g)", 9), ("(x | g)", 1)])
def test_a_restated_mixed_poisson_is_the_poisson(terms, n_agq):
    ours, built_in = (jg.glmm(f"count ~ x + {terms}", rows(), f, n_agq=n_agq) for f in (poisson(), "poisson"))
    assert ours.status == built_in.status
    for name in ("coef", "se", "loglik", "df", "test_se"):
        assert_allclose(getattr(ours, name), getattr(built_in, name), 1e-3, err_msg=name)
    assert_allclose(ours.re_sd["g"], built_in.re_sd["g"], 1e-3)
    if terms == "(1 | g)":
        assert_allclose(ours.confint(method="profile"), built_in.confint(method="profile"), 1e-3)


@pytest.mark.parametrize("formula", ["real ~ x", pytest.param("real ~ x + (1 | g)", marks=slow)])
def test_the_start_need_not_be_on_the_scale_of_the_data(formula):
    for scale in (1.0, 1e6, 1e-6):
        data = rows().assign(real=(rows().real + 50) * scale)
        ours, built_in = (jg.Model(formula, data, family).fit() for family in (normal(), "gaussian"))
        assert ours.status == "converged"
        assert_allclose(ours.coef, built_in.coef, 1e-6)
        assert_allclose(ours.loglik, built_in.loglik, 1e-8)
        assert_allclose(ours.family_params["sigma"], np.exp(built_in.params["log_dispersion"] / 2), 1e-5)


def student_loglik(values):
    a, b, sigma, df = values
    return stats.t.logpdf(rows().heavy, df, a + b * rows().x, sigma).sum()


def test_two_parameters_against_scipy():
    fit = jg.glm("heavy ~ x", rows(), student())
    best = optimize.minimize(
        lambda v: -student_loglik(v), [0, 0, 1, 5], method="Nelder-Mead", tol=1e-11, options={"maxfev": 9000}
    )
    assert fit.parameter_names == ("(Intercept)", "x", "sigma", "df")
    assert_allclose(fit.parameters, best.x, 1e-5)
    assert_allclose(fit.aic, 8 + 2 * best.fun, 1e-10)
    steps = 1e-3 * np.diag(best.x)
    hessian = [
        [sum(s * t * student_loglik(best.x + s * a + t * b) for s in (1, -1) for t in (1, -1)) for a in steps]
        for b in steps
    ]
    errors = np.sqrt(np.diag(np.linalg.inv(-np.array(hessian) / 4))) * np.diag(steps)
    assert_allclose([*fit.se, *fit.family_se.values()], errors, 1e-4)
    assert "Family parameter df" in fit.summary()


@slow
def test_profile_limits_of_a_family_parameter():
    fit = jg.glm("heavy ~ x", rows(), student())
    for limit in fit.confint(method="profile", parameters="df").to_numpy()[0]:
        rest = optimize.minimize(
            lambda v, df=limit: -student_loglik([*v, df]), fit.parameters[:3], method="Nelder-Mead", tol=1e-10
        )
        assert_allclose(2 * (fit.loglik + rest.fun), stats.chi2.ppf(0.95, 1), 1e-4)


def test_a_parameter_that_runs_to_its_bound():
    light = rows().assign(heavy=np.random.default_rng(0).uniform(size=N))
    with pytest.warns(jg.FitWarning, match="df tends to its bound"):
        fit = jg.glm("heavy ~ x", light, student())
    assert fit.status == "boundary"
    assert_allclose(fit.loglik, jg.glm("heavy ~ x", light, "gaussian").loglik, 0, 1e-3)


@slow
def test_a_beta_mixed_model_in_every_feature():
    data = rows()
    fit = jg.glmm("share ~ x + (1 | g)", data, beta(), n_agq=11)
    nodes, weights = np.polynomial.hermite_e.hermegauss(150)

    def loglik(values):
        a, b, sd, phi = values
        mean = 1 / (1 + np.exp(-(a + b * data.x.to_numpy() + sd * nodes[:, None])))
        logs = (
            pd.DataFrame(stats.beta.logpdf(data.share, mean * phi, (1 - mean) * phi).T).groupby(data.g).sum()
        )
        return np.log(np.exp(logs) @ weights / weights.sum()).sum()

    assert_allclose(fit.loglik, loglik(fit.parameters), 0, 1e-3)
    assert all(loglik(fit.parameters * (1 + 0.02 * way)) < fit.loglik for way in [*np.eye(4), *-np.eye(4)])
    draws = fit.simulate(60, seed=2, family_params={"phi": 30})
    batch = fit.refit(draws)
    assert set(batch.status) == {"converged"}
    assert_allclose(batch.family_params["phi"].mean(), 30, 0.05)
    assert_allclose(batch[7].coef, fit.refit(draws[7]).coef, 1e-5)
    assert 0 < fit.r2().marginal < fit.r2().conditional < 1
    assert stats.kstest(fit.quantile_residuals(300, random="modes"), "uniform").pvalue > 0.01
    assert ((fit.predict(data[:3], se=True).se > 0) & (fit.ranef_sd["g"].to_numpy() > 0).all()).all()
    with jax.enable_x64():
        assert_allclose(
            fit.model.estimate(n_agq=11).params["log_phi"], np.log(fit.family_params["phi"]), 1e-5
        )


@slow
def test_stepwise_selection():
    ours, built_in = (jg.stepwise("count ~ x + noise + I(x^2)", rows(), f) for f in (poisson(), "poisson"))
    assert ours.terms == built_in.terms
    assert_allclose(ours.history.aic, built_in.history.aic, 1e-8)


def test_separation_is_found():
    data = rows().assign(count=rows()["count"] * (rows().g > 0), first=rows().g == 0)
    with pytest.warns(jg.FitWarning, match="Separation"):
        ours, built_in = (jg.glm("count ~ x + first", data, f) for f in (poisson(), "poisson"))
    assert ours.coef.iloc[2] == -np.inf
    assert_allclose([ours.loglik, *ours.coef], [built_in.loglik, *built_in.coef], 1e-7)


def test_what_needs_a_missing_piece_says_which():
    fit = jg.glm("real ~ x", rows(), normal())
    for call, piece in [
        (fit.simulate, "sample=lambda key, mean, sigma"),
        (lambda: fit.confint(method="bootstrap"), "sample="),
        (lambda: fit.residuals("pearson"), "variance=lambda mean, sigma"),
        (fit.r2, "variance="),
        (lambda: jg.lasso("real ~ x + noise", rows(), normal()), "A penalised fit takes"),
        (
            lambda: jg.glmm("real ~ x + (1 | g)", rows(), normal(), curvature="expected"),
            "no expected curvature",
        ),
    ]:
        with pytest.raises(ValueError, match=piece):
            call()


def test_bad_families_and_outcomes_are_refused():
    negative = rows().assign(count=rows()["count"].mask(rows().index == 5, -1))
    for family in (poisson(), poisson(support="counts")):
        with pytest.raises(ValueError, match=r"count .*: row 5 is -1"):
            jg.glm("count ~ x", negative, family)
    for make, message in [
        (lambda: jg.Family(lambda y, mean, sigma: y), r"cannot be called with \(y, mean\)"),
        (lambda: jg.Family(lambda y, mean: np.log(mean)), "Use jax.numpy"),
        (lambda: jg.Family(lambda y, mean, s: y, parameters={"s": (0, 0, None)}), "strictly inside"),
        (lambda: poisson(support="integers"), "support must be one of"),
        (lambda: jg.Family("poisson"), "must be a function"),
    ]:
        with pytest.raises(ValueError, match=message):
            jg.glm("count ~ x", rows(), make())


def test_a_family_is_frozen_and_an_equal_one_compiles_nothing():
    sd = np.ones(1)
    family = jg.Family(lambda y, mean: densities.norm.logpdf(y, mean, sd[0]), name="gaussian")
    first = jg.glm("real ~ x", rows(), family)
    sd[0] = 2
    assert_allclose(jg.glm("real ~ x", rows(), family).se, 2 * first.se, 1e-8)
    assert first.refit().loglik == pickle.loads(pickle.dumps(first)).refit().loglik == first.loglik
    jg.glm("real ~ x", rows(), normal())
    with counting_traces("jaxpr_to_mlir_module") as programs:
        jg.glm("real ~ x", rows(), normal())
    assert not programs


@slow
def test_a_family_with_a_sampler_reaches_another_process():
    fit = jg.glm("share ~ x", rows(), beta())
    code = "import pickle, sys; print(pickle.load(sys.stdin.buffer).simulate(seed=1).sum())"
    done = subprocess.run(
        [sys.executable, "-c", code], input=pickle.dumps(fit), capture_output=True, check=True
    )
    assert_allclose(float(done.stdout), fit.simulate(seed=1).sum(), 1e-12)


@pytest.mark.parametrize(
    "family", [pytest.param(name, marks=() if name == "poisson" else slow) for name in FAMILIES]
)
def test_the_built_in_families_pass_their_check(family):
    check = jg.check_family(family)
    assert check.problems == ()
    assert_allclose(check.table.expectation, check.table["mean"], 1e-6)


@slow
def test_sound_families_pass_their_check():
    for family in (beta(), student(), poisson(), normal()):
        assert jg.check_family(family).problems == ()


@jax.custom_jvp
def _square(x):
    return x * x


_square.defjvps(lambda dx, _, x: x * dx)


@pytest.mark.parametrize(
    "family, message",
    [
        (
            jg.Family(
                lambda y, mean, s: -(((y - mean) / s) ** 2) / 2 - np.log(2 * np.pi) / 2,
                parameters={"s": (1, 0, None)},
            ),
            "add up to 0.67",
        ),
        (jg.Family(lambda y, mean: -_square(y - mean) / 2 - np.log(2 * np.pi) / 2), "derivatives"),
        (normal(sample=lambda key, mean, sigma: mean + sigma**2 * jax.random.normal(key)), "sampler"),
        (normal(variance=lambda mean, sigma: sigma), "variance function"),
    ],
    ids=["constant", "rule", "sampler", "variance"],
)
def test_the_check_finds_each_fault(family, message):
    (problem,) = jg.check_family(family).problems
    assert message in problem


def _tests_a_name(node):
    """Whether a family's name is compared, matched, or used as a key to choose by."""
    if isinstance(node, ast.Compare):
        parts = [node.left, *node.comparators]
    elif isinstance(node, ast.Dict):
        parts = [key for key in node.keys if key]
    elif isinstance(node, ast.MatchValue | ast.Subscript) and "Literal" not in ast.dump(node.value):
        parts = [getattr(node, "slice", node)]
    else:
        return False
    inner = [part for whole in parts for part in ast.walk(whole)]
    names = isinstance(node, ast.Compare) and any(ast.unparse(part).endswith("family.name") for part in inner)
    return names or any(isinstance(part, ast.Constant) and part.value in list(FAMILIES) for part in inner)


def test_no_code_outside_families_tests_a_familys_name():
    assert _tests_a_name(ast.parse('fit.family in ("gamma", "x")', mode="eval").body)
    package = Path(jg.__file__).parent
    found = [
        f"{path.relative_to(package)}:{node.lineno}"
        for path in package.rglob("*.py")
        if path.parent.name != "families"
        for node in ast.walk(ast.parse(path.read_text("utf-8")))
        if _tests_a_name(node)
    ]
    assert found == []


def test_the_derivatives_of_log_gamma_against_mpmath():
    frozen = jg.Family(lambda y, mean: gammaln(mean)).frozen().log_density
    x = np.array([1e-8, 0.01, 0.7, 1.0, 2.5, 9.9, 40, 1e4, 1e12])
    with jax.enable_x64():
        got = jax.jit(lambda x: derivatives(lambda x: frozen(x, x), x, 6))(x)
    for order in range(1, 7):
        assert_allclose(got[order], [float(mpmath.psi(order - 1, value)) for value in x], 1e-12)
