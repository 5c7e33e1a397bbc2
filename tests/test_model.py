"""`Model` inside JAX: values against the checked fit, and derivatives against differences of refits."""

import pickle
from functools import cache

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pandas as pd
import pytest
from jax.flatten_util import ravel_pytree
from scipy import integrate, stats
from support import assert_allclose, counting_traces

import jaxglmm as jg

slow = pytest.mark.slow
N = 120


@pytest.fixture(autouse=True)
def float64():
    with jax.enable_x64():
        yield


@cache
def rows():
    rng = np.random.default_rng(3)
    data = pd.DataFrame({"x": rng.normal(size=N), "year": 2000.0 + rng.integers(10, size=N)})
    data = data.assign(g=np.arange(N) // 10, inner=np.arange(N) // 5, h=np.arange(N) % 6)
    effects = rng.normal(0, 0.7, (4, 24))
    eta = 0.4 * data.x + effects[0][data.g] + effects[1][data.g] * data.x / 2 + effects[2][data.h]
    eta += effects[3][data.inner] / 2
    return data.assign(
        binary=1 * (rng.logistic(size=N) < 2 * eta),
        count=rng.poisson(np.exp(1 + eta)),
        spread=rng.poisson(np.exp(1 + eta) * rng.gamma(3, 1 / 3, N)),
        real=eta + rng.normal(0, 0.6, N),
        positive=rng.gamma(4, np.exp(eta) / 4),
        w=rng.uniform(0.5, 2, N),
    )


# The formula, family, link and quadrature nodes.
MODELS = {
    "logit": ("binary ~ x + year", "binomial", None, 1),
    "gaussian": ("real ~ x + year", "gaussian", None, 1),
    "gamma": ("positive ~ x", "gamma", "log", 1),
    "negative_binomial": ("spread ~ x", "negative_binomial", None, 1),
    "intercept": ("count ~ x + (1 | g)", "poisson", None, 1),
    "slope": ("count ~ x + (x | g)", "poisson", None, 1),
    "uncorrelated": ("count ~ x + (x || g)", "poisson", None, 1),
    "nested": ("count ~ x + (1 | g) + (1 | inner)", "poisson", None, 1),
    "crossed": ("count ~ x + (1 | h) + (1 | g)", "poisson", None, 1),
    "linear": ("real ~ x + (x | g) + (1 | h)", "gaussian", None, 1),
    "gamma_mixed": ("positive ~ x + (1 | g)", "gamma", "log", 1),
    "cauchit": ("binary ~ x + (1 | g)", "binomial", "cauchit", 1),
    "quadrature": ("binary ~ x + (1 | g)", "binomial", "probit", 7),
    # Fewer nodes leave an error that depends on how the grid is turned, and so differs from the fit's.
    "slope_quadrature": ("count ~ x + (x | g)", "poisson", None, 7),
    "nested_quadrature": ("count ~ x + (1 | g) + (1 | inner)", "poisson", None, 3),
}
EVERY = [pytest.param(name, marks=() if name == "logit" else slow) for name in MODELS]


def built(name):
    formula, family, link, _ = MODELS[name]
    return jg.Model(formula, rows(), family, link, weights="w"), MODELS[name][-1]


def flat(found):
    return jnp.append(ravel_pytree(found.params)[0], found.loglik)


def difference(function, step=1e-4):
    return (np.asarray(function(step)) - np.asarray(function(-step))) / (2 * step)


@pytest.mark.parametrize("name", EVERY)
def test_estimates_and_their_derivatives(name):
    model, nodes = built(name)
    fit = model.fit(n_agq=nodes) if model.levels else model.fit()
    found = model.estimate(n_agq=nodes)
    assert found.converged
    assert_allclose(found.params["coef"], fit.coef, 2e-5, 1e-6)
    assert_allclose(model.loglik(found.params, n_agq=nodes), found.loglik, 1e-10)
    assert_allclose(model.loglik(fit.params, n_agq=nodes), fit.loglik, 1e-7)
    for factor, covariance in fit.re_cov.items():
        assert_allclose(model.constrain(found.params)[f"cov({factor})"], covariance, 1e-4, 1e-6)

    inputs = {"weights": model.weights, "offset": model.offset, "X": model.X}
    if MODELS[name][1] in ("gaussian", "gamma"):
        inputs["y"] = model.y
    slopes = jax.jit(jax.jacrev(lambda inputs: flat(model.estimate(n_agq=nodes, **inputs))))(inputs)
    rng = np.random.default_rng(0)
    for key, value in inputs.items():
        way = rng.normal(size=value.shape) * (value if key == "y" else 1.0)
        if key == "X":
            way[:, 0] /= 1000  # beside a raw year, the intercept is some hundreds
        refits = difference(lambda h: flat(model.estimate(n_agq=nodes, **{key: value + h * way})))  # noqa: B023
        assert_allclose(np.tensordot(slopes[key], way, way.ndim), refits, 1e-4, 1e-5, err_msg=key)


@pytest.mark.parametrize("name", [name for name in MODELS if name not in ("gaussian", "gamma")])
@slow
def test_the_hessian_of_the_loglik_gives_the_fits_errors(name):
    model, nodes = built(name)
    fit = model.fit(n_agq=nodes) if model.levels else model.fit(information="observed")
    x, unravel = ravel_pytree(
        {"0": fit.params["coef"]} | {k: v for k, v in fit.params.items() if k != "coef"}
    )

    def loglik(x):
        params = unravel(x)
        return model.loglik({"coef": params.pop("0"), **params}, n_agq=nodes)

    covariance = np.linalg.inv(-jax.jit(jax.hessian(loglik))(x))
    gradient = jax.jit(jax.grad(loglik))(x)
    assert gradient @ covariance @ gradient < 1e-7
    assert_allclose(np.sqrt(np.diag(covariance))[: len(fit.se)], fit.se, 1e-3)


@pytest.mark.parametrize("name", ["gaussian", pytest.param("gamma", marks=slow)])
def test_a_scale_is_estimated_by_maximum_likelihood(name):
    model, _ = built(name)
    found = model.estimate()
    mean = np.asarray(model.predict(found.params))
    y, w = np.asarray(model.y), np.asarray(model.weights)

    def loglik(log_dispersion):
        dispersion = np.exp(log_dispersion)
        if name == "gaussian":
            return stats.norm.logpdf(y, mean, np.sqrt(dispersion / w)).sum()
        return w @ stats.gamma.logpdf(y, 1 / dispersion, scale=mean * dispersion)

    best = float(found.params["log_dispersion"])
    assert_allclose(found.loglik, loglik(best), 1e-11)
    assert abs(difference(lambda h: loglik(best + h))) < 1e-5


@slow
def test_quadrature_reaches_the_integral():
    model = jg.Model("binary ~ x + (1 | g)", rows())
    params = {"coef": jnp.array([0.2, 0.9]), "chol(g)": jnp.array([1.3])}

    def group(part):
        def density(b):
            eta = (2 * part.binary - 1) * (0.2 + 0.9 * part.x + b)
            return np.prod(stats.logistic.cdf(eta)) * stats.norm.pdf(b, scale=1.3)

        return np.log(integrate.quad(density, -12, 12, epsabs=0)[0])

    assert_allclose(model.loglik(params, n_agq=25), sum(group(part) for _, part in rows().groupby("g")), 1e-9)


@pytest.mark.parametrize("name", ["logit", "intercept", "crossed", "quadrature"])
@slow
def test_second_derivatives_of_an_estimate_in_every_mode(name):
    model, nodes = built(name)
    ways = np.random.default_rng(1).normal(size=(2, N)) / 5

    def slope(t):
        found = model.estimate(n_agq=nodes, weights=model.weights + t[0] * ways[0], offset=t[1] * ways[1])
        return found.params["coef"][1] + found.loglik / 10

    gradient = jax.jit(jax.grad(slope))
    zero = jnp.zeros(2)
    want = [difference(lambda h: gradient(h * way), 1e-3) for way in np.eye(2)]  # noqa: B023
    assert_allclose(jax.jit(jax.hessian(slope))(zero), want, 1e-4, 1e-7)
    assert_allclose(jax.jit(jax.jacfwd(slope))(zero), gradient(zero), 1e-8)
    assert_allclose(jax.jit(jax.jacrev(jax.grad(slope)))(zero), want, 1e-4, 1e-7)


@pytest.mark.parametrize("formula", ["binary ~ x", "binary ~ x + (1 | g)"])
@slow
def test_derivatives_in_a_link_parameter(formula):
    model = jg.Model(formula, rows(), link=jg.links.richards())

    def estimates(m):
        return flat(model.estimate(link_params={"m": m}))

    assert_allclose(jax.jacrev(estimates)(1.7), difference(lambda h: estimates(1.7 + h)), 1e-5)
    held = jg.Model(formula, rows(), link=jg.links.richards(1.7))
    assert_allclose(estimates(1.7), flat(held.estimate()), 1e-9)
    assert model.constrain(held.estimate().params, {"m": 1.7})["m"] == 1.7
    with pytest.raises(ValueError, match="m must be one value, from 1 to 100"):
        estimates(0.5)


def test_a_weight_of_zero_has_its_one_sided_derivative():
    model, _ = built("logit")
    weights = np.where(np.arange(N) < 10, 0.0, model.weights)

    def slope(first):
        return model.estimate(weights=weights + first * (np.arange(N) == 0)).params["coef"][1]

    assert_allclose(jax.grad(slope)(0.0), (slope(1e-6) - slope(0.0)) / 1e-6, 1e-4)
    assert abs(jax.grad(slope)(0.0)) > 1e-4


def test_a_derivative_that_does_not_exist_raises():
    model, _ = built("logit")
    params = model.estimate().params
    y = jnp.asarray(model.y)
    for differentiate in (jax.grad, jax.jacfwd, lambda f: jax.jit(jax.grad(f))):
        with pytest.raises(ValueError, match="no derivative in y"):
            differentiate(lambda y: model.estimate(y=y).loglik)(y)
        with pytest.raises(ValueError, match="no derivative in y"):
            differentiate(lambda y: model.loglik(params, y=y))(y)
        with pytest.raises(ValueError, match="Draws from the binomial family have no derivative"):
            differentiate(lambda params: model.sample(jax.random.key(0), params).sum())(params)

    separated = 1.0 * (model.X[:, 1] > 0)
    assert not model.estimate(y=separated).converged
    influence = jax.grad(lambda w: model.estimate(y=separated, weights=w).params["coef"][1])
    with pytest.raises(ValueError, match="no derivative here"):
        influence(model.weights)
    assert np.isnan(jax.jit(influence)(model.weights)).all()

    aliased = np.column_stack([model.X[:, :2], 2 * model.X[:, 1]])
    assert model.estimate(X=aliased).params["coef"][2] == 0
    with pytest.raises(ValueError, match="no derivative here"):
        jax.grad(lambda X: model.estimate(X=X).loglik)(aliased)
    assert np.isfinite(
        jax.grad(lambda w: model.estimate(X=aliased, weights=w).params["coef"][1])(model.weights)
    ).all()


@slow
def test_derivatives_on_a_boundary():
    rng = np.random.default_rng(5)
    data = pd.DataFrame({"x": rng.normal(size=N), "g": np.arange(N) % 12, "y": rng.binomial(6, 0.5, N)})
    model = jg.Model("y ~ x + (1 | g)", data, "negative_binomial")
    found = model.estimate()
    assert found.params["log_dispersion"] == -np.inf and abs(found.params["chol(g)"][0]) < 1e-6
    way = rng.normal(size=N)

    def slope(t):
        return model.estimate(weights=1 + t * way).params["coef"][1]

    assert_allclose(jax.grad(slope)(0.0), difference(slope), 1e-5)


@slow
def test_a_simulation_study_in_one_jit():
    model, _ = built("intercept")
    params = {"coef": jnp.array([1.0, 0.4]), "chol(g)": jnp.array([0.5])}
    keys = jax.random.split(jax.random.key(0), 200)

    @jax.jit
    def study(model, keys):
        ys = jax.vmap(lambda key: model.sample(key, params))(keys)
        return ys, jax.vmap(lambda y: model.estimate(y=y))(ys)

    ys, found = study(model, keys)
    assert found.converged.all()
    fits = model.fit(n_agq=1).refit(np.asarray(ys), weights=rows().w)
    assert_allclose(found.params["coef"], fits.coef, 0, 1e-5)
    assert_allclose(found.params["chol(g)"], fits.params["chol(g)"], 0, 1e-4)
    expected = np.exp(1 + 0.4 * rows().x + 0.5**2 / 2)
    assert_allclose(ys.mean(), expected.mean(), 0.04)
    assert_allclose(model.predict(params, random="average"), expected, 1e-9)


def test_draws_of_a_continuous_family_have_derivatives():
    model, _ = built("gaussian")
    params = model.estimate().params
    key = jax.random.key(1)
    noise = model.sample(key, params) - model.predict(params)
    slope = jax.grad(lambda params: (model.sample(key, params) * noise).sum())(params)
    assert_allclose(slope["log_dispersion"], noise @ noise / 2, 1e-9)
    assert_allclose(slope["coef"], noise @ model.X, 1e-9)


@pytest.mark.parametrize("name", ["intercept", "linear", "slope"])
@slow
def test_predictions_are_the_fits(name):
    model, _ = built(name)
    fit = model.fit(n_agq=1)
    new = rows().iloc[[3, 50, 77]].assign(x=[0.5, np.nan, -1.0])
    for random in ("modes", "zero", "average"):
        assert_allclose(model.predict(fit.params, random=random), fit.predict(random=random), 1e-5, 1e-6)
        got = jax.jit(lambda model, params: model.predict(params, new, random=random))(model, fit.params)  # noqa: B023
        assert_allclose(got, fit.predict(new, random=random), 1e-5, 1e-6, equal_nan=True)

    def prediction(t):
        return model.predict(jax.tree.map(lambda part: part * (1 + t), fit.params), new)[0]

    assert_allclose(jax.grad(prediction)(0.0), difference(prediction), 1e-5)
    by_row = jax.grad(lambda X: model.predict(fit.params, X, type="link").sum())(jnp.ones((4, 2)))
    assert_allclose(by_row, np.tile(fit.coef, (4, 1)), 1e-12)


def test_a_model_is_a_pytree():
    tables = [rows(), rows().assign(x=rows().x ** 2, binary=1 - rows().binary)]
    models = [jg.Model("binary ~ x + year", table) for table in tables]
    estimate = jax.jit(lambda model: model.estimate().params["coef"])
    estimate(models[0])
    with counting_traces() as traces:
        second = estimate(models[1])
    assert not traces
    assert_allclose(second, models[1].fit().coef, 1e-7)
    stacked = jax.tree.map(lambda *leaves: jnp.stack(leaves), *models)
    assert_allclose(jax.vmap(estimate)(stacked)[1], second, 1e-7)
    assert_allclose(jax.device_put(models[1]).fit().coef, second, 1e-7)
    assert_allclose(pickle.loads(pickle.dumps(models[1])).fit().coef, second, 1e-7)
    with pytest.raises(ValueError, match="Inside JAX, use estimate"):
        jax.jit(lambda model: model.fit())(models[0])


def test_replacements_are_matched_and_checked():
    data = rows().assign(x=rows().x.mask(rows().index == 4))
    fit = jg.glm("binary ~ x", data)
    assert fit.model.loglik({"coef": fit.coef[::-1]}) == fit.model.loglik(fit.params)
    assert np.isnan(jax.jit(lambda w: fit.model.estimate(weights=w).loglik)(-jnp.ones(119)))
    want = fit.refit(weights=data.w).coef
    for weights in (
        data.w[::-1],
        data.w.to_numpy(),
        jnp.asarray(data.w.to_numpy()),
        data.w.drop(4).to_numpy(),
    ):
        assert_allclose(fit.model.estimate(weights=weights).params["coef"], want, 1e-8)
    for bad, message in [
        ({"weights": -data.w}, "weights cannot be negative"),
        ({"weights": 0 * data.w}, "all zero"),
        ({"weights": "w"}, "no column name"),
        ({"y": data.w}, "y must hold whole numbers from 0 to 1"),
        ({"offset": jnp.ones(3)}, r"offset must have shape \(119,\)"),
        ({"n_agq": 5}, "needs random effects"),
        ({"link_params": {"m": 1}}, "no parameter 'm'"),
    ]:
        with pytest.raises(ValueError, match=message):
            fit.model.estimate(**bad)
    with pytest.raises(TypeError, match="not 'weight'"):
        fit.model.estimate(weight=data.w)
    with pytest.raises(ValueError, match=r"keys \['coef'\]"):
        fit.model.loglik({"beta": jnp.zeros(2)})
    assert np.isnan(jax.jit(lambda w: fit.model.loglik(fit.params, weights=w))(-jnp.ones(119)))
    with jax.enable_x64(False), pytest.raises(ValueError, match="enable_x64"):
        fit.model.estimate()
    with pytest.raises(ValueError, match=r"use jax\.vmap"):
        fit.refit(np.tile(fit.model.y, (2, 1))).model.estimate()


def test_the_model_of_arrays_and_of_a_fit():
    model, _ = built("intercept")
    arrays = jg.Model.from_arrays(
        model.X, model.y, rows().g.to_numpy(), family="poisson", weights=model.weights
    )
    assert_allclose(arrays.estimate().loglik, model.estimate().loglik, 1e-12)
    fit = model.fit(n_agq=1)
    assert (
        fit.model.fit().loglik
        == fit.loglik
        == jg.glmm(MODELS["intercept"][0], rows(), "poisson", weights="w", n_agq=1).loglik
    )
    assert_allclose(model.estimate(start=model.initial_params()).loglik, fit.loglik, 1e-9)


def test_a_key_is_a_seed():
    fit = jg.glm("binary ~ x", rows())
    assert (fit.simulate(3, seed=jax.random.key(7)) == fit.simulate(3, seed=7)).all()
    assert (fit.simulate(3, seed=jax.random.PRNGKey(7)) == fit.simulate(3, seed=7)).all()
    first, second = (fit.simulate(3, seed=key) for key in jax.random.split(jax.random.key(7)))
    assert (first != second).any()
    with pytest.raises(ValueError, match="one JAX key"):
        fit.simulate(seed=jax.random.split(jax.random.key(7)))


# Links inside JAX.


@pytest.mark.parametrize("name", ["logit", "probit", "cloglog", "loglog", "cauchit"])
def test_a_link_can_be_called_under_jax(name):
    link = jg.links.BUILTIN[name]
    eta = np.array([-800.0, -40, -1, 0, 0.3, 40, 800])
    assert_allclose(jax.jit(link)(eta), link(eta), 1e-14)
    assert_allclose(jax.vmap(jax.grad(link))(eta), difference(lambda h: link(eta + h)), 1e-6, 1e-11)


def test_a_mixture_of_two_links_is_one_line():
    mixed = jg.Link(
        lambda eta, a: a * jg.links.logit(eta) + (1 - a) * jg.links.richards(1)(eta), parameters={"a": 0.5}
    )
    assert_allclose(
        jg.glm("binary ~ x", rows(), link=mixed.fix(a=0)).coef,
        jg.glm("binary ~ x", rows(), link="loglog").coef,
        1e-6,
    )
    by_m = jax.grad(lambda m: jg.links.richards(m)(0.3))(1.5)
    assert_allclose(by_m, difference(lambda h: jg.links.richards(1.5 + h)(0.3)), 1e-6)


def network(eta, net):
    """Rises with eta, whatever the weights."""
    hidden = jnp.tanh(jnp.exp(net["slope"]) * eta + net["shift"])
    return jax.nn.sigmoid(eta + jnp.exp(net["out"]) @ hidden)


WEIGHTS = {"slope": np.zeros(3), "shift": np.array([-2.0, 0, 2]), "out": np.full(3, -2.0)}


@slow
def test_an_array_parameter_is_held_estimated_or_batched():
    def cubic(eta, c):
        return jax.nn.sigmoid(eta + c[0] * eta**2 + c[1] * eta**3)

    data = rows()
    as_array = jg.Link(cubic, parameters={"c": np.zeros(2)})
    as_scalars = jg.Link(lambda eta, a, b: cubic(eta, [a, b]), parameters={"a": 0.0, "b": 0.0})
    X = np.column_stack([np.ones(N), data.x])
    values = np.array([[0.1, 0.05], [-0.1, 0.02]])
    batch = jg.fit_glm(X, data.binary, link=as_array.fix(c=values))
    assert_allclose(
        batch.coef, jg.fit_glm(X, data.binary, link=as_scalars.fix(a=values[:, 0], b=values[:, 1])).coef, 1e-7
    )
    one, other = (jg.glm("binary ~ 0 + offset(x)", data, link=link) for link in (as_array, as_scalars))
    assert_allclose(one.link_params["c"], list(other.link_params.values()), 1e-6)
    assert_allclose(one.link_se["c"], list(other.link_se.values()), 1e-6)
    assert one.parameter_names == ("c[0]", "c[1]") and one.aic == pytest.approx(other.aic)
    assert "Link parameter c[1]" in one.summary()
    with pytest.raises(ValueError, match=r"shapes of its start, \(2,\)"):
        as_array.fix(c=np.zeros(3))


@slow
def test_a_neural_link_is_learnt_with_a_mixed_model_and_new_weights_compile_nothing():
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"x": rng.normal(size=1500), "g": np.arange(1500) % 30})
    data["y"] = 1 * (rng.random(1500) < jg.links.loglog(1.5 * data.x + rng.normal(0, 0.5, 30)[data.g]))
    link = jg.Link(network, parameters={"net": WEIGHTS})
    model = jg.Model("y ~ x + (1 | g)", data, link=link)
    optimiser = optax.adam(0.1)

    @jax.jit
    def step(params, state):
        change, state = optimiser.update(jax.grad(lambda p: -model.loglik(p))(params), state)
        return optax.apply_updates(params, change), state

    params = model.initial_params()
    state = optimiser.init(params)
    for _ in range(300):
        params, state = step(params, state)
    logit, loglog = (
        jg.glmm("y ~ x + (1 | g)", data, link=name, n_agq=1).loglik for name in ("logit", "loglog")
    )
    assert model.loglik(params) > loglog - 2 > logit

    first = jg.glmm("y ~ x + (1 | g)", data, link=link.fix(net=WEIGHTS), n_agq=1)
    model.loglik(params, link_params={"net": WEIGHTS})
    with counting_traces("jaxpr_to_mlir_module") as programs:
        refit = jg.glmm("y ~ x + (1 | g)", data, link=link.fix(net=params["net"]), n_agq=1)
        again = model.loglik(refit.params, link_params={"net": jax.tree.map(np.asarray, params["net"])})
    assert not programs
    assert_allclose(again, refit.loglik, 1e-7)
    assert refit.loglik > first.loglik


def test_a_second_derivative_through_a_scan_is_right_or_refused():
    model = jg.Model("binary ~ x", rows(), link="probit")

    def total(each, t):
        return each(lambda b: model.loglik({"coef": jnp.array([b, t])}))(jnp.arange(3.0)).sum()

    want = jax.hessian(lambda t: total(jax.vmap, t))(0.3)
    try:
        got = jax.hessian(lambda t: total(lambda f: lambda xs: jax.lax.map(f, xs), t))(0.3)
    except ValueError as error:
        assert "drops derivative rules" in str(error) and jax.__version_info__ < (0, 12)
    else:
        assert_allclose(got, want, 1e-10)


def test_a_precision_of_zero_has_no_derivative():
    model, _ = built("gaussian")
    params = model.estimate().params
    weights = jnp.ones(N).at[0].set(0)
    slope = jax.grad(lambda w: model.estimate(weights=w).params["coef"][1])
    with pytest.raises(ValueError, match="precision weight is zero"):
        slope(weights)
    assert not np.isfinite(jax.jit(slope)(weights)[0])
    assert not np.isfinite(jax.grad(lambda w: model.loglik(params, weights=w))(weights)[0])
    assert np.isfinite(jax.grad(lambda y: model.estimate(y=y, weights=weights).loglik)(model.y)).all()


def test_whole_outcomes_of_an_unknown_support_have_no_derivative():
    family = jg.Family(lambda y, mean: y * jnp.log(mean) - mean, link="log")
    model = jg.Model("count ~ x", rows(), family)
    with pytest.raises(ValueError, match="give it a support"):
        jax.grad(lambda y: model.loglik(model.initial_params(), y=y))(model.y)


def test_the_bare_kernel_refuses_a_derivative():
    from jaxglmm.core import basis, glm
    from jaxglmm.core.model import Model
    from jaxglmm.families import FAMILIES, Likelihood, Response

    likelihood = Likelihood(FAMILIES["gaussian"], jg.links.identity)
    ones = jnp.ones(N)

    def mean(y):
        return glm.fit(Model(likelihood, Response(y, ones), basis.orthonormalise(ones[:, None], ones)))[0].x[
            0
        ]

    for differentiate in (jax.jacfwd, jax.grad):
        with pytest.raises(ValueError, match=r"Use jaxglmm\.Model"):
            differentiate(mean)(jnp.asarray(rows().real))
