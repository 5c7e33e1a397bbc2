"""The curvature of the marginal log-likelihood. Stacks have a first axis that runs over the parameters."""

from collections.abc import Callable
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from .. import covariance
from ..numerics.control import PyTree, stored
from ..numerics.derivatives import partials
from ..numerics.linalg import diagonal
from ..numerics.newton import Objective, Point
from .effects import Effects, add, dot, pairing, times, transposed_times
from .laplace import Marginal, Rows, Warm
from .structure import Factored


def objective(marginal: Marginal) -> Objective:
    exact = by_differentiating if marginal.rules else by_contracting
    has_information = marginal.model.likelihood.family.exponential
    approximate = partial(average_information, marginal) if has_information else None
    return Objective(marginal.evaluate, partial(exact, marginal), approximate)


class _Linearised:
    """A point's parameters, and the linear maps between stacks of rows and of standardised effects."""

    def __init__(self, marginal: Marginal, point: Point) -> None:
        self.structure = marginal.model.random
        self.local = point.local
        self.u = point.warm.u
        self.columns = marginal.model.basis.columns
        _, self.chol, self.extra = marginal.split(point.x)
        self.sizes = len(self.columns), len(self.chol), len(self.extra)
        self.roots = marginal.roots(self.chol)
        self.root_slopes = marginal.roots(np.eye(len(self.chol)))  # dL, for each entry of chol

    def to_rows(self, stack: Effects) -> Array:
        """Z L u."""
        return jax.vmap(lambda u: self.structure.Z(times(self.roots, u)))(stack)

    def from_rows(self, stack: Array) -> Effects:
        """L' Z' r."""
        return jax.vmap(lambda rows: transposed_times(self.roots, self.structure.Zt(rows)))(stack)

    def rows_by_chol(self, u: Effects) -> Array:
        """Z dL u."""
        return jax.vmap(lambda slope: self.structure.Z(times(slope, u)))(self.root_slopes)

    def effects_by_chol(self, totals: Effects) -> Effects:
        """dL' r."""
        return jax.vmap(transposed_times, (0, None))(self.root_slopes, totals)

    def solve(self, factored: Factored, stack: Effects) -> Effects:
        return jax.vmap(self.structure.solve, (None, 0))(factored, stack)

    def in_all_parameters(self, stack: PyTree, part: int) -> PyTree:
        """A stack for chol (part 1) or the extra parameters (part 2), with zeros for the others."""
        around = sum(self.sizes[:part]), sum(self.sizes[part + 1 :])
        return jax.tree.map(lambda a: jnp.pad(a, (around, *[(0, 0)] * (a.ndim - 1))), stack)

    def mode_slopes(self, l2: Array, l1_extra: Array) -> tuple[Effects, Array]:
        """How the modes, and with them eta, move with each parameter."""
        direct = jnp.concatenate([self.columns, self.rows_by_chol(self.u), jnp.zeros_like(l1_extra)])
        right = self.from_rows(l2 * direct + self.in_all_parameters(l1_extra, 2))
        slopes = self.solve(
            self.local.observed(),
            add(right, self.in_all_parameters(self.effects_by_chol(self.local.scores), 1)),
        )
        return slopes, direct + self.to_rows(slopes)

    def map_directions(self, function: Callable[[PyTree], PyTree], stack: PyTree) -> PyTree:
        """A dense block's temporaries are too large to hold for every direction at once."""
        return lax.map(function, stack) if self.structure.dense else jax.vmap(function)(stack)


def average_information(marginal: Marginal, point: Point) -> tuple[Array, Warm]:
    """A positive approximation to the Hessian that needs no derivative of log det H."""
    at = _Linearised(marginal, point)
    likelihood = marginal.model.likelihood
    effects_by_chol = at.effects_by_chol(at.local.scores)
    moves = jax.vmap(lambda slope, v: at.structure.Z(add(times(slope, at.u), times(at.roots, v))))(
        at.root_slopes, effects_by_chol
    )
    shifts = likelihood.shifts(at.local.eta, at.extra, marginal.model.response)
    directions = jnp.concatenate([at.columns, moves / np.sqrt(2), shifts])
    weighted = directions * at.local.weights
    right = at.from_rows(weighted)
    solved = at.solve(at.local.factored, right)
    matrix = weighted @ directions.T - pairing(right, solved)

    is_sd = np.pad(covariance.identity(at.structure.blocks), at.sizes[::2]) > 0
    explained = at.in_all_parameters(jax.vmap(dot, (0, None))(effects_by_chol, at.u), 1)
    # The same solves give the modes' slopes, once the variances' directions get their factor back.
    is_variance = np.repeat([False, True, False], at.sizes)
    is_variance[marginal.model.layout.family] = True
    scale = np.where(is_variance, -np.sqrt(2), -1.0)[:, None, None]
    slopes = add(tuple(scale * part for part in solved), at.in_all_parameters(effects_by_chol, 1))
    return _scoring(matrix, point, explained, is_sd), point.warm._replace(slopes=slopes)


def _scoring(matrix: Array, point: Point, explained: Array, is_sd: np.ndarray) -> Array:
    """Adjust the average information so that each standard deviation takes a scoring step in its variance.

    That step is exact in a balanced design, however poor the start. A variance's gradient is the squares
    that it expects less those `explained`, and their ratio root_slopes average information into expected.
    """
    x = point.x
    gradient = point.gradient
    current = diagonal(matrix)
    expected = current * jnp.clip(1 + gradient / explained, 0.1, 100)
    ratio = jnp.sqrt(jnp.maximum(1 - 2 * gradient / (expected * x), 0.04))
    wanted = jnp.maximum(expected * (1 + ratio) / 2, gradient / (0.8 * x))
    wanted = jnp.where(is_sd & (wanted > 0) & (current > 0), wanted, current)
    shrink = jnp.sqrt(jnp.where(wanted < current, wanted / current, 1.0))
    return matrix * shrink * shrink[:, None] + np.eye(len(x)) * jnp.maximum(wanted - current, 0)


def by_contracting(marginal: Marginal, point: Point) -> tuple[Array, Warm]:
    """The exact Hessian of the Laplace approximation, from its local pieces."""
    at = _Linearised(marginal, point)
    local = point.local
    p, n_chol, m = at.sizes
    pulled = at.structure.Z(times(at.roots, local.multiplier))

    def share(rows: tuple[Rows, Rows], k: int) -> Array:
        """The k-th derivative in eta of each row's share, with the leverage and multiplier held."""
        return local.leverage * rows[1][k] + pulled * rows[0][k + 1] - rows[0][k]

    def by_extra(extra: Array) -> Array:
        return partials(lambda extra: share(marginal.rows(local.eta, extra, 0), 0).sum(), extra)

    rows = marginal.rows(local.eta, at.extra, 2)
    mixed = partials(lambda extra: marginal.rows(local.eta, extra, 1), at.extra)
    l2 = stored(rows[0][2])
    w1 = stored(rows[1][1])
    bend = stored(share(rows, 2))
    slopes, eta_slopes = at.mode_slopes(l2, mixed[0][1])
    score_slopes = l2 * eta_slopes + at.in_all_parameters(mixed[0][1], 2)
    weight_slopes = w1 * eta_slopes + at.in_all_parameters(mixed[1][0], 2)

    by_chol = at.rows_by_chol(local.multiplier) @ score_slopes.T + pairing(
        at.effects_by_chol(local.residual), slopes
    )
    border = jnp.concatenate([jnp.zeros((p, len(point.x))), by_chol, share(mixed, 1) @ eta_slopes.T])
    matrix = (eta_slopes * bend) @ eta_slopes.T + pairing(slopes, slopes) + border + border.T
    if m:
        matrix += jnp.pad(partials(by_extra, at.extra), (p + n_chol, 0))

    def half_log_det(chol: Array, gram: Array) -> Array:
        return at.structure.factor(marginal.roots(chol), gram)[0] / 2

    directions = np.eye(len(point.x))[:, p : p + n_chol], jax.vmap(at.structure.gram)(weight_slopes)
    product = jax.linearize(jax.grad(half_log_det, (0, 1)), at.chol, local.gram)[1]
    of_log_det = pairing(directions, at.map_directions(lambda direction: product(*direction), directions))
    return matrix + of_log_det, point.warm._replace(slopes=slopes)


def by_differentiating(marginal: Marginal, point: Point) -> tuple[Array, Warm]:
    """The exact Hessian with any quadrature rules, as the derivative of the gradient."""
    at = _Linearised(marginal, point)
    eta = point.local.eta
    l1_extra = partials(lambda extra: marginal.rows(eta, extra, 0)[0][1], at.extra)
    slopes, _ = at.mode_slopes(marginal.rows(eta, at.extra, 1)[0][2], l1_extra)

    def column(direction: tuple[Array, Effects]) -> Array:
        return jax.jvp(lambda x, u: marginal.at_modes(x, u)[1], (point.x, at.u), direction)[1]

    # One at a time: every direction's moments at once fall out of the cache at each node.
    matrix = lax.map(column, (jnp.eye(len(point.x)), slopes))
    return (matrix + matrix.T) / 2, point.warm._replace(slopes=slopes)
