"""The marginal log-likelihood of a mixed model: its value, gradient and Hessians.

The objective is -sum(l) + |u|^2 / 2 + log det(H) / 2 at the modes u, with H = I + L'Z'WZL. Adding the
modes' condition with a multiplier makes it stationary in u. Autodiff then supplies only local pieces (each
row's derivatives, and those of log det H), and this file contracts them. docs/methods.md has the algebra.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from ..numerics.control import stored
from ..numerics.derivatives import derivatives, partials
from ..numerics.linalg import diagonal
from ..numerics.newton import Objective, Point
from ..numerics.rules import Rule
from . import effects, modes
from .effects import Effects, add, dot, times, transposed_times
from .model import Model
from .quadrature import Expansion, integrate

Rows = tuple[Array, ...]


class Warm(NamedTuple):
    """The modes at `x`, and their slopes in each parameter (on a first axis)."""

    x: Array
    u: Effects
    slopes: Effects

    def change(self, x: Array) -> Effects:
        return tuple(((x - self.x)[:, None, None] * slope).sum(0) for slope in self.slopes)


class Local(NamedTuple):
    """What the Hessians reuse from the gradient."""

    eta: Array
    weights: Array
    gram: Array
    factored: Any
    exact: Any  # H with observed curvature, if that differs from `factored`
    scores: Effects  # Z' l'
    leverage: Array  # the objective's slope in each row's weight
    multiplier: Effects
    residual: Effects  # Z' of the objective's slope in eta
    gain: Any  # what quadrature adds to each level's log-likelihood


@dataclass(frozen=True)
class Marginal:
    """With `rules`, quadrature corrects the approximation on that many factors, from the finest."""

    model: Model
    expected: bool = False
    concave: bool = True
    rules: tuple[Rule, ...] = ()

    def objective(self) -> Objective:
        return Objective(
            self.evaluate, self.plain_hessian if self.rules else self.hessian, self.average_information
        )

    def cold(self, x: Array) -> Warm:
        structure = self.model.structure
        u = tuple(
            jnp.zeros((sum(b), levels)) for b, levels in zip(structure.blocks, structure.levels, strict=True)
        )
        return Warm(x, u, tuple(jnp.zeros((len(x), *part.shape)) for part in u))

    def split(self, x: Array) -> tuple[Array, Array, Array]:
        """The coordinates, theta and the extra parameters."""
        p, end = len(self.model.basis.columns), len(x) - len(self.model.likelihood.extras)
        return x[:p], x[p:end], x[end:]

    def roots(self, theta: Any) -> Effects:
        return effects.roots(theta, self.model.structure.blocks)

    def rows(self, eta: Array, extra: Array, order: int) -> tuple[Rows, Rows]:
        """Each row's log-density with `order` + 1 derivatives or more, and its weight with `order`."""
        likelihood, response = self.model.likelihood, self.model.response
        density = derivatives(
            lambda eta: likelihood.varying(eta, extra, response), eta, order + 2 - self.expected
        )
        if self.expected:
            return density, derivatives(lambda eta: likelihood.information(eta, extra, response), eta, order)
        return density, tuple(-part for part in density[2:])

    def evaluate(self, x: Array, warm: Warm) -> Point:
        model, (coordinates, theta, extra) = self.model, self.split(x)
        u, found = warm.u, jnp.array(True)
        if not model.likelihood.quadratic:

            def kernel(eta: Array) -> Array:
                return model.likelihood.kernel(eta, extra, model.response)

            fixed, guess = model.fixed(coordinates), warm.change(x)
            u, found = modes.find(model.structure, self.roots(theta), kernel, fixed, u, guess, self.concave)
        value, gradient, u, local = self.at_modes(x, u)
        return Point(x, jnp.where(found, value, jnp.nan), gradient, Warm(x, u, warm.slopes), local)

    def at_modes(self, x: Array, u: Effects) -> tuple[Array, Array, Effects, Local]:
        """The value, its gradient, the modes, and the pieces of all three."""
        model, structure, (coordinates, theta, extra) = self.model, self.model.structure, self.split(x)
        roots = self.roots(theta)
        eta = model.fixed(coordinates) + structure.Z(times(roots, u))
        (l0, l1, l2, *_), (w0, w1) = self.rows(eta, extra, 1)
        gram, to_rows = jax.vjp(structure.gram, w0)

        def from_h(theta: Array, gram: Array) -> tuple[tuple[Array, Any], Any]:
            log_det, factored = structure.factor(self.roots(theta), gram)
            loadings = (
                structure.loadings(self.roots(theta), factored, len(self.rules)) if self.rules else None
            )
            return (log_det / 2, loadings), factored

        (half_log_det, loadings), pull_back, factored = jax.vjp(from_h, theta, gram, has_aux=True)
        if model.likelihood.quadratic:  # one Newton step from anywhere is exact, and H is already factored
            u = add(u, structure.solve(factored, add(transposed_times(roots, structure.Zt(l1)), u, -1.0)))
            eta = model.fixed(coordinates) + structure.Z(times(roots, u))
            l0, l1, *_ = self.rows(eta, extra, 0)[0]
        (l0_extra, l1_extra, *_), (w0_extra,) = partials(lambda extra: self.rows(eta, extra, 0), extra)
        value = dot(u, u) / 2 - l0.sum() + half_log_det
        score, shift, square, by_loading, gain = l1, 0.0, 0.0, None, None
        if self.rules:
            gain, moments = integrate(model, Expansion(eta, extra, l0, l1, w0), loadings, self.rules)
            score, l0_extra, shift, square = moments[:4]
            value, by_loading = value - gain.sum(), -moments.by_loading
        by_theta, by_gram = pull_back((jnp.ones(()), by_loading))
        leverage = to_rows(by_gram)[0] - square / 2

        # The multiplier accounts for everything that moving the modes would change.
        exact = structure.factor(roots, structure.gram(-l2))[1] if self.expected else None
        by_eta = leverage * w1 + shift * l2 - score
        pull = transposed_times(roots, structure.Zt(by_eta + l1))
        multiplier = self.solve(roots, -l2, factored if exact is None else exact, pull)
        pulled = structure.Z(times(roots, multiplier))
        by_eta += pulled * l2
        scores, residual = structure.Zt(l1), structure.Zt(by_eta)
        by_theta += jax.grad(
            lambda t: dot(times(self.roots(t), multiplier), scores) + dot(times(self.roots(t), u), residual)
        )(theta)
        by_extra = (leverage * w0_extra + (pulled + shift) * l1_extra - l0_extra).sum(1)
        value += dot(multiplier, add(transposed_times(roots, scores), u, -1.0))
        gradient = jnp.concatenate([model.basis.columns @ by_eta, by_theta, by_extra])
        local = Local(eta, w0, gram, factored, exact, scores, leverage, multiplier, residual, gain)
        return value, gradient, u, local

    def solve(self, roots: Effects, weights: Array, factored: Any, right: Effects) -> Effects:
        structure = self.model.structure
        if self.rules and structure.dense:  # differentiated in `plain_hessian`
            return modes.solve(structure, roots, weights, factored, right)
        return structure.solve(factored, right)

    def average_information(self, point: Point) -> tuple[Array, Warm]:
        """A positive approximation to the Hessian that needs no derivative of log det H."""
        model, structure, local = self.model, self.model.structure, point.local
        coordinates, theta, extra = self.split(point.x)
        roots, turns = self.roots(theta), self.roots(np.eye(len(theta)))
        pushed = jax.vmap(transposed_times, (0, None))(turns, local.scores)
        moves = jax.vmap(lambda turn, v: structure.Z(add(times(turn, point.warm.u), times(roots, v))))(
            turns, pushed
        )
        shifts = model.likelihood.shifts(local.eta, extra, model.response)
        directions = jnp.concatenate([model.basis.columns, moves / np.sqrt(2), shifts])
        weighted = directions * local.weights
        right = jax.vmap(lambda rows: transposed_times(roots, structure.Zt(rows)))(weighted)
        solved = jax.vmap(structure.solve, (None, 0))(local.factored, right)
        matrix = weighted @ directions.T - _pairing(right, solved)

        p, is_theta = (
            len(coordinates),
            np.repeat([False, True, False], [len(coordinates), len(theta), len(extra)]),
        )
        on_diagonal = np.pad(effects.identity(structure.blocks), (p, len(extra))) > 0
        explained = _padded(jax.vmap(dot, (0, None))(pushed, point.warm.u), p, len(extra))
        matrix = _scoring(matrix, point, explained, on_diagonal)

        halved = is_theta.copy()
        halved[len(halved) - bool(model.likelihood.family.dispersion) :] = True
        scale = np.where(halved, -np.sqrt(2), -1.0)[:, None, None]
        slopes = add(tuple(scale * part for part in solved), _padded(pushed, p, len(extra)))
        return matrix, point.warm._replace(slopes=slopes)

    def _mode_slopes(self, point: Point, l2: Array, l1_extra: Array) -> tuple[Effects, Array]:
        """How the modes, and with them eta, move with each parameter."""
        model, structure, local = self.model, self.model.structure, point.local
        coordinates, theta, extra = self.split(point.x)
        roots, turns = self.roots(theta), self.roots(np.eye(len(theta)))
        moves = jax.vmap(lambda turn: structure.Z(times(turn, point.warm.u)))(turns)
        direct = jnp.concatenate([model.basis.columns, moves, jnp.zeros_like(l1_extra)])
        change = l2 * direct + _padded(l1_extra, len(coordinates) + len(theta), 0)
        pushed = _padded(
            jax.vmap(transposed_times, (0, None))(turns, local.scores), len(coordinates), len(extra)
        )
        right = add(jax.vmap(lambda rows: transposed_times(roots, structure.Zt(rows)))(change), pushed)
        slopes = jax.vmap(structure.solve, (None, 0))(
            local.factored if local.exact is None else local.exact, right
        )
        return slopes, direct + jax.vmap(lambda slope: structure.Z(times(roots, slope)))(slopes)

    def hessian(self, point: Point) -> tuple[Array, Warm]:
        """The exact Hessian of the Laplace approximation."""
        structure, local = self.model.structure, point.local
        coordinates, theta, extra = self.split(point.x)
        p, before_extra = len(coordinates), len(coordinates) + len(theta)
        turns = self.roots(np.eye(len(theta)))
        pulled = structure.Z(times(self.roots(theta), local.multiplier))

        def lagrangian(rows: tuple[Rows, Rows], k: int) -> Array:
            """The k-th derivative in eta of each row's share, with the leverage and multiplier held."""
            return local.leverage * rows[1][k] + pulled * rows[0][k + 1] - rows[0][k]

        def by_extra(extra: Array) -> Array:
            return partials(lambda extra: lagrangian(self.rows(local.eta, extra, 0), 0).sum(), extra)

        rows = self.rows(local.eta, extra, 2)
        l2, w1, bend = stored(rows[0][2]), stored(rows[1][1]), stored(lagrangian(rows, 2))
        mixed = partials(lambda extra: self.rows(local.eta, extra, 1), extra)
        slopes, eta_slopes = self._mode_slopes(point, l2, mixed[0][1])
        score_slopes = l2 * eta_slopes + _padded(mixed[0][1], before_extra, 0)
        weight_slopes = w1 * eta_slopes + _padded(mixed[1][0], before_extra, 0)

        turned = jax.vmap(lambda turn: structure.Z(times(turn, local.multiplier)))(turns) @ score_slopes.T
        turned += _pairing(jax.vmap(transposed_times, (0, None))(turns, local.residual), slopes)
        border = jnp.concatenate([jnp.zeros((p, len(point.x))), turned, lagrangian(mixed, 1) @ eta_slopes.T])
        matrix = (eta_slopes * bend) @ eta_slopes.T + _pairing(slopes, slopes) + border + border.T
        if len(extra):
            matrix = matrix.at[before_extra:, before_extra:].add(partials(by_extra, extra))

        skip = p if self.model.likelihood.quadratic else 0  # constant weights ignore the coefficients
        directions = (
            np.eye(len(point.x))[skip:, p:before_extra],
            jax.vmap(structure.gram)(weight_slopes[skip:]),
        )
        of_log_det = self._log_det_curvature(theta, local.gram, directions)
        return matrix + jnp.pad(of_log_det, (skip, 0)), point.warm._replace(slopes=slopes)

    def _log_det_curvature(self, theta: Array, gram: Array, directions: tuple[Any, Array]) -> Array:
        def half_log_det(theta: Array, gram: Array) -> Array:
            return self.model.structure.factor(self.roots(theta), gram)[0] / 2

        product = jax.linearize(jax.grad(half_log_det, (0, 1)), theta, gram)[1]
        return _pairing(directions, self._each(lambda direction: product(*direction), directions))

    def plain_hessian(self, point: Point) -> tuple[Array, Warm]:
        """The exact Hessian with any rules, by differentiating the gradient."""
        eta, extra = point.local.eta, self.split(point.x)[2]
        l1_extra = partials(lambda extra: self.rows(eta, extra, 0)[0][1], extra)
        slopes, _ = self._mode_slopes(point, self.rows(eta, extra, 1)[0][2], l1_extra)

        def column(direction: tuple[Array, Effects]) -> Array:
            return jax.jvp(lambda x, u: self.at_modes(x, u)[1], (point.x, point.warm.u), direction)[1]

        matrix = self._each(column, (jnp.eye(len(point.x)), slopes))
        return (matrix + matrix.T) / 2, point.warm._replace(slopes=slopes)

    def _each(self, function: Any, directions: Any) -> Any:
        """A dense block's temporaries are too large to hold for every direction at once."""
        return lax.map(function, directions) if self.model.structure.dense else jax.vmap(function)(directions)


def _scoring(matrix: Array, point: Point, explained: Array, on_diagonal: np.ndarray) -> Array:
    """Adjust the average information so that each standard deviation takes a scoring step in its variance.

    That step is exact in a balanced design, however poor the start. A variance's gradient is the squares
    that it expects less those `explained`, and their ratio turns average information into expected.
    """
    x, gradient, current = point.x, point.gradient, diagonal(matrix)
    expected = current * jnp.clip(1 + gradient / explained, 0.1, 100)
    ratio = jnp.sqrt(jnp.maximum(1 - 2 * gradient / (expected * x), 0.04))
    wanted = jnp.maximum(expected * (1 + ratio) / 2, gradient / (0.8 * x))
    wanted = jnp.where(on_diagonal & (wanted > 0) & (current > 0), wanted, current)
    shrink = jnp.sqrt(jnp.where(wanted < current, wanted / current, 1.0))
    return matrix * shrink * shrink[:, None] + np.eye(len(x)) * jnp.maximum(wanted - current, 0)


def _pairing(left: Any, right: Any) -> Array:
    """All inner products between two stacks of directions."""
    products = [a.reshape(len(a), -1) @ b.reshape(len(b), -1).T for a, b in zip(left, right, strict=True)]
    return sum(products[1:], products[0])


def _padded(stack: Any, before: int, after: int) -> Any:
    """With zeros for the other parameters' directions."""
    return jax.tree.map(lambda part: jnp.pad(part, ((before, after), *[(0, 0)] * (part.ndim - 1))), stack)
