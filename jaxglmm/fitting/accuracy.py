"""Quadrature: on request, or by default as a check and, where needed, a correction of Laplace's method."""

from typing import NamedTuple

import numpy as np

from .. import covariance
from ..core import glmm
from ..model.problem import Problem
from ..model.solution import Solution
from ..numerics.rules import Rule, hermite
from ..numerics.status import Status
from ..runtime import avoid_batch_of_one, on_cpu
from .ladder import LARGEST_SD, Ladder, Rung, rule_pairs
from .part import Part

LARGEST_MOVE = 0.5  # in standard errors
LARGEST_ERROR = 0.05  # in the log-likelihood, for each level of the biggest of several factors


class _Assessment(NamedTuple):
    loglik: np.ndarray
    move: np.ndarray  # to that likelihood's optimum, in standard errors
    disagreement: np.ndarray  # between the rung's two rules


def apply_quadrature(part: Part) -> list[Part]:
    problem = part.problem
    n_agq = problem.options.n_agq
    if problem.layout is None or problem.inputs.likelihood.quadratic or n_agq == 1:
        return [part]
    if n_agq != "auto":
        rules = (hermite(int(n_agq)),) * problem.layout.depth
        return part.with_solution(_refit(problem, _tempered(problem, part.solution), rules, np.inf))
    return part.with_solution(_by_need(problem, part.solution)) if Ladder.of(problem).rungs else [part]


def precompile_check(problem: Problem) -> None:
    """Get the default check compiled, by making it on zeros with one node."""
    rungs = Ladder.of(problem).rungs
    if problem.options.n_agq == "auto" and rungs and on_cpu() and problem.work < 1 << 27:
        few = problem.take(np.arange(min(problem.inputs.size, 2)))
        structure = problem.random.structure
        shapes = [(few.parameters.size,), *zip(map(sum, structure.blocks), structure.levels, strict=True)]
        x, *modes = (few.by_member(np.zeros((few.inputs.size, *shape))) for shape in shapes)
        rules = (hermite(1),) * len(rungs[0].rules)
        few.run(glmm.assess, x, tuple(modes), rules, rules, method=few.method)


def _largest_chol(problem: Problem, x: np.ndarray) -> np.ndarray:
    return np.abs(x[:, problem.chol]).max(1)


def _refit(problem: Problem, start: np.ndarray, rules: tuple[Rule, ...], largest: float) -> Solution:
    solution = problem.fit(start, rules=rules, largest=largest)
    return solution.flagged(_largest_chol(problem, solution.x) >= largest * (1 - 1e-6), Status.boundary)


def _tempered(problem: Problem, laplace: Solution) -> np.ndarray:
    """Laplace's estimate as a start. Where it has run off to a huge variance, scale it back as a whole."""
    start = np.where(laplace.converged[:, None], laplace.x, np.nan)
    if problem.inputs.likelihood.family.models_probability:
        size = _largest_chol(problem, start)[:, None]
        start[:, : problem.chol.stop] *= np.where(size > 5, 2 / np.maximum(size, 5), 1.0)
    return start


def _with_large_variances(problem: Problem, solution: Solution) -> np.ndarray:
    start = solution.x.copy()
    start[:, problem.chol] = 4 * solution.unit[:, None] * covariance.identity(problem.parameters.blocks)
    return start


def _assess(problem: Problem, at: Solution, rung: Rung) -> _Assessment:
    modes = tuple(map(problem.by_member, at.modes))
    found = problem.run(glmm.assess, problem.by_member(at.x), modes, *rung, method=problem.method)
    step = (at.covariance @ found.gradient[..., None])[..., 0]
    variance = np.diagonal(at.covariance, 0, 1, 2)
    move = (np.abs(step) / np.sqrt(np.where(variance > 0, variance, np.inf))).max(1)
    return _Assessment(found.loglik, move, found.disagreement)


def _by_need(problem: Problem, laplace: Solution) -> Solution:
    """Keep each member's Laplace estimates if they are close enough, or go on to the accurate optimum."""
    has_several_factors = len(problem.inputs.factors) > 1
    exact = laplace.converged & (_largest_chol(problem, laplace.x) < 1e-6 * laplace.unit)
    at_edge = laplace.converged & np.isnan(laplace.covariance).any((1, 2))
    laplace = laplace._replace(error=np.where(exact, 0.0, np.nan), move=np.where(exact, 0.0, np.nan))
    # A single factor's accurate likelihood may well have a maximum where Laplace's search found none.
    pending = ~exact & ~at_edge & (laplace.converged | (not has_several_factors))
    result = _Climb(problem, laplace, _tempered(problem, laplace), ~laplace.converged).run(pending)
    if problem.options.concave:
        return result

    # Without log-concavity, Laplace can miss a better optimum at a large variance altogether.
    if has_several_factors:  # quadrature cannot follow it there, so just see if it goes
        far = problem.fit(_with_large_variances(problem, laplace))
        runs_off = _largest_chol(problem, far.x) > LARGEST_SD * laplace.unit
        return result.flagged(runs_off & (far.loglik > laplace.loglik + 1), Status.approximation_failed)
    doubted = ~at_edge & (exact | np.isnan(laplace.optima[..., 0]).any(1))
    far = _Climb(problem, result, _with_large_variances(problem, result), np.ones_like(doubted)).run(doubted)
    wins = doubted & far.converged & (far.loglik > result.loglik + 0.01)
    return result.put(wins, far._replace(error=result.error, move=result.move + np.nan).take(wins))


class _Climb:
    """Takes members up the ladder until two rules agree, refitting those that have `moved` from `start`."""

    def __init__(self, problem: Problem, laplace: Solution, start: np.ndarray, moved: np.ndarray) -> None:
        self.problem = problem
        self.laplace = laplace
        self.start = start
        self.moved = moved
        self.levels = problem.random.covariances.levels[0]
        self.ladder = Ladder.of(problem)
        if problem.options.reaches_edge:  # the integrand jumps there, so no rule will settle
            self.ladder = self.ladder._replace(rungs=self.ladder.rungs[:3])
        self.result = laplace._replace(
            loglik=laplace.loglik.copy(), error=laplace.error.copy(), move=laplace.move.copy()
        )

    def run(self, pending: np.ndarray) -> Solution:
        left = self.ladder.climb(
            pending, lambda rung, pending: self._correct(rung, self._check(rung, pending))
        )
        status = Status.boundary if self.problem.options.reaches_edge else Status.approximation_failed
        return self.result.flagged(left, status)

    def _assess_laplace(self, members: np.ndarray, rung: Rung) -> tuple[_Assessment, np.ndarray]:
        """With the error in Laplace's log-likelihood."""
        found = _assess(self.problem.take(members), self.laplace.take(members), rung)
        return found, found.loglik - self.laplace.loglik[members]

    def _check(self, rung: Rung, pending: np.ndarray) -> np.ndarray:
        """Settle the members whose Laplace estimates this rung confirms."""
        members = self.problem.positions(pending & ~self.moved)
        if not len(members):
            return pending
        found, error = self._assess_laplace(members, rung)
        self.result.error[members] = error
        self.result.move[members] = found.move
        by_level = np.abs(error) / self.levels
        # After a gross error, Laplace's curvature is no guide to how far the optimum is.
        self.moved[members] = (found.move >= LARGEST_MOVE) | (by_level > LARGEST_ERROR)
        kept = (found.disagreement <= self.ladder.tolerance) & (found.move < LARGEST_MOVE)
        kept &= by_level <= LARGEST_ERROR
        self.result.loglik[members[kept]] = found.loglik[kept]
        pending = pending.copy()
        pending[members[kept]] = False
        if len(self.problem.inputs.factors) > 1:
            pending &= ~self._beyond_correction(members[~kept & ~(by_level < LARGEST_ERROR / 3)])
        return pending

    def _correct(self, rung: Rung, pending: np.ndarray) -> np.ndarray:
        """Refit the members that have moved, and settle those on whose new optimum both rules agree."""
        members = self.problem.positions(pending & self.moved)
        if not len(members) or rung.rules[0].count <= 5:
            return pending
        some = self.problem.take(members)
        again = _refit(some, self.start[members], rung.rules, self.ladder.largest_sd)
        agreed = again.converged & (_assess(some, again, rung).disagreement <= self.ladder.tolerance)
        self.start[members] = np.where(again.converged[:, None], again.x, self.start[members])
        again = again._replace(error=self.result.error[members], move=self.result.move[members])
        self.result = self.result.put(members[agreed], again.take(agreed))
        return pending & (np.bincount(members[agreed], minlength=len(pending)) == 0)

    def _beyond_correction(self, members: np.ndarray) -> np.ndarray:
        """Flag the members whose error on the biggest factor, given the others, is gross."""
        failed = np.zeros(self.problem.inputs.size, bool)
        allowed = LARGEST_ERROR * self.levels
        outer = (hermite(1),) * (len(self.ladder.rungs[0].rules) - 1)
        for rule, check in rule_pairs(sum(self.problem.parameters.blocks[0])):
            members = avoid_batch_of_one(members, self.problem.inputs.size)
            if not len(members):
                break
            found, error = self._assess_laplace(members, Rung((rule, *outer), (check, *outer)))
            failed[members] = gross = ~(np.abs(error) <= allowed)
            self.result.error[members[gross]] = error[gross]
            self.result.move[members[gross]] = found.move[gross]
            members = members[~(3 * found.disagreement < np.abs(np.abs(error) - allowed))]
        self.result = self.result.flagged(failed, Status.approximation_failed)
        return failed
