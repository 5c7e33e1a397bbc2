"""log F(x) and log(1 - F(x)) of the usual latent distributions, accurate to the fourth derivative."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
from jax import Array

from .elementary import LOG_2PI, log, log1p, log1p_series, polynomial

Pair = tuple[Array, Array]

# Made by tests/reference/normal_tail.py.
_NORMAL_HAZARD = (
    1.8401412570478375, 1.1409843846297407, 0.19920673677765374, -0.22867966520326918,
    -0.11992670217438091, 0.055118845197952716, 0.05077161823927056, -0.015416695240173237,
    -0.019949872626410237, 0.005156980503246848, 0.007481254025261553, -0.0020265187821804204,
    -0.002653182730385918, 0.000854259721951195, 0.0008720377514328007, -0.0003499489774763027,
    -0.00025968132932558714, 0.00012989437022858022, 6.882285117452562e-05, -4.155050671384054e-05,
    -1.6125244852356542e-05, 1.0914703517486696e-05, 3.3076488213358433e-06, -2.206813814069569e-06,
    -5.438828723170566e-07, 3.062563423248441e-07, 5.154910347636484e-08, -2.195702466260796e-08,
)  # fmt: skip
# log(sinh(x / 2) / (x / 2)) / x^2 in powers of x^2: Bernoulli numbers B(2k) / (2k (2k)!).
_LOG_SINHC = (
    1 / 24, -1 / 2880, 1 / 181440, -1 / 9676800, 1 / 479001600, -691 / 15692092416000, 1 / 1046139494400,
    -3617 / 170729965486080000, 43867 / 91963695909076992000,
)  # fmt: skip


def _by_side(x: Array, body: Array, tail: Array) -> Pair:
    """(F, 1 - F), from the larger of the two and the smaller."""
    return jnp.where(x > 0, body, tail), jnp.where(x > 0, tail, body)


def _distance(x: Array) -> Array:
    """|x|, with the slope at zero that `_by_side` expects."""
    return jnp.where(x > 0, x, -x)


@jax.custom_jvp
def logistic(x: Array) -> Pair:
    """F(x) and 1 - F(x), each to full relative accuracy."""
    odds = jnp.exp(-jnp.abs(x))
    body = 1 / (1 + odds)
    return _by_side(x, body, odds * body)


@logistic.defjvp
def _(primals: tuple[Array], tangents: tuple[Array]) -> tuple[Pair, Pair]:
    p, q = logistic(*primals)
    change = p * q * tangents[0]
    return (p, q), (change, -change)


@jax.custom_jvp
def log_logistic(x: Array) -> Pair:
    normaliser = log1p(jnp.exp(-jnp.abs(x)))
    return jnp.minimum(x, 0) - normaliser, jnp.minimum(-x, 0) - normaliser


@log_logistic.defjvp
def _(primals: tuple[Array], tangents: tuple[Array]) -> tuple[Pair, Pair]:
    p, q = logistic(*primals)
    return log_logistic(*primals), (q * tangents[0], -p * tangents[0])


def _normal_hazard(z: Array) -> Array:
    """The normal density over its upper tail, for z >= 0."""
    t = 1 / (3.5 + z)
    return z + t * polynomial(_NORMAL_HAZARD, 6.5 * t - 1)


@jax.custom_jvp
def _log_normal_tail(z: Array) -> Array:
    return -(z * z + LOG_2PI) / 2 - log(_normal_hazard(z))


_log_normal_tail.defjvps(lambda dz, _, z: -_normal_hazard(z) * dz)


def symmetric(log_tail: Callable[[Array], Array], x: Array) -> Pair:
    """For a symmetric distribution, from log(1 - F(z)) at z >= 0."""
    tail = log_tail(_distance(x))
    return _by_side(x, log1p(-jnp.exp(tail)), tail)


def log_normal(x: Array) -> Pair:
    return symmetric(_log_normal_tail, x)


def log_cauchy(x: Array) -> Pair:
    tail = _cauchy_tail(_distance(x))
    return _by_side(x, log1p(-tail), log(tail))


@jax.custom_jvp
def _cauchy_tail(z: Array) -> Array:
    return jnp.arctan(1 / jnp.abs(z)) / jnp.pi


_cauchy_tail.defjvps(lambda dz, _, z: -1 / (jnp.pi * (1 + z * z)) * dz)


def _from_hazard(total: Array, log_total: Array) -> Pair:
    """For F = 1 - exp(-total). `log_total` is read only where the total is small."""
    left = total < 0.6
    low = jnp.where(left, total, 0.0)
    series = log_total - low / 2 + low * low * polynomial(_LOG_SINHC, low * low)
    # Past 1100 the survival probability and its derivatives underflow; stopping there avoids 0 * infinity.
    high = jnp.where(left, 1.0, jnp.where(total > 1100, 1100.0, total))
    return jnp.where(left, series, log1p(-jnp.exp(-high))), -total


def log_gumbel(x: Array) -> Pair:
    """For F(x) = 1 - exp(-exp(x))."""
    return _from_hazard(jnp.exp(x), x)


def log_burr(x: Array, a: Array) -> Pair:
    """For F(x) = 1 - (1 + a exp(x))^(-1 / a), smooth through the Gumbel distribution at a = 0."""
    rate = jnp.exp(jnp.where(x > 700, 700.0, x))
    near = a * rate < 0.1
    ratio = log1p_series(jnp.where(near, a * rate, 0.0))
    positive = jnp.where(a > 0, a, 1.0)
    far = -log_logistic(x + log(positive))[1] / positive
    return _from_hazard(
        jnp.where(near, rate * ratio, far), jnp.where(near, x, 0.0) + log(jnp.where(near, ratio, far))
    )
