"""One kernel over many members, a chunk at a time."""

import math
import operator
from collections.abc import Callable, Hashable
from dataclasses import dataclass, replace
from functools import partial
from threading import Lock

import jax
import numpy as np
from numpy.typing import DTypeLike

from ..numerics.settings import standard_settings
from . import devices
from .executors import current_executor, mapped
from .loaded import executable
from .programs import ArrayType, Kernel, Program, PyTree
from .shapes import aligned, chunks, fill

_CPU_CHUNK_BYTES = 8 << 20
_CPU_CHUNK_MEMBERS = 256
_GPU_CHUNK_BYTES = 256 << 20
_GPU_CHUNK_MEMBERS = 16384
_TASK_MEMBERS = 2048


@dataclass(frozen=True, eq=False)
class Batched:
    """An argument with a leading batch axis. Members are cast, and zero-padded to `shape`, by the chunk."""

    array: np.ndarray
    shape: tuple[int, ...] | None = None
    dtype: DTypeLike = np.float64

    @property
    def member_shape(self) -> tuple[int, ...]:
        return self.array.shape[1:] if self.shape is None else self.shape


def run(kernel: Kernel, *args: PyTree, lanes: int = 1, work: int = 0, **options: Hashable) -> PyTree:
    """`kernel(*args, **options)` for each member, in float64, as NumPy arrays with the batch axis first.

    `args` are pytrees of shared arrays and `Batched` ones; with none of those the batch has one member.
    `kernel` and `options` key the compiled code, so pass a module-level function and hashable options. A
    CPU vectorises across `lanes` members and loops over the rest. An accelerator takes as many at once as
    fit, at about `work` bytes of temporaries each.
    """
    leaves, tree = jax.tree.flatten(args)
    leaves = [leaf if isinstance(leaf, Batched) else np.asarray(leaf) for leaf in leaves]
    batched = [leaf for leaf in leaves if isinstance(leaf, Batched)]
    size = len(batched[0].array) if batched else 1
    if current_executor():
        return _on_executor(partial(run, kernel, lanes=lanes, work=work, **options), args, size)
    member_bytes = sum(math.prod(leaf.member_shape) * np.dtype(leaf.dtype).itemsize for leaf in batched)
    shared = [leaf for leaf in leaves if not isinstance(leaf, Batched)]
    pool = devices.devices(size * (member_bytes + work) + sum(leaf.nbytes for leaf in shared))
    lanes, capacity, workers = _plan(pool, size, lanes, member_bytes, work)
    types = tuple(_array_type(leaf, pool[0]) for leaf in leaves)
    sent = [leaf.sent_as for leaf in types if leaf.batched]
    program = partial(Program, kernel, tuple(sorted(options.items())), tree, types, lanes, capacity)
    # Several chunks a worker, so that a slow one does not leave the others idle.
    # A few vectorised members are too quick to be worth that.
    turns = 4 if lanes == 1 or size > 2 * workers * capacity else 1
    step = min(capacity, lanes * math.ceil(size / (turns * workers * lanes)))

    results: list[np.ndarray] = []
    allocating = Lock()

    def run_chunk(start: int) -> jax.tree_util.PyTreeDef:
        count = min(step, size - start)
        chunk = [_chunk(*pair, start, count, lanes, capacity) for pair in zip(batched, sent, strict=True)]
        with standard_settings():
            compiled = executable(program(pool[start // step % len(pool)]))
            parts, layout = jax.tree.flatten(compiled(np.int32(count), shared, chunk))
            parts = [np.asarray(part)[:count] for part in parts]
        if count == size:
            results.extend(part.copy() for part in parts)
            return layout
        with allocating:
            if not results:
                results.extend(aligned((size, *part.shape[1:]), part.dtype) for part in parts)
        for result, part in zip(results, parts, strict=True):
            result[start : start + count] = part
        return layout

    layouts = devices.in_threads(run_chunk, range(0, size, step), workers)
    return jax.tree.unflatten(layouts[0], results)


def task_slices(size: int) -> list[slice]:
    """A batch in pieces for an executor: enough to keep its workers busy, and none of them huge."""
    return chunks(size, 1, min(math.ceil(size / 8), _TASK_MEMBERS))


def _on_executor(call: Kernel, args: tuple[PyTree, ...], size: int) -> PyTree:
    def task(members: slice) -> Callable[[], PyTree]:
        def cut(leaf: object) -> object:
            return replace(leaf, array=leaf.array[members]) if isinstance(leaf, Batched) else leaf

        return partial(call, *jax.tree.map(cut, args))

    results = mapped(operator.call, map(task, task_slices(size)))
    return jax.tree.map(lambda *parts: np.concatenate(parts), *results)


def _array_type(leaf: Batched | np.ndarray, device: jax.Device) -> ArrayType:
    if isinstance(leaf, Batched):
        return ArrayType(leaf.member_shape, np.dtype(leaf.dtype), _sent_type(leaf, device))
    return ArrayType(leaf.shape, leaf.dtype)


def _sent_type(leaf: Batched, device: jax.Device) -> np.dtype:
    """Bytes travel to an accelerator as they are, and are widened there."""
    if leaf.array.itemsize == 1 and devices.is_accelerator(device):
        return leaf.array.dtype
    return np.dtype(leaf.dtype)


def _plan(
    pool: list[jax.Device], size: int, lanes: int, member_bytes: int, work: int
) -> tuple[int, int, int]:
    """The lanes, the members that a chunk has room for, and the number of threads."""
    if size == 1:
        return 1, 1, 1
    if not devices.is_accelerator(pool[0]):
        room = min(_CPU_CHUNK_BYTES // max(member_bytes, 1), _CPU_CHUNK_MEMBERS)
        return lanes, lanes * max(room // lanes, 1), max(devices.cores(), len(pool))
    fit_in_memory = devices.free_memory(pool[0]) // max(member_bytes + work, 1)
    room = min(fit_in_memory, _GPU_CHUNK_BYTES // max(member_bytes, 1))
    # Widths are powers of 4, so that batches of many sizes share few programs.
    wanted = 4 ** math.ceil(math.log(max(size / len(pool), 64), 4))
    lanes = min(wanted, 1 << max(room.bit_length() - 1, 0), _GPU_CHUNK_MEMBERS)
    return lanes, lanes, 3 * len(pool)  # some threads copy while another's chunk runs


def _chunk(leaf: Batched, dtype: np.dtype, start: int, count: int, lanes: int, capacity: int) -> np.ndarray:
    """The `count` members from `start`, cast and padded to a program's shape."""
    chunk = aligned((capacity, *leaf.member_shape), dtype)  # the room past the last block is never read
    fill(chunk[:count], leaf.array[start : start + count])
    chunk[count : count + -count % lanes] = chunk[0]  # idle lanes get a member that is known to be valid
    return chunk
