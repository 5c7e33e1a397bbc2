"""The programs that this process has compiled: each only once, and not too many at a time."""

import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from threading import Lock, Thread

import jax
from jax.stages import Compiled

from .compiler import compile_with, compiler_options
from .devices import cores
from .executables import load_or_compile
from .programs import Program

_MOST_PROGRAMS = 256
_FEW_PROGRAMS = 16


@dataclass
class _Slot:
    compiling: Lock = field(default_factory=Lock)
    compiled: Compiled | None = None


_slots: dict[Program, _Slot] = {}  # the one used longest ago first
_finding = Lock()
_waiting: ContextVar[list[Thread]] = ContextVar("waiting")  # to start as soon as a program has been traced


def executable(program: Program) -> Compiled:
    """Compiled once, however many threads ask at the same time. Ask under `standard_settings`."""
    with _finding:
        slot = _slots.pop(program, None)
        if slot is None:
            _make_room()
            slot = _Slot()
        _slots[program] = slot
    with slot.compiling:
        if slot.compiled is None:
            slot.compiled = load_or_compile(program, partial(_compile, program))
    return slot.compiled


def _make_room() -> None:
    if len(_slots) >= _MOST_PROGRAMS or (len(_slots) > _FEW_PROGRAMS and _short_of_mappings()):
        for old in list(_slots)[: len(_slots) // 4]:
            del _slots[old]


def _short_of_mappings() -> bool:
    """A program maps hundreds of pieces of memory, and XLA aborts the process once Linux allows no more."""
    try:
        limit = int(Path("/proc/sys/vm/max_map_count").read_text())
        return Path("/proc/self/maps").read_bytes().count(b"\n") > 0.7 * limit
    except OSError:  # other systems have no such limit
        return False


def _compile(program: Program, name: str) -> Compiled:
    lowered = program.lower(name)
    with _finding:
        if waiting := _waiting.get(None):
            waiting.pop().start()
    return compile_with(lowered, compiler_options(program, lowered), program.device)


@contextmanager
def while_compiling(task: Callable[[], object]) -> Iterator[None]:
    """If this block compiles, run `task` beside it. Tracing uses one core, and compiling frees Python.

    The task only saves time, so its failure is a warning. An error in the block itself takes precedence.
    """
    failures: list[Exception] = []

    def attempt() -> None:
        try:
            task()
        except Exception as error:  # reported below, in the caller's thread
            failures.append(error)

    thread = Thread(target=attempt)
    can_overlap = jax.default_device.value is None and cores() > 1
    token = _waiting.set([thread] if can_overlap else [])
    try:
        yield
    finally:
        _waiting.reset(token)
        if thread.ident is not None:
            thread.join()
    if failures:
        warnings.warn(f"Compiling in the background failed, which costs time: {failures[0]!r}", stacklevel=3)
