"""What passes from one stage of fitting to the next."""

from collections.abc import Callable
from typing import NamedTuple

import jax
import numpy as np

from ..model.problem import Problem
from ..model.solution import Solution
from ..model.traits import Traits


class Divergence(NamedTuple):
    """How separated members' coefficients behave in the limit. The fields are those of `Solution`."""

    aliased: np.ndarray
    direction: np.ndarray
    undetermined: np.ndarray


class Part(NamedTuple):
    """Some members of a batch that are being fitted alike, with their results so far."""

    members: np.ndarray
    problem: Problem
    traits: Traits
    solution: Solution
    divergence: Divergence | None = None  # if set, `problem` gives no weight to the separated rows
    has_integrated_tails: bool = False

    def take(self, chosen: np.ndarray) -> "Part":
        """Those at these positions within the part."""
        return self._replace(
            members=self.members[chosen],
            problem=self.problem.take(chosen),
            solution=self.solution.take(chosen),
            divergence=jax.tree.map(lambda array: array[chosen], self.divergence),
        )

    def without(self, chosen: np.ndarray) -> list["Part"]:
        """The other members, if there are any."""
        others = self.problem.positions(np.bincount(chosen, minlength=len(self.members)) == 0)
        return [self.take(others)] if len(others) else []

    def with_solution(self, solution: Solution) -> list["Part"]:
        """What a stage returns if it keeps the members together."""
        return [self._replace(solution=solution)]


Stage = Callable[[Part], list[Part]]
