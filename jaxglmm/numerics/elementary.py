"""Elementary functions that vectorise on every backend and stay accurate under repeated differentiation.

XLA calls a scalar C routine for float64 logarithms on some CPUs, and its `expm1` loses its derivative in
the left tail, so both are written out here.
"""

import math
from functools import partial

import jax
import jax.numpy as jnp
from jax import Array, lax

LOG_2PI = math.log(2 * math.pi)

_ATANH = tuple(2 / (2 * k + 1) for k in range(10))
_EXPM1 = tuple(1 / math.factorial(k + 1) for k in range(20))
_LOG1P = tuple((-1) ** k / (k + 1) for k in range(22))
_STIRLING = (1 / 12, -1 / 360, 1 / 1260, -1 / 1680, 1 / 1188, -691 / 360360, 1 / 156, -3617 / 122400)
_SQRT_HALF_BITS = 0x3FE6A09E667F3BCD


def _horner(coefficients: tuple[float, ...], x: Array) -> Array:
    total = lax.full_like(x, coefficients[-1])
    for coefficient in coefficients[-2::-1]:
        total = lax.add(lax.mul(total, x), coefficient)
    return total


@partial(jax.custom_jvp, nondiff_argnums=(0,))
def polynomial(coefficients: tuple[float, ...], x: Array) -> Array:
    """Lowest power first. Its derivative is again one polynomial, which keeps compiled code small."""
    return _horner(coefficients, x)


@polynomial.defjvp
def _(coefficients: tuple[float, ...], primals: tuple[Array], tangents: tuple[Array]) -> tuple[Array, Array]:
    slopes = tuple(k * c for k, c in enumerate(coefficients))[1:] or (0.0,)
    return polynomial(coefficients, *primals), polynomial(slopes, *primals) * tangents[0]


def _log(x: Array, x_minus_one: Array | None = None) -> Array:
    """The exponent's bits, and a series for the rest. `x_minus_one` has the digits that x loses near 1."""
    bits = lax.bitcast_convert_type(x, jnp.int64)
    exponent = (bits - _SQRT_HALF_BITS) >> 52
    fraction = lax.bitcast_convert_type(bits - (exponent << 52), jnp.float64) - 1
    if x_minus_one is not None:
        fraction = lax.select(exponent == 0, x_minus_one, fraction)
    s = fraction / (2 + fraction)
    value = exponent.astype(jnp.float64) * math.log(2) + s * _horner(_ATANH, s * s)
    edge = jnp.where(x == 0, -jnp.inf, jnp.where(x > 0, x, jnp.nan))
    return lax.select((x > 0) & (x < jnp.inf), value, edge)


@jax.custom_jvp
def log(x: Array) -> Array:
    return _log(x)


@jax.custom_jvp
def log1p(x: Array) -> Array:
    return _log(1 + x, x)


@jax.custom_jvp
def expm1(x: Array) -> Array:
    return jnp.where(jnp.abs(x) < 0.2, x * _horner(_EXPM1[:11], x), jnp.exp(x) - 1)


log.defjvps(lambda dx, _, x: dx * (1 / x))
log1p.defjvps(lambda dx, _, x: dx * (1 / (1 + x)))
expm1.defjvps(lambda dx, _, x: dx * jnp.exp(x))


def log1mexp(x: Array) -> Array:
    """log(1 - exp(x)), for x <= 0."""
    near = x > -0.7
    return jnp.where(near, log(-expm1(jnp.where(near, x, -1.0))), log1p(-jnp.exp(jnp.where(near, -1.0, x))))


def log1p_ratio(x: Array, one_plus_x: Array) -> Array:
    """log(1 + x) / x, smooth through zero. `one_plus_x` carries the digits that x loses near -1."""
    small = jnp.abs(x) < 0.1
    series = log1p_series(jnp.where(small, x, 0.0))
    return jnp.where(small, series, log(one_plus_x) / jnp.where(small, 1.0, x))


def log1p_series(x: Array) -> Array:
    """log(1 + x) / x, for |x| < 0.1."""
    return polynomial(_LOG1P, x)


def expm1_ratio(x: Array) -> Array:
    """(exp(x) - 1) / x, smooth through zero."""
    small = jnp.abs(x) < 1
    series = polynomial(_EXPM1, jnp.where(small, x, 0.0))
    away = jnp.where(small, 1.0, x)
    return jnp.where(small, series, (jnp.exp(away) - 1) / away)


@jax.jit  # traced and differentiated once for all its uses
def stirling_error(reciprocal: Array) -> Array:
    """log(x!) minus Stirling's formula at x = 1 / `reciprocal`, smooth through x = infinity."""
    large = reciprocal < 0.125
    x = 1 / jnp.where(large, 1.0, reciprocal)
    # Small arguments move up by eight, where the series is exact to rounding.
    r = jnp.where(large, reciprocal, 1 / (x + 8))
    rising = polynomial((40320.0, 109584.0, 118124.0, 67284.0, 22449.0, 4536.0, 546.0, 36.0, 1.0), x)
    shift = (x + 8.5) * log(x + 8) - (x + 0.5) * log(x) - log(rising) - 8
    return r * polynomial(_STIRLING, r * r) + jnp.where(large, 0.0, shift)


def log_factorial_excess(x: Array) -> Array:
    """log(x!) - x log(x) + x: what is left of a factorial once the terms that would cancel are gone."""
    safe = jnp.where(x > 0, x, 1.0)
    return jnp.where(x > 0, (LOG_2PI + log(safe)) / 2 + stirling_error(1 / safe), 0.0)


def times(count: Array, log_value: Array) -> Array:
    """count * log_value, where no occurrences of an impossible event cost nothing. NaN stays NaN."""
    return jnp.where(count == 0, 0.0, count * log_value) + jnp.where(jnp.isnan(log_value), jnp.nan, 0.0)
