"""Work handed to a `concurrent.futures.Executor`, or to this process's threads."""

import operator
import os
import pickle
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import FIRST_COMPLETED, Executor, Future, ThreadPoolExecutor, wait
from contextlib import contextmanager
from contextvars import ContextVar
from functools import partial, wraps
from itertools import islice
from typing import Any, ParamSpec, TypeVar
from uuid import uuid4

import jax

P = ParamSpec("P")
T = TypeVar("T")
R = TypeVar("R")

_IN_FLIGHT = 1024  # tasks handed over at a time, which bounds the memory that their arguments take
_IMPORT = uuid4()  # a forked process inherits it, and a fresh one has its own
_executor: ContextVar[Executor | None] = ContextVar("executor", default=None)
current_executor = _executor.get


@contextmanager
def on_executor(executor: Any) -> Iterator[None]:
    """Run the fits of every call in this block on an Executor or a Dask client. None changes nothing."""
    if hasattr(executor, "get_executor"):
        executor = executor.get_executor(pure=False)
    if not (executor is None or isinstance(executor, Executor)):
        kind = type(executor).__name__
        raise ValueError(f"executor must be a concurrent.futures.Executor or a Dask client, not {kind}.")
    with _set(executor or current_executor()):
        yield


@contextmanager
def _set(executor: Executor | None) -> Iterator[None]:
    token = _executor.set(executor)
    try:
        yield
    finally:
        _executor.reset(token)


def takes_executor(function: Callable[P, R]) -> Callable[P, R]:
    """Makes a function's keyword `executor` hold for all that it calls."""

    @wraps(function)
    def call(*args: P.args, **keywords: P.kwargs) -> R:
        with on_executor(keywords.get("executor")):
            return function(*args, **keywords)

    return call


class _Task:
    """A call that any executor can pickle, lambdas and all. Threads get it as it is."""

    def __init__(self, call: Callable[[], Any], device: Any = None) -> None:
        self.call, self.device = call, device

    def __reduce__(self) -> tuple[Any, ...]:
        import cloudpickle

        # Executors that merge equal tasks must not, or cancelling one would cancel another.
        return partial, (_unpack, cloudpickle.dumps(self.call), _IMPORT, os.getpid(), uuid4())

    def __call__(self) -> Any:
        with _set(None), jax.default_device(self.device):
            return self.call()


def _unpack(call: bytes, origin: Any, process: int, _: Any) -> Any:
    if origin == _IMPORT and process != os.getpid():
        raise ValueError(
            "The executor forks its workers, and JAX hangs in a forked process. "
            'Give it mp_context=multiprocessing.get_context("spawn").'
        )
    return _Task(pickle.loads(call))()


def each(function: Callable[[T], R], items: Iterable[T], done: Callable[[R], None], threads: int = 2) -> None:
    """Pass each `function(item)` to `done` as it finishes, on the current executor or else on `threads`.

    After an error or an interrupt no more tasks start, and those that have finished are still passed on.
    """
    given, device = current_executor(), jax.default_device.value
    executor, room = (given, _IN_FLIGHT) if given else (ThreadPoolExecutor(threads), 2 * threads)
    waiting, pending = iter(items), set[Future[R]]()
    try:
        while True:
            for item in islice(waiting, room - len(pending)):
                pending.add(executor.submit(operator.call, _Task(partial(function, item), device)))
            if not pending:
                return
            for future in wait(pending, return_when=FIRST_COMPLETED).done:
                done(future.result())
                pending.remove(future)
    finally:
        for future in pending:
            future.cancel()
        if not given:
            executor.shutdown()
        for future in pending:
            if future.done() and not future.cancelled() and future.exception() is None:
                done(future.result())


def mapped(
    function: Callable[[T], R], items: Iterable[T], done: Callable[[R], None] | None = None
) -> list[R]:
    """`each`, with the results kept in order."""
    results: dict[int, R] = {}

    def keep(pair: tuple[int, R]) -> None:
        results[pair[0]] = pair[1]
        if done is not None:
            done(pair[1])

    each(partial(_numbered, function), enumerate(items), keep)
    return [results[place] for place in range(len(results))]


def _numbered(function: Callable[[T], R], pair: tuple[int, T]) -> tuple[int, R]:
    return pair[0], function(pair[1])
