"""Arrays with a batch axis, of length 1 if all members share them, and their form as a kernel's argument."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import DTypeLike

from ..runtime import Batched, pad

Operand: TypeAlias = Any  # a padded array or a `Batched` one on the host, which a kernel sees as a JAX array
Members: TypeAlias = np.ndarray | slice | list[int]  # some of a batch, by position or by a mask


def take(array: np.ndarray | None, members: Members) -> np.ndarray:
    """Some members of an array whose batch axis may be shared."""
    return array if array is None or len(array) == 1 else array[members]


def operand(array: np.ndarray, shape: tuple[int, ...], dtype: DTypeLike = np.float64) -> Operand:
    """A kernel's argument, padded to `shape`."""
    return pad(array[0], shape, dtype) if len(array) == 1 else Batched(array, shape, dtype)
