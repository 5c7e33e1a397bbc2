"""What the families that ship have in common: closed forms for what a user's family finds numerically."""

from collections.abc import Callable
from functools import cached_property, partial
from typing import ClassVar

import jax.numpy as jnp
from jax import Array

from ..links import Link, identity
from ..numerics.derivatives import with_slope
from .family import Extra, Family, Response, Searched
from .support import Support


class ExponentialFamily(Family):
    """A subclass writes its log-density as `kernel` and `constant`, which keep their digits in the tails."""

    known_by_class = True
    exponential = True
    searched: ClassVar[tuple[Extra, ...]] = ()

    def __init__(
        self,
        name: str,
        link: str,
        support: Support,
        variance: Callable[..., Array],
        sample: Callable[..., Array],
    ) -> None:
        parameters = {
            extra.name: (float(extra.transform.constrain(extra.start)), 0.0, None) for extra in self.searched
        }
        super().__init__(partial(_log_density, self), link, parameters, sample, support, variance, name)

    def __eq__(self, other: object) -> bool:
        return type(other) is type(self)

    def __hash__(self) -> int:
        return hash(type(self))

    def __reduce__(self) -> tuple[object, ...]:
        return type(self), ()

    def frozen(self) -> Family:
        return self

    def is_concave_under(self, link: Link) -> bool | None:
        return None if link.shape is None else self.name in link.shape.concave_for

    @cached_property
    def extras(self) -> tuple[Extra, ...]:
        return self.searched

    def saturated(self, searched: Searched, response: Response) -> Array:
        """The kernel where the mean equals the outcome."""
        return jnp.zeros_like(response.y)

    def information(self, link: Link, eta: Array, searched: Searched, response: Response) -> Array:
        """The expected curvature in eta, which is IRLS's weight."""
        assert self.variance is not None
        mean, slope = with_slope(link.mean, eta)
        variance = self.variance(mean, **self.natural(searched))
        return response.weights * jnp.where(slope == 0, 0.0, slope * (slope / variance))

    def draw(self, key: Array, mean: Array, searched: Searched, trials: Array | None) -> Array:
        assert self.sample is not None
        return self.sample(key, mean, **self.natural(searched))


def _log_density(family: Family, y: Array, mean: Array, **parameters: Array) -> Array:
    searched = family.unconstrained(parameters)
    y, mean = jnp.broadcast_arrays(jnp.asarray(y, float), jnp.asarray(mean, float))
    response = family.prepare(Response(y, jnp.ones_like(y)))
    return family.kernel(identity, mean, searched, response) + family.constant(searched, response)
