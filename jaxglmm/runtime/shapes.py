"""Shape buckets: nearby sizes are padded to one, and so share compiled code."""

import math
from bisect import bisect_left

import numpy as np
from numpy.typing import DTypeLike


def bucket(size: int, least: int = 128) -> int:
    """The padded size. Steps shrink from the whole size to an eighth, as waste starts to cost time."""
    if size <= least:
        return least
    octave = 1 << (int(size - 1).bit_length() - 1)
    steps_in_octave = 2 ** bisect_left((256, 1024, 8192), size)
    step = max(octave // steps_in_octave, 1)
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


def aligned(shape: tuple[int, ...], dtype: DTypeLike) -> np.ndarray:
    """An empty array that a CPU device can use without copying it."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    raw = np.empty(size + 64, np.uint8)
    return np.ndarray(shape, dtype, raw, -raw.__array_interface__["data"][0] % 64)


def pad(array: np.ndarray, shape: tuple[int, ...], dtype: DTypeLike = np.float64) -> np.ndarray:
    """An aligned copy with zeros appended."""
    return fill(aligned(shape, dtype), array)


def fill(padded: np.ndarray, array: np.ndarray) -> np.ndarray:
    """Copy `array` into the leading corner of `padded`, and zero the rest."""
    filled = tuple(slice(length) for length in array.shape)
    padded[filled] = array
    for axis, length in enumerate(array.shape):
        padded[(*filled[:axis], slice(length, None))] = 0
    return padded
