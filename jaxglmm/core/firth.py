"""Firth's penalised likelihood, whose binomial estimates are finite even under separation.

The penalty is the Jeffreys prior. Under the logit link it also removes the estimates' first-order bias.
"""

import jax.numpy as jnp
from jax import Array

from ..numerics.linalg import diagonal
from .model import Model


def penalty(model: Model, x: Array) -> Array:
    """Minus half the log-determinant of the expected information, at coordinates in the basis."""
    weights = model.likelihood.information(model.fixed(x), jnp.zeros(0), model.response)
    information = model.basis.gram(weights) + jnp.diag(model.basis.aliased)
    return -jnp.log(diagonal(jnp.linalg.cholesky(information))).sum()
