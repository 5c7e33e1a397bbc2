"""Which rows a direction of the coefficients predicts perfectly, so that no finite estimate exists.

Row i has a side s: +1 or -1 if sending its eta that way takes its likelihood to the maximum, else 0. A
direction d separates if s x'd >= 0 on every row, x'd = 0 where s = 0, and x'd is not 0 on all. Either a
certificate or a linear programme proves that; the size of fitted probabilities never decides it.
"""

from typing import NamedTuple

import numpy as np

_UNBOUNDED = 1e5  # a variance of eta above this, at a converged fit, marks a row that may be separated
_ZERO = 1e-9
UNPINNED = 1e-300  # in a direction: a coefficient that it does not move, but that no row pins down


class Cone(NamedTuple):
    """All the separating directions: `vectors @ t` for the coordinates t with `faces @ t >= 0`."""

    vectors: np.ndarray  # (p, r)
    scales: np.ndarray  # each coefficient's natural size
    faces: np.ndarray  # one for each distinct separated row
    heading: np.ndarray  # the coordinates of one such direction


def find(
    X: np.ndarray, sides: np.ndarray, coef: np.ndarray, covariance: np.ndarray | None
) -> tuple[np.ndarray, np.ndarray]:
    """The separated rows and a direction that has margin 1 or more on them. X has full rank.

    `coef` and `covariance` come from a converged fit, if there is one, and usually spare the programme.
    """
    none = np.zeros(len(X), bool), np.zeros(X.shape[1])
    suspects = None if covariance is None else ~(np.abs(((X @ covariance) * X).sum(1)) < _UNBOUNDED)
    if not sides.any() or not X.size or (suspects is not None and not suspects.any()):
        return none
    rows, R = _standardised(X)
    certified = None if suspects is None else _certify(rows, sides, suspects, R @ coef)
    separated, free, direction = certified or _programme(rows, sides)
    if not separated.any():
        return none
    inverse = np.linalg.inv(R)
    diverging = np.linalg.norm(inverse @ free, axis=1) > 1e-7 * np.linalg.norm(inverse, axis=1)
    direction = inverse @ direction
    direction /= (sides * (X @ direction))[separated].min()
    share = np.abs(direction) * np.linalg.norm(X, axis=0)
    return separated, np.where(diverging, np.where(share > _ZERO * share.max(), direction, UNPINNED), 0.0)


def cone(X: np.ndarray, direction: np.ndarray) -> Cone:
    """Around a direction that `find` gave for X."""
    rows, R = _standardised(X)
    margins = X @ direction
    separated = np.abs(margins) > 0.5
    free = _null_space(rows[~separated])
    faces = np.sign(margins[separated, None]) * rows[separated] @ free
    faces /= np.linalg.norm(faces, axis=1, keepdims=True)
    distinct = np.unique(faces.round(9) + 0.0, axis=0, return_index=True)[1]
    inverse = np.linalg.inv(R)
    return Cone(inverse @ free, np.linalg.norm(inverse, axis=1), faces[distinct], R @ direction @ free)


def _standardised(X: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The rows in an orthonormal basis, each of length 1, and the triangle R that leads back to X."""
    Q, R = np.linalg.qr(X)
    lengths = np.linalg.norm(Q, axis=1, keepdims=True)
    return np.where(X.any(1)[:, None], Q, 0.0) / np.where(lengths > 0, lengths, 1.0), R


def _null_space(rows: np.ndarray) -> np.ndarray:
    _, values, vectors = np.linalg.svd(np.linalg.qr(rows, mode="r") if len(rows) > rows.shape[1] else rows)
    return vectors[np.count_nonzero(values > _ZERO * np.sqrt(max(len(rows), 1))) :].T


def _certify(
    rows: np.ndarray, sides: np.ndarray, separated: np.ndarray, guess: np.ndarray
) -> tuple[np.ndarray, ...] | None:
    """The part of `guess` that leaves the other rows alone, if it separates these."""
    free = _null_space(rows[~separated])
    direction = free @ (guess @ free)
    margins = (sides * (rows @ direction))[separated]
    return (separated, free, direction) if (margins > _ZERO * np.linalg.norm(direction)).all() else None


def _programme(rows: np.ndarray, sides: np.ndarray) -> tuple[np.ndarray, ...]:
    """Gather every row that can be separated: each round maximises the margins of those still left."""
    from scipy.optimize import linprog

    allowed = _null_space(rows[sides == 0])
    signed = (sides[:, None] * rows) @ allowed
    separated = np.zeros(len(rows), bool)
    direction = np.zeros(allowed.shape[1])
    constraints = np.unique(signed[sides != 0], axis=0)
    while len(direction) and not separated[sides != 0].all():
        tight = {"primal_feasibility_tolerance": 1e-10, "dual_feasibility_tolerance": 1e-10}
        found = linprog(
            -signed[~separated].sum(0),
            -constraints,
            np.zeros(len(constraints)),
            bounds=(-1, 1),
            options=tight,
        )
        new = signed @ found.x > 10 * _ZERO if found.success else separated
        if not (new & ~separated).any():
            break
        separated = separated | new
        direction = direction + found.x
    certified = _certify(rows, sides, separated, allowed @ direction) if separated.any() else None
    return certified or (np.zeros(len(rows), bool), allowed, direction)
