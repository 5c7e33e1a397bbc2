"""Rules for expectations under the standard normal distribution."""

from functools import cache
from typing import NamedTuple

import numpy as np

MAX_NODES = 2048


class Rule(NamedTuple):
    """Padded to one length, so that every rule runs through the same compiled code."""

    nodes: np.ndarray
    log_weights: np.ndarray
    count: np.int32


def _rule(nodes: np.ndarray, log_weights: np.ndarray) -> Rule:
    # Centre first: a running mean that began in a far tail would carry its huge values as rounding error.
    order = np.argsort(np.abs(nodes), kind="stable")
    normalised = log_weights[order] - np.logaddexp.reduce(log_weights)
    padding = (0, MAX_NODES - len(nodes))
    return Rule(np.pad(nodes[order], padding), np.pad(normalised, padding), np.int32(len(nodes)))


@cache
def hermite(count: int) -> Rule:
    """Gauss-Hermite: the fewest nodes for an integrand that is nearly normal."""
    nodes, weights = np.polynomial.hermite_e.hermegauss(count)
    return _rule(nodes, np.log(weights))


@cache
def trapezoid(count: int, reach: float, stretch: float = 1e3) -> Rule:
    """Even steps in t, with z = stretch sinh(t): fine near the mode, and out to `reach` for a skewed tail."""
    t = np.linspace(-1, 1, count) * np.arcsinh(reach / stretch)
    nodes = stretch * np.sinh(t)
    return _rule(nodes, np.log(np.cosh(t)) - nodes**2 / 2)


@cache
def legendre(panels: int, reach: float, stretch: float) -> Rule:
    """Six-point Gauss-Legendre on each of some equal panels of the same scale."""
    offsets, weights = np.polynomial.legendre.leggauss(6)
    t = ((np.arange(1 - panels, panels, 2)[:, None] + offsets) / panels).ravel() * np.arcsinh(reach / stretch)
    nodes = stretch * np.sinh(t)
    return _rule(nodes, np.log(np.tile(weights, panels) * np.cosh(t)) - nodes**2 / 2)
