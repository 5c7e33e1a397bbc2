"""The parts of a solution's parameter vector."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from .. import covariance
from ..core.parameters import ParameterLayout
from ..families import Likelihood
from ..numerics.status import Status
from .solution import Solution
from .structure import Covariances


@dataclass(frozen=True, eq=False)
class Parameters:
    """Plain arrays, batch first even for one fit. Lists have an entry for each grouping factor."""

    solution: Solution
    likelihood: Likelihood
    covariances: Covariances | None

    @cached_property
    def layout(self) -> ParameterLayout:
        blocks = self.covariances.blocks if self.covariances else ()
        return ParameterLayout(self.likelihood, self.p, blocks)

    @property
    def p(self) -> int:
        return self.solution.aliased.shape[1]

    @property
    def beta(self) -> np.ndarray:
        """The coefficients to compute with: always finite."""
        return self.solution.x[:, self.layout.coef]

    @property
    def direction(self) -> np.ndarray:
        return self.solution.direction

    @property
    def chol(self) -> np.ndarray:
        return self.solution.x[:, self.layout.chol]

    @property
    def extra(self) -> np.ndarray:
        return self.solution.x[:, self.layout.extra]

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
    def extra_se(self) -> np.ndarray:
        """On the optimiser's scale; NaN at a bound."""
        variance = self.variances[:, self.layout.extra]
        return np.sqrt(np.where(variance > 0, variance, np.nan))

    @property
    def of_family(self) -> dict[str, np.ndarray]:
        """The family's parameters by name."""
        return self.likelihood.family.reported(self.likelihood.at(self.extra)[1])

    @property
    def dispersion(self) -> np.ndarray:
        family = self.likelihood.family
        if family.has_scale:
            return np.exp(self.solution.x[:, self.layout.scale])
        if family.extras and "dispersion" not in self.of_family:
            raise AttributeError(f"The {family.name} family has no dispersion: see family_params.")
        return self.of_family.get("dispersion", np.ones(len(self.extra)))

    @cached_property
    def roots(self) -> list[np.ndarray]:
        """L (B, q, q), where L L' is the effects' covariance."""
        return self.covariances.roots(self.chol) if self.covariances else []

    @cached_property
    def root_slopes(self) -> list[np.ndarray]:
        """The slopes (B or 1, q, q, k) of L in chol, in which it is linear."""
        if self.covariances is None:
            return []
        turned = [self.covariances.roots(turn[None]) for turn in np.eye(self.chol.shape[1])]
        return [np.stack(slopes, -1) for slopes in zip(*turned, strict=True)]

    @property
    def sds(self) -> list[np.ndarray]:
        return [covariance.sds(root) for root in self.roots]

    @property
    def correlations(self) -> list[np.ndarray]:
        return [covariance.correlations(root) for root in self.roots]

    @property
    def blocks(self) -> list[np.ndarray]:
        """The correlated block that each effect belongs to."""
        return self.covariances.block_of_effects if self.covariances else []

    @property
    def modes(self) -> list[np.ndarray]:
        return self.covariances.effects(self.chol, self.solution.modes) if self.covariances else []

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
