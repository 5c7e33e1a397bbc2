"""Links with shape parameters. Each is estimated, unless it is given a number or one for each member."""

from collections.abc import Callable

import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from ..numerics import tails
from ..numerics.elementary import expm1, expm1_ratio, log, log1p, log1p_ratio
from .link import Link, Shape
from .parameter import Parameter, is_traced

_CONCAVE = Shape((0.0, 1.0), ("binomial",))
_NOT_CONCAVE = Shape((0.0, 1.0), ())
# The likelihood can rise for ever along these families, so a search needs an end to report.
_FAR = 100.0


def richards(m: ArrayLike | None = None) -> Link:
    """p = (1 + (m - 1) exp(-eta))^(1 / (1 - m)): the log-log link at m = 1, and the logit at m = 2.

    Args:
        m: from 1 to 100; one value, one for each member of a batch, or None to estimate it.

    Returns:
        The link.
    """
    if (
        m is not None
        and not is_traced([m])
        and np.asarray(m).dtype.kind in "iuf"
        and np.any(np.asarray(m) < 1)
    ):
        raise ValueError(
            f"The Richards link needs m >= 1, not {np.min(m):g}: below 1 its base, 1 + (m - 1) exp(-eta), is "
            "negative for low eta, so it gives no probability there."
        )
    return _link("richards", _richards, _CONCAVE, [Parameter("m", 2.0, 1.0, _FAR)], m)


def aranda_ordaz(alpha: ArrayLike | None = None) -> Link:
    """p = 1 - (1 + alpha exp(eta))^(-1 / alpha): the cloglog link at alpha = 0, and the logit at 1.

    Args:
        alpha: from 0 to 100; one value, one for each member of a batch, or None to estimate it.

    Returns:
        The link.
    """
    return _link("aranda_ordaz", _aranda_ordaz, _CONCAVE, [Parameter("alpha", 1.0, 0.0, _FAR)], alpha)


def student_t(df: ArrayLike | None = None) -> Link:
    """Student's distribution function: the cauchit link at df = 1, and the probit in the limit.

    Args:
        df: from 0.25 to 1,000; one value, one for each member of a batch, or None to estimate it.

    Returns:
        The link.
    """
    return _link("student_t", _student_t, _NOT_CONCAVE, [Parameter("df", 8.0, 0.25, 10 * _FAR)], df)


def stukel(upper: ArrayLike | None = None, lower: ArrayLike | None = None) -> Link:
    """The logit with each tail made shorter (a positive value) or longer (a negative one).

    Args:
        upper: the upper tail's shape, from -10 to 10; one value, one for each member, or None to estimate it.
        lower: the same for the lower tail.

    Returns:
        The link.
    """
    parameters = [Parameter(name, 0.0, -10.0, 10.0) for name in ("upper", "lower")]
    return _link("stukel", _stukel, _NOT_CONCAVE, parameters, upper, lower)


PARAMETRIC: dict[str, Callable[[], Link]] = {
    f.__name__: f for f in (richards, aranda_ordaz, student_t, stukel)
}


def _link(
    name: str,
    log_probs: Callable[..., tails.Pair],
    shape: Shape,
    parameters: list[Parameter],
    *values: ArrayLike | None,
) -> Link:
    given = {p.name: value for p, value in zip(parameters, values, strict=True) if value is not None}
    return Link(None, name, tuple(parameters), log_probs, shape=shape).fix(**given)


def _richards(eta: Array, m: Array) -> tails.Pair:
    return tails.log_burr(-eta, m - 1)[::-1]


def _aranda_ordaz(eta: Array, alpha: Array) -> tails.Pair:
    return tails.log_burr(eta, alpha)


def _stukel(eta: Array, upper: Array, lower: Array) -> tails.Pair:
    x = jnp.where(eta > 0, upper, -lower) * eta
    longer = jnp.where(x < 0, -x, 0.0)
    stretch = jnp.where(x < 0, log1p_ratio(longer, 1 + longer), expm1_ratio(jnp.where(x < 300, x, 300.0)))
    return tails.log_logistic(eta * stretch)


# A double-exponential rule on (0, infinity).
_STEPS = np.arange(-26, 35) / 7.5
_NODES = np.exp(_STEPS - np.exp(-_STEPS))
_WEIGHTS = _NODES * (1 + np.exp(-_STEPS))


def _student_t(eta: Array, df: Array) -> tails.Pair:
    """By quadrature, since JAX's incomplete beta function has no derivative in df."""

    def log_tail(z: Array) -> Array:
        # With z = sqrt(df) sinh(v), the tail is a multiple of the integral of cosh^-df from v onwards.
        tanh = z / jnp.sqrt(df + z * z)
        length = 1 / (df * tanh + df / jnp.sqrt(1 + df))
        step = length[..., None] * _NODES
        rise = step + log1p((1 - tanh[..., None]) / 2 * expm1(-2 * step))
        area = length * (jnp.exp(-jnp.asarray(df)[..., None] * rise) * _WEIGHTS).sum(-1)
        return log(area) - df / 2 * log1p(z * z / df)

    return tails.symmetric(lambda z: log_tail(z) - log_tail(jnp.zeros(())) - np.log(2), eta)
