"""Links: each is its inverse, one pure JAX function of the linear predictor."""

from .builtin import BUILTIN, cauchit, cloglog, identity, inverse, log, logit, loglog, probit, sqrt
from .link import Link, Parameter
from .resolve import LinkLike, resolve

__all__ = [
    "BUILTIN",
    "Link",
    "LinkLike",
    "Parameter",
    "cauchit",
    "cloglog",
    "identity",
    "inverse",
    "log",
    "logit",
    "loglog",
    "probit",
    "resolve",
    "sqrt",
]
