"""The parts of a solution's parameter vector."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ..families import Likelihood
from ..numerics.status import Status
from .problem import Solution
from .structure import Covariances


@dataclass(frozen=True, eq=False)
class Parameters:
    """Plain arrays, batch first even for one fit. Lists have an entry for each grouping factor."""

    solution: Solution
    likelihood: Likelihood
    covariances: Covariances | None

    @property
    def p(self) -> int:
        return self.solution.aliased.shape[1]

    @property
    def first_extra(self) -> int:
        return self.solution.x.shape[1] - len(self.likelihood.extras)

    @property
    def beta(self) -> np.ndarray:
        """The coefficients to compute with: always finite."""
        return self.solution.x[:, : self.p]

    @property
    def theta(self) -> np.ndarray:
        return self.solution.x[:, self.p : self.first_extra]

    @property
    def extra(self) -> np.ndarray:
        return self.solution.x[:, self.first_extra :]

    @property
    def variances(self) -> np.ndarray:
        """Of every entry of the vector."""
        return np.diagonal(self.solution.covariance, 0, 1, 2)

    @cached_property
    def coef(self) -> np.ndarray:
        direction = self.solution.direction
        finite = np.where(self.solution.aliased, np.nan, self.beta)
        limit = np.where(direction == 0, finite, np.copysign(np.inf, direction))
        return np.where(self.solution.undetermined, np.nan, limit)

    @cached_property
    def se(self) -> np.ndarray:
        errors = np.sqrt(np.abs(self.variances[:, : self.p]))
        return np.where(np.isfinite(self.coef), errors, np.abs(self.coef))

    @property
    def dispersion(self) -> np.ndarray:
        family = self.likelihood.family
        if family.dispersion is None:
            return np.ones(len(self.extra))
        return self.extra[:, -1] if family.discrete else np.exp(self.extra[:, -1])

    @cached_property
    def roots(self) -> list[np.ndarray]:
        """L (B, q, q), where L L' is the effects' covariance."""
        return self.covariances.roots(self.theta) if self.covariances else []

    @cached_property
    def root_slopes(self) -> list[np.ndarray]:
        """The slopes (B or 1, q, q, k) of L in theta, in which it is linear."""
        if self.covariances is None:
            return []
        turned = [self.covariances.roots(turn[None]) for turn in np.eye(self.theta.shape[1])]
        return [np.stack(slopes, -1) for slopes in zip(*turned, strict=True)]

    @property
    def sds(self) -> list[np.ndarray]:
        return [np.linalg.norm(root, axis=-1) for root in self.roots]

    @property
    def correlations(self) -> list[np.ndarray]:
        with np.errstate(invalid="ignore"):
            rows = [root / sd[..., None] for root, sd in zip(self.roots, self.sds, strict=True)]
        return [np.clip(row @ row.swapaxes(1, 2), -1, 1) for row in rows]

    @property
    def blocks(self) -> list[np.ndarray]:
        """The correlated block that each effect belongs to."""
        if self.covariances is None:
            return []
        sizes = dict(zip(self.covariances.order, self.covariances.blocks, strict=True))
        return [np.repeat(np.arange(len(sizes[f])), sizes[f]) for f in sorted(sizes)]

    @property
    def modes(self) -> list[np.ndarray]:
        return self.covariances.effects(self.theta, self.solution.modes) if self.covariances else []

    @property
    def loglik(self) -> np.ndarray:
        return np.where(self.solution.status == Status.approximation_failed, np.nan, self.solution.loglik)

    @property
    def count(self) -> np.ndarray:
        """The number of estimable parameters."""
        return self.solution.x.shape[1] - self.solution.aliased.sum(1) - self.solution.redundant

    @property
    def failed(self) -> np.ndarray:
        """Members whose numbers are no estimates. A separated fit's are, as limits."""
        return np.isin(self.solution.status, (Status.not_converged, Status.approximation_failed))
