"""Log-gamma with derivatives that compile quickly.

JAX expands each polygamma function through the zeta function, and a mixed model takes five of them for every
`gammaln` in a user's density. Here each is a few divisions and one polynomial.
"""

import math

import jax.numpy as jnp
from jax import Array, lax
from jax.extend.core import Primitive
from jax.interpreters import ad, batching, mlir

from .elementary import log, polynomial

_SHIFT = 10  # the recurrence takes x this far up, to where the asymptotic series has all its digits
_BERNOULLI = (1 / 6, -1 / 30, 1 / 42, -1 / 30, 5 / 66, -691 / 2730, 7 / 6, -3617 / 510, 43867 / 798)


def _derivative(x: Array, order: int) -> Array:
    """The derivative of log|gamma| of this order. Below zero, only the value itself is given."""
    if order == 0:
        return lax.lgamma(x)
    steps = (1 / (x[..., None] + jnp.arange(_SHIFT, dtype=x.dtype))) ** order
    inverse = 1 / (x + _SHIFT)
    series = tuple(
        bernoulli * math.factorial(2 * k + order - 2) / math.factorial(2 * k)
        for k, bernoulli in enumerate(_BERNOULLI, 1)
    )
    leading = -log(x + _SHIFT) if order == 1 else math.factorial(order - 2) * inverse ** (order - 1)
    tail = inverse**order * (math.factorial(order - 1) / 2 + inverse * polynomial(series, inverse * inverse))
    total = math.factorial(order - 1) * steps.sum(-1) + leading + tail
    return jnp.where(x > 0, (-1) ** order * total, jnp.nan)


# A primitive, so that it can stand in for JAX's own in a trace. Its parameter is `order`.
log_gamma_p = Primitive("log_gamma_derivative")
log_gamma_p.def_impl(_derivative)
log_gamma_p.def_abstract_eval(lambda x, order: x)
mlir.register_lowering(log_gamma_p, mlir.lower_fun(_derivative, multiple_results=False))
batching.defvectorized(log_gamma_p)
ad.defjvp(log_gamma_p, lambda change, x, order: change * log_gamma_p.bind(x, order=order + 1))
