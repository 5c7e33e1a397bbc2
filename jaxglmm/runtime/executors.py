"""Work handed to a `concurrent.futures.Executor`, or to this process's threads."""

from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar
from functools import partial, wraps
from queue import SimpleQueue
from typing import ParamSpec, Protocol, TypeVar

import jax

from .tasks import Outbox, Task

P = ParamSpec("P")
T = TypeVar("T")
R = TypeVar("R")


class DaskClient(Protocol):
    def get_executor(self, *, pure: bool) -> Executor: ...


# The threads of one call inherit it, and so share one bound on what is in flight.
_outbox: ContextVar[Outbox | None] = ContextVar("outbox", default=None)


def current_executor() -> Executor | None:
    """The executor of the innermost `on_executor` block, if there is one."""
    outbox = _outbox.get()
    return None if outbox is None else outbox.executor


@contextmanager
def on_executor(executor: Executor | DaskClient | None) -> Iterator[None]:
    """Run the fits of every call in a `with` block on an executor.

    Args:
        executor: A `concurrent.futures.Executor` or a Dask client. None changes nothing.

    Returns:
        A context manager, which holds in this thread and leaves the executor open.
    """
    if executor is not None and hasattr(executor, "get_executor"):
        executor = executor.get_executor(pure=False)
    if not (executor is None or isinstance(executor, Executor)):
        kind = type(executor).__name__
        raise ValueError(f"executor must be a concurrent.futures.Executor or a Dask client, not {kind}.")
    outbox = _outbox.get()
    if executor is not None and executor is not current_executor():
        outbox = Outbox(executor)
    with _sending_to(outbox):
        yield


@contextmanager
def _sending_to(outbox: Outbox | None) -> Iterator[None]:
    token = _outbox.set(outbox)
    try:
        yield
    finally:
        _outbox.reset(token)


def takes_executor(function: Callable[P, R]) -> Callable[P, R]:
    """Makes a function's keyword `executor` hold for all that it calls."""

    @wraps(function)
    def call(*args: P.args, **keywords: P.kwargs) -> R:
        with on_executor(keywords.get("executor")):  # type: ignore[arg-type]
            return function(*args, **keywords)

    return call


def mapped(
    function: Callable[[T], R],
    items: Iterable[T],
    done: Callable[[R], object] = lambda _: None,
    threads: int = 2,
) -> list[R]:
    """Each `function(item)` in order, from the current executor or else from `threads`.

    `done` gets each result as it finishes. After an error or an interrupt no more tasks start, and
    those that have finished are still passed on.
    """
    given = _outbox.get()
    outbox = given or Outbox(ThreadPoolExecutor(threads))
    device = jax.default_device.value
    futures = []
    pending: set[Future[R]] = set()
    finished: SimpleQueue[Future[R]] = SimpleQueue()

    def pass_on_next() -> None:
        future = finished.get()
        done(future.result())
        pending.remove(future)

    try:
        for item in items:
            outbox.wait_for_room()
            while not finished.empty():
                pass_on_next()
            task = Task(partial(_on_worker, function, item), device)
            futures.append(outbox.submit(task, finished.put))
            pending.add(futures[-1])
        while pending:
            pass_on_next()
    finally:
        for future in pending:
            future.cancel()
        if not given:
            outbox.executor.shutdown()
        for future in pending:
            if future.done() and not future.cancelled() and future.exception() is None:
                done(future.result())
    return [future.result() for future in futures]


def _on_worker(function: Callable[[T], R], item: T) -> R:
    with _sending_to(None):  # a task that waited for further tasks could hold the last worker
        return function(item)
