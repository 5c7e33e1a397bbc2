"""Random effects b = L u, where u is standard normal and theta holds the entries of each factor's L.

The entries are unconstrained, so a zero variance or a perfect correlation is an ordinary point. Effects are
tuples with an array (q, levels) for each grouping factor. The indexing here works on NumPy arrays too.
"""

from functools import cache
from typing import Any

import numpy as np

from ..numerics.linalg import added, small_product

Blocks = tuple[tuple[int, ...], ...]  # for each factor, the sizes of its correlated blocks
Effects = tuple[Any, ...]


@cache
def positions(blocks: Blocks) -> tuple[np.ndarray, ...]:
    """Where in theta each entry of each L is, or -1."""
    found, count = [], 0
    for sizes in blocks:
        block = np.repeat(np.arange(len(sizes)), sizes)
        free = np.tril(block[:, None] == block)
        found.append(np.where(free, count + free.cumsum().reshape(free.shape) - 1, -1))
        count += int(free.sum())
    return tuple(found)


@cache
def identity(blocks: Blocks) -> np.ndarray:
    """The theta of uncorrelated effects with unit variance."""
    return np.concatenate([np.eye(len(at))[at >= 0] for at in positions(blocks)] or [np.zeros(0)])


def roots(theta: Any, blocks: Blocks) -> Effects:
    """Each factor's L; any leading axes are kept."""
    return tuple(
        theta[..., at[0, 0] : at[0, 0] + 1, None]
        if at.size == 1
        else theta[..., np.maximum(at, 0)] * (at >= 0)
        for at in positions(blocks)
    )


def times(matrices: Effects, effects: Effects) -> Effects:
    """L u."""
    return tuple(
        small_product(m[..., None], e[:, None])[:, 0] for m, e in zip(matrices, effects, strict=True)
    )


def transposed_times(matrices: Effects, effects: Effects) -> Effects:
    """L' r."""
    return times(tuple(m.T for m in matrices), effects)


def add(left: Effects, right: Effects, scale: Any = 1.0) -> Effects:
    return tuple(a + scale * b for a, b in zip(left, right, strict=True))


def dot(left: Effects, right: Effects) -> Any:
    return sum((a * b).sum() for a, b in zip(left, right, strict=True))


def pairing(left: Any, right: Any) -> Any:
    """All inner products between two stacks."""
    return added(a.reshape(len(a), -1) @ b.reshape(len(b), -1).T for a, b in zip(left, right, strict=True))
