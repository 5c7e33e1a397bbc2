"""Shape buckets: nearby sizes are padded to one, and so share compiled code."""

import math
from typing import Any

import numpy as np


def bucket(size: int, least: int = 128) -> int:
    """The padded size. Steps shrink from the whole size to an eighth, as waste starts to cost time."""
    if size <= least:
        return least
    octave = 1 << (int(size - 1).bit_length() - 1)
    step = max(octave // (1 if size <= 256 else 2 if size <= 1024 else 4 if size <= 8192 else 8), 1)
    return int(-(-size // step) * step)


def avoid_batch_of_one(members: np.ndarray, batch_size: int) -> np.ndarray:
    """Repeat a single index, so that its refit reuses the batch's compiled kernel."""
    return members.repeat(2, 0) if len(members) == 1 < batch_size else members


def chunks(count: int, entries_each: int, most_entries: int) -> list[slice]:
    """Split `count` items into even runs whose arrays hold about `most_entries` at most.

    No run has one item unless there is only one, since a batch of one compiles anew.
    """
    longest = max(most_entries // max(entries_each, 1), 1)
    runs = min(-(-count // longest), max(count // 2, 1))
    return [slice(count * k // runs, count * (k + 1) // runs) for k in range(runs)]


def aligned(shape: tuple[int, ...], dtype: Any) -> np.ndarray:
    """An empty array that a CPU device can use without copying it."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    raw = np.empty(size + 64, np.uint8)
    return np.ndarray(shape, dtype, raw, -raw.__array_interface__["data"][0] % 64)


def pad(array: np.ndarray, shape: tuple[int, ...], dtype: Any = np.float64) -> np.ndarray:
    """An aligned copy with zeros appended."""
    return fill(aligned(shape, dtype), array)


def fill(padded: np.ndarray, array: np.ndarray) -> np.ndarray:
    filled = tuple(slice(length) for length in array.shape)
    padded[filled] = array
    for axis, length in enumerate(array.shape):
        padded[(*filled[:axis], slice(length, None))] = 0
    return padded
