"""A family and a link together: each row's log-density in eta and in a vector of extra parameters."""

from dataclasses import dataclass, field

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from ..links import Link
from ..numerics.derivatives import partials, with_slope
from ..numerics.transforms import Values
from .family import Extra, Family, Response, Searched


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Likelihood:
    """The vector `extra` has an entry for each of `extras`. Ask here where a parameter lies in it."""

    family: Family = field(metadata={"static": True})
    link: Link

    @property
    def extras(self) -> tuple[Extra, ...]:
        """The link's free numbers, then the family's."""
        return (*(Extra(*entry, name=entry.name) for entry in self.link.free), *self.family.extras)

    @property
    def starts(self) -> np.ndarray:
        return np.array([extra.start for extra in self.extras], float)

    @property
    def of_link(self) -> slice:
        return slice(len(self.link.free))

    @property
    def of_family(self) -> slice:
        return slice(len(self.link.free), len(self.extras))

    def position(self, key: str) -> int:
        return [extra.key for extra in self.extras].index(key)

    @property
    def canonical(self) -> bool:
        """Whether observed and expected curvature coincide."""
        return self.link.shape is not None and self.link.name == self.family.canonical_link

    @property
    def quadratic(self) -> bool:
        """Whether the curvature is constant in eta, which makes the Laplace approximation exact."""
        return self.canonical and self.family.is_normal

    def at(self, extra: Values) -> tuple[Link, Searched]:
        """The link and the family's parameters that the last axis of `extra` stands for."""
        own = enumerate(self.family.extras, self.of_family.start)
        return self.link.at(extra), {parameter.key: extra[..., k] for k, parameter in own}

    def with_scale(self, extra: Values, log_dispersion: Array | float) -> Array:
        """The vector for a family that has a scale, from one that has at least the link's entries."""
        return jnp.append(extra[self.of_link], log_dispersion)

    def mean(self, eta: Array, extra: Array) -> Array:
        return self.link.at(extra).mean(eta)

    def variance(self, mean: Values, extra: Values) -> Values:
        """Of one observation, or one trial, of weight 1. NaN if the family does not say."""
        if self.family.variance is None:
            return mean + jnp.nan
        return self.family.variance(mean, **self.family.natural(self.at(extra)[1]))

    def kernel(self, eta: Array, extra: Array, response: Response) -> Array:
        """The part of each row's log-density that depends on eta; NaN outside the mean's range."""
        link, searched = self.at(extra)
        return _used(response, self.family.kernel(link, eta, searched, response))

    def constant(self, extra: Array, response: Response) -> Array:
        return _used(response, self.family.constant(self.at(extra)[1], response))

    def varying(self, eta: Array, extra: Array, response: Response) -> Array:
        """The part of each row's log-density that any parameter changes."""
        kernel = self.kernel(eta, extra, response)
        return kernel + self.constant(extra, response) if self.family.extras else kernel

    def remainder(self, extra: Array, response: Response) -> Array | float:
        """What `varying` leaves out of the log-likelihood."""
        return 0.0 if self.family.extras else self.constant(extra, response).sum()

    def information(self, eta: Array, extra: Array, response: Response) -> Array:
        link, searched = self.at(extra)
        return _used(response, self.family.information(link, eta, searched, response))

    def shifts(self, eta: Array, extra: Array, response: Response) -> Array:
        """For each extra parameter, the change in eta that carries the same information, (m, n).

        This is exact for the link's. For the family's it is the average-information approximation.
        """

        def score(extra: Array) -> Array:
            return with_slope(lambda eta: self.kernel(eta, extra, response), eta)[1]

        slope = with_slope(lambda eta: self.mean(eta, extra), eta)[1]
        shifts = partials(lambda extra: self.mean(eta, extra), extra) / slope
        if self.family.extras:
            by_family = -partials(score, extra)[self.of_family] / self.information(eta, extra, response)
            shifts = shifts.at[self.of_family].set(by_family / jnp.sqrt(2))
        return jnp.where(jnp.isfinite(shifts), shifts, 0.0)

    def deviance(self, eta: Array, extra: Array, response: Response) -> Array:
        """Each row's deviance, scaled by any dispersion."""
        saturated = self.family.saturated(self.at(extra)[1], response)
        return 2 * (_used(response, saturated) - self.kernel(eta, extra, response))


def _used(response: Response, values: Array) -> Array:
    return jnp.where(response.weights > 0, values, 0.0)
