"""The coefficients' information in a linear mixed model, on which REML and Satterthwaite's method rest."""

import jax
import jax.numpy as jnp
from jax import Array

from ..numerics.elementary import LOG_2PI
from . import modes
from .effects import times, transposed_times
from .laplace import Marginal


def information(marginal: Marginal, x: Array) -> Array:
    """X' V^-1 X in the basis, with ones on the diagonal for aliased columns."""
    model, structure = marginal.model, marginal.model.structure
    _, theta, extra = marginal.split(x)
    roots, weights = marginal.roots(theta), model.response.weights * jnp.exp(-extra[-1])
    factored = structure.factor(*jax.lax.stop_gradient((roots, structure.gram(weights))))[1]

    def whitened(column: Array) -> Array:
        u = modes.solve(
            structure, roots, weights, factored, transposed_times(roots, structure.Zt(weights * column))
        )
        return weights * (column - structure.Z(times(roots, u)))

    return jax.vmap(whitened)(model.basis.columns) @ model.basis.columns.T + jnp.diag(model.basis.aliased)


def penalty(marginal: Marginal, x: Array) -> Array:
    """What integrating out the coefficients, on X's own scale, adds to minus the log-likelihood."""
    basis = marginal.model.basis
    scale = jnp.diag(jnp.linalg.cholesky(information(marginal, x))) / (
        jnp.diag(basis.transform) + basis.aliased
    )
    return jnp.where(basis.aliased, 0.0, jnp.log(scale) - LOG_2PI / 2).sum()


def covariance(marginal: Marginal, x: Array) -> Array:
    """The coefficients' covariance, given the variances."""
    transform = marginal.model.basis.transform
    return transform.T @ jnp.linalg.solve(information(marginal, x), transform)
