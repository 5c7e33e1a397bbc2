"""The stepwise search over a batch. Members step together, and each makes its own choices."""

from typing import NamedTuple

import numpy as np

from ...core.stepwise import TIE, Moves, Position
from ...model import messages
from ...model.checks import require_count
from ...model.problem import Problem
from .moves import BARRED, MoveScorer
from .scope import TermScope


class Steps(NamedTuple):
    """Every step taken, by member and in order. A member's first is its start, with a `term` of -1."""

    member: np.ndarray
    term: np.ndarray
    entered: np.ndarray
    rank: np.ndarray
    criterion: np.ndarray


class SearchOutcome(NamedTuple):
    """Where each member's search ended, and how it got there."""

    selected: np.ndarray  # (members, terms)
    steps: Steps
    unsure: np.ndarray  # whether a member passed over a move whose fit did not converge


def search(problem: Problem, scope: TermScope, max_steps: int | None, prune: bool) -> SearchOutcome:
    """From the start, take the move that lowers the criterion most, until none does."""
    if max_steps is not None:
        require_count("max_steps", max_steps, 0)
    size, p = problem.inputs.size, problem.inputs.p
    scorer = MoveScorer(problem, scope.table, scope.criterion, prune)
    selected = np.tile(np.append(scope.start, False), (size, 1))  # with the term that stands for staying
    unsure = np.zeros(size, bool)
    taken: list[Steps] = []
    # From here on, arrays have an entry for each `live` member. The first move is to stay at the start.
    live = np.arange(size)
    term = rank = np.full(size, -1)
    going = np.ones(size, bool)
    eta = np.zeros((size, scorer.packed.n))
    criterion = np.full(size, np.inf)
    allowed = np.tile(np.arange(len(scope.table)) == len(scope.labels), (size, 1))
    while len(live) and (max_steps is None or len(taken) <= max_steps):
        moves = scorer.moves(live, Position(scope.active(selected[live, :-1], p), eta, criterion, allowed))
        unsure[live] |= np.isnan(moves.criterion).any(1)
        if taken:
            term, going = _choose(moves, selected[live], rank, criterion)
        live, term, eta = live[going], term[going], moves.eta[going]
        criterion, rank = np.fmin(moves.criterion[going, term], np.inf), moves.rank[going, term]
        selected[live, term] ^= term >= 0
        reported = np.where(criterion < BARRED, criterion, np.inf)
        taken.append(Steps(live, term, selected[live, term], rank, reported))
        allowed = np.pad(scope.allowed(selected[live, :-1]), ((0, 0), (0, 1)))
        allowed[np.arange(len(live)), term] = False  # going back cannot help
    if unsure.any():
        where = f" in {unsure.sum()} of {size} searches" if problem.inputs.batched else ""
        messages.warn_caller(f"Some candidate models did not converge{where}, and were passed over.")
    steps = Steps(*map(np.concatenate, zip(*taken, strict=True)))
    order = np.argsort(steps.member, kind="stable")
    return SearchOutcome(selected[:, :-1], Steps(*(part[order] for part in steps)), unsure)


def _choose(
    moves: Moves, inside: np.ndarray, rank: np.ndarray, criterion: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Each member's best move, and whether to take it.

    As in R, a term that adds nothing to the rank never enters, and the last such in the model leaves first.
    """
    idle = moves.rank == rank[:, None]
    place = np.arange(inside.shape[1])
    scores = np.where(idle | np.isnan(moves.criterion), np.inf, moves.criterion + TIE * place)
    redundant = (idle & inside).any(1)
    term = np.where(redundant, (idle * inside * (1 + place)).argmax(1), scores.argmin(1))
    return term, redundant | (scores.min(1) < criterion - TIE)
