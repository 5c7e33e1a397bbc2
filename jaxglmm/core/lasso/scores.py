"""How well held-out rows are predicted."""

import math

import jax.numpy as jnp
from jax import Array

from ...families import Likelihood, Response
from ...numerics.derivatives import with_slope
from .lanes import unit_extras

_SUREST = 1e-5  # as in glmnet, no held-out probability counts as nearer than this to 0 or 1


def mean_loss(likelihood: Likelihood, eta: Array, response: Response, *, measure: str) -> Array:
    """For `eta` (points, rows, lanes) and weights that sum to 1; infinite outside the mean's range."""
    y = response.y
    weights = response.weights
    if measure == "deviance":
        losses = _deviance(likelihood, eta, likelihood.family.prepare(response))
    elif measure == "error":
        losses = weights * jnp.where(likelihood.link.mean(eta) > 0.5, 1 - y, y)
    else:
        losses = weights * jnp.abs(y - likelihood.link.mean(eta)) ** {"mae": 1, "mse": 2}[measure]
    return jnp.where(weights > 0, jnp.where(jnp.isnan(losses), jnp.inf, losses), 0.0).sum(1)


def risk_order(likelihood: Likelihood, eta: Array) -> Array:
    """The linear predictor, negated if the link falls. Unlike probabilities it never rounds into ties."""
    slope = with_slope(likelihood.link.mean, eta)[1]
    return jnp.where(jnp.nansum(slope, (0, 1)) < 0, -eta, eta)


def _deviance(likelihood: Likelihood, eta: Array, response: Response) -> Array:
    if not likelihood.family.takes_trials:
        return likelihood.deviance(eta, unit_extras(likelihood), response)
    low = math.log(_SUREST)
    high = math.log1p(-_SUREST)
    log_p, log_q = (
        jnp.where(jnp.isnan(part), low, jnp.clip(part, low, high))
        for part in likelihood.link.log_of_probs(eta)
    )
    kernel = response.weights * (response.y * log_p + (1 - response.y) * log_q)
    return 2 * (likelihood.family.saturated({}, response) - kernel)
