"""What a link is."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from ..numerics.elementary import log, log1p


class Parameter(NamedTuple):
    """A link parameter. It is estimated from `start`, within its bounds, unless the link fixes it."""

    name: str
    start: float
    lower: float = -math.inf
    upper: float = math.inf


class Shape(NamedTuple):
    """What is known of a link without probing it."""

    limits: tuple[float, float]  # the mean as eta falls, and as it rises, without bound
    concave_for: tuple[str, ...]  # the families whose log-likelihood is concave in eta


def _static(default: Any = None) -> Any:
    return field(default=default, metadata={"static": True})


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Link:
    """A link, given by its inverse: `inverse(eta, **parameters)` is the mean.

    `log_probs` (log p and log(1 - p)) and `log_mean` take the same arguments. They are optional, and keep
    the tails accurate where the mean itself rounds off. `values` fixes parameters, to numbers or to one
    number for each member of a batch.
    """

    inverse: Callable[..., Array] = field(metadata={"static": True})
    name: str = _static("custom")
    parameters: tuple[Parameter, ...] = _static(())
    log_probs: Callable[..., tuple[Array, Array]] | None = _static()
    log_mean: Callable[..., Array] | None = _static()
    shape: Shape | None = _static()
    values: Mapping[str, Any] = field(default_factory=dict)

    def __repr__(self) -> str:
        settings = [f"{p.name}={self.values.get(p.name, '?')}" for p in self.parameters]
        return f"{self.name}({', '.join(settings)})" if settings else self.name

    @property
    def free(self) -> tuple[Parameter, ...]:
        """The parameters left to estimate."""
        return tuple(p for p in self.parameters if p.name not in self.values)

    def fix(self, **values: Any) -> "Link":
        """The same link with these parameters held at the given values."""
        known = [p.name for p in self.parameters]
        if unknown := sorted(set(values) - set(known)):
            raise ValueError(
                f"The {self.name} link has no parameter {unknown[0]!r}; it has {known or 'none'}."
            )
        return replace(self, values={**self.values, **values})

    def mean(self, eta: Array) -> Array:
        return self.inverse(eta, **self.values)

    def log_of_mean(self, eta: Array) -> Array:
        """NaN where the mean is negative."""
        if self.log_mean is not None:
            return self.log_mean(eta, **self.values)
        if self.log_probs is not None:
            return self.log_probs(eta, **self.values)[0]
        return log(self.mean(eta))

    def log_of_probs(self, eta: Array) -> tuple[Array, Array]:
        """log p and log(1 - p). One is NaN where p is no probability."""
        if self.log_probs is not None:
            return self.log_probs(eta, **self.values)
        p = self.mean(eta)
        # Where an outcome is certain to rounding, a plain formula's derivatives are 0 * infinity.
        return jnp.where(p == 1, 0.0, self.log_of_mean(eta)), jnp.where(p < 1e-30, 0.0, log1p(-p))
