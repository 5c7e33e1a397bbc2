"""The fit with every penalised coefficient at zero, where a path begins."""

from typing import NamedTuple

from jax import Array

from ...families import Likelihood, Response
from ...numerics.derivatives import with_slope
from ..basis import orthonormalise
from ..glm import optimise
from ..model import Model
from .lanes import AnyArray, unit_extras

_LOOSEST = 1e7  # a linear predictor of this variance is on its way to infinity


class NullFit(NamedTuple):
    coef: AnyArray
    scores: AnyArray  # each row's weighted log-likelihood slope in eta
    loglik: AnyArray  # the part that depends on eta
    saturated: AnyArray  # the same, for a perfect fit
    converged: AnyArray
    separated: AnyArray


def fit_null(likelihood: Likelihood, X: Array, response: Response, offset: Array | None) -> NullFit:
    """One fit, on the unpenalised columns `X`."""
    model = Model(likelihood, response, orthonormalise(X, response.weights), offset).prepared()
    optimum = optimise(model)
    eta = model.fixed(optimum.x)
    extra = unit_extras(likelihood)
    kernel, scores = with_slope(lambda eta: likelihood.kernel(eta, extra, model.response), eta)
    saturated = likelihood.family.saturated({}, model.response).sum()
    separated = likelihood.family.discrete & (optimum.covariance.trace() > _LOOSEST)
    return NullFit(
        optimum.x @ model.basis.transform, scores, kernel.sum(), saturated, optimum.converged, separated
    )
