"""GLMs against R and against brute force, with separation, boundaries and several optima."""

import numpy as np
import pandas as pd
import pytest
from scipy import optimize, special, stats
from support import DATA, assert_close, reference, table

import jaxglmm as jg
from jaxglmm.studies import datasets, wisconsin

pytestmark = pytest.mark.filterwarnings("ignore::jaxglmm.FitWarning")
D = pd.read_csv(DATA / "glm.csv")
X = np.column_stack([np.ones(len(D)), D.x, D.z])


@pytest.mark.parametrize(
    "want", reference("engine")["glms"], ids=lambda want: f"{want['family']}-{want['link']}"
)
def test_weights_and_offsets_match_r(want):
    fit = jg.glm(f"{want['y']} ~ x + z + offset(o)", D, want["family"], want["link"], weights="w")
    assert fit.status == "converged"
    assert_close(fit.coef, want["coef"], 1e-6, np.array(want["se"]))
    assert_close(fit.se, want["se"], 1e-6)
    assert_close(fit.loglik, want["loglik"], 1e-9)
    if "theta" in want:
        assert_close(fit.theta, want["theta"], 1e-6)


def test_loglog_mirrors_cloglog():
    mirrored = jg.glm("I(1 - binary) ~ x + z + offset(-o)", D, link="loglog", weights="w")
    assert_close(-mirrored.coef, reference("engine")["glms"][0]["coef"], 1e-6, 0.1)


def test_observed_information_is_the_hessian():
    fit, sign = jg.fit_glm(X, D.binary, link="probit", information="observed"), 2 * D.binary.to_numpy() - 1
    margin = sign * (X @ fit.coef)
    ratio = stats.norm.pdf(margin) / stats.norm.cdf(margin)
    assert_close(fit.cov, np.linalg.inv((X.T * ratio * (ratio + margin)) @ X), 1e-6, 1e-3)


def test_every_spelling_of_a_binomial_response_agrees():
    counts = D.assign(s=D.binary + (D.w > 2), n=D.w + 1)
    by_counts = jg.glm("cbind(s, n - s) ~ x + z", counts)
    for other in (
        jg.glm("share ~ x + z", counts.assign(share=(counts.s / counts.n).round(3)), weights="n"),
        jg.fit_glm(X, counts.s, trials=counts.n),
    ):
        assert_close(other.coef, by_counts.coef, 1e-10)
        assert_close(other.loglik, stats.binom.logpmf(counts.s, counts.n, by_counts.fitted).sum(), 1e-10)
    plain = jg.glm("binary ~ x + z", D).coef
    for y in (
        D.binary == 1,
        np.where(D.binary, "b", "a"),
        pd.Categorical(np.where(D.binary, "a", "b"), ["b", "a"]),
    ):
        assert_close(jg.glm("y ~ x + z", D.assign(y=y)).coef, plain, 1e-12)


def test_cauchit_finds_the_best_of_its_optima():
    fit = jg.glm(wisconsin.FORMULAS["GLM"], datasets.wisconsin().fillna(0), link="cauchit")
    assert_close(fit.optima.aic[:3], [147.044, 148.252, 149.267], 4e-6)
    assert_close([fit.aic, *fit.coef[:2]], [147.044, -41.3989, 2.95376], 4e-6)


@pytest.mark.parametrize("link", ["logit", "probit"])
def test_firth_matches_brglm2(link):
    fit, want = (
        jg.glm("y ~ x1 + x2", table("inputs/separation_joint.csv"), link=link, firth=True),
        reference("firth")[link],
    )
    assert (fit.status, fit.method) == ("converged", "firth")
    assert_close(fit.coef, want["coef"], 1e-5, np.array(want["se"]))
    assert_close([*fit.se, fit.loglik], [*want["se"], want["loglik"]], 1e-5)


@pytest.mark.parametrize("link", ["logit", "cauchit"])
def test_a_separated_fit_keeps_its_limits(link):
    data = table("inputs/separation_rare_level.csv")
    with pytest.warns(jg.FitWarning, match="armc.*firth=True"):
        fit = jg.glm("y ~ arm + x", data, link=link)
    rest = jg.glm("y ~ arm + x", data[data.arm != "c"], link=link)
    assert fit.coef["armc"] == -np.inf
    assert_close([*fit.coef.drop("armc"), fit.loglik], [*rest.coef, rest.loglik], 1e-7)
    assert_close(fit.se.drop("armc"), rest.se, 1e-5)
    assert_close(fit.fitted, rest.fitted.reindex(data.index, fill_value=0), 1e-7, 0.1)


def test_a_level_without_counts_is_separation():
    fit = jg.glm("y ~ x + high", D.assign(y=D["count"] * (D.z < 1), high=D.z >= 1), "poisson")
    assert fit.status == "separation"
    assert list(fit.diverging) == [False, False, True]


def _is_separated(X, y):
    """By Stiemke's lemma, a finite estimate exists just when positive row weights balance the classes."""
    signed = X * (2 * y - 1)[:, None]
    return not optimize.linprog(
        np.zeros(len(y)), A_eq=signed.T, b_eq=np.zeros(X.shape[1]), bounds=(1, None)
    ).success


@pytest.mark.parametrize("link", ["logit", "cloglog"])
def test_separation_is_found_exactly_where_it_is(link):
    rng = np.random.default_rng(0)
    X = np.dstack([np.ones((300, 16)), rng.standard_t(2, (300, 16)).round(1), rng.random((300, 16)) < 0.3])
    y = rng.random((300, 16)) < special.expit(X @ [0, 1.5, 1])
    fits, truth = (
        jg.fit_glm(X, y, link=link),
        np.array([_is_separated(*pair) for pair in zip(X, y, strict=True)]),
    )
    assert 50 < truth.sum() < 250
    assert list(fits.status) == list(np.where(truth, "separation", "converged"))


def test_a_poisson_mean_at_zero_is_a_boundary():
    x, y = np.arange(8.0), np.array([0, 0, 0, 1, 3, 2, 6, 9])
    fit = jg.fit_glm(np.column_stack([np.ones(8), x, np.zeros(8)]), y, "poisson", "identity", offset=0)
    assert fit.status == "boundary"
    assert_close(fit.coef, [0, y.sum() / x.sum(), np.nan], 1e-6, 1, missing=True)


def test_an_offset_that_makes_the_default_start_impossible():
    rng = np.random.default_rng(1)
    offset = np.where(np.arange(len(X)) < 10, 0, -3.0)
    y = rng.random(len(X)) < np.exp(-0.7 + offset)
    fit = jg.fit_glm(X[:, :2], y, link="log", offset=offset + 5)

    def loss(beta):
        p = np.exp(X[:, :2] @ beta + offset + 5)
        return -stats.bernoulli.logpmf(y, p).sum() if p.max() < 1 else np.inf

    best = optimize.minimize(loss, [-6, 0], method="Nelder-Mead", options={"xatol": 1e-9, "fatol": 1e-12})
    assert_close([*fit.coef, fit.loglik], [*best.x, -best.fun], 1e-5, 1)


@pytest.mark.parametrize("scale", [1e-9, 1.0, 1e9])
def test_a_linear_model_is_exact_at_any_scale(scale):
    y = D.positive.to_numpy() * scale
    assert_close(jg.fit_glm(X, y, "gaussian").coef, np.linalg.lstsq(X, y)[0], 1e-10)
    perfect = jg.fit_glm(X, X @ [1, 2, 3] * scale, "gaussian")
    assert perfect.status == "converged"
    assert_close(perfect.coef, np.array([1, 2, 3]) * scale, 1e-12)


def test_wide_designs():
    rng = np.random.default_rng(2)
    X, y = rng.normal(size=(400, 60)), rng.normal(size=400)
    X[:, 30] = X[:, 2] - X[:, 7]
    fit = jg.fit_glm(X, y, "gaussian")
    assert list(np.flatnonzero(fit.aliased)) == [30]
    assert_close(np.delete(fit.coef, 30), np.linalg.lstsq(np.delete(X, 30, 1), y)[0], 1e-9, 0.01)
    assert jg.fit_glm(X[:20], y[:20], "gaussian").aliased.sum() == 40


def test_a_model_with_only_an_offset():
    fit = jg.glm("count ~ 0 + offset(1 + x)", D, "poisson")
    assert_close(fit.loglik, stats.poisson.logpmf(D["count"], np.exp(1 + D.x)).sum(), 1e-12)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"y": D["count"]}, "y must be 0/1.*row 0"),
        ({"y": D.x}, "y is a proportion"),
        ({"y": D.binary[:-1]}, r"y must have shape \(120,\)"),
        ({"y": D.binary.where(D.index != 7)}, "y must not be missing.*row 7"),
        ({"y": np.stack([D.binary, 2 * D.binary]), "trials": 1}, "cannot exceed the trials: member 1"),
        ({"y": np.ones((3, 120)), "weights": np.ones((2, 120))}, "y has 3, weights has 2"),
        ({"y": D.positive, "family": "poisson"}, "y must hold counts"),
        ({"y": D.binary, "family": "gamma"}, "y must be positive"),
        ({"y": ["a"] * 120}, "y must hold numbers"),
        ({"X": np.where(X > 2, np.inf, X)}, "X must not be missing or infinite: row .*, column 2"),
        ({"X": X[:, 0]}, "X must have shape"),
        ({"weights": -D.w}, "weights cannot be negative"),
        ({"weights": 0}, "No rows are left"),
        ({"family": "binomal"}, "Unknown family 'binomal'"),
        ({"link": "logistic"}, "Unknown link 'logistic'"),
        ({"information": "fisher"}, "information must be one of"),
        ({"family": "poisson", "firth": True}, "firth=True needs a binomial"),
    ],
)
def test_bad_input_is_named(arguments, message):
    with pytest.raises(ValueError, match=message):
        jg.fit_glm(**{"X": X, "y": D.binary} | arguments)


def test_a_zero_column_is_no_intercept_to_start_from():
    """The flat start's projection gives the last rows a negative mean."""
    X = np.array([[1.0, 0]] * 6 + [[1, 1]] * 3 + [[-1, 0.2]] * 3)
    y = np.array([3, 4, 2, 5, 3, 4, 60, 70, 65, 9, 8, 11])
    fit = jg.fit_glm(X, y, "poisson", "identity")
    assert fit.status == "converged"
    assert np.abs(X.T @ (y / (X @ fit.coef) - 1)).max() < 1e-6
