"""What the mixed-model kernels need of the grouping factors."""

from typing import ClassVar, Protocol

from jax import Array

from ..covariance import Blocks
from ..numerics.control import PyTree
from .effects import Effects
from .nested import Nested

Factored = PyTree  # H in whatever form a structure solves with


class Structure(Protocol):
    """The design Z of the random effects, and linear algebra with H = I + L'Z'WZL."""

    dense: ClassVar[bool]  # whether part of H is one dense block

    @property
    def blocks(self) -> Blocks: ...

    @property
    def levels(self) -> tuple[int, ...]:
        """Of each factor, padding included."""

    @property
    def head(self) -> Nested:
        """The factors that are eliminated level by level, which quadrature can integrate over."""

    @property
    def factors(self) -> tuple[Nested, ...]:
        """The parts that are crossed with each other."""

    @property
    def width(self) -> int:
        """Of the dense block."""

    def Z(self, effects: Effects) -> Array:
        """Each row's share of the linear predictor."""

    def Zt(self, rows: Array) -> Effects:
        """The transpose of `Z`."""

    def gram(self, weights: Array) -> Array:
        """What `factor` needs of Z'WZ. Linear in the weights."""

    def mean_grams(self, weights: Array) -> tuple[Array, ...]:
        """Each factor's Z'WZ, averaged over the levels that have any weight."""

    def factor(self, roots: Effects, gram: Array) -> tuple[Array, Factored]:
        """log det H, and H in the form that `solve` takes."""

    def solve(self, factored: Factored, right: Effects) -> Effects:
        """H^-1 right."""

    def loadings(self, roots: Effects, factored: Factored, depth: int) -> Array:
        """(effects, n): how eta moves with each whitened effect of the first `depth` factors."""
