"""A limit on what each stepwise move can gain, from the current model alone.

A concave row log-likelihood l lies under its tangents. So if scores s are orthogonal to a model's columns,
no fit of that model beats the current eta by more than sum(excess(s)) - s'(eta - offset), where
excess(s) = max over t of l(eta + t) - l(eta) - s t. Good scores come from one weighted least-squares step.
The excess is convex in s, so chords between a few tangents bound it for any link.
"""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from ..numerics.derivatives import derivatives, with_slope
from ..numerics.linalg import eliminate
from .basis import Basis

Density = Callable[[Array], Array]

_TANGENTS = np.array([0.0, 0.7, 1.6, 3.5, 8.0, 20.0, 200.0])  # distances from eta, in its standard errors
_RIDGE = 1e-13
_INDEPENDENT = 1e-7
_ORTHOGONAL = 1e-9
_SETTLED = 1e-10  # a row with this share of the mean curvature is separated, and keeps its score
_ROUNDS = 3
_INSIDE = 0.6


class Candidates(NamedTuple):
    """Terms that may enter or leave. `width` is padded with zeros."""

    columns: Array  # (terms, width, n)
    leaving: Array
    own: Array  # (terms, k): which of the model's columns are the term's
    readers: Array  # (terms, width, k): these times the coordinates are a leaving term's coefficients


class Screen(NamedTuple):
    gain: Array  # no fit raises the log-likelihood by more; infinite where nothing is proved
    new_columns: Array  # an entering term raises the rank by at least this
    shift: Array  # (terms, n): a step in eta towards the new optimum


def screen(density: Density, eta: Array, basis: Basis, coordinates: Array, terms: Candidates) -> Screen:
    """`density` gives the rows' log-likelihoods, and `coordinates` in `basis` give `eta`, less any offset."""
    _, score, bend = derivatives(density, eta, 2)
    weights = jnp.where(bend < _SETTLED * bend.sum() / basis.rows, -bend, 0.0)
    # A well-fitted row's score is near the end of its range, so it is asked to move less.
    weights = jnp.minimum(weights, 2 * jnp.abs(score) * jnp.sqrt(weights))
    above, below = (_chords(density, eta, side * _TANGENTS / jnp.sqrt(-bend.sum())) for side in (1, -1))
    steps = _least_squares(weights, basis, terms)
    release = steps.along(jnp.where(terms.leaving[:, None], -terms.readers @ coordinates, 0.0))
    shift = release + steps.absorbing(score)

    def inwards(_: Array, falls: tuple[Array, Array]) -> tuple[Array, Array]:
        """Pull scores back well inside their range, and make them orthogonal again."""
        fall = jnp.clip(falls[1], -_INSIDE * below.reach, _INSIDE * above.reach)
        return falls[1], fall + weights * steps.absorbing(score - fall)

    before, after = lax.fori_loop(0, _ROUNDS, inwards, (weights * shift,) * 2)
    fall = 2 * after - before  # of each row's score; the rounds creep, so go one further
    # A leaving term's scores stay orthogonal when the step is cut short, so it can always be kept in range.
    overshoot = jnp.where(fall == 0, 0.0, jnp.abs(fall) / jnp.where(fall > 0, above.reach, below.reach)).max(
        1
    )
    fall *= jnp.where(terms.leaving, 1 / jnp.maximum(overshoot, 1), 1.0)[:, None]
    scores = score - fall
    gain = (above.excess(fall) + below.excess(-fall)).sum(1) - scores @ (coordinates @ basis.columns)
    proved = (terms.leaving | (overshoot <= 1)) & _orthogonal(scores, score, basis, terms) & ~jnp.isnan(gain)
    return Screen(jnp.where(proved, gain, jnp.inf), steps.new_columns, shift)


class _LeastSquares(NamedTuple):
    """Weighted least squares in every candidate model, from one elimination of the current one."""

    white: Array  # (k, n): the current columns, orthonormal under the weights
    directions: Array  # (terms, width, n): what each move adds to their span, or takes from it
    inverses: Array  # of the directions' weighted cross-products
    leaving: Array
    new_columns: Array

    def along(self, pull: Array) -> Array:
        return ((self.inverses * pull[:, None]).sum(-1)[..., None] * self.directions).sum(1)

    def absorbing(self, scores: Array) -> Array:
        """The change in eta, within each model, whose weighted removal leaves the scores orthogonal to it."""
        pull = (self.directions * scores[..., None, :]).sum(-1)
        return scores @ self.white.T @ self.white + self.along(jnp.where(self.leaving[:, None], -pull, pull))


def _least_squares(weights: Array, basis: Basis, terms: Candidates) -> _LeastSquares:
    root = eliminate(basis.gram(weights) + _RIDGE * weights.sum() * jnp.eye(len(basis.columns))).root()
    white, leaving = root @ basis.columns, terms.leaving[:, None, None]
    loadings = jnp.where(leaving, terms.readers @ root.T, -terms.columns @ (white * weights).T)
    directions = loadings @ white + jnp.where(leaving, 0.0, terms.columns)
    size = (jnp.where(leaving, directions, terms.columns) ** 2) @ weights
    gram = ((directions * weights)[:, :, None] * directions[:, None]).sum(-1)
    blocks = jax.vmap(eliminate)(gram + (_RIDGE * size + (size == 0))[..., None] * jnp.eye(size.shape[1]))
    new = (size > 0) & (blocks.pivots > _INDEPENDENT * size)
    return _LeastSquares(
        white, directions, jax.vmap(lambda b: b.inverse())(blocks), terms.leaving, new.sum(1)
    )


def _orthogonal(scores: Array, score: Array, basis: Basis, terms: Candidates) -> Array:
    """Checked, not assumed: separation and collinearity make the least-squares step inexact."""
    limit = _ORTHOGONAL * jnp.linalg.norm(score)
    kept = scores @ basis.X
    own = (terms.columns * scores[:, None]).sum(-1)
    return (terms.leaving | (jnp.abs(own) <= limit * jnp.linalg.norm(terms.columns, axis=-1)).all(1)) & (
        terms.own | (jnp.abs(kept) <= limit * jnp.linalg.norm(basis.X, axis=0))
    ).all(1)


class _Chords(NamedTuple):
    """The excess on one side of eta, as a broken line in the distance of a score from the current one."""

    starts: Array  # (chords, n)
    widths: Array
    slopes: Array

    @property
    def reach(self) -> Array:
        return self.widths.sum(0)

    def excess(self, distance: Array) -> Array:
        pieces = zip(*self, strict=True)
        return sum(slope * jnp.clip(distance - start, 0, width) for start, width, slope in pieces)  # type: ignore[return-value]


def _chords(density: Density, eta: Array, moves: Array) -> _Chords:
    values, scores = jax.vmap(lambda move: with_slope(density, eta + move))(moves)
    excess = values - values[0] - scores * moves[:, None]
    distance = (scores[0] - scores) * jnp.sign(moves[-1])
    widths, rises = jnp.diff(distance, axis=0), jnp.diff(excess, axis=0)
    # The line ends where the link overflows or rounds off.
    sound = jnp.cumprod(jnp.isfinite(rises) & jnp.isfinite(widths) & (widths > 0), 0) > 0
    return _Chords(*(jnp.where(sound, part, 0.0) for part in (distance[:-1], widths, rises / widths)))
