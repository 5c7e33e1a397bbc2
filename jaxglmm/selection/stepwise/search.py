"""The stepwise search over a batch. Members step together, and each makes its own choices."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from ...core.stepwise import TIE, Position
from ...model.problem import Problem
from .moves import BARRED, MoveScorer

CRITERIA = {"aic": "AIC", "bic": "BIC", "aicc": "AICc"}


@dataclass(frozen=True)
class TermScope:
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


class SearchOutcome(NamedTuple):
    selected: np.ndarray
    steps: Steps
    unsure: np.ndarray  # whether a member passed over a move whose fit did not converge


def search(problem: Problem, scope: TermScope, max_steps: int | None, prune: bool) -> SearchOutcome:
    """From the start, take the move that lowers the criterion most, until none does."""
    size, p = problem.inputs.size, problem.inputs.p
    scorer = MoveScorer(problem, scope.table, scope.criterion, prune)
    selected = np.tile(np.append(scope.start, False), (size, 1))  # with the term that stands for staying
    unsure = np.zeros(size, bool)
    taken: list[Any] = []
    live, rank = np.arange(size), np.full(size, -1)
    eta, criterion = np.zeros((size, scorer.packed.n)), np.full(size, np.inf)
    allowed = np.tile(np.arange(len(scope.table)) == len(scope.labels), (size, 1))
    while len(live) and (max_steps is None or len(taken) <= max_steps):
        moves = scorer.moves(live, Position(scope.active(selected[live, :-1], p), eta, criterion, allowed))
        unsure[live] |= np.isnan(moves.criterion).any(1)
        term, going = (
            _choose(moves, selected[live], rank, criterion) if taken else (np.full(size, -1), live >= 0)
        )
        live, term, eta = live[going], term[going], moves.eta[going]
        criterion, rank = np.fmin(moves.criterion[going, term], np.inf), moves.rank[going, term]
        selected[live, term] ^= term >= 0
        taken.append(
            (live, term, selected[live, term], rank, np.where(criterion < BARRED, criterion, np.inf))
        )
        allowed = np.pad(scope.allowed(selected[live, :-1]), ((0, 0), (0, 1)))
        allowed[np.arange(len(live)), term] = False  # going back cannot help
    steps = [np.concatenate(part) for part in zip(*taken, strict=True)]
    order = np.argsort(steps[0], kind="stable")
    return SearchOutcome(selected[:, :-1], Steps(*(part[order] for part in steps)), unsure)


def _choose(
    moves: Any, inside: np.ndarray, rank: np.ndarray, criterion: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Each member's best move, and whether to take it.

    As in R, a term that adds nothing to the rank never enters, and the last such in the model leaves first.
    """
    idle, place = moves.rank == rank[:, None], np.arange(inside.shape[1])
    scores = np.where(idle | np.isnan(moves.criterion), np.inf, moves.criterion + TIE * place)
    redundant = (idle & inside).any(1)
    term = np.where(redundant, (idle * inside * (1 + place)).argmax(1), scores.argmin(1))
    return term, redundant | (scores.min(1) < criterion - TIE)
