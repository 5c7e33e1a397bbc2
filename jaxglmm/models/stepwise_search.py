"""The stepwise search over a batch. Members step together, and each makes its own choices."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from ..core import stepwise
from ..core.model import Model
from ..numerics.status import Status
from ..runtime import bucket, run
from .inputs import Inputs, likelihood_operand
from .problem import Problem, Solution
from .solve import solve, with_defaults
from .structure import operand
from .traits import traits_of

CRITERIA = {"aic": "AIC", "bic": "BIC", "aicc": "AICc"}
_ENTRIES_AT_ONCE = 1 << 24  # of the candidates' design matrices
import os

_LANES = int(os.environ.get("LANES", 1))
STATS = []


@dataclass(frozen=True)
class Scope:
    """The terms to choose among, and the rules. A column of no term is in every model."""

    labels: tuple[str, ...]
    columns: Sequence[Sequence[int]]
    margins: np.ndarray  # (terms, terms): whether the second term must be in the model for the first to be
    forced: np.ndarray
    start: np.ndarray
    direction: str
    criterion: str

    @cached_property
    def table(self) -> np.ndarray:
        """Each term's columns, padded with -1, and last a term with none, which stands for staying."""
        table = np.full((len(self.columns) + 1, max(map(len, self.columns), default=1)), -1, np.int32)
        for row, columns in zip(table, self.columns, strict=False):
            row[: len(columns)] = columns
        return table

    def active(self, selected: np.ndarray, p: int) -> np.ndarray:
        """The columns (B, p) of these terms (B, terms)."""
        active = np.ones((len(selected), p + 1), bool)
        active[:, self.table[:-1]] = selected[..., None]
        return active[:, :p]

    def allowed(self, selected: np.ndarray) -> np.ndarray:
        """Which terms may enter or leave."""
        needed = lacking = np.zeros_like(selected)
        if self.margins.any():
            needed, lacking = selected @ self.margins, ~selected @ self.margins.T
        leave = selected & ~self.forced & ~needed & (self.direction != "forward")
        return leave | (~selected & ~lacking & (self.direction != "backward"))


class Steps(NamedTuple):
    """Every step taken, by member and in order. A member's first is its start, with a `term` of -1."""

    member: np.ndarray
    term: np.ndarray
    entered: np.ndarray
    rank: np.ndarray
    criterion: np.ndarray


class Search(NamedTuple):
    selected: np.ndarray
    steps: Steps
    unsure: np.ndarray  # whether a member passed over a move whose fit did not converge


def search(problem: Problem, scope: Scope, max_steps: int, prune: bool) -> Search:
    """From the start, take the move that lowers the criterion most, until none does."""
    size, n_terms = problem.inputs.size, len(scope.labels)
    selected, live = np.tile(scope.start, (size, 1)), np.arange(size)
    judge = _Judge(problem, scope, prune)
    eta, criterion, rank = np.zeros((size, problem.inputs.n)), np.full(size, np.inf), np.full(size, -1)
    unsure, taken, last = np.zeros(size, bool), [], np.full(size, n_terms)
    for number in range(max_steps + 1):
        allowed = np.column_stack(
            [scope.allowed(selected[live]) & (number > 0), np.full(len(live), number == 0)]
        )
        if number:
            allowed[np.arange(len(live)), last[live]] = False  # going back cannot help
        at = stepwise.Position(
            scope.active(selected[live], problem.inputs.p), eta[live], criterion[live], allowed
        )  # type: ignore[arg-type]
        moves = judge.moves(live, at)
        unsure[live] |= ~moves.converged
        inside = np.pad(selected[live], ((0, 0), (0, 1)))
        term, going = _choose(moves, inside, rank[live], criterion[live])
        going |= number == 0
        rows, live, term = np.flatnonzero(going), live[going], term[going] if number else last
        eta[live], criterion[live], rank[live] = (
            moves.eta[rows],
            moves.criterion[rows, term],
            moves.rank[rows, term],
        )
        if number:
            selected[live, term] ^= True
        last[live] = term
        taken.append((live, np.where(number, term, -1), ~inside[rows, term], rank[live], criterion[live]))
        if not len(live):
            break
    steps = [np.concatenate(part) for part in zip(*taken, strict=True)]
    order = np.argsort(steps[0], kind="stable")
    return Search(selected, Steps(*(part[order] for part in steps)), unsure)


def _choose(
    moves: Any, inside: np.ndarray, rank: np.ndarray, criterion: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Each member's best move, and whether to take it.

    As in R, a term that adds nothing to the rank never enters, and the last such in the model leaves first.
    """
    idle, place = moves.rank == rank[:, None], np.arange(inside.shape[1])
    scores = np.where(idle | np.isnan(moves.criterion), np.inf, moves.criterion + stepwise.TIE * place)
    redundant = (idle & inside).any(1)
    term = np.where(redundant, (idle * inside * (1 + place)).argmax(1), scores.argmin(1))
    return term, redundant | (scores.min(1) < criterion - stepwise.TIE)


@dataclass(frozen=True)
class _Judge:
    """Finds the criteria of moves."""

    problem: Problem
    scope: Scope
    prune: bool

    @cached_property
    def traits(self) -> Any:
        return traits_of(self.problem.inputs.likelihood)

    @cached_property
    def concave(self) -> np.ndarray:
        """The members whose models each have one optimum, inside the mean's range, and no extra parameter."""
        likelihood = self.problem.inputs.likelihood
        plain = not (
            likelihood.link.free or self.traits.walls or (likelihood.family.discrete and likelihood.extras)
        )
        return np.broadcast_to(self.traits.concave & plain, self.problem.inputs.size)

    @cached_property
    def costs(self) -> np.ndarray:
        """The penalty (B, p + 1) of each rank."""
        inputs = self.problem.inputs
        k, n = np.arange(inputs.p + 1) + len(inputs.likelihood.extras), inputs.nobs[:, None]
        if self.scope.criterion == "aicc":
            return np.where(n - k > 1, 2 * k * n / np.maximum(n - k - 1, 1), np.inf)
        return k * (np.log(np.maximum(n, 1)) if self.scope.criterion == "bic" else np.full(n.shape, 2.0))

    def moves(self, members: np.ndarray, at: Any) -> Any:
        shape, quick = at.allowed.shape, self.concave[members]
        moves = stepwise.Moves(
            np.full(shape, np.inf),
            np.full(shape, -1),
            np.zeros(len(members), bool),
            at.eta.copy(),
            np.zeros((len(members), 2)),
        )  # type: ignore[arg-type]
        if quick.any():
            found = self._by_bounds(members[quick], stepwise.Position(*(part[quick] for part in at)))
            for whole, part in zip(moves, found, strict=True):
                whole[quick] = part
            STATS.append((len(members), *found.evaluations.sum(0), (~found.converged).sum()))
        rest = np.flatnonzero(~moves.converged)
        if len(rest):
            self._by_fitting_all(members, at, rest, moves)
        return moves

    def _by_bounds(self, members: np.ndarray, at: Any) -> Any:
        inputs, table = self.problem.inputs.take(members), self.scope.table
        model = Model(
            likelihood_operand(inputs.likelihood), inputs.response(), None, inputs.by_row(inputs.offset)
        )  # type: ignore[arg-type]
        position = stepwise.Position(
            operand(at.active, (inputs.p,), bool),
            inputs.by_row(at.eta),
            operand(at.criterion, ()),
            operand(at.allowed, (len(table),), bool),
        )
        capacity = _capacity(at.active.sum(1).max() + table.shape[1], inputs.p)
        found = run(
            stepwise.step,
            model,
            operand(inputs.X, (inputs.rows, inputs.p)),
            np.where(table < 0, inputs.p, table),
            operand(self.costs[members], (inputs.p + 1,)),
            position,
            lanes=_LANES,
            work=8 * inputs.rows * (6 * table.size + 8 * capacity),
            capacity=capacity,
            prune=self.prune,
        )
        return found._replace(eta=found.eta[:, : inputs.n])

    def _by_fitting_all(self, members: np.ndarray, at: Any, rows: np.ndarray, moves: Any) -> None:
        """Fill in these rows of `moves`, fitting each candidate as `fit_glm` would."""
        inputs = self.problem.inputs
        row, term = np.nonzero(at.allowed[rows])
        row, table = rows[row], self.scope.table
        capacity = _capacity(at.active[rows].sum(1).max() + table.shape[1], inputs.p)
        moves.converged[rows] = True
        size = max(_ENTRIES_AT_ONCE // (inputs.n * capacity), 1)
        for start in range(0, len(row), size):
            r, t = row[start : start + size], term[start : start + size]
            active = at.active[r] ^ (np.arange(inputs.p)[:, None] == table[t, None]).any(-1)
            candidates = replace(self.problem, inputs=narrowed(inputs.take(members[r]), active, capacity)[0])
            solution = self._fit(candidates)
            rank = np.count_nonzero(~solution.aliased, axis=1)
            failed = (solution.status == Status.not_converged) | np.isnan(solution.loglik)
            moves.criterion[r, t] = np.where(
                failed, np.nan, self.costs[members[r], rank] - 2 * solution.loglik
            )
            moves.rank[r, t] = rank
            moves.converged[r[failed]] = False

    def _fit(self, candidates: Problem) -> Solution:
        """Only the log-likelihood matters, so a fit that converged needs no study of its edges."""
        solution = with_defaults(candidates, bool(self.traits.concave.all())).fit()
        stuck = np.flatnonzero(~solution.converged)
        return solution.put(stuck, solve(candidates.take(stuck))) if len(stuck) else solution


def _capacity(columns: int, p: int) -> int:
    """Each size is compiled anew, so there are few."""
    size = bucket(int(columns), 16)
    return p if p < 1.4 * size else size


def narrowed(inputs: Inputs, active: np.ndarray, capacity: int | None = None) -> tuple[Inputs, np.ndarray]:
    """Each member with only its own columns, then zeros, and where those columns were."""
    capacity = capacity or _capacity(active.sum(1).max(), inputs.p)
    index = np.argsort(~active, axis=1, kind="stable")[:, :capacity]
    X = inputs.X.swapaxes(1, 2)[np.arange(len(index))[:, None] % len(inputs.X), index]
    return replace(inputs, X=(X * np.take_along_axis(active, index, 1)[..., None]).swapaxes(1, 2)), index
