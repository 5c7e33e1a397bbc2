"""A fit's estimates as the `params` that a model's pure methods take."""

import jax
import numpy as np

from ..model.params import Params, to_params
from . import dispersion, residuals
from .estimates import Estimates


def params(fit: Estimates) -> Params:
    """The estimates as a dict of unconstrained arrays, as `Model.estimate` gives them.

    An aliased coefficient is 0, and a separated fit has only the finite part of its limit. A Gaussian or
    Gamma GLM's dispersion is the one behind its `loglik`, and not Pearson's.
    """
    x = fit.solution.x.copy()
    if dispersion.is_separate(fit):
        rows = (
            fit.training.inputs.weights.sum(1)
            if fit.likelihood.family.frequency_weights
            else fit.model.rows_used
        )
        x[:, fit.raw.layout.scale] = np.log(residuals.deviance(fit) / rows)
    triangles = [np.linalg.qr(root.mT, mode="r").mT for root in fit.raw.roots]
    sizes = tuple(tuple(np.bincount(blocks).tolist()) for blocks in fit.raw.blocks)
    found = to_params(fit.raw.layout, fit.groups, sizes, triangles, x)
    return found if fit.batched else jax.tree.map(lambda part: part[0], found)
