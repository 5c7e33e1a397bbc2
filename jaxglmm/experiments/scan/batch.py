"""Every split under every point of a grid, as arrays (splits, points)."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import jax
import numpy as np

from ...core import scan
from ...fitting.edges import ROUNDED, may_round
from ...inference import prediction
from ...inference.estimates import Estimates
from ...links import Link
from ...links.integrated import with_integrated_tails
from ...model.inputs import Inputs
from ...model.operands import operand, take
from ...model.options import Options
from ...model.problem import Problem
from ...model.traits import traits_of
from ...numerics.status import Status
from ...runtime import Batched, PyTree, bucket, chunks, run
from .grid import LinkGrid
from .table import tabulated

_ENTRIES = 1 << 22  # of the data that is copied for the fits of one call


class ScanScores(NamedTuple):
    """(splits, G + 1, ...). `correct` and `loglik` end in an axis for training and testing."""

    correct: np.ndarray
    loglik: np.ndarray
    status: np.ndarray
    coef: np.ndarray


@dataclass(frozen=True, eq=False)
class ScanBatch:
    """`base` has each split's fit at the reference point, and `test` (splits, n) weighs its test rows."""

    grid: LinkGrid
    base: Estimates
    test: np.ndarray
    cutoff: float

    @property
    def inputs(self) -> Inputs:
        return self.base.training.inputs

    @cached_property
    def weights(self) -> np.ndarray:
        """(splits, 2, n), for training and testing."""
        shape = self.inputs.size, self.inputs.n
        return np.stack([np.broadcast_to(part, shape) for part in (self.inputs.weights, self.test)], 1)

    @property
    def bar(self) -> float:
        """What a probability must exceed, so that one on the cutoff is a failure whatever its rounding."""
        return self.cutoff * (1 + scan.TIE)

    @property
    def classifies(self) -> bool:
        """Whether it is a binomial GLM. Any other model has only a log-likelihood."""
        return self.base.likelihood.family.takes_trials and not self.base.groups

    @cached_property
    def counts(self) -> tuple[np.ndarray, np.ndarray]:
        """Each row's successes and failures, (splits or 1, n)."""
        successes = self.inputs.y.astype(float)
        return successes, (1 if self.inputs.trials is None else self.inputs.trials) - successes

    @cached_property
    def totals(self) -> np.ndarray:
        """The cases (splits, 2) to classify."""
        return (self.weights * np.add(*self.counts)[:, None]).sum(-1)

    @cached_property
    def crossings(self) -> np.ndarray:
        """For each point, the eta at which the probability passes the cutoff."""
        grid = self.grid
        return run(scan.crossing, grid.link, grid.padded, np.float64(self.bar))[0, : len(grid.points)]

    def frozen(self) -> ScanScores:
        """From a table of the link, or row by row where it is too rough or eta too large for that."""
        eta = linear_predictor(self.base)
        size = len(self.grid.points)
        every = self.inputs.weights + self.test
        counts = tuple(np.broadcast_to(every * part, eta.shape) for part in self.counts)
        correct, loglik, trusted = tabulated(self.grid, self.crossings, eta, counts, self.test > 0)
        rest = np.flatnonzero(~trusted)
        if len(rest):
            found = self._score(rest, self.grid.padded, eta[rest])
            correct[rest], loglik[rest] = found.correct[:, :size], found.loglik[:, :size]
        status, coef = self.base.solution.status, self.base.raw.coef
        status, coef = (np.broadcast_to(a[:, None], (len(a), size, *a.shape[1:])) for a in (status, coef))
        return self._finished(ScanScores(correct, loglik, status, coef))

    def refitted(self) -> ScanScores:
        """Ordinary fits follow the grid in one kernel. The rest get the engine's every safeguard."""
        shape = self.inputs.size, len(self.grid.points)
        correct, loglik = np.full((2, *shape, 2), np.nan)
        scores = ScanScores(correct, loglik, np.zeros(shape, np.int8), np.zeros((*shape, self.inputs.p)))
        splits, points = np.nonzero(~self._follow_grid(scores))
        copied = self.inputs.n * (self.inputs.p if len(self.inputs.X) > 1 else 4)
        for part in chunks(len(splits), copied, _ENTRIES):
            self._fit_each(splits[part], points[part], scores)
        return self._finished(scores)

    def fits(self, splits: np.ndarray, points: np.ndarray) -> Estimates:
        """The ordinary fit of each split at its point."""
        inputs = replace(self.inputs.take(splits), likelihood=self.grid.at(points), batched=True)
        return self.base.refitted(Problem.of(inputs, Options()))

    def _follow_grid(self, scores: ScanScores) -> np.ndarray:
        """Fills in what it can vouch for, and says where."""
        settled = np.zeros(scores.status.shape, bool)
        size = len(self.grid.points)
        traits = traits_of(self.grid.at(np.arange(size)))
        solution = self.base.solution
        # Separation is the same under every link onto (0, 1), so the reference fit has ruled it out.
        simple = self.classifies and traits.concave.all() and set(traits.limits) == {0.0, 1.0}
        splits = np.flatnonzero(solution.status == Status.converged)
        if not (simple and len(splits)):
            return settled
        problem = self.base.training.take(splits).changed(likelihood=self.grid.likelihood)
        problem = replace(problem, own_basis=bool((solution.aliased != solution.aliased[0]).any()))
        start = problem.by_member(self.base.raw.beta[splits])
        arguments = self.grid.padded, self.grid.extrapolation(), start, self._outcomes(splits)
        found = problem.run(scan.refitted, *arguments, np.float64(self.cutoff))
        found = jax.tree.map(lambda part: part[:, :size], found)
        scores.correct[splits], scores.loglik[splits] = found.score.correct, found.score.loglik
        scores.coef[splits] = np.where(solution.aliased[splits, None], np.nan, found.coef)
        settled[splits] = found.converged & ~self._rounded(found.score)
        return settled

    def _fit_each(self, splits: np.ndarray, points: np.ndarray, scores: ScanScores) -> None:
        """Fill in these pairs of a split and a point, from their ordinary fits."""
        fits = self.fits(splits, points)
        scores.status[splits, points], scores.coef[splits, points] = fits.solution.status, fits.raw.coef
        if not self.classifies:
            scores.loglik[splits, points, 0] = fits.raw.loglik
            return
        values = dict(zip(self.grid.names, self.grid.points[points].T[..., None], strict=True))
        found = self._score(splits, {k: operand(v, (1,)) for k, v in values.items()}, linear_predictor(fits))
        scores.correct[splits, points] = found.correct[:, 0]
        scores.loglik[splits, points] = found.loglik[:, 0]

    def _score(self, splits: np.ndarray, grid: PyTree, eta: np.ndarray) -> scan.Score:
        """Score each split's eta row by row, with integrated tails where the link rounds off."""
        arguments = grid, Batched(eta, (self.inputs.rows,)), self._outcomes(splits), np.float64(self.cutoff)

        def score(link: Link) -> scan.Score:
            return run(scan.frozen, link, *arguments, work=64 * self.inputs.rows * len(self.grid.points))

        found = score(self.grid.link)
        rounded = self._rounded(found)
        if rounded.any():
            found.loglik[rounded] = score(with_integrated_tails(self.grid.link)).loglik[rounded]
        return found

    def _rounded(self, found: scan.Score) -> np.ndarray:
        """Where a probability may have rounded to 0 or 1."""
        suspect = ~(found.worst > np.log(ROUNDED))
        return suspect & bool(suspect.any() and may_round(self.grid.at(-1)))

    def _outcomes(self, splits: np.ndarray) -> tuple[scan.Outcomes, ...]:
        """The successes and the failures, as a kernel's argument."""
        found = []
        weights = self.weights[splits]
        for counts in self.counts:
            rows = np.flatnonzero(counts.any(0))
            size = bucket(8 * len(rows), 512) // 8  # in finer steps than usual, since padding is all the cost
            weighted = weights[..., rows] * take(counts, splits)[:, None, rows]
            found.append(scan.Outcomes(np.resize(rows, size).astype(np.int32), operand(weighted, (2, size))))
        return tuple(found)

    def _finished(self, scores: ScanScores) -> ScanScores:
        """With the binomial coefficients, and without numbers from fits that failed."""
        loglik = scores.loglik
        if self.classifies and self.inputs.trials is not None:
            from scipy.special import gammaln

            successes, failures = self.counts
            ways = gammaln(successes + failures + 1) - gammaln(successes + 1) - gammaln(failures + 1)
            loglik = loglik + (self.weights * ways[:, None]).sum(-1)[:, None]
        failed = np.isin(scores.status, (Status.not_converged, Status.approximation_failed))[..., None]
        correct, loglik = (np.where(failed, np.nan, part) for part in (scores.correct, loglik))
        return scores._replace(correct=correct, loglik=loglik)


def linear_predictor(fits: Estimates) -> np.ndarray:
    """Of every row (B, n), whatever its weight. A separated row lies far away, at a finite value."""
    return prediction.linear(fits.raw, prediction.rows_of(fits.model))
