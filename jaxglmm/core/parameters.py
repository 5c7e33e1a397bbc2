"""Where each parameter lies in a fit's vector of them."""

from typing import NamedTuple

from .. import covariance
from ..covariance import Blocks
from ..families import SCALE, Likelihood
from ..numerics.transforms import Values


class ParameterLayout(NamedTuple):
    """The coefficients, the covariances' chol, then the `extra` parameters of the link and the family."""

    likelihood: Likelihood
    p: int
    blocks: Blocks = ()

    @property
    def coef(self) -> slice:
        return slice(0, self.p)

    @property
    def chol(self) -> slice:
        return slice(self.p, self.p + len(covariance.identity(self.blocks)))

    @property
    def extra(self) -> slice:
        return slice(self.chol.stop, self.size)

    @property
    def family(self) -> slice:
        return slice(self.chol.stop + self.likelihood.of_family.start, self.size)

    @property
    def scale(self) -> int:
        """The log dispersion of a family that has a scale."""
        return self.position(SCALE)

    @property
    def size(self) -> int:
        return self.chol.stop + len(self.likelihood.extras)

    def position(self, key: str) -> int:
        """Of an extra parameter."""
        return self.chol.stop + self.likelihood.position(key)

    def split(self, x: Values) -> tuple[Values, Values, Values]:
        """The coefficients, chol and the extra parameters, from a last axis."""
        return x[..., self.coef], x[..., self.chol], x[..., self.extra]
