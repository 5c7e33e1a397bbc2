"""How far a mixed model's standard errors can be trusted when its variances rest on few groups.

Around the fit, a working linear model has the covariance V = W^-1 + Z S Z', which is linear in the entries v
of S and in any dispersion. The coefficients then have the covariance C = (X'V^-1X)^-1. Maximum likelihood
shrinks v, so one scoring step takes it to about REML's estimate. The slopes of C in v, with the uncertainty
of v, give Satterthwaite's degrees of freedom. docs/methods.md has the algebra.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from ..covariance import roots as roots_of
from ..families import SCALE, Extra, Response
from ..numerics.derivatives import with_slope
from ..numerics.elementary import log
from ..numerics.linalg import diagonal, eliminate
from ..numerics.transforms import Values
from . import effects
from .effects import Effects
from .linear import COSTLY, Sums, jacobian
from .model import Model
from .variances import Block, Variances

_RIDGE = 1e-8  # keeps the information invertible where the data cannot identify some variance
_LEAST_SCALE = 0.1  # the share of a scale parameter that the step must leave


class Adjustment(NamedTuple):
    """For p coefficients and k variance parameters."""

    covariance: Array  # (p, p): C at the estimates
    corrected: Array  # (p, p): C after the step towards REML
    anchor: Array  # (p, p): C where its slopes were taken
    slopes: Array  # (k, p, p): in the variance parameters
    spread: Array  # (k, k): the covariance of those parameters

    def of(self, L: Values) -> "Adjustment":
        """That of the combinations `L @ coefficients`."""
        covariance, corrected, anchor, slopes = (L @ matrices @ L.T for matrices in self[:4])
        return Adjustment(covariance, corrected, anchor, slopes, self.spread)

    def take(self, members: np.ndarray) -> "Adjustment":
        """Some members of a batch's."""
        return Adjustment(*(part[members] for part in self))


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
        if likelihood.quadratic:  # it is its own, and members that share their weights share most sums
            sums = Sums.of(model)
            return cls(
                model,
                eta,
                extra,
                model,
                sums._replace(log_weight=sums.log_weight - extra[likelihood.position(SCALE)]),
            )
        weights = likelihood.information(eta, extra, model.response)
        score = with_slope(lambda eta: likelihood.kernel(eta, extra, model.response), eta)[1]
        response = jnp.where(weights > 0, eta + score / weights, 0.0)
        linear = model._replace(response=Response(response, weights))
        return cls(model, eta, extra, linear, Sums.of(linear))

    @property
    def dispersion(self) -> Extra | None:
        """The family's parameter that sets the weights. Those of a user's family are taken as known."""
        family = self.model.likelihood.family
        return family.extras[0] if family.exponential and family.extras else None

    @property
    def room_below(self) -> Array:
        """How far the dispersion lies above its bound."""
        assert self.dispersion is not None
        return self.extra[self.model.likelihood.position(self.dispersion.key)] - self.dispersion.lower

    def bounded(self, change: Array) -> Array:
        """A change in the dispersion, kept in its range. A scale changes by a share of itself."""
        least = _LEAST_SCALE - 1 if self.model.likelihood.family.has_scale else -self.room_below
        return jnp.maximum(change, least)

    def dispersed(self, change: Array) -> tuple[Sums, Array]:
        """The sums after a change in the dispersion, and the log determinant of W^-1 up to a constant."""
        likelihood = self.model.likelihood
        response = self.model.response
        family = likelihood.family
        if self.dispersion is None:
            return self.sums, jnp.zeros(())
        copies = response.weights if family.frequency_weights else response.weights > 0
        if family.has_scale:
            log_weight = self.sums.log_weight - jnp.log1p(change)
            return self.sums._replace(log_weight=log_weight), -copies.sum() * log_weight
        weights = likelihood.information(self.eta, self.extra.at[likelihood.of_family].add(change), response)
        reweighted = self.linear._replace(response=self.linear.response._replace(weights=weights))
        sums = Sums.of(reweighted, self.sums.centre)
        return sums, -(copies * log(jnp.where(weights > 0, weights, 1.0))).sum()

    def eliminated(self, roots: Effects, change: Array) -> tuple[Array, Array]:
        """log det V, and M = [X y]' V^-1 [X y] in the basis. `change` is that of the dispersion."""
        sums, log_det_rows = self.dispersed(change)
        weight = jnp.exp(sums.log_weight)
        log_det, left, _ = sums.eliminated(tuple(root * jnp.sqrt(weight) for root in roots))
        return log_det + log_det_rows, left * weight

    def solved(self, left: Array) -> tuple[Array, Array]:
        """From M: C, and the weights r of [X y] that give the residuals. Both count as constants."""
        left = lax.stop_gradient(left)
        covariance = eliminate(left[:-1, :-1]).inverse() * ~self.model.basis.aliased
        return covariance, jnp.append(-covariance @ left[:-1, -1], 1.0)


def of_working_model(model: Model, x: Array, u: Effects) -> Adjustment:
    """For the estimate `x` and its standardised modes `u`, as in `Estimate`."""
    model = model.prepared()
    basis = model.basis
    coef, chol, extra = model.layout.split(x)
    roots = roots_of(chol, model.random.blocks)
    eta = model.fixed(basis.project(basis.X @ coef)) + model.random.Z(effects.times(roots, u))
    working = _Working.of(model, eta, extra)
    variances = Variances.of(roots, working.sums)
    no_change = jnp.zeros(len(chol) + (working.dispersion is not None))

    covariance, false_score = _at_estimates(working, variances, no_change)
    anchor, relative_slopes, score, information, spread = _at_anchor(working, variances, no_change)
    # Applying the information between its inverses leaves what the data cannot identify where it is.
    step = spread @ (information @ (spread @ (score - false_score)))
    change = working.bounded(step[-1]) if working.dispersion else step[-1]
    corrected = working.solved(working.eliminated(variances.roots(Block.stepped, step), change)[1])[0]

    # A variance that even REML holds at zero can err only upwards, so half of its uncertainty counts.
    held = variances.entries(Block.held, step)
    share = jnp.where(jnp.pad(held, (0, len(step) - len(held))), np.sqrt(0.5), 1.0)
    slopes = relative_slopes @ anchor * share[:, None, None]
    return Adjustment(covariance, corrected, anchor, slopes, spread).of(basis.transform.T)


def _at_estimates(working: _Working, variances: Variances, no_change: Array) -> tuple[Array, Array]:
    """C, and the working model's score where the true one is zero, which is the approximation's error."""
    likelihood = working.model.likelihood

    def loglik(change: Array) -> tuple[Array, Array]:
        log_det, left = working.eliminated(variances.roots(Block.near_estimate, change), change[-1])
        covariance, residual = working.solved(left)
        return -(log_det + residual @ left @ residual) / 2, covariance

    if likelihood.quadratic:
        return loglik(no_change)[1], no_change
    score, covariance = jax.grad(loglik, has_aux=True)(no_change)
    interior = variances.entries(Block.interior, no_change)
    if working.dispersion is not None:
        interior = jnp.append(interior, working.room_below > 0)
    return covariance, jnp.where(interior, score, 0.0)


def _at_anchor(working: _Working, variances: Variances, no_change: Array) -> tuple[Array, ...]:
    """C and its slopes times its inverse; then REML's score, its expected information, and that inverted."""

    def determinants(change: Array) -> tuple[Array, tuple[Array, ...]]:
        """REML's, with that of X'V^-1X replaced by its tangent."""
        log_det, left = working.eliminated(variances.roots(Block.near_anchor, change), change[-1])
        covariance, residual = working.solved(left)
        return log_det + (covariance * left[:-1, :-1]).sum(), (left, covariance, residual)

    def gradient(change: Array) -> tuple[tuple[Array, Array], tuple[Array, ...]]:
        slope, (left, covariance, residual) = jax.grad(determinants, has_aux=True)(change)
        return (slope, left), (slope, covariance, residual)

    structure = working.model.random
    found = jacobian(gradient, no_change, structure.dense and structure.width >= COSTLY)
    (curvature, left_slopes), (slope, covariance, residual) = found
    relative = -covariance @ left_slopes[:, :-1, :-1]
    products = (relative[:, None] * relative.swapaxes(1, 2)).sum((2, 3))
    information = (products - curvature) / 2
    ridge = _RIDGE * (jnp.abs(diagonal(curvature)) + diagonal(products))
    score = -(slope + left_slopes @ residual @ residual) / 2
    return covariance, relative, score, information, eliminate(information + jnp.diag(ridge)).inverse()


def of_reml(model: Model, x: Array, covariance: Array) -> Adjustment:
    """A REML estimate `x` needs no correction. As in lmerTest, its `covariance` gives the spread."""
    sums = Sums.of(model)
    transform = model.basis.transform
    p = len(transform)

    def given(variances: Array) -> tuple[Array, Array]:
        relative, log_variance = sums.relative(variances)
        left = sums.eliminated(sums.roots(relative))[1][:p, :p] * jnp.exp(-log_variance)
        return left, left

    left_slopes, left = jacobian(given, x[p:], model.random.dense)
    root = eliminate(left).inverse() @ transform
    found = transform.T @ root
    return Adjustment(found, found, found, -root.T @ left_slopes @ root, covariance[p:, p:])
