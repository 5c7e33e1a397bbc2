"""From the parameters chol to each grouping factor's L, where L L' is the covariance of its effects.

A factor's effects fall into blocks. Each is unstructured and independent of the others, so blocks of one
effect make the covariance diagonal. chol holds the blocks' lower triangles, unconstrained, so that a zero
variance or a perfect correlation is an ordinary point. All of this works on NumPy and JAX arrays alike.
"""

from functools import cache

import numpy as np

from ..numerics.transforms import Values

Blocks = tuple[tuple[int, ...], ...]  # for each factor, the sizes of its correlated blocks


@cache
def positions(blocks: Blocks) -> tuple[np.ndarray, ...]:
    """Where in chol each entry of each L is, or -1."""
    found = []
    count = 0
    for sizes in blocks:
        block = np.repeat(np.arange(len(sizes)), sizes)
        free = np.tril(block[:, None] == block)
        found.append(np.where(free, count + free.cumsum().reshape(free.shape) - 1, -1))
        count += int(free.sum())
    return tuple(found)


@cache
def identity(blocks: Blocks) -> np.ndarray:
    """The chol of uncorrelated effects with unit variance."""
    return np.concatenate([np.eye(len(at))[at >= 0] for at in positions(blocks)] or [np.zeros(0)])


def roots(chol: Values, blocks: Blocks) -> tuple[Values, ...]:
    """Each factor's L; any leading axes are kept."""
    return tuple(_root(chol, at) for at in positions(blocks))


def _root(chol: Values, at: np.ndarray) -> Values:
    if at.size == 1:  # a slice compiles to less than a gather
        return chol[..., at[0, 0] : at[0, 0] + 1, None]
    return chol[..., np.maximum(at, 0)] * (at >= 0)


def entries(root: Values, sizes: tuple[int, ...]) -> Values:
    """One factor's share of chol, from its lower triangular L: the inverse of `roots`."""
    rows, columns = np.nonzero(positions((sizes,))[0] >= 0)
    return root[..., rows, columns]


def sds(root: np.ndarray) -> np.ndarray:
    """The effects' standard deviations, from any square root of their covariance."""
    return np.linalg.norm(root, axis=-1)


def correlations(root: np.ndarray) -> np.ndarray:
    """NaN beside a variance of zero."""
    with np.errstate(invalid="ignore"):
        rows = root / sds(root)[..., None]
    return np.clip(rows @ rows.mT, -1, 1)
