"""Families whose dispersion is a pure scale, worked with on the log scale."""

import math

import jax
import jax.numpy as jnp
from jax import Array

from ..links import Link
from ..numerics.elementary import LOG_2PI, expm1, log, stirling_error
from ..numerics.transforms import Transform
from .exponential import ExponentialFamily
from .family import Extra, Response, Searched
from .support import POSITIVE, REAL

SCALE = "log_dispersion"


def _gaussian_variance(mean: Array, sigma: Array) -> Array:
    return sigma**2 * mean**0


def _gaussian_sample(key: Array, mean: Array, sigma: Array) -> Array:
    return mean + sigma * jax.random.normal(key, mean.shape)


def _gamma_variance(mean: Array, dispersion: Array) -> Array:
    return dispersion * mean * mean


def _gamma_sample(key: Array, mean: Array, dispersion: Array) -> Array:
    return jnp.maximum(mean * dispersion * jax.random.gamma(key, 1 / dispersion, mean.shape), 1e-300)


class Gaussian(ExponentialFamily):
    """Weights are precisions, as in R: a row's variance is the dispersion over its weight."""

    canonical_link = "identity"
    has_scale = True
    is_normal = True
    frequency_weights = False
    searched = (Extra(SCALE, 0.0, -math.inf, math.inf, "sigma", Transform(lower=0.0, rate=0.5)),)

    def __init__(self) -> None:
        super().__init__("gaussian", "identity", REAL, _gaussian_variance, _gaussian_sample)

    def kernel(self, link: Link, eta: Array, searched: Searched, response: Response) -> Array:
        return -response.weights * jnp.exp(-searched[SCALE]) * (response.y - link.mean(eta)) ** 2 / 2

    def constant(self, searched: Searched, response: Response) -> Array:
        return (log(response.weights) - searched[SCALE] - LOG_2PI) / 2


class Gamma(ExponentialFamily):
    """The dispersion is one over the shape."""

    canonical_link = "inverse"
    has_scale = True
    searched = (Extra(SCALE, 0.0, -math.inf, math.inf, "dispersion", Transform(lower=0.0)),)

    def __init__(self) -> None:
        super().__init__("gamma", "inverse", POSITIVE, _gamma_variance, _gamma_sample)

    def prepare(self, response: Response) -> Response:
        return response._replace(log_y=log(response.y))

    def kernel(self, link: Link, eta: Array, searched: Searched, response: Response) -> Array:
        log_ratio = response.log_y - link.log_of_mean(eta)
        return response.weights * jnp.exp(-searched[SCALE]) * (log_ratio - expm1(log_ratio))

    def constant(self, searched: Searched, response: Response) -> Array:
        at_mean = (searched[SCALE] + LOG_2PI) / 2 + stirling_error(jnp.exp(searched[SCALE]))
        return -response.weights * (at_mean + response.log_y)
