"""Profile and bootstrap intervals."""

import numpy as np
import pytest
from reference.results_fits import DATA, GLMS, LMERTEST, R, close, glm, glmm, lmm
from scipy.optimize import brentq, minimize
from scipy.special import log_expit
from scipy.stats import chi2, gamma, nbinom

import jaxglmm as jg
from jaxglmm.inference import profile_plans

RISE = chi2.ppf(0.95, 1) / 2


@pytest.mark.parametrize("name", ["logit", "gamma"])
def test_glm_profiles_are_rs(name):
    close(glm(name).confint(method="profile", parameters="coef"), R["glm"][name]["profile"])


@pytest.mark.slow
def test_limits_of_a_dispersion():
    fit = glm("gaussian")
    close(fit.confint(0.9, "profile", "sigma"), [np.sqrt(fit.deviance / chi2.isf([0.05, 0.95], 115))])
    fit = glm("gamma")
    values = [1 / R["gamma_shape"], *fit.confint(method="profile").loc["dispersion"]]
    best, *ends = (gamma.logpdf(DATA["size"], 1 / v, scale=fit.fitted * v).sum() for v in values)
    close(best - np.array(ends), [RISE, RISE])
    fit = glm("negative_binomial")
    for alpha in fit.confint(method="profile").loc["dispersion"]:

        def loss(b, alpha=alpha):
            mean = DATA.time * np.exp(fit.model.X @ b)
            return -nbinom.logpmf(DATA["count"], 1 / alpha, 1 / (1 + alpha * mean)).sum()

        close(minimize(loss, fit.coef).fun + fit.loglik, RISE, 1e-5)


@pytest.mark.filterwarnings("ignore:Separation")
def test_a_separated_coefficient_has_one_limit():
    fit = jg.glm(GLMS["logit"]["formula"], DATA.assign(y=DATA.y.where(DATA.a != "lo", 1)))
    X, signs = fit.model.X, 2 * fit.model.y - 1

    def excess(value, j):
        found = minimize(
            lambda b: -log_expit(signs * (X @ np.insert(b, j, value))).sum(), np.zeros(4), tol=1e-9
        )
        return found.fun + fit.loglik - RISE

    limits = fit.confint(method="profile")
    close(limits.loc["alo"], [brentq(excess, 0, 10, 3), np.inf], 1e-5)
    close(limits.loc["x"], [brentq(excess, fit.coef["x"], end, 1) for end in (-3, 3)], 1e-5)


def test_a_firth_fit_profiles_its_penalised_likelihood():
    fit = jg.glm(GLMS["logit"]["formula"], DATA.assign(y=DATA.y.where(DATA.a != "lo", 1)), firth=True)
    X, signs = fit.model.X, 2 * fit.model.y - 1

    def loss(b):
        weights = np.exp(log_expit(X @ b) + log_expit(-X @ b))
        return -log_expit(signs * (X @ b)).sum() - np.linalg.slogdet(X.T * weights @ X)[1] / 2

    for limit in fit.confint(method="profile").loc["alo"]:
        found = minimize(lambda b, limit=limit: loss(np.insert(b, 3, limit)), np.zeros(4))
        close(found.fun - loss(fit.coef.to_numpy()), RISE, 1e-5)


@pytest.mark.slow
def test_mixed_profiles_are_lme4s():
    close(glmm().confint(method="profile"), np.array(R["glmm"]["profile"])[[1, 2, 3, 0]], 1e-3)
    by_lme4 = np.array(R["lmm"]["profile"])[[4, 5, 6, 0, 1, 2, 3]]
    limits = lmm(reml=True).confint(method="profile")
    close(limits[:3], by_lme4[:3], 1e-3)
    close(limits.loc["sigma"], LMERTEST["sigma"], 1e-5)
    close(lmm().confint(method="profile"), by_lme4, 1e-3)


@pytest.mark.slow
def test_limits_found_by_the_fits_own_curvature_are_exact():
    rng, groups = np.random.default_rng(0), np.arange(480) // 4
    X = np.column_stack([np.ones(480), 2000 + rng.normal(size=480)])
    y = rng.poisson(np.exp(0.3 * (X[:, 1] - 2000) + rng.normal(size=120)[groups]))
    fit = jg.fit_glmm(X, y, groups, family="poisson", n_agq=9)
    assert np.isfinite(profile_plans.steady_information(fit._estimates)).all()
    limits = fit.confint(method="profile", parameters="x1")[0]
    held = jg.fit_glmm(X[:, :1], y, groups, family="poisson", n_agq=9, offset=limits[:, None] * X[:, 1])
    close(fit.loglik - held.loglik, [RISE, RISE], 1e-5)


@pytest.mark.filterwarnings("ignore:.*ingular")
def test_profiles_end_on_the_boundary():
    fit = lmm().refit(lmm().simulate(1, seed=1, re_sd={"g": [1, 0]})[0])
    limits = fit.confint(method="profile")
    assert limits.lower["sd(x | g)"] == 0 and list(limits.loc["cor((Intercept), x | g)"]) == [-1, 1]
    assert ((limits.lower <= fit.parameters) & (fit.parameters <= limits.upper)).all()


def test_a_batch_of_profiles():
    fits = glm("logit").refit(np.stack([glm("logit").simulate()[0], DATA.y]))
    close(fits.confint(method="profile")[1], R["glm"]["logit"]["profile"])


def test_wald_limits_of_variances_are_the_delta_methods():
    fit = lmm()

    def transformed(x):
        root = fit._estimates.model.covariances.roots(x[None, 3:6])[0][0]
        sds = np.linalg.norm(root, axis=1)
        return np.array([*np.log(sds), np.arctanh(root[0] @ root[1] / sds.prod()), x[6] / 2])

    x = fit._estimates.solution.x[0]
    jacobian = np.array([transformed(x + step) - transformed(x - step) for step in 1e-6 * np.eye(7)]).T / 2e-6
    se = np.sqrt(np.diag(jacobian @ fit._estimates.solution.covariance[0] @ jacobian.T))
    ends = transformed(x)[:, None] + se[:, None] * [-1.959964, 1.959964]
    close(fit.confint(parameters="all")[3:], [*np.exp(ends[:2]), np.tanh(ends[2]), np.exp(ends[3])])


def test_the_bootstrap_of_a_linear_model_is_normal():
    fit = glm("gaussian")
    limits = fit.confint(method="bootstrap", n=4000)
    assert (np.abs(limits[:5] - fit.with_test("z").confint()).max(axis=1) < 0.15 * fit.se).all()
    close(limits.loc["sigma"], np.sqrt(fit.dispersion * chi2.ppf([0.025, 0.975], 115) / 115), 0.01)


@pytest.mark.filterwarnings("ignore:Of 200 fits")
def test_the_bootstrap_takes_percentiles_of_refits():
    refits = glmm().refit(glmm().simulate(200, seed=3))
    want = np.quantile(refits.parameters, [0.05, 0.95], 0, method="weibull").T
    close(glmm().confint(0.9, "bootstrap", n=200, seed=3), want)


def test_the_bootstrap_draws_once_for_each_counted_row():
    fit = glm("logit").refit(weights=np.full(120, 4))
    widths = np.ptp(fit.confint(method="bootstrap", n=500), axis=1) / np.ptp(fit.confint(), axis=1)
    assert (np.abs(widths - 1) < 0.15).all()
    with pytest.raises(ValueError, match="whole numbers"):
        glm("logit").refit(weights=DATA.z).confint(method="bootstrap")
