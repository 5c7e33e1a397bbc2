"""Frozen scores without a pass over the rows for each point of the grid.

A rising link calls a row a success beyond one value of eta, so counts are cumulative sums. And in a narrow
cell of eta a log-probability is a polynomial to rounding error, so a split's log-likelihood needs only its
rows' moments in each cell. All splits share one table of those polynomials.
"""

import numpy as np
from numpy.polynomial import chebyshev

from ...core import scan
from ...runtime import bucket, run
from .grid import LinkGrid

_WIDTH = 0.5
_REACH = 64.0  # the largest eta in the table
_TOLERANCE = 1e-9  # on a cautious estimate of a log-likelihood's relative error
_NODES = chebyshev.chebpts2(10)
_TO_POWERS = np.linalg.inv(np.vander(_NODES, increasing=True))
_TO_HIGHEST = np.linalg.inv(chebyshev.chebvander(_NODES, len(_NODES) - 1))[-2:]  # these measure the error


def tabulated(
    grid: LinkGrid,
    crossings: np.ndarray,
    eta: np.ndarray,
    counts: tuple[np.ndarray, ...],
    held_out: np.ndarray,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """`correct` and `loglik` (splits, points, 2), and the splits for which they can be trusted.

    `eta`, `held_out` and the weighted `counts` of successes and of failures are (splits, n).
    """
    size = len(eta)
    within = (np.abs(eta) < _REACH).all(1)
    eta = eta if within.all() else np.where(within[:, None], eta, 0.0)
    first = np.floor(eta.min() / _WIDTH)
    cells = int(eta.max() / _WIDTH - first) + 1
    logs = _table(grid, first, cells)
    rising = not (logs[0, ..., 1:] < logs[0, ..., :-1] - scan.TIE).any() and not np.isnan(crossings).any()
    correct, loglik, error = np.zeros((3, 2 * size, len(crossings)))
    sets = 2 * np.arange(size)[:, None] + held_out
    for side, count in enumerate(counts):
        present = np.flatnonzero(count > 0)
        of_row, x, weights = (part.ravel()[present] for part in (sets, eta, count))
        above, total = _above(crossings, of_row, x, weights, 2 * size)
        correct += total - above if side else above
        moments = _moments(x / _WIDTH - first, cells, of_row, weights, 2 * size)
        finite = np.isfinite(logs[side]).all(-1)
        known = np.where(finite[..., None], logs[side], 0.0).reshape(-1, len(_NODES))
        loglik += moments.reshape(2 * size, -1) @ (known @ _TO_POWERS.T).reshape(len(finite), -1).T
        doubt = np.abs(_TO_HIGHEST @ known.T).sum(0).reshape(finite.shape) + 1e100 * ~finite
        error += moments[..., 0] @ doubt.T
    trusted = (error <= _TOLERANCE * (1 + np.abs(loglik))).reshape(size, -1).all(1)
    correct, loglik = (part.reshape(size, 2, -1).swapaxes(1, 2) for part in (correct, loglik))
    return correct, loglik, trusted & within & rising


def _table(grid: LinkGrid, first: float, cells: int) -> np.ndarray:
    """The log-probabilities (2, points, cells, nodes)."""
    nodes = _WIDTH * (first + np.arange(bucket(cells, 48))[:, None] + (1 + _NODES) / 2)
    found = run(scan.log_probs, grid.link, grid.padded, nodes.ravel())
    return np.stack([part.reshape(-1, *nodes.shape)[: len(grid.points), :cells] for part in found])


def _above(
    crossings: np.ndarray, sets: np.ndarray, eta: np.ndarray, weights: np.ndarray, size: int
) -> tuple[np.ndarray, np.ndarray]:
    """Each set's weight beyond each crossing (sets, points), and in all (sets, 1)."""
    order = np.argsort(crossings)
    steps = len(crossings) + 1
    passed = (eta > crossings.max()) * len(crossings)
    between = np.flatnonzero((eta > crossings.min()) & (passed == 0))
    passed[between] = np.searchsorted(crossings[order], eta[between])
    by_step = np.bincount(sets * steps + passed, weights, size * steps).reshape(size, steps)
    beyond = by_step[:, ::-1].cumsum(1)[:, ::-1]
    return beyond[:, 1:][:, np.argsort(order)], beyond[:, :1]


def _moments(place: np.ndarray, cells: int, sets: np.ndarray, weights: np.ndarray, size: int) -> np.ndarray:
    """The weighted sums (sets, cells, powers) of each row's position in its cell, from -1 to 1."""
    cell = place.astype(int)
    position = 2 * (place - cell) - 1
    index = sets * cells + cell
    moments = np.empty((size * cells, len(_NODES)))
    power = weights.astype(float)
    for k in range(len(_NODES)):
        moments[:, k] = np.bincount(index, power, size * cells)
        power *= position
    return moments.reshape(size, cells, -1)
