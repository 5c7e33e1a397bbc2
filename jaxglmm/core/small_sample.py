"""How far a mixed model's standard errors can be trusted when its variances rest on few groups.

At the fit, the working model has the covariance V = W^-1 + Z S Z', which is linear in the entries v of S and
in any dispersion. The coefficients then have the covariance C = (X'V^-1X)^-1. Maximum likelihood shrinks v,
so one scoring step takes it towards REML's estimate. The slopes of C in v, with the uncertainty of v, give
Satterthwaite's degrees of freedom. docs/methods.md has the algebra.
"""

from collections.abc import Callable
from itertools import pairwise
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.scipy.linalg import block_diag

from ..families import Response
from ..numerics.derivatives import with_slope
from ..numerics.elementary import log
from ..numerics.linalg import diagonal, eliminate
from . import effects
from .effects import Effects
from .linear import Sums, jacobian
from .model import Model

_ZERO = 1e-7  # a variance, relative to a row's, below which it lies on its boundary
_RIDGE = 1e-10  # keeps the information invertible where the data cannot identify some variance


class Adjustment(NamedTuple):
    """For p coefficients and k variance parameters."""

    covariance: Array  # (p, p): C at the estimates
    corrected: Array  # (p, p): C after the step towards REML
    slopes: Array  # (k, p, p): of C in the variance parameters
    spread: Array  # (k, k): the covariance of those parameters

    def of(self, L: Any) -> "Adjustment":
        """That of the combinations `L @ coefficients`."""
        covariance, corrected, slopes = (L @ matrices @ L.T for matrices in self[:3])
        return Adjustment(covariance, corrected, slopes, self.spread)

    def take(self, members: Any) -> "Adjustment":
        """Some members of a batch's."""
        return Adjustment(*(part[members] for part in self))


class _Block(NamedTuple):
    """Correlated effects whose covariance is R (I + E) R'. The entries of E are the parameters.

    R's columns lie along the covariance's principal axes, so a variance of zero is a column of its own.
    """

    root: Array
    on_boundary: Array  # for each column

    @classmethod
    def of(cls, root: Array, row_variance: Array, rows: Array) -> "_Block":
        variances, axes = _principal_axes(root @ root.T)
        # E cannot move a variance of exactly zero. This floor is far below anything that the rows can show.
        floor = _ZERO * row_variance / jnp.sqrt(rows)
        return cls(axes * jnp.sqrt(jnp.maximum(variances, floor)), variances < _ZERO * row_variance)

    @property
    def among_zeros(self) -> Array:
        """The entries of E that lie wholly among the variances of zero."""
        return self.on_boundary[:, None] & self.on_boundary

    def held(self, change: Array) -> Array:
        """Those, if the change would take them below zero."""
        return self.among_zeros & ((diagonal(change) * self.on_boundary).sum() < 0)

    def nearby(self, change: Array) -> Array:
        """A root of the changed covariance, with exact first and second derivatives at no change."""
        return self.root @ (np.eye(len(change)) + change / 2 - change @ change / 8)

    def moved(self, change: Array) -> Array:
        """A root of the changed covariance, with any negative variance set to zero."""
        variances, axes = _principal_axes(self.root @ (np.eye(len(change)) + change) @ self.root.T)
        return axes * jnp.sqrt(jnp.maximum(variances, 0.0))


def _principal_axes(covariance: Array) -> tuple[Array, Array]:
    if len(covariance) == 1:
        return covariance[0], jnp.ones((1, 1))
    return jnp.linalg.eigh(covariance)


class _Variances(NamedTuple):
    """Every factor's blocks. A change is a vector laid out like theta, then an entry for any dispersion."""

    factors: list[list[_Block]]
    places: list[list[np.ndarray]]  # of each block's symmetric E in that vector

    @classmethod
    def of(cls, roots: Effects, sums: Sums) -> "_Variances":
        blocks = sums.structure.blocks
        row_variance = jnp.exp(-sums.log_weight)
        factors, places = [], []
        for root, sizes, at in zip(roots, blocks, effects.positions(blocks), strict=True):
            spans = [slice(*ends) for ends in pairwise(np.cumsum((0, *sizes)))]
            factors.append([_Block.of(root[span, span], row_variance, sums.rows) for span in spans])
            places.append([np.maximum(at, at.T)[span, span] for span in spans])
        return cls(factors, places)

    def roots(self, change: Array, root_of: Callable[[_Block, Array], Array]) -> Effects:
        return tuple(
            block_diag(*(root_of(block, change[at]) for block, at in zip(blocks, places, strict=True)))
            for blocks, places in zip(self.factors, self.places, strict=True)
        )

    def by_entry(self, of_block: Callable[[_Block, np.ndarray], Array]) -> Array:
        """A vector like theta, from a symmetric matrix for each block and its places."""
        entries = {}
        for blocks, places in zip(self.factors, self.places, strict=True):
            for block, at in zip(blocks, places, strict=True):
                matrix = of_block(block, at)
                for row, column in zip(*np.tril_indices(len(at)), strict=True):
                    entries[at[row, column]] = matrix[row, column]
        return jnp.stack([entries[place] for place in sorted(entries)])


class _Working(NamedTuple):
    """The linear model that approximates a fit around its modes."""

    model: Model  # the fit's own
    eta: Array
    extra: Array
    linear: Model  # with the working response and weights
    sums: Sums

    @classmethod
    def of(cls, model: Model, eta: Array, extra: Array) -> "_Working":
        likelihood = model.likelihood
        weights = likelihood.information(eta, extra, model.response)
        score = with_slope(lambda eta: likelihood.kernel(eta, extra, model.response), eta)[1]
        linear = model._replace(
            response=Response(jnp.where(weights > 0, eta + score / weights, 0.0), weights)
        )
        return cls(model, eta, extra, linear, Sums.of(linear))

    @property
    def least_change(self) -> Array:
        """Of the dispersion. A scale changes by a share of itself, and any other by an amount."""
        return -self.extra[-1] if self.model.likelihood.family.discrete else jnp.array(-0.9)

    def dispersed(self, change: Array) -> tuple[Sums, Array]:
        """The sums after a change in the dispersion, and the log determinant of W^-1 up to a constant."""
        likelihood, response = self.model.likelihood, self.model.response
        family = likelihood.family
        if family.dispersion is None:
            return self.sums, jnp.zeros(())
        copies = response.weights if family.frequency_weights else response.weights > 0
        if not family.discrete:
            log_weight = self.sums.log_weight - jnp.log1p(change)
            return self.sums._replace(log_weight=log_weight), -copies.sum() * log_weight
        weights = likelihood.information(self.eta, self.extra.at[-1].add(change), response)
        reweighted = self.linear._replace(response=self.linear.response._replace(weights=weights))
        sums = Sums.of(reweighted, self.sums.centre)
        return sums, -(copies * log(jnp.where(weights > 0, weights, 1.0))).sum()

    def eliminated(self, roots: Effects, change: Array) -> tuple[Array, Array]:
        """log det V, and M = [X y]' V^-1 [X y] in the basis."""
        sums, log_det_rows = self.dispersed(change)
        weight = jnp.exp(sums.log_weight)
        log_det, left, _ = sums.eliminated(tuple(root * jnp.sqrt(weight) for root in roots))
        return log_det + log_det_rows, left * weight


def of_maximum_likelihood(model: Model, x: Array, u: Effects) -> Adjustment:
    """For the estimate `x` and its standardised modes `u`, as in `Estimate`."""
    model = model.prepared()
    basis, structure, family = model.basis, model.structure, model.likelihood.family
    p = len(basis.columns)
    first_extra = len(x) - len(model.likelihood.extras)
    roots = effects.roots(x[p:first_extra], structure.blocks)
    eta = model.fixed(basis.project(basis.X @ x[:p])) + structure.Z(effects.times(roots, u))
    working = _Working.of(model, eta, x[first_extra:])
    variances = _Variances.of(roots, working.sums)
    on_boundary = variances.by_entry(lambda block, _: block.among_zeros)
    if family.dispersion is not None:
        on_boundary = jnp.append(on_boundary, x[-1] <= family.dispersion.lower)

    def inverse(left: Array) -> Array:
        return eliminate(left[:p, :p]).inverse() * ~basis.aliased

    def criterion(change: Array) -> tuple[Array, tuple[Array, Array, Array]]:
        """REML's determinants, with the one of M replaced by its tangent."""
        log_det, left = working.eliminated(variances.roots(change, _Block.nearby), change[-1])
        covariance = inverse(lax.stop_gradient(left))
        return log_det + (covariance * left[:p, :p]).sum(), (log_det, left, covariance)

    def gradient(change: Array) -> tuple[tuple[Array, Array, Array], tuple[Array, Array]]:
        slope, (log_det, left, covariance) = jax.grad(criterion, has_aux=True)(change)
        return (slope, log_det, left), (left, covariance)

    found = jacobian(gradient, jnp.zeros(len(on_boundary)), structure.dense)
    (curvature, log_det_slopes, left_slopes), (left, covariance) = found
    relative = covariance @ left_slopes[:, :p, :p]
    products = (relative[:, None] * relative.swapaxes(1, 2)).sum((2, 3))
    ridge = _RIDGE * (jnp.abs(diagonal(curvature)) + diagonal(products))
    spread = eliminate((products - curvature) / 2 + jnp.diag(ridge)).inverse()

    # REML's score is ML's plus `pull`, and ML's is zero unless a boundary stopped the search.
    pull = -(relative * np.eye(p)).sum((1, 2)) / 2
    residual = jnp.append(-covariance @ left[:p, p], 1.0)
    score = -(log_det_slopes + left_slopes @ residual @ residual) / 2
    step = spread @ (pull + jnp.where(on_boundary, score, 0.0))
    dispersion = jnp.maximum(step[-1], working.least_change) if family.dispersion else step[-1]
    corrected = inverse(working.eliminated(variances.roots(step, _Block.moved), dispersion)[1])

    def of_coefficients(matrices: Array) -> Array:
        return basis.transform.T @ matrices @ basis.transform

    # A variance that even REML holds at zero can err only upwards, so half of its uncertainty counts.
    held = variances.by_entry(lambda block, at: block.held(step[at]))
    share = jnp.where(jnp.pad(held, (0, len(step) - len(held))), np.sqrt(0.5), 1.0)
    slopes = of_coefficients(-relative @ covariance) * share[:, None, None]
    return Adjustment(of_coefficients(covariance), of_coefficients(corrected), slopes, spread)


def of_reml(model: Model, x: Array, covariance: Array) -> Adjustment:
    """A REML estimate `x` needs no correction. As in lmerTest, its `covariance` gives the spread."""
    sums, transform = Sums.of(model), model.basis.transform
    p = len(transform)

    def given(variances: Array) -> tuple[Array, Array]:
        relative, log_variance = sums.relative(variances)
        left = sums.eliminated(sums.roots(relative))[1][:p, :p] * jnp.exp(-log_variance)
        return left, left

    left_slopes, left = jacobian(given, x[p:], model.structure.dense)
    root = eliminate(left).inverse() @ transform
    found = transform.T @ root
    return Adjustment(found, found, -root.T @ left_slopes @ root, covariance[p:, p:])
