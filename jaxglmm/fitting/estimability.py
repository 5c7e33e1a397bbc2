"""Which combinations of the coefficients the data determine, under aliasing and under separation.

The likelihood is flat along an aliased direction. Under separation it rises for ever along a cone of
directions, and a combination has an infinite limit only if every one of those sends it the same way.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ..model.inputs import Inputs
from ..model.operands import take
from . import separation

_TOLERANCE = 1e-6


class Directions(NamedTuple):
    """Columns (p, r) along which the coefficients are not pinned down."""

    vectors: np.ndarray
    slack: np.ndarray  # the size of each entry, with a floor for its rounding error

    def components(self, combinations: np.ndarray) -> np.ndarray:
        """How far (..., r) each direction moves the combinations (..., p); exactly 0 within rounding."""
        moves = combinations @ self.vectors
        return np.where(np.abs(moves) > _TOLERANCE * (np.abs(combinations) @ self.slack), moves, 0.0)


@dataclass(frozen=True, eq=False)
class Estimability:
    """One fit's."""

    aliased: Directions  # one for each aliased column
    separating: Directions
    heading: np.ndarray  # one direction inside the cone, in the coordinates of `separating`
    walls: np.ndarray | None  # the cone is where `walls @ coordinates >= 0`; None if only `heading` is known

    @classmethod
    def of(cls, X: np.ndarray, aliased: np.ndarray, direction: np.ndarray) -> "Estimability":
        """From the rows that count, the aliased columns, and a direction as `separation.find` gives it."""
        kept = X[:, ~aliased]
        vectors, slack = np.zeros((2, len(aliased), 0))
        heading = np.zeros(0)
        walls = np.zeros((0, 0))
        if direction.any():
            cone = separation.cone(kept, direction[~aliased])
            vectors, slack = np.zeros((2, len(aliased), len(cone.heading)))
            vectors[~aliased] = cone.vectors
            slack[~aliased] = np.abs(cone.vectors) + 1e-2 * cone.scales[:, None]
            heading = cone.heading
            walls = cone.faces
        return cls(_aliased_directions(X, aliased), Directions(vectors, slack), heading, walls)

    def limits(self, combinations: np.ndarray, aliasing: bool = True) -> np.ndarray:
        """For combinations (..., p): 0 if finite and estimable, an infinity if that is the limit, or NaN.

        Without `aliasing`, the aliased coefficients are held at zero.
        """
        limits = np.where(aliasing & self.aliased.components(combinations).any(-1), np.nan, 0.0)
        moves = self.separating.components(combinations)
        moved = moves.any(-1) & (limits == 0)
        if moved.any():
            signs = np.sign(moves[moved] @ self.heading)
            sure = (signs != 0) & self._never_fall(signs[:, None] * moves[moved])
            limits[moved] = np.where(sure, np.copysign(np.inf, signs), np.nan)
        return limits

    def _never_fall(self, moves: np.ndarray) -> np.ndarray:
        """By Farkas' lemma, the rows that no direction of the cone lowers are positive sums of its walls."""
        if self.walls is None or len(self.heading) == 1:
            return np.ones(len(moves), bool)
        from scipy.optimize import nnls

        distinct, place = np.unique(moves, axis=0, return_inverse=True)
        walls = np.ascontiguousarray(self.walls.T)
        gaps = np.array([nnls(walls, move, maxiter=100 * len(walls))[1] for move in distinct])
        return (gaps <= _TOLERANCE * np.linalg.norm(distinct, axis=1))[place.ravel()]

    def estimable_part(self, hypotheses: np.ndarray) -> np.ndarray:
        """Weights (r, k) for the combinations of some rows (k, p) that no aliased direction moves."""
        moves = self.aliased.components(hypotheses)
        if not moves.any():
            return np.eye(len(hypotheses))
        moves = moves / np.maximum(np.linalg.norm(moves, axis=0), 1e-300)
        axes, sizes, _ = np.linalg.svd(moves)
        return axes[:, np.count_nonzero(sizes > _TOLERANCE) :].T


def _aliased_directions(X: np.ndarray, aliased: np.ndarray) -> Directions:
    """Each aliased column is a combination of the kept ones."""
    lengths = np.linalg.norm(X, axis=0)
    scale = lengths[~aliased, None]
    relation = np.linalg.lstsq(X[:, ~aliased] / scale.T, X[:, aliased])[0] / scale
    return from_relation(aliased, relation, np.abs(relation) + 1e-6 * lengths[aliased] / scale)


def from_relation(aliased: np.ndarray, relation: np.ndarray, slack: np.ndarray) -> Directions:
    """From the weights (kept, aliased) of the kept columns in each aliased one, and the slack in those."""
    directions = Directions(*np.zeros((2, len(aliased), aliased.sum())))
    directions.vectors[aliased] = -np.eye(aliased.sum())
    directions.vectors[~aliased] = relation
    directions.slack[~aliased] = slack
    return directions


def of_members(inputs: Inputs, aliased: np.ndarray, direction: np.ndarray) -> np.ndarray:
    """An `Estimability` for each member, or None where every combination is estimable."""
    found = np.full(len(aliased), None)
    members = np.flatnonzero(aliased.any(1) | direction.any(1))
    shared = len(inputs.X) == len(inputs.weights) == 1
    known: dict[bytes, Estimability] = {}
    for member in members:
        key = aliased[member].tobytes() + direction[member].tobytes()
        if not (shared and key in known):
            used = take(inputs.weights, [member])[0] > 0
            X = take(inputs.X, [member])[0, used].astype(float)
            known[key] = Estimability.of(X, aliased[member], direction[member])
        found[member] = known[key]
    return found


def alike(by_member: np.ndarray) -> Iterator[tuple[np.ndarray, Estimability | None]]:
    """The members that share each entry of `of_members`, and that entry."""
    if not any(by_member):
        yield np.arange(len(by_member)), None
        return
    groups: dict[Estimability | None, list[int]] = {}
    for member, own in enumerate(by_member):
        groups.setdefault(own, []).append(member)
    for own, members in groups.items():
        yield np.array(members), own


def limits(by_member: np.ndarray, combinations: np.ndarray, aliasing: bool) -> np.ndarray:
    """`Estimability.limits` (B, k) of combinations (B or 1, k, p)."""
    found = np.zeros((len(by_member), combinations.shape[1]))
    for members, own in alike(by_member):
        if own is not None:
            found[members] = own.limits(take(combinations, members), aliasing)
    return found
