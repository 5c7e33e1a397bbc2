"""Families whose dispersion is a pure scale, worked with on the log scale."""

import math
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from ..links import Link, Parameter
from ..numerics.elementary import LOG_2PI, expm1, log, stirling_error
from .family import Family, Response


class Gaussian(Family):
    """Weights are precisions, as in R: a row's variance is the dispersion over its weight."""

    name = "gaussian"
    default_link = canonical_link = "identity"
    range = (-math.inf, math.inf)
    frequency_weights = False
    discrete = False
    dispersion = Parameter("log_dispersion", start=0.0)

    def kernel(self, link: Link, eta: Array, dispersion: Any, response: Response) -> Array:
        return -response.weights * jnp.exp(-dispersion) * (response.y - link.mean(eta)) ** 2 / 2

    def constant(self, dispersion: Any, response: Response) -> Array:
        return (log(response.weights) - dispersion - LOG_2PI) / 2

    def variance(self, mean: Array, dispersion: Any) -> Array:
        return jnp.exp(dispersion) * jnp.ones_like(mean)

    def sample(self, key: Array, mean: Array, dispersion: Any, response: Response) -> Array:
        precision = jnp.where(response.weights > 0, response.weights, 1.0)
        return mean + jax.random.normal(key, mean.shape) * jnp.sqrt(jnp.exp(dispersion) / precision)


class Gamma(Family):
    """The dispersion is one over the shape."""

    name = "gamma"
    default_link = canonical_link = "inverse"
    discrete = False
    dispersion = Parameter("log_dispersion", start=0.0)

    def prepare(self, response: Response) -> Response:
        return response._replace(log_y=log(response.y))

    def kernel(self, link: Link, eta: Array, dispersion: Any, response: Response) -> Array:
        log_ratio = response.log_y - link.log_of_mean(eta)
        return response.weights * jnp.exp(-dispersion) * (log_ratio - expm1(log_ratio))

    def constant(self, dispersion: Any, response: Response) -> Array:
        at_mean = (dispersion + LOG_2PI) / 2 + stirling_error(jnp.exp(dispersion))
        return -response.weights * (at_mean + response.log_y)

    def variance(self, mean: Array, dispersion: Any) -> Array:
        return jnp.exp(dispersion) * mean * mean

    def sample(self, key: Array, mean: Array, dispersion: Any, response: Response) -> Array:
        scale = jnp.exp(dispersion)
        return jnp.maximum(mean * scale * jax.random.gamma(key, 1 / scale, mean.shape), 1e-300)
