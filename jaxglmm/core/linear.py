"""Linear mixed models, by maximum likelihood or REML.

The weights are constant, so one pass over the rows gives sums that decide the likelihood. With L relative to
the residual SD, eliminating the effects from them leaves M = [X y]' V^-1 [X y]. The coefficients and the
residual variance follow from M, and only L is searched for.
"""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.scipy.linalg import cho_solve, solve_triangular

from .. import covariance
from ..numerics.control import PyTree
from ..numerics.elementary import LOG_2PI
from ..numerics.linalg import added, diagonal, eliminate
from ..numerics.newton import Limits, Objective, Optimum, Point, minimize
from . import modes
from .effects import Effects, dot, pairing, times, transposed_times
from .model import Estimate, Model, from_coordinates
from .structure import Factored, Structure

TOLERANCE = 1e-9
_RUNAWAY = 1e7  # a standard deviation, relative to the residual's, at which the latter has vanished
COSTLY = 256  # columns in a dense block, from which exact Hessians are worth saving


class Sums(NamedTuple):
    """The columns are the basis and then the response, less its least-squares fit. Weights average 1."""

    structure: Structure
    weights: Array
    gram: Array
    totals: Effects  # Z'W of each column
    squares: Array
    centre: Array  # the least-squares coordinates
    log_weight: Array  # of the mean of the model's own weights
    rows: Array
    rank: Array

    @classmethod
    def of(cls, model: Model, centre: Array | None = None) -> "Sums":
        """Coordinates near the least-squares ones serve as well, and may be given as `centre`."""
        basis = model.basis
        weights = model.response.weights
        rows = (weights > 0).sum().astype(float)
        spare = jnp.diag(basis.aliased)
        mean = weights.sum() / rows
        weights = weights / mean
        y = model.response.y - (0.0 if model.offset is None else model.offset)
        if centre is None:
            centre = eliminate(basis.gram(weights) + spare).inverse() @ (basis.columns @ (weights * y))
        columns = jnp.vstack([basis.columns, y - centre @ basis.columns])
        weighted = columns * weights
        structure = model.random
        return cls(
            structure,
            weights,
            structure.gram(weights),
            jax.vmap(structure.Zt)(weighted),
            weighted @ columns.T + jnp.pad(spare, (0, 1)),
            centre,
            jnp.log(mean),
            rows,
            (~basis.aliased).sum(),
        )

    def roots(self, relative: Array) -> Effects:
        """Each factor's L, from its entries."""
        return covariance.roots(relative, self.structure.blocks)

    def eliminated(
        self, roots: Effects, given_factors: Factored = None, whole: bool = True
    ) -> tuple[Array, Array, Factored]:
        """log det H, M, and H factored. Given that as `given_factors`, each factor's log det is taken alone.

        Unless `whole`, M's derivatives may be right only along the residual, which is all that ML needs.
        """
        structure = self.structure
        if given_factors is None:
            log_det, factored = structure.factor(roots, self.gram)
        else:
            alone = zip(structure.factors, roots, strict=True)
            log_det = added(f.factor((root,), f.gram(self.weights))[0] for f, root in alone)
            factored = given_factors
        right = jax.vmap(lambda totals: transposed_times(roots, totals))(self.totals)
        if not structure.dense:
            whitened = jax.vmap(partial(structure.head.whiten, factored))(right)
            return log_det, self.squares - pairing(whitened, whitened), factored
        solve = partial(modes.solve, structure, roots, self.weights, factored)
        left = self.squares - pairing(jax.vmap(solve)(right), right)
        if whole:
            return log_det, left, factored
        # Each column's derivative costs passes over the rows, so let the last carry those of M v.
        left = lax.stop_gradient(left)
        v = jnp.append(-jnp.linalg.solve(left[:-1, :-1], left[:-1, -1]), 1.0)
        u = solve(tuple(jnp.tensordot(v, part, 1) for part in right))
        product = -jax.vmap(dot, (0, None))(right, u)
        change = product - lax.stop_gradient(product)
        last = jnp.eye(len(v))[-1]
        border = jnp.outer(last, change - v @ change / 2 * last)
        return log_det, left + border + border.T, factored

    def relative(self, variances: Array) -> tuple[Array, Array]:
        """From chol and the log dispersion: L's entries, and the log residual variance at weight 1."""
        chol, (log_dispersion,) = jnp.split(variances, [len(covariance.identity(self.structure.blocks))])
        log_variance = log_dispersion - self.log_weight
        return chol * jnp.exp(-log_variance / 2), log_variance


class _Given(NamedTuple):
    """What follows from L."""

    shift: Array  # of the coordinates from `Sums.centre`
    log_variance: Array


def fit(model: Model, start: Array | None = None, *, reml: bool = False) -> Estimate:
    """`start` is like `Estimate.x`, with NaN for the default."""
    sums = Sums.of(model)
    p = len(model.basis.columns)
    relative = _by_moments(sums)
    if start is not None:
        given = sums.relative(start[p:])[0]
        relative = jnp.where(jnp.isnan(given), relative, given)
    ones = jnp.ones_like(relative)
    slopes = _Given(jnp.zeros((len(ones), p)), 0 * ones)
    limits = Limits(-_RUNAWAY * ones, _RUNAWAY * ones, ones)
    return _report(model, sums, minimize(_profiled(sums, reml), relative, slopes, limits, TOLERANCE), reml)


def _criterion(
    relative: Array, sums: Sums, reml: bool, given_factors: Factored = None
) -> tuple[Array, PyTree]:
    """Minus the profile log-likelihood, to a constant; what is profiled out, M's root, and H factored."""
    log_det, left, factored = sums.eliminated(sums.roots(relative), given_factors, reml)
    spare = sums.rows - reml * sums.rank
    root = lax.linalg.cholesky(left, symmetrize_input=False)
    logs = 2 * jnp.log(diagonal(root))
    shift = solve_triangular(root[:-1, :-1], root[-1, :-1], trans=1, lower=True)
    value = (log_det + spare * logs[-1] + (logs[:-1].sum() if reml else 0.0)) / 2
    return value, (_Given(shift, logs[-1] - jnp.log(spare)), root, factored)


def _profiled(sums: Sums, reml: bool) -> Objective:
    """In L alone. A Hessian leaves the slopes of `_Given` as the point's `warm`."""
    dense = sums.structure.dense

    def first(
        relative: Array, given_factors: Factored = None
    ) -> tuple[tuple[Array, _Given], tuple[Point, PyTree]]:
        found, gradient = jax.value_and_grad(_criterion, has_aux=True)(relative, sums, reml, given_factors)
        value, (given, root, factored) = found
        noise = 1e-14 * sums.rows * sums.squares[-1, -1] / root[-1, -1] ** 2
        return (gradient, given), (Point(relative, value, gradient, noise=noise), factored)

    def second(relative: Array, given_factors: Factored = None) -> tuple[tuple[Array, _Given], Point]:
        (matrix, slopes), (point, _) = jacobian(partial(first, given_factors=given_factors), relative, dense)
        return ((matrix + matrix.T) / 2, slopes), point

    costly = dense and sums.structure.width >= COSTLY

    def evaluate(relative: Array, warm: _Given) -> Point:
        point, local = first(relative)[1] if costly else second(relative)[::-1]
        return point._replace(warm=warm, local=local)

    if costly:
        return Objective(evaluate, lambda at: second(at.x)[0], lambda at: second(at.x, at.local)[0])
    return Objective(evaluate, lambda at: at.local)


def _report(model: Model, sums: Sums, optimum: Optimum, reml: bool) -> Estimate:
    basis = model.basis
    structure = sums.structure
    spare = sums.rows - reml * sums.rank
    value, (given, root, factored) = _criterion(optimum.x, sums, reml)

    # The penalised sum of squares again, from the rows: M loses digits to a large variance.
    roots = covariance.roots(optimum.x, structure.blocks)
    coordinates = sums.centre + given.shift
    totals = tuple(part[-1] - jnp.tensordot(given.shift, part[:-1], 1) for part in sums.totals)
    u = structure.solve(factored, transposed_times(roots, totals))
    residuals = model.response.y - model.fixed(coordinates) - structure.Z(times(roots, u))
    squares = sums.weights @ residuals**2 + dot(u, u)
    log_variance = jnp.log(squares / spare)
    sd = jnp.sqrt(squares / spare)
    x = jnp.concatenate([coordinates, sd * optimum.x, log_variance[None] + sums.log_weight])

    # Given L, the coefficients and the residual variance are independent. L's own error moves them all.
    slopes = optimum.warm
    k = len(optimum.x)
    by_variance = jnp.concatenate([0 * coordinates, sd * optimum.x / 2, jnp.ones(1)])
    by_relative = jnp.hstack([slopes.shift * (not reml), sd * jnp.eye(k), jnp.zeros((k, 1))])
    by_relative += jnp.outer(slopes.log_variance, by_variance)
    conditional = sd**2 * cho_solve((root[:-1, :-1], True), jnp.diag(1.0 - basis.aliased))
    joint = by_relative.T @ optimum.covariance @ by_relative + jnp.pad(conditional, (0, k + 1))
    x, joint, looseness = from_coordinates(basis, x, joint + 2 / spare * jnp.outer(by_variance, by_variance))

    log_weights = jnp.log(jnp.where(sums.weights > 0, sums.weights, 1.0)).sum()
    loglik = (log_weights - spare * (1 + LOG_2PI + log_variance - 2 * jnp.log(root[-1, -1]))) / 2 - value
    if reml:  # which integrates over the coefficients on X's own scale
        loglik += jnp.log(diagonal(basis.transform) + basis.aliased).sum()
    # Less than this is rounding error: the residual variance is zero, and the likelihood has no maximum.
    least = 1e-13 * sums.squares[-1, -1] + 1e-26 * sums.weights @ model.response.y**2
    converged = optimum.converged & (squares > least)
    unit = jnp.sqrt(sums.squares[-1, -1] / sums.rows)
    u = tuple(part / sd for part in u)
    return Estimate(x, joint, loglik, converged, basis.aliased, looseness, optimum.evaluations, u, unit)


def jacobian(function: Callable[[Array], PyTree], x: Array, dense: bool) -> tuple[PyTree, PyTree]:
    """The first result's slopes, directions first, and the second result."""
    _, linear, rest = jax.linearize(function, x, has_aux=True)
    directions = jnp.eye(len(x))
    # A dense block's temporaries are too large to hold for every direction at once.
    return lax.map(linear, directions) if dense else jax.vmap(linear)(directions), rest


def _by_moments(sums: Sums) -> Array:
    """A start for L from each effect's analysis of variance, as if it were the only one."""
    structure = sums.structure
    total = sums.squares[-1, -1]
    widths = [sum(blocks) for blocks in structure.blocks]
    ones = np.split(np.eye(sum(widths))[..., None], np.cumsum(widths)[:-1], 1)
    ones = tuple(
        jnp.broadcast_to(one, (*one.shape[:2], n)) for one, n in zip(ones, structure.levels, strict=True)
    )
    products = jax.vmap(lambda one: structure.Zt(sums.weights * structure.Z(one)))(ones)
    parts = []
    for one, product, totals in zip(ones, products, sums.totals, strict=True):
        size = (one * product).sum(0)
        seen = size > 1e-12
        parts.append(jnp.stack([jnp.where(seen, totals[-1] ** 2 / size, 0.0), seen, size]).sum(-1))
    explained, levels, _ = parts[0].sum(1)
    variance = jnp.maximum(total - explained, 0.02 * total) / jnp.maximum(sums.rows - levels, sums.rows / 4)
    sds = [jnp.sqrt(jnp.maximum(e / variance - count, 0.2 * count) / size) for e, count, size in parts]
    return jnp.concatenate(
        [jnp.diag(sd)[at >= 0] for sd, at in zip(sds, covariance.positions(structure.blocks), strict=True)]
    )


def objective(model: Model, restricted: Array) -> Objective:
    """Minus the log-likelihood, to a constant, in all the coordinates; REML's where `restricted` is 1."""
    sums = Sums.of(model)
    p = len(model.basis.columns)

    def value(coordinates: Array, variances: Array) -> tuple[Array, Array]:
        relative, log_variance = sums.relative(variances)
        log_det, left, _ = sums.eliminated(sums.roots(relative))
        residual = jnp.append(sums.centre - coordinates, 1.0)
        scaled = left * jnp.exp(-log_variance)
        penalty = jnp.linalg.slogdet(left[:p, :p])[1] - sums.rank * log_variance
        total = log_det + residual @ scaled @ residual + sums.rows * log_variance + restricted * penalty
        return total / 2, scaled[:p, :p]

    def evaluate(x: Array, _: None) -> Point:
        (total, block), gradient = jax.value_and_grad(lambda x: value(x[:p], x[p:]), has_aux=True)(x)
        noise = 1e-14 * sums.squares[p, p] * jnp.exp(sums.log_weight - x[model.layout.scale])
        return Point(x, total, gradient, local=block, noise=noise)

    def hessian(point: Point) -> tuple[Array, None]:
        def gradient(variances: Array) -> tuple[Array, None]:
            return jnp.concatenate(jax.grad(value, (0, 1), has_aux=True)(point.x[:p], variances)[0]), None

        border, _ = jacobian(gradient, point.x[p:], model.random.dense)
        return jnp.vstack([jnp.hstack([point.local, border[:, :p].T]), border]), None

    return Objective(evaluate, hessian)
