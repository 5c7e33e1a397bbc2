"""Compiling with XLA's options, which only buy speed and change from one JAX to the next."""

from typing import Any

import jax
import numpy as np
from jax.stages import Compiled, Lowered

from . import devices
from .programs import Program

XlaOptions = dict[str, Any]  # JAX annotates the values as text or flags, though numbers work too

# Tree reduction splits every sum in two kernels, which compile and run slower than one vectorised loop.
_CPU_OPTIONS: XlaOptions = {
    "xla_cpu_prefer_vector_width": 512,
    "xla_disable_hlo_passes": "tree_reduction_rewriter",
}
# A batch's chunks already fill the cores.
_ONE_THREAD: XlaOptions = {
    "xla_disable_hlo_passes": "tree_reduction_rewriter,cpu-parallel-task-assigner",
    "xla_cpu_scheduler_type": "CPU_SCHEDULER_TYPE_MEMORY_OPTIMIZED",
}
_QUICK_COMPILE: XlaOptions = {"xla_backend_optimization_level": 1, "xla_llvm_disable_expensive_passes": True}
# JAX 0.10 still has XLA's older code generator, which compiles in half the time but vectorises less.
if jax.__version_info__ < (0, 11):
    _QUICK_COMPILE |= {"xla_cpu_use_fusion_emitters": False, "xla_cpu_parallel_codegen_split_count": 2}
_SHORT_AXIS = 2048  # a single fit with no longer axis takes far longer to compile than to run

_rejected: set[tuple[str, object]] = set()


def compiler_options(program: Program, lowered: Lowered) -> XlaOptions:
    """The options that suit a program's device and size."""
    if devices.is_accelerator(program.device):
        return {}
    options = dict(_CPU_OPTIONS)
    if program.capacity > 1:
        options |= _ONE_THREAD
    elif all(length <= _SHORT_AXIS for leaf in program.leaves for length in leaf.shape):
        options |= _QUICK_COMPILE
    if jax.__version_info__ < (0, 12) and "atan" in lowered.as_text():
        del options["xla_cpu_prefer_vector_width"]  # at which JAX 0.10's arctangent is wrong
    return options


def compile_with(lowered: Lowered, options: XlaOptions, device: jax.Device) -> Compiled:
    """Compile for `device` with those `options` that XLA accepts. A rejected one is not offered again."""
    offered = {name: value for name, value in options.items() if (name, value) not in _rejected}
    try:
        return lowered.compile(offered)
    except Exception:  # its type depends on the option; a fault of the program's own is raised again below
        if not offered:
            raise
    accepted = {name: value for name, value in offered.items() if _is_accepted({name: value}, device)}
    if accepted == offered:  # none fails by itself, so there is no telling which to keep
        accepted = {}
    compiled = compile_with(lowered, accepted, device)
    _rejected.update(offered.items() - accepted.items())  # only now is the program known not to be at fault
    return compiled


def _is_accepted(options: XlaOptions, device: jax.Device) -> bool:
    number = jax.ShapeDtypeStruct((), np.float32, sharding=devices.single_device(device))
    lowered = jax.jit(lambda x: -x).lower(number)
    try:
        lowered.compile(options)
    except Exception:  # nothing but the options can be wrong with this program
        return False
    return True
