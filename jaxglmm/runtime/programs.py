"""A kernel for one member, compiled once for a chunk of them."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from threading import Lock, Thread
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from ..collector import collector_paused
from .compiler import compile_with
from .devices import compiler_options, cores, single_device
from .executables import kept


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Derived:
    """An argument computed on the device as `function(*args)`, a member at a time."""

    function: Callable[..., Any] = field(metadata={"static": True})
    args: tuple[Any, ...]


class Program(NamedTuple):
    """All that compiled code depends on."""

    kernel: Callable[..., Any]
    options: tuple[tuple[str, Any], ...]
    tree: Any
    leaves: tuple[tuple[bool, tuple[int, ...], np.dtype], ...]  # whether batched, a member's shape, the type
    sent: tuple[np.dtype, ...]  # the batched leaves' types on their way to the device
    lanes: int
    capacity: int
    device: Any


_MOST_PROGRAMS = 256
_FEW_PROGRAMS = 16
_slots: dict[Program, tuple[Lock, list[Any]]] = {}  # the one used longest ago first
_finding = Lock()
_waiting: ContextVar[list[Thread]] = ContextVar("waiting")


def _slot(program: Program) -> tuple[Lock, list[Any]]:
    slot = _slots.pop(program, None)
    if slot is None:
        if len(_slots) >= _MOST_PROGRAMS or (len(_slots) > _FEW_PROGRAMS and _short_of_mappings()):
            for old in list(_slots)[: len(_slots) // 4]:
                del _slots[old]
        slot = Lock(), []
    _slots[program] = slot
    return slot


def _short_of_mappings() -> bool:
    """A program maps hundreds of pieces of memory, and XLA aborts the process once Linux allows no more."""
    try:
        limit = int(Path("/proc/sys/vm/max_map_count").read_text())
        return Path("/proc/self/maps").read_bytes().count(b"\n") > 0.7 * limit
    except OSError:  # other systems have no such limit
        return False


def executable(program: Program) -> Callable[..., Any]:
    """Compiled once, however many threads ask at the same time. Ask under `standard_settings`."""
    with _finding:
        compiling, held = _slot(program)
    with compiling:
        if not held:
            held.append(kept(program, program.device, partial(_compile, program)))
    return held[0]


def _compile(program: Program, name: str) -> Any:
    place = single_device(program.device)
    shapes: tuple[list[Any], list[Any]] = ([], [])
    for batched, shape, own in program.leaves:
        dtype = program.sent[len(shapes[True])] if batched else own
        shapes[batched].append(
            jax.ShapeDtypeStruct((program.capacity,) * batched + shape, dtype, sharding=place)
        )

    def function(*args: Any) -> Any:
        return _over_chunk(program, *args)

    function.__name__ = name
    with collector_paused():
        lowered = jax.jit(function).lower(jax.ShapeDtypeStruct((), np.int32, sharding=place), *shapes)
    with _finding:
        while waiting := _waiting.get(None):
            waiting.pop().start()
    small = all(max(shape, default=0) <= 2048 for _, shape, _ in program.leaves)
    options = compiler_options(program.device, lowered, program.capacity > 1, small)
    return compile_with(lowered, options, program.device)


@contextmanager
def while_compiling(task: Callable[[], Any]) -> Iterator[None]:
    """If this block compiles, run `task` beside it. Tracing uses one core, and compiling frees Python."""

    def attempt() -> None:
        with suppress(Exception):  # the work that it anticipates will report the same error
            task()

    thread = Thread(target=attempt)
    token = _waiting.set([thread] if jax.default_device.value is None and cores() > 1 else [])
    try:
        yield
    finally:
        _waiting.reset(token)
        if thread.ident is not None:
            thread.join()


def _over_chunk(program: Program, count: jax.Array, shared: list[jax.Array], chunk: list[jax.Array]) -> Any:
    types = [dtype for batched, _, dtype in program.leaves if batched]

    def one(*member: jax.Array) -> Any:
        sources = iter(shared), (part.astype(dtype) for part, dtype in zip(member, types, strict=True))
        args = jax.tree.unflatten(program.tree, [next(sources[batched]) for batched, *_ in program.leaves])
        args = jax.tree.map(lambda a: a.function(*a.args) if _is_derived(a) else a, args, is_leaf=_is_derived)
        return program.kernel(*args, **dict(program.options))

    @jax.jit
    def block(*members: jax.Array) -> Any:
        if program.lanes > 1:
            return jax.vmap(one)(*members)
        return jax.tree.map(lambda part: jnp.asarray(part)[None], one(*(member[0] for member in members)))

    if program.lanes == program.capacity:
        return block(*chunk)

    def at(start: Any) -> Any:
        return block(*(lax.dynamic_slice_in_dim(part, start, program.lanes) for part in chunk))

    def store(index: jax.Array, results: Any) -> Any:
        start = index * program.lanes
        return jax.tree.map(
            lambda whole, part: lax.dynamic_update_slice_in_dim(whole, part, start, 0), results, at(start)
        )

    empty = jax.tree.map(
        lambda s: jnp.zeros((program.capacity, *s.shape[1:]), s.dtype), jax.eval_shape(at, 0)
    )
    return lax.fori_loop(0, -(-count // program.lanes), store, empty)


def _is_derived(node: Any) -> bool:
    return isinstance(node, Derived)
