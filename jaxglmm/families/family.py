"""What every family provides."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from ..links import Link, Parameter
from ..numerics.derivatives import with_slope


class Response(NamedTuple):
    """One fit's outcomes. A row of weight zero counts for nothing, which is also how rows are padded."""

    y: Array
    weights: Array
    trials: Array | None = None  # binomial only; None is one trial a row
    log_y: Array | None = None  # log(y), or 0 at y = 0; see `Family.prepare`


@dataclass(frozen=True)
class Family(ABC):
    """A row's weighted log-density is `kernel`, which depends on eta, plus `constant`, which does not."""

    name: ClassVar[str]
    default_link: ClassVar[str]
    canonical_link: ClassVar[str | None] = None
    range: ClassVar[tuple[float, float]] = (0.0, math.inf)  # of the mean
    discrete: ClassVar[bool] = True
    frequency_weights: ClassVar[bool] = True  # whether a weight of w is the likelihood of w equal rows
    dispersion: ClassVar[Parameter | None] = None  # on the scale that the optimiser works on

    def __init_subclass__(cls) -> None:
        jax.tree_util.register_static(cls)

    def prepare(self, response: Response) -> Response:
        """Add what every iteration would otherwise compute again."""
        return response

    @abstractmethod
    def kernel(self, link: Link, eta: Array, dispersion: Any, response: Response) -> Array: ...

    @abstractmethod
    def constant(self, dispersion: Any, response: Response) -> Array: ...

    @abstractmethod
    def variance(self, mean: Array, dispersion: Any) -> Array:
        """Of one observation (one trial) of weight 1."""

    @abstractmethod
    def sample(self, key: Array, mean: Array, dispersion: Any, response: Response) -> Array: ...

    def saturated(self, response: Response) -> Array:
        """The kernel where the mean equals the outcome."""
        return jnp.zeros_like(response.y)

    def information(self, link: Link, eta: Array, dispersion: Any, response: Response) -> Array:
        """The expected curvature in eta, which is IRLS's weight."""
        mean, slope = with_slope(link.mean, eta)
        return response.weights * jnp.where(
            slope == 0, 0.0, slope * (slope / self.variance(mean, dispersion))
        )
