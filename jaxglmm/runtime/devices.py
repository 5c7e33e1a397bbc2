"""Where work runs."""

import math
import os
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from functools import cache
from typing import Any, TypeVar

import jax

from .executors import current_executor

T = TypeVar("T")
R = TypeVar("R")

_WAITING_THREADS = 64  # under an executor, threads only wait for it
_WORTH_SENDING = 48 << 20
# Tree reduction splits every sum in two kernels, which compile and run slower than one vectorised loop.
_CPU_OPTIONS = {"xla_cpu_prefer_vector_width": 512, "xla_disable_hlo_passes": "tree_reduction_rewriter"}
# A batch's chunks already fill the cores.
_ONE_THREAD = {
    "xla_disable_hlo_passes": "tree_reduction_rewriter,cpu-parallel-task-assigner",
    "xla_cpu_scheduler_type": "CPU_SCHEDULER_TYPE_MEMORY_OPTIMIZED",
}
_QUICK_COMPILE: dict[str, Any] = {
    "xla_backend_optimization_level": 1,
    "xla_llvm_disable_expensive_passes": True,
}
# JAX 0.10 still has XLA's older code generator, which compiles in half the time but vectorises less.
_OLDER_GENERATOR: dict[str, Any] = {
    "xla_cpu_use_fusion_emitters": False,
    "xla_cpu_parallel_codegen_split_count": 2,
}


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def devices(work: float = math.inf) -> list[Any]:
    """All local devices, or those of `jax.default_device`. Little `work`, in bytes, stays on the CPU."""
    chosen, platforms = jax.default_device.value, getattr(jax.config, "jax_platforms", None)
    if chosen is None and work < _WORTH_SENDING and "cpu" in (platforms or "cpu"):
        chosen = "cpu"
    if chosen is None or isinstance(chosen, str):
        return jax.local_devices(backend=chosen)
    return [chosen]


def single_device(device: Any) -> Any:
    # The first name arrived after JAX 0.10, and the second is on its way out.
    make = getattr(jax.sharding, "make_single_device_sharding", None) or jax.sharding.SingleDeviceSharding
    return make(device)


def on_cpu() -> bool:
    return devices()[0].platform == "cpu"


@cache
def free_memory(device: Any) -> int:
    """The bytes that one chunk may use on an accelerator. Read once, so that chunk shapes stay put."""
    stats = device.memory_stats() or {}
    return (stats.get("bytes_limit", 4 << 30) - stats.get("bytes_in_use", 0)) // 4


def compiler_options(device: Any, lowered: Any, batch: bool, small: bool) -> dict[str, Any]:
    """`small` marks a program that takes far longer to compile than to run."""
    if device.platform != "cpu":
        return {}
    options = _CPU_OPTIONS | (_ONE_THREAD if batch else {})
    if small and not batch:
        options |= _QUICK_COMPILE | (_OLDER_GENERATOR if jax.__version_info__ < (0, 11) else {})
    if jax.__version_info__ < (0, 12) and "atan" in lowered.as_text():
        options.pop("xla_cpu_prefer_vector_width", None)  # at which JAX 0.10's arctangent is wrong
    return options


def in_threads(function: Callable[[T], R], items: Iterable[T], workers: int | None = None) -> list[R]:
    """`map` over the cores. JAX releases the interpreter lock while it compiles and runs."""
    items = list(items)
    workers = min(_WAITING_THREADS if current_executor() else workers or cores(), len(items))
    if workers <= 1:
        return [function(item) for item in items]
    device, context = jax.default_device.value, copy_context()  # thread-local, so handed on

    def call(item: T) -> R:
        with jax.default_device(device):
            return context.copy().run(function, item)

    with ThreadPoolExecutor(workers) as pool:
        return list(pool.map(call, items))
