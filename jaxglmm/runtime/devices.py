"""Where work runs."""

import math
import os
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from functools import cache
from typing import TypeVar

import jax

from .executors import current_executor

T = TypeVar("T")
R = TypeVar("R")

_WAITING_THREADS = 64  # under an executor, threads only wait for it
_WORTH_SENDING = 48 << 20


def cores() -> int:
    """How many cores this process may use."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def devices(work: float = math.inf) -> list[jax.Device]:
    """All local devices, or those of `jax.default_device`. Little `work`, in bytes, stays on the CPU."""
    chosen = jax.default_device.value
    platforms = getattr(jax.config, "jax_platforms", None) or "cpu"
    if chosen is None and work < _WORTH_SENDING and "cpu" in platforms:
        chosen = "cpu"
    if chosen is None or isinstance(chosen, str):
        return jax.local_devices(backend=chosen)
    return [chosen]


def single_device(device: jax.Device) -> jax.sharding.Sharding:
    # The first name arrived after JAX 0.10, and the second is on its way out.
    make = getattr(jax.sharding, "make_single_device_sharding", None) or jax.sharding.SingleDeviceSharding
    return make(device)


def is_accelerator(device: jax.Device) -> bool:
    """The one test of a device's kind. Call it through this module, so that a test can override it."""
    return device.platform != "cpu"


def on_cpu() -> bool:
    """Whether large jobs run on the CPU, for want of an accelerator or by the caller's choice."""
    return not is_accelerator(devices()[0])


@cache
def free_memory(device: jax.Device) -> int:
    """The bytes that one chunk may use on an accelerator. Read once, so that chunk shapes stay put."""
    stats = device.memory_stats() or {}
    return (stats.get("bytes_limit", 4 << 30) - stats.get("bytes_in_use", 0)) // 4


def in_threads(function: Callable[[T], R], items: Iterable[T], workers: int | None = None) -> list[R]:
    """`map` over the cores. JAX releases the interpreter lock while it compiles and runs."""
    items = list(items)
    if current_executor():
        workers = _WAITING_THREADS
    workers = min(workers or cores(), len(items))
    if workers <= 1:
        return [function(item) for item in items]
    # Both are local to a thread, and so have to be handed on.
    device = jax.default_device.value
    context = copy_context()

    def call(item: T) -> R:
        with jax.default_device(device):
            return context.copy().run(function, item)

    with ThreadPoolExecutor(workers) as pool:
        return list(pool.map(call, items))
