"""A limit on what each stepwise move can gain, from the current model alone.

A concave row log-likelihood l lies under its tangents. So if scores s are orthogonal to a model's columns,
no fit of that model beats the current eta by more than sum(excess(s)) - s'(eta - offset), where
excess(s) = max over t of l(eta + t) - l(eta) - s t. Good scores come from one weighted least-squares step.
The excess is convex in s, so chords between a few tangents bound it for any link.
"""

from collections.abc import Callable
from functools import reduce
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from ..numerics.control import choose, stored
from ..numerics.derivatives import derivatives, with_slope
from ..numerics.linalg import eliminate
from .basis import Basis

Density = Callable[[Array], Array]
_End = tuple[Array, Array, Array]  # of a broken line: the fall, the excess, and whether it may go on

_TANGENTS = np.array([0.7, 1.6, 3.5, 8.0, 20.0, 200.0])  # distances from eta, in its standard errors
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


class GainLimits(NamedTuple):
    gain: Array  # no fit raises the log-likelihood by more; infinite where nothing is proved
    new_columns: Array  # an entering term raises the rank by at least this
    shift: Array  # (terms, n): a step in eta towards the new optimum


def gain_limits(
    density: Density, eta: Array, basis: Basis, coordinates: Array, terms: Candidates
) -> GainLimits:
    """`density` gives the rows' log-likelihoods, and `coordinates` in `basis` give `eta`, less any offset."""
    _, score, bend = derivatives(density, eta, 2)
    weights = jnp.where(bend < _SETTLED * bend.sum() / basis.rows, -bend, 0.0)
    # A well-fitted row's score is near the end of its range, so it is asked to move less.
    score, weights = stored(score), stored(jnp.minimum(weights, 2 * jnp.abs(score) * jnp.sqrt(weights)))
    chords = _chords(density, eta, score, lax.rsqrt(-bend.sum()))
    least, most = chords.least, chords.most
    steps = _least_squares(weights, basis, terms)
    release = steps.along(jnp.where(terms.leaving[:, None], -terms.readers @ coordinates, 0.0))
    shift = release + steps.absorbing(score)

    def inwards(_: Array, falls: tuple[Array, Array]) -> tuple[Array, Array]:
        """Pull scores back well inside their range, and make them orthogonal again."""
        fall = jnp.clip(falls[1], _INSIDE * least, _INSIDE * most)
        return falls[1], fall + weights * steps.absorbing(score - fall)

    before, after = lax.fori_loop(0, _ROUNDS, inwards, (weights * shift,) * 2)
    fall = 2 * after - before  # of each row's score; the rounds creep, so go one further
    # A leaving term's scores stay orthogonal when the step is cut short, so it can always be kept in range.
    overshoot = jnp.where(fall == 0, 0.0, jnp.abs(fall / jnp.where(fall > 0, most, least))).max(1)
    fall *= jnp.where(terms.leaving, 1 / jnp.maximum(overshoot, 1), 1.0)[:, None]
    scores = score - fall
    gain = chords.excess(fall).sum(1) - scores @ (coordinates @ basis.columns)
    proved = (terms.leaving | (overshoot <= 1)) & _orthogonal(scores, score, basis, terms) & ~jnp.isnan(gain)
    return GainLimits(jnp.where(proved, gain, jnp.inf), steps.new_columns, shift)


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
    inverses = jax.vmap(lambda block: block.inverse())(blocks)
    return _LeastSquares(white, directions, inverses, terms.leaving, new.sum(1))


def _orthogonal(scores: Array, score: Array, basis: Basis, terms: Candidates) -> Array:
    """Checked, not assumed: separation and collinearity make the least-squares step inexact."""
    limit = _ORTHOGONAL * jnp.linalg.norm(score)
    kept = scores @ basis.X
    own = (terms.columns * scores[:, None]).sum(-1)
    to_own = (jnp.abs(own) <= limit * jnp.linalg.norm(terms.columns, axis=-1)).all(1)
    to_kept = jnp.abs(kept) <= limit * jnp.linalg.norm(basis.X, axis=0)
    return (terms.leaving | to_own) & (terms.own | to_kept).all(1)


class _Chords(NamedTuple):
    """Each row's excess, as a convex broken line in the fall of its score."""

    least: Array  # the ends of the line
    most: Array
    levels: Array  # (chords, n)
    slopes: Array

    def excess(self, fall: Array) -> Array:
        return reduce(jnp.maximum, (self.levels[k] + self.slopes[k] * fall for k in range(len(self.levels))))


def _chords(density: Density, eta: Array, score: Array, unit: Array) -> _Chords:
    value, zero = density(eta), jnp.zeros((2, len(eta)))

    def extend(end: _End, distance: Array) -> tuple[_End, tuple[Array, Array]]:
        """One more chord on each side. The line ends where the link overflows or rounds off."""
        fall, excess, sound = end
        moves = jnp.array([[-1.0], [1.0]]) * distance * unit
        values, scores = jax.vmap(lambda move: with_slope(density, eta + move))(moves)
        new_fall, new_excess = stored(jnp.stack([score - scores, values - value - scores * moves]))
        slope = (new_excess - excess) / (new_fall - fall)
        sound &= jnp.isfinite(slope) & jnp.isfinite(new_fall) & ((new_fall - fall) * moves > 0)
        chord = choose(sound, (excess - slope * fall, slope), (zero, zero))
        fall, excess = choose(sound, (new_fall, new_excess), (fall, excess))
        return (fall, excess, sound), chord

    (ends, _, _), lines = lax.scan(extend, (zero, zero, zero == 0), jnp.asarray(_TANGENTS))
    return _Chords(*ends, *(part.reshape(-1, len(eta)) for part in lines))
