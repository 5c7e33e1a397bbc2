"""Tasks on their way to an executor, and the bound on what it holds at a time."""

import operator
import os
import pickle
from collections.abc import Callable
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from functools import cached_property, partial
from queue import SimpleQueue
from threading import RLock
from typing import Generic, TypeVar
from uuid import UUID, uuid4

import jax

from ..pickling import STAMP

R = TypeVar("R")

_MOST_TASKS = 1024
_MOST_BYTES = 128 << 20
_IMPORT = uuid4()  # a forked process inherits it, and a fresh one has its own


class Task(Generic[R]):
    """A call that any executor can pickle, lambdas and all. Threads get it as it is, with its `device`."""

    def __init__(self, call: Callable[[], R], device: jax.Device | str | None = None) -> None:
        self.call = call
        self.device = device

    @cached_property
    def pickled(self) -> bytes:
        import cloudpickle

        return cloudpickle.dumps((STAMP, self.call))

    def __reduce__(self) -> tuple[object, ...]:
        # Executors that merge equal tasks must not, or cancelling one would cancel another.
        return partial, (_run_pickled, self.pickled, _IMPORT, os.getpid(), uuid4())

    def __call__(self) -> R:
        with jax.default_device(self.device):
            return self.call()


def _run_pickled(pickled: bytes, origin: UUID, process: int, _unique: UUID) -> object:
    if origin == _IMPORT and process != os.getpid():
        raise ValueError(
            "The executor forks its workers, and JAX hangs in a forked process. "
            'Give it mp_context=multiprocessing.get_context("spawn").'
        )
    _stamp, call = pickle.loads(pickled)
    return Task(call)()


class Outbox:
    """Hands tasks to an executor, from any number of threads, no faster than it finishes them.

    Each pickled task has its own copy of the data, so their bytes are bounded as well as their number. But
    every worker gets a task, however large.
    """

    def __init__(self, executor: Executor) -> None:
        self.executor = executor
        self._shares_memory = isinstance(executor, ThreadPoolExecutor)
        self._tasks = 0
        self._bytes = 0
        self._lock = RLock()
        # The sizes of finished tasks. The executor's own threads report them, and must never wait for a lock.
        self._freed: SimpleQueue[int] = SimpleQueue()

    def wait_for_room(self) -> None:
        with self._lock:
            while not self._freed.empty() or self._is_full():
                self._bytes -= self._freed.get()
                self._tasks -= 1

    def submit(self, task: Task[R], finished: Callable[[Future[R]], None]) -> Future[R]:
        """Submit `task` once there is room. `finished` gets its future before that room is given again."""
        with self._lock:
            self.wait_for_room()
            size = self._size(task)
            future = self.executor.submit(operator.call, task)
            future.add_done_callback(finished)
            future.add_done_callback(lambda _: self._freed.put(size))
            self._tasks += 1
            self._bytes += size
        return future

    def _size(self, task: Task[R]) -> int:
        if self._shares_memory:
            return 0
        try:
            return len(task.pickled)
        except Exception:  # an executor that needs it pickled will say why it cannot be
            return 0

    def _is_full(self) -> bool:
        if self._shares_memory:
            return self._tasks >= 2 * _workers(self.executor)
        if self._tasks < _MOST_TASKS and self._bytes < _MOST_BYTES:
            return False
        return self._tasks > _workers(self.executor)


def _workers(executor: Executor) -> int:
    """How many tasks it runs at once, or 1 if that is unknown. Executors have no public way to say."""
    client = getattr(executor, "_client", None)
    if client is not None and hasattr(client, "nthreads"):  # Dask's, whose workers come and go
        return max(sum(client.nthreads().values()), 1)
    return getattr(executor, "_max_workers", None) or 1
