"""What the fitting strategy needs to know of a link: declared for the built-in ones, probed for users'."""

from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from ..families import Likelihood, Response
from ..numerics.derivatives import derivatives
from ..runtime import run
from .inputs import likelihood_operand

_GRID = np.sinh(np.linspace(-6, 6, 384))
_SHARES = np.array([0.02, 0.1, 0.5, 0.95])  # of the way to a bound
_FAR = np.array([[-1e15, -500.0, -30.0], [1e15, 500.0, 30.0]])


class Traits(NamedTuple):
    concave: np.ndarray  # whether the log-likelihood is concave in eta, for each member or for all
    limits: tuple[float, float]  # the mean as eta falls, and as it rises, without bound
    range: tuple[float, float]  # what the family allows

    def side(self, edge: float) -> int:
        """The direction in which eta takes the mean to this edge of its range, or 0 if neither does."""
        return int(self.limits[1] == edge) - int(self.limits[0] == edge)

    @property
    def reachable_edges(self) -> list[float]:
        """The edges of the range that the mean may reach at a finite eta."""
        leaves = not all(self.range[0] <= limit <= self.range[1] for limit in self.limits)
        return [edge for edge in self.range if leaves and np.isfinite(edge) and not self.side(edge)]


def traits_of(likelihood: Likelihood) -> Traits:
    family, shape = likelihood.family, likelihood.link.shape
    if shape is not None:
        return Traits(np.array([family.name in shape.concave_for]), shape.limits, family.range)
    concave, far, usable = run(_probe, likelihood_operand(likelihood))
    if not usable.all():
        raise ValueError(
            f"The link never gives a mean that the {family.name} family allows and that varies with eta. "
            "Pass the inverse link: the mean as a function of eta."
        )
    ends = [next((value for value in side if not np.isnan(value)), np.nan) for side in far[0]]
    low, high = (
        next((edge for edge in family.range if abs(end - edge) < 1e-6), end) for end in map(float, ends)
    )
    return Traits(concave, (low, high), family.range)


def _probe(likelihood: Likelihood) -> tuple[Array, Array, Array]:
    """With parameters to estimate, concavity must hold wherever they are likely to go."""
    concave, far, usable = jax.vmap(partial(_probe_at, likelihood))(_settings(likelihood))
    return concave.all(), far[0], usable[0]


def _settings(likelihood: Likelihood) -> np.ndarray:
    """The extra parameters at their starts, then with each of the link's moved in turn."""
    start = np.array([p.start for p in likelihood.extras])
    settings = [start]
    for k, p in enumerate(likelihood.link.free):
        down, up = (min(abs(bound - p.start), 8 * max(abs(p.start), 1)) for bound in (p.lower, p.upper))
        moves = np.concatenate([-down * _SHARES, up * _SHARES])
        settings += [start + move * (np.arange(len(start)) == k) for move in moves]
    return np.array(settings)


def _probe_at(likelihood: Likelihood, extra: Array) -> tuple[Array, Array, Array]:
    family, eta = likelihood.family, jnp.asarray(_GRID)
    link = likelihood.at(extra)[0]
    mean, slope = derivatives(link.mean, eta, 1)
    # Nearer an edge than this, rounding in a plain formula shows as false curvature.
    inside = (mean > family.range[0] + 1e-6) & (mean < family.range[1] - 1e-6) & (slope != 0)
    outcomes = [mean * 0, mean * 0 + 1] if family.name == "binomial" else [mean / 100, mean * 100]
    convex = (inside & (slope > 0)).any() & (
        inside & (slope < 0)
    ).any()  # a link that turns has mirror optima
    for y in outcomes:
        response = family.prepare(Response(y, jnp.ones_like(y)))
        _, score, bend = derivatives(lambda eta, r=response: likelihood.kernel(eta, extra, r), eta, 2)  # type: ignore[misc]
        convex |= (inside & (bend > 1e-7 * score**2 + 1e-12)).any()
    return ~convex, link.mean(jnp.asarray(_FAR)), inside.any()
