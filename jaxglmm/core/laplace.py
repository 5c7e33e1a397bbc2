"""The marginal log-likelihood of a mixed model: its value and gradient.

The objective is -sum(l) + |u|^2 / 2 + log det(H) / 2 at the modes u, with H = I + L'Z'WZL. Adding the
modes' condition with a multiplier makes it stationary in u. Autodiff then supplies only local pieces (each
row's derivatives, and those of log det H), and this file contracts them. docs/methods.md has the algebra.
"""

from dataclasses import dataclass
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from .. import covariance
from ..numerics.control import PyTree
from ..numerics.derivatives import derivatives, partials
from ..numerics.newton import Point
from ..numerics.rules import Rule
from . import effects, modes
from .effects import Effects, add, dot, times, transposed_times
from .model import Model
from .quadrature import Expansion, integrate
from .structure import Factored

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
    factored: Factored
    exact: Factored | None  # H with observed curvature, if that differs from `factored`
    scores: Effects  # Z' l'
    leverage: Array  # the objective's slope in each row's weight
    multiplier: Effects
    residual: Effects  # Z' of the objective's slope in eta
    gain: Array | None  # what quadrature adds to each level's log-likelihood

    def observed(self) -> Factored:
        return self.factored if self.exact is None else self.exact


@dataclass(frozen=True)
class Marginal:
    """With `rules`, quadrature corrects the approximation on that many factors, from the finest."""

    model: Model
    expected: bool = False
    concave: bool = True
    rules: tuple[Rule, ...] = ()

    def cold(self, x: Array) -> Warm:
        u = effects.zero_effects(self.model.random.blocks, self.model.random.levels)
        return Warm(x, u, tuple(jnp.zeros((len(x), *part.shape)) for part in u))

    def split(self, x: Array) -> tuple[Array, Array, Array]:
        """The coordinates, chol and the extra parameters."""
        return self.model.layout.split(x)

    def roots(self, chol: Array) -> Effects:
        return covariance.roots(chol, self.model.random.blocks)

    def rows(self, eta: Array, extra: Array, order: int) -> tuple[Rows, Rows]:
        """Each row's log-density with `order` + 1 derivatives or more, and its weight with `order`."""
        likelihood = self.model.likelihood
        response = self.model.response
        density = derivatives(
            lambda eta: likelihood.varying(eta, extra, response), eta, order + 2 - self.expected
        )
        if self.expected:
            return density, derivatives(lambda eta: likelihood.information(eta, extra, response), eta, order)
        return density, tuple(-part for part in density[2:])

    def evaluate(self, x: Array, warm: Warm) -> Point:
        model = self.model
        coordinates, chol, extra = self.split(x)

        def kernel(eta: Array) -> Array:
            return model.likelihood.kernel(eta, extra, model.response)

        fixed = model.fixed(coordinates)
        guess = warm.change(x)
        u, found = modes.find(model.random, self.roots(chol), kernel, fixed, warm.u, guess, self.concave)
        value, gradient, local = self.at_modes(x, u)
        return Point(x, jnp.where(found, value, jnp.nan), gradient, Warm(x, u, warm.slopes), local)

    def at_modes(self, x: Array, u: Effects) -> tuple[Array, Array, Local]:
        """The value, its gradient, and the pieces of both."""
        model = self.model
        structure = self.model.random
        coordinates, chol, extra = self.split(x)
        roots = self.roots(chol)
        eta = model.fixed(coordinates) + structure.Z(times(roots, u))
        (l0, l1, l2, *_), (w0, w1) = self.rows(eta, extra, 1)
        gram, to_rows = jax.vjp(structure.gram, w0)

        def from_h(chol: Array, gram: Array) -> tuple[tuple[Array, Array | None], Factored]:
            roots = self.roots(chol)
            log_det, factored = structure.factor(roots, gram)
            loadings = structure.loadings(roots, factored, len(self.rules)) if self.rules else None
            return (log_det / 2, loadings), factored

        linearised: PyTree = jax.vjp(from_h, chol, gram, has_aux=True)
        (half_log_det, loadings), pull_back, factored = linearised
        (l0_extra, l1_extra, *_), (w0_extra,) = partials(lambda extra: self.rows(eta, extra, 0), extra)
        value = dot(u, u) / 2 - l0.sum() + half_log_det
        score = l1
        shift = jnp.zeros(())
        square = jnp.zeros(())
        by_loading = None
        gain = None
        if self.rules:
            gain, moments = integrate(model, extra, Expansion(eta, l0, l1, w0), loadings, self.rules)
            score, l0_extra, shift, square = moments[:4]
            value = value - gain.sum()
            by_loading = -moments.by_loading
        by_chol, by_gram = pull_back((jnp.ones(()), by_loading))
        leverage = to_rows(by_gram)[0] - square / 2

        # The multiplier accounts for everything that moving the modes would change.
        exact = structure.factor(roots, structure.gram(-l2))[1] if self.expected else None
        by_eta = leverage * w1 + shift * l2 - score
        pull = transposed_times(roots, structure.Zt(by_eta + l1))
        multiplier = self.solve(roots, -l2, factored if exact is None else exact, pull)
        pulled = structure.Z(times(roots, multiplier))
        by_eta += pulled * l2
        scores = structure.Zt(l1)
        residual = structure.Zt(by_eta)
        by_chol += jax.grad(
            lambda t: dot(times(self.roots(t), multiplier), scores) + dot(times(self.roots(t), u), residual)
        )(chol)
        by_extra = (leverage * w0_extra + (pulled + shift) * l1_extra - l0_extra).sum(1)
        value += dot(multiplier, add(transposed_times(roots, scores), u, -1.0))
        gradient = jnp.concatenate([model.basis.columns @ by_eta, by_chol, by_extra])
        local = Local(eta, w0, gram, factored, exact, scores, leverage, multiplier, residual, gain)
        return value, gradient, local

    def solve(self, roots: Effects, weights: Array, factored: Factored, right: Effects) -> Effects:
        structure = self.model.random
        if self.rules and structure.dense:  # differentiated in `hessians.by_differentiating`
            return modes.solve(structure, roots, weights, factored, right)
        return structure.solve(factored, right)
