"""Random effects b = L u, where u is standard normal: an array (q, levels) for each grouping factor."""

import jax.numpy as jnp
from jax import Array

from ..covariance import Blocks
from ..numerics.linalg import added, small_product

Effects = tuple[Array, ...]


def zero_effects(blocks: Blocks, levels: tuple[int, ...]) -> Effects:
    return tuple(jnp.zeros((sum(sizes), count)) for sizes, count in zip(blocks, levels, strict=True))


def times(matrices: Effects, effects: Effects) -> Effects:
    """L u."""
    return tuple(
        small_product(m[..., None], e[:, None])[:, 0] for m, e in zip(matrices, effects, strict=True)
    )


def transposed_times(matrices: Effects, effects: Effects) -> Effects:
    """L' r."""
    return times(tuple(m.T for m in matrices), effects)


def add(left: Effects, right: Effects, scale: Array | float = 1.0) -> Effects:
    return tuple(a + scale * b for a, b in zip(left, right, strict=True))


def dot(left: Effects, right: Effects) -> Array:
    return added((a * b).sum() for a, b in zip(left, right, strict=True))


def pairing(left: Effects, right: Effects) -> Array:
    """All inner products between two stacks."""
    return added(a.reshape(len(a), -1) @ b.reshape(len(b), -1).T for a, b in zip(left, right, strict=True))
