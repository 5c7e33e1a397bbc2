"""A flexible link: the logistic function of a rising spline in eta."""

from collections.abc import Sequence

import jax.numpy as jnp
from jax import Array

from ..numerics import tails
from .link import Link, Shape
from .parameter import Parameter


def spline(log_slopes: Sequence[float], centre: float = 0.0, spacing: float = 1.0) -> Link:
    """The slope of logit(p) in eta passes smoothly from each exp(log_slope) to the next, `spacing` apart.

    Args:
        log_slopes: two or more. Zeros give the logit.
        centre: the middle of the pieces, where logit(p) is eta.
        spacing: the width of a piece.

    Returns:
        The link, with all its parameters held.
    """
    if len(log_slopes) < 2 or not spacing > 0:
        raise ValueError("A spline link needs at least two log_slopes and a positive spacing.")
    values = {"centre": centre, "spacing": spacing} | {f"s{k}": s for k, s in enumerate(log_slopes)}
    parameters = tuple(Parameter(name, 0.0) for name in values)
    return Link(None, "spline", parameters, _log_probs, shape=Shape((0.0, 1.0), ())).fix(**values)


def _log_probs(eta: Array, centre: Array, spacing: Array, **log_slopes: Array) -> tails.Pair:
    ordered = [log_slopes[f"s{k}"] for k in range(len(log_slopes))]
    return tails.log_logistic(log_odds(eta, jnp.stack(jnp.broadcast_arrays(*ordered), -1), centre, spacing))


def log_odds(eta: Array, log_slopes: Array, centre: Array, spacing: Array) -> Array:
    slopes, pieces = jnp.exp(log_slopes), log_slopes.shape[-1]
    knots, place = jnp.arange(pieces - 1) - (pieces - 2) / 2, jnp.asarray((eta - centre) / spacing)
    bends = jnp.diff(slopes) * (_ramp(place[..., None] - knots) - _ramp(-knots))
    return centre + spacing * (slopes[..., 0] * place + bends.sum(-1))


def _ramp(x: Array) -> Array:
    """max(x, 0) smoothed by a quadratic B-spline, which leaves three continuous derivatives."""
    inside = jnp.where(x > 0, -x, x)
    outer, inner = (jnp.where(inside > -reach, inside + reach, 0.0) ** 4 for reach in (1.5, 0.5))
    return jnp.where(x > 0, x, 0.0) + (outer - 3 * inner) / 24
