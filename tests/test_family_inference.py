"""Inference under users' families and array link parameters, against built-in families and SciPy."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.scipy.special import gammaln, xlogy
from scipy import optimize, stats
from support import assert_allclose, counting_traces
from test_family import N, beta, normal, rows, student

import jaxglmm as jg

pytestmark = pytest.mark.slow

KEY = jax.random.key(7)
CUT = stats.chi2.ppf(0.95, 1)


def inflated_poisson():
    def log_density(y, mean, zero):
        counted = jnp.log1p(-zero) + xlogy(y, mean) - mean - gammaln(y + 1)
        return jnp.where(y == 0, jnp.log(zero + (1 - zero) * jnp.exp(-mean)), counted)

    def sample(key, mean, zero):
        first, second = jax.random.split(key)
        return jax.random.poisson(first, mean) * (jax.random.uniform(second) > zero)

    return jg.Family(
        log_density,
        link="log",
        parameters={"zero": (0.2, 0, 1)},
        sample=sample,
        support="counts",
        variance=lambda mean, zero: (1 - zero) * mean * (1 + zero * mean),
    )


def highest(loglik, start):
    return -optimize.minimize(lambda v: -loglik(*v), start, method="Nelder-Mead", tol=1e-10).fun


@pytest.mark.parametrize("type", ["HC0", "HC2", "HC3"])
@pytest.mark.parametrize("cluster", [None, "g"])
def test_a_restated_normal_has_the_gaussians_robust_errors(type, cluster):
    labels = cluster and rows()[cluster]
    ours, built_in = (jg.glm("real ~ x", rows(), f).robust(type, labels) for f in (normal(), "gaussian"))
    assert_allclose(ours.se, built_in.se, 1e-6)


def test_the_sandwich_covers_a_familys_parameters():
    data = rows()
    fit = jg.glm("heavy ~ x", data, student())

    def logs(values):
        a, b, sigma, df = values
        return stats.t.logpdf(data.heavy, df, a + b * data.x, sigma)

    def slopes(function, at):
        return np.stack([function(at + step) - function(at - step) for step in 1e-4 * np.eye(4)], -1) / 2e-4

    best = fit.parameters.to_numpy()
    bread = np.linalg.inv(-slopes(lambda at: slopes(logs, at).sum(0), best))
    by_row = slopes(logs, best)
    by_group = np.array([by_row[data.g == g].sum(0) for g in range(12)])
    for robust, scores, factor in [
        (fit.robust("HC0"), by_row, 1),
        (fit.robust("HC1"), by_row, N / (N - 4)),
        (fit.robust("HC0", data.g), by_group, 12 / 11),
    ]:
        wanted = np.sqrt(factor * np.diag(bread @ scores.T @ scores @ bread))
        assert_allclose([*robust.se, *robust.family_se.values()], wanted, 1e-4)
    limits = best[3] * np.exp(np.array([-1, 1]) * stats.norm.ppf(0.975) * wanted[3] / best[3])
    assert_allclose(robust.confint(parameters="df").to_numpy()[0], limits, 1e-4)


def test_nested_fits_of_one_family():
    data = rows()
    small, big = (jg.glm(formula, data, student()) for formula in ("heavy ~ 1", "heavy ~ x"))
    null = highest(lambda a, sigma, df: stats.t.logpdf(data.heavy, df, a, sigma).sum(), [0, 1, 5])
    row = jg.anova(small, big).loc[1]
    assert (row.df, row.test) == (1, "chi-square")
    assert_allclose(row.statistic, 2 * (big.loglik - null), 1e-6)
    assert_allclose(jg.compare([small, big]).delta, [0, row.statistic - 2], 1e-6)
    with pytest.raises(ValueError, match="families differ"):
        jg.anova(jg.glm("heavy ~ 1", data, "gaussian"), big)
    with pytest.raises(ValueError, match="estimates its dispersion"):
        big.test_dispersion()


def test_a_summary_compiles_only_the_deviance():
    fit = jg.glm("heavy ~ x", rows(), student())
    assert fit.deviance > 0
    with counting_traces() as traces:
        assert "Null deviance" in fit.summary()
    assert traces == []


def test_a_grid_of_a_users_family():
    found = jg.grid(["share ~ 1", "share ~ x"], rows(), ["probit"], beta())
    alone = jg.glm("share ~ x", rows(), beta(), "probit")
    assert_allclose(found.wide().loc["share ~ x", "probit"], alone.aic, 1e-10)


@pytest.mark.filterwarnings("ignore:The likelihood is highest")
def test_limits_of_a_parameter_that_tends_to_infinity():
    data = rows().assign(light=np.random.default_rng(0).uniform(size=N))
    fit = jg.glm("light ~ x", data, student())
    assert fit.confint(parameters="df").isna().all(axis=None)
    for level in (0.95, 0.9999):
        lower, upper = fit.confint(level, "profile", "df").loc["df"]
        rest = highest(
            lambda a, b, sigma, df=lower: stats.t.logpdf(data.light, df, a + b * data.x, sigma).sum(),
            fit.parameters[:3],
        )
        assert upper == np.inf
        assert_allclose(2 * (fit.loglik - rest), stats.chi2.ppf(level, 1), 1e-3)
    limits = fit.confint(method="bootstrap", parameters="df", n=40, seed=KEY)
    assert limits.lower["df"] < limits.upper["df"] == np.inf


@pytest.mark.filterwarnings("ignore:The likelihood is highest")
@pytest.mark.parametrize(
    "share, seed, status", [(0, 3, "boundary"), (0.01, 5, "converged"), (0.3, 0, "converged")]
)
def test_limits_of_a_parameter_between_two_bounds(share, seed, status):
    rng = np.random.default_rng(seed)
    x = rows().x
    y = rng.poisson(np.exp(0.5 + 0.6 * x)) * (rng.random(N) > share)
    fit = jg.glm("y ~ x", {"x": x, "y": y}, inflated_poisson())
    assert fit.status == status

    def fall(zero):
        def loglik(a, b):
            return np.log(zero * (y == 0) + (1 - zero) * stats.poisson.pmf(y, np.exp(a + b * x))).sum()

        return 2 * (fit.loglik - highest(loglik, fit.coef))

    lower, upper = fit.confint(method="profile", parameters="zero").loc["zero"]
    assert_allclose(fall(upper), CUT, 1e-3)
    assert_allclose(fall(lower), min(CUT, fall(0)), 1e-3)
    assert (lower == 0) == (fall(0) < CUT) == (share < 0.3)
    assert fit.confint(parameters="zero").isna().all(axis=None) == (status == "boundary")


def test_the_dispersion_of_a_users_counts():
    rng = np.random.default_rng(1)
    x = rows().x
    kept = rng.random(N) > 0.3
    right, wrong = (
        jg.glm(
            "y ~ x", {"x": x, "y": kept * rng.poisson(frailty * np.exp(1.5 + 0.5 * x))}, inflated_poisson()
        )
        for frailty in (1, rng.gamma(1, 1, N))
    )
    found = right.test_dispersion(99, KEY)
    assert found == right.test_dispersion(99, 7)
    assert found.p_value > 0.05
    assert wrong.test_dispersion(99, KEY, alternative="greater").p_value == 0.01


def test_shares_of_variance_from_a_variance_function():
    family = normal(variance=lambda mean, sigma: sigma**2)
    ours, built_in = (jg.glmm("real ~ x + (1 | g)", rows(), f) for f in (family, "gaussian"))
    assert_allclose([*ours.r2(), ours.icc()], [*built_in.r2(), built_in.icc()], 1e-4)
    batch = jg.glm("share ~ x", rows(), beta()).refit(np.stack([rows().share, rows().share ** 2]))
    eta = batch.predict(type="link")
    mean = 1 / (1 + np.exp(-eta.mean(1)))
    residual = 1 / (mean * (1 - mean) * (1 + batch.family_params["phi"]))
    assert_allclose(batch.r2().marginal, 1 / (1 + residual / eta.var(1, ddof=1)), 1e-8)


@pytest.mark.filterwarnings("ignore::jaxglmm.FitWarning")
def test_an_array_of_link_parameters_is_its_entries():
    def inverse(eta, a, b):
        return jnp.exp(eta + a * jnp.tanh(eta - 1) + b * jnp.tanh(eta + 1))

    bounded = {"a": (0.0, -0.45, 3), "b": (0.0, -0.45, 3)}
    as_array = jg.Link(lambda eta, w: inverse(eta, *w), parameters={"w": (np.zeros(2), -0.45, 3)})
    plain = jg.glm("count ~ x", rows(), "poisson")

    def answers(link):
        fit = jg.glm("count ~ x", rows(), "poisson", link)
        return [
            fit.parameters,
            fit.confint(parameters="all"),
            fit.confint(method="profile", parameters="x"),
            fit.robust().se,
            fit.predict(rows()[:3], se=True),
            fit.marginal_effects().se,
            jg.anova(plain, fit).p_value[1],
            jg.compare([plain, fit]).aic,
        ]

    for ours, wanted in zip(answers(as_array), answers(jg.Link(inverse, parameters=bounded)), strict=True):
        assert_allclose(ours, wanted, 1e-4, equal_nan=True)
        assert np.isfinite(np.asarray(ours)).any()


@pytest.mark.filterwarnings("ignore::jaxglmm.FitWarning")
def test_a_summary_counts_the_entries_of_a_long_array():
    link = jg.Link(
        lambda eta, w: jnp.exp(eta + w @ jnp.tanh(eta - np.linspace(-1, 1, 9))),
        parameters={"w": (np.zeros(9), -0.01, 0.01)},
    )
    summary = jg.glm("count ~ x", rows(), "poisson", link, n_starts=1).summary()
    assert "Link parameter w:  9 values" in summary
    assert "Link parameter w[" not in summary


def test_a_key_is_the_seed_with_its_bits():
    mixed = jg.glmm("real ~ x + (1 | g)", rows(), "gaussian")
    plain = jg.glm("real ~ x", rows(), "gaussian")
    binary = jg.glm("I(real > 0) ~ x", rows())
    for call in (
        lambda seed: plain.quantile_residuals(20, seed),
        lambda seed: plain.confint(method="bootstrap", n=20, seed=seed),
        lambda seed: binary.odds_ratios(method="bootstrap", n=20, seed=seed),
        lambda seed: mixed.test_variance(n=20, seed=seed),
        lambda seed: jg.anova(plain, mixed, bootstrap=20, seed=seed),
    ):
        assert call(KEY).equals(call(7))
        with pytest.raises(ValueError, match="seed must be"):
            call(-1)
