"""Links, families and the functions beneath them against mpmath, to the fourth derivative."""

import jax
import jax.numpy as jnp
import mpmath as mp
import numpy as np
import pytest
from support import assert_allclose, assert_close, table

import jaxglmm as jg
from jaxglmm.families import FAMILIES, Likelihood, Response
from jaxglmm.numerics import elementary
from jaxglmm.numerics.derivatives import derivatives


def ours(function, *points):
    """(..., 5): the values and four derivatives in the first argument."""

    def tower(x, *rest):
        return jnp.stack(derivatives(lambda x: jnp.asarray(function(x, *rest)), x, 4), -1)

    with jax.enable_x64():
        arrays = np.broadcast_arrays(*(np.array(p, float) for p in points))
        compiled = jax.jit(tower).lower(*arrays).compile({"xla_backend_optimization_level": 0})
        return np.asarray(compiled(*arrays))


def exact(function, *points, digits=150):
    """The same by central differences, with digits to spare."""
    rows = []
    with mp.workdps(digits + 110):
        for x, *rest in np.broadcast(*(np.array(p, float) for p in points)):
            h = mp.mpf(10) ** -20 * (min(abs(x), 1) or 1)
            f = [function(mp.mpf(x) + k * h, *map(mp.mpf, rest)) for k in range(-2, 3)]
            stencils = (
                [0, 0, 2, 0, 0],
                [0, -1, 0, 1, 0],
                [0, 2, -4, 2, 0],
                [-1, 2, 0, -2, 1],
                [2, -8, 12, -8, 2],
            )
            rows.append([float(mp.fdot(s, f) / 2 / h**k) for k, s in enumerate(stencils)])
    return np.array(rows)


def assert_accurate(got, want, tol=1e-9):
    """Relative to each derivative or, where one happens to vanish, to the higher ones."""
    size, higher = np.abs(want), np.abs(want[:, 2:]).max(1, keepdims=True)
    assert_close(got, want, tol, np.maximum(size, 1e-3 * np.minimum(higher, 1) + 1e-80))


def from_tail(tail):
    """log F and log(1 - F) of a symmetric distribution, from 1 - F(z) at z >= 0."""

    def log_cdf(x, *rest):
        return mp.log(tail(-x, *rest)) if x < 0 else mp.log1p(-tail(x, *rest))

    return log_cdf, lambda x, *rest: log_cdf(-x, *rest)


def from_hazard(total):
    """For F = 1 - exp(-total)."""

    def log_cdf(*args):
        value = total(*args)
        return mp.log(-mp.expm1(-value)) if value < 1 else mp.log1p(-mp.exp(-min(value, 1e4)))

    return log_cdf, lambda *args: -total(*args)


def burr(x, a):
    return mp.log1p(a * mp.exp(x)) / a if a else mp.exp(x)


def stukel(x, upper):
    a, z = (upper, x) if x > 0 else (mp.mpf(-0.25), -x)
    return mp.sign(x) * (z if a == 0 else mp.expm1(a * z) / a if a > 0 else -mp.log1p(-a * z) / a)


WIDE = [-300, -40, -20, -8.3, -3.7, -0.6, -0.4, 0, 0.3, 1, 3.7, 6.5, 7.5, 20, 40, 300]
CLOGLOG = from_hazard(mp.exp)
EXACT = {
    "logit": from_tail(lambda z: 1 / (1 + mp.exp(z))),
    "probit": from_tail(lambda z: mp.ncdf(-z)),
    "cauchit": from_tail(lambda z: mp.atan2(1, z) / mp.pi),
    "cloglog": CLOGLOG,
    "loglog": from_hazard(lambda x: mp.exp(-x))[::-1],
    "log": (lambda x: x, lambda x: mp.log1p(-mp.exp(x))),
}


@pytest.mark.parametrize("name", EXACT)
def test_log_probabilities_in_both_tails(name):
    points = [-300, -40, -3, -0.71, -0.69, -0.1, -1e-9] if name == "log" else WIDE
    for got, function in zip(ours(jg.links.resolve(name).log_of_probs, points), EXACT[name], strict=True):
        assert_accurate(got, exact(function, points))


def student_tail(z, df):
    return mp.betainc(df / 2, 0.5, 0, df / (df + z * z), regularized=True) / 2


PARAMETRIC = {
    "richards": ([1, 1 + 1e-9, 1.01, 1.42, 2, 3, 50], from_hazard(lambda x, m: burr(-x, m - 1))[::-1], 1e-9),
    "aranda_ordaz": ([0, 0.3], from_hazard(burr), 1e-9),
    "student_t": ([0.25, 1, 4, 1000], from_tail(student_tail), 1e-6),
    "stukel": ([0, 0.1, -0.5], [lambda x, a, f=f: f(stukel(x, a)) for f in EXACT["logit"]], 1e-9),
}


@pytest.mark.parametrize("name", PARAMETRIC)
def test_parametric_links_in_both_tails(name):
    values, functions, tol = PARAMETRIC[name]
    link = jg.links.stukel(lower=-0.25) if name == "stukel" else jg.links.resolve(name)
    points = [a.ravel() for a in np.meshgrid([-40, -8.3, -2.1, -0.4, 0.3, 1.5, 6.5, 30], values)]
    found = ours(lambda x, value: link.fix(**{link.free[0].name: value}).log_of_probs(x), *points)
    for got, function in zip(found, functions, strict=True):
        assert_accurate(got, exact(function, *points), tol)


def test_richards_is_smooth_in_m_through_one():
    points = [a.ravel() for a in np.meshgrid([1, 1 + 1e-7, 1.05, 2.5], [-2, 0.5, 25])]
    found = ours(lambda m, x: jg.links.richards().fix(m=m).log_of_probs(x), *points)
    for got, function in zip(found, PARAMETRIC["richards"][1], strict=True):
        assert_accurate(got[:, :3], exact(lambda m, x, f=function: f(x, m), *points)[:, :3])


MEANS = {"log": mp.exp, "identity": lambda x: x, "inverse": lambda x: 1 / x, "sqrt": lambda x: x * x}


@pytest.mark.parametrize("name", MEANS)
def test_means_and_their_logarithms(name):
    link, mean, points = jg.links.resolve(name), MEANS[name], [1e-8, 0.3, 1, 40, 300]
    got = ours(lambda x: (link.mean(x), link.log_of_mean(x)), points)
    assert_close(got[0], exact(mean, points), 1e-12, 1e-20)
    assert_close(got[1], exact(lambda x: mp.log(mean(x)), points), 1e-12, 1e-20)


def poisson(x, y, _):
    return y * x - mp.exp(x) - mp.loggamma(y + 1)


def negative_binomial(x, y, alpha):
    if alpha == 0:
        return poisson(x, y, alpha)
    ways = mp.loggamma(y + 1 / alpha) - mp.loggamma(1 / alpha) - mp.loggamma(y + 1)
    return ways + y * (mp.log(alpha) + x) - (y + 1 / alpha) * mp.log1p(alpha * mp.exp(x))


def gamma(x, y, log_dispersion):
    shape = mp.exp(-log_dispersion)
    return shape * (mp.log(shape * y) - x - y / mp.exp(x)) - mp.log(y) - mp.loggamma(shape)


def gaussian(x, y, log_variance):
    return -((y - mp.exp(x)) ** 2 / mp.exp(log_variance) + log_variance + mp.log(2 * mp.pi)) / 2


def binomial(x, y, _):
    return mp.log(mp.binomial(1000, y)) + y * x - 1000 * mp.log1p(mp.exp(x))


DENSITIES = {  # outcomes, dispersions, and the log-density under the log link, or the logit
    "binomial": ([0, 3, 1000], [0], binomial),
    "poisson": ([0, 1, 7, 1e12], [0], poisson),
    "negative_binomial": ([0, 7, 1e6, 1e12], [0, 1e-9, 0.3, 20], negative_binomial),
    "gamma": ([1e-8, 2.5, 1e9], [-12, 0, 2], gamma),
    "gaussian": ([-3, 2.5], [-4, 3], gaussian),
}


def log_density(name):
    likelihood = Likelihood(FAMILIES[name], jg.links.logit if name == "binomial" else jg.links.log)

    def density(x, y, dispersion):
        trials = jnp.full_like(y, 1000) if name == "binomial" else None
        response = likelihood.family.prepare(Response(y, jnp.ones_like(y), trials))
        return likelihood.kernel(x, dispersion[..., None], response) + likelihood.constant(
            dispersion[..., None], response
        )

    return density


@pytest.mark.parametrize("name", DENSITIES)
def test_log_densities_in_both_tails(name):
    outcomes, dispersions, function = DENSITIES[name]
    points = [a.ravel() for a in np.meshgrid([-120, -40, -9, -0.5, 2, 13.8, 27.6, 40], outcomes, dispersions)]
    got, want = ours(log_density(name), *points), exact(function, *points)
    # A derivative matters beside the score or beside 1, whichever is larger.
    assert_close(got, want, 1e-9, np.maximum(1e-3 * np.abs(want[:, 1:2]), 1e-3))


@pytest.mark.parametrize("name", ["negative_binomial", "gamma", "gaussian"])
def test_log_densities_in_their_dispersion(name):
    outcomes, dispersions, function = DENSITIES[name]
    points = [a.ravel() for a in np.meshgrid([d for d in dispersions if d], outcomes[:2], [-3, 2])]
    got = ours(lambda d, y, x: log_density(name)(x, y, d), *points)
    assert_close(got[:, :3], exact(lambda d, y, x: function(x, y, d), *points)[:, :3], 1e-9, 1e-3)


def stirling_error(r):
    return mp.loggamma(1 / r + 1) - (1 / r + 0.5) * mp.log(1 / r) + 1 / r - mp.log(2 * mp.pi) / 2


ELEMENTARY = {
    "log": ([1e-60, 0.7, 0.71, 1 - 1e-12, 1.41, 1.42, 3, 1e6], mp.log),
    "log1p": ([-1 + 1e-12, -0.3, -1e-20, 1e-9, 0.41, 0.42, 1e6], mp.log1p),
    "expm1": ([-100, -0.21, -0.19, 1e-12, 0.19, 0.21, 700], mp.expm1),
    "expm1_ratio": ([-30, -1.01, -0.99, 1e-9, 0.99, 1.01, 30], lambda x: mp.expm1(x) / x),
    "log1mexp": ([-100, -0.71, -0.69, -1e-12], lambda x: mp.log1p(-mp.exp(x))),
    "log1p_ratio": ([-0.9, -0.11, -0.09, 1e-9, 0.09, 0.11, 1e4], lambda x: mp.log1p(x) / x),
    "stirling_error": ([1e-6, 0.124, 0.126, 1, 50], stirling_error),
    "log_factorial_excess": ([0.5, 1, 7, 9, 1e6], lambda x: mp.loggamma(x + 1) - x * mp.log(x) + x),
}


@pytest.mark.parametrize("name", ELEMENTARY)
def test_elementary_functions(name):
    (points, function), own = ELEMENTARY[name], getattr(elementary, name)
    got = ours((lambda x: own(x, 1 + x)) if name == "log1p_ratio" else own, points)
    want = exact(function, points)
    assert_close(got[:, 0], want[:, 0], 1e-12)
    orders = 3 if name == "stirling_error" else 5  # it holds no eta, so only a Hessian differentiates it
    assert_close(got[:, :orders], want[:, :orders], 1e-8)


def test_logarithms_at_their_edges():
    with jax.enable_x64():
        got = jax.jit(elementary.log)(np.array([0, -1, np.inf, np.nan, 1e-300, 1e300, 1]))
    assert_allclose(
        got, [-np.inf, np.nan, np.inf, np.nan, np.log(1e-300), np.log(1e300), 0], 1e-15, equal_nan=True
    )


@pytest.mark.parametrize(
    "link",
    [lambda eta: jax.scipy.special.ndtr(eta), lambda eta: (1 + jax.scipy.special.erf(eta / 2**0.5)) / 2],
    ids=["ndtr", "erf"],
)
def test_a_plain_link_that_rounds_to_one_gives_the_exact_fit(link):
    """One failure lies 14 standard deviations out. The figures are the hard case's."""
    fit = jg.glm("cbind(s, f) ~ x", table("inputs/probit_far_miss.csv"), link=link)
    assert fit.status == "converged"
    assert_close([*fit.coef, fit.loglik], [0.32030565817, 1.165793591, -170.22646524], 1e-7)
    assert_close(fit.se, [0.013338412005, 0.014720872216], 1e-5)


def test_a_plain_link_that_rounds_on_rows_it_gets_right_equals_the_built_in():
    data = table("inputs/extreme_but_not_separated.csv")
    plain, built_in = (
        jg.glm("y ~ x", data, link=f) for f in (lambda eta: 1 - jnp.exp(-jnp.exp(eta)), "cloglog")
    )
    assert plain.status == "converged" and plain.predict().max() == 1
    assert_close(
        [*plain.coef, *plain.se, plain.loglik], [*built_in.coef, *built_in.se, built_in.loglik], 1e-7
    )
