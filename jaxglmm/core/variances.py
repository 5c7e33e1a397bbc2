"""The random effects' covariances as linear functions of a change, which stays smooth at a variance of zero.

They are measured in the sampling variance of an average level's effects. The anchor lies one such unit above
the estimates. At the estimates themselves, a variance near zero lets the largest levels outweigh the others,
so that the degrees of freedom collapse just where the standard errors are too small.
"""

from collections.abc import Callable
from itertools import pairwise
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.scipy.linalg import block_diag

from .. import covariance
from ..numerics.linalg import diagonal, eliminate
from .effects import Effects
from .linear import Sums

_ZERO = 1e-7  # in those units, a variance that lies on its boundary


class Block(NamedTuple):
    """Correlated effects. A symmetric `change` E gives the covariance R (I + E) R', R the anchor's root."""

    axes: Array  # the estimate's principal axes, each one unit long
    variances: Array  # along them

    @classmethod
    def of(cls, root: Array, information: Array) -> "Block":
        """From the estimate's L, and the information Z'WZ of an average level."""
        unit = lax.rsqrt(information) if len(root) == 1 else eliminate(information).root().T
        in_units = unit.T @ information @ root
        variances, axes = _principal_axes(in_units @ in_units.T)
        return cls(unit @ axes, jnp.maximum(variances, 0.0))

    def near_anchor(self, change: Array) -> Array:
        """A root of the changed covariance, with exact first and second derivatives at no change."""
        return (
            self.axes
            * jnp.sqrt(self.variances + 1)
            @ (np.eye(len(change)) + (change - change @ change / 4) / 2)
        )

    def near_estimate(self, change: Array) -> Array:
        """A root of the estimate plus the same R E R', with exact first derivatives."""
        sds = jnp.sqrt(jnp.maximum(self.variances, _ZERO**2))
        return self.axes @ (np.eye(len(change)) * sds + self._in_units(change) / (sds[:, None] + sds))

    def stepped(self, change: Array) -> Array:
        """A root of the changed covariance, with any negative variance set to zero."""
        variances, axes = _principal_axes(self._in_units(np.eye(len(change)) + change))
        return self.axes @ axes * jnp.sqrt(jnp.maximum(variances, 0.0))

    def held(self, change: Array) -> Array:
        """The entries that lie wholly among the variances that the change takes below zero."""
        negative = diagonal(change) < -1
        return negative[:, None] & negative

    def interior(self, _change: Array) -> Array:
        """The entries in which the estimate was free to move both ways."""
        positive = self.variances > _ZERO
        return positive[:, None] | positive

    def _in_units(self, change: Array) -> Array:
        sds = jnp.sqrt(self.variances + 1)
        return sds[:, None] * change * sds


def _principal_axes(covariance: Array) -> tuple[Array, Array]:
    if len(covariance) == 1:
        return covariance[0], jnp.ones((1, 1))
    return jnp.linalg.eigh(covariance)


OfBlock = Callable[[Block, Array], Array]


class Variances(NamedTuple):
    """Every factor's blocks, each with the places of its E in a vector that is laid out like chol."""

    factors: list[list[tuple[Block, np.ndarray]]]

    @classmethod
    def of(cls, roots: Effects, sums: Sums) -> "Variances":
        blocks = sums.structure.blocks
        grams = [gram * jnp.exp(sums.log_weight) for gram in sums.structure.mean_grams(sums.weights)]
        factors = []
        parts = roots, grams, blocks, covariance.positions(blocks)
        for root, gram, sizes, at in zip(*parts, strict=True):
            spans = [slice(*ends) for ends in pairwise(np.cumsum((0, *sizes)))]
            places = np.maximum(at, at.T)
            factors.append([(Block.of(root[s, s], gram[s, s]), places[s, s]) for s in spans])
        return cls(factors)

    def roots(self, of_block: OfBlock, change: Array) -> Effects:
        """Each factor's root, from one of `Block`'s ways to make its own."""
        return tuple(block_diag(*(of_block(block, change[at]) for block, at in own)) for own in self.factors)

    def entries(self, of_block: OfBlock, change: Array) -> Array:
        """A vector like chol, from a symmetric matrix for each block."""
        found = {}
        for block, at in (pair for own in self.factors for pair in own):
            matrix = of_block(block, change[at])
            for row, column in zip(*np.tril_indices(len(at)), strict=True):
                found[at[row, column]] = matrix[row, column]
        return jnp.stack([found[place] for place in sorted(found)])
