"""What fitting finds for each member of a batch."""

from typing import NamedTuple

import jax
import numpy as np

from ..numerics.status import Status
from .operands import Members


class Solution(NamedTuple):
    """Each member's result, batch first. `x`, `covariance`, `aliased` and `modes` are as in `Estimate`."""

    x: np.ndarray
    covariance: np.ndarray
    loglik: np.ndarray
    status: np.ndarray
    aliased: np.ndarray
    looseness: np.ndarray
    modes: tuple[np.ndarray, ...]
    unit: np.ndarray
    direction: np.ndarray  # along which separation sends the coefficients; 0 for the finite ones
    undetermined: np.ndarray  # the coefficients that have no value or limit, though they are not aliased
    redundant: np.ndarray  # how many of the variance parameters the data cannot identify
    expected: np.ndarray  # whether Laplace used the expected curvature
    nodes: np.ndarray  # of the quadrature behind the estimates; 1 for Laplace
    error: np.ndarray  # Laplace's error in the log-likelihood, where it was measured
    move: np.ndarray  # how far, in standard errors, the accurate optimum lies from Laplace's
    optima: np.ndarray  # (B, starts, 1 + p): where each start led, the log-likelihood first

    def take(self, members: Members) -> "Solution":
        return jax.tree.map(lambda part: part[members], self)

    def put(self, members: Members, other: "Solution") -> "Solution":
        """A copy in which these members have `other`'s results."""
        starts = max(self.optima.shape[1], other.optima.shape[1])

        def merged(whole: np.ndarray, part: np.ndarray) -> np.ndarray:
            whole = whole.copy()
            whole[members] = part
            return whole

        return jax.tree.map(merged, self._with_starts(starts), other._with_starts(starts))

    def _with_starts(self, count: int) -> "Solution":
        padding = (0, 0), (0, count - self.optima.shape[1]), (0, 0)
        return self._replace(optima=np.pad(self.optima, padding, constant_values=np.nan))

    @classmethod
    def joined(cls, members: list[np.ndarray], solutions: list["Solution"]) -> "Solution":
        """A whole batch's, from those of some sets of its members."""
        size = 1 + max(map(np.max, members))
        starts = max(solution.optima.shape[1] for solution in solutions)

        def whole(*parts: np.ndarray) -> np.ndarray:
            array = np.empty((size, *parts[0].shape[1:]), parts[0].dtype)
            for own, part in zip(members, parts, strict=True):
                array[own] = part
            return array

        return jax.tree.map(whole, *(solution._with_starts(starts) for solution in solutions))

    def narrowed(self, p: int) -> "Solution":
        """With only the first p coefficients."""
        kept = np.concatenate([np.arange(p), np.arange(self.aliased.shape[1], self.x.shape[1])])
        return self._replace(
            x=self.x[:, kept],
            covariance=self.covariance[:, kept[:, None], kept],
            aliased=self.aliased[:, :p],
            direction=self.direction[:, :p],
            undetermined=self.undetermined[:, :p],
            optima=self.optima[..., : 1 + p],
        )

    def flagged(self, mask: np.ndarray | bool, status: Status) -> "Solution":
        """With this status wherever the mask holds, unless a graver one stands."""
        return self._replace(status=np.maximum(self.status, mask * np.int8(status)))

    @property
    def converged(self) -> np.ndarray:
        return self.status <= Status.boundary
