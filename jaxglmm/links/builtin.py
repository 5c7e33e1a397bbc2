"""The standard links."""

import math
from collections.abc import Callable

import jax.numpy as jnp
from jax import Array

from ..numerics import elementary, tails
from .link import Link, Shape


def _distribution(name: str, log_probs: Callable[[Array], tails.Pair], *concave_for: str) -> Link:
    return Link(None, name, log_probs=log_probs, shape=Shape((0.0, 1.0), concave_for))


# Wrappers with names of their own, so that links pickle by reference.
def _log_logistic(eta: Array) -> tails.Pair:
    return tails.log_logistic(eta)


def _log_gumbel_max(eta: Array) -> tails.Pair:
    return tails.log_gumbel(-eta)[::-1]


def _exp(eta: Array) -> Array:
    return jnp.exp(eta)


def _log_risks(eta: Array) -> tails.Pair:
    return eta, elementary.log1mexp(eta)


def _same(eta: Array) -> Array:
    return eta


def _reciprocal(eta: Array) -> Array:
    return 1 / eta


def _minus_log(eta: Array) -> Array:
    return -elementary.log(eta)


def _square(eta: Array) -> Array:
    return eta * eta


def _twice_log(eta: Array) -> Array:
    return 2 * elementary.log(eta)


logit = _distribution("logit", _log_logistic, "binomial")
probit = _distribution("probit", tails.log_normal, "binomial")
cloglog = _distribution("cloglog", tails.log_gumbel, "binomial")
loglog = _distribution("loglog", _log_gumbel_max, "binomial")
cauchit = _distribution("cauchit", tails.log_cauchy)
log = Link(
    _exp,
    "log",
    log_probs=_log_risks,
    log_mean=_same,
    shape=Shape((0.0, math.inf), ("binomial", "poisson", "gamma", "negative_binomial")),
)
identity = Link(_same, "identity", shape=Shape((-math.inf, math.inf), ("binomial", "poisson", "gaussian")))
inverse = Link(_reciprocal, "inverse", log_mean=_minus_log, shape=Shape((-math.inf, 0.0), ("gamma",)))
sqrt = Link(_square, "sqrt", log_mean=_twice_log, shape=Shape((-math.inf, math.inf), ("binomial", "poisson")))

BUILTIN = {
    link.name: link for link in (logit, probit, cloglog, loglog, cauchit, log, identity, inverse, sqrt)
}
