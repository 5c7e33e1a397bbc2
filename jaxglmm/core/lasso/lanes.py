"""The penalised problems of a block of lanes, and their optimality conditions."""

from functools import reduce
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from ...families import Likelihood, Response
from ...numerics.derivatives import derivatives, with_slope

AnyArray = Any  # NumPy on the host, and JAX inside a kernel
UNROLLED = 64  # the longest sum that is written out term by term


def product(left: Array, right: Array, transpose: bool = False) -> Array:
    """A matrix, or a stack of one a lane, times a column a lane. It runs in `left`'s precision."""
    matrix = "ba" if transpose else "ab"
    narrow = right.astype(left.dtype)
    # A GPU does not lower the precision of a matrix-vector product, and asking a CPU for more slows it down.
    if left.ndim == 3:
        result = jnp.einsum(f"l{matrix},bl->al", left, narrow)
    elif right.shape[1] == 1:
        result = jnp.einsum(f"{matrix},b->a", left, narrow[:, 0])[:, None]
    else:
        result = jnp.einsum(f"{matrix},bl->al", left, narrow, precision=lax.Precision.HIGHEST)
    return result.astype(right.dtype)


def across(operation: "jnp.BinaryUfunc", values: Array) -> Array:
    """Each lane's sum or maximum. Left to itself, XLA fuses such a reduction into scalar code."""
    values = lax.optimization_barrier(values)
    if len(values) > UNROLLED or values.shape[1] == 1:
        return operation.reduce(values)
    return lax.optimization_barrier(reduce(operation, list(values)))


def unit_extras(likelihood: Likelihood) -> Array:
    """A Gaussian's dispersion at 1. The other families have no extra parameter."""
    return jnp.zeros(len(likelihood.extras))


class LanePoint(NamedTuple):
    """Coefficients with the loss and its gradient there, the penalty left out."""

    coef: Array
    gradient: Array
    loss: Array


class Lanes(NamedTuple):
    """Each lane minimises its mean negative log-likelihood + lambda * sum(l1 |b| + l2 b^2 / 2).

    `columns` is (p, n), or (lanes, p, n), with ones first. A lane standardises through its penalties, so
    lanes can share the columns. Outcomes and offsets are (n, 1) or (n, lanes), and weights sum to 1.
    """

    likelihood: Likelihood
    columns: AnyArray
    response: Response
    offset: AnyArray | None
    mean: AnyArray  # of each column on the lane's rows; 0 for the intercept
    precision: AnyArray  # one over the column's SD; 0 keeps it out of the lane's model
    l1: AnyArray
    l2: AnyArray
    rows: AnyArray | None = None  # the columns transposed, which speeds up products with many lanes

    def prepared(self) -> "Lanes":
        return self._replace(response=self.likelihood.family.prepare(self.response))

    def predictor(self, coef: Array) -> Array:
        """Each row's eta, (n, lanes)."""
        # The intercept can dwarf the rest, so it never passes through a float32 product.
        slopes = jnp.where(jnp.arange(len(coef))[:, None] > 0, coef, 0.0)
        if self.rows is None:
            eta = product(self.columns, slopes, transpose=True)
        else:
            eta = product(self.rows, slopes)
        return eta + (coef[0] if self.offset is None else coef[0] + self.offset)

    def evaluate(self, coef: Array) -> LanePoint:
        losses, slopes = with_slope(self._losses, self.predictor(coef))
        return LanePoint(coef, product(self.columns, slopes), across(jnp.add, losses))

    def curvature(self, coef: Array) -> Array:
        """Each row's second derivative, kept positive by a share of its expectation if it need not be."""
        likelihood = self.likelihood
        eta = self.predictor(coef)
        observed = derivatives(self._losses, eta, 2)[2]
        if likelihood.family.is_concave_under(likelihood.link):
            return observed
        return jnp.fmax(observed, likelihood.information(eta, unit_extras(likelihood), self.response) / 10)

    def objective(self, point: LanePoint, strength: Array) -> Array:
        """The loss plus the penalty, at lambda = `strength`."""
        size = jnp.abs(point.coef)
        return point.loss + strength * across(jnp.add, size * (self.l1 + self.l2 * size / 2))

    def centred(self, gradient: Array) -> Array:
        """The gradient as if the columns were centred on the lane's own rows."""
        return gradient - self.mean * gradient[0]

    def violations(self, point: LanePoint, strength: Array) -> Array:
        """How far each standardised coefficient is from the Karush-Kuhn-Tucker conditions."""
        smooth = self.centred(point.gradient) + strength * self.l2 * point.coef
        bound = strength * self.l1
        active = jnp.abs(smooth + bound * jnp.sign(point.coef))
        return jnp.where(point.coef != 0, active, jnp.abs(smooth) - bound) * self.precision

    def _losses(self, eta: Array) -> Array:
        if self.likelihood.canonical and self.likelihood.family.takes_trials:
            # The logit needs none of the family's guards, which would take a logarithm in every slope.
            y = self.response.y
            log_p, log_q = self.likelihood.link.log_of_probs(eta)
            return -self.response.weights * (y * log_p + (1 - y) * log_q)
        return -self.likelihood.kernel(eta, unit_extras(self.likelihood), self.response)


def inspect(lanes: Lanes, coef: Array, strengths: Array) -> tuple[LanePoint, Array]:
    """The points (points, p, lanes) at these lambdas, with their violations."""
    points = jax.vmap(lanes.prepared().evaluate)(coef)
    return points, jax.vmap(lanes.violations)(points, strengths)
