"""A flexible link: the logistic function of a rising spline in eta."""

from collections.abc import Sequence

import jax.numpy as jnp
import numpy as np
from jax import Array

from ..numerics import tails
from .link import Link, Shape
from .parameter import Parameter, as_parameters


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


def spline_of_array(log_slopes: Array, centre: Array, spacing: Array) -> Link:
    """`spline` with its log-slopes in one traced array, to differentiate in."""
    parameters = {"centre": 0.0, "spacing": 1.0, "log_slopes": np.zeros(len(log_slopes))}
    link = Link(None, "spline", as_parameters(parameters), _log_probs_of_array)
    return link.fix(log_slopes=log_slopes, centre=centre, spacing=spacing)


def _log_probs_of_array(eta: Array, centre: Array, spacing: Array, log_slopes: Array) -> tails.Pair:
    return tails.log_logistic(log_odds(eta, log_slopes, centre, spacing))


def _log_probs(eta: Array, centre: Array, spacing: Array, **log_slopes: Array) -> tails.Pair:
    ordered = [log_slopes[f"s{k}"] for k in range(len(log_slopes))]
    return _log_probs_of_array(eta, centre, spacing, jnp.stack(jnp.broadcast_arrays(*ordered), -1))


def log_odds(eta: Array, log_slopes: Array, centre: Array, spacing: Array) -> Array:
    slopes = jnp.exp(log_slopes)
    pieces = log_slopes.shape[-1]
    knots = jnp.arange(pieces - 1) - (pieces - 2) / 2
    place = jnp.asarray((eta - centre) / spacing)
    bends = jnp.diff(slopes) * (_ramp(place[..., None] - knots) - _ramp(-knots))
    return centre + spacing * (slopes[..., 0] * place + bends.sum(-1))


def _ramp(x: Array) -> Array:
    """max(x, 0) smoothed by a quadratic B-spline, which leaves three continuous derivatives."""
    inside = jnp.where(x > 0, -x, x)
    outer, inner = (jnp.where(inside > -reach, inside + reach, 0.0) ** 4 for reach in (1.5, 0.5))
    return jnp.where(x > 0, x, 0.0) + (outer - 3 * inner) / 24
