"""One step of stepwise selection, for a log-likelihood that is concave in the coefficients.

Moves are fitted from the most promising on, each from the current fit, until a bound shows that none of
the rest can win.
"""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from ..numerics.control import choose
from ..numerics.newton import minimize
from . import glm
from .basis import Basis, orthonormalise
from .glm import loglik_at_deviance
from .model import Model, flat_start, limits
from .stepwise_bound import Candidates, gain_limits

_TOLERANCE = 1e-8
TIE = 1e-7  # added to a move's criterion once for each move before it, so that rounding decides nothing
_MARGIN = 1e-4  # what a bound must clear, for its own rounding
_SHRINKS = np.array([1.0, 0.5, 0.1, 0.01, 0.0])


class Position(NamedTuple):
    """Where a search stands."""

    active: Array  # (p,): the columns in the model
    eta: Array  # a guess at its fit; a poor one costs only time
    criterion: Array
    allowed: Array  # (terms,): which may enter or leave


class Moves(NamedTuple):
    """Each term's move. Its criterion is inf if it is barred or cannot win, and NaN if its fit failed."""

    criterion: Array
    rank: Array
    eta: Array  # of the best move


def step(
    model: Model, X: Array, terms: Array, costs: Array, at: Position, prune: Array, *, capacity: int
) -> Moves:
    """`terms` (terms, width) lists columns of X, padded with p; a term with none refits the current model.

    `costs[rank]` is the criterion's penalty. No model may have more than `capacity` columns, and
    `model.basis` is not read.
    """
    model = model.prepared()
    p = X.shape[1]
    columns = jnp.where(model.response.weights > 0, jnp.pad(X.T, ((0, 1), (0, 0))), 0.0)
    index = _positions(at.active, capacity)
    model = model._replace(basis=_basis(columns, index, model.response.weights))
    rank = jnp.sum(~model.basis.aliased)
    leaving = jnp.append(at.active, False)[terms[:, 0]]
    flat = model.fixed(flat_start(model))
    order = TIE * jnp.arange(len(terms))
    loglik = _loglik(model, flat)
    highest, least_rank, shifts = _prospects(model, columns, index, terms, leaving, at.eta)
    lowest = costs[least_rank] - 2 * jax.vmap(loglik)(highest) + order
    # Where a column is aliased, a term may leave at no cost, which only fitting shows.
    unknown = ~prune | jnp.isnan(lowest) | (terms[:, 0] == p) | (leaving & (rank < at.active.sum()))
    lowest = jnp.where(at.allowed, jnp.where(unknown, -jnp.inf, lowest), jnp.inf)

    def fit_next(state: tuple[Array, Array, Moves]) -> tuple[Array, Array, Moves]:
        lowest, best, moves = state
        term = jnp.argmin(lowest)
        active = at.active ^ (jnp.arange(p)[:, None] == terms[term]).any(1)
        moved = model._replace(basis=_basis(columns, _positions(active, capacity), model.response.weights))
        start = _start(moved, at.eta, shifts[term], flat)
        optimum = minimize(glm.objective(moved), start, None, limits(moved, ()), _TOLERANCE)
        eta, new_rank = moved.fixed(optimum.x), jnp.sum(~moved.basis.aliased)
        criterion = costs[new_rank] - 2 * loglik(_density(model, eta).sum())
        criterion = jnp.where(optimum.converged, criterion, jnp.nan)
        idle = ~leaving[term] & (terms[term, 0] < p) & (new_rank == rank)
        wins = ~idle & (criterion + order[term] < best)
        best, eta = choose(wins, (criterion + order[term], eta), (best, moves.eta))
        moves = Moves(moves.criterion.at[term].set(criterion), moves.rank.at[term].set(new_rank), eta)
        return lowest.at[term].set(jnp.inf), best, moves

    untried = Moves(jnp.full(len(terms), jnp.inf), jnp.full(len(terms), -1), at.eta)
    return lax.while_loop(lambda s: s[0].min() < s[1], fit_next, (lowest, at.criterion, untried))[2]


def _positions(active: Array, capacity: int) -> Array:
    """Of the active columns, padded with p."""
    return (jnp.cumsum(active) <= jnp.arange(capacity)[:, None]).sum(1)


def _basis(columns: Array, index: Array, weights: Array) -> Basis:
    """Of these columns. Each empty slot gets its own row, which keeps `orthonormalise` on its quick path."""
    empty, n = index == len(columns) - 1, len(weights)
    X = columns[index]
    basis = orthonormalise(jnp.hstack([X, jnp.diag(empty * 1.0)]).T, jnp.append(weights, empty))
    return basis._replace(
        X=X.T, columns=basis.columns[:, :n], by_row=basis.by_row[:n], aliased=basis.aliased | empty
    )


def _density(model: Model, eta: Array) -> Array:
    """Each row's log-likelihood less the saturated one, at unit dispersion."""
    return -model.likelihood.deviance(eta, jnp.zeros(len(model.likelihood.extras)), model.response) / 2


def _loglik(model: Model, flat: Array) -> Callable[[Array], Array]:
    """From a sum of `_density` to the log-likelihood, with a GLM's convention for the dispersion."""
    likelihood, response = model.likelihood, model.response
    null = _density(model, flat).sum()
    if not likelihood.family.has_scale:
        none = jnp.zeros(0)
        kernel = likelihood.kernel(flat, none, response).sum()
        saturated = kernel - null + likelihood.remainder(none, response)
        return lambda total: saturated + total

    def profiled(total: Array) -> Array:
        deviance = -2 * jnp.minimum(total, 1e-20 * null - 1e-200)  # perfect fits tie
        return loglik_at_deviance(model, jnp.zeros(1), deviance)

    return profiled


def _prospects(
    model: Model, columns: Array, index: Array, terms: Array, leaving: Array, eta: Array
) -> tuple[Array, Array, Array]:
    """The highest sum of `_density` and the lowest rank that each move could give, and its first step."""
    basis = model.basis
    p = len(columns) - 1
    coordinates = _coordinates(model, eta)
    slots = (terms[..., None] == index) & (index < p)
    candidates = Candidates(columns[terms], leaving, slots.any(1), slots @ basis.transform.T)
    eta = model.fixed(coordinates)
    total = _density(model, eta).sum()
    scale = -2 * total / basis.rows if model.likelihood.family.has_scale else 1.0
    found = gain_limits(lambda eta: _density(model, eta) / scale, eta, basis, coordinates, candidates)
    rank = jnp.sum(~basis.aliased) + jnp.where(leaving, -slots.sum((1, 2)), jnp.maximum(found.new_columns, 1))
    return jnp.minimum(total + scale * (found.gain + _MARGIN), 0.0), jnp.clip(rank, 0, p), found.shift


def _coordinates(model: Model, eta: Array) -> Array:
    return model.basis.project(eta if model.offset is None else eta - model.offset)


def _start(model: Model, eta: Array, shift: Array, flat: Array) -> Array:
    """The best of a few starts: a separated fit's coefficients are far too large for a smaller model."""
    guesses = jnp.vstack([eta + shift, flat + _SHRINKS[:, None] * (eta - flat)])
    starts = jax.vmap(lambda eta: _coordinates(model, eta))(guesses)
    totals = jax.vmap(lambda x: _density(model, model.fixed(x)).sum())(starts)
    return starts[jnp.argmax(jnp.where(jnp.isnan(totals), -jnp.inf, totals))]
