"""The engine's value, gradient and Hessian against plain dense autodiff, on random structures."""

from itertools import product

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.scipy import stats
from support import assert_allclose

import jaxglmm as jg
from jaxglmm import covariance
from jaxglmm.core import hessians
from jaxglmm.core.laplace import Marginal
from jaxglmm.core.model import to_coordinates
from jaxglmm.model import cells, structure
from jaxglmm.model.inputs import check_inputs, check_likelihood
from jaxglmm.model.options import Options
from jaxglmm.model.problem import Problem
from jaxglmm.numerics.control import blank
from jaxglmm.numerics.linalg import inverse_from_cholesky
from jaxglmm.numerics.rules import hermite

N = 48


def skewed(eta, power):
    return jax.nn.sigmoid(eta) ** power


# Each row's log-density, and its expected curvature, written the textbook way.
DENSITIES = {
    "binomial": lambda y, eta, extra: stats.bernoulli.logpmf(y, skewed(eta, extra[0])),
    "negative_binomial": lambda y, eta, extra: stats.nbinom.logpmf(
        y, 1 / extra[0], 1 / (1 + extra[0] * jnp.exp(eta))
    ),
    "poisson": lambda y, eta, extra: y * eta - jnp.exp(eta) - jax.scipy.special.gammaln(y + 1),
    "gaussian": lambda y, eta, extra: stats.norm.logpdf(y, eta, jnp.exp(extra[0] / 2)),
}


def expected_weights(eta, extra):
    return jnp.exp(eta) / (1 + extra[0] * jnp.exp(eta))


def random_problem(family, kind, blocks, seed):
    rng = np.random.default_rng(seed)
    fine = np.concatenate([np.arange(9), rng.integers(9, size=N - 9)])
    codes = (
        [fine, fine // 2, fine // 6]
        if kind == "nested"
        else [fine, rng.integers(3, size=N), rng.integers(2, size=N)]
    )
    covariates = np.column_stack([np.ones(N), rng.normal(size=(N, 2))])
    factors = [
        structure.Factor(
            f"g{k}", codes[k][None], codes[k].max() + 1, covariates[None, :, : sum(sizes)], sizes
        )
        for k, sizes in enumerate(blocks)
    ]
    link = (
        jg.Link(skewed, parameters=(jg.Parameter("power", 1.0, 0.1, 5.0),)) if family == "binomial" else None
    )
    y = rng.poisson(2, N) if family != "binomial" else rng.integers(2, size=N)
    inputs = check_inputs(
        check_likelihood(family, link), covariates[:, :2], y, None, rng.normal(size=N) / 4, None, factors
    )
    problem = Problem.of(inputs, Options())
    x = rng.uniform(0.3, 0.8, problem.parameters.size)
    x[problem.chol] *= np.where(covariance.identity(problem.layout.structure.blocks), 1, -0.5)
    return problem, x


def engine(model, x, rules, expected):
    marginal = Marginal(model.prepared(), expected, False, rules)
    objective, coordinates = hessians.objective(marginal), to_coordinates(model.basis, x)
    # Each evaluation takes the modes closer.
    evaluate, cold = jax.jit(objective.evaluate), marginal.cold(coordinates)
    point = blank(evaluate, coordinates, cold)._replace(warm=cold)
    point = jax.lax.fori_loop(0, 3, lambda _, point: evaluate(coordinates, point.warm), point)
    change = jax.jacfwd(lambda x: to_coordinates(model.basis, x))(x)
    value = point.value - model.likelihood.remainder(marginal.split(x)[2], model.response)
    return value, point.gradient @ change, change.T @ objective.hessian(point)[0] @ change


def oracle(problem, expected, nodes):
    inputs, covariances = problem.inputs, problem.layout.covariances
    y, density = inputs.y[0].astype(float), DENSITIES[inputs.likelihood.family.name]
    biggest = inputs.factors[covariances.order[0]]

    def objective(x, u):
        roots, extra = covariances.roots(x[None, problem.chol]), x[problem.chol.stop :]
        parts = [
            (
                np.eye(inputs.factors[f].levels)[inputs.factors[f].codes[0]][:, :, None]
                * (inputs.factors[f].Z[0] @ roots[f][0])[:, None]
            ).reshape(N, -1)
            for f in covariances.order
        ]
        Z, fixed = jnp.hstack(parts), inputs.X[0] @ x[: inputs.p] + inputs.offset[0]

        def joint(u):
            return u @ u / 2 - density(y, fixed + Z @ u, extra).sum()

        def newton(u, _):
            return u - jnp.linalg.solve(jax.hessian(joint)(u), jax.grad(joint)(u)), None

        u = jax.lax.scan(newton, u, length=12)[0]
        H = (
            jnp.eye(len(u)) + (Z.T * expected_weights(fixed + Z @ u, extra)) @ Z
            if expected
            else jax.hessian(joint)(u)
        )
        value = joint(u) + jnp.linalg.slogdet(H)[1] / 2
        if nodes > 1:  # textbook adaptive quadrature over each level of the biggest factor, the rest held
            q, (points, weights) = biggest.width, np.polynomial.hermite_e.hermegauss(nodes)
            grid, mass = (
                np.array(list(product(part, repeat=q))) for part in (points, weights / weights.sum())
            )

            def gain(own):
                moves = grid @ jnp.linalg.inv(jnp.linalg.cholesky(H[own[:, None], own]))
                logs = jax.vmap(lambda move: joint(u) - joint(u.at[own].add(move)))(moves)
                return jnp.log(mass.prod(1) @ jnp.exp(logs + (grid**2).sum(1) / 2))

            value -= jax.vmap(gain)(np.arange(biggest.levels * q).reshape(-1, q)).sum()
        return value

    start = np.zeros(sum(factor.levels * factor.width for factor in inputs.factors))

    def everything(x):
        def gradient(x):
            value, gradient = jax.value_and_grad(objective)(x, start)
            return gradient, (value, gradient)

        hessian, (value, gradient) = jax.jacfwd(gradient, has_aux=True)(x)
        return value, gradient, hessian

    return everything


@pytest.mark.parametrize(
    ("family", "kind", "blocks", "expected", "nodes"),
    [
        ("binomial", "nested", [(2, 1)], False, 1),
        ("gaussian", "nested", [(1,), (2,), (1,)], False, 1),
        pytest.param("negative_binomial", "crossed", [(2,), (1,), (2,)], True, 1, marks=pytest.mark.slow),
        ("poisson", "pairs", [(2,), (2,)], False, 3),
    ],
)
def test_derivatives_match_the_dense_oracle(family, kind, blocks, expected, nodes, monkeypatch):
    monkeypatch.setattr(cells, "_PRODUCT_SPEEDUP", 0 if kind == "pairs" else 1e9)
    problem, x = random_problem(family, kind, blocks, len(family))
    assert problem.layout.structure.dense == (kind != "nested")
    found = problem.run(engine, x, (hermite(nodes),) * (nodes > 1), expected=expected)
    with jax.enable_x64(), jax.default_device(jax.devices("cpu")[0]):
        wanted = jax.jit(oracle(problem, expected, nodes))(x)
    for got, want in zip(found, wanted, strict=True):
        assert_allclose(got[0], want, rtol=1e-8, atol=1e-8)


def test_a_large_block_is_inverted_by_halves():
    root = np.random.default_rng(0).normal(size=(811, 900))
    with jax.enable_x64():
        found = jax.jit(inverse_from_cholesky)(np.linalg.cholesky(root @ root.T))
    assert_allclose(found, np.linalg.inv(root @ root.T), atol=1e-12)
