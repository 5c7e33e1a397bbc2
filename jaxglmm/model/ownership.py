"""Keeping a fit's rows safe from a caller who later overwrites the arrays that were passed."""

from dataclasses import dataclass

import numpy as np

from .checks import BLOCK, blocks
from .operands import take

MOST_COPIED = 32 << 20  # bytes of one array; a copy of a larger one would show in a batch's peak memory


@dataclass(frozen=True, eq=False)
class Borrowed:
    """An array (B, n, ...) too large to copy, with each member's checksum at the time of the fit."""

    name: str
    array: np.ndarray
    checksums: np.ndarray

    @classmethod
    def of(cls, name: str, array: np.ndarray) -> "Borrowed":
        return cls(name, array, _checksums(array))

    def narrowed(self, members: slice | np.ndarray, array: np.ndarray) -> "Borrowed":
        """For some members, whose values are `array`."""
        return Borrowed(self.name, array, take(self.checksums, members))

    def require_unchanged(self) -> None:
        if not np.array_equal(_checksums(self.array), self.checksums):
            raise ValueError(
                f"{self.name} was overwritten after the fit, which does not copy an array of over "
                f"{MOST_COPIED >> 20} MiB. The estimates stand, but this needs the training rows. "
                f"Restore the values, or fit {self.name}.copy()."
            )


def affordable_copy(array: np.ndarray, may_be_boolean: bool) -> np.ndarray | None:
    """A copy of at most `MOST_COPIED` bytes, or else None. Zeros and ones may fit as booleans."""
    if array.nbytes <= MOST_COPIED:
        return array.copy(order="K")
    if may_be_boolean and array.size <= MOST_COPIED and is_binary(array):
        return array.astype(bool)
    return None


def is_binary(array: np.ndarray) -> bool:
    """Whether an array (B, n) holds only zeros and ones."""
    return array.dtype == bool or all(((block == 0) | (block == 1)).all() for _, block in blocks(array))


def _checksums(array: np.ndarray) -> np.ndarray:
    """Each member's sum of its values' bits times random odd numbers, which is twice as quick as a CRC."""
    row_size = array[0, 0].size
    rows = min(max(BLOCK // row_size, 1), array.shape[1])
    multipliers = np.random.default_rng(0).integers(2**64, size=rows * row_size, dtype=np.uint64) | 1
    sums = np.zeros(len(array), np.uint64)
    for start, block in blocks(array):
        own = sums[start : start + len(block)]
        for first in range(0, array.shape[1], rows):
            # Products lose their high bits, so the bytes are reversed to put the sign and exponent low.
            piece = block[:, first : first + rows].astype(">f8", order="C")
            bits = piece.reshape(len(block), -1).view("<u8")
            own *= multipliers[0]
            own += np.einsum("ij,j->i", bits, multipliers[: bits.shape[1]])
    return sums
