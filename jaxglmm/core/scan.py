"""One binomial model under a grid of link parameters: with frozen coefficients, or refitted at each."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from ..families import Likelihood
from ..links import Link
from . import glm
from .model import Model, to_coordinates

HISTORY = 4  # the earlier fits from which each start is extrapolated
TIE = 1e-12  # a log-probability this near the cutoff's is on it

Points = dict[str, Array]  # each parameter's value at each point of a grid


class Outcomes(NamedTuple):
    """The rows that have one of the two outcomes, and how often (2, rows) in training and in testing."""

    rows: Array
    counts: Array


class Score(NamedTuple):
    """`correct` and `loglik` end in an axis for training and testing."""

    correct: Array
    loglik: Array  # without the binomial coefficients
    worst: Array  # the lowest log-probability of any outcome


class Refit(NamedTuple):
    coef: Array
    converged: Array
    score: Score


def score(link: Link, eta: Array, outcomes: tuple[Outcomes, Outcomes], cutoff: Array) -> Score:
    """Successes and failures come apart, so that each row costs one log-probability and not both."""
    parts = []
    for side, bar in enumerate((jnp.log(cutoff) + TIE, jnp.log1p(-cutoff) - TIE)):
        rows, counts = outcomes[side]
        logs = link.log_of_probs(eta[rows])[side]
        terms = jnp.where(logs > bar, counts, 0.0), jnp.where(counts > 0, counts * logs, 0.0)
        parts.append(Score._make([*(term.sum(1) for term in terms), logs.min()]))
    wins, losses = parts
    worst = jnp.minimum(wins.worst, losses.worst)
    return Score(wins.correct + losses.correct, wins.loglik + losses.loglik, worst)


def frozen(link: Link, grid: Points, eta: Array, outcomes: tuple[Outcomes, Outcomes], cutoff: Array) -> Score:
    """The score of one linear predictor at each point of the grid."""
    return jax.vmap(lambda values: score(link.fix(**values), eta, outcomes, cutoff))(grid)


def log_probs(link: Link, grid: Points, eta: Array) -> tuple[Array, Array]:
    """log p and log(1 - p) of each eta, at each point of the grid."""
    return jax.vmap(lambda values: link.fix(**values).log_of_probs(eta))(grid)


def refitted(
    model: Model,
    grid: Points,
    extrapolation: Array,
    start: Array,
    outcomes: tuple[Outcomes, Outcomes],
    cutoff: Array,
) -> Refit:
    """The fit at each point of the grid, for a link whose likelihood has one optimum.

    Each starts from a combination, a row of `extrapolation`, of the last few. On a fine grid that is
    within the tolerance already, so a fit costs one evaluation.
    """
    family, basis = model.likelihood.family, model.basis
    first = to_coordinates(basis, start)

    def step(history: Array, point: tuple[Points, Array]) -> tuple[Array, Refit]:
        values, weights = point
        link = model.likelihood.link.fix(**values)
        guess = (weights[:, None] * history).sum(0)
        found = glm.optimise(model._replace(likelihood=Likelihood(family, link)), guess)
        coef = found.x @ basis.transform
        eta = basis.X @ coef + (0.0 if model.offset is None else model.offset)
        result = Refit(coef, found.converged, score(link, eta, outcomes, cutoff))
        return jnp.where(found.converged, jnp.concatenate([found.x[None], history[:-1]]), first), result

    return lax.scan(step, jnp.tile(first, (HISTORY, 1)), (grid, extrapolation))[1]


def crossing(link: Link, grid: Points, cutoff: Array) -> Array:
    """The eta at which a monotone link gives this probability, for each point of the grid; else NaN."""

    def one(values: Points) -> Array:
        def above(place: Array) -> Array:
            return link.fix(**values).mean(jnp.sinh(place)) > cutoff

        def halve(_: int, ends: tuple[Array, Array]) -> tuple[Array, Array]:
            middle = (ends[0] + ends[1]) / 2
            onwards = above(middle) == first
            return jnp.where(onwards, middle, ends[0]), jnp.where(onwards, ends[1], middle)

        low, high = jnp.array(-7.0), jnp.array(7.0)
        first = above(low)
        return jnp.where(above(high) != first, jnp.sinh(lax.fori_loop(0, 56, halve, (low, high))[0]), jnp.nan)

    return jax.vmap(one)(grid)
