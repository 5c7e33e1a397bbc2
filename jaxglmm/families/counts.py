"""Counts. Kernels measure from the saturated fit, so that counts of 1e12 keep their digits."""

import math

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.custom_derivatives import SymbolicZero

from ..links import Link
from ..numerics.elementary import expm1, log, log1p, log1p_ratio, log_factorial_excess, stirling_error, times
from ..numerics.transforms import Values
from .exponential import ExponentialFamily
from .family import Extra, Response, Searched
from .support import COUNTS


def _against_outcome(log_ratio: Array, y: Array) -> tuple[Array, Array]:
    """From log(mean / y): mean - y and the mean."""
    mean = jnp.where(y > 0, y, 1.0) * jnp.exp(log_ratio)
    return jnp.where(y > 0, y * expm1(log_ratio), mean), mean


def _poisson_sample(key: Array, mean: Array) -> Array:
    """JAX's Poisson sampler works in float32, which is too coarse for large means."""
    small, large = jax.random.split(key)
    z = jax.random.normal(large, mean.shape)
    skewed_normal = jnp.round(mean + jnp.sqrt(mean) * z + (z * z - 1) / 6)
    return jnp.where(mean < 1e4, jax.random.poisson(small, jnp.where(mean < 1e4, mean, 1.0)), skewed_normal)


def _poisson_variance(mean: Array) -> Array:
    return mean


class _Counts(ExponentialFamily):
    def prepare(self, response: Response) -> Response:
        return response._replace(log_y=log(jnp.where(response.y > 0, response.y, 1.0)))

    def constant(self, searched: Searched, response: Response) -> Array:
        return -response.weights * log_factorial_excess(response.y)


class Poisson(_Counts):
    canonical_link = "log"

    def __init__(self) -> None:
        super().__init__("poisson", "log", COUNTS, _poisson_variance, _poisson_sample)

    def kernel(self, link: Link, eta: Array, searched: Searched, response: Response) -> Array:
        log_ratio = link.log_of_mean(eta) - response.log_y
        return response.weights * (times(response.y, log_ratio) - _against_outcome(log_ratio, response.y)[0])


@jax.jit
def _negative_binomial(log_ratio: Array, alpha: Array, y: Array) -> Array:
    gap, mean = _against_outcome(log_ratio, y)
    scale = 1 / (1 + alpha * y)
    damping = log1p_ratio(alpha * gap * scale, (1 + alpha * mean) * scale)
    # Both terms are of the size of y * scale, so a large count with a large dispersion cancels nothing.
    capped = jnp.where(log_ratio < -100, -100.0, log_ratio)  # below this the first is linear
    excess = scale * expm1(-capped)
    whole = scale * (jnp.exp(-capped) + alpha * y)
    beyond = jnp.where(log_ratio < -100, log_ratio + 100, 0.0)
    gain = times(
        y,
        beyond - jnp.where(excess < -0.5, log(whole), log1p(jnp.where(excess < -0.5, 0.0, excess))),
    )
    return gain - gap * scale * damping


def _slopes(primals: tuple[Array, ...], tangents: tuple[Array, ...]) -> tuple[Array, Array]:
    """The score is far simpler than the kernel's own derivative, and three more are taken of it."""
    log_ratio, alpha, y = primals
    by_ratio, by_alpha, _ = tangents
    value = _overdispersed(*primals)
    change = jnp.zeros_like(log_ratio)
    if not isinstance(by_ratio, SymbolicZero):
        gap, mean = _against_outcome(log_ratio, y)
        change = -gap * (1 / (1 + alpha * mean)) * by_ratio
    if not isinstance(by_alpha, SymbolicZero):
        change += jax.jvp(lambda alpha: _negative_binomial(log_ratio, alpha, y), (alpha,), (by_alpha,))[1]
    return value, change


_overdispersed = jax.custom_jvp(_negative_binomial)
_overdispersed.defjvp(_slopes, symbolic_zeros=True)


def _negative_binomial_variance(mean: Array, dispersion: Array) -> Array:
    return mean * (1 + dispersion * mean)


def _negative_binomial_sample(key: Array, mean: Array, dispersion: Array) -> Array:
    mixing, counting = jax.random.split(key)
    alpha = jnp.maximum(dispersion, 1e-14)
    return _poisson_sample(counting, mean * alpha * jax.random.gamma(mixing, 1 / alpha, mean.shape))


class NegativeBinomial(_Counts):
    """Variance mean + alpha mean^2. Searching for alpha = 1 / theta makes the Poisson an ordinary point."""

    limit = Poisson
    searched = (Extra("dispersion", 0.3, 0.0, math.inf, "dispersion"),)

    def __init__(self) -> None:
        super().__init__(
            "negative_binomial", "log", COUNTS, _negative_binomial_variance, _negative_binomial_sample
        )

    def reported(self, searched: Searched) -> dict[str, Values]:
        with np.errstate(divide="ignore"):
            return {"dispersion": searched["dispersion"], "theta": 1 / searched["dispersion"]}

    def kernel(self, link: Link, eta: Array, searched: Searched, response: Response) -> Array:
        log_ratio = link.log_of_mean(eta) - response.log_y
        return response.weights * _overdispersed(log_ratio, searched["dispersion"], response.y)

    def constant(self, searched: Searched, response: Response) -> Array:
        alpha = searched["dispersion"]
        spread = alpha * response.y
        excess = stirling_error(alpha / (1 + spread)) - stirling_error(alpha) - log1p(spread) / 2
        return super().constant(searched, response) + response.weights * excess
