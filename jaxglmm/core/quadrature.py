"""Adaptive quadrature, as a correction to the Laplace approximation.

Centre and scale the effects by Laplace's normal approximation, so that they are z ~ N(0, I) and row i's
linear predictor moves by d = loadings[:, i] @ z. The exact integral is then Laplace's times E exp(sum of
remainders), where a row's remainder is l(eta + d) - l - l' d + w d^2 / 2. Nested factors nest the rule.
The number of nodes is a run-time value, and memory does not depend on it.
"""

from collections.abc import Callable
from typing import NamedTuple, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from ..numerics.control import blank
from ..numerics.derivatives import partials, with_slope
from ..numerics.elementary import log1p
from ..numerics.linalg import added
from ..numerics.rules import Rule
from ..numerics.segments import spread, totals
from .model import Model
from .nested import Nested

T = TypeVar("T")


class Expansion(NamedTuple):
    """Each row's log-density about the modes, as the Laplace approximation sees it."""

    eta: Array
    value: Array
    score: Array
    weights: Array

    def remainder(self, shift: Array, value: Array) -> Array:
        """What the expansion misses of the log-density, which is `value` this far from the modes."""
        return value - self.value - shift * (self.score - self.weights * shift / 2)


class Moments(NamedTuple):
    """Each row's posterior means, from which the correction's gradient follows."""

    score: Array
    by_extra: Array
    shift: Array
    square: Array
    by_loading: Array


def shift_at(loadings: Array, z: list[Array]) -> Array:
    """How far each row's eta moves at a node."""
    return added(loading * value for loading, value in zip(loadings, z, strict=True))


def integrate(
    model: Model, extra: Array, at: Expansion, loadings: Array, rules: tuple[Rule, ...]
) -> tuple[Array, Moments]:
    """What each outermost level adds to the log-likelihood, and the moments for its gradient."""
    likelihood = model.likelihood

    def of_rows(z: list[Array]) -> tuple[Array, Moments]:
        shift = shift_at(loadings, z)
        eta = at.eta + shift
        value, score = with_slope(lambda eta: likelihood.varying(eta, extra, model.response), eta)
        by_extra = partials(lambda extra: likelihood.varying(eta, extra, model.response), extra)
        remainder = at.remainder(shift, value)
        slope = score - at.score + at.weights * shift
        moments = Moments(score, by_extra, shift, shift * shift, slope * jnp.stack(z)[:, None])
        # A node where the mean leaves its range has no likelihood.
        return jnp.where(jnp.isnan(remainder), -jnp.inf, remainder), moments

    return expectation(model.random.head, rules, of_rows)


def expectation(
    chain: Nested,
    rules: tuple[Rule, ...],
    of_rows: Callable[[list[Array]], tuple[Array, T]],
    at_once: bool = False,
) -> tuple[Array, T]:
    """Each outermost level's log E exp(sum of remainders), with a rule for each factor, finest first.

    At a node, `of_rows` gives the rows' remainders, and any arrays by row whose posterior means are wanted.
    `at_once` takes all nodes side by side, and gives no means. That needs their number to be static and costs
    memory, but can be differentiated in reverse.
    """
    level_of_row = [chain.index[0]]
    for parents in chain.index[1 : len(rules)]:
        level_of_row.append(spread(parents, level_of_row[-1]))

    def over(f: int, outer: list[Array]) -> tuple[Array, T]:
        if f < 0:
            return of_rows(outer)
        rule = rules[f]
        dimensions = sum(chain.blocks[f])

        @jax.jit  # traced once, for its shapes and for the loop
        def at_node(k: Array) -> tuple[Array, T]:
            digits = [lax.rem(lax.div(k, rule.count**j), rule.count) for j in range(dimensions)]
            inner, values = over(f - 1, [rule.nodes[d] for d in digits] + outer)
            log_weight = sum(rule.log_weights[d] for d in digits)
            return totals(inner, chain.index[f], chain.levels[f]) + log_weight, values

        def accumulate(k: Array, state: tuple[Array, T]) -> tuple[Array, T]:
            term, values = at_node(k.astype(np.int32))
            total, share = _log_add(state[0], term)
            share = spread(share, level_of_row[f])

            def updated(mean: Array, new: Array) -> Array:
                return jnp.where(share > 0, (1 - share) * mean + share * new, mean)

            return total, jax.tree.map(updated, state[1], values)

        if at_once:
            terms, values = jax.vmap(at_node)(np.arange(rule.count**dimensions, dtype=np.int32))
            return jax.nn.logsumexp(terms, 0), values
        total, means = blank(at_node, np.int32(0))
        return lax.fori_loop(np.int32(0), rule.count**dimensions, accumulate, (total - jnp.inf, means))

    return over(len(rules) - 1, [])


def _log_add(total: Array, term: Array) -> tuple[Array, Array]:
    """log(exp(total) + exp(term)), and the new term's share of it."""
    larger = term > total
    ratio = jnp.exp(jnp.where(larger, total - term, term - total))
    ratio = jnp.where(ratio > 0, ratio, 0.0)  # also where both are minus infinity
    return jnp.where(larger, term, total) + log1p(ratio), jnp.where(larger, 1.0, ratio) / (1 + ratio)
