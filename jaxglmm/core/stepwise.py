"""One step of stepwise selection, for a log-likelihood that is concave in the coefficients.

Moves are fitted from the most promising on, each from the current fit, until a bound shows that none of
the rest can win.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from ..numerics.control import choose
from ..numerics.newton import minimize
from . import glm
from .basis import Basis, orthonormalise
from .model import Model, flat_start, limits
from .stepwise_bound import Candidates, screen

_TOLERANCE = 1e-8
TIE = 1e-7  # added to a move's criterion once for each move before it, so that rounding decides nothing
_MARGIN = 1e-4  # what a bound must clear, for its own rounding
_SHRINKS = np.array([1.0, 0.5, 0.1, 0.01, 0.0])


class Position(NamedTuple):
    """Where a search stands."""

    active: Array  # (p,): the columns in the model
    eta: Array
    criterion: Array
    allowed: Array  # (terms,): which may enter or leave


class Moves(NamedTuple):
    """What each term's move gives. The criterion is infinite where it is not allowed or cannot win."""

    criterion: Array
    rank: Array
    converged: Array  # whether every fit did
    eta: Array  # of the best move
    evaluations: Array


def step(
    model: Model, X: Array, terms: Array, costs: Array, at: Position, *, capacity: int, prune: bool = True
) -> Moves:
    """`terms` (terms, width) lists columns of X, padded with p; a term with none refits the current model.

    `costs[rank]` is the criterion's penalty. No model may have more than `capacity` columns, and
    `model.basis` is not read.
    """
    model, p = model.prepared(), X.shape[1]
    columns = jnp.where(model.response.weights > 0, jnp.pad(X.T, ((0, 1), (0, 0))), 0.0)
    index = jnp.nonzero(at.active, size=capacity, fill_value=p)[0]
    model = model._replace(basis=_basis(columns, index, model.response.weights))
    rank, leaving = jnp.sum(~model.basis.aliased), jnp.append(at.active, False)[terms[:, 0]]
    lowest, shifts = _prospects(model, columns, index, terms, leaving, costs, at.eta)
    order = TIE * jnp.arange(len(terms))
    lowest = jnp.where(at.allowed, lowest + order if prune else -jnp.inf, jnp.inf)
    flat = model.fixed(flat_start(model))

    def fit_next(state: tuple[Array, Array, Moves]) -> tuple[Array, Array, Moves]:
        lowest, best, moves = state
        term = jnp.argmin(lowest)
        active = at.active ^ (jnp.arange(p)[:, None] == terms[term]).any(1)
        basis = _basis(columns, jnp.nonzero(active, size=capacity, fill_value=p)[0], model.response.weights)
        moved = model._replace(basis=basis)
        start = _start(moved, at.eta, shifts[term], flat)
        optimum = minimize(glm.objective(moved), start, None, limits(basis, ()), _TOLERANCE)
        eta, new_rank = moved.fixed(optimum.x), jnp.sum(~basis.aliased)
        criterion = costs[new_rank] - 2 * _loglik(model, _density(model, eta).sum(), flat)
        idle = ~leaving[term] & (terms[term, 0] < p) & (new_rank == rank)
        wins = ~idle & (criterion + order[term] < best)
        moves = Moves(
            moves.criterion.at[term].set(criterion),
            moves.rank.at[term].set(new_rank),
            moves.converged & optimum.converged,
            choose(wins, eta, moves.eta),
            moves.evaluations + jnp.array([1, optimum.evaluations]),
        )
        return lowest.at[term].set(jnp.inf), jnp.where(wins, criterion + order[term], best), moves

    blank = Moves(
        jnp.full(len(terms), jnp.inf), jnp.full(len(terms), -1), jnp.array(True), at.eta, jnp.zeros(2, int)
    )
    return lax.while_loop(lambda s: s[0].min() < s[1], fit_next, (lowest, at.criterion, blank))[2]


def _basis(columns: Array, index: Array, weights: Array) -> Basis:
    """Of these columns. Each empty slot gets a row of its own, which keeps `orthonormalise` on its quick path."""
    empty, n = index == len(columns) - 1, len(weights)
    X = columns[index]
    basis = orthonormalise(jnp.hstack([X, jnp.diag(empty * 1.0)]).T, jnp.append(weights, empty))
    return basis._replace(
        X=X.T, columns=basis.columns[:, :n], by_row=basis.by_row[:n], aliased=basis.aliased | empty
    )


def _density(model: Model, eta: Array) -> Array:
    """Each row's log-likelihood less the saturated one, at unit dispersion."""
    return -model.likelihood.deviance(eta, jnp.zeros(len(model.likelihood.extras)), model.response) / 2


def _loglik(model: Model, total: Array, flat: Array) -> Array:
    """The log-likelihood that a sum of `_density` stands for."""
    likelihood, response = model.likelihood, model.response
    if likelihood.family.discrete:
        none = jnp.zeros(0)
        return (
            total
            + (likelihood.varying(flat, none, response) - _density(model, flat)).sum()
            + likelihood.remainder(none, response)
        )
    rows = (response.weights > 0 if likelihood.family.name == "gaussian" else response.weights).sum()
    deviance = -2 * jnp.minimum(total, 1e-20 * _density(model, flat).sum() - 1e-200)  # perfect fits tie
    return likelihood.constant(jnp.log(deviance / rows)[None], response).sum() - rows / 2


def _prospects(
    model: Model, columns: Array, index: Array, terms: Array, leaving: Array, costs: Array, eta: Array
) -> tuple[Array, Array]:
    """The lowest criterion that each move could have, and its first step in eta."""
    basis, p = model.basis, len(columns) - 1
    slots = (terms[..., None] == index) & (index < p)
    candidates = Candidates(columns[terms], leaving, slots.any(1), slots @ basis.transform.T)
    total, rank = _density(model, eta).sum(), jnp.sum(~basis.aliased)
    scale = 1.0 if model.likelihood.family.discrete else -2 * total / basis.rows
    found = screen(lambda eta: _density(model, eta) / scale, eta, basis, _coordinates(model, eta), candidates)
    highest = jnp.minimum(total + scale * (found.gain + _MARGIN), 0.0)
    ranks = rank + jnp.where(leaving, -slots.sum((1, 2)), jnp.maximum(found.new_columns, 1))
    lowest = costs[jnp.clip(ranks, 0, p)] - 2 * jax.vmap(lambda t: _loglik(model, t, eta))(highest)
    # Where a column is aliased, a term may leave at no cost, which only fitting shows.
    unknown = (terms[:, 0] == p) | (leaving & (rank < jnp.sum(index < p))) | jnp.isnan(lowest)
    return jnp.where(unknown, -jnp.inf, lowest), found.shift


def _coordinates(model: Model, eta: Array) -> Array:
    return model.basis.project(eta if model.offset is None else eta - model.offset)


def _start(model: Model, eta: Array, shift: Array, flat: Array) -> Array:
    """The best of a few starts: a separated fit's coefficients are far too large for a smaller model."""
    guesses = jnp.vstack([eta + shift, flat + _SHRINKS[:, None] * (eta - flat)])
    starts = jax.vmap(lambda eta: _coordinates(model, eta))(guesses)
    totals = jax.vmap(lambda x: _density(model, model.fixed(x)).sum())(starts)
    return starts[jnp.argmax(jnp.where(jnp.isnan(totals), -jnp.inf, totals))]
