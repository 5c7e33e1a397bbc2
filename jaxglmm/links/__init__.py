"""Links: each is its inverse, one pure JAX function of the linear predictor."""

from .builtin import BUILTIN, cauchit, cloglog, identity, inverse, log, logit, loglog, probit, sqrt
from .link import Link
from .parameter import Parameter
from .parametric import PARAMETRIC, aranda_ordaz, richards, student_t, stukel
from .resolve import LinkLike, resolve
from .spline import spline

__all__ = [
    "BUILTIN",
    "PARAMETRIC",
    "Link",
    "LinkLike",
    "Parameter",
    "aranda_ordaz",
    "cauchit",
    "cloglog",
    "identity",
    "inverse",
    "log",
    "logit",
    "loglog",
    "probit",
    "resolve",
    "richards",
    "spline",
    "sqrt",
    "student_t",
    "stukel",
]
