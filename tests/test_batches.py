"""Batches equal single fits, members are independent, and little is compiled."""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import jax
import numpy as np
import pytest
from scipy.special import expit
from support import assert_allclose, assert_close, counting_traces

import jaxglmm as jg
from jaxglmm.core import basis, glm
from jaxglmm.core.model import Model
from jaxglmm.families import FAMILIES, Likelihood, Response
from jaxglmm.runtime import Batched, run

pytestmark = pytest.mark.filterwarnings("ignore::jaxglmm.FitWarning")


def simulated(size, n=120, own=False, sd=0.0, seed=0):
    rng = np.random.default_rng(seed)
    X, g = rng.normal(size=(size, n, 3) if own else (n, 3)), np.arange(n) // 3
    X[..., 0] = 1
    eta = X @ [0.2, 1, -0.5] + np.reshape(sd, (-1, 1)) * rng.normal(size=(size, n))[:, g]
    return X, (rng.random((size, n)) < expit(eta)).astype(np.int8), g


def assert_same(fits, member, single):
    assert (fits.status[member], fits.method[member], fits.nobs[member]) == (
        single.status,
        single.method,
        single.nobs,
    )
    has_gaps = single.status == "separation" or single.aliased.any()
    assert_allclose(fits.coef[member], single.coef, rtol=1e-7, atol=1e-8, equal_nan=has_gaps)
    assert_allclose(fits.se[member], single.se, rtol=1e-5, equal_nan=has_gaps)
    assert_allclose(fits.loglik[member], single.loglik, rtol=1e-9)


@pytest.mark.parametrize("own", [False, True])
def test_glm_batches_equal_single_fits_whatever_their_neighbours(own):
    X, y, _ = simulated(700, own=own)
    y[1], y[2] = 0, np.broadcast_to(X, (700, 120, 3))[2, :, 1] > 0
    with pytest.warns(jg.FitWarning, match="698 converged, 2 separation") as warned:
        fits = jg.fit_glm(X, y)
    assert len(warned) == 1
    assert fits.coef.shape == (700, 3)
    for member in (0, 1, 2, 3, 255, 256, 699):
        assert_same(fits, member, jg.fit_glm(X[member] if own else X, y[member]))


def test_weights_can_alias_a_column_or_empty_a_member():
    X, y, _ = simulated(1)
    X[:, 1] = np.arange(120) < 12
    weights = np.random.default_rng(1).poisson(1, (40, 120))
    weights[5, :12], weights[6] = 0, 0
    fits = jg.fit_glm(X, y[0], weights=weights)
    assert list(fits.aliased[5]) == [False, True, False]
    assert fits.status[6] == "not_converged"
    for member in (0, 5, 39):
        assert_same(fits, member, jg.fit_glm(X, y[0], weights=weights[member]))


@pytest.mark.slow
def test_each_member_chooses_its_own_method():
    X, y, g = simulated(24, sd=np.linspace(0, 4, 24))
    fits = jg.fit_glmm(X, y, g)
    assert {"laplace", "quadrature"} == set(fits.method)
    assert fits.re_sd.shape == (24, 1)
    for member in range(24):
        single = jg.fit_glmm(X, y[member], g)
        assert_same(fits, member, single)
        assert_close(fits.re_sd[member], single.re_sd, 1e-6, 1)
    with ThreadPoolExecutor(2) as executor:
        spread = jg.fit_glmm(X, y, g, executor=executor)
    assert list(spread.status) == list(fits.status)
    assert_close(spread.loglik, fits.loglik, 1e-10)


def test_members_may_have_their_own_design_and_groups():
    X, y, g = simulated(3, own=True, sd=1.5)
    groups = np.stack([g, g // 2, np.sqrt(5 * np.arange(120)).astype(int)])
    fits = jg.fit_glmm(X, y, groups, n_agq=1)
    for member in range(3):
        assert_same(fits, member, jg.fit_glmm(X[member], y[member], groups[member], n_agq=1))


def test_a_new_response_or_a_nearby_size_compiles_nothing():
    def fit_all(size, n, seed):
        X, y, g = simulated(size, n, sd=1.0, seed=seed)
        return jg.fit_glm(X, y), jg.fit_glm(X, y[0]), jg.fit_glmm(X, y[0], g, n_agq=1)

    fit_all(40, 120, 0)
    with counting_traces() as traces:
        fit_all(40, 120, 1)
        fit_all(55, 111, 2)
    assert not traces
    with counting_traces() as traces:
        jg.fit_glm(*simulated(1, 3001)[:2])
    assert traces


def test_models_a_few_terms_apart_share_compiled_code():
    rng = np.random.default_rng(0)
    X, y, groups = rng.normal(size=(200, 7)), rng.poisson(2, 200), np.arange(200) % 20
    jg.fit_glmm(X[:, :2], y + groups // 4, groups, family="poisson", n_agq=1)
    with counting_traces() as traces:
        fit = jg.fit_glmm(X, y + groups // 4, groups, family="poisson", n_agq=1)
    assert not traces and fit.cov.shape == (7, 7) and fit.n_parameters == 8


def test_one_member_that_needs_restarts_compiles_nothing_more():
    rng, groups = np.random.default_rng(0), np.arange(240) // 8
    X = np.column_stack([np.ones(240), rng.normal(size=240)])
    y = rng.poisson(np.exp(1 + 0.5 * rng.normal(size=(3, 30))[:, groups]))
    assert not jg.fit_glmm(X, y, groups, family="poisson", n_agq=1)._estimates.solution.optima.size
    y[1] = np.isin(np.arange(240), [0, 1, 50, 90, 91, 200])
    with counting_traces() as traces:
        fits = jg.fit_glmm(X, y, groups, family="poisson", n_agq=1)
    assert not traces
    assert np.isfinite(fits._estimates.solution.optima[:, 0, 0]).tolist() == [False, True, False]


def _many_functions(x):
    names = [
        "arctan",
        "arcsin",
        "arcsinh",
        "arctanh",
        "sin",
        "cos",
        "tan",
        "sinh",
        "tanh",
        "exp",
        "expm1",
        "log",
        "log1p",
        "sqrt",
        "cbrt",
    ]
    return [getattr(jax.numpy, name)(x) for name in names], jax.scipy.special.erf(x), x**x


def test_the_compiler_options_change_no_function():
    x = np.linspace(0.01, 0.99, 512).reshape(2, -1)
    with jax.enable_x64():
        wanted = jax.jit(_many_functions)(x)
    assert_close(jax.tree.leaves(run(_many_functions, Batched(x))), jax.tree.leaves(wanted), 1e-13)


def test_the_core_runs_under_a_users_own_jit_and_vmap():
    X, y, _ = simulated(4)
    likelihood, weights = Likelihood(FAMILIES["binomial"], jg.links.logit), np.ones(120)

    def one(y):
        return glm.fit(Model(likelihood, Response(y, weights), basis.orthonormalise(X, weights)))[0].x

    with pytest.raises(ValueError, match="float64"):
        one(y[0])
    with jax.enable_x64():
        assert_close(jax.jit(jax.vmap(one))(y.astype(float)), jg.fit_glm(X, y).coef, 1e-9, 1)


def test_no_global_setting_changes_and_all_devices_share_a_batch():
    script = """
import jax, numpy as np
before = dict(jax.config.values)
import jaxglmm as jg
from jaxglmm.runtime import batch
used, find = set(), batch.executable
batch.executable = lambda program: used.add(program.device.id) or find(program)
y = np.random.default_rng(0).integers(2, size=(600, 50))
fits = jg.fit_glm(np.ones((50, 1)), y)
assert np.allclose(1 / (1 + np.exp(-fits.coef[:, 0])), y.mean(1), rtol=1e-12)
assert dict(jax.config.values) == before and jax.numpy.ones(1).dtype == np.float32
assert used == {0, 1}
"""
    settings = {"JAX_PLATFORMS": "cpu", "JAX_DEFAULT_DEVICE": "cpu", "JAX_NUM_CPU_DEVICES": "2"}
    subprocess.run([sys.executable, "-c", script], check=True, env=os.environ | settings, timeout=300)
