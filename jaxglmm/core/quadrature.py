"""Adaptive quadrature, as a correction to the Laplace approximation.

Centre and scale the effects by Laplace's normal approximation, so that they are z ~ N(0, I) and row i's
linear predictor moves by d = loadings[:, i] @ z. The exact integral is then Laplace's times E exp(sum of
remainders), where a row's remainder is l(eta + d) - l - l' d + w d^2 / 2. Nested factors nest the rule.
The number of nodes is a run-time value, and memory does not depend on it.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from ..numerics.control import blank
from ..numerics.derivatives import partials, with_slope
from ..numerics.elementary import log1p
from ..numerics.linalg import added
from ..numerics.rules import Rule
from ..numerics.segments import spread, totals
from .model import Model


class Expansion(NamedTuple):
    """Each row's log-density about the modes, as the Laplace approximation sees it."""

    eta: Array
    extra: Array
    value: Array
    score: Array
    weights: Array


class Moments(NamedTuple):
    """Each row's posterior means, from which the correction's gradient follows."""

    score: Array
    by_extra: Array
    shift: Array
    square: Array
    by_loading: Array


def integrate(model: Model, at: Expansion, loadings: Array, rules: tuple[Rule, ...]) -> tuple[Array, Moments]:
    """What each outermost level adds to the log-likelihood, with a rule for each factor, finest first."""
    chain, likelihood = model.structure.head, model.likelihood
    level_of_row = [chain.index[0]]
    for parents in chain.index[1 : len(rules)]:
        level_of_row.append(spread(parents, level_of_row[-1]))

    def of_rows(z: list[Array]) -> tuple[Array, Moments]:
        shift = added(loading * value for loading, value in zip(loadings, z, strict=True))
        eta = at.eta + shift
        value, score = with_slope(lambda eta: likelihood.varying(eta, at.extra, model.response), eta)
        by_extra = partials(lambda extra: likelihood.varying(eta, extra, model.response), at.extra)
        remainder = value - at.value - shift * (at.score - at.weights * shift / 2)
        slope = score - at.score + at.weights * shift
        moments = Moments(score, by_extra, shift, shift * shift, slope * jnp.stack(z)[:, None])
        # A node where the mean leaves its range has no likelihood.
        return jnp.where(jnp.isnan(remainder), -jnp.inf, remainder), moments

    def over(f: int, outer: list[Array]) -> tuple[Array, Moments]:
        if f < 0:
            return of_rows(outer)
        rule, dimensions = rules[f], sum(chain.blocks[f])

        @jax.jit  # traced once, for its shapes and for the loop
        def at_node(k: Array) -> tuple[Array, Moments]:
            digits = [lax.rem(lax.div(k, rule.count**j), rule.count) for j in range(dimensions)]
            inner, moments = over(f - 1, [rule.nodes[d] for d in digits] + outer)
            return totals(inner, chain.index[f], chain.levels[f]) + sum(
                rule.log_weights[d] for d in digits
            ), moments

        def accumulate(k: Array, state: tuple[Array, Moments]) -> tuple[Array, Moments]:
            term, moments = at_node(k)
            total, share = _log_add(state[0], term)
            share = spread(share, level_of_row[f])
            return total, jax.tree.map(
                lambda m, new: jnp.where(share > 0, (1 - share) * m + share * new, m), state[1], moments
            )

        total, moments = blank(at_node, jnp.int32(0))
        return lax.fori_loop(jnp.int32(0), rule.count**dimensions, accumulate, (total - jnp.inf, moments))

    return over(len(rules) - 1, [])


def _log_add(total: Array, term: Array) -> tuple[Any, Any]:
    """log(exp(total) + exp(term)), and the new term's share of it."""
    larger = term > total
    ratio = jnp.exp(jnp.where(larger, total - term, term - total))
    ratio = jnp.where(ratio > 0, ratio, 0.0)  # also where both are minus infinity
    return jnp.where(larger, term, total) + log1p(ratio), jnp.where(larger, 1.0, ratio) / (1 + ratio)
