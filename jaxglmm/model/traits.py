"""What the fitting strategy needs to know of a likelihood: declared for what ships, and otherwise probed."""

from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from ..families import Family, Likelihood, Response
from ..families.support import REAL
from ..numerics.derivatives import derivatives
from ..runtime import run
from .inputs import likelihood_operand

_GRID = np.sinh(np.linspace(-6, 6, 384))
_SHARES = np.array([0.02, 0.1, 0.5, 0.95])  # of the way to a bound
_FAR = np.array([[-1e15, -500.0, -30.0], [1e15, 500.0, 30.0]])
_OUTCOMES = np.array([-1e3, -30, -1, 0, 1e-6, 1e-3, 0.1, 0.5, 0.9, 1 - 1e-6, 1, 2, 3, 7, 30, 1e3, 1e6])
_NEAR_EDGE = 1e-13


class Traits(NamedTuple):
    concave: np.ndarray  # whether the log-likelihood is concave in eta, for each member or for all
    limits: tuple[float, float]  # the mean as eta falls, and as it rises, without bound
    range: tuple[float, float]  # what the family allows
    certain: tuple[
        float, float
    ]  # the outcome (of one trial) that each edge of the range makes certain, or NaN

    def side(self, edge: float) -> int:
        """The direction in which eta takes the mean to this edge of its range, or 0 if neither does."""
        return int(self.limits[1] == edge) - int(self.limits[0] == edge)

    @property
    def reachable_edges(self) -> list[float]:
        """The edges of the range that the mean may reach at a finite eta."""
        leaves = not all(self.range[0] <= limit <= self.range[1] for limit in self.limits)
        return [edge for edge in self.range if leaves and np.isfinite(edge) and not self.side(edge)]

    @property
    def may_separate(self) -> bool:
        return not np.isnan(self.certain).all()

    def sides(self, y: np.ndarray, trials: np.ndarray | float) -> np.ndarray:
        """The direction in which eta makes each outcome certain, or 0 if neither does."""
        low, high = self.range
        lowest, highest = self.certain
        return self.side(low) * (y == lowest) + self.side(high) * (y == highest * trials)


def traits_of(likelihood: Likelihood) -> Traits:
    family = likelihood.family
    shape = likelihood.link.shape
    if family.exponential:
        certain = (0.0 if family.discrete else np.nan, 1.0 if family.takes_trials else np.nan)
    else:
        certain = tuple(run(_certain_outcomes, family)[0].tolist())
    if shape is not None and (concave := family.is_concave_under(likelihood.link)) is not None:
        return Traits(np.array([concave]), shape.limits, family.range, certain)
    concave_members, far, usable = run(_probe, likelihood_operand(likelihood))
    if not usable.all():
        raise ValueError(
            f"The link never gives a mean that the {family.name} family allows and that varies with eta. "
            "Pass the inverse link: the mean as a function of eta."
        )
    limits = shape.limits if shape else (_limit(far[0, 0], family.range), _limit(far[0, 1], family.range))
    return Traits(concave_members, limits, family.range, certain)


def _limit(far_means: np.ndarray, edges: tuple[float, float]) -> float:
    """The furthest mean that is a number, or the edge that it all but equals."""
    end = next((float(mean) for mean in far_means if not np.isnan(mean)), np.nan)
    return next((edge for edge in edges if abs(end - edge) < 1e-6), end)


def _certain_outcomes(family: Family) -> Array:
    """Each end of a discrete support, or else of the mean's range, if its probability tends to 1."""
    outcomes = jnp.array(family.support[:2] if family.support and family.discrete else family.range)
    means = jnp.array(family.range) + jnp.array([_NEAR_EDGE, -_NEAR_EDGE])
    return jnp.where(
        jnp.abs(family.log_density(outcomes, means, **family.starts)) < 1e-3 * jnp.isfinite(means),
        outcomes,
        jnp.nan,
    )


def _probe(likelihood: Likelihood) -> tuple[Array, Array, Array]:
    """With parameters to estimate, concavity must hold wherever they are likely to go."""
    concave, far, usable = jax.vmap(partial(_probe_at, likelihood))(_settings(likelihood))
    # The values of an array are not tried, and new ones must not change what is compiled.
    has_arrays = any(parameter.is_array for parameter in likelihood.link.parameters)
    return concave.all() & (not has_arrays), far[0], usable[0]


def _settings(likelihood: Likelihood) -> np.ndarray:
    """The extra parameters at their starts, then with each of a user's scalars moved in turn."""
    start = likelihood.starts
    scalars = {parameter.name for parameter in likelihood.link.parameters}
    if not likelihood.family.exponential:
        scalars |= {parameter.name for parameter in likelihood.family.parameters}
    settings = [start]
    for k, extra in enumerate(likelihood.extras):
        if extra.name in scalars:
            down, up = np.minimum(np.abs([extra.lower, extra.upper] - start[k]), 8 * max(abs(start[k]), 1))
            moves = np.concatenate([-down * _SHARES, up * _SHARES])
            settings += [start + move * (np.arange(len(start)) == k) for move in moves]
    return np.array(settings)


def _probe_at(likelihood: Likelihood, extra: Array) -> tuple[Array, Array, Array]:
    family = likelihood.family
    eta = jnp.asarray(_GRID)
    link = likelihood.link.at(extra)
    mean, slope = derivatives(link.mean, eta, 1)
    # Nearer an edge than this, rounding in a plain formula shows as false curvature.
    inside = (mean > family.range[0] + 1e-6) & (mean < family.range[1] - 1e-6) & (slope != 0)

    def bends_upwards(y: Array) -> Array:
        response = family.prepare(Response(y * jnp.ones_like(eta), jnp.ones_like(eta)))
        _, score, bend = derivatives(lambda eta: likelihood.kernel(eta, extra, response), eta, 2)
        return (inside & (bend > 1e-7 * score**2 + 1e-12)).any()

    turns = (inside & (slope > 0)).any() & (inside & (slope < 0)).any()  # which gives mirror optima
    convex = jax.vmap(bends_upwards)(_telling_outcomes(family, mean)).any()
    return ~(turns | convex), link.mean(jnp.asarray(_FAR)), inside.any()


def _telling_outcomes(family: Family, mean: Array) -> Array:
    """Those on which to look for upward curvature. In an exponential family it is linear in the outcome."""
    if family.takes_trials:
        return jnp.array([0.0, 1.0])
    if family.exponential:
        return jnp.stack([mean / 100, mean * 100])
    support = family.support or REAL
    ends = np.nan_to_num(support[:2], posinf=0, neginf=0)
    candidates = np.concatenate(
        [_OUTCOMES, ends[0] + _OUTCOMES, ends[1] - _OUTCOMES] if ends.any() else [_OUTCOMES]
    )
    return jnp.asarray(candidates[support.contains(candidates)])
