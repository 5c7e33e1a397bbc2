"""A family and a link together: each row's log-density in eta and in a vector of extra parameters."""

from dataclasses import dataclass, field
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from ..links import Link, Parameter
from ..numerics.derivatives import partials, with_slope
from .family import Family, Response


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Likelihood:
    """`extra` holds the link's free parameters, then the family's dispersion if it has one."""

    family: Family = field(metadata={"static": True})
    link: Link

    @property
    def extras(self) -> tuple[Parameter, ...]:
        return self.link.free + ((self.family.dispersion,) if self.family.dispersion else ())

    @property
    def canonical(self) -> bool:
        """Whether observed and expected curvature coincide."""
        return self.link.shape is not None and self.link.name == self.family.canonical_link

    @property
    def quadratic(self) -> bool:
        """Whether the curvature is constant in eta, which makes the Laplace approximation exact."""
        return self.canonical and self.family.name == "gaussian"

    def at(self, extra: Array) -> tuple[Link, Any]:
        """The link and the dispersion that `extra` stands for."""
        link = self.link.fix(**{p.name: extra[i] for i, p in enumerate(self.link.free)})
        return link, extra[-1] if self.family.dispersion else None

    def kernel(self, eta: Array, extra: Array, response: Response) -> Array:
        """The part of each row's log-density that depends on eta; NaN outside the mean's range."""
        link, dispersion = self.at(extra)
        return _used(response, self.family.kernel(link, eta, dispersion, response))

    def constant(self, extra: Array, response: Response) -> Array:
        return _used(response, self.family.constant(self.at(extra)[1], response))

    def varying(self, eta: Array, extra: Array, response: Response) -> Array:
        """The part of each row's log-density that any parameter changes."""
        kernel = self.kernel(eta, extra, response)
        return kernel + self.constant(extra, response) if self.family.dispersion else kernel

    def remainder(self, extra: Array, response: Response) -> Array | float:
        """What `varying` leaves out of the log-likelihood."""
        return 0.0 if self.family.dispersion else self.constant(extra, response).sum()

    def information(self, eta: Array, extra: Array, response: Response) -> Array:
        link, dispersion = self.at(extra)
        return _used(response, self.family.information(link, eta, dispersion, response))

    def shifts(self, eta: Array, extra: Array, response: Response) -> Array:
        """For each extra parameter, the change in eta that carries the same information, (m, n).

        This is exact for a link parameter. For a dispersion it is the average-information approximation.
        """
        slope = with_slope(self.at(extra)[0].mean, eta)[1]
        shifts = partials(lambda extra: self.at(extra)[0].mean(eta), extra) / slope
        if self.family.dispersion:
            scores = partials(
                lambda extra: with_slope(lambda e: self.kernel(e, extra, response), eta)[1], extra
            )
            shifts = shifts.at[-1].set(-scores[-1] / self.information(eta, extra, response) / jnp.sqrt(2))
        return jnp.where(jnp.isfinite(shifts), shifts, 0.0)

    def deviance(self, eta: Array, extra: Array, response: Response) -> Array:
        """Each row's deviance, scaled by the dispersion."""
        return 2 * (_used(response, self.family.saturated(response)) - self.kernel(eta, extra, response))


def _used(response: Response, values: Array) -> Array:
    return jnp.where(response.weights > 0, values, 0.0)
