"""Row-by-row quantities at a given linear predictor: means, residual pieces and random draws."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from ..families import Likelihood, Response
from ..numerics.derivatives import derivatives, partials, with_slope
from ..numerics.rules import Rule
from ..numerics.segments import spread


class Mean(NamedTuple):
    """The mean, and its slopes in eta, in eta's variance and in the extra parameters (n, m)."""

    value: Array
    by_eta: Array
    by_variance: Array
    by_extra: Array


class Pieces(NamedTuple):
    mean: Array
    slope: Array
    variance: Array  # of one observation or trial of weight 1
    deviance: Array  # scaled by the dispersion
    score: Array
    information: Array
    curvature: Array


def mean(likelihood: Likelihood, extra: Array, eta: Array, variance: Array, rule: Rule) -> Mean:
    """The mean, averaged over a normal shift of eta with this variance."""

    def add(k: Array, total: Mean) -> Mean:
        shifted = eta + jnp.sqrt(variance) * rule.nodes[k]
        value, slope, bend = derivatives(likelihood.at(extra)[0].mean, shifted, 2)
        by_extra = partials(lambda extra: likelihood.at(extra)[0].mean(shifted), extra).T
        slopes = (
            jnp.where(jnp.isnan(part), 0.0, part) for part in (slope, bend / 2, by_extra)
        )  # 0 * infinity
        return jax.tree.map(
            lambda t, new: t + jnp.exp(rule.log_weights[k]) * new, total, Mean(value, *slopes)
        )

    zero = jnp.zeros_like(eta)
    return lax.fori_loop(0, rule.count, add, Mean(zero, zero, zero, jnp.zeros((len(eta), len(extra)))))


def pieces(likelihood: Likelihood, extra: Array, eta: Array, response: Response) -> Pieces:
    response, (link, dispersion) = likelihood.family.prepare(response), likelihood.at(extra)
    value, slope = with_slope(link.mean, eta)
    _, score, bend = derivatives(lambda eta: likelihood.kernel(eta, extra, response), eta, 2)
    deviance, information = (f(eta, extra, response) for f in (likelihood.deviance, likelihood.information))
    return Pieces(
        value, slope, likelihood.family.variance(value, dispersion), deviance, score, information, -bend
    )


class RandomTerm(NamedTuple):
    """Effects `root @ u` on the covariates Z (q, n), for as many levels as `levels` is long."""

    codes: Array
    Z: Array
    root: Array
    levels: Array


def draw(
    key: Array,
    likelihood: Likelihood,
    extra: Array,
    eta: Array,
    terms: tuple[RandomTerm, ...],
    response: Response,
) -> Array:
    """A response, with new random effects added to eta. NaN where the mean leaves the family's range."""
    outcome_key, *keys = jax.random.split(key, 1 + len(terms))
    for term, key in zip(terms, keys, strict=True):
        effects = term.root @ jax.random.normal(key, (len(term.levels), len(term.root))).T
        eta += (spread(effects, term.codes) * term.Z).sum(0)
    link, dispersion = likelihood.at(extra)
    value, (lowest, highest) = link.mean(eta), likelihood.family.range
    valid = (value >= lowest) & (value <= highest) & jnp.isfinite(value)
    return jnp.where(
        valid,
        likelihood.family.sample(outcome_key, jnp.where(valid, value, 0.5), dispersion, response),
        jnp.nan,
    )
