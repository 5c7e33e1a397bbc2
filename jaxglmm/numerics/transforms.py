"""Maps from the real line onto a parameter's range."""

import math
from types import ModuleType
from typing import NamedTuple, TypeAlias

import jax.numpy as jnp
import numpy as np
from jax import Array

Values: TypeAlias = np.ndarray | Array


class Transform(NamedTuple):
    """The identity, an exponential away from one bound, or a logistic curve between two.

    NumPy arrays stay NumPy arrays, so that reading a result compiles nothing.
    """

    lower: float = -math.inf
    upper: float = math.inf
    rate: float = 1.0  # of the exponential: 1/2 turns a log variance into a standard deviation

    @property
    def prefix(self) -> str:
        """What the unconstrained value's name starts with."""
        finite_bounds = math.isfinite(self.lower) + math.isfinite(self.upper)
        return ("", "log_", "logit_")[finite_bounds]

    def constrain(self, free: Values) -> Values:
        xp = _namespace(free)
        if math.isfinite(self.lower) and math.isfinite(self.upper):
            return self.lower + (self.upper - self.lower) * xp.exp(-xp.logaddexp(0.0, -free))
        if math.isfinite(self.lower):
            return self.lower + xp.exp(self.rate * free)
        if math.isfinite(self.upper):
            return self.upper - xp.exp(-self.rate * free)
        return free

    def slope(self, free: Values) -> Values:
        """Of `constrain`."""
        value = self.constrain(free)
        if math.isfinite(self.lower) and math.isfinite(self.upper):
            return (value - self.lower) * (self.upper - value) / (self.upper - self.lower)
        if self.prefix:
            return self.rate * abs(value - (self.lower if math.isfinite(self.lower) else self.upper))
        return 1 + 0 * free

    def unconstrain(self, value: Values) -> Values:
        """Infinite at a bound."""
        if not self.prefix:
            return value
        above = _log(value - self.lower) if math.isfinite(self.lower) else 0.0
        below = _log(self.upper - value) if math.isfinite(self.upper) else 0.0
        return (above - below) / self.rate


def _log(gap: Values) -> Values:
    """At zero its slope is 0, so that a parameter held at its bound spoils no other derivative."""
    xp = _namespace(gap)
    return xp.where(gap == 0, -np.inf, xp.log(xp.where(gap == 0, 1.0, gap)))


def _namespace(values: Values) -> ModuleType:
    return jnp if isinstance(values, Array) else np
