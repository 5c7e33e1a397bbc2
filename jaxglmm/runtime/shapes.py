"""Shape buckets: nearby sizes are padded to one, and so share compiled code."""

from typing import Any

import numpy as np


def bucket(size: int, least: int = 128) -> int:
    """The padded size. Steps shrink from a half of the size to an eighth, as waste starts to cost time."""
    if size <= least:
        return least
    octave = 1 << ((size - 1).bit_length() - 1)
    step = max(octave // (2 if size <= 1024 else 4 if size <= 8192 else 8), 1)
    return -(-size // step) * step


def pad(array: np.ndarray, shape: tuple[int, ...], dtype: Any = np.float64) -> np.ndarray:
    """A copy with zeros appended, aligned so that a CPU device can use it without copying again."""
    size = int(np.prod(shape)) * np.dtype(dtype).itemsize
    raw = np.empty(size + 64, np.uint8)
    start = -raw.ctypes.data % 64
    padded = raw[start : start + size].view(dtype).reshape(shape)
    filled = tuple(slice(length) for length in array.shape)
    padded[filled] = array
    for axis, length in enumerate(array.shape):
        padded[(*filled[:axis], slice(length, None))] = 0
    return padded
