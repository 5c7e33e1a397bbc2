"""The criteria of stepwise moves: by bounds where the likelihood is concave, else by fitting them all."""

import operator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ...core.model import Model
from ...core.stepwise import Moves, Position, step
from ...fitting.solve import solve
from ...model.inputs import Inputs, likelihood_operand
from ...model.operands import operand, take
from ...model.problem import Problem
from ...model.traits import Traits, traits_of
from ...numerics.status import Status
from ...runtime import Derived, avoid_batch_of_one, bucket, chunks, run

BARRED = 1e15  # a parameter's cost where AICc is undefined; finite, so that a search can climb down
_ENTRIES_AT_ONCE = 1 << 24  # of the candidates' design matrices


@dataclass(frozen=True)
class MoveScorer:
    """Finds the criterion that each term's entering or leaving would give."""

    problem: Problem
    table: np.ndarray  # each term's columns, padded with -1
    criterion: str
    prune: bool

    @cached_property
    def traits(self) -> Traits:
        return traits_of(self.problem.inputs.likelihood)

    @cached_property
    def concave(self) -> np.ndarray:
        """The members whose models have one optimum, inside the mean's range, and no extra parameter."""
        likelihood = self.problem.inputs.likelihood
        family = likelihood.family
        extras = likelihood.link.free if family.has_scale else likelihood.extras
        plain = family.exponential and not extras and not self.traits.reachable_edges
        return np.broadcast_to(self.traits.concave & plain, self.problem.inputs.size)

    @cached_property
    def rows(self) -> np.ndarray:
        """Each member's own rows, then others, whose weight is 0."""
        inputs = self.problem.inputs
        return np.argsort(inputs.weights <= 0, axis=1, kind="stable")[:, : inputs.nobs.max()]

    @cached_property
    def packed(self) -> Inputs:
        """The responses on those rows alone. X is left to the kernel to gather."""
        inputs = self.problem.inputs
        names = [name for name in ("y", "weights", "trials", "offset") if getattr(inputs, name) is not None]
        own = {name: np.take_along_axis(getattr(inputs, name), self.rows, 1) for name in names}
        return replace(inputs, X=np.empty((1, self.rows.shape[1], 0)), **own)

    @cached_property
    def costs(self) -> np.ndarray:
        """The penalty (B, p + 1) of each rank."""
        inputs = self.problem.inputs
        k = np.arange(inputs.p + 1) + len(inputs.likelihood.extras)
        n = inputs.nobs[:, None]
        if self.criterion == "aicc":
            return k * np.where(n - k > 1, 2 * n / np.maximum(n - k - 1, 1), BARRED)
        return k * (np.log(np.maximum(n, 1)) if self.criterion == "bic" else np.full(n.shape, 2.0))

    def moves(self, members: np.ndarray, at: Position) -> Moves:
        """`Moves` for these members, batch first."""
        moves = Moves(np.where(at.allowed, np.nan, np.inf), np.full(at.allowed.shape, -1), at.eta.copy())
        quick = self.problem.positions(self.concave[members])
        if len(quick):
            found = self._by_bounds(members[quick], Position(*(part[quick] for part in at)))
            for whole, part in zip(moves, found, strict=True):
                whole[quick] = part
        left = np.argwhere(np.isnan(moves.criterion))
        for chunk in chunks(len(left), self.problem.inputs.n * self._capacity(at), _ENTRIES_AT_ONCE):
            row, term = avoid_batch_of_one(left[chunk], 2).T
            moving = (np.arange(self.problem.inputs.p)[:, None] == self.table[term, None]).any(-1)
            active = at.active[row] ^ moving
            moves.criterion[row, term], moves.rank[row, term] = self._by_fitting(members[row], active)
        return moves

    def _capacity(self, at: Position) -> int:
        """Room for the columns of any model that is one move away."""
        return _capacity(at.active.sum(1).max() + self.table.shape[1], self.problem.inputs.p)

    def _by_bounds(self, members: np.ndarray, at: Position) -> Moves:
        """One kernel, which fits only the moves that can still win."""
        own = self.packed.take(members)
        _, n, p = self.problem.inputs.X.shape
        capacity = self._capacity(at)
        model = Model(likelihood_operand(own.likelihood), own.response(), None, own.by_row(own.offset))  # type: ignore[arg-type]
        X = operand(take(self.problem.inputs.X, members), (bucket(n), p))
        X = Derived(operator.getitem, (X, operand(take(self.rows, members), (own.rows,), np.int32)))
        active, allowed = (operand(mask, mask.shape[1:], bool) for mask in (at.active, at.allowed))
        position = Position(active, own.by_row(at.eta), operand(at.criterion, ()), allowed)
        terms = np.where(self.table < 0, p, self.table)
        arguments = terms, operand(self.costs[members], (p + 1,)), position, np.bool_(self.prune)
        work = 8 * own.rows * (10 * terms.size + 8 * capacity)
        found = run(step, model, X, *arguments, work=work, capacity=capacity)
        return found._replace(eta=found.eta[:, : own.n])

    def _by_fitting(self, members: np.ndarray, active: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The criterion and rank of each member on its `active` columns, fitted as `fit_glm` would."""
        candidates = replace(self.problem, inputs=narrowed(self.problem.inputs.take(members), active)[0])
        # Only the log-likelihood matters, so a fit that converged needs no study of its edges.
        solution = candidates.with_defaults(bool(self.traits.concave.all())).fit()
        stuck = candidates.positions(~solution.converged)
        if len(stuck):
            solution = solution.put(stuck, solve(candidates.take(stuck)))
        rank = np.count_nonzero(~solution.aliased, axis=1)
        criterion = self.costs[members, rank] - 2 * solution.loglik
        return np.where(solution.status == Status.not_converged, np.nan, criterion), rank


def _capacity(columns: int, p: int) -> int:
    """Each size is compiled anew, so there are few."""
    size = 16 << max(int(columns - 1).bit_length() - 4, 0)
    return p if p < 1.4 * size else size


def narrowed(inputs: Inputs, active: np.ndarray) -> tuple[Inputs, np.ndarray]:
    """Each member with only its own columns, then zeros, and where those columns were."""
    index = np.argsort(~active, axis=1, kind="stable")[:, : _capacity(active.sum(1).max(), inputs.p)]
    X = inputs.X.swapaxes(1, 2)[np.arange(len(index))[:, None] % len(inputs.X), index]
    return replace(inputs, X=(X * np.take_along_axis(active, index, 1)[..., None]).swapaxes(1, 2)), index
