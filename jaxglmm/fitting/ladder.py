"""Ever finer quadrature rules, to be tried until two agree."""

from collections.abc import Callable
from functools import cache
from typing import NamedTuple

import numpy as np

from ..model.limits import MAX_POINTS
from ..model.problem import Problem
from ..numerics.rules import Rule, hermite, legendre, trapezoid

LARGEST_SD = 25.0  # of an effect on a probability; beyond it outcomes are a step function of the effect


class Rung(NamedTuple):
    """A rule for each factor that is integrated over, and rules of another kind to check them by."""

    rules: tuple[Rule, ...]
    checks: tuple[Rule, ...]


class Ladder(NamedTuple):
    rungs: tuple[Rung, ...]  # none if there is nothing to integrate, or too much
    tolerance: float = np.inf  # between two rules' log-likelihoods
    largest_sd: float = np.inf

    @classmethod
    def of(cls, problem: Problem) -> "Ladder":
        layout = problem.layout
        likelihood = problem.inputs.likelihood
        if layout is None or likelihood.quadratic:
            return cls(())
        # A chain too long for any rule is treated like crossed factors.
        depth = layout.depth if rule_pairs(layout.dimensions) else 1
        dimensions = sum(map(sum, layout.structure.blocks[:depth]))
        rungs = tuple(Rung((rule,) * depth, (check,) * depth) for rule, check in rule_pairs(dimensions))
        # Each extra node costs more in several dimensions.
        tolerance = (1e-3 if dimensions == 1 else 2e-2) + 2e-5 * layout.covariances.levels[0]
        return cls(rungs, tolerance, LARGEST_SD if likelihood.family.models_probability else np.inf)

    def climb(self, pending: np.ndarray, settle: Callable[[Rung, np.ndarray], np.ndarray]) -> np.ndarray:
        """Call `settle(rung, pending)`, which returns the mask of what it left, until nothing is left."""
        for rung in self.rungs:
            if pending.any():
                pending = settle(rung, pending)
        return pending


@cache
def rule_pairs(dimensions: int) -> list[tuple[Rule, Rule]]:
    """Ever finer rules, each with its check. The last resolve a cliff far from the mode."""
    pairs = [
        (hermite(5), hermite(4)),  # cheap in several dimensions, but only for keeping Laplace's estimates
        (hermite(9), trapezoid(11, 5.0)),
        (hermite(15), trapezoid(21, 8.0, 6.0)),
        (trapezoid(41, 16.0, 3.0), legendre(7, 12.0, 2.0)),
        (trapezoid(121, 50.0, 2.0), legendre(25, 50.0, 1.5)),
        (trapezoid(401, 200.0, 2.0), legendre(100, 200.0, 1.5)),
        (trapezoid(1601, 1000.0, 2.0), legendre(340, 1000.0, 1.5)),
    ]
    if dimensions == 1:
        del pairs[0]
    return [pair for pair in pairs if int(max(rule.count for rule in pair)) ** dimensions <= MAX_POINTS]
