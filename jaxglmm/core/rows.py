"""Row-by-row quantities at a given linear predictor: means, residual pieces and random draws."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from ..families import SCALE, Family, Likelihood, Response
from ..numerics.derivatives import derivatives, partials, with_slope
from ..numerics.rules import Rule
from ..numerics.segments import spread
from ..numerics.transforms import Transform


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
        value, slope, bend = derivatives(likelihood.link.at(extra).mean, shifted, 2)
        by_extra = partials(lambda extra: likelihood.mean(shifted, extra), extra).T
        slopes = (
            jnp.where(jnp.isnan(part), 0.0, part) for part in (slope, bend / 2, by_extra)
        )  # 0 * infinity
        return jax.tree.map(
            lambda t, new: t + jnp.exp(rule.log_weights[k]) * new, total, Mean(value, *slopes)
        )

    zero = jnp.zeros_like(eta)
    return lax.fori_loop(0, rule.count, add, Mean(zero, zero, zero, jnp.zeros((len(eta), len(extra)))))


def pieces(likelihood: Likelihood, extra: Array, eta: Array, response: Response) -> Pieces:
    response = likelihood.family.prepare(response)
    value, slope = with_slope(likelihood.link.at(extra).mean, eta)
    _, score, bend = derivatives(lambda eta: likelihood.kernel(eta, extra, response), eta, 2)
    return Pieces(
        mean=value,
        slope=slope,
        variance=likelihood.variance(value, extra),
        deviance=likelihood.deviance(eta, extra, response),
        score=score,
        information=likelihood.information(eta, extra, response),
        curvature=-bend,
    )


def family_scores(likelihood: Likelihood, extra: Array, eta: Array, response: Response) -> Array:
    """The slopes (n, k) of each row's log-density in the family's parameters."""
    response = likelihood.family.prepare(response)
    return partials(lambda extra: likelihood.varying(eta, extra, response), extra)[likelihood.of_family].T


def has_density(family: Family, y: Array) -> Array:
    """Whether each outcome's log-density is finite at some mean, with the parameters at their starts."""
    central = Transform(*family.range).constrain(jnp.zeros_like(y))
    means = jnp.stack([central, jnp.clip(y, *family.range), jnp.clip(y, *family.range) + 1e-9])
    return jnp.isfinite(family.log_density(y, means, **family.starts)).any(0)


class RandomTerm(NamedTuple):
    """Effects `root @ u` on the covariates Z (q, n), for as many levels as `levels` is long."""

    codes: Array
    Z: Array
    root: Array
    levels: Array


def with_new_effects(key: Array, eta: Array, terms: tuple[RandomTerm, ...]) -> tuple[Array, Array]:
    """eta with fresh random effects added, and the key for the outcomes."""
    outcome_key, *keys = jax.random.split(key, 1 + len(terms))
    for term, key in zip(terms, keys, strict=True):
        effects = term.root @ jax.random.normal(key, (len(term.levels), len(term.root))).T
        eta += (spread(effects, term.codes) * term.Z).sum(0)
    return eta, outcome_key


def outcomes(
    key: Array,
    likelihood: Likelihood,
    extra: Array,
    mean: Array,
    precisions: Array | None,
    trials: Array | None,
) -> Array:
    """A draw for each row; NaN where its mean leaves the family's range. Precisions divide the dispersion."""
    family = likelihood.family
    searched = dict(likelihood.at(extra)[1])
    if precisions is not None:
        searched[SCALE] -= jnp.log(jnp.where(precisions > 0, precisions, 1.0))
    valid = (mean >= family.range[0]) & (mean <= family.range[1]) & jnp.isfinite(mean)
    return jnp.where(valid, family.draw(key, jnp.where(valid, mean, 0.5), searched, trials), jnp.nan)
